/*
 * layout.h
 *		Turn an empty dynamic table into a partitioned one, and back.
 *
 * The caller holds AccessExclusiveLock, and does not have the table open.
 */
#ifndef DT_PARTITIONS_LAYOUT_H
#define DT_PARTITIONS_LAYOUT_H

#include "catalog/partitions.h"

/* Does nothing without a clause. */
extern void dt_layout_partition(Oid relid, const DtPartitioning *partitioning);

/* These do nothing to a plain table.  The first needs empty partitions, and the second none. */
extern void dt_layout_drop_partitions(Oid relid);
extern void dt_layout_unpartition(Oid relid);

/* Is a table partitioned just as the clause says, in the way that a refresh would have done it? */
extern bool dt_layout_matches(Relation rel, const DtPartitioning *partitioning);

#endif
