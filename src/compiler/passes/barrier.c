/*
 * barrier.c
 *		Keep the query's expressions from rows that a policy or a barrier view hides.
 *
 * Within a barrier, the planner may test conditions in any order, and may push
 * a leakproof condition on an output down to that output's expression.  The
 * rules also let rows pass that are taken back later, as when a new row meets a
 * policy's former threshold.  So all that enters a barrier from outside must be
 * leakproof, and so must its outputs.  The rest goes into a SELECT above it,
 * which gets only netted changes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"

#include "compiler/passes/barrier.h"
#include "compiler/tree/expr.h"

/* A lateral SELECT also reads columns that are not its inputs', and those stay as they are. */
static Node *
pass_upward(Var *var, void *arg)
{
	DtOp *lower = arg;

	if (dt_op_find(lower->inputs, var->varno) == NULL)
		return (Node *) copyObject(var);
	return (Node *) dt_op_expose(lower, (Expr *) var);
}

/* Leaves the SELECT its outputs and the conditions "kept", and returns a new input with the rest.
 */
static DtOp *
split(DtTree *tree, DtOp *select, List *kept)
{
	DtOp *lower = dt_op_create(tree, DT_OP_SELECT);

	lower->inputs = select->inputs;
	lower->quals = list_difference_ptr(select->quals, kept);
	lower->hints = select->hints;

	select->inputs = list_make1(lower);
	select->quals = (List *) dt_expr_replace((Node *) kept, pass_upward, lower);
	select->hints = NIL;
	select->outputs = (List *) dt_expr_replace((Node *) select->outputs, pass_upward, lower);
	return lower;
}

/*
 * Might the planner evaluate something of the operator's that is not leakproof
 * only for the rows that match a hidden row?  That would tell the hidden key.
 */
static bool
can_leak(DtOp *op)
{
	ListCell *cell;

	check_stack_depth();
	if (op->kind == DT_OP_FUNCTION)
		return op->rte->rtekind == RTE_SUBQUERY || dt_expr_vars(op->call) != NIL;
	foreach(cell, op->inputs)
		if (can_leak(lfirst(cell)))
			return true;
	return contain_leaked_vars((Node *) list_make3(op->quals, op->hints, op->outputs));
}

DtOp *
dt_barrier_find_host(DtTree *tree, DtOp *select, List *barriers)
{
	List *filters = NIL;
	ListCell *cell;

	/* A barrier's own conditions may see what it hides, but not what another one does. */
	foreach(cell, select->inputs)
		if (!(list_length(barriers) == 1 && lfirst(cell) == linitial(barriers)) &&
			can_leak(lfirst(cell)))
			return NULL;
	if (contain_leaked_vars((Node *) select->hints))
		return NULL;

	foreach(cell, select->quals)
	{
		if (!contain_leaked_vars(lfirst(cell)))
			continue;

		/* Without a join condition, the host could be a cross product. */
		if (bms_membership(dt_expr_ops(lfirst(cell))) == BMS_MULTIPLE)
			return NULL;
		filters = lappend(filters, lfirst(cell));
	}
	return filters != NIL ? split(tree, select, filters) : select;
}

void
dt_barrier_raise_outputs(DtTree *tree, DtOp *select)
{
	DtOp *lower;

	if (!select->barrier || !contain_leaked_vars((Node *) select->outputs))
		return;
	lower = split(tree, select, NIL);
	lower->fenced = lower->barrier = true;

	/* An empty set hides its row too. */
	select->fenced = select->barrier = expression_returns_set((Node *) select->outputs);
}
