/*
 * fallible.c
 *		Tell which expressions can raise an error for the values of a row.
 *
 * Whatever is not known to be safe can.  To take a safe one for fallible costs only time.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "compiler/errors/fallible.h"
#include "compiler/passes/inspect.h"
#include "compiler/tree/clock.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/markers.h"

/* clang-format off */

/* Built-in functions that take any value, though they are not leakproof. */
static const char *const total_functions[] = {
	"btrim", "concat", "concat_ws", "initcap", "left", "lower", "ltrim", "md5", "replace", "right",
	"rtrim", "starts_with", "strpos", "text", "textcat", "upper",
	"jsonb_array_element", "jsonb_array_element_text", "jsonb_contained", "jsonb_contains",
	"jsonb_exists", "jsonb_extract_path", "jsonb_extract_path_text", "jsonb_object_field",
	"jsonb_object_field_text", "jsonb_typeof",
	"arraycontained", "arraycontains", "arrayoverlap", "cardinality", "elem_contained_by_range",
	"range_contains", "range_contains_elem", "range_overlaps", "unnest", NULL};

/* Those that do for a constant first argument. */
static const char *const buckets[] = {"date_bin", "date_trunc", NULL};

/*
 * Those that do for a constant amount, short of the ends of the calendar.
 * The rules for buckets, ranges and the clock must be able to see them.
 */
static const char *const shifts[] = {
	"date_mi_interval", "date_mii", "date_pl_interval", "date_pli", "timestamp_mi_interval",
	"timestamp_pl_interval", "timestamptz_mi_interval", "timestamptz_pl_interval", NULL};

/* clang-format on */

typedef struct Walk
{
	List *keys;
	bool in_branch;
	Node *(*replace)(Node *input, void *arg);
	void *arg;
} Walk;

bool
dt_fallible_is_input(Node *node, List *keys)
{
	DtMarker marker = dt_marker_kind(node);

	return IsA(node, Var) || IsA(node, Param) || IsA(node, Aggref) || IsA(node, WindowFunc) ||
		   IsA(node, GroupingFunc) || IsA(node, SubLink) ||
		   (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcretset) ||
		   (IsA(node, OpExpr) && ((OpExpr *) node)->opretset) || marker == DT_MARKER_ATTEMPT ||
		   marker == DT_MARKER_ERROR || (!IsA(node, Const) && list_member(keys, node));
}

static Node *
replace_inputs(Node *node, Walk *walk)
{
	if (node != NULL && dt_fallible_is_input(node, walk->keys))
		return walk->replace(node, walk->arg);
	return expression_tree_mutator(node, replace_inputs, walk);
}

Node *
dt_fallible_replace_inputs(Node *expr, List *keys, Node *(*replace)(Node *input, void *arg),
						   void *arg)
{
	return replace_inputs(expr, &(Walk){keys, .replace = replace, .arg = arg});
}

static Node *
collect_input(Node *input, void *inputs)
{
	*(List **) inputs = list_append_unique(*(List **) inputs, input);
	return input;
}

List *
dt_fallible_inputs(Node *expr, List *keys)
{
	List *inputs = NIL;

	(void) dt_fallible_replace_inputs(expr, keys, collect_input, &inputs);
	return inputs;
}

static bool
reads_row(Node *node, void *unused)
{
	return node != NULL && (dt_fallible_is_input(node, NIL) || IsA(node, CaseTestExpr) ||
							expression_tree_walker(node, reads_row, NULL));
}

static bool
is_positive_integer(Node *value)
{
	Const *constant = (Const *) value;

	return IsA(value, Const) && constant->consttype == INT4OID && !constant->constisnull &&
		   DatumGetInt32(constant->constvalue) > 0;
}

/* As in now() - ts < '1 day'.  It can fail, but a marker would hide it from the clock's rules. */
static bool
combines_with_clock(List *args)
{
	foreach_ptr(Node, arg, args)
		if (!reads_row(arg, NULL) && dt_clock_is_read(arg))
			return true;
	return false;
}

static bool
is_total(Oid function, List *args)
{
	if (get_func_leakproof(function))
		return true;
	switch (function)
	{
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
		case F_NUMERIC_INT2:
		case F_NUMERIC_INT4:
		case F_NUMERIC_INT8:
			return true;
		case F_INT4DIV:
		case F_INT4MOD:
		case F_INT84DIV:
			return is_positive_integer(lsecond(args));
		case F_TIMESTAMP_MI:
		case F_TIMESTAMPTZ_MI:
			return combines_with_clock(args);
		default:
			if (dt_expr_is_builtin_among(function, buckets))
				return !reads_row(linitial(args), NULL);
			if (dt_expr_is_builtin_among(function, shifts))
				return !reads_row(lsecond(args), NULL) || combines_with_clock(args);
			return dt_expr_is_builtin_among(function, total_functions);
	}
}

static bool
is_total_operator(Oid opno, List *args)
{
	return (opno < FirstNormalObjectId && dt_op_index_interpretation(opno) != NIL) ||
		   is_total(get_opcode(opno), args);
}

/* Does the node itself raise no error, whatever its arguments give? */
static bool
is_safe(Node *node)
{
	switch (nodeTag(node))
	{
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CaseWhen:
		case T_CoalesceExpr:
		case T_CollateExpr:
		case T_Const:
		case T_FieldSelect:
		case T_List:
		case T_MinMaxExpr:
		case T_NamedArgExpr:
		case T_NullTest:
		case T_RelabelType:
		case T_RowCompareExpr:
		case T_RowExpr:
		case T_SQLValueFunction:
		case T_SubscriptingRef:
			return true;
		case T_ArrayExpr:
			return !((ArrayExpr *) node)->multidims;
		case T_CoerceViaIO:
			return ((CoerceViaIO *) node)->resulttype == TEXTOID ||
				   ((CoerceViaIO *) node)->resulttype == VARCHAROID;
		case T_DistinctExpr:
		case T_NullIfExpr:
		case T_OpExpr:
			return is_total_operator(((OpExpr *) node)->opno, ((OpExpr *) node)->args);
		case T_ScalarArrayOpExpr:
			return is_total_operator(((ScalarArrayOpExpr *) node)->opno,
									 ((ScalarArrayOpExpr *) node)->args);
		case T_FuncExpr:
			return is_total(((FuncExpr *) node)->funcid, ((FuncExpr *) node)->args);
		default:
			return false;
	}
}

static bool
is_users_function(Oid function, void *unused)
{
	return function >= FirstNormalObjectId && !dt_clock_is_function(function);
}

static bool
calls_users_function(Node *node, void *unused)
{
	return node != NULL && (check_functions_in_node(node, is_users_function, NULL) ||
							expression_tree_walker(node, calls_users_function, NULL));
}

static bool
can_fail(Node *node, Walk *walk)
{
	Walk within = *walk;

	if (node == NULL || dt_fallible_is_input(node, walk->keys))
		return false;

	/* As in CASE WHEN amount < 0 THEN complain() END, where the row decides whether it is run. */
	if (!reads_row(node, NULL))
		return walk->in_branch && calls_users_function(node, NULL);
	within.in_branch |= IsA(node, CaseExpr) || IsA(node, CoalesceExpr);
	return !is_safe(node) || expression_tree_walker(node, can_fail, &within);
}

bool
dt_fallible(Node *expr, List *keys)
{
	return can_fail(expr, &(Walk){keys});
}

static bool
can_fail_within(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, can_fail_within, NULL, 0);
	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcretset && !is_safe(node))
		return true;
	if (IsA(node, List) || IsA(node, TargetEntry) || IsA(node, FromExpr) || IsA(node, JoinExpr) ||
		IsA(node, RangeTblRef) || IsA(node, RangeTblFunction) || IsA(node, CommonTableExpr) ||
		IsA(node, SetOperationStmt) || IsA(node, SortGroupClause) ||
		dt_fallible_is_input(node, NIL) || !dt_fallible(node, NIL))
		return expression_tree_walker(node, can_fail_within, NULL);
	return true;
}

bool
dt_fallible_within(Node *tree)
{
	return can_fail_within(tree, NULL);
}

Expr *
dt_fallible_after(List *operands, Expr *value)
{
	Expr *result = value;

	/* The planner does not know that such a count is never negative. */
	foreach_ptr(Expr, operand, operands)
	{
		Expr *count = dt_expr_builtin(F_NUM_NULLS, list_make1(operand));

		result = dt_expr_when(dt_expr_compare(Int4LessOperator, dt_expr_integer(-1), count),
							  result,
							  NULL);
	}
	return result;
}

static bool
is_repeatable(Node *node)
{
	return !contain_mutable_functions(node) || dt_inspect_obstacle(node) == NULL;
}

static bool
collect_parts(Node *node, List **parts)
{
	Expr *part;

	if (node == NULL || IsA(node, List))
		return expression_tree_walker(node, collect_parts, parts);
	part = dt_fallible_repeatable_part((Expr *) node);
	if (dt_fallible((Node *) part, NIL))
		*parts = lappend(*parts, part);
	return false;
}

static Node *
keep_repeatable(Node *node, void *unused)
{
	List *parts = NIL;

	if (node == NULL || IsA(node, List) || IsA(node, CaseWhen))
		return expression_tree_mutator(node, keep_repeatable, NULL);
	if (is_repeatable(node))
		return node;
	if (IsA(node, CaseExpr))
		return expression_tree_mutator(node, keep_repeatable, NULL);

	/* Of these, only the first argument is sure to be computed. */
	if (IsA(node, CoalesceExpr))
		collect_parts(linitial(((CoalesceExpr *) node)->args), &parts);
	else if (IsA(node, BoolExpr))
		collect_parts(linitial(((BoolExpr *) node)->args), &parts);
	else if (!dt_fallible_is_input(node, NIL))
		expression_tree_walker(node, collect_parts, &parts);
	return (Node *) dt_fallible_after(parts, dt_expr_null_like((Expr *) node));
}

Expr *
dt_fallible_repeatable_part(Expr *expr)
{
	return (Expr *) keep_repeatable((Node *) expr, NULL);
}
