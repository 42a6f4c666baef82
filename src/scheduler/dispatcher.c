/*
 * dispatcher.c
 *		Hand the tables that are due to workers, within the limits of their warehouses.
 *
 * The warehouse with the highest priority goes first, and then the earliest
 * deadline.  A table is in at most one worker's hands, so refreshes never pile up.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/warehouse.h"
#include "scheduler/dispatcher.h"
#include "scheduler/pool.h"
#include "scheduler/runner.h"
#include "scheduler/schedule.h"

/* Work that takes longer may not have the last worker, nor the scheduler while others run. */
#define LONG_WORK MILLISECONDS(1000)

/* After a change to a function, all tables are checked.  Those with new rows pass them. */
#define DOUBT_HANDICAP MILLISECONDS(60000)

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

struct DtDispatch
{
	DtOrder *order;
	bool is_long;
	uint64 clock; /* see dt_watch_check() */
};

/* In TopMemoryContext. */
static List *queues;
static List *running;

static uint64 round_number;
static uint64 reports_taken;

void
dt_dispatcher_reload(void)
{
	ListCell *cell;

	foreach(cell, queues)
		((Queue *) lfirst(cell))->is_loaded = false;
}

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

	dt_task_move(task,
				 queue->tasks,
				 task->deadline + (is_only_in_doubt(task) ? DOUBT_HANDICAP : 0));
}

bool
dt_dispatcher_has_queued(void)
{
	ListCell *cell;

	foreach(cell, queues)
	{
		if (dt_task_first(((Queue *) lfirst(cell))->tasks) != NULL)
			return true;
	}
	return false;
}

bool
dt_dispatcher_is_running(void)
{
	return running != NIL;
}

/* Limits */

/* NULL once the table has been reported on, or has left the schedule. */
static DtTask *
held_task(const DtDispatch *dispatch, int item)
{
	DtTask *task = dt_task_find(dispatch->order->items[item].request.relid);

	return task != NULL && task->job == dispatch ? task : NULL;
}

static bool
uses_warehouse(const DtDispatch *dispatch, Oid warehouse_id)
{
	const DtOrder *order = dispatch->order;

	for (int i = 0; i < order->nitems; i++)
	{
		/* The last table's refresh goes on even if it has been suspended meanwhile. */
		if (order->items[i].warehouse == warehouse_id &&
			(i == order->nitems - 1 || held_task(dispatch, i) != NULL))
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
	ListCell *cell;

	foreach(cell, running)
	{
		in_warehouse += uses_warehouse(lfirst(cell), queue->warehouse_id);
		nlong += ((DtDispatch *) lfirst(cell))->is_long;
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
	ListCell *cell;

	foreach(cell, queues)
	{
		Queue *queue = lfirst(cell);

		if (dt_task_first(queue->tasks) != NULL && (best == NULL || goes_before(queue, best)) &&
			has_room(queue))
			best = queue;
	}
	return best;
}

static DtDelay
find_obstacle(const DtOrder *order)
{
	for (int i = 0; i < order->nitems; i++)
	{
		DtTask *task = dt_task_find(order->items[i].request.relid);

		if (task->job != NULL || task->reserved_in == round_number)
			return DT_DELAY_PIPELINE;
		if (!has_room(find_queue(order->items[i].warehouse, false)))
			return DT_DELAY_WORKER;
	}
	return DT_DELAY_NONE;
}

/* Inputs that take turns at being busy would otherwise hold a late consumer up for ever. */
static void
reserve(const DtOrder *order)
{
	for (int i = 0; i < order->nitems; i++)
		dt_task_find(order->items[i].request.relid)->reserved_in = round_number;
}

/* Starting and finishing */

static DtDispatch *
make_dispatch(const DtOrder *order, bool is_long)
{
	Size size = DT_ORDER_SIZE(order->nitems);
	DtDispatch *dispatch = MemoryContextAlloc(TopMemoryContext, sizeof(DtDispatch));

	*dispatch = (DtDispatch){memcpy(MemoryContextAlloc(TopMemoryContext, size), order, size),
							 is_long,
							 dt_watch_clock()};
	return dispatch;
}

static void
free_dispatch(DtDispatch *dispatch)
{
	pfree(dispatch->order);
	pfree(dispatch);
}

static void
begin(DtDispatch *dispatch, DtTask *target, TimestampTz now)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	int64 waited = Min(now - target->queued_at, target->lag / 4);

	running = lappend(running, dispatch);
	MemoryContextSwitchTo(caller);

	target->wait = Max(waited, target->wait * 3 / 4);
	for (int i = 0; i < dispatch->order->nitems; i++)
		dt_schedule_start(dt_task_find(dispatch->order->items[i].request.relid), dispatch);
}

static void
take_report(const DtReport *report, Size size, void *arg)
{
	DtDispatch *dispatch = arg;
	DtTask *task = dt_task_find(report->entry.relid);

	reports_taken++;

	/* The refresh may have found an input that we did not know of yet. */
	if (task == NULL || (task->job != NULL && task->job != dispatch))
		return;
	task->job = NULL;
	dt_task_set_watch(task, report->has_watch ? DT_REPORT_WATCH(report) : NULL, dispatch->clock);
	dt_schedule_note(task, &report->entry, report->cost);
}

/* Tables that the worker did not get to, or died over, are tried again shortly. */
static void
finish(void *arg)
{
	DtDispatch *dispatch = arg;

	for (int i = 0; i < dispatch->order->nitems; i++)
	{
		DtTask *task = held_task(dispatch, i);

		if (task != NULL)
			take_report(&(DtReport){.entry = {task->relid, DT_STATE_SKIPPED}}, 0, dispatch);
	}
	running = list_delete_ptr(running, dispatch);
	free_dispatch(dispatch);
}

bool
dt_dispatcher_collect(void)
{
	uint64 before = reports_taken;
	int nrunning = list_length(running);

	dt_pool_collect(take_report, finish);
	return reports_taken != before || list_length(running) != nrunning;
}

void
dt_dispatcher_run_here(DtDispatch *dispatch)
{
	dt_runner_run(dispatch->order, take_report, dispatch);
	finish(dispatch);
}

/* Returns work that we must do ourselves.  Tasks that cannot start yet go to "set_aside". */
static DtDispatch *
start_queued(TimestampTz instant, bool may_hire, List **set_aside)
{
	Queue *queue;

	while (list_length(running) < Max(dt_max_workers, 1) &&
		   list_length(*set_aside) < MAX_SET_ASIDE && (queue = choose_queue()) != NULL)
	{
		DtTask *task = dt_task_first(queue->tasks);
		TimestampTz now = GetCurrentTimestamp();
		DtDispatch *dispatch;
		DtDelay obstacle;
		DtOrder *order;

		CHECK_FOR_INTERRUPTS();
		if (!dt_schedule_is_due(task, instant))
			continue;
		order = dt_order_plan(task, now);
		obstacle = find_obstacle(order);
		if (obstacle == DT_DELAY_NONE)
		{
			bool submitted;

			dispatch = make_dispatch(order, queue->is_long);
			submitted = dt_pool_submit(order, dispatch, may_hire);
			if (submitted || running == NIL || !queue->is_long)
			{
				begin(dispatch, task, now);
				if (submitted)
					continue;
				return dispatch;
			}
			free_dispatch(dispatch);
			obstacle = DT_DELAY_WORKER;
		}
		else if (obstacle == DT_DELAY_PIPELINE && now > task->deadline)
			reserve(order);

		task->delay = obstacle;
		dt_task_move(task, NULL, 0);
		*set_aside = lappend(*set_aside, task);
	}
	return NULL;
}

DtDispatch *
dt_dispatcher_start_due(TimestampTz instant, bool may_hire)
{
	List *due = dt_schedule_collect_due(instant);
	List *set_aside = NIL;
	DtDispatch *ours;
	ListCell *cell;

	round_number++;
	foreach(cell, due)
	{
		DtTask *task = lfirst(cell);

		task->queued_at = instant;
		enqueue(task);
	}
	ours = start_queued(instant, may_hire, &set_aside);

	/* Some have been taken along by a consumer since. */
	foreach(cell, set_aside)
	{
		if (((DtTask *) lfirst(cell))->heap == NULL)
			enqueue(lfirst(cell));
	}
	foreach(cell, due)
	{
		DtTask *task = lfirst(cell);

		if (task->job != NULL || task->due > GetCurrentTimestamp())
			continue;
		if (task->delay == DT_DELAY_NONE)
			task->delay = DT_DELAY_WORKER;
		dt_task_show_queued(task);
	}
	return ours;
}
