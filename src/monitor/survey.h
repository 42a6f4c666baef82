/*
 * survey.h
 *		The problems that one reading of dynamic_table.problems has found.
 *
 * Nothing that takes part in a survey locks a dynamic table or a source, so any of
 * those may be gone at any moment.
 */
#ifndef DT_MONITOR_SURVEY_H
#define DT_MONITOR_SURVEY_H

#include "catalog/definition.h"
#include "catalog/graph.h"
#include "catalog/state.h"
#include "history/activity.h"
#include "history/listing.h"
#include "monitor/holders.h"

/* In the order of the view's rows: a kind can cause those after it. */
typedef enum DtProblemKind
{
	DT_PROBLEM_NEEDS_UPDATE,
	DT_PROBLEM_NO_SCHEDULER,
	DT_PROBLEM_MISSING_SOURCE,
	DT_PROBLEM_FAILING,
	DT_PROBLEM_SUSPENDED,
	DT_PROBLEM_WAREHOUSE_SUSPENDED,
	DT_PROBLEM_CRON_JOB,
	DT_PROBLEM_NO_CONSUMER,
	DT_PROBLEM_BLOCKED,
	DT_PROBLEM_GIVING_WAY,
	DT_PROBLEM_CAPTURE_PENDING,
	DT_PROBLEM_MISSING_INDEX,
	DT_PROBLEM_REPEATED_REBUILDS,
	DT_PROBLEM_LATE,
	DT_PROBLEM_NO_FREE_WORKER,
	DT_PROBLEM_SYNC_FAILING,
	DT_PROBLEM_SYNC_LATE,
	DT_PROBLEM_STALE_STREAM,
	DT_PROBLEM_GROWING_LOG
} DtProblemKind;

typedef struct DtProblem
{
	DtProblemKind kind;
	Oid relid;			/* the table that it is about, or InvalidOid */
	const char *cause;	/* sentences */
	const char *remedy; /* SQL; NULL if no statement would mend it */

	/* The rest is set by the survey. */
	List *affected;	 /* OIDs of the dynamic tables that it holds back, and the user may monitor */
	bool is_visible; /* to the user */
} DtProblem;

/* A dynamic table that the user may monitor, or that is upstream of one. */
typedef struct DtSurveyed
{
	Oid relid;
	const DtGraphNode *node;
	bool is_monitored;
	bool has_unbound_reader; /* a restored table names it, which the graph does not know yet */
	DtProblem *held_by; /* why it is not up to date, which may lie with another table; or NULL */
} DtSurveyed;

/* What is known of such a table.  It lasts only while that table is being examined. */
typedef struct DtTableFacts
{
	DtSurveyed *table;
	const char *name; /* qualified and quoted */
	Oid owner;
	DtDefinition *definition;
	DtState *state;
	DtActivity activity;
	List *history; /* the last few DtPastRefreshes, the newest first */
} DtTableFacts;

typedef struct DtSurvey
{
	MemoryContext context;
	DtGraph *graph;
	TimestampTz now;
	List *tables; /* DtSurveyed, upstream first */
	HTAB *by_relid;
	List *problems;
	HTAB *shared; /* those of them that several tables can have */

	/* These are read when they are first needed. */
	List *running; /* DtActivities */
	bool has_running;
	bool has_unbound_readers; /* DtSurveyed.has_unbound_reader is set */
	DtLockHolders *lock_holders;
} DtSurvey;

/* A survey with no table, in a memory context of its own under the current one. */
extern DtSurvey *dt_survey_create(void);
extern void dt_survey_load_tables(DtSurvey *survey);

/* NULL unless the survey has the table. */
extern DtSurveyed *dt_survey_find(const DtSurvey *survey, Oid relid);

/* Returns false if the table has gone. */
extern bool dt_survey_read_facts(DtSurveyed *table, DtTableFacts *facts);

extern const DtLockHolders *dt_survey_locks(DtSurvey *survey);

/* Adds a copy of the problem. */
extern DtProblem *dt_survey_add(DtSurvey *survey, DtProblem problem);

/* Likewise, unless one of its kind was added with the same remedy.  Then returns that one. */
extern DtProblem *dt_survey_add_shared(DtSurvey *survey, DtProblem problem);

/* Lists the table among those that a problem affects. */
extern void dt_survey_affect(DtSurvey *survey, DtProblem *problem, const DtSurveyed *table);

/* Likewise, as the reason why the table is not up to date, unless it has one already. */
extern void dt_survey_blame(DtSurvey *survey, DtProblem *problem, DtSurveyed *table);

/* The table's last refresh that was not skipped, or NULL. */
extern const DtPastRefresh *dt_survey_last_refresh(const DtTableFacts *facts);

/* The warehouse in which it will be refreshed next, as in DtWarehouse. */
extern Oid dt_survey_next_warehouse(const DtTableFacts *facts);

/* As pg_size_pretty() prints it. */
extern char *dt_survey_size(int64 bytes);

/* One of the extension's statements, in a form that any new session accepts. */
extern char *dt_survey_statement(const char *statement);

/* That form of "ALTER DYNAMIC TABLE name action". */
extern char *dt_survey_alter(const char *name, const char *action);

#endif
