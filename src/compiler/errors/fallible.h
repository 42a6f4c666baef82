/*
 * fallible.h
 *		Tell which expressions can raise an error for the values of a row.
 */
#ifndef DT_ERRORS_FALLIBLE_H
#define DT_ERRORS_FALLIBLE_H

#include "nodes/parsenodes.h"

/*
 * Is the value given to an expression, not computed by it?  So are columns, aggregates,
 * subqueries, sets and markers, and the group "keys" of the expression's query.
 */
extern bool dt_fallible_is_input(Node *node, List *keys);

/* The different inputs of an expression. */
extern List *dt_fallible_inputs(Node *expr, List *keys);

/* A copy with each input replaced by what "replace" returns. */
extern Node *dt_fallible_replace_inputs(Node *expr, List *keys,
										Node *(*replace)(Node *input, void *arg), void *arg);

/* Can it fail for some inputs?  What fails whatever they are is not the fault of a row. */
extern bool dt_fallible(Node *expr, List *keys);

/* Can anything fail, also within inputs and queries? */
extern bool dt_fallible_within(Node *tree);

/*
 * What is left of an expression without the calls that are not repeatable.  Its value means
 * nothing, but it raises the errors of the other parts.
 */
extern Expr *dt_fallible_repeatable_part(Expr *expr);

/* Computes "operands" only for their errors, and then gives the value. */
extern Expr *dt_fallible_after(List *operands, Expr *value);

#endif
