/*
 * stoppages.c
 *		Find what keeps a table from being refreshed until someone acts.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_rewrite.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "base/depend.h"
#include "base/locking.h"
#include "base/relation.h"
#include "binding/anchor.h"
#include "binding/binding.h"
#include "binding/names.h"
#include "catalog/privileges.h"
#include "catalog/warehouse.h"
#include "compat.h"
#include "history/listing.h"
#include "monitor/checks.h"
#include "scheduler/cron.h"
#include "scheduler/yielding.h"

static void
report(DtSurvey *survey, const DtTableFacts *facts, DtProblemKind kind, const char *cause,
	   const char *remedy)
{
	DtProblem problem = {kind, facts->table->relid, cause, remedy};

	dt_survey_blame(survey, dt_survey_add(survey, problem), facts->table);
}

static char *
owner_name(const DtTableFacts *facts)
{
	char *name = GetUserNameFromId(facts->owner, true);

	return pstrdup(quote_identifier(name != NULL ? name : ""));
}

/* Sources and consumers */

typedef struct SourceSearch
{
	Oid relid;
	List *sources;
} SourceSearch;

static void
find_sources(void *arg)
{
	SourceSearch *search = arg;

	search->sources = dt_binding_sources(search->relid);
}

/* A restored table has no inputs until its first refresh. */
static bool
has_consumers(DtSurvey *survey, const DtSurveyed *table)
{
	HASH_SEQ_STATUS scan;
	DtGraphNode *node;

	if (table->node->consumers != NIL || survey->has_unbound_readers)
		return table->node->consumers != NIL || table->has_unbound_reader;

	hash_seq_init(&scan, survey->graph->nodes);
	while ((node = hash_seq_search(&scan)) != NULL)
	{
		SourceSearch search = {node->relid};

		CHECK_FOR_INTERRUPTS();
		if (node->inputs == NIL)
			(void) dt_attempt_unless_transient(find_sources, &search);
		foreach_oid(source, search.sources)
		{
			DtSurveyed *read = source != node->relid ? dt_survey_find(survey, source) : NULL;

			if (read != NULL)
				read->has_unbound_reader = true;
		}
	}
	survey->has_unbound_readers = true;
	return table->has_unbound_reader;
}

/* Would dropping it take along only rows that its query had computed? */
static bool
is_dispensable(DtSurvey *survey, const DtTableFacts *facts)
{
	return !has_consumers(survey, facts->table) && facts->definition->frozen.text == NULL &&
		   dt_depend_dependents(RelationRelationId, facts->table->relid, RewriteRelationId) == NIL;
}

static bool
check_sources(DtSurvey *survey, const DtTableFacts *facts)
{
	RangeVar *missing = dt_names_missing(facts->table->relid);
	bool may_drop;

	if (missing == NULL)
		return false;
	may_drop = is_dispensable(survey, facts);
	report(survey,
		   facts,
		   DT_PROBLEM_MISSING_SOURCE,
		   psprintf("%s cannot be refreshed, because its source %s does not exist. "
					"Create that again, or give the table another query%s.",
					facts->name,
					quote_qualified_identifier(missing->schemaname, missing->relname),
					may_drop ? "; drop the table only if you no longer want its rows" : ""),
		   may_drop ? dt_survey_statement(psprintf("DROP DYNAMIC TABLE %s", facts->name)) : NULL);
	return true;
}

/* Failures */

/* The scheduler tries again after these, and so does an application. */
static bool
is_conflict(int sqlerrcode)
{
	return sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		   ERRCODE_TO_CATEGORY(sqlerrcode) == ERRCODE_TRANSACTION_ROLLBACK;
}

/*
 * A scheduled refresh that finds no change writes no history, so only shared memory knows whether
 * one has followed the failure.  Someone may well cancel one refresh, but not each.
 */
static bool
is_failing(const DtTableFacts *facts, const DtPastRefresh *last)
{
	if (last == NULL || (last->state != DT_STATE_FAILED && last->state != DT_STATE_CANCELLED))
		return false;
	if (last->trigger == DT_TRIGGER_SCHEDULED)
		return last->sqlerrcode != 0 &&
			   facts->activity.failures >= (last->state == DT_STATE_FAILED ? 1 : 2);
	return last->state == DT_STATE_FAILED && !is_conflict(last->sqlerrcode) &&
		   !(RecoveryInProgress() && facts->table->node->effective_lag > 0);
}

/* A message can quote rows, so only the owner gets it. */
static char *
describe_error(const DtTableFacts *facts, const DtPastRefresh *failure)
{
	char *code = psprintf("SQLSTATE %s", unpack_sql_state(failure->sqlerrcode));

	if (failure->message == NULL ||
		!dt_privilege_held(facts->table->relid, GetUserId(), DT_PRIVILEGE_OWNERSHIP))
		return code;
	return psprintf("%s (%s)", code, failure->message);
}

/* False if it has gone, or some of its columns may be all that the query needs. */
static bool
lacks_select(Oid relid, Oid role)
{
	bool is_missing = false;

	return pg_class_aclcheck_ext(relid, role, ACL_SELECT, &is_missing) != ACLCHECK_OK &&
		   !is_missing &&
		   pg_attribute_aclcheck_all(relid, role, ACL_SELECT, ACLMASK_ANY) != ACLCHECK_OK;
}

/* The GRANTs that the owner is seen to need, each followed by a space. */
static char *
missing_grants(const DtTableFacts *facts, const DtPastRefresh *failure)
{
	DtWarehouse warehouse = dt_warehouse_get(facts->table->node->declared.warehouse);
	StringInfo grants = makeStringInfo();

	if (failure->sqlerrcode != ERRCODE_INSUFFICIENT_PRIVILEGE)
		return grants->data;
	foreach_oid(source, dt_anchor_relations(facts->table->relid))
	{
		char *name = dt_relation_qualified_name(source);

		if (name != NULL && source != facts->table->relid && lacks_select(source, facts->owner))
			appendStringInfo(grants, "GRANT SELECT ON %s TO %s; ", name, owner_name(facts));
	}
	if (OidIsValid(warehouse.id) && !dt_may_use_server(warehouse.id, facts->owner))
		appendStringInfo(grants,
						 "%s ",
						 dt_survey_statement(psprintf("GRANT USAGE ON WAREHOUSE %s TO %s",
													  quote_identifier(NameStr(warehouse.name)),
													  owner_name(facts))));
	return grants->data;
}

/* "verb" is what gets the table going again, once the error's cause is gone. */
static void
report_error(DtSurvey *survey, const DtTableFacts *facts, DtProblemKind kind, const char *what,
			 const DtPastRefresh *failure, const char *verb)
{
	char *grants = missing_grants(facts, failure);

	report(survey,
		   facts,
		   kind,
		   psprintf("%s %s. %s",
					what,
					describe_error(facts, failure),
					grants[0] != '\0' ? "Its owner lacks a privilege." :
										"Mend the cause of that error first."),
		   psprintf("%s%s", grants, dt_survey_alter(facts->name, verb)));
}

static void
check_failures(DtSurvey *survey, const DtTableFacts *facts)
{
	const DtPastRefresh *last = dt_survey_last_refresh(facts);

	if (is_failing(facts, last))
		report_error(survey,
					 facts,
					 DT_PROBLEM_FAILING,
					 psprintf("The last refresh of %s failed with", facts->name),
					 last,
					 "REFRESH");
}

/* Suspensions */

static void
report_suspension(DtSurvey *survey, const DtTableFacts *facts)
{
	const char *reason = facts->definition->suspension_reason;
	const DtPastRefresh *last = dt_survey_last_refresh(facts);

	if (reason != NULL && last != NULL && last->state == DT_STATE_FAILED)
		report_error(survey,
					 facts,
					 DT_PROBLEM_SUSPENDED,
					 psprintf("%s is suspended, and its last refresh failed with", facts->name),
					 last,
					 "RESUME");
	else
		report(survey,
			   facts,
			   DT_PROBLEM_SUSPENDED,
			   psprintf("%s is %s.", facts->name, reason != NULL ? reason : "suspended by a user"),
			   dt_survey_alter(facts->name, "RESUME"));
}

static void
check_warehouse(DtSurvey *survey, const DtTableFacts *facts)
{
	const DtGraphNode *node = facts->table->node;
	DtWarehouse warehouse = dt_warehouse_get(node->declared.warehouse_suspended ?
												 node->declared.warehouse :
												 dt_survey_next_warehouse(facts));
	const char *name = quote_identifier(NameStr(warehouse.name));
	DtProblem problem = {DT_PROBLEM_WAREHOUSE_SUSPENDED};

	if (!node->declared.enabled || !warehouse.suspended)
		return;
	problem.cause = psprintf("Warehouse %s is suspended, so its tables are not refreshed.", name);
	problem.remedy = dt_survey_statement(psprintf("ALTER WAREHOUSE %s RESUME", name));
	dt_survey_blame(survey, dt_survey_add_shared(survey, problem), facts->table);
}

/* Schedules */

typedef struct JobSearch
{
	const DtDefinition *definition;
	const char *obstacle;
	bool is_missing;
} JobSearch;

static void
find_job(void *arg)
{
	JobSearch *search = arg;
	Oid schema = get_namespace_oid("cron", true);
	List *tables = list_make2_oid(get_relname_relid("job", schema),
								  get_relname_relid("job_run_details", schema));

	/* pg_cron's log is commonly truncated or rewritten, which we must not wait for. */
	if (list_member_oid(tables, InvalidOid) ||
		!OidIsValid(dt_locking_try_relations(tables, AccessShareLock)))
		search->obstacle = dt_cron_obstacle(search->definition, &search->is_missing);
}

/* A role that cannot log in is likely meant not to, so the remedy does without. */
static char *
replace_schedule(const DtTableFacts *facts)
{
	char *unset = dt_survey_alter(facts->name, "UNSET SCHEDULE");

	if (facts->table->node->declared.lag > 0)
		return unset;
	return psprintf("%s %s", unset, dt_survey_alter(facts->name, "SET TARGET_LAG = '1 hour'"));
}

static void
check_cron_job(DtSurvey *survey, const DtTableFacts *facts)
{
	JobSearch search = {facts->definition};
	ErrorData *error;

	if (facts->definition->schedule == NULL)
		return;

	/* This gives up the locks on pg_cron's tables. */
	error = dt_attempt_without_effect(find_job, &search);
	if (error != NULL && dt_relation_qualified_name(facts->table->relid) != NULL)
		ReThrowError(error);
	if (search.obstacle != NULL)
		report(survey,
			   facts,
			   DT_PROBLEM_CRON_JOB,
			   psprintf("%s is not refreshed at its times, because %s.",
						facts->name,
						search.obstacle),
			   search.is_missing ? dt_survey_alter(facts->name, "RESUME") :
								   replace_schedule(facts));
}

static void
check_yielding(DtSurvey *survey, const DtTableFacts *facts)
{
	bool is_scheduled = facts->table->node->effective_lag > 0 ||
						facts->definition->schedule != NULL;
	const char *obstacle = is_scheduled ? dt_yielding_obstacle(facts->table->relid) : NULL;

	if (obstacle != NULL)
		report(survey,
			   facts,
			   DT_PROBLEM_GIVING_WAY,
			   psprintf("%s is not up to date, because %s.", facts->name, obstacle),
			   dt_survey_alter(facts->name, "REFRESH"));
}

/* A manual refresh of a consumer refreshes it too, so any consumer will do. */
static void
check_consumers(DtSurvey *survey, const DtTableFacts *facts)
{
	const DtGraphNode *node = facts->table->node;

	if (node->declared.enabled && node->declared.lag == 0 && facts->definition->schedule == NULL &&
		!has_consumers(survey, facts->table))
		report(survey,
			   facts,
			   DT_PROBLEM_NO_CONSUMER,
			   psprintf("%s is never refreshed, because its target lag is DOWNSTREAM "
						"and no dynamic table reads it.",
						facts->name),
			   dt_survey_alter(facts->name, "SET TARGET_LAG = '1 minute'"));
}

/* Consequences */

/* Scheduled refreshes read an unscheduled table as it stands, unless it is suspended. */
static void
follow_upstream(DtSurvey *survey, const DtTableFacts *facts)
{
	const DtGraphNode *node = facts->table->node;
	const DtPastRefresh *last = dt_survey_last_refresh(facts);
	bool was_stopped = last != NULL && last->state == DT_STATE_UPSTREAM_FAILED;

	foreach_ptr(DtGraphNode, input, node->upstream)
	{
		DtSurveyed *upstream = dt_survey_find(survey, input->relid);

		if (upstream == NULL || upstream->held_by == NULL || facts->table->held_by != NULL)
			continue;
		if (was_stopped ||
			(node->declared.enabled && (input->declared.enabled || input->declared.suspended)))
			dt_survey_blame(survey, upstream->held_by, facts->table);
	}
}

void
dt_check_stoppages(DtSurvey *survey, const DtTableFacts *facts)
{
	bool lacks_source = check_sources(survey, facts);

	if (facts->definition->suspended)
		report_suspension(survey, facts);
	else
	{
		if (!lacks_source)
			check_failures(survey, facts);
		check_cron_job(survey, facts);
		check_consumers(survey, facts);
	}
	check_warehouse(survey, facts);
	follow_upstream(survey, facts);
	if (facts->table->held_by == NULL)
		check_yielding(survey, facts);
}

/* The problem of one of the table's consumers, if all have one. */
static DtProblem *
problem_of_consumers(const DtSurvey *survey, const DtSurveyed *table)
{
	DtProblem *problem = NULL;

	foreach_ptr(DtGraphNode, node, table->node->consumers)
	{
		DtSurveyed *consumer = dt_survey_find(survey, node->relid);

		if (consumer == NULL || consumer->held_by == NULL)
			return NULL;
		if (consumer->held_by->is_visible)
			problem = consumer->held_by;
	}
	return problem;
}

void
dt_check_demand(DtSurvey *survey)
{
	for (int i = list_length(survey->tables) - 1; i >= 0; i--)
	{
		DtSurveyed *table = list_nth(survey->tables, i);
		DtProblem *problem;

		if (table->held_by == NULL && table->node->declared.enabled &&
			table->node->effective_lag == 0 &&
			(problem = problem_of_consumers(survey, table)) != NULL)
			dt_survey_blame(survey, problem, table);
	}
}
