/*
 * qualify.c
 *		Find the clauses that have no incremental rule.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "compiler/passes.h"

/* LIMIT ALL and OFFSET 0 leave out no row. */
static bool
limits_rows(Query *query)
{
	Const *count = (Const *) eval_const_expressions(NULL, query->limitCount);
	Const *offset = (Const *) eval_const_expressions(NULL, query->limitOffset);

	if (count != NULL && !(IsA(count, Const) && count->constisnull))
		return true;
	return offset != NULL &&
		   !(IsA(offset, Const) && (offset->constisnull || DatumGetInt64(offset->constvalue) == 0));
}

static const char *
check_query(Query *query)
{
	if (query->hasRecursive)
		return "WITH RECURSIVE";
	if (query->hasWindowFuncs)
		return "a window function";
	if (query->hasDistinctOn)
		return "DISTINCT ON";
	if (query->groupingSets != NIL)
		return "GROUPING SETS, ROLLUP or CUBE";
	if (limits_rows(query))
		return "LIMIT or OFFSET";
	if (query->rowMarks != NIL)
		return "FOR UPDATE or FOR SHARE";
	return NULL;
}

static const char *
check_set_operation(SetOperationStmt *operation)
{
	if (operation->op == SETOP_INTERSECT)
		return "INTERSECT";
	if (operation->op == SETOP_EXCEPT)
		return "EXCEPT";
	return !operation->all && operation->colTypes == NIL ? "UNION without columns" : NULL;
}

static const char *
check_node(Node *node)
{
	switch (nodeTag(node))
	{
		case T_Query:
			return check_query((Query *) node);
		case T_SetOperationStmt:
			return check_set_operation((SetOperationStmt *) node);
		case T_JoinExpr:
			return ((JoinExpr *) node)->jointype != JOIN_INNER ? "an outer join" : NULL;
		case T_SubLink:
			return "a subquery outside FROM";
		case T_GroupingFunc:
			return "GROUPING";
		case T_TableSampleClause:
			return "TABLESAMPLE";
		case T_Var:
			return ((Var *) node)->varattno < 0 ? "a system column" : NULL;
		default:
			return NULL;
	}
}

static bool
find_refusal(Node *node, const char **refusal)
{
	if (node == NULL)
		return false;
	*refusal = check_node(node);
	if (*refusal != NULL)
		return true;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_refusal, refusal, 0);
	return expression_tree_walker(node, find_refusal, refusal);
}

const char *
dt_qualify(Query *query)
{
	const char *refusal = NULL;

	find_refusal((Node *) query, &refusal);
	return refusal;
}
