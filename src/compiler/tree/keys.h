/*
 * keys.h
 *		Guess which columns tell an operator's rows apart.
 *
 * A key steers the order of joins, the choice of an index, and which changes count
 * as an update.  It may be stale or wrong.
 */
#ifndef DT_TREE_KEYS_H
#define DT_TREE_KEYS_H

#include "compiler/tree/op.h"

/* Returns false if no key is known.  The key of a single row is empty. */
extern bool dt_op_key(DtOp *op, Bitmapset **key);

/* Likewise from the keys that a function gives for SCANs.  If those are certain, so is this. */
typedef bool (*DtScanKeyFunction)(DtOp *scan, Bitmapset **key);
extern bool dt_op_derive_key(DtOp *op, DtScanKeyFunction of_scan, Bitmapset **key);

#endif
