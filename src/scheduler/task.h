/*
 * task.h
 *		When each scheduled dynamic table of this database is next due.
 *
 * Only a scheduler process has tasks.
 */
#ifndef DT_SCHEDULER_TASK_H
#define DT_SCHEDULER_TASK_H

#include "lib/pairingheap.h"

#include "catalog/graph.h"
#include "history/history.h"
#include "refresh/watch.h"

#define MILLISECONDS(n) ((int64) (n) *1000)

/* When a scheduler next has a refresh to start, and the earliest deadline.  DT_NOEND for never. */
typedef struct DtOutlook
{
	TimestampTz due;
	TimestampTz deadline;
} DtOutlook;

#define DT_NO_OUTLOOK ((DtOutlook){DT_NOEND, DT_NOEND})

/* A dynamic table that is scheduled.  Durations are in microseconds. */
typedef struct DtTask
{
	Oid relid;
	DtGraphNode *node;
	List *upstream; /* the tasks that it reads */
	int64 lag;		/* the effective one, or a nominal one if it is scheduled only for a reader */

	TimestampTz data_timestamp;
	TimestampTz demanded_after; /* readers want a later data timestamp than this, unless it is 0 */
	DtWatch *watch;				/* set if its last refresh found no change */
	uint64 watch_clock;
	bool needs_build; /* it must be filled or rebuilt, however fresh it is */
	bool lacks_source;
	bool has_new_demand; /* no attempt has started since the latest reader called */

	int64 cost;		 /* the predicted duration of its own refresh */
	int64 path_cost; /* with everything upstream */
	int64 wait;		 /* the predicted time between being due and starting */

	DtRefreshState last_state;
	int retries; /* attempts in a row that ended in that state, unless it is SUCCEEDED */
	TimestampTz not_before;
	TimestampTz retry_at; /* after a failure, or 0 */

	TimestampTz due;	  /* when its refresh should start */
	TimestampTz deadline; /* and when that must have ended */
	DtDelay delay;

	/* It is in one heap at a time: that of the timers, that of the overruns, or a run queue. */
	pairingheap *heap;
	pairingheap_node link;
	TimestampTz key;
	TimestampTz queued_at;
	bool shown_as_queued;
	struct DtAssignment *assignment; /* set while a worker has it */
	bool runs_for_reader;

	/* For walks over the graph. */
	uint64 visit;
	uint64 reserved_in; /* the round in which a late consumer kept it from starting */
	TimestampTz idle_checked_at;
	int transaction; /* see assignment.c */
} DtTask;

/* Call it once, before anything else here. */
extern void dt_task_init(void);

/* The next six read the catalogs, and need a transaction. */

/* Makes the tasks of these relations match the catalog.  The first call must be for all tables. */
extern void dt_task_update(List *relids);
extern List *dt_task_all_tables(void);

/*
 * Deals with the timers up to "instant", which was taken before invalidations
 * were last accepted.  Returns the tasks that need a worker; they are in no heap.
 */
extern List *dt_task_collect_due(TimestampTz instant);

/* Does the task need a worker?  If not, its timer is set again.  "instant" is as above. */
extern bool dt_task_is_due(DtTask *task, TimestampTz instant);

/* Brings the table's refresh forward for a reader.  "instant" is as above. */
extern void dt_task_add_demand(Oid relid, TimestampTz after, TimestampTz instant);

/* Removes the tasks that were only for readers who now have their rows. */
extern void dt_task_end_demands(void);

/* NULL if the table is not scheduled.  A pointer is good until the next dt_task_update(). */
extern DtTask *dt_task_find(Oid relid);
extern bool dt_task_none_left(void);

/* DT_NOEND if there is none. */
extern TimestampTz dt_task_next_timer(void);

/* Takes a task that is due at "due" into account. */
extern void dt_task_extend_outlook(DtOutlook *outlook, const DtTask *task, TimestampTz due);

/* That of the tasks which are not due yet.  Unless it is "exact", only the first is looked at. */
extern DtOutlook dt_task_outlook(bool exact);

/*
 * Has tasks come due early enough for a scheduler that must first wait for its turn.  Those
 * that are nearly due at "turn_start" are due then.  0 ends that.
 */
extern void dt_task_take_turns(TimestampTz turn_start);

/* All that is upstream of the task, upstream first, and the task last. */
extern List *dt_task_path(DtTask *task);

/* That of its next refresh. */
extern Oid dt_task_warehouse(const DtTask *task);

/* A heap of tasks, lowest key first, that lasts as long as the process. */
extern pairingheap *dt_task_create_queue(void);

/* NULL if the queue is empty. */
extern DtTask *dt_task_first(pairingheap *queue);

/* Moves the task to a queue, or with NULL only takes it out of where it is. */
extern void dt_task_move(DtTask *task, pairingheap *queue, TimestampTz key);

/* Has the history show the table as SCHEDULED, until it starts or its timer is set again. */
extern void dt_task_show_queued(DtTask *task);

/* Hands a task that no worker has to one. */
extern void dt_task_start(DtTask *task, struct DtAssignment *assignment, bool for_reader);

/* Copies the watch, which may be NULL.  "clock" is as for dt_watch_check(). */
extern void dt_task_set_watch(DtTask *task, const DtWatch *watch, uint64 clock);

/* Takes the task back, learns from the attempt, and sets its timer. */
extern void dt_task_finish(DtTask *task, const DtHistoryEntry *entry, int64 cost);

/* Takes back a task whose attempt we will not hear about.  Needs a transaction. */
extern void dt_task_release(DtTask *task);

/* For a task that we leave to a worker: the next scheduler must go by the history. */
extern void dt_task_abandon(const DtTask *task);

#endif
