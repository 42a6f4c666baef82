/*
 * locks.c
 *		Lock sources without stalling their writers.
 *
 * While a request for ShareRowExclusiveLock waits for one long transaction,
 * every new writer queues behind it.  So we wait briefly, let the queue drain,
 * and try again.  An attempt ends before deadlock_timeout, so that in a cycle
 * with a writer it is we who give way.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "capture/locks.h"
#include "catalog/access.h"
#include "catalog/attempt.h"
#include "compat.h"

#define FIRST_WAIT_MS 50
#define LONGEST_WAIT_MS 400
#define PATIENCE_MS 30000

/* How often a process may hold up writers for work that could be left undone. */
#define OPTIONAL_WAIT_INTERVAL_MS 10000

typedef struct Attempt
{
	List *relids;
	TimestampTz deadline; /* for waits that hold up no writer */
	int wait_ms;		  /* for those that do, all together */
	Oid waiting_for;
} Attempt;

static LOCKTAG
log_lock_tag(Oid source, bool inherit, DtLogLock lock)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, dt_catalog_relid("logs"), source, 2 * lock + inherit);
	return tag;
}

bool
dt_locks_lock_log(Oid source, bool inherit, DtLogLock lock, LOCKMODE mode, bool wait)
{
	LOCKTAG tag = log_lock_tag(source, inherit, lock);

	if (LockAcquire(&tag, mode, false, !wait) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	AcceptInvalidationMessages();
	return true;
}

void
dt_locks_unlock_log(Oid source, bool inherit, DtLogLock lock, LOCKMODE mode)
{
	LOCKTAG tag = log_lock_tag(source, inherit, lock);

	LockRelease(&tag, mode, false);
}

bool
dt_locks_try_tables(List *relids, LOCKMODE mode)
{
	int nlocked = 0;

	while (nlocked < list_length(relids) &&
		   ConditionalLockRelationOid(list_nth_oid(relids, nlocked), mode))
		nlocked++;
	if (nlocked == list_length(relids))
		return true;
	while (nlocked > 0)
		UnlockRelationOid(list_nth_oid(relids, --nlocked), mode);
	return false;
}

static void
lock_all_before(Attempt *attempt, LOCKMODE mode, TimestampTz deadline)
{
	ListCell *cell;

	foreach(cell, attempt->relids)
	{
		long timeout;
		int guc_level;

		attempt->waiting_for = lfirst_oid(cell);
		if (ConditionalLockRelationOid(attempt->waiting_for, mode))
			continue;

		timeout = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);
		guc_level = NewGUCNestLevel();
		(void) set_config_option("lock_timeout",
								 psprintf("%ld", Max(timeout, 1)),
								 PGC_USERSET,
								 PGC_S_SESSION,
								 GUC_ACTION_SAVE,
								 true,
								 0,
								 false);
		LockRelationOid(attempt->waiting_for, mode);
		AtEOXact_GUC(true, guc_level);

		/* A timeout that fired as the lock was granted must be raised in here. */
		CHECK_FOR_INTERRUPTS();
	}
}

static void
make_attempt(void *arg)
{
	Attempt *attempt = arg;

	/*
	 * Autovacuum yields only to a request that has waited for deadlock_timeout.
	 * One in this mode can, because writers do not queue behind it.
	 */
	lock_all_before(attempt, ShareUpdateExclusiveLock, attempt->deadline);
	lock_all_before(attempt,
					ShareRowExclusiveLock,
					TimestampTzPlusMilliseconds(GetCurrentTimestamp(), attempt->wait_ms));
}

static bool
attempt_succeeds(Attempt *attempt)
{
	ErrorData *error;

	attempt->wait_ms = Min(attempt->wait_ms, Max(DeadlockTimeout / 2, 1));
	error = dt_attempt(make_attempt, attempt);
	if (error == NULL)
		return true;
	if (error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
		ReThrowError(error);
	FreeErrorData(error);
	return false;
}

static void
insist_on_locks(Attempt *attempt)
{
	int patience = LockTimeout > 0 ? LockTimeout : PATIENCE_MS;

	attempt->deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), patience);
	attempt->wait_ms = Min(FIRST_WAIT_MS, patience);
	while (!attempt_succeeds(attempt))
	{
		if (GetCurrentTimestamp() >= attempt->deadline)
		{
			char *name = get_rel_name(attempt->waiting_for);

			ereport(ERROR,
					errcode(ERRCODE_LOCK_NOT_AVAILABLE),
					errmsg("could not lock table \"%s\" to change how it is captured",
						   name != NULL ? name : "(dropped)"),
					errdetail("Other transactions were writing or maintaining it."),
					errhint("Retry when they have ended, or raise lock_timeout."));
		}

		/* Sleep without the latch: a worker's wake-up must not be consumed here. */
		(void)
			WaitLatch(NULL, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, attempt->wait_ms, PG_WAIT_EXTENSION);
		CHECK_FOR_INTERRUPTS();
		attempt->wait_ms = Min(2 * attempt->wait_ms, LONGEST_WAIT_MS);
	}
}

bool
dt_locks_exclude_writers(List *relids, bool insist)
{
	static TimestampTz last_optional_wait = 0;
	Attempt attempt = {.relids = list_copy(relids), .wait_ms = FIRST_WAIT_MS};
	TimestampTz now;

	list_sort(attempt.relids, list_oid_cmp);
	list_deduplicate_oid(attempt.relids);
	if (dt_locks_try_tables(attempt.relids, ShareRowExclusiveLock))
		return true;

	if (insist)
	{
		insist_on_locks(&attempt);
		return true;
	}

	/* A busy table is never free, so wait now and then. */
	now = GetCurrentTimestamp();
	if (!TimestampDifferenceExceeds(last_optional_wait, now, OPTIONAL_WAIT_INTERVAL_MS))
		return false;
	last_optional_wait = now;
	attempt.deadline = now;
	return attempt_succeeds(&attempt);
}
