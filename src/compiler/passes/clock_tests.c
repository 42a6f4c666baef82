/*
 * clock_tests.c
 *		Put the tests of the clock where a rule can follow them.
 */
#include "postgres.h"

#include "compat.h"
#include "compiler/passes/passes.h"
#include "compiler/tree/clock.h"
#include "compiler/tree/expr.h"

/* As a column of one side, a test changes only for the rows that cross it. */
static Node *
move_to_side(Node *test, void *outer)
{
	foreach_ptr(DtOp, side, ((DtOp *) outer)->inputs)
	{
		if (bms_is_subset(dt_expr_ops(test), bms_make_singleton(side->id)))
			return (Node *) dt_op_expose(side, (Expr *) dt_expr_substitute(test, side->outputs));
	}
	return test;
}

static void
place_in_outer(DtOp *op, void *tree)
{
	if (op->kind != DT_OP_OUTER)
		return;
	op->quals = (List *) dt_clock_replace_tests((Node *) op->quals, move_to_side, op);
	dt_barrier_raise_outputs(tree, linitial(op->inputs));
	dt_barrier_raise_outputs(tree, lsecond(op->inputs));
}

static bool
tests_the_clock(DtOp *op)
{
	ListCell *cell;

	foreach(cell, op->inputs)
		if (tests_the_clock(lfirst(cell)))
			return true;
	return dt_clock_tests((Node *) list_make2(op->quals, op->outputs)) != NIL;
}

/* The rule for outer joins takes a side that reads the other never to change. */
static void
check_lateral(DtOp *op, void *tree)
{
	if (op->kind == DT_OP_OUTER && tests_the_clock(lsecond(op->inputs)) &&
		dt_op_free_vars(lsecond(op->inputs)) != NIL)
		dt_tree_refuse(tree,
					   "the current date or time in an outer join to a lateral function",
					   "Move the condition to the WHERE clause or the select list.");
}

void
dt_clock_place_tests(DtTree *tree)
{
	dt_tree_walk(tree, place_in_outer, tree);
	dt_tree_walk(tree, check_lateral, tree);
}

static void
find_tests(DtOp *op, void *unused)
{
	if (op->kind == DT_OP_SELECT)
		op->clock_tests = dt_clock_tests((Node *) list_make2(op->quals, dt_op_used_outputs(op)));
}

void
dt_clock_find_tests(DtTree *tree)
{
	dt_tree_walk(tree, find_tests, NULL);
}
