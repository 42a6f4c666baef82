/*
 * timing.h
 *		Predict when a table's refresh must start, and when to try again.
 *
 * Nothing here reads a catalog or sets a timer.
 */
#ifndef DT_SCHEDULER_TIMING_H
#define DT_SCHEDULER_TIMING_H

#include "scheduler/task.h"

/* The time that is kept in hand for waking up, starting a worker, and the unforeseen. */
extern int64 dt_timing_margin(const DtTask *task);

/* Sets "path_cost". */
extern void dt_timing_sum_path(DtTask *task);

/* Sets "deadline" and "due". */
extern void dt_timing_compute_due(DtTask *task, TimestampTz now);

/* Sets "retry_at", from the failures that shared memory counts. */
extern void dt_timing_read_failures(DtTask *task);
extern bool dt_timing_is_backing_off(DtTask *task, TimestampTz now);

/* Gives the task a later data timestamp. */
extern void dt_timing_advance(DtTask *task, TimestampTz data_timestamp, TimestampTz now);

/* These learn from an attempt that is over. */
extern void dt_timing_note_success(DtTask *task, const DtHistoryEntry *entry, int64 cost,
								   TimestampTz now);
extern void dt_timing_note_setback(DtTask *task, DtRefreshState state, TimestampTz now);

#endif
