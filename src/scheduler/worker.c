/*
 * worker.c
 *		A process that carries out a scheduler's assignments, until that lets it go.
 *
 * dt_refresh_run_scheduled() deals with the errors of each table.  What is left for us
 * is an error that takes the whole transaction with it, such as one at commit.
 * A scheduler that can have no worker runs the same code itself.
 */
#include "postgres.h"

#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "pgstat.h"
#include "storage/proc.h"
#include "storage/shm_mq.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/background.h"
#include "base/yield.h"
#include "binding/binding.h"
#include "capture/capture.h"
#include "catalog/definition.h"
#include "catalog/state.h"
#include "compat.h"
#include "engine/engine.h"
#include "history/activity.h"
#include "history/alert.h"
#include "scheduler/on_ddl.h"
#include "scheduler/running.h"
#include "scheduler/worker.h"
#include "scheduler/yielding.h"

/* The server never trims its caches, so a worker that has seen many tables makes way. */
#define MAX_CACHE_BYTES ((Size) 64 * 1024 * 1024)

/* A worker does nothing else while it waits.  Being below deadlock_timeout, it is the victim. */
#define LOCK_TIMEOUT "100ms"

/* One assignment. */
typedef struct Execution
{
	MemoryContext context; /* outlives the transactions */
	const DtAssignment *assignment;
	int ndone; /* the items before the current transaction */
	DtReportFunction report;
	void *arg;
	List *unsent;			/* DtReports */
	DtHistoryEntry blocker; /* the first table that did not succeed, if its relid is set */
} Execution;

/* One transaction. */
typedef struct Attempt
{
	Execution *execution;
	List *requests;
	bool inherits;
	List *reports;
	bool cancelled;		  /* it is to be rolled back */
	const char *gave_way; /* says so, if it was cancelled for DDL */
} Attempt;

static int max_failures = 5;

/* That of the transactions for the current tables. */
static DtYieldScope yield_scope;

PGDLLEXPORT void dt_worker_main(Datum dbid);

void
dt_worker_init(void)
{
	DefineCustomIntVariable("dynamic_table.max_consecutive_failures",
							"Sets how many failed refreshes in a row suspend a dynamic table.",
							"Zero never suspends one.",
							&max_failures,
							5,
							0,
							PG_INT32_MAX,
							PGC_SUSET,
							0,
							NULL,
							NULL,
							NULL);
}

/*
 * Runs "work" in a transaction, which is rolled back if that returns false.
 * Returns the error, if any, in the caller's memory context.
 */
static ErrorData *
try_transaction(bool (*work)(void *arg), void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		bool installed = dt_background_begin();
		bool succeeded;

		(void) set_config_option("lock_timeout",
								 LOCK_TIMEOUT,
								 PGC_SUSET,
								 PGC_S_SESSION,
								 GUC_ACTION_LOCAL,
								 true,
								 0,
								 false);
		dt_yield_begin(yield_scope);
		succeeded = installed && work(arg);
		dt_yield_end();
		if (succeeded)
			dt_background_commit();
		else
			AbortCurrentTransaction();
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		dt_yield_end();
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		AbortOutOfAnyTransaction();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	return error;
}

static void
report_activity(const char *verb, List *requests)
{
	StringInfoData activity;

	initStringInfo(&activity);
	appendStringInfoString(&activity, verb);
	foreach_ptr(DtRequest, request, requests)
	{
		char *name = get_rel_name(request->relid);

		if (name != NULL)
			appendStringInfo(&activity,
							 "%s %s",
							 foreach_current_index(request) > 0 ? "," : "",
							 name);
	}
	pgstat_report_activity(STATE_RUNNING, activity.data);
}

/* Reports */

static DtReport *
make_report(const DtHistoryEntry *entry, const DtWatch *watch)
{
	DtReport *report = palloc0(DT_REPORT_SIZE(watch));

	report->entry = *entry;
	report->entry.message = report->entry.action_reason = NULL;
	report->cost = Max(entry->end_time - entry->start_time, 0);
	report->has_watch = watch != NULL;
	if (watch != NULL)
		memcpy(DT_REPORT_WATCH(report), watch, DT_WATCH_SIZE(watch->nrelids));
	return report;
}

/* Held back until the next transaction has its snapshot, so that its inputs stay at one instant. */
static void
send_reports(void *arg)
{
	Execution *execution = arg;

	if (execution->unsent == NIL)
		return;

	/* A cancel can interrupt the sending of a report, and the queue then expects the same again. */
	while (execution->unsent != NIL)
	{
		execution->report(linitial(execution->unsent), execution->arg);
		execution->unsent = list_delete_first(execution->unsent);
	}
	dt_running_advance(execution->assignment, execution->ndone);
}

/* Failures */

static bool
suspend(void *arg)
{
	DtHistoryEntry *entry = arg;
	DtDefinition *definition;
	DtState *state;
	int failures;

	dt_definition_lock(entry->relid);
	definition = dt_definition_load(entry->relid);
	state = dt_state_load(entry->relid);
	failures = dt_activity_get(entry->relid).failures;

	/* Whoever held the lock may have mended it. */
	if (definition == NULL || state == NULL || definition->suspended || failures < max_failures)
		return false;

	/* It can be hours until a restore brings the privileges, or a dropped source is built again. */
	if (((state->rebuild_reason != NULL && state->data_timestamp == 0) ||
		 !dt_binding_is_valid(entry->relid)) &&
		ERRCODE_TO_CATEGORY(entry->sqlerrcode) == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION)
		return false;

	/* A shard that is down needs no mending here, and its return should need none either. */
	if (ERRCODE_TO_CATEGORY(entry->sqlerrcode) == ERRCODE_CONNECTION_EXCEPTION)
		return false;

	definition->suspended = true;
	definition->suspension_reason =
		psprintf("suspended due to errors: %d refreshes in a row failed, the last with SQLSTATE %s",
				 failures,
				 unpack_sql_state(entry->sqlerrcode));
	dt_definition_store(definition);
	dt_scheduler_note_change(entry->relid);
	dt_alert("suspension", entry->relid, entry->sqlerrcode);
	ereport(
		LOG,
		errmsg("dynamic table \"%s\" was suspended due to errors", get_rel_name(entry->relid)),
		errdetail("Refreshes that failed in a row: %d. The last had SQLSTATE %s.",
				  failures,
				  unpack_sql_state(entry->sqlerrcode)),
		errhint(
			"Find the error in dynamic_table.refresh_history, mend its cause, and use ALTER DYNAMIC TABLE ... RESUME."));
	return true;
}

static bool
is_early_retry(const DtAssignment *assignment, Oid relid)
{
	for (int i = 0; i < assignment->nitems; i++)
	{
		if (assignment->items[i].request.relid == relid)
			return assignment->items[i].is_early_retry;
	}
	return false;
}

/* Counts a failure, and queues the report.  Call it once the attempt is recorded. */
static void
conclude(Execution *execution, DtReport *report)
{
	DtHistoryEntry *entry = &report->entry;

	Assert(!IsTransactionState());
	if ((entry->state == DT_STATE_FAILED || entry->state == DT_STATE_CANCELLED) &&
		entry->sqlerrcode != 0 && !is_early_retry(execution->assignment, entry->relid) &&
		dt_activity_note_failure(entry->relid) >= max_failures && max_failures > 0)
		(void) try_transaction(suspend, entry);

	if (entry->state != DT_STATE_SUCCEEDED && !OidIsValid(execution->blocker.relid))
		execution->blocker = *entry;
	execution->unsent = lappend(execution->unsent, report);
}

static bool
flush_history(void *entry)
{
	return dt_history_flush(((DtHistoryEntry *) entry)->relid);
}

/* For an attempt that no transaction has recorded. */
static void
record_uncommitted(Execution *execution, const DtRequest *request, DtHistoryEntry *entry)
{
	entry->relid = request->relid;
	entry->requested_by = request->requested_by;
	entry->trigger = DT_TRIGGER_SCHEDULED;
	entry->end_time = GetCurrentTimestamp();
	if (entry->start_time == 0)
		entry->start_time = entry->end_time;

	/* If this fails too, the row waits in shared memory. */
	dt_history_record_later(entry);
	if (entry->state != DT_STATE_SKIPPED)
		(void) try_transaction(flush_history, entry);
	conclude(execution, make_report(entry, NULL));
}

typedef struct TableName
{
	Oid relid;
	NameData name; /* empty if the table has gone */
} TableName;

static bool
look_up_name(void *arg)
{
	TableName *table = arg;
	char *name = get_rel_name(table->relid);

	namestrcpy(&table->name, name != NULL ? name : "");
	return true;
}

/* Records that the table cannot be refreshed, because one that it depends on was not. */
static void
record_held_up(Execution *execution, const DtRequest *request)
{
	TableName upstream = {execution->blocker.relid};
	DtHistoryEntry entry = {.state = DT_STATE_EXECUTING};

	if (try_transaction(look_up_name, &upstream) != NULL || NameStr(upstream.name)[0] == '\0')
		return;
	dt_refresh_follow_upstream(&entry, execution->blocker.state, NameStr(upstream.name));
	record_uncommitted(execution, request, &entry);
}

/* Refreshing */

static bool
prepare_capture(void *request)
{
	report_activity("preparing", list_make1(request));
	dt_refresh_prepare_capture(((DtRequest *) request)->relid);
	return true;
}

/* Was any of the tables suspended since we chose them?  We may then hold later writes. */
static bool
any_unscheduled(List *reports)
{
	if (!TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return false;
	foreach_ptr(DtReport, report, reports)
	{
		DtDefinition *definition = dt_definition_load(report->entry.relid);

		if (definition != NULL && (definition->suspended || definition->target_lag == NULL))
			return true;
	}
	return false;
}

static bool
refresh(void *arg)
{
	Attempt *attempt = arg;
	List *outcomes;

	report_activity("refreshing", attempt->requests);
	outcomes = dt_refresh_run_scheduled(attempt->requests,
										attempt->inherits,
										send_reports,
										attempt->execution);

	foreach_ptr(DtOutcome, outcome, outcomes)
	{
		MemoryContext caller;

		/* Skipped refreshes gather in one row for as long as they go on. */
		if (outcome->entry->state != DT_STATE_SKIPPED)
			(void) dt_history_flush(outcome->entry->relid);

		caller = MemoryContextSwitchTo(attempt->execution->context);
		attempt->reports = lappend(attempt->reports, make_report(outcome->entry, outcome->watch));
		MemoryContextSwitchTo(caller);
	}
	attempt->cancelled = any_unscheduled(attempt->reports);
	return !attempt->cancelled;
}

/* Records the work that was lost because a table was suspended. */
static void
record_cancellation(const Attempt *attempt)
{
	foreach_ptr(DtReport, report, attempt->reports)
	{
		DtHistoryEntry entry = report->entry;

		if (entry.state != DT_STATE_SUCCEEDED || entry.action == DT_ACTION_NO_DATA)
			continue;
		entry.state = DT_STATE_CANCELLED;
		entry.message = "a dynamic table in this refresh was taken off the schedule";
		record_uncommitted(attempt->execution,
						   &(DtRequest){entry.relid, entry.requested_by},
						   &entry);
	}
}

/* It is no failure, so it has no SQLSTATE. */
static void
record_giving_way(const Attempt *attempt, TimestampTz start_time)
{
	foreach_ptr(DtRequest, request, attempt->requests)
	{
		DtHistoryEntry entry = {.state = DT_STATE_CANCELLED,
								.message = attempt->gave_way,
								.start_time = start_time};

		dt_activity_note_yield(request->relid);
		record_uncommitted(attempt->execution, request, &entry);
	}
}

/* Compiling and committing are in no table's own time, but count towards the lag. */
static void
share_overhead(List *reports, int64 elapsed)
{
	ListCell *cell;

	foreach(cell, reports)
		elapsed -= ((DtReport *) lfirst(cell))->cost;
	foreach_ptr(DtReport, report, reports)
		report->cost += Max(elapsed, 0) / list_length(reports);
}

/*
 * Changing capture locks writers out until commit, so it gets transactions of
 * its own.  If those fail, the next attempt records why capture is missing.
 */
static ErrorData *
try_refresh(Attempt *attempt)
{
	ErrorData *error;
	ListCell *cell;

	dt_capture_begin_postponing();
	error = try_transaction(refresh, attempt);
	attempt->gave_way = error != NULL ? dt_yield_reason(error) : NULL;
	if (dt_capture_end_postponing())
	{
		foreach(cell, attempt->requests)
			(void) try_transaction(prepare_capture, lfirst(cell));
	}
	return error;
}

/* Refreshes the tables in one transaction if it can, and records how each fared. */
static void
refresh_together(Execution *execution, List *requests, bool inherits)
{
	Attempt attempt = {execution, requests, inherits};
	TimestampTz start_time = GetCurrentTimestamp();
	ErrorData *error = try_refresh(&attempt);
	ListCell *cell;

	if (attempt.gave_way != NULL)
		record_giving_way(&attempt, start_time);
	else if (error == NULL && attempt.cancelled)
		record_cancellation(&attempt);
	else if (error == NULL)
	{
		share_overhead(attempt.reports, GetCurrentTimestamp() - start_time);
		foreach(cell, attempt.reports)
			conclude(execution, lfirst(cell));
	}
	else if (list_length(requests) == 1)
	{
		DtHistoryEntry entry = {.trigger = DT_TRIGGER_SCHEDULED, .start_time = start_time};

		dt_refresh_describe_error(&entry, error);
		record_uncommitted(execution, linitial(requests), &entry);
	}
	else
	{
		/* Find the table that spoils the shared transaction, by giving each its own. */
		foreach(cell, requests)
		{
			if (!OidIsValid(execution->blocker.relid))
				refresh_together(execution, list_make1(lfirst(cell)), false);
		}
	}
}

static bool
has_report(const Execution *execution, Oid relid)
{
	foreach_ptr(DtReport, report, execution->unsent)
	{
		if (report->entry.relid == relid)
			return true;
	}
	return false;
}

static DtYieldScope
choose_yield_scope(const DtAssignment *assignment, int transaction)
{
	for (int i = 0; i < assignment->nitems; i++)
	{
		if (assignment->items[i].transaction == transaction &&
			dt_yielding_is_over(assignment->items[i].request.relid))
			return DT_YIELD_NOTHING;
	}
	return DT_YIELD_TRANSACTION;
}

void
dt_worker_execute(const DtAssignment *assignment, DtReportFunction report, void *arg)
{
	const DtRequest *target = &assignment->items[assignment->nitems - 1].request;
	Execution execution = {CurrentMemoryContext, assignment, 0, report, arg};

	Assert(!IsTransactionState());
	if (OidIsValid(assignment->held_up_by))
		execution.blocker = (DtHistoryEntry){assignment->held_up_by, DT_STATE_FAILED};
	if (assignment->is_long)
		dt_processes_reserve(
			Max(max_parallel_workers_per_gather, max_parallel_maintenance_workers));

	for (int next = 0; next < assignment->nitems && !OidIsValid(execution.blocker.relid);)
	{
		int transaction = assignment->items[next].transaction;
		List *requests = NIL;

		execution.ndone = next;
		yield_scope = choose_yield_scope(assignment, transaction);
		for (; next < assignment->nitems && assignment->items[next].transaction == transaction;
			 next++)
		{
			DtRequest *request = unconstify(DtRequest *, &assignment->items[next].request);

			/* It would most likely be skipped for lack of capture. */
			if (assignment->items[next].needs_build)
				(void) try_transaction(prepare_capture, request);
			requests = lappend(requests, request);
		}
		refresh_together(&execution, requests, assignment->inherits || transaction > 0);
	}

	if (OidIsValid(execution.blocker.relid) && !has_report(&execution, target->relid))
		record_held_up(&execution, target);
	dt_processes_reserve(0);
	dt_running_remove(assignment);
	send_reports(&execution);
	pgstat_report_activity(STATE_IDLE, NULL);
}

/* The process */

/* NULL once the scheduler has detached, or our process is needed for something else. */
static DtAssignment *
await_assignment(shm_mq_handle *assignments, bool has_worked)
{
	for (long timeout = DT_STATISTICS_INTERVAL_MS;; timeout = -1)
	{
		Size size;
		void *assignment;
		shm_mq_result result;
		long until_closing = dt_engine_close_idle();

		dt_background_wait(0);
		result = shm_mq_receive(assignments, &size, &assignment, true);
		if (result != SHM_MQ_WOULD_BLOCK)
			return result == SHM_MQ_SUCCESS ? assignment : NULL;
		if (has_worked && dt_processes_are_short())
			return NULL;
		pgstat_report_stat(timeout < 0);
		dt_background_wait(timeout < 0 ? until_closing : timeout);
	}
}

static void
send_report(const DtReport *report, void *reports)
{
	const DtWatch *watch = report->has_watch ? DT_REPORT_WATCH(report) : NULL;

	(void) shm_mq_send(reports, DT_REPORT_SIZE(watch), report, false, true);
}

void
dt_worker_main(Datum dbid)
{
	char status = DT_WORKER_READY;
	dsm_handle name;
	dsm_segment *segment;
	shm_mq *queue;
	shm_mq_handle *assignments;
	shm_mq_handle *reports;
	MemoryContext cycle;

	dt_processes_attach();
	memcpy(&name, MyBgworkerEntry->bgw_extra, sizeof(name));
	segment = dsm_attach(name);
	if (segment == NULL)
		return;
	dt_background_connect(DatumGetObjectId(dbid));

	MemoryContextSwitchTo(TopMemoryContext);
	queue = dsm_segment_address(segment);
	shm_mq_set_receiver(queue, MyProc);
	assignments = shm_mq_attach(queue, segment, NULL);
	queue = (shm_mq *) ((char *) queue + DT_QUEUE_SIZE);
	shm_mq_set_sender(queue, MyProc);
	reports = shm_mq_attach(queue, segment, NULL);

	cycle =
		AllocSetContextCreate(TopMemoryContext, "dynamic table assignment", ALLOCSET_DEFAULT_SIZES);
	for (bool has_worked = false; status == DT_WORKER_READY; has_worked = true)
	{
		DtAssignment *assignment = await_assignment(assignments, has_worked);

		if (assignment == NULL)
			break;
		dt_processes_set_spare(false);
		MemoryContextSwitchTo(cycle);
		dt_worker_execute(assignment, send_report, reports);
		MemoryContextReset(cycle);
		dt_processes_set_spare(true);

		if (MemoryContextMemAllocated(CacheMemoryContext, false) > MAX_CACHE_BYTES)
			status = DT_WORKER_LEAVING;
		(void) shm_mq_send(reports, 1, &status, false, true);
	}
}
