/*
 * timing.c
 *		Predict when a task's refresh must start, and when to try again.
 *
 * A reader who waits for a table (wait.c) makes it due sooner, but leaves its
 * deadline, so that tables with a lag to keep still go first.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "compat.h"
#include "history/activity.h"
#include "scheduler/timing.h"

/* The most that a refresh is brought forward while databases take turns. */
#define MAX_TURN_LEAD MILLISECONDS(10000)

/*
 * A refresh for a reader puts the next such one off by a multiple of its cost, and by no
 * less than a minimum.  A table that was left alone has some of that time in hand.
 */
#define REST_FACTOR 4
#define MIN_REST MILLISECONDS(250)
#define REST_IN_HAND MILLISECONDS(2000)

int64
dt_timing_margin(const DtTask *task)
{
	return Min(task->lag / 4, MILLISECONDS(100)) + task->lag / 10;
}

void
dt_timing_sum_path_cost(DtTask *task)
{
	List *path = dt_task_path(task);
	ListCell *cell;

	task->path_cost = 0;
	foreach(cell, path)
		task->path_cost += ((DtTask *) lfirst(cell))->cost;
	list_free(path);
}

static void
allow_for_turns(DtTask *task, TimestampTz turn_start)
{
	task->due -= Min(task->lag / 5, MAX_TURN_LEAD);

	/* Each table would otherwise need a turn of its own. */
	if (task->path_cost < task->lag / 16 && task->due - task->lag / 4 <= turn_start)
		task->due = Min(task->due, turn_start);
}

bool
dt_timing_is_awaited(const DtTask *task)
{
	return task->demanded_after != 0 && task->data_timestamp <= task->demanded_after;
}

bool
dt_timing_may_retry_early(const DtTask *task)
{
	return task->has_new_demand && dt_timing_is_awaited(task);
}

/* The earliest that a reader may have the task refreshed, and all that is upstream with it. */
static TimestampTz
due_for_reader(DtTask *task)
{
	TimestampTz due = 0;
	List *path = dt_task_path(task);

	if (!dt_timing_may_retry_early(task))
		due = Max(task->retry_at, task->last_state != DT_STATE_SUCCEEDED ? task->not_before : 0);
	foreach_ptr(DtTask, member, path)
	{
		TimestampTz early_from = dt_activity_get(member->relid).early_from;

		due = Max(due, early_from);
	}
	list_free(path);
	return due;
}

void
dt_timing_charge_readers(DtTask *task, int64 cost, bool was_built, TimestampTz now)
{
	TimestampTz from = dt_activity_get(task->relid).early_from;

	/* A first fill or a rebuild had to be done in any case. */
	if (task->runs_for_reader && !was_built)
		dt_activity_set_early_from(task->relid,
								   Min(Max(from, now - REST_IN_HAND), now) +
									   Max(cost * REST_FACTOR, MIN_REST));
	task->runs_for_reader = false;
}

void
dt_timing_compute_due(DtTask *task, TimestampTz turn_start, TimestampTz now)
{
	if (task->node->effective_lag == 0)
	{
		task->deadline = now + task->lag;
		task->due = dt_timing_is_awaited(task) ? due_for_reader(task) : DT_NOEND;
		return;
	}

	/* A data timestamp in the future means that the clock was set back. */
	if (task->needs_build || task->data_timestamp > now)
	{
		task->deadline = now + task->lag;
		task->due = 0;
	}
	else
	{
		task->deadline = task->data_timestamp + task->lag;
		task->due = task->deadline - task->path_cost * 3 / 2 - task->wait - dt_timing_margin(task);
		if (turn_start != 0)
			allow_for_turns(task, turn_start);
	}

	/* Idle tables come due together, so that we wake seldom however many there are. */
	if (task->watch != NULL)
		task->due &= ~(int64) (pg_prevpower2_64(task->lag / 16) - 1);
	task->due = Max(task->due, Max(task->not_before, task->retry_at));
	if (dt_timing_is_awaited(task))
	{
		TimestampTz early = due_for_reader(task);

		task->due = Min(task->due, early);
	}
}

/* The first four delays add up to about one lag, but to no less than several seconds. */
static int64
retry_delay(const DtTask *task, int attempts)
{
	int64 first = Min(Max(task->lag, MILLISECONDS(500)), MILLISECONDS(1000));
	int64 longest = Max(task->lag, MILLISECONDS(60000));
	int64 delay = task->data_timestamp != 0 ? Max(first, task->lag / 16) : first;

	while (--attempts > 0 && delay < longest)
		delay *= 2;
	return Min(delay, longest);
}

void
dt_timing_read_failures(DtTask *task)
{
	DtActivity activity = dt_activity_get(task->relid);

	task->retry_at = activity.failures > 0 ?
						 activity.failed_at + retry_delay(task, activity.failures) :
						 0;
}

bool
dt_timing_is_backing_off(DtTask *task, TimestampTz now)
{
	if (task->retry_at > now)
		dt_timing_read_failures(task);
	return task->retry_at > now;
}

/* However gloomy the prediction, a table must not keep us spinning. */
void
dt_timing_advance(DtTask *task, TimestampTz data_timestamp, TimestampTz now)
{
	task->data_timestamp = data_timestamp;
	task->not_before = Min(data_timestamp, now) + task->lag / 4;
	task->delay = DT_DELAY_NONE;
}

/* Rises at once and falls slowly; finding no change says little of the next change. */
static int64
predict_cost(int64 cost, int64 measured, DtRefreshAction action)
{
	if (measured >= cost)
		return measured;
	return cost - (cost - measured) / (action == DT_ACTION_NO_DATA ? 16 : 4);
}

void
dt_timing_note_success(DtTask *task, const DtHistoryEntry *entry, int64 cost, TimestampTz now)
{
	bool overran = task->delay == DT_DELAY_PIPELINE && now > entry->data_timestamp + task->lag;

	task->cost = predict_cost(task->cost, cost, entry->action);
	dt_timing_advance(task, entry->data_timestamp, now);

	/* Other tables of its transaction took longer than it did, so they make the next one late. */
	if (overran && now - entry->end_time > entry->end_time - entry->start_time)
		task->delay = DT_DELAY_PIPELINE;
}

void
dt_timing_plan_retry(DtTask *task, DtRefreshState state, TimestampTz now)
{
	task->retries = task->last_state == state ? task->retries + 1 : 1;
	task->delay = DT_DELAY_RETRY;
	if (state == DT_STATE_UPSTREAM_FAILED)
		task->not_before = now + retry_delay(task, task->retries);
	else
		task->not_before = now +
						   Min(MILLISECONDS(50) << Min(task->retries - 1, 10), MILLISECONDS(2000));
}
