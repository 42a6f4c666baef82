/*
 * large_logs.c
 *		Find the change logs that keep growing, and who holds them.
 *
 * A consumer holds the entries that it has yet to read.  An old snapshot holds those that
 * all have read.  Neither is looked for unless the log's file is large.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/acl.h"

#include "base/relation.h"
#include "capture/limit.h"
#include "capture/position.h"
#include "capture/registry.h"
#include "capture/usage.h"
#include "compat.h"
#include "monitor/checks.h"
#include "monitor/holders.h"

/* As for the view change_logs. */
static bool
may_see(const DtSurvey *survey, const DtLog *log, List *subscriptions)
{
	Oid owner = dt_relation_owner(log->source);

	foreach_ptr(DtSubscription, subscription, subscriptions)
	{
		DtSurveyed *table = dt_survey_find(survey, subscription->consumer);

		if (table != NULL && table->is_monitored)
			return true;
	}
	return OidIsValid(owner) && has_privs_of_role(GetUserId(), owner);
}

/* Of the consumers that the scheduler is not about to refresh, the one that is furthest behind. */
static const DtSubscription *
find_laggard(const DtSurvey *survey, List *subscriptions)
{
	const DtSubscription *laggard = NULL;
	TimestampTz oldest = DT_NOEND;

	foreach_ptr(DtSubscription, subscription, subscriptions)
	{
		DtGraphNode *node = dt_graph_find(survey->graph, subscription->consumer);
		DtSurveyed *table = dt_survey_find(survey, subscription->consumer);
		DtState *state;

		CHECK_FOR_INTERRUPTS();
		if (node == NULL || (node->effective_lag > 0 && (table == NULL || table->held_by == NULL)))
			continue;
		state = dt_state_load(subscription->consumer);
		if (dt_position_held_by(state) != NULL && state->data_timestamp < oldest &&
			dt_activity_get(subscription->consumer).pid == 0)
		{
			laggard = subscription;
			oldest = state->data_timestamp;
		}
	}
	return laggard;
}

static void
check_consumers(DtSurvey *survey, const char *source, List *subscriptions)
{
	const DtSubscription *laggard = find_laggard(survey, subscriptions);
	int64 unread = laggard != NULL ? dt_usage_unread(laggard) : 0;
	DtProblem problem = {DT_PROBLEM_GROWING_LOG, .is_visible = true};
	const DtProblem *root;
	DtSurveyed *table;
	char *name;

	if (unread < dt_limit_large_bytes() ||
		(name = dt_relation_qualified_name(laggard->consumer)) == NULL)
		return;
	table = dt_survey_find(survey, laggard->consumer);
	root = table != NULL && table->held_by != NULL && table->held_by->is_visible ? table->held_by :
																				   NULL;
	problem.relid = laggard->consumer;
	problem.cause = psprintf("The change log of %s keeps %s for %s, which %s. "
							 "Past dynamic_table.max_log_size, that table will have to be rebuilt.",
							 source,
							 dt_survey_size(unread),
							 name,
							 dt_graph_find(survey->graph, laggard->consumer)->suspended_by != NULL ?
								 "is suspended" :
							 root != NULL ? "is not being refreshed" :
											"has no lag to keep");

	/* Resuming a table that has no lag does not refresh it. */
	problem.remedy = root != NULL && table->node->declared.enabled ?
						 root->remedy :
						 dt_survey_alter(name, "REFRESH");
	if (table != NULL)
		dt_survey_affect(survey, dt_survey_add(survey, problem), table);
	else
		dt_survey_add(survey, problem);
}

static void
check_horizon(DtSurvey *survey, const DtLog *log, const char *source, const DtHolder *holder)
{
	int64 dead = dt_usage_dead(log->relid, holder->xmin);

	if (dead >= dt_limit_large_bytes())
		dt_survey_add(survey,
					  (DtProblem){DT_PROBLEM_GROWING_LOG,
								  log->source,
								  psprintf("The change log of %s has %s of dead entries, which "
										   "VACUUM must keep for %s. %s",
										   source,
										   dt_survey_size(dead),
										   holder->name,
										   holder->advice),
								  holder->remedy,
								  .is_visible = true});
}

void
dt_check_logs(DtSurvey *survey)
{
	const DtHolder *holder = NULL;
	bool has_searched = false;

	/* A standby's snapshots cannot be compared with positions, and are not what holds a log. */
	foreach_ptr(DtLog, log, RecoveryInProgress() ? NIL : dt_registry_logs())
	{
		List *subscriptions;
		char *source;

		CHECK_FOR_INTERRUPTS();
		if (dt_usage_total(log->relid) < dt_limit_large_bytes() ||
			(source = dt_relation_qualified_name(log->source)) == NULL)
			continue;
		subscriptions = dt_registry_subscribers(log->relid);
		if (!may_see(survey, log, subscriptions))
			continue;

		check_consumers(survey, source, subscriptions);
		if (!has_searched)
			holder = dt_holders_of_horizon();
		has_searched = true;
		if (holder != NULL)
			check_horizon(survey, log, source, holder);
	}
}
