/*
 * grouping.c
 *		Cut a grouped query into a stage and a SELECT from it.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "compiler/translate/aggregates.h"
#include "compiler/translate/translator.h"

static Node *
read_column(DtGrouping *grouping, DtStageColumn *column)
{
	return (Node *) dt_op_column(grouping->reader, column->number);
}

/* An anonymous row cannot be stored, and storing a table's row would stop ALTER TABLE. */
static bool
holds_rows(Node *expr)
{
	Oid element = get_element_type(exprType(expr));

	return type_is_rowtype(OidIsValid(element) ? element : exprType(expr));
}

static bool
is_aggregate_of_rows(Node *node, void *unused)
{
	if (node == NULL || IsA(node, CaseWhen) || !(IsA(node, List) || holds_rows(node)))
		return false;
	return IsA(node, Aggref) || expression_tree_walker(node, is_aggregate_of_rows, NULL);
}

static bool
reads_more_than_aggregates(Node *node, void *unused)
{
	if (node == NULL || IsA(node, Aggref))
		return false;
	return IsA(node, Var) || IsA(node, SubPlan) || IsA(node, WindowFunc) ||
		   IsA(node, GroupingFunc) ||
		   expression_tree_walker(node, reads_more_than_aggregates, NULL);
}

/* As in array_to_json(array_agg(row)), whose result is better stored than its argument. */
static bool
consumes_aggregated_rows(Node *node)
{
	return (IsA(node, FuncExpr) || IsA(node, CoerceViaIO) || IsA(node, FieldSelect)) &&
		   !holds_rows(node) && expression_tree_walker(node, is_aggregate_of_rows, NULL) &&
		   !reads_more_than_aggregates(node, NULL) && !expression_returns_set(node);
}

/* Rewrites an expression that is computed for each group to read the stage. */
static Node *
read_stage(Node *node, DtGrouping *grouping)
{
	DtStage *stage = grouping->stage;
	ListCell *key;
	ListCell *column;

	if (node == NULL || IsA(node, Const))
		return node;
	forboth(key, grouping->keys, column, grouping->key_columns)
	{
		Expr *constant;

		if (!equal(node, lfirst(key)))
			continue;
		constant = dt_op_run_constant(stage->input->inputs, lfirst(key));
		return constant != NULL ? (Node *) constant : read_column(grouping, lfirst(column));
	}

	if (IsA(node, Aggref))
		return (Node *) dt_aggregates_keep(grouping, (Aggref *) node);
	if (consumes_aggregated_rows(node))
		return (Node *) dt_aggregates_keep_whole(grouping, (Expr *) node);
	if (IsA(node, GroupingFunc))
		return (Node *) dt_expr_integer(0);

	/* A grouped primary key decides it.  A value from an outer query stays as it is. */
	if (IsA(node, Var) && dt_op_find(stage->input->inputs, ((Var *) node)->varno) != NULL)
		return read_column(grouping,
						   dt_stage_add_value(stage,
											  dt_stage_argument(stage, (Expr *) node, true)));
	return expression_tree_mutator(node, read_stage, grouping);
}

DtOp *
dt_grouping(DtTree *tree, DtOp *input, List *keys, List *clauses, List *targets, List *having)
{
	DtStage *stage = dt_stage_create(&dt_group_stage, input);
	DtGrouping grouping = {tree, stage, dt_stage_read(tree, stage), keys};
	ListCell *key;
	ListCell *clause;
	DtOp *select;

	dt_op_inherit_order(input);
	forboth(key, keys, clause, clauses)
	{
		/* A key such as now() tells no rows apart, and would move them all at each refresh. */
		Expr *value = dt_op_run_constant(input->inputs, lfirst(key)) != NULL ?
						  dt_expr_null_like(lfirst(key)) :
						  lfirst(key);

		grouping.key_columns = lappend(grouping.key_columns,
									   dt_stage_add_key(tree,
														stage,
														dt_stage_argument(stage, value, true),
														lfirst(clause)));
	}

	select = dt_op_project(tree, grouping.reader, (List *) read_stage((Node *) targets, &grouping));
	select->quals = (List *) read_stage((Node *) having, &grouping);
	dt_aggregates_finish(&grouping);

	/* A direct argument is taken from one of the group's rows, and this group can have none. */
	if (keys == NIL && !bms_is_empty(stage->per_key))
		dt_tree_refuse(tree,
					   "an ordered-set aggregate without GROUP BY whose direct argument comes "
					   "from another query",
					   "Join the value in FROM, and group by it.");
	return select;
}
