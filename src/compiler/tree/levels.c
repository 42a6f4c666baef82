/*
 * levels.c
 *		Look into one level of a Query, and make new ones.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "compiler/tree/levels.h"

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

bool
dt_level_has_condition_on_keys(Query *query)
{
	List *conditions = dt_level_conjuncts(query->havingQual);

	foreach_ptr(Node, condition, conditions)
		if (!contain_aggs_of_level(condition, 0))
			return true;
	return false;
}

static Node *
flatten_aliases(Node *node, Query *query)
{
	return dt_flatten_join_aliases(query, node);
}

void
dt_level_flatten_aliases(Query *query)
{
	query_tree_mutator(query, flatten_aliases, query, QTW_DONT_COPY_QUERY);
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

RangeTblEntry *
dt_level_subquery_entry(Query *subquery)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	List *names = NIL;

	foreach_node(TargetEntry, output, subquery->targetList)
		if (!output->resjunk)
			names = lappend(names,
							makeString(output->resname != NULL ? output->resname : "?column?"));
	rte->rtekind = RTE_SUBQUERY;
	rte->subquery = subquery;
	rte->inFromCl = true;
	rte->alias = makeAlias("s", NIL);
	rte->eref = makeAlias("s", names);
	return rte;
}

RangeTblRef *
dt_level_add_entry(Query *query, RangeTblEntry *rte)
{
	RangeTblRef *item = makeNode(RangeTblRef);

	query->rtable = lappend(query->rtable, rte);
	item->rtindex = list_length(query->rtable);
	return item;
}

int
dt_level_add_item(Query *query, RangeTblEntry *rte)
{
	RangeTblRef *item = dt_level_add_entry(query, rte);

	rte->inFromCl = true;
	query->jointree->fromlist = lappend(query->jointree->fromlist, item);
	return item->rtindex;
}

int
dt_level_join(Query *query, Query *subquery, bool lateral)
{
	RangeTblEntry *rte = dt_level_subquery_entry(subquery);

	rte->lateral = lateral;
	return dt_level_add_item(query, rte);
}

TargetEntry *
dt_level_output(Query *query, Expr *value)
{
	AttrNumber column = (AttrNumber) (list_length(query->targetList) + 1);
	TargetEntry *output = makeTargetEntry(value, column, psprintf("c%d", column), false);

	query->targetList = lappend(query->targetList, output);
	query->hasTargetSRFs |= expression_returns_set((Node *) value);
	return output;
}

Expr *
dt_level_column(Query *query, int rtindex, int column)
{
	List *outputs = rt_fetch(rtindex, query->rtable)->subquery->targetList;

	return (Expr *) makeVarFromTargetEntry(rtindex, list_nth(outputs, column - 1));
}

/* The tree is balanced, since there can be thousands of arms. */
static Node *
unite_range(Query *query, List *arms, int first, int last)
{
	int middle = (first + last) / 2;
	SetOperationStmt *both;

	if (first == last)
		return (Node *) dt_level_add_entry(query, dt_level_subquery_entry(list_nth(arms, first)));
	both = makeNode(SetOperationStmt);
	both->op = SETOP_UNION;
	both->all = true;
	both->larg = unite_range(query, arms, first, middle);
	both->rarg = unite_range(query, arms, middle + 1, last);
	foreach_node(TargetEntry, output, query->targetList)
	{
		Var *column = castNode(Var, output->expr);

		both->colTypes = lappend_oid(both->colTypes, column->vartype);
		both->colTypmods = lappend_int(both->colTypmods, column->vartypmod);
		both->colCollations = lappend_oid(both->colCollations, column->varcollid);
	}
	return (Node *) both;
}

Query *
dt_level_unite(Query *query, List *arms)
{
	Assert(query->rtable == NIL);
	if (query->targetList == NIL)
		foreach_node(TargetEntry, output, linitial_node(Query, arms)->targetList)
			dt_level_output(query, (Expr *) makeVarFromTargetEntry(1, output));
	query->setOperations = unite_range(query, arms, 0, list_length(arms) - 1);
	return query;
}
