/*
 * schedule.h
 *		When each dynamic table of this database is next due.
 *
 * A scheduler process has one schedule.  Unless a function says otherwise, it
 * needs a transaction.
 */
#ifndef DT_SCHEDULER_SCHEDULE_H
#define DT_SCHEDULER_SCHEDULE_H

#include "lib/pairingheap.h"

#include "catalog/graph.h"
#include "history/history.h"
#include "refresh/watch.h"

#define MILLISECONDS(n) ((int64) (n) *1000)

/* A dynamic table that has an effective lag.  Durations are in microseconds. */
typedef struct DtTask
{
	Oid relid;
	DtGraphNode *node;
	List *upstream; /* the tasks that it reads */
	int64 lag;

	TimestampTz data_timestamp;
	DtWatch *watch; /* set if its last refresh found no change */
	uint64 watch_clock;
	bool needs_build; /* it must be filled or rebuilt, however fresh it is */
	bool lacks_source;

	int64 cost;		 /* the predicted duration of its own refresh */
	int64 path_cost; /* with everything upstream */
	int64 wait;		 /* the predicted time between being due and starting */

	DtRefreshState last_state;
	int setbacks; /* attempts in a row that ended in that state, unless it is SUCCEEDED */
	TimestampTz not_before;
	TimestampTz retry_at; /* after a failure, or 0 */

	TimestampTz due;
	TimestampTz deadline;
	DtDelay delay;

	/* It is in one heap at a time: that of the schedule's timers, or a queue. */
	pairingheap *heap;
	pairingheap_node link;
	TimestampTz key;
	TimestampTz queued_at;
	bool shown_as_queued;
	void *job; /* set while a worker has it */

	/* For walks over the graph. */
	uint64 visit;
	uint64 reserved_in;
	TimestampTz swept_at;
	int leg;
} DtTask;

/* Reads these relations again, or all.  The first call must be for all. */
extern void dt_schedule_update(List *relids);
extern List *dt_schedule_all_tables(void);

/* None of these reads a catalog. */
extern bool dt_schedule_is_empty(void);
extern DtTask *dt_schedule_find(Oid relid);
extern List *dt_schedule_path(DtTask *task); /* upstream first, and the task last */
extern int64 dt_schedule_margin(const DtTask *task);
extern Oid dt_schedule_warehouse(const DtTask *task);
extern bool dt_schedule_is_backing_off(DtTask *task, TimestampTz now);
extern TimestampTz dt_schedule_next_timer(void);

/* A heap of tasks, lowest key first, that lasts as long as the process. */
extern pairingheap *dt_schedule_create_queue(void);
extern DtTask *dt_schedule_first(pairingheap *queue);

/* Moves the task to a queue, or with NULL only takes it out of where it is. */
extern void dt_schedule_move(DtTask *task, pairingheap *queue, TimestampTz key);

/* Has the history show a task in a queue as SCHEDULED, until it leaves. */
extern void dt_schedule_show_queued(DtTask *task);

/*
 * Deals with the timers up to "instant", which was taken before invalidations
 * were last accepted.  Returns the tasks that need a worker; they are in no heap.
 */
extern List *dt_schedule_collect_due(TimestampTz instant);

/* Does the task need a worker?  If not, its timer is set again.  "instant" is as above. */
extern bool dt_schedule_is_due(DtTask *task, TimestampTz instant);

/* Hands the task to a job. */
extern void dt_schedule_start(DtTask *task, void *job);

/* Learns from an attempt that is over, and sets the timer unless another job has the task. */
extern void dt_schedule_note(DtTask *task, const DtHistoryEntry *entry, int64 cost);
extern void dt_schedule_set_watch(DtTask *task, const DtWatch *watch, uint64 clock);

#endif
