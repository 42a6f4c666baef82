/*
 * history.c
 *		The record of refreshes.
 *
 * Some rows first wait in shared memory (activity.c).  Whoever next writes a row
 * for the table writes those too, and notes the versions it gave them.  They
 * leave shared memory only once they are found committed under those versions,
 * so an abort neither loses nor repeats any.  The latest stay until every snapshot
 * sees them there, or a query that began just before the commit would miss them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/access.h"
#include "base/vitals.h"
#include "catalog/graph.h"
#include "history/activity.h"
#include "history/alert.h"
#include "history/history.h"

/* Bounds the work of one refresh after the retention was shortened. */
#define MAX_ROWS_EXPIRED 50000

/* Bounds what a long transaction keeps in shared memory, for each table. */
#define MAX_ROWS_LINGERING 8

enum
{
	HISTORY_RELID,
	HISTORY_VERSION,
	HISTORY_STATE,
	HISTORY_STATE_CODE,
	HISTORY_STATE_MESSAGE,
	HISTORY_ACTION,
	HISTORY_ACTION_REASON,
	HISTORY_TRIGGER,
	HISTORY_REQUESTED_BY,
	HISTORY_DATA_TIMESTAMP,
	HISTORY_START_TIME,
	HISTORY_END_TIME,
	HISTORY_COMPLETION_TARGET,
	HISTORY_ROWS_INSERTED,
	HISTORY_ROWS_DELETED,
	HISTORY_ROWS_IGNORED,
	HISTORY_VIOLATED,
	HISTORY_ROWS_VIOLATING,
	HISTORY_NCOLUMNS
};

typedef struct Columns
{
	Datum values[HISTORY_NCOLUMNS];
	bool nulls[HISTORY_NCOLUMNS];
} Columns;

/* What we need to know of a row in the table. */
typedef struct StoredRow
{
	int64 version; /* 0 if there is no such row */
	TimestampTz start_time;
	TimestampTz end_time;
	bool succeeded;
	bool late;
	TransactionId writer;
	ItemPointerData tid;
} StoredRow;

typedef struct HistoryScan
{
	Relation rel;
	Relation index;
	SysScanDesc scan;
} HistoryScan;

static const char *const state_names[] = {
	[DT_STATE_EXECUTING] = "EXECUTING",
	[DT_STATE_SUCCEEDED] = "SUCCEEDED",
	[DT_STATE_FAILED] = "FAILED",
	[DT_STATE_CANCELLED] = "CANCELLED",
	[DT_STATE_SKIPPED] = "SKIPPED",
	[DT_STATE_UPSTREAM_FAILED] = "UPSTREAM_FAILED",
	[DT_STATE_SCHEDULED] = "SCHEDULED",
};

static const char *const action_names[] = {
	[DT_ACTION_NONE] = NULL,
	[DT_ACTION_NO_DATA] = "NO_DATA",
	[DT_ACTION_INCREMENTAL] = "INCREMENTAL",
	[DT_ACTION_FULL] = "FULL",
	[DT_ACTION_REINITIALIZE] = "REINITIALIZE",
};

static const char *const trigger_names[] = {
	[DT_TRIGGER_CREATION] = "CREATION",
	[DT_TRIGGER_SCHEDULED] = "SCHEDULED",
	[DT_TRIGGER_MANUAL] = "MANUAL",
};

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

const char *
dt_history_action_name(DtRefreshAction action)
{
	return action_names[action];
}

const char *
dt_history_trigger_name(DtRefreshTrigger trigger)
{
	return trigger_names[trigger];
}

TimestampTz
dt_history_cutoff(void)
{
	return GetCurrentTimestamp() - retention_seconds * USECS_PER_SEC;
}

/* Scans one version of a table, or with 0 all.  A NULL snapshot sees the latest rows. */
static HistoryScan
begin_scan(Oid relid, int64 version, Snapshot snapshot)
{
	HistoryScan history;
	ScanKeyData keys[2];

	ScanKeyInit(&keys[0],
				HISTORY_RELID + 1,
				BTEqualStrategyNumber,
				F_OIDEQ,
				ObjectIdGetDatum(relid));
	ScanKeyInit(&keys[1],
				HISTORY_VERSION + 1,
				BTEqualStrategyNumber,
				F_INT8EQ,
				Int64GetDatum(version));
	history.rel = table_open(dt_catalog_relid("history"), AccessShareLock);
	history.index = index_open(dt_catalog_relid("history_pkey"), AccessShareLock);
	history.scan = systable_beginscan_ordered(history.rel,
											  history.index,
											  snapshot,
											  version != 0 ? 2 : 1,
											  keys);
	return history;
}

static StoredRow
next_row(HistoryScan *history, ScanDirection direction)
{
	HeapTuple tuple = systable_getnext_ordered(history->scan, direction);
	StoredRow row = {0};
	Columns columns;

	if (!HeapTupleIsValid(tuple))
		return row;
	heap_deform_tuple(tuple, RelationGetDescr(history->rel), columns.values, columns.nulls);
	row.version = DatumGetInt64(columns.values[HISTORY_VERSION]);
	row.start_time = DatumGetTimestampTz(columns.values[HISTORY_START_TIME]);
	row.end_time = columns.nulls[HISTORY_END_TIME] ?
					   row.start_time :
					   DatumGetTimestampTz(columns.values[HISTORY_END_TIME]);
	row.succeeded = !columns.nulls[HISTORY_ROWS_INSERTED];
	row.late = row.succeeded && !columns.nulls[HISTORY_STATE_CODE];
	row.writer = HeapTupleHeaderGetXmin(tuple->t_data);
	row.tid = tuple->t_self;
	return row;
}

static void
end_scan(HistoryScan *history)
{
	systable_endscan_ordered(history->scan);
	index_close(history->index, AccessShareLock);
	table_close(history->rel, AccessShareLock);
}

/* One version of a table, or with 0 its last. */
static StoredRow
fetch_row(Oid relid, int64 version, Snapshot snapshot)
{
	HistoryScan history = begin_scan(relid, version, snapshot);
	StoredRow row = next_row(&history, BackwardScanDirection);

	end_scan(&history);
	return row;
}

/* Finds a pending row in the table.  After an abort, its version may belong to another. */
static StoredRow
fetch_written(const DtHistoryRow *row, Snapshot snapshot)
{
	if (row->version != 0)
	{
		StoredRow stored = fetch_row(row->entry.relid, row->version, snapshot);

		if (stored.start_time == row->entry.start_time)
			return stored;
	}
	return (StoredRow){0};
}

static void
set_column(Columns *columns, int column, Datum value, bool present)
{
	columns->values[column] = value;
	columns->nulls[column] = !present;
}

static void
set_text(Columns *columns, int column, const char *text)
{
	set_column(columns, column, text != NULL ? CStringGetTextDatum(text) : 0, text != NULL);
}

static void
set_time(Columns *columns, int column, TimestampTz time)
{
	set_column(columns, column, TimestampTzGetDatum(time), time != 0);
}

static const char *
explain_miss(const DtHistoryRow *row)
{
	const DtHistoryEntry *entry = &row->entry;

	switch (entry->delay)
	{
		case DT_DELAY_WORKER:
			return "it had to wait for a worker of its warehouse";
		case DT_DELAY_PIPELINE:
			return "it had to wait for another refresh in its pipeline";
		case DT_DELAY_SETBACK:
			return "earlier attempts did not succeed";
		case DT_DELAY_NONE:
			break;
	}
	if (row->repeats > 0 || entry->data_timestamp > row->completion_target)
		return "it was not started in time";
	return psprintf("the refresh took %.3f ms, with those upstream",
					(entry->end_time - entry->data_timestamp) / 1000.0);
}

static Columns
form_columns(const DtHistoryRow *row)
{
	const DtHistoryEntry *entry = &row->entry;
	bool succeeded = entry->state == DT_STATE_SUCCEEDED;
	bool violated = entry->state == DT_STATE_FAILED && NameStr(entry->violated)[0] != '\0';
	int code = entry->sqlerrcode;
	const char *message = entry->message;
	const char *reason = entry->action_reason;
	Columns columns;

	if (row->missed_by > 0 && message == NULL)
	{
		code = ERRCODE_WARNING;
		message = psprintf("missed the target lag by %.3f ms: %s",
						   row->missed_by / 1000.0,
						   explain_miss(row));
	}
	if (row->repeats > 0)
		reason = psprintf(succeeded ? "%lld refreshes in a row found no change" :
									  "%lld refreshes in a row were skipped",
						  (long long) row->repeats + 1);

	set_column(&columns, HISTORY_RELID, ObjectIdGetDatum(entry->relid), true);
	set_column(&columns, HISTORY_VERSION, Int64GetDatum(row->version), true);
	set_text(&columns, HISTORY_STATE, state_names[entry->state]);
	set_text(&columns, HISTORY_STATE_CODE, code != 0 ? unpack_sql_state(code) : NULL);
	set_text(&columns, HISTORY_STATE_MESSAGE, message);
	set_text(&columns, HISTORY_ACTION, action_names[entry->action]);
	set_text(&columns, HISTORY_ACTION_REASON, reason);
	set_text(&columns, HISTORY_TRIGGER, trigger_names[entry->trigger]);
	set_column(&columns,
			   HISTORY_REQUESTED_BY,
			   ObjectIdGetDatum(entry->requested_by),
			   OidIsValid(entry->requested_by));
	set_time(&columns, HISTORY_DATA_TIMESTAMP, entry->data_timestamp);
	set_column(&columns, HISTORY_START_TIME, TimestampTzGetDatum(entry->start_time), true);
	set_time(&columns, HISTORY_END_TIME, entry->end_time);
	set_time(&columns, HISTORY_COMPLETION_TARGET, row->completion_target);
	set_column(&columns, HISTORY_ROWS_INSERTED, Int64GetDatum(entry->rows_inserted), succeeded);
	set_column(&columns, HISTORY_ROWS_DELETED, Int64GetDatum(entry->rows_deleted), succeeded);
	set_column(&columns,
			   HISTORY_ROWS_IGNORED,
			   Int64GetDatum(entry->rows_ignored),
			   succeeded && entry->rows_ignored >= 0);
	set_column(&columns, HISTORY_VIOLATED, NameGetDatum(&entry->violated), violated);
	set_column(&columns, HISTORY_ROWS_VIOLATING, Int64GetDatum(entry->rows_violating), violated);
	return columns;
}

/* A table that stays late is announced once. */
static void
insert_row(const DtHistoryRow *row, const StoredRow *last)
{
	Columns columns = form_columns(row);

	dt_catalog_insert("history", columns.values, columns.nulls);
	if ((row->entry.state == DT_STATE_FAILED || row->entry.state == DT_STATE_CANCELLED) &&
		row->entry.sqlerrcode != 0)
		dt_alert("failure", row->entry.relid, row->entry.sqlerrcode);
	else if (row->missed_by > 0 && !last->late)
		dt_alert("missed_lag", row->entry.relid, 0);
	if (!columns.nulls[HISTORY_VIOLATED])
		dt_alert_violation(row->entry.relid,
						   NameStr(row->entry.violated),
						   row->entry.rows_violating);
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

static bool
is_seen_by_all(const StoredRow *row)
{
	Relation rel = table_open(dt_catalog_relid("history"), AccessShareLock);
	TransactionId horizon = GetOldestNonRemovableTransactionId(rel);

	table_close(rel, AccessShareLock);
	return TransactionIdPrecedes(row->writer, horizon);
}

/* Finds out what became of pending rows that were written before.  Needs the refresh lock. */
static List *
check_pending(Oid relid)
{
	List *rows = dt_activity_pending(relid);
	ListCell *cell;

	foreach(cell, rows)
	{
		DtHistoryRow *row = lfirst(cell);
		StoredRow stored = fetch_written(row, NULL);
		bool is_old = list_length(rows) - foreach_current_index(cell) > MAX_ROWS_LINGERING;

		row->version = stored.version;
		if (stored.version != 0 && !TransactionIdIsCurrentTransactionId(stored.writer) &&
			(is_old || is_seen_by_all(&stored)))
			row->version = DT_VERSION_SETTLED;
	}
	return rows;
}

/* Deletes a table's old rows below the version "keep". */
static void
expire_rows(Oid relid, int64 keep, TimestampTz cutoff)
{
	HistoryScan history = begin_scan(relid, 0, NULL);

	for (int i = 0; i < MAX_ROWS_EXPIRED; i++)
	{
		StoredRow row = next_row(&history, ForwardScanDirection);

		if (row.version == 0 || row.version >= keep || row.end_time > cutoff)
			break;
		CatalogTupleDelete(history.rel, &row.tid);
	}
	end_scan(&history);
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
	StoredRow last = fetch_row(relid, 0, NULL);
	int64 version = last.version;
	int64 keep = PG_INT64_MAX;
	ListCell *cell;

	foreach(cell, pending)
	{
		DtHistoryRow *row = lfirst(cell);

		if (row->version == 0)
		{
			row->version = ++version;
			insert_row(row, &last);
		}

		/* If it expired before it was found committed, it would be written again. */
		if (row->version != DT_VERSION_SETTLED)
			keep = Min(keep, row->version);
	}
	dt_activity_store_versions(relid, pending);

	if (newest != NULL)
	{
		newest->version = ++version;
		insert_row(newest, &last);
		if (time_to_expire(last.end_time, newest->entry.end_time))
			expire_rows(relid, Min(keep, version), dt_history_cutoff());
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
	dt_activity_store_versions(entry->relid, check_pending(entry->relid));
	dt_activity_append(&row);
	dt_activity_set_unchanged(state, entry->data_timestamp);
	dt_activity_end(entry->relid);
}

void
dt_history_record_idle(const DtHistoryEntry *entry, TimestampTz previous)
{
	DtHistoryRow row = conclude(entry, previous);

	dt_activity_append(&row);
	dt_activity_extend_unchanged(entry->relid, entry->data_timestamp);
}

bool
dt_history_flush(Oid relid)
{
	List *pending = dt_activity_pending(relid);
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

static void
list_table(Oid relid, Tuplestorestate *store, TupleDesc descriptor)
{
	List *rows = dt_activity_pending(relid);
	int64 version = fetch_row(relid, 0, GetActiveSnapshot()).version;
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
		Columns columns;

		if (fetch_written(row, GetActiveSnapshot()).version != 0)
			continue;
		row->version = ++version;
		columns = form_columns(row);
		tuplestore_putvalues(store, descriptor, columns.values, columns.nulls);
	}
}

void
dt_history_list_recent(Tuplestorestate *store, TupleDesc columns)
{
	List *relids = dt_activity_tables();
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "recent history", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	ListCell *cell;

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
	StoredRow last = fetch_row(relid, 0, NULL);

	return last.succeeded ? Max(last.end_time - last.start_time, 0) : 0;
}

static DtLastRefresh
outcome_of(const Columns *columns)
{
	return (DtLastRefresh){TextDatumGetCString(columns->values[HISTORY_STATE]),
						   columns->nulls[HISTORY_STATE_CODE] ?
							   NULL :
							   TextDatumGetCString(columns->values[HISTORY_STATE_CODE])};
}

DtLastRefresh
dt_history_last_refresh(Oid relid)
{
	List *pending = dt_activity_pending(relid);
	DtLastRefresh last = {0};
	HistoryScan history;
	HeapTuple tuple;
	Columns columns;

	/* A row that no transaction has written yet is newer than any that one has. */
	for (int i = list_length(pending) - 1; i >= 0; i--)
	{
		DtHistoryRow *row = list_nth(pending, i);

		if (row->entry.state == DT_STATE_SKIPPED || fetch_written(row, NULL).version != 0)
			continue;
		columns = form_columns(row);
		return outcome_of(&columns);
	}

	history = begin_scan(relid, 0, NULL);
	while (last.state == NULL &&
		   HeapTupleIsValid(tuple = systable_getnext_ordered(history.scan, BackwardScanDirection)))
	{
		heap_deform_tuple(tuple, RelationGetDescr(history.rel), columns.values, columns.nulls);
		last = outcome_of(&columns);
		if (strcmp(last.state, state_names[DT_STATE_SKIPPED]) == 0)
			last = (DtLastRefresh){0};
	}
	end_scan(&history);
	return last;
}

void
dt_history_forget(Oid relid)
{
	dt_catalog_delete_all("history", relid);
	dt_activity_forget_at_commit(relid);
	CommandCounterIncrement();
}
