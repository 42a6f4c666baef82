/*
 * refresh.h
 *		Bring dynamic tables up to date.
 *
 * Nothing here checks the caller's privileges: the work is done as each
 * table's owner.
 */
#ifndef DT_REFRESH_REFRESH_H
#define DT_REFRESH_REFRESH_H

#include "nodes/pg_list.h"

#include "compiler/tree/plan.h"
#include "refresh/outcome.h"
#include "refresh/rows/rows.h"
#include "refresh/watch.h"

/* A table in a scheduled refresh, with what its history row needs. */
typedef struct DtRequest
{
	Oid relid;
	Oid requested_by;
	int64 effective_lag;
	DtDelay delay;
} DtRequest;

typedef struct DtOutcome
{
	DtHistoryEntry *entry;
	DtWatch *watch; /* if it found no change, and none can come unnoticed */
} DtOutcome;

/*
 * Compiles a definition that was just stored or replaced, with its binding.
 * Refuses a query that its refresh mode does not allow, and a cycle;
 * says so if AUTO means FULL.  Stores the table's state and inputs,
 * but leaves its rows to the next refresh.  Returns the plan.
 */
extern DtPlan *dt_refresh_define(Oid relid);

/*
 * Refreshes the tables, and first those upstream of them, on one snapshot and
 * in the current transaction.  "force_full" applies to the named tables only.
 * Returns a DtHistoryEntry for each table, upstream first, already recorded.
 */
extern List *dt_refresh_run(List *relids, DtRefreshTrigger trigger, bool force_full);

/*
 * Likewise for a scheduled refresh, given DtRequests.  Returns DtOutcomes, and
 * calls "started" once it has its snapshot.
 *
 * It does not raise a table's error: it returns the table as FAILED, CANCELLED
 * or SKIPPED (a lock was not to be had), and its consumers as UPSTREAM_FAILED or
 * SKIPPED.  It reads a table whose scheduler is disabled as it stands.
 *
 * With "inherit", if all else that the tables read is dynamic tables with one
 * data timestamp, they take that on and leave those alone.
 */
extern List *dt_refresh_run_scheduled(List *requests, bool inherit, void (*started)(void *arg),
									  void *arg);

/*
 * Adds or repairs the capture that a table needs.  Committing this before a
 * long refresh releases the locks that writers wait for.
 */
extern void dt_refresh_prepare_capture(Oid relid);

/* Removes all derived state of a table that was dropped or is no longer dynamic. */
extern void dt_refresh_forget(Oid relid);

/*
 * After pg_upgrade or ALTER EXTENSION UPDATE, binds every table, suspended ones too, and has
 * its next refresh rebuild it.  For a worker, outside a transaction.
 */
extern void dt_refresh_upgrade_all(void);

/* The number of rows by which the table differs from its query now. */
extern int64 dt_refresh_verify(Oid relid);

/* See dt_expectations_find_dropped(). */
extern void dt_refresh_find_dropped(Oid relid, DtSink sink);

extern char *dt_refresh_explain(Oid relid);

#endif
