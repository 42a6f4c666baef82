/*
 * diagnose.c
 *		Check and describe a dynamic table without changing it.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "catalog/binding.h"
#include "catalog/settings.h"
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

int64
dt_refresh_verify(Oid relid)
{
	DtDefinition *definition = lock_definition(relid);
	DtSavedUser user;
	DtPlan *plan;
	int64 count;

	/* The query as written, so that the check owes nothing to stages or rules. */
	dt_settings_enter(definition, &user);
	plan = dt_compile(dt_binding_peek(definition), false);
	PushCopiedSnapshot(GetTransactionSnapshot());
	count = dt_apply_count_differences(relid, plan->query);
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
