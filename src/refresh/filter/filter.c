/*
 * filter.c
 *		Keep a refresh from changing frozen rows, and from adding rows that fail an expectation.
 *
 * The filter nets the result's changes and judges each by its own values, so an
 * update is a row that goes and one that comes.  That is enough unless an update can
 * cross the region's edge:
 *
 * - A row that has entered the region is let in; see entrants.c.  Otherwise an order
 *   would vanish when its status became 'closed'.
 * - A row that has left it is kept out while a frozen row has its key; see identity.c.
 *   Otherwise an order that was opened again would be there twice.
 */
#include "postgres.h"

#include "compiler/region.h"
#include "planner/planner.h"
#include "refresh/apply/locator_scan.h"
#include "refresh/filter/entrants.h"
#include "refresh/filter/filter.h"
#include "refresh/rows/execute.h"

/* What lasts for one attempt at a refresh. */
typedef struct Pass
{
	DtTarget *target;
	bool whole;			/* the changes are the difference between the query and the table */
	DtNetter *changes;	/* yet to be judged */
	DtNetter *admitted; /* NULL until then */
	int64 nignored;
	DtEntrants *entrants; /* may be NULL */

	/* If rows can leave the region, and unless "whole". */
	DtLocator *locator;
	DtRows *unsure; /* changes outside the region whose key may be that of a frozen row */
} Pass;

typedef struct Recompute
{
	DtFilter *filter;
	DtBuilder *rows;
	DtApply *apply;
} Recompute;

struct DtFilter
{
	Oid relid;
	DtRegionContext known; /* its region may be NULL */
	DtHistoryEntry *entry;
	DtValidator *validator;
	bool has_expectations;
	bool was_empty;
	List *outside; /* conditions that hold for the rows that are not frozen */
	Pass pass;
};

DtFilter *
dt_filter_create(const DtDefinition *definition, DtState *state, const DtPlan *plan,
				 DtHistoryEntry *entry, TimestampTz watermark)
{
	DtRegion *region = dt_frozen_begin(definition, state, watermark);
	DtFilter *filter;

	if (region == NULL && definition->expectations == NIL)
		return NULL;
	filter = palloc0(sizeof(DtFilter));
	filter->relid = definition->relid;
	filter->known = (DtRegionContext){plan, state, region};
	filter->known.same_query = state->fingerprint == plan->fingerprint || state->fingerprint == 0;
	filter->entry = entry;
	filter->validator = dt_validator_create(definition, entry);
	filter->has_expectations = definition->expectations != NIL;
	filter->was_empty = !state->initialized && region == NULL;
	if (region != NULL)
	{
		DtTarget *target = dt_target_open(filter->relid);

		filter->outside = dt_region_outside(region->predicate);
		filter->known.identity = dt_identity_find(target, plan, region->predicate);
		dt_target_close(target);
	}
	return filter;
}

void
dt_filter_use_log(DtFilter *filter, DtFeed *feed)
{
	if (filter != NULL)
		filter->known.feed = feed;
}

bool
dt_filter_is_outdated(DtFilter *filter)
{
	return filter != NULL && dt_validator_is_outdated(filter->validator);
}

DtRegion *
dt_filter_region(DtFilter *filter)
{
	return filter != NULL ? filter->known.region : NULL;
}

Query *
dt_filter_query(const DtDefinition *definition, DtRegion *region, const DtPlan *plan, Query *query)
{
	List *outside = region != NULL ? dt_region_outside(region->predicate) : NIL;
	DtBuilder *builder =
		dt_select_from_query(query, list_concat(outside, dt_expectations_kept(definition)));
	DtTarget *target = dt_target_open(definition->relid);
	DtIdentity identity = {0};

	if (region != NULL)
		identity = dt_identity_find(target, plan, region->predicate);
	if (identity.can_cross)
		dt_identity_exclude_frozen(&identity, target, region->predicate, builder);
	dt_target_close(target);
	return builder->query;
}

static Pass *
begin_pass(DtFilter *filter, bool whole)
{
	Pass *pass = &filter->pass;

	*pass = (Pass){dt_target_open(filter->relid), whole};
	pass->changes = dt_netter_create(pass->target->changes_desc, NULL);
	dt_validator_begin(filter->validator, whole, filter->was_empty);
	return pass;
}

static void
admit(DtFilter *filter, DtChange *change)
{
	if (ItemPointerIsValid(&change->tid))
		dt_netter_subtract(filter->pass.admitted, change->values, change->nulls, &change->tid);
	else
		dt_netter_add(filter->pass.admitted, change->values, change->nulls, change->weight);
}

static bool
removes_stored_row(Pass *pass, DtChange *change)
{
	ItemPointerData tid;

	if (change->weight > 0)
		return false;
	dt_locator_search(pass->locator, change->values, change->nulls);
	return dt_locator_next(pass->locator, &tid);
}

static void
judge(DtChange *change, void *arg)
{
	DtFilter *filter = arg;
	Pass *pass = &filter->pass;
	bool frozen = dt_frozen_contains(filter->known.region, change->values, change->nulls);

	if (pass->entrants != NULL)
		dt_entrants_note(pass->entrants, change, frozen);
	if (frozen)
		dt_change_count(change, &pass->nignored);
	else if (pass->unsure != NULL && !removes_stored_row(pass, change))
	{
		dt_change_count(change, &pass->nignored);
		dt_rows_add(pass->unsure, change->values, change->nulls);
	}
	else if (dt_validator_admits(filter->validator, change))
		admit(filter, change);
}

/*
 * Takes a change that was counted as ignored, but is not.  A row that goes is not in the table:
 * it was dropped, or hidden by a frozen row that has since been erased.
 */
static void
reconsider(Datum *values, bool *nulls, void *arg)
{
	DtFilter *filter = arg;
	DtChange change = {values, nulls, DatumGetInt64(values[filter->pass.target->ncolumns])};

	filter->pass.nignored -= change.weight > 0 ? change.weight : -change.weight;
	if (dt_validator_admits(filter->validator, &change) && change.weight > 0)
		admit(filter, &change);
}

static void
exclude_frozen_keys(DtFilter *filter, DtBuilder *builder)
{
	dt_identity_exclude_frozen(&filter->known.identity,
							   filter->pass.target,
							   filter->known.region->predicate,
							   builder);
}

static void
judge_by_key(DtFilter *filter, DtRows *changes)
{
	QueryEnvironment *env = create_queryEnv();
	DtBuilder *builder = dt_select_from_rows(changes, env, NIL);

	dt_builder_output(builder, (Expr *) dt_builder_var(1, changes->desc, changes->desc->natts));
	exclude_frozen_keys(filter, builder);
	dt_execute_delta(builder->query, env, (DtSink){reconsider, filter});
}

static void
judge_changes(DtFilter *filter)
{
	Pass *pass = &filter->pass;

	if (filter->known.identity.can_cross && !pass->whole)
	{
		pass->locator = dt_locator_open(pass->target, filter->known.state->locator);
		pass->unsure = dt_rows_create(pass->target->changes_desc);
	}
	dt_netter_drain(pass->changes, judge, filter);
	if (pass->locator != NULL)
		dt_locator_close(pass->locator);
	if (dt_rows_count(pass->unsure) > 0)
		judge_by_key(filter, pass->unsure);
	dt_rows_end(pass->unsure);
}

DtSink
dt_filter_begin(DtFilter *filter)
{
	return dt_netter_changes_sink(begin_pass(filter, false)->changes);
}

void
dt_filter_pass(DtFilter *filter, DtApply *apply, int64 nskipped)
{
	Pass *pass = &filter->pass;

	pass->admitted = dt_apply_netter(apply);
	if (filter->known.region != NULL)
		pass->entrants =
			dt_entrants_begin(&filter->known, pass->target, !pass->whole && nskipped == 0);
	judge_changes(filter);
	if (pass->entrants != NULL)
	{
		DtRows *entrants = dt_entrants_finish(pass->entrants);

		dt_rows_read(entrants, (DtSink){reconsider, filter});
		dt_rows_end(entrants);
	}
	dt_target_close(pass->target);
	dt_validator_enforce(filter->validator);

	/* A recompute does not look at what has become of frozen rows. */
	if (filter->known.region != NULL)
		filter->entry->rows_ignored = pass->whole ? -1 : Max(pass->nignored + nskipped, 0);
}

static void
compare_and_pass(void *arg)
{
	Recompute *recompute = arg;
	DtFilter *filter = recompute->filter;
	DtRegion *region = filter->known.region;
	Pass *pass = begin_pass(filter, true);

	if (filter->known.identity.can_cross)
		exclude_frozen_keys(filter, recompute->rows);
	dt_execute_whole(recompute->rows->query, dt_netter_rows_sink(pass->changes));
	dt_target_subtract_rows(pass->target, pass->changes, region != NULL ? region->test : NULL);
	dt_filter_pass(filter, recompute->apply, 0);
}

DtRowCounts
dt_filter_apply_query(DtFilter *filter, DtDestination destination, Query *query, bool skip)
{
	Recompute recompute = {filter,
						   dt_select_from_query(query, skip ? filter->outside : NIL),
						   dt_apply_begin(destination)};

	dt_planner_while_filling(filter->relid, compare_and_pass, &recompute);
	return dt_apply_finish_located(recompute.apply);
}

void
dt_filter_finish(DtFilter *filter, bool recount, DtRowCounts *counts)
{
	recount |= filter->entry->action == DT_ACTION_REINITIALIZE;
	if (recount && filter->has_expectations && !filter->was_empty)
		counts->deleted +=
			dt_validator_check_stored(filter->validator, filter->known.region, false).deleted;
	dt_validator_finish(filter->validator);
}
