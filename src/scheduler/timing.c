/*
 * timing.c
 *		Predict when a table's refresh must start, and when to try again.
 *
 * A table's deadline is its data timestamp plus its effective lag.  It becomes
 * due just early enough to meet that.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "history/activity.h"
#include "scheduler/timing.h"

int64
dt_timing_margin(const DtTask *task)
{
	return Min(task->lag / 4, MILLISECONDS(100)) + task->lag / 10;
}

void
dt_timing_sum_path(DtTask *task)
{
	List *path = dt_task_path(task);
	ListCell *cell;

	task->path_cost = 0;
	foreach(cell, path)
		task->path_cost += ((DtTask *) lfirst(cell))->cost;
	list_free(path);
}

void
dt_timing_compute_due(DtTask *task, TimestampTz now)
{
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
	}

	/* Idle tables come due together, so that we wake seldom however many there are. */
	if (task->watch != NULL)
		task->due &= ~(int64) (pg_prevpower2_64(task->lag / 16) - 1);
	task->due = Max(task->due, Max(task->not_before, task->retry_at));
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
dt_timing_note_setback(DtTask *task, DtRefreshState state, TimestampTz now)
{
	task->setbacks = task->last_state == state ? task->setbacks + 1 : 1;
	task->delay = DT_DELAY_RETRY;
	if (state == DT_STATE_UPSTREAM_FAILED)
		task->not_before = now + retry_delay(task, task->setbacks);
	else
		task->not_before = now +
						   Min(MILLISECONDS(50) << Min(task->setbacks - 1, 10), MILLISECONDS(2000));
}
