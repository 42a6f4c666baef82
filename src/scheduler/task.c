/*
 * task.c
 *		When each scheduled dynamic table of this database is next due.
 *
 * Each table that has an effective lag has a task with a timer.  Its deadline is
 * its data timestamp plus that lag, and it becomes due just early enough to meet
 * that.  If its watch shows that nothing has changed by then, we move its data
 * timestamp on ourselves.  Otherwise it waits in a run queue (queues.c) until a
 * worker takes it.  While that has it, the timer only records overruns.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "binding/names.h"
#include "compat.h"
#include "history/activity.h"
#include "history/listing.h"
#include "scheduler/task.h"
#include "scheduler/timing.h"

/* What margins and retries go by, for a table that has no lag of its own. */
#define NOMINAL_LAG MILLISECONDS(60000)

/* These and all that they point to are under TopMemoryContext. */
static DtGraph *graph;
static HTAB *tasks;
static pairingheap *timers;
static pairingheap *overruns; /* the timers of the tasks that workers have */

static TimestampTz turn_start; /* 0 unless databases take turns */

static uint64 last_visit;

/* Tasks */

DtTask *
dt_task_find(Oid relid)
{
	return hash_search(tasks, &relid, HASH_FIND, NULL);
}

bool
dt_task_none_left(void)
{
	return hash_get_num_entries(tasks) == 0;
}

static List *
append_path(List *path, DtTask *task)
{
	ListCell *cell;

	check_stack_depth();
	if (task->visit == last_visit)
		return path;
	task->visit = last_visit;
	foreach(cell, task->upstream)
		path = append_path(path, lfirst(cell));
	return lappend(path, task);
}

List *
dt_task_path(DtTask *task)
{
	last_visit++;
	return append_path(NIL, task);
}

Oid
dt_task_warehouse(const DtTask *task)
{
	return task->needs_build ? task->node->declared.initialization_warehouse :
							   task->node->declared.warehouse;
}

void
dt_task_set_watch(DtTask *task, const DtWatch *watch, uint64 clock)
{
	Size size = watch != NULL ? DT_WATCH_SIZE(watch->nrelids) : 0;

	if (task->watch != NULL)
		pfree(task->watch);
	task->watch = watch != NULL ? memcpy(MemoryContextAlloc(TopMemoryContext, size), watch, size) :
								  NULL;
	task->watch_clock = clock;
}

/* Queues */

static int
compare_keys(const pairingheap_node *left, const pairingheap_node *right, void *arg)
{
	const DtTask *a = pairingheap_const_container(DtTask, link, left);
	const DtTask *b = pairingheap_const_container(DtTask, link, right);

	if (a->key != b->key)
		return a->key < b->key ? 1 : -1;
	return 0;
}

pairingheap *
dt_task_create_queue(void)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	pairingheap *queue = pairingheap_allocate(compare_keys, NULL);

	MemoryContextSwitchTo(caller);
	return queue;
}

DtTask *
dt_task_first(pairingheap *queue)
{
	if (pairingheap_is_empty(queue))
		return NULL;
	return pairingheap_container(DtTask, link, pairingheap_first(queue));
}

void
dt_task_move(DtTask *task, pairingheap *queue, TimestampTz key)
{
	if (task->heap != NULL)
		pairingheap_remove(task->heap, &task->link);
	task->heap = queue;
	task->key = key;
	if (queue != NULL)
		pairingheap_add(queue, &task->link);
}

void
dt_task_show_queued(DtTask *task)
{
	dt_activity_set_queued(task->relid, task->queued_at, dt_task_warehouse(task));
	task->shown_as_queued = true;
}

static void
hide_queued(DtTask *task)
{
	if (task->shown_as_queued)
		dt_activity_set_queued(task->relid, 0, InvalidOid);
	task->shown_as_queued = false;
}

/* Timers */

static TimestampTz
first_key(pairingheap *queue)
{
	DtTask *first = dt_task_first(queue);

	return first != NULL ? first->key : DT_NOEND;
}

TimestampTz
dt_task_next_timer(void)
{
	return Min(first_key(timers), first_key(overruns));
}

/* The deadline of a table that keeps failing is long past, but must not outrank all others. */
void
dt_task_extend_outlook(DtOutlook *outlook, const DtTask *task, TimestampTz due)
{
	outlook->due = Min(outlook->due, due);
	outlook->deadline = Min(outlook->deadline, Max(task->deadline, task->due));
}

static List *
tasks_with_timers(void)
{
	HASH_SEQ_STATUS scan;
	DtTask *task;
	List *result = NIL;

	hash_seq_init(&scan, tasks);
	while ((task = hash_seq_search(&scan)) != NULL)
	{
		if (task->heap == timers)
			result = lappend(result, task);
	}
	return result;
}

DtOutlook
dt_task_outlook(bool exact)
{
	DtOutlook outlook = DT_NO_OUTLOOK;
	List *considered;

	if (dt_task_first(timers) == NULL)
		return outlook;
	considered = exact ? tasks_with_timers() : list_make1(dt_task_first(timers));
	foreach_ptr(DtTask, task, considered)
		dt_task_extend_outlook(&outlook, task, task->key);
	return outlook;
}

static void
set_timer(DtTask *task, TimestampTz now)
{
	TimestampTz wake;

	if (task->assignment != NULL)
		return;
	dt_timing_compute_due(task, turn_start, now);
	hide_queued(task);

	/* Nobody tells us when a manual refresh has ended a run of failures. */
	wake = task->due;
	if (task->retry_at > now)
		wake = Min(wake, now + Max(task->lag / 2, MILLISECONDS(100)));
	dt_task_move(task, timers, wake);
}

void
dt_task_take_turns(TimestampTz start)
{
	TimestampTz now = GetCurrentTimestamp();
	List *waiting = start != turn_start ? tasks_with_timers() : NIL;

	turn_start = start;
	foreach_ptr(DtTask, task, waiting)
		set_timer(task, now);
}

/* Once a dropped source is back, there is no reason to back off any longer. */
static void
look_for_source(DtTask *task)
{
	bool lacked = task->lacks_source;

	task->lacks_source = task->retry_at != 0 && dt_names_missing(task->relid) != NULL;
	if (lacked && !task->lacks_source)
		dt_activity_clear_failures(task->relid);
}

/* Nobody tells us of manual refreshes.  Of a drop we will hear soon. */
static void
read_state(DtTask *task, TimestampTz now)
{
	DtState *state = dt_state_load(task->relid);

	if (state == NULL)
	{
		task->not_before = now + MILLISECONDS(1000);
		return;
	}
	task->data_timestamp = dt_activity_data_timestamp(state);
	task->needs_build = !state->initialized || state->rebuild_reason != NULL ||
						task->data_timestamp == 0;
	look_for_source(task);
	dt_timing_read_failures(task);
}

/* Following the graph */

static void
at_exit(int code, Datum arg)
{
	HASH_SEQ_STATUS scan;
	DtTask *task;

	hash_seq_init(&scan, tasks);
	while ((task = hash_seq_search(&scan)) != NULL)
		hide_queued(task);
}

void
dt_task_init(void)
{
	HASHCTL options = {.keysize = sizeof(Oid), .entrysize = sizeof(DtTask)};
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	graph = dt_graph_create();
	MemoryContextSwitchTo(caller);
	tasks = hash_create("dynamic table tasks", 16, &options, HASH_ELEM | HASH_BLOBS);
	timers = dt_task_create_queue();
	overruns = dt_task_create_queue();
	before_shmem_exit(at_exit, 0);
}

/* Does nothing if there is no such task.  Those that read it must be linked anew. */
static void
remove_task(Oid relid)
{
	DtTask *task = dt_task_find(relid);

	dt_activity_set_scheduled(relid, 0);
	if (task == NULL)
		return;
	dt_task_abandon(task);
	hide_queued(task);
	dt_task_move(task, NULL, 0);
	dt_task_set_watch(task, NULL, 0);
	list_free(task->upstream);
	hash_search(tasks, &relid, HASH_REMOVE, NULL);
}

/* Points a task to those of its node's inputs, which must have been updated first. */
static void
link_upstream(DtTask *task)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	list_free(task->upstream);
	task->upstream = NIL;
	foreach_ptr(DtGraphNode, input, task->node->upstream)
	{
		/* An edge that closes a cycle is left for the refresh to report. */
		if (input->is_scheduled && input->position < task->node->position)
			task->upstream = lappend(task->upstream, dt_task_find(input->relid));
	}
	Assert(!list_member_ptr(task->upstream, NULL));
	MemoryContextSwitchTo(caller);
}

List *
dt_task_all_tables(void)
{
	return dt_graph_all_tables(graph);
}

/* Schedulers come and go, so shared memory keeps what they have learned. */
static void
store_timing(const DtTask *task)
{
	dt_activity_set_timing(task->relid,
						   (DtTiming){task->lag,
									  task->cost,
									  task->last_state,
									  task->retries,
									  task->not_before});
}

static void
recall_timing(DtTask *task)
{
	DtTiming timing = dt_activity_get(task->relid).timing;

	if (timing.lag != task->lag)
	{
		task->cost = dt_history_last_duration(task->relid);
		return;
	}
	task->cost = timing.cost;
	task->last_state = timing.last_state;
	task->retries = timing.retries;
	task->not_before = timing.not_before;
}

static void
update_task(DtGraphNode *node, TimestampTz now)
{
	bool found;
	DtTask *task = hash_search(tasks, &node->relid, HASH_ENTER, &found);
	int64 lag = node->effective_lag > 0 ? node->effective_lag : NOMINAL_LAG;

	if (!found)
		*task = (DtTask){.relid = node->relid, .last_state = DT_STATE_SUCCEEDED};
	if (task->lag != lag)
		task->not_before = task->wait = 0;
	task->node = node;
	task->lag = lag;
	dt_activity_set_scheduled(node->relid, node->effective_lag);
	link_upstream(task);
	if (!found)
	{
		recall_timing(task);
		read_state(task, now);
	}
	dt_timing_sum_path_cost(task);
	set_timer(task, now);
	if (!found && turn_start != 0 && turn_start + task->path_cost > task->deadline &&
		task->path_cost < task->lag)
		task->delay = DT_DELAY_TURN;
}

void
dt_task_update(List *relids)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "dynamic table task", ALLOCSET_DEFAULT_SIZES);
	List *affected = dt_graph_update(graph, relids);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	TimestampTz now = GetCurrentTimestamp();

	/* A definition can be replaced, or a rebuild called for, with the node staying as it is. */
	foreach_oid(relid, relids)
	{
		DtTask *task = dt_task_find(relid);

		if (dt_graph_find(graph, relid) == NULL)
			remove_task(relid);
		else if (task != NULL && task->heap == timers)
		{
			read_state(task, now);
			set_timer(task, now);
		}
		MemoryContextReset(scratch);
	}

	/* Whoever points to a task that goes is among these, and comes after it. */
	foreach_ptr(DtGraphNode, node, affected)
	{
		if (node->is_scheduled)
			update_task(node, now);
		else
			remove_task(node->relid);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

/* Idle tables */

/*
 * Moves an unchanged table on as far as its upstream has got.  The watch is
 * checked last, so it covers whatever those wrote to get there.
 */
static void
advance_if_idle(DtTask *task, TimestampTz instant)
{
	DtHistoryEntry entry = {.relid = task->relid,
							.state = DT_STATE_SUCCEEDED,
							.action = DT_ACTION_NO_DATA,
							.trigger = DT_TRIGGER_SCHEDULED,
							.data_timestamp = instant,
							.effective_lag = task->node->effective_lag,
							.delay = task->delay};

	check_stack_depth();
	if (task->idle_checked_at == instant)
		return;
	task->idle_checked_at = instant;

	foreach_ptr(DtTask, input, task->upstream)
	{
		advance_if_idle(input, instant);
		entry.data_timestamp = Min(entry.data_timestamp, input->data_timestamp);
	}
	if (task->watch == NULL || task->assignment != NULL || task->needs_build ||
		entry.data_timestamp <= task->data_timestamp ||
		dt_watch_check(task->watch, task->watch_clock) != DT_UNCHANGED)
		return;

	entry.start_time = entry.end_time = GetCurrentTimestamp();
	entry.previous_timestamp = task->data_timestamp;
	dt_history_record_idle(&entry);
	dt_timing_advance(task, entry.data_timestamp, instant);
	set_timer(task, instant);
}

bool
dt_task_is_due(DtTask *task, TimestampTz instant)
{
	TimestampTz now;

	Assert(IsTransactionState());
	advance_if_idle(task, instant);
	if (task->heap == timers && task->key > instant)
		return false;

	now = GetCurrentTimestamp();
	read_state(task, now);
	dt_timing_sum_path_cost(task);
	dt_timing_compute_due(task, turn_start, now);
	if (task->due > now)
		set_timer(task, now);
	return task->due <= now;
}

/* Readers who wait */

void
dt_task_add_demand(Oid relid, TimestampTz after, TimestampTz instant)
{
	DtTask *task = dt_task_find(relid);

	/* A table that is DOWNSTREAM of nothing has a task only while it is awaited. */
	if (task == NULL || task->node->effective_lag == 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(graph->context);

		graph->awaited = list_append_unique_oid(graph->awaited, relid);
		MemoryContextSwitchTo(caller);
		dt_task_update(list_make1_oid(relid));
		task = dt_task_find(relid);
	}
	if (task == NULL)
		return;
	task->has_new_demand |= after > task->demanded_after;
	task->demanded_after = Max(task->demanded_after, after);

	/* That costs nothing, so it need not wait for the table to have rested. */
	advance_if_idle(task, instant);
	if (task->heap == timers)
		set_timer(task, GetCurrentTimestamp());
}

void
dt_task_end_demands(void)
{
	List *ended = NIL;

	foreach_oid(relid, graph->awaited)
	{
		DtTask *task = dt_task_find(relid);

		if (task == NULL || !dt_timing_is_awaited(task))
			ended = lappend_oid(ended, relid);
	}
	foreach_oid(relid, ended)
		graph->awaited = list_delete_oid(graph->awaited, relid);
	if (ended != NIL)
		dt_task_update(ended);
}

/* Running tables */

static void
set_overrun_timer(DtTask *task, TimestampTz now)
{
	dt_task_move(task, overruns, now + Max(task->lag, MILLISECONDS(100)));
}

void
dt_task_start(DtTask *task, struct DtAssignment *assignment, bool for_reader)
{
	Assert(task->assignment == NULL);
	hide_queued(task);
	task->assignment = assignment;
	task->runs_for_reader = for_reader;
	task->has_new_demand = false;
	set_overrun_timer(task, GetCurrentTimestamp());
}

/* The next refresh should be under way by now.  Whoever next writes the history stores this. */
static void
record_overrun(DtTask *task)
{
	DtHistoryEntry entry = {.relid = task->relid,
							.state = DT_STATE_SKIPPED,
							.trigger = DT_TRIGGER_SCHEDULED,
							.message = "the previous refresh is still running"};

	if (dt_activity_get(task->relid).pid == 0)
		entry.message = "it is waiting for the refresh of another table in its pipeline";
	entry.start_time = entry.end_time = GetCurrentTimestamp();
	if (!task->needs_build)
		dt_history_record_later(&entry);
	task->delay = DT_DELAY_PIPELINE;
	set_overrun_timer(task, entry.end_time);
}

List *
dt_task_collect_due(TimestampTz instant)
{
	List *due = NIL;
	DtTask *task;

	while ((task = dt_task_first(overruns)) != NULL && task->key <= instant)
		record_overrun(task);
	while ((task = dt_task_first(timers)) != NULL && task->key <= instant)
	{
		CHECK_FOR_INTERRUPTS();
		if (dt_task_is_due(task, instant))
		{
			dt_task_move(task, NULL, 0);
			due = lappend(due, task);
		}
	}
	return due;
}

/* Consumers that were held up only by this table need not sit out their delay. */
static void
release_consumers(const DtTask *task, TimestampTz now)
{
	foreach_ptr(DtGraphNode, graph_node, task->node->consumers)
	{
		DtTask *consumer = dt_task_find(graph_node->relid);

		if (consumer == NULL || consumer->last_state != DT_STATE_UPSTREAM_FAILED)
			continue;
		consumer->not_before = 0;
		store_timing(consumer);
		set_timer(consumer, now);
	}
}

void
dt_task_finish(DtTask *task, const DtHistoryEntry *entry, int64 cost)
{
	TimestampTz now = GetCurrentTimestamp();

	task->assignment = NULL;
	dt_timing_charge_readers(task,
							 cost,
							 task->needs_build && entry->state == DT_STATE_SUCCEEDED,
							 now);
	if (entry->state != DT_STATE_SUCCEEDED)
		dt_timing_plan_retry(task, entry->state, now);
	else
	{
		if (task->last_state != DT_STATE_SUCCEEDED || task->retry_at != 0)
			release_consumers(task, now);
		task->needs_build = false;
		dt_timing_note_success(task, entry, cost, now);
	}
	task->last_state = entry->state;
	store_timing(task);
	dt_timing_read_failures(task);
	dt_timing_sum_path_cost(task);
	set_timer(task, now);
}

void
dt_task_release(DtTask *task)
{
	TimestampTz now = GetCurrentTimestamp();
	int64 cost = dt_history_last_duration(task->relid);
	bool needed_build = task->needs_build;

	task->assignment = NULL;
	task->cost = Max(task->cost, cost);
	dt_task_set_watch(task, NULL, 0);
	read_state(task, now);
	dt_timing_charge_readers(task, cost, needed_build && !task->needs_build, now);
	dt_timing_sum_path_cost(task);
	set_timer(task, now);
}

void
dt_task_abandon(const DtTask *task)
{
	dt_activity_set_timing(task->relid, (DtTiming){0});
}
