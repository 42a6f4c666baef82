/*
 * graph_history.c
 *		The record of each dynamic table's past settings.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/timestamp.h"

#include "base/catalog.h"
#include "catalog/definition.h"
#include "catalog/state.h"
#include "compat.h"
#include "history/graph_history.h"
#include "history/history.h"

enum
{
	COLUMN_RELID,
	COLUMN_VALID_FROM,
	COLUMN_ALTER_TRIGGER,

	/* The settings, all of variable length. */
	COLUMN_QUERY_TEXT,
	COLUMN_TARGET_LAG,
	COLUMN_SCHEDULE,
	COLUMN_WAREHOUSE,
	COLUMN_INITIALIZATION_WAREHOUSE,
	COLUMN_SUSPENSION,
	COLUMN_INPUTS,
	NCOLUMNS
};

/* What a change in each setting is called.  The names are Snowflake's, where it has one. */
static const char *const change_names[NCOLUMNS] = {
	[COLUMN_QUERY_TEXT] = "REPLACE_QUERY",
	[COLUMN_TARGET_LAG] = "ALTER_TARGET_LAG",
	[COLUMN_SCHEDULE] = "ALTER_SCHEDULE",
	[COLUMN_WAREHOUSE] = "ALTER_WAREHOUSE",
	[COLUMN_INITIALIZATION_WAREHOUSE] = "ALTER_INITIALIZATION_WAREHOUSE",
	[COLUMN_SUSPENSION] = "SUSPEND",
	[COLUMN_INPUTS] = "CHANGE_INPUTS",
};

typedef struct Row
{
	Datum values[NCOLUMNS];
	bool nulls[NCOLUMNS];
} Row;

static void
set_text(Row *row, int column, const char *text)
{
	row->nulls[column] = text == NULL;
	row->values[column] = text != NULL ? CStringGetTextDatum(text) : 0;
}

static Row
describe(const DtDefinition *definition)
{
	const char *reason = definition->suspension_reason;
	List *inputs = dt_state_inputs(definition->relid);
	ArrayBuildState *array = initArrayResult(OIDOID, CurrentMemoryContext, false);
	Row row = {0};

	row.values[COLUMN_RELID] = ObjectIdGetDatum(definition->relid);
	set_text(&row, COLUMN_QUERY_TEXT, definition->text);
	set_text(&row, COLUMN_TARGET_LAG, definition->target_lag);
	set_text(&row, COLUMN_SCHEDULE, definition->schedule);
	set_text(&row, COLUMN_WAREHOUSE, definition->warehouse);
	set_text(&row, COLUMN_INITIALIZATION_WAREHOUSE, definition->initialization_warehouse);
	if (reason == NULL)
		reason = "suspended by a user";
	set_text(&row, COLUMN_SUSPENSION, definition->suspended ? reason : NULL);
	foreach_oid(input, inputs)
		accumArrayResult(array, ObjectIdGetDatum(input), false, OIDOID, array->mcontext);
	row.values[COLUMN_INPUTS] = makeArrayResult(array, CurrentMemoryContext);
	return row;
}

static void
add_change(ArrayBuildState *changes, const char *name)
{
	accumArrayResult(changes, CStringGetTextDatum(name), false, TEXTOID, changes->mcontext);
}

static void
compare(const Row *row, const DtCatalogScan *last, ArrayBuildState *changes)
{
	for (int i = COLUMN_QUERY_TEXT; i < NCOLUMNS; i++)
	{
		if (row->nulls[i] == last->nulls[i] &&
			(row->nulls[i] || datum_image_eq(row->values[i], last->values[i], false, -1)))
			continue;
		add_change(changes, i == COLUMN_SUSPENSION && row->nulls[i] ? "RESUME" : change_names[i]);
	}
}

/* A row may go once its successor is older than the retention. */
static TimestampTz
expire_rows(Oid relid)
{
	TimestampTz cutoff = dt_history_cutoff();
	TimestampTz newest = 0;
	TimestampTz keep_from = 0;
	DtCatalogScan *scan = dt_catalog_scan("graph_history", relid);

	while (dt_catalog_next(scan))
	{
		newest = DatumGetTimestampTz(scan->values[COLUMN_VALID_FROM]);
		if (newest <= cutoff)
			keep_from = newest;
	}
	dt_catalog_end(scan);

	scan = dt_catalog_scan("graph_history", relid);
	while (dt_catalog_next(scan) &&
		   DatumGetTimestampTz(scan->values[COLUMN_VALID_FROM]) < keep_from)
		dt_catalog_delete(scan);
	dt_catalog_end(scan);
	return newest;
}

void
dt_graph_history_record(Oid relid)
{
	ArrayBuildState *changes = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz newest;
	DtCatalogScan *scan;
	Row row;

	dt_definition_lock(relid);
	row = describe(dt_definition_load(relid));
	newest = expire_rows(relid);
	if (newest == 0)
		add_change(changes, "CREATE_DYNAMIC_TABLE");

	scan = dt_catalog_scan("graph_history", relid);
	while (dt_catalog_next(scan))
	{
		if (DatumGetTimestampTz(scan->values[COLUMN_VALID_FROM]) == newest)
			compare(&row, scan, changes);
	}
	dt_catalog_end(scan);

	if (changes->nelems > 0)
	{
		row.values[COLUMN_VALID_FROM] = TimestampTzGetDatum(Max(now, newest + 1));
		row.values[COLUMN_ALTER_TRIGGER] = makeArrayResult(changes, CurrentMemoryContext);
		dt_catalog_insert("graph_history", row.values, row.nulls);
	}
	CommandCounterIncrement();
}

void
dt_graph_history_forget(Oid relid)
{
	dt_catalog_delete_all("graph_history", relid);
	CommandCounterIncrement();
}
