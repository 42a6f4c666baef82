/*
 * run.h
 *		One execution of a plan: all that belongs to a single refresh or fresh read.
 *
 * A run is to a DtPlan what a PlanState is to a Plan.  It lives in the memory context
 * that was current at its creation, and must not outlast its plan.  Call these inside
 * dt_settings_enter(), on the snapshot that the rows are to be computed for.
 */
#ifndef DT_RUN_RUN_H
#define DT_RUN_RUN_H

#include "compiler/region.h"
#include "compiler/tree/clock.h"
#include "compiler/tree/plan.h"
#include "compiler/tree/stage.h"
#include "refresh/filter/filter.h"
#include "refresh/rows/budget.h"

/* A stage in one run. */
typedef struct DtStageState
{
	DtStage *stage;
	struct DtRun *run;
	Oid storage;		   /* its table, once that is found or built */
	DtOverlay *overlay;	   /* what was written to that, if the run has an overlay; or NULL */
	DtSkippedKeys skipped; /* those that it does without, as they are frozen */
} DtStageState;

typedef struct DtRun
{
	/*
	 * The plan that was given, or the run's own copy with the clock and the frozen region
	 * put in.
	 */
	const DtPlan *plan;
	DtStageState *stages; /* by number less 1 */
	DtInstant instant;	  /* that it takes the table to */
	List *ticks;		  /* a DtTick for each SELECT that the passing of time can change */

	/* The changes to the sources. */
	DtFeed *feed;	/* NULL unless it has all of them */
	List *upstream; /* complete DtOverlays, which add to those of the tables that have one */
	List *vacated;	/* DtVacatedKeys, which stand for the rows of partitions that went */
	List *fetched;	/* a DtRows for each of the plan's copies, which have no log */
	const TimestampTz *read_ahead; /* from dt_watermark_read_ahead(), or NULL */

	/* Where the result goes. */
	const DtState *state;
	DtFilter *filter;	/* NULL unless the table has a frozen region or expectations */
	DtOverlay *overlay; /* NULL to write the tables; else the stages get overlays too */

	DtBudget *budget; /* NULL unless it may give up following the changes */

	/* What has happened so far. */
	int64 ncrossed; /* rows that crossed a test of the clock, and parts that it had recomputed */
	int64 nskipped; /* changes that stopped short of a stage, because their keys are frozen */
	bool applying;	/* the changes to the result are known, so an error is not theirs */
} DtRun;

/* A run that only reads the stages, as they are. */
extern DtRun *dt_run_init(const DtPlan *plan, const DtState *state);

/*
 * A run that takes a table from the state's data timestamp to the entry's, and from its
 * watermark to this one.  It writes to "overlay", or to the table if that is NULL.
 * The rest is as for dt_filter_create().
 */
extern DtRun *dt_run_begin(const DtPlan *plan, const DtDefinition *definition, DtState *state,
						   DtHistoryEntry *entry, TimestampTz watermark, DtOverlay *overlay);

/*
 * A run to the same destination by dt_once_as_written(), good only for a rebuild.
 * NULL if there is no such plan.
 */
extern DtRun *dt_run_as_written(const DtRun *run);

/* A run like one that has yet to start, by a plan that has the same stages. */
extern DtRun *dt_run_instead(const DtRun *run, const DtPlan *plan);

/* A run of an auxiliary plan, for the same changes.  It has no destination. */
extern DtRun *dt_run_beside(const DtRun *run, const DtPlan *plan);

/* Gives it the changes to its sources: a feed that was opened, or NULL if some were lost. */
extern void dt_run_set_changes(DtRun *run, DtFeed *feed, List *upstream);

/* The row images that are waiting, of one source and of all; 0 without a feed. */
extern int64 dt_run_source_changes(const DtRun *run, const DtSource *source);
extern int64 dt_run_count_changes(const DtRun *run);

/* Delivers them. */
extern void dt_run_read_changes(const DtRun *run, DtSource *source, DtChangeFunction deliver,
								void *arg);

#define dt_run_stage(run, of) (&(run)->stages[(of)->number - 1])

/* Makes a Query, or a List of them, read the tables of the run's stages.  Returns it. */
extern void *dt_run_bind(const DtRun *run, void *queries);

/* A query for the result, which reads the stages. */
extern Query *dt_run_result_query(const DtRun *run);

extern DtDestination dt_run_destination(const DtRun *run);

/*
 * Brings the destination to the rows of a query, which is not changed.  With
 * "skip_frozen", the query is not asked for frozen rows.
 */
extern DtRowCounts dt_run_apply_query(DtRun *run, Query *query, bool skip_frozen);

#endif
