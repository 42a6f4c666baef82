/*
 * planner.c
 *		Refuse writes to dynamic tables, and reads of those not yet filled.
 *
 * The checks look at the finished plan, whose range table lists the relations of
 * every subquery, view and inlined function.  A refresh plans its writes
 * without the hook.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "utils/rel.h"

#include "catalog/definition.h"
#include "catalog/guard.h"
#include "catalog/populated.h"
#include "planner/planner.h"
#include "planner/unfilled.h"

static planner_hook_type previous_planner;

/* The table whose own refresh is reading its frozen rows, or InvalidOid. */
static Oid being_filled;

static void
check_relation(RangeTblEntry *rte, bool written)
{
	Relation rel;

	if (rte->rtekind != RTE_RELATION || rte->relkind != RELKIND_RELATION)
		return;

	rel = RelationIdGetRelation(rte->relid);
	if (!RelationIsValid(rel))
		return;
	if (dt_definition_exists(rel))
	{
		if (written && !dt_guard_allows_erasure(rte->relid))
			dt_guard_refuse(rel);
		if (rte->relid == being_filled)
			dt_populated_set(rte->relid, true);
		else
			dt_unfilled_check(rel);
	}
	RelationClose(rel);
}

static PlannedStmt *
plan_and_check(Query *query, const char *text, int cursor_options, ParamListInfo parameters)
{
	planner_hook_type plan_query = previous_planner != NULL ? previous_planner : standard_planner;
	PlannedStmt *plan = plan_query(query, text, cursor_options, parameters);
	ListCell *cell;

	foreach(cell, plan->resultRelations)
		check_relation(rt_fetch(lfirst_int(cell), plan->rtable), true);
	foreach(cell, plan->rtable)
		check_relation(lfirst(cell), false);
	return plan;
}

void
dt_planner_while_filling(Oid relid, void (*function)(void *arg), void *arg)
{
	Oid outer = being_filled;

	being_filled = relid;
	PG_TRY();
	{
		function(arg);
	}
	PG_FINALLY();
	{
		being_filled = outer;
	}
	PG_END_TRY();
}

void
dt_planner_init(void)
{
	previous_planner = planner_hook;
	planner_hook = plan_and_check;
	dt_unfilled_init();
}
