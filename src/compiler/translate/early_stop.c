/*
 * early_stop.c
 *		Refuse a recursion that the query may not run to its end.
 *
 * PostgreSQL computes a recursion only as far as its rows are asked for, so a query can be valid
 * though its recursion is endless, or is for an outer row that a condition rejects.  A stage
 * would try to hold all of it.  The refusal has the query around it run as written.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"

#include "compat.h"
#include "compiler/translate/early_stop.h"

/* A bound on row_number() OVER () stops the executor as a LIMIT does. */
static bool
numbers_rows_as_they_come(Node *node, Query *query)
{
	if (node == NULL)
		return false;
	if (IsA(node, WindowFunc) && ((WindowFunc *) node)->winfnoid == F_ROW_NUMBER)
	{
		foreach_node(WindowClause, window, query->windowClause)
			if (window->winref == ((WindowFunc *) node)->winref)
				return window->partitionClause == NIL && window->orderClause == NIL;
	}
	return expression_tree_walker(node, numbers_rows_as_they_come, query);
}

void
dt_early_stop_check_query(DtScope *scope)
{
	Query *query = scope->query;

	if (query->hasAggs)
		return;
	if (query->limitCount != NULL && query->sortClause == NIL)
		dt_tree_refuse(scope->tree,
					   "a LIMIT without ORDER BY over WITH RECURSIVE",
					   "End the recursion by a condition, and add an ORDER BY.");
	else if (numbers_rows_as_they_come((Node *) query->targetList, query))
		dt_tree_refuse(scope->tree,
					   "row_number() without ORDER BY over WITH RECURSIVE",
					   "End the recursion by a condition, and give the window an ORDER BY.");
}

/* Is the answer known at the first row that matches? */
static bool
is_test(SubLink *sublink)
{
	return sublink != NULL &&
		   (sublink->subLinkType == EXISTS_SUBLINK || sublink->subLinkType == ANY_SUBLINK ||
			sublink->subLinkType == ALL_SUBLINK);
}

static bool
is_within_test(DtScope *scope)
{
	return is_test(scope->sublink) || (scope->parent != NULL && is_within_test(scope->parent));
}

static void
refuse_test(DtTree *tree)
{
	dt_tree_refuse(tree,
				   "an EXISTS, IN, ANY or ALL that may not read all of a WITH RECURSIVE",
				   "If the recursion ends by itself, count its matching rows instead.");
}

/* Where a table's rows are tested, the first one without a match has the recursion read whole. */
void
dt_early_stop_check_sublink(DtScope *scope)
{
	if (!is_test(scope->sublink))
		return;
	for (DtScope *level = scope; level != NULL; level = level->parent)
	{
		for (int index = -1; (index = bms_next_member(level->translated, index)) >= 0;)
			if (level->ops[index] != NULL && dt_op_tables(level->ops[index]) != NIL)
				return;
	}
	refuse_test(scope->tree);
}

static bool
has_condition(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, FromExpr) || IsA(node, JoinExpr))
	{
		Node *quals = IsA(node, FromExpr) ? ((FromExpr *) node)->quals : ((JoinExpr *) node)->quals;

		if (make_ands_implicit((Expr *) quals) != NIL)
			return true;
	}
	return expression_tree_walker(node, has_condition, NULL);
}

/*
 * Decorrelation computes a subquery for at least the outer rows that need it.  Are they exactly
 * those?  Not if they may yet be dropped by a LIMIT, a join, another subquery or a CASE.
 */
static bool
runs_for_each_row(DtScope *outer)
{
	Query *query = outer->query;
	FromExpr *from = query->jointree;

	if (outer->parent != NULL || query->limitCount != NULL || query->havingQual != NULL)
		return false;
	if (outer->sublink == NULL)
		return !has_condition((Node *) from, NULL);
	return tlist_member((Expr *) outer->sublink, query->targetList) != NULL &&
		   !checkExprHasSubLink((Node *) from) &&
		   (!has_condition((Node *) from, NULL) ||
			(list_length(from->fromlist) == 1 && IsA(linitial(from->fromlist), RangeTblRef)));
}

void
dt_early_stop_check_dependent(DtScope *reader, RangeTblEntry *reference, DtOp *rows)
{
	if (is_within_test(reader))
		refuse_test(reader->tree);

	/* A condition on outer values alone would be tested before the recursion is started. */
	if (reader->parent != NULL && dt_op_free_vars(rows) != NIL &&
		(reference->ctelevelsup > 0 || !runs_for_each_row(reader->parent) ||
		 contain_vars_of_level((Node *) reader->query->jointree, 1) ||
		 contain_vars_of_level(reader->query->havingQual, 1)))
		dt_tree_refuse(reader->tree,
					   "a correlated WITH RECURSIVE that may not be run for every outer row",
					   "Start one recursion from all the outer rows, and join its result.");
}
