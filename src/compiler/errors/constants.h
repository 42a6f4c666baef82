/*
 * constants.h
 *		Keep constant folding from deciding whether a row is dropped.  Private to this folder.
 */
#ifndef DT_ERRORS_CONSTANTS_H
#define DT_ERRORS_CONSTANTS_H

#include "nodes/parsenodes.h"

/* Is it NULL whatever the row? */
extern bool dt_constants_is_null(Node *value);

/* Puts the NULL constants that a subquery outputs in the query, where the planner would. */
extern void dt_constants_pull_up(Query *query, int rtindex);

/* Could some plan put a constant in place of an input of this expression of the query? */
extern bool dt_constants_can_enter(Query *query, Node *expr);

/* An equal expression, of which such a constant cannot make the planner skip any part. */
extern Expr *dt_constants_hide(Query *query, Expr *expr, List *keys);

#endif
