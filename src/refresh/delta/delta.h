/*
 * delta.h
 *		Compute the changes to a query's result from the changes to its sources.
 */
#ifndef DT_DELTA_DELTA_H
#define DT_DELTA_DELTA_H

#include "refresh/run/run.h"

/*
 * Takes the run's changes through its stages, which must be attached, to its destination.
 * Returns what did not follow from the changes alone, as a phrase for the history, or NULL.
 * After an error, roll back: the stages may have been written.
 */
extern char *dt_delta_apply(DtRun *run, DtRowCounts *counts);

/*
 * Likewise, but only sends the result's changes to a sink.  The clock must not have it
 * recomputed.
 */
extern void dt_delta_compute(DtRun *run, DtSink sink);

/* Sends the changes of a SELECT that reads no stage, not yet netted, to a sink. */
extern void dt_delta_emit(DtRun *run, DtOp *select, DtSink sink);

#endif
