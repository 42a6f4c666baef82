/*
 * diagnose.c
 *		Check and describe a dynamic table without changing it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "catalog/activity.h"
#include "catalog/binding.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "compiler/clock.h"
#include "refresh/apply.h"
#include "refresh/job.h"
#include "refresh/refresh.h"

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
	int64 count;

	/* The query as written, so that the check owes nothing to stages or rules. */
	dt_settings_enter(definition, &user);
	plan = dt_compile(dt_binding_peek(definition),
					  definition->refresh_mode == DT_MODE_INCREMENTAL ? DT_MODE_INCREMENTAL :
																		DT_MODE_FULL);
	PushCopiedSnapshot(GetTransactionSnapshot());
	query = (Query *) dt_clock_bind((Node *) dt_plan_query_to_check(plan), data_timestamp(relid));
	count = dt_apply_count_differences(relid, query, dt_plan_once_columns(plan));
	PopActiveSnapshot();
	dt_settings_leave(&user);
	return count;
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
	text =
		psprintf("Refresh mode: %s\n%s", dt_definition_mode_name(mode), dt_compile_explain(plan));
	dt_settings_leave(&user);
	return text;
}
