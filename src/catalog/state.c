/*
 * state.c
 *		What the rows of a dynamic table were computed from.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/catalog.h"
#include "base/hidden.h"
#include "base/last_write.h"
#include "base/locking.h"
#include "base/version.h"
#include "catalog/populated.h"
#include "catalog/state.h"
#include "catalog/watermark.h"
#include "compat.h"

enum
{
	STATE_RELID,
	STATE_INITIALIZED,
	STATE_DATA_TIMESTAMP,
	STATE_FROZEN_AS_OF,
	STATE_FINGERPRINT,
	STATE_LOCATOR,
	STATE_INCREMENTAL,
	STATE_MODE_REASON,
	STATE_REBUILD_REASON,
	STATE_ORIGIN,
	STATE_KEY,
	STATE_POSITION,
	STATE_QUERY_WORK,
	STATE_SOURCE_ROWS,
	STATE_COSTLY_CHANGES,
	STATE_WATERMARK,
	STATE_NCOLUMNS
};

enum
{
	INPUT_RELID,
	INPUT_INPUT,
	INPUT_NCOLUMNS
};

/*
 * The refresh lock comes first: a refresh may build an index, which would
 * deadlock with a waiting refresh that held RowExclusiveLock.
 */
bool
dt_state_lock(Oid relid, bool wait)
{
	if (!dt_locking_take(DT_LOCK_REFRESH, relid, wait))
		return false;

	if (wait)
		LockRelationOid(relid, RowExclusiveLock);
	else if (!ConditionalLockRelationOid(relid, RowExclusiveLock))
	{
		dt_locking_give_up(DT_LOCK_REFRESH, relid);
		return false;
	}
	return true;
}

static List *
load_states(Oid relid)
{
	DtCatalogScan *scan = OidIsValid(relid) ? dt_catalog_scan_backward("states", relid) :
											  dt_catalog_scan("states", InvalidOid);
	List *states = NIL;

	while ((states == NIL || !OidIsValid(relid)) && dt_catalog_next(scan))
	{
		DtState *state = palloc0(sizeof(DtState));

		state->relid = DatumGetObjectId(scan->values[STATE_RELID]);
		state->initialized = DatumGetBool(scan->values[STATE_INITIALIZED]);
		if (!scan->nulls[STATE_DATA_TIMESTAMP])
			state->data_timestamp = DatumGetTimestampTz(scan->values[STATE_DATA_TIMESTAMP]);
		if (!scan->nulls[STATE_FROZEN_AS_OF])
			state->frozen_as_of = DatumGetTimestampTz(scan->values[STATE_FROZEN_AS_OF]);
		state->fingerprint = DatumGetUInt64(scan->values[STATE_FINGERPRINT]);
		state->locator = DatumGetObjectId(scan->values[STATE_LOCATOR]);
		state->incremental = DatumGetBool(scan->values[STATE_INCREMENTAL]);
		state->mode_reason = dt_catalog_text(scan, STATE_MODE_REASON);
		state->rebuild_reason = dt_catalog_text(scan, STATE_REBUILD_REASON);
		state->origin = DatumGetUInt64(scan->values[STATE_ORIGIN]);
		if (!scan->nulls[STATE_KEY])
			state->key = dt_catalog_columns(scan->values[STATE_KEY]);
		if (!scan->nulls[STATE_POSITION])
			state->position = DatumGetByteaPCopy(scan->values[STATE_POSITION]);
		state->costs = (DtKnownCosts){DatumGetFloat4(scan->values[STATE_QUERY_WORK]),
									  DatumGetFloat4(scan->values[STATE_SOURCE_ROWS]),
									  DatumGetFloat4(scan->values[STATE_COSTLY_CHANGES])};
		state->watermark = dt_watermark_parse(dt_catalog_text(scan, STATE_WATERMARK));
		states = lappend(states, state);
	}
	dt_catalog_end(scan);
	return states;
}

DtState *
dt_state_load(Oid relid)
{
	List *states = OidIsValid(relid) ? load_states(relid) : NIL;

	return states != NIL ? linitial(states) : NULL;
}

static void
load_again(void *arg)
{
	DtState **state = arg;

	*state = dt_state_load((*state)->relid);
}

DtState *
dt_state_load_visible(Oid relid)
{
	DtState *state = &(DtState){relid};

	dt_catalog_read_as_of_snapshot(load_again, &state);
	return state;
}

List *
dt_state_load_all(void)
{
	List *states = load_states(InvalidOid);
	ListCell *cell;

	foreach(cell, states)
		if (dt_hidden_exists(((DtState *) lfirst(cell))->relid))
			states = foreach_delete_current(states, cell);
	return states;
}

List *
dt_state_all_tables(void)
{
	List *states = dt_state_load_all();
	List *relids = NIL;

	foreach_ptr(DtState, state, states)
		relids = lappend_oid(relids, state->relid);
	list_free_deep(states);
	return relids;
}

void
dt_state_store(const DtState *state)
{
	Datum values[STATE_NCOLUMNS] = {0};
	bool nulls[STATE_NCOLUMNS] = {0};

	values[STATE_RELID] = ObjectIdGetDatum(state->relid);
	values[STATE_INITIALIZED] = BoolGetDatum(state->initialized);
	values[STATE_DATA_TIMESTAMP] = TimestampTzGetDatum(state->data_timestamp);
	nulls[STATE_DATA_TIMESTAMP] = state->data_timestamp == 0;
	values[STATE_FROZEN_AS_OF] = TimestampTzGetDatum(state->frozen_as_of);
	nulls[STATE_FROZEN_AS_OF] = state->frozen_as_of == 0;
	values[STATE_FINGERPRINT] = UInt64GetDatum(state->fingerprint);
	values[STATE_LOCATOR] = ObjectIdGetDatum(state->locator);
	values[STATE_INCREMENTAL] = BoolGetDatum(state->incremental);
	values[STATE_MODE_REASON] = dt_catalog_text_datum(state->mode_reason,
													  &nulls[STATE_MODE_REASON]);
	values[STATE_REBUILD_REASON] = dt_catalog_text_datum(state->rebuild_reason,
														 &nulls[STATE_REBUILD_REASON]);
	values[STATE_ORIGIN] = UInt64GetDatum(state->origin != 0 ? state->origin : dt_version_origin());
	nulls[STATE_KEY] = state->key == NULL;
	if (state->key != NULL)
		values[STATE_KEY] = dt_catalog_columns_datum(state->key);
	values[STATE_POSITION] = PointerGetDatum(state->position);
	nulls[STATE_POSITION] = state->position == NULL;

	values[STATE_QUERY_WORK] = Float4GetDatum(state->costs.query_work);
	values[STATE_SOURCE_ROWS] = Float4GetDatum(state->costs.source_rows);
	values[STATE_COSTLY_CHANGES] = Float4GetDatum(state->costs.costly_changes);
	values[STATE_WATERMARK] = dt_catalog_text_datum(dt_watermark_print(state->watermark),
													&nulls[STATE_WATERMARK]);
	dt_catalog_upsert("states", values, nulls);
	dt_last_write_note(state->relid);
	dt_populated_set(state->relid, state->initialized);
	CommandCounterIncrement();
}

void
dt_state_announce(Oid relid)
{
	if (get_rel_relkind(relid) != '\0')
		CacheInvalidateRelcacheByRelid(relid);
	CommandCounterIncrement();
}

void
dt_state_invalidate(Oid relid, const char *reason)
{
	DtState *state = dt_state_load(relid);

	if (state == NULL || state->rebuild_reason != NULL)
		return;
	state->rebuild_reason = pstrdup(reason);
	dt_state_store(state);
	dt_state_announce(relid);
}

static List *
collect_column(DtCatalogScan *scan, int column)
{
	List *oids = NIL;

	while (dt_catalog_next(scan))
		oids = lappend_oid(oids, DatumGetObjectId(scan->values[column]));
	dt_catalog_end(scan);
	list_sort(oids, list_oid_cmp);
	return oids;
}

List *
dt_state_inputs(Oid relid)
{
	return collect_column(dt_catalog_scan("inputs", relid), INPUT_INPUT);
}

List *
dt_state_consumers(Oid input)
{
	return collect_column(dt_catalog_scan_index("inputs", "inputs_by_input", input), INPUT_RELID);
}

bool
dt_state_store_inputs(Oid relid, List *inputs)
{
	List *sorted = list_copy(inputs);
	ListCell *cell;

	list_sort(sorted, list_oid_cmp);
	list_deduplicate_oid(sorted);
	if (equal(sorted, dt_state_inputs(relid)))
		return false;

	dt_catalog_delete_all("inputs", relid);
	foreach(cell, sorted)
	{
		Datum values[INPUT_NCOLUMNS] = {ObjectIdGetDatum(relid),
										ObjectIdGetDatum(lfirst_oid(cell))};
		bool nulls[INPUT_NCOLUMNS] = {0};

		dt_catalog_insert("inputs", values, nulls);
	}
	dt_state_announce(relid);
	return true;
}

void
dt_state_forget(Oid relid)
{
	dt_populated_set(relid, true);
	dt_catalog_delete_all("states", relid);
	dt_catalog_delete_all("inputs", relid);
	CommandCounterIncrement();
}
