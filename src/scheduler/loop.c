/*
 * loop.c
 *		The scheduler of one database.
 *
 * It follows the catalog through invalidations, hands out what is due, and
 * sleeps until the next timer or report.  It exits when no table is scheduled,
 * and for a while when another database is waiting for a process.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/background.h"
#include "capture/capture.h"
#include "refresh/instant.h"
#include "refresh/upgrade.h"
#include "scheduler/dispatcher.h"
#include "scheduler/launcher.h"
#include "scheduler/pool.h"
#include "scheduler/roster.h"
#include "scheduler/schedule.h"

/* Well within the five seconds that DROP DATABASE waits for us to leave. */
#define UNHOOKED_POLL_MS 1000

/* With more invalidations than this between two cycles, all tables are read again. */
#define MAX_INVALIDATED 16384

/* That is done a part at a time, so that refreshes go on. */
#define REREAD_STEP 500

/* A turn with work lasts at least this long, and this many times as long as starting took. */
#define MIN_TURN MILLISECONDS(250)
#define TURN_FACTOR 4

static DtDatabaseSlot *slot;
static TimestampTz turn_end; /* 0 until the schedule is loaded */

static Oid invalidated[MAX_INVALIDATED];
static int ninvalidated;
static bool all_invalidated;
static List *unread; /* in TopMemoryContext */

PGDLLEXPORT void dt_scheduler_main(Datum dbid);

/* Whatever changes a definition, its inputs or its existence invalidates the table. */
static void
on_relation_change(Datum arg, Oid relid)
{
	if (!OidIsValid(relid) || ninvalidated == MAX_INVALIDATED)
		all_invalidated = true;
	else if (ninvalidated == 0 || invalidated[ninvalidated - 1] != relid)
		invalidated[ninvalidated++] = relid;
}

static void
on_warehouse_change(Datum arg, int cache, uint32 hash)
{
	all_invalidated = true;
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
load_schedule(void)
{
	DtRoster *roster;
	TimestampTz now;

	ninvalidated = 0;
	all_invalidated = false;
	dt_watch_start();
	dt_schedule_update(dt_schedule_all_tables());

	now = GetCurrentTimestamp();
	turn_end = now + Max(MIN_TURN, (now - MyStartTimestamp) * TURN_FACTOR);

	roster = dt_roster_lock();
	slot->attempts = 0;
	slot->launch_at = slot->launched_at + USECS_PER_SEC;
	dt_roster_wake(&roster->launcher);
	dt_roster_unlock();
}

static bool
has_news(void)
{
	return ninvalidated > 0 || all_invalidated || unread != NIL;
}

static void
update_schedule(void)
{
	List *relids = NIL;

	for (int i = 0; i < ninvalidated; i++)
		relids = lappend_oid(relids, invalidated[i]);
	ninvalidated = 0;

	if (all_invalidated && unread == NIL)
	{
		List *all;
		MemoryContext caller;

		all_invalidated = false;
		dt_dispatcher_reload();
		all = dt_schedule_all_tables();
		caller = MemoryContextSwitchTo(TopMemoryContext);
		unread = list_copy(all);
		MemoryContextSwitchTo(caller);
	}
	for (int i = 0; i < REREAD_STEP && unread != NIL; i++)
	{
		relids = lappend_oid(relids, llast_oid(unread));
		unread = list_delete_last(unread);
	}

	list_sort(relids, list_oid_cmp);
	list_deduplicate_oid(relids);
	if (relids != NIL)
		dt_schedule_update(relids);
}

/*
 * Tells the launcher when to replace us: DT_NOEND for never.  Returns false if a
 * definition has just changed, so that we must look again.
 */
static bool
leave_until(TimestampTz time)
{
	bool may_leave;

	dt_roster_lock();
	may_leave = !slot->scheduler.woken;
	if (may_leave)
	{
		slot->wanted = time != DT_NOEND;
		slot->attempts = 0;
		slot->launch_at = slot->wanted ? time : 0;
	}
	dt_roster_unlock();
	return may_leave;
}

static void
sleep_until(TimestampTz until)
{
	long timeout = TimestampDifferenceMilliseconds(GetCurrentTimestamp(),
												   Min(until,
													   GetCurrentTimestamp() + USECS_PER_HOUR));

	if (!dt_preloaded)
		timeout = Min(timeout, UNHOOKED_POLL_MS);

	pgstat_report_activity(STATE_IDLE, NULL);
	pgstat_report_stat(timeout >= DT_STATISTICS_INTERVAL_MS);
	dt_background_wait(timeout);
}

/* Returns false when it is time to exit. */
static bool
run_cycle(void)
{
	MemoryContext cycle = CurrentMemoryContext;
	DtDispatch *ours = NULL;
	TimestampTz instant;
	TimestampTz next;
	bool crowded;
	bool installed;
	bool in_the_way;
	bool stepping_down;

	/* Before we read anything, so that a commit which we do not see wakes us again. */
	(void) dt_roster_woken(&slot->scheduler, true);
	crowded = dt_roster_is_crowded();
	(void) dt_dispatcher_collect();
	if (crowded)
		(void) dt_pool_trim(true);

	instant = dt_instant_now();
	installed = dt_background_begin();
	MemoryContextSwitchTo(cycle);
	if (installed && turn_end == 0)
		load_schedule();
	else if (installed)
		update_schedule();

	/* Without preloading, no hook may tell us that we are in the way. */
	in_the_way = !dt_preloaded && dt_launcher_database_is_busy(MyDatabaseId);
	stepping_down = crowded && instant > turn_end && !dt_dispatcher_is_running();
	if (installed && !in_the_way && !stepping_down)
		ours = dt_dispatcher_start_due(instant, !crowded);
	dt_background_commit();
	MemoryContextSwitchTo(cycle);

	if (in_the_way)
		return false;
	if (!installed)
		return !leave_until(DT_NOEND);
	if (ours != NULL)
	{
		dt_dispatcher_run_here(ours);
		dt_background_wait(0);
		return true;
	}

	next = dt_dispatcher_has_queued() || has_news() ? instant : dt_schedule_next_timer();
	if (!dt_dispatcher_is_running() && !has_news() && dt_task_none_left())
		return !leave_until(DT_NOEND);
	if (stepping_down || (crowded && !dt_dispatcher_is_running() && next > turn_end))
		return !leave_until(Max(next, GetCurrentTimestamp()));

	next = dt_pool_trim(false);
	next = Min(next, dt_schedule_next_timer());
	if (crowded && !dt_dispatcher_is_running())
		next = Min(next, turn_end);

	/* Any wait for a lock may have reset the latch, so look once more at all that sets it. */
	if (dt_dispatcher_collect() || has_news() || dt_roster_woken(&slot->scheduler, false))
		next = instant;
	sleep_until(next);
	return true;
}

void
dt_scheduler_main(Datum dbid)
{
	MemoryContext cycle;

	/* Claimed before connecting, so that whoever needs the database can find us. */
	if (!claim_database(DatumGetObjectId(dbid)))
		return;
	dt_background_connect(DatumGetObjectId(dbid));
	dt_upgrade_database();

	/* Only a crash leaves capture behind.  Later on, a session may be about to use it. */
	if (!slot->swept)
		dt_capture_sweep();
	slot->swept = true;

	dt_schedule_init();
	CacheRegisterRelcacheCallback(on_relation_change, 0);
	CacheRegisterSyscacheCallback(FOREIGNSERVEROID, on_warehouse_change, 0);

	cycle = AllocSetContextCreate(TopMemoryContext, "dynamic table cycle", ALLOCSET_DEFAULT_SIZES);
	do
	{
		MemoryContextSwitchTo(cycle);
		MemoryContextReset(cycle);
	} while (run_cycle());
}
