/*
 * costs.c
 *		Estimate what a rebuild would cost, and remember what refreshes did cost.
 *
 * Costs are in the unit of rows/budget.h.  The work of a rebuild's queries is counted each time
 * that they run, which covers their joins, indexes and functions better than an estimate could.
 * Writing the result costs the same either way, and is left out.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"

#include "capture/members.h"
#include "compat.h"
#include "compiler/tree/stage.h"
#include "refresh/delta/costs.h"

/* Fewer are read quickly, whatever the size of the sources. */
#define MIN_CHANGES_TO_REBUILD 10000

/* As fitted to bench/shares.py. */
#define COST_CHANGE 3.0		/* to read it, even if it comes to nothing */
#define COST_SOURCE_ROW 2.5 /* for queries that were not counted */
#define COST_STAGE 15000.0	/* to create its table, and drop the former */
#define COST_STAGE_ROW 10.0 /* to store and index it */
#define COST_RESULT_ROW 9.0 /* to compare it with the stored one */

/* A count over sources that were so many times smaller says little of today's plans. */
#define MAX_GROWTH 8

/* Each time that a wary run gives up early, it takes so many more changes to make one wary. */
#define WARINESS_DECAY 1.1f

static double
count_rows(Oid relid, bool inherit)
{
	double of_many = inherit ? dt_members_rows_if_many(relid) : -1;
	double total = 0;

	if (of_many >= 0)
		return Max(of_many, 1);
	foreach_oid(member, inherit ? find_all_inheritors(relid, NoLock, NULL) : list_make1_oid(relid))
	{
		Relation rel = table_open(member, AccessShareLock);
		BlockNumber pages;
		double rows;
		double all_visible;

		estimate_rel_size(rel, NULL, &pages, &rows, &all_visible);
		total += Max(rows, 0);
		table_close(rel, NoLock);
	}
	return Max(total, 1);
}

double
dt_costs_count_rows(const DtRun *run, DtOp *op)
{
	double rows = 1;
	ListCell *cell;

	check_stack_depth();
	if (op->kind == DT_OP_SCAN)
		return count_rows(op->rte->relid, op->rte->inh);
	if (op->kind == DT_OP_STAGE)
		return count_rows(dt_run_stage(run, op->stage)->storage, false);
	foreach(cell, op->inputs)
	{
		double input_rows = dt_costs_count_rows(run, lfirst(cell));

		rows = Max(rows, input_rows);
	}
	return rows;
}

static double
count_source_rows(const DtPlan *plan)
{
	double rows = 1;

	foreach_ptr(DtSource, source, plan->sources)
		rows += count_rows(source->relid, source->inherit);
	return rows;
}

static double
cost_of_queries(const DtRun *run)
{
	const DtKnownCosts *known = &run->state->costs;
	double rows = count_source_rows(run->plan);

	if (rows <= MAX_GROWTH * known->source_rows)
		return known->query_work * rows / known->source_rows;
	return Max(known->query_work, rows * COST_SOURCE_ROW);
}

/* In its place, a fresh read runs the query and fills no stage. */
static double
cost_of_rebuild(const void *arg)
{
	const DtRun *run = arg;
	double cost = cost_of_queries(run) + count_rows(run->state->relid, true) * COST_RESULT_ROW;

	if (run->overlay == NULL)
		foreach_ptr(DtStage, stage, run->plan->tree->stages)
			cost += COST_STAGE +
					count_rows(dt_run_stage(run, stage)->storage, false) * COST_STAGE_ROW;
	return cost;
}

bool
dt_costs_prefer_rebuild(const DtRun *run)
{
	int64 nchanges = dt_run_count_changes(run);

	return nchanges >= MIN_CHANGES_TO_REBUILD &&
		   (double) nchanges * COST_CHANGE > cost_of_rebuild(run);
}

/* The passing of time counts as one, so that this is never 0. */
static float4
size_of_change(const DtRun *run)
{
	return (float4) dt_run_count_changes(run) + 1;
}

DtBudget *
dt_costs_budget(const DtRun *run)
{
	float4 costly = run->state->costs.costly_changes;
	DtBudget *budget = palloc(sizeof(DtBudget));

	*budget = (DtBudget){cost_of_rebuild, run, costly > 0 && size_of_change(run) >= costly};
	return budget;
}

/* It goes through the same queries as a row does in a rebuild. */
double
dt_costs_of_change(const DtRun *run)
{
	const DtKnownCosts *known = &run->state->costs;

	return known->source_rows >= MIN_CHANGES_TO_REBUILD ? known->query_work / known->source_rows :
														  0;
}

void
dt_costs_note_rebuild(DtKnownCosts *costs, const DtPlan *plan, const DtBudget *counted)
{
	costs->query_work = (float4) counted->query_work;
	costs->source_rows = (float4) count_source_rows(plan);
}

/* A run that gives up early never learns whether it had to, so in time one must go on again. */
void
dt_costs_note_giving_up(DtKnownCosts *costs, const DtRun *run)
{
	if (run->budget == NULL)
		return;
	if (run->budget->is_wary)
		costs->costly_changes *= WARINESS_DECAY;
	else if (run->budget->gave_up_late)
		costs->costly_changes = size_of_change(run) / 2;
}
