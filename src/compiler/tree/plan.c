/*
 * plan.c
 *		Examine a compiled query.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "compiler/tree/expr.h"
#include "compiler/tree/plan.h"
#include "compiler/tree/stage.h"

Bitmapset *
dt_plan_once_columns(DtPlan *plan)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	if (plan->tree == NULL || plan->tree->once == NULL)
		return NULL;
	foreach(cell, plan->tree->root->outputs)
		if (dt_stage_column(plan->tree->once, lfirst_node(Var, cell)->varattno)->rule ==
			DT_RULE_ONCE)
			columns = bms_add_member(columns, foreach_current_index(cell));
	return columns;
}

static bool
blank_volatile_outputs(Node *node, void *unused)
{
	ListCell *cell;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, blank_volatile_outputs, NULL);
	foreach(cell, ((Query *) node)->targetList)
	{
		TargetEntry *target = lfirst(cell);

		if (contain_volatile_functions((Node *) target->expr) &&
			!expression_returns_set((Node *) target->expr))
			target->expr = dt_expr_null_like(target->expr);
	}
	return query_tree_walker((Query *) node, blank_volatile_outputs, NULL, 0);
}

/* Each is either computed once or unused, or the plan would have no tree. */
Query *
dt_plan_query_to_check(DtPlan *plan)
{
	Query *query = copyObject(plan->query);

	if (dt_plan_once_columns(plan) != NULL)
		blank_volatile_outputs((Node *) query, NULL);
	return query;
}

bool
dt_plan_updates_rows(DtPlan *plan)
{
	ListCell *cell;

	foreach(cell, plan->tree != NULL ? plan->tree->root->inputs : NIL)
	{
		DtOp *input = lfirst(cell);

		if (input->kind == DT_OP_STAGE && input->stage->keys != NIL)
			return true;
	}
	return false;
}

static bool
hides_rows(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->security_barrier ||
			   ((RangeTblEntry *) node)->securityQuals != NIL;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, hides_rows, NULL, QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, hides_rows, NULL);
}

bool
dt_plan_hides_rows(DtPlan *plan)
{
	return hides_rows((Node *) plan->query, NULL);
}

int64
dt_plan_count_changes(DtPlan *plan)
{
	int64 nchanges = 0;
	ListCell *cell;

	foreach(cell, plan->sources)
		nchanges += ((DtSource *) lfirst(cell))->nchanges;
	return nchanges;
}
