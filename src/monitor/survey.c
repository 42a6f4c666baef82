/*
 * survey.c
 *		The problems that one reading of dynamic_table.problems has found.
 *
 * A user sees the problems of the tables that they may monitor, and those upstream that
 * hold such a table back.  The latter tell no more than the views "tables" and "graph"
 * tell everyone.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/processes.h"
#include "base/relation.h"
#include "catalog/privileges.h"
#include "compat.h"
#include "history/listing.h"
#include "monitor/survey.h"

/* Enough to show a pattern among a table's refreshes. */
#define HISTORY_ROWS 12

static uint32
hash_problem(const void *key, Size size)
{
	const char *remedy = (*(DtProblem *const *) key)->remedy;

	return hash_bytes((const unsigned char *) remedy, (int) strlen(remedy));
}

static int
compare_problems(const void *left, const void *right, Size size)
{
	const DtProblem *a = *(DtProblem *const *) left;
	const DtProblem *b = *(DtProblem *const *) right;

	return a->kind != b->kind || strcmp(a->remedy, b->remedy) != 0;
}

DtSurvey *
dt_survey_create(void)
{
	DtGraph *graph = dt_graph_create();
	DtSurvey *survey = MemoryContextAllocZero(graph->context, sizeof(DtSurvey));
	HASHCTL tables = {.keysize = sizeof(Oid),
					  .entrysize = sizeof(DtSurveyed),
					  .hcxt = graph->context};
	HASHCTL problems = {.keysize = sizeof(DtProblem *),
						.entrysize = sizeof(DtProblem *),
						.hash = hash_problem,
						.match = compare_problems,
						.hcxt = graph->context};

	survey->context = graph->context;
	survey->graph = graph;
	survey->now = GetCurrentTimestamp();
	survey->by_relid =
		hash_create("surveyed tables", 16, &tables, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	survey->shared = hash_create("shared problems",
								 16,
								 &problems,
								 HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
	return survey;
}

DtSurveyed *
dt_survey_find(const DtSurvey *survey, Oid relid)
{
	return hash_search(survey->by_relid, &relid, HASH_FIND, NULL);
}

void
dt_survey_load_tables(DtSurvey *survey)
{
	MemoryContext caller = MemoryContextSwitchTo(survey->context);
	List *nodes = dt_graph_update(survey->graph, dt_graph_all_tables(survey->graph));

	for (int i = list_length(nodes) - 1; i >= 0; i--)
	{
		DtGraphNode *node = list_nth(nodes, i);
		bool is_monitored = dt_privilege_held(node->relid, GetUserId(), DT_PRIVILEGE_MONITOR);
		bool matters = is_monitored;

		CHECK_FOR_INTERRUPTS();
		foreach_ptr(DtGraphNode, consumer, node->consumers)
			matters = matters || dt_survey_find(survey, consumer->relid) != NULL;
		if (matters)
			*(DtSurveyed *) hash_search(survey->by_relid, &node->relid, HASH_ENTER, NULL) =
				(DtSurveyed){node->relid, node, is_monitored};
	}
	foreach_ptr(DtGraphNode, node, nodes)
	{
		DtSurveyed *table = dt_survey_find(survey, node->relid);

		if (table != NULL)
			survey->tables = lappend(survey->tables, table);
	}
	MemoryContextSwitchTo(caller);
}

bool
dt_survey_read_facts(DtSurveyed *table, DtTableFacts *facts)
{
	Oid relid = table->relid;

	facts->table = table;
	facts->name = dt_relation_qualified_name(relid);
	facts->owner = dt_relation_owner(relid);
	facts->definition = dt_definition_load(relid);
	facts->state = dt_state_load(relid);
	facts->activity = dt_activity_get(relid);
	facts->history = dt_history_latest(relid, HISTORY_ROWS);
	return facts->name != NULL && facts->definition != NULL && facts->state != NULL;
}

const DtPastRefresh *
dt_survey_last_refresh(const DtTableFacts *facts)
{
	foreach_ptr(DtPastRefresh, refresh, facts->history)
	{
		if (refresh->state != DT_STATE_SKIPPED)
			return refresh;
	}
	return NULL;
}

Oid
dt_survey_next_warehouse(const DtTableFacts *facts)
{
	const DtDeclared *declared = &facts->table->node->declared;

	return facts->state->initialized && facts->state->rebuild_reason == NULL ?
			   declared->warehouse :
			   declared->initialization_warehouse;
}

const DtLockHolders *
dt_survey_locks(DtSurvey *survey)
{
	MemoryContext caller = MemoryContextSwitchTo(survey->context);

	if (survey->lock_holders == NULL)
		survey->lock_holders = dt_holders_read_locks();
	MemoryContextSwitchTo(caller);
	return survey->lock_holders;
}

/* Problems */

DtProblem *
dt_survey_add(DtSurvey *survey, DtProblem problem)
{
	MemoryContext caller = MemoryContextSwitchTo(survey->context);
	DtProblem *copy = palloc(sizeof(DtProblem));

	*copy = problem;
	copy->cause = pstrdup(problem.cause);
	copy->remedy = problem.remedy != NULL ? pstrdup(problem.remedy) : NULL;
	survey->problems = lappend(survey->problems, copy);
	MemoryContextSwitchTo(caller);
	return copy;
}

DtProblem *
dt_survey_add_shared(DtSurvey *survey, DtProblem problem)
{
	DtProblem *wanted = &problem;
	DtProblem **entry;
	bool found;

	Assert(problem.remedy != NULL);
	entry = hash_search(survey->shared, &wanted, HASH_ENTER, &found);
	if (!found)
		*entry = dt_survey_add(survey, problem);
	return *entry;
}

void
dt_survey_affect(DtSurvey *survey, DtProblem *problem, const DtSurveyed *table)
{
	MemoryContext caller;

	if (!table->is_monitored)
		return;
	caller = MemoryContextSwitchTo(survey->context);
	problem->affected = lappend_oid(problem->affected, table->relid);
	problem->is_visible = true;
	MemoryContextSwitchTo(caller);
}

void
dt_survey_blame(DtSurvey *survey, DtProblem *problem, DtSurveyed *table)
{
	if (table->held_by == NULL)
		table->held_by = problem;
	dt_survey_affect(survey, problem, table);
}

/* Spelling */

char *
dt_survey_size(int64 bytes)
{
	return TextDatumGetCString(DirectFunctionCall1(pg_size_pretty, Int64GetDatum(bytes)));
}

char *
dt_survey_statement(const char *statement)
{
	if (dt_preloaded && strcmp(GetConfigOption("dynamic_table.keywords", false, false), "on") == 0)
		return psprintf("%s;", statement);
	return psprintf("SELECT dynamic_table.execute(%s);", quote_literal_cstr(statement));
}

char *
dt_survey_alter(const char *name, const char *action)
{
	return dt_survey_statement(psprintf("ALTER DYNAMIC TABLE %s %s", name, action));
}
