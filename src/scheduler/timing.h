/*
 * timing.h
 *		Predict when a task's refresh must start, and when to try again.
 */
#ifndef DT_SCHEDULER_TIMING_H
#define DT_SCHEDULER_TIMING_H

#include "scheduler/task.h"

/* Sets "deadline" and "due".  "turn_start" is as for dt_task_take_turns(). */
extern void dt_timing_compute_due(DtTask *task, TimestampTz turn_start, TimestampTz now);

/* Sets "path_cost". */
extern void dt_timing_sum_path_cost(DtTask *task);

/* The time that is kept in hand for waking up, starting a worker, and the unforeseen. */
extern int64 dt_timing_margin(const DtTask *task);

/* Gives the task a later data timestamp. */
extern void dt_timing_advance(DtTask *task, TimestampTz data_timestamp, TimestampTz now);

/* Call one of these after each attempt. */
extern void dt_timing_note_success(DtTask *task, const DtHistoryEntry *entry, int64 cost,
								   TimestampTz now);
extern void dt_timing_plan_retry(DtTask *task, DtRefreshState state, TimestampTz now);

/* Sets "retry_at", from the failures that shared memory counts. */
extern void dt_timing_read_failures(DtTask *task);

/* Is it sitting out the delay after a failure? */
extern bool dt_timing_is_backing_off(DtTask *task, TimestampTz now);

/* Does a reader want a later data timestamp than it has? */
extern bool dt_timing_is_awaited(const DtTask *task);

/* The cause of a failure may have been mended before a reader's call, so each gets one attempt. */
extern bool dt_timing_may_retry_early(const DtTask *task);

/* If the attempt that has ended was for a reader, puts off the next such one. */
extern void dt_timing_charge_readers(DtTask *task, int64 cost, bool was_built, TimestampTz now);

#endif
