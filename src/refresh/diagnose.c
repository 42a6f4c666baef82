/*
 * diagnose.c
 *		Check and describe a dynamic table without changing it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "catalog/activity.h"
#include "catalog/binding.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "compiler/clock.h"
#include "compiler/region.h"
#include "compiler/stage.h"
#include "refresh/apply.h"
#include "refresh/job.h"
#include "refresh/refresh.h"
#include "refresh/screen.h"

static DtDefinition *
lock_definition(Oid relid)
{
	DtDefinition *definition;

	LockRelationOid(relid, AccessShareLock);
	definition = dt_definition_load(relid);
	if (definition == NULL)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("dynamic table with OID %u does not exist", relid));
	return definition;
}

/* A restored table has none until its first refresh. */
static TimestampTz
data_timestamp(Oid relid)
{
	DtState *state = dt_state_load(relid);
	TimestampTz known = state != NULL ? dt_activity_data_timestamp(state) : 0;

	return known != 0 ? known : GetCurrentTransactionStartTimestamp();
}

int64
dt_refresh_verify(Oid relid)
{
	DtDefinition *definition = lock_definition(relid);
	DtSavedUser user;
	DtPlan *plan;
	Query *query;
	DtRegion *region;
	int64 count;

	/* The query as written, so that the check owes nothing to stages or rules. */
	dt_settings_enter(definition, &user);
	plan = dt_compile(dt_binding_peek(definition),
					  definition->refresh_mode == DT_MODE_INCREMENTAL ? DT_MODE_INCREMENTAL :
																		DT_MODE_FULL);
	PushCopiedSnapshot(GetTransactionSnapshot());
	query = (Query *) dt_clock_bind((Node *) dt_plan_query_to_check(plan), data_timestamp(relid));
	region = dt_frozen_region(definition, dt_state_load(relid));
	count = dt_apply_count_differences(relid,
									   dt_screen_query(definition, region, query),
									   dt_plan_once_columns(plan),
									   region != NULL ? region->formula : NULL);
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
	Query *query;

	dt_settings_enter(definition, &user);
	query = dt_compile(dt_binding_peek(definition), DT_MODE_FULL)->query;
	query = (Query *) dt_clock_bind((Node *) query, data_timestamp(relid));
	region = dt_frozen_region(definition, dt_state_load(relid));
	if (region != NULL)
		query = dt_formula_filter(query, dt_region_outside(region->predicate))->query;
	dt_expectations_find_dropped(definition, query, sink);
	dt_settings_leave(&user);
}

static char *
explain_screen(const DtDefinition *definition, DtPlan *plan)
{
	DtRegion *region = dt_frozen_region(definition, dt_state_load(definition->relid));
	StringInfo text = makeStringInfo();
	ListCell *cell;

	if (definition->frozen.text != NULL)
		appendStringInfo(text, "Frozen where: %s\n", definition->frozen.text);
	if (region != NULL && plan->tree != NULL)
	{
		dt_region_skip(plan->tree, dt_region_outside(region->predicate));
		foreach(cell, plan->tree->stages)
			if (((DtStage *) lfirst(cell))->skipped != NULL)
				appendStringInfo(text,
								 "  Stage %d skips frozen data\n",
								 ((DtStage *) lfirst(cell))->number);
	}
	foreach(cell, definition->expectations)
	{
		DtExpectation *expectation = lfirst(cell);

		appendStringInfo(text,
						 "Expectation %s: CHECK (%s) ON VIOLATION %s\n",
						 quote_identifier(expectation->name),
						 expectation->check.text,
						 dt_definition_action_name(expectation->action));
	}
	return text->data;
}

char *
dt_refresh_explain(Oid relid)
{
	DtDefinition *definition = lock_definition(relid);
	DtRefreshMode mode = definition->refresh_mode;
	DtSavedUser user;
	DtPlan *plan;
	char *text;

	dt_settings_enter(definition, &user);
	plan = dt_job_compile(definition, dt_binding_peek(definition));
	if (mode == DT_MODE_AUTO)
		mode = plan->tree != NULL ? DT_MODE_ADAPTIVE : DT_MODE_FULL;
	text = dt_compile_explain(plan);
	text = psprintf("Refresh mode: %s\n%s%s",
					dt_definition_mode_name(mode),
					explain_screen(definition, plan),
					text);
	dt_settings_leave(&user);
	return text;
}
