/*
 * activity.h
 *		What shared memory knows of each dynamic table.
 *
 * That is the refresh now running or waiting, the time through which nothing changed, and
 * the history rows that no transaction has committed yet.
 */
#ifndef DT_HISTORY_ACTIVITY_H
#define DT_HISTORY_ACTIVITY_H

#include "catalog/state.h"
#include "history/history.h"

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

typedef enum DtPhase
{
	DT_PHASE_FINDING_CHANGES,
	DT_PHASE_COMPUTING_CHANGES,
	DT_PHASE_APPLYING_CHANGES,
	DT_PHASE_RECOMPUTING,
	DT_PHASE_FINISHING
} DtPhase;

typedef struct DtProgress
{
	int pid;
	DtHistoryEntry entry;
	DtPhase phase;
	int64 rows; /* that its queries have returned so far */
} DtProgress;

/*
 * The present time, and one that no other call returns.  Tables with one data
 * timestamp therefore reflect one snapshot.
 */
extern TimestampTz dt_activity_instant(void);

/* See dt_history_begin().  A refresh whose process is terminated leaves a CANCELLED row. */
extern void dt_activity_begin(const DtHistoryEntry *entry);
extern void dt_activity_end(Oid relid);
extern bool dt_activity_running(Oid relid, DtProgress *progress);

/* These report on this process's running refresh, if it has one. */
extern void dt_activity_enter_phase(DtPhase phase, DtRefreshAction action);
extern void dt_activity_count_row(void);

/* Since when a table that is due has been waiting for its turn; 0 if it is not. */
extern void dt_activity_set_queued(Oid relid, TimestampTz since, Oid warehouse);
extern TimestampTz dt_activity_queued(Oid relid, Oid *warehouse);

/* Notes that the rows which "state" describes were still right at "through". */
extern void dt_activity_set_unchanged(const DtState *state, TimestampTz through);

/* Moves that time on, for the same state. */
extern void dt_activity_extend_unchanged(Oid relid, TimestampTz through);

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
