/*
 * table.c
 *		The history's table: what its rows hold, and how they are found.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/catalog.h"
#include "base/relation.h"
#include "catalog/graph.h"
#include "history/table.h"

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

const char *
dt_history_state_name(DtRefreshState state)
{
	return state_names[state];
}

/* A refresh's deadline */

/* Effective lags that manual refreshes have looked up, by OID modulo the size. */
static struct
{
	Oid relid;
	int64 lag;
	uint64 generation;
} lag_cache[64];
static uint64 lag_generation;

/* Whatever changes a definition, its inputs or its existence invalidates the table. */
static void
on_relation_change(Oid relid)
{
	lag_generation++;
}

static void
on_warehouse_change(Datum arg, int cache, uint32 hash)
{
	lag_generation++;
}

/* Cached, since it takes a walk over all that is downstream of the table, and upstream of that. */
static int64
effective_lag(Oid relid)
{
	uint64 generation;
	int i = (int) (relid % lengthof(lag_cache));

	if (lag_generation == 0)
	{
		dt_relation_listen(on_relation_change);
		CacheRegisterSyscacheCallback(FOREIGNSERVEROID, on_warehouse_change, 0);
		lag_generation = 1;
	}

	/* Read first, since the walk may itself accept invalidations. */
	generation = lag_generation;
	if (lag_cache[i].relid != relid || lag_cache[i].generation != generation)
	{
		lag_cache[i].lag = dt_graph_effective_lag(relid);
		lag_cache[i].relid = relid;
		lag_cache[i].generation = generation;
	}
	return lag_cache[i].lag;
}

DtHistoryRow
dt_history_make_row(const DtHistoryEntry *entry)
{
	DtHistoryRow row = {.entry = *entry};
	DtState *state;

	if (entry->effective_lag == 0)
		row.entry.effective_lag = effective_lag(entry->relid);
	if (row.entry.effective_lag == 0)
		return row;
	if (entry->previous_timestamp == 0 && (state = dt_state_load(entry->relid)) != NULL)
		row.entry.previous_timestamp = dt_activity_data_timestamp(state);
	if (row.entry.previous_timestamp == 0)
		return row;

	row.completion_target = row.entry.previous_timestamp + row.entry.effective_lag;
	if (entry->state == DT_STATE_SUCCEEDED && entry->trigger == DT_TRIGGER_SCHEDULED)
		row.missed_by = Max(entry->end_time - row.completion_target, 0);
	return row;
}

/* A row as the table holds it */

static void
set_column(DtHistoryColumns *columns, int column, Datum value, bool present)
{
	columns->values[column] = value;
	columns->nulls[column] = !present;
}

static void
set_text(DtHistoryColumns *columns, int column, const char *text)
{
	set_column(columns, column, text != NULL ? CStringGetTextDatum(text) : 0, text != NULL);
}

static void
set_time(DtHistoryColumns *columns, int column, TimestampTz time)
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
		case DT_DELAY_TURN:
			return "it had to wait for a background worker, which all databases share";
		case DT_DELAY_PIPELINE:
			return "it had to wait for another refresh in its pipeline";
		case DT_DELAY_RETRY:
			return "earlier attempts did not succeed";
		case DT_DELAY_NONE:
			break;
	}
	if (row->repeats > 0 || entry->data_timestamp > row->completion_target)
		return "it was not started in time";
	return psprintf("the refresh took %.3f ms, with those upstream",
					(entry->end_time - entry->data_timestamp) / 1000.0);
}

DtHistoryColumns
dt_history_form(const DtHistoryRow *row)
{
	const DtHistoryEntry *entry = &row->entry;
	bool succeeded = entry->state == DT_STATE_SUCCEEDED;
	bool violated = entry->state == DT_STATE_FAILED && NameStr(entry->violated)[0] != '\0';
	int code = entry->sqlerrcode;
	const char *message = entry->message;
	const char *reason = entry->action_reason;
	DtHistoryColumns columns;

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
	set_column(&columns,
			   HISTORY_ROWS_READ,
			   Int64GetDatum(entry->rows_read),
			   succeeded && entry->rows_read >= 0);
	return columns;
}

DtStoredRow
dt_history_summarize(const DtHistoryColumns *columns)
{
	DtStoredRow row = {DatumGetInt64(columns->values[HISTORY_VERSION]),
					   DatumGetTimestampTz(columns->values[HISTORY_START_TIME])};

	row.end_time = columns->nulls[HISTORY_END_TIME] ?
					   row.start_time :
					   DatumGetTimestampTz(columns->values[HISTORY_END_TIME]);
	row.succeeded = !columns->nulls[HISTORY_ROWS_INSERTED];
	row.late = row.succeeded && !columns->nulls[HISTORY_STATE_CODE];
	return row;
}

static char *
get_text(const DtHistoryColumns *columns, int column)
{
	return columns->nulls[column] ? NULL : TextDatumGetCString(columns->values[column]);
}

static TimestampTz
get_time(const DtHistoryColumns *columns, int column)
{
	return columns->nulls[column] ? 0 : DatumGetTimestampTz(columns->values[column]);
}

/* The position of the column's value among the names, or 0. */
static int
get_choice(const DtHistoryColumns *columns, int column, const char *const *names, int count)
{
	char *name = get_text(columns, column);

	while (--count > 0 && (name == NULL || strcmp(name, names[count]) != 0))
		;
	return count;
}

DtPastRefresh *
dt_history_read_back(const DtHistoryColumns *columns)
{
	DtPastRefresh *past = palloc0(sizeof(DtPastRefresh));
	char *code = get_text(columns, HISTORY_STATE_CODE);

	past->state = get_choice(columns, HISTORY_STATE, state_names, lengthof(state_names));
	past->action = get_choice(columns, HISTORY_ACTION, action_names, lengthof(action_names));
	past->trigger = get_choice(columns, HISTORY_TRIGGER, trigger_names, lengthof(trigger_names));
	past->action_reason = get_text(columns, HISTORY_ACTION_REASON);
	past->data_timestamp = get_time(columns, HISTORY_DATA_TIMESTAMP);
	past->end_time = get_time(columns, HISTORY_END_TIME);
	if (code != NULL)
		past->sqlerrcode = MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4]);
	if (past->state == DT_STATE_FAILED)
		past->message = get_text(columns, HISTORY_STATE_MESSAGE);
	if (dt_history_summarize(columns).late)
		past->missed_by = Max(past->end_time - get_time(columns, HISTORY_COMPLETION_TARGET), 0);
	return past;
}

/* Reading the table */

DtHistoryScan
dt_history_begin_scan(Oid relid, int64 version, Snapshot snapshot)
{
	DtHistoryScan history;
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

DtStoredRow
dt_history_next(DtHistoryScan *history, ScanDirection direction)
{
	DtHistoryColumns *columns = &history->columns;
	DtStoredRow row;

	history->tuple = systable_getnext_ordered(history->scan, direction);
	if (!HeapTupleIsValid(history->tuple))
		return (DtStoredRow){0};
	heap_deform_tuple(history->tuple,
					  RelationGetDescr(history->rel),
					  columns->values,
					  columns->nulls);
	row = dt_history_summarize(columns);
	row.writer = HeapTupleHeaderGetXmin(history->tuple->t_data);
	return row;
}

void
dt_history_end_scan(DtHistoryScan *history)
{
	systable_endscan_ordered(history->scan);
	index_close(history->index, AccessShareLock);
	table_close(history->rel, AccessShareLock);
}

DtStoredRow
dt_history_fetch(Oid relid, int64 version, Snapshot snapshot)
{
	DtHistoryScan history = dt_history_begin_scan(relid, version, snapshot);
	DtStoredRow row = dt_history_next(&history, BackwardScanDirection);

	dt_history_end_scan(&history);
	return row;
}

DtStoredRow
dt_history_fetch_written(const DtHistoryRow *row, Snapshot snapshot)
{
	if (row->version != 0)
	{
		DtStoredRow stored = dt_history_fetch(row->entry.relid, row->version, snapshot);

		if (stored.start_time == row->entry.start_time)
			return stored;
	}
	return (DtStoredRow){0};
}
