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
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/attempt.h"
#include "catalog/state.h"
#include "refresh/job.h"
#include "refresh/manual.h"
#include "refresh/refresh.h"

typedef struct Member
{
	DtJob job;
	char *name;
	bool locked;
	bool visiting;
	List *upstream; /* Members */
} Member;

typedef struct Pipeline
{
	List *targets;
	DtRefreshTrigger trigger;
	bool force_full;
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
set_outcome(DtHistoryEntry *entry, DtRefreshState state, int sqlerrcode, const char *message)
{
	entry->state = state;
	entry->sqlerrcode = sqlerrcode;
	entry->message = message;
	entry->rows_inserted = entry->rows_deleted = 0;
	entry->end_time = GetCurrentTimestamp();
}

static void
set_error(Pipeline *pipeline, DtHistoryEntry *entry, ErrorData *error)
{
	DtRefreshState state = DT_STATE_FAILED;

	/* The scheduler will simply try again after a conflict. */
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		state = DT_STATE_CANCELLED;
	else if (is_scheduled(pipeline) &&
			 (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
			  ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_TRANSACTION_ROLLBACK))
		state = DT_STATE_SKIPPED;
	set_outcome(entry,
				state,
				error->sqlerrcode,
				error->detail != NULL ? psprintf("%s: %s", error->message, error->detail) :
										error->message);
}

static void
prepare_member(void *arg)
{
	Member *member = arg;

	dt_job_prepare(&member->job);
}

static void
run_member(void *arg)
{
	Member *member = arg;

	dt_job_run(&member->job);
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
	if (error != NULL)
		set_error(pipeline, &member->job.entry, error);
	pipeline->current = NULL;
}

static bool
takes_part(Pipeline *pipeline, DtDefinition *definition)
{
	return definition != NULL && dt_state_load(definition->relid) != NULL &&
		   (!is_scheduled(pipeline) || (definition->target_lag != NULL && !definition->suspended));
}

static Member *
find_member(Pipeline *pipeline, Oid relid)
{
	ListCell *cell;

	foreach(cell, pipeline->members)
		if (((Member *) lfirst(cell))->job.entry.relid == relid)
			return lfirst(cell);
	return NULL;
}

/* NULL if the relation is not a dynamic table that this refresh is to touch. */
static Member *
add_member(Pipeline *pipeline, Oid relid, Oid consumer)
{
	bool is_target = list_member_oid(pipeline->targets, relid);
	Member *member = palloc0(sizeof(Member));
	DtHistoryEntry *entry = &member->job.entry;

	if (dt_state_load(relid) == NULL ||
		(is_scheduled(pipeline) ? !takes_part(pipeline, dt_definition_load(relid)) :
								  !is_target && !dt_manual_reaches(relid)))
		return NULL;
	member->locked = dt_state_lock(relid, !is_scheduled(pipeline));
	member->job.definition = dt_definition_load(relid);
	if (!takes_part(pipeline, member->job.definition))
		return NULL;

	member->name = get_rel_name(relid);
	member->job.discreet = !is_scheduled(pipeline) && dt_manual_is_discreet(relid);
	member->job.force_full = is_target && pipeline->force_full;
	entry->relid = relid;
	entry->state = DT_STATE_EXECUTING;
	entry->trigger = pipeline->trigger;
	entry->requested_by = is_target ? InvalidOid : consumer;
	entry->start_time = GetCurrentTimestamp();
	pipeline->members = lappend(pipeline->members, member);
	return member;
}

static void
refuse_cycle(void *arg)
{
	Member *member = arg;

	ereport(ERROR,
			errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("dynamic table \"%s\" depends on itself", member->name));
}

/* Prepares a table and what it turns out to read. */
static Member *
visit(Pipeline *pipeline, Oid relid, Oid consumer)
{
	Member *member = find_member(pipeline, relid);
	ListCell *cell;

	check_stack_depth();
	if (member != NULL && member->visiting)
		run_step(pipeline, member, refuse_cycle);
	if (member != NULL || (member = add_member(pipeline, relid, consumer)) == NULL)
		return member;

	if (member->locked)
		run_step(pipeline, member, prepare_member);
	else
		set_outcome(&member->job.entry,
					DT_STATE_SKIPPED,
					ERRCODE_LOCK_NOT_AVAILABLE,
					"another transaction is refreshing or altering the table");

	member->visiting = true;
	if (member->job.entry.state == DT_STATE_EXECUTING)
		foreach(cell, member->job.plan->inputs)
		{
			Member *upstream = visit(pipeline, lfirst_oid(cell), relid);

			if (upstream != NULL)
				member->upstream = lappend(member->upstream, upstream);
		}
	member->visiting = false;
	pipeline->in_order = lappend(pipeline->in_order, member);
	return member;
}

/* Returns false if it must be done again, because a consumer may have been compiled too early. */
static bool
prepare_members(Pipeline *pipeline)
{
	ListCell *cell;

	pipeline->members = pipeline->in_order = NIL;
	foreach(cell, pipeline->targets)
		if (visit(pipeline, lfirst_oid(cell), InvalidOid) == NULL && !is_scheduled(pipeline))
			ereport(ERROR,
					errcode(ERRCODE_UNDEFINED_TABLE),
					errmsg("dynamic table with OID %u does not exist", lfirst_oid(cell)));
	foreach(cell, pipeline->members)
	{
		DtJob *job = &((Member *) lfirst(cell))->job;

		if (job->retyped && job->entry.state == DT_STATE_EXECUTING)
			return false;
	}
	return true;
}

/* A table whose upstream is not current at the snapshot stays as it is. */
static void
follow_upstream(DtHistoryEntry *entry, Member *member)
{
	DtHistoryEntry *upstream = &member->job.entry;
	const char *name = member->name;

	if (upstream->state == DT_STATE_FAILED || upstream->state == DT_STATE_UPSTREAM_FAILED)
		set_outcome(entry,
					DT_STATE_UPSTREAM_FAILED,
					0,
					psprintf("upstream dynamic table \"%s\" could not be refreshed", name));
	else if (upstream->state != DT_STATE_SUCCEEDED && entry->state == DT_STATE_EXECUTING)
		set_outcome(entry,
					DT_STATE_SKIPPED,
					0,
					psprintf("upstream dynamic table \"%s\" was not refreshed", name));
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
run_pipeline(Pipeline *pipeline)
{
	TimestampTz data_timestamp;
	ListCell *cell;

	PushCopiedSnapshot(GetTransactionSnapshot());
	if (!is_scheduled(pipeline))
		dt_manual_lock(pipeline->targets);
	while (!prepare_members(pipeline))
		;
	PopActiveSnapshot();

	/* Taken first, so that all that was committed by then is in the snapshot. */
	data_timestamp = IsolationUsesXactSnapshot() ? GetCurrentTransactionStartTimestamp() :
												   GetCurrentTimestamp();
	PushCopiedSnapshot(GetTransactionSnapshot());
	foreach(cell, pipeline->in_order)
		refresh_member(pipeline, lfirst(cell), data_timestamp);
	PopActiveSnapshot();
	CommandCounterIncrement();
}

/* The error takes this transaction's history rows with it. */
static void
record_manual_failure(Pipeline *pipeline, ErrorData *error)
{
	Member *failed = pipeline->current;

	set_error(pipeline, &failed->job.entry, error);
	dt_history_record_later(&failed->job.entry);

	for (Oid consumer = failed->job.entry.requested_by; OidIsValid(consumer);)
	{
		DtHistoryEntry *entry = &find_member(pipeline, consumer)->job.entry;

		follow_upstream(entry, failed);
		dt_history_record_later(entry);
		consumer = entry->requested_by;
	}
}

List *
dt_refresh_run(List *relids, DtRefreshTrigger trigger, bool force_full)
{
	Pipeline *pipeline = palloc0(sizeof(Pipeline));
	MemoryContext context = CurrentMemoryContext;
	List *entries = NIL;
	ListCell *cell;

	if (refresh_is_running)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot refresh a dynamic table from within a refresh"));

	*pipeline = (Pipeline){relids, trigger, force_full};
	refresh_is_running = true;
	PG_TRY();
	{
		run_pipeline(pipeline);
	}
	PG_CATCH();
	{
		refresh_is_running = false;
		MemoryContextSwitchTo(context);
		if (trigger == DT_TRIGGER_MANUAL && pipeline->current != NULL)
			record_manual_failure(pipeline, CopyErrorData());
		if (pipeline->current != NULL && pipeline->current->job.discreet)
			dt_manual_conceal_error(pipeline->current->name);
		PG_RE_THROW();
	}
	PG_END_TRY();
	refresh_is_running = false;

	foreach(cell, pipeline->in_order)
		entries = lappend(entries, &((Member *) lfirst(cell))->job.entry);
	return entries;
}

void
dt_refresh_prepare_capture(Oid relid)
{
	DtJob job = {.entry.relid = relid};

	if (!dt_state_lock(relid, false))
		return;
	job.definition = dt_definition_load(relid);
	if (job.definition == NULL)
		return;
	PushCopiedSnapshot(GetTransactionSnapshot());
	dt_job_prepare(&job);
	PopActiveSnapshot();
}
