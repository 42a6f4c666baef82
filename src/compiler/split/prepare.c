/*
 * prepare.c
 *		Bring the sharded relations of a query into plain view.
 *
 * A fragment is cut from one level of the query, so an aggregate over a view can go to the
 * shards only once the view has been merged into it.  Fences and barriers are left standing.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "compiler/errors/arrange.h"
#include "compiler/split/layout.h"
#include "compiler/split/prepare.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/levels.h"

#define COLUMN(attnum) ((attnum) -FirstLowInvalidHeapAttributeNumber)

static bool
reads_shards(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, reads_shards, NULL);
	foreach_node(RangeTblEntry, rte, ((Query *) node)->rtable)
		if (dt_shard_layout_find((Query *) node, rte) != NULL)
			return true;
	return query_tree_walker((Query *) node, reads_shards, NULL, 0);
}

bool
dt_prepare_reads_shards(Query *query)
{
	return reads_shards((Node *) query, NULL);
}

Bitmapset *
dt_prepare_used_columns(Query *query, int rtindex)
{
	Bitmapset *columns = NULL;

	foreach_ptr(Var, var, pull_vars_of_level((Node *) query, 0))
		if (var->varno == rtindex)
			columns = bms_add_member(columns, COLUMN(var->varattno));
	return columns;
}

void
dt_prepare_blank_outputs(Query *subquery, Bitmapset *used)
{
	if (subquery->setOperations != NULL || bms_is_member(COLUMN(InvalidAttrNumber), used))
		return;
	foreach_node(TargetEntry, output, subquery->targetList)
		if (!bms_is_member(COLUMN(output->resno), used) && output->ressortgroupref == 0 &&
			!expression_returns_set((Node *) output->expr) &&
			!contain_volatile_functions((Node *) output->expr) &&
			!contain_windowfuncs((Node *) output->expr) &&
			!contain_aggs_of_level((Node *) output->expr, 1))
			output->expr = dt_expr_null_like(output->expr);
}

void
dt_prepare_retire(Query *query, int rtindex)
{
	RangeTblEntry *rte = rt_fetch(rtindex, query->rtable);

	if (dt_has_permissions(rte))
		dt_remove_permissions(query, rte);
	*rte = (RangeTblEntry){.type = T_RangeTblEntry,
						   .rtekind = RTE_RESULT,
						   .eref = makeAlias("*RESULT*", NIL)};
}

Node *
dt_prepare_join(Query *query, Node *left, Node *right, Node *condition)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	JoinExpr *join = makeNode(JoinExpr);

	rte->rtekind = RTE_JOIN;
	rte->jointype = JOIN_INNER;
	rte->eref = makeAlias("unnamed_join", NIL);
	join->jointype = JOIN_INNER;
	join->larg = left;
	join->rarg = right;
	join->quals = condition;
	join->rtindex = dt_level_add_entry(query, rte)->rtindex;
	return (Node *) join;
}

/* Whole rows and row security, for which a relation gets a subquery of its own */

static Node *
read_last_column(Var *var, replace_rte_variables_context *context)
{
	var = copyObject(var);
	if (var->varattno == InvalidAttrNumber)
		var->varattno = var->varattnosyn = (AttrNumber) * (int *) context->callback_arg;
	return (Node *) var;
}

/* Gives it an output for each attribute number, and a last one for the whole row. */
static void
add_columns(Query *subquery, RangeTblEntry *table, Bitmapset *used)
{
	RowExpr *row = makeNode(RowExpr);

	dt_expand_rte(table, 1, true, NULL, &row->args);
	row->row_typeid = get_rel_type_id(table->relid);
	row->row_format = COERCE_EXPLICIT_CAST;
	row->location = -1;
	foreach_ptr(Expr, column, row->args)
		dt_level_output(subquery, copyObject(column));
	dt_level_output(subquery, (Expr *) row);
	foreach_node(TargetEntry, output, subquery->targetList)
		if (!bms_is_member(COLUMN(output->expr == (Expr *) row ? InvalidAttrNumber : output->resno),
						   used))
			output->expr = dt_expr_integer(0);
}

/* Of several security conditions the last is the outermost, so the subquery takes that one. */
static void
enclose(Query *query, int rtindex, Bitmapset *used)
{
	RangeTblEntry *rte = rt_fetch(rtindex, query->rtable);
	RangeTblEntry *table = copyObject(rte);
	Query *subquery = dt_level_create();
	int last;

	dt_level_add_item(subquery, table);
	dt_copy_permissions(query, table, subquery);
	dt_remove_permissions(query, rte);
	add_columns(subquery, table, used);
	if (table->securityQuals != NIL)
	{
		ChangeVarNodes((Node *) table->securityQuals, rtindex, 1, 0);
		subquery->hasSubLinks = checkExprHasSubLink((Node *) table->securityQuals);
		subquery->jointree->quals = llast(table->securityQuals);
		table->securityQuals = list_delete_last(table->securityQuals);
	}
	*rte = *dt_level_subquery_entry(subquery);
	rte->security_barrier = subquery->jointree->quals != NULL;
	last = list_length(subquery->targetList);
	*query = *(
		Query *) replace_rte_variables((Node *) query, rtindex, 0, read_last_column, &last, NULL);
}

static void
enclose_if_needed(Query *query, int rtindex)
{
	RangeTblEntry *rte = rt_fetch(rtindex, query->rtable);
	List *conditions = rte->securityQuals;
	Bitmapset *used;

	if (rte->rtekind != RTE_RELATION)
		return;
	rte->securityQuals = NIL;
	used = dt_prepare_used_columns(query, rtindex);
	rte->securityQuals = conditions;
	if ((conditions != NIL || bms_is_member(COLUMN(InvalidAttrNumber), used)) &&
		(bms_is_empty(used) || bms_next_member(used, -1) >= COLUMN(InvalidAttrNumber)) &&
		dt_shard_layout_find(query, rte) != NULL)
		enclose(query, rtindex, used);
}

/* Subqueries that only join, filter and project */

static bool
is_simple(RangeTblEntry *rte)
{
	Query *query = rte->subquery;

	return !rte->security_barrier && !rte->lateral && query->setOperations == NULL &&
		   query->jointree->fromlist != NIL && !dt_level_is_grouped(query) &&
		   !query->hasWindowFuncs && !query->hasTargetSRFs && query->sortClause == NIL &&
		   query->distinctClause == NIL && query->limitCount == NULL &&
		   query->limitOffset == NULL && query->cteList == NIL && query->rowMarks == NIL &&
		   !checkExprHasSubLink((Node *) query->targetList) &&
		   !contain_volatile_functions((Node *) query);
}

/* Grouping sets tell their keys apart by their form, and a subquery can read only a plain key. */
static bool
needs_plain_keys(Query *query)
{
	return query->groupingSets != NIL ||
		   (query->groupClause != NIL &&
			checkExprHasSubLink((Node *) list_make2(query->targetList, query->havingQual)));
}

static bool
gives_distinct_columns(Query *subquery, Bitmapset *used)
{
	List *seen = NIL;

	foreach_node(TargetEntry, output, subquery->targetList)
	{
		if (!bms_is_member(COLUMN(output->resno), used))
			continue;
		if (!IsA(output->expr, Var) || ((Var *) output->expr)->varlevelsup > 0 ||
			list_member(seen, output->expr))
			return false;
		seen = lappend(seen, output->expr);
	}
	return true;
}

static Node *
output_in_place(Var *var, replace_rte_variables_context *context)
{
	Node *value = (Node *) copyObject(get_tle_by_resno(context->callback_arg, var->varattno)->expr);

	IncrementVarSublevelsUp(value, (int) var->varlevelsup, 0);
	return value;
}

static Node *
replace_item(Node *from, int rtindex, Node *replacement)
{
	JoinExpr *join = (JoinExpr *) from;

	check_stack_depth();
	if (IsA(from, RangeTblRef))
		return ((RangeTblRef *) from)->rtindex == rtindex ? replacement : from;
	join->larg = replace_item(join->larg, rtindex, replacement);
	join->rarg = replace_item(join->rarg, rtindex, replacement);
	return from;
}

/* No outer join pads the subquery, so its conditions can wait for the query's. */
static void
merge(Query *query, int rtindex)
{
	Query *subquery = rt_fetch(rtindex, query->rtable)->subquery;
	Node *joined = NULL;
	ListCell *cell;

	dt_prepare_retire(query, rtindex);
	OffsetVarNodes((Node *) subquery, list_length(query->rtable), 0);
	IncrementVarSublevelsUp((Node *) subquery, -1, 1);
	*query = *(Query *) replace_rte_variables((Node *) query,
											  rtindex,
											  0,
											  output_in_place,
											  subquery->targetList,
											  NULL);

	foreach_node(RangeTblEntry, rte, subquery->rtable)
	{
		if (dt_has_permissions(rte))
			dt_copy_permissions(subquery, rte, query);
		query->rtable = lappend(query->rtable, rte);
	}
	foreach_ptr(Node, item, subquery->jointree->fromlist)
		joined = joined != NULL ? dt_prepare_join(query, joined, item, NULL) : item;
	foreach(cell, query->jointree->fromlist)
		lfirst(cell) = replace_item(lfirst(cell), rtindex, joined);
	query->jointree->quals = make_and_qual(subquery->jointree->quals, query->jointree->quals);
	query->hasSubLinks |= subquery->hasSubLinks;
	query->hasRowSecurity |= subquery->hasRowSecurity;
}

static void
merge_if_simple(Query *query, int rtindex)
{
	RangeTblEntry *rte = rt_fetch(rtindex, query->rtable);
	Bitmapset *used;

	if (rte->rtekind != RTE_SUBQUERY || query->setOperations != NULL ||
		dt_level_pads(query, rtindex) || !dt_prepare_reads_shards(rte->subquery))
		return;
	used = dt_prepare_used_columns(query, rtindex);
	dt_prepare_blank_outputs(rte->subquery, used);
	dt_prepare_level(rte->subquery, true);
	if (is_simple(rte) && !bms_is_member(COLUMN(InvalidAttrNumber), used) &&
		(!needs_plain_keys(query) || gives_distinct_columns(rte->subquery, used)))
		merge(query, rtindex);
}

void
dt_prepare_level(Query *query, bool merges)
{
	int nentries = list_length(query->rtable);

	check_stack_depth();
	dt_arrange_inline_ctes(query);
	dt_level_flatten_aliases(query);
	foreach_node(RangeTblEntry, rte, query->rtable)
		rte->joinaliasvars = NIL;
	for (int rtindex = 1; merges && rtindex <= nentries; rtindex++)
	{
		CHECK_FOR_INTERRUPTS();
		merge_if_simple(query, rtindex);
	}
	for (int rtindex = 1; rtindex <= list_length(query->rtable); rtindex++)
		enclose_if_needed(query, rtindex);
}
