/*
 * job.c
 *		Prepare the refresh of one dynamic table, before its snapshot is taken.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "base/version.h"
#include "binding/binding.h"
#include "catalog/custom_settings.h"
#include "catalog/guard.h"
#include "catalog/replication.h"
#include "catalog/search_path.h"
#include "catalog/state.h"
#include "compat.h"
#include "refresh/job.h"
#include "refresh/reshape.h"
#include "refresh/restore.h"
#include "refresh/shards/shards.h"
#include "refresh/stages/storage.h"

static void
describe_refresh(void *name)
{
	errcontext("refresh of dynamic table \"%s\"", (char *) name);
}

void
dt_job_enter(DtJob *job, DtJobScope *scope)
{
	dt_settings_enter(job->definition, &scope->user);
	if (job->redacts)
		dt_settings_silence();
	scope->error_context = (ErrorContextCallback){error_context_stack,
												  describe_refresh,
												  get_rel_name(job->entry.relid)};
	error_context_stack = &scope->error_context;
}

void
dt_job_leave(DtJobScope *scope)
{
	error_context_stack = scope->error_context.previous;
	dt_settings_leave(&scope->user);
}

static void
check_mode(const DtDefinition *definition, const DtPlan *plan)
{
	const char *hint;

	if (plan->obstacle == NULL || definition->refresh_mode == DT_MODE_AUTO)
		return;

	/* That obstacle ends with the transaction, but values computed once would be lost for good. */
	if (plan->has_written_shards && !contain_mutable_functions((Node *) plan->query))
		return;
	hint = dt_compile_advice(plan).hint;
	ereport(ERROR,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot refresh dynamic table \"%s\" incrementally",
				   get_rel_name(definition->relid)),
			errdetail_internal("%s", plan->obstacle),
			hint != NULL ? errhint("%s Otherwise use REFRESH_MODE = AUTO or FULL.", hint) :
						   errhint("Change the query, or use REFRESH_MODE = AUTO or FULL."));
}

DtPlan *
dt_job_compile(const DtDefinition *definition, Query *query)
{
	DtPlan *plan = dt_compile_as_built(definition, query);

	if (dt_shards_define(definition, plan))
		plan = dt_compile_as_built(definition, query);
	check_mode(definition, plan);
	return plan;
}

void
dt_job_check_plan(const DtDefinition *definition, const DtPlan *plan)
{
	if (!plan->has_policies)
		check_mode(definition, plan);
}

bool
dt_job_is_outdated(const DtState *state)
{
	return state != NULL && state->origin != dt_version_origin();
}

/*
 * pg_upgrade keeps our catalogs, but no internal trigger, so nothing is captured
 * or bound.  While the library and the extension differ, the event triggers stand
 * aside, so renames and drops go unseen.  Neither can be mended at the time: the
 * right library may not be running yet.
 */
void
dt_job_upgrade(const DtDefinition *definition)
{
	Oid relid = definition->relid;
	DtState *state = dt_state_load(relid);

	if (!dt_job_is_outdated(state))
		return;
	state->origin = dt_version_origin();
	state->fingerprint = 0;
	dt_state_store(state);
	dt_capture_abandon(relid, "the server or the extension was upgraded");

	dt_stages_release_types(relid);
	dt_shards_forget(relid);
	dt_search_path_note_missing(relid);
	dt_guard_provide_erasure(definition);
	dt_guard_cover_partitions(relid);
	(void) dt_binding_bind(definition, true);
	dt_binding_follow(relid, true);
	dt_binding_renew(relid);
}

static DtDefinition *
copy_of(const DtDefinition *definition)
{
	return memcpy(palloc(sizeof(DtDefinition)), definition, sizeof(DtDefinition));
}

bool
dt_job_load(DtJob *job)
{
	Oid relid = job->entry.relid;

	job->clock = dt_plan_cache_clock();
	job->state = dt_state_load(relid);
	if (job->state == NULL)
		return false;
	job->cached = dt_plan_cache_find(relid);
	job->definition = job->cached != NULL ? copy_of(job->cached->definition) :
											dt_definition_load(relid);
	return job->definition != NULL;
}

static List *
captured_sources(const DtPlan *plan)
{
	List *sources = NIL;

	foreach_ptr(DtSource, source, plan->sources)
		if (!list_member_oid(plan->copies, source->relid))
			sources = lappend(sources, source);
	return sources;
}

/* Whatever this writes invalidates the plan, so only a pass that finds all in order is kept. */
static void
prepare_in_full(DtJob *job)
{
	Oid relid = job->definition->relid;
	DtJobScope scope;
	Query *query;
	List *logs;
	bool widened;

	dt_job_enter(job, &scope);
	dt_job_upgrade(job->definition);
	dt_custom_settings_check(job->definition);
	dt_replication_prepare(relid);
	dt_guard_provide_erasure(job->definition);
	query = dt_reshape_bind(job->definition, true, &job->retyped);
	job->cached = dt_plan_cache_compile(job->definition, query, job->clock);
	if (dt_shards_prepare(job->definition, job->cached->plan))
		job->cached = dt_plan_cache_compile(job->definition, query, job->clock);
	job->plan = job->cached->plan;
	dt_job_check_plan(job->definition, job->plan);
	if (dt_state_store_inputs(relid, job->plan->inputs))
		dt_state_invalidate(relid, "the query reads other relations than before");
	job->feed = dt_capture_prepare(relid, captured_sources(job->plan));
	job->state = dt_state_load(relid);

	/* The plan would not hear that a change to its stages was rolled back. */
	widened = job->plan->tree != NULL && job->plan->fingerprint == job->state->fingerprint &&
			  dt_stages_widen(relid, job->plan->tree);
	if (!widened && dt_capture_is_settled(job->feed, &logs))
		dt_plan_cache_note_prepared(job->cached, logs);
	dt_job_leave(&scope);
}

void
dt_job_prepare(DtJob *job)
{
	DtCachedPlan *cached = job->cached;

	dt_restore_check(job->definition, job->state);

	/* Another process may have rebuilt the table, by a plan that takes other indexes. */
	if (cached == NULL || !cached->is_prepared ||
		cached->plan->fingerprint != job->state->fingerprint || !dt_plan_cache_lock(cached))
	{
		prepare_in_full(job);
		return;
	}
	job->plan = cached->plan;
	job->feed = dt_capture_resume(job->state, job->plan->sources, cached->logs);
}

/* Only this backend can have changed it since, by DDL in a trigger upstream. */
DtState *
dt_job_state(DtJob *job)
{
	return job->clock == dt_plan_cache_clock() ? job->state : dt_state_load(job->entry.relid);
}
