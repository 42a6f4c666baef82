/*
 * screen.c
 *		Keep a refresh from changing frozen rows, and from adding rows that fail an expectation.
 *
 * The screen nets the result's changes and judges each by its own values, so an
 * update is a row that goes and one that comes.  That is enough unless an update can
 * cross the region's edge, as it can if the predicate reads more than the key:
 *
 * - A frozen row is let in if its key was that of a row that goes.  Otherwise an
 *   order would vanish when its status became 'closed'.
 * - If the key is the table's primary key, a change is ignored if a frozen row has
 *   that key.  Other keys are guesses, and must not be able to hide a row.
 */
#include "postgres.h"

#include "access/genam.h"
#include "nodes/makefuncs.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "compiler/region.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/stage.h"
#include "refresh/apply/locator.h"
#include "refresh/rows/execute.h"
#include "refresh/screen/screen.h"

#define VACATED_NAME "vacated"

/* What lasts for one attempt at a refresh. */
typedef struct Pass
{
	DtTarget *target;
	bool whole;			/* the changes are the difference between the query and the table */
	DtNetter *changes;	/* yet to be judged */
	DtNetter *admitted; /* NULL until then */
	int64 nignored;
	int64 nskipped; /* changes that stopped short of a stage */

	DtNetter *vacated;	  /* keys, with a positive weight if their row goes and none comes */
	DtRows *arrivals;	  /* the frozen rows that came, unless "whole" */
	DtLocator *by_key;	  /* on the primary key */
	DtNetter *candidates; /* frozen rows with a vacated key */
} Pass;

struct DtScreen
{
	Oid relid;
	DtPlan *plan;
	DtHistoryEntry *entry;
	DtAudit *audit;
	bool has_expectations;
	bool was_empty;
	DtRegion *region; /* may be NULL */
	List *outside;	  /* conditions that hold for the rows that are not frozen */

	bool can_cross;
	List *key; /* Vars */
	Oid primary_key;

	Pass pass;
};

/* Sets "key" to its columns, from 1.  One that is deferrable or temporal does not count. */
static Oid
find_primary_key(DtTarget *target, Bitmapset **key)
{
	List *indexes = RelationGetIndexList(target->rel);
	Oid found = InvalidOid;
	ListCell *cell;

	*key = NULL;
	foreach(cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		Form_pg_index form = index->rd_index;

		if (form->indisprimary && form->indimmediate && !form->indisexclusion)
		{
			Bitmapset *columns = dt_target_index_columns(target, index);

			found = form->indexrelid;
			for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
				*key = bms_add_member(*key, i + 1);
		}
		index_close(index, AccessShareLock);
	}
	return found;
}

static void
find_key(DtScreen *screen)
{
	DtTarget *target = dt_target_open(screen->relid);
	Bitmapset *key;

	screen->primary_key = find_primary_key(target, &key);
	screen->can_cross = (key != NULL || dt_compile_key(screen->plan, &key)) &&
						!bms_is_subset(dt_region_columns((Node *) screen->region->predicate), key);
	for (int column = -1; screen->can_cross && (column = bms_next_member(key, column)) >= 0;)
	{
		Var *var = dt_builder_var(1, target->changes_desc, column);

		screen->key = lappend(screen->key, var);
		screen->can_cross = OidIsValid(lookup_type_cache(var->vartype, TYPECACHE_EQ_OPR)->eq_opr);
	}
	dt_target_close(target);
}

DtScreen *
dt_screen_create(const DtDefinition *definition, const DtState *state, DtPlan *plan,
				 DtHistoryEntry *entry)
{
	DtRegion *region = dt_frozen_region(definition, state);
	DtScreen *screen;

	if (region == NULL && definition->expectations == NIL)
		return NULL;
	screen = palloc0(sizeof(DtScreen));
	screen->relid = definition->relid;
	screen->plan = plan;
	screen->entry = entry;
	screen->audit = dt_audit_create(definition, entry);
	screen->has_expectations = definition->expectations != NIL;
	screen->was_empty = !state->initialized && region == NULL;
	screen->region = region;
	if (region != NULL)
	{
		screen->outside = dt_region_outside(region->predicate);
		find_key(screen);
		if (plan->tree != NULL)
			dt_region_skip(plan->tree, screen->outside);
	}
	return screen;
}

bool
dt_screen_is_outdated(DtScreen *screen)
{
	return screen != NULL && dt_audit_is_outdated(screen->audit);
}

DtRegion *
dt_screen_region(DtScreen *screen)
{
	return screen != NULL ? screen->region : NULL;
}

/* The frozen rows that have the primary key of the outer query's row. */
static Query *
namesakes(DtTarget *target, DtRegion *region, Bitmapset *key)
{
	DtBuilder *builder = dt_builder_create(NULL);

	dt_builder_add_table(builder, RelationGetRelid(target->rel), AccessShareLock, NULL);
	dt_builder_where(builder,
					 (Expr *) dt_expr_substitute((Node *) region->predicate, target->columns));
	for (int column = -1; (column = bms_next_member(key, column)) >= 0;)
	{
		Var *outer = dt_builder_var(1, target->changes_desc, column);
		Expr *stored = (Expr *) dt_expr_substitute((Node *) outer, target->columns);

		outer->varlevelsup = 1;
		dt_builder_where(builder, dt_expr_equal(stored, (Expr *) outer));
	}
	return builder->query;
}

Query *
dt_screen_query(const DtDefinition *definition, DtRegion *region, Query *query)
{
	List *outside = region != NULL ? dt_region_outside(region->predicate) : NIL;
	DtBuilder *builder = dt_formula_filter(query,
										   list_concat(outside, dt_expectations_kept(definition)));
	DtTarget *target = dt_target_open(definition->relid);
	Bitmapset *key;

	if (region != NULL && OidIsValid(find_primary_key(target, &key)))
		dt_builder_where(builder,
						 make_notclause(
							 dt_builder_exists(builder, namesakes(target, region, key))));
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

/* Judging */

static void
admit(DtScreen *screen, DtChange *change)
{
	if (ItemPointerIsValid(&change->tid))
		dt_netter_subtract(screen->pass.admitted, change->values, change->nulls, &change->tid);
	else
		dt_netter_add(screen->pass.admitted, change->values, change->nulls, change->weight);
}

static void
note_key(DtScreen *screen, DtChange *change)
{
	Datum *values = palloc((list_length(screen->key) + 1) * sizeof(Datum));
	bool *nulls = palloc0(list_length(screen->key) + 1);
	ListCell *cell;

	foreach(cell, screen->key)
	{
		int column = lfirst_node(Var, cell)->varattno - 1;

		if (change->nulls[column])
			return;
		values[foreach_current_index(cell)] = change->values[column];
	}
	dt_netter_add(screen->pass.vacated, values, nulls, -change->weight);
}

/* Returns false if no stored row has the change's primary key. */
static bool
find_namesake(DtScreen *screen, DtChange *change, bool *frozen)
{
	Pass *pass = &screen->pass;
	Datum *values = palloc(pass->target->ncolumns * sizeof(Datum));
	bool *nulls = palloc(pass->target->ncolumns);

	dt_locator_search(pass->by_key, change->values, change->nulls);
	if (!dt_locator_next_candidate(pass->by_key, values, nulls))
		return false;
	*frozen = dt_frozen_contains(screen->region, values, nulls);
	return true;
}

static void
judge(DtChange *change, void *arg)
{
	DtScreen *screen = arg;
	Pass *pass = &screen->pass;
	bool frozen = dt_frozen_contains(screen->region, change->values, change->nulls);
	bool absent = false;

	if (frozen && change->weight > 0 && pass->arrivals != NULL)
		dt_rows_add(pass->arrivals, change->values, change->nulls);
	if (!frozen && pass->by_key != NULL && !ItemPointerIsValid(&change->tid))
		absent = !find_namesake(screen, change, &frozen);

	if (frozen)
		dt_change_count(change, &pass->nignored);

	/* What goes and is absent was hidden by a frozen row, which has since been erased. */
	else if (dt_audit_admits(screen->audit, change) && !(absent && change->weight < 0))
	{
		admit(screen, change);
		if (screen->can_cross)
			note_key(screen, change);
	}
}

/* Rows that enter the region */

static void
keep_if_positive(DtChange *change, void *rows)
{
	if (change->weight > 0)
		dt_rows_add(rows, change->values, change->nulls);
}

static void
join_keys(DtScreen *screen, DtBuilder *builder, DtRows *keys)
{
	int rtindex = dt_builder_add_rows(builder, VACATED_NAME, keys->desc, keys->count);
	ListCell *cell;

	foreach(cell, screen->key)
		dt_builder_where(builder,
						 dt_expr_equal(lfirst(cell),
									   (Expr *) dt_builder_var(rtindex,
															   keys->desc,
															   foreach_current_index(cell) + 1)));
}

static void
subtract_if_frozen(DtChange *row, void *arg)
{
	DtScreen *screen = arg;

	if (dt_frozen_contains(screen->region, row->values, row->nulls))
		dt_netter_add(screen->pass.candidates, row->values, row->nulls, -1);
}

static void
admit_entrant(DtChange *change, void *arg)
{
	DtScreen *screen = arg;

	if (change->weight <= 0)
		return;
	screen->pass.nignored -= change->weight;
	if (dt_audit_admits(screen->audit, change))
		admit(screen, change);
}

static void
admit_entrants(DtScreen *screen)
{
	Pass *pass = &screen->pass;
	DtRows *keys = dt_rows_create(dt_builder_changes_desc(screen->key));
	QueryEnvironment *env = create_queryEnv();
	bool ask_query = pass->whole || pass->nskipped > 0;

	dt_netter_drain(pass->vacated, keep_if_positive, keys);
	if (dt_rows_name(env, VACATED_NAME, keys) != NULL && (ask_query || pass->arrivals->count > 0))
	{
		DtBuilder *builder = ask_query ? dt_formula_filter(screen->plan->query,
														   list_make1(screen->region->predicate)) :
										 dt_formula_filter_rows(pass->arrivals, env, NIL);

		join_keys(screen, builder, keys);
		pass->candidates = dt_netter_create(pass->target->changes_desc, NULL);
		dt_execute_delta(builder->query, env, dt_netter_rows_sink(pass->candidates));

		/* If the key was a bad guess, the query has given rows that were frozen before. */
		if (ask_query && !OidIsValid(screen->primary_key))
			dt_target_scan(screen->relid, subtract_if_frozen, screen);
		dt_netter_drain(pass->candidates, admit_entrant, screen);
	}
	dt_rows_end(keys);
	dt_rows_end(pass->arrivals);
}

DtSink
dt_screen_begin(DtScreen *screen)
{
	return dt_netter_changes_sink(begin_pass(screen, false)->changes);
}

void
dt_screen_pass(DtScreen *screen, DtApply *apply)
{
	Pass *pass = &screen->pass;
	ListCell *cell;

	pass->admitted = dt_apply_netter(apply);
	foreach(cell, pass->whole ? NIL : screen->plan->tree->stages)
		pass->nskipped += ((DtStage *) lfirst(cell))->nskipped;
	if (screen->can_cross)
	{
		pass->vacated = dt_netter_create(dt_builder_changes_desc(screen->key), NULL);
		if (!pass->whole)
			pass->arrivals = dt_rows_create(pass->target->changes_desc);
		if (OidIsValid(screen->primary_key))
			pass->by_key = dt_locator_open(pass->target, screen->primary_key);
	}
	dt_netter_drain(pass->changes, judge, screen);
	if (pass->by_key != NULL)
		dt_locator_close(pass->by_key);
	if (screen->can_cross)
		admit_entrants(screen);
	dt_target_close(pass->target);
	dt_audit_enforce(screen->audit);

	/* A recompute does not look at what has become of frozen rows. */
	if (screen->region != NULL)
		screen->entry->rows_ignored = pass->whole ? -1 : Max(pass->nignored + pass->nskipped, 0);
}

DtRowCounts
dt_screen_apply_query(DtScreen *screen, Oid locator, Query *query, bool skip)
{
	Pass *pass = begin_pass(screen, true);
	DtApply *apply = dt_apply_begin(screen->relid, locator);

	if (skip && screen->region != NULL)
		query = dt_formula_filter(query, screen->outside)->query;
	dt_execute_whole(copyObject(query), dt_netter_rows_sink(pass->changes));
	dt_target_subtract_rows(pass->target,
							pass->changes,
							screen->region != NULL ? screen->region->formula : NULL);
	dt_screen_pass(screen, apply);
	return dt_apply_finish_located(apply);
}

void
dt_screen_finish(DtScreen *screen, bool recount, DtRowCounts *counts)
{
	recount |= screen->entry->action == DT_ACTION_REINITIALIZE;
	if (recount && screen->has_expectations && !screen->was_empty)
		counts->deleted += dt_audit_stored_rows(screen->audit, screen->region, false).deleted;
	dt_audit_finish(screen->audit);
}
