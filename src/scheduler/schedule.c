/*
 * schedule.c
 *		When each dynamic table of this database is next due.
 *
 * Each table that has an effective lag has a task with a timer.  If its watch shows
 * that nothing has changed when that expires, we move its data timestamp on
 * ourselves.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "binding/names.h"
#include "history/activity.h"
#include "scheduler/schedule.h"
#include "scheduler/timing.h"

static DtGraph *graph;
static pairingheap *timers;

TimestampTz
dt_schedule_next_timer(void)
{
	DtTask *first = dt_task_first(timers);

	return first != NULL ? first->key : DT_NOEND;
}

static void
set_timer(DtTask *task, TimestampTz now)
{
	TimestampTz wake;

	if (task->job != NULL)
		return;
	dt_timing_compute_due(task, now);
	dt_task_hide_queued(task);

	/* Nobody tells us when a manual refresh has ended a run of failures. */
	wake = task->due;
	if (task->retry_at > now)
		wake = Min(wake, now + Max(task->lag / 2, MILLISECONDS(100)));
	dt_task_move(task, timers, wake);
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

void
dt_schedule_init(void)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	graph = dt_graph_create();
	MemoryContextSwitchTo(caller);
	dt_task_init();
	timers = dt_task_create_queue();
}

List *
dt_schedule_all_tables(void)
{
	return dt_graph_all_tables(graph);
}

static void
update_task(DtGraphNode *node, TimestampTz now)
{
	DtTask *task = dt_task_find(node->relid);
	bool is_new = task == NULL;

	if (is_new)
		task = dt_task_add(node->relid);
	if (task->lag != node->effective_lag)
		task->not_before = task->wait = 0;
	task->node = node;
	task->lag = node->effective_lag;
	dt_task_link_upstream(task);
	if (is_new)
	{
		task->cost = dt_history_last_duration(node->relid);
		read_state(task, now);
	}
	dt_timing_sum_path(task);
	set_timer(task, now);
}

void
dt_schedule_update(List *relids)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "dynamic table task", ALLOCSET_DEFAULT_SIZES);
	List *affected = dt_graph_update(graph, relids);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	TimestampTz now = GetCurrentTimestamp();
	ListCell *cell;

	/* A definition can be replaced, or a rebuild called for, with the node staying as it is. */
	foreach(cell, relids)
	{
		DtTask *task = dt_task_find(lfirst_oid(cell));

		if (dt_graph_find(graph, lfirst_oid(cell)) == NULL)
			dt_task_remove(lfirst_oid(cell));
		else if (task != NULL && task->heap == timers && task->job == NULL)
		{
			read_state(task, now);
			set_timer(task, now);
		}
		MemoryContextReset(scratch);
	}

	/* Whoever points to a task that goes is among these, and comes after it. */
	foreach(cell, affected)
	{
		DtGraphNode *node = lfirst(cell);

		if (node->effective_lag > 0)
			update_task(node, now);
		else
			dt_task_remove(node->relid);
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
sweep(DtTask *task, TimestampTz instant)
{
	DtHistoryEntry entry = {.relid = task->relid,
							.state = DT_STATE_SUCCEEDED,
							.action = DT_ACTION_NO_DATA,
							.trigger = DT_TRIGGER_SCHEDULED,
							.data_timestamp = instant,
							.effective_lag = task->lag,
							.delay = task->delay};
	ListCell *cell;

	check_stack_depth();
	if (task->swept_at == instant)
		return;
	task->swept_at = instant;

	foreach(cell, task->upstream)
	{
		DtTask *input = lfirst(cell);

		sweep(input, instant);
		entry.data_timestamp = Min(entry.data_timestamp, input->data_timestamp);
	}
	if (task->watch == NULL || task->job != NULL || task->needs_build ||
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
dt_schedule_is_due(DtTask *task, TimestampTz instant)
{
	TimestampTz now;

	sweep(task, instant);
	if (task->heap == timers && task->key > instant)
		return false;

	now = GetCurrentTimestamp();
	read_state(task, now);
	dt_timing_sum_path(task);
	dt_timing_compute_due(task, now);
	if (task->due > now)
		set_timer(task, now);
	return task->due <= now;
}

/* Running tables */

static void
set_overrun_timer(DtTask *task, TimestampTz now)
{
	dt_task_move(task, timers, now + Max(task->lag, MILLISECONDS(100)));
}

void
dt_schedule_start(DtTask *task, void *job)
{
	dt_task_hide_queued(task);
	task->job = job;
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
dt_schedule_collect_due(TimestampTz instant)
{
	List *due = NIL;
	DtTask *task;

	while ((task = dt_task_first(timers)) != NULL && task->key <= instant)
	{
		CHECK_FOR_INTERRUPTS();
		if (task->job != NULL)
			record_overrun(task);
		else if (dt_schedule_is_due(task, instant))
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
	ListCell *cell;

	foreach(cell, task->node->consumers)
	{
		DtTask *consumer = dt_task_find(((DtGraphNode *) lfirst(cell))->relid);

		if (consumer == NULL || consumer->last_state != DT_STATE_UPSTREAM_FAILED)
			continue;
		consumer->not_before = 0;
		set_timer(consumer, now);
	}
}

void
dt_schedule_note(DtTask *task, const DtHistoryEntry *entry, int64 cost)
{
	TimestampTz now = GetCurrentTimestamp();

	if (entry->state != DT_STATE_SUCCEEDED)
		dt_timing_note_setback(task, entry->state, now);
	else
	{
		if (task->last_state != DT_STATE_SUCCEEDED || task->retry_at != 0)
			release_consumers(task, now);
		task->needs_build = false;
		dt_timing_note_success(task, entry, cost, now);
	}
	task->last_state = entry->state;
	dt_timing_read_failures(task);
	dt_timing_sum_path(task);
	set_timer(task, now);
}
