/*
 * entry.h
 *		What the history says of one refresh.
 */
#ifndef DT_HISTORY_ENTRY_H
#define DT_HISTORY_ENTRY_H

#include "datatype/timestamp.h"

typedef enum DtRefreshState
{
	DT_STATE_EXECUTING,
	DT_STATE_SUCCEEDED,
	DT_STATE_FAILED,
	DT_STATE_CANCELLED,
	DT_STATE_SKIPPED,
	DT_STATE_UPSTREAM_FAILED,
	DT_STATE_SCHEDULED
} DtRefreshState;

typedef enum DtRefreshAction
{
	DT_ACTION_NONE, /* the refresh did not get as far as choosing one */
	DT_ACTION_NO_DATA,
	DT_ACTION_INCREMENTAL,
	DT_ACTION_FULL,
	DT_ACTION_REINITIALIZE
} DtRefreshAction;

typedef enum DtRefreshTrigger
{
	DT_TRIGGER_CREATION,
	DT_TRIGGER_SCHEDULED,
	DT_TRIGGER_MANUAL
} DtRefreshTrigger;

/* What kept a scheduled refresh from starting when it was due. */
typedef enum DtDelay
{
	DT_DELAY_NONE,
	DT_DELAY_WORKER,
	DT_DELAY_PIPELINE,
	DT_DELAY_SETBACK
} DtDelay;

typedef struct DtHistoryEntry
{
	Oid relid;
	DtRefreshState state;
	int sqlerrcode;		 /* 0 for none */
	const char *message; /* may be NULL */
	DtRefreshAction action;
	const char *action_reason; /* may be NULL */
	DtRefreshTrigger trigger;
	Oid requested_by;			/* the consumer that asked, if any */
	TimestampTz data_timestamp; /* 0 if no snapshot was taken */
	TimestampTz start_time;
	TimestampTz end_time;
	int64 rows_inserted;
	int64 rows_deleted;
	int64 rows_ignored; /* changes to frozen rows; -1 if they were not looked for */
	NameData violated;	/* the expectation or constraint that it failed on, or empty */
	int64 rows_violating;
	Oid warehouse;		 /* as in DtWarehouse */
	int64 effective_lag; /* 0 has it looked up */
	DtDelay delay;
} DtHistoryEntry;

typedef struct DtHistoryRow
{
	DtHistoryEntry entry;		   /* of a run of like refreshes, the latest */
	int64 version;				   /* 0 until a transaction writes the row */
	int64 repeats;				   /* the length of the run, less one */
	TimestampTz completion_target; /* 0 for none */
	int64 missed_by;			   /* microseconds; the worst of the run */
} DtHistoryRow;

typedef struct DtLastRefresh
{
	const char *state;
	const char *state_code;
} DtLastRefresh;

extern const char *dt_history_state_name(DtRefreshState state);
extern const char *dt_history_action_name(DtRefreshAction action);
extern const char *dt_history_trigger_name(DtRefreshTrigger trigger);

/* A copy that can be kept in shared memory. */
extern DtHistoryEntry dt_history_without_texts(const DtHistoryEntry *entry);

#endif
