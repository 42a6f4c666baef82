/*
 * history.c
 *		The record of refreshes.
 *
 * Some rows first wait in shared memory (pending.c).  Whoever next writes a row
 * for the table writes those too, and notes the versions it gave them.  They
 * leave shared memory only once they are found committed under those versions,
 * so an abort neither loses nor repeats any.  The latest stay until every snapshot
 * sees them there, or a query that began just before the commit would miss them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/graph.h"
#include "catalog/privileges.h"
#include "history/activity.h"
#include "history/history.h"
#include "history/ledger.h"
#include "history/pending.h"
#include "history/vitals.h"

/* Bounds what a long transaction keeps in shared memory, for each table. */
#define MAX_ROWS_LINGERING 8

static int retention_seconds = 7 * SECS_PER_DAY;

void
dt_history_init(void)
{
	DefineCustomIntVariable("dynamic_table.history_retention",
							"Sets how long refreshes stay in the history.",
							"The last refresh of each dynamic table always stays.",
							&retention_seconds,
							7 * SECS_PER_DAY,
							0,
							PG_INT32_MAX,
							PGC_SUSET,
							GUC_UNIT_S,
							NULL,
							NULL,
							NULL);
}

TimestampTz
dt_history_cutoff(void)
{
	return GetCurrentTimestamp() - retention_seconds * USECS_PER_SEC;
}

static TimestampTz
present_data_timestamp(Oid relid)
{
	DtState *state = dt_state_load(relid);

	return state != NULL ? dt_activity_data_timestamp(state) : 0;
}

/* "previous" is the data timestamp that the table had before, or 0. */
static DtHistoryRow
make_row(const DtHistoryEntry *entry, TimestampTz previous)
{
	DtHistoryRow row = {.entry = *entry};

	if (previous != 0 && entry->effective_lag == 0)
		row.entry.effective_lag = dt_graph_effective_lag(entry->relid);
	if (previous == 0 || row.entry.effective_lag == 0)
		return row;

	row.completion_target = previous + row.entry.effective_lag;
	if (entry->state == DT_STATE_SUCCEEDED && entry->trigger == DT_TRIGGER_SCHEDULED)
		row.missed_by = Max(entry->end_time - row.completion_target, 0);
	return row;
}

/* Like make_row(), for a refresh that is over and counts towards the table's totals. */
static DtHistoryRow
conclude(const DtHistoryEntry *entry, TimestampTz previous)
{
	DtHistoryRow row = make_row(entry, previous);

	if (entry->state == DT_STATE_SUCCEEDED && entry->trigger == DT_TRIGGER_SCHEDULED)
		dt_vitals_note_scheduled(entry->relid, previous, entry->end_time, row.entry.effective_lag);
	else if (entry->state == DT_STATE_SUCCEEDED)
		dt_vitals_clear_failures(entry->relid);
	return row;
}

/* Finds out what became of pending rows that were written before.  Needs the refresh lock. */
static List *
check_pending(Oid relid)
{
	List *rows = dt_pending_rows(relid);
	ListCell *cell;

	foreach(cell, rows)
	{
		DtHistoryRow *row = lfirst(cell);
		DtLedgerRow stored = dt_ledger_fetch_written(row, NULL);
		bool is_old = list_length(rows) - foreach_current_index(cell) > MAX_ROWS_LINGERING;

		row->version = stored.version;
		if (stored.version != 0 && !TransactionIdIsCurrentTransactionId(stored.writer) &&
			(is_old || dt_ledger_is_seen_by_all(&stored)))
			row->version = DT_VERSION_SETTLED;
	}
	return rows;
}

/* Until VACUUM comes, a search for the oldest row walks over dead ones: so do it seldom. */
static bool
time_to_expire(TimestampTz last_write, TimestampTz now)
{
	int64 period = Min(retention_seconds * USECS_PER_SEC / 16, USECS_PER_MINUTE);

	return period == 0 || last_write / period != now / period;
}

/* Writes the table's pending rows, and then "newest" unless it is NULL. */
static void
write_rows(Oid relid, DtHistoryRow *newest)
{
	List *pending = check_pending(relid);
	DtLedgerRow last = dt_ledger_fetch(relid, 0, NULL);
	int64 version = last.version;
	int64 keep = PG_INT64_MAX;
	ListCell *cell;

	foreach(cell, pending)
	{
		DtHistoryRow *row = lfirst(cell);

		if (row->version == 0)
		{
			row->version = ++version;
			dt_ledger_insert(row, &last);
		}

		/* If it expired before it was found committed, it would be written again. */
		if (row->version != DT_VERSION_SETTLED)
			keep = Min(keep, row->version);
	}
	dt_pending_store_versions(relid, pending);

	if (newest != NULL)
	{
		newest->version = ++version;
		dt_ledger_insert(newest, &last);
		if (time_to_expire(last.end_time, newest->entry.end_time))
			dt_ledger_expire(relid, Min(keep, version), dt_history_cutoff());
	}
	CommandCounterIncrement();
}

void
dt_history_begin(const DtHistoryEntry *entry)
{
	dt_activity_begin(entry);
}

void
dt_history_record(const DtHistoryEntry *entry)
{
	DtHistoryRow row = conclude(entry, present_data_timestamp(entry->relid));

	write_rows(entry->relid, &row);
	dt_activity_end(entry->relid);
}

void
dt_history_record_unchanged(const DtHistoryEntry *entry)
{
	DtState *state = dt_state_load(entry->relid);
	DtHistoryRow row = conclude(entry, dt_activity_data_timestamp(state));

	Assert(entry->state == DT_STATE_SUCCEEDED);
	dt_pending_store_versions(entry->relid, check_pending(entry->relid));
	dt_pending_append(&row);
	dt_activity_set_unchanged(state, entry->data_timestamp);
	dt_activity_end(entry->relid);
}

void
dt_history_record_idle(const DtHistoryEntry *entry, TimestampTz previous)
{
	DtHistoryRow row = conclude(entry, previous);

	dt_pending_append(&row);
	dt_activity_extend_unchanged(entry->relid, entry->data_timestamp);
}

bool
dt_history_flush(Oid relid)
{
	List *pending = dt_pending_rows(relid);
	bool needed = false;
	ListCell *cell;

	/* A run without changes is no reason to write. */
	foreach(cell, pending)
		needed |= ((DtHistoryRow *) lfirst(cell))->entry.state != DT_STATE_SUCCEEDED;
	if (!needed)
		return true;

	if (!dt_state_lock(relid, false))
		return false;
	if (dt_state_load(relid) != NULL)
		write_rows(relid, NULL);
	else
		dt_activity_forget_at_commit(relid);
	return true;
}

/* The view conceals the same, but pg_read_all_data can call the function behind it. */
static void
conceal_error(DtHistoryEntry *entry)
{
	const char *error = entry->action_reason != NULL ? strstr(entry->action_reason, ": ") : NULL;

	if (error != NULL)
		entry->action_reason = pnstrdup(entry->action_reason, error - entry->action_reason);
	if (entry->state == DT_STATE_FAILED)
		entry->message = "";
}

static void
list_table(Oid relid, Tuplestorestate *store, TupleDesc descriptor)
{
	List *rows = dt_pending_rows(relid);
	int64 version = dt_ledger_fetch(relid, 0, GetActiveSnapshot()).version;
	DtHistoryEntry queued = {relid, DT_STATE_SCHEDULED, .trigger = DT_TRIGGER_SCHEDULED};
	DtProgress progress;
	DtHistoryRow unfinished;
	ListCell *cell;

	if (dt_activity_running(relid, &progress))
	{
		progress.entry.state = DT_STATE_EXECUTING;
		progress.entry.end_time = 0;
		unfinished = make_row(&progress.entry, present_data_timestamp(relid));
		rows = lappend(rows, &unfinished);
	}
	else if ((queued.start_time = dt_activity_queued(relid, &queued.warehouse)) != 0)
	{
		unfinished = make_row(&queued, present_data_timestamp(relid));
		rows = lappend(rows, &unfinished);
	}

	foreach(cell, rows)
	{
		DtHistoryRow *row = lfirst(cell);

		if (dt_ledger_fetch_written(row, GetActiveSnapshot()).version != 0)
			continue;
		row->version = ++version;
		if (!dt_privilege_held(relid, GetUserId(), DT_PRIVILEGE_OWNERSHIP))
			conceal_error(&row->entry);
		dt_ledger_put(row, store, descriptor);
	}
}

void
dt_history_list_recent(Tuplestorestate *store, TupleDesc columns)
{
	List *relids = dt_activity_tables();
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "recent history", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;
	ListCell *cell;

	/* These come second: a refresh that ends has its row pending before it stops running. */
	relids = list_concat(relids, dt_pending_tables());
	list_sort(relids, list_oid_cmp);
	list_deduplicate_oid(relids);

	caller = MemoryContextSwitchTo(scratch);
	foreach(cell, relids)
	{
		CHECK_FOR_INTERRUPTS();
		list_table(lfirst_oid(cell), store, columns);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

int64
dt_history_last_duration(Oid relid)
{
	DtLedgerRow last = dt_ledger_fetch(relid, 0, NULL);

	return last.succeeded ? Max(last.end_time - last.start_time, 0) : 0;
}

DtLastRefresh
dt_history_last_refresh(Oid relid)
{
	List *pending = dt_pending_rows(relid);

	/* A row that no transaction has written yet is newer than any that one has. */
	for (int i = list_length(pending) - 1; i >= 0; i--)
	{
		DtHistoryRow *row = list_nth(pending, i);

		if (row->entry.state != DT_STATE_SKIPPED && dt_ledger_fetch_written(row, NULL).version == 0)
			return dt_ledger_outcome(row);
	}
	return dt_ledger_last_outcome(relid);
}

void
dt_history_forget(Oid relid)
{
	dt_ledger_forget(relid);
	dt_activity_forget_at_commit(relid);
	CommandCounterIncrement();
}
