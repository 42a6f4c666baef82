/*
 * delta.h
 *		Compute the changes to a query's result from the changes to its sources.
 */
#ifndef DT_DELTA_DELTA_H
#define DT_DELTA_DELTA_H

#include "compiler/compile.h"
#include "refresh/rows/rows.h"

/*
 * Brings the plan's stages up to date, and sends the result's changes, not yet
 * netted, to "sink".  Returns what did not follow from the changes alone, as
 * a phrase for the history, or NULL.
 */
extern char *dt_delta_run(DtPlan *plan, DtFeed *feed, DtSink sink);

#endif
