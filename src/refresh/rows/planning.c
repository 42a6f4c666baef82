/*
 * planning.c
 *		Plan the queries of a refresh.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_type.h"
#include "jit/jit.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "optimizer/cost.h"
#include "optimizer/geqo.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "optimizer/planner.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"
#include "utils/queryenvironment.h"
#include "utils/rel.h"
#include "utils/selfuncs.h"

#include "catalog/populated.h"
#include "compat.h"
#include "compiler/queries/variants.h"
#include "compiler/tree/expr.h"
#include "refresh/rows/bands.h"
#include "refresh/rows/catch.h"
#include "refresh/rows/join_search.h"
#include "refresh/rows/planning.h"
#include "refresh/rows/pruning.h"
#include "refresh/rows/rows.h"

/*
 * Join changes to a table through the range of keys that they span.
 *
 * Rows that are written together often have neighbouring keys, as from a
 * sequence.  One scan from the least key to the greatest then finds all their
 * matches, for a fraction of what a lookup of each costs.
 *
 * Such a path leaves out rows that the join would reject.  Saying so with a
 * condition would have the planner discount those rows twice.
 */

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
	ListCell *side;

	foreach_node(RestrictInfo, equality, equalities)
		foreach(side, castNode(OpExpr, equality->clause)->args)
		{
			const DtSummary *summary = dense_summary(root, lfirst(side), env);

			if (summary != NULL)
				add_range_path(root, index, summary);
		}
}

/* Offers the planner such scans of a table, for the changes in "env". */
static void
add_range_paths(PlannerInfo *root, RelOptInfo *rel, QueryEnvironment *env)
{
	RangeTblEntry *rte = planner_rt_fetch(rel->relid, root);

	/* An index scan would give neither the rows of children nor a sample. */
	if (!rel->has_eclass_joins || rte->inh || rte->tablesample != NULL)
		return;
	foreach_ptr(IndexOptInfo, index, rel->indexlist)
	{
		if (index->opfamily[0] == INTEGER_BTREE_FAM_OID && (index->indpred == NIL || index->predOK))
			add_index_paths(root, index, env);
	}
}

/*
 * Correct the planner's estimates.
 *
 * Changes have no statistics, and the planner's defaults would have few of them
 * pass a condition and many of them match.  The first mistake gives nested
 * loops over them, and the second scans of whole tables.
 */

typedef struct Costs
{
	double sequential_page;
	double random_page;
	double tuple;
	int from_collapse_limit;
	int join_collapse_limit;
	bool jit;
} Costs;

/*
 * The pages near rows that were just written are nearly always cached.  There a
 * lookup takes as long as scanning some fifteen rows, where the default costs
 * would make it a hundred.  The changes must also be free to join a table deep
 * within a subquery first.
 */
static const Costs delta_costs = {0.25, 0.25, 0.04, INT_MAX, INT_MAX, false};

/* To net it, in scanned rows. */
#define WORK_OUTPUT_ROW 2

static get_relation_stats_hook_type next_stats_hook = NULL;
static set_rel_pathlist_hook_type next_paths_hook = NULL;
static join_search_hook_type next_search_hook = NULL;

/* The query being planned, and the changes that it can read, if any. */
typedef struct Planning
{
	ParamListInfo mark; /* has no values; the planner keeps it, where it may copy the Query */
	QueryEnvironment *changes;
} Planning;

static Planning planning;

/* Folding a constant can plan other queries meanwhile, where the names mean nothing. */
static bool
is_ours(PlannerInfo *root)
{
	return planning.mark != NULL && root->glob->boundParams == planning.mark;
}

static QueryEnvironment *
changes_for(PlannerInfo *root)
{
	return is_ours(root) ? planning.changes : NULL;
}

static HeapTuple
make_statistics(double ndistinct)
{
	Relation catalog = table_open(StatisticRelationId, AccessShareLock);
	Datum values[Natts_pg_statistic] = {0};
	bool nulls[Natts_pg_statistic] = {0};
	HeapTuple tuple;

	values[Anum_pg_statistic_stadistinct - 1] = Float4GetDatum((float4) ndistinct);
	for (int attnum = Anum_pg_statistic_stanumbers1; attnum <= Natts_pg_statistic; attnum++)
		nulls[attnum - 1] = true;
	tuple = heap_form_tuple(RelationGetDescr(catalog), values, nulls);
	table_close(catalog, AccessShareLock);
	return tuple;
}

/*
 * Rows written together often share a key, which the planner then looks up only once.  A table's
 * own keys have as many matches as any of them, which its size tells better than a sample.
 */
static bool
count_distinct(PlannerInfo *root, RangeTblEntry *rte, AttrNumber attnum, VariableStatData *stats)
{
	DtRows *rows = dt_rows_find(changes_for(root), rte);

	if (rows == NULL || attnum < 1 || attnum > rows->desc->natts)
		return next_stats_hook != NULL && next_stats_hook(root, rte, attnum, stats);
	stats->statsTuple = make_statistics(
		Max((double) dt_rows_count_distinct(rows, attnum), rows->summaries[attnum - 1].nkeys));
	stats->freefunc = heap_freetuple;
	stats->acl_ok = true;
	return true;
}

static void
assume_all_pass(RelOptInfo *rel)
{
	rel->rows = clamp_row_est(rel->tuples);
	foreach_ptr(Path, path, rel->pathlist)
		path->rows = rel->rows;
}

static void
amend_paths(PlannerInfo *root, RelOptInfo *rel, Index rtindex, RangeTblEntry *rte)
{
	QueryEnvironment *changes = changes_for(root);

	if (changes != NULL && !IS_DUMMY_REL(rel))
	{
		if (dt_rows_find(changes, rte) != NULL)
			assume_all_pass(rel);
		else if (rte->rtekind == RTE_RELATION)
			add_range_paths(root, rel, changes);
		dt_bands_amend(rel);
	}
	if (next_paths_hook != NULL)
		next_paths_hook(root, rel, rtindex, rte);
}

/* The planner's default collapse limit.  Only subqueries tend to give a fill a larger join. */
#define MAX_ORDINARY_JOIN 8

static RelOptInfo *
search_joins(PlannerInfo *root, int nrels, List *rels)
{
	bool is_large = is_ours(root) && nrels > MAX_ORDINARY_JOIN;
	RelOptInfo *join = changes_for(root) != NULL || is_large ? dt_join_search_greedily(root, rels) :
															   NULL;

	if (join != NULL)
		return join;
	if (next_search_hook != NULL)
		return next_search_hook(root, nrels, rels);
	return enable_geqo && nrels >= geqo_threshold ? geqo(root, nrels, rels) :
													standard_join_search(root, nrels, rels);
}

void
dt_planning_init(void)
{
	next_stats_hook = get_relation_stats_hook;
	get_relation_stats_hook = count_distinct;
	next_paths_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = amend_paths;
	next_search_hook = join_search_hook;
	join_search_hook = search_joins;
}

PlannedStmt *
dt_plan_whole(Query *query, QueryEnvironment *env)
{
	Planning outer = planning;
	PlannedStmt *volatile plan = NULL;

	planning = (Planning){makeParamList(0)};
	PG_TRY();
	{
		plan = pg_plan_query(dt_catch_prepare(query),
							 DT_QUERY_TEXT,
							 CURSOR_OPT_PARALLEL_OK,
							 planning.mark);
	}
	PG_FINALLY();
	{
		planning = outer;
	}
	PG_END_TRY();
	return plan;
}

static void
set_costs(const Costs *costs)
{
	seq_page_cost = costs->sequential_page;
	random_page_cost = costs->random_page;
	cpu_tuple_cost = costs->tuple;
	from_collapse_limit = costs->from_collapse_limit;
	join_collapse_limit = costs->join_collapse_limit;
	jit_enabled = costs->jit;
}

static PlannedStmt *
plan_as_written(Query *query, QueryEnvironment *env)
{
	Costs usual = {seq_page_cost,
				   random_page_cost,
				   cpu_tuple_cost,
				   from_collapse_limit,
				   join_collapse_limit,
				   jit_enabled};
	Planning outer = planning;
	PlannedStmt *volatile plan = NULL;

	/* A table's first fill may have to delete rows that a restore left in it. */
	if (query->commandType != CMD_SELECT)
		dt_populated_set(rt_fetch(query->resultRelation, query->rtable)->relid, true);

	set_costs(&delta_costs);
	planning = (Planning){makeParamList(0), env};
	PG_TRY();
	{
		/*
		 * A write bypasses the planner hook, which would refuse it.  pg_plan_query() might
		 * print the plan, whose constants can come from rows that a policy hides.
		 */
		plan = query->commandType == CMD_SELECT ?
				   planner(query, DT_QUERY_TEXT, 0, planning.mark) :
				   standard_planner(query, DT_QUERY_TEXT, 0, planning.mark);
	}
	PG_FINALLY();
	{
		set_costs(&usual);
		planning = outer;
	}
	PG_END_TRY();
	return plan;
}

/* Planning another form of a query would take longer than running one that costs less. */
#define MIN_COST_TO_COMPARE 100

PlannedStmt *
dt_plan_delta(Query *query, QueryEnvironment *env)
{
	Query *forms[] = {env != NULL ? dt_variant_parameterized(query) : NULL,
					  query,
					  env != NULL ? dt_variant_split_or(query) : NULL};
	PlannedStmt *best = NULL;

	for (size_t i = 0; i < lengthof(forms); i++)
	{
		PlannedStmt *plan;

		if (forms[i] == NULL || (best != NULL && best->planTree->total_cost < MIN_COST_TO_COMPARE))
			continue;
		plan = plan_as_written(dt_catch_prepare(forms[i]), env);
		if (best == NULL || plan->planTree->total_cost < best->planTree->total_cost)
			best = plan;
	}
	return best;
}

static PlannedStmt *
plan_without_sort(Query *query, QueryEnvironment *env)
{
	bool usual = enable_sort;
	PlannedStmt *volatile plan = NULL;

	enable_sort = false;
	PG_TRY();
	{
		plan = dt_plan_delta(query, env);
	}
	PG_FINALLY();
	{
		enable_sort = usual;
	}
	PG_END_TRY();
	return plan;
}

/*
 * A key can have many more rows than the statistics say, so an index in the wanted order is
 * preferred.  But it may pass over all rows for the few that a condition finds by another index.
 */
PlannedStmt *
dt_plan_probe(Query *query, QueryEnvironment *env)
{
	PlannedStmt *ordered = plan_without_sort(copyObject(query), env);
	PlannedStmt *other;

	if (ordered->planTree->total_cost < MIN_COST_TO_COMPARE)
		return ordered;
	other = dt_plan_delta(query, env);
	return other->planTree->total_cost < ordered->planTree->total_cost / 2 ? other : ordered;
}

double
dt_plan_work(const PlannedStmt *plan)
{
	const Plan *top = plan->planTree;

	if (top->total_cost >= disable_cost)
		return 0;
	return top->total_cost / delta_costs.tuple + top->plan_rows * WORK_OUTPUT_ROW;
}

Cost
dt_plan_cost(List *queries, QueryEnvironment *env)
{
	Cost cost = 0;
	ListCell *cell;

	foreach(cell, queries)
	{
		dt_pruning_add_conditions(lfirst(cell), env);
		cost += dt_plan_delta(lfirst(cell), env)->planTree->total_cost;
	}
	return cost;
}
