/*
 * reduce.c
 *		Weaken the outer joins whose padded rows, or whose matched ones, a condition rejects.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/rel.h"

#include "compat.h"
#include "compiler/passes/passes.h"
#include "compiler/tree/expr.h"

/* Those of the conditions that read the operator, in terms of its inputs. */
static List *
conditions_within(DtOp *op, List *conditions)
{
	List *within = NIL;

	foreach_ptr(Node, condition, conditions)
	{
		if (!dt_reads(condition, op))
			continue;
		condition = dt_op_inline(op, condition);
		if (!expression_returns_set(condition))
			within = lappend(within, condition);
	}
	return within;
}

/* Both kinds of join have the same fields, so nothing that reads it has to change. */
static void
reduce_join(DtOp *outer, List *conditions)
{
	DtOp *left = linitial(outer->inputs);
	DtOp *right = lsecond(outer->inputs);
	Bitmapset *required = find_nonnullable_rels((Node *) conditions);
	bool pads_left = outer->full && !bms_is_member(left->id, required);
	bool pads_right = !bms_is_member(right->id, required);

	/* A lateral side has rules of its own in a left join. */
	if (!pads_right && dt_reads((Node *) dt_op_free_vars(right), left))
		return;

	outer->full = pads_left && pads_right;
	if (pads_left && !pads_right)
		outer->inputs = list_make2(right, left);
	else if (!pads_left && !pads_right)
		outer->kind = DT_OP_SELECT;
}

/* Only those of the operator's rows count that meet the conditions. */
static void
reduce(DtOp *op, List *conditions)
{
	check_stack_depth();
	conditions = op->kind == DT_OP_SELECT || op->kind == DT_OP_OUTER ?
					 conditions_within(op, conditions) :
					 NIL;
	if (op->kind == DT_OP_OUTER)
		reduce_join(op, conditions);

	if (op->kind == DT_OP_OUTER && !op->full)
	{
		reduce(linitial(op->inputs), conditions);
		reduce(lsecond(op->inputs), op->quals);
		return;
	}
	conditions = op->kind == DT_OP_SELECT ? list_concat(conditions, op->quals) : NIL;
	foreach_ptr(DtOp, input, op->inputs)
		reduce(input, conditions);
}

void
dt_reduce_outer_joins(DtOp *op)
{
	reduce(op, NIL);
}

/* A child by inheritance need not have its parent's constraints. */
static bool
is_in_primary_key(DtOp *scan, Var *column)
{
	Relation rel = table_open(scan->rte->relid, NoLock);
	Bitmapset *key = RelationGetIndexAttrBitmap(rel, INDEX_ATTR_BITMAP_PRIMARY_KEY);
	bool has_children = scan->rte->inh && rel->rd_rel->relkind == RELKIND_RELATION &&
						rel->rd_rel->relhassubclass;

	table_close(rel, NoLock);
	return !has_children &&
		   bms_is_member(column->varattno - FirstLowInvalidHeapAttributeNumber, key);
}

/* Is a column of a left join NULL only in its padded rows? */
static bool
shows_padding(DtOp *outer, int column)
{
	DtOp *side = lsecond(outer->inputs);
	Var *var = list_nth_node(Var, outer->outputs, column - 1);
	DtOp *input;

	if (var->varno != side->id)
		return false;
	foreach_ptr(Node, qual, outer->quals)
		foreach_ptr(Node, operand, dt_expr_is_comparison(qual) ? ((OpExpr *) qual)->args : NIL)
			if (equal(dt_expr_var(operand), var))
				return true;

	var = dt_expr_var(list_nth(side->outputs, var->varattno - 1));
	input = var != NULL ? dt_op_find(side->inputs, var->varno) : NULL;
	return input != NULL && input->kind == DT_OP_SCAN && is_in_primary_key(input, var);
}

void
dt_reduce_to_anti_joins(DtOp *select)
{
	foreach_ptr(NullTest, test, select->quals)
	{
		bool is_null = IsA(test, NullTest) && test->nulltesttype == IS_NULL && !test->argisrow;
		Var *var = is_null ? dt_expr_var((Node *) test->arg) : NULL;
		DtOp *outer = var != NULL ? dt_op_find(select->inputs, var->varno) : NULL;

		if (outer != NULL && outer->kind == DT_OP_OUTER && !outer->full &&
			dt_op_can_change(lsecond(outer->inputs)) && shows_padding(outer, var->varattno))
			outer->anti = var->varattno;
	}
}
