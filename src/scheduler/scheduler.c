/*
 * scheduler.c
 *		The process that decides what is refreshed next in one database.
 *
 * It follows the catalog through invalidations, hands the tasks that are due to
 * workers, and sleeps until the next timer or report.  It exits when no table is
 * scheduled, and for a while when another database is waiting for a process.
 *
 * Tasks that are due wait in the run queues of their warehouses.  The warehouse
 * with the highest priority goes first, and then the earliest deadline.  A table
 * is in at most one worker's hands, so refreshes never pile up.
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
#include "base/catalog.h"
#include "capture/capture.h"
#include "catalog/warehouse.h"
#include "compat.h"
#include "refresh/instant.h"
#include "refresh/refresh.h"
#include "scheduler/launcher.h"
#include "scheduler/pool.h"
#include "scheduler/worker.h"

/* Well within the five seconds that DROP DATABASE waits for us to leave. */
#define UNHOOKED_POLL_MS 1000

/* With more invalidations than this between two cycles, all tables are read again. */
#define MAX_INVALIDATED 16384

/* That is done a part at a time, so that refreshes go on. */
#define REREAD_STEP 500

/* A turn with work lasts at least this long, and this many times as long as starting took. */
#define MIN_TURN MILLISECONDS(250)
#define TURN_FACTOR 4

/* Work that takes longer may not have the last worker, nor the scheduler while others run. */
#define LONG_WORK MILLISECONDS(1000)

/* After a change to a function, all tables are checked.  Those with new rows pass them. */
#define DOUBT_PENALTY MILLISECONDS(60000)

/* Bounds the work of a round in which many consumers wait for one busy table. */
#define MAX_SET_ASIDE 256

/* A warehouse has two queues, so that short work can pass long work that must wait. */
typedef struct Queue
{
	Oid warehouse_id;
	bool is_long;
	DtWarehouse warehouse;
	bool is_loaded;
	pairingheap *tasks;
} Queue;

/* In TopMemoryContext. */
static List *queues;
static List *running; /* DtAssignments */

static uint64 round_number;
static TimestampTz turn_end; /* 0 until the schedule is loaded */

static Oid invalidated[MAX_INVALIDATED];
static int ninvalidated;
static bool all_invalidated;
static List *unread; /* in TopMemoryContext */

PGDLLEXPORT void dt_scheduler_main(Datum dbid);

/* Run queues */

static const DtWarehouse *
warehouse_of(Queue *queue)
{
	if (!queue->is_loaded)
		queue->warehouse = dt_warehouse_get(queue->warehouse_id);
	queue->is_loaded = true;
	return &queue->warehouse;
}

static Queue *
find_queue(Oid warehouse_id, bool is_long)
{
	MemoryContext caller;
	Queue *queue;
	ListCell *cell;

	foreach(cell, queues)
	{
		queue = lfirst(cell);
		if (queue->warehouse_id == warehouse_id && queue->is_long == is_long)
			return queue;
	}
	caller = MemoryContextSwitchTo(TopMemoryContext);
	queue = palloc(sizeof(Queue));
	*queue = (Queue){warehouse_id, is_long, .tasks = dt_task_create_queue()};
	queues = lappend(queues, queue);
	MemoryContextSwitchTo(caller);
	return queue;
}

static bool
is_only_in_doubt(const DtTask *task)
{
	return task->watch != NULL && task->upstream == NIL &&
		   dt_watch_check(task->watch, task->watch_clock) == DT_IN_DOUBT;
}

static void
enqueue(DtTask *task)
{
	Queue *queue = find_queue(dt_task_warehouse(task),
							  task->needs_build || task->path_cost > LONG_WORK);

	dt_task_move(task, queue->tasks, task->deadline + (is_only_in_doubt(task) ? DOUBT_PENALTY : 0));
}

static bool
has_queued(void)
{
	foreach_ptr(Queue, queue, queues)
	{
		if (dt_task_first(queue->tasks) != NULL)
			return true;
	}
	return false;
}

/* Limits */

/* NULL once the table has been reported on, or has left the schedule. */
static DtTask *
held_task(const DtAssignment *assignment, int item)
{
	DtTask *task = dt_task_find(assignment->items[item].request.relid);

	return task != NULL && task->assignment == assignment ? task : NULL;
}

static bool
uses_warehouse(const DtAssignment *assignment, Oid warehouse_id)
{
	for (int i = 0; i < assignment->nitems; i++)
	{
		/* The last table's refresh goes on even if it has been suspended meanwhile. */
		if (assignment->items[i].warehouse == warehouse_id &&
			(i == assignment->nitems - 1 || held_task(assignment, i) != NULL))
			return true;
	}
	return false;
}

static bool
has_room(Queue *queue)
{
	const DtWarehouse *warehouse = warehouse_of(queue);
	int in_warehouse = 0;
	int nlong = 0;

	foreach_ptr(DtAssignment, assignment, running)
	{
		in_warehouse += uses_warehouse(assignment, queue->warehouse_id);
		nlong += assignment->is_long;
	}
	if (queue->is_long && nlong >= Max(dt_max_workers - 1, 1))
		return false;
	return !warehouse->suspended && (warehouse->max_concurrency == DT_WAREHOUSE_UNSET ||
									 in_warehouse < warehouse->max_concurrency);
}

static bool
goes_before(Queue *a, Queue *b)
{
	if (warehouse_of(a)->priority != warehouse_of(b)->priority)
		return warehouse_of(a)->priority > warehouse_of(b)->priority;
	return dt_task_first(a->tasks)->key < dt_task_first(b->tasks)->key;
}

static Queue *
choose_queue(void)
{
	Queue *best = NULL;

	foreach_ptr(Queue, queue, queues)
	{
		if (dt_task_first(queue->tasks) != NULL && (best == NULL || goes_before(queue, best)) &&
			has_room(queue))
			best = queue;
	}
	return best;
}

static DtDelay
find_obstacle(const DtAssignment *assignment)
{
	for (int i = 0; i < assignment->nitems; i++)
	{
		DtTask *task = dt_task_find(assignment->items[i].request.relid);

		if (task->assignment != NULL || task->reserved_in == round_number)
			return DT_DELAY_PIPELINE;
		if (!has_room(find_queue(assignment->items[i].warehouse, false)))
			return DT_DELAY_WORKER;
	}
	return DT_DELAY_NONE;
}

/* Inputs that take turns at being busy would otherwise hold a late consumer up for ever. */
static void
reserve(const DtAssignment *assignment)
{
	for (int i = 0; i < assignment->nitems; i++)
		dt_task_find(assignment->items[i].request.relid)->reserved_in = round_number;
}

/* Starting and finishing */

/* A copy that outlasts the cycle.  finish() frees it. */
static DtAssignment *
keep_assignment(const DtAssignment *assignment, bool is_long)
{
	Size size = DT_ASSIGNMENT_SIZE(assignment->nitems);
	DtAssignment *copy = memcpy(MemoryContextAlloc(TopMemoryContext, size), assignment, size);

	copy->is_long = is_long;
	copy->watch_clock = dt_watch_clock();
	return copy;
}

static void
begin(DtAssignment *assignment, DtTask *target, TimestampTz now)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	int64 waited = Min(now - target->queued_at, target->lag / 4);

	running = lappend(running, assignment);
	MemoryContextSwitchTo(caller);

	target->wait = Max(waited, target->wait * 3 / 4);
	for (int i = 0; i < assignment->nitems; i++)
		dt_task_start(dt_task_find(assignment->items[i].request.relid), assignment);
}

static void
take_report(const DtReport *report, void *arg)
{
	DtAssignment *assignment = arg;
	DtTask *task = dt_task_find(report->entry.relid);

	/* The refresh may have found an input that we did not know of yet. */
	if (task == NULL || (task->assignment != NULL && task->assignment != assignment))
		return;
	dt_task_set_watch(task,
					  report->has_watch ? DT_REPORT_WATCH(report) : NULL,
					  assignment->watch_clock);
	dt_task_finish(task, &report->entry, report->cost);
}

/* Tables that the worker did not get to, or died over, are tried again shortly. */
static void
finish(DtAssignment *assignment)
{
	for (int i = 0; i < assignment->nitems; i++)
	{
		DtTask *task = held_task(assignment, i);

		if (task != NULL)
			take_report(&(DtReport){.entry = {task->relid, DT_STATE_SKIPPED}}, assignment);
	}
	running = list_delete_ptr(running, assignment);
	pfree(assignment);
}

/* Returns work that we must do ourselves.  Tasks that cannot start yet go to "set_aside". */
static DtAssignment *
start_queued(TimestampTz instant, bool may_start, List **set_aside)
{
	Queue *queue;

	while (list_length(running) < Max(dt_max_workers, 1) &&
		   list_length(*set_aside) < MAX_SET_ASIDE && (queue = choose_queue()) != NULL)
	{
		DtTask *task = dt_task_first(queue->tasks);
		TimestampTz now = GetCurrentTimestamp();
		DtDelay obstacle;
		DtAssignment *assignment;

		CHECK_FOR_INTERRUPTS();
		if (!dt_task_is_due(task, instant))
			continue;
		assignment = dt_assignment_plan(task, now);
		obstacle = find_obstacle(assignment);
		if (obstacle == DT_DELAY_NONE)
		{
			bool submitted;

			assignment = keep_assignment(assignment, queue->is_long);
			submitted = dt_pool_submit(assignment, may_start);
			if (submitted || running == NIL || !queue->is_long)
			{
				begin(assignment, task, now);
				if (submitted)
					continue;
				return assignment;
			}
			pfree(assignment);
			obstacle = DT_DELAY_WORKER;
		}
		else if (obstacle == DT_DELAY_PIPELINE && now > task->deadline)
			reserve(assignment);

		task->delay = obstacle;
		dt_task_move(task, NULL, 0);
		*set_aside = lappend(*set_aside, task);
	}
	return NULL;
}

/*
 * Starts what can be started.  "instant" is as for dt_task_collect_due().  Without
 * "may_start" no process is started.  Returns work for which no worker was to be
 * had, or NULL: we must do that ourselves, after the transaction.
 */
static DtAssignment *
start_due(TimestampTz instant, bool may_start)
{
	List *due = dt_task_collect_due(instant);
	List *set_aside = NIL;
	DtAssignment *ours;
	ListCell *cell;

	round_number++;
	foreach_ptr(DtTask, task, due)
	{
		task->queued_at = instant;
		enqueue(task);
	}
	ours = start_queued(instant, may_start, &set_aside);

	/* Some have been taken along by a consumer since. */
	foreach(cell, set_aside)
	{
		if (((DtTask *) lfirst(cell))->heap == NULL)
			enqueue(lfirst(cell));
	}
	foreach_ptr(DtTask, task, due)
	{
		if (task->assignment != NULL || task->due > GetCurrentTimestamp())
			continue;
		if (task->delay == DT_DELAY_NONE)
			task->delay = DT_DELAY_WORKER;
		dt_task_show_queued(task);
	}
	return ours;
}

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
	TimestampTz now;

	ninvalidated = 0;
	all_invalidated = false;
	dt_watch_start();
	dt_task_update(dt_task_all_tables());

	now = GetCurrentTimestamp();
	turn_end = now + Max(MIN_TURN, (now - MyStartTimestamp) * TURN_FACTOR);

	dt_launcher_note_started();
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
		foreach_ptr(Queue, queue, queues)
			queue->is_loaded = false;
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

/* Returns false when it is time to exit. */
static bool
run_cycle(void)
{
	MemoryContext cycle = CurrentMemoryContext;
	DtAssignment *ours = NULL;
	TimestampTz instant;
	TimestampTz next;
	bool shortage;
	bool installed;
	bool in_the_way;
	bool yielding;

	/* Before we read anything, so that a commit which we do not see wakes us again. */
	(void) dt_launcher_was_woken(true);
	shortage = dt_launcher_has_shortage();
	(void) dt_pool_collect(take_report, finish);
	if (shortage)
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
	yielding = shortage && instant > turn_end && running == NIL;
	if (installed && !in_the_way && !yielding)
		ours = start_due(instant, !shortage);
	dt_background_commit();
	MemoryContextSwitchTo(cycle);

	if (in_the_way)
		return false;
	if (!installed)
		return !dt_launcher_may_exit(DT_NOEND);
	if (ours != NULL)
	{
		dt_worker_execute(ours, take_report, ours);
		finish(ours);
		dt_background_wait(0);
		return true;
	}

	next = has_queued() || has_invalidations() ? instant : dt_task_next_timer();
	if (running == NIL && !has_invalidations() && dt_task_none_left())
		return !dt_launcher_may_exit(DT_NOEND);
	if (yielding || (shortage && running == NIL && next > turn_end))
		return !dt_launcher_may_exit(Max(next, GetCurrentTimestamp()));

	next = dt_pool_trim(false);
	next = Min(next, dt_task_next_timer());
	if (shortage && running == NIL)
		next = Min(next, turn_end);

	/* Any wait for a lock may have reset the latch, so look once more at all that sets it. */
	if (dt_pool_collect(take_report, finish) || has_invalidations() || dt_launcher_was_woken(false))
		next = instant;
	sleep_until(next);
	return true;
}

void
dt_scheduler_main(Datum dbid)
{
	MemoryContext cycle;

	/* Attached before connecting, so that whoever needs the database can find us. */
	if (!dt_launcher_attach(DatumGetObjectId(dbid)))
		return;
	dt_background_connect(DatumGetObjectId(dbid));
	dt_refresh_upgrade_all();

	/* Only a crash leaves capture behind.  Later on, a session may be about to use it. */
	dt_launcher_recover_once(dt_capture_sweep);

	dt_task_init();
	dt_catalog_listen(on_relation_change);
	CacheRegisterSyscacheCallback(FOREIGNSERVEROID, on_warehouse_change, 0);

	cycle = AllocSetContextCreate(TopMemoryContext, "dynamic table cycle", ALLOCSET_DEFAULT_SIZES);
	do
	{
		MemoryContextSwitchTo(cycle);
		MemoryContextReset(cycle);
	} while (run_cycle());
}
