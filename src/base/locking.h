/*
 * locking.h
 *		Lock several dynamic tables and relations without risking a deadlock.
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

/*
 * Takes one of those locks on each of "tables", with the table lock that goes
 * with it, and AccessShareLock on "relations".  Any of them may be gone by then.
 */
extern void dt_locking_acquire(DtTableLock kind, List *tables, List *relations);
extern void dt_locking_release(DtTableLock kind, List *tables, List *relations);

/* Locks all the relations or none, without waiting.  Returns the one that is busy, if any. */
extern Oid dt_locking_try_relations(List *relids, LOCKMODE mode);

#endif
