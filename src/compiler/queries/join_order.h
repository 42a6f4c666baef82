/*
 * join_order.h
 *		The order in which the changed inputs of a SELECT are brought together.
 */
#ifndef DT_QUERIES_JOIN_ORDER_H
#define DT_QUERIES_JOIN_ORDER_H

#include "compiler/tree/op.h"

/*
 * Returns the inputs whose ids are in "changed", from "first" on, and the other
 * inputs that lie between them.  The last has changed.
 */
extern List *dt_join_order(DtOp *select, Bitmapset *changed, DtOp *first);

#endif
