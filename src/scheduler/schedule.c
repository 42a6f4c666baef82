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
#include "catalog/pending.h"
#include "scheduler/schedule.h"

#define MILLISECONDS(n) ((int64) (n) *1000)

/* Each table in a transaction takes locks and a subtransaction. */
#define MAX_BATCH 16

static DtJob *
job_of(const DtSchedule *schedule, const DtGraphNode *node)
{
	return &schedule->jobs[node->position];
}

DtJob *
dt_schedule_find(const DtSchedule *schedule, Oid relid)
{
	DtGraphNode *node = dt_graph_find(schedule->graph, relid);

	return node != NULL ? job_of(schedule, node) : NULL;
}

static void
collect_path(const DtSchedule *schedule, DtJob *job, Bitmapset **seen, List **path)
{
	ListCell *cell;

	check_stack_depth();
	if (job->node->effective_lag == 0 || bms_is_member(job->node->position, *seen))
		return;
	*seen = bms_add_member(*seen, job->node->position);
	foreach(cell, job->node->upstream)
		collect_path(schedule, job_of(schedule, lfirst(cell)), seen, path);
	*path = lappend(*path, job);
}

List *
dt_schedule_with_upstream(const DtSchedule *schedule, List *jobs)
{
	Bitmapset *seen = NULL;
	List *path = NIL;
	ListCell *cell;

	foreach(cell, jobs)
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
plan_job(const DtSchedule *schedule, DtJob *job)
{
	int64 lag = job->node->effective_lag;
	TimestampTz now = GetCurrentTimestamp();
	List *self = list_make1(job);
	List *path = dt_schedule_with_upstream(schedule, self);
	ListCell *cell;

	job->path_cost = 0;
	foreach(cell, path)
		job->path_cost += ((DtJob *) lfirst(cell))->cost;
	list_free(path);
	list_free(self);

	/* A data timestamp in the future means that the clock was set back. */
	if (job->needs_build || job->data_timestamp > now)
	{
		job->deadline = now + lag;
		job->due = job->not_before;
		return;
	}
	job->deadline = job->data_timestamp + lag;
	job->due = job->deadline - job->path_cost * 3 / 2 - margin(lag);
	job->due = Max(job->due, job->not_before);
}

/* Returns false if the table is gone. */
static bool
read_state(DtJob *job)
{
	DtState *state = dt_state_load(job->node->relid);

	if (state == NULL)
		return false;
	job->data_timestamp = dt_activity_data_timestamp(state);
	job->needs_build = !state->initialized || state->rebuild_reason != NULL ||
					   job->data_timestamp == 0;
	return true;
}

static void
load_job(DtSchedule *schedule, DtGraphNode *node, const DtJob *previous, bool retry)
{
	DtJob *job = job_of(schedule, node);

	job->node = node;
	if (node->effective_lag == 0)
		return;

	if (previous == NULL || previous->node->effective_lag == 0)
		job->cost = dt_history_last_duration(node->relid);
	else
	{
		job->cost = previous->cost;
		job->last_state = previous->last_state;
		job->setbacks = previous->setbacks;
		job->not_before = retry ? 0 : previous->not_before;
	}
	(void) read_state(job);
	plan_job(schedule, job);
	schedule->scheduled = lappend(schedule->scheduled, job);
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
	schedule->jobs = palloc0(list_length(schedule->graph->nodes) * sizeof(DtJob));
	foreach(cell, schedule->graph->nodes)
	{
		DtGraphNode *node = lfirst(cell);

		load_job(schedule,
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
	const DtJob *a = lfirst(left);
	const DtJob *b = lfirst(right);

	if (a->deadline != b->deadline)
		return a->deadline < b->deadline ? -1 : 1;
	return a->node->position - b->node->position;
}

/* Nothing shows until all commit, so a table must not keep the first one waiting long. */
static bool
fits_in_batch(const DtJob *job, List *batch)
{
	const DtJob *first;
	int64 delay = job->path_cost;
	ListCell *cell;

	if (batch == NIL)
		return true;
	first = linitial(batch);
	if (job->needs_build || first->needs_build)
		return false;
	for_each_from(cell, batch, 1)
		delay += ((DtJob *) lfirst(cell))->path_cost;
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
		if (((DtJob *) lfirst(cell))->due <= now)
			due = lappend(due, lfirst(cell));
	}
	list_sort(due, compare_deadlines);

	foreach(cell, due)
	{
		DtJob *job = lfirst(cell);

		/* Nobody tells us of manual refreshes.  Of a drop we will hear soon. */
		if (!read_state(job))
			job->not_before = now + MILLISECONDS(1000);
		plan_job(schedule, job);
		if (job->due > now)
			continue;
		if (!fits_in_batch(job, batch))
			break;
		batch = lappend(batch, job);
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
		next = Min(next, ((DtJob *) lfirst(cell))->due);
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
retry_delay(const DtJob *job)
{
	int64 lag = job->node->effective_lag;
	int doublings = Min(job->setbacks - 1, 20);

	if (job->last_state == DT_STATE_SKIPPED)
		return Min(MILLISECONDS(50) << doublings, MILLISECONDS(2000));
	return Min(Min(Max(lag, MILLISECONDS(100)), MILLISECONDS(1000)) << doublings,
			   Max(lag, MILLISECONDS(60000)));
}

/* Consumers that failed only because of this table need not sit out their delay. */
static void
release_consumers(DtSchedule *schedule, const DtJob *job)
{
	ListCell *cell;

	foreach(cell, job->node->consumers)
	{
		DtJob *consumer = job_of(schedule, lfirst(cell));

		if (consumer->last_state != DT_STATE_UPSTREAM_FAILED)
			continue;
		consumer->not_before = 0;
		plan_job(schedule, consumer);
	}
}

void
dt_schedule_note(DtSchedule *schedule, const DtHistoryEntry *entry)
{
	DtJob *job = dt_schedule_find(schedule, entry->relid);

	if (job == NULL || job->node->effective_lag == 0)
		return;

	if (entry->state == DT_STATE_SUCCEEDED)
	{
		if (job->setbacks > 0)
			release_consumers(schedule, job);
		job->setbacks = 0;
		job->last_state = entry->state;
		job->data_timestamp = entry->data_timestamp;
		job->needs_build = false;
		job->cost = predict_cost(job->cost, entry);

		/* However gloomy the prediction, an idle table must not keep us spinning. */
		job->not_before = entry->start_time + job->node->effective_lag / 4;
	}
	else
	{
		job->setbacks = job->last_state == entry->state ? job->setbacks + 1 : 1;
		job->last_state = entry->state;
		job->not_before = GetCurrentTimestamp() + retry_delay(job);
	}
	plan_job(schedule, job);
}
