/*
 * clock_delta.c
 *		The changes of a SELECT that come from the passing of time.
 *
 * The clock is read only within tests, so a row can differ between two instants
 * only if a test does.  For a comparison, those are the rows between its old
 * bound and its new one, and an index can find them.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"

#include "compat.h"
#include "compiler/queries/builder.h"
#include "compiler/queries/clock_delta.h"
#include "compiler/tree/clock.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/stage.h"

typedef struct Setting
{
	Expr *before;
	Expr *now;
	List *ticks;
} Setting;

static bool
has_variable(Node *node, void *unused)
{
	return node != NULL && (IsA(node, Var) || IsA(node, Param) || IsA(node, CaseTestExpr) ||
							expression_tree_walker(node, has_variable, NULL));
}

/* Works out the bounds, which the planner would not: they depend on the time zone. */
static Node *
test_at(Node *node, void *instant)
{
	Node *bound;

	if (!dt_clock_is_read(node))
		return copyObject(node);
	bound = dt_clock_replace(node, instant);
	if (!IsA(node, List) && !has_variable(bound, NULL))
		return (Node *) evaluate_expr((Expr *) eval_const_expressions(NULL, bound),
									  exprType(bound),
									  exprTypmod(bound),
									  exprCollation(bound));
	if (IsA(node, List) || IsA(node, OpExpr))
		return expression_tree_mutator(node, test_at, instant);
	return bound;
}

static DtOp *
select_at(DtOp *select, Expr *instant)
{
	DtOp *copy = palloc(sizeof(DtOp));

	*copy = *select;
	copy->quals = (List *) dt_clock_replace_tests((Node *) select->quals, test_at, instant);
	copy->hints = (List *) dt_clock_replace_tests((Node *) select->hints, test_at, instant);
	copy->outputs = list_copy(select->outputs);
	for (int column = -1; (column = bms_next_member(select->used, column)) >= 0;)
	{
		ListCell *cell = list_nth_cell(copy->outputs, column - 1);

		lfirst(cell) = dt_clock_replace_tests(lfirst(cell), test_at, instant);
	}
	return copy;
}

/* Built-in arithmetic on dates and times gives NULL only for NULL. */
static bool
is_arithmetic(OpExpr *operation)
{
	TYPCATEGORY category = TypeCategory(operation->opresulttype);

	return operation->opno < FirstNormalObjectId &&
		   (category == TYPCATEGORY_DATETIME || category == TYPCATEGORY_TIMESPAN);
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
		!(dt_expr_is_comparison(before) || is_arithmetic((OpExpr *) before)))
		return false;
	forboth(old, ((OpExpr *) before)->args, new, castNode(OpExpr, after)->args)
		if (!same_nulls(lfirst(old), lfirst(new)))
			return false;
	return true;
}

static bool
contradicts(Expr *condition, List *others)
{
	List *all = (List *) eval_const_expressions(NULL, (Node *) lcons(condition, list_copy(others)));

	return predicate_refuted_by(all, all, false);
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
		ways = lappend(ways, make_andclause(list_make2(before, make_notclause(after))));
	if (!contradicts(make_notclause(before), list_make1(after)))
		ways = lappend(ways, make_andclause(list_make2(after, make_notclause(before))));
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

DtTick *
dt_clock_tick(DtOp *select, Expr *before, Expr *after)
{
	List *in_conditions = dt_clock_tests((Node *) select->quals);
	List *not_earlier = NIL;
	DtTick *tick;
	ListCell *cell;
	ListCell *way;

	if (select->clock_tests == NIL)
		return NULL;
	tick = palloc0(sizeof(DtTick));
	tick->select = select;
	tick->before = select_at(select, before);
	tick->after = select_at(select, after);

	foreach(cell, select->clock_tests)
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
set_op(DtOp *op, void *arg)
{
	Setting *setting = arg;
	DtTick *tick;

	if (op->kind == DT_OP_QUERY)
		op->query = (Query *) dt_clock_replace((Node *) op->query, setting->now);
	if (op->clock_tests == NIL)
		return;

	tick = dt_clock_tick(op, setting->before, setting->now);
	if (tick != NULL)
		setting->ticks = lappend(setting->ticks, tick);
	*op = *select_at(op, setting->now);
}

List *
dt_clock_set(DtPlan *plan, TimestampTz before, TimestampTz now)
{
	Setting setting = {dt_clock_instant(before != 0 ? before : now), dt_clock_instant(now)};
	DtStage *once = plan->tree != NULL ? plan->tree->once : NULL;

	plan->query = (Query *) dt_clock_replace((Node *) plan->query, setting.now);
	if (plan->tree != NULL)
		dt_tree_walk(plan->tree, set_op, &setting);
	foreach_ptr(DtStageColumn, column, once != NULL ? once->stored : NIL)
		column->expr = (Expr *) dt_clock_replace((Node *) column->expr, setting.now);
	return setting.ticks;
}
