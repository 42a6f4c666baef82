/*
 * runner.c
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

#include "capture/capture.h"
#include "catalog/background.h"
#include "catalog/history.h"
#include "refresh/refresh.h"
#include "scheduler/runner.h"

/* Other tables wait while we do.  Being below deadlock_timeout, it also makes us the victim. */
#define LOCK_TIMEOUT "100ms"

typedef struct Attempt
{
	DtSchedule *schedule;
	List *tasks;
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
relids_of(List *tasks)
{
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, tasks)
		relids = lappend_oid(relids, ((DtTask *) lfirst(cell))->node->relid);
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
	List *relids = relids_of(attempt->tasks);

	report_activity("preparing", relids);
	dt_refresh_prepare_capture(linitial_oid(relids));
}

/*
 * Changing capture locks writers out until commit, so it gets a transaction of
 * its own.  If that fails, the refresh records why capture is missing.
 */
static void
try_prepare_capture(DtTask *task)
{
	(void) try_transaction(prepare_capture, &(Attempt){.tasks = list_make1(task)});
}

/*
 * Was any of the tables suspended since we chose them?  Our snapshot may then
 * hold writes that came after that, or a consumer have read a stale upstream.
 */
static bool
is_withdrawn(const Attempt *attempt)
{
	List *path;
	ListCell *cell;

	if (!attempt->changed())
		return false;
	path = dt_schedule_with_upstream(attempt->schedule, attempt->tasks);
	foreach(cell, path)
	{
		DtDefinition *definition = dt_definition_load(((DtTask *) lfirst(cell))->node->relid);

		if (definition != NULL && (definition->suspended || definition->target_lag == NULL))
			return true;
	}
	return false;
}

static void
refresh(Attempt *attempt)
{
	List *relids = relids_of(attempt->tasks);
	List *entries;
	ListCell *cell;

	report_activity("refreshing", relids);
	entries = dt_refresh_run(relids, DT_TRIGGER_SCHEDULED, false);
	attempt->withdrawn = is_withdrawn(attempt);

	foreach(cell, entries)
	{
		DtHistoryEntry *entry = lfirst(cell);
		MemoryContext caller;
		DtHistoryEntry *copy;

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

static void
flush_history(Attempt *attempt)
{
	(void) dt_history_flush(((DtTask *) linitial(attempt->tasks))->node->relid);
}

static void
record_setback(DtSchedule *schedule, DtTask *task, DtHistoryEntry *entry)
{
	Attempt attempt = {.tasks = list_make1(task)};

	entry->relid = task->node->relid;
	entry->trigger = DT_TRIGGER_SCHEDULED;
	entry->end_time = GetCurrentTimestamp();
	dt_schedule_note(schedule, entry);

	/* If this fails too, the row waits in shared memory. */
	dt_history_record_later(entry);
	if (entry->state != DT_STATE_SKIPPED)
		(void) try_transaction(flush_history, &attempt);
}

/* Records the work that was lost because a table was suspended. */
static void
record_withdrawal(const Attempt *attempt)
{
	ListCell *cell;

	foreach(cell, attempt->entries)
	{
		DtHistoryEntry *entry = lfirst(cell);
		DtTask *task = dt_schedule_find(attempt->schedule, entry->relid);

		if (task == NULL || entry->state != DT_STATE_SUCCEEDED ||
			entry->action == DT_ACTION_NO_DATA)
			continue;
		entry->state = DT_STATE_CANCELLED;
		entry->message = "a dynamic table in this refresh was taken off the schedule";
		record_setback(attempt->schedule, task, entry);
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
try_refresh(Attempt *base, List *tasks)
{
	Attempt attempt = {.schedule = base->schedule, .tasks = tasks, .changed = base->changed};
	ErrorData *error;
	ListCell *cell;

	dt_capture_begin_postponing();
	error = try_transaction(refresh, &attempt);
	if (dt_capture_end_postponing())
	{
		List *path = dt_schedule_with_upstream(attempt.schedule, tasks);

		foreach(cell, path)
			try_prepare_capture(lfirst(cell));
	}

	if (error != NULL)
		return error;
	if (attempt.withdrawn)
	{
		base->withdrawn = true;
		record_withdrawal(&attempt);
		return NULL;
	}

	foreach(cell, attempt.entries)
		dt_schedule_note(attempt.schedule, lfirst(cell));

	/* A table that was passed over, being dropped perhaps, must not stay due. */
	foreach(cell, tasks)
	{
		DtHistoryEntry entry = {.relid = ((DtTask *) lfirst(cell))->node->relid,
								.state = DT_STATE_SKIPPED};

		if (!has_entry(attempt.entries, entry.relid))
			dt_schedule_note(attempt.schedule, &entry);
	}
	return NULL;
}

static void
record_error(DtSchedule *schedule, DtTask *task, const ErrorData *error, TimestampTz start_time)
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
	record_setback(schedule, task, &entry);
}

/* Records that the task cannot run, if one that it reads has just failed or been skipped. */
static bool
record_if_held_up(DtSchedule *schedule, DtTask *task)
{
	ListCell *cell;

	foreach(cell, task->node->upstream)
	{
		DtTask *input = dt_schedule_find(schedule, ((DtGraphNode *) lfirst(cell))->relid);
		bool skipped = input->last_state == DT_STATE_SKIPPED;
		DtHistoryEntry entry = {.state = skipped ? DT_STATE_SKIPPED : DT_STATE_UPSTREAM_FAILED,
								.message = "an upstream dynamic table could not be refreshed",
								.start_time = GetCurrentTimestamp()};

		if (input->setbacks > 0)
		{
			record_setback(schedule, task, &entry);
			return true;
		}
	}
	return false;
}

/* Finds the table that spoils a shared transaction, by giving each its own. */
static void
refresh_one_by_one(Attempt *base, List *path)
{
	ListCell *cell;

	foreach(cell, path)
	{
		DtTask *task = lfirst(cell);
		TimestampTz start_time = GetCurrentTimestamp();
		ErrorData *error;

		if (record_if_held_up(base->schedule, task))
			continue;
		error = try_refresh(base, list_make1(task));
		if (error != NULL)
			record_error(base->schedule, task, error, start_time);
	}
}

bool
dt_runner_refresh(DtSchedule *schedule, List *tasks, bool (*changed)(void))
{
	Attempt base = {.schedule = schedule, .changed = changed};
	List *path = dt_schedule_with_upstream(schedule, tasks);
	TimestampTz start_time;
	ErrorData *error;
	ListCell *cell;

	/* These would most likely be skipped for lack of capture. */
	foreach(cell, path)
	{
		DtTask *task = lfirst(cell);

		if (task->needs_build)
			try_prepare_capture(task);
	}

	start_time = GetCurrentTimestamp();
	error = try_refresh(&base, tasks);
	if (error != NULL && list_length(path) == 1)
		record_error(schedule, linitial(path), error, start_time);
	else if (error != NULL)
		refresh_one_by_one(&base, path);
	return !base.withdrawn;
}
