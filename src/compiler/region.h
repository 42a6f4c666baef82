/*
 * region.h
 *		The predicate of a frozen region: how it follows the clock, and what it spares a plan.
 *
 * Predicates are as binding/condition.h gives them.  Call these under the table's settings.
 */
#ifndef DT_COMPILER_REGION_H
#define DT_COMPILER_REGION_H

#include "compiler/tree/clock.h"
#include "compiler/tree/plan.h"

/*
 * Raises an error unless a row that satisfies the predicate will always satisfy it.
 * "query" is the table's, or NULL if that is not at hand.
 */
extern void dt_region_check(Expr *predicate, Query *query);

/* Could renaming a label or an attribute of the type change what the predicate says of a row? */
extern bool dt_region_prints(Expr *predicate, Oid type);

/* Does it keep to one side of a fixed value or of the time, as a predicate for history does? */
extern bool dt_region_is_bounded(Expr *predicate);

/* The predicate with constants for what it makes of the clock. */
extern Expr *dt_region_at(Expr *predicate, DtInstant instant);

/* Is the region at "to" larger than at "from", and in no part smaller? */
extern bool dt_region_grows(Expr *predicate, DtInstant from, DtInstant to);

/* The rest take a predicate without the clock. */

/* "predicate IS NOT TRUE" as a list of conditions that indexes and partitions can serve. */
extern List *dt_region_outside(Expr *predicate);

/* Is it certain that "wider" has all rows of the other, and skips all keys that that does? */
extern bool dt_region_covers(Expr *wider, Expr *other);

/* What a frozen region does to one stage. */
typedef struct DtSkippedKeys
{
	DtOp *input; /* the stage's input for the keys that are kept from it, or NULL if none is */
	List *kept;	 /* the conditions, on its input's columns, that the other keys meet */
} DtSkippedKeys;

/*
 * Keeps from each stage the keys whose rows all fail one of the conditions.  From
 * then on it holds nothing of use for those keys, until it is rebuilt without this.
 * Changes the plan, which must have a tree and come from dt_plan_copy().  The result is indexed
 * by the stage's number less 1.
 */
extern DtSkippedKeys *dt_region_skip(DtPlan *plan, List *outside);

/* Returns what can change the value of an expression for one row, or NULL. */
extern const char *dt_region_inspect(Expr *predicate, uint64 *digest);

/*
 * The source whose row alone decides whether a row of the result is frozen.  The expressions are
 * over the columns of its changes, and call no user's function.
 */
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
