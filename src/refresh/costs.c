/*
 * costs.c
 *		Guess whether a rebuild would be quicker than applying the changes.
 *
 * The guess rests on row counts alone, so the same state gives the same choice.
 * Writing the result costs the same either way, and is left out.
 */
#include "postgres.h"

#include <math.h>

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"

#include "compiler/stage.h"
#include "refresh/costs.h"

/* Fewer changes than this are applied quickly, whatever the size of the sources. */
#define MIN_CHANGES_TO_REBUILD 10000

/* In rows scanned, as fitted to bench/shares.py. */
#define COST_CHANGE 4.5		   /* read and net a change */
#define COST_JOINED_CHANGE 3.0 /* and look it up in another source */
#define COST_JOINED_ROW 0.7
#define COST_RESCANNED_ROW 3.0
#define COST_STAGE_ROW 10.0 /* fill and index it */
#define COST_TOUCHED_GROUP 35.0
#define COST_TOUCHED_WINDOW_ROW 22.0
#define COST_RESULT_ROW 9.0 /* compare it, or look it up */

#define ROWS_IN_A_PARTITION 10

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
	ListCell *cell;

	foreach(cell, members)
	{
		Relation rel = table_open(lfirst_oid(cell), AccessShareLock);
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
dt_costs_count_rows(DtOp *op)
{
	double rows = 1;
	ListCell *cell;

	check_stack_depth();
	if (op->kind == DT_OP_SCAN)
		return count_rows(op->rte->relid, op->rte->inh);
	if (op->kind == DT_OP_STAGE)
		return count_rows(op->stage->storage, false);
	foreach(cell, op->inputs)
	{
		double input_rows = dt_costs_count_rows(lfirst(cell));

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
estimate_sources(List *sources)
{
	int njoins = list_length(sources) - 1;
	Estimate estimate = {0};
	double share = 0;
	ListCell *cell;

	foreach(cell, sources)
	{
		DtSource *source = lfirst(cell);
		double rows = count_rows(source->relid, source->inherit);

		share += source->nchanges / rows / 2;
		estimate.rows = Max(estimate.rows, rows);
		estimate.rebuild += rows;
	}
	estimate.updates = share * estimate.rows;
	estimate.rebuild += njoins * estimate.rows * COST_JOINED_ROW;
	estimate.incremental = 2 * estimate.updates * (COST_CHANGE + njoins * COST_JOINED_CHANGE);
	return estimate;
}

static bool
rescans_touched_groups(DtStage *stage)
{
	ListCell *cell;

	foreach(cell, stage->stored)
		if (((DtStageColumn *) lfirst(cell))->rule == DT_RULE_RESCAN)
			return stage->kind == DT_STAGE_GROUP;
	return false;
}

static void
estimate_stage(Estimate *estimate, DtStage *stage)
{
	double rows = count_rows(stage->storage, false);

	estimate->rebuild += rows * COST_STAGE_ROW;
	if (stage->kind == DT_STAGE_WINDOW || stage->kind == DT_STAGE_QUERY)
		estimate->incremental += share_hit(estimate, rows / ROWS_IN_A_PARTITION) * rows *
								 COST_TOUCHED_WINDOW_ROW;
	else
		estimate->incremental += share_hit(estimate, rows) * rows * COST_TOUCHED_GROUP;
	if (rescans_touched_groups(stage))
		estimate->incremental += share_hit(estimate, rows) * estimate->rows * COST_RESCANNED_ROW;
}

bool
dt_costs_prefer_rebuild(Oid relid, DtPlan *plan)
{
	Estimate estimate;
	double rows;
	ListCell *cell;

	if (dt_plan_count_changes(plan) < MIN_CHANGES_TO_REBUILD)
		return false;

	estimate = estimate_sources(plan->sources);
	foreach(cell, plan->tree->stages)
		estimate_stage(&estimate, lfirst(cell));
	rows = count_rows(relid, false);
	return estimate.rebuild + rows * COST_RESULT_ROW <
		   estimate.incremental + Min(estimate.updates, rows) * COST_RESULT_ROW;
}
