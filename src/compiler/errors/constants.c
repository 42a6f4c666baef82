/*
 * constants.c
 *		Keep constant folding from deciding whether a row is dropped.
 *
 * The planner reduces 1 / a - NULL to NULL, and so raises no error.  A column can become such a
 * constant in one plan and not in another: in an arm of a UNION, or where an outer join pads it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "compiler/errors/constants.h"
#include "compiler/errors/fallible.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/levels.h"

bool
dt_constants_is_null(Node *value)
{
	if (dt_level_reads(value) != NULL || checkExprHasSubLink(value) ||
		contain_aggs_of_level(value, 0))
		return false;
	value = eval_const_expressions(NULL, value);
	return IsA(value, Const) && ((Const *) value)->constisnull;
}

/* Constants that every plan sees */

static Node *
pull_up_null(Var *var, replace_rte_variables_context *context)
{
	TargetEntry *output = get_tle_by_resno(context->callback_arg, var->varattno);

	return (Node *) (output != NULL ? dt_expr_null_like((Expr *) var) : (Expr *) copyObject(var));
}

void
dt_constants_pull_up(Query *query, int rtindex)
{
	RangeTblEntry *rte = rt_fetch(rtindex, query->rtable);
	Query *subquery = rte->subquery;
	List *nulls = NIL;

	if (rte->security_barrier || dt_level_pads(query, rtindex) || query->setOperations != NULL ||
		query->groupingSets != NIL || dt_level_is_grouped(subquery) || subquery->hasWindowFuncs ||
		subquery->hasTargetSRFs || subquery->distinctClause != NIL || subquery->sortClause != NIL ||
		subquery->limitCount != NULL || subquery->limitOffset != NULL)
		return;
	foreach_node(TargetEntry, output, subquery->targetList)
		if (!dt_fallible_within((Node *) output->expr) &&
			dt_constants_is_null((Node *) output->expr))
			nulls = lappend(nulls, output);
	if (nulls != NIL)
		*query = *(
			Query *) replace_rte_variables((Node *) query, rtindex, 0, pull_up_null, nulls, NULL);
}

/* Those that only some do */

static bool
is_table_column(Query *query, Node *input)
{
	return IsA(input, Var) && ((Var *) input)->varlevelsup == 0 &&
		   rt_fetch(((Var *) input)->varno, query->rtable)->rtekind == RTE_RELATION;
}

static bool
can_be_constant(Query *query, Node *value)
{
	Var *var = (Var *) value;
	Query *subquery;

	check_stack_depth();
	if (IsA(value, Aggref) || IsA(value, WindowFunc))
		return false;
	if (IsA(value, FuncExpr) && dt_fallible_is_input(value, NIL))
		return can_be_constant(query, (Node *) ((FuncExpr *) value)->args);
	if (!dt_fallible_is_input(value, NIL))
		return dt_fallible_inputs(value, NIL) == NIL || dt_constants_can_enter(query, value);
	if (!IsA(value, Var) || var->varlevelsup > 0 || dt_level_pads(query, var->varno))
		return true;
	if (is_table_column(query, value))
		return false;
	subquery = rt_fetch(var->varno, query->rtable)->subquery;
	return subquery == NULL || var->varattno <= 0 || subquery->setOperations != NULL ||
		   subquery->groupingSets != NIL ||
		   can_be_constant(subquery,
						   (Node *) get_tle_by_resno(subquery->targetList, var->varattno)->expr);
}

bool
dt_constants_can_enter(Query *query, Node *expr)
{
	foreach_ptr(Node, input, dt_fallible_inputs(expr, NIL))
		if (can_be_constant(query, input))
			return true;
	return false;
}

typedef struct Hiding
{
	Query *query;
	List *variables; /* inputs that are not all constants, unless the whole expression is one */
} Hiding;

static Node *
hide_input(Node *input, void *arg)
{
	Hiding *hiding = arg;

	if (!can_be_constant(hiding->query, input))
		return input;
	return (Node *) dt_fallible_after(copyObject(hiding->variables), (Expr *) input);
}

/* A subquery is not run merely to hide another input. */
static List *
choose_variables(Query *query, List *inputs)
{
	List *variables = NIL;

	foreach_ptr(Node, input, inputs)
	{
		if (checkExprHasSubLink(input))
			continue;
		if (!can_be_constant(query, input))
			return list_make1(input);
		variables = lappend(variables, input);
	}
	return variables;
}

/* The columns of one table are padded all at once. */
static bool
are_of_one_table(Query *query, List *inputs)
{
	foreach_ptr(Node, input, inputs)
		if (!is_table_column(query, input))
			return false;
	return bms_membership(dt_level_reads((Node *) inputs)) != BMS_MULTIPLE;
}

Expr *
dt_constants_hide(Query *query, Expr *expr, List *keys)
{
	List *inputs;

	if (IsA(expr, FuncExpr) && ((FuncExpr *) expr)->funcretset)
	{
		FuncExpr *call = (FuncExpr *) copyObject(expr);
		ListCell *cell;

		foreach(cell, call->args)
			lfirst(cell) = dt_constants_hide(query, lfirst(cell), keys);
		return (Expr *) call;
	}
	inputs = dt_fallible_inputs((Node *) expr, keys);
	if (list_length(inputs) < 2 || are_of_one_table(query, inputs) ||
		!dt_fallible((Node *) expr, keys) || expression_returns_set((Node *) expr))
		return expr;
	return (Expr *) dt_fallible_replace_inputs((Node *) expr,
											   keys,
											   hide_input,
											   &(Hiding){query, choose_variables(query, inputs)});
}
