/*
 * translate_sublink.c
 *		Turn a subquery within an expression into aggregates over its rows.
 *
 * EXISTS counts rows, IN counts matches, a scalar subquery takes its only value,
 * and ARRAY collects.  Each aggregate is a relation of exactly one row, which
 * decorrelation can join without losing or repeating an outer row.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/catalog.h"
#include "compat.h"
#include "compiler/queries/builder.h"
#include "compiler/translate/early_stop.h"
#include "compiler/translate/translator.h"
#include "compiler/tree/copy.h"

typedef struct Link
{
	DtScope *scope;
	DtTree *tree;
	DtClosure closure;
	DtOp *rows; /* the subquery; each use takes a copy */
	Node *test; /* its left sides read the closure, its right sides are Params */
} Link;

typedef Node *(*SideFunction)(Link *link, Node *side);

/* Returns the relation's number, for references to it. */
static int
add_relation(Link *link, DtOp *relation)
{
	DtSubquery *subquery = palloc0(sizeof(DtSubquery));

	subquery->relation = relation;
	subquery->parameters = link->closure.id;
	link->tree->subqueries = lappend(link->tree->subqueries, subquery);
	return list_length(link->tree->subqueries) - 1;
}

static Expr *
refer(Link *link, int relation, int column)
{
	DtSubquery *subquery = list_nth(link->tree->subqueries, relation);
	Var *value = dt_op_column(subquery->relation, column);
	SubPlan *reference = makeNode(SubPlan);

	reference->subLinkType = EXPR_SUBLINK;
	reference->plan_id = relation;
	reference->setParam = list_make1_int(column);
	reference->args = copyObject(link->closure.args);
	reference->firstColType = value->vartype;
	reference->firstColTypmod = value->vartypmod;
	reference->firstColCollation = value->varcollid;
	return (Expr *) reference;
}

static int
add_aggregates(Link *link, DtOp *rows, Node *condition, List *targets)
{
	DtOp *input = dt_op_project(link->tree, rows, NIL);
	DtOp *relation;

	input->quals = make_ands_implicit((Expr *) condition);
	relation = dt_grouping(link->tree, input, NIL, NIL, targets, NIL);
	relation->separate = true;
	return add_relation(link, relation);
}

static Expr *
more_rows_than(int count)
{
	return dt_expr_compare(Int8LessOperator, dt_expr_bigint(count), dt_expr_count(NULL));
}

/* Puts values in place of the Params that stand for the subquery's columns. */
static Node *
fill_in(Node *node, List *values)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_SUBLINK)
		return copyObject(list_nth(values, ((Param *) node)->paramid - 1));
	return expression_tree_mutator(node, fill_in, values);
}

/* Does a row of the subquery meet the condition, which is written like a test? */
static Expr *
some_row(Link *link, Node *condition)
{
	DtOp *rows = dt_copy(link->tree, link->rows);

	condition = fill_in(condition, dt_op_columns(rows, dt_op_width(rows)));
	return refer(link, add_aggregates(link, rows, condition, list_make1(more_rows_than(0))), 1);
}

/* A copy of a test with its left sides replaced. */
static Node *
map_left_sides(Link *link, Node *test, SideFunction replace)
{
	ListCell *cell;

	test = copyObject(test);
	if (test == NULL)
		return NULL;
	if (IsA(test, OpExpr))
		linitial(((OpExpr *) test)->args) = replace(link, linitial(((OpExpr *) test)->args));
	else if (IsA(test, RowCompareExpr))
		foreach(cell, ((RowCompareExpr *) test)->largs)
			lfirst(cell) = replace(link, lfirst(cell));
	else
		foreach(cell, castNode(BoolExpr, test)->args)
			lfirst(cell) = map_left_sides(link, lfirst(cell), replace);
	return test;
}

static Node *
side_as_value(Link *link, Node *side)
{
	return dt_translate_expr(link->scope, side);
}

static Node *
side_as_import(Link *link, Node *side)
{
	return dt_translate_import(&link->closure, side_as_value(link, side));
}

static Node *
side_as_parameter(Link *link, Node *side)
{
	return dt_translate_parameter(&link->closure, side_as_value(link, side));
}

/* The test's comparisons, if each is NULL exactly when one of its sides is; else NIL. */
static List *
plain_comparisons(Node *test)
{
	List *comparisons = IsA(test, BoolExpr) ? ((BoolExpr *) test)->args : list_make1(test);
	ListCell *cell;

	foreach(cell, comparisons)
		if (!dt_expr_is_comparison(lfirst(cell)))
			return NIL;
	return comparisons;
}

static Expr *
some_side_is_null(List *comparisons, int side)
{
	List *tests = NIL;

	foreach_node(OpExpr, comparison, comparisons)
		tests = lappend(tests, dt_expr_is_null(list_nth(comparison->args, side)));
	return list_length(tests) == 1 ? linitial(tests) : make_orclause(tests);
}

static Expr *
both(Expr *first, Expr *second)
{
	return make_andclause(list_make2(first, second));
}

/* Asking that of every pair of rows would be quadratic, so start from the NULLs. */
static Expr *
some_test_is_null(Link *link)
{
	List *comparisons = plain_comparisons(link->test);
	Expr *unknown = dt_expr_is_null((Expr *) link->test);
	Expr *by_left;
	Expr *by_right;

	if (comparisons == NIL)
		return some_row(link, (Node *) unknown);

	by_left = some_side_is_null(comparisons, 0);
	by_right = some_side_is_null(comparisons, 1);
	if (list_length(comparisons) == 1)
	{
		by_left = both((Expr *) dt_expr_substitute((Node *) by_left, link->closure.args),
					   some_row(link, NULL));
		by_right = some_row(link, (Node *) by_right);
	}
	else
	{
		by_left = some_row(link, (Node *) both(by_left, unknown));
		by_right = some_row(link, (Node *) both(by_right, unknown));
	}
	return make_orclause(list_make2(by_left, by_right));
}

static Expr *
translate_any(Link *link, bool null_is_false)
{
	Expr *found = some_row(link, link->test);
	Expr *unknown = (Expr *) makeBoolConst(false, true);

	if (null_is_false)
		return found;
	return make_orclause(list_make2(found, both(some_test_is_null(link), unknown)));
}

static bool
returns_one_row(Query *query)
{
	return query->hasAggs && query->groupClause == NIL && query->groupingSets == NIL &&
		   query->havingQual == NULL && query->limitCount == NULL && query->limitOffset == NULL &&
		   !query->hasTargetSRFs;
}

/* The columns of a subquery that may return at most one row. */
static List *
only_row(Link *link, Query *query)
{
	int width = count_nonjunk_tlist_entries(query->targetList);
	Oid any_value = dt_catalog_function(DT_INTERNAL_SCHEMA, "any_value");
	List *targets = NIL;
	List *values = NIL;
	int relation;

	if (returns_one_row(query))
	{
		link->rows->separate = true;
		relation = add_relation(link, link->rows);
		for (int column = 1; column <= width; column++)
			values = lappend(values, refer(link, relation, column));
		return values;
	}

	for (int column = 1; column <= width; column++)
	{
		Var *value = dt_op_column(link->rows, column);

		targets = lappend(targets, dt_expr_aggregate(any_value, value->vartype, (Expr *) value));
	}
	relation = add_aggregates(link, link->rows, NULL, lappend(targets, more_rows_than(1)));

	/* A second row is an error only where the value is used. */
	for (int column = 1; column <= width; column++)
	{
		Node *value = (Node *) refer(link, relation, column);
		Expr *checked = dt_expr_call("only_value",
									 exprType(value),
									 list_make2(value, refer(link, relation, width + 1)));

		exprSetCollation((Node *) checked, exprCollation(value));
		values = lappend(values, checked);
	}
	return values;
}

static Expr *
translate_array(Link *link, Oid type)
{
	Var *element = dt_op_column(link->rows, 1);
	Oid function = type == element->vartype ? F_ARRAY_AGG_ANYARRAY : F_ARRAY_AGG_ANYNONARRAY;
	Datum empty = PointerGetDatum(construct_empty_array(get_element_type(type)));
	Expr *array =
		dt_expr_coalesce(dt_expr_aggregate(function, type, (Expr *) element),
						 (Expr *) makeConst(type, -1, element->varcollid, -1, empty, false, false));

	return refer(link, add_aggregates(link, link->rows, NULL, list_make1(array)), 1);
}

/* A subquery that reads no table stays as it is, in a SELECT of its own. */
static Expr *
translate_function(Link *link, SubLink *original)
{
	SubLink *sublink = copyObject(original);
	DtBuilder *builder = dt_builder_create(NULL);
	List *args = NIL;
	ListCell *cell;

	sublink->testexpr = map_left_sides(link, sublink->testexpr, side_as_parameter);
	sublink->subselect = (Node *) dt_translate_parameterize(link->scope,
															&link->closure,
															(Query *) sublink->subselect);
	builder->query->hasSubLinks = true;
	dt_builder_output(builder, (Expr *) sublink);

	foreach(cell, link->closure.args)
		args = lappend(args, dt_translate_import(&link->closure, lfirst(cell)));
	return refer(link,
				 add_relation(link, dt_translate_function(link->tree, builder->query, args)),
				 1);
}

/* EXISTS (... LIMIT 1) is a habit that changes nothing. */
static Query *
without_idle_limit(Query *query)
{
	Const *count = dt_expr_constant(query->limitCount);

	if (count == NULL || DatumGetInt64(count->constvalue) < 1 || query->limitOffset != NULL)
		return query;
	query = memcpy(palloc(sizeof(Query)), query, sizeof(Query));
	query->limitCount = NULL;
	return query;
}

static DtOp *
translate_rows(DtScope *scope, DtClosure *closure, SubLink *sublink, Query *query)
{
	int earlier_recursions = scope->translator->nrecursions;
	SubLink *enclosing = scope->sublink;
	DtOp *rows;

	scope->sublink = sublink;
	rows = dt_translate_subquery(scope, closure, query);
	if (scope->translator->nrecursions > earlier_recursions)
		dt_early_stop_check_sublink(scope);
	scope->sublink = enclosing;
	return rows;
}

static Expr *
translate(Link *link, SubLink *sublink, bool null_is_false)
{
	Query *query = (Query *) sublink->subselect;

	if (dt_translate_is_function(query))
		return translate_function(link, sublink);
	if (sublink->subLinkType == EXISTS_SUBLINK)
		query = without_idle_limit(query);
	link->rows = translate_rows(link->scope, &link->closure, sublink, query);

	switch (sublink->subLinkType)
	{
		case EXISTS_SUBLINK:
			return some_row(link, NULL);
		case ANY_SUBLINK:
			link->test = map_left_sides(link, sublink->testexpr, side_as_import);
			return translate_any(link, null_is_false);
		case ALL_SUBLINK:
			link->test = negate_clause(map_left_sides(link, sublink->testexpr, side_as_import));
			return make_notclause(translate_any(link, false));
		case ROWCOMPARE_SUBLINK:
			return (Expr *) fill_in(map_left_sides(link, sublink->testexpr, side_as_value),
									only_row(link, query));
		case EXPR_SUBLINK:
			return linitial(only_row(link, query));
		case ARRAY_SUBLINK:
			return translate_array(link, exprType((Node *) sublink));
		default:
			elog(ERROR, "unrecognized sublink type: %d", (int) sublink->subLinkType);
			pg_unreachable();
	}
}

/* The clause by which the right side of "left = Param" is to be made distinct, or NULL. */
static SortGroupClause *
membership_clause(Node *test, Var *column)
{
	OpExpr *equality = (OpExpr *) test;
	TypeCacheEntry *type = lookup_type_cache(column->vartype, TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR);
	Node *left;
	Node *right;

	if (!dt_expr_is_equality(test, &left, &right) || !IsA(dt_expr_bare(right), Param) ||
		!OidIsValid(type->lt_opr) || get_typtype(column->vartype) == TYPTYPE_PSEUDO ||
		!equality_ops_are_compatible(equality->opno, type->eq_opr) ||
		equality->inputcollid != column->varcollid)
		return NULL;
	return dt_expr_default_clause(column->vartype);
}

bool
dt_translate_membership(DtScope *scope, Node *condition, DtOp *select)
{
	SubLink *sublink = (SubLink *) condition;
	Link link = {scope, scope->tree};
	List *clauses = NIL;
	List *tests;
	List *columns;
	Query *query;
	DtOp *rows;
	ListCell *cell;

	if (!IsA(condition, SubLink) || sublink->subLinkType != ANY_SUBLINK)
		return false;
	query = castNode(Query, sublink->subselect);
	if (dt_translate_is_function(query) || dt_translate_reads_outer_values(scope, query))
		return false;

	tests = make_ands_implicit((Expr *) sublink->testexpr);
	foreach(cell, tests)
	{
		TargetEntry *output = list_nth(query->targetList, foreach_current_index(cell));

		clauses = lappend(clauses,
						  membership_clause(lfirst(cell), makeVarFromTargetEntry(1, output)));
		if (llast(clauses) == NULL)
			return false;
	}

	rows = translate_rows(scope, NULL, sublink, query);
	columns = dt_op_columns(rows, list_length(clauses));
	rows = dt_grouping(scope->tree,
					   dt_op_project(scope->tree, rows, NIL),
					   columns,
					   clauses,
					   columns,
					   NIL);
	condition = fill_in(map_left_sides(&link, sublink->testexpr, side_as_value),
						dt_op_columns(rows, list_length(clauses)));
	select->inputs = lappend(select->inputs, rows);
	select->quals = list_concat(select->quals, make_ands_implicit((Expr *) condition));
	return true;
}

Node *
dt_translate_sublink(DtScope *scope, SubLink *sublink, bool null_is_false)
{
	Link link = {scope, scope->tree};
	ListCell *known;
	ListCell *known_value;
	Node *value;

	forboth(known, scope->sublinks, known_value, scope->sublink_values)
		if (equal(lfirst(known), sublink))
			return copyObject(lfirst(known_value));

	link.closure.id = dt_tree_new_id(scope->tree);
	value = (Node *) translate(&link, sublink, null_is_false);
	if (!null_is_false)
	{
		scope->sublinks = lappend(scope->sublinks, sublink);
		scope->sublink_values = lappend(scope->sublink_values, value);
	}
	return value;
}
