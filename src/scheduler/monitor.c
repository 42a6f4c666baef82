/*
 * monitor.c
 *		The functions behind the views "tables" and "refresh_history".
 *
 * They lock no dynamic table, so they never wait for a refresh or for DDL.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "catalog/activity.h"
#include "catalog/graph.h"
#include "catalog/history.h"
#include "catalog/version.h"
#include "scheduler/scheduler.h"

enum
{
	TABLES_RELID,
	TABLES_TARGET_LAG,
	TABLES_EFFECTIVE_LAG,
	TABLES_LAG,
	TABLES_REFRESH_MODE,
	TABLES_REFRESH_MODE_REASON,
	TABLES_WAREHOUSE,
	TABLES_SCHEDULING_STATE,
	TABLES_SCHEDULING_REASON,
	TABLES_DATA_TIMESTAMP,
	TABLES_DEFINITION,
	TABLES_SCHEDULER,
	TABLES_CONFIGURED_REFRESH_MODE,
	TABLES_INITIALIZE,
	TABLES_INITIALIZATION_WAREHOUSE,
	TABLES_CLUSTER_BY,
	TABLES_CREATED_ON,
	TABLES_NCOLUMNS
};

typedef struct Row
{
	Datum values[TABLES_NCOLUMNS];
	bool nulls[TABLES_NCOLUMNS];
} Row;

PG_FUNCTION_INFO_V1(dt_sql_list_tables);
PG_FUNCTION_INFO_V1(dt_sql_recent_history);

static void
set_text(Row *row, int column, const char *text)
{
	row->nulls[column] = text == NULL;
	if (text != NULL)
		row->values[column] = CStringGetTextDatum(text);
}

static void
set_time(Row *row, int column, TimestampTz time)
{
	row->nulls[column] = time == 0;
	row->values[column] = TimestampTzGetDatum(time);
}

static void
set_interval(Row *row, int column, int64 microseconds, bool known)
{
	Interval *interval = palloc0(sizeof(Interval));

	interval->day = microseconds / USECS_PER_DAY;
	interval->time = microseconds % USECS_PER_DAY;
	row->nulls[column] = !known;
	row->values[column] = IntervalPGetDatum(interval);
}

static const char *
scheduling_reason(const DtGraphNode *node, const char *obstacle)
{
	if (node->suspended_by == node)
		return "suspended by a user";
	if (node->suspended_by != NULL)
	{
		char *name = get_rel_name(node->suspended_by->relid);

		return name != NULL ? psprintf("upstream dynamic table \"%s\" is suspended", name) :
							  "an upstream dynamic table is suspended";
	}
	if (node->definition->target_lag == NULL)
		return "the scheduler is disabled";
	if (node->effective_lag == 0)
		return "the target lag is DOWNSTREAM, and no consumer is scheduled";
	return obstacle;
}

static DtRefreshMode
mode_in_force(const DtDefinition *definition, const DtState *state)
{
	if (definition->refresh_mode != DT_MODE_AUTO)
		return definition->refresh_mode;
	return state->incremental ? DT_MODE_ADAPTIVE : DT_MODE_FULL;
}

static Row
describe_table(const DtGraphNode *node, const DtState *state, const char *obstacle)
{
	const DtDefinition *definition = node->definition;
	TimestampTz data_timestamp = dt_activity_data_timestamp(state);
	Row row = {0};

	row.values[TABLES_RELID] = ObjectIdGetDatum(node->relid);
	set_text(&row, TABLES_TARGET_LAG, definition->target_lag);
	set_interval(&row, TABLES_EFFECTIVE_LAG, node->effective_lag, node->effective_lag > 0);
	set_interval(&row, TABLES_LAG, GetCurrentTimestamp() - data_timestamp, data_timestamp != 0);
	set_text(&row, TABLES_REFRESH_MODE, dt_definition_mode_name(mode_in_force(definition, state)));
	set_text(&row, TABLES_REFRESH_MODE_REASON, state->mode_reason);
	set_text(&row, TABLES_WAREHOUSE, definition->warehouse);
	set_text(&row, TABLES_SCHEDULING_STATE, node->suspended_by != NULL ? "SUSPENDED" : "ACTIVE");
	set_text(&row, TABLES_SCHEDULING_REASON, scheduling_reason(node, obstacle));
	set_time(&row, TABLES_DATA_TIMESTAMP, data_timestamp);
	set_text(&row, TABLES_DEFINITION, definition->text);
	set_text(&row, TABLES_SCHEDULER, definition->target_lag != NULL ? "ENABLE" : "DISABLE");
	set_text(&row,
			 TABLES_CONFIGURED_REFRESH_MODE,
			 dt_definition_mode_name(definition->refresh_mode));
	set_text(&row,
			 TABLES_INITIALIZE,
			 definition->initialize_on_schedule ? "ON_SCHEDULE" : "ON_CREATE");
	set_text(&row, TABLES_INITIALIZATION_WAREHOUSE, definition->initialization_warehouse);
	set_text(&row, TABLES_CLUSTER_BY, definition->cluster_by);
	set_time(&row, TABLES_CREATED_ON, definition->created_on);
	return row;
}

Datum
dt_sql_list_tables(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const char *obstacle = dt_scheduler_obstacle();
	DtGraph *graph = dt_graph_load();
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, graph->nodes)
	{
		DtGraphNode *node = lfirst(cell);
		DtState *state = dt_state_load(node->relid);
		Row row;

		/* It was dropped just now. */
		if (state == NULL)
			continue;
		row = describe_table(node, state, obstacle);
		tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.nulls);
	}
	return (Datum) 0;
}

Datum
dt_sql_recent_history(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	dt_version_check(ERROR);
	InitMaterializedSRF(fcinfo, 0);
	dt_history_list_recent(result->setResult, result->setDesc);
	return (Datum) 0;
}
