/*
 * screen.c
 *		Keep a refresh from changing frozen rows, and from adding rows that fail an expectation.
 *
 * The screen nets the result's changes and judges each by its own values, so an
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
#include "compiler/tree/stage.h"
#include "planner/planner.h"
#include "refresh/apply/locator.h"
#include "refresh/rows/execute.h"
#include "refresh/screen/entrants.h"
#include "refresh/screen/screen.h"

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
	DtScreen *screen;
	DtBuilder *rows;
	DtApply *apply;
} Recompute;

struct DtScreen
{
	Oid relid;
	DtCircumstances known; /* its region may be NULL */
	DtHistoryEntry *entry;
	DtAudit *audit;
	bool has_expectations;
	bool was_empty;
	List *outside; /* conditions that hold for the rows that are not frozen */
	Pass pass;
};

DtScreen *
dt_screen_create(const DtDefinition *definition, DtState *state, const DtPlan *plan,
				 DtHistoryEntry *entry)
{
	DtRegion *region = dt_frozen_begin(definition, state);
	DtScreen *screen;

	if (region == NULL && definition->expectations == NIL)
		return NULL;
	screen = palloc0(sizeof(DtScreen));
	screen->relid = definition->relid;
	screen->known = (DtCircumstances){plan, state, region};
	screen->known.same_query = state->fingerprint == plan->fingerprint || state->fingerprint == 0;
	screen->entry = entry;
	screen->audit = dt_audit_create(definition, entry);
	screen->has_expectations = definition->expectations != NIL;
	screen->was_empty = !state->initialized && region == NULL;
	if (region != NULL)
	{
		DtTarget *target = dt_target_open(screen->relid);

		screen->outside = dt_region_outside(region->predicate);
		screen->known.identity = dt_identity_find(target, plan, region->predicate);
		dt_target_close(target);
	}
	return screen;
}

void
dt_screen_use_log(DtScreen *screen, DtFeed *feed)
{
	if (screen != NULL)
		screen->known.feed = feed;
}

bool
dt_screen_is_outdated(DtScreen *screen)
{
	return screen != NULL && dt_audit_is_outdated(screen->audit);
}

DtRegion *
dt_screen_region(DtScreen *screen)
{
	return screen != NULL ? screen->known.region : NULL;
}

Query *
dt_screen_query(const DtDefinition *definition, DtRegion *region, const DtPlan *plan, Query *query)
{
	List *outside = region != NULL ? dt_region_outside(region->predicate) : NIL;
	DtBuilder *builder = dt_formula_filter(query,
										   list_concat(outside, dt_expectations_kept(definition)));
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
begin_pass(DtScreen *screen, bool whole)
{
	Pass *pass = &screen->pass;

	*pass = (Pass){dt_target_open(screen->relid), whole};
	pass->changes = dt_netter_create(pass->target->changes_desc, NULL);
	dt_audit_begin(screen->audit, whole, screen->was_empty);
	return pass;
}

static void
admit(DtScreen *screen, DtChange *change)
{
	if (ItemPointerIsValid(&change->tid))
		dt_netter_subtract(screen->pass.admitted, change->values, change->nulls, &change->tid);
	else
		dt_netter_add(screen->pass.admitted, change->values, change->nulls, change->weight);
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
	DtScreen *screen = arg;
	Pass *pass = &screen->pass;
	bool frozen = dt_frozen_contains(screen->known.region, change->values, change->nulls);

	if (pass->entrants != NULL)
		dt_entrants_note(pass->entrants, change, frozen);
	if (frozen)
		dt_change_count(change, &pass->nignored);
	else if (pass->unsure != NULL && !removes_stored_row(pass, change))
	{
		dt_change_count(change, &pass->nignored);
		dt_rows_add(pass->unsure, change->values, change->nulls);
	}
	else if (dt_audit_admits(screen->audit, change))
		admit(screen, change);
}

/*
 * Takes a change that was counted as ignored, but is not.  A row that goes is not in the table:
 * it was dropped, or hidden by a frozen row that has since been erased.
 */
static void
reconsider(Datum *values, bool *nulls, void *arg)
{
	DtScreen *screen = arg;
	DtChange change = {values, nulls, DatumGetInt64(values[screen->pass.target->ncolumns])};

	screen->pass.nignored -= change.weight > 0 ? change.weight : -change.weight;
	if (dt_audit_admits(screen->audit, &change) && change.weight > 0)
		admit(screen, &change);
}

static void
exclude_frozen_keys(DtScreen *screen, DtBuilder *builder)
{
	dt_identity_exclude_frozen(&screen->known.identity,
							   screen->pass.target,
							   screen->known.region->predicate,
							   builder);
}

static void
judge_by_key(DtScreen *screen, DtRows *changes)
{
	QueryEnvironment *env = create_queryEnv();
	DtBuilder *builder = dt_formula_filter_rows(changes, env, NIL);

	dt_builder_output(builder, (Expr *) dt_builder_var(1, changes->desc, changes->desc->natts));
	exclude_frozen_keys(screen, builder);
	dt_execute_delta(builder->query, env, (DtSink){reconsider, screen});
}

static void
judge_changes(DtScreen *screen)
{
	Pass *pass = &screen->pass;

	if (screen->known.identity.can_cross && !pass->whole)
	{
		pass->locator = dt_locator_open(pass->target, screen->known.state->locator);
		pass->unsure = dt_rows_create(pass->target->changes_desc);
	}
	dt_netter_drain(pass->changes, judge, screen);
	if (pass->locator != NULL)
		dt_locator_close(pass->locator);
	if (dt_rows_count(pass->unsure) > 0)
		judge_by_key(screen, pass->unsure);
	dt_rows_end(pass->unsure);
}

DtSink
dt_screen_begin(DtScreen *screen)
{
	return dt_netter_changes_sink(begin_pass(screen, false)->changes);
}

void
dt_screen_pass(DtScreen *screen, DtApply *apply, int64 nskipped)
{
	Pass *pass = &screen->pass;

	pass->admitted = dt_apply_netter(apply);
	if (screen->known.region != NULL)
		pass->entrants =
			dt_entrants_begin(&screen->known, pass->target, !pass->whole && nskipped == 0);
	judge_changes(screen);
	if (pass->entrants != NULL)
	{
		DtRows *entrants = dt_entrants_finish(pass->entrants);

		dt_rows_read(entrants, (DtSink){reconsider, screen});
		dt_rows_end(entrants);
	}
	dt_target_close(pass->target);
	dt_audit_enforce(screen->audit);

	/* A recompute does not look at what has become of frozen rows. */
	if (screen->known.region != NULL)
		screen->entry->rows_ignored = pass->whole ? -1 : Max(pass->nignored + nskipped, 0);
}

static void
compare_and_pass(void *arg)
{
	Recompute *recompute = arg;
	DtScreen *screen = recompute->screen;
	DtRegion *region = screen->known.region;
	Pass *pass = begin_pass(screen, true);

	if (screen->known.identity.can_cross)
		exclude_frozen_keys(screen, recompute->rows);
	dt_execute_whole(recompute->rows->query, dt_netter_rows_sink(pass->changes));
	dt_target_subtract_rows(pass->target, pass->changes, region != NULL ? region->formula : NULL);
	dt_screen_pass(screen, recompute->apply, 0);
}

DtRowCounts
dt_screen_apply_query(DtScreen *screen, DtDestination destination, Query *query, bool skip)
{
	Recompute recompute = {screen,
						   dt_formula_filter(query, skip ? screen->outside : NIL),
						   dt_apply_begin(destination)};

	dt_planner_while_filling(screen->relid, compare_and_pass, &recompute);
	return dt_apply_finish_located(recompute.apply);
}

void
dt_screen_finish(DtScreen *screen, bool recount, DtRowCounts *counts)
{
	recount |= screen->entry->action == DT_ACTION_REINITIALIZE;
	if (recount && screen->has_expectations && !screen->was_empty)
		counts->deleted += dt_audit_stored_rows(screen->audit, screen->known.region, false).deleted;
	dt_audit_finish(screen->audit);
}
