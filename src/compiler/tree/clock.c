/*
 * clock.c
 *		Find where an expression reads the clock, and put an instant there.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "compiler/tree/clock.h"
#include "compiler/tree/expr.h"

typedef struct TestReplacement
{
	Node *(*replace)(Node *test, void *arg);
	void *arg;
} TestReplacement;

static Oid
called_function(Node *node)
{
	return IsA(node, FuncExpr) ? ((FuncExpr *) node)->funcid : InvalidOid;
}

static bool
is_now(Oid function)
{
	return function == F_NOW || function == F_TRANSACTION_TIMESTAMP ||
		   function == F_STATEMENT_TIMESTAMP;
}

static bool
is_reading(Node *node)
{
	return IsA(node, SQLValueFunction) ? exprType(node) != NAMEOID : is_now(called_function(node));
}

/* With one argument, age() subtracts from CURRENT_DATE. */
static bool
is_age_today(Oid function)
{
	return function == F_AGE_TIMESTAMP || function == F_AGE_TIMESTAMPTZ;
}

bool
dt_clock_is_function(Oid function)
{
	return is_now(function) || is_age_today(function);
}

static bool
find_reading(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_reading, NULL, 0);
	return is_reading(node) || is_age_today(called_function(node)) ||
		   expression_tree_walker(node, find_reading, NULL);
}

bool
dt_clock_is_read(Node *node)
{
	return find_reading(node, NULL);
}

static Node *
replace_readings(Node *node, Expr *instant)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, replace_readings, instant, 0);
	if (is_reading(node))
		return coerce_to_target_type(NULL,
									 (Node *) copyObject(instant),
									 TIMESTAMPTZOID,
									 exprType(node),
									 exprTypmod(node),
									 COERCION_EXPLICIT,
									 COERCE_EXPLICIT_CAST,
									 -1);

	node = expression_tree_mutator(node, replace_readings, instant);
	if (is_age_today(called_function(node)))
	{
		FuncExpr *age = (FuncExpr *) node;
		Oid type = age->funcid == F_AGE_TIMESTAMP ? TIMESTAMPOID : TIMESTAMPTZOID;

		age->funcid = type == TIMESTAMPOID ? F_AGE_TIMESTAMP_TIMESTAMP :
											 F_AGE_TIMESTAMPTZ_TIMESTAMPTZ;
		age->args = lcons(dt_expr_cast(dt_expr_cast(copyObject(instant), DATEOID), type),
						  age->args);
	}
	return node;
}

Node *
dt_clock_replace(Node *node, Expr *instant)
{
	return replace_readings(node, instant);
}

Expr *
dt_clock_instant(TimestampTz instant)
{
	return (Expr *) makeConst(TIMESTAMPTZOID,
							  -1,
							  InvalidOid,
							  sizeof(TimestampTz),
							  TimestampTzGetDatum(instant),
							  false,
							  FLOAT8PASSBYVAL);
}

Node *
dt_clock_bind(Node *node, TimestampTz instant)
{
	return replace_readings(node, dt_clock_instant(instant));
}

/* As in "CASE day WHEN CURRENT_DATE", whose comparison means nothing outside the CASE. */
static bool
reads_case_value(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, CaseExpr) && ((CaseExpr *) node)->arg != NULL)
		return reads_case_value((Node *) ((CaseExpr *) node)->arg, NULL);
	if (IsA(node, ArrayCoerceExpr))
		return reads_case_value((Node *) ((ArrayCoerceExpr *) node)->arg, NULL);
	return IsA(node, CaseTestExpr) || expression_tree_walker(node, reads_case_value, NULL);
}

static bool
is_condition(Node *node)
{
	switch (nodeTag(node))
	{
		case T_OpExpr:
		case T_DistinctExpr:
		case T_ScalarArrayOpExpr:
		case T_RowCompareExpr:
		case T_NullTest:
		case T_BooleanTest:
		case T_BoolExpr:
		case T_FuncExpr:
		case T_CaseExpr:
		case T_CoalesceExpr:
		case T_CoerceViaIO:
			return exprType(node) == BOOLOID && !expression_returns_set(node) &&
				   !reads_case_value(node, NULL);
		default:
			return false;
	}
}

/* Does it read the clock other than within a condition? */
static bool
has_bare_reading(Node *node, void *unused)
{
	if (node == NULL || is_condition(node))
		return false;
	return is_reading(node) || is_age_today(called_function(node)) ||
		   expression_tree_walker(node, has_bare_reading, NULL);
}

bool
dt_clock_is_test(Node *node)
{
	return is_condition(node) && expression_tree_walker(node, has_bare_reading, NULL);
}

static Node *
replace_tests(Node *node, TestReplacement *replacement)
{
	if (node == NULL)
		return NULL;
	if (dt_clock_is_test(node))
		return replacement->replace(node, replacement->arg);
	return expression_tree_mutator(node, replace_tests, replacement);
}

Node *
dt_clock_replace_tests(Node *expr, Node *(*replace)(Node *test, void *arg), void *arg)
{
	return dt_clock_is_read(expr) ? replace_tests(expr, &(TestReplacement){replace, arg}) : expr;
}

static Node *
collect_test(Node *test, void *tests)
{
	*(List **) tests = list_append_unique(*(List **) tests, test);
	return test;
}

List *
dt_clock_tests(Node *expr)
{
	List *tests = NIL;

	(void) dt_clock_replace_tests(expr, collect_test, &tests);
	return tests;
}
