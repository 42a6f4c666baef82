/*
 * restrict.c
 *		Make a plan compute only those rows of its result that meet some conditions.
 *
 * A condition goes down by the identities of passes/pushdown.c, but the tree is pruned and its
 * stages are filled, so nothing else in it may change.  Each SELECT that a condition passes also
 * keeps it.  That rejects whatever comes of restricting the operators below, such as a stage's
 * outdated row for another key, or the padding for a match that was left out.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "compiler/passes/passes.h"
#include "compiler/queries/buckets.h"
#include "compiler/queries/join_delta.h"
#include "compiler/queries/value_lists.h"
#include "compiler/restrict.h"
#include "compiler/stages/recursive.h"
#include "compiler/tree/clock.h"
#include "compiler/tree/expr.h"

/* An operator's rows matter only if they meet these conditions on its columns. */
typedef struct Demand
{
	DtOp *op;
	List *conditions;
} Demand;

struct DtRestriction
{
	List *demands;	/* one for each operator of the tree */
	List *followed; /* the equalities whose values were listed */
	DtValuesFunction find_values;
	void *arg;
};

static void restrict_op(DtRestriction *restriction, DtOp *op, List *conditions);

static void
add_demand(DtOp *op, void *arg)
{
	DtRestriction *restriction = arg;
	Demand *demand = palloc0(sizeof(Demand));

	demand->op = op;
	restriction->demands = lappend(restriction->demands, demand);
}

static Demand *
demand_on(const DtRestriction *restriction, const DtOp *op)
{
	foreach_ptr(Demand, demand, restriction->demands)
		if (demand->op == op)
			return demand;
	elog(ERROR, "operator %d is not in the tree", op->id);
	pg_unreachable();
}

/* Those of the conditions on an operator that read just one column. */
static List *
conditions_on(List *conditions, int column)
{
	List *found = NIL;

	foreach_ptr(Node, condition, conditions)
		if (bms_equal(dt_expr_columns(condition), bms_make_singleton(column)))
			found = lappend(found, condition);
	return found;
}

/* What a condition implies for the other inputs of a join. */

/*
 * What a condition on one side of an equality says of the other, which is "side"; or NULL.
 * A hint holds only between values that are not NULL.
 */
static Node *
carry_over(Node *condition, OpExpr *equality, int side, bool is_hint)
{
	Node *known = dt_expr_bare(list_nth(equality->args, 1 - side));
	List *parts = NIL;

	check_stack_depth();
	if (!is_andclause(condition) && !is_orclause(condition))
		return dt_implied_across(condition, equality, side);
	foreach_ptr(Node, arg, ((BoolExpr *) condition)->args)
	{
		Node *part = carry_over(arg, equality, side, is_hint);
		bool has_no_match = !is_hint && IsA(arg, NullTest) &&
							((NullTest *) arg)->nulltesttype == IS_NULL &&
							!((NullTest *) arg)->argisrow &&
							equal(dt_expr_bare((Node *) ((NullTest *) arg)->arg), known);

		if (part != NULL)
			parts = lappend(parts, part);
		else if (is_orclause(condition) && !has_no_match)
			return NULL;
	}
	if (list_length(parts) < 2)
		return parts != NIL ? linitial(parts) : NULL;
	return (Node *) makeBoolExpr(((BoolExpr *) condition)->boolop, parts, -1);
}

/* What the join's equalities make of a condition.  Each result reads other inputs than it does. */
static List *
implied_by_equalities(DtOp *join, Node *condition)
{
	List *implied = NIL;

	foreach_ptr(Node, equality, list_concat_copy(join->quals, join->hints))
	{
		bool is_hint = foreach_current_index(equality) >= list_length(join->quals);
		Node *sides[2];

		if (!dt_expr_is_equality(equality, &sides[0], &sides[1]))
			continue;
		for (int side = 0; side < 2; side++)
		{
			Bitmapset *reads = dt_expr_ops(sides[side]);
			Node *carried = NULL;

			if (!bms_is_empty(reads) && !bms_overlap(reads, dt_expr_ops(condition)))
				carried = carry_over(condition, (OpExpr *) equality, side, is_hint);
			if (carried != NULL && is_hint)
				carried = (Node *) make_orclause(
					list_make2(carried, dt_expr_is_null((Expr *) sides[side])));
			if (carried != NULL)
				implied = list_append_unique(implied, carried);
		}
	}
	return implied;
}

static Expr *
evaluate_bound(Expr *bound)
{
	return evaluate_expr(expression_planner(bound), exprType((Node *) bound), -1, InvalidOid);
}

/* Bounds on x from bucket(x) = constant.  Unlike that, they can be tested as changes are read. */
static List *
implied_by_bucket(Node *condition)
{
	DtBuilder *builder = dt_builder_create(NULL);
	DtBucketRange range;
	Node *bucket;
	Node *value;

	if (!dt_expr_is_equality(condition, &bucket, &value) || !IsA(value, Const) ||
		!dt_bucket_range((Expr *) bucket, (Expr *) value, &range))
		return NIL;
	range.lower = evaluate_bound(range.lower);
	range.upper = evaluate_bound(range.upper);
	dt_bucket_restrict(builder, &range);
	return make_ands_implicit((Expr *) builder->query->jointree->quals);
}

/* An array with all that a column of the join's inputs can be, other than NULL; or NULL. */
static Const *
values_of(DtRestriction *restriction, DtOp *join, Node *value, Oid type)
{
	Var *column = dt_expr_var(value);
	DtOp *input = column != NULL ? dt_op_find(join->inputs, column->varno) : NULL;

	check_stack_depth();
	if (input == NULL || demand_on(restriction, input)->conditions == NIL)
		return NULL;

	/* The list would have the keys of hidden rows. */
	if (join->fenced || (input->kind == DT_OP_SCAN && input->quals != NIL))
		return NULL;
	if (input->kind == DT_OP_SCAN)
		return restriction->find_values(join, input, column, type, restriction->arg);
	if (input->outputs == NIL)
		return NULL;
	return values_of(restriction, input, list_nth(input->outputs, column->varattno - 1), type);
}

/* That one side of an equality is among the other's values; or NULL. */
static Node *
match_values(DtRestriction *restriction, DtOp *join, OpExpr *equality, int side)
{
	Node *from = list_nth(equality->args, 1 - side);
	Node *to = list_nth(equality->args, side);
	Var *column = dt_expr_var(to);
	DtOp *input = column != NULL ? dt_op_find(join->inputs, column->varno) : NULL;
	Oid opno = side == 0 ? equality->opno : get_commutator(equality->opno);
	Const *values;

	if (input == NULL || dt_reads_no_other(from, input) || !OidIsValid(opno) || !op_strict(opno) ||
		conditions_on(demand_on(restriction, input)->conditions, column->varattno) != NIL)
		return NULL;
	values = values_of(restriction, join, from, exprType(from));
	return values != NULL ?
			   (Node *) dt_expr_any(opno, equality->inputcollid, (Expr *) to, (Expr *) values) :
			   NULL;
}

/*
 * A condition on a dimension's name says nothing of the facts' keys, until its rows are looked
 * at.  Returns one new condition that follows from the rows of the "driving" inputs, or NIL.
 */
static List *
implied_by_rows(DtRestriction *restriction, DtOp *join, Bitmapset *driving)
{
	foreach_ptr(Node, equality, restriction->find_values != NULL ? join->quals : NIL)
	{
		Node *sides[2];

		if (!dt_expr_is_equality(equality, &sides[0], &sides[1]) ||
			list_member_ptr(restriction->followed, equality))
			continue;
		for (int side = 0; side < 2; side++)
		{
			Node *match = bms_is_subset(dt_expr_ops(sides[1 - side]), driving) ?
							  match_values(restriction, join, (OpExpr *) equality, side) :
							  NULL;

			if (match == NULL)
				continue;
			restriction->followed = lappend(restriction->followed, equality);
			return list_make1(match);
		}
	}
	return NIL;
}

/* Take conditions down through the operators. */

static void
restrict_inputs(DtRestriction *restriction, DtOp *join, List *conditions)
{
	foreach_ptr(DtOp, input, join->inputs)
	{
		List *own = NIL;

		foreach_ptr(Node, condition, conditions)
			if (dt_reads_no_other(condition, input))
				own = lappend(own, condition);
		restrict_op(restriction, input, own);
	}
}

/*
 * A condition on a SELECT's inputs as that is to test it.  NULL if it may not, or has no
 * rule to.
 */
static Node *
as_test(DtOp *select, Node *condition)
{
	if (!bms_is_subset(dt_expr_ops(condition), dt_op_ids(select->inputs)) ||
		expression_returns_set(condition) || dt_clock_is_read(condition) ||
		contain_subplans(condition) || contain_volatile_functions(condition) ||
		(select->fenced && contain_leaked_vars(condition)))
		return NULL;
	if (!contain_var_clause(condition))
		return dt_expr_fold(condition);
	return dt_value_lists_simplify(condition);
}

/* Adds conditions and all that they imply.  Returns those that it could add. */
static List *
add_conditions(DtOp *select, List *conditions)
{
	List *added = NIL;

	/* The list grows. */
	for (int i = 0; i < list_length(conditions); i++)
	{
		Node *condition = as_test(select, list_nth(conditions, i));

		CHECK_FOR_INTERRUPTS();
		if (make_ands_implicit((Expr *) condition) == NIL)
			continue;
		added = list_append_unique(added, condition);
		conditions = list_concat_unique(conditions, implied_by_bucket(condition));
		conditions = list_concat_unique(conditions, implied_by_equalities(select, condition));
	}
	select->quals = list_concat_unique(select->quals, added);
	return added;
}

static void
restrict_select(DtRestriction *restriction, DtOp *select, List *conditions)
{
	conditions = (List *) dt_expr_substitute((Node *) conditions, select->outputs);
	while (conditions != NIL)
	{
		restrict_inputs(restriction, select, add_conditions(select, conditions));
		conditions = implied_by_rows(restriction, select, dt_op_ids(select->inputs));
	}
}

/*
 * Taking rows from a side that can be padded pads their partners, so the condition must reject
 * padding.  Either way, the other side then needs only the rows that match those which are left.
 */
static void
restrict_outer(DtRestriction *restriction, DtOp *outer, List *conditions)
{
	Bitmapset *driving = NULL;
	List *found = NIL;

	foreach_ptr(Node, original, conditions)
	{
		Node *condition = dt_expr_substitute(original, outer->outputs);

		if (outer->full)
			found = list_concat(found, dt_implied_by_merged_column(outer, original));
		foreach_ptr(DtOp, side, outer->inputs)
		{
			bool is_preserved = !outer->full && side == linitial(outer->inputs);

			if (!dt_reads_no_other(condition, side) ||
				!(is_preserved || (outer->kind == DT_OP_OUTER &&
								   bms_is_member(side->id, find_nonnullable_rels(condition)))))
				continue;
			driving = bms_add_member(driving, side->id);
			found = list_concat(lappend(found, condition), implied_by_equalities(outer, condition));
		}
	}
	while (found != NIL)
	{
		restrict_inputs(restriction, outer, found);
		found = implied_by_rows(restriction, outer, driving);
	}
}

/* A stage's readers only take note, since it may have others. */
static void
restrict_op(DtRestriction *restriction, DtOp *op, List *conditions)
{
	Demand *demand = demand_on(restriction, op);

	check_stack_depth();
	conditions = list_difference(conditions, demand->conditions);
	if (conditions == NIL)
		return;
	demand->conditions = list_concat(demand->conditions, conditions);
	if (op->kind == DT_OP_SELECT)
		restrict_select(restriction, op, conditions);
	else if (op->kind == DT_OP_OUTER || op->kind == DT_OP_LATERAL)
		restrict_outer(restriction, op, conditions);
	else
		foreach_ptr(DtOp, branch, op->inputs)
			restrict_op(restriction, branch, conditions);
}

/* Take them through the stages. */

static Node *
without_reader(Var *var, void *unused)
{
	return (Node *) dt_expr_var_like(1, var->varattno, (Expr *) var);
}

/* What all readers ask of a column: each needs the rows that meet its own conditions on it. */
static Node *
common_demand(List *demands, int column)
{
	List *arms = NIL;

	foreach_ptr(Demand, demand, demands)
	{
		List *own = conditions_on(demand->conditions, column);

		if (own == NIL)
			return NULL;
		arms = list_append_unique(arms,
								  dt_expr_replace((Node *) make_ands_explicit(own),
												  without_reader,
												  NULL));
	}
	return list_length(arms) > 1 ? (Node *) make_orclause(arms) : linitial(arms);
}

static List *
demanded_of(DtRestriction *restriction, DtStage *stage)
{
	List *readers = NIL;
	List *conditions = NIL;

	foreach_ptr(Demand, demand, restriction->demands)
		if (demand->op->kind == DT_OP_STAGE && demand->op->stage == stage)
			readers = lappend(readers, demand);
	if (list_length(readers) < 2)
		return readers != NIL ? ((Demand *) linitial(readers))->conditions : NIL;
	foreach_ptr(DtStageColumn, column, stage->stored)
	{
		Node *common = common_demand(readers, column->number);

		if (common != NULL)
			conditions = list_concat(conditions, make_ands_implicit((Expr *) common));
	}
	return conditions;
}

/* Besides the keys that pushdown takes: a comparison does not tell 1.0 from 1.00 either. */
static Node *
input_condition(DtStage *stage, Node *condition)
{
	List *vars = dt_expr_vars(condition);
	List *arguments = NIL;

	foreach_node(Var, var, vars)
	{
		DtStageColumn *column = dt_stage_column(stage, var->varattno);
		bool is_compared_number = column->rule == DT_RULE_KEY &&
								  getBaseType(var->vartype) == NUMERICOID &&
								  dt_precheck_suits(condition);

		if (!column->is_outer_value && !is_compared_number)
			return dt_stage_input_condition(stage, condition);
	}
	foreach_ptr(DtStageColumn, column, stage->columns)
		arguments = lappend(arguments,
							column->argument != 0 ? dt_op_column(stage->input, column->argument) :
													NULL);
	return dt_expr_substitute(condition, arguments);
}

/* Restricts a stage's input as far as it can be, and returns the conditions that it now tests. */
static List *
restrict_stage_input(DtRestriction *restriction, DtOp *input, List *conditions)
{
	List *tested = NIL;

	foreach_ptr(Node, condition, conditions)
	{
		Node *own = bms_is_subset(dt_expr_columns(condition), input->used) ?
						dt_expr_substitute(condition, input->outputs) :
						NULL;

		if (own != NULL && as_test(input, own) != NULL)
			tested = lappend(tested, condition);
	}
	restrict_op(restriction, input, tested);
	return tested;
}

static void
restrict_stage(DtRestriction *restriction, DtTree *tree, DtStage *stage)
{
	List *conditions = NIL;

	/* Its rows for one key can come from rows for any other. */
	if (stage->recomputed != NULL || stage->kind == &dt_recursive_stage)
		return;
	foreach_ptr(Node, condition, demanded_of(restriction, stage))
		if ((condition = input_condition(stage, condition)) != NULL)
			conditions = lappend(conditions, condition);
	conditions = restrict_stage_input(restriction, stage->input, conditions);

	/* Its counts stages have no other reader, and number their inputs' columns as it does. */
	foreach_ptr(DtStageColumn, column, stage->stored)
		if (column->counts != NULL)
			(void) restrict_stage_input(restriction,
										((DtStage *) list_nth(tree->stages,
															  column->counts->number - 1))
											->input,
										conditions);
}

DtRestriction *
dt_restrict_plan(DtPlan *plan, List *conditions, DtValuesFunction find_values, void *arg)
{
	DtRestriction *restriction = palloc(sizeof(DtRestriction));
	DtTree *tree = plan->tree;

	*restriction = (DtRestriction){.find_values = find_values, .arg = arg};
	dt_tree_walk(tree, add_demand, restriction);
	restrict_op(restriction, tree->root, conditions);

	/* Backwards, so that all readers of a stage come before it. */
	for (int i = list_length(tree->stages) - 1; i >= 0; i--)
		restrict_stage(restriction, tree, list_nth(tree->stages, i));
	return restriction;
}

List *
dt_restrict_source(const DtRestriction *restriction, Oid relid)
{
	List *conditions = NIL;

	foreach_ptr(Demand, demand, restriction->demands)
	{
		if (demand->op->kind == DT_OP_SCAN && demand->op->rte->relid == relid)
			conditions = lappend(conditions, make_ands_explicit(demand->conditions));
		foreach_ptr(DtSource, source, demand->op->sources)
			if (source->relid == relid)
				conditions = lappend(conditions, makeBoolConst(true, false));
	}
	return conditions;
}
