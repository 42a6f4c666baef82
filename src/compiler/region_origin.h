/*
 * region_origin.h
 *		Find the source whose row alone decides whether a row of a query is frozen.
 */
#ifndef DT_COMPILER_REGION_ORIGIN_H
#define DT_COMPILER_REGION_ORIGIN_H

#include "compiler/tree/plan.h"

/* Its expressions are over the columns of the source's changes, and call no user's function. */
typedef struct DtOrigin
{
	DtSource *source;
	Expr *predicate;
	List *outputs; /* for each of the query's; NULL unless it follows from the source's row */
} DtOrigin;

/* NULL if there is no such source, or it is not captured.  The predicate is without the clock. */
extern DtOrigin *dt_region_origin(const DtPlan *plan, Expr *predicate);

/* Does any part of the query group, rank or choose among rows? */
extern bool dt_region_summarizes(Query *query);

#endif
