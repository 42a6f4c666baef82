/*
 * listing.h
 *		Read the history, from its table and from shared memory together.
 */
#ifndef DT_HISTORY_LISTING_H
#define DT_HISTORY_LISTING_H

#include "nodes/pg_list.h"
#include "utils/tuplestore.h"

#include "history/history.h"

typedef struct DtLastRefresh
{
	const char *state;
	const char *state_code;
} DtLastRefresh;

/* A part of a history row, as it is read back. */
typedef struct DtPastRefresh
{
	DtRefreshState state;
	DtRefreshAction action;
	DtRefreshTrigger trigger;
	int sqlerrcode;			   /* 0 for none */
	const char *message;	   /* NULL unless it failed; it can quote rows */
	const char *action_reason; /* may be NULL; what follows a colon can quote rows */
	TimestampTz data_timestamp;
	TimestampTz end_time;
	int64 missed_by; /* microseconds; 0 unless a scheduled refresh succeeded late */
} DtPastRefresh;

/* An action's reason as all but the table's owner may see it. */
extern const char *dt_history_without_error(const char *reason);

/* Adds the history rows that the active snapshot does not find in the table. */
extern void dt_history_list_recent(Tuplestorestate *store, TupleDesc columns);

/* How long the last recorded refresh took, in microseconds; 0 unless it succeeded. */
extern int64 dt_history_last_duration(Oid relid);

/* The table's last refresh that ended and was not skipped.  Both are NULL if there is none. */
extern DtLastRefresh dt_history_last_refresh(Oid relid);

/* The table's last rows as DtPastRefreshes, the newest first.  Checks no privilege. */
extern List *dt_history_latest(Oid relid, int limit);

#endif
