/*
 * formula.c
 *		Expressions and queries over the output columns of a dynamic table.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"

#include "compiler/tree/expr.h"
#include "refresh/apply/formula.h"

#define ROWS_NAME "filtered"

struct DtFormula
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

DtFormula *
dt_formula_create(Expr *expr)
{
	DtFormula *formula = palloc(sizeof(DtFormula));
	List *vars = dt_expr_vars((Node *) expr);
	int ncolumns = 0;
	ListCell *cell;

	foreach(cell, vars)
		ncolumns = Max(ncolumns, lfirst_node(Var, cell)->varattno);
	formula->row = makeParamList(ncolumns);
	memset(formula->row->params, 0, ncolumns * sizeof(ParamExternData));
	expr = (Expr *) dt_expr_replace((Node *) expr, as_parameter, formula->row);

	formula->state = ExecInitExpr(expression_planner(expr), NULL);
	formula->context = CreateStandaloneExprContext();
	formula->context->ecxt_param_list_info = formula->row;
	return formula;
}

Datum
dt_formula_value(DtFormula *formula, Datum *values, bool *nulls, bool *isnull)
{
	for (int i = 0; i < formula->row->numParams; i++)
	{
		formula->row->params[i].value = values[i];
		formula->row->params[i].isnull = nulls[i];
	}
	ResetExprContext(formula->context);
	return ExecEvalExpr(formula->state, formula->context, isnull);
}

bool
dt_formula_is(DtFormula *formula, bool truth, Datum *values, bool *nulls)
{
	bool isnull;
	Datum value = dt_formula_value(formula, values, nulls, &isnull);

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
dt_formula_filter(Query *query, List *conditions)
{
	DtBuilder *builder = dt_builder_create(NULL);
	int rtindex = dt_builder_join_query(builder, copyObject(query), NIL);
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, query->targetList)
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			columns = lappend(columns, makeVarFromTargetEntry(rtindex, lfirst(cell)));
	return select_where(builder, columns, conditions);
}

DtBuilder *
dt_formula_filter_rows(DtRows *rows, QueryEnvironment *env, List *conditions)
{
	DtBuilder *builder = dt_builder_create(NULL);
	int rtindex = dt_builder_add_rows(builder, ROWS_NAME, rows->desc, rows->count);
	List *columns = NIL;

	dt_rows_name(env, ROWS_NAME, rows);
	for (int attnum = 1; attnum < rows->desc->natts; attnum++)
		columns = lappend(columns, dt_builder_var(rtindex, rows->desc, attnum));
	return select_where(builder, columns, conditions);
}
