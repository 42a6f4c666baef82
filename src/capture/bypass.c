/*
 * bypass.c
 *		Ordinary tables whose rows another extension changes without firing triggers.
 *
 * A table that becomes one of these, or stops being one, gets a relcache
 * invalidation, so an idle dynamic table looks at it again.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/dependency.h"
#include "catalog/pg_namespace.h"
#include "commands/defrem.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "capture/bypass.h"
#include "capture/log.h"
#include "capture/log_trigger.h"
#include "compat.h"

/* Does a table have a row that matches?  The index is used if there is one of that name. */
static bool
has_row(Oid relid, const char *index_name, ScanKey keys, int nkeys)
{
	Relation rel = table_open(relid, AccessShareLock);
	Oid index = index_name ? get_relname_relid(index_name, RelationGetNamespace(rel)) : InvalidOid;
	SysScanDesc scan = systable_beginscan(rel, index, OidIsValid(index), NULL, nkeys, keys);
	bool found = HeapTupleIsValid(systable_getnext(scan));

	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	return found;
}

/* Citus keeps the rows in shards, even those of a table that it leaves on this server. */
static bool
is_managed_by_citus(Oid relid)
{
	Oid catalog = get_relname_relid("pg_dist_partition", PG_CATALOG_NAMESPACE);
	ScanKeyData key;

	if (!OidIsValid(catalog))
		return false;
	ScanKeyInit(&key,
				get_attnum(catalog, "logicalrelid"),
				BTEqualStrategyNumber,
				F_OIDEQ,
				ObjectIdGetDatum(relid));
	return has_row(catalog, "pg_dist_partition_logical_relid_index", &key, 1);
}

/* TimescaleDB takes rows out of a chunk's heap unseen, and only its own scans find them then. */
static bool
is_compressed_hypertable(Oid relid)
{
	Oid schema = GetSysCacheOid1(NAMESPACENAME,
								 Anum_pg_namespace_oid,
								 CStringGetDatum("_timescaledb_catalog"));
	Oid catalog = OidIsValid(schema) ? get_relname_relid("hypertable", schema) : InvalidOid;
	NameData names[2];
	ScanKeyData keys[3];

	/* Anyone with CREATE on the database can make a table of that name. */
	if (!OidIsValid(catalog) || !OidIsValid(getExtensionOfObject(RelationRelationId, catalog)))
		return false;
	namestrcpy(&names[0], get_namespace_name(get_rel_namespace(relid)));
	namestrcpy(&names[1], get_rel_name(relid));
	ScanKeyInit(&keys[0],
				get_attnum(catalog, "schema_name"),
				BTEqualStrategyNumber,
				F_NAMEEQ,
				NameGetDatum(&names[0]));
	ScanKeyInit(&keys[1],
				get_attnum(catalog, "table_name"),
				BTEqualStrategyNumber,
				F_NAMEEQ,
				NameGetDatum(&names[1]));
	ScanKeyInit(&keys[2],
				get_attnum(catalog, "compression_state"),
				InvalidStrategy,
				F_INT2NE,
				Int16GetDatum(0));
	return has_row(catalog, NULL, keys, keys[2].sk_attno != InvalidAttrNumber ? 3 : 2);
}

/* Another access method may refuse row triggers, as columnar does, or write past them. */
static char *
other_access_method(Oid relid)
{
	Relation rel = table_open(relid, AccessShareLock);
	bool is_heap = rel->rd_tableam == NULL || rel->rd_tableam == GetHeapamTableAmRoutine();
	Oid method = rel->rd_rel->relam;

	table_close(rel, AccessShareLock);
	return is_heap ? NULL : get_am_name(method);
}

const char *
dt_bypass_kind(Oid relid)
{
	char *method;

	if (is_managed_by_citus(relid))
		return "Citus table";
	if (is_compressed_hypertable(relid))
		return "compressed hypertable";
	method = other_access_method(relid);
	return method != NULL ? psprintf("%s table", method) : NULL;
}

/* A row trigger makes every write to a columnar table fail, so this cannot wait for a refresh. */
void
dt_bypass_release(Oid relid)
{
	List *triggers = dt_bypass_kind(relid) != NULL ? dt_log_trigger_list_on(relid) : NIL;

	dt_log_trigger_drop(triggers);
	foreach_ptr(DtLogTrigger, trigger, triggers)
	{
		if (trigger->for_rows)
			dt_log_append_marker(trigger->log, DT_ENTRY_UNCAPTURED);
	}
}
