/*
 * lateral.c
 *		Turn correlated top-k subqueries into LATERAL operators.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "pgtime.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/catalog.h"
#include "compat.h"
#include "compiler/passes/lateral.h"
#include "compiler/stages/kinds.h"
#include "compiler/tree/clock.h"
#include "compiler/tree/copy.h"
#include "compiler/tree/expr.h"

/* A change reads so many rows, and holds them in memory. */
#define MAX_DEPTH 1000

/* What nested SELECTs of one input each make of the operator at their bottom. */
typedef struct Projection
{
	DtOp *bottom;
	List *outputs;
	List *quals;
} Projection;

/* The first rows of a table.  The expressions read its scan, and outer values. */
typedef struct FirstRows
{
	DtOp *scan;
	List *quals;
	List *sorted; /* the values that "order" pairs with */
	List *order;
	int64 count;
	int64 offset;
	bool skips_nulls; /* no row counts whose first sort value is NULL */
} FirstRows;

/* Stops at a SELECT that must stay as it is. */
static Projection
unnest(DtOp *op)
{
	Projection projection = {op, dt_op_columns(op, dt_op_width(op))};

	while (op->kind == DT_OP_SELECT && list_length(op->inputs) == 1 && !op->fenced &&
		   !expression_returns_set((Node *) op->outputs))
	{
		projection.outputs = dt_op_inline(op, projection.outputs);
		projection.quals = list_concat_copy(op->quals, dt_op_inline(op, projection.quals));
		projection.bottom = op = linitial(op->inputs);
	}
	return projection;
}

/* Make the operator. */

/* The condition as a comparison of a value of the scan with one that does not read it, or NULL. */
static OpExpr *
as_comparison(Node *qual, DtOp *scan)
{
	OpExpr *comparison;

	if (!dt_expr_is_comparison(qual))
		return NULL;
	comparison = (OpExpr *) copyObject(qual);
	if (!dt_reads(linitial(comparison->args), scan) && OidIsValid(get_commutator(comparison->opno)))
		CommuteOpExpr(comparison);
	if (!dt_reads_only(linitial(comparison->args), scan) ||
		dt_reads(lsecond(comparison->args), scan))
		return NULL;
	return comparison;
}

static Node *
simplified(void *value)
{
	return dt_expr_bare(dt_expr_fold(value));
}

/* How it compares the value, in that value's default order; or InvalidStrategy. */
static int
strategy_for(OpExpr *comparison, Expr *value)
{
	TypeCacheEntry *type = lookup_type_cache(exprType((Node *) value),
											 TYPECACHE_BTREE_OPFAMILY | TYPECACHE_LT_OPR);

	if (!OidIsValid(type->lt_opr) || comparison->inputcollid != exprCollation((Node *) value) ||
		!equal(simplified(linitial(comparison->args)), simplified(value)))
		return InvalidStrategy;
	return get_op_opfamily_strategy(comparison->opno, type->btree_opf);
}

/* A change of the clocks puts local times out of order with absolute ones. */
static bool
mixes_time_zones(OpExpr *comparison)
{
	Oid left;
	Oid right;
	long offset;

	op_input_types(comparison->opno, &left, &right);
	return left != right && (left == TIMESTAMPOID || left == TIMESTAMPTZOID) &&
		   (right == TIMESTAMPOID || right == TIMESTAMPTZOID) &&
		   !pg_get_timezone_offset(session_timezone, &offset);
}

/* The condition as "value of the scan, operator, outer value", or NULL. */
static OpExpr *
as_correlation(Node *qual, DtOp *scan)
{
	OpExpr *comparison = as_comparison(qual, scan);

	if (comparison == NULL || dt_clock_is_read(qual) || mixes_time_zones(comparison) ||
		!OidIsValid(dt_lateral_less_than(comparison)))
		return NULL;

	/* Under row security, only leakproof conditions can use an index. */
	if (scan->quals != NIL && (!get_func_leakproof(get_opcode(comparison->opno)) ||
							   contain_leaked_vars(linitial(comparison->args))))
		return NULL;
	return comparison;
}

static bool
is_fixed(Expr *value, List *quals, DtOp *scan)
{
	foreach_ptr(Node, qual, quals)
	{
		OpExpr *comparison = as_comparison(qual, scan);

		if (comparison != NULL && strategy_for(comparison, value) == BTEqualStrategyNumber)
			return true;
	}
	return false;
}

/* Leaves out the sort values that an equality fixes.  Fails unless an index could give the rest. */
static bool
add_order(DtOp *op, FirstRows *first)
{
	DtLateral *lateral = op->lateral;
	ListCell *value;
	ListCell *cell;

	forboth(value, first->sorted, cell, first->order)
	{
		SortGroupClause *clause = copyObject(lfirst(cell));
		bool descending;

		if (!dt_reads_only(lfirst(value), first->scan) ||
			!dt_expr_is_default_order(clause, exprType(lfirst(value)), &descending))
			return false;
		if (is_fixed(lfirst(value), first->quals, first->scan))
			continue;
		clause->tleSortGroupRef = dt_op_expose(dt_lateral_right(op), lfirst(value))->varattno;
		lateral->order = lappend(lateral->order, clause);
	}
	return lateral->order != NIL;
}

static Expr *
compare_column(DtOp *op, Expr *value, OpExpr *comparison)
{
	return dt_expr_compare(comparison->opno,
						   (Expr *) dt_op_expose(dt_lateral_right(op), value),
						   lsecond(comparison->args));
}

/* Puts them in the order that tree/lateral.h describes.  Fails for any of another form. */
static bool
add_conditions(DtOp *op, FirstRows *first)
{
	DtLateral *lateral = op->lateral;
	DtOp *right = dt_lateral_right(op);
	Expr *sorted = dt_lateral_sort_value(op);
	bool descending = dt_lateral_is_descending(op);
	List *starts = NIL;
	List *ends = NIL;
	List *gate = NIL;

	foreach_ptr(Node, qual, first->quals)
	{
		OpExpr *comparison = as_correlation(qual, first->scan);
		Expr *value = comparison != NULL ? linitial(comparison->args) : NULL;
		int strategy = comparison != NULL ? strategy_for(comparison, sorted) : InvalidStrategy;

		if (dt_reads_no_other(qual, first->scan))
			right->quals = lappend(right->quals, qual);
		else if (!dt_reads(qual, first->scan))
			gate = lappend(gate, qual);
		else if (comparison != NULL && strategy_for(comparison, value) == BTEqualStrategyNumber)
			op->quals = lappend(op->quals, compare_column(op, value, comparison));
		else if (strategy == InvalidStrategy)
			return false;
		else if ((strategy < BTEqualStrategyNumber) == descending)
			starts = lappend(starts, compare_column(op, sorted, comparison));
		else
			ends = lappend(ends, compare_column(op, sorted, comparison));
	}

	lateral->nkeys = list_length(op->quals);
	lateral->has_start = starts != NIL;
	op->quals = lappend(list_concat(list_concat(op->quals, starts), ends),
						make_ands_explicit(gate));
	first->skips_nulls |= starts != NIL || ends != NIL;
	return list_length(starts) <= 1 && (lateral->nkeys > 0 || lateral->has_start);
}

static int
count_indexed(DtOp *op, bool filtered)
{
	DtOrderedLookup *lookup = dt_lateral_lookup(op, filtered);

	return lookup != NULL ? dt_ordered_match(lookup, NULL) : 0;
}

/* Where NULLs would sort then makes no difference, so let it suit the index. */
static void
skip_nulls(DtOp *op)
{
	NullTest *test = (NullTest *) dt_expr_is_null(dt_lateral_sort_value(op));
	SortGroupClause *clause = linitial(op->lateral->order);
	int nindexed;

	test->nulltesttype = IS_NOT_NULL;
	dt_lateral_right(op)->quals = list_append_unique(dt_lateral_right(op)->quals, test);

	clause->nulls_first = !dt_lateral_is_descending(op);
	nindexed = count_indexed(op, false);
	clause->nulls_first = !clause->nulls_first;
	if (nindexed > count_indexed(op, false))
		clause->nulls_first = !clause->nulls_first;
}

/*
 * Without an index, each probe would scan the table.  One that leaves rows to be sorted or
 * filtered still suits an as-of join, whose stages would pair all rows of a key.  Other
 * subqueries' stages take in a new row without reading any, so they need a perfect one.
 */
static bool
choose_index(DtTree *tree, DtOp *op)
{
	DtLateral *lateral = op->lateral;
	DtOrderedLookup *best = dt_lateral_lookup(op, true);
	int needed = lateral->has_start ? 1 : list_length(lateral->order);

	if (best == NULL || list_length(best->sorted) < needed ||
		(!lateral->has_start && dt_lateral_passes_over_rows(op)))
		return false;
	lateral->nindexed = count_indexed(op, !lateral->has_start);
	if (lateral->nindexed >= needed)
		return true;

	tree->probing.lacks_index = true;
	lateral->nindexed = list_length(best->sorted);
	return tree->probing.assumes_indexes;
}

/* The index of a parent says nothing of its children, unless they are partitions. */
static bool
shares_indexes(DtOp *scan)
{
	return scan->kind == DT_OP_SCAN &&
		   (!scan->rte->inh || scan->rte->relkind == RELKIND_PARTITIONED_TABLE ||
			find_inheritance_children(scan->rte->relid, NoLock) == NIL);
}

/* An operator without order and conditions, or NULL. */
static DtOp *
begin_join(DtTree *tree, FirstRows *first)
{
	DtOp *op;

	if (!shares_indexes(first->scan) || first->count < 1 || first->count > MAX_DEPTH ||
		first->offset > MAX_DEPTH - first->count)
		return NULL;
	op = dt_op_create(tree, DT_OP_LATERAL);
	op->inputs =
		list_make2(dt_op_create(tree, DT_OP_SELECT),
				   dt_op_project(tree, first->scan, list_make1(makeBoolConst(true, false))));
	op->lateral = palloc0(sizeof(DtLateral));
	op->lateral->count = first->count;
	op->lateral->offset = first->offset;
	return op;
}

/* NULL if the rule does not apply. */
static DtOp *
create_join(DtTree *tree, FirstRows *first)
{
	DtOp *op = begin_join(tree, first);

	if (op == NULL || !add_order(op, first) || !add_conditions(op, first))
		return NULL;
	if (first->skips_nulls)
		skip_nulls(op);
	return choose_index(tree, op) ? op : NULL;
}

static Node *
lift_column(Var *var, void *arg)
{
	DtOp *op = arg;
	DtOp *right = dt_lateral_right(op);

	if (dt_op_find(right->inputs, var->varno) == NULL)
		return (Node *) copyObject(var);
	return (Node *) dt_op_expose(op, (Expr *) dt_op_expose(right, (Expr *) var));
}

/* An expression over the scan, as one over the operator, so that only matches compute it. */
static void *
lift(void *expr, DtOp *op)
{
	return dt_expr_replace(expr, lift_column, op);
}

static Expr *
has_match(DtOp *op)
{
	return (Expr *) dt_op_expose(op, (Expr *) dt_op_column(dt_lateral_right(op), DT_SIDE_PRESENT));
}

/* Recognize the subqueries. */

static DtOp *
join_for_limit(DtTree *tree, DtLimitStage *limit, Projection *input, int64 count, int64 offset)
{
	FirstRows first = {input->bottom, input->quals, NIL, limit->stage.order, count, offset};

	if (limit->with_ties)
		return NULL;

	/* DISTINCT ON leaves one row if the conditions leave one key. */
	foreach_ptr(DtStageColumn, key, limit->stage.keys)
		if (!is_fixed(list_nth(input->outputs, key->argument - 1), input->quals, input->bottom))
			return NULL;
	foreach_node(SortGroupClause, clause, limit->stage.order)
		first.sorted = lappend(first.sorted,
							   list_nth(input->outputs, (int) clause->tleSortGroupRef - 1));
	return create_join(tree, &first);
}

static DtOp *
join_for_extreme(DtTree *tree, DtStageColumn *column, Projection *input)
{
	Aggref *aggregate = (Aggref *) column->expr;
	Expr *value;
	SortGroupClause *clause;
	FirstRows first = {input->bottom, input->quals, .count = 1, .skips_nulls = true};

	if (column->rule != DT_RULE_EXTREME || aggregate->aggfilter != NULL)
		return NULL;
	value = list_nth(input->outputs, column->argument - 1);
	if (exprCollation((Node *) value) != column->collation ||
		!OidIsValid(lookup_type_cache(exprType((Node *) value), TYPECACHE_LT_OPR)->lt_opr))
		return NULL;
	clause = dt_expr_default_clause(exprType((Node *) value));
	first.sorted = list_make1(value);
	first.order = list_make1(clause->sortop == column->sortop ? clause :
																dt_expr_reverse_clause(clause));
	if (linitial_node(SortGroupClause, first.order)->sortop != column->sortop)
		return NULL;
	return create_join(tree, &first);
}

/*
 * Any match will do, so the order is by one of the keys.  A count of the matches costs nothing
 * to keep, which only a single probe of an index that exists already can rival.
 */
static DtOp *
join_for_existence(DtTree *tree, Projection *input, Expr *key)
{
	FirstRows first = {input->bottom, input->quals, .count = 1};
	DtOp *op = begin_join(tree, &first);
	SortGroupClause *clause = dt_expr_default_clause(exprType((Node *) key));
	DtOp *right;

	if (op == NULL || first.scan->quals != NIL || first.scan->rte->relkind != RELKIND_RELATION)
		return NULL;
	right = dt_lateral_right(op);
	clause->tleSortGroupRef = dt_op_expose(right, key)->varattno;
	op->lateral->order = list_make1(clause);
	op->lateral->nindexed = 1;
	if (!add_conditions(op, &first) || first.skips_nulls || dt_lateral_passes_over_rows(op))
		return NULL;
	foreach_ptr(Node, value, right->outputs)
		if (!dt_type_has_one_spelling(exprType(value), exprTypmod(value), exprCollation(value)))
			return NULL;
	return count_indexed(op, true) > 0 && dt_tree_takes_index(tree, (Node *) key) ? op : NULL;
}

/* Compares a field of each row, by the comparison's own operator or that of another strategy. */
static Expr *
compare_fields(RowCompareExpr *rows, int field, int strategy)
{
	Oid opno = list_nth_oid(rows->opnos, field);
	Oid left;
	Oid right;

	op_input_types(opno, &left, &right);
	if (strategy != InvalidStrategy)
		opno = get_opfamily_member(list_nth_oid(rows->opfamilies, field),
								   left,
								   right,
								   (int16) strategy);
	if (!OidIsValid(opno))
		return NULL;
	return make_opclause(opno,
						 BOOLOID,
						 false,
						 list_nth(rows->largs, field),
						 list_nth(rows->rargs, field),
						 InvalidOid,
						 list_nth_oid(rows->inputcollids, field));
}

/* (a, b) <= (x, y) is a < x, or a = x AND b <= y. */
static List *
arms_of_rows(RowCompareExpr *rows)
{
	bool is_less = get_op_opfamily_strategy(linitial_oid(rows->opnos),
											linitial_oid(rows->opfamilies)) < BTEqualStrategyNumber;
	int strict = is_less ? BTLessStrategyNumber : BTGreaterStrategyNumber;
	int nfields = list_length(rows->opnos);
	List *equalities = NIL;
	List *arms = NIL;

	for (int i = 0; i < nfields; i++)
	{
		List *arm = lappend(list_copy(equalities),
							compare_fields(rows, i, i < nfields - 1 ? strict : InvalidStrategy));

		if (list_member_ptr(arm, NULL))
			return NIL;
		arms = lappend(arms, arm);
		equalities = lappend(equalities, compare_fields(rows, i, BTEqualStrategyNumber));
	}
	return arms;
}

/* Lists of conditions, of which a row meets exactly one if it meets "qual"; or NIL. */
static List *
arms_of(Node *qual)
{
	List *arms = NIL;

	if (IsA(qual, RowCompareExpr))
		return arms_of_rows((RowCompareExpr *) qual);
	foreach_ptr(Expr, arg, is_orclause(qual) ? ((BoolExpr *) qual)->args : NIL)
	{
		foreach_ptr(List, earlier, arms)
			if (!predicate_refuted_by(earlier, make_ands_implicit(arg), false))
				return NIL;
		arms = lappend(arms, make_ands_implicit(arg));
	}
	return arms;
}

/* A SELECT of the outputs, for the rows that the operator finds.  NULL if that is. */
static DtOp *
select_matches(DtTree *tree, DtOp *op, List *outputs)
{
	DtOp *select;

	if (op == NULL)
		return NULL;
	select = dt_op_project(tree, op, lift(outputs, op));
	select->quals = list_make1(has_match(op));
	return select;
}

static DtOp *
select_first_rows(DtTree *tree, DtLimitStage *limit, Projection *input)
{
	return select_matches(tree,
						  join_for_limit(tree, limit, input, limit->offset + limit->count, 0),
						  input->outputs);
}

/* The first rows of all are among the first of each arm of a condition. */
static DtOp *
select_by_arms(DtTree *tree, DtLimitStage *limit, Projection *input, Node *qual)
{
	List *arms = dt_reads_only(qual, input->bottom) ? NIL : arms_of(qual);
	List *others = list_delete_ptr(list_copy(input->quals), qual);
	List *branches = NIL;
	DtOp *all;

	foreach_ptr(List, arm, arms)
	{
		Projection part = {input->bottom, input->outputs, list_concat_copy(others, arm)};

		branches = lappend(branches, select_first_rows(tree, limit, &part));
	}
	if (list_length(branches) < 2 || list_member_ptr(branches, NULL))
		return NULL;
	all = dt_op_create(tree, DT_OP_UNION);
	all->inputs = branches;
	return dt_op_project(tree, all, dt_op_columns(all, dt_op_width(all)));
}

DtOp *
dt_lateral_narrow_input(DtTree *tree, DtStage *stage)
{
	DtLimitStage *limit = (DtLimitStage *) stage;
	Projection input = unnest(stage->input);
	DtOp *select = NULL;

	if (stage->kind == &dt_limit_stage && limit->count > 0 && limit->count <= MAX_DEPTH &&
		limit->offset <= MAX_DEPTH)
	{
		select = select_first_rows(tree, limit, &input);
		foreach_ptr(Node, qual, input.quals)
			if (select == NULL)
				select = select_by_arms(tree, limit, &input, qual);
	}
	else if (dt_stage_is_one_row(stage) && list_length(stage->columns) == 1)
		select = select_matches(tree,
								join_for_extreme(tree, linitial(stage->columns), &input),
								input.outputs);
	if (select == NULL)
		return stage->input;

	/* The stage's columns refer to its input by id. */
	select->id = stage->input->id;
	return select;
}

static DtLateralForm *match(DtTree *tree, DtOp *subquery);

/* Each of these gives the form of a stage's columns. */

static DtLateralForm *
match_limit(DtTree *tree, DtLimitStage *limit)
{
	Projection input = unnest(limit->stage.input);
	DtOp *op = join_for_limit(tree, limit, &input, limit->count, limit->offset);
	DtLateralForm *form;

	if (op == NULL)
		return NULL;
	form = palloc0(sizeof(DtLateralForm));
	*form = (DtLateralForm){list_make1(op), NIL, NIL, has_match(op), limit->count == 1};
	foreach_ptr(DtStageColumn, column, limit->stage.columns)
		form->outputs = lappend(form->outputs,
								lift(dt_expr_substitute((Node *) column->expr, input.outputs), op));
	return form;
}

static DtLateralForm *
match_extremes(DtTree *tree, DtStage *stage, Projection *input)
{
	DtLateralForm *form = palloc0(sizeof(DtLateralForm));

	foreach_ptr(DtStageColumn, column, stage->columns)
	{
		DtOp *op = join_for_extreme(tree, column, input);

		if (op == NULL)
			return NULL;
		form->joins = lappend(form->joins, op);
		form->outputs = lappend(form->outputs,
								dt_op_expose(op,
											 (Expr *) dt_op_expose(dt_lateral_right(op),
																   dt_lateral_sort_value(op))));
	}
	form->at_most_one = true;
	return form->joins != NIL ? form : NULL;
}

Expr *
dt_lateral_or_null(DtLateralForm *form, Expr *value)
{
	List *conditions = form->has_match != NULL ? lcons(form->has_match, list_copy(form->quals)) :
												 form->quals;

	if (conditions == NIL || (form->quals == NIL && IsA(value, Var) &&
							  dt_op_find(form->joins, ((Var *) value)->varno) != NULL))
		return value;

	/* The conditions may fail on the NULLs that stand for no match. */
	if (form->quals != NIL)
		value = dt_expr_when(make_ands_explicit(form->quals), value, NULL);
	return form->has_match != NULL ? dt_expr_when(form->has_match, value, NULL) : value;
}

/* The aggregates that stand for a scalar subquery have little to do if it has at most one row. */
static DtLateralForm *
match_only_row(DtTree *tree, DtStage *stage)
{
	Oid any_value = dt_catalog_function(DT_INTERNAL_SCHEMA, "any_value");
	DtLateralForm *form = match(tree, stage->input);
	List *outputs = NIL;

	if (form == NULL || !form->at_most_one)
		return NULL;
	foreach_ptr(DtStageColumn, column, stage->columns)
	{
		Aggref *aggregate = (Aggref *) column->expr;

		if (column->rule == DT_RULE_ROWS)
			outputs = lappend(outputs,
							  dt_expr_coalesce(dt_lateral_or_null(form, dt_expr_bigint(1)),
											   dt_expr_bigint(0)));
		else if (IsA(aggregate, Aggref) && aggregate->aggfnoid == any_value)
		{
			Node *value = (Node *) linitial_node(TargetEntry, aggregate->args)->expr;

			outputs =
				lappend(outputs,
						dt_lateral_or_null(form,
										   (Expr *) dt_expr_substitute(value, form->outputs)));
		}
		else
			return NULL;
	}
	*form = (DtLateralForm){form->joins, outputs, .at_most_one = true};
	return form;
}

/* Is this what EXISTS and IN are translated to? */
static bool
tests_existence(Projection *top)
{
	DtStage *stage = top->bottom->stage;

	return dt_stage_is_one_row(stage) && list_length(stage->columns) == 1 &&
		   dt_stage_column(stage, 1)->rule == DT_RULE_ROWS && top->quals == NIL &&
		   equal(top->outputs,
				 list_make1(dt_expr_compare(Int8LessOperator,
											dt_expr_bigint(0),
											(Expr *) dt_op_column(top->bottom, 1))));
}

static DtLateralForm *
match_existence(DtTree *tree, DtStage *stage)
{
	Projection input = unnest(stage->input);

	foreach_ptr(Node, qual, input.quals)
	{
		OpExpr *key = as_correlation(qual, input.bottom);
		DtLateralForm *form;
		DtOp *op;

		if (key == NULL || strategy_for(key, linitial(key->args)) != BTEqualStrategyNumber ||
			(op = join_for_existence(tree, &input, linitial(key->args))) == NULL)
			continue;
		form = palloc0(sizeof(DtLateralForm));
		form->joins = list_make1(op);
		form->outputs = list_make1(make_notclause(dt_expr_is_null(has_match(op))));
		form->at_most_one = true;
		return form;
	}
	return NULL;
}

static DtLateralForm *
match_stage(DtTree *tree, DtStage *stage)
{
	Projection input;

	if (stage->kind == &dt_limit_stage)
		return match_limit(tree, (DtLimitStage *) stage);
	if (!dt_stage_is_one_row(stage))
		return NULL;
	input = unnest(stage->input);
	return input.bottom->kind == DT_OP_SCAN ? match_extremes(tree, stage, &input) :
											  match_only_row(tree, stage);
}

static DtLateralForm *
match(DtTree *tree, DtOp *subquery)
{
	Projection top = unnest(subquery);
	DtLateralForm *form;
	DtOp columns;

	check_stack_depth();
	if (top.bottom->kind != DT_OP_STAGE || dt_op_free_vars(top.bottom) == NIL)
		return NULL;
	if (tests_existence(&top))
		return match_existence(tree, top.bottom->stage);
	if ((form = match_stage(tree, top.bottom->stage)) == NULL)
		return NULL;
	columns = (DtOp){.id = top.bottom->id, .outputs = form->outputs};
	form->outputs = dt_op_inline(&columns, top.outputs);
	form->quals = dt_op_inline(&columns, top.quals);
	return form;
}

DtLateralForm *
dt_lateral_match(DtTree *tree, DtOp *subquery, List *params, List *values)
{
	DtLateralForm *form = tree->probing.stores_answers ? NULL : match(tree, subquery);
	DtOp *select;

	if (form == NULL)
		return NULL;

	/* The subquery may be used again, so its scan must not be. */
	select = dt_op_create(tree, DT_OP_SELECT);
	select->inputs = form->joins;
	select->outputs = lappend(form->outputs, form->has_match);
	select->quals = form->quals;
	select = dt_copier_op(dt_copier_create(tree, params, values), select);

	form->joins = select->inputs;
	form->has_match = llast(select->outputs);
	form->outputs = list_delete_last(select->outputs);
	form->quals = select->quals;
	return form;
}

List *
dt_lateral_strict_params(DtTree *tree, DtOp *subquery, int column)
{
	DtLateralForm *form = match(tree, subquery);
	Expr *witness = form == NULL ? NULL :
					column != 0	 ? list_nth(form->outputs, column - 1) :
								   form->has_match;
	DtOp *op;
	List *params = NIL;

	/* The operator's columns are NULL where it finds no match. */
	if (witness == NULL || !IsA(witness, Var) ||
		(op = dt_op_find(form->joins, ((Var *) witness)->varno)) == NULL)
		return NIL;
	foreach_ptr(OpExpr, comparison, op->quals)
		if (comparison != dt_lateral_gate(op) && dt_expr_var(lsecond(comparison->args)) != NULL)
			params = lappend(params, dt_expr_var(lsecond(comparison->args)));
	return params;
}
