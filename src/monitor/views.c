/*
 * views.c
 *		The functions behind the monitoring views.
 *
 * They lock no dynamic table, so they never wait for a refresh or for DDL on one.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/version.h"
#include "binding/names.h"
#include "capture/capture.h"
#include "catalog/definition.h"
#include "catalog/graph.h"
#include "catalog/warehouse.h"
#include "catalog/watermark.h"
#include "compat.h"
#include "history/activity.h"
#include "history/history.h"
#include "history/listing.h"
#include "scheduler/cron.h"
#include "scheduler/launcher.h"
#include "scheduler/yielding.h"

#define MAX_COLUMNS 40

/* Filled from left to right, in the order of the function's OUT parameters. */
typedef struct Row
{
	int ncolumns;
	Datum values[MAX_COLUMNS];
	bool nulls[MAX_COLUMNS];
} Row;

typedef struct Reason
{
	const char *code; /* Snowflake's, where it has one */
	const char *message;
} Reason;

static const char *const phase_names[] = {
	[DT_PHASE_FINDING_CHANGES] = "finding changes",
	[DT_PHASE_COMPUTING_CHANGES] = "computing changes",
	[DT_PHASE_APPLYING_CHANGES] = "applying changes",
	[DT_PHASE_RECOMPUTING] = "recomputing",
	[DT_PHASE_FINISHING] = "finishing",
};

PG_FUNCTION_INFO_V1(dt_sql_list_tables);
PG_FUNCTION_INFO_V1(dt_sql_list_expectations);
PG_FUNCTION_INFO_V1(dt_sql_recent_history);
PG_FUNCTION_INFO_V1(dt_sql_list_progress);
PG_FUNCTION_INFO_V1(dt_sql_list_warehouses);
PG_FUNCTION_INFO_V1(dt_sql_backlog);

/* Another version's function may be declared with other columns. */
static void
begin_result(FunctionCallInfo fcinfo)
{
	dt_version_check(ERROR);
	InitMaterializedSRF(fcinfo, 0);
}

static void
add(Row *row, Datum value, bool present)
{
	Assert(row->ncolumns < MAX_COLUMNS);
	row->values[row->ncolumns] = value;
	row->nulls[row->ncolumns++] = !present;
}

static void
add_text(Row *row, const char *text)
{
	add(row, text != NULL ? CStringGetTextDatum(text) : 0, text != NULL);
}

static void
add_oid(Row *row, Oid oid)
{
	add(row, ObjectIdGetDatum(oid), OidIsValid(oid));
}

static void
add_time(Row *row, TimestampTz time)
{
	add(row, TimestampTzGetDatum(time), time != 0);
}

static void
add_interval(Row *row, int64 microseconds, bool present)
{
	Interval *interval = palloc0(sizeof(Interval));

	interval->day = microseconds / USECS_PER_DAY;
	interval->time = microseconds % USECS_PER_DAY;
	add(row, IntervalPGetDatum(interval), present);
}

static void
emit(FunctionCallInfo fcinfo, Row *row)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	if (row->ncolumns != result->setDesc->natts)
		elog(ERROR, "wrong number of result columns");
	tuplestore_putvalues(result->setResult, result->setDesc, row->values, row->nulls);
}

/* dynamic_table.tables */

static Reason
suspension_reason(const DtGraphNode *node)
{
	const DtGraphNode *root = node->suspended_by;
	DtDefinition *definition = dt_definition_load(root->relid);
	char *name = get_rel_name(root->relid);
	Reason reason = {"USER_SUSPENDED", "suspended by a user"};

	if (!root->declared.suspended)
	{
		DtWarehouse warehouse = dt_warehouse_get(root->declared.warehouse);

		reason = (Reason){"WAREHOUSE_SUSPENDED",
						  psprintf("warehouse \"%s\" is suspended", NameStr(warehouse.name))};
	}
	else if (definition != NULL && definition->suspension_reason != NULL)
		reason = (Reason){strcmp(definition->suspension_reason, DT_SUSPENDED_AS_CLONE) == 0 ?
							  "CLONED_AUTO_SUSPENDED" :
							  "SUSPENDED_DUE_TO_ERRORS",
						  definition->suspension_reason};

	if (root == node)
		return reason;
	return (Reason){psprintf("UPSTREAM_%s", reason.code),
					name != NULL ? psprintf("upstream dynamic table \"%s\" is suspended", name) :
								   "an upstream dynamic table is suspended"};
}

/* Is the table beyond its lag, with no refresh under way? */
static bool
is_overdue(const DtGraphNode *node)
{
	DtState *state = dt_state_load(node->relid);

	return state != NULL && dt_activity_get(node->relid).pid == 0 &&
		   GetCurrentTimestamp() - dt_activity_data_timestamp(state) > node->effective_lag;
}

static Reason
scheduling_reason(const DtGraphNode *node, const DtDefinition *definition, const char *obstacle)
{
	RangeVar *missing;
	const char *message;
	bool lacks_job;

	if (node->suspended_by != NULL)
		return suspension_reason(node);
	if ((missing = dt_names_missing(node->relid)) != NULL)
		return (Reason){"MISSING_SOURCE",
						psprintf("relation \"%s.%s\" does not exist",
								 missing->schemaname,
								 missing->relname)};
	if (definition->schedule != NULL &&
		(message = dt_cron_obstacle(definition, &lacks_job)) != NULL)
		return (Reason){lacks_job ? "NO_CRON_JOB" : "CRON_JOB_CANNOT_RUN", message};
	if ((definition->schedule != NULL || node->effective_lag > 0) &&
		(message = dt_yielding_obstacle(node->relid)) != NULL)
		return (Reason){"GIVING_WAY", message};
	if (definition->schedule != NULL && node->effective_lag == 0)
		return (Reason){0};
	if (!node->declared.enabled)
		return (Reason){"SCHEDULER_DISABLED", "the scheduler is disabled"};
	if (node->effective_lag == 0)
		return (Reason){"NO_CONSUMER",
						"the target lag is DOWNSTREAM, and no consumer is scheduled"};
	if (obstacle == NULL && is_overdue(node))
		obstacle = dt_launcher_shortage();
	return (Reason){obstacle != NULL ? "NO_SCHEDULER" : NULL, obstacle};
}

static DtRefreshMode
mode_in_force(const DtDefinition *definition, const DtState *state)
{
	if (definition->refresh_mode != DT_MODE_AUTO)
		return definition->refresh_mode;
	return state->incremental ? DT_MODE_ADAPTIVE : DT_MODE_FULL;
}

static void
add_health(Row *row, const DtGraphNode *node, TimestampTz data_timestamp, TimestampTz now)
{
	DtActivity activity = dt_activity_get(node->relid);
	DtLagTotals *totals = &activity.lag;
	DtLastRefresh last = dt_history_last_refresh(node->relid);
	bool known;

	dt_activity_extend_lag(totals, data_timestamp, now, node->effective_lag);
	known = node->effective_lag > 0 && totals->observed > 0;
	add_interval(row, known ? (int64) (totals->integral / (double) totals->observed) : 0, known);
	add_interval(row, totals->maximum, known);
	add_interval(row, totals->above_target, known);
	add(row,
		Float8GetDatum(known ? 1 - (double) totals->above_target / (double) totals->observed : 0),
		known);
	add(row, Int32GetDatum(activity.failures), true);
	add_text(row, last.state);
	add_text(row, last.state_code);
}

static void
add_watermark(Row *row, const DtState *state)
{
	TimestampTz value = dt_watermark_value(state);

	add(row,
		TimestampTzGetDatum(value),
		value != DT_NO_WATERMARK && dt_watermark_is_visible(state->relid, GetUserId()));
}

static void
emit_table(FunctionCallInfo fcinfo, const DtGraphNode *node, const char *obstacle)
{
	DtState *state = dt_state_load(node->relid);
	DtDefinition *definition = dt_definition_load(node->relid);
	DtWarehouse warehouse = dt_warehouse_get(node->declared.warehouse);
	TimestampTz data_timestamp;
	TimestampTz now;
	Reason reason;
	Row row = {0};

	/* It was dropped just now. */
	if (state == NULL || definition == NULL)
		return;
	reason = scheduling_reason(node, definition, obstacle);
	data_timestamp = dt_activity_data_timestamp(state);
	now = GetCurrentTimestamp();

	add_oid(&row, node->relid);
	add_text(&row, definition->target_lag);
	add_interval(&row, node->effective_lag, node->effective_lag > 0);
	add_interval(&row, now - data_timestamp, data_timestamp != 0);
	add_text(&row, dt_definition_mode_name(mode_in_force(definition, state)));
	add_text(&row, state->mode_reason);
	add_text(&row, definition->warehouse);
	add_text(&row, node->suspended_by != NULL ? "SUSPENDED" : "ACTIVE");
	add_text(&row, reason.message);
	add_time(&row, data_timestamp);
	add_text(&row, definition->text);
	add_text(&row, definition->target_lag != NULL ? "ENABLE" : "DISABLE");
	add_text(&row, dt_definition_mode_name(definition->refresh_mode));
	add_text(&row, definition->initialize_on_schedule ? "ON_SCHEDULE" : "ON_CREATE");
	add_text(&row, definition->initialization_warehouse);
	add_text(&row, definition->cluster_by);
	add_time(&row, definition->created_on);
	add_text(&row, definition->schedule);
	add_text(&row, NameStr(warehouse.name));
	add_text(&row, reason.code);
	add_health(&row, node, data_timestamp, now);
	add_text(&row, definition->frozen.text);
	add_text(&row, definition->max_staleness);
	add_text(&row, dt_dialect_name(definition->dialect));
	add_watermark(&row, state);
	add_text(&row, definition->watermark);
	add_text(&row, definition->drops_rows ? "DROP_ROW" : "FAIL");
	add_text(&row, dt_partitioning_print(&definition->partitioning));
	add_text(&row, definition->catalog);
	add_text(&row, definition->base_location);
	emit(fcinfo, &row);
}

Datum
dt_sql_list_tables(PG_FUNCTION_ARGS)
{
	const char *obstacle = dt_launcher_obstacle();
	DtGraph *graph = dt_graph_create();
	List *nodes = dt_graph_update(graph, dt_graph_all_tables(graph));
	MemoryContext scratch = AllocSetContextCreate(graph->context, "row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;
	ListCell *cell;

	begin_result(fcinfo);
	caller = MemoryContextSwitchTo(scratch);
	foreach(cell, nodes)
	{
		CHECK_FOR_INTERRUPTS();
		emit_table(fcinfo, lfirst(cell), obstacle);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(graph->context);
	return (Datum) 0;
}

/* dynamic_table.violations */

Datum
dt_sql_list_expectations(PG_FUNCTION_ARGS)
{
	DtDefinition *definition;

	begin_result(fcinfo);
	definition = dt_definition_load(PG_GETARG_OID(0));
	foreach_ptr(DtExpectation, expectation, definition != NULL ? definition->expectations : NIL)
	{
		Row row = {0};

		add(&row, DirectFunctionCall1(namein, CStringGetDatum(expectation->name)), true);
		add_text(&row, expectation->check.text);
		add_text(&row, dt_definition_action_name(expectation->action));
		emit(fcinfo, &row);
	}
	if (definition != NULL && definition->drops_rows)
	{
		Row row = {0};

		add(&row, DirectFunctionCall1(namein, CStringGetDatum(DT_ON_ERROR)), true);
		add_text(&row, NULL);
		add_text(&row, dt_definition_action_name(DT_ON_VIOLATION_DROP));
		emit(fcinfo, &row);
	}
	return (Datum) 0;
}

/* dynamic_table.refresh_history */

Datum
dt_sql_recent_history(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	begin_result(fcinfo);
	dt_history_list_recent(result->setResult, result->setDesc);
	return (Datum) 0;
}

/* dynamic_table.progress */

Datum
dt_sql_list_progress(PG_FUNCTION_ARGS)
{
	List *relids = dt_activity_tables();

	begin_result(fcinfo);
	foreach_oid(relid, relids)
	{
		DtActivity activity = dt_activity_get(relid);
		DtWarehouse warehouse;
		Row row = {0};

		if (activity.pid == 0)
			continue;
		warehouse = dt_warehouse_get(activity.running.warehouse);
		add_oid(&row, activity.running.relid);
		add(&row, Int32GetDatum(activity.pid), true);
		add_text(&row, phase_names[activity.phase]);
		add(&row, Int64GetDatum(activity.rows), true);
		add_text(&row, dt_history_action_name(activity.running.action));
		add_text(&row, dt_history_trigger_name(activity.running.trigger));
		add_oid(&row, activity.running.requested_by);
		add_text(&row, NameStr(warehouse.name));
		add_time(&row, activity.running.data_timestamp);
		add_time(&row, activity.running.start_time);
		emit(fcinfo, &row);
	}
	return (Datum) 0;
}

/* dynamic_table.warehouses */

static void
add_limit(Row *row, int value)
{
	add(row, Int32GetDatum(value), value != DT_WAREHOUSE_UNSET);
}

static int
count_occurrences(List *oids, Oid oid)
{
	int count = 0;
	ListCell *cell;

	foreach(cell, oids)
		count += lfirst_oid(cell) == oid;
	return count;
}

static void
emit_warehouse(FunctionCallInfo fcinfo, DtWarehouse warehouse, List *running, List *queued)
{
	DtWarehouseUsage usage = dt_activity_warehouse_usage(warehouse.id);
	Row row = {0};

	add_oid(&row, dt_warehouse_server(NameStr(warehouse.name)));
	add_text(&row, NameStr(warehouse.name));
	add_text(&row, warehouse.suspended ? "SUSPENDED" : "STARTED");
	add_limit(&row, warehouse.max_concurrency);
	add(&row, Int32GetDatum(warehouse.priority), true);
	add_limit(&row, warehouse.work_mem);
	add_limit(&row, warehouse.parallel_workers);
	add_interval(&row, (int64) warehouse.statement_timeout * 1000, warehouse.statement_timeout > 0);
	add(&row, Int32GetDatum(count_occurrences(running, warehouse.id)), true);
	add(&row, Int32GetDatum(count_occurrences(queued, warehouse.id)), true);
	add(&row, Int64GetDatum(usage.refreshes), true);
	add_interval(&row, usage.time, true);
	emit(fcinfo, &row);
}

Datum
dt_sql_list_warehouses(PG_FUNCTION_ARGS)
{
	List *relids = dt_activity_tables();
	List *servers = dt_warehouse_servers();
	List *running = NIL;
	List *queued = NIL;

	foreach_oid(relid, relids)
	{
		DtActivity activity = dt_activity_get(relid);

		if (activity.pid != 0)
			running = lappend_oid(running, activity.running.warehouse);
		else if (activity.queued_since != 0)
			queued = lappend_oid(queued, activity.queued_for);
	}

	begin_result(fcinfo);
	emit_warehouse(fcinfo, dt_warehouse_get(InvalidOid), running, queued);
	foreach_oid(server, servers)
	{
		DtWarehouse warehouse = dt_warehouse_get(server);

		if (OidIsValid(warehouse.id))
			emit_warehouse(fcinfo, warehouse, running, queued);
	}
	return (Datum) 0;
}

/* dynamic_table.change_logs */

Datum
dt_sql_backlog(PG_FUNCTION_ARGS)
{
	DtBacklog backlog;
	Row row = {0};

	begin_result(fcinfo);
	if (dt_capture_measure_backlog(PG_GETARG_OID(0), PG_GETARG_BOOL(1), &backlog))
	{
		add(&row, Int64GetDatum(backlog.rows), true);
		add_oid(&row, backlog.slowest);
		emit(fcinfo, &row);
	}
	return (Datum) 0;
}
