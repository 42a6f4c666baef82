/*
 * locks.c
 *		Lock sources without stalling their writers.
 *
 * While a request for ShareRowExclusiveLock waits for one long transaction,
 * every new writer queues behind it.  So we wait briefly, let the queue drain,
 * and try again.  An attempt ends before deadlock_timeout, so that in a cycle
 * with a writer it is we who give way.
 *
 * That does not break a cycle through a lock which we held before the attempt,
 * and the writer's deadlock check would then abort the writer.  So an attempt
 * begins with the table that stopped the last one, and makes its own check early.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/attempt.h"
#include "base/catalog.h"
#include "base/locking.h"
#include "capture/capture.h"
#include "capture/locks.h"
#include "compat.h"

#define FIRST_WAIT_MS 50
#define LONGEST_WAIT_MS 400
#define PATIENCE_MS 30000

/* How often a process may hold up writers for work that could be left undone. */
#define OPTIONAL_WAIT_INTERVAL_MS 10000

typedef struct Attempt
{
	List *relids;
	List *logs;
	TimestampTz deadline; /* for waits that hold up no writer */
	int wait_ms;		  /* for those that do, all together */
	Oid waiting_for;
	Oid contended; /* the table that stopped the previous attempt */
} Attempt;

static bool postponing;
static bool postponed;
static bool sparing;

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
	return !OidIsValid(dt_locking_try_relations(relids, mode));
}

static const char *
table_name(Oid relid)
{
	char *name = get_rel_name(relid);

	return name != NULL ? name : "(dropped)";
}

static void
set_milliseconds(const char *setting, long value)
{
	(void) set_config_option(setting,
							 psprintf("%ld", Max(value, 1)),
							 PGC_SUSET,
							 PGC_S_SESSION,
							 GUC_ACTION_SAVE,
							 true,
							 0,
							 false);
}

static void
lock_before(Oid relid, LOCKMODE mode, TimestampTz deadline, bool check_early)
{
	long timeout;
	int guc_level;

	if (ConditionalLockRelationOid(relid, mode))
		return;

	timeout = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);
	guc_level = NewGUCNestLevel();
	set_milliseconds("lock_timeout", timeout);
	if (check_early)
		set_milliseconds("deadlock_timeout", timeout / 2);
	LockRelationOid(relid, mode);
	AtEOXact_GUC(true, guc_level);

	/* A timeout that fired as the lock was granted must be raised in here. */
	CHECK_FOR_INTERRUPTS();
}

static void
lock_all_before(Attempt *attempt, List *relids, LOCKMODE mode, TimestampTz deadline)
{
	foreach_oid(relid, relids)
	{
		attempt->waiting_for = relid;
		lock_before(attempt->waiting_for, mode, deadline, false);
	}
}

static void
make_attempt(void *arg)
{
	Attempt *attempt = arg;
	TimestampTz deadline;

	/*
	 * Autovacuum yields only to a request that has waited for deadlock_timeout.
	 * One in this mode can, because writers do not queue behind it.
	 */
	lock_all_before(attempt, attempt->relids, ShareUpdateExclusiveLock, attempt->deadline);

	deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), attempt->wait_ms);
	if (OidIsValid(attempt->contended))
	{
		attempt->waiting_for = attempt->contended;
		lock_before(attempt->contended, ShareRowExclusiveLock, deadline, true);
	}
	lock_all_before(attempt, attempt->relids, ShareRowExclusiveLock, deadline);
	lock_all_before(attempt, attempt->logs, AccessExclusiveLock, deadline);
}

static bool
attempt_succeeds(Attempt *attempt)
{
	ErrorData *error;

	/* A wait and the pause after it must fit within one deadlock_timeout. */
	attempt->wait_ms = Min(attempt->wait_ms, Max(DeadlockTimeout / 5 * 2, 1));
	error = dt_attempt(make_attempt, attempt);
	if (error == NULL)
		return true;
	if (error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED)
		error->hint = psprintf(
			"Retry in a transaction that first locks table \"%s\" in SHARE ROW EXCLUSIVE mode.",
			table_name(attempt->waiting_for));
	if (error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
		ReThrowError(error);
	FreeErrorData(error);
	if (!list_member_oid(attempt->logs, attempt->waiting_for))
		attempt->contended = attempt->waiting_for;
	return false;
}

static void
give_up(const Attempt *attempt)
{
	const char *name = table_name(attempt->waiting_for);

	if (list_member_oid(attempt->logs, attempt->waiting_for))
		ereport(ERROR,
				errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				errmsg("could not lock change log \"%s\" to drop it", name),
				errdetail("Other transactions were using it."),
				errhint("Retry when they have ended, or raise lock_timeout."));
	ereport(ERROR,
			errcode(ERRCODE_LOCK_NOT_AVAILABLE),
			errmsg("could not lock table \"%s\" to change how it is captured", name),
			errdetail("Other transactions were writing or maintaining it."),
			errhint("Retry when they have ended, or raise lock_timeout."));
}

static bool
lock_at_once(const Attempt *attempt)
{
	if (!dt_locks_try_tables(attempt->relids, ShareRowExclusiveLock))
		return false;
	if (dt_locks_try_tables(attempt->logs, AccessExclusiveLock))
		return true;
	foreach_oid(relid, attempt->relids)
		UnlockRelationOid(relid, ShareRowExclusiveLock);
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
			give_up(attempt);

		/* Sleep without the latch: a worker's wake-up must not be consumed here. */
		(void)
			WaitLatch(NULL, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, attempt->wait_ms, PG_WAIT_EXTENSION);
		CHECK_FOR_INTERRUPTS();
		attempt->wait_ms = Min(2 * attempt->wait_ms, LONGEST_WAIT_MS);
	}
}

void
dt_capture_begin_postponing(void)
{
	postponing = true;
	postponed = false;
}

bool
dt_capture_end_postponing(void)
{
	postponing = false;
	return postponed;
}

void
dt_capture_spare_writers(bool spare)
{
	sparing = spare;
}

bool
dt_locks_exclude_writers(List *relids, List *logs, bool insist)
{
	static TimestampTz last_optional_wait = 0;
	Attempt attempt = {.relids = list_copy(relids), .logs = logs, .wait_ms = FIRST_WAIT_MS};
	TimestampTz now;

	if (sparing && !insist && relids != NIL)
		return false;
	if (postponing && relids != NIL)
	{
		postponed = true;
		if (insist)
			ereport(
				ERROR,
				errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				errmsg("changes to table \"%s\" are not being captured yet",
					   table_name(linitial_oid(relids))),
				errdetail(
					"Capture is added in a short transaction of its own, once the table can be locked."));
		return false;
	}

	list_sort(attempt.relids, list_oid_cmp);
	list_deduplicate_oid(attempt.relids);
	if (lock_at_once(&attempt))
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
