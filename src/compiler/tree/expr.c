/*
 * expr.c
 *		Make and examine the expressions of operators.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_oper.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "base/catalog.h"
#include "compat.h"
#include "compiler/tree/effort.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/markers.h"

typedef struct Replacement
{
	DtVarFunction replace;
	void *arg;
	bool in_marker;
} Replacement;

List *
dt_expr_vars(Node *expr)
{
	dt_effort_step();
	return pull_var_clause(expr, PVC_RECURSE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS);
}

Bitmapset *
dt_expr_ops(Node *expr)
{
	dt_effort_step();
	return pull_varnos(NULL, expr);
}

Bitmapset *
dt_expr_columns(Node *expr)
{
	List *vars = dt_expr_vars(expr);
	Bitmapset *columns = NULL;

	foreach_node(Var, var, vars)
		columns = bms_add_member(columns, var->varattno);
	return columns;
}

static bool
find_variable(Node *node, void *unused)
{
	return node != NULL &&
		   (IsA(node, Var) || IsA(node, Param) || IsA(node, CaseTestExpr) || IsA(node, SubLink) ||
			IsA(node, SubPlan) || IsA(node, Aggref) || IsA(node, WindowFunc) ||
			IsA(node, GroupingFunc) || expression_tree_walker(node, find_variable, NULL));
}

bool
dt_expr_has_variable(Node *expr)
{
	return find_variable(expr, NULL);
}

int
dt_expr_levels_up(Node *node)
{
	if (IsA(node, Var))
		return ((Var *) node)->varlevelsup;
	if (IsA(node, Aggref))
		return ((Aggref *) node)->agglevelsup;
	return IsA(node, GroupingFunc) ? (int) ((GroupingFunc *) node)->agglevelsup : -1;
}

bool
dt_expr_has_column(List *vars, Var *column)
{
	foreach_node(Var, var, vars)
		if (var->varno == column->varno && var->varattno == column->varattno)
			return true;
	return false;
}

Node *
dt_expr_bare(Node *expr)
{
	while (IsA(expr, RelabelType))
		expr = (Node *) ((RelabelType *) expr)->arg;
	return expr;
}

Var *
dt_expr_var(Node *expr)
{
	expr = dt_expr_bare(expr);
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

bool
dt_expr_is_comparison(Node *qual)
{
	return IsA(qual, OpExpr) && op_strict(((OpExpr *) qual)->opno) &&
		   dt_op_index_interpretation(((OpExpr *) qual)->opno) != NIL;
}

bool
dt_expr_is_builtin_among(Oid function, const char *const *names)
{
	const char *name = function < FirstNormalObjectId ? get_func_name(function) : "";

	for (; *names != NULL; names++)
		if (strcmp(name, *names) == 0)
			return true;
	return false;
}

static bool
is_collatable(Node *arg, void *unused)
{
	if (arg == NULL || IsA(arg, List) || IsA(arg, TargetEntry))
		return expression_tree_walker(arg, is_collatable, NULL);
	return !IsA(arg, SortGroupClause) && type_is_collatable(exprType(arg));
}

bool
dt_expr_lacks_collation(Node *node)
{
	return (IsA(node, Aggref) || IsA(node, DistinctExpr) || IsA(node, FuncExpr) ||
			IsA(node, MinMaxExpr) || IsA(node, NullIfExpr) || IsA(node, OpExpr) ||
			IsA(node, ScalarArrayOpExpr)) &&
		   !OidIsValid(exprInputCollation(node)) &&
		   expression_tree_walker(node, is_collatable, NULL);
}

/* Appends the arguments of nested COALESCEs, with NULL for any that is not a column. */
static List *
append_coalesced(List *columns, Node *value)
{
	check_stack_depth();
	value = dt_expr_bare(value);
	if (!IsA(value, CoalesceExpr))
		return lappend(columns,
					   IsA(value, Var) && ((Var *) value)->varlevelsup == 0 ? value : NULL);
	foreach_ptr(Node, arg, ((CoalesceExpr *) value)->args)
		columns = append_coalesced(columns, arg);
	return columns;
}

static bool
same_columns(List *first, List *second)
{
	ListCell *a;
	ListCell *b;

	forboth(a, first, b, second)
		if (lfirst(a) == NULL || lfirst(b) == NULL ||
			!dt_expr_has_column(list_make1(lfirst(a)), lfirst(b)))
			return false;
	return list_length(first) == list_length(second);
}

bool
dt_expr_merges(Node *merged, Node *equality)
{
	List *columns = append_coalesced(NIL, merged);
	Node *left;
	Node *right;

	if (list_length(columns) < 2 || !dt_expr_is_equality(equality, &left, &right) ||
		!op_strict(((OpExpr *) equality)->opno) || exprType(left) != exprType(right) ||
		bms_num_members(dt_expr_ops(left)) != 1 || bms_num_members(dt_expr_ops(right)) != 1 ||
		bms_equal(dt_expr_ops(left), dt_expr_ops(right)))
		return false;
	return same_columns(columns, append_coalesced(append_coalesced(NIL, left), right)) ||
		   same_columns(columns, append_coalesced(append_coalesced(NIL, right), left));
}

Node *
dt_expr_fold(Node *expr)
{
	List *folded = NIL;

	if (!dt_marker_exists(expr))
		return eval_const_expressions(NULL, expr);
	if (!IsA(expr, List))
		return copyObject(expr);
	foreach_ptr(Node, member, (List *) expr)
		folded = lappend(folded, dt_expr_fold(member));
	return (Node *) folded;
}

Const *
dt_expr_constant(Node *expr)
{
	Const *constant = (Const *) dt_expr_fold(expr);

	return constant != NULL && IsA(constant, Const) && !constant->constisnull ? constant : NULL;
}

static Node *
as_input(Node *value)
{
	if (dt_expr_has_variable(value) || contain_mutable_functions(value) ||
		dt_marker_kind(dt_expr_bare(value)) != DT_MARKER_NONE)
		return value;
	return (Node *) dt_marker_attempt((Expr *) value, 0);
}

static Node *
replace_vars(Node *node, Replacement *replacement)
{
	Replacement within = {replacement->replace, replacement->arg, true};

	if (node == NULL)
		return NULL;

	/* Substituting expressions for columns can grow a tree exponentially. */
	dt_effort_step();
	if (IsA(node, Var))
	{
		node = replacement->replace((Var *) node, replacement->arg);
		return replacement->in_marker && node != NULL ? as_input(node) : node;
	}
	if (dt_marker_kind(node) != DT_MARKER_NONE)
		replacement = &within;
	return expression_tree_mutator(node, replace_vars, replacement);
}

Node *
dt_expr_replace(Node *expr, DtVarFunction replace, void *arg)
{
	Replacement replacement = {replace, arg};

	return replace_vars(expr, &replacement);
}

static Node *
nth_value(Var *var, void *values)
{
	return copyObject(list_nth(values, var->varattno - 1));
}

Node *
dt_expr_substitute(Node *expr, List *values)
{
	return dt_expr_replace(expr, nth_value, values);
}

int
dt_expr_intern(List **list, Expr *value)
{
	ListCell *cell;

	dt_effort_step();
	foreach(cell, *list)
		if (equal(lfirst(cell), value))
			return foreach_current_index(cell) + 1;
	*list = lappend(*list, value);
	return list_length(*list);
}

Var *
dt_expr_var_like(int varno, int column, Expr *value)
{
	Node *node = (Node *) value;

	return makeVar(varno, column, exprType(node), exprTypmod(node), exprCollation(node), 0);
}

Expr *
dt_expr_null_like(Expr *value)
{
	Node *node = (Node *) value;

	return (Expr *) makeNullConst(exprType(node), exprTypmod(node), exprCollation(node));
}

Expr *
dt_expr_parameter(int number, Expr *value)
{
	Param *param = makeNode(Param);

	param->paramkind = PARAM_EXTERN;
	param->paramid = number;
	param->paramtype = exprType((Node *) value);
	param->paramtypmod = exprTypmod((Node *) value);
	param->paramcollid = exprCollation((Node *) value);
	param->location = -1;
	return (Expr *) param;
}

Expr *
dt_expr_integer(int32 value)
{
	Const *constant =
		makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(value), false, true);

	return (Expr *) constant;
}

Expr *
dt_expr_bigint(int64 value)
{
	return (Expr *) makeConst(INT8OID,
							  -1,
							  InvalidOid,
							  sizeof(int64),
							  Int64GetDatum(value),
							  false,
							  FLOAT8PASSBYVAL);
}

Expr *
dt_expr_text(const char *value)
{
	return (
		Expr *) makeConst(TEXTOID, -1, InvalidOid, -1, CStringGetTextDatum(value), false, false);
}

Expr *
dt_expr_cast(Expr *value, Oid type)
{
	return (Expr *) coerce_to_target_type(NULL,
										  (Node *) value,
										  exprType((Node *) value),
										  type,
										  -1,
										  COERCION_EXPLICIT,
										  COERCE_IMPLICIT_CAST,
										  -1);
}

Expr *
dt_expr_is_null(Expr *value)
{
	NullTest *test = makeNode(NullTest);

	/* Not argisrow: a row of NULLs is a value. */
	test->arg = value;
	test->nulltesttype = IS_NULL;
	test->location = -1;
	return (Expr *) test;
}

Expr *
dt_expr_truth_test(Expr *condition, BoolTestType type)
{
	BooleanTest *test = makeNode(BooleanTest);

	test->arg = condition;
	test->booltesttype = type;
	test->location = -1;
	return (Expr *) test;
}

Expr *
dt_expr_compare(Oid opno, Expr *left, Expr *right)
{
	Expr *call =
		make_opclause(opno, BOOLOID, false, left, right, InvalidOid, exprCollation((Node *) left));

	/* Or whoever first examines it would, and write to a plan that is read-only. */
	set_opfuncid((OpExpr *) call);
	return call;
}

Expr *
dt_expr_array(ArrayBuildState *values)
{
	Oid type = values->element_type;

	return (Expr *) makeConst(get_array_type(type),
							  -1,
							  get_typcollation(type),
							  -1,
							  makeArrayResult(values, CurrentMemoryContext),
							  false,
							  false);
}

Expr *
dt_expr_any(Oid opno, Oid collation, Expr *value, Expr *array)
{
	ScalarArrayOpExpr *any = makeNode(ScalarArrayOpExpr);

	any->opno = opno;
	any->opfuncid = get_opcode(opno);
	any->useOr = true;
	any->inputcollid = collation;
	any->args = list_make2(value, array);
	any->location = -1;
	return (Expr *) any;
}

Expr *
dt_expr_equal(Expr *left, Expr *right)
{
	return dt_expr_compare(lookup_type_cache(exprType((Node *) left), TYPECACHE_EQ_OPR)->eq_opr,
						   left,
						   right);
}

Expr *
dt_expr_when(Expr *condition, Expr *value, Expr *otherwise)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);

	when->expr = condition;
	when->result = value;
	when->location = -1;
	choice->casetype = exprType((Node *) value);
	choice->casecollid = exprCollation((Node *) value);
	choice->args = list_make1(when);
	choice->defresult = otherwise != NULL ? otherwise : dt_expr_null_like(value);
	choice->location = -1;
	return (Expr *) choice;
}

Expr *
dt_expr_coalesce(Expr *first, Expr *second)
{
	CoalesceExpr *coalesce = makeNode(CoalesceExpr);

	coalesce->coalescetype = exprType((Node *) first);
	coalesce->coalescecollid = exprCollation((Node *) first);
	coalesce->args = list_make2(first, second);
	coalesce->location = -1;
	return (Expr *) coalesce;
}

Expr *
dt_expr_min_max(MinMaxOp op, Expr *a, Expr *b)
{
	MinMaxExpr *extreme = makeNode(MinMaxExpr);

	extreme->minmaxtype = exprType((Node *) a);
	extreme->op = op;
	extreme->args = list_make2(a, b);
	extreme->location = -1;
	return (Expr *) extreme;
}

static Expr *
call(Oid function, Oid type, List *args)
{
	FuncExpr *result =
		makeFuncExpr(function, type, args, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);

	return (Expr *) result;
}

Expr *
dt_expr_builtin(Oid function, List *args)
{
	return call(function, get_func_rettype(function), args);
}

Expr *
dt_expr_call(const char *name, Oid type, List *args)
{
	return call(dt_catalog_function(DT_INTERNAL_SCHEMA, name), type, args);
}

Expr *
dt_expr_row_hash(List *args)
{
	return call(dt_catalog_function(DT_SCHEMA, "row_hash"), INT8OID, args);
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
		if (type_is_collatable(type))
			aggregate->aggcollid = aggregate->inputcollid = exprCollation((Node *) argument);
	}
	return (Expr *) aggregate;
}

Expr *
dt_expr_count(Expr *argument)
{
	return dt_expr_aggregate(argument != NULL ? F_COUNT_ANY : F_COUNT_, INT8OID, argument);
}

Oid
dt_expr_sort_operator(Oid aggregate)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate));
	Oid sortop;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate);
	sortop = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggsortop;
	ReleaseSysCache(tuple);
	return sortop;
}

Expr *
dt_expr_place(Oid function)
{
	WindowFunc *place = makeNode(WindowFunc);

	place->winfnoid = function;
	place->wintype = INT8OID;
	place->winref = 1;
	place->location = -1;
	return (Expr *) place;
}

SortGroupClause *
dt_expr_default_clause(Oid type)
{
	SortGroupClause *clause = makeNode(SortGroupClause);

	get_sort_group_operators(type,
							 true,
							 true,
							 false,
							 &clause->sortop,
							 &clause->eqop,
							 NULL,
							 &clause->hashable);
	return clause;
}

SortGroupClause *
dt_expr_reverse_clause(const SortGroupClause *clause)
{
	SortGroupClause *reverse = copyObjectImpl(clause);

	reverse->sortop = get_commutator(clause->sortop);
	reverse->nulls_first = !clause->nulls_first;
	dt_reverse_sort_direction(reverse);
	return reverse;
}

bool
dt_expr_is_default_order(const SortGroupClause *clause, Oid type, bool *descending)
{
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

	*descending = clause->sortop == entry->gt_opr;
	return OidIsValid(clause->sortop) && (*descending || clause->sortop == entry->lt_opr);
}
