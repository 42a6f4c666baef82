/*
 * formula.h
 *		Expressions and queries over the columns of a dynamic table, or of changes.
 *
 * A Var has varno 1 and the position of its column, as in binding/condition.h.
 */
#ifndef DT_APPLY_FORMULA_H
#define DT_APPLY_FORMULA_H

#include "refresh/rows/rows.h"

typedef struct DtFormula DtFormula;

/* It lasts as long as the current memory context. */
extern DtFormula *dt_formula_create(Expr *expr);

/* The value lasts until the next call. */
extern Datum dt_formula_value(DtFormula *formula, Datum *values, bool *nulls, bool *isnull);

/* NULL is neither true nor false. */
extern bool dt_formula_is(DtFormula *formula, bool truth, Datum *values, bool *nulls);

/* The rows of a query that meet all the conditions.  The builder has it as its first item. */
extern DtBuilder *dt_formula_filter(Query *query, List *conditions);

/* Likewise for changes, of which there must be some, without their weights. */
extern DtBuilder *dt_formula_filter_rows(DtRows *rows, QueryEnvironment *env, List *conditions);

#endif
