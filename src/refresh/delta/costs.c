/*
 * costs.c
 *		Guess whether a rebuild would be quicker than applying the changes.
 *
 * The guess rests on row counts alone, so the same state gives the same choice.
 * Writing the result costs the same either way, and is left out.
 *
 * Changes may all fall in one partition or each in another, so how many rows a
 * stage computes again is not guessed.  It gets an allowance instead.
 */
#include "postgres.h"

#include <math.h>

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"
#include "compat.h"
#include "refresh/stages/methods.h"

#include "compiler/tree/stage.h"
#include "refresh/delta/costs.h"

/* Less than this is done quickly, whatever the size of the sources. */
#define MIN_CHANGES_TO_REBUILD 10000
#define MIN_ALLOWED_COST 1000000.0

/* In rows scanned, as fitted to bench/shares.py.  Each kind of stage has two more. */
#define COST_CHANGE 4.5		   /* read and net a change */
#define COST_JOINED_CHANGE 3.0 /* and look it up in another source */
#define COST_JOINED_ROW 0.7
#define COST_STAGE_ROW 10.0 /* fill and index it */
#define COST_RESULT_ROW 9.0 /* compare it, or look it up */

typedef struct Estimate
{
	double rows;	/* of the largest source */
	double updates; /* how many of those the changes come to */
	double incremental;
	double rebuild;
} Estimate;

static double
count_rows(Oid relid, bool inherit)
{
	List *members = inherit ? find_all_inheritors(relid, NoLock, NULL) : list_make1_oid(relid);
	double total = 0;

	foreach_oid(member, members)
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

/* The share of so many things that the updates hit, if they fall at random. */
static double
share_hit(Estimate *estimate, double count)
{
	return 1 - exp(-estimate->updates / count);
}

/* A change to a share of any source is taken to reach that share of the largest. */
static Estimate
estimate_sources(const DtRun *run)
{
	List *sources = run->plan->sources;
	int njoins = list_length(sources) - 1;
	Estimate estimate = {0};
	double share = 0;

	foreach_ptr(DtSource, source, sources)
	{
		double rows = count_rows(source->relid, source->inherit);

		share += (double) dt_run_source_changes(run, source) / rows / 2;
		estimate.rows = Max(estimate.rows, rows);
		estimate.rebuild += rows;
	}
	estimate.updates = share * estimate.rows;
	estimate.rebuild += njoins * estimate.rows * COST_JOINED_ROW;
	estimate.incremental = 2 * estimate.updates * (COST_CHANGE + njoins * COST_JOINED_CHANGE);
	return estimate;
}

static void
estimate_stage(Estimate *estimate, DtStageState *state)
{
	double rows = count_rows(state->storage, false);
	double touched = share_hit(estimate, rows) * rows;

	estimate->rebuild += rows * COST_STAGE_ROW;
	estimate->incremental += touched * dt_stage_methods(state->stage)->touched_row_cost;
}

static bool
may_compute_again(DtTree *tree)
{
	foreach_ptr(DtStage, stage, tree->stages)
		if (stage->rescan != DT_RESCAN_RARELY)
			return true;
	return false;
}

bool
dt_costs_prefer_rebuild(DtRun *run)
{
	const DtPlan *plan = run->plan;
	bool few_changes = dt_run_count_changes(run) < MIN_CHANGES_TO_REBUILD;
	Estimate estimate;
	double rows;
	ListCell *cell;

	if (few_changes && !may_compute_again(plan->tree))
		return false;

	estimate = estimate_sources(run);
	foreach(cell, plan->tree->stages)
		estimate_stage(&estimate, dt_run_stage(run, (DtStage *) lfirst(cell)));
	rows = count_rows(run->state->relid, false);
	estimate.rebuild += rows * COST_RESULT_ROW;
	estimate.incremental += Min(estimate.updates, rows) * COST_RESULT_ROW;

	foreach_ptr(DtStage, stage, plan->tree->stages)
		dt_run_stage(run, stage)->allowance = Max(estimate.rebuild, MIN_ALLOWED_COST) /
											  dt_stage_methods(stage)->rescanned_row_cost;
	return !few_changes && estimate.rebuild < estimate.incremental;
}
