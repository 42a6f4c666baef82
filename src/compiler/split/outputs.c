/*
 * outputs.c
 *		Choose the columns of a fragment, and have the query read those.
 *
 * Rows of a part that agree in all that the coordinator reads of them pass the same conditions,
 * meet the same rows of other tables, and fall in the same groups.  So a shard can send one row
 * for them with their partial aggregates, whatever joins and conditions are still to come, unless
 * an outer join pads the part.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "compiler/split/outputs.h"
#include "compiler/split/partial.h"
#include "compiler/split/shippable.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/levels.h"

typedef struct Rewrite
{
	const DtSubjoin *part;
	Bitmapset *inner_joins; /* the outer joins within the part */
	Bitmapset *outer_joins; /* and those around it */
	List *keys;				/* the level's GROUP BY expressions */
	bool computes;
	bool aggregates;
	Index depth;
	List *columns;
	bool failed; /* the part cannot be aggregated */
} Rewrite;

static Expr *
add_column(Expr *value, void *arg)
{
	Rewrite *rewrite = arg;

	return (Expr *) dt_expr_var_like(rewrite->part->rtindex,
									 dt_expr_intern(&rewrite->columns, value),
									 value);
}

/* "exactly" is false where the query itself takes equal values for one. */
static Node *
fetch(Node *value, Rewrite *rewrite, bool exactly)
{
	Var *column;

	rewrite->failed |= rewrite->aggregates &&
					   !dt_shippable_key(value, rewrite->part->layout, exactly);
	if (!IsA(value, Var))
		return (Node *) add_column((Expr *) value, rewrite);

	column = copyObject((Var *) value);
	column->varlevelsup = 0;
	value = dt_remove_nulling_joins((Node *) copyObject(column), rewrite->outer_joins);
	column = (Var *) dt_remove_nulling_joins((Node *) column, rewrite->inner_joins);
	column->varno = rewrite->part->rtindex;
	column->varnosyn = rewrite->part->rtindex;
	column->varattno = column->varattnosyn = (AttrNumber) dt_expr_intern(&rewrite->columns,
																		 (Expr *) value);
	column->varlevelsup = rewrite->depth;
	return (Node *) column;
}

static bool
can_ship(Node *expr, const Rewrite *rewrite, bool may_fail)
{
	const DtSubjoin *part = rewrite->part;

	return dt_shippable(expr, part->layout, part->items) &&
		   ((may_fail && part->is_complete) || !dt_shippable_can_fail(expr));
}

/* Is it a column of the part, or an expression of such that is better computed there? */
static bool
can_fetch(Node *node, const Rewrite *rewrite, bool may_fail, bool exactly)
{
	if (IsA(node, Var))
		return ((Var *) node)->varlevelsup == rewrite->depth &&
			   bms_is_member(((Var *) node)->varno, rewrite->part->items);
	if (!rewrite->computes || rewrite->depth > 0 || IsA(node, List) || IsA(node, TargetEntry) ||
		!can_ship(node, rewrite, may_fail))
		return false;
	return dt_expr_var(node) == NULL && contain_var_clause(node) && !contain_agg_clause(node) &&
		   (OidIsValid(exprCollation(node)) || !type_is_collatable(exprType(node))) &&
		   (!rewrite->aggregates || dt_shippable_key(node, rewrite->part->layout, exactly));
}

/* For an expression over the rows of the join. */
static Node *
rewrite_rows(Node *node, Rewrite *rewrite)
{
	if (node == NULL)
		return NULL;
	CHECK_FOR_INTERRUPTS();
	if (IsA(node, Query))
	{
		rewrite->depth++;
		node = (Node *) query_tree_mutator((Query *) node, rewrite_rows, rewrite, 0);
		rewrite->depth--;
		return node;
	}
	if (can_fetch(node, rewrite, false, true))
		return fetch(node, rewrite, true);

	/* A subquery has one of this level's aggregates. */
	if (IsA(node, Aggref) && rewrite->depth > 0)
		rewrite->failed |= ((Aggref *) node)->agglevelsup == rewrite->depth;
	return expression_tree_mutator(node, rewrite_rows, rewrite);
}

/* A key is computed for every row that passes WHERE, so a complete part may fail on it. */
static Node *
rewrite_key(Node *key, Rewrite *rewrite)
{
	return can_fetch(key, rewrite, rewrite->aggregates, false) ? fetch(key, rewrite, false) :
																 rewrite_rows(key, rewrite);
}

static Node *
rewrite_aggregate(Aggref *original, Rewrite *rewrite)
{
	Aggref *partial = copyObject(original);
	Expr *filter = NULL;
	Expr *result = NULL;

	if (!can_ship((Node *) partial->aggfilter, rewrite, true))
	{
		filter = partial->aggfilter;
		partial->aggfilter = NULL;
	}
	if (original->aggdistinct == NIL && original->aggorder == NIL &&
		dt_shippable((Node *) partial, rewrite->part->layout, rewrite->part->items) &&
		can_ship((Node *) get_tlist_exprs(partial->args, true), rewrite, filter == NULL))
		result = dt_partial_split(partial,
								  (Expr *) rewrite_rows((Node *) filter, rewrite),
								  add_column,
								  rewrite);
	if (result != NULL)
		return (Node *) result;

	/* Its arguments become keys, which hides how many rows have each. */
	rewrite->failed |= !dt_partial_ignores_duplicates(original);
	if (original->aggfnoid == F_COUNT_ANY && original->aggfilter == NULL)
	{
		TargetEntry *argument = linitial(partial->args);

		argument->expr = (Expr *) rewrite_key((Node *) argument->expr, rewrite);
		return (Node *) partial;
	}
	return expression_tree_mutator((Node *) original, rewrite_rows, rewrite);
}

/* For an expression over the groups, in which each key must still be found as it is written. */
static Node *
rewrite_groups(Node *node, Rewrite *rewrite)
{
	if (node == NULL)
		return NULL;
	if (list_member(rewrite->keys, node))
		return rewrite_key(node, rewrite);
	if (IsA(node, Aggref) && ((Aggref *) node)->agglevelsup == 0 && rewrite->aggregates)
		return rewrite_aggregate((Aggref *) node, rewrite);
	if (IsA(node, Aggref) || IsA(node, Query) || IsA(node, Var))
		return rewrite_rows(node, rewrite);
	return expression_tree_mutator(node, rewrite_groups, rewrite);
}

/* DISTINCT is as good as GROUP BY, if nothing before it can see duplicates. */
static bool
is_plain_distinct(Query *query)
{
	return query->distinctClause != NIL && !query->hasDistinctOn && !dt_level_is_grouped(query) &&
		   !query->hasWindowFuncs && !query->hasTargetSRFs;
}

/* Changes the query, but none of the nodes that it had. */
static void
rewrite_level(Query *query, Rewrite *rewrite)
{
	List *group_exprs;
	ListCell *cell;

	*query = *copyObject(query);
	rewrite->inner_joins = dt_subjoin_joins(rewrite->part->from);
	rewrite->outer_joins = dt_subjoin_joins((Node *) query->jointree);
	rewrite->computes &= !rewrite->part->is_nullable;
	group_exprs = dt_group_expressions(query);
	if (dt_level_is_grouped(query) || is_plain_distinct(query))
	{
		/* A subquery reads the columns of a key, not the key. */
		rewrite->computes &= query->groupClause == NIL ||
							 !checkExprHasSubLink(
								 (Node *) list_make2(query->targetList, query->havingQual));
		rewrite->keys = is_plain_distinct(query) ? get_tlist_exprs(query->targetList, true) :
												   dt_level_keys(query);
		query->targetList = (List *) rewrite_groups((Node *) query->targetList, rewrite);
		query->havingQual = rewrite_groups(query->havingQual, rewrite);
		foreach(cell, group_exprs)
			lfirst(cell) = rewrite_key(lfirst(cell), rewrite);
	}
	query_tree_mutator(query, rewrite_rows, rewrite, QTW_DONT_COPY_QUERY);

	/* Only the number of rows matters. */
	if (rewrite->columns == NIL)
		rewrite->columns = list_make1(makeBoolConst(true, false));
}

List *
dt_outputs_project(Query *query, const DtSubjoin *part, bool computes)
{
	Rewrite rewrite = {part, .computes = computes};

	rewrite_level(query, &rewrite);
	return rewrite.columns;
}

List *
dt_outputs_aggregate(Query *query, const DtSubjoin *part)
{
	Rewrite rewrite = {part, .computes = true, .aggregates = true};
	Query attempt = *query;

	if (part->is_nullable || !(dt_level_is_grouped(query) || is_plain_distinct(query)))
		return NIL;
	rewrite_level(&attempt, &rewrite);
	if (rewrite.failed)
		return NIL;
	*query = attempt;
	return rewrite.columns;
}
