/*
 * leaves.c
 *		Have a fragment read the shard's tables as the coordinator's engine would.
 *
 * A fragment reads each table through a subquery, which casts its columns to the types that the
 * coordinator declares.  Only the shard knows what they really are.  postgres_fdw would print
 * each value in UTC, and read that text in the coordinator's time zone.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "pgtime.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "compiler/tree/expr.h"
#include "fragment/leaves.h"

static bool
has_time_zone(Oid type)
{
	type = getBaseType(type);
	if (type_is_array(type))
		return has_time_zone(get_element_type(type));
	return type == TIMESTAMPTZOID || type == TIMETZOID || type == TSTZRANGEOID ||
		   type == TSTZMULTIRANGEOID;
}

/* Types */

/* NULL unless the expression is a column within casts. */
static Var *
cast_column(Node *expr)
{
	if (IsA(expr, RelabelType))
		return cast_column((Node *) ((RelabelType *) expr)->arg);
	if (IsA(expr, CoerceViaIO))
		return cast_column((Node *) ((CoerceViaIO *) expr)->arg);
	if (IsA(expr, ArrayCoerceExpr))
		return cast_column((Node *) ((ArrayCoerceExpr *) expr)->arg);
	if (IsA(expr, FuncExpr) && ((FuncExpr *) expr)->funcformat != COERCE_EXPLICIT_CALL &&
		((FuncExpr *) expr)->funcformat != COERCE_SQL_SYNTAX)
		return cast_column(linitial(((FuncExpr *) expr)->args));
	return IsA(expr, Var) ? (Var *) expr : NULL;
}

/* Most casts differ from the text: true is printed as t, and char(n) with its padding. */
static bool
casts_as_text_would(Oid from, Oid to)
{
	return IsBinaryCoercible(from, to) ||
		   ((from == INT2OID || from == INT4OID || from == INT8OID) &&
			TypeCategory(to) == TYPCATEGORY_NUMERIC);
}

static void
convert_through_text(TargetEntry *output)
{
	Node *cast = (Node *) output->expr;
	Var *column = cast_column(cast);
	CoerceViaIO *conversion;

	if (column == NULL || casts_as_text_would(getBaseType(column->vartype), exprType(cast)))
		return;
	if (has_time_zone(column->vartype) || has_time_zone(exprType(cast)))
		ereport(ERROR,
				errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" is declared as %s, but is %s on the shard",
					   output->resname,
					   format_type_be(exprType(cast)),
					   format_type_be(column->vartype)));
	conversion = makeNode(CoerceViaIO);
	conversion->arg = (Expr *) column;
	conversion->resulttype = exprType(cast);
	conversion->resultcollid = exprCollation(cast);
	conversion->coerceformat = COERCE_EXPLICIT_CAST;
	conversion->location = -1;
	output->expr = (Expr *) coerce_to_target_type(NULL,
												  (Node *) conversion,
												  exprType(cast),
												  exprType(cast),
												  exprTypmod(cast),
												  COERCION_EXPLICIT,
												  COERCE_EXPLICIT_CAST,
												  -1);
}

/* Collations */

/* A coordinator ships nothing that has such a collation there. */
static void
check_deterministic(Oid collation)
{
	if (OidIsValid(collation) && !get_collation_isdeterministic(collation))
		ereport(ERROR,
				errcode(ERRCODE_COLLATION_MISMATCH),
				errmsg("a column has the nondeterministic collation \"%s\" only on the shard",
					   get_collation_name(collation)));
}

/*
 * Columns can have collations that conflict only on the shard.  The coordinator has shipped such
 * a call because any deterministic collation will do for it.
 */
static bool
adapt_collations(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, TargetEntry) && ((TargetEntry *) node)->ressortgroupref != 0)
		check_deterministic(exprCollation((Node *) ((TargetEntry *) node)->expr));
	if (dt_expr_lacks_collation(node))
		exprSetInputCollation(node, DEFAULT_COLLATION_OID);
	check_deterministic(exprInputCollation(node));
	return expression_tree_walker(node, adapt_collations, NULL);
}

/* The time zone */

static bool
is_call(Node *node)
{
	return IsA(node, FuncExpr) || IsA(node, OpExpr) || IsA(node, DistinctExpr) ||
		   IsA(node, NullIfExpr) || IsA(node, ScalarArrayOpExpr) || IsA(node, CoerceViaIO) ||
		   IsA(node, ArrayCoerceExpr) || IsA(node, RowCompareExpr);
}

static bool
has_value_with_time_zone(Node *node, void *unused)
{
	if (node == NULL || IsA(node, Query))
		return false;
	return ((is_call(node) || IsA(node, Var) || IsA(node, Const)) &&
			has_time_zone(exprType(node))) ||
		   expression_tree_walker(node, has_value_with_time_zone, NULL);
}

static bool
may_read_time_zone(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, may_read_time_zone, NULL, 0);
	if (is_call(node))
		return contain_mutable_functions(node) && has_value_with_time_zone(node, NULL);
	return expression_tree_walker(node, may_read_time_zone, NULL);
}

/* A view or a policy must be computed in UTC, and the rest of the fragment in its own zone. */
static void
check_time_zone(Query *leaf)
{
	long offset;

	if (pg_get_timezone_offset(session_timezone, &offset) && offset == 0)
		return;
	if (may_read_time_zone((Node *) QueryRewrite(copyObject(leaf)), NULL))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("both the query and a view or policy on the shard depend on the time zone"));
}

void
dt_leaves_adapt(Query *query)
{
	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		if (rte->rtekind != RTE_SUBQUERY)
			continue;
		foreach_node(TargetEntry, output, rte->subquery->targetList)
			convert_through_text(output);
		check_time_zone(rte->subquery);
	}
	(void) query_tree_walker(query, adapt_collations, NULL, QTW_IGNORE_RANGE_TABLE);
}
