/*
 * locks.h
 *		Lock sources without stalling their writers.
 *
 * Every lock taken here is held until the transaction ends.
 */
#ifndef DT_CAPTURE_LOCKS_H
#define DT_CAPTURE_LOCKS_H

#include "nodes/pg_list.h"
#include "storage/lockdefs.h"

/* The locks on a log.  They are keyed by its source, and writers never take them. */
typedef enum DtLogLock
{
	/*
	 * Shared by consumers whose subscription or position others cannot see yet,
	 * from before their snapshot.  Exclusive to take anything away: entries,
	 * columns, subscriptions or the log.
	 */
	DT_LOCK_RETENTION,

	/* Exclusive, to create the log or to write its triggers. */
	DT_LOCK_SETUP
} DtLogLock;

/* The order in which everyone locks logs. */
static inline int
dt_locks_compare_logs(Oid source_a, bool inherit_a, Oid source_b, bool inherit_b)
{
	if (source_a != source_b)
		return source_a < source_b ? -1 : 1;
	return inherit_a - inherit_b;
}

/* Without "wait", returns false if the lock is taken. */
extern bool dt_locks_lock_log(Oid source, bool inherit, DtLogLock lock, LOCKMODE mode, bool wait);
extern void dt_locks_unlock_log(Oid source, bool inherit, DtLogLock lock, LOCKMODE mode);

/*
 * Takes ShareRowExclusiveLock on the tables and AccessExclusiveLock on the logs
 * that are to be dropped: all, or none.  With "insist", retries for a while and
 * then raises an error; otherwise soon returns false.
 */
extern bool dt_locks_exclude_writers(List *relids, List *logs, bool insist);

/* Locks all the tables or none, without waiting. */
extern bool dt_locks_try_tables(List *relids, LOCKMODE mode);

#endif
