/*
 * schedule.h
 *		When each dynamic table of this database is next due.
 *
 * A scheduler process has one schedule.
 */
#ifndef DT_SCHEDULER_SCHEDULE_H
#define DT_SCHEDULER_SCHEDULE_H

#include "scheduler/task.h"

extern void dt_schedule_init(void);

/* Reads these relations again.  The first call must be for all tables. */
extern void dt_schedule_update(List *relids);
extern List *dt_schedule_all_tables(void);

/*
 * Deals with the timers up to "instant", which was taken before invalidations
 * were last accepted.  Returns the tasks that need a worker; they are in no heap.
 */
extern List *dt_schedule_collect_due(TimestampTz instant);

/* Does the task need a worker?  If not, its timer is set again.  "instant" is as above. */
extern bool dt_schedule_is_due(DtTask *task, TimestampTz instant);

/* The rest need no transaction. */

extern TimestampTz dt_schedule_next_timer(void);

/* Hands the task to a job. */
extern void dt_schedule_start(DtTask *task, void *job);

/* Learns from an attempt that is over, and sets the timer unless another job has the task. */
extern void dt_schedule_note(DtTask *task, const DtHistoryEntry *entry, int64 cost);

#endif
