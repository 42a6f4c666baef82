/*
 * statistics.h
 *		Analyze a partitioned dynamic table, which autovacuum does only for its partitions.
 */
#ifndef DT_PARTITIONS_STATISTICS_H
#define DT_PARTITIONS_STATISTICS_H

/* Call it as the owner, after a refresh has written so many rows.  It waits for no lock. */
extern void dt_statistics_follow(Oid relid, int64 nchanged);

#endif
