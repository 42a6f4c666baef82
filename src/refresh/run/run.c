/*
 * run.c
 *		One execution of a plan: all that belongs to a single refresh or fresh read.
 */
#include "postgres.h"

#include "compat.h"
#include "compiler/queries/builder.h"
#include "compiler/queries/clock_delta.h"
#include "compiler/region.h"
#include "compiler/stages/counts.h"
#include "compiler/stages/kinds.h"
#include "refresh/run/run.h"

static void
use_plan(DtRun *run, const DtPlan *plan)
{
	List *stages = plan->tree != NULL ? plan->tree->stages : NIL;
	ListCell *cell;

	run->plan = plan;
	if (stages != NIL)
		run->stages = palloc0(((DtStage *) llast(stages))->number * sizeof(DtStageState));
	foreach(cell, stages)
		*dt_run_stage(run, (DtStage *) lfirst(cell)) = (DtStageState){lfirst(cell), run};
}

DtRun *
dt_run_init(const DtPlan *plan, const DtState *state)
{
	DtRun *run = palloc0(sizeof(DtRun));

	use_plan(run, plan);
	run->state = state;
	return run;
}

/* "own" is the run's plan, which must be a copy if there is a region. */
static void
skip_frozen_keys(DtRun *run, DtPlan *own)
{
	DtRegion *region = dt_filter_region(run->filter);
	DtSkippedKeys *skipped;

	if (region == NULL || run->plan->tree == NULL)
		return;
	Assert(own == run->plan);
	skipped = dt_region_skip(own, dt_region_outside(region->predicate));

	/* The changes that a counts stage skips are counted at its group. */
	foreach_ptr(DtStage, stage, own->tree->stages)
		if (stage->kind != &dt_counts_stage)
			dt_run_stage(run, stage)->skipped = skipped[stage->number - 1];
}

static void
set_clock(DtRun *run, DtPlan *own, DtInstant now)
{
	DtInstant before = {run->state->data_timestamp, dt_watermark_value(run->state)};

	run->ticks = dt_clock_set(own, before, now);
	foreach_ptr(DtStage, stage, run->plan->tree != NULL ? run->plan->tree->stages : NIL)
		if (dt_run_stage(run, stage)->skipped.input != NULL)
			dt_clock_set_copy(dt_run_stage(run, stage)->skipped.input, now);
}

/* NULL if the run can use the plan as it is. */
static DtPlan *
copy_to_change(const DtPlan *plan, bool has_region)
{
	return plan->reads_clock || has_region ? dt_plan_copy(plan) : NULL;
}

/* Once the run has its filter and its instant.  "own" is from copy_to_change(). */
static void
adapt_plan(DtRun *run, DtPlan *own)
{
	skip_frozen_keys(run, own);
	if (run->plan->reads_clock)
		set_clock(run, own, run->instant);
}

DtRun *
dt_run_begin(const DtPlan *plan, const DtDefinition *definition, DtState *state,
			 DtHistoryEntry *entry, TimestampTz watermark, DtOverlay *overlay)
{
	DtPlan *own = copy_to_change(plan, definition->frozen.text != NULL);
	DtRun *run = dt_run_init(own != NULL ? own : plan, state);

	run->instant = (DtInstant){entry->data_timestamp, watermark};
	run->overlay = overlay;
	run->filter = dt_filter_create(definition, state, run->plan, entry, watermark);
	adapt_plan(run, own);
	return run;
}

/* A run for the same changes, between the same instants. */
static DtRun *
run_alongside(const DtRun *run, const DtPlan *plan, DtFilter *filter)
{
	DtPlan *own = copy_to_change(plan, dt_filter_region(filter) != NULL);
	DtRun *other = dt_run_init(own != NULL ? own : plan, run->state);

	other->instant = run->instant;
	other->feed = run->feed;
	other->upstream = run->upstream;
	other->fetched = run->fetched;
	other->filter = filter;
	adapt_plan(other, own);
	return other;
}

DtRun *
dt_run_instead(const DtRun *run, const DtPlan *plan)
{
	DtRun *other = run_alongside(run, plan, run->filter);

	other->overlay = run->overlay;
	foreach_ptr(DtStage, stage, plan->tree != NULL ? plan->tree->stages : NIL)
		dt_run_stage(other, stage)->storage = dt_run_stage(run, stage)->storage;
	if (run->budget != NULL)
		other->budget = memcpy(palloc(sizeof(DtBudget)), run->budget, sizeof(DtBudget));
	return other;
}

DtRun *
dt_run_beside(const DtRun *run, const DtPlan *plan)
{
	return run_alongside(run, plan, NULL);
}

DtRun *
dt_run_as_written(const DtRun *run)
{
	DtPlan *plan = dt_once_as_written(run->plan);
	DtRun *other;

	if (plan == NULL)
		return NULL;
	other = dt_run_init(plan, run->state);
	other->filter = run->filter;
	other->overlay = run->overlay;
	skip_frozen_keys(other, plan);
	return other;
}

void
dt_run_set_changes(DtRun *run, DtFeed *feed, List *upstream)
{
	run->feed = feed;
	run->upstream = upstream;
	dt_filter_use_log(run->filter, feed);
}

static DtOverlay *
upstream_overlay(const DtRun *run, const DtSource *source)
{
	foreach_ptr(DtOverlay, overlay, run->upstream)
		if (overlay->relid == source->relid)
			return overlay;
	return NULL;
}

/* NULL unless the source is a copy. */
static DtRows *
fetched_changes(const DtRun *run, const DtSource *source)
{
	foreach_oid(copy, run->plan->copies)
		if (copy == source->relid)
			return list_nth(run->fetched, foreach_current_index(copy));
	return NULL;
}

int64
dt_run_source_changes(const DtRun *run, const DtSource *source)
{
	DtRows *fetched;

	if (run->feed == NULL)
		return 0;
	if ((fetched = fetched_changes(run, source)) != NULL)
		return fetched->count;
	return dt_capture_count(run->feed, source) + dt_overlay_size(upstream_overlay(run, source));
}

int64
dt_run_count_changes(const DtRun *run)
{
	int64 nchanges = 0;
	ListCell *cell;

	foreach(cell, run->plan->sources)
		nchanges += dt_run_source_changes(run, lfirst(cell));
	return nchanges;
}

typedef struct Delivery
{
	const Bitmapset *columns;
	int weight_column;
	Datum *values;
	bool *nulls;
	DtChangeFunction deliver;
	void *arg;
} Delivery;

static void
deliver_fetched(Datum *values, bool *nulls, void *arg)
{
	Delivery *delivery = arg;
	int count = 0;

	for (int attnum = -1; (attnum = bms_next_member(delivery->columns, attnum)) >= 0; count++)
	{
		delivery->values[count] = values[attnum - 1];
		delivery->nulls[count] = nulls[attnum - 1];
	}
	delivery->deliver(delivery->values,
					  delivery->nulls,
					  (int) DatumGetInt64(values[delivery->weight_column]),
					  delivery->arg);
}

static void
read_fetched(DtRows *changes, const Bitmapset *columns, DtChangeFunction deliver, void *arg)
{
	int natts = changes->desc->natts;
	Delivery delivery =
		{columns, natts - 1, palloc(natts * sizeof(Datum)), palloc(natts), deliver, arg};

	dt_rows_read(changes, (DtSink){deliver_fetched, &delivery});
}

void
dt_run_read_changes(const DtRun *run, DtSource *source, DtChangeFunction deliver, void *arg)
{
	DtOverlay *overlay = upstream_overlay(run, source);
	DtRows *fetched = fetched_changes(run, source);

	if (fetched != NULL)
		read_fetched(fetched, source->columns, deliver, arg);
	else
		dt_capture_read(run->feed, source, deliver, arg);
	if (overlay != NULL)
		dt_overlay_read(overlay, source->columns, deliver, arg);
}

static Oid
table_of_stage(int number, const void *run)
{
	Oid storage = ((const DtRun *) run)->stages[number - 1].storage;

	Assert(OidIsValid(storage));
	return storage;
}

void *
dt_run_bind(const DtRun *run, void *queries)
{
	if (run->stages != NULL)
		dt_builder_bind_stages(queries, table_of_stage, run);
	return queries;
}

Query *
dt_run_result_query(const DtRun *run)
{
	return dt_run_bind(run, dt_builder_current(NULL, run->plan->tree->root));
}

DtDestination
dt_run_destination(const DtRun *run)
{
	const DtState *state = run->state;

	return (DtDestination){state->relid,
						   state->locator,
						   OidIsValid(state->locator) ? state->key : NULL,
						   run->overlay};
}

DtRowCounts
dt_run_apply_query(DtRun *run, Query *query, bool skip_frozen)
{
	if (run->filter != NULL)
		return dt_filter_apply_query(run->filter, dt_run_destination(run), query, skip_frozen);
	return dt_apply_result(dt_run_destination(run), copyObject(query));
}
