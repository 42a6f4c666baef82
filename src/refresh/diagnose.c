/*
 * diagnose.c
 *		Check and describe a dynamic table without changing it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "binding/binding.h"
#include "binding/source_locks.h"
#include "catalog/custom_settings.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "compat.h"
#include "compiler/passes/floats.h"
#include "compiler/region.h"
#include "compiler/tree/clock.h"
#include "compiler/tree/expr.h"
#include "history/activity.h"
#include "refresh/apply/apply.h"
#include "refresh/dropped.h"
#include "refresh/filter/filter.h"
#include "refresh/filter/identity.h"
#include "refresh/job.h"
#include "refresh/refresh.h"
#include "refresh/rows/execute.h"
#include "refresh/shards/parts.h"
#include "refresh/sizes.h"
#include "refresh/stages/storage.h"
#include "refresh/watermark.h"

static DtDefinition *
lock_definition(Oid relid)
{
	DtDefinition *definition;

	dt_source_locks_acquire(relid, NULL);
	definition = dt_definition_load(relid);
	if (definition == NULL)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("dynamic table with OID %u does not exist", relid));
	return definition;
}

/* That of the stored rows.  A restored table has no data timestamp until its first refresh. */
static DtInstant
stored_instant(Oid relid)
{
	DtState *state = dt_state_load(relid);
	TimestampTz known = state != NULL ? dt_activity_data_timestamp(state) : 0;

	return (DtInstant){known != 0 ? known : GetCurrentTransactionStartTimestamp(),
					   dt_watermark_value(state)};
}

/* The query is run as written, so a plan with stages serves only to find values computed once. */
static const DtPlan *
compile_to_check(const DtDefinition *definition)
{
	DtPlan *plan;

	dt_custom_settings_check(definition);
	if (definition->refresh_mode != DT_MODE_INCREMENTAL && dt_parts_load(definition->relid) == NIL)
		return dt_compile_table(definition, dt_binding_peek(definition), DT_MODE_FULL);
	plan = dt_compile_as_built(definition, dt_binding_peek(definition));

	/* The copies are only as new as the table.  Their floats were added exactly. */
	if (plan->copies != NIL)
		plan->query = dt_floats_add_exactly_anywhere(
			dt_compile_table(definition, dt_binding_peek(definition), DT_MODE_FULL)->query);
	return plan;
}

static List *
outside_of(DtRegion *region)
{
	return region != NULL ? dt_region_outside(region->predicate) : NIL;
}

static bool
reads_once_column(Node *condition, const DtPlan *plan)
{
	Bitmapset *columns = dt_expr_columns(condition);

	for (int column = -1; (column = bms_next_member(columns, column)) >= 0;)
		if (bms_is_member(column - 1, dt_plan_once_columns(plan)))
			return true;
	return false;
}

/*
 * If values computed once decide which rows are frozen or dropped, the query
 * cannot tell.  Then this gives the last stage's rows, and otherwise NULL.
 */
static Query *
rows_as_filtered(const DtDefinition *definition, DtRegion *region, const DtPlan *plan)
{
	List *conditions = list_concat(outside_of(region), dt_expectations_kept(definition));
	DtState *state = dt_state_load(definition->relid);
	DtRun *run = dt_run_init(plan, state);

	if (!reads_once_column((Node *) conditions, plan) || state == NULL ||
		state->fingerprint != plan->fingerprint || !dt_stages_attach(run))
		return NULL;
	return dt_run_result_query(run);
}

/* In all but the values computed once.  A stage need not hold frozen rows. */
static int64
count_unlike(Oid relid, DtRegion *region, const DtPlan *plan, Query *query, Query *staged)
{
	DtTarget *target = dt_target_open(relid);
	DtNetter *netter = dt_netter_create(target->changes_desc, NULL);
	Bitmapset *once = dt_plan_once_columns(plan);
	List *conditions = outside_of(region);
	int64 count = 0;
	ListCell *cell;

	foreach(cell, conditions)
		if (reads_once_column(lfirst(cell), plan))
			conditions = foreach_delete_current(conditions, cell);
	for (int weight = -1; weight <= 1; weight += 2)
	{
		DtBuilder *rows = dt_select_from_query(weight > 0 ? query : staged, conditions);

		for (int i = -1; (i = bms_next_member(once, i)) >= 0;)
		{
			TargetEntry *output = list_nth(rows->query->targetList, i);

			output->expr = dt_expr_null_like(output->expr);
		}
		dt_builder_output(rows, dt_expr_bigint(weight));
		dt_execute_whole(rows->query, dt_netter_changes_sink(netter));
	}
	dt_netter_drain(netter, dt_change_count, &count);
	dt_target_close(target);
	return count;
}

int64
dt_refresh_verify(Oid relid)
{
	DtDefinition *definition = lock_definition(relid);
	DtSavedUser user;
	const DtPlan *plan;
	Query *query;
	Query *staged;
	DtRegion *region;
	int64 count = 0;

	dt_settings_enter(definition, &user);
	plan = compile_to_check(definition);
	region = dt_frozen_region(definition, dt_state_load(relid));
	staged = rows_as_filtered(definition, region, plan);
	PushCopiedSnapshot(GetTransactionSnapshot());
	query = (Query *) dt_clock_bind((Node *) dt_plan_query_to_check(plan), stored_instant(relid));
	if (staged != NULL)
		count = count_unlike(relid, region, plan, query, staged);
	count += dt_apply_count_differences(relid,
										dt_filter_query(definition,
														region,
														plan,
														staged != NULL ? staged : query),
										dt_plan_once_columns(plan),
										region != NULL ? region->test : NULL);
	PopActiveSnapshot();
	dt_settings_leave(&user);
	return count;
}

void
dt_refresh_find_dropped(Oid relid, DtSink sink)
{
	DtDefinition *definition = lock_definition(relid);
	DtSavedUser user;
	DtRegion *region;
	const DtPlan *plan;
	Query *query;

	dt_settings_enter(definition, &user);
	plan = compile_to_check(definition);
	region = dt_frozen_region(definition, dt_state_load(relid));
	query = rows_as_filtered(definition, region, plan);
	if (query == NULL)
		query = (Query *) dt_clock_bind((Node *) plan->query, stored_instant(relid));
	if (region != NULL)
		query = dt_select_from_query(query, outside_of(region))->query;
	dt_expectations_find_dropped(definition, query, sink);
	if (definition->drops_rows)
		dt_dropped_list(definition, dt_binding_peek(definition), stored_instant(relid), sink);
	dt_settings_leave(&user);
}

static char *
explain_filter(const DtDefinition *definition, const DtPlan *plan)
{
	DtRegion *region = dt_frozen_region(definition, dt_state_load(definition->relid));
	char *key = region != NULL ? dt_identity_describe(definition->relid, plan, region->predicate) :
								 NULL;
	StringInfo text = makeStringInfo();

	appendStringInfoString(text, dt_watermark_explain(definition, plan));
	if (definition->frozen.text != NULL)
		appendStringInfo(text, "Frozen where: %s\n", definition->frozen.text);
	if (key != NULL)
		appendStringInfo(text, "  Key of a row: %s\n", key);
	if (region != NULL && plan->tree != NULL)
	{
		DtSkippedKeys *skipped = dt_region_skip(dt_plan_copy(plan),
												dt_region_outside(region->predicate));

		for (int i = 0; i < list_length(plan->tree->stages); i++)
			if (skipped[i].input != NULL)
				appendStringInfo(text, "  Stage %d skips frozen data\n", i + 1);
	}
	if (definition->drops_rows)
		appendStringInfoString(text, "On error: DROP_ROW\n");
	foreach_ptr(DtExpectation, expectation, definition->expectations)
		appendStringInfo(text,
						 "Expectation %s: CHECK (%s) ON VIOLATION %s\n",
						 quote_identifier(expectation->name),
						 expectation->check.text,
						 dt_definition_action_name(expectation->action));
	return text->data;
}

char *
dt_refresh_explain(Oid relid)
{
	DtDefinition *definition = lock_definition(relid);
	DtRefreshMode mode = definition->refresh_mode;
	DtSavedUser user;
	const DtPlan *plan;
	char *text;

	dt_settings_enter(definition, &user);
	plan = dt_compile_as_built(definition, dt_binding_peek(definition));
	dt_job_check_plan(definition, plan);
	if (mode == DT_MODE_AUTO || plan->tree == NULL)
		mode = plan->tree != NULL ? DT_MODE_ADAPTIVE : DT_MODE_FULL;
	text = dt_compile_explain(plan, dt_sizes_describe(relid, plan));
	text = psprintf("Refresh mode: %s\n%s%s",
					dt_definition_mode_name(mode),
					explain_filter(definition, plan),
					text);
	dt_settings_leave(&user);
	return text;
}
