/*
 * launcher.c
 *		Start a scheduler in each database that needs one.
 *
 * Only a process connected to a database can tell whether it has dynamic
 * tables, so each database gets one scheduler at first, which exits if it finds
 * nothing to do.  One that exits for any other reason is started again.
 *
 * When processes run short we say so in the roster.  Schedulers then give up
 * their workers and take turns, and whoever has waited longest goes next.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/background.h"
#include "history/activity.h"
#include "scheduler/launcher.h"
#include "scheduler/roster.h"

/* Probing many databases must leave worker processes for others. */
#define MAX_STARTING 2

/* The time that a scheduler gets to start, and the least between two launches. */
#define LAUNCH_INTERVAL USECS_PER_SEC
#define MAX_LAUNCH_INTERVAL USECS_PER_MINUTE

/* How soon to look again at a database that was locked, or for a free worker process. */
#define BUSY_INTERVAL (USECS_PER_SEC / 10)
#define STARVED_INTERVAL (USECS_PER_SEC / 20)

#define WARNING_INTERVAL_MS (10 * 60 * 1000)

typedef struct Database
{
	Oid dbid;
	NameData name;
	bool connectable;
	TimestampTz launch_time;
} Database;

PGDLLEXPORT void dt_launcher_main(Datum arg);

static BackgroundWorker
describe_launcher(void)
{
	BackgroundWorker worker = dt_background_describe("launcher", "dt_launcher_main", InvalidOid);

	worker.bgw_restart_time = 1;
	return worker;
}

void
dt_launcher_register(void)
{
	BackgroundWorker worker = describe_launcher();

	RegisterBackgroundWorker(&worker);
}

void
dt_launcher_ensure(void)
{
	BackgroundWorker worker = describe_launcher();
	DtRoster *roster;
	bool registered;

	if (dt_preloaded)
		return;
	roster = dt_roster_lock();
	if (!roster->launcher_registered)
		roster->launcher_registered = RegisterDynamicBackgroundWorker(&worker, NULL);
	registered = roster->launcher_registered;
	dt_roster_unlock();

	if (!registered)
		ereport(WARNING,
				errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("could not start the dynamic table launcher"),
				errdetail("No dynamic table will be refreshed on schedule."),
				errhint("Increase max_worker_processes."));
}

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

	dt_roster_lock();
	for (DtDatabaseSlot *slot = NULL; (slot = dt_roster_next(slot)) != NULL;)
		dbids = lappend_oid(dbids, slot->dbid);
	dt_roster_unlock();
	return dbids;
}

static void
forget_database(Oid dbid)
{
	DtDatabaseSlot *slot;

	dt_roster_lock();
	slot = dt_roster_find(dbid);
	if (slot->scheduler.pid == 0)
		dt_roster_remove(slot);
	dt_roster_unlock();
	dt_activity_forget_database(dbid);
}

static TimestampTz
launch_time(const DtDatabaseSlot *slot)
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
survey_databases(void)
{
	/* Listed first, so that the slot of a database newer than our scan is not among them. */
	List *gone = list_slots();
	List *databases = list_databases();
	ListCell *cell;

	foreach(cell, databases)
	{
		Database *database = lfirst(cell);
		DtDatabaseSlot *slot;

		dt_roster_lock();
		slot = dt_roster_enter(database->dbid);
		slot->wanted = database->connectable && (slot->wanted || !slot->probed);
		slot->probed = database->connectable;
		slot->starved &= slot->wanted;
		database->launch_time = launch_time(slot);
		dt_roster_unlock();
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

	dt_roster_lock();
	for (DtDatabaseSlot *slot = NULL; (slot = dt_roster_next(slot)) != NULL;)
	{
		next = Min(next, launch_time(slot));
		if (slot->attempts > 0 && now < slot->launched_at + LAUNCH_INTERVAL)
		{
			starting++;
			vacancy = Min(vacancy, slot->launched_at + LAUNCH_INTERVAL);
		}
	}
	dt_roster_unlock();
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
publish_crowding(void)
{
	DtRoster *roster = dt_roster_lock();
	bool crowded = false;

	for (DtDatabaseSlot *slot = NULL; (slot = dt_roster_next(slot)) != NULL;)
		crowded |= slot->starved;
	for (DtDatabaseSlot *slot = NULL; (slot = dt_roster_next(slot)) != NULL;)
	{
		if (crowded && !roster->crowded)
			dt_roster_wake(&slot->scheduler);
	}
	roster->crowded = crowded;
	dt_roster_unlock();
}

/* Launches the database's scheduler if it is time.  Returns when to try again if it could not. */
static TimestampTz
launch(const Database *database, TimestampTz now)
{
	BackgroundWorker worker;
	DtDatabaseSlot *slot;
	bool due;
	bool launched;

	dt_roster_lock();
	slot = dt_roster_find(database->dbid);
	due = launch_time(slot) <= now;
	dt_roster_unlock();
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

	dt_roster_lock();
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
	dt_roster_unlock();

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
	DtRoster *roster = dt_roster_lock();
	bool changed = roster->databases_changed;

	roster->databases_changed = false;
	dt_roster_unlock();

	/* Starting a transaction also keeps us from holding back the invalidation queue. */
	StartTransactionCommand();
	(void) GetTransactionSnapshot();
	if (changed || next_launch_time(now) <= now)
	{
		List *databases = survey_databases();
		ListCell *cell;

		foreach(cell, databases)
		{
			TimestampTz again = launch(lfirst(cell), now);

			retry = Min(retry, again);
		}
		publish_crowding();
	}
	CommitTransactionCommand();

	next = next_launch_time(now);
	return next > now ? next : Min(retry, now + LAUNCH_INTERVAL);
}

void
dt_launcher_main(Datum arg)
{
	DtRoster *roster = dt_roster_lock();
	bool claimed = dt_roster_claim(&roster->launcher);

	roster->launcher_registered = true;
	roster->databases_changed = true;
	dt_roster_unlock();

	/* A crash forgets that one was registered.  Returning unregisters the second. */
	if (!claimed)
		return;
	dt_background_connect(InvalidOid);

	for (;;)
	{
		TimestampTz next;
		long timeout;

		(void) dt_roster_woken(&roster->launcher, true);
		next = run_cycle();
		timeout = next == DT_NOEND ? -1 :
									 TimestampDifferenceMilliseconds(GetCurrentTimestamp(), next);
		dt_background_wait(dt_roster_woken(&roster->launcher, false) ? 0 : timeout);
	}
}
