/*
 * listing.c
 *		Read the history, from its table and from shared memory together.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/privileges.h"
#include "compat.h"
#include "history/listing.h"
#include "history/table.h"

const char *
dt_history_without_error(const char *reason)
{
	const char *error = strstr(reason, ": ");

	return error != NULL ? pnstrdup(reason, error - reason) : reason;
}

/* The view conceals the same, but pg_read_all_data can call the function behind it. */
static void
conceal_error(DtHistoryEntry *entry)
{
	if (entry->action_reason != NULL)
		entry->action_reason = dt_history_without_error(entry->action_reason);
	if (entry->state == DT_STATE_FAILED)
		entry->message = "";
}

static void
list_table(Oid relid, Tuplestorestate *store, TupleDesc descriptor)
{
	List *rows = dt_activity_pending_rows(relid);
	DtActivity activity = dt_activity_get(relid);
	DtHistoryEntry *entry = &activity.running;
	DtHistoryRow unfinished;
	int64 version;

	if (activity.pid != 0)
	{
		entry->state = DT_STATE_EXECUTING;
		entry->end_time = 0;
	}
	else
		*entry = (DtHistoryEntry){relid,
								  DT_STATE_SCHEDULED,
								  .trigger = DT_TRIGGER_SCHEDULED,
								  .start_time = activity.queued_since};
	if (activity.pid != 0 || activity.queued_since != 0)
	{
		unfinished = dt_history_make_row(entry);
		rows = lappend(rows, &unfinished);
	}
	if (rows == NIL)
		return;

	version = dt_history_fetch(relid, 0, GetActiveSnapshot()).version;
	foreach_ptr(DtHistoryRow, row, rows)
	{
		DtHistoryColumns columns;

		if (dt_history_fetch_written(row, GetActiveSnapshot()).version != 0)
			continue;
		row->version = ++version;
		if (!dt_privilege_held(relid, GetUserId(), DT_PRIVILEGE_OWNERSHIP))
			conceal_error(&row->entry);
		columns = dt_history_form(row);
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

	list_sort(relids, list_oid_cmp);
	foreach_oid(relid, relids)
	{
		CHECK_FOR_INTERRUPTS();
		list_table(relid, store, columns);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

int64
dt_history_last_duration(Oid relid)
{
	DtStoredRow last = dt_history_fetch(relid, 0, NULL);

	return last.succeeded ? Max(last.end_time - last.start_time, 0) : 0;
}

/* Returns whether to go on. */
typedef bool (*Visitor)(const DtHistoryColumns *columns, void *arg);

/* A row that no transaction has written yet is newer than any that one has. */
static void
visit_backward(Oid relid, Visitor visit, void *arg)
{
	List *pending = dt_activity_pending_rows(relid);
	DtHistoryScan history;

	for (int i = list_length(pending) - 1; i >= 0; i--)
	{
		DtHistoryRow *row = list_nth(pending, i);
		DtHistoryColumns columns;

		/* One that was committed just now comes from the table, with all before it. */
		if (dt_history_fetch_written(row, NULL).version != 0)
			break;
		columns = dt_history_form(row);
		if (!visit(&columns, arg))
			return;
	}

	history = dt_history_begin_scan(relid, 0, NULL);
	while (dt_history_next(&history, BackwardScanDirection).version != 0)
		if (!visit(&history.columns, arg))
			break;
	dt_history_end_scan(&history);
}

static bool
find_outcome(const DtHistoryColumns *columns, void *arg)
{
	DtLastRefresh *last = arg;
	char *state = TextDatumGetCString(columns->values[HISTORY_STATE]);

	if (strcmp(state, dt_history_state_name(DT_STATE_SKIPPED)) == 0)
		return true;
	last->state = state;
	if (!columns->nulls[HISTORY_STATE_CODE])
		last->state_code = TextDatumGetCString(columns->values[HISTORY_STATE_CODE]);
	return false;
}

DtLastRefresh
dt_history_last_refresh(Oid relid)
{
	DtLastRefresh last = {0};

	visit_backward(relid, find_outcome, &last);
	return last;
}

typedef struct Latest
{
	List *rows;
	int limit;
} Latest;

static bool
collect_row(const DtHistoryColumns *columns, void *arg)
{
	Latest *latest = arg;

	latest->rows = lappend(latest->rows, dt_history_read_back(columns));
	return list_length(latest->rows) < latest->limit;
}

List *
dt_history_latest(Oid relid, int limit)
{
	Latest latest = {NIL, limit};

	visit_backward(relid, collect_row, &latest);
	return latest.rows;
}
