/*
 * schedule.c
 *		Decide which dynamic tables to refresh, and when.
 *
 * A table's deadline is its data timestamp plus its effective lag.  It becomes
 * due just early enough to meet that, and of those due the earliest deadline
 * goes first.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/activity.h"
#include "catalog/history.h"
#include "scheduler/schedule.h"

#define MILLISECONDS(n) ((int64) (n) *1000)

/* Each table in a transaction takes locks and a subtransaction. */
#define MAX_BATCH 16

static DtTask *
task_of(const DtSchedule *schedule, const DtGraphNode *node)
{
	return &schedule->tasks[node->position];
}

DtTask *
dt_schedule_find(const DtSchedule *schedule, Oid relid)
{
	DtGraphNode *node = dt_graph_find(schedule->graph, relid);

	return node != NULL ? task_of(schedule, node) : NULL;
}

static void
collect_path(const DtSchedule *schedule, DtTask *task, Bitmapset **seen, List **path)
{
	ListCell *cell;

	check_stack_depth();
	if (task->node->effective_lag == 0 || bms_is_member(task->node->position, *seen))
		return;
	*seen = bms_add_member(*seen, task->node->position);
	foreach(cell, task->node->upstream)
		collect_path(schedule, task_of(schedule, lfirst(cell)), seen, path);
	*path = lappend(*path, task);
}

List *
dt_schedule_with_upstream(const DtSchedule *schedule, List *tasks)
{
	Bitmapset *seen = NULL;
	List *path = NIL;
	ListCell *cell;

	foreach(cell, tasks)
		collect_path(schedule, lfirst(cell), &seen, &path);
	bms_free(seen);
	return path;
}

/* For waking up, committing, and waiting for other tables. */
static int64
margin(int64 lag)
{
	return Min(lag / 4, MILLISECONDS(100)) + lag / 20;
}

static void
plan_task(const DtSchedule *schedule, DtTask *task)
{
	int64 lag = task->node->effective_lag;
	TimestampTz now = GetCurrentTimestamp();
	List *self = list_make1(task);
	List *path = dt_schedule_with_upstream(schedule, self);
	ListCell *cell;

	task->path_cost = 0;
	foreach(cell, path)
		task->path_cost += ((DtTask *) lfirst(cell))->cost;
	list_free(path);
	list_free(self);

	/* A data timestamp in the future means that the clock was set back. */
	if (task->needs_build || task->data_timestamp > now)
	{
		task->deadline = now + lag;
		task->due = task->not_before;
		return;
	}
	task->deadline = task->data_timestamp + lag;
	task->due = task->deadline - task->path_cost * 3 / 2 - margin(lag);
	task->due = Max(task->due, task->not_before);
}

/* Returns false if the table is gone. */
static bool
read_state(DtTask *task)
{
	DtState *state = dt_state_load(task->node->relid);

	if (state == NULL)
		return false;
	task->data_timestamp = dt_activity_data_timestamp(state);
	task->needs_build = !state->initialized || state->rebuild_reason != NULL ||
						task->data_timestamp == 0;
	return true;
}

static void
load_task(DtSchedule *schedule, DtGraphNode *node, const DtTask *previous, bool retry)
{
	DtTask *task = task_of(schedule, node);

	task->node = node;
	if (node->effective_lag == 0)
		return;

	if (previous == NULL || previous->node->effective_lag == 0)
		task->cost = dt_history_last_duration(node->relid);
	else
	{
		task->cost = previous->cost;
		task->last_state = previous->last_state;
		task->setbacks = previous->setbacks;
		task->not_before = retry ? 0 : previous->not_before;
	}
	(void) read_state(task);
	plan_task(schedule, task);
	schedule->scheduled = lappend(schedule->scheduled, task);
}

DtSchedule *
dt_schedule_load(DtSchedule *previous, bool retry)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "dynamic table schedule", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	DtSchedule *schedule = palloc0(sizeof(DtSchedule));
	ListCell *cell;

	schedule->context = context;
	schedule->graph = dt_graph_load();
	schedule->tasks = palloc0(list_length(schedule->graph->nodes) * sizeof(DtTask));
	foreach(cell, schedule->graph->nodes)
	{
		DtGraphNode *node = lfirst(cell);

		load_task(schedule,
				  node,
				  previous != NULL ? dt_schedule_find(previous, node->relid) : NULL,
				  retry);
	}
	MemoryContextSwitchTo(caller);

	dt_graph_remember(schedule->graph);
	if (previous != NULL)
		MemoryContextDelete(previous->context);
	return schedule;
}

static int
compare_deadlines(const ListCell *left, const ListCell *right)
{
	const DtTask *a = lfirst(left);
	const DtTask *b = lfirst(right);

	if (a->deadline != b->deadline)
		return a->deadline < b->deadline ? -1 : 1;
	return a->node->position - b->node->position;
}

/* Nothing shows until all commit, so a table must not keep the first one waiting long. */
static bool
fits_in_batch(const DtTask *task, List *batch)
{
	const DtTask *first;
	int64 delay = task->path_cost;
	ListCell *cell;

	if (batch == NIL)
		return true;
	first = linitial(batch);
	if (task->needs_build || first->needs_build)
		return false;
	for_each_from(cell, batch, 1)
		delay += ((DtTask *) lfirst(cell))->path_cost;
	return delay <= margin(first->node->effective_lag) / 2;
}

List *
dt_schedule_pick(DtSchedule *schedule)
{
	TimestampTz now = GetCurrentTimestamp();
	List *due = NIL;
	List *batch = NIL;
	ListCell *cell;

	foreach(cell, schedule->scheduled)
	{
		if (((DtTask *) lfirst(cell))->due <= now)
			due = lappend(due, lfirst(cell));
	}
	list_sort(due, compare_deadlines);

	foreach(cell, due)
	{
		DtTask *task = lfirst(cell);

		/* Nobody tells us of manual refreshes.  Of a drop we will hear soon. */
		if (!read_state(task))
			task->not_before = now + MILLISECONDS(1000);
		plan_task(schedule, task);
		if (task->due > now)
			continue;
		if (!fits_in_batch(task, batch))
			break;
		batch = lappend(batch, task);
		if (list_length(batch) == MAX_BATCH)
			break;
	}
	return batch;
}

TimestampTz
dt_schedule_next_due(const DtSchedule *schedule)
{
	TimestampTz next = DT_NOEND;
	ListCell *cell;

	foreach(cell, schedule->scheduled)
		next = Min(next, ((DtTask *) lfirst(cell))->due);
	return next;
}

/* Rises at once and falls slowly; finding no change says little of the next change. */
static int64
predict_cost(int64 cost, const DtHistoryEntry *entry)
{
	int64 duration = Max(entry->end_time - entry->start_time, 0);

	if (duration >= cost)
		return duration;
	return cost - (cost - duration) / (entry->action == DT_ACTION_NO_DATA ? 16 : 4);
}

static int64
retry_delay(const DtTask *task)
{
	int64 lag = task->node->effective_lag;
	int doublings = Min(task->setbacks - 1, 20);

	if (task->last_state == DT_STATE_SKIPPED)
		return Min(MILLISECONDS(50) << doublings, MILLISECONDS(2000));
	return Min(Min(Max(lag, MILLISECONDS(100)), MILLISECONDS(1000)) << doublings,
			   Max(lag, MILLISECONDS(60000)));
}

/* Consumers that failed only because of this table need not sit out their delay. */
static void
release_consumers(DtSchedule *schedule, const DtTask *task)
{
	ListCell *cell;

	foreach(cell, task->node->consumers)
	{
		DtTask *consumer = task_of(schedule, lfirst(cell));

		if (consumer->last_state != DT_STATE_UPSTREAM_FAILED)
			continue;
		consumer->not_before = 0;
		plan_task(schedule, consumer);
	}
}

void
dt_schedule_note(DtSchedule *schedule, const DtHistoryEntry *entry)
{
	DtTask *task = dt_schedule_find(schedule, entry->relid);

	if (task == NULL || task->node->effective_lag == 0)
		return;

	if (entry->state == DT_STATE_SUCCEEDED)
	{
		if (task->setbacks > 0)
			release_consumers(schedule, task);
		task->setbacks = 0;
		task->last_state = entry->state;
		task->data_timestamp = entry->data_timestamp;
		task->needs_build = false;
		task->cost = predict_cost(task->cost, entry);

		/* However gloomy the prediction, an idle table must not keep us spinning. */
		task->not_before = entry->start_time + task->node->effective_lag / 4;
	}
	else
	{
		task->setbacks = task->last_state == entry->state ? task->setbacks + 1 : 1;
		task->last_state = entry->state;
		task->not_before = GetCurrentTimestamp() + retry_delay(task);
	}
	plan_task(schedule, task);
}
