/*
 * clock_rules.c
 *		Put each reading of the clock where it costs least, and choose the rule that follows it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"

#include "compat.h"
#include "compiler/passes/once.h"
#include "compiler/passes/passes.h"
#include "compiler/stages/kinds.h"
#include "compiler/tree/clock.h"
#include "compiler/tree/expr.h"

/* As a column of one side, a test changes only for the rows that cross it. */
static Node *
move_to_side(Node *test, void *outer)
{
	foreach_ptr(DtOp, side, ((DtOp *) outer)->inputs)
	{
		if (dt_reads_no_other(test, side))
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

static Node *
stop_clock(Node *test, void *unused)
{
	return dt_clock_bind(test, DT_ANY_INSTANT);
}

static List *
values_outside_tests(Node *expr)
{
	return dt_clock_values(dt_clock_replace_tests(expr, stop_clock, NULL));
}

/*
 * A stage that only passes a value through, as DISTINCT ON does, can hold what that is
 * computed from instead.  Then it stays as it is when the clock moves.
 */
static void
raise_above_stages(DtTree *tree)
{
	DtOp *root = tree->root;
	List *readers = NIL;
	ListCell *cell;

	foreach_ptr(DtOp, input, root->inputs)
		if (input->kind == DT_OP_STAGE && input->stage != tree->once)
			readers = lappend(readers, input);
	foreach(cell, root->outputs)
	{
		Node *value = dt_once_lift(lfirst(cell), readers);

		if (values_outside_tests(value) != NIL && !contain_volatile_functions(value))
			lfirst(cell) = value;
	}
	dt_barrier_raise_outputs(tree, root);
}

void
dt_clock_place_readings(DtTree *tree)
{
	raise_above_stages(tree);
	dt_tree_walk(tree, place_in_outer, tree);
}

/*
 * Choose a rule for each reading of the clock.
 *
 * A SELECT follows its tests.  A calendar, which is a SELECT that makes its rows from the
 * clock, compares them whenever one of its steps has changed.  Any other reading is noted at
 * the top of its stage's input, or of the result, all of which is then computed again.
 */

/* A query that reads the clock continuously is run at every refresh. */
static List *
steps_of_query(Query *query)
{
	List *values = dt_clock_values((Node *) query);

	return dt_clock_find_continuous(values) == NULL ? values : NIL;
}

static List *
values_of_function(DtOp *function)
{
	return dt_clock_values((Node *) list_make2(function->call, function->rte->subquery));
}

static bool
are_steps(List *values)
{
	return values != NIL && dt_clock_find_continuous(values) == NULL;
}

/* Does it read nothing larger than a row, other than functions? */
static bool
generates_rows(DtOp *select)
{
	foreach_ptr(DtOp, input, select->inputs)
	{
		if (input->kind != DT_OP_FUNCTION && !dt_op_is_one_row(input))
			return false;
	}
	return true;
}

/* Turns a function into a SELECT from it, whose changes a join can take like any input's. */
static void
enclose_function(DtTree *tree, DtOp *op)
{
	DtOp *function = palloc(sizeof(DtOp));
	List *columns;

	*function = *op;
	function->id = dt_tree_new_id(tree);
	if (op->rte->rtekind == RTE_SUBQUERY)
		columns = dt_op_columns(function, dt_op_width(function));
	else
		dt_expand_rte(op->rte, function->id, true, NULL, &columns);
	*op = (DtOp){.kind = DT_OP_SELECT,
				 .id = op->id,
				 .used = op->used,
				 .inputs = list_make1(function),
				 .outputs = columns,
				 .clock_steps = values_of_function(function)};
}

/*
 * Returns the values that no rule within the operator follows.  Its rows must not change
 * if it is "fixed": the rule for outer joins relies on that for a side which reads the other.
 */
static List *
choose_rules(DtTree *tree, DtOp *op, bool is_top, bool fixed)
{
	Node *exprs = (Node *) list_make3(op->quals,
									  op->hints,
									  op->outputs != NIL ? dt_op_used_outputs(op) : NIL);
	List *values;

	check_stack_depth();
	if (op->kind == DT_OP_FUNCTION)
		return values_of_function(op);
	if (op->kind == DT_OP_QUERY)
		return steps_of_query(op->query);
	if (op->kind == DT_OP_SELECT && !fixed)
		op->clock_tests = dt_clock_tests((Node *) list_make2(op->quals, dt_op_used_outputs(op)));
	values = op->clock_tests != NIL ? values_outside_tests(exprs) : dt_clock_values(exprs);

	if (op->kind == DT_OP_SELECT && !is_top && !fixed && generates_rows(op))
	{
		foreach_ptr(DtOp, input, op->inputs)
			values = list_concat_unique(values, choose_rules(tree, input, false, false));
		if (!are_steps(values))
			return values;
		op->clock_steps = values;
		return NIL;
	}

	foreach_ptr(DtOp, input, op->inputs)
	{
		bool is_lateral = input->kind != DT_OP_FUNCTION && dt_op_free_vars(input) != NIL;
		List *own = choose_rules(tree, input, false, fixed || is_lateral);

		if (input->kind == DT_OP_FUNCTION && !fixed && are_steps(own) &&
			dt_op_free_vars(input) == NIL)
			enclose_function(tree, input);
		else
			values = list_concat_unique(values, own);
	}
	return values;
}

/* Others hold more than their query gives: values computed once, rounds, or cursors. */
static bool
query_suffices(const DtStage *stage)
{
	foreach_ptr(DtStageColumn, column, stage->stored)
		if (column->rule == DT_RULE_PERCENTILE)
			return false;
	return stage->kind == &dt_group_stage || stage->kind == &dt_window_stage ||
		   stage->kind == &dt_limit_stage || stage->kind == &dt_sorted_stage ||
		   stage->kind == &dt_query_stage;
}

static void
choose_stage_rules(DtTree *tree, DtStage *stage)
{
	List *values = choose_rules(tree, stage->input, true, false);
	List *own = NIL;
	Node *unfollowed;

	foreach_ptr(DtStageColumn, column, stage->stored)
		if (column->rule != DT_RULE_ONCE)
			own = list_concat_unique(own, dt_clock_values((Node *) column->expr));
	stage->input->clock_values = list_concat_unique(values, own);
	stage->query_suffices = query_suffices(stage);

	/* To write all of a stage at each refresh can cost more than to run the query. */
	unfollowed = dt_clock_find_continuous(stage->input->clock_values);

	/* The changes of its input would not show what its own columns read. */
	if (own != NIL && !stage->query_suffices)
		unfollowed = linitial(own);
	if (unfollowed != NULL && tree->refusal == NULL)
		tree->refusal = dt_inspect_obstacle(unfollowed);
}

void
dt_clock_choose_rules(DtTree *tree)
{
	foreach_ptr(DtStage, stage, tree->stages)
		choose_stage_rules(tree, stage);
	tree->root->clock_values = choose_rules(tree, tree->root, true, false);
}

static void
note_steps(DtOp *op, void *found)
{
	*(bool *) found |= op->clock_steps != NIL || op->clock_values != NIL;
}

bool
dt_clock_conflicts_with_once(DtTree *tree)
{
	bool has_steps = false;

	if (tree->once == NULL)
		return false;
	dt_tree_walk(tree, note_steps, &has_steps);
	foreach_ptr(Node, value, has_steps ? ((DtOnceStage *) tree->once)->computed : NIL)
	{
		if (are_steps(dt_clock_values(value)) && dt_expr_vars(value) != NIL)
			return true;
	}
	return false;
}
