/*
 * levels.c
 *		Look into one level of a rewritten query, and make new ones.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/prep.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "compat.h"
#include "compiler/errors/levels.h"

typedef struct Reads
{
	Bitmapset *items;
	Index depth;
} Reads;

static bool
collect_reads(Node *node, Reads *reads)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) && ((Var *) node)->varlevelsup >= reads->depth)
		reads->items = bms_add_member(reads->items,
									  ((Var *) node)->varlevelsup == reads->depth ?
										  ((Var *) node)->varno :
										  DT_OUTER_LEVELS);
	if (!IsA(node, Query))
		return expression_tree_walker(node, collect_reads, reads);
	reads->depth++;
	query_tree_walker((Query *) node, collect_reads, reads, QTW_IGNORE_JOINALIASES);
	reads->depth--;
	return false;
}

Bitmapset *
dt_level_reads(Node *node)
{
	Reads reads = {0};

	if (node == NULL || !IsA(node, RangeTblEntry))
		collect_reads(node, &reads);
	else if (((RangeTblEntry *) node)->rtekind != RTE_RELATION)
		range_table_entry_walker((RangeTblEntry *) node, collect_reads, &reads, 0);
	return reads.items;
}

typedef struct References
{
	const char *name;
	Index depth;
	List *entries;
} References;

static bool
collect_references(Node *node, References *references)
{
	RangeTblEntry *rte = (RangeTblEntry *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		references->depth++;
		query_tree_walker((Query *) node, collect_references, references, QTW_EXAMINE_RTES_AFTER);
		references->depth--;
	}
	else if (!IsA(node, RangeTblEntry))
		expression_tree_walker(node, collect_references, references);
	else if (rte->rtekind == RTE_CTE && rte->ctelevelsup == references->depth &&
			 strcmp(rte->ctename, references->name) == 0)
		references->entries = lappend(references->entries, rte);
	return false;
}

List *
dt_level_cte_references(Query *query, const char *name, Index levels_up)
{
	References references = {name, levels_up};

	query_tree_walker(query, collect_references, &references, QTW_EXAMINE_RTES_AFTER);
	return references.entries;
}

static List *
children(Node *from)
{
	check_stack_depth();
	if (IsA(from, JoinExpr))
		return list_make2(((JoinExpr *) from)->larg, ((JoinExpr *) from)->rarg);
	return IsA(from, FromExpr) ? ((FromExpr *) from)->fromlist : NIL;
}

Bitmapset *
dt_level_items(Node *from)
{
	List *parts = children(from);
	Bitmapset *items = NULL;

	if (IsA(from, RangeTblRef))
		return bms_make_singleton(((RangeTblRef *) from)->rtindex);
	foreach_ptr(Node, part, parts)
		items = bms_join(items, dt_level_items(part));
	return items;
}

Bitmapset *
dt_level_padded(JoinExpr *join)
{
	if (join->jointype == JOIN_INNER)
		return NULL;
	return dt_level_items(join->jointype == JOIN_FULL ? (Node *) join :
						  join->jointype == JOIN_LEFT ? join->rarg :
														join->larg);
}

Bitmapset *
dt_level_nullable(Node *from)
{
	List *parts = children(from);
	Bitmapset *items = IsA(from, JoinExpr) ? dt_level_padded((JoinExpr *) from) : NULL;

	foreach_ptr(Node, part, parts)
		items = bms_join(items, dt_level_nullable(part));
	return items;
}

bool
dt_level_pads(Query *query, int rtindex)
{
	return bms_is_member(rtindex, dt_level_nullable((Node *) query->jointree));
}

static Node *
add_nulling_joins(Node *expr, Node *from)
{
	List *parts = children(from);
	JoinExpr *join = (JoinExpr *) from;

	foreach_ptr(Node, part, parts)
		expr = add_nulling_joins(expr, part);
	if (IsA(from, JoinExpr) && join->jointype != JOIN_INNER)
		expr = dt_add_nulling_join(expr, dt_level_padded(join), join->rtindex);
	return expr;
}

Node *
dt_level_place(Query *query, Node *expr, Node *from)
{
	Bitmapset *joins = NULL;

	foreach_node(RangeTblEntry, rte, query->rtable)
		if (rte->rtekind == RTE_JOIN)
			joins = bms_add_member(joins, foreach_current_index(rte) + 1);
	return add_nulling_joins(dt_remove_nulling_joins(copyObject(expr), joins), from);
}

List *
dt_level_conjuncts(Node *condition)
{
	List *conjuncts = NIL;

	check_stack_depth();
	if (!is_andclause(condition))
		return condition != NULL ? list_make1(condition) : NIL;
	foreach_ptr(Node, arg, ((BoolExpr *) condition)->args)
		conjuncts = list_concat(conjuncts, dt_level_conjuncts(arg));
	return conjuncts;
}

bool
dt_level_is_grouped(Query *query)
{
	return query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL ||
		   query->havingQual != NULL;
}

List *
dt_level_keys(Query *query)
{
	return get_sortgrouplist_exprs(query->groupClause, query->targetList);
}

Query *
dt_level_create(void)
{
	Query *query = makeNode(Query);

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(NIL, NULL);
	return query;
}

void
dt_level_join(Query *query, Query *subquery, bool lateral)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	RangeTblRef *item = makeNode(RangeTblRef);

	rte->rtekind = RTE_SUBQUERY;
	rte->subquery = subquery;
	rte->lateral = lateral;
	rte->inFromCl = true;
	rte->eref = makeAlias("query", NIL);
	foreach_node(TargetEntry, target, subquery->targetList)
		if (!target->resjunk)
			rte->eref->colnames = lappend(rte->eref->colnames,
										  makeString(target->resname != NULL ? target->resname :
																			   "?column?"));
	query->rtable = lappend(query->rtable, rte);
	item->rtindex = list_length(query->rtable);
	query->jointree->fromlist = lappend(query->jointree->fromlist, item);
}

void
dt_level_output(Query *query, Expr *value)
{
	AttrNumber column = (AttrNumber) (list_length(query->targetList) + 1);

	query->targetList = lappend(query->targetList,
								makeTargetEntry(value, column, psprintf("c%d", column), false));
}

Expr *
dt_level_column(Query *query, int rtindex, int column)
{
	List *outputs = rt_fetch(rtindex, query->rtable)->subquery->targetList;

	return (Expr *) makeVarFromTargetEntry(rtindex, list_nth(outputs, column - 1));
}

static bool
may_show_column(Query *query, Var *var, bool in_view)
{
	RangeTblEntry *rte = rt_fetch(var->varno, query->rtable);
	Node *key = dt_grouped_expression(rte, var->varattno);
	TargetEntry *output;

	if (key != NULL)
		return dt_level_may_show(query, key, in_view);
	if (rte->rtekind == RTE_RELATION)
		return (pg_class_aclcheck(rte->relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
				(var->varattno > 0 &&
				 pg_attribute_aclcheck(rte->relid, var->varattno, GetUserId(), ACL_SELECT) ==
					 ACLCHECK_OK)) &&
			   !(in_view && check_enable_rls(rte->relid, InvalidOid, true) == RLS_ENABLED);
	if (rte->rtekind != RTE_SUBQUERY || var->varattno == InvalidAttrNumber)
		return !in_view;
	output = get_tle_by_resno(rte->subquery->targetList, var->varattno);
	return output->resname != NULL &&
		   (!in_view || (rte->subquery->setOperations == NULL &&
						 dt_level_may_show(rte->subquery, (Node *) output->expr, true)));
}

bool
dt_level_may_show(Query *query, Node *value, bool in_view)
{
	List *vars = pull_vars_of_level(value, 0);

	check_stack_depth();
	if (in_view && (checkExprHasSubLink(value) || dt_level_reads(value) == NULL ||
					bms_is_member(DT_OUTER_LEVELS, dt_level_reads(value))))
		return false;
	foreach_node(Var, var, vars)
		if (!may_show_column(query, var, in_view))
			return false;
	return true;
}

char *
dt_level_name(Query *query, Node *value)
{
	if (IsA(value, Var) && ((Var *) value)->varlevelsup == 0)
		return get_rte_attribute_name(rt_fetch(((Var *) value)->varno, query->rtable),
									  ((Var *) value)->varattno);
	if (IsA(value, Aggref))
		return get_func_name(((Aggref *) value)->aggfnoid);
	if (IsA(value, WindowFunc))
		return get_func_name(((WindowFunc *) value)->winfnoid);
	return IsA(value, FuncExpr) ? get_func_name(((FuncExpr *) value)->funcid) : "?column?";
}
