/*
 * by_partition.h
 *		Write a partitioned dynamic table a partition at a time.
 */
#ifndef DT_APPLY_BY_PARTITION_H
#define DT_APPLY_BY_PARTITION_H

#include "refresh/apply/dml.h"

/*
 * Opens only the partitions whose rows change, which must exist.  Uses one statement for all if a
 * trigger could tell the difference.  Hold RowExclusiveLock on the table.
 */
extern void dt_by_partition_write(DtWrites *writes);

#endif
