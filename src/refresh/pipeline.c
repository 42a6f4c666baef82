/*
 * pipeline.c
 *		Refresh dynamic tables and those upstream of them on one snapshot.
 *
 * Everything is locked and compiled first, so that the snapshot is newer than
 * every definition and every earlier refresh that it will be used with.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/sinval.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/last_write.h"
#include "base/locking.h"
#include "base/processes.h"
#include "base/relation.h"
#include "base/yield.h"
#include "binding/binding.h"
#include "catalog/privileges.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "catalog/warehouse.h"
#include "compat.h"
#include "compiler/passes/dependencies.h"
#include "history/activity.h"
#include "refresh/instant.h"
#include "refresh/job.h"
#include "refresh/redact.h"
#include "refresh/refresh.h"

typedef struct Member
{
	DtJob job;
	char *name;
	DtWarehouse warehouse;
	DtWatch *watch;
	bool locked;
	bool visiting;
	List *upstream; /* Members */
} Member;

typedef struct Pipeline
{
	List *targets;
	DtRefreshTrigger trigger;
	bool force_full;
	List *requests; /* these four are those of dt_refresh_run_scheduled() */
	bool inherit;
	void (*started)(void *arg);
	void *started_arg;

	List *members;
	List *in_order; /* upstream first */
	Member *current;
} Pipeline;

/* Locks do not keep a backend out of its own refresh. */
static bool refresh_is_running = false;

static bool
is_scheduled(Pipeline *pipeline)
{
	return pipeline->trigger == DT_TRIGGER_SCHEDULED;
}

static void
set_error(Member *member, const ErrorData *error)
{
	DtHistoryEntry *entry = &member->job.entry;
	int timeout = member->warehouse.statement_timeout;

	dt_refresh_describe_error(entry, error);
	if (entry->state == DT_STATE_CANCELLED && timeout > 0 &&
		TimestampDifferenceExceeds(entry->start_time, entry->end_time, timeout))
		dt_refresh_set_outcome(
			entry,
			DT_STATE_FAILED,
			error->sqlerrcode,
			psprintf("the refresh exceeded the statement timeout of warehouse \"%s\"",
					 NameStr(member->warehouse.name)));
}

static void
choose_warehouse(Member *member)
{
	DtDefinition *definition = member->job.definition;
	bool builds = !member->job.state->initialized || member->job.state->rebuild_reason != NULL;

	member->warehouse = dt_warehouse_find(builds && definition->initialization_warehouse != NULL ?
											  definition->initialization_warehouse :
											  definition->warehouse);
	member->job.entry.warehouse = member->warehouse.id;
	dt_warehouse_check_usage(&member->warehouse, dt_relation_owner(definition->relid));
}

static void
prepare_member(void *arg)
{
	Member *member = arg;

	choose_warehouse(member);
	dt_job_prepare(&member->job);
}

static void
apply_setting(const char *name, int value)
{
	if (value != DT_WAREHOUSE_UNSET)
		dt_settings_apply(name, psprintf("%d", value));
}

/* Runs a refresh under its warehouse's settings and timeout, and charges it the time. */
static void
run_in_warehouse(void (*run)(DtJob *job), DtJob *job, const DtWarehouse *warehouse)
{
	TimestampTz start = GetCurrentTimestamp();
	TimestampTz ours = TimestampTzPlusMilliseconds(start, (int64) warehouse->statement_timeout);
	TimestampTz sessions = get_timeout_active(STATEMENT_TIMEOUT) ?
							   get_timeout_finish_time(STATEMENT_TIMEOUT) :
							   DT_NOEND;
	bool timed = warehouse->statement_timeout > 0 && ours < sessions;
	int guc_level = NewGUCNestLevel();

	apply_setting("work_mem", warehouse->work_mem);
	apply_setting("max_parallel_workers_per_gather", warehouse->parallel_workers);
	apply_setting("max_parallel_maintenance_workers", warehouse->parallel_workers);

	/* The server counts all parallel workers against this, so the application's come first. */
	if (job->entry.trigger == DT_TRIGGER_SCHEDULED &&
		warehouse->parallel_workers == DT_WAREHOUSE_UNSET)
	{
		int room = dt_processes_parallel_room();

		apply_setting("max_parallel_workers", Min(max_parallel_workers, room));
	}
	if (timed)
		enable_timeout_at(STATEMENT_TIMEOUT, ours);

	PG_TRY();
	{
		run(job);

		/* A timeout that has fired must not strike whatever runs next. */
		if (timed)
			disable_timeout(STATEMENT_TIMEOUT, true);
		CHECK_FOR_INTERRUPTS();
	}
	PG_FINALLY();
	{
		if (timed && sessions != DT_NOEND)
			enable_timeout_at(STATEMENT_TIMEOUT, sessions);
		else if (timed)
			disable_timeout(STATEMENT_TIMEOUT, false);
		dt_activity_charge_warehouse(warehouse->id, GetCurrentTimestamp() - start);
	}
	PG_END_TRY();
	AtEOXact_GUC(false, guc_level);
}

static void
run_member(void *arg)
{
	Member *member = arg;
	DtJob *job = &member->job;

	run_in_warehouse(dt_job_run, job, &member->warehouse);

	/* Rows can cross a test of the clock, or freeze, at any time, so such a table gets no watch. */
	if (job->entry.trigger == DT_TRIGGER_SCHEDULED && job->entry.action == DT_ACTION_NO_DATA &&
		!job->follows_clock)
		member->watch = dt_watch_make(job->entry.relid, job->plan, job->inherits_from);
}

/* In a scheduled refresh one table's error must not undo the others. */
static void
run_step(Pipeline *pipeline, Member *member, void (*step)(void *member))
{
	ErrorData *error = NULL;

	pipeline->current = member;
	if (is_scheduled(pipeline))
		error = dt_attempt(step, member);
	else
		step(member);

	/* Giving way to DDL takes the release of all locks. */
	if (error != NULL && dt_yield_reason(error) != NULL)
		ReThrowError(error);
	if (error != NULL)
		set_error(member, error);
	pipeline->current = NULL;
}

/*
 * Is an upstream table refreshed for the current user, and not read as it stands?  A consumer's
 * owner must not release rows that the table's owner is holding back.
 */
static bool
is_reached_manually(Oid relid)
{
	DtDefinition *definition;

	if (dt_privilege_held(relid, GetUserId(), DT_PRIVILEGE_OPERATE))
		return true;
	definition = dt_definition_load(relid);
	return definition != NULL && !definition->suspended && definition->target_lag != NULL;
}

typedef struct Reach
{
	List *tables;	 /* to be refreshed */
	List *relations; /* only to be read */
} Reach;

static Reach
find_reach(List *targets)
{
	Reach reach = {list_copy(targets)};

	for (int i = 0; i < list_length(reach.tables); i++)
	{
		Oid relid = list_nth_oid(reach.tables, i);
		DtCachedPlan *cached = dt_plan_cache_find(relid);
		List *inputs = cached != NULL ? cached->plan->dependencies->locked :
										list_concat_unique_oid(dt_binding_sources(relid),
															   dt_state_inputs(relid));

		CHECK_FOR_INTERRUPTS();
		foreach_oid(input, inputs)
		{
			bool is_dynamic = cached != NULL ? list_member_oid(cached->upstream, input) :
											   dt_state_load(input) != NULL;

			if (is_dynamic && is_reached_manually(input))
				reach.tables = list_append_unique_oid(reach.tables, input);
			else
				reach.relations = lappend_oid(reach.relations, input);
		}
	}
	return reach;
}

/*
 * Locks the tables, those upstream of them, and all that they are known to read.
 * Whatever we waited for may have changed that.
 */
static void
lock_reach(List *targets)
{
	for (;;)
	{
		uint64 invalidations = SharedInvalidMessageCounter;
		Reach before = find_reach(targets);
		Reach after;

		dt_locking_acquire(DT_LOCK_REFRESH, before.tables, before.relations);
		if (invalidations == SharedInvalidMessageCounter)
			return;
		after = find_reach(targets);
		if (equal(before.tables, after.tables) && equal(before.relations, after.relations))
			return;
		dt_locking_release(DT_LOCK_REFRESH, before.tables, before.relations);
	}
}

/* NULL unless the relation is a dynamic table. */
static DtDefinition *
load_definition(Oid relid)
{
	return dt_state_load(relid) != NULL ? dt_definition_load(relid) : NULL;
}

static bool
takes_part(Pipeline *pipeline, DtDefinition *definition)
{
	return definition != NULL &&
		   (!is_scheduled(pipeline) || (definition->target_lag != NULL && !definition->suspended));
}

/* A manual refresh has locked its targets already. */
static bool
is_worth_locking(Pipeline *pipeline, Oid relid, bool is_target)
{
	if (is_scheduled(pipeline))
		return takes_part(pipeline, load_definition(relid));
	return is_target || is_reached_manually(relid);
}

static void
apply_request(Pipeline *pipeline, DtHistoryEntry *entry)
{
	foreach_ptr(DtRequest, request, pipeline->requests)
	{
		if (request->relid != entry->relid)
			continue;
		entry->requested_by = request->requested_by;
		entry->effective_lag = request->effective_lag;
		entry->delay = request->delay;
	}
}

static Member *
find_member(Pipeline *pipeline, Oid relid)
{
	foreach_ptr(Member, member, pipeline->members)
		if (member->job.entry.relid == relid)
			return member;
	return NULL;
}

/* Locks and prepares it.  NULL if it is not a dynamic table that this refresh is to touch. */
static Member *
add_member(Pipeline *pipeline, Oid relid, Oid consumer)
{
	bool is_target = list_member_oid(pipeline->targets, relid);
	Member *member = palloc0(sizeof(Member));
	DtHistoryEntry *entry = &member->job.entry;

	if (!is_worth_locking(pipeline, relid, is_target))
		return NULL;
	member->locked = dt_state_lock(relid, !is_scheduled(pipeline));
	entry->relid = relid;
	if (!dt_job_load(&member->job) || !takes_part(pipeline, member->job.definition))
		return NULL;

	/* The scheduler takes no lock to move an idle table's timestamp, and must not pass ours. */
	if (!is_scheduled(pipeline))
		dt_last_write_note(relid);

	member->name = get_rel_name(relid);
	member->job.redacts = !is_scheduled(pipeline) && dt_redact_is_needed(relid, GetUserId());
	member->job.force_full = is_target && pipeline->force_full;
	entry->state = DT_STATE_EXECUTING;
	entry->trigger = pipeline->trigger;
	entry->requested_by = is_target ? InvalidOid : consumer;
	entry->start_time = GetCurrentTimestamp();
	apply_request(pipeline, entry);
	pipeline->members = lappend(pipeline->members, member);

	if (member->locked)
		run_step(pipeline, member, prepare_member);
	else
		dt_refresh_set_outcome(entry,
							   DT_STATE_SKIPPED,
							   ERRCODE_LOCK_NOT_AVAILABLE,
							   "another transaction is refreshing or altering the table");
	return member;
}

static void
refuse_cycle(void *arg)
{
	Member *member = arg;

	ereport(ERROR,
			errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("dynamic table \"%s\" depends on itself", member->name),
			errhint("Change its query, or that of a view or dynamic table that it reads."));
}

static void
follow_upstream(DtHistoryEntry *entry, Member *member)
{
	dt_refresh_follow_upstream(entry, member->job.entry.state, member->name);
}

/* The scheduler may not have heard yet that an input is suspended. */
static void
follow_absent(DtHistoryEntry *entry, Oid input)
{
	DtDefinition *definition = load_definition(input);

	if (definition != NULL && definition->suspended)
		dt_refresh_follow_upstream(entry, DT_STATE_SKIPPED, get_rel_name(input));
}

/* Prepares a table and what it turns out to read. */
static Member *
visit(Pipeline *pipeline, Oid relid, Oid consumer)
{
	Member *member = find_member(pipeline, relid);
	List *inputs;

	check_stack_depth();
	if (member != NULL && member->visiting)
		run_step(pipeline, member, refuse_cycle);
	if (member != NULL || (member = add_member(pipeline, relid, consumer)) == NULL)
		return member;

	member->visiting = true;
	inputs = member->job.entry.state == DT_STATE_EXECUTING ? member->job.cached->upstream : NIL;
	foreach_oid(input, inputs)
	{
		Member *upstream;

		if (pipeline->inherit && !list_member_oid(pipeline->targets, input))
			continue;
		upstream = visit(pipeline, input, relid);
		if (upstream != NULL)
			member->upstream = lappend(member->upstream, upstream);
		else if (is_scheduled(pipeline))
			follow_absent(&member->job.entry, input);
	}
	member->visiting = false;
	pipeline->in_order = lappend(pipeline->in_order, member);
	return member;
}

/* Returns false if it must be done again, because a consumer may have been compiled too early. */
static bool
prepare_members(Pipeline *pipeline)
{
	pipeline->members = pipeline->in_order = NIL;
	foreach_oid(target, pipeline->targets)
		if (visit(pipeline, target, InvalidOid) == NULL && !is_scheduled(pipeline))
			ereport(ERROR,
					errcode(ERRCODE_UNDEFINED_TABLE),
					errmsg("dynamic table with OID %u does not exist", target));
	foreach_ptr(Member, member, pipeline->members)
	{
		DtJob *job = &member->job;

		if (job->retyped && job->entry.state == DT_STATE_EXECUTING)
			return false;
	}
	return true;
}

static void
visit_targets(Pipeline *pipeline)
{
	PushCopiedSnapshot(GetTransactionSnapshot());
	if (!is_scheduled(pipeline))
		lock_reach(pipeline->targets);
	while (!prepare_members(pipeline))
		;
	PopActiveSnapshot();
}

static TimestampTz
newest_timestamp(Pipeline *pipeline)
{
	TimestampTz newest = 0;

	foreach_ptr(Member, member, pipeline->members)
	{
		TimestampTz data_timestamp = dt_activity_data_timestamp(member->job.state);

		newest = Max(newest, data_timestamp);
	}
	return newest;
}

/* What the members read besides each other. */
static List *
outside_inputs(Pipeline *pipeline)
{
	List *members = NIL;
	List *inputs = NIL;

	foreach_ptr(Member, member, pipeline->members)
	{
		DtJob *job = &member->job;

		members = lappend_oid(members, job->entry.relid);
		if (job->entry.state == DT_STATE_EXECUTING)
			inputs = list_concat_unique_oid(inputs, job->plan->inputs);
	}
	return list_difference_oid(inputs, members);
}

static void
refresh_member(Pipeline *pipeline, Member *member, TimestampTz data_timestamp)
{
	DtHistoryEntry *entry = &member->job.entry;
	ListCell *cell;

	entry->data_timestamp = data_timestamp;
	if (entry->state == DT_STATE_EXECUTING)
		foreach(cell, member->upstream)
			follow_upstream(entry, lfirst(cell));

	if (entry->state == DT_STATE_EXECUTING)
	{
		entry->start_time = GetCurrentTimestamp();
		run_step(pipeline, member, run_member);
	}

	if (entry->state != DT_STATE_SUCCEEDED && member->locked)
		dt_history_record(entry);
	else if (entry->state != DT_STATE_SUCCEEDED)
		dt_history_record_later(entry);
}

static void
read_ahead(void *arg)
{
	Member *member = arg;

	run_in_warehouse(dt_job_read_ahead, &member->job, &member->warehouse);
}

/* Returns the first reader, or NULL.  It may fetch for all the others. */
static DtShardReader *
begin_reading_shards(Pipeline *pipeline)
{
	DtShardReader *first = NULL;
	DtShardReader *last = NULL;

	foreach_ptr(Member, member, pipeline->in_order)
	{
		DtJob *job = &member->job;

		if (job->entry.state != DT_STATE_EXECUTING || job->plan->copies == NIL)
			continue;
		if (first != NULL && job->plan->event_times != NIL)
			run_step(pipeline, member, read_ahead);
		job->reader = last =
			dt_shards_begin_reading(last, job->entry.relid, job->plan, job->force_full);
		if (first == NULL)
			first = last;
	}
	return first;
}

static void
refresh_members(Pipeline *pipeline)
{
	TimestampTz data_timestamp = 0;
	DtShardReader *reader;
	ListCell *cell;

	if (pipeline->inherit)
	{
		visit_targets(pipeline);
		data_timestamp = dt_instant_push_inherited(newest_timestamp(pipeline),
												   outside_inputs(pipeline));
		pipeline->inherit = false;
	}
	if (data_timestamp == 0)
	{
		visit_targets(pipeline);
		data_timestamp = dt_instant_push_new(newest_timestamp(pipeline));
	}
	if (pipeline->started != NULL)
		pipeline->started(pipeline->started_arg);

	reader = begin_reading_shards(pipeline);
	foreach(cell, pipeline->in_order)
		refresh_member(pipeline, lfirst(cell), data_timestamp);
	dt_shards_end_reading(reader);
	PopActiveSnapshot();
	CommandCounterIncrement();
}

/* The error takes this transaction's history rows with it. */
static void
record_manual_failure(Pipeline *pipeline, ErrorData *error)
{
	Member *failed = pipeline->current;

	set_error(failed, error);
	dt_history_record_later(&failed->job.entry);

	for (Oid consumer = failed->job.entry.requested_by; OidIsValid(consumer);)
	{
		DtHistoryEntry *entry = &find_member(pipeline, consumer)->job.entry;

		follow_upstream(entry, failed);
		dt_history_record_later(entry);
		consumer = entry->requested_by;
	}
}

static void
set_running(bool running)
{
	dt_yield_set_refreshing(running);
	refresh_is_running = running;
}

static void
run_pipeline(Pipeline *pipeline)
{
	MemoryContext context = CurrentMemoryContext;

	if (refresh_is_running)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot refresh a dynamic table from within a refresh"),
				errhint("Instead of refreshing one table from a trigger on another, "
						"name both in ALTER DYNAMIC TABLE ... REFRESH."));

	set_running(true);
	PG_TRY();
	{
		refresh_members(pipeline);
	}
	PG_CATCH();
	{
		set_running(false);
		MemoryContextSwitchTo(context);
		if (pipeline->trigger == DT_TRIGGER_MANUAL && pipeline->current != NULL)
			record_manual_failure(pipeline, CopyErrorData());
		if (pipeline->current != NULL && pipeline->current->job.redacts)
			dt_redact_rethrow(
				psprintf("could not refresh dynamic table \"%s\"", pipeline->current->name));
		PG_RE_THROW();
	}
	PG_END_TRY();
	set_running(false);
}

List *
dt_refresh_run(List *relids, DtRefreshTrigger trigger, bool force_full)
{
	Pipeline pipeline = {relids, trigger, force_full};
	List *entries = NIL;

	run_pipeline(&pipeline);
	foreach_ptr(Member, member, pipeline.in_order)
		entries = lappend(entries, &member->job.entry);
	return entries;
}

List *
dt_refresh_run_scheduled(List *requests, bool inherit, void (*started)(void *arg), void *arg)
{
	Pipeline pipeline = {NIL, DT_TRIGGER_SCHEDULED, false, requests, inherit, started, arg};
	List *outcomes = NIL;

	foreach_ptr(DtRequest, request, requests)
		pipeline.targets = lappend_oid(pipeline.targets, request->relid);
	run_pipeline(&pipeline);

	foreach_ptr(Member, member, pipeline.in_order)
	{
		DtOutcome *outcome = palloc(sizeof(DtOutcome));

		*outcome = (DtOutcome){&member->job.entry, member->watch};
		outcomes = lappend(outcomes, outcome);
	}
	return outcomes;
}
