/*
 * yield.c
 *		Cancel a scheduled refresh when DDL waits for it.
 *
 * The server does that to autovacuum from the waiter's deadlock check, which has no hook,
 * and comes too late for a migration with a short lock_timeout.  So while such a refresh
 * runs, the launcher looks for processes that wait as DDL does, and follows each one's
 * blockers, and theirs.  That also serves sessions which have not loaded this library.
 */
#include "postgres.h"

#include <signal.h>

#include "catalog/catalog.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "base/processes.h"
#include "base/shared.h"
#include "base/yield.h"
#include "compat.h"

/* Also the time that a refresh always gets: most are over sooner than they could be undone. */
#define POLL_INTERVAL (USECS_PER_SEC / 40)

/* A function of the query may have caught the cancel. */
#define REPEAT_INTERVAL (USECS_PER_SEC / 4)

/* There is one for each PGPROC that a backend or a background worker can have. */
typedef struct Backend
{
	int refreshing; /* its pid, while it says so.  Written without the lock */
	int pid;		/* 0 unless it has a scope */
	DtYieldScope scope;
	TimestampTz since;
	int waiter; /* the pid for which it was cancelled, or 0 */
	TimestampTz cancelled_at;
	DtLockRequest last_wait;
} Backend;

typedef struct YieldShared
{
	LWLock lock;
	dsa_pointer backends;
} YieldShared;

/* A lock that a process was seen waiting for. */
typedef struct Wait
{
	int pid;
	LOCKTAG tag;
	LOCKMODE mode;
	int origin; /* the process with the DDL: itself, or one that waits behind it */
} Wait;

static YieldShared *shared;
static Backend *backends;

static void
initialize(void *contents)
{
	YieldShared *created = contents;

	LWLockInitialize(&created->lock, dt_shared_tranche());
	created->backends = dsa_allocate0(dt_shared_area(), MaxBackends * sizeof(Backend));
}

static Backend *
backend_of(const PGPROC *proc)
{
	if (backends == NULL)
	{
		shared = dt_shared_struct("dynamic_table yielding", sizeof(YieldShared), initialize);
		backends = dsa_get_address(dt_shared_area(), shared->backends);
	}
	Assert(proc - ProcGlobal->allProcs < MaxBackends);
	return &backends[proc - ProcGlobal->allProcs];
}

/* The side of a refresh */

static Backend *mine; /* set once we have had a scope */

static void
at_exit(int code, Datum arg)
{
	LWLockReleaseAll();
	dt_yield_end();
}

void
dt_yield_begin(DtYieldScope scope)
{
	TimestampTz now = GetCurrentTimestamp();

	if (mine == NULL)
	{
		mine = backend_of(MyProc);
		before_shmem_exit(at_exit, 0);
	}
	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	*mine = (Backend){mine->refreshing, scope != DT_YIELD_NOTHING ? MyProcPid : 0, scope, now};
	LWLockRelease(&shared->lock);
	dt_processes_call_launcher(now + POLL_INTERVAL);
}

void
dt_yield_end(void)
{
	bool was_signalled;

	if (mine == NULL)
		return;
	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	was_signalled = mine->pid != 0 && mine->waiter != 0;
	mine->pid = 0;
	LWLockRelease(&shared->lock);

	/* The signal must not strike what comes next.  It is delivered by the end of a system call. */
	if (was_signalled)
	{
		pg_usleep(1);
		QueryCancelPending = false;
	}
}

const char *
dt_yield_reason(const ErrorData *error)
{
	if (mine == NULL || mine->waiter == 0 || error->sqlerrcode != ERRCODE_QUERY_CANCELED)
		return NULL;
	return psprintf("gave way to DDL in process %d, which was waiting for a lock", mine->waiter);
}

DtLockRequest
dt_yield_last_wait(void)
{
	DtLockRequest request = {0};

	if (mine == NULL)
		return request;
	LWLockAcquire(&shared->lock, LW_SHARED);
	request = mine->last_wait;
	LWLockRelease(&shared->lock);
	return request;
}

void
dt_yield_set_refreshing(bool refreshing)
{
	backend_of(MyProc)->refreshing = refreshing ? MyProcPid : 0;
}

/*
 * The side of the launcher
 *
 * Taking the lock manager's locks at each poll would slow a busy server down, so the first
 * look at PGPROCs is without any.  What it sees may be out of date, or torn.  At worst a
 * refresh then gives way to a process which is waiting for it, but not in DDL.
 */

static bool
read_wait(volatile PGPROC *proc, Wait *wait)
{
	LOCK *lock = proc->waitLock;

	if (lock == NULL)
		return false;
	*wait = (Wait){proc->pid, lock->tag, proc->waitLockMode, proc->pid};
	return wait->pid != 0;
}

/* Those who want the same lock have the same blockers, so a long queue costs no more than one. */
static List *
add_wait(List *waits, const Wait *wait)
{
	foreach_ptr(Wait, known, waits)
	{
		if (known->mode == wait->mode && memcmp(&known->tag, &wait->tag, sizeof(LOCKTAG)) == 0)
			return waits;
	}
	return lappend(waits, memcpy(palloc(sizeof(Wait)), wait, sizeof(Wait)));
}

static bool
is_yielding_transaction(TransactionId xid)
{
	for (int i = 0; i < MaxBackends; i++)
	{
		volatile PGPROC *proc = &ProcGlobal->allProcs[i];

		if (backends[i].pid == 0)
			continue;
		if (proc->xid == xid)
			return true;
		for (int j = 0; j < proc->subxidStatus.count; j++)
		{
			if (proc->subxids.xids[j] == xid)
				return true;
		}
	}
	return false;
}

/*
 * Does the process hold a lock that only DDL takes, or wait for a row of a system catalog?
 * "locks" keeps the lock manager's data from one call to the next.
 */
static bool
holds_ddl_lock(int pid, LockData **locks)
{
	LockData *data = *locks != NULL ? *locks : GetLockStatusData();

	*locks = data;
	for (int i = 0; i < data->nelements; i++)
	{
		const LockInstanceData *lock = &data->locks[i];

		if (lock->pid != pid)
			continue;
		if (lock->locktag.locktag_type == LOCKTAG_RELATION &&
			lock->holdMask >= LOCKBIT_ON(ShareUpdateExclusiveLock))
			return true;
		if (lock->locktag.locktag_type == LOCKTAG_TUPLE &&
			IsCatalogRelationOid(lock->locktag.locktag_field2))
			return true;
	}
	return false;
}

static bool
is_wait_of_ddl(const Wait *wait, LockData **locks)
{
	switch (wait->tag.locktag_type)
	{
		case LOCKTAG_RELATION:
			return wait->mode >= ShareUpdateExclusiveLock;
		case LOCKTAG_OBJECT:
			/* NOTIFY locks an object without an OID. */
			return wait->mode >= ShareUpdateExclusiveLock && OidIsValid(wait->tag.locktag_field3);
		case LOCKTAG_VIRTUALTRANSACTION:
			/* CREATE INDEX CONCURRENTLY and its kin. */
			return true;
		case LOCKTAG_TRANSACTION:
			return is_yielding_transaction(wait->tag.locktag_field1) &&
				   holds_ddl_lock(wait->pid, locks);
		default:
			return false;
	}
}

/* Returns false if "blocker" would not give up what is waited for. */
static bool
ask_to_yield(const PGPROC *proc, int blocker, const Wait *wait, TimestampTz now)
{
	Backend *backend = backend_of(proc);
	bool yields;

	/* While we hold this lock, the process cannot leave its scope. */
	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	yields = backend->pid == blocker && (backend->scope == DT_YIELD_TRANSACTION ||
										 wait->tag.locktag_type != LOCKTAG_VIRTUALTRANSACTION);
	if (yields && now >= backend->since + POLL_INTERVAL &&
		now >= backend->cancelled_at + REPEAT_INTERVAL)
	{
		backend->waiter = wait->origin;
		backend->cancelled_at = now;
		(void) kill(blocker, SIGINT);
	}
	LWLockRelease(&shared->lock);
	return yields;
}

static void
cancel_blockers(List *waits, TimestampTz now)
{
	/* The list grows as we go. */
	foreach_ptr(Wait, wait, waits)
	{
		ArrayType *blockers = DatumGetArrayTypeP(
			DirectFunctionCall1(pg_blocking_pids, Int32GetDatum(wait->pid)));
		int count = ArrayGetNItems(ARR_NDIM(blockers), ARR_DIMS(blockers));

		for (int i = 0; i < count; i++)
		{
			int blocker = ((int32 *) ARR_DATA_PTR(blockers))[i];
			PGPROC *proc = BackendPidGetProc(blocker);
			Wait next;

			if (proc == NULL || ask_to_yield(proc, blocker, wait, now) || !read_wait(proc, &next))
				continue;
			next.origin = wait->origin;
			waits = add_wait(waits, &next);
		}
	}
}

static void
note_wait(Backend *backend, const Wait *wait)
{
	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	if (backend->pid == wait->pid)
		backend->last_wait = (DtLockRequest){wait->tag, wait->mode};
	LWLockRelease(&shared->lock);
}

/* Notes the waits of refreshes, and returns those of DDL in these databases. */
static List *
survey_waits(List *databases)
{
	LockData *locks = NULL;
	List *waits = NIL;

	for (int i = 0; i < MaxBackends; i++)
	{
		PGPROC *proc = &ProcGlobal->allProcs[i];
		Wait wait;

		if (!read_wait(proc, &wait) || !list_member_oid(databases, proc->databaseId))
			continue;
		if (backends[i].pid == wait.pid)
			note_wait(&backends[i], &wait);
		if (backends[i].refreshing != wait.pid && !(proc->statusFlags & PROC_IS_AUTOVACUUM) &&
			is_wait_of_ddl(&wait, &locks) && !dt_processes_is_ours(wait.pid))
			waits = add_wait(waits, &wait);
	}
	return waits;
}

/* DT_NOEND if no process has a scope.  Also lists the databases of those that have. */
static TimestampTz
oldest_scope(List **databases)
{
	TimestampTz oldest = DT_NOEND;

	(void) backend_of(MyProc);
	LWLockAcquire(&shared->lock, LW_SHARED);
	for (int i = 0; i < MaxBackends; i++)
	{
		if (backends[i].pid == 0)
			continue;
		oldest = Min(oldest, backends[i].since);
		*databases = list_append_unique_oid(*databases, ProcGlobal->allProcs[i].databaseId);
	}
	LWLockRelease(&shared->lock);
	return oldest;
}

TimestampTz
dt_yield_enforce(TimestampTz now)
{
	static TimestampTz last_poll = 0;
	List *databases = NIL;
	TimestampTz oldest = oldest_scope(&databases);

	if (oldest == DT_NOEND)
		return DT_NOEND;
	if (now < oldest + POLL_INTERVAL || (now >= last_poll && now < last_poll + POLL_INTERVAL))
		return Min(Max(oldest, last_poll), now) + POLL_INTERVAL;

	cancel_blockers(survey_waits(databases), now);
	last_poll = now;
	return now + POLL_INTERVAL;
}
