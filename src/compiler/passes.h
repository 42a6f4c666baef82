/*
 * passes.h
 *		The steps of dt_compile(), in order.  Private to the compiler.
 */
#ifndef DT_COMPILER_PASSES_H
#define DT_COMPILER_PASSES_H

#include "compiler/compile.h"

/* sources.c */

/*
 * Checks the current user's privileges, and sets the plan's inputs and the
 * sources of a full refresh.  Returns the first relation whose changes cannot
 * be captured, described for a message, or NULL.
 */
extern const char *dt_sources_collect(DtPlan *plan);

/* Sets the plan's sources to the columns that its tree reads. */
extern void dt_sources_from_tree(DtPlan *plan);

/* qualify.c */

/* The first clause of a rewritten query that has no incremental rule, or NULL. */
extern const char *dt_qualify(Query *query);

/* translate.c */

extern DtTree *dt_translate(Query *query);

/* flatten.c */

/* Merges into a SELECT the SELECTs among its inputs, where that is safe. */
extern void dt_flatten(DtOp *select);

/* grouping.c */

/*
 * Groups the rows of a SELECT that has no outputs yet.  "keys" pairs with
 * "clauses"; they, "targets" and "having" read the inputs of that SELECT.
 * Returns a SELECT of the targets from a new stage.
 */
extern DtOp *dt_grouping(DtTree *tree, DtOp *input, List *keys, List *clauses, List *targets,
						 Node *having);

/* prune.c */

/* Finds the columns in use, and lays out the stages' tables. */
extern void dt_prune(DtTree *tree);

/* inspect.c */

typedef struct DtInspection
{
	uint64 digest;
	const char *unstable; /* the first thing found that can change without a write */
} DtInspection;

/* Adds an expression or a query, and the definitions that it relies on. */
extern void dt_inspect(DtInspection *inspection, Node *node);
extern void dt_inspect_number(DtInspection *inspection, uint64 number);

#endif
