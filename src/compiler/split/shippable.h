/*
 * shippable.h
 *		Tell what a shard computes just as the coordinator would.  Private to this folder.
 */
#ifndef DT_SPLIT_SHIPPABLE_H
#define DT_SPLIT_SHIPPABLE_H

#include "compiler/split/layout.h"

/* Can the shards of a layout compute the expression, which may read only these FROM items? */
extern bool dt_shippable(Node *expr, const DtShardLayout *layout, Bitmapset *items);

/* Likewise for the type of a column, which is not a domain. */
extern bool dt_shippable_type(Oid type, const DtShardLayout *layout);

/*
 * Can they group by the value?  With "exactly", no group may have values that can be told apart,
 * as 1.0 and 1.00 can.
 */
extern bool dt_shippable_key(Node *value, const DtShardLayout *layout, bool exactly);

/* Might it raise an error for a row that the query would not have given it? */
extern bool dt_shippable_can_fail(Node *expr);

#endif
