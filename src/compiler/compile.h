/*
 * compile.h
 *		Decide how a query is kept up to date.
 */
#ifndef DT_COMPILER_COMPILE_H
#define DT_COMPILER_COMPILE_H

#include "catalog/definition.h"
#include "compiler/tree/plan.h"

/*
 * Compiles an analyzed query for the current user, whose privileges it checks.
 * Locks the relations read, and changes nothing in the database.
 */
extern DtPlan *dt_compile(Query *query, DtRefreshMode mode);

#define DT_ONCE_HINT                                                                               \
	"With REFRESH_MODE = INCREMENTAL, an output column that is not immutable is computed when "    \
	"its row is written, and kept while the row's inputs stay the same."

/* Would computing some outputs once, as REFRESH_MODE = INCREMENTAL does, remove the obstacle? */
extern bool dt_plan_could_compute_once(const DtPlan *plan);

/* Guesses the result's key, as dt_op_key() does, even if the plan is not incremental. */
extern bool dt_compile_key(DtPlan *plan, Bitmapset **key);

/*
 * Chooses the stages' indexes.  Returns a CREATE INDEX statement for each index
 * on a source without which a refresh would scan it.
 */
extern List *dt_compile_lookups(DtTree *tree);

/* Describes the plan to a user. */
extern char *dt_compile_explain(DtPlan *plan);

#endif
