/*
 * lateness.c
 *		Find the tables that miss their lag, and what makes them.
 *
 * A table is late if it is well past its deadline now, or its last few refreshes all were.
 * Only the time since the scheduler took it on counts: the lag that it had after a restart, a
 * restore or a suspension is nobody's fault.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "base/relation.h"
#include "binding/binding.h"
#include "catalog/warehouse.h"
#include "compat.h"
#include "history/listing.h"
#include "monitor/checks.h"
#include "refresh/restore.h"
#include "scheduler/launcher.h"
#include "scheduler/pool.h"

/* A table may be past its deadline by as much as its lag, within these bounds. */
#define MIN_GRACE (3 * USECS_PER_SEC)
#define MAX_GRACE (5 * USECS_PER_MINUTE)

/* The time for one that starts from behind to be filled or to catch up, waiting included. */
#define CATCH_UP_GRACE USECS_PER_HOUR

/* So many refreshes in a row, each late by a tenth of the lag and by this much, are a habit. */
#define MIN_MISSES 3
#define MIN_MISS USECS_PER_SEC

/* An attempt that is going to meet the same lock again mostly does so sooner. */
#define MAX_RETRY_TIME USECS_PER_SEC

/* How a table is doing against its lag.  Lengths of time are in microseconds. */
typedef struct Timing
{
	int64 lag;
	int64 overdue; /* how long it has been past its deadline; 0 within the grace */
	bool is_catching_up;
	bool keeps_missing;
	int64 duration; /* of its running refresh, or of the last if that was late and took longer */
} Timing;

static int64
grace_for(int64 lag)
{
	return Min(Max(lag, MIN_GRACE), MAX_GRACE);
}

static bool
keeps_missing(const DtTableFacts *facts, int64 lag)
{
	int misses = 0;

	foreach_ptr(DtPastRefresh, refresh, facts->history)
	{
		if (refresh->state == DT_STATE_SKIPPED)
			continue;

		/* A run without changes has the worst miss of all its refreshes. */
		if (refresh->action == DT_ACTION_NO_DATA || refresh->missed_by < Max(lag / 10, MIN_MISS) ||
			refresh->end_time < facts->activity.scheduled_since)
			return false;
		if (++misses == MIN_MISSES)
			return true;
	}
	return false;
}

/* Since when it should have been refreshed, as far as that is the scheduler's business. */
static TimestampTz
find_deadline(const DtTableFacts *facts, int64 lag, bool *is_catching_up)
{
	TimestampTz data_timestamp = dt_activity_data_timestamp(facts->state);
	const DtActivity *activity = &facts->activity;

	*is_catching_up = data_timestamp == 0 ||
					  data_timestamp + lag + grace_for(lag) < activity->scheduled_since;
	if (!*is_catching_up)
		return Max(data_timestamp + lag, activity->scheduled_since);

	/* It may have been emptied long after it was scheduled. */
	if (data_timestamp == 0 && activity->pid != 0)
		return activity->running.start_time;
	if (data_timestamp == 0 && activity->queued_since != 0)
		return activity->queued_since;
	if (data_timestamp == 0 && dt_survey_last_refresh(facts) != NULL &&
		dt_survey_last_refresh(facts) == linitial(facts->history))
		return DT_NOEND;
	return activity->scheduled_since;
}

static Timing
measure(const DtTableFacts *facts, TimestampTz now)
{
	Timing timing = {facts->table->node->effective_lag};
	TimestampTz deadline = find_deadline(facts, timing.lag, &timing.is_catching_up);
	const DtPastRefresh *last = dt_survey_last_refresh(facts);

	if (deadline < now - grace_for(timing.lag))
		timing.overdue = now - deadline;
	timing.keeps_missing = keeps_missing(facts, timing.lag);
	if (facts->activity.pid != 0)
		timing.duration = now - facts->activity.running.start_time;
	if (last != NULL && last->missed_by > 0 && last->action != DT_ACTION_NO_DATA)
		timing.duration = Max(timing.duration, last->end_time - last->data_timestamp);
	return timing;
}

/* Rounded up, in a unit that leaves two digits or so. */
static char *
format_time(int64 time)
{
	static const struct
	{
		int64 length;
		const char *name;
	} units[] = {{USECS_PER_HOUR, "hour"}, {USECS_PER_MINUTE, "minute"}, {USECS_PER_SEC, "second"}};
	int unit = 0;
	int64 count;

	while (unit < lengthof(units) - 1 && time < 2 * units[unit].length)
		unit++;
	count = (time + units[unit].length - 1) / units[unit].length;
	return psprintf("%lld %s%s", (long long) count, units[unit].name, count != 1 ? "s" : "");
}

/* Refreshes that take too long */

/* A table is kept within the least lag that it or any table downstream declares. */
static char *
relax_lag(const DtSurvey *survey, const DtSurveyed *table, int64 lag)
{
	List *nodes = list_make1(unconstify(DtGraphNode *, table->node));
	char *action = psprintf("SET TARGET_LAG = '%s'", format_time(lag));
	StringInfo remedy = makeStringInfo();

	for (int i = 0; i < list_length(nodes); i++)
	{
		DtGraphNode *node = list_nth(nodes, i);
		char *name = dt_relation_qualified_name(node->relid);

		CHECK_FOR_INTERRUPTS();
		if (node->effective_lag == 0 || node->effective_lag >= lag || name == NULL)
			continue;
		if (dt_survey_find(survey, node->relid) == NULL)
			return NULL;
		if (node->declared.lag != 0 && node->declared.lag < lag)
			appendStringInfo(remedy,
							 "%s%s",
							 remedy->len > 0 ? " " : "",
							 dt_survey_alter(name, action));
		nodes = list_concat_unique_ptr(nodes, node->consumers);
	}
	return remedy->data;
}

static DtProblem *
report_slow(DtSurvey *survey, const DtTableFacts *facts, const Timing *timing, const char *what)
{
	DtProblem problem = {DT_PROBLEM_LATE, facts->table->relid};

	/* How long refreshes take is in the history, which takes MONITOR. */
	if (!facts->table->is_monitored)
	{
		problem.cause = psprintf("%s misses its lag.", facts->name);
		return dt_survey_add(survey, problem);
	}
	problem.cause = psprintf("%s misses its lag, because %s has taken %s. "
							 "Make that quicker, or allow a longer lag.",
							 facts->name,
							 what,
							 format_time(timing->duration));

	/* The rows are as old as two refreshes take just before the second ends. */
	problem.remedy = relax_lag(survey, facts->table, Max(2 * timing->lag, 3 * timing->duration));
	return dt_survey_add(survey, problem);
}

/* Locks */

static List *
running_refreshes(DtSurvey *survey)
{
	MemoryContext caller = MemoryContextSwitchTo(survey->context);

	foreach_oid(relid, survey->has_running ? NIL : dt_activity_tables())
	{
		DtActivity activity = dt_activity_get(relid);

		if (activity.pid != 0 && activity.running.trigger == DT_TRIGGER_SCHEDULED)
			survey->running =
				lappend(survey->running,
						memcpy(palloc(sizeof(activity)), &activity, sizeof(activity)));
	}
	survey->has_running = true;
	MemoryContextSwitchTo(caller);
	return survey->running;
}

/* The scheduled refresh that a process is running, or NULL. */
static const DtActivity *
refresh_run_by(DtSurvey *survey, int pid)
{
	foreach_ptr(DtActivity, activity, running_refreshes(survey))
	{
		if (activity->pid == pid)
			return activity;
	}
	return NULL;
}

/* Who has locked the table or a source, or NULL.  Sets "request" to what that keeps out. */
static const DtHolder *
find_table_holder(const DtLockHolders *locks, const DtTableFacts *facts, DtLockRequest *request)
{
	Oid relid = facts->table->relid;
	const DtHolder *holder;

	/* Another refresh holds RowExclusiveLock, besides the lock that we would wait for. */
	*request = dt_holders_request(relid, ShareRowExclusiveLock);
	if ((holder = dt_holders_of_lock(locks, *request)) != NULL)
		return holder;
	foreach_oid(input,
				list_concat_unique_oid(dt_binding_sources(relid), facts->table->node->inputs))
	{
		foreach_oid(member, find_all_inheritors(input, NoLock, NULL))
		{
			*request = dt_holders_request(member, AccessShareLock);
			if ((holder = dt_holders_of_lock(locks, *request)) != NULL)
				return holder;
		}
	}
	return NULL;
}

/* Likewise for any lock, such as that of a row, or of a table that a trigger writes. */
static const DtHolder *
find_holder(const DtLockHolders *locks, const DtTableFacts *facts, DtLockRequest *request)
{
	const DtActivity *activity = &facts->activity;
	const DtHolder *holder = activity->pid == 0 ? find_table_holder(locks, facts, request) : NULL;

	if (holder != NULL || !activity->in_conflict || activity->awaited.mode == NoLock)
		return holder;
	*request = activity->awaited;
	holder = dt_holders_of_lock(locks, *request);
	return holder != NULL && holder->pid != 0 && holder->pid == activity->pid ? NULL : holder;
}

static const char *
describe_lock(const LOCKTAG *tag)
{
	char *name = tag->locktag_type == LOCKTAG_RELATION ?
					 dt_relation_qualified_name(tag->locktag_field2) :
					 NULL;

	if (name != NULL)
		return psprintf("a lock on %s", name);
	if (tag->locktag_type == LOCKTAG_TRANSACTION || tag->locktag_type == LOCKTAG_TUPLE)
		return "locked a row that the refresh needs";
	return "a lock that the refresh needs";
}

static DtProblem *
check_locks(DtSurvey *survey, const DtTableFacts *facts, Timing timing)
{
	DtProblem problem = {DT_PROBLEM_BLOCKED, facts->table->relid};
	DtLockRequest request;
	const DtHolder *holder = find_holder(dt_survey_locks(survey), facts, &request);
	const DtActivity *neighbour;

	if (holder == NULL)
		return NULL;

	/* Tables that share a transaction wait for the slowest of them. */
	if ((neighbour = refresh_run_by(survey, holder->pid)) != NULL)
	{
		timing.duration = survey->now - neighbour->running.start_time;
		return timing.is_catching_up ?
				   NULL :
				   report_slow(survey, facts, &timing, "another refresh in its pipeline");
	}
	problem.cause = psprintf("%s cannot be refreshed, because %s has %s. %s",
							 facts->name,
							 holder->name,
							 describe_lock(&request.tag),
							 holder->advice);
	problem.remedy = holder->remedy;
	return dt_survey_add_shared(survey, problem);
}

static bool
is_retrying(const DtActivity *activity, TimestampTz now)
{
	TimestampTz since = activity->pid != 0 ? activity->running.start_time : activity->queued_since;

	return activity->in_conflict && (since == 0 || now - since < MAX_RETRY_TIME);
}

/* For refreshes that are skipped, though nobody holds a lock that they wait for. */
static DtProblem *
report_conflicts(DtSurvey *survey, const DtTableFacts *facts)
{
	DtProblem *problem = dt_check_capture(survey, facts, true);

	if (problem != NULL)
		return problem;
	return dt_survey_add(
		survey,
		(DtProblem){DT_PROBLEM_BLOCKED,
					facts->table->relid,
					psprintf("%s misses its lag, because its refreshes keep meeting other "
							 "transactions, as its history shows. A manual one waits for those.",
							 facts->name),
					dt_survey_alter(facts->name, "REFRESH")});
}

/* Workers */

static DtProblem *
report_warehouse_full(DtSurvey *survey, const DtWarehouse *warehouse)
{
	const char *name = quote_identifier(NameStr(warehouse->name));

	return dt_survey_add_shared(
		survey,
		(DtProblem){DT_PROBLEM_NO_FREE_WORKER,
					.cause = psprintf("Tables miss their lag while they wait for warehouse %s, "
									  "whose MAX_CONCURRENCY_LEVEL is %d.",
									  name,
									  warehouse->max_concurrency),
					.remedy = dt_survey_statement(
						psprintf("ALTER WAREHOUSE %s SET MAX_CONCURRENCY_LEVEL = %d",
								 name,
								 2 * warehouse->max_concurrency))});
}

static DtProblem *
report_setting(DtSurvey *survey, const char *setting, int value, const char *then)
{
	return dt_survey_add_shared(
		survey,
		(DtProblem){DT_PROBLEM_NO_FREE_WORKER,
					.cause = psprintf("Tables miss their lag while they wait for a worker, "
									  "because %s allows too few. Raise it, and then %s.",
									  setting,
									  then),
					.remedy = psprintf("ALTER SYSTEM SET %s = %d;", setting, value)});
}

static DtProblem *
report_shortage(DtSurvey *survey, const DtTableFacts *facts)
{
	DtWarehouse warehouse = dt_warehouse_get(dt_survey_next_warehouse(facts));
	const char *reload = "reload the configuration";
	int in_warehouse = 0;

	foreach_ptr(DtActivity, activity, running_refreshes(survey))
		in_warehouse += activity->running.warehouse == warehouse.id;
	if (warehouse.max_concurrency != DT_WAREHOUSE_UNSET &&
		in_warehouse >= warehouse.max_concurrency)
		return report_warehouse_full(survey, &warehouse);
	if (dt_launcher_shortage() == NULL &&
		(dt_processes_room() > 0 ||
		 list_length(running_refreshes(survey)) >= Max(dt_max_workers, 1)))
		return report_setting(survey,
							  "dynamic_table.max_workers",
							  Max(2 * dt_max_workers, 4),
							  reload);
	if (dt_processes_at_limit())
		return report_setting(survey,
							  "dynamic_table.max_processes",
							  Min(2 * dt_processes_limit(), max_worker_processes),
							  reload);
	return report_setting(survey,
						  "max_worker_processes",
						  2 * max_worker_processes,
						  "restart the server");
}

/* Has the database waited too long for a process, with none to work for it? */
static bool
is_starving(DtSurvey *survey)
{
	return dt_launcher_shortage() != NULL && running_refreshes(survey) == NIL;
}

/* NULL if nobody need act yet. */
static DtProblem *
find_cause(DtSurvey *survey, const DtTableFacts *facts, DtProblem *overwork)
{
	Timing timing = measure(facts, survey->now);
	bool is_running = facts->activity.pid != 0;
	DtProblem *problem;

	if ((timing.overdue == 0 && !timing.keeps_missing) ||
		(facts->state->data_timestamp == 0 && dt_restore_is_under_way(facts->table->relid)))
		return NULL;
	if (timing.overdue > 0 && (problem = check_locks(survey, facts, timing)) != NULL)
		return problem;
	if (timing.is_catching_up && timing.overdue < CATCH_UP_GRACE)
		return is_starving(survey) ? report_shortage(survey, facts) : NULL;
	if (timing.overdue > 0 && is_retrying(&facts->activity, survey->now))
		return report_conflicts(survey, facts);
	if (2 * timing.duration > timing.lag)
		return overwork != NULL ? overwork : report_slow(survey, facts, &timing, "a refresh");
	if (facts->activity.queued_since != 0 || timing.keeps_missing ||
		(!is_running && (running_refreshes(survey) != NIL || is_starving(survey))))
		return report_shortage(survey, facts);
	if (is_running)
		return NULL;
	return dt_survey_add(
		survey,
		(DtProblem){DT_PROBLEM_LATE,
					facts->table->relid,
					psprintf("%s has been past its lag for %s, and no refresh is running. "
							 "Its history and the server log may say why.",
							 facts->name,
							 format_time(timing.overdue)),
					dt_survey_alter(facts->name, "REFRESH")});
}

void
dt_check_lateness(DtSurvey *survey, const DtTableFacts *facts, DtProblem *overwork)
{
	DtSurveyed *table = facts->table;
	int64 lag = table->node->effective_lag;
	DtProblem *problem = NULL;

	if (table->held_by != NULL || lag == 0)
		return;

	/* The two lags differ on a standby, and until a scheduler has read the table's definition. */
	if (lag == facts->activity.scheduled_lag)
		problem = find_cause(survey, facts, overwork);
	else if (dt_activity_data_timestamp(facts->state) + lag + grace_for(lag) < survey->now &&
			 is_starving(survey))
		problem = report_shortage(survey, facts);
	if (problem != NULL)
		dt_survey_blame(survey, problem, table);
}
