/*
 * schedule.h
 *		Decide which dynamic tables to refresh, and when.
 */
#ifndef DT_SCHEDULER_SCHEDULE_H
#define DT_SCHEDULER_SCHEDULE_H

#include "catalog/graph.h"
#include "catalog/history.h"

/* One dynamic table.  Durations are in microseconds. */
typedef struct DtTask
{
	DtGraphNode *node;
	TimestampTz data_timestamp;
	bool needs_build; /* it must be filled or rebuilt, however fresh it is */
	int64 cost;		  /* the predicted duration of its own refresh */

	DtRefreshState last_state;
	int setbacks; /* attempts in a row that ended in that state, unless it is SUCCEEDED */
	TimestampTz not_before;

	int64 path_cost; /* with everything upstream */
	TimestampTz due;
	TimestampTz deadline;
} DtTask;

typedef struct DtSchedule
{
	MemoryContext context;
	DtGraph *graph;
	DtTask *tasks;	 /* in the order of the graph's nodes */
	List *scheduled; /* those with an effective lag */
} DtSchedule;

/*
 * Reads the definitions.  Takes over what "previous" has measured, and frees it.
 * With "retry", tables that are backing off get another try at once.
 */
extern DtSchedule *dt_schedule_load(DtSchedule *previous, bool retry);

/* NULL for a table that the schedule does not know. */
extern DtTask *dt_schedule_find(const DtSchedule *schedule, Oid relid);

/* The tasks to refresh now, in one transaction.  Reads the catalog. */
extern List *dt_schedule_pick(DtSchedule *schedule);

/* When the next task is due. */
extern TimestampTz dt_schedule_next_due(const DtSchedule *schedule);

/* The tasks, and those that refreshing them brings along; upstream first. */
extern List *dt_schedule_with_upstream(const DtSchedule *schedule, List *tasks);

/* Learns from an attempt that is over.  Note the tables upstream first. */
extern void dt_schedule_note(DtSchedule *schedule, const DtHistoryEntry *entry);

#endif
