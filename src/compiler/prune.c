/*
 * prune.c
 *		Find the columns that decide the result, and lay out the stages' tables.
 *
 * Only those are captured, carried in changes and stored.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "compiler/passes.h"

static void
use_columns(List *ops, Node *expr)
{
	List *vars = pull_var_clause(expr, PVC_RECURSE_AGGREGATES);
	ListCell *var_cell;
	ListCell *op_cell;

	foreach(var_cell, vars)
	{
		Var *var = lfirst(var_cell);

		foreach(op_cell, ops)
		{
			DtOp *op = lfirst(op_cell);

			if (op->id == var->varno)
				op->used = bms_add_member(op->used, var->varattno);
		}
	}
}

/* If a join can look up rows of a stage by this side of an equality, they need an index. */
static void
note_lookup(DtOp *select, Node *side, Node *other_side)
{
	Var *var = dt_expr_var(side);
	Bitmapset *others = dt_expr_ops(other_side);
	ListCell *cell;

	if (var == NULL || bms_is_empty(others) || bms_is_member(var->varno, others))
		return;
	foreach(cell, select->inputs)
	{
		DtOp *input = lfirst(cell);

		if (input->id == var->varno && input->kind == DT_OP_STAGE)
			input->stage->indexed = bms_add_member(input->stage->indexed, var->varattno);
	}
}

static void
prune_select(DtOp *select)
{
	ListCell *cell;

	foreach(cell, select->outputs)
	{
		int column = foreach_current_index(cell) + 1;

		/* A set multiplies the rows even if nothing reads it. */
		if (expression_returns_set(lfirst(cell)))
			select->used = bms_add_member(select->used, column);
		if (bms_is_member(column, select->used))
			use_columns(select->inputs, lfirst(cell));
	}
	foreach(cell, select->quals)
	{
		Node *left;
		Node *right;

		use_columns(select->inputs, lfirst(cell));
		if (dt_expr_is_equality(lfirst(cell), &left, &right))
		{
			note_lookup(select, left, right);
			note_lookup(select, right, left);
		}
	}
	foreach(cell, select->inputs)
		use_columns(select->inputs, ((DtOp *) lfirst(cell))->call);
}

/* Passes the operator's used columns down. */
static void
prune_op(DtOp *op)
{
	ListCell *cell;

	check_stack_depth();
	if (op->kind == DT_OP_SELECT)
		prune_select(op);
	else if (op->kind == DT_OP_SCAN)
		use_columns(list_make1(op), (Node *) op->quals);
	else if (op->kind == DT_OP_STAGE)
		op->stage->used = bms_add_members(op->stage->used, op->used);

	foreach(cell, op->inputs)
	{
		DtOp *input = lfirst(cell);

		if (op->kind == DT_OP_UNION)
			input->used = bms_copy(op->used);
		prune_op(input);
	}
}

static void
lay_out_stage(DtTree *tree, DtStage *stage)
{
	ListCell *cell;

	stage->natts = DT_STAGE_ROWS;
	foreach(cell, stage->columns)
	{
		DtStageColumn *column = lfirst(cell);
		Oid type = exprType((Node *) column->expr);

		if (column->rule != DT_RULE_KEY &&
			!bms_is_member(foreach_current_index(cell) + 1, stage->used))
			continue;
		if (get_typtype(type) == TYPTYPE_PSEUDO)
			dt_tree_refuse(tree,
						   psprintf("a key or an aggregate of type %s, which cannot be stored",
									format_type_be(type)));
		column->attnum = column->rule == DT_RULE_ROWS ? DT_STAGE_ROWS : ++stage->natts;
		use_columns(list_make1(stage->input), (Node *) column->expr);
	}
	if (stage->natts > MaxHeapAttributeNumber)
		dt_tree_refuse(tree, "more keys and aggregates than a table has columns");
}

void
dt_prune(DtTree *tree)
{
	tree->root->used = bms_add_range(NULL, 1, list_length(tree->root->outputs));
	prune_op(tree->root);

	/* Backwards, so that all readers of a stage come before it. */
	for (int i = list_length(tree->stages) - 1; i >= 0; i--)
	{
		DtStage *stage = list_nth(tree->stages, i);

		lay_out_stage(tree, stage);
		prune_op(stage->input);
	}
}
