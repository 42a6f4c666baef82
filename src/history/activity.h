/*
 * activity.h
 *		What shared memory knows of each dynamic table.
 *
 * That is the refresh now running or waiting, and the time through which nothing changed.
 */
#ifndef DT_HISTORY_ACTIVITY_H
#define DT_HISTORY_ACTIVITY_H

#include "catalog/state.h"
#include "history/entry.h"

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

/* The tables of this database about which something is known. */
extern List *dt_activity_tables(void);

/* These take the pending rows and the running totals too. */
extern void dt_activity_forget_at_commit(Oid relid);
extern void dt_activity_forget_database(Oid dbid);

#endif
