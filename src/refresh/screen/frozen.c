/*
 * frozen.c
 *		Which rows of a dynamic table are frozen.
 *
 * A predicate on time is read at an instant that the state keeps.  That follows
 * the data timestamp, except while the region would shrink.  A dump has no state,
 * so the definition keeps the instant too, or one a little later: after a restore
 * a change may be ignored that need not be, but no row thaws.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "binding/condition.h"
#include "compiler/region.h"
#include "compiler/tree/clock.h"
#include "refresh/apply/target.h"
#include "refresh/screen/frozen.h"

/* How far ahead the definition's instant is set, so that few scheduled refreshes change it. */
#define HEADROOM USECS_PER_MINUTE

typedef struct Count
{
	DtRegion *region;
	int64 rows;
} Count;

static TimestampTz
present_instant(const DtDefinition *definition, const DtState *state)
{
	if (state->frozen_as_of != 0)
		return state->frozen_as_of;
	if (definition->frozen_as_of != 0)
		return Min(definition->frozen_as_of, GetCurrentTimestamp());
	return GetCurrentTimestamp();
}

static bool
has_rows(Oid relid)
{
	Relation rel = table_open(relid, AccessShareLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TableScanDesc scan = table_beginscan(rel, snapshot, 0, NULL);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	bool found = table_scan_getnextslot(scan, ForwardScanDirection, slot);

	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(rel, NoLock);
	return found;
}

/* A table can get its rows after its guard, from a dump of the data alone. */
static bool
is_in_force(const DtDefinition *definition, const DtState *state)
{
	return state->initialized || state->frozen_as_of != 0 || definition->frozen_erased ||
		   has_rows(state->relid);
}

DtRegion *
dt_frozen_region_at(const DtDefinition *definition, TimestampTz instant)
{
	Expr *written = dt_condition_analyze(definition->relid, &definition->frozen, DT_FROZEN_CLAUSE);
	DtRegion *region = palloc(sizeof(DtRegion));

	region->instant = instant;
	region->predicate = dt_region_at(written, instant);
	region->formula = dt_formula_create(region->predicate);
	region->growing = dt_clock_is_read((Node *) written) ? written : NULL;
	return region;
}

DtRegion *
dt_frozen_region(const DtDefinition *definition, const DtState *state)
{
	if (definition->frozen.text == NULL || state == NULL || !is_in_force(definition, state))
		return NULL;
	return dt_frozen_region_at(definition, present_instant(definition, state));
}

bool
dt_frozen_contains(DtRegion *region, Datum *values, bool *nulls)
{
	return region != NULL && dt_formula_is(region->formula, true, values, nulls);
}

static void
count_if_frozen(DtChange *row, void *arg)
{
	Count *count = arg;

	count->rows += dt_frozen_contains(count->region, row->values, row->nulls);
}

int64
dt_frozen_count(Oid relid, DtRegion *region)
{
	Count count = {region};

	if (region != NULL)
		dt_target_scan(relid, count_if_frozen, &count);
	return count.rows;
}

/* Whoever holds the definition's lock may be waiting for this refresh.  The next will try again. */
static void
keep_for_dumps(Oid relid, TimestampTz instant)
{
	DtDefinition *definition;

	if (!dt_definition_try_lock(relid))
		return;
	definition = dt_definition_load(relid);
	definition->frozen_as_of = instant;
	dt_definition_store(definition);
}

bool
dt_frozen_advance(const DtDefinition *definition, DtRegion *region, DtState *state,
				  TimestampTz instant, bool scheduled)
{
	TimestampTz before = state->frozen_as_of;
	TimestampTz dumped = definition->frozen_as_of;
	Expr *predicate;

	if (definition->frozen.text == NULL)
		return false;
	predicate = (region != NULL ? region : dt_frozen_region_at(definition, instant))->growing;
	if (predicate == NULL)
		return false;

	state->frozen_as_of = before == 0 && dumped == 0 ? instant : present_instant(definition, state);
	if (dt_region_grows(predicate, state->frozen_as_of, instant))
		state->frozen_as_of = instant;

	instant = state->frozen_as_of;
	if (dumped == 0 || (instant > dumped && dt_region_grows(predicate, dumped, instant)))
		keep_for_dumps(definition->relid,
					   scheduled && dt_region_grows(predicate, instant, instant + HEADROOM) ?
						   instant + HEADROOM :
						   instant);
	return state->frozen_as_of != before;
}
