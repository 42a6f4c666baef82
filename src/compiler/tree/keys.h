/*
 * keys.h
 *		Guess which columns tell an operator's rows apart.
 *
 * A key steers the order of joins and the choice of an index, and never a
 * result, so it may be stale or wrong.
 */
#ifndef DT_TREE_KEYS_H
#define DT_TREE_KEYS_H

#include "compiler/tree/op.h"

/* Returns false if no key is known.  The key of a single row is empty. */
extern bool dt_op_key(DtOp *op, Bitmapset **key);

#endif
