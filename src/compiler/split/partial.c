/*
 * partial.c
 *		Compute an aggregate from aggregates of parts of its rows.
 *
 * Floats are not among them.  Each partial sum would be rounded, so the result would depend on
 * how the rows are divided, which it does not on one server.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "compiler/split/partial.h"
#include "compiler/tree/expr.h"

/* With so many more digits, rounding a square root twice is as good as rounding it once. */
#define GUARD_DIGITS 100

#define EXACT(name)                                                                                \
	case F_##name##_INT2:                                                                          \
	case F_##name##_INT4:                                                                          \
	case F_##name##_INT8:                                                                          \
	case F_##name##_NUMERIC

typedef struct Splitting
{
	Aggref *original;
	Expr *value; /* its argument, if any */
	Expr *filter;
	DtPartialFunction column;
	void *arg;
} Splitting;

static Expr *
aggregate(Oid function, Expr *value, Expr *filter)
{
	Aggref *result = (Aggref *) dt_expr_aggregate(function, get_func_rettype(function), value);

	result->aggfilter = copyObject(filter);
	return (Expr *) result;
}

static Oid
sum_function(Oid type)
{
	switch (type)
	{
		case INT2OID:
			return F_SUM_INT2;
		case INT4OID:
			return F_SUM_INT4;
		case INT8OID:
			return F_SUM_INT8;
		case INTERVALOID:
			return F_SUM_INTERVAL;
		default:
			Assert(type == NUMERICOID);
			return F_SUM_NUMERIC;
	}
}

/* The sum of a partial aggregate: a numeric or an interval, and NULL if there are no parts. */
static Expr *
add_up(Splitting *splitting, Oid function, Expr *value)
{
	Expr *column = splitting->column(aggregate(function, value, splitting->original->aggfilter),
									 splitting->arg);

	return aggregate(sum_function(exprType((Node *) column)), column, splitting->filter);
}

static Expr *
total(Splitting *splitting, Expr *value)
{
	return add_up(splitting, sum_function(getBaseType(exprType((Node *) value))), value);
}

static Expr *
count(Splitting *splitting)
{
	return add_up(splitting, splitting->value != NULL ? F_COUNT_ANY : F_COUNT_, splitting->value);
}

static Expr *
call(Oid function, Expr *first, Expr *second)
{
	return dt_expr_builtin(function,
						   copyObject(second != NULL ? list_make2(first, second) :
													   list_make1(first)));
}

static Expr *
number(int value)
{
	return dt_expr_cast(dt_expr_integer(value), NUMERICOID);
}

/* The steps of PostgreSQL's own final function, which decide the scale. */
static Expr *
variance(Splitting *splitting, bool of_sample)
{
	Expr *value = dt_expr_cast(splitting->value, NUMERICOID);
	Expr *n = count(splitting);
	Expr *sum = total(splitting, splitting->value);
	Expr *squares = total(splitting, call(F_NUMERIC_MUL, value, value));
	Expr *numerator =
		call(F_NUMERIC_SUB, call(F_NUMERIC_MUL, n, squares), call(F_NUMERIC_MUL, sum, sum));
	Expr *freedom = of_sample ? call(F_NUMERIC_SUB, n, number(1)) : n;
	Expr *quotient = call(F_NUMERIC_DIV, numerator, call(F_NUMERIC_MUL, n, freedom));

	return dt_expr_when(call(F_NUMERIC_GT, freedom, number(0)),
						dt_expr_when(call(F_NUMERIC_LE, numerator, number(0)), number(0), quotient),
						NULL);
}

/* It has the scale of the variance, whereas sqrt() would choose one.  NaN has none. */
static Expr *
deviation(Splitting *splitting, bool of_sample)
{
	Expr *square = variance(splitting, of_sample);
	Expr *scale = dt_expr_coalesce(call(F_SCALE, square, NULL), dt_expr_integer(0));
	Expr *digits = call(F_INT4PL, call(F_INT4PL, scale, scale), dt_expr_integer(GUARD_DIGITS));

	return call(F_ROUND_NUMERIC_INT4,
				call(F_SQRT_NUMERIC, call(F_ROUND_NUMERIC_INT4, square, digits), NULL),
				scale);
}

/* f(f(a), f(b)) = f(a, b), and f(a, a) = f(a). */
static bool
is_idempotent(Aggref *aggregate)
{
	/* clang-format off */
	switch (aggregate->aggfnoid)
	{
		case F_BIT_AND_INT2: case F_BIT_AND_INT4: case F_BIT_AND_INT8:
		case F_BIT_OR_INT2: case F_BIT_OR_INT4: case F_BIT_OR_INT8:
			return true;
		default:
			return aggregate->aggkind == AGGKIND_NORMAL &&
				   OidIsValid(dt_expr_sort_operator(aggregate->aggfnoid));
	}
	/* clang-format on */
}

static Expr *
apply_twice(Splitting *splitting)
{
	Aggref *result = copyObject(splitting->original);

	linitial_node(TargetEntry, result->args)->expr = splitting->column((Expr *) splitting->original,
																	   splitting->arg);
	result->aggargtypes = list_make1_oid(result->aggtype);
	result->aggfilter = splitting->filter;
	return (Expr *) result;
}

Expr *
dt_partial_split(Aggref *aggregate, Expr *filter, DtPartialFunction column, void *arg)
{
	Expr *value = aggregate->args != NIL ? linitial_node(TargetEntry, aggregate->args)->expr : NULL;
	Splitting splitting = {aggregate, value, filter, column, arg};
	Expr *sum;

	/* clang-format off */
	switch (aggregate->aggfnoid)
	{
		case F_COUNT_: case F_COUNT_ANY:
			return dt_expr_coalesce(dt_expr_cast(count(&splitting), INT8OID), dt_expr_bigint(0));
		EXACT(SUM): case F_SUM_INTERVAL:
			return dt_expr_cast(total(&splitting, value), aggregate->aggtype);
		EXACT(AVG):
			sum = total(&splitting, value);
			return call(F_NUMERIC_DIV, sum, count(&splitting));
		case F_AVG_INTERVAL:
			sum = total(&splitting, value);
			return call(F_INTERVAL_DIV, sum, dt_expr_cast(count(&splitting), FLOAT8OID));
		EXACT(VAR_POP):
			return variance(&splitting, false);
		EXACT(VAR_SAMP): EXACT(VARIANCE):
			return variance(&splitting, true);
		EXACT(STDDEV_POP):
			return deviation(&splitting, false);
		EXACT(STDDEV_SAMP): EXACT(STDDEV):
			return deviation(&splitting, true);
		default:
			return is_idempotent(aggregate) ? apply_twice(&splitting) : NULL;
	}
	/* clang-format on */
}

bool
dt_partial_ignores_duplicates(Aggref *aggregate)
{
	return aggregate->aggdistinct != NIL || is_idempotent(aggregate);
}
