/*
 * runner.c
 *		Run scheduled refreshes, and survive their errors.
 *
 * dt_refresh_run_leg() deals with the errors of each table.  What is left for us
 * is an error that takes the whole transaction with it, such as one at commit.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/background.h"
#include "binding/binding.h"
#include "capture/capture.h"
#include "catalog/definition.h"
#include "catalog/state.h"
#include "history/activity.h"
#include "history/alert.h"
#include "scheduler/runner.h"
#include "scheduler/scheduler.h"

/* A worker does nothing else while it waits.  Being below deadlock_timeout, it is the victim. */
#define LOCK_TIMEOUT "100ms"

typedef struct Run
{
	MemoryContext context; /* outlives the transactions */
	DtReportFunction report;
	void *arg;
	List *unsent;			/* DtReports */
	DtHistoryEntry setback; /* the first table that did not succeed, if its relid is set */
} Run;

/* One transaction. */
typedef struct Attempt
{
	Run *run;
	List *requests;
	bool inherits;
	List *reports;
	bool withdrawn; /* it is to be rolled back */
} Attempt;

static int max_failures = 5;

void
dt_runner_init(void)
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

		(void) set_config_option("lock_timeout",
								 LOCK_TIMEOUT,
								 PGC_SUSET,
								 PGC_S_SESSION,
								 GUC_ACTION_LOCAL,
								 true,
								 0,
								 false);
		if (installed && work(arg))
			dt_background_commit();
		else
			AbortCurrentTransaction();
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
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
	ListCell *cell;

	initStringInfo(&activity);
	appendStringInfoString(&activity, verb);
	foreach(cell, requests)
	{
		char *name = get_rel_name(((DtRequest *) lfirst(cell))->relid);

		if (name != NULL)
			appendStringInfo(&activity, "%s %s", foreach_current_index(cell) > 0 ? "," : "", name);
	}
	pgstat_report_activity(STATE_RUNNING, activity.data);
}

/* Reports */

static Size
report_size(const DtWatch *watch)
{
	return MAXALIGN(sizeof(DtReport)) + (watch != NULL ? DT_WATCH_SIZE(watch->nrelids) : 0);
}

static DtReport *
make_report(const DtHistoryEntry *entry, const DtWatch *watch)
{
	DtReport *report = palloc0(report_size(watch));

	report->entry = *entry;
	report->entry.message = report->entry.action_reason = NULL;
	report->cost = Max(entry->end_time - entry->start_time, 0);
	report->has_watch = watch != NULL;
	if (watch != NULL)
		memcpy(DT_REPORT_WATCH(report), watch, DT_WATCH_SIZE(watch->nrelids));
	return report;
}

/* Held back until the next leg has its snapshot, so that its inputs stay at one instant. */
static void
send_reports(void *arg)
{
	Run *run = arg;
	ListCell *cell;

	foreach(cell, run->unsent)
	{
		DtReport *report = lfirst(cell);

		run->report(report,
					report_size(report->has_watch ? DT_REPORT_WATCH(report) : NULL),
					run->arg);
	}
	run->unsent = NIL;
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

/* Call it outside a transaction, once the attempt is recorded. */
static void
conclude(Run *run, DtReport *report)
{
	DtHistoryEntry *entry = &report->entry;

	if ((entry->state == DT_STATE_FAILED || entry->state == DT_STATE_CANCELLED) &&
		entry->sqlerrcode != 0 && dt_activity_note_failure(entry->relid) >= max_failures &&
		max_failures > 0)
		(void) try_transaction(suspend, entry);

	if (entry->state != DT_STATE_SUCCEEDED && !OidIsValid(run->setback.relid))
		run->setback = *entry;
	run->unsent = lappend(run->unsent, report);
}

static bool
flush_history(void *entry)
{
	return dt_history_flush(((DtHistoryEntry *) entry)->relid);
}

/* For an attempt that no transaction has recorded. */
static void
record_setback(Run *run, const DtRequest *request, DtHistoryEntry *entry)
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
	conclude(run, make_report(entry, NULL));
}

typedef struct Blame
{
	const DtHistoryEntry *upstream;
	DtHistoryEntry entry;
	MemoryContext context;
} Blame;

static bool
describe_blame(void *arg)
{
	Blame *blame = arg;
	char *name = get_rel_name(blame->upstream->relid);

	if (name != NULL)
	{
		dt_refresh_follow_upstream(&blame->entry, blame->upstream->state, name);
		blame->entry.message = MemoryContextStrdup(blame->context, blame->entry.message);
	}
	return true;
}

/* Records that the table cannot be refreshed, because one that it depends on was not. */
static void
record_held_up(Run *run, const DtRequest *request, const DtHistoryEntry *upstream)
{
	Blame blame = {upstream, {.state = DT_STATE_EXECUTING}, run->context};

	if (try_transaction(describe_blame, &blame) == NULL && blame.entry.state != DT_STATE_EXECUTING)
		record_setback(run, request, &blame.entry);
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
is_withdrawn(List *reports)
{
	ListCell *cell;

	if (!TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return false;
	foreach(cell, reports)
	{
		DtDefinition *definition = dt_definition_load(((DtReport *) lfirst(cell))->entry.relid);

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
	ListCell *cell;

	report_activity("refreshing", attempt->requests);
	outcomes = dt_refresh_run_leg(attempt->requests, attempt->inherits, send_reports, attempt->run);

	foreach(cell, outcomes)
	{
		DtOutcome *outcome = lfirst(cell);
		MemoryContext caller;

		/* Skipped refreshes gather in one row for as long as they go on. */
		if (outcome->entry->state != DT_STATE_SKIPPED)
			(void) dt_history_flush(outcome->entry->relid);

		caller = MemoryContextSwitchTo(attempt->run->context);
		attempt->reports = lappend(attempt->reports, make_report(outcome->entry, outcome->watch));
		MemoryContextSwitchTo(caller);
	}
	attempt->withdrawn = is_withdrawn(attempt->reports);
	return !attempt->withdrawn;
}

/* Records the work that was lost because a table was suspended. */
static void
record_withdrawal(const Attempt *attempt)
{
	ListCell *cell;

	foreach(cell, attempt->reports)
	{
		DtHistoryEntry entry = ((DtReport *) lfirst(cell))->entry;

		if (entry.state != DT_STATE_SUCCEEDED || entry.action == DT_ACTION_NO_DATA)
			continue;
		entry.state = DT_STATE_CANCELLED;
		entry.message = "a dynamic table in this refresh was taken off the schedule";
		record_setback(attempt->run, &(DtRequest){entry.relid, entry.requested_by}, &entry);
	}
}

/* Compiling and committing are in no table's own time, but count towards the lag. */
static void
share_overhead(List *reports, int64 elapsed)
{
	ListCell *cell;

	foreach(cell, reports)
		elapsed -= ((DtReport *) lfirst(cell))->cost;
	foreach(cell, reports)
		((DtReport *) lfirst(cell))->cost += Max(elapsed, 0) / list_length(reports);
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
	if (dt_capture_end_postponing())
	{
		foreach(cell, attempt->requests)
			(void) try_transaction(prepare_capture, lfirst(cell));
	}
	return error;
}

static void
run_leg(Run *run, List *requests, bool inherits)
{
	Attempt attempt = {run, requests, inherits};
	TimestampTz start_time = GetCurrentTimestamp();
	ErrorData *error = try_refresh(&attempt);
	ListCell *cell;

	if (error == NULL && attempt.withdrawn)
		record_withdrawal(&attempt);
	else if (error == NULL)
	{
		share_overhead(attempt.reports, GetCurrentTimestamp() - start_time);
		foreach(cell, attempt.reports)
			conclude(run, lfirst(cell));
	}
	else if (list_length(requests) == 1)
	{
		DtHistoryEntry entry = {.trigger = DT_TRIGGER_SCHEDULED, .start_time = start_time};

		dt_refresh_describe_error(&entry, error);
		record_setback(run, linitial(requests), &entry);
	}
	else
	{
		/* Find the table that spoils the shared transaction, by giving each its own. */
		foreach(cell, requests)
		{
			if (!OidIsValid(run->setback.relid))
				run_leg(run, list_make1(lfirst(cell)), false);
		}
	}
}

static bool
has_report(const Run *run, Oid relid)
{
	ListCell *cell;

	foreach(cell, run->unsent)
	{
		if (((DtReport *) lfirst(cell))->entry.relid == relid)
			return true;
	}
	return false;
}

void
dt_runner_run(const DtOrder *order, DtReportFunction report, void *arg)
{
	const DtRequest *target = &order->items[order->nitems - 1].request;
	Run run = {CurrentMemoryContext, report, arg};

	if (OidIsValid(order->held_up_by))
		run.setback = (DtHistoryEntry){order->held_up_by, DT_STATE_FAILED};

	for (int next = 0; next < order->nitems && !OidIsValid(run.setback.relid);)
	{
		int leg = order->items[next].leg;
		List *requests = NIL;

		for (; next < order->nitems && order->items[next].leg == leg; next++)
		{
			DtRequest *request = unconstify(DtRequest *, &order->items[next].request);

			/* It would most likely be skipped for lack of capture. */
			if (order->items[next].needs_build)
				(void) try_transaction(prepare_capture, request);
			requests = lappend(requests, request);
		}
		run_leg(&run, requests, order->inherits || leg > 0);
	}

	if (OidIsValid(run.setback.relid) && !has_report(&run, target->relid))
		record_held_up(&run, target, &run.setback);
	send_reports(&run);
	pgstat_report_activity(STATE_IDLE, NULL);
}
