/*
 * locking.h
 *		Take several locks without risking a deadlock.
 */
#ifndef DT_BASE_LOCKING_H
#define DT_BASE_LOCKING_H

#include "nodes/pg_list.h"
#include "storage/lock.h"

/* The two locks of a dynamic table.  Neither keeps out readers or VACUUM. */
typedef enum DtTableLock
{
	DT_LOCK_REFRESH,   /* see dt_state_lock() */
	DT_LOCK_DEFINITION /* see dt_definition_lock() */
} DtTableLock;

/* Takes just one of those locks.  Without "wait", returns false if another has it. */
extern bool dt_locking_take(DtTableLock kind, Oid relid, bool wait);
extern void dt_locking_give_up(DtTableLock kind, Oid relid);
extern bool dt_locking_is_held(DtTableLock kind, Oid relid);

/*
 * Takes one of those locks on each of "tables", with the table lock that goes
 * with it, and AccessShareLock on "relations".  Any of them may be gone by then.
 */
extern void dt_locking_acquire(DtTableLock kind, List *tables, List *relations);
extern void dt_locking_release(DtTableLock kind, List *tables, List *relations);

/* Locks all the relations or none, without waiting.  Returns the one that is busy, if any. */
extern Oid dt_locking_try_relations(List *relids, LOCKMODE mode);

/* These add to a set of locks that are to be taken together.  NIL is the empty set. */
extern List *dt_locking_add_relations(List *locks, List *relids, LOCKMODE mode);
extern List *dt_locking_add_tables(List *locks, DtTableLock kind, List *tables);
extern List *dt_locking_add_object(List *locks, Oid catalog, Oid object, int part, LOCKMODE mode);

/* Takes all of a set.  Until it has, nobody waits for a part of it in a cycle with us. */
extern void dt_locking_acquire_all(List *locks);
extern void dt_locking_release_all(List *locks);

/*
 * Likewise for the set that "find" gives, looking again after any wait.  Returns the set.
 * "find" must take no lock.
 */
extern List *dt_locking_acquire_found(List *(*find)(void *arg), void *arg);

/* Likewise within an application's query, which is not to be the first to fail in a deadlock. */
extern void dt_locking_acquire_for_query(List *(*find)(void *arg), void *arg);

/*
 * For a caller that holds other locks already.  If those lead to a deadlock, it is we who fail
 * and not the other party.  The second function then returns false instead.
 */
extern void dt_locking_acquire_more(List *locks);
extern bool dt_locking_acquire_unless_deadlocked(List *locks);

/* Takes all of a set or none: at once; or within a second or two, holding nobody up for long. */
extern bool dt_locking_try_all(List *locks);
extern bool dt_locking_try_briefly(List *locks);

/* Is another process waiting for a lock that we hold? */
extern bool dt_locking_blocks_others(void);

/* Sleeps, and checks for interrupts.  It leaves the latch alone, which may mean work for a worker.
 */
extern void dt_locking_pause(long milliseconds);

#endif
