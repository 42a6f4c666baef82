/*
 * split.c
 *		Divide a query between the shards that hold its rows and the coordinator.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "compiler/split/fragment.h"
#include "compiler/split/outputs.h"
#include "compiler/split/prepare.h"
#include "compiler/split/split.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/levels.h"

typedef struct Splitter
{
	DtSplit *split;
	bool keeps_rows;
} Splitter;

static void split_level(Splitter *splitter, Query *query, bool may_fail);

/*
 * The planner moves conditions on keys below a GROUP BY, where they keep rows from its expressions.
 * A shard that does not test them must compute nothing that can fail.
 */

static bool
reads_aggregate(Node *condition, Query *query)
{
	foreach_ptr(Var, var, pull_vars_of_level(condition, 0))
	{
		Query *subquery = rt_fetch(var->varno, query->rtable)->subquery;
		TargetEntry *output = subquery != NULL ?
								  get_tle_by_resno(subquery->targetList, var->varattno) :
								  NULL;

		if (output != NULL && contain_aggs_of_level((Node *) output->expr, 0))
			return true;
	}
	return false;
}

/* A condition on one item can reach the others too, through the equalities of a join. */
static bool
restricts_items(Node *from, Query *query)
{
	if (from == NULL || !(IsA(from, FromExpr) || IsA(from, JoinExpr) || IsA(from, List)))
		return false;
	if (!IsA(from, List))
	{
		Node *quals = IsA(from, FromExpr) ? ((FromExpr *) from)->quals : ((JoinExpr *) from)->quals;

		foreach_ptr(Node, condition, dt_level_conjuncts(quals))
			if (bms_num_members(dt_level_reads(condition)) < 2 &&
				!reads_aggregate(condition, query))
				return true;
	}
	return expression_tree_walker(from, restricts_items, query);
}

/* Only one part can be aggregated, and a distributed one is likely to have the most rows. */
static DtSubjoin *
aggregate_a_part(Splitter *splitter, Query *query, List *parts)
{
	for (int whole = 0; whole < 2; whole++)
	{
		foreach_ptr(DtSubjoin, part, parts)
		{
			List *columns = part->layout->is_whole == (bool) whole ?
								dt_outputs_aggregate(query, part) :
								NIL;

			if (columns == NIL)
				continue;
			dt_split_add_fragment(splitter->split, query, part, columns, true);
			return part;
		}
	}
	return NULL;
}

static void
split_relations(Splitter *splitter, Query *query, bool may_fail)
{
	List *parts = dt_subjoin_extract(query, may_fail);

	if (!splitter->keeps_rows)
		parts = list_delete_ptr(parts, aggregate_a_part(splitter, query, parts));
	foreach_ptr(DtSubjoin, part, parts)
		dt_split_add_fragment(splitter->split,
							  query,
							  part,
							  dt_outputs_project(query, part, !splitter->keeps_rows),
							  false);
}

/* Those in expressions and WITH, which may be run for some rows only, or not at all. */
static bool
split_nested(Node *node, Splitter *splitter)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubLink) && ((SubLink *) node)->subLinkType == EXISTS_SUBLINK &&
		!splitter->keeps_rows)
		dt_prepare_blank_outputs((Query *) ((SubLink *) node)->subselect, NULL);
	if (!IsA(node, Query))
		return expression_tree_walker(node, split_nested, splitter);
	split_level(splitter, (Query *) node, false);
	return false;
}

/* Changes the query in place.  "may_fail" is as for dt_subjoin_extract(). */
static void
split_level(Splitter *splitter, Query *query, bool may_fail)
{
	bool is_restricted;

	check_stack_depth();
	if (!dt_prepare_reads_shards(query))
		return;
	dt_prepare_level(query, !splitter->keeps_rows);
	may_fail &= !dt_level_has_condition_on_keys(query);
	is_restricted = restricts_items((Node *) query->jointree, query);
	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		if (rte->rtekind != RTE_SUBQUERY)
			continue;
		if (query->setOperations == NULL && !splitter->keeps_rows)
			dt_prepare_blank_outputs(rte->subquery,
									 dt_prepare_used_columns(query,
															 foreach_current_index(rte) + 1));
		split_level(splitter,
					rte->subquery,
					may_fail && !is_restricted && !rte->lateral && !rte->security_barrier &&
						(query->setOperations != NULL || dt_level_is_grouped(rte->subquery)));
	}
	query_tree_walker(query, split_nested, splitter, QTW_IGNORE_RT_SUBQUERIES);
	split_relations(splitter, query, may_fail);
}

DtSplit *
dt_split(Query *query, bool keeps_rows)
{
	DtSplit *split;

	if (!dt_prepare_reads_shards(query))
		return NULL;

	/* A volatile function must be called for each row, and with that row's own columns. */
	keeps_rows |= contain_volatile_functions((Node *) query);
	split = palloc0(sizeof(DtSplit));
	split->query = copyObject(query);
	split_level(&(Splitter){split, keeps_rows}, split->query, !keeps_rows);
	return split->fragments != NIL ? split : NULL;
}

/* The query has NULLs of the types that its reader expects, which can be domains. */
static void
bind_fragment(Query *query, Oid relid)
{
	Query *scan = dt_split_scan(relid);

	foreach_node(TargetEntry, output, query->targetList)
	{
		Node *wanted = (Node *) output->expr;
		Expr *column = dt_split_scan_column(scan, output->resno);

		if (exprType((Node *) column) != exprType(wanted))
			column = (Expr *) makeRelabelType(column,
											  exprType(wanted),
											  exprTypmod(wanted),
											  exprCollation(wanted),
											  COERCE_IMPLICIT_CAST);
		dt_level_output(scan, column);
	}
	*query = *scan;
}

static bool
bind_fragments(Node *node, List *relids)
{
	Query *query = (Query *) node;
	RangeTblEntry *first;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, bind_fragments, relids);
	first = query->rtable != NIL ? linitial(query->rtable) : NULL;
	if (first == NULL || first->rtekind != RTE_NAMEDTUPLESTORE)
		return query_tree_walker(query, bind_fragments, relids, 0);
	bind_fragment(query, list_nth_oid(relids, pg_strtoint32(first->enrname) - 1));
	return false;
}

Query *
dt_split_bind(const DtSplit *split, List *relids)
{
	Query *query = copyObject(split->query);

	Assert(list_length(relids) == list_length(split->fragments));
	(void) bind_fragments((Node *) query, relids);
	return query;
}

bool
dt_split_has_moved(const DtSplit *split)
{
	foreach_ptr(DtShardLayout, layout, split->layouts)
		if (layout->kind->has_moved != NULL && layout->kind->has_moved(layout))
			return true;
	return false;
}

bool
dt_split_is_locked_by_us(const DtSplit *split)
{
	foreach_ptr(DtShardLayout, layout, split->layouts)
		if (layout->kind->is_locked_by_us != NULL && layout->kind->is_locked_by_us(layout))
			return true;
	return false;
}

static void
explain_fragment(StringInfo out, const DtFragment *fragment)
{
	const char *separator = " of ";
	List *names = NIL;

	appendStringInfo(out,
					 "Fragment %d: %s",
					 fragment->number,
					 fragment->is_aggregated ? "partial aggregates" : "rows");
	foreach_oid(relid, fragment->relids)
	{
		appendStringInfo(out,
						 "%s%s",
						 separator,
						 quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
													get_rel_name(relid)));
		separator = " joined to ";
	}
	if (fragment->shards == NIL)
	{
		appendStringInfoString(out, ", for which the conditions exclude every shard\n");
		return;
	}
	separator = ", from ";
	foreach_ptr(DtShardQuery, query, fragment->shards)
		names = list_append_unique(names, makeString(pstrdup(query->shard.name)));
	foreach_node(String, name, names)
	{
		appendStringInfo(out, "%s%s", separator, strVal(name));
		separator = ", ";
	}
	appendStringInfo(out, "\n  %s\n", ((DtShardQuery *) linitial(fragment->shards))->sql);
	if (list_length(fragment->shards) > 1)
		appendStringInfo(out, "  and %d more like it\n", list_length(fragment->shards) - 1);
}

void
dt_split_explain(StringInfo out, const DtSplit *split)
{
	foreach_ptr(DtFragment, fragment, split->fragments)
		explain_fragment(out, fragment);
}
