/*
 * lifecycle.c
 *		Set up and remove the derived state of a dynamic table.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "catalog/binding.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "refresh/job.h"
#include "refresh/refresh.h"
#include "refresh/stages.h"

static bool
reaches(List *inputs, Oid relid, List **seen)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, inputs)
	{
		Oid input = lfirst_oid(cell);

		if (input == relid)
			return true;
		if (list_member_oid(*seen, input))
			continue;
		*seen = lappend_oid(*seen, input);
		if (reaches(dt_state_inputs(input), relid, seen))
			return true;
	}
	return false;
}

void
dt_refresh_define(Oid relid)
{
	DtDefinition *definition = dt_definition_load(relid);
	DtState *state = dt_state_load(relid);
	List *seen = NIL;
	DtSavedUser user;
	DtPlan *plan;

	dt_settings_enter(definition, &user);
	plan = dt_job_compile(definition, dt_binding_load(definition));
	dt_settings_leave(&user);

	if (reaches(plan->inputs, relid, &seen))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("dynamic table \"%s\" would depend on itself", get_rel_name(relid)));
	if (plan->full_reason != NULL)
		ereport(NOTICE,
				errmsg("dynamic table \"%s\" will be refreshed in full", get_rel_name(relid)),
				errdetail_internal("%s", plan->full_reason));

	if (state == NULL)
	{
		state = palloc0(sizeof(DtState));
		state->relid = relid;
	}
	state->full_reason = unconstify(char *, plan->full_reason);
	dt_state_store(state);
	dt_state_store_inputs(relid, plan->inputs);
}

void
dt_refresh_forget(Oid relid)
{
	dt_capture_forget_consumer(relid);
	dt_stages_drop(relid);
	dt_history_forget(relid);
	dt_binding_forget(relid);
	dt_state_forget(relid);
}
