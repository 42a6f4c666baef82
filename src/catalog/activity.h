/*
 * activity.h
 *		What shared memory knows of each dynamic table.
 *
 * That is the refresh now running, the time through which nothing changed, and
 * the history rows that no transaction has committed yet.
 */
#ifndef DT_CATALOG_ACTIVITY_H
#define DT_CATALOG_ACTIVITY_H

#include "catalog/history.h"
#include "catalog/state.h"

/* As the version of a pending row: it is committed, and can go. */
#define DT_VERSION_SETTLED (-1)

typedef struct DtHistoryRow
{
	DtHistoryEntry entry;		   /* of a run of like refreshes, the latest */
	int64 version;				   /* 0 until a transaction writes the row */
	int64 repeats;				   /* the length of the run, less one */
	TimestampTz completion_target; /* 0 for none */
	int64 missed_by;			   /* microseconds; the worst of the run */
} DtHistoryRow;

/* See dt_history_begin().  A refresh whose process is terminated leaves a CANCELLED row. */
extern void dt_activity_begin(const DtHistoryEntry *entry);
extern void dt_activity_end(Oid relid);
extern bool dt_activity_running(Oid relid, DtHistoryEntry *entry);

/* Notes that the rows which "state" describes were still right at "through". */
extern void dt_activity_set_unchanged(const DtState *state, TimestampTz through);

/* The state's data timestamp, or a later time through which nothing changed. */
extern TimestampTz dt_activity_data_timestamp(const DtState *state);

/* Adds a pending row, or extends a run of NO_DATA or of SKIPPED.  Needs no lock. */
extern void dt_activity_append(const DtHistoryRow *row);

/* Copies of the pending rows, oldest first. */
extern List *dt_activity_pending(Oid relid);

/* Stores the versions of rows from dt_activity_pending().  Hold the refresh lock across both. */
extern void dt_activity_store_versions(Oid relid, List *rows);

/* Sets whether a recorder is on its way for the table, and returns whether one was. */
extern bool dt_activity_exchange_recorder(Oid relid, bool expected);

/* The tables of this database about which something is known. */
extern List *dt_activity_tables(void);

extern void dt_activity_forget_at_commit(Oid relid);
extern void dt_activity_forget_database(Oid dbid);

#endif
