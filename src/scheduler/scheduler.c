/*
 * scheduler.c
 *		The process that decides what is refreshed next in one database.
 *
 * It follows the catalog through invalidations, hands the tasks that are due to
 * workers, and sleeps until the next timer or report.  It exits when no table is
 * scheduled, and for a while when another database is waiting for a process.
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
#include "base/relation.h"
#include "capture/capture.h"
#include "compat.h"
#include "fragment/registry.h"
#include "refresh/instant.h"
#include "refresh/refresh.h"
#include "scheduler/launcher.h"
#include "scheduler/pool.h"
#include "scheduler/queues.h"
#include "scheduler/running.h"
#include "scheduler/turns.h"
#include "scheduler/worker.h"

/* Well within the five seconds that DROP DATABASE waits for us to leave. */
#define UNHOOKED_POLL_MS 1000

/* With more invalidations than this between two cycles, all tables are read again. */
#define MAX_INVALIDATED 16384

/* That is done a part at a time, so that refreshes go on. */
#define REREAD_STEP 500

/* A scheduler that has stayed this long no longer allows for having to wait its turn. */
#define SETTLING_TIME MILLISECONDS(10000)

/* Even work that is expected to be long gets this much time before we are replaced. */
#define MIN_BUSY_TIME MILLISECONDS(50)

/* A refresh that we do ourselves. */
typedef struct OwnWork
{
	DtAssignment *assignment;
	DtOutlook queued;		 /* of the run queues when it began */
	TimestampTz replaceable; /* from when another scheduler may take over */
} OwnWork;

static TimestampTz loaded_at; /* 0 until the schedule is loaded */

static Oid invalidated[MAX_INVALIDATED];
static int ninvalidated;
static bool all_invalidated;
static List *unread; /* in TopMemoryContext */

PGDLLEXPORT void dt_scheduler_main(Datum dbid);

/* Following the catalog */

/* Whatever changes a definition, its inputs or its existence invalidates the table. */
static void
on_relation_change(Oid relid)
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

static void
load_schedule(void)
{
	ninvalidated = 0;
	all_invalidated = false;
	dt_watch_start();
	if (dt_turns_are_taken())
		dt_task_take_turns(MyStartTimestamp);
	dt_task_update(dt_task_all_tables());

	loaded_at = GetCurrentTimestamp();
	dt_turns_note_started();
}

static bool
has_invalidations(void)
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
		dt_queues_forget_warehouses();
		all = dt_task_all_tables();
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
		dt_task_update(relids);
}

/* The main loop */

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

static DtOutlook
with_timers(DtOutlook queued, bool exact)
{
	DtOutlook timers = dt_task_outlook(exact);

	return (DtOutlook){Min(queued.due, timers.due), Min(queued.deadline, timers.deadline)};
}

/* "queued" is the outlook of the run queues.  Returns false if we must stay after all. */
static bool
leave_for_now(DtOutlook queued)
{
	dt_task_take_turns(MyStartTimestamp);
	if (has_invalidations())
		queued.due = 0;
	if (!dt_turns_leave(with_timers(queued, true)))
		return false;
	dt_queues_abandon();
	return true;
}

/* Tables upstream may be due again while their consumer is still being refreshed. */
static void
take_own_report(const DtReport *report, void *arg)
{
	OwnWork *work = arg;
	const DtAssignmentItem *last = &work->assignment->items[work->assignment->nitems - 1];

	dt_queues_take_report(report, work->assignment);
	if (last->transaction > 0 && report->entry.relid != last->request.relid)
		dt_turns_begin_busy(with_timers(work->queued, false), work->replaceable);
}

/* Returns false if another scheduler has taken over meanwhile. */
static bool
do_own_work(DtAssignment *assignment, DtOutlook queued)
{
	OwnWork work = {assignment, queued, DT_NOEND};

	if (dt_max_workers > 1)
		work.replaceable = assignment->started_at +
						   (assignment->is_long ? MIN_BUSY_TIME : dt_turns_length());
	dt_turns_begin_busy(with_timers(queued, false), work.replaceable);
	dt_worker_execute(assignment, take_own_report, &work);
	dt_queues_finish(assignment);
	if (!dt_turns_end_busy())
	{
		dt_queues_abandon();
		return false;
	}
	dt_background_wait(0);
	return true;
}

/* Workers that are about to finish will make room before we need to. */
static bool
must_leave(DtOutlook outlook, TimestampTz instant)
{
	if (dt_queues_reports_expected_until() <= instant)
		return dt_turns_must_leave(outlook);
	dt_turns_stay();
	return false;
}

/* For when nothing could be started at "instant".  Returns false when it is time to exit. */
static bool
await_work(TimestampTz instant)
{
	TimestampTz reports_until = dt_queues_reports_expected_until();
	TimestampTz next = dt_pool_trim(false);

	if (!dt_queues_have_workers() && !has_invalidations() && dt_task_none_left())
		return !dt_turns_leave(DT_NO_OUTLOOK);
	if (must_leave(dt_task_outlook(false), instant))
		return !leave_for_now(DT_NO_OUTLOOK);

	/* Work may be waiting until those reports are overdue. */
	if (reports_until > instant)
		next = Min(next, reports_until);

	/* Any wait for a lock may have reset the latch, so look once more at all that sets it. */
	if (dt_pool_collect(dt_queues_take_report, dt_queues_finish) || has_invalidations() ||
		dt_turns_was_woken(false))
		next = instant;
	sleep_until(Min(next, dt_task_next_timer()));
	return true;
}

/* Returns false when it is time to exit. */
static bool
run_cycle(void)
{
	MemoryContext cycle = CurrentMemoryContext;
	DtOutlook queued = DT_NO_OUTLOOK;
	DtAssignment *ours = NULL;
	DtDemand demands[DT_MAX_DEMANDS];
	int ndemands;
	TimestampTz instant;
	bool installed;
	bool in_the_way;
	bool turn_is_over = false;

	/* Before we read anything, so that a commit which we do not see wakes us again. */
	(void) dt_turns_was_woken(true);
	ndemands = dt_turns_take_demands(demands);
	(void) dt_pool_collect(dt_queues_take_report, dt_queues_finish);
	if (dt_processes_are_short())
		(void) dt_pool_trim(true);

	instant = dt_instant_now();
	installed = dt_background_begin();
	MemoryContextSwitchTo(cycle);
	if (installed && loaded_at == 0)
		load_schedule();
	else if (installed)
		update_schedule();
	if (instant > loaded_at + SETTLING_TIME)
		dt_task_take_turns(0);

	/* Without preloading, no hook may tell us that we are in the way. */
	in_the_way = !dt_preloaded && dt_launcher_database_is_busy(MyDatabaseId);
	if (installed && !in_the_way)
	{
		List *due;

		dt_queues_inherit();
		for (int i = 0; i < ndemands; i++)
			dt_task_add_demand(demands[i].relid, demands[i].instant, instant);
		dt_task_end_demands();
		due = dt_queues_collect_due(instant);
		dt_queues_extend_outlook(&queued);
		turn_is_over = queued.due != DT_NOEND && must_leave(queued, instant);
		if (!turn_is_over)
		{
			ours = dt_queues_start(due, instant);
			queued = DT_NO_OUTLOOK;
			dt_queues_extend_outlook(&queued);
		}
	}
	dt_background_commit();
	MemoryContextSwitchTo(cycle);

	if (in_the_way)
	{
		(void) dt_processes_terminate(MyDatabaseId);
		return false;
	}
	if (!installed)
	{
		dt_running_await_long(DT_NO_LONG_WORK);
		return !dt_turns_leave(DT_NO_OUTLOOK);
	}
	if (turn_is_over)
		return !leave_for_now(queued);
	return ours != NULL ? do_own_work(ours, queued) : await_work(instant);
}

void
dt_scheduler_main(Datum dbid)
{
	MemoryContext cycle;

	/* Attached before connecting, so that whoever needs the database can find us. */
	dt_processes_attach();
	if (!dt_turns_attach(DatumGetObjectId(dbid)))
		return;
	dt_background_connect(DatumGetObjectId(dbid));
	dt_refresh_upgrade_all();
	dt_fragments_sweep();

	/* Only a crash leaves capture behind.  Later on, a session may be about to use it. */
	dt_turns_recover_once(dt_capture_sweep);

	dt_task_init();
	dt_relation_listen(on_relation_change);
	CacheRegisterSyscacheCallback(FOREIGNSERVEROID, on_warehouse_change, 0);

	cycle = AllocSetContextCreate(TopMemoryContext, "dynamic table cycle", ALLOCSET_DEFAULT_SIZES);
	do
	{
		MemoryContextSwitchTo(cycle);
		MemoryContextReset(cycle);
	} while (run_cycle());
}
