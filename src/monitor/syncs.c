/*
 * syncs.c
 *		The function behind dynamic_table.syncs, and the problems of imports and exports.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/timestamp.h"

#include "base/relation.h"
#include "base/version.h"
#include "catalog/privileges.h"
#include "compat.h"
#include "monitor/checks.h"
#include "sync/registry.h"

/* A sync is late after the lag that its table or its readers keep, but within these limits. */
#define LEAST_ALLOWED_LAG USECS_PER_MINUTE
#define LAG_WITHOUT_TARGET USECS_PER_HOUR

enum
{
	COLUMN_RELID,
	COLUMN_IS_IMPORT,
	COLUMN_CATALOG,
	COLUMN_IDENTIFIER,
	COLUMN_BASE_LOCATION,
	COLUMN_SYNCED_AS_OF,
	COLUMN_ERROR,
	COLUMN_MAY_SYNC,
	NCOLUMNS
};

PG_FUNCTION_INFO_V1(dt_sql_list_syncs);

/* The entry of an export, with its catalog, or NULL if the table is not exported. */
static DtSync *
load_export(const DtDefinition *definition)
{
	DtSync *sync;

	if (definition == NULL || definition->catalog == NULL)
		return NULL;
	if ((sync = dt_syncs_load(definition->relid)) == NULL)
		sync = palloc0(sizeof(DtSync));
	sync->relid = definition->relid;
	sync->catalog = definition->catalog;
	return sync;
}

/* Whoever monitors a table must be able to see why its input is behind. */
static bool
may_monitor(const DtSync *sync)
{
	if (dt_privilege_held(sync->relid, GetUserId(), DT_PRIVILEGE_MONITOR))
		return true;
	foreach_oid(consumer, dt_syncs_is_mirror(sync) ? dt_state_consumers(sync->relid) : NIL)
	{
		if (dt_privilege_held(consumer, GetUserId(), DT_PRIVILEGE_MONITOR))
			return true;
	}
	return false;
}

/* A message can quote a value, which the role that synced the table may have seen unmasked. */
static const char *
shown_error(const DtSync *sync)
{
	if (sync->error == NULL ||
		dt_privilege_held(sync->relid, GetUserId(), DT_PRIVILEGE_OWNERSHIP) ||
		(dt_sync_is_permitted(sync->relid, GetUserId()) &&
		 check_enable_rls(sync->relid, InvalidOid, true) != RLS_ENABLED))
		return sync->error;
	return "the error message is shown only to roles that may sync the table and read all of it";
}

static void
emit_sync(ReturnSetInfo *result, const DtSync *sync, const char *base_location)
{
	const char *texts[NCOLUMNS] = {[COLUMN_CATALOG] = sync->catalog,
								   [COLUMN_IDENTIFIER] = sync->identifier,
								   [COLUMN_BASE_LOCATION] = base_location,
								   [COLUMN_ERROR] = shown_error(sync)};
	Datum values[NCOLUMNS];
	bool nulls[NCOLUMNS];

	if (!may_monitor(sync))
		return;
	for (int i = 0; i < NCOLUMNS; i++)
	{
		values[i] = texts[i] != NULL ? CStringGetTextDatum(texts[i]) : 0;
		nulls[i] = texts[i] == NULL;
	}
	values[COLUMN_RELID] = ObjectIdGetDatum(sync->relid);
	values[COLUMN_IS_IMPORT] = BoolGetDatum(dt_syncs_is_mirror(sync));
	values[COLUMN_SYNCED_AS_OF] = TimestampTzGetDatum(sync->synced_as_of);
	values[COLUMN_MAY_SYNC] = BoolGetDatum(dt_sync_is_permitted(sync->relid, GetUserId()));
	nulls[COLUMN_RELID] = nulls[COLUMN_IS_IMPORT] = nulls[COLUMN_MAY_SYNC] = false;
	nulls[COLUMN_SYNCED_AS_OF] = sync->synced_as_of == 0;
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
dt_sql_list_syncs(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	dt_version_check(ERROR);
	InitMaterializedSRF(fcinfo, 0);
	foreach_ptr(DtSync, sync, dt_syncs_load_all())
	{
		if (dt_syncs_is_mirror(sync))
			emit_sync(result, sync, NULL);
	}
	foreach_oid(relid, dt_state_all_tables())
	{
		DtDefinition *definition = dt_definition_load(relid);
		DtSync *sync = load_export(definition);

		CHECK_FOR_INTERRUPTS();
		if (sync != NULL)
			emit_sync(result, sync, definition->base_location);
	}
	return (Datum) 0;
}

/* "tables" are the DtSurveyed that read a mirror, or the one that is exported. */
static void
check_sync(DtSurvey *survey, const DtSync *sync, List *tables)
{
	char *name = dt_relation_qualified_name(sync->relid);
	const char *noun = dt_syncs_is_mirror(sync) ? "import" : "export";
	DtProblem problem = {DT_PROBLEM_SYNC_LATE, sync->relid, .is_visible = may_monitor(sync)};
	int64 allowed = PG_INT64_MAX;
	DtProblem *added;

	if (name == NULL)
		return;
	foreach_ptr(DtSurveyed, table, tables)
	{
		if (table->node->effective_lag > 0)
			allowed = Min(allowed, table->node->effective_lag);
	}
	allowed = allowed != PG_INT64_MAX ? Max(allowed, LEAST_ALLOWED_LAG) : LAG_WITHOUT_TARGET;

	if (sync->error != NULL)
	{
		problem.kind = DT_PROBLEM_SYNC_FAILING;
		problem.cause = psprintf("The Iceberg %s of %s failed: %s", noun, name, shown_error(sync));
	}
	else if (survey->now - sync->synced_as_of > allowed)
		problem.cause = psprintf(
			"The Iceberg %s of %s has not been synced %s. Keep \"dynamic-table-iceberg sync\" running.",
			noun,
			name,
			sync->synced_as_of == 0 ? "yet" :
									  psprintf("since %s", timestamptz_to_str(sync->synced_as_of)));
	else
		return;

	added = dt_survey_add(survey, problem);
	foreach_ptr(DtSurveyed, table, tables)
		dt_survey_affect(survey, added, table);
}

void
dt_check_export(DtSurvey *survey, const DtTableFacts *facts)
{
	DtSync *sync = load_export(facts->definition);

	if (sync != NULL && facts->state->data_timestamp != 0)
		check_sync(survey, sync, list_make1(facts->table));
}

void
dt_check_imports(DtSurvey *survey)
{
	foreach_ptr(DtSync, sync, dt_syncs_load_all())
	{
		List *readers = NIL;

		if (!dt_syncs_is_mirror(sync))
			continue;
		foreach_oid(consumer, dt_state_consumers(sync->relid))
		{
			DtSurveyed *table = dt_survey_find(survey, consumer);

			if (table != NULL)
				readers = lappend(readers, table);
		}
		check_sync(survey, sync, readers);
	}
}
