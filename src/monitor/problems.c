/*
 * problems.c
 *		The function behind dynamic_table.problems.
 *
 * Tables are checked upstream first.  One that suffers from another's problem is listed
 * with that, and gets no row of its own.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/version.h"
#include "compat.h"
#include "monitor/checks.h"

/* These must stay the same in every version, so that the view can tell of a missing update. */
enum
{
	COLUMN_KIND,
	COLUMN_RELID,
	COLUMN_SCHEMA_NAME,
	COLUMN_NAME,
	COLUMN_QUALIFIED_NAME,
	COLUMN_CAUSE,
	COLUMN_REMEDY,
	COLUMN_AFFECTED,
	NCOLUMNS
};

static const char *const kind_names[] = {
	[DT_PROBLEM_NEEDS_UPDATE] = "NEEDS_UPDATE",
	[DT_PROBLEM_NO_SCHEDULER] = "NO_SCHEDULER",
	[DT_PROBLEM_MISSING_SOURCE] = "MISSING_SOURCE",
	[DT_PROBLEM_FAILING] = "FAILING",
	[DT_PROBLEM_SUSPENDED] = "SUSPENDED",
	[DT_PROBLEM_WAREHOUSE_SUSPENDED] = "WAREHOUSE_SUSPENDED",
	[DT_PROBLEM_CRON_JOB] = "CRON_JOB",
	[DT_PROBLEM_NO_CONSUMER] = "NO_CONSUMER",
	[DT_PROBLEM_BLOCKED] = "BLOCKED",
	[DT_PROBLEM_GIVING_WAY] = "GIVING_WAY",
	[DT_PROBLEM_CAPTURE_PENDING] = "CAPTURE_PENDING",
	[DT_PROBLEM_MISSING_INDEX] = "MISSING_INDEX",
	[DT_PROBLEM_REPEATED_REBUILDS] = "REPEATED_REBUILDS",
	[DT_PROBLEM_LATE] = "LATE",
	[DT_PROBLEM_NO_FREE_WORKER] = "NO_FREE_WORKER",
	[DT_PROBLEM_SYNC_FAILING] = "SYNC_FAILING",
	[DT_PROBLEM_SYNC_LATE] = "SYNC_LATE",
	[DT_PROBLEM_STALE_STREAM] = "STALE_STREAM",
	[DT_PROBLEM_GROWING_LOG] = "GROWING_LOG",
};

PG_FUNCTION_INFO_V1(dt_sql_list_problems);

static void
report_version(DtSurvey *survey)
{
	bool can_update = dt_version_is_older();

	dt_survey_add(
		survey,
		(DtProblem){
			DT_PROBLEM_NEEDS_UPDATE,
			.cause =
				can_update ?
					"No table is refreshed, because the extension is older than its library." :
					"No table is refreshed, because the server runs an older library than the extension needs. Restart the server.",
			.remedy = can_update ? "ALTER EXTENSION dynamic_table UPDATE;" : NULL,
			.is_visible = true});
}

static void
check_tables(DtSurvey *survey)
{
	MemoryContext scratch = AllocSetContextCreate(survey->context, "table", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	foreach_ptr(DtSurveyed, table, survey->tables)
	{
		DtTableFacts facts;

		CHECK_FOR_INTERRUPTS();
		if (dt_survey_read_facts(table, &facts))
		{
			dt_check_stoppages(survey, &facts);
			dt_check_lateness(survey, &facts, dt_check_overwork(survey, &facts));
			dt_check_export(survey, &facts);
		}
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
}

static Datum
regclass_array(List *relids)
{
	Datum *elements = palloc(list_length(relids) * sizeof(Datum));

	list_sort(relids, list_oid_cmp);
	list_deduplicate_oid(relids);
	foreach_oid(relid, relids)
		elements[foreach_current_index(relid)] = ObjectIdGetDatum(relid);
	return PointerGetDatum(construct_array(elements,
										   list_length(relids),
										   REGCLASSOID,
										   sizeof(Oid),
										   true,
										   TYPALIGN_INT));
}

static void
emit_problem(ReturnSetInfo *result, const DtProblem *problem)
{
	char *schema = get_namespace_name(get_rel_namespace(problem->relid));
	char *name = get_rel_name(problem->relid);
	Datum values[NCOLUMNS] = {0};
	bool nulls[NCOLUMNS] = {0};

	if (schema != NULL && name != NULL)
	{
		values[COLUMN_RELID] = ObjectIdGetDatum(problem->relid);
		values[COLUMN_SCHEMA_NAME] = DirectFunctionCall1(namein, CStringGetDatum(schema));
		values[COLUMN_NAME] = DirectFunctionCall1(namein, CStringGetDatum(name));
		values[COLUMN_QUALIFIED_NAME] = CStringGetTextDatum(
			quote_qualified_identifier(schema, name));
	}
	else if (OidIsValid(problem->relid))
		return;
	else
		nulls[COLUMN_RELID] = nulls[COLUMN_SCHEMA_NAME] = nulls[COLUMN_NAME] =
			nulls[COLUMN_QUALIFIED_NAME] = true;

	values[COLUMN_KIND] = CStringGetTextDatum(kind_names[problem->kind]);
	values[COLUMN_CAUSE] = CStringGetTextDatum(problem->cause);
	nulls[COLUMN_REMEDY] = problem->remedy == NULL;
	if (problem->remedy != NULL)
		values[COLUMN_REMEDY] = CStringGetTextDatum(problem->remedy);
	values[COLUMN_AFFECTED] = regclass_array(problem->affected);
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static int
compare_problems(const ListCell *left, const ListCell *right)
{
	const DtProblem *a = lfirst(left);
	const DtProblem *b = lfirst(right);

	if (a->kind != b->kind)
		return a->kind < b->kind ? -1 : 1;
	if (a->relid != b->relid)
		return a->relid < b->relid ? -1 : 1;
	return strcmp(a->cause, b->cause);
}

Datum
dt_sql_list_problems(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	DtSurvey *survey = dt_survey_create();
	MemoryContext caller;

	InitMaterializedSRF(fcinfo, 0);
	if (result->setDesc->natts != NCOLUMNS)
		elog(ERROR, "wrong number of result columns");

	caller = MemoryContextSwitchTo(survey->context);
	if (dt_version_matches())
	{
		dt_survey_load_tables(survey);
		dt_check_scheduler(survey);
		check_tables(survey);
		dt_check_demand(survey);
		dt_check_logs(survey);
		dt_check_streams(survey);
		dt_check_imports(survey);
	}
	else
		report_version(survey);

	list_sort(survey->problems, compare_problems);
	foreach_ptr(DtProblem, problem, survey->problems)
	{
		CHECK_FOR_INTERRUPTS();
		if (problem->is_visible)
			emit_problem(result, problem);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(survey->context);
	return (Datum) 0;
}
