/*
 * planning.c
 *		Plan the queries of a refresh.
 *
 * Changes have no statistics, and the planner's defaults would have few of them
 * pass a condition and many of them match.  The first mistake gives nested
 * loops over them, and the second scans of whole tables.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_statistic.h"
#include "jit/jit.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "tcop/tcopprot.h"
#include "utils/rel.h"
#include "utils/selfuncs.h"

#include "catalog/populated.h"
#include "refresh/rows/planning.h"
#include "refresh/rows/ranges.h"
#include "refresh/rows/rows.h"

typedef struct Costs
{
	double sequential_page;
	double random_page;
	double tuple;
	int collapse_limit;
	bool jit;
} Costs;

/*
 * The pages near rows that were just written are nearly always cached.  There a
 * lookup takes as long as scanning some fifteen rows, where the default costs
 * would make it a hundred.  The changes must also be free to join a table deep
 * within a subquery first.
 */
static const Costs delta_costs = {0.25, 0.25, 0.04, 20, false};

static get_relation_stats_hook_type next_stats_hook = NULL;
static set_rel_pathlist_hook_type next_paths_hook = NULL;

/* The query being planned, and the changes that it can read, if any. */
typedef struct Planning
{
	Query *query;
	QueryEnvironment *changes;
} Planning;

static Planning planning;

/* Folding a constant can plan other queries meanwhile, where the names mean nothing. */
static QueryEnvironment *
changes_for(PlannerInfo *root)
{
	while (root->parent_root != NULL)
		root = root->parent_root;
	return root->parse == planning.query ? planning.changes : NULL;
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

/* Rows written together often share a key, which the planner then looks up only once. */
static bool
count_distinct(PlannerInfo *root, RangeTblEntry *rte, AttrNumber attnum, VariableStatData *stats)
{
	DtRows *rows = dt_rows_find(changes_for(root), rte);

	if (rows == NULL || attnum < 1 || attnum > rows->desc->natts)
		return next_stats_hook != NULL && next_stats_hook(root, rte, attnum, stats);
	stats->statsTuple = make_statistics((double) dt_rows_count_distinct(rows, attnum));
	stats->freefunc = heap_freetuple;
	stats->acl_ok = true;
	return true;
}

static void
assume_all_pass(RelOptInfo *rel)
{
	ListCell *cell;

	rel->rows = clamp_row_est(rel->tuples);
	foreach(cell, rel->pathlist)
		((Path *) lfirst(cell))->rows = rel->rows;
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
			dt_ranges_add_paths(root, rel, changes);
	}
	if (next_paths_hook != NULL)
		next_paths_hook(root, rel, rtindex, rte);
}

void
dt_planning_init(void)
{
	next_stats_hook = get_relation_stats_hook;
	get_relation_stats_hook = count_distinct;
	next_paths_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = amend_paths;
}

PlannedStmt *
dt_plan_whole(Query *query, QueryEnvironment *env)
{
	return pg_plan_query(query, DT_QUERY_TEXT, CURSOR_OPT_PARALLEL_OK, NULL);
}

static void
set_costs(const Costs *costs)
{
	seq_page_cost = costs->sequential_page;
	random_page_cost = costs->random_page;
	cpu_tuple_cost = costs->tuple;
	from_collapse_limit = costs->collapse_limit;
	jit_enabled = costs->jit;
}

PlannedStmt *
dt_plan_delta(Query *query, QueryEnvironment *env)
{
	Costs usual = {seq_page_cost,
				   random_page_cost,
				   cpu_tuple_cost,
				   from_collapse_limit,
				   jit_enabled};
	Planning outer = planning;
	PlannedStmt *volatile plan = NULL;

	/* A table's first fill may have to delete rows that a restore left in it. */
	if (query->commandType != CMD_SELECT)
		dt_populated_set(rt_fetch(query->resultRelation, query->rtable)->relid, true);

	set_costs(&delta_costs);
	planning = (Planning){query, env};
	PG_TRY();
	{
		/*
		 * A write bypasses the planner hook, which would refuse it.  pg_plan_query() might
		 * print the plan, whose constants can come from rows that a policy hides.
		 */
		plan = query->commandType == CMD_SELECT ? planner(query, DT_QUERY_TEXT, 0, NULL) :
												  standard_planner(query, DT_QUERY_TEXT, 0, NULL);
	}
	PG_FINALLY();
	{
		set_costs(&usual);
		planning = outer;
	}
	PG_END_TRY();
	return plan;
}

Cost
dt_plan_cost(List *queries, QueryEnvironment *env)
{
	Cost cost = 0;
	ListCell *cell;

	foreach(cell, queries)
		cost += dt_plan_delta(lfirst(cell), env)->planTree->total_cost;
	return cost;
}
