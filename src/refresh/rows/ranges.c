/*
 * ranges.c
 *		Join changes to a table through the range of keys that they span.
 *
 * Rows that are written together often have neighbouring keys, as from a
 * sequence.  One scan from the least key to the greatest then finds all their
 * matches, for a fraction of what a lookup of each costs.
 *
 * Such a path leaves out rows that the join would reject.  Saying so with a
 * condition would have the planner discount those rows twice.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "compiler/tree/expr.h"
#include "refresh/rows/ranges.h"
#include "refresh/rows/rows.h"

/* Fewer are looked up in the time that it takes to estimate a range. */
#define MIN_KEYS 32

/* Statistics can be stale, and the work must follow the change whatever they say. */
#define MAX_SPAN_PER_KEY 16

static bool
is_first_key(PlannerInfo *root, RelOptInfo *rel, EquivalenceClass *class, EquivalenceMember *member,
			 void *index)
{
	return list_member_oid(class->ec_opfamilies, INTEGER_BTREE_FAM_OID) &&
		   match_index_to_operand((Node *) member->em_expr, 0, index);
}

/* NULL unless this is a column of changes whose values lie close together. */
static const DtSummary *
dense_summary(PlannerInfo *root, Node *expr, QueryEnvironment *env)
{
	Var *var = IsA(expr, Var) ? (Var *) expr : NULL;
	DtRows *rows = var != NULL ? dt_rows_find(env, planner_rt_fetch(var->varno, root)) : NULL;
	const DtSummary *summary;
	int64 nkeys;

	if (rows == NULL ||
		(var->vartype != INT2OID && var->vartype != INT4OID && var->vartype != INT8OID))
		return NULL;

	/* A condition may leave few to look up, though the planner is told that all pass. */
	if (find_base_rel(root, var->varno)->baserestrictinfo != NIL)
		return NULL;

	summary = &rows->summaries[var->varattno - 1];
	nkeys = dt_rows_count_distinct(rows, var->varattno);
	if (nkeys < MIN_KEYS || summary->least > summary->greatest ||
		(uint64) summary->greatest - (uint64) summary->least > (uint64) nkeys * MAX_SPAN_PER_KEY)
		return NULL;
	return summary;
}

static IndexClause *
bound(PlannerInfo *root, IndexOptInfo *index, StrategyNumber strategy, int64 value)
{
	Oid opno = get_opfamily_member(INTEGER_BTREE_FAM_OID, index->opcintype[0], INT8OID, strategy);
	Expr *key = linitial_node(TargetEntry, index->indextlist)->expr;
	IndexClause *clause = makeNode(IndexClause);

	clause->rinfo =
		make_simple_restrictinfo(root,
								 dt_expr_compare(opno, copyObject(key), dt_expr_bigint(value)));
	clause->indexquals = list_make1(clause->rinfo);
	return clause;
}

static void
add_range_path(PlannerInfo *root, IndexOptInfo *index, const DtSummary *summary)
{
	IndexPath *scan = create_index_path(root,
										index,
										list_make2(bound(root,
														 index,
														 BTGreaterEqualStrategyNumber,
														 summary->least),
												   bound(root,
														 index,
														 BTLessEqualStrategyNumber,
														 summary->greatest)),
										NIL,
										NIL,
										NIL,
										ForwardScanDirection,
										false,
										index->rel->lateral_relids,
										1,
										false);

	scan->path.rows = clamp_row_est(scan->path.rows * scan->indexselectivity);
	add_path(index->rel, &scan->path);
}

/* An equivalence class holds for every row that its members' join passes on. */
static void
add_index_paths(PlannerInfo *root, IndexOptInfo *index, QueryEnvironment *env)
{
	List *equalities =
		generate_implied_equalities_for_column(root, index->rel, is_first_key, index, NULL);
	ListCell *equality;
	ListCell *side;

	foreach(equality, equalities)
		foreach(side, castNode(OpExpr, lfirst_node(RestrictInfo, equality)->clause)->args)
		{
			const DtSummary *summary = dense_summary(root, lfirst(side), env);

			if (summary != NULL)
				add_range_path(root, index, summary);
		}
}

void
dt_ranges_add_paths(PlannerInfo *root, RelOptInfo *rel, QueryEnvironment *env)
{
	RangeTblEntry *rte = planner_rt_fetch(rel->relid, root);
	ListCell *cell;

	/* An index scan would give neither the rows of children nor a sample. */
	if (!rel->has_eclass_joins || rte->inh || rte->tablesample != NULL)
		return;
	foreach(cell, rel->indexlist)
	{
		IndexOptInfo *index = lfirst(cell);

		if (index->opfamily[0] == INTEGER_BTREE_FAM_OID && (index->indpred == NIL || index->predOK))
			add_index_paths(root, index, env);
	}
}
