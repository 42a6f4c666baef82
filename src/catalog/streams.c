/*
 * streams.c
 *		Which relations are streams, and how far each has been consumed.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_foreign_table.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/catalog.h"
#include "base/locking.h"
#include "base/version.h"
#include "catalog/streams.h"
#include "compat.h"

enum
{
	STREAM_RELID,
	STREAM_SOURCE,
	STREAM_CREATED_ON,
	STREAM_CONSUMED_ON,
	STREAM_ORIGIN,
	STREAM_POSITION,
	STREAM_STALE_REASON,
	STREAM_HAS_INITIAL_ROWS,
	STREAM_COLUMNS,
	STREAM_QUERY_KEY,
	STREAM_FINGERPRINT,
	STREAM_NCOLUMNS
};

bool
dt_streams_is_stream(Oid relid)
{
	HeapTuple table = SearchSysCache1(FOREIGNTABLEREL, ObjectIdGetDatum(relid));
	ForeignServer *server;

	if (!HeapTupleIsValid(table))
		return false;
	server = GetForeignServerExtended(((Form_pg_foreign_table) GETSTRUCT(table))->ftserver,
									  FSV_MISSING_OK);
	ReleaseSysCache(table);
	return server != NULL && server->fdwid == get_foreign_data_wrapper_oid(DT_STREAM_SERVER, true);
}

bool
dt_streams_is_hidden(Oid relid)
{
	return dt_streams_is_stream(relid) && get_rel_namespace(relid) == dt_catalog_namespace();
}

List *
dt_streams_all_relations(void)
{
	Relation catalog = table_open(ForeignTableRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	List *relids = NIL;
	HeapTuple tuple;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Oid relid = ((Form_pg_foreign_table) GETSTRUCT(tuple))->ftrelid;

		if (dt_streams_is_stream(relid) && !dt_streams_is_hidden(relid))
			relids = lappend_oid(relids, relid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return relids;
}

bool
dt_streams_lock(Oid relid, bool wait)
{
	return dt_locking_take(DT_LOCK_REFRESH, relid, wait);
}

static DtStreamState *
read_state(const Datum *values, const bool *nulls)
{
	DtStreamState *state = palloc0(sizeof(DtStreamState));

	state->relid = DatumGetObjectId(values[STREAM_RELID]);
	state->source = DatumGetObjectId(values[STREAM_SOURCE]);
	state->created_on = DatumGetTimestampTz(values[STREAM_CREATED_ON]);
	if (!nulls[STREAM_CONSUMED_ON])
		state->consumed_on = DatumGetTimestampTz(values[STREAM_CONSUMED_ON]);
	if (!nulls[STREAM_STALE_REASON])
		state->stale_reason = TextDatumGetCString(values[STREAM_STALE_REASON]);

	/* Neither the transaction ids nor the nodes of another release mean anything here. */
	if (DatumGetUInt64(values[STREAM_ORIGIN]) != dt_version_origin())
	{
		state->stale_reason = "the server or the extension was upgraded";
		return state;
	}
	if (!nulls[STREAM_POSITION])
		state->position = DatumGetByteaPCopy(values[STREAM_POSITION]);
	state->has_initial_rows = DatumGetBool(values[STREAM_HAS_INITIAL_ROWS]);
	state->columns = stringToNode(TextDatumGetCString(values[STREAM_COLUMNS]));
	if (!nulls[STREAM_QUERY_KEY])
		state->query_key = (DtStreamKey){true, dt_catalog_columns(values[STREAM_QUERY_KEY])};
	state->fingerprint = DatumGetUInt64(values[STREAM_FINGERPRINT]);
	return state;
}

DtStreamState *
dt_streams_load(Oid relid)
{
	DtCatalogScan *scan = dt_catalog_scan_backward("streams", relid);
	DtStreamState *state = OidIsValid(relid) && dt_catalog_next(scan) ?
							   read_state(scan->values, scan->nulls) :
							   NULL;

	dt_catalog_end(scan);
	return state;
}

void
dt_streams_store(const DtStreamState *state)
{
	Datum values[STREAM_NCOLUMNS] = {0};
	bool nulls[STREAM_NCOLUMNS] = {0};

	values[STREAM_RELID] = ObjectIdGetDatum(state->relid);
	values[STREAM_SOURCE] = ObjectIdGetDatum(state->source);
	values[STREAM_CREATED_ON] = TimestampTzGetDatum(state->created_on);
	values[STREAM_CONSUMED_ON] = TimestampTzGetDatum(state->consumed_on);
	nulls[STREAM_CONSUMED_ON] = state->consumed_on == 0;
	values[STREAM_ORIGIN] = UInt64GetDatum(dt_version_origin());
	values[STREAM_POSITION] = PointerGetDatum(state->position);
	nulls[STREAM_POSITION] = state->position == NULL;
	values[STREAM_STALE_REASON] = dt_catalog_text_datum(state->stale_reason,
														&nulls[STREAM_STALE_REASON]);
	values[STREAM_HAS_INITIAL_ROWS] = BoolGetDatum(state->has_initial_rows);
	values[STREAM_COLUMNS] = CStringGetTextDatum(nodeToString(state->columns));
	values[STREAM_QUERY_KEY] = dt_catalog_columns_datum(state->query_key.attnums);
	nulls[STREAM_QUERY_KEY] = !state->query_key.exists;
	values[STREAM_FINGERPRINT] = UInt64GetDatum(state->fingerprint);
	dt_catalog_upsert("streams", values, nulls);
	CommandCounterIncrement();
}

void
dt_streams_forget(Oid relid)
{
	dt_catalog_delete_all("streams", relid);
	CommandCounterIncrement();
}

void
dt_streams_invalidate(DtStreamState *state, const char *reason)
{
	if (state->stale_reason != NULL)
		return;
	state->stale_reason = pstrdup(reason);
	state->position = NULL;
	dt_streams_store(state);
}

static List *
collect_streams(DtCatalogScan *scan)
{
	List *relids = NIL;

	while (dt_catalog_next(scan))
		relids = lappend_oid(relids, DatumGetObjectId(scan->values[STREAM_RELID]));
	dt_catalog_end(scan);
	return relids;
}

List *
dt_streams_all(void)
{
	return collect_streams(dt_catalog_scan("streams", InvalidOid));
}

List *
dt_streams_on(Oid source)
{
	Assert(OidIsValid(source));
	return collect_streams(dt_catalog_scan_index("streams", "streams_by_source", source));
}

List *
dt_streams_locked_tables(void)
{
	DtCatalogScan *scan = dt_catalog_scan("streams", InvalidOid);
	List *tables = NIL;

	while (dt_catalog_next(scan))
	{
		Oid source = DatumGetObjectId(scan->values[STREAM_SOURCE]);

		if (CheckRelationOidLockedByMe(source, AccessExclusiveLock, false))
			tables = list_append_unique_oid(tables, source);
	}
	dt_catalog_end(scan);
	return tables;
}
