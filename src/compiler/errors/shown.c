/*
 * shown.c
 *		Which values of a dropped row a user may see, and under what names.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "compat.h"
#include "compiler/errors/shown.h"
#include "compiler/tree/levels.h"

static bool
may_show_column(Query *query, Var *var, bool in_view)
{
	RangeTblEntry *rte = rt_fetch(var->varno, query->rtable);
	Node *key = dt_grouped_expression(rte, var->varattno);
	TargetEntry *output;

	if (key != NULL)
		return dt_shown_is_allowed(query, key, in_view);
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
						 dt_shown_is_allowed(rte->subquery, (Node *) output->expr, true)));
}

bool
dt_shown_is_allowed(Query *query, Node *value, bool in_view)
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
dt_shown_name(Query *query, Node *value)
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
