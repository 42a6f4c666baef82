/*
 * lateral_attach.c
 *		Give a detached LATERAL operator its left side, from among the inputs of a SELECT.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/clauses.h"

#include "compat.h"
#include "compiler/passes/lateral.h"
#include "compiler/tree/copy.h"
#include "compiler/tree/expr.h"

static bool
is_detached(DtOp *op)
{
	return op->kind == DT_OP_LATERAL && dt_lateral_left(op)->inputs == NIL;
}

/* The siblings that an input reads. */
static Bitmapset *
siblings_read(DtOp *select, DtOp *input)
{
	return bms_int_members(dt_expr_ops((Node *) dt_op_free_vars(input)), dt_op_ids(select->inputs));
}

/* Can the input be joined before the operator, with all its conditions? */
static bool
is_independent(DtOp *select, int id, DtOp *op)
{
	DtOp *input = dt_op_find(select->inputs, id);

	foreach_ptr(Node, qual, select->quals)
		if (bms_is_member(id, dt_expr_ops(qual)) && dt_reads(qual, op))
			return false;
	return input != NULL && !is_detached(input) && bms_is_empty(siblings_read(select, input)) &&
		   !contain_subplans(input->call);
}

/* A condition on what is joined to an outer row spares the operator that row. */
static Bitmapset *
choose_left_inputs(DtOp *select, DtOp *op)
{
	Bitmapset *chosen = siblings_read(select, op);
	int count;

	do
	{
		count = bms_num_members(chosen);
		foreach_ptr(DtOp, input, select->inputs)
			if (bms_is_member(input->id, chosen))
				chosen = bms_join(chosen, siblings_read(select, input));
		foreach_ptr(Node, qual, select->quals)
		{
			Bitmapset *read = dt_expr_ops(qual);
			Node *left;
			Node *right;
			int id;

			if (dt_expr_is_equality(qual, &left, &right) && !contain_subplans(qual) &&
				bms_overlap(read, chosen) &&
				bms_get_singleton_member(bms_difference(read, chosen), &id) &&
				is_independent(select, id, op))
				chosen = bms_add_member(chosen, id);
		}
	} while (count < bms_num_members(chosen));
	return chosen;
}

/* The columns of these operators that the SELECT and its inputs read. */
static List *
columns_read(DtOp *select, List *ops)
{
	List *vars = dt_expr_vars((Node *) list_make3(select->quals, select->hints, select->outputs));
	List *columns = NIL;

	foreach_ptr(DtOp, input, select->inputs)
		vars = list_concat(vars, dt_op_free_vars(input));
	foreach_node(Var, var, vars)
		if (dt_op_find(ops, var->varno) != NULL)
			columns = list_append_unique(columns, var);
	return columns;
}

/* Has the SELECT and its inputs read "values" in place of "columns". */
static void
redirect(DtTree *tree, DtOp *select, List *columns, List *values)
{
	DtCopier *copier = dt_copier_create(tree, columns, values);
	ListCell *cell;

	foreach(cell, select->inputs)
	{
		DtOp *input = lfirst(cell);

		if (is_detached(input))
			dt_copier_finish(copier, input);
		else if (dt_op_free_vars(input) != NIL)
			lfirst(cell) = dt_copier_op(copier, input);
	}
	dt_copier_finish(copier, select);
}

void
dt_lateral_replace(DtTree *tree, DtOp *select, DtOp *item, DtLateralForm *form)
{
	List *columns = columns_read(select, list_make1(item));
	List *inputs = NIL;

	foreach_ptr(DtOp, input, select->inputs)
		inputs = input == item ? list_concat(inputs, form->joins) : lappend(inputs, input);
	select->inputs = inputs;
	select->quals = list_concat(select->quals, form->quals);
	if (form->has_match != NULL)
		select->quals = lcons(form->has_match, select->quals);
	redirect(tree, select, columns, (List *) dt_expr_substitute((Node *) columns, form->outputs));
}

void
dt_lateral_attach(DtTree *tree, DtOp *select, DtOp *op)
{
	DtOp *left = dt_lateral_left(op);
	Bitmapset *chosen = choose_left_inputs(select, op);
	Expr *gate = dt_lateral_gate(op);
	List *others = NIL;
	List *columns;
	List *values = NIL;
	ListCell *cell;

	foreach_ptr(DtOp, input, select->inputs)
	{
		if (bms_is_member(input->id, chosen))
			left->inputs = lappend(left->inputs, input);
		else if (input != op)
			others = lappend(others, input);
	}
	foreach(cell, select->quals)
	{
		if (contain_subplans(lfirst(cell)) || !bms_is_subset(dt_expr_ops(lfirst(cell)), chosen))
			continue;
		left->quals = lappend(left->quals, lfirst(cell));
		select->quals = foreach_delete_current(select->quals, cell);
	}

	/* Only a SELECT follows the clock, which the gate may read. */
	op->quals = (List *) dt_op_expose_inputs(left, list_delete_last(op->quals));
	if (!equal(gate, make_ands_explicit(NIL)))
		op->quals = lappend(op->quals, dt_op_expose(left, gate));

	select->inputs = others;
	columns = columns_read(select, left->inputs);
	foreach_node(Var, column, columns)
		values = lappend(values, dt_op_expose(op, (Expr *) dt_op_expose_inputs(left, column)));
	redirect(tree, select, columns, values);
	select->inputs = lcons(op, select->inputs);
}
