/*
 * pending.h
 *		History rows that no transaction has committed yet, in shared memory.
 */
#ifndef DT_HISTORY_PENDING_H
#define DT_HISTORY_PENDING_H

#include "nodes/pg_list.h"

#include "history/entry.h"

/* As the version of a pending row: it is committed, and can go. */
#define DT_VERSION_SETTLED (-1)

/* Adds a pending row, or extends a run of NO_DATA or of SKIPPED.  Needs no lock. */
extern void dt_pending_append(const DtHistoryRow *row);

/* Copies of the pending rows, oldest first. */
extern List *dt_pending_rows(Oid relid);

/* Stores the versions of rows from dt_pending_rows().  Hold the refresh lock across both. */
extern void dt_pending_store_versions(Oid relid, List *rows);

/* Sets whether a recorder is on its way for the table, and returns whether one was. */
extern bool dt_pending_exchange_recorder(Oid relid, bool expected);

/* The tables of this database that have some. */
extern List *dt_pending_tables(void);

/* Attaching can fail, so do it before a callback needs the rows. */
extern void dt_pending_attach(void);

extern void dt_pending_forget(Oid relid);
extern void dt_pending_forget_database(Oid dbid);

#endif
