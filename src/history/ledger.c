/*
 * ledger.c
 *		The table that holds the history of refreshes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/indexing.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "base/catalog.h"
#include "history/alert.h"
#include "history/ledger.h"

/* Bounds the work of one refresh after the retention was shortened. */
#define MAX_ROWS_EXPIRED 50000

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

typedef struct HistoryScan
{
	Relation rel;
	Relation index;
	SysScanDesc scan;
} HistoryScan;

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

static DtLedgerRow
next_row(HistoryScan *history, ScanDirection direction)
{
	HeapTuple tuple = systable_getnext_ordered(history->scan, direction);
	DtLedgerRow row = {0};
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

DtLedgerRow
dt_ledger_fetch(Oid relid, int64 version, Snapshot snapshot)
{
	HistoryScan history = begin_scan(relid, version, snapshot);
	DtLedgerRow row = next_row(&history, BackwardScanDirection);

	end_scan(&history);
	return row;
}

/* After an abort, the version of a pending row may belong to another. */
DtLedgerRow
dt_ledger_fetch_written(const DtHistoryRow *row, Snapshot snapshot)
{
	if (row->version != 0)
	{
		DtLedgerRow stored = dt_ledger_fetch(row->entry.relid, row->version, snapshot);

		if (stored.start_time == row->entry.start_time)
			return stored;
	}
	return (DtLedgerRow){0};
}

bool
dt_ledger_is_seen_by_all(const DtLedgerRow *row)
{
	Relation rel = table_open(dt_catalog_relid("history"), AccessShareLock);
	TransactionId horizon = GetOldestNonRemovableTransactionId(rel);

	table_close(rel, AccessShareLock);
	return TransactionIdPrecedes(row->writer, horizon);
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
	set_text(&columns, HISTORY_STATE, dt_history_state_name(entry->state));
	set_text(&columns, HISTORY_STATE_CODE, code != 0 ? unpack_sql_state(code) : NULL);
	set_text(&columns, HISTORY_STATE_MESSAGE, message);
	set_text(&columns, HISTORY_ACTION, dt_history_action_name(entry->action));
	set_text(&columns, HISTORY_ACTION_REASON, reason);
	set_text(&columns, HISTORY_TRIGGER, dt_history_trigger_name(entry->trigger));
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
void
dt_ledger_insert(const DtHistoryRow *row, const DtLedgerRow *last)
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

void
dt_ledger_expire(Oid relid, int64 keep, TimestampTz cutoff)
{
	HistoryScan history = begin_scan(relid, 0, NULL);

	for (int i = 0; i < MAX_ROWS_EXPIRED; i++)
	{
		DtLedgerRow row = next_row(&history, ForwardScanDirection);

		if (row.version == 0 || row.version >= keep || row.end_time > cutoff)
			break;
		CatalogTupleDelete(history.rel, &row.tid);
	}
	end_scan(&history);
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
dt_ledger_outcome(const DtHistoryRow *row)
{
	Columns columns = form_columns(row);

	return outcome_of(&columns);
}

DtLastRefresh
dt_ledger_last_outcome(Oid relid)
{
	HistoryScan history = begin_scan(relid, 0, NULL);
	DtLastRefresh last = {0};
	HeapTuple tuple;
	Columns columns;

	while (last.state == NULL &&
		   HeapTupleIsValid(tuple = systable_getnext_ordered(history.scan, BackwardScanDirection)))
	{
		heap_deform_tuple(tuple, RelationGetDescr(history.rel), columns.values, columns.nulls);
		last = outcome_of(&columns);
		if (strcmp(last.state, dt_history_state_name(DT_STATE_SKIPPED)) == 0)
			last = (DtLastRefresh){0};
	}
	end_scan(&history);
	return last;
}

void
dt_ledger_put(const DtHistoryRow *row, Tuplestorestate *store, TupleDesc descriptor)
{
	Columns columns = form_columns(row);

	tuplestore_putvalues(store, descriptor, columns.values, columns.nulls);
}

void
dt_ledger_forget(Oid relid)
{
	dt_catalog_delete_all("history", relid);
}
