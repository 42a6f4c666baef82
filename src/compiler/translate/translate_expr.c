/*
 * translate_expr.c
 *		Make a query's expressions read the columns of operators.
 */
#include "postgres.h"

#include "catalog/heap.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "compiler/translate/translator.h"

Node *
dt_translate_import(DtClosure *closure, Node *value)
{
	if (closure == NULL || IsA(value, Const))
		return value;
	return (Node *) dt_expr_var_like(closure->id,
									 dt_expr_intern(&closure->args, (Expr *) value),
									 (Expr *) value);
}

/* Changes carry columns, so a whole row is put together from them. */
static Node *
expand_whole_row(RangeTblEntry *rte, Var *var)
{
	RowExpr *row = makeNode(RowExpr);
	bool named_type = var->vartype != RECORDOID;
	CoalesceExpr *opaque;
	List *names;

	dt_expand_rte(rte, var->varno, named_type, &names, &row->args);
	row->row_typeid = var->vartype;
	row->row_format = COERCE_IMPLICIT_CAST;
	row->colnames = named_type ? NIL : names;
	row->location = -1;
	if (!list_member(names, makeString("")))
		return (Node *) row;

	/* The planner would split IS NOT NULL over the fields, and test the dropped ones too. */
	opaque = makeNode(CoalesceExpr);
	opaque->coalescetype = var->vartype;
	opaque->args = list_make1(row);
	opaque->location = -1;
	return (Node *) opaque;
}

/* The value of a FROM item's column, before any outer join. */
static Node *
item_column(Var *var, void *arg)
{
	DtScope *scope = arg;
	RangeTblEntry *rte = rt_fetch(var->varno, scope->query->rtable);
	Node *expr = NULL;

	if (var->varattno < 0)
	{
		const char *name = NameStr(SystemAttributeDefinition(var->varattno)->attname);

		dt_tree_refuse(scope->tree, psprintf("system column \"%s\"", name), NULL);
		return (Node *) dt_expr_null_like((Expr *) var);
	}

	if (var->varattno == InvalidAttrNumber)
		expr = expand_whole_row(rte, var);
	else if (rte->rtekind == RTE_RELATION)
	{
		expr = dt_virtual_column_expression(rte->relid, var->varattno);
		ChangeVarNodes(expr, 1, var->varno, 0);
	}
	if (expr != NULL)
		return dt_expr_replace(expr, item_column, scope);
	return (Node *) dt_expr_var_like(scope->ops[var->varno]->id, var->varattno, (Expr *) var);
}

static Node *
join_column(DtScope *scope, RangeTblEntry *join, Var *var)
{
	if (var->varattno != InvalidAttrNumber)
		return dt_translate_expr(scope, list_nth(join->joinaliasvars, var->varattno - 1));

	/* Padded, it would be a row of NULLs instead of a NULL. */
	if (scope->hosts[var->varno] != NIL)
		dt_tree_refuse(scope->tree,
					   "the whole row of a join within an outer join",
					   "Name its columns instead.");
	return dt_translate_expr(scope, expand_whole_row(join, var));
}

static Node *
translate_var(DtScope *scope, Var *var)
{
	RangeTblEntry *rte = rt_fetch(var->varno, scope->query->rtable);
	Node *value;
	ListCell *cell;

	if (rte->rtekind == RTE_JOIN)
		return join_column(scope, rte, var);
	if ((value = dt_grouped_expression(rte, var->varattno)) != NULL)
		return dt_translate_expr(scope, value);

	value = item_column(var, scope);
	foreach(cell, scope->hosts[var->varno])
		value = (Node *) dt_op_expose(lfirst(cell), (Expr *) value);
	return value;
}

static Node *
fill_cast(Node *node, Node *value)
{
	if (node != NULL && IsA(node, CaseTestExpr))
		return value;
	return expression_tree_mutator(node, fill_cast, value);
}

static Node *
translate(Node *node, DtScope *scope)
{
	Node *call;
	Node *cast;

	if (node == NULL)
		return NULL;

	/* The wrapper could not be printed once a stage's column stood in for the call. */
	if ((call = dt_json_aggregate(node, &cast)) != NULL)
		return translate(cast != NULL ? fill_cast(cast, call) : call, scope);
	if (dt_expr_levels_up(node) > 0)
	{
		node = copyObject(node);
		IncrementVarSublevelsUp(node, -1, 1);
		return dt_translate_import(scope->closure, translate(node, scope->parent));
	}
	if (IsA(node, Var))
		return translate_var(scope, (Var *) node);
	if (IsA(node, SubLink))
		return dt_translate_sublink(scope, (SubLink *) node, false);
	return expression_tree_mutator(node, translate, scope);
}

Node *
dt_translate_expr(DtScope *scope, Node *expr)
{
	return translate(expr, scope);
}

static Node *
translate_test(DtScope *scope, Node *test)
{
	List *args = NIL;
	ListCell *cell;

	if (IsA(test, SubLink))
		return dt_translate_sublink(scope, (SubLink *) test, true);
	if (!is_andclause(test) && !is_orclause(test))
		return translate(test, scope);

	foreach(cell, ((BoolExpr *) test)->args)
		args = lappend(args, translate_test(scope, lfirst(cell)));
	return (Node *) makeBoolExpr(((BoolExpr *) test)->boolop, args, -1);
}

/*
 * No index serves a join on IS NOT DISTINCT FROM, but one serves each arm of the OR that
 * it means.
 */
static Node *
spell_out_not_distinct(Node *condition)
{
	Expr *negated = is_notclause(condition) ? get_notclausearg(condition) : NULL;
	OpExpr *equality;
	List *nulls = NIL;

	if (negated == NULL || !IsA(negated, DistinctExpr) ||
		bms_num_members(dt_expr_ops(condition)) != 2)
		return condition;
	equality = (OpExpr *) copyObject(negated);
	NodeSetTag(equality, T_OpExpr);
	foreach_ptr(Expr, operand, equality->args)
	{
		if (dt_expr_var((Node *) operand) == NULL)
			return condition;
		nulls = lappend(nulls, dt_expr_is_null(copyObject(operand)));
	}
	if (!dt_expr_is_comparison((Node *) equality))
		return condition;
	return (Node *) make_orclause(list_make2(equality, make_andclause(nulls)));
}

static List *
append_conjuncts(List *quals, Node *condition)
{
	ListCell *cell;

	if (!is_andclause(condition))
		return lappend(quals, spell_out_not_distinct(condition));
	foreach(cell, ((BoolExpr *) condition)->args)
		quals = append_conjuncts(quals, lfirst(cell));
	return quals;
}

List *
dt_translate_condition(DtScope *scope, Node *condition)
{
	if (condition == NULL)
		return NIL;

	/* This pulls a join condition out of the branches of an OR that all repeat it. */
	return append_conjuncts(NIL,
							(Node *) canonicalize_qual((Expr *) translate_test(scope, condition),
													   false));
}
