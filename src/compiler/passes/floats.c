/*
 * floats.c
 *		Have a query add up floats exactly.
 *
 * PostgreSQL rounds after each addition, so its result depends on the order of the
 * rows, and subtracting does not undo adding.  An exact sum has neither fault.  It is
 * put in the query itself, so that stages, recomputes and verify() agree to the bit.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "base/catalog.h"
#include "base/statement.h"
#include "capture/bypass.h"
#include "compat.h"
#include "compiler/passes/floats.h"
#include "compiler/tree/expr.h"

#define FLOATS(name)                                                                               \
	case F_##name##_FLOAT4:                                                                        \
	case F_##name##_FLOAT8

/* The internal aggregate that has the sums for a built-in one, or NULL. */
static const char *
exact_aggregate(Node *node)
{
	Aggref *aggregate = (Aggref *) node;

	/* With ORDER BY the query says how to round.  Pairs are kept as points, which do not sort. */
	if (!IsA(node, Aggref) || aggregate->aggorder != NIL ||
		(aggregate->aggdistinct != NIL && list_length(aggregate->args) > 1))
		return NULL;

	/* clang-format off */
	switch (aggregate->aggfnoid)
	{
		FLOATS(SUM): FLOATS(AVG):
			return "float_sum";
		FLOATS(VAR_POP): FLOATS(VAR_SAMP): FLOATS(VARIANCE):
		FLOATS(STDDEV_POP): FLOATS(STDDEV_SAMP): FLOATS(STDDEV):
			return "float_squares";
		case F_CORR: case F_COVAR_POP: case F_COVAR_SAMP: case F_REGR_AVGX: case F_REGR_AVGY:
		case F_REGR_COUNT: case F_REGR_INTERCEPT: case F_REGR_R2: case F_REGR_SLOPE:
		case F_REGR_SXX: case F_REGR_SXY: case F_REGR_SYY:
			return "float_products";
		default:
			return NULL;
	}
	/* clang-format on */
}

static bool
adds_floats(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, adds_floats, NULL, 0);
	return exact_aggregate(node) != NULL || expression_tree_walker(node, adds_floats, NULL);
}

/* The same rows, given to another aggregate.  Those of two variables take y first. */
static Expr *
aggregate_with(Aggref *original, Oid function, Oid type)
{
	Expr *first = linitial_node(TargetEntry, original->args)->expr;
	Expr *last = llast_node(TargetEntry, original->args)->expr;
	Expr *value = list_length(original->args) == 1 ?
					  dt_expr_cast(first, FLOAT8OID) :
					  dt_expr_builtin(F_POINT_FLOAT8_FLOAT8, list_make2(last, first));
	Aggref *aggregate = (Aggref *) dt_expr_aggregate(function, type, value);

	aggregate->aggfilter = original->aggfilter;
	aggregate->agglevelsup = original->agglevelsup;
	if (original->aggdistinct != NIL)
	{
		SortGroupClause *clause = dt_expr_default_clause(FLOAT8OID);

		clause->tleSortGroupRef = linitial_node(TargetEntry, aggregate->args)->ressortgroupref = 1;
		aggregate->aggdistinct = list_make1(clause);
	}
	return (Expr *) aggregate;
}

static Oid
final_function(Oid aggregate)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate));
	Oid function;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate);
	function = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggfinalfn;
	ReleaseSysCache(tuple);
	return function;
}

static Expr *
exact_result(Aggref *original, const char *name)
{
	Oid function = original->aggfnoid;
	Expr *sums;

	if (function == F_REGR_COUNT)
		return aggregate_with(original, F_COUNT_ANY, INT8OID);
	sums = aggregate_with(original, dt_catalog_function(DT_INTERNAL_SCHEMA, name), BYTEAOID);
	if (function == F_SUM_FLOAT4 || function == F_SUM_FLOAT8)
		return dt_expr_cast(dt_expr_call("float_total",
										 FLOAT8OID,
										 list_make2(sums,
													makeBoolConst(function == F_SUM_FLOAT4,
																  false))),
							original->aggtype);
	return dt_expr_builtin(final_function(function),
						   list_make1(
							   dt_expr_call("float_moments", FLOAT8ARRAYOID, list_make1(sums))));
}

static Node *
add_exactly(Node *node, void *unused)
{
	const char *name;

	if (node != NULL && IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, add_exactly, NULL, 0);
	node = expression_tree_mutator(node, add_exactly, NULL);
	name = node != NULL ? exact_aggregate(node) : NULL;
	return name != NULL ? (Node *) exact_result((Aggref *) node, name) : node;
}

/* Another server or extension can take over a built-in aggregate, but not one of ours. */
static bool
may_aggregate_itself(RangeTblEntry *rte)
{
	return rte->rtekind == RTE_RELATION &&
		   (rte->relkind == RELKIND_FOREIGN_TABLE ||
			(rte->relkind == RELKIND_RELATION && dt_bypass_kind(rte->relid) != NULL));
}

Query *
dt_floats_add_exactly(Query *query)
{
	if (!adds_floats((Node *) query, NULL))
		return query;

	foreach_node(RangeTblEntry, rte, dt_statement_range_tables((Node *) query))
		if (may_aggregate_itself(rte))
			return query;
	return (Query *) add_exactly((Node *) query, NULL);
}

Query *
dt_floats_add_exactly_anywhere(Query *query)
{
	return (Query *) add_exactly((Node *) query, NULL);
}
