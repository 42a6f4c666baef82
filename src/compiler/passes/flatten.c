/*
 * flatten.c
 *		Merge nested SELECTs, as far as the fences and barriers among them allow.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"

#include "compat.h"
#include "compiler/passes/passes.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/stage.h"

/*
 * Keep the query's expressions from rows that a policy or a barrier view hides.
 *
 * Within a barrier, the planner may test conditions in any order, and may push
 * a leakproof condition on an output down to that output's expression.  The
 * rules also let rows pass that are taken back later, as when a new row meets a
 * policy's former threshold.  So all that enters a barrier from outside must be
 * leakproof, and so must its outputs.  The rest goes into a SELECT above it,
 * which gets only netted changes.
 */

/*
 * Leaves the SELECT its outputs and the conditions "kept", and returns a new input with
 * the rest.
 */
static DtOp *
split(DtTree *tree, DtOp *select, List *kept)
{
	DtOp *lower = dt_op_create(tree, DT_OP_SELECT);

	lower->inputs = select->inputs;
	lower->quals = list_difference_ptr(select->quals, kept);
	lower->hints = select->hints;

	select->inputs = list_make1(lower);
	select->quals = (List *) dt_op_expose_inputs(lower, kept);
	select->hints = NIL;
	select->outputs = (List *) dt_op_expose_inputs(lower, select->outputs);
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

/*
 * Returns the SELECT that may absorb "barriers", which are inputs of "select", or
 * NULL if they must stay apart.  That is a new SELECT below "select", if this has
 * conditions that are not leakproof.
 */
static DtOp *
find_host(DtTree *tree, DtOp *select, List *barriers)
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

/* Merge nested SELECTs into one join, whose order a refresh is free to choose. */

/* A lateral child's outputs can read an earlier child, hence the recursion. */
static Node *
substitute_var(Var *var, void *children)
{
	DtOp *child = dt_op_find(children, var->varno);

	if (child == NULL)
		return (Node *) copyObject(var);
	return dt_expr_replace(list_nth(child->outputs, var->varattno - 1), substitute_var, children);
}

static void *
substitute(void *expr, List *children)
{
	return dt_expr_replace(expr, substitute_var, children);
}

static void
absorb(DtOp *select, List *children)
{
	List *inputs = NIL;
	List *quals = NIL;

	foreach_ptr(DtOp, input, select->inputs)
	{
		if (!list_member_ptr(children, input))
		{
			inputs = lappend(inputs, input);
			continue;
		}
		inputs = list_concat(inputs, input->inputs);
		quals = list_concat(quals, input->quals);
		select->hints = list_concat(select->hints, input->hints);
		select->fenced |= input->fenced;
		select->barrier |= input->barrier;
	}

	select->inputs = inputs;
	select->quals = substitute(list_concat(quals, select->quals), children);
	select->hints = substitute(select->hints, children);
	select->outputs = substitute(select->outputs, children);
	foreach_ptr(DtOp, input, inputs)
		input->call = substitute(input->call, children);
}

static bool
can_absorb(DtOp *input)
{
	return input->kind == DT_OP_SELECT && !input->separate &&
		   !expression_returns_set((Node *) input->outputs);
}

/*
 * Outputs are computed after all conditions, and leakproof conditions neither
 * fail nor tell.  If nothing else reads the child, its fence can move outward.
 */
static bool
fence_is_idle(DtOp *select, DtOp *child)
{
	List *conditions = list_concat_copy(select->quals, select->hints);
	ListCell *cell;

	foreach_ptr(DtOp, input, select->inputs)
		if (dt_reads(input->call, child))
			return false;
	foreach(cell, conditions)
		if (dt_reads(lfirst(cell), child) &&
			contain_leaked_vars(substitute(lfirst(cell), list_make1(child))))
			return false;
	return true;
}

/*
 * Planning a join of n tables on one key takes time n^4, and a refresh may plan n of them.
 * PostgreSQL plans what is fenced by itself, so the query may never have been that slow.
 */
#define MAX_MERGED_JOIN 32

static bool
stays_small(DtOp *select, DtOp *child)
{
	int others = list_length(select->inputs) - 1;

	return others == 0 || list_length(child->inputs) <= Max(MAX_MERGED_JOIN - others, 1);
}

static bool
rejects_rows(DtOp *op)
{
	ListCell *cell;

	foreach(cell, op->inputs)
		if (rejects_rows(lfirst(cell)))
			return true;
	return op->kind != DT_OP_SCAN && op->quals != NIL;
}

/* The planner looks no row up through a barrier, so its tables are best joined within it. */
static void
absorb_barriers(DtTree *tree, DtOp *select)
{
	List *barriers = NIL;
	DtOp *host;

	foreach_ptr(DtOp, input, select->inputs)
		if (can_absorb(input) && input->barrier)
			barriers = lappend(barriers, input);
	if (barriers != NIL && (host = find_host(tree, select, barriers)) != NULL)
		absorb(host, barriers);
}

static void
flatten_select(DtOp *select, void *tree)
{
	List *children = NIL;

	if (select->kind != DT_OP_SELECT)
		return;
	foreach_ptr(DtOp, input, select->inputs)
		if (can_absorb(input) && !input->fenced)
			children = lappend(children, input);
	absorb(select, children);

	/* Only now are all the conditions known that could read a fenced child. */
	children = list_copy(select->inputs);
	foreach_ptr(DtOp, child, children)
	{
		if (can_absorb(child) && !child->barrier && stays_small(select, child) &&
			fence_is_idle(select, child))
			absorb(select, list_make1(child));
	}
	select->fenced = select->barrier || (select->fenced && rejects_rows(select));

	absorb_barriers(tree, select);
	dt_barrier_raise_outputs(tree, select);
}

/* Translation leaves behind stages that nothing reads. */
static void
list_stages(DtTree *tree, DtOp *op)
{
	DtStage *stage = op->stage;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, op->inputs)
		list_stages(tree, lfirst(cell));
	if (op->kind != DT_OP_STAGE || stage->nreaders++ > 0)
		return;

	list_stages(tree, stage->input);
	tree->stages = lappend(tree->stages, stage);
	stage->number = list_length(tree->stages);
	stage->reader = op;
	if (dt_op_scans_source(stage->input))
		stage->recomputed = dt_stage_obstacle(stage);
}

void
dt_flatten(DtTree *tree)
{
	list_stages(tree, tree->root);
	dt_tree_walk(tree, flatten_select, tree);
}
