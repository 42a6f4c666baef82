/*
 * clock_delta.h
 *		The changes of a SELECT that come from the passing of time.
 */
#ifndef DT_QUERIES_CLOCK_DELTA_H
#define DT_QUERIES_CLOCK_DELTA_H

#include "datatype/timestamp.h"

#include "compiler/tree/plan.h"

/* How a SELECT differs between two instants. */
typedef struct DtTick
{
	const DtOp *select;
	DtOp *before;
	DtOp *after;
	List *crossings; /* conditions, of which exactly one holds for each row that can differ */
} DtTick;

/* The instants are expressions of type timestamptz.  NULL if no row can differ. */
extern DtTick *dt_clock_tick(DtOp *select, Expr *before, Expr *after);

/* Queries over the inputs' present rows: the SELECT's columns, then a weight. */
extern List *dt_clock_queries(DtTick *tick);

/*
 * Makes all of a plan, which must come from dt_plan_copy(), read the clock as "now".
 * Returns a DtTick for each SELECT whose rows can differ from those at "before", which
 * is 0 if unknown.  Call it once, under the table's settings.
 */
extern List *dt_clock_set(DtPlan *plan, TimestampTz before, TimestampTz now);

#endif
