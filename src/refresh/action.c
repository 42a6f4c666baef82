/*
 * action.c
 *		Refresh one prepared dynamic table: choose what to do, and do it.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/catalog.h"
#include "catalog/guard.h"
#include "catalog/state.h"
#include "compat.h"
#include "compiler/passes/dependencies.h"
#include "compiler/region.h"
#include "history/activity.h"
#include "refresh/apply/locator.h"
#include "refresh/choice.h"
#include "refresh/clustering.h"
#include "refresh/delta/costs.h"
#include "refresh/delta/delta.h"
#include "refresh/dropped.h"
#include "refresh/duplicates.h"
#include "refresh/indexes.h"
#include "refresh/job.h"
#include "refresh/partitions/statistics.h"
#include "refresh/redact.h"
#include "refresh/rows/execute.h"
#include "refresh/rows/reads.h"
#include "refresh/rows/rows.h"
#include "refresh/shards/shards.h"
#include "refresh/stages/frozen_keys.h"
#include "refresh/stages/storage.h"
#include "refresh/stages/vacated.h"
#include "refresh/waste.h"
#include "refresh/watermark.h"

typedef struct Work
{
	DtJob *job;
	DtState *state;
	DtWatermarkStep watermark;
	DtRun *run;		/* that is being tried: "guarded", or one that catches no errors */
	DtRun *guarded; /* by the table's own plan */
	DtDropped *dropped;
	DtRun *rebuilt; /* whose stages are being built */
	DtRowCounts counts;
	DtReads reads;
} Work;

static void
choose(DtJob *job, DtRefreshAction action, const char *reason)
{
	job->entry.action = action;
	job->entry.action_reason = reason;
}

static void
choose_action(DtJob *job, DtRun *run, const char *lost_changes)
{
	DtSituation situation = {job->definition, run, lost_changes};
	DtChoice choice;

	dt_run_set_changes(run, lost_changes == NULL ? job->feed : NULL, NIL);
	dt_duplicates_refuse(run);
	situation.was_unguarded = dt_guard_repair(run->state->relid);
	situation.force_full = job->force_full;
	choice = dt_choice_make(&situation);
	choose(job, choice.action, choice.reason);
}

static void
advance_watermark(Work *work, bool has_changes)
{
	DtJob *job = work->job;
	DtRun *run;

	/* The tables upstream have just stored theirs. */
	if (job->cached->upstream != NIL)
		dt_catalog_advance_command();

	/* An input that gets its first watermark sends an invalidation. */
	if (!job->cached->may_have_watermark && job->clock == dt_plan_cache_clock())
		return;
	run = dt_run_init(job->plan, work->state);
	dt_run_set_changes(run, has_changes && !job->force_full ? job->feed : NULL, NIL);
	run->read_ahead = job->read_ahead;
	work->watermark = *dt_watermark_advance(run, job->cached->upstream, NIL);
	job->inherits_from = work->watermark.inherited;
}

void
dt_job_read_ahead(DtJob *job)
{
	DtJobScope scope;

	dt_job_enter(job, &scope);
	job->read_ahead = dt_watermark_read_ahead(dt_run_init(job->plan, dt_job_state(job)));
	dt_job_leave(&scope);
}

static void
begin_counting(Work *work)
{
	List *tables = list_concat(dt_capture_logs(work->job->feed),
							   work->job->plan->dependencies->locked);

	list_sort(tables, list_oid_cmp);
	list_deduplicate_oid(tables);
	work->reads = dt_reads_begin();
	dt_reads_add(&work->reads, work->state->relid);
	foreach_oid(table, tables)
		dt_reads_add(&work->reads, table);
	dt_execute_count_partitions(&work->reads);
}

static const char *
open_feed(Work *work, List **vacated)
{
	DtJob *job = work->job;
	const char *lost_changes = dt_vacated_open_feed(job->feed, job->plan, work->state, vacated);

	foreach_oid(relid, dt_capture_scanned(job->feed))
		if (!list_member_oid(work->reads.relids, relid))
			dt_reads_add(&work->reads, relid);
	return lost_changes;
}

static bool
may_hide_rows(Oid relid)
{
	Relation rel = relation_open(relid, AccessShareLock);
	bool hides = rel->rd_rel->relkind == RELKIND_VIEW ? RelationIsSecurityView(rel) :
														rel->rd_rel->relrowsecurity;

	relation_close(rel, AccessShareLock);
	return hides;
}

/* A scan also counts the rows that a policy or a barrier view goes on to reject. */
static bool
may_read_hidden_rows(const DtPlan *plan)
{
	/* A function may read as any role. */
	if (plan->dependencies->reads_rows)
		foreach_oid(relid, plan->dependencies->locked)
			if (may_hide_rows(relid))
				return true;
	return dt_plan_hides_rows(plan);
}

static int64
count_rows_read(Work *work)
{
	if (may_read_hidden_rows(work->job->plan))
		return -1;
	if (work->rebuilt != NULL)
		foreach_ptr(DtStage, stage, work->rebuilt->plan->tree->stages)
			dt_reads_add_new(&work->reads, dt_run_stage(work->rebuilt, stage)->storage);
	dt_reads_add_new(&work->reads, work->state->locator);
	return dt_reads_count(&work->reads);
}

static void
provide_locator(Work *work)
{
	if (work->job->plan->tree != NULL)
		dt_locator_provide(work->state, work->job->plan->tree);
}

/* Could an expression have raised this for the values that it was given? */
static bool
is_data_error(ErrorData *error)
{
	switch (ERRCODE_TO_CATEGORY(error->sqlerrcode))
	{
		case ERRCODE_CARDINALITY_VIOLATION:
		case ERRCODE_CASE_NOT_FOUND:
		case ERRCODE_DATA_EXCEPTION:
		case ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION:
		case ERRCODE_SQL_ROUTINE_EXCEPTION:
		case ERRCODE_EXTERNAL_ROUTINE_EXCEPTION:
		case ERRCODE_PROGRAM_LIMIT_EXCEEDED:
		case ERRCODE_PLPGSQL_ERROR:
			return true;
		default:
			return false;
	}
}

/* Must the query itself be run to tell whether to fail?  Only its errors may quote hidden rows. */
static bool
may_be_spurious(const DtPlan *plan, ErrorData *error)
{
	return is_data_error(error) || (!dt_attempt_is_transient(error) && dt_plan_hides_rows(plan));
}

static bool
is_being_defined(DtJob *job)
{
	return job->entry.trigger == DT_TRIGGER_CREATION && !OidIsValid(job->entry.requested_by);
}

static void
apply_query(Work *work, Query *query, bool skip_frozen)
{
	work->counts = dt_run_apply_query(work->run, query, skip_frozen);
}

/* From the stages, not the query: floats might add up differently a second time. */
static void
rebuild_stages_and_rows(void *arg)
{
	Work *work = arg;

	dt_stages_rebuild(work->rebuilt, !work->job->force_full);
	apply_query(work, dt_run_result_query(work->rebuilt), true);
}

/* The count tells later refreshes what they would save by giving up. */
static void
rebuild_and_count(void *arg)
{
	Work *work = arg;
	DtBudget counted = {0};

	if (work->job->definition->refresh_mode == DT_MODE_INCREMENTAL)
		rebuild_stages_and_rows(work);
	else
	{
		dt_budget_run(&counted, rebuild_stages_and_rows, work);
		dt_costs_note_rebuild(&work->state->costs, work->rebuilt->plan, &counted);
	}
}

static void
apply_unfrozen_rows(void *work)
{
	apply_query(work, ((Work *) work)->run->plan->query, true);
}

/* Is this about the result, so that another way to compute it would not help? */
static bool
is_violation(ErrorData *error)
{
	return error->table_name != NULL && error->constraint_name != NULL;
}

/* Returns an error that the query as written might not raise, or NULL. */
static ErrorData *
try_to_rebuild(Work *work, DtRun *run)
{
	ErrorData *error;

	work->rebuilt = run;
	error = dt_attempt(rebuild_and_count, work);

	/* A stage can compute values that the query itself would skip. */
	if (error != NULL && (!may_be_spurious(run->plan, error) || is_violation(error)))
		ReThrowError(error);
	return error;
}

static void
run_query_as_written(Work *work)
{
	DtRun *with_values = dt_run_as_written(work->run);
	DtRegion *region = dt_filter_region(work->run->filter);

	if (with_values != NULL && try_to_rebuild(work, with_values) == NULL)
		return;

	dt_stages_drop(work->state->relid);
	if (region != NULL)
	{
		ErrorData *error = dt_attempt(apply_unfrozen_rows, work);

		/* Pushed down, the predicate can meet rows that the query's own conditions reject. */
		if (error == NULL)
			return;
		if (!is_data_error(error) || is_violation(error))
			ReThrowError(error);
	}
	apply_query(work, work->run->plan->query, false);
}

static void
recompute_guarded(Work *work)
{
	DtJob *job = work->job;
	ErrorData *error = job->plan->tree != NULL ? try_to_rebuild(work, work->run) : NULL;
	MemoryContext context = CurrentMemoryContext;

	if (error != NULL)
		job->entry.action_reason =
			psprintf("%s; the query was run as written, because a stage raised an error: %s",
					 job->entry.action_reason,
					 dt_redact_message(job->plan, error));
	if (error == NULL && job->plan->tree != NULL)
		return;
	PG_TRY();
	{
		run_query_as_written(work);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		dt_dropped_add_hint(job->definition, error);
		ReThrowError(error);
	}
	PG_END_TRY();
}

/*
 * Under ON_ERROR = DROP_ROW, does the work without catching errors.  Returns false if it is
 * still to be done, and otherwise sets "error".
 */
static bool
try_unguarded(Work *work, void (*function)(void *work), bool incremental, ErrorData **error)
{
	work->run = dt_dropped_unguarded_run(work->dropped, incremental);
	if (work->run != NULL)
	{
		*error = dt_attempt(function, work);
		if (*error == NULL || (*error)->sqlerrcode == DT_ERRCODE_TOO_COSTLY ||
			work->run->applying || !may_be_spurious(work->job->plan, *error) ||
			is_violation(*error))
			return true;
	}
	work->run = work->guarded;
	return false;
}

static void
recompute_unguarded(void *arg)
{
	Work *work = arg;

	if (work->job->plan->tree == NULL)
	{
		run_query_as_written(work);
		return;
	}
	work->rebuilt = work->run;
	rebuild_and_count(work);
}

static void
recompute(Work *work)
{
	DtJob *job = work->job;
	Oid former_last = dt_stages_last(work->state->relid);
	List *deferred = work->state->initialized ? NIL : dt_indexes_defer(work->state);
	ErrorData *error;

	dt_activity_enter_phase(DT_PHASE_RECOMPUTING, job->entry.action);
	if (work->state->rebuild_reason != NULL)
		dt_guard_cover_partitions(work->state->relid);

	/* Values computed once are taken from there. */
	if (!list_member_oid(work->reads.relids, former_last))
		dt_reads_add(&work->reads, former_last);
	if (!try_unguarded(work, recompute_unguarded, false, &error))
		recompute_guarded(work);
	else if (error != NULL)
		ReThrowError(error);

	dt_indexes_build(deferred);
	if (is_being_defined(job))
		dt_locator_replace(work->state, job->plan->tree);
	else
		provide_locator(work);
}

static void
apply_changes(void *arg)
{
	Work *work = arg;
	DtJob *job = work->job;
	MemoryContext context =
		AllocSetContextCreate(CurTransactionContext, "incremental refresh", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	char *reason = dt_delta_apply(work->run, &work->counts);

	MemoryContextSwitchTo(caller);
	job->entry.action_reason = reason != NULL ? pstrdup(reason) : NULL;
	MemoryContextDelete(context);
}

static bool
only_time_passed(const DtRun *run)
{
	return run->plan->reads_clock && run->ncrossed == 0 && dt_run_count_changes(run) == 0 &&
		   !run->plan->untracked;
}

static void
refresh_incrementally(Work *work)
{
	DtJob *job = work->job;
	ErrorData *error;

	dt_activity_enter_phase(DT_PHASE_COMPUTING_CHANGES, job->entry.action);
	foreach_ptr(DtStage, stage, work->run->plan->tree->stages)
		dt_reads_add(&work->reads, dt_run_stage(work->run, stage)->storage);
	provide_locator(work);
	if (!try_unguarded(work, apply_changes, true, &error))
		error = dt_attempt(apply_changes, work);
	if (error == NULL || error->sqlerrcode == DT_ERRCODE_TOO_COSTLY)
		dt_waste_note(job->plan,
					  work->run,
					  &work->reads,
					  work->counts.inserted + work->counts.deleted);
	if (error == NULL && only_time_passed(work->run))
		choose(job, DT_ACTION_NO_DATA, NULL);
	if (error == NULL)
		return;

	if (error->sqlerrcode == DT_ERRCODE_CHECK_FAILED)
	{
		ereport(WARNING,
				errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("dynamic table \"%s\" failed a consistency check and is being rebuilt",
					   get_rel_name(job->entry.relid)),
				errdetail_internal("%s", error->message),
				errhint("A function in its query may be marked IMMUTABLE by mistake."));
		choose(job,
			   DT_ACTION_REINITIALIZE,
			   psprintf("a consistency check failed: %s", error->message));
	}
	else if (error->sqlerrcode == DT_ERRCODE_TOO_COSTLY)
	{
		dt_costs_note_giving_up(&work->state->costs, work->run);
		choose(job, DT_ACTION_FULL, error->message);
	}
	else if (!work->run->applying && may_be_spurious(job->plan, error))
	{
		/* A join of changes can pair rows that never coexisted, so only the query can say. */
		choose(job,
			   DT_ACTION_FULL,
			   psprintf("the changes raised an error: %s", dt_redact_message(job->plan, error)));
	}
	else
		ReThrowError(error);
	recompute(work);
}

/* Moves the watermark and the frozen region.  Returns whether that changed the state. */
static bool
advance_clocks(Work *work)
{
	DtJob *job = work->job;
	DtState *state = work->state;
	DtRegion *region = dt_filter_region(work->run->filter);
	DtInstant instant = {job->entry.data_timestamp, dt_watermark_reached(&work->watermark)};
	bool moved = dt_watermark_set(state, work->watermark.reached);
	bool froze = dt_frozen_advance(job->definition, region, state, instant);

	if (region != NULL && region->growing != NULL &&
		(froze || job->entry.action != DT_ACTION_NO_DATA))
		dt_frozen_keys_delete(job->plan,
							  state,
							  dt_region_at(region->growing, dt_frozen_instant(state)));
	return moved || froze;
}

static void
record_success(Work *work)
{
	DtJob *job = work->job;
	DtState *state = work->state;
	bool scheduled = job->entry.trigger == DT_TRIGGER_SCHEDULED;
	bool advanced = advance_clocks(work);

	job->entry.state = DT_STATE_SUCCEEDED;
	job->entry.rows_inserted = work->counts.inserted;
	job->entry.rows_deleted = work->counts.deleted;
	job->entry.rows_read = count_rows_read(work);

	/* An idle table costs no transaction id and no WAL. */
	if (job->entry.action == DT_ACTION_NO_DATA && scheduled && !advanced &&
		!dt_capture_has_events(job->feed))
	{
		dt_capture_recheck(job->feed);

		/* Consumers that were refreshed side by side each left the log for the other. */
		if (dt_activity_data_timestamp(state) == state->data_timestamp)
			dt_capture_prune(job->feed);
		job->entry.end_time = GetCurrentTimestamp();
		dt_history_record_unchanged(&job->entry);
		return;
	}

	dt_activity_enter_phase(DT_PHASE_FINISHING, job->entry.action);
	dt_capture_advance(job->feed, state);
	job->entry.previous_timestamp = dt_activity_data_timestamp(state);
	job->entry.end_time = GetCurrentTimestamp();
	dt_history_record(&job->entry);

	/* Cached plans refuse to read an unfilled table, so the first fill must invalidate them. */
	if (!state->initialized)
		CacheInvalidateRelcacheByRelid(state->relid);
	state->initialized = true;
	state->data_timestamp = job->entry.data_timestamp;
	state->fingerprint = job->plan->fingerprint;
	state->incremental = job->plan->tree != NULL;
	state->mode_reason = unconstify(char *, job->plan->obstacle);
	state->rebuild_reason = NULL;
	dt_state_store(state);
	dt_capture_prune(job->feed);
}

static bool
follows_clock(Work *work)
{
	const DtPlan *plan = work->job->plan;
	DtRegion *region = dt_filter_region(work->run->filter);

	return (plan->reads_clock && dt_clock_reads_now((Node *) plan->query)) ||
		   (region != NULL && dt_clock_reads_now((Node *) region->growing)) ||
		   work->watermark.untracked || plan->split != NULL;
}

/* The work here followed the change, but that on a shard did not. */
static void
finish_fetched(DtJob *job, DtFetched fetched)
{
	if (fetched.resent != NULL &&
		(job->entry.action == DT_ACTION_INCREMENTAL || job->entry.action == DT_ACTION_NO_DATA))
		choose(job, DT_ACTION_REINITIALIZE, fetched.resent);
	foreach_ptr(DtRows, changes, fetched.changes)
		dt_rows_end(changes);
}

static bool
has_used_temporary_objects(void)
{
	return (MyXactFlags & XACT_FLAGS_ACCESSEDTEMPNAMESPACE) != 0;
}

static void
run_job(DtJob *job)
{
	Work work = {job, dt_job_state(job), {job->entry.relid}};
	bool used_temporary_before = has_used_temporary_objects();
	DtJobScope scope;
	const char *lost_changes;
	DtFetched fetched = {0};
	List *vacated;

	dt_activity_begin(&job->entry);

	dt_job_enter(job, &scope);
	begin_counting(&work);
	lost_changes = open_feed(&work, &vacated);
	advance_watermark(&work, lost_changes == NULL);

	/* The watermark reads the shards too, and must not be ahead of the rows. */
	if (job->reader != NULL)
		fetched = dt_shards_fetch(job->reader, work.state);
	work.run = dt_run_begin(job->plan,
							job->definition,
							work.state,
							&job->entry,
							dt_watermark_reached(&work.watermark),
							NULL);
	work.run->vacated = vacated;
	work.run->fetched = fetched.changes;
	dt_watermark_check(&work.watermark, job->plan, work.run);
	job->follows_clock = follows_clock(&work);
	choose_action(job, work.run, lost_changes);
	work.guarded = work.run;
	work.dropped = dt_dropped_begin(job->definition, work.run, &job->entry);
	if (job->entry.action == DT_ACTION_INCREMENTAL)
		refresh_incrementally(&work);
	else if (job->entry.action != DT_ACTION_NO_DATA)
		recompute(&work);
	if (work.dropped != NULL)
		dt_dropped_finish(work.dropped);
	if (work.run->filter != NULL)
		dt_filter_finish(work.run->filter, job->force_full, &work.counts);
	finish_fetched(job, fetched);

	/* The search path cannot leave them out, and no other session would find them. */
	if (has_used_temporary_objects() && !used_temporary_before)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a function called by dynamic table \"%s\" uses a temporary table",
					   get_rel_name(job->entry.relid)),
				errdetail("A refresh must give the same rows in every session."),
				errhint("Have the function use a permanent table, "
						"and qualify its name with the schema."));
	if (!work.state->initialized)
		dt_clustering_sort(job->definition);
	record_success(&work);
	dt_statistics_follow(work.state->relid, work.counts.inserted + work.counts.deleted);
	job->follows_clock |= dt_frozen_is_deferred(work.state);
	dt_job_leave(&scope);
}

void
dt_job_run(DtJob *job)
{
	PG_TRY();
	{
		run_job(job);
	}
	PG_CATCH();
	{
		dt_execute_count_partitions(NULL);
		PG_RE_THROW();
	}
	PG_END_TRY();
	dt_execute_count_partitions(NULL);
}
