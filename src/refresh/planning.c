/*
 * planning.c
 *		Plan the queries of a refresh.
 *
 * Changes have no statistics, and the planner's defaults would have few of them
 * pass a condition and many of them match.  The first mistake gives nested
 * loops over them, and the second scans of whole tables.
 */
#include "postgres.h"

#include "jit/jit.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "optimizer/planner.h"
#include "tcop/tcopprot.h"
#include "utils/selfuncs.h"

#include "refresh/planning.h"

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
static bool planning_delta = false;

static bool
is_changes(RangeTblEntry *rte)
{
	return planning_delta && rte->rtekind == RTE_NAMEDTUPLESTORE;
}

static bool
assume_distinct(PlannerInfo *root, RangeTblEntry *rte, AttrNumber attnum, VariableStatData *stats)
{
	if (!is_changes(rte))
		return next_stats_hook != NULL && next_stats_hook(root, rte, attnum, stats);
	stats->isunique = true;
	return true;
}

static void
assume_all_pass(PlannerInfo *root, RelOptInfo *rel, Index rtindex, RangeTblEntry *rte)
{
	ListCell *cell;

	if (is_changes(rte) && !IS_DUMMY_REL(rel))
	{
		rel->rows = clamp_row_est(rel->tuples);
		foreach(cell, rel->pathlist)
			((Path *) lfirst(cell))->rows = rel->rows;
	}
	if (next_paths_hook != NULL)
		next_paths_hook(root, rel, rtindex, rte);
}

void
dt_planning_init(void)
{
	next_stats_hook = get_relation_stats_hook;
	get_relation_stats_hook = assume_distinct;
	next_paths_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = assume_all_pass;
}

PlannedStmt *
dt_plan_whole(Query *query)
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
dt_plan_delta(Query *query)
{
	Costs usual = {seq_page_cost,
				   random_page_cost,
				   cpu_tuple_cost,
				   from_collapse_limit,
				   jit_enabled};
	PlannedStmt *volatile plan = NULL;

	set_costs(&delta_costs);
	planning_delta = true;
	PG_TRY();
	{
		/* A write bypasses the planner hook, which would refuse it. */
		plan = query->commandType == CMD_SELECT ? pg_plan_query(query, DT_QUERY_TEXT, 0, NULL) :
												  standard_planner(query, DT_QUERY_TEXT, 0, NULL);
	}
	PG_FINALLY();
	{
		set_costs(&usual);
		planning_delta = false;
	}
	PG_END_TRY();
	return plan;
}
