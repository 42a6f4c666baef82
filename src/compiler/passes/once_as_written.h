/*
 * once_as_written.h
 *		Feed the stage of values computed once from the query as it was written.
 */
#ifndef DT_PASSES_ONCE_AS_WRITTEN_H
#define DT_PASSES_ONCE_AS_WRITTEN_H

#include "compiler/tree/plan.h"

/*
 * Returns a copy of the plan whose only stage is that one, and which is good only
 * for a rebuild.  NULL if there is no such stage, or the query cannot give its inputs.
 */
extern DtPlan *dt_once_as_written(const DtPlan *plan);

#endif
