/*
 * clock_delta.c
 *		The changes of a SELECT that come from the passing of time.
 *
 * While the values that a SELECT takes from the clock outside its tests stay the same,
 * a row can differ between two instants only if a test does.  For a comparison, those
 * are the rows between its old bound and its new one, and an index can find them.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/ruleutils.h"

#include "compat.h"
#include "compiler/queries/builder.h"
#include "compiler/queries/clock_delta.h"
#include "compiler/tree/clock.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/ranges.h"
#include "compiler/tree/stage.h"

typedef struct Setting
{
	DtClocks *before;
	DtClocks *now;
	List *ticks;
} Setting;

static Node *
evaluate(Node *value)
{
	return (Node *) evaluate_expr((Expr *) eval_const_expressions(NULL, value),
								  exprType(value),
								  exprTypmod(value),
								  exprCollation(value));
}

/* The first of these, from dt_clock_values(), that may differ between the instants; or NULL. */
static Node *
find_changed(List *values, DtClocks *before, DtClocks *after)
{
	foreach_ptr(Node, value, values)
	{
		if (!IsA(before->now, Const) || !equal(evaluate(dt_clock_replace(value, before)),
											   evaluate(dt_clock_replace(value, after))))
			return value;
	}
	return NULL;
}

/* Works out the bounds, which the planner would not: they depend on the time zone. */
static Node *
test_at(Node *node, void *instant)
{
	Node *bound;

	if (!dt_clock_is_read(node))
		return copyObject(node);
	bound = dt_clock_replace(node, instant);
	if (!IsA(node, List) && !dt_expr_has_variable(bound))
		return evaluate(bound);
	if (IsA(node, List) || IsA(node, OpExpr))
		return expression_tree_mutator(node, test_at, instant);
	return bound;
}

static void *
expression_at(const DtOp *op, void *expr, DtClocks *instant)
{
	if (op->clock_tests != NIL)
		expr = dt_clock_replace_tests(expr, test_at, instant);
	return dt_clock_is_read(expr) ? dt_clock_replace(expr, instant) : expr;
}

/* Changes an operator of a plan's copy, but not its inputs, nor what it shares with the plan. */
static void
set_clock(DtOp *op, void *instant)
{
	op->quals = expression_at(op, op->quals, instant);
	op->hints = expression_at(op, op->hints, instant);
	op->call = expression_at(op, op->call, instant);
	op->query = expression_at(op, op->query, instant);
	if (op->kind == DT_OP_FUNCTION && dt_clock_is_read((Node *) op->rte->subquery))
	{
		/* The instant may be a Param, which the subquery would take for one of its own. */
		List *arguments = (List *) op->call;
		DtClocks *clocks = instant;

		op->call = (Node *) list_concat_copy(arguments, list_make2(clocks->now, clocks->watermark));
		op->rte = copyObject(op->rte);
		op->rte->subquery = expression_at(op,
										  op->rte->subquery,
										  dt_clock_parameters(list_length(arguments) + 1,
															  list_length(arguments) + 2));
	}

	op->outputs = list_copy(op->outputs);
	for (int column = -1; op->outputs != NIL && (column = bms_next_member(op->used, column)) >= 0;)
	{
		ListCell *cell = list_nth_cell(op->outputs, column - 1);

		lfirst(cell) = expression_at(op, lfirst(cell), instant);
	}
}

static DtOp *
op_at(const DtOp *op, DtClocks *instant)
{
	DtOp *copy = palloc(sizeof(DtOp));

	*copy = *op;
	set_clock(copy, instant);
	return copy;
}

/* Likewise, and with copies of its inputs, down to the sources and stages. */
static DtOp *
tree_at(const DtOp *op, DtClocks *instant)
{
	DtOp *copy = op_at(op, instant);

	check_stack_depth();
	copy->inputs = NIL;
	foreach_ptr(DtOp, input, op->inputs)
		copy->inputs = lappend(copy->inputs, tree_at(input, instant));
	return copy;
}

/* Is an expression NULL at one instant exactly when it is at the other? */
static bool
same_nulls(Node *before, Node *after)
{
	ListCell *old;
	ListCell *new;

	if (equal(before, after) || IsA(before, Param))
		return true;
	if (IsA(before, Const) && IsA(after, Const))
		return ((Const *) before)->constisnull == ((Const *) after)->constisnull;
	if (!IsA(before, OpExpr) ||
		!(dt_expr_is_comparison(before) || dt_clock_is_arithmetic((OpExpr *) before)))
		return false;
	forboth(old, ((OpExpr *) before)->args, new, castNode(OpExpr, after)->args)
		if (!same_nulls(lfirst(old), lfirst(new)))
			return false;
	return true;
}

static bool
contradicts(Expr *condition, List *others)
{
	List *all = (List *) dt_expr_fold((Node *) lcons(condition, list_copy(others)));

	return predicate_refuted_by(all, all, false);
}

/*
 * That one test is true and the other false, with the bounds that an index needs to find
 * such rows.
 */
static Expr *
only_first(Expr *holds, Expr *fails)
{
	List *bounds = list_concat(dt_ranges_unshift((Node *) holds),
							   dt_ranges_unshift(negate_clause((Node *) fails)));

	return make_andclause(list_concat(list_make2(holds, make_notclause(fails)), bounds));
}

/* That a test has changed, as conditions that exclude each other. */
static List *
ways_to_cross(Expr *before, Expr *after)
{
	List *ways = NIL;
	Expr *distinct;

	if (!same_nulls((Node *) before, (Node *) after))
	{
		distinct = dt_expr_compare(BooleanEqualOperator, before, after);
		NodeSetTag(distinct, T_DistinctExpr);
		return list_make1(distinct);
	}
	if (!contradicts(make_notclause(after), list_make1(before)))
		ways = lappend(ways, only_first(before, after));
	if (!contradicts(make_notclause(before), list_make1(after)))
		ways = lappend(ways, only_first(after, before));
	return ways;
}

/* A test in an output must not see the rows that a fence rejects at both instants. */
static Expr *
behind_fence(DtTick *tick, Expr *crossing)
{
	Expr *passes = make_orclause(list_make2(make_ands_explicit(tick->before->quals),
											make_ands_explicit(tick->after->quals)));

	return dt_expr_when(passes, crossing, NULL);
}

static DtTick *
tick_of_tests(DtOp *select, DtClocks *before, DtClocks *after)
{
	List *in_conditions = dt_clock_tests((Node *) select->quals);
	List *moved = NIL;
	List *not_earlier = NIL;
	DtTick *tick;
	ListCell *cell;
	ListCell *way;

	foreach_ptr(Node, test, select->clock_tests)
		if (find_changed(dt_clock_values(test), before, after) != NULL)
			moved = lappend(moved, test);
	if (moved == NIL)
		return NULL;

	tick = palloc(sizeof(DtTick));
	*tick = (DtTick){select, op_at(select, before), op_at(select, after)};
	foreach(cell, moved)
	{
		Expr *old = (Expr *) test_at(lfirst(cell), before);
		Expr *new = (Expr *) test_at(lfirst(cell), after);
		List *ways = equal(old, new) ? NIL : ways_to_cross(old, new);

		foreach(way, ways)
		{
			if (select->fenced && !list_member(in_conditions, lfirst(cell)) &&
				contain_leaked_vars(lfirst(way)))
				lfirst(way) = behind_fence(tick, lfirst(way));
			tick->crossings =
				lappend(tick->crossings,
						make_ands_explicit(lcons(lfirst(way), list_copy(not_earlier))));
		}
		foreach(way, ways)
			not_earlier = lappend(not_earlier, dt_expr_truth_test(lfirst(way), IS_NOT_TRUE));
	}
	return tick->crossings != NIL ? tick : NULL;
}

/* Any row can differ, also through the operators below. */
static DtTick *
tick_of_all_rows(DtOp *select, DtClocks *before, DtClocks *after)
{
	DtTick *tick = palloc(sizeof(DtTick));

	*tick = (DtTick){select,
					 tree_at(select, before),
					 tree_at(select, after),
					 list_make1(makeBoolConst(true, false))};
	return tick;
}

DtTick *
dt_clock_tick(DtOp *select, DtClocks *before, DtClocks *after)
{
	if (find_changed(select->clock_steps, before, after) != NULL)
		return tick_of_all_rows(select, before, after);
	return select->clock_tests != NIL ? tick_of_tests(select, before, after) : NULL;
}

static List *
append_rows(List *queries, DtOp *select, Expr *crossing, int weight)
{
	/* A bound that rises lets no row in. */
	if (contradicts(crossing, select->quals))
		return queries;
	return lappend(queries, dt_builder_changes_where(select, crossing, weight));
}

List *
dt_clock_queries(DtTick *tick)
{
	List *queries = NIL;
	ListCell *cell;

	foreach(cell, tick->crossings)
	{
		queries = append_rows(queries, tick->before, lfirst(cell), -1);
		queries = append_rows(queries, tick->after, lfirst(cell), 1);
	}
	return queries;
}

static void
add_tick(DtOp *op, void *arg)
{
	Setting *setting = arg;
	Node *changed = find_changed(op->clock_values, setting->before, setting->now);
	DtTick *tick;

	if (changed != NULL)
	{
		tick = tick_of_all_rows(op, setting->before, setting->now);
		tick->cause = psprintf("%s has changed", deparse_expression(changed, NIL, false, false));
	}
	else
		tick = dt_clock_tick(op, setting->before, setting->now);
	if (tick != NULL)
		setting->ticks = lappend(setting->ticks, tick);
}

static void
set_stage_clock(DtStage *stage, DtClocks *instant)
{
	foreach_ptr(DtStageColumn, column, stage->stored)
		if (dt_clock_is_read((Node *) column->expr))
			column->expr = (Expr *) dt_clock_replace((Node *) column->expr, instant);
}

List *
dt_clock_set(DtPlan *plan, DtInstant before, DtInstant now)
{
	Setting setting = {dt_clock_constants(before.now != 0 ? before : now), dt_clock_constants(now)};
	DtTree *tree = plan->tree;
	Query *query = plan->query;

	plan->query = (Query *) dt_clock_replace((Node *) query, setting.now);
	if (tree == NULL)
	{
		/* A SELECT of nothing stands for the whole query. */
		DtOp *whole = palloc(sizeof(DtOp));

		*whole = (DtOp){DT_OP_SELECT, .clock_values = dt_clock_values((Node *) query)};
		add_tick(whole, &setting);
		return setting.ticks;
	}

	foreach_ptr(DtStage, stage, tree->stages)
		set_stage_clock(stage, setting.now);
	dt_tree_walk(tree, add_tick, &setting);
	dt_tree_walk(tree, set_clock, setting.now);
	return setting.ticks;
}

void
dt_clock_set_copy(DtOp *op, DtInstant now)
{
	set_clock(op, dt_clock_constants(now));
}

const char *
dt_clock_cause_to_recompute(List *ticks, const DtOp *select)
{
	foreach_ptr(DtTick, tick, ticks)
		if (tick->select == select && tick->cause != NULL)
			return tick->cause;
	return NULL;
}

const char *
dt_clock_cause_to_rebuild(List *ticks, const DtTree *tree)
{
	const char *first = dt_clock_cause_to_recompute(ticks, tree->root);

	if (first == NULL && dt_op_scans_source(tree->root))
		return NULL;
	foreach_ptr(DtStage, stage, tree->stages)
	{
		const char *cause = dt_clock_cause_to_recompute(ticks, stage->input);

		if (cause == NULL && (stage->recomputed != NULL || dt_op_scans_source(stage->input)))
			return NULL;
		first = first != NULL ? first : cause;
	}
	return first;
}
