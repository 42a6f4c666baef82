/*
 * lifecycle.c
 *		Set up, upgrade and remove the derived state of a dynamic table.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "base/attempt.h"
#include "base/background.h"
#include "base/hidden.h"
#include "base/version.h"
#include "binding/binding.h"
#include "catalog/graph.h"
#include "catalog/private.h"
#include "catalog/privileges.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "compat.h"
#include "history/graph_history.h"
#include "history/violations.h"
#include "refresh/apply/target.h"
#include "refresh/clustering.h"
#include "refresh/job.h"
#include "refresh/refresh.h"
#include "refresh/shards/shards.h"
#include "refresh/stages/storage.h"
#include "refresh/watermark.h"

static void
report_once(Oid relid, Bitmapset *columns)
{
	DtTarget *target = dt_target_open(relid);

	for (int column = -1; (column = bms_next_member(columns, column)) >= 0;)
		ereport(NOTICE,
				errmsg("column \"%s\" of dynamic table \"%s\" will be computed once for each row",
					   get_attname(relid, target->attnums[column], false),
					   get_rel_name(relid)),
				errdetail("It is not immutable, so it is kept "
						  "while the row's inputs stay the same."));
	dt_target_close(target);
}

static void
report_obstacle(Oid relid, DtPlan *plan, DtAdvice advice)
{
	const char *name = get_rel_name(relid);

	ereport(NOTICE,
			advice.could_compute_once && plan->tree == NULL ?
				errmsg("dynamic table \"%s\" will be refreshed in full, "
					   "which REFRESH_MODE = INCREMENTAL would avoid",
					   name) :
			plan->tree == NULL ? errmsg("dynamic table \"%s\" will be refreshed in full", name) :
								 errmsg("a part of dynamic table \"%s\" will be recomputed, "
										"not refreshed incrementally",
										name),
			errdetail_internal("%s", plan->obstacle),
			advice.hint != NULL ? errhint("%s", advice.hint) : 0);
}

static void
report_missing_indexes(Oid relid, DtTree *tree)
{
	List *statements = dt_compile_lookups(tree, false);
	ListCell *cell;

	foreach(cell, statements)
		ereport(NOTICE,
				errmsg("a refresh of dynamic table \"%s\" may scan a whole table "
					   "for want of an index: %s",
					   get_rel_name(relid),
					   (char *) lfirst(cell)));
}

DtPlan *
dt_refresh_define(Oid relid)
{
	DtDefinition *definition = dt_definition_load(relid);
	DtState *state = dt_state_load(relid);
	DtSavedUser user;
	DtPlan *plan;
	DtAdvice advice;

	dt_settings_enter(definition, &user);
	plan = dt_job_compile(definition, dt_binding_load(definition));
	advice = dt_compile_advice(plan);
	dt_clustering_check(definition);
	dt_capture_check_privileges(plan->sources);
	dt_settings_leave(&user);

	if (list_member_oid(dt_graph_upstream(list_copy(plan->inputs)), relid))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("dynamic table \"%s\" would depend on itself", get_rel_name(relid)));
	if (plan->obstacle != NULL)
		report_obstacle(relid, plan, advice);
	report_once(relid, dt_plan_once_columns(plan));
	if (plan->tree != NULL)
		report_missing_indexes(relid, plan->tree);

	if (state == NULL)
	{
		state = palloc0(sizeof(DtState));
		state->relid = relid;
	}
	dt_watermark_define(definition, plan, state);
	state->incremental = plan->tree != NULL;
	state->mode_reason = unconstify(char *, plan->obstacle);
	dt_state_store(state);
	dt_state_store_inputs(relid, plan->inputs);
	return plan;
}

void
dt_refresh_prepare_capture(Oid relid)
{
	DtJob job = {.entry.relid = relid};

	if (!dt_state_lock(relid, false))
		return;
	if (!dt_job_load(&job))
		return;
	PushCopiedSnapshot(GetTransactionSnapshot());
	dt_job_prepare(&job);
	PopActiveSnapshot();
}

void
dt_refresh_forget(Oid relid)
{
	dt_stages_drop(relid);
	dt_shards_forget(relid);
	dt_violations_forget(relid, NULL);
	dt_history_forget(relid);
	dt_graph_history_forget(relid);
	dt_binding_forget(relid);
	dt_privilege_forget(relid);
	dt_private_remove(relid, "");
	dt_state_forget(relid);

	/* This keeps writers out of the sources, so nothing may be waited for after it. */
	dt_capture_forget_consumer(relid);
}

static void
upgrade_or_forget(void *arg)
{
	Oid relid = *(Oid *) arg;
	DtDefinition *definition;
	DtSavedUser user;

	/* A fragment has a state too.  Whoever has the lock is refreshing the table or dropping it. */
	if (dt_hidden_exists(relid) || !dt_state_lock(relid, false))
		return;
	definition = dt_definition_load(relid);
	if (definition == NULL)
	{
		dt_refresh_forget(relid);
		return;
	}
	dt_settings_enter(definition, &user);
	dt_job_upgrade(definition);
	dt_settings_leave(&user);
}

void
dt_refresh_upgrade_all(void)
{
	MemoryContext caller = CurrentMemoryContext;
	List *states = dt_background_begin() ? dt_state_load_all() : NIL;
	List *outdated = NIL;
	ListCell *cell;

	dt_version_check(WARNING);
	MemoryContextSwitchTo(caller);
	foreach_ptr(DtState, state, states)
	{
		if (dt_job_is_outdated(state))
			outdated = lappend_oid(outdated, state->relid);
	}
	dt_background_commit();

	/* One transaction could run out of locks.  A table's refresh will meet its error again. */
	foreach(cell, outdated)
	{
		if (dt_background_begin())
			(void) dt_attempt(upgrade_or_forget, &lfirst_oid(cell));
		dt_background_commit();
	}
	MemoryContextSwitchTo(caller);
	list_free(outdated);
}
