/*
 * worker.c
 *		The scheduler of one database.
 *
 * It refreshes one batch of tables at a time, sleeps until the next is due, and
 * exits when no table is scheduled.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "capture/capture.h"
#include "catalog/access.h"
#include "catalog/background.h"
#include "refresh/upgrade.h"
#include "scheduler/runner.h"
#include "scheduler/launcher.h"
#include "scheduler/roster.h"

/* Well within the five seconds that DROP DATABASE waits for us to leave. */
#define UNHOOKED_POLL_MS 1000

/* The server reports statistics at most this often, unless forced to. */
#define STATISTICS_INTERVAL_MS 1000

/* During a burst of DDL, each reload is followed by this many times as long without one. */
#define RELOAD_PAUSE_FACTOR 4

static DtDatabaseSlot *slot;
static DtSchedule *schedule;
static bool notified; /* since the schedule was loaded */
static TimestampTz earliest_reload;

/* A refresh that finds new inputs invalidates the table that lists them. */
static Oid inputs_relid;
static bool inputs_changed;

PGDLLEXPORT void dt_worker_main(Datum dbid);

static void
on_invalidation(Datum arg, Oid relid)
{
	if (!OidIsValid(relid) || relid == inputs_relid)
		inputs_changed = true;
}

static bool
definitions_changed(void)
{
	return notified || inputs_changed || dt_roster_woken(&slot->scheduler, false);
}

/* The launcher may start a second scheduler if the first is slow to get here. */
static bool
claim_database(Oid dbid)
{
	bool claimed;

	dt_roster_lock();
	slot = dt_roster_find(dbid);
	claimed = slot != NULL && dt_roster_claim(&slot->scheduler);
	dt_roster_unlock();
	return claimed;
}

static void
report_started(void)
{
	DtRoster *roster = dt_roster_lock();

	slot->attempts = 0;
	slot->starved = false;
	dt_roster_wake(&roster->launcher);
	dt_roster_unlock();
}

/* Tells the launcher not to replace us, unless a definition has just changed. */
static bool
retire(void)
{
	bool idle;

	dt_roster_lock();
	idle = !slot->scheduler.woken;
	if (idle)
	{
		slot->wanted = false;
		slot->attempts = 0;
		slot->launched_at = 0;
	}
	dt_roster_unlock();
	return idle;
}

/* Brings the schedule up to date.  Returns whether any table is scheduled. */
static bool
update_schedule(void)
{
	bool first = schedule == NULL;
	TimestampTz start = GetCurrentTimestamp();

	if (first || schedule->scheduled == NIL ||
		((notified || inputs_changed) && start >= earliest_reload))
	{
		TimestampTz end;

		inputs_relid = dt_catalog_relid("inputs");
		inputs_changed = false;
		schedule = dt_schedule_load(schedule, notified);
		notified = false;
		end = GetCurrentTimestamp();
		earliest_reload = end + (end - start) * RELOAD_PAUSE_FACTOR;
	}
	if (first)
		report_started();
	return schedule->scheduled != NIL;
}

static void
sleep_until_needed(void)
{
	TimestampTz until = dt_schedule_next_due(schedule);
	long timeout;

	if (notified || inputs_changed)
		until = Min(until, earliest_reload);
	timeout = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), until);
	if (!dt_preloaded)
		timeout = Min(timeout, UNHOOKED_POLL_MS);

	pgstat_report_activity(STATE_IDLE, NULL);
	pgstat_report_stat(timeout >= STATISTICS_INTERVAL_MS);
	dt_background_wait(dt_roster_woken(&slot->scheduler, false) ? 0 : timeout);
}

/* Returns false when it is time to exit. */
static bool
run_cycle(void)
{
	MemoryContext cycle = CurrentMemoryContext;
	bool has_work;
	bool in_the_way;
	List *tasks;

	/* Before we read anything, so that a commit which we do not see wakes us again. */
	notified |= dt_roster_woken(&slot->scheduler, true);
	has_work = dt_background_begin() && update_schedule();

	/* Without preloading, no hook may tell us that we are in the way. */
	in_the_way = !dt_preloaded && dt_launcher_database_is_busy(MyDatabaseId);

	MemoryContextSwitchTo(cycle);
	tasks = has_work ? dt_schedule_pick(schedule) : NIL;
	dt_background_commit();
	MemoryContextSwitchTo(cycle);

	if (!has_work)
		return !retire();
	if (in_the_way)
		return false;
	if (tasks == NIL)
	{
		sleep_until_needed();
		return true;
	}

	if (!dt_runner_refresh(schedule, tasks, definitions_changed))
		earliest_reload = 0;
	pgstat_report_stat(false);
	dt_background_wait(0);
	return true;
}

void
dt_worker_main(Datum dbid)
{
	MemoryContext cycle;

	/* Claimed before connecting, so that whoever needs the database can find us. */
	if (!claim_database(DatumGetObjectId(dbid)))
		return;
	dt_background_connect(DatumGetObjectId(dbid));
	dt_upgrade_database();
	dt_capture_sweep();
	CacheRegisterRelcacheCallback(on_invalidation, 0);

	cycle = AllocSetContextCreate(TopMemoryContext, "dynamic table cycle", ALLOCSET_DEFAULT_SIZES);
	do
	{
		MemoryContextSwitchTo(cycle);
		MemoryContextReset(cycle);
	} while (run_cycle());
}
