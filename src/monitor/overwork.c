/*
 * overwork.c
 *		Find refreshes that keep doing far more than their changes call for.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/relation.h"
#include "capture/pending.h"
#include "capture/position.h"
#include "capture/registry.h"
#include "catalog/privileges.h"
#include "compat.h"
#include "history/listing.h"
#include "history/missing_indexes.h"
#include "monitor/checks.h"

/* Rows that refreshes must have read in all, before an index is worth a person's time. */
#define MIN_ROWS_WASTED 20000

/* So many rebuilds for one reason make a pattern. */
#define MIN_REBUILDS 3

/* A table that is not refreshed cannot show that the pattern has ended, so time must. */
#define MIN_QUIET_TIME USECS_PER_HOUR

/* The reasons for a rebuild that its table's owner asked for, or that has a row of its own. */
static const char *const expected_reasons[] = {
	"this is the first refresh",
	"the definition was replaced",
	"its frozen region was changed",
	"its frozen region was unset",
	"capture of its sources began after the snapshot of the previous refresh",
};

/* Capture */

static DtProblem *
check_trigger(DtSurvey *survey, const DtTableFacts *facts, const DtLogTrigger *trigger)
{
	DtProblem problem = {DT_PROBLEM_CAPTURE_PENDING, facts->table->relid};
	const DtHolder *holder;
	DtProblem *added;
	char *source;

	holder = dt_holders_among(dt_survey_locks(survey), trigger->relid, trigger->writers);
	if (holder == NULL || (source = dt_relation_qualified_name(trigger->relid)) == NULL)
		return NULL;
	problem.cause = psprintf("%s cannot be refreshed incrementally, because %s began writing %s "
							 "before that was captured. %s",
							 facts->name,
							 holder->name,
							 source,
							 holder->advice);
	problem.remedy = holder->remedy;
	added = dt_survey_add_shared(survey, problem);
	dt_survey_affect(survey, added, facts->table);
	return added;
}

DtProblem *
dt_check_capture(DtSurvey *survey, const DtTableFacts *facts, bool is_late)
{
	const DtPosition *position = dt_position_held_by(facts->state);

	if (position == NULL || position->continuity != DT_UNTRUSTED)
		return NULL;
	foreach_ptr(DtSubscription, subscription, dt_registry_subscriptions(facts->table->relid))
	{
		foreach_ptr(DtLogTrigger, trigger, dt_log_trigger_list(subscription->log))
		{
			DtProblem *problem;

			if (trigger->pending && (is_late || !dt_pending_is_recent(trigger)) &&
				(problem = check_trigger(survey, facts, trigger)) != NULL)
				return problem;
		}
	}
	return NULL;
}

/* Indexes */

/* A plain CREATE INDEX keeps writers out, but a partitioned table has no other. */
static const char *
index_remedy(const DtMissingIndex *index)
{
	if (index->statement[0] == '\0')
		return NULL;
	if (get_rel_relkind(index->source) == RELKIND_PARTITIONED_TABLE)
		return index->statement;
	return psprintf("CREATE INDEX CONCURRENTLY%s", index->statement + strlen("CREATE INDEX"));
}

static DtProblem *
check_index(DtSurvey *survey, const DtTableFacts *facts, const DtMissingIndex *index)
{
	char *source = dt_relation_qualified_name(index->source);
	DtProblem problem = {DT_PROBLEM_MISSING_INDEX, facts->table->relid};
	DtProblem *added;

	if (source == NULL || index->rows < MIN_ROWS_WASTED)
		return NULL;
	problem.cause = psprintf(
		"Refreshes of %s read %s rows of %s to follow a few changes, for want of an index.",
		facts->name,
		index->hides_rows ? "many" :
							psprintf("about %lld", (long long) (index->rows / index->refreshes)),
		source);
	problem.remedy = index_remedy(index);
	if (problem.remedy != NULL)
		added = dt_survey_add_shared(survey, problem);
	else
	{
		problem.cause = psprintf("%s dynamic_table.explain() gives the statement.", problem.cause);
		added = dt_survey_add(survey, problem);
	}
	dt_survey_affect(survey, added, facts->table);
	return added;
}

/* Rebuilds */

/* A FULL refresh is a choice, made because it was asked for or was the quicker way. */
static bool
is_forced_rebuild(const DtPastRefresh *refresh)
{
	if (refresh->action != DT_ACTION_REINITIALIZE || refresh->trigger == DT_TRIGGER_CREATION ||
		refresh->action_reason == NULL)
		return false;
	for (int i = 0; i < lengthof(expected_reasons); i++)
	{
		if (strcmp(refresh->action_reason, expected_reasons[i]) == 0)
			return false;
	}
	return true;
}

/* The scheduler's checks of an idle table say nothing either way. */
static bool
is_telling(const DtPastRefresh *refresh)
{
	return refresh->state == DT_STATE_SUCCEEDED &&
		   (refresh->action != DT_ACTION_NO_DATA || refresh->trigger != DT_TRIGGER_SCHEDULED);
}

/*
 * The last of a series of rebuilds that is still going on, or NULL.  A series is over once
 * the table has gone without for more refreshes than between its last two, or for longer than
 * it lasted.
 */
static const DtPastRefresh *
find_series(const DtTableFacts *facts, TimestampTz now)
{
	const DtPastRefresh *last = NULL;
	int others[MIN_REBUILDS] = {0}; /* the refreshes that followed each rebuild */
	int count = 0;

	foreach_ptr(DtPastRefresh, refresh, facts->history)
	{
		if (!is_telling(refresh))
			continue;
		if (!is_forced_rebuild(refresh) ||
			(last != NULL && strcmp(dt_history_without_error(refresh->action_reason),
									dt_history_without_error(last->action_reason)) != 0))
		{
			others[count]++;
			continue;
		}
		if (last == NULL)
			last = refresh;
		if (++count == MIN_REBUILDS)
		{
			int64 quiet_time = Max(last->end_time - refresh->end_time, MIN_QUIET_TIME);

			return others[0] <= others[1] && now - last->end_time <= quiet_time ? last : NULL;
		}
	}
	return NULL;
}

/* ALTER cannot set the mode, and get_ddl() would lock the table if it were called here. */
static char *
switch_to_full(const DtTableFacts *facts)
{
	return psprintf(
		"SELECT dynamic_table.execute(regexp_replace(dynamic_table.get_ddl(%s), %s, %s));",
		quote_literal_cstr(facts->name),
		quote_literal_cstr(psprintf("^CREATE OR REPLACE(.*?\\n)REFRESH_MODE = %s",
									dt_definition_mode_name(facts->definition->refresh_mode))),
		quote_literal_cstr("CREATE OR ALTER\\1REFRESH_MODE = FULL"));
}

static DtProblem *
check_rebuilds(DtSurvey *survey, const DtTableFacts *facts)
{
	const DtPastRefresh *last = find_series(facts, survey->now);
	Oid relid = facts->table->relid;
	DtProblem *problem;

	/* In another mode it would lose the values that were computed once. */
	bool keeps_mode = facts->definition->refresh_mode == DT_MODE_INCREMENTAL;

	if (last == NULL)
		return NULL;
	problem = dt_survey_add(
		survey,
		(DtProblem){DT_PROBLEM_REPEATED_REBUILDS,
					relid,
					psprintf("%s is rebuilt again and again, because %s. %s",
							 facts->name,
							 dt_privilege_held(relid, GetUserId(), DT_PRIVILEGE_OWNERSHIP) ?
								 last->action_reason :
								 dt_history_without_error(last->action_reason),
							 keeps_mode ?
								 "Put an end to that, and then refresh it." :
								 "Put an end to that, or accept it with REFRESH_MODE = FULL."),
					keeps_mode ? dt_survey_alter(facts->name, "REFRESH") : switch_to_full(facts)});
	dt_survey_affect(survey, problem, facts->table);
	return problem;
}

DtProblem *
dt_check_overwork(DtSurvey *survey, const DtTableFacts *facts)
{
	DtProblem *found;

	/* These come from the history, which takes MONITOR on the table itself. */
	if (!facts->table->is_monitored || !facts->state->incremental)
		return NULL;

	found = dt_check_capture(survey, facts, false);
	if (found == NULL)
		found = check_rebuilds(survey, facts);
	foreach_ptr(DtMissingIndex,
				index,
				dt_missing_indexes_list(facts->table->relid, facts->state->fingerprint))
	{
		DtProblem *problem = check_index(survey, facts, index);

		if (found == NULL)
			found = problem;
	}
	return found;
}
