/*
 * top_k.c
 *		Make limits of filtered ranks, and see that each limit can probe its input.
 *
 * The rows with a rank of at most k are the first of their partition.  They have the same rank
 * among themselves, and the same value for any function that looks at no later row.  A function
 * that looks a few rows ahead needs only so many more.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "compiler/passes/passes.h"
#include "compiler/stages/window_rules.h"
#include "compiler/tree/expr.h"

/* A condition that no row meets unless a ranking function is at most "count". */
typedef struct Bound
{
	DtOp *select;
	DtOp *reader;
	Node *condition;
	Oid function;
	int64 count;
	bool is_exact; /* and all others do */
} Bound;

static int64
integer_of(Datum value, Oid type)
{
	return type == INT8OID ? DatumGetInt64(value) :
		   type == INT4OID ? DatumGetInt32(value) :
							 DatumGetInt16(value);
}

static int64
greatest_element(ArrayType *array)
{
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	int64 greatest = 0;
	Datum value;
	bool isnull;

	while (array_iterate(iterator, &value, &isnull))
		if (!isnull)
			greatest = Max(greatest, integer_of(value, ARR_ELEMTYPE(array)));
	return greatest;
}

/* The ranking function that a value is, perhaps cast to an integer; or InvalidOid. */
static Oid
ranking_of(DtOp *reader, Node *value)
{
	DtWindowStage *stage = (DtWindowStage *) reader->stage;
	WindowFunc *call;

	if (IsA(value, FuncExpr) && ((FuncExpr *) value)->funcid == F_INT4_INT8)
		value = linitial(((FuncExpr *) value)->args);
	if (!IsA(value, Var) || ((Var *) value)->varno != reader->id)
		return InvalidOid;
	call = (WindowFunc *) dt_stage_column(reader->stage, ((Var *) value)->varattno)->expr;
	if (!IsA(call, WindowFunc) ||
		!equal(dt_window_of(stage, call)->orderClause, stage->stage.order))
		return InvalidOid;
	if (call->winfnoid == F_RANK_ || call->winfnoid == F_DENSE_RANK_)
		return stage->stage.order != NIL ? call->winfnoid : InvalidOid;
	return call->winfnoid == F_ROW_NUMBER ? F_ROW_NUMBER : InvalidOid;
}

/* Fills in the rest of a bound from its condition, or returns false. */
static bool
parse_bound(Bound *bound)
{
	Node *condition = bound->condition;
	bool is_list = IsA(condition, ScalarArrayOpExpr) && ((ScalarArrayOpExpr *) condition)->useOr;
	List *args;
	Oid opno;
	Const *limit;
	int strategy;

	if (!is_list && !is_opclause(condition))
		return false;
	args = is_list ? ((ScalarArrayOpExpr *) condition)->args : ((OpExpr *) condition)->args;
	opno = is_list ? ((ScalarArrayOpExpr *) condition)->opno : ((OpExpr *) condition)->opno;
	strategy = get_op_opfamily_strategy(opno, INTEGER_BTREE_FAM_OID);
	if (strategy == InvalidStrategy)
		return false;
	if (!is_list && !OidIsValid(ranking_of(bound->reader, linitial(args))))
	{
		args = list_make2(lsecond(args), linitial(args));
		strategy = BTMaxStrategyNumber + 1 - strategy;
	}
	bound->function = ranking_of(bound->reader, linitial(args));
	if (!OidIsValid(bound->function) || strategy > BTEqualStrategyNumber ||
		dt_expr_vars(lsecond(args)) != NIL)
		return false;
	limit = dt_expr_constant(lsecond(args));
	if (limit == NULL)
		return false;

	bound->count = is_list ? greatest_element(DatumGetArrayTypeP(limit->constvalue)) :
							 integer_of(limit->constvalue, limit->consttype);
	if (bound->count > 0 && strategy == BTLessStrategyNumber)
		bound->count--;
	bound->is_exact = !is_list && (strategy != BTEqualStrategyNumber || bound->count == 1);
	return bound->count > 0;
}

/* Adds the least bound on each reader of a window stage that has one. */
static void
find_bounds(DtOp *select, void *bounds)
{
	foreach_ptr(DtOp, reader, select->kind == DT_OP_SELECT ? select->inputs : NIL)
	{
		Bound least = {0};

		if (reader->kind != DT_OP_STAGE || reader->stage->kind != &dt_window_stage)
			continue;
		foreach_ptr(Node, condition, select->quals)
		{
			Bound bound = {select, reader, condition};

			if (parse_bound(&bound) && (least.count == 0 || bound.count < least.count))
				least = bound;
		}
		if (least.count > 0)
			*(List **) bounds = lappend(*(List **) bounds,
										memcpy(palloc(sizeof(Bound)), &least, sizeof(Bound)));
	}
}

/* Does the function look at no row that the bound leaves out? */
static bool
looks_only_back(DtWindowStage *stage, WindowFunc *call, const Bound *bound)
{
	WindowClause *window = dt_window_of(stage, call);
	int options = window->frameOptions;

	if (!equal(window->orderClause, stage->stage.order))
		return false;
	switch (call->winfnoid)
	{
		case F_ROW_NUMBER:
		case F_RANK_:
		case F_DENSE_RANK_:
		case F_LAG_ANYELEMENT:
			return true;
		case F_LAG_ANYELEMENT_INT4:
		case F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			return dt_window_count(lsecond(call->args)) >= 0;
		case F_FIRST_VALUE:
			return (options & FRAMEOPTION_START_UNBOUNDED_PRECEDING) &&
				   !(options & FRAMEOPTION_EXCLUSION);
		default:
			/* A bound on the number of rows can part peers. */
			return call->winagg &&
				   (options & (FRAMEOPTION_END_CURRENT_ROW | FRAMEOPTION_END_OFFSET_PRECEDING)) &&
				   ((options & FRAMEOPTION_ROWS) || bound->function != F_ROW_NUMBER);
	}
}

/* How many rows beyond the bound the function looks at, or -1 if there is no telling. */
static int64
rows_beyond(DtWindowStage *stage, WindowFunc *call, const Bound *bound)
{
	WindowClause *window = dt_window_of(stage, call);
	int options = window->frameOptions;

	if (looks_only_back(stage, call, bound))
		return 0;
	if (bound->function != F_ROW_NUMBER || !equal(window->orderClause, stage->stage.order))
		return -1;
	switch (call->winfnoid)
	{
		case F_LEAD_ANYELEMENT:
			return 1;
		case F_LEAD_ANYELEMENT_INT4:
		case F_LEAD_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			return dt_window_count(lsecond(call->args));
		default:
			return call->winagg && (options & FRAMEOPTION_ROWS) &&
						   (options & FRAMEOPTION_END_OFFSET_FOLLOWING) ?
					   dt_window_count(window->endOffset) :
					   -1;
	}
}

/* The stage's window functions that the SELECTs read. */
static List *
functions_in_use(DtStage *stage, List *bounds)
{
	List *columns = NIL;

	foreach_ptr(Bound, bound, bounds)
	{
		DtOp *select = bound->select;
		List *vars = dt_expr_vars(
			(Node *) list_make3(select->quals, select->hints, select->outputs));

		foreach_ptr(DtOp, input, select->inputs)
			vars = list_concat(vars, dt_op_free_vars(input));
		foreach_node(Var, var, vars)
			if (var->varno == bound->reader->id &&
				IsA(dt_stage_column(stage, var->varattno)->expr, WindowFunc))
				columns = list_append_unique_ptr(columns, dt_stage_column(stage, var->varattno));
	}
	return columns;
}

static bool
is_always_one(WindowFunc *call, const Bound *bound)
{
	return bound->count == 1 &&
		   (call->winfnoid == F_RANK_ || call->winfnoid == F_DENSE_RANK_ ||
			(call->winfnoid == F_ROW_NUMBER && bound->function == F_ROW_NUMBER));
}

/* Makes the stage itself the limit, once no function is left to compute. */
static DtStage *
replace_by_limit(DtTree *tree, DtStage *stage, List *bounds, List *ones)
{
	DtStage *limit = dt_stage_create(&dt_limit_stage, stage->input);

	*limit = *stage;
	limit->kind = &dt_limit_stage;
	foreach_ptr(DtStageColumn, column, ones)
	{
		column->expr = (Expr *) dt_stage_argument(limit, dt_expr_bigint(1), true);
		column->argument = castNode(Var, column->expr)->varattno;
	}
	foreach_ptr(Bound, bound, bounds)
		bound->reader->stage = limit;
	lfirst(list_nth_cell(tree->stages, stage->number - 1)) = limit;
	return limit;
}

/* "bounds" has one for each of the stage's readers. */
static void
limit_window(DtTree *tree, DtStage *stage, List *bounds)
{
	Bound *widest = linitial(bounds);
	List *functions = functions_in_use(stage, bounds);
	bool needs_window = false;
	int64 nbeyond = 0;
	DtLimitStage *limit;

	foreach_ptr(Bound, bound, bounds)
	{
		if (bound->function != widest->function)
			return;
		if (bound->count > widest->count)
			widest = bound;
	}

	/* A change would move all later rows of the stage, so it is better off without them. */
	foreach_ptr(DtStageColumn, column, functions)
	{
		int64 count = rows_beyond((DtWindowStage *) stage, (WindowFunc *) column->expr, widest);

		nbeyond = Max(nbeyond, count);
		if (count >= 0 && count <= PG_INT64_MAX - widest->count && dt_stage_can_store_input(stage))
			continue;
		if (stage->nreaders == 1)
			stage->keep = list_make1(widest->condition);
		return;
	}

	foreach_ptr(Bound, bound, bounds)
		if (bound->is_exact && bound->count == widest->count && nbeyond == 0)
			bound->select->quals = list_delete_ptr(bound->select->quals, bound->condition);
	functions = functions_in_use(stage, bounds);
	foreach_ptr(DtStageColumn, column, functions)
		needs_window |= !is_always_one((WindowFunc *) column->expr, widest);

	limit = (DtLimitStage *) (needs_window ? dt_stage_insert_below(tree, stage, &dt_limit_stage) :
											 replace_by_limit(tree, stage, bounds, functions));
	limit->stage.order = stage->order;
	limit->count = widest->count + nbeyond;
	limit->with_ties = widest->function != F_ROW_NUMBER;
	limit->is_dense = widest->function == F_DENSE_RANK_ && widest->count > 1;
}

void
dt_top_k(DtTree *tree)
{
	List *stages = list_copy(tree->stages);
	List *all_bounds = NIL;

	dt_tree_walk(tree, find_bounds, &all_bounds);

	/* From the bottom, since a new stage takes over the SELECT that was its reader's input. */
	foreach_ptr(DtStage, stage, stages)
	{
		List *bounds = NIL;

		foreach_ptr(Bound, bound, all_bounds)
			if (bound->reader->stage == stage)
				bounds = lappend(bounds, bound);
		if (list_length(bounds) == stage->nreaders && stage->recomputed == NULL)
			limit_window(tree, stage, bounds);
	}

	stages = list_copy(tree->stages);
	foreach_ptr(DtStage, stage, stages)
		if (stage->kind == &dt_limit_stage && stage->kind->probes(stage) != NIL)
			dt_sorted_provide(tree, stage, stage->order);
}
