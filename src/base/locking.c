/*
 * locking.c
 *		Take several locks without risking a deadlock.
 *
 * No order of locks is safe, because an application may use a dynamic table and
 * its sources in any order.  So a command finds all that it will need, and waits
 * for one of those locks only while it holds none of the others.
 *
 * That would never end if two of the locks were each in use without a gap.  After
 * a few rounds we do hold one while waiting for the next.  PostgreSQL looks for a
 * deadlock once, after deadlock_timeout, and aborts whoever was looking; so in
 * such a wait we look all the time, and back off before the other party does.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "storage/sinval.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/resowner.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/attempt.h"
#include "base/locking.h"
#include "compat.h"

#define ROUNDS_WITHOUT_HOLDING 3
#define DEADLOCK_CHECK_INTERVAL_MS 10

/* A request keeps those behind it waiting, so a brief one lets them through between attempts. */
#define FIRST_BRIEF_WAIT_MS 50
#define LONGEST_BRIEF_WAIT_MS 200
#define BRIEF_PATIENCE_MS 1500

typedef struct Lock
{
	LOCKTAG tag;
	LOCKMODE mode;
} Lock;

/* Single locks */

/* A relation's tag has no database yet: lmgr.c knows which relations are shared. */
static Oid
relation_of(const Lock *lock)
{
	return lock->tag.locktag_type == LOCKTAG_RELATION ? lock->tag.locktag_field2 : InvalidOid;
}

static bool
take(const Lock *lock, bool wait)
{
	Oid relid = relation_of(lock);

	if (OidIsValid(relid) && !wait)
		return ConditionalLockRelationOid(relid, lock->mode);
	if (OidIsValid(relid))
		LockRelationOid(relid, lock->mode);
	else if (LockAcquire(&lock->tag, lock->mode, false, !wait) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	else
		AcceptInvalidationMessages();
	return true;
}

static void
give_up(const Lock *lock)
{
	if (OidIsValid(relation_of(lock)))
		UnlockRelationOid(relation_of(lock), lock->mode);
	else
		LockRelease(&lock->tag, lock->mode, false);
}

static Lock
object_lock(Oid catalog, Oid object, int part, LOCKMODE mode)
{
	Lock lock = {.mode = mode};

	SET_LOCKTAG_OBJECT(lock.tag, MyDatabaseId, catalog, object, part);
	return lock;
}

/* They are object locks, so that they keep out neither readers nor VACUUM. */
static Lock
table_lock(DtTableLock kind, Oid relid)
{
	return object_lock(RelationRelationId, relid, kind, ExclusiveLock);
}

bool
dt_locking_take(DtTableLock kind, Oid relid, bool wait)
{
	Lock lock = table_lock(kind, relid);

	return take(&lock, wait);
}

void
dt_locking_give_up(DtTableLock kind, Oid relid)
{
	Lock lock = table_lock(kind, relid);

	give_up(&lock);
}

bool
dt_locking_is_held(DtTableLock kind, Oid relid)
{
	Lock lock = table_lock(kind, relid);

	return dt_lock_held_by_me(&lock.tag, lock.mode);
}

/* Do we hold the object in a mode that conflicts with this one? */
static bool
holds_conflicting(const LOCKTAG *tag, LOCKMODE wanted)
{
	for (LOCKMODE mode = AccessShareLock; mode <= MaxLockMode; mode++)
	{
		if (DoLockModesConflict(mode, wanted) && dt_lock_held_by_me(tag, mode))
			return true;
	}
	return false;
}

bool
dt_locking_blocks_others(void)
{
	LockData *data = GetLockStatusData();
	bool blocks = false;

	for (int i = 0; i < data->nelements && !blocks; i++)
		blocks = data->locks[i].waitLockMode != NoLock &&
				 holds_conflicting(&data->locks[i].locktag, data->locks[i].waitLockMode);
	pfree(data->locks);
	pfree(data);
	return blocks;
}

void
dt_locking_pause(long milliseconds)
{
	(void) WaitLatch(NULL, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds, PG_WAIT_EXTENSION);
	CHECK_FOR_INTERRUPTS();
}

/* Waiting */

typedef struct Wait
{
	const Lock *lock;
	bool backs_off; /* at the first sign of a deadlock; this also makes autovacuum yield at once */
	long timeout;	/* in place of lock_timeout, unless it is 0 */
} Wait;

static void
set_option(const char *name, const char *value)
{
	(void)
		set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

static void
take_checking_for_deadlock(const Lock *lock)
{
	static TimeoutId timer = MAX_TIMEOUTS;

	if (timer == MAX_TIMEOUTS)
		timer = RegisterTimeout(USER_TIMEOUT, CheckDeadLockAlert);

	/* Each check would be logged. */
	set_option("log_lock_waits", "off");
	enable_timeout_every(timer,
						 TimestampTzPlusMilliseconds(GetCurrentTimestamp(), 1),
						 DEADLOCK_CHECK_INTERVAL_MS);
	PG_TRY();
	{
		(void) take(lock, true);
	}
	PG_FINALLY();
	{
		disable_timeout(timer, false);
	}
	PG_END_TRY();
}

static void
wait_for(void *arg)
{
	Wait *wait = arg;
	int guc_level = NewGUCNestLevel();

	if (wait->timeout > 0)
		set_option("lock_timeout", psprintf("%ld", wait->timeout));
	if (wait->backs_off)
		take_checking_for_deadlock(wait->lock);
	else
		(void) take(wait->lock, true);
	AtEOXact_GUC(true, guc_level);

	/* A timeout that fired as the lock was granted must be raised in here. */
	CHECK_FOR_INTERRUPTS();
}

/* Returns false after a deadlock, or the wait's own timeout. */
static bool
wait_succeeds(Wait wait)
{
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *error = dt_attempt(wait_for, &wait);

	if (error != NULL)
	{
		if (error->sqlerrcode != ERRCODE_T_R_DEADLOCK_DETECTED &&
			(error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE || wait.timeout == 0))
			ReThrowError(error);
		FreeErrorData(error);
		return false;
	}

	/* The subtransaction left the lock to the transaction, and only its owner can release it. */
	(void) take(wait.lock, true);
	CurrentResourceOwner = CurTransactionResourceOwner;
	give_up(wait.lock);
	CurrentResourceOwner = owner;
	return true;
}

/* Sets of locks */

static List *
add_lock(List *locks, Lock lock)
{
	return lappend(locks, memcpy(palloc(sizeof(Lock)), &lock, sizeof(Lock)));
}

List *
dt_locking_add_relations(List *locks, List *relids, LOCKMODE mode)
{
	foreach_oid(relid, relids)
	{
		Lock lock = {.mode = mode};

		SET_LOCKTAG_RELATION(lock.tag, InvalidOid, relid);
		locks = add_lock(locks, lock);
	}
	return locks;
}

List *
dt_locking_add_tables(List *locks, DtTableLock kind, List *tables)
{
	/* Those who want the same tables then queue for the same one. */
	tables = list_copy(tables);
	list_sort(tables, list_oid_cmp);
	foreach_oid(table, tables)
		locks = add_lock(locks, table_lock(kind, table));
	return dt_locking_add_relations(locks,
									tables,
									kind == DT_LOCK_REFRESH ? RowExclusiveLock : AccessShareLock);
}

List *
dt_locking_add_object(List *locks, Oid catalog, Oid object, int part, LOCKMODE mode)
{
	return add_lock(locks, object_lock(catalog, object, part, mode));
}

static void
release_first(List *locks, int count)
{
	while (count > 0)
		give_up(list_nth(locks, --count));
}

void
dt_locking_release_all(List *locks)
{
	release_first(locks, list_length(locks));
}

/* Only a request that may wait goes ahead of those who are waiting for us. */
static bool
can_jump_queue(const Lock *lock)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relation_of(lock));
	return lock->mode <= RowExclusiveLock && holds_conflicting(&tag, AccessExclusiveLock);
}

/* Takes all or none, and returns the one that is busy.  "may_hold" waits, short of a deadlock. */
static const Lock *
take_all(List *locks, bool may_hold)
{
	foreach_ptr(Lock, lock, locks)
	{
		if (take(lock, false) || (can_jump_queue(lock) && take(lock, true)) ||
			(may_hold && wait_succeeds((Wait){lock, .backs_off = true})))
			continue;
		release_first(locks, foreach_current_index(lock));
		return lock;
	}
	return NULL;
}

bool
dt_locking_try_all(List *locks)
{
	return take_all(locks, false) == NULL;
}

Oid
dt_locking_try_relations(List *relids, LOCKMODE mode)
{
	List *locks = dt_locking_add_relations(NIL, relids, mode);
	const Lock *busy = take_all(locks, false);
	Oid relid = busy != NULL ? relation_of(busy) : InvalidOid;

	list_free_deep(locks);
	return relid;
}

static void
acquire(List *locks, bool holds_others)
{
	const Lock *busy = take_all(locks, false);

	for (int round = 1; busy != NULL; round++)
	{
		const Lock *first = busy;

		wait_for(&(Wait){first, .backs_off = holds_others});

		/* Backing off takes a subtransaction, which parallel mode does not allow. */
		busy = take_all(locks, round >= ROUNDS_WITHOUT_HOLDING && !IsInParallelMode());
		give_up(first);
	}
}

/* A transaction that has written is likely to hold locks that others can be waiting for. */
void
dt_locking_acquire_all(List *locks)
{
	acquire(locks, TransactionIdIsValid(GetTopTransactionIdIfAny()));
}

void
dt_locking_acquire_more(List *locks)
{
	acquire(locks, true);
}

bool
dt_locking_acquire_unless_deadlocked(List *locks)
{
	return take_all(locks, true) == NULL;
}

static bool
same_locks(List *a, List *b)
{
	ListCell *left;
	ListCell *right;

	forboth(left, a, right, b)
		if (memcmp(lfirst(left), lfirst(right), sizeof(Lock)) != 0)
			return false;
	return list_length(a) == list_length(b);
}

static List *
acquire_found(List *(*find)(void *arg), void *arg, bool holds_others)
{
	for (;;)
	{
		uint64 invalidations = SharedInvalidMessageCounter;
		List *locks = find(arg);

		acquire(locks, holds_others);
		if (invalidations == SharedInvalidMessageCounter || same_locks(locks, find(arg)))
			return locks;
		dt_locking_release_all(locks);
		CHECK_FOR_INTERRUPTS();
	}
}

List *
dt_locking_acquire_found(List *(*find)(void *arg), void *arg)
{
	return acquire_found(find, arg, TransactionIdIsValid(GetTopTransactionIdIfAny()));
}

void
dt_locking_acquire_for_query(List *(*find)(void *arg), void *arg)
{
	(void) acquire_found(find, arg, false);
}

static List *
add_reading(DtTableLock kind, List *tables, List *relations)
{
	return dt_locking_add_relations(dt_locking_add_tables(NIL, kind, tables),
									relations,
									AccessShareLock);
}

void
dt_locking_acquire(DtTableLock kind, List *tables, List *relations)
{
	dt_locking_acquire_all(add_reading(kind, tables, relations));
}

void
dt_locking_release(DtTableLock kind, List *tables, List *relations)
{
	dt_locking_release_all(add_reading(kind, tables, relations));
}

static bool
take_all_before(List *locks, TimestampTz deadline)
{
	foreach_ptr(Lock, lock, locks)
	{
		long timeout = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);

		/* That is the mode which autovacuum stands in the way of. */
		bool backs_off = lock->mode == ShareUpdateExclusiveLock;

		if (take(lock, false) || (timeout > 0 && wait_succeeds((Wait){lock, backs_off, timeout})))
			continue;
		release_first(locks, foreach_current_index(lock));
		return false;
	}
	return true;
}

/*
 * Whoever begins to wait for us during an attempt looks for a deadlock only after it has ended.
 * One who is waiting already could look at any moment, so then we stay out of the queue.
 */
bool
dt_locking_try_briefly(List *locks)
{
	int patience = LockTimeout > 0 ? Min(LockTimeout, BRIEF_PATIENCE_MS) : BRIEF_PATIENCE_MS;
	int longest = Max(Min(LONGEST_BRIEF_WAIT_MS, DeadlockTimeout / 3), 1);
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), patience);

	for (int wait = FIRST_BRIEF_WAIT_MS; !dt_locking_try_all(locks); wait *= 2)
	{
		TimestampTz now = GetCurrentTimestamp();

		if (now >= deadline || dt_locking_blocks_others())
			return false;
		wait = Min(wait, longest);
		if (take_all_before(locks, Min(deadline, TimestampTzPlusMilliseconds(now, wait))))
			break;
		dt_locking_pause(wait);
	}
	return true;
}
