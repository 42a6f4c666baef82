/*
 * demand.c
 *		Tell how much of a level of a query is sure to be computed, whatever the plan.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "compiler/errors/demand.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/levels.h"

/* An index can give those without the other rows being read. */
static bool
wants_only_extremes(Query *query)
{
	List *inputs = pull_var_clause((Node *) list_make2(query->targetList, query->havingQual),
								   PVC_INCLUDE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS);

	foreach_ptr(Node, input, inputs)
		if (!IsA(input, Aggref) || !OidIsValid(dt_expr_sort_operator(((Aggref *) input)->aggfnoid)))
			return false;
	return query->hasAggs && query->groupClause == NIL;
}

DtDemand
dt_demand_on_level(Query *query)
{
	if (query->limitCount != NULL || query->limitOffset != NULL ||
		dt_level_has_condition_on_keys(query) || wants_only_extremes(query))
		return DT_DEMAND_SOME;
	foreach_node(TargetEntry, output, query->targetList)
		if (output->resjunk &&
			get_sortgroupref_clause_noerr(output->ressortgroupref, query->groupClause) == NULL)
			return DT_DEMAND_ROWS;
	return query->hasDistinctOn || query->hasWindowFuncs || query->hasTargetSRFs ? DT_DEMAND_ROWS :
																				   DT_DEMAND_ALL;
}

static bool
is_union(Node *node)
{
	SetOperationStmt *operation = (SetOperationStmt *) node;

	check_stack_depth();
	return !IsA(node, SetOperationStmt) ||
		   (operation->op == SETOP_UNION && is_union(operation->larg) && is_union(operation->rarg));
}

/* As in WHERE rank = 1, which takes no row from any partition before that is ranked. */
static bool
filters_windows(Query *query, int rtindex)
{
	Query *subquery = rt_fetch(rtindex, query->rtable)->subquery;
	List *vars = pull_vars_of_level(query->jointree->quals, 0);

	if (subquery == NULL || vars == NIL || checkExprHasSubLink(query->jointree->quals))
		return false;
	foreach_node(WindowClause, window, subquery->windowClause)
		if (window->partitionClause == NIL)
			return false;
	foreach_node(Var, var, vars)
		if (var->varattno == InvalidAttrNumber ||
			!contain_windowfuncs((Node *) get_tle_by_resno(subquery->targetList, var->varattno)))
			return false;
	return true;
}

DtDemand
dt_demand_on_items(Query *query, DtDemand demand)
{
	List *items = query->jointree->fromlist;

	if (query->setOperations != NULL)
		return is_union(query->setOperations) ? demand : DT_DEMAND_SOME;
	if (list_length(items) != 1 || !IsA(linitial(items), RangeTblRef))
		return DT_DEMAND_SOME;
	if (query->jointree->quals == NULL)
		return Min(demand, DT_DEMAND_GROUPS);
	return filters_windows(query, linitial_node(RangeTblRef, items)->rtindex) ?
			   Min(demand, DT_DEMAND_ROWS) :
			   DT_DEMAND_SOME;
}
