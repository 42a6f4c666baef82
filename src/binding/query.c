/*
 * query.c
 *		A definition's query, checked and examined.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/syscache.h"

#include "binding/query.h"
#include "binding/trust.h"

static void
refuse_construct(const char *construct)
{
	ereport(ERROR,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("the query of a dynamic table cannot contain %s", construct));
}

static bool
check_walker(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXTERN)
		refuse_construct("parameters");
	if (IsA(node, Query))
	{
		Query *query = (Query *) node;

		if (query->hasModifyingCTE)
			refuse_construct("data-modifying statements in WITH");
		if (query->rowMarks != NIL)
			refuse_construct("FOR UPDATE or FOR SHARE");
		return query_tree_walker(query, check_walker, context, 0);
	}
	return expression_tree_walker(node, check_walker, context);
}

void
dt_binding_check(Query *query)
{
	if (query->commandType != CMD_SELECT)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a dynamic table must be defined by one SELECT, TABLE or VALUES statement"));
	check_walker((Node *) query, NULL);
	dt_trust_check_permanent(query);
}

static bool
relations_walker(Node *node, void *relids)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, relations_walker, relids, QTW_EXAMINE_RTES_BEFORE);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, relations_walker, relids);
	if (((RangeTblEntry *) node)->rtekind == RTE_RELATION)
		*(List **) relids = list_append_unique_oid(*(List **) relids,
												   ((RangeTblEntry *) node)->relid);
	return false;
}

List *
dt_binding_relations(Query *query)
{
	List *relids = NIL;

	relations_walker((Node *) query, &relids);
	return relids;
}

static bool
lacks_key(Node *node, void *unused)
{
	ListCell *cell;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, lacks_key, NULL);
	foreach(cell, ((Query *) node)->constraintDeps)
	{
		if (!SearchSysCacheExists1(CONSTROID, ObjectIdGetDatum(lfirst_oid(cell))))
			return true;
	}
	return query_tree_walker((Query *) node, lacks_key, NULL, 0);
}

bool
dt_binding_lacks_key(Query *query)
{
	return lacks_key((Node *) query, NULL);
}

static Node *
strip_implicit_casts(Node *node, void *unused)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *)
			query_tree_mutator((Query *) node, strip_implicit_casts, NULL, QTW_IGNORE_JOINALIASES);
	return expression_tree_mutator(strip_implicit_coercions(node), strip_implicit_casts, NULL);
}

Query *
dt_binding_loosen(Query *query)
{
	return (Query *) strip_implicit_casts((Node *) query, NULL);
}
