/*
 * clock.c
 *		Find where an expression reads the clock, and put an instant there.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/catalog.h"
#include "compat.h"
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
is_watermark(Oid function)
{
	return function >= FirstNormalObjectId &&
		   function == dt_catalog_function(DT_SCHEMA, "watermark");
}

static bool
is_reading(Node *node)
{
	if (IsA(node, SQLValueFunction))
		return exprType(node) != NAMEOID;
	return is_now(called_function(node)) || is_watermark(called_function(node));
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
	return is_now(function) || is_age_today(function) || is_watermark(function);
}

typedef struct Sought
{
	bool now;
	bool watermark;
} Sought;

static bool
find_reading(Node *node, Sought *sought)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_reading, sought, 0);
	if (is_watermark(called_function(node)))
		return sought->watermark;
	return (sought->now && (is_reading(node) || is_age_today(called_function(node)))) ||
		   expression_tree_walker(node, find_reading, sought);
}

bool
dt_clock_is_read(Node *node)
{
	return find_reading(node, &(Sought){true, true});
}

bool
dt_clock_reads_now(Node *node)
{
	return find_reading(node, &(Sought){.now = true});
}

bool
dt_clock_reads_watermark(Node *node)
{
	return find_reading(node, &(Sought){.watermark = true});
}

Node *
dt_clock_replace(Node *node, DtClocks *clocks)
{
	Expr *shown;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, dt_clock_replace, clocks, 0);
	shown = is_watermark(called_function(node)) ? clocks->watermark : clocks->now;
	if (shown != NULL && is_reading(node))
		return coerce_to_target_type(NULL,
									 (Node *) copyObject(shown),
									 TIMESTAMPTZOID,
									 exprType(node),
									 exprTypmod(node),
									 COERCION_EXPLICIT,
									 COERCE_EXPLICIT_CAST,
									 -1);

	node = expression_tree_mutator(node, dt_clock_replace, clocks);
	if (shown != NULL && is_age_today(called_function(node)))
	{
		FuncExpr *age = (FuncExpr *) node;
		Oid type = age->funcid == F_AGE_TIMESTAMP ? TIMESTAMPOID : TIMESTAMPTZOID;

		age->funcid = type == TIMESTAMPOID ? F_AGE_TIMESTAMP_TIMESTAMP :
											 F_AGE_TIMESTAMPTZ_TIMESTAMPTZ;
		age->args = lcons(dt_expr_cast(dt_expr_cast(copyObject(shown), DATEOID), type), age->args);
	}
	return node;
}

static Expr *
time_constant(TimestampTz time)
{
	bool isnull = time == DT_NO_WATERMARK;

	return (Expr *) makeConst(TIMESTAMPTZOID,
							  -1,
							  InvalidOid,
							  sizeof(TimestampTz),
							  isnull ? (Datum) 0 : TimestampTzGetDatum(time),
							  isnull,
							  FLOAT8PASSBYVAL);
}

DtClocks *
dt_clock_constants(DtInstant instant)
{
	DtClocks *clocks = palloc(sizeof(DtClocks));

	*clocks = (DtClocks){time_constant(instant.now), time_constant(instant.watermark)};
	return clocks;
}

DtClocks *
dt_clock_parameters(int now, int watermark)
{
	DtClocks *clocks = dt_clock_constants(DT_ANY_INSTANT);

	clocks->now = dt_expr_parameter(now, clocks->now);
	clocks->watermark = dt_expr_parameter(watermark, clocks->watermark);
	return clocks;
}

Node *
dt_clock_bind(Node *node, DtInstant instant)
{
	return dt_clock_replace(node, dt_clock_constants(instant));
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

/*
 * Values that move in steps.
 *
 * A refresh computes each step at both of its instants, and compares.  So what counts as one
 * decides only the cost, never the rows.  The query might skip it, as in a CASE, so it is made
 * only of what does not fail on one day and succeed on another.
 */

bool
dt_clock_is_arithmetic(const OpExpr *operation)
{
	TYPCATEGORY category = TypeCategory(operation->opresulttype);

	return operation->opno < FirstNormalObjectId &&
		   (category == TYPCATEGORY_DATETIME || category == TYPCATEGORY_TIMESPAN);
}

static bool
calls_builtin(Node *node, const char *name)
{
	Oid function = called_function(node);

	return OidIsValid(function) && function < FirstNormalObjectId &&
		   strcmp(get_func_name(function), name) == 0;
}

/* NULL unless the argument is a constant. */
static Const *
constant_argument(Node *call, int index)
{
	return dt_expr_constant(list_nth(castNode(FuncExpr, call)->args, index));
}

static char *
lower_case(const Const *constant)
{
	char *string = TextDatumGetCString(constant->constvalue);

	return asc_tolower(string, strlen(string));
}

static bool
is_coarse_field(const Const *name)
{
	char *lower = name != NULL ? lower_case(name) : "";
	int field;

	if (DecodeUnits(0, lower, &field) != UNITS && DecodeSpecial(0, lower, &field) != UNITS)
		return false;
	return field != DTK_SECOND && field != DTK_MILLISEC && field != DTK_MICROSEC &&
		   field != DTK_JULIAN;
}

static bool
is_coarse_format(const Const *format)
{
	static const char *const seconds[] = {"ss", "ms", "us", "ff"};

	for (int i = 0; format != NULL && i < lengthof(seconds); i++)
		if (strstr(lower_case(format), seconds[i]) != NULL)
			return false;
	return format != NULL;
}

static bool
is_coarse_stride(const Const *stride)
{
	Interval *interval = stride != NULL ? DatumGetIntervalP(stride->constvalue) : NULL;

	return interval != NULL && (interval->day > 0 || interval->time >= USECS_PER_MINUTE);
}

/* Does the call keep nothing finer than minutes? */
static bool
rounds(Node *node)
{
	if (calls_builtin(node, "date_trunc") || calls_builtin(node, "date_part") ||
		calls_builtin(node, "extract"))
		return is_coarse_field(constant_argument(node, 0));
	if (calls_builtin(node, "date_bin"))
		return is_coarse_stride(constant_argument(node, 0));
	return calls_builtin(node, "to_char") && is_coarse_format(constant_argument(node, 1));
}

static bool
converts(Node *node)
{
	return calls_builtin(node, "date") || calls_builtin(node, "time") ||
		   calls_builtin(node, "timestamp") || calls_builtin(node, "timestamptz") ||
		   calls_builtin(node, "timezone");
}

/* Is it more than the clock and constants, shifted, converted and rounded? */
static bool
needs_more_than_clock(Node *node, void *unused)
{
	if (is_reading(node))
		return false;
	if (!dt_clock_is_read(node))
		return dt_expr_has_variable(node) || contain_mutable_functions(node) ||
			   expression_returns_set(node);
	if (IsA(node, OpExpr) ? !dt_clock_is_arithmetic((OpExpr *) node) :
							!(converts(node) || rounds(node)))
		return true;
	return expression_tree_walker(node, needs_more_than_clock, NULL);
}

static bool
is_step(Node *node)
{
	return (IsA(node, FuncExpr) || IsA(node, OpExpr) || IsA(node, SQLValueFunction)) &&
		   dt_clock_is_read(node) && !needs_more_than_clock(node, NULL) &&
		   (exprType(node) == DATEOID || rounds(node));
}

static Node *
current_date(void)
{
	SQLValueFunction *today = makeNode(SQLValueFunction);

	today->op = SVFOP_CURRENT_DATE;
	today->type = DATEOID;
	today->typmod = today->location = -1;
	return (Node *) today;
}

/*
 * The calls that one stands for, if a COALESCE chooses its argument: coalesce(closed, now())::date
 * is either closed::date or now()::date.  Otherwise just the node.
 */
static List *
alternatives(Node *node)
{
	List *found = NIL;
	ListCell *cell;

	check_stack_depth();
	if (IsA(node, CoalesceExpr))
		return ((CoalesceExpr *) node)->args;
	foreach(cell, converts(node) || rounds(node) ? ((FuncExpr *) node)->args : NIL)
	{
		List *choices = dt_clock_is_read(lfirst(cell)) ? alternatives(lfirst(cell)) : NIL;

		if (list_length(choices) < 2)
			continue;
		foreach_ptr(Node, choice, choices)
		{
			FuncExpr *call = (FuncExpr *) copyObject(node);

			lfirst(list_nth_cell(call->args, foreach_current_index(cell))) = choice;
			found = lappend(found, call);
		}
		return found;
	}
	return list_make1(node);
}

static bool
collect_values(Node *node, List **values)
{
	List *calls;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, collect_values, values, 0);
	if (is_reading(node) || is_step(node))
	{
		*values = list_append_unique(*values, node);
		return false;
	}
	if (is_age_today(called_function(node)))
		*values = list_append_unique(*values, current_date());
	if (IsA(node, FuncExpr) && list_length(calls = alternatives(node)) > 1)
		return collect_values((Node *) calls, values);
	return expression_tree_walker(node, collect_values, values);
}

List *
dt_clock_values(Node *node)
{
	List *values = NIL;

	(void) collect_values(node, &values);
	return values;
}

Node *
dt_clock_find_continuous(List *values)
{
	foreach_ptr(Node, value, values)
		if (!is_step(value))
			return value;
	return NULL;
}
