/*
 * leaves.h
 *		Have a fragment read the shard's tables as the coordinator's engine would.
 */
#ifndef DT_FRAGMENT_LEAVES_H
#define DT_FRAGMENT_LEAVES_H

#include "nodes/parsenodes.h"

/* Changes an analyzed query in place, under its time zone.  Raises an error if it cannot be. */
extern void dt_leaves_adapt(Query *query);

#endif
