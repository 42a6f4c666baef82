/*
 * implied.c
 *		Carry comparisons with constants over equalities.
 *
 * The planner does that within one query.  It cannot do it for a stage, which is
 * filled by a query of its own, nor for changes that are computed before the join.
 *
 * A "bound" is a btree comparison of a value with a constant or with any of a list
 * of constants, the value being on the left.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "compiler/passes/passes.h"
#include "compiler/tree/effort.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/stage.h"

static List *bounds_in_join(DtOp *join, Node *value, List **crossed);

static List *
operands(Node *bound)
{
	return IsA(bound, OpExpr) ? ((OpExpr *) bound)->args : ((ScalarArrayOpExpr *) bound)->args;
}

static Oid
operator_of(Node *bound)
{
	return IsA(bound, OpExpr) ? ((OpExpr *) bound)->opno : ((ScalarArrayOpExpr *) bound)->opno;
}

static bool
is_constant(Node *expr)
{
	return !contain_var_clause(expr) && !contain_subplans(expr) && !contain_mutable_functions(expr);
}

/* Comparisons that depend on the time zone are not transitive where it skips an hour. */
static bool
is_reliable(Oid opno)
{
	return OidIsValid(opno) && op_strict(opno) && op_volatile(opno) == PROVOLATILE_IMMUTABLE;
}

/* The condition as a bound, or NULL. */
static Node *
as_bound(Node *qual)
{
	if (IsA(qual, ScalarArrayOpExpr) ? !((ScalarArrayOpExpr *) qual)->useOr :
									   !IsA(qual, OpExpr) || list_length(operands(qual)) != 2)
		return NULL;
	if (is_constant(lsecond(operands(qual))))
		return qual;
	if (!IsA(qual, OpExpr) || !is_constant(linitial(operands(qual))) ||
		!OidIsValid(get_commutator(operator_of(qual))))
		return NULL;
	qual = copyObject(qual);
	CommuteOpExpr((OpExpr *) qual);
	return qual;
}

static Node *
with_operand(Node *bound, Node *value, Oid opno)
{
	bound = copyObject(bound);
	linitial(operands(bound)) = copyObject(value);
	if (IsA(bound, OpExpr))
	{
		((OpExpr *) bound)->opno = opno;
		((OpExpr *) bound)->opfuncid = get_opcode(opno);
	}
	else
	{
		((ScalarArrayOpExpr *) bound)->opno = opno;
		((ScalarArrayOpExpr *) bound)->opfuncid = get_opcode(opno);
	}
	return bound;
}

/* What a bound on one side of an equality says of the other, which is "side"; or NULL. */
static Node *
carry(Node *bound, OpExpr *equality, int side)
{
	List *families = get_mergejoin_opfamilies(equality->opno);
	Oid types[2];

	if (exprInputCollation(bound) != equality->inputcollid)
		return NULL;
	op_input_types(equality->opno, &types[0], &types[1]);
	foreach_oid(family, families)
	{
		int strategy = get_op_opfamily_strategy(operator_of(bound), family);
		Oid value_type;
		Oid constant_type;
		Oid opno;

		/* These compare bytes, though their equality follows the collation. */
		if (strategy == InvalidStrategy || family == TEXT_PATTERN_BTREE_FAM_OID ||
			family == BPCHAR_PATTERN_BTREE_FAM_OID)
			continue;
		op_input_types(operator_of(bound), &value_type, &constant_type);
		opno = get_opfamily_member(family, types[side], constant_type, (int16) strategy);
		if (is_reliable(opno) && is_reliable(equality->opno) && is_reliable(operator_of(bound)))
			return with_operand(bound, list_nth(equality->args, side), opno);
	}
	return NULL;
}

Node *
dt_implied_across(Node *condition, OpExpr *equality, int side)
{
	Node *bound = as_bound(condition);

	if (bound == NULL || !equal(dt_expr_bare(linitial(operands(bound))),
								dt_expr_bare(list_nth(equality->args, 1 - side))))
		return NULL;
	return carry(bound, equality, side);
}

/* The bounds that a column of one of the operators meets unless it is NULL. */
static List *
bounds_in_inputs(List *inputs, Node *value, List **crossed)
{
	Var *column = dt_expr_var(value);
	DtOp *op = column != NULL ? dt_op_find(inputs, column->varno) : NULL;
	Node *within = value;
	List *bounds;
	ListCell *cell;

	check_stack_depth();
	if (op != NULL && op->kind == DT_OP_STAGE)
	{
		within = dt_stage_input_condition(op->stage, value);
		op = op->stage->input;
	}
	if (op == NULL || within == NULL || (op->kind != DT_OP_SELECT && op->kind != DT_OP_OUTER))
		return NIL;

	within = dt_expr_substitute(within, op->outputs);
	if (expression_returns_set(within) || contain_volatile_functions(within))
		return NIL;
	bounds = op->kind == DT_OP_SELECT ? bounds_in_join(op, within, crossed) :
										bounds_in_inputs(op->inputs, within, crossed);
	foreach(cell, bounds)
		lfirst(cell) = with_operand(lfirst(cell), value, operator_of(lfirst(cell)));
	return bounds;
}

/* The bounds that one side of an equality gets from the other.  Each is crossed only once. */
static List *
bounds_across(DtOp *join, OpExpr *equality, int side, List **crossed)
{
	List *others;
	List *bounds = NIL;

	if (list_member_ptr(*crossed, equality) ||
		!op_mergejoinable(equality->opno, exprType(linitial(equality->args))))
		return NIL;
	*crossed = lappend(*crossed, equality);
	others = bounds_in_join(join, list_nth(equality->args, 1 - side), crossed);
	foreach_ptr(Node, bound, others)
		if ((bound = carry(bound, equality, side)) != NULL)
			bounds = list_append_unique(bounds, bound);
	return bounds;
}

static List *
bounds_in_join(DtOp *join, Node *value, List **crossed)
{
	List *bounds = bounds_in_inputs(join->inputs, value, crossed);

	foreach_ptr(Node, qual, join->quals)
	{
		Node *bound;

		dt_effort_step();
		if ((!IsA(qual, OpExpr) && !IsA(qual, ScalarArrayOpExpr)) ||
			list_length(operands(qual)) != 2 || !list_member(operands(qual), value))
			continue;
		if ((bound = as_bound(qual)) != NULL && equal(linitial(operands(bound)), value))
			bounds = list_append_unique(bounds, bound);
		else if (bound == NULL && IsA(qual, OpExpr))
			bounds = list_concat_unique(bounds,
										bounds_across(join,
													  (OpExpr *) qual,
													  equal(lsecond(operands(qual)), value),
													  crossed));
	}
	return bounds;
}

/*
 * Is it a column of a table, with no expression in between?  Many paths can lead to one key of
 * a stage, so "plain" has those that have passed.
 */
static bool
is_plain_column(DtOp *op, int column, List **plain)
{
	Var *var;

	check_stack_depth();
	if (op->kind == DT_OP_UNION)
	{
		foreach_ptr(DtOp, branch, op->inputs)
			if (!is_plain_column(branch, column, plain))
				return false;
		return true;
	}
	if (op->kind == DT_OP_STAGE)
	{
		DtStageColumn *stored = dt_stage_column(op->stage, column);

		if (list_member_ptr(*plain, stored))
			return true;
		if (stored->rule != DT_RULE_KEY ||
			!is_plain_column(op->stage->input, stored->argument, plain))
			return false;
		*plain = lappend(*plain, stored);
		return true;
	}
	if (op->outputs == NIL)
		return op->kind == DT_OP_SCAN;
	var = dt_expr_var(list_nth(op->outputs, column - 1));
	op = var != NULL ? dt_op_find(op->inputs, var->varno) : NULL;
	return op != NULL && is_plain_column(op, var->varattno, plain);
}

/*
 * Pushed down, a bound has the value computed for rows that the query might not compute
 * it for, and that can fail.  The planner takes that risk only for an equality.
 */
static bool
is_safe(Node *bound, DtOp *input)
{
	Node *left;
	Node *right;
	Var *var = dt_expr_var(linitial(operands(bound)));

	return dt_expr_is_equality(bound, &left, &right) ||
		   (var != NULL && is_plain_column(input, var->varattno, &(List *){NIL}));
}

List *
dt_implied_by_join(DtOp *join, DtOp *input)
{
	List *implied = NIL;

	foreach_ptr(Node, qual, join->quals)
	{
		if (!IsA(qual, OpExpr) || list_length(operands(qual)) != 2 || as_bound(qual) != NULL)
			continue;
		foreach_ptr(Node, value, operands(qual))
		{
			int side = foreach_current_index(value);
			List *bounds = NIL;

			if (dt_reads_only(value, input))
				bounds = bounds_across(join, (OpExpr *) qual, side, &(List *){NIL});
			if (bounds != NIL)
				bounds = list_difference(bounds,
										 bounds_in_inputs(join->inputs, value, &(List *){NIL}));
			foreach_ptr(Node, bound, bounds)
				if (is_safe(bound, input))
					implied = list_append_unique(implied, bound);
		}
	}
	return implied;
}

List *
dt_implied_by_merged_column(DtOp *outer, Node *condition)
{
	Node *bound = as_bound(dt_expr_substitute(condition, outer->outputs));

	foreach_ptr(Node, qual, bound != NULL ? outer->quals : NIL)
	{
		Node *left;
		Node *right;

		if (!dt_expr_merges(linitial(operands(bound)), qual))
			continue;
		left = carry(bound, (OpExpr *) qual, 0);
		right = carry(bound, (OpExpr *) qual, 1);
		if (left != NULL && right != NULL &&
			bms_is_subset(dt_expr_ops(qual), dt_op_ids(outer->inputs)))
			return list_make2(left, right);
	}
	return NIL;
}
