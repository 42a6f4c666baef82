/*
 * grouping.c
 *		Cut a grouped query into a stage and a SELECT from it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "compiler/aggregates.h"
#include "compiler/translator.h"

static Node *
read_column(DtGrouping *grouping, DtStageColumn *column)
{
	return (Node *) dt_op_column(grouping->reader, column->number);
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
		if (equal(node, lfirst(key)))
			return read_column(grouping, lfirst(column));

	if (IsA(node, Aggref))
		return (Node *) dt_aggregates_keep(grouping, (Aggref *) node);
	if (IsA(node, GroupingFunc))
		return (Node *)
			makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(0), false, true);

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
	DtStage *stage = dt_stage_create(DT_STAGE_GROUP, input);
	DtGrouping grouping = {tree, stage, dt_stage_read(tree, stage), keys};
	ListCell *key;
	ListCell *clause;
	DtOp *select;

	dt_op_inherit_order(input);
	forboth(key, keys, clause, clauses)
		grouping.key_columns = lappend(grouping.key_columns,
									   dt_stage_add_key(tree,
														stage,
														dt_stage_argument(stage, lfirst(key), true),
														lfirst(clause)));

	select = dt_op_project(tree, grouping.reader, (List *) read_stage((Node *) targets, &grouping));
	select->quals = (List *) read_stage((Node *) having, &grouping);
	dt_aggregates_finish(&grouping);
	return select;
}
