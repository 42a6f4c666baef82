/*
 * translate_lookup.c
 *		Turn scalar subqueries that look a row up by a unique key into left joins.
 *
 * Such a subquery cannot find a second row, so it needs no stage to count them.  The join's
 * rule does not rely on the index.  Without it the query compiles to another plan, and the
 * table is rebuilt.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "compiler/queries/builder.h"
#include "compiler/queries/variants.h"
#include "compiler/translate/translator.h"
#include "compiler/tree/levels.h"

/* A subquery, with its expressions as they would be in a join of the query around it. */
typedef struct Lookup
{
	Query *outer;
	int rtindex; /* that its table would have there */
	List *conditions;
} Lookup;

typedef bool (*IndexTest)(Relation index, void *arg);

/* Has the entry a unique index that passes the test, and that holds at every moment? */
static bool
has_unique_index(RangeTblEntry *rte, IndexTest test, void *arg)
{
	Relation rel;
	List *indexes;
	bool found = false;

	if (rte->rtekind != RTE_RELATION ||
		(rte->relkind != RELKIND_PARTITIONED_TABLE &&
		 (rte->relkind != RELKIND_RELATION || (rte->inh && has_subclass(rte->relid)))))
		return false;
	rel = table_open(rte->relid, NoLock);
	indexes = RelationGetIndexList(rel);
	foreach_oid(id, indexes)
	{
		Relation index = index_open(id, AccessShareLock);

		found |= index->rd_rel->relam == BTREE_AM_OID && index->rd_index->indisunique &&
				 index->rd_index->indimmediate && index->rd_index->indisvalid &&
				 RelationGetIndexPredicate(index) == NIL && test(index, arg);
		index_close(index, AccessShareLock);
	}
	table_close(rel, NoLock);
	return found;
}

static bool
starts_with(Relation index, void *column)
{
	return index->rd_index->indkey.values[0] == ((Var *) column)->varattno;
}

/* What the conditions equate a column of the index to, as that compares; or NULL. */
static Node *
value_for(Lookup *lookup, Relation index, int i)
{
	foreach_ptr(OpExpr, condition, lookup->conditions)
	{
		if (!dt_expr_is_comparison((Node *) condition) ||
			get_op_opfamily_strategy(condition->opno, index->rd_opfamily[i]) !=
				BTEqualStrategyNumber ||
			condition->inputcollid != index->rd_indcollation[i])
			continue;
		foreach_ptr(Node, operand, condition->args)
		{
			Node *other = list_nth(condition->args, 1 - foreach_current_index(operand));
			Var *var = dt_expr_var(operand);

			if (var != NULL && var->varlevelsup == 0 && var->varno == lookup->rtindex &&
				var->varattno > 0 && var->varattno == index->rd_index->indkey.values[i] &&
				!bms_is_member(lookup->rtindex, dt_expr_ops(other)))
				return other;
		}
	}
	return NULL;
}

/*
 * A stage would know which rows of the table matter, where the join must look for outer rows.
 * So those must be sure to have an index, as they do if they are found by their own key.
 */
static bool
serves_lookup(Relation index, void *arg)
{
	Lookup *lookup = arg;
	bool leads_back = false;

	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		Node *value = value_for(lookup, index, i);
		Var *var = value != NULL ? dt_expr_var(value) : NULL;

		if (value == NULL)
			return false;
		leads_back |=
			var != NULL && var->varlevelsup == 0 && var->varattno > 0 &&
			has_unique_index(rt_fetch(var->varno, lookup->outer->rtable), starts_with, var);
	}
	return leads_back;
}

/* The join tests its conditions for all outer rows, even if a CASE keeps some from the subquery. */
static bool
cannot_fail_on_outer_rows(Lookup *lookup)
{
	foreach_ptr(Node, condition, lookup->conditions)
	{
		if (bms_is_subset(dt_expr_ops(condition), bms_make_singleton(lookup->rtindex)))
			continue;
		if (!dt_expr_is_comparison(condition))
			return false;
		foreach_ptr(Node, operand, ((OpExpr *) condition)->args)
			if (dt_expr_var(operand) == NULL)
				return false;
	}
	return true;
}

static bool
reads_plain_columns(Query *subquery)
{
	List *vars = pull_vars_of_level((Node *) subquery, 0);

	foreach_node(Var, var, vars)
		if (var->varattno <= 0)
			return false;
	return true;
}

static bool
only_filters(Query *subquery)
{
	return list_length(subquery->rtable) == 1 && list_length(subquery->targetList) == 1 &&
		   subquery->cteList == NIL && subquery->rowMarks == NIL && !subquery->hasSubLinks &&
		   !subquery->hasTargetSRFs && dt_query_is_row_wise(subquery) &&
		   linitial_node(RangeTblEntry, subquery->rtable)->tablesample == NULL &&
		   reads_plain_columns(subquery) && !contain_volatile_functions((Node *) subquery);
}

static Node *
pull_up(Node *expr, int rtindex)
{
	expr = copyObject(expr);
	ChangeVarNodes(expr, 1, rtindex, 0);
	IncrementVarSublevelsUp(expr, -1, 1);
	return expr;
}

static Node *
make_join(JoinType type, Node *left, Node *right, Node *condition)
{
	JoinExpr *join = makeNode(JoinExpr);

	join->jointype = type;
	join->larg = left;
	join->rarg = right;
	join->quals = condition;
	return (Node *) join;
}

/* Left joins all of the subquery's table to the query's FROM, with a last column that is true. */
static Var *
join_table(Lookup *lookup, Query *subquery)
{
	RangeTblEntry *rte = copyObject(linitial(subquery->rtable));
	Query *table = dt_translate_select_all(rte);
	TargetEntry *present = dt_level_output(table, make_ands_explicit(NIL));
	FromExpr *from = lookup->outer->jointree;
	Node *joined = NULL;

	dt_copy_permissions(subquery, rte, table);
	foreach_ptr(Node, item, from->fromlist)
		joined = joined != NULL ? make_join(JOIN_INNER, joined, item, NULL) : item;
	from->fromlist = NIL;
	(void) dt_builder_join_query(&(DtBuilder){lookup->outer}, table, NIL);
	from->fromlist = list_make1(make_join(JOIN_LEFT,
										  joined,
										  linitial(from->fromlist),
										  (Node *) make_ands_explicit(lookup->conditions)));
	return makeVarFromTargetEntry(lookup->rtindex, present);
}

/* Returns the subquery's value, or the sublink if it is no such lookup. */
static Node *
join_lookup(Query *outer, SubLink *sublink)
{
	Query *subquery = castNode(Query, sublink->subselect);
	Lookup lookup = {outer, list_length(outer->rtable) + 1};
	Expr *value;
	Var *present;

	if (sublink->subLinkType != EXPR_SUBLINK || !only_filters(subquery))
		return (Node *) sublink;
	lookup.conditions = make_ands_implicit(
		(Expr *) pull_up(subquery->jointree->quals, lookup.rtindex));
	if (!cannot_fail_on_outer_rows(&lookup) ||
		!has_unique_index(linitial(subquery->rtable), serves_lookup, &lookup))
		return (Node *) sublink;

	present = join_table(&lookup, subquery);
	value = (Expr *) pull_up((Node *) linitial_node(TargetEntry, subquery->targetList)->expr,
							 lookup.rtindex);
	if (IsA(value, Var) && ((Var *) value)->varlevelsup == 0 &&
		((Var *) value)->varno == lookup.rtindex)
		return (Node *) value;
	return (Node *) dt_expr_when((Expr *) present, value, NULL);
}

static Node *
replace_lookups(Node *node, Query *outer)
{
	if (node != NULL && IsA(node, SubLink))
		return join_lookup(outer, (SubLink *) node);
	return expression_tree_mutator(node, replace_lookups, outer);
}

Query *
dt_translate_join_lookups(DtTree *tree, Query *query)
{
	Query *joined;

	if (!query->hasSubLinks || dt_level_is_grouped(query) ||
		checkExprHasSubLink((Node *) query->jointree))
		return query;
	foreach_node(RangeTblEntry, rte, query->rtable)
		if (rte->rtekind == RTE_CTE && rte->self_reference)
			return query;

	joined = memcpy(palloc(sizeof(Query)), query, sizeof(Query));
	joined->rtable = list_copy(query->rtable);
	joined->jointree = makeFromExpr(query->jointree->fromlist, query->jointree->quals);
	joined->targetList = (List *) replace_lookups((Node *) query->targetList, joined);

	/* The outer rows of any other subquery would have to go through all the joins. */
	if (checkExprHasSubLink((Node *) joined->targetList) ||
		list_length(joined->rtable) == list_length(query->rtable))
		return query;
	return dt_tree_takes_index(tree, (Node *) query->targetList) ? joined : query;
}
