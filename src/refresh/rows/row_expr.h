/*
 * row_expr.h
 *		Expressions and queries over the columns of a dynamic table, or of changes.
 *
 * A Var has varno 1 and the position of its column, as in binding/condition.h.
 */
#ifndef DT_ROWS_ROW_EXPR_H
#define DT_ROWS_ROW_EXPR_H

#include "refresh/rows/rows.h"

typedef struct DtRowExpr DtRowExpr;

/* Leaves the expression alone.  The result lasts as long as the current memory context. */
extern DtRowExpr *dt_row_expr_prepare(Expr *expr);

/* The value lasts until the next call. */
extern Datum dt_row_expr_evaluate(DtRowExpr *prepared, Datum *values, bool *nulls, bool *isnull);

/* NULL is neither true nor false. */
extern bool dt_row_expr_is(DtRowExpr *prepared, bool truth, Datum *values, bool *nulls);

/* The rows of a query that meet all the conditions.  The builder's first item is a copy of it. */
extern DtBuilder *dt_select_from_query(Query *query, List *conditions);

/* Likewise for changes, of which there must be some, without their weights. */
extern DtBuilder *dt_select_from_rows(DtRows *rows, QueryEnvironment *env, List *conditions);

#endif
