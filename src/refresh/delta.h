/*
 * delta.h
 *		Compute the changes to a query's result from the changes to its sources.
 */
#ifndef DT_REFRESH_DELTA_H
#define DT_REFRESH_DELTA_H

#include "compiler/compile.h"
#include "refresh/rows.h"

/*
 * Brings the plan's stages up to date, and sends the result's changes, not yet
 * netted, to "sink".  Returns the number of groups that had to be read again.
 */
extern int64 dt_delta_run(DtPlan *plan, DtFeed *feed, DtSink sink);

#endif
