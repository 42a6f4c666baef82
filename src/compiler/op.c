/*
 * op.c
 *		Make and examine operators and their expressions.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "catalog/access.h"
#include "compiler/op.h"

/* Views and CTEs that each read the last one twice would otherwise never finish. */
#define MAX_OPERATORS 10000

typedef struct Replacement
{
	DtVarFunction replace;
	void *arg;
} Replacement;

DtOp *
dt_op_create(DtTree *tree, DtOpKind kind)
{
	DtOp *op = palloc0(sizeof(DtOp));

	if (tree->nops >= MAX_OPERATORS)
		ereport(ERROR,
				errcode(ERRCODE_STATEMENT_TOO_COMPLEX),
				errmsg("query is too complex to refresh incrementally"),
				errdetail("With its views and WITH queries expanded, it has over %d parts.",
						  MAX_OPERATORS),
				errhint("Split it into several dynamic tables, or use REFRESH_MODE = FULL."));
	op->kind = kind;
	op->id = ++tree->nops;
	return op;
}

void
dt_tree_refuse(DtTree *tree, const char *construct)
{
	if (tree->refusal == NULL)
		tree->refusal = construct;
}

static void
walk(DtOp *op, DtOpFunction visit, void *arg)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, op->inputs)
		walk(lfirst(cell), visit, arg);
	visit(op, arg);
}

void
dt_tree_walk(DtTree *tree, DtOpFunction visit, void *arg)
{
	ListCell *cell;

	foreach(cell, tree->stages)
		walk(((DtStage *) lfirst(cell))->input, visit, arg);
	walk(tree->root, visit, arg);
}

Var *
dt_op_column(DtOp *op, int column)
{
	Node *expr;

	if (op->kind == DT_OP_SCAN)
	{
		Oid type;
		int32 typmod;
		Oid collation;

		get_atttypetypmodcoll(op->rte->relid, column, &type, &typmod, &collation);
		return makeVar(op->id, column, type, typmod, collation, 0);
	}

	if (op->kind == DT_OP_STAGE)
		expr = (Node *) ((DtStageColumn *) list_nth(op->stage->columns, column - 1))->expr;
	else if (op->kind == DT_OP_UNION)
		expr = list_nth(((DtOp *) linitial(op->inputs))->outputs, column - 1);
	else
		expr = list_nth(op->outputs, column - 1);
	return makeVar(op->id, column, exprType(expr), exprTypmod(expr), exprCollation(expr), 0);
}

List *
dt_op_columns(DtOp *op, int count)
{
	List *vars = NIL;

	for (int column = 1; column <= count; column++)
		vars = lappend(vars, dt_op_column(op, column));
	return vars;
}

List *
dt_op_change_columns(DtOp *op)
{
	/* All readers of a source or a stage share one set of changes. */
	Bitmapset *columns = op->kind == DT_OP_SCAN	 ? op->source->columns :
						 op->kind == DT_OP_STAGE ? op->stage->used :
												   op->used;
	List *vars = NIL;

	for (int column = -1; (column = bms_next_member(columns, column)) >= 0;)
		vars = lappend(vars, dt_op_column(op, column));
	return vars;
}

Bitmapset *
dt_expr_ops(Node *expr)
{
	return pull_varnos(NULL, expr);
}

Var *
dt_expr_var(Node *expr)
{
	while (IsA(expr, RelabelType))
		expr = (Node *) ((RelabelType *) expr)->arg;
	return IsA(expr, Var) ? (Var *) expr : NULL;
}

bool
dt_expr_is_equality(Node *qual, Node **left, Node **right)
{
	OpExpr *op = (OpExpr *) qual;

	if (!IsA(qual, OpExpr) || list_length(op->args) != 2)
		return false;
	*left = linitial(op->args);
	*right = lsecond(op->args);
	return op_mergejoinable(op->opno, exprType(*left)) ||
		   op_hashjoinable(op->opno, exprType(*left));
}

static Node *
replace_vars(Node *node, Replacement *replacement)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var))
		return replacement->replace((Var *) node, replacement->arg);

	/* Substituting expressions for columns can grow a tree exponentially. */
	CHECK_FOR_INTERRUPTS();
	return expression_tree_mutator(node, replace_vars, replacement);
}

Node *
dt_expr_replace(Node *expr, DtVarFunction replace, void *arg)
{
	Replacement replacement = {replace, arg};

	return replace_vars(expr, &replacement);
}

Expr *
dt_expr_call(const char *schema, const char *name, Oid type, List *args)
{
	return (Expr *) makeFuncExpr(dt_catalog_function(schema, name),
								 type,
								 args,
								 InvalidOid,
								 InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

Expr *
dt_expr_aggregate(Oid function, Oid type, Expr *argument)
{
	Aggref *aggregate = makeNode(Aggref);

	aggregate->aggfnoid = function;
	aggregate->aggtype = type;
	aggregate->aggkind = AGGKIND_NORMAL;
	aggregate->aggsplit = AGGSPLIT_SIMPLE;
	aggregate->aggno = -1;
	aggregate->aggtransno = -1;
	aggregate->location = -1;
	aggregate->aggstar = argument == NULL;
	if (argument != NULL)
	{
		aggregate->aggargtypes = list_make1_oid(exprType((Node *) argument));
		aggregate->args = list_make1(makeTargetEntry(argument, 1, NULL, false));
	}
	return (Expr *) aggregate;
}
