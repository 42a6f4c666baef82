/*
 * row_expr.c
 *		Expressions and queries over the columns of a dynamic table, or of changes.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"

#include "compat.h"
#include "compiler/tree/expr.h"
#include "refresh/rows/row_expr.h"

#define ROWS_NAME "filtered"

struct DtRowExpr
{
	ExprState *state;
	ExprContext *context;
	ParamListInfo row;
};

static Node *
as_parameter(Var *var, void *arg)
{
	ParamListInfo row = arg;

	row->params[var->varattno - 1].ptype = var->vartype;
	return (Node *) dt_expr_parameter(var->varattno, (Expr *) var);
}

DtRowExpr *
dt_row_expr_prepare(Expr *expr)
{
	DtRowExpr *prepared = palloc(sizeof(DtRowExpr));
	List *vars = dt_expr_vars((Node *) expr);
	int ncolumns = 0;

	foreach_node(Var, var, vars)
		ncolumns = Max(ncolumns, var->varattno);
	prepared->row = makeParamList(ncolumns);
	memset(prepared->row->params, 0, ncolumns * sizeof(ParamExternData));
	expr = (Expr *) dt_expr_replace((Node *) expr, as_parameter, prepared->row);

	prepared->state = ExecInitExpr(expression_planner(expr), NULL);
	prepared->context = CreateStandaloneExprContext();
	prepared->context->ecxt_param_list_info = prepared->row;
	return prepared;
}

Datum
dt_row_expr_evaluate(DtRowExpr *prepared, Datum *values, bool *nulls, bool *isnull)
{
	for (int i = 0; i < prepared->row->numParams; i++)
	{
		prepared->row->params[i].value = values[i];
		prepared->row->params[i].isnull = nulls[i];
	}
	ResetExprContext(prepared->context);
	return ExecEvalExpr(prepared->state, prepared->context, isnull);
}

bool
dt_row_expr_is(DtRowExpr *prepared, bool truth, Datum *values, bool *nulls)
{
	bool isnull;
	Datum value = dt_row_expr_evaluate(prepared, values, nulls, &isnull);

	return !isnull && DatumGetBool(value) == truth;
}

static DtBuilder *
select_where(DtBuilder *builder, List *columns, List *conditions)
{
	ListCell *cell;

	foreach(cell, columns)
		dt_builder_output(builder, lfirst(cell));
	foreach(cell, conditions)
		dt_builder_where(builder, (Expr *) dt_expr_substitute(lfirst(cell), columns));
	return builder;
}

DtBuilder *
dt_select_from_query(Query *query, List *conditions)
{
	DtBuilder *builder = dt_builder_create(NULL);
	int rtindex = dt_builder_join_query(builder, copyObject(query), NIL);
	List *columns = NIL;

	foreach_node(TargetEntry, entry, query->targetList)
		if (!entry->resjunk)
			columns = lappend(columns, makeVarFromTargetEntry(rtindex, entry));
	return select_where(builder, columns, conditions);
}

DtBuilder *
dt_select_from_rows(DtRows *rows, QueryEnvironment *env, List *conditions)
{
	DtBuilder *builder = dt_builder_create(NULL);
	int rtindex = dt_builder_add_rows(builder, ROWS_NAME, rows->desc, rows->count);
	List *columns = NIL;

	Assert(rows->count > 0);
	dt_rows_name(env, ROWS_NAME, rows);
	for (int attnum = 1; attnum < rows->desc->natts; attnum++)
		columns = lappend(columns, dt_builder_var(rtindex, rows->desc, attnum));
	return select_where(builder, columns, conditions);
}
