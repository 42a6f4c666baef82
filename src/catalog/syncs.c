/*
 * syncs.c
 *		The tables that dynamic-table-iceberg copies from Iceberg or to it, and how far it has come.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/timestamp.h"

#include "base/catalog.h"
#include "base/locking.h"
#include "catalog/syncs.h"
#include "compat.h"

/* A part of the table's object that no DtTableLock stands for. */
#define SYNC_LOCK_PART (DT_LOCK_DEFINITION + 1)

enum
{
	SYNC_RELID,
	SYNC_CATALOG,
	SYNC_IDENTIFIER,
	SYNC_POSITION,
	SYNC_STREAM,
	SYNC_SYNCED_AS_OF,
	SYNC_ERROR,
	SYNC_NCOLUMNS
};

void
dt_syncs_lock(Oid relid)
{
	LockDatabaseObject(RelationRelationId, relid, SYNC_LOCK_PART, ExclusiveLock);
}

void
dt_syncs_unlock(Oid relid)
{
	UnlockDatabaseObject(RelationRelationId, relid, SYNC_LOCK_PART, ExclusiveLock);
}

bool
dt_syncs_is_locked(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, relid, SYNC_LOCK_PART);
	return dt_lock_held_by_me(&tag, ExclusiveLock);
}

static DtSync *
read_sync(const DtCatalogScan *scan)
{
	DtSync *sync = palloc(sizeof(DtSync));

	sync->relid = DatumGetObjectId(scan->values[SYNC_RELID]);
	sync->catalog = dt_catalog_text(scan, SYNC_CATALOG);
	sync->identifier = dt_catalog_text(scan, SYNC_IDENTIFIER);
	sync->position = dt_catalog_text(scan, SYNC_POSITION);
	sync->stream = DatumGetObjectId(scan->values[SYNC_STREAM]);
	sync->synced_as_of = DatumGetTimestampTz(scan->values[SYNC_SYNCED_AS_OF]);
	sync->error = dt_catalog_text(scan, SYNC_ERROR);
	return sync;
}

DtSync *
dt_syncs_load(Oid relid)
{
	DtCatalogScan *scan = dt_catalog_scan_backward("syncs", relid);
	DtSync *sync = OidIsValid(relid) && dt_catalog_next(scan) ? read_sync(scan) : NULL;

	dt_catalog_end(scan);
	return sync;
}

List *
dt_syncs_load_all(void)
{
	DtCatalogScan *scan = dt_catalog_scan("syncs", InvalidOid);
	List *syncs = NIL;

	while (dt_catalog_next(scan))
		syncs = lappend(syncs, read_sync(scan));
	dt_catalog_end(scan);
	return syncs;
}

void
dt_syncs_store(const DtSync *sync)
{
	Datum values[SYNC_NCOLUMNS];
	bool nulls[SYNC_NCOLUMNS] = {0};

	values[SYNC_RELID] = ObjectIdGetDatum(sync->relid);
	values[SYNC_CATALOG] = dt_catalog_text_datum(sync->catalog, &nulls[SYNC_CATALOG]);
	values[SYNC_IDENTIFIER] = dt_catalog_text_datum(sync->identifier, &nulls[SYNC_IDENTIFIER]);
	values[SYNC_POSITION] = dt_catalog_text_datum(sync->position, &nulls[SYNC_POSITION]);
	values[SYNC_STREAM] = ObjectIdGetDatum(sync->stream);
	values[SYNC_SYNCED_AS_OF] = TimestampTzGetDatum(sync->synced_as_of);
	values[SYNC_ERROR] = dt_catalog_text_datum(sync->error, &nulls[SYNC_ERROR]);
	dt_catalog_upsert("syncs", values, nulls);
	CommandCounterIncrement();
}

void
dt_syncs_forget(Oid relid)
{
	dt_catalog_delete_all("syncs", relid);
	CommandCounterIncrement();
}

void
dt_syncs_dump(DtPrivateFunction receive, void *arg)
{
	foreach_ptr(DtSync, sync, dt_syncs_load_all())
	{
		if (sync->catalog != NULL)
			receive(sync->relid, DT_MIRROR_KEYS "catalog", sync->catalog, arg);
		if (sync->identifier != NULL)
			receive(sync->relid, DT_MIRROR_KEYS "identifier", sync->identifier, arg);
		if (sync->position != NULL)
			receive(sync->relid,
					dt_syncs_is_mirror(sync) ? DT_MIRROR_KEYS "position" :
											   DT_EXPORT_KEYS "position",
					sync->position,
					arg);
	}
}

void
dt_syncs_restore(Oid relid, const char *key, char *value)
{
	DtSync empty = {relid};
	DtSync *sync;

	dt_syncs_lock(relid);
	if ((sync = dt_syncs_load(relid)) == NULL)
		sync = &empty;
	if (strcmp(key, DT_MIRROR_KEYS "catalog") == 0)
		sync->catalog = value;
	else if (strcmp(key, DT_MIRROR_KEYS "identifier") == 0)
		sync->identifier = value;
	else
		sync->position = value;
	dt_syncs_store(sync);
}
