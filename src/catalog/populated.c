/*
 * populated.c
 *		Keep a table that was never filled from reading as empty, whatever library is loaded.
 *
 * PostgreSQL clears relispopulated only for materialized views, but its executor
 * refuses to scan any relation without it.  So the flag follows the "initialized" of
 * a table's state.  pg_dump ignores it for a table, and so does COPY.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_namespace.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/catalog.h"
#include "catalog/populated.h"
#include "catalog/triggers.h"

static object_access_hook_type next_object_access;

static bool
needs_change(Oid relid, bool populated)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Form_pg_class form;
	bool differs;

	if (!HeapTupleIsValid(tuple))
		return false;
	form = (Form_pg_class) GETSTRUCT(tuple);
	differs = form->relkind == RELKIND_RELATION && form->relispopulated != populated;
	ReleaseSysCache(tuple);
	return differs;
}

void
dt_populated_set(Oid relid, bool populated)
{
	Relation catalog;
	HeapTuple tuple;

	if (!needs_change(relid, populated))
		return;

	/* VACUUM and ANALYZE overwrite the same row in place. */
	LockRelationOid(relid, ShareUpdateExclusiveLock);
	if (!needs_change(relid, populated))
		return;
	catalog = table_open(RelationRelationId, RowExclusiveLock);
	tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	((Form_pg_class) GETSTRUCT(tuple))->relispopulated = populated;
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

/* The two columns are found by name, which is all that a later version has to keep. */
bool
dt_populated_by_state(Oid relid)
{
	Oid schema =
		GetSysCacheOid1(NAMESPACENAME, Anum_pg_namespace_oid, CStringGetDatum(DT_INTERNAL_SCHEMA));
	Oid catalog = get_relname_relid("states", schema);
	Relation states = OidIsValid(catalog) ? try_table_open(catalog, AccessShareLock) : NULL;
	Oid index;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool initialized = true;
	bool isnull;

	if (states == NULL)
		return true;
	index = get_relname_relid("states_pkey", schema);
	ScanKeyInit(&key,
				get_attnum(catalog, "relid"),
				BTEqualStrategyNumber,
				F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(states, index, OidIsValid(index), NULL, 1, &key);
	if (HeapTupleIsValid(tuple = systable_getnext(scan)))
		initialized = DatumGetBool(heap_getattr(tuple,
												get_attnum(catalog, "initialized"),
												RelationGetDescr(states),
												&isnull));
	systable_endscan(scan);
	table_close(states, AccessShareLock);
	return initialized;
}

/* A table that loses its guard is an ordinary one.  No event trigger outlives DROP EXTENSION. */
static void
object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *arg)
{
	if (next_object_access != NULL)
		next_object_access(access, catalog, object, column, arg);
	if (access == OAT_DROP && catalog == TriggerRelationId)
		dt_populated_set(dt_trigger_table(object, DT_GUARD), true);
}

void
dt_populated_init(void)
{
	next_object_access = object_access_hook;
	object_access_hook = object_access;
}
