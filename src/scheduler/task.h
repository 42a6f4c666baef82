/*
 * task.h
 *		What a scheduler knows of each dynamic table that it refreshes.
 *
 * Nothing here reads a catalog.
 */
#ifndef DT_SCHEDULER_TASK_H
#define DT_SCHEDULER_TASK_H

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

/* Call it once, before anything else here. */
extern void dt_task_init(void);

extern DtTask *dt_task_find(Oid relid);
extern DtTask *dt_task_add(Oid relid);

/* Does nothing if there is no such task.  Those that read it must be linked anew. */
extern void dt_task_remove(Oid relid);
extern bool dt_task_none_left(void);

/* Points a task to those of its node's inputs. */
extern void dt_task_link_upstream(DtTask *task);

/* All that is upstream of the task, upstream first, and the task last. */
extern List *dt_task_path(DtTask *task);

extern Oid dt_task_warehouse(const DtTask *task);
extern void dt_task_set_watch(DtTask *task, const DtWatch *watch, uint64 clock);

/* A heap of tasks, lowest key first, that lasts as long as the process. */
extern pairingheap *dt_task_create_queue(void);
extern DtTask *dt_task_first(pairingheap *queue);

/* Moves the task to a queue, or with NULL only takes it out of where it is. */
extern void dt_task_move(DtTask *task, pairingheap *queue, TimestampTz key);

/* In between these two, the history shows the table as SCHEDULED. */
extern void dt_task_show_queued(DtTask *task);
extern void dt_task_hide_queued(DtTask *task);

#endif
