/*
 * dispatch.c
 *		Run scheduled refreshes, and survive their errors.
 *
 * dt_refresh_run() deals with the errors of each table.  What is left for us is
 * an error that takes the whole transaction with it, such as one at commit.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "catalog/background.h"
#include "catalog/pending.h"
#include "refresh/refresh.h"
#include "scheduler/dispatch.h"

/* Other tables wait while we do.  Being below deadlock_timeout, it also makes us the victim. */
#define LOCK_TIMEOUT "100ms"

typedef struct Attempt
{
	DtSchedule *schedule;
	List *jobs;
	bool (*changed)(void);
	MemoryContext context; /* outlives the transaction */
	List *entries;		   /* the outcomes, without their texts */
	bool withdrawn;		   /* the transaction is to be rolled back */
} Attempt;

/* Runs "work" in a transaction.  Returns the error, if any, in the caller's memory context. */
static ErrorData *
try_transaction(void (*work)(Attempt *), Attempt *attempt)
{
	ErrorData *volatile error = NULL;

	attempt->context = CurrentMemoryContext;
	PG_TRY();
	{
		if (dt_background_begin())
		{
			(void) set_config_option("lock_timeout",
									 LOCK_TIMEOUT,
									 PGC_SUSET,
									 PGC_S_SESSION,
									 GUC_ACTION_LOCAL,
									 true,
									 0,
									 false);
			work(attempt);
		}
		if (attempt->withdrawn)
			AbortCurrentTransaction();
		else
			dt_background_commit();
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		MemoryContextSwitchTo(attempt->context);
		error = CopyErrorData();
		FlushErrorState();
		AbortOutOfAnyTransaction();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(attempt->context);
	return error;
}

static List *
relids_of(List *jobs)
{
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, jobs)
		relids = lappend_oid(relids, ((DtJob *) lfirst(cell))->node->relid);
	return relids;
}

static void
report_activity(const char *verb, List *relids)
{
	StringInfoData activity;
	ListCell *cell;

	initStringInfo(&activity);
	appendStringInfoString(&activity, verb);
	foreach(cell, relids)
	{
		char *name = get_rel_name(lfirst_oid(cell));

		if (name != NULL)
			appendStringInfo(&activity, "%s %s", foreach_current_index(cell) > 0 ? "," : "", name);
	}
	pgstat_report_activity(STATE_RUNNING, activity.data);
}

static void
prepare_capture(Attempt *attempt)
{
	List *relids = relids_of(attempt->jobs);

	report_activity("preparing", relids);
	dt_refresh_prepare_capture(linitial_oid(relids));
}

/* Was the table taken off the schedule after we had chosen it? */
static bool
is_withdrawn(const Attempt *attempt, Oid relid)
{
	DtJob *job = dt_schedule_find(attempt->schedule, relid);
	DtDefinition *definition;

	if (job == NULL || job->node->effective_lag == 0)
		return false;
	definition = dt_definition_load(relid);
	return definition != NULL && (definition->suspended || definition->target_lag == NULL);
}

static void
refresh(Attempt *attempt)
{
	List *relids = relids_of(attempt->jobs);
	List *entries;
	bool changed;
	ListCell *cell;

	report_activity("refreshing", relids);
	entries = dt_refresh_run(relids, DT_TRIGGER_SCHEDULED, false);
	changed = attempt->changed();

	foreach(cell, entries)
	{
		DtHistoryEntry *entry = lfirst(cell);
		MemoryContext caller;
		DtHistoryEntry *copy;

		attempt->withdrawn |= changed && is_withdrawn(attempt, entry->relid);

		/* Skipped refreshes gather in one row for as long as they go on. */
		if (entry->state != DT_STATE_SKIPPED)
			(void) dt_history_flush(entry->relid);

		caller = MemoryContextSwitchTo(attempt->context);
		copy = palloc(sizeof(DtHistoryEntry));
		*copy = *entry;
		copy->message = copy->action_reason = NULL;
		attempt->entries = lappend(attempt->entries, copy);
		MemoryContextSwitchTo(caller);
	}
}

static bool
has_entry(List *entries, Oid relid)
{
	ListCell *cell;

	foreach(cell, entries)
	{
		if (((DtHistoryEntry *) lfirst(cell))->relid == relid)
			return true;
	}
	return false;
}

static ErrorData *
try_refresh(const Attempt *base, List *jobs)
{
	Attempt attempt = {.schedule = base->schedule, .jobs = jobs, .changed = base->changed};
	ErrorData *error = try_transaction(refresh, &attempt);
	ListCell *cell;

	if (error != NULL || attempt.withdrawn)
		return error;
	foreach(cell, attempt.entries)
		dt_schedule_note(attempt.schedule, lfirst(cell));

	/* A table that was passed over, being dropped perhaps, must not stay due. */
	foreach(cell, jobs)
	{
		DtHistoryEntry entry = {.relid = ((DtJob *) lfirst(cell))->node->relid,
								.state = DT_STATE_SKIPPED};

		if (!has_entry(attempt.entries, entry.relid))
			dt_schedule_note(attempt.schedule, &entry);
	}
	return NULL;
}

static void
flush_history(Attempt *attempt)
{
	(void) dt_history_flush(((DtJob *) linitial(attempt->jobs))->node->relid);
}

static void
record_setback(DtSchedule *schedule, DtJob *job, DtHistoryEntry *entry)
{
	Attempt attempt = {.jobs = list_make1(job)};

	entry->relid = job->node->relid;
	entry->trigger = DT_TRIGGER_SCHEDULED;
	entry->end_time = GetCurrentTimestamp();
	dt_schedule_note(schedule, entry);

	/* If this fails too, the row waits in shared memory. */
	dt_history_record_later(entry);
	if (entry->state != DT_STATE_SKIPPED)
		(void) try_transaction(flush_history, &attempt);
}

static void
record_error(DtSchedule *schedule, DtJob *job, const ErrorData *error, TimestampTz start_time)
{
	DtHistoryEntry entry = {.state = DT_STATE_FAILED,
							.sqlerrcode = error->sqlerrcode,
							.message = error->message,
							.start_time = start_time};

	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		entry.state = DT_STATE_CANCELLED;
	else if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
			 ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_TRANSACTION_ROLLBACK)
		entry.state = DT_STATE_SKIPPED;
	record_setback(schedule, job, &entry);
}

/* Records that the job cannot run, if one that it reads has just failed or been skipped. */
static bool
record_if_held_up(DtSchedule *schedule, DtJob *job)
{
	ListCell *cell;

	foreach(cell, job->node->upstream)
	{
		DtJob *input = dt_schedule_find(schedule, ((DtGraphNode *) lfirst(cell))->relid);
		bool skipped = input->last_state == DT_STATE_SKIPPED;
		DtHistoryEntry entry = {.state = skipped ? DT_STATE_SKIPPED : DT_STATE_UPSTREAM_FAILED,
								.message = "an upstream dynamic table could not be refreshed",
								.start_time = GetCurrentTimestamp()};

		if (input->setbacks > 0)
		{
			record_setback(schedule, job, &entry);
			return true;
		}
	}
	return false;
}

/* Finds the table that spoils a shared transaction, by giving each its own. */
static void
refresh_one_by_one(const Attempt *base, List *path)
{
	ListCell *cell;

	foreach(cell, path)
	{
		DtJob *job = lfirst(cell);
		TimestampTz start_time = GetCurrentTimestamp();
		ErrorData *error;

		if (record_if_held_up(base->schedule, job))
			continue;
		error = try_refresh(base, list_make1(job));
		if (error != NULL)
			record_error(base->schedule, job, error, start_time);
	}
}

void
dt_dispatch_run(DtSchedule *schedule, List *jobs, bool (*changed)(void))
{
	Attempt base = {.schedule = schedule, .changed = changed};
	List *path = dt_schedule_with_upstream(schedule, jobs);
	TimestampTz start_time;
	ErrorData *error;
	ListCell *cell;

	/*
	 * Writers must not wait out a long build for the lock that adding capture
	 * takes.  If that fails, the refresh meets the same error and records it.
	 */
	foreach(cell, path)
	{
		DtJob *job = lfirst(cell);

		if (job->needs_build || job->setbacks > 0)
			(void) try_transaction(prepare_capture, &(Attempt){.jobs = list_make1(job)});
	}

	start_time = GetCurrentTimestamp();
	error = try_refresh(&base, jobs);
	if (error != NULL && list_length(path) == 1)
		record_error(schedule, linitial(path), error, start_time);
	else if (error != NULL)
		refresh_one_by_one(&base, path);
}
