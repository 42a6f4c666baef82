/*
 * flatten.c
 *		Merge nested SELECTs into one join, whose order a refresh is free to choose.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"

#include "compiler/passes.h"

/* A lateral child's outputs can read an earlier child, hence the recursion. */
static Node *
substitute_var(Var *var, void *children)
{
	ListCell *cell;

	foreach(cell, (List *) children)
	{
		DtOp *child = lfirst(cell);

		if (child->id == var->varno)
			return dt_expr_replace(list_nth(child->outputs, var->varattno - 1),
								   substitute_var,
								   children);
	}
	return (Node *) copyObject(var);
}

static Node *
substitute(Node *expr, List *children)
{
	return dt_expr_replace(expr, substitute_var, children);
}

static void
absorb(DtOp *select, List *children)
{
	List *inputs = NIL;
	List *quals = NIL;
	ListCell *cell;

	foreach(cell, select->inputs)
	{
		DtOp *input = lfirst(cell);

		if (!list_member_ptr(children, input))
		{
			inputs = lappend(inputs, input);
			continue;
		}
		inputs = list_concat(inputs, input->inputs);
		quals = list_concat(quals, input->quals);
		select->fenced |= input->fenced;
	}

	select->inputs = inputs;
	select->quals = (List *) substitute((Node *) list_concat(quals, select->quals), children);
	select->outputs = (List *) substitute((Node *) select->outputs, children);
	foreach(cell, inputs)
	{
		DtOp *input = lfirst(cell);

		input->call = substitute(input->call, children);
	}
}

static bool
can_absorb(DtOp *input)
{
	return input->kind == DT_OP_SELECT && !expression_returns_set((Node *) input->outputs);
}

/*
 * Outputs are computed after all conditions, and leakproof conditions neither
 * fail nor tell.  If nothing else reads the child, its fence can move outward.
 */
static bool
fence_is_idle(DtOp *select, DtOp *child)
{
	ListCell *cell;

	foreach(cell, select->inputs)
		if (bms_is_member(child->id, dt_expr_ops(((DtOp *) lfirst(cell))->call)))
			return false;
	foreach(cell, select->quals)
		if (bms_is_member(child->id, dt_expr_ops(lfirst(cell))) &&
			contain_leaked_vars(substitute(lfirst(cell), list_make1(child))))
			return false;
	return true;
}

void
dt_flatten(DtOp *select)
{
	List *children = NIL;
	ListCell *cell;

	foreach(cell, select->inputs)
	{
		DtOp *input = lfirst(cell);

		select->ordered |= input->ordered;
		if (can_absorb(input) && !input->fenced)
			children = lappend(children, input);
	}
	absorb(select, children);

	/* Only now are all the conditions known that could read a fenced child. */
	children = list_copy(select->inputs);
	foreach(cell, children)
		if (can_absorb(lfirst(cell)) && fence_is_idle(select, lfirst(cell)))
			absorb(select, list_make1(lfirst(cell)));
}
