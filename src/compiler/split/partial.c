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
	return dt_expr_builtin(function, copyObject(list_make2(first, second)));
}

/* The state that one server would keep for the sum of the values. */
static Expr *
exact_sum(Splitting *splitting, Expr *value)
{
	Expr *nvalues = dt_expr_cast(count(splitting), INT8OID);

	return dt_expr_call("tally_of", BYTEAOID, list_make2(nvalues, total(splitting, value)));
}

static Expr *
variance(Splitting *splitting, bool of_sample, bool takes_root)
{
	Expr *value = dt_expr_cast(splitting->value, NUMERICOID);
	Expr *values = exact_sum(splitting, splitting->value);
	Expr *squares = exact_sum(splitting, call(F_NUMERIC_MUL, value, value));

	return dt_expr_call("tally_variance",
						NUMERICOID,
						list_make4(values,
								   squares,
								   makeBoolConst(of_sample, false),
								   makeBoolConst(takes_root, false)));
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
			return variance(&splitting, false, false);
		EXACT(VAR_SAMP): EXACT(VARIANCE):
			return variance(&splitting, true, false);
		EXACT(STDDEV_POP):
			return variance(&splitting, false, true);
		EXACT(STDDEV_SAMP): EXACT(STDDEV):
			return variance(&splitting, true, true);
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
