/*
 * job.c
 *		Prepare the refresh of one dynamic table, before its snapshot is taken.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "catalog/custom_settings.h"
#include "catalog/guard.h"
#include "catalog/replication.h"
#include "catalog/state.h"
#include "refresh/job.h"
#include "refresh/reshape.h"
#include "refresh/restore.h"
#include "refresh/upgrade.h"

static void
describe_refresh(void *name)
{
	errcontext("refresh of dynamic table \"%s\"", (char *) name);
}

void
dt_job_enter(DtJob *job, DtJobScope *scope)
{
	dt_settings_enter(job->definition, &scope->user);
	if (job->discreet)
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

DtPlan *
dt_job_compile(const DtDefinition *definition, Query *query)
{
	DtPlan *plan = dt_compile(query, definition->refresh_mode);
	const char *hint;

	if (plan->obstacle == NULL || definition->refresh_mode == DT_MODE_AUTO)
		return plan;
	hint = dt_compile_advice(plan).hint;
	ereport(ERROR,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot refresh dynamic table \"%s\" incrementally",
				   get_rel_name(definition->relid)),
			errdetail_internal("%s", plan->obstacle),
			hint != NULL ? errhint("%s Otherwise use REFRESH_MODE = AUTO or FULL.", hint) :
						   errhint("Change the query, or use REFRESH_MODE = AUTO or FULL."));
	pg_unreachable();
}

void
dt_job_prepare(DtJob *job)
{
	Oid relid = job->definition->relid;
	DtJobScope scope;

	dt_restore_check(job->definition);
	dt_job_enter(job, &scope);
	dt_upgrade_table(job->definition);
	dt_custom_settings_check(job->definition);
	dt_replication_prepare(relid);
	dt_guard_provide_erasure(job->definition);
	job->plan = dt_job_compile(job->definition,
							   dt_reshape_bind(job->definition, true, &job->retyped));
	if (dt_state_store_inputs(relid, job->plan->inputs))
		dt_state_invalidate(relid, "the query reads other relations than before");
	job->feed = dt_capture_prepare(relid, job->plan->sources);
	dt_job_leave(&scope);
}
