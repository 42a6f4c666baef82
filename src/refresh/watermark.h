/*
 * watermark.h
 *		Work out the watermark that a refresh or a fresh read is to reach.
 *
 * Call these inside dt_settings_enter().
 */
#ifndef DT_REFRESH_WATERMARK_H
#define DT_REFRESH_WATERMARK_H

#include "catalog/watermark.h"
#include "refresh/run/run.h"

typedef struct DtWatermarkStep
{
	Oid relid;
	DtWatermarkState *reached; /* NULL if the table has no watermark */
	List *inherited;		   /* the OIDs of the inputs that have one */
	Oid withheld;			   /* one of those that the owner may not know, and needs */
	bool untracked;			   /* it can move though nothing is written */
} DtWatermarkStep;

#define dt_watermark_reached(step)                                                                 \
	((step)->reached != NULL ? (step)->reached->value : DT_NO_WATERMARK)

/*
 * As of the active snapshot.  "run" is from dt_run_init(), and has the changes unless the sources
 * are to be read.  "upstream" are the dynamic tables among the plan's inputs.  Their watermarks
 * are the stored ones, unless "previewed" has a DtWatermarkStep for them.  Writes nothing.
 */
extern DtWatermarkStep *dt_watermark_advance(DtRun *run, List *upstream, List *previewed);

/* What each declared column that has no capture has reached by now, for a later run to go by. */
extern TimestampTz *dt_watermark_read_ahead(DtRun *run);

/* Raises an error if the query, or the region of a run that has begun, reads one in vain. */
extern void dt_watermark_check(const DtWatermarkStep *step, const DtPlan *plan, const DtRun *run);

/* Raises an error unless the table, or one upstream, declares a watermark. */
extern void dt_watermark_require(const DtDefinition *definition);

/* Checks a definition that was just stored, and adapts the state, which the caller must store. */
extern void dt_watermark_define(const DtDefinition *definition, const DtPlan *plan, DtState *state);

/* The watermark that a refresh of only this table would reach now. */
extern TimestampTz dt_watermark_measure(const DtDefinition *definition);

/* Lines for explain(). */
extern char *dt_watermark_explain(const DtDefinition *definition, const DtPlan *plan);

#endif
