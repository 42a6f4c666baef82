/*
 * launcher.c
 *		Start a scheduler in each database that needs one, and wake it.
 *
 * Only a process connected to a database can tell whether it has dynamic
 * tables, so each database gets one scheduler at first, which exits if it finds
 * nothing to do.  One that exits for any other reason is started again.
 *
 * Backends, the launcher and the schedulers find one another in shared memory,
 * where each database has a slot.  When processes run short we say so there.
 * Schedulers then give up their workers and take turns, and whoever has waited
 * longest goes next.
 */
#include "postgres.h"

#include <signal.h>

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/transam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "storage/lwlock.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/background.h"
#include "base/catalog.h"
#include "base/shared.h"
#include "compat.h"
#include "history/activity.h"
#include "scheduler/launcher.h"

/* Probing many databases must leave worker processes for others. */
#define MAX_STARTING 2

/* The time that a scheduler gets to start, and the least between two launches. */
#define LAUNCH_INTERVAL USECS_PER_SEC
#define MAX_LAUNCH_INTERVAL USECS_PER_MINUTE

/* How soon to look again at a database that was locked, or for a free worker process. */
#define BUSY_INTERVAL (USECS_PER_SEC / 10)
#define STARVED_INTERVAL (USECS_PER_SEC / 20)

#define WARNING_INTERVAL_MS (10 * 60 * 1000)

/* As long as the server itself waits for others to leave a database. */
#define EXIT_WAIT_MS 5000

/* A process that sleeps on its latch. */
typedef struct Process
{
	pid_t pid; /* 0 if it is not running */
	Latch *latch;
	bool woken; /* set with the latch, which any wait for a lock may reset */
} Process;

/* A slot lasts as long as its database, so whoever is connected may keep a pointer to it. */
typedef struct DatabaseSlot
{
	dsa_pointer next;
	Oid dbid;
	Process scheduler;
	bool probed;	/* a scheduler was asked to look since the database became connectable */
	bool wanted;	/* a scheduler should be running */
	bool starved;	/* and its time has come, but no worker process was to be had */
	bool recovered; /* from a crash; only the scheduler uses this, without the lock */
	int attempts;	/* launches since one last got as far as reading the definitions */
	TimestampTz launched_at;
	TimestampTz launch_at; /* the next launch is not before this, and the earliest goes first */

	/* A prepared transaction older than this may have changed definitions. */
	TransactionId prepared_horizon;
} DatabaseSlot;

typedef struct LauncherShared
{
	LWLock lock; /* covers all of this, and the slots */
	Process launcher;
	bool launcher_registered; /* on demand; the postmaster restarts it from then on */
	bool databases_changed;
	bool shortage; /* some slot is starved */
	dsa_pointer slots;
} LauncherShared;

typedef struct Database
{
	Oid dbid;
	NameData name;
	bool connectable;
	TimestampTz launch_time;
} Database;

bool dt_preloaded;

static LauncherShared *shared;
static DatabaseSlot *my_slot;

/* What this transaction did.  A rolled-back savepoint costs only a needless look. */
static bool definitions_changed;
static bool databases_changed;

PGDLLEXPORT void dt_launcher_main(Datum arg);

/* Shared memory */

static void
initialize(void *contents)
{
	LWLockInitialize(&((LauncherShared *) contents)->lock, dt_shared_tranche());
}

static void
lock_shared(void)
{
	if (shared == NULL)
		shared = dt_shared_struct("dynamic_table scheduler", sizeof(LauncherShared), initialize);
	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
}

static void
unlock_shared(void)
{
	LWLockRelease(&shared->lock);
}

/* The slot after NULL is the first.  This and the next four need the lock. */
static DatabaseSlot *
next_slot(const DatabaseSlot *slot)
{
	Assert(LWLockHeldByMe(&shared->lock));
	return dsa_get_address(dt_shared_area(), slot != NULL ? slot->next : shared->slots);
}

static DatabaseSlot *
find_slot(Oid dbid)
{
	DatabaseSlot *slot = next_slot(NULL);

	while (slot != NULL && slot->dbid != dbid)
		slot = next_slot(slot);
	return slot;
}

static DatabaseSlot *
enter_slot(Oid dbid)
{
	DatabaseSlot *slot = find_slot(dbid);
	dsa_pointer pointer;

	if (slot != NULL)
		return slot;
	pointer = dsa_allocate0(dt_shared_area(), sizeof(DatabaseSlot));
	slot = dsa_get_address(dt_shared_area(), pointer);
	slot->dbid = dbid;

	/* Nothing is known of transactions that were prepared before the server started. */
	slot->prepared_horizon = ReadNextTransactionId();
	slot->next = shared->slots;
	shared->slots = pointer;
	return slot;
}

static void
remove_slot(DatabaseSlot *slot)
{
	dsa_pointer *link = &shared->slots;
	dsa_pointer pointer;

	for (DatabaseSlot *other = next_slot(NULL); other != slot;)
	{
		link = &other->next;
		other = next_slot(other);
	}
	pointer = *link;
	*link = slot->next;
	dsa_free(dt_shared_area(), pointer);
}

static void
wake(Process *process)
{
	Assert(LWLockHeldByMe(&shared->lock));
	process->woken = true;
	if (process->pid != 0)
		SetLatch(process->latch);
}

static void
release_claim(int code, Datum arg)
{
	Process *process = (Process *) DatumGetPointer(arg);

	/* An error outside a transaction leaves them held. */
	LWLockReleaseAll();

	lock_shared();
	process->pid = 0;
	wake(&shared->launcher);
	unlock_shared();
}

/* Takes the process's place until we exit, unless it is taken.  Needs the lock. */
static bool
claim(Process *process)
{
	Assert(LWLockHeldByMe(&shared->lock));
	if (process->pid != 0)
		return false;
	before_shmem_exit(release_claim, PointerGetDatum(process));
	process->pid = MyProcPid;
	process->latch = MyLatch;
	return true;
}

/* Was the process woken since this was last called with "reset"?  Takes the lock. */
static bool
was_woken(Process *process, bool reset)
{
	bool woken;

	lock_shared();
	woken = process->woken;
	if (reset)
		process->woken = false;
	unlock_shared();
	return woken;
}

/* The launcher process */

bool
dt_launcher_database_is_busy(Oid dbid)
{
	LOCKTAG tag;

	/* This is the lock that a new connection takes. */
	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, dbid, 0);
	if (LockAcquire(&tag, RowExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, RowExclusiveLock, false);
	return false;
}

static List *
list_databases(void)
{
	Relation rel = table_open(DatabaseRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(rel, 0, NULL);
	List *databases = NIL;
	HeapTuple tuple;

	while (HeapTupleIsValid(tuple = heap_getnext(scan, ForwardScanDirection)))
	{
		Form_pg_database form = (Form_pg_database) GETSTRUCT(tuple);
		Database *database = palloc(sizeof(Database));

		database->dbid = form->oid;
		database->name = form->datname;

		/* An interrupted DROP DATABASE leaves a connection limit below -1. */
		database->connectable = form->datallowconn && form->datconnlimit >= -1;
		databases = lappend(databases, database);
	}
	table_endscan(scan);
	table_close(rel, AccessShareLock);
	return databases;
}

static List *
list_slots(void)
{
	List *dbids = NIL;

	lock_shared();
	for (DatabaseSlot *slot = NULL; (slot = next_slot(slot)) != NULL;)
		dbids = lappend_oid(dbids, slot->dbid);
	unlock_shared();
	return dbids;
}

static void
forget_database(Oid dbid)
{
	DatabaseSlot *slot;

	lock_shared();
	slot = find_slot(dbid);
	if (slot->scheduler.pid == 0)
		remove_slot(slot);
	unlock_shared();
	dt_activity_forget_database(dbid);
}

static TimestampTz
launch_time(const DatabaseSlot *slot)
{
	return slot->wanted && slot->scheduler.pid == 0 ? slot->launch_at : DT_NOEND;
}

static int
compare_launch_times(const ListCell *a, const ListCell *b)
{
	return timestamp_cmp_internal(((Database *) lfirst(a))->launch_time,
								  ((Database *) lfirst(b))->launch_time);
}

/* Makes the slots match the databases, and returns those in the order of their turns. */
static List *
sync_slots(void)
{
	/* Listed first, so that the slot of a database newer than our scan is not among them. */
	List *gone = list_slots();
	List *databases = list_databases();
	ListCell *cell;

	foreach_ptr(Database, database, databases)
	{
		DatabaseSlot *slot;

		lock_shared();
		slot = enter_slot(database->dbid);
		slot->wanted = database->connectable && (slot->wanted || !slot->probed);
		slot->probed = database->connectable;
		slot->starved &= slot->wanted;
		database->launch_time = launch_time(slot);
		unlock_shared();
		gone = list_delete_oid(gone, database->dbid);
	}
	foreach(cell, gone)
		forget_database(lfirst_oid(cell));
	list_sort(databases, compare_launch_times);
	return databases;
}

/* When anything next needs a launch, and may have one. */
static TimestampTz
next_launch_time(TimestampTz now)
{
	TimestampTz next = DT_NOEND;
	TimestampTz vacancy = DT_NOEND;
	int starting = 0;

	lock_shared();
	for (DatabaseSlot *slot = NULL; (slot = next_slot(slot)) != NULL;)
	{
		next = Min(next, launch_time(slot));
		if (slot->attempts > 0 && now < slot->launched_at + LAUNCH_INTERVAL)
		{
			starting++;
			vacancy = Min(vacancy, slot->launched_at + LAUNCH_INTERVAL);
		}
	}
	unlock_shared();
	return starting < MAX_STARTING ? next : Max(next, vacancy);
}

static void
warn_starved(const Database *database, TimestampTz now)
{
	static TimestampTz last_warning = 0;

	if (last_warning != 0 && !TimestampDifferenceExceeds(last_warning, now, WARNING_INTERVAL_MS))
		return;
	last_warning = now;
	ereport(WARNING,
			errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("could not start the dynamic table scheduler for database \"%s\"",
				   NameStr(database->name)),
			errdetail("Databases take turns until enough background workers are free."),
			errhint("Increase max_worker_processes."));
}

/* Tells the schedulers whether to make room. */
static void
publish_shortage(void)
{
	bool shortage = false;

	lock_shared();
	for (DatabaseSlot *slot = NULL; (slot = next_slot(slot)) != NULL;)
		shortage |= slot->starved;
	for (DatabaseSlot *slot = NULL; (slot = next_slot(slot)) != NULL;)
	{
		if (shortage && !shared->shortage)
			wake(&slot->scheduler);
	}
	shared->shortage = shortage;
	unlock_shared();
}

/* Launches the database's scheduler if it is time.  Returns when to try again if it could not. */
static TimestampTz
launch(const Database *database, TimestampTz now)
{
	BackgroundWorker worker;
	DatabaseSlot *slot;
	bool due;
	bool launched;

	lock_shared();
	slot = find_slot(database->dbid);
	due = launch_time(slot) <= now;
	unlock_shared();
	if (!due || next_launch_time(now) > now)
		return DT_NOEND;
	if (dt_launcher_database_is_busy(database->dbid))
		return now + BUSY_INTERVAL;

	/* Being told of its exit, we learn when a worker process has become free. */
	worker = dt_background_describe("scheduler", "dt_scheduler_main", database->dbid);
	worker.bgw_notify_pid = MyProcPid;
	snprintf(worker.bgw_name,
			 BGW_MAXLEN,
			 "dynamic_table scheduler for %s",
			 NameStr(database->name));

	lock_shared();
	launched = RegisterDynamicBackgroundWorker(&worker, NULL);
	slot->starved = !launched;
	if (launched)
	{
		/* A scheduler that keeps dying at once is backed off. */
		slot->launch_at = now +
						  Min(LAUNCH_INTERVAL << Min(slot->attempts, 10), MAX_LAUNCH_INTERVAL);
		slot->attempts++;
		slot->launched_at = now;
	}
	unlock_shared();

	if (!launched)
		warn_starved(database, now);
	return launched ? DT_NOEND : now + STARVED_INTERVAL;
}

/* Returns when to come back. */
static TimestampTz
run_cycle(void)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz retry = DT_NOEND;
	TimestampTz next;
	bool changed;

	lock_shared();
	changed = shared->databases_changed;
	shared->databases_changed = false;
	unlock_shared();

	/* Starting a transaction also keeps us from holding back the invalidation queue. */
	StartTransactionCommand();
	(void) GetTransactionSnapshot();
	if (changed || next_launch_time(now) <= now)
	{
		List *databases = sync_slots();
		ListCell *cell;

		foreach(cell, databases)
		{
			TimestampTz again = launch(lfirst(cell), now);

			retry = Min(retry, again);
		}
		publish_shortage();
	}
	CommitTransactionCommand();

	next = next_launch_time(now);
	return next > now ? next : Min(retry, now + LAUNCH_INTERVAL);
}

void
dt_launcher_main(Datum arg)
{
	bool claimed;

	lock_shared();
	claimed = claim(&shared->launcher);
	shared->launcher_registered = true;
	shared->databases_changed = true;
	unlock_shared();

	/* A crash forgets that one was registered.  Returning unregisters the second. */
	if (!claimed)
		return;
	dt_background_connect(InvalidOid);

	for (;;)
	{
		TimestampTz next;
		long timeout;

		(void) was_woken(&shared->launcher, true);
		next = run_cycle();
		timeout = next == DT_NOEND ? -1 :
									 TimestampDifferenceMilliseconds(GetCurrentTimestamp(), next);
		dt_background_wait(was_woken(&shared->launcher, false) ? 0 : timeout);
	}
}

/* The side of an ordinary backend */

static BackgroundWorker
describe_launcher(void)
{
	BackgroundWorker worker = dt_background_describe("launcher", "dt_launcher_main", InvalidOid);

	worker.bgw_restart_time = 1;
	return worker;
}

/* Starts the launcher unless it was before.  Warns if it cannot, and never raises. */
static void
ensure_launcher(void)
{
	BackgroundWorker worker = describe_launcher();
	bool registered;

	if (dt_preloaded)
		return;
	lock_shared();
	if (!shared->launcher_registered)
		shared->launcher_registered = RegisterDynamicBackgroundWorker(&worker, NULL);
	registered = shared->launcher_registered;
	unlock_shared();

	if (!registered)
		ereport(WARNING,
				errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("could not start the dynamic table launcher"),
				errdetail("No dynamic table will be refreshed on schedule."),
				errhint("Increase max_worker_processes."));
}

bool
dt_launcher_can_schedule(void)
{
	return IsUnderPostmaster && !IsBinaryUpgrade && !RecoveryInProgress();
}

/* Does all that could fail, since an error after the commit would be a PANIC. */
static void
find_my_slot(void)
{
	if (my_slot != NULL)
		return;
	lock_shared();
	my_slot = enter_slot(MyDatabaseId);
	unlock_shared();
}

static void
announce_changes(void *unused)
{
	lock_shared();
	if (definitions_changed)
	{
		/* One that waits for its next turn comes at once, but not one that keeps dying. */
		if (my_slot->attempts == 0 && my_slot->scheduler.pid == 0)
			my_slot->launch_at = my_slot->wanted ? Min(my_slot->launch_at, GetCurrentTimestamp()) :
												   GetCurrentTimestamp();
		my_slot->wanted = true;
		wake(&my_slot->scheduler);
	}
	shared->databases_changed |= databases_changed;
	if (databases_changed || my_slot->scheduler.pid == 0)
		wake(&shared->launcher);
	unlock_shared();

	if (definitions_changed)
		ensure_launcher();
	definitions_changed = databases_changed = false;
}

/*
 * A commit sends its invalidations after its callbacks have run.  A scheduler that
 * was woken before that would find no news, and sleep on or exit.
 */
static void
announce_after_invalidations(void)
{
	static MemoryContextCallback at_end = {.func = announce_changes};

	MemoryContextRegisterResetCallback(TopTransactionContext, &at_end);
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (!definitions_changed && !databases_changed)
		return;

	if (event == XACT_EVENT_COMMIT)
	{
		announce_after_invalidations();
		return;
	}
	if (event == XACT_EVENT_PREPARE)
	{
		lock_shared();
		my_slot->prepared_horizon = ReadNextTransactionId();
		unlock_shared();
	}
	else if (event != XACT_EVENT_ABORT)
		return;
	definitions_changed = databases_changed = false;
}

void
dt_launcher_init(void)
{
	BackgroundWorker worker = describe_launcher();

	RegisterXactCallback(at_transaction_end, NULL);
	dt_preloaded = process_shared_preload_libraries_in_progress;
	if (dt_preloaded && !IsBinaryUpgrade)
		RegisterBackgroundWorker(&worker);
}

void
dt_launcher_wake_at_commit(void)
{
	if (!dt_launcher_can_schedule())
		return;
	find_my_slot();
	definitions_changed = true;
}

void
dt_launcher_rescan_at_commit(void)
{
	find_my_slot();
	databases_changed = true;
}

/* An application that prepares all its transactions must not pay for a reload with each. */
void
dt_launcher_before_commit_prepared(void)
{
	TransactionId oldest;
	bool suspect;

	if (!dt_catalog_exists())
		return;
	find_my_slot();

	lock_shared();
	oldest = TransactionIdIsValid(my_slot->prepared_horizon) ? GetOldestActiveTransactionId() :
															   InvalidTransactionId;
	suspect = TransactionIdPrecedes(oldest, my_slot->prepared_horizon);
	if (!suspect)
		my_slot->prepared_horizon = InvalidTransactionId;
	unlock_shared();

	if (suspect)
		dt_launcher_wake_at_commit();
}

void
dt_launcher_stop_scheduler(Oid dbid)
{
	DatabaseSlot *slot;
	pid_t pid = 0;

	/* While we hold this lock, the process cannot exit and its id be reused. */
	lock_shared();
	slot = find_slot(dbid);
	if (slot != NULL && slot->scheduler.pid != 0)
	{
		pid = slot->scheduler.pid;
		(void) kill(pid, SIGTERM);
	}
	unlock_shared();

	/* DROP DATABASE ... FORCE would refuse an owner who may not signal that process. */
	for (int waited = 0; waited < EXIT_WAIT_MS && BackendPidGetProc(pid) != NULL; waited++)
	{
		CHECK_FOR_INTERRUPTS();
		pg_usleep(1000);
	}
}

const char *
dt_launcher_obstacle(void)
{
	DatabaseSlot *slot;
	const char *obstacle = NULL;

	if (RecoveryInProgress())
		return "this server is a standby";

	lock_shared();
	slot = find_slot(MyDatabaseId);
	if (slot != NULL && slot->starved)
		obstacle =
			"no background worker is free, so databases take turns: increase max_worker_processes";
	else if (!dt_preloaded && !shared->launcher_registered && !definitions_changed)
		obstacle =
			"no scheduler is running: call dynamic_table.start_scheduler(), or add dynamic_table to shared_preload_libraries";
	unlock_shared();
	return obstacle;
}

/* The side of a scheduler */

/* The launcher may start a second scheduler if the first is slow to get here. */
bool
dt_launcher_attach(Oid dbid)
{
	bool claimed;

	lock_shared();
	my_slot = find_slot(dbid);
	claimed = my_slot != NULL && claim(&my_slot->scheduler);
	unlock_shared();
	return claimed;
}

void
dt_launcher_recover_once(void (*recover)(void))
{
	Assert(my_slot->scheduler.pid == MyProcPid);
	if (!my_slot->recovered)
		recover();
	my_slot->recovered = true;
}

void
dt_launcher_note_started(void)
{
	lock_shared();
	my_slot->attempts = 0;
	my_slot->launch_at = my_slot->launched_at + LAUNCH_INTERVAL;
	wake(&shared->launcher);
	unlock_shared();
}

bool
dt_launcher_was_woken(bool reset)
{
	return was_woken(&my_slot->scheduler, reset);
}

bool
dt_launcher_has_shortage(void)
{
	bool shortage;

	lock_shared();
	shortage = shared->shortage;
	unlock_shared();
	return shortage;
}

bool
dt_launcher_may_exit(TimestampTz restart_at)
{
	bool may_exit;

	lock_shared();
	may_exit = !my_slot->scheduler.woken;
	if (may_exit)
	{
		my_slot->wanted = restart_at != DT_NOEND;
		my_slot->attempts = 0;
		my_slot->launch_at = my_slot->wanted ? restart_at : 0;
	}
	unlock_shared();
	return may_exit;
}
