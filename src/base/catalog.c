/*
 * catalog.c
 *		Read and write the extension's own tables.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "base/catalog.h"
#include "base/version.h"

static Snapshot scan_snapshot = InvalidSnapshot;

static Oid
find_namespace(const char *name)
{
	return GetSysCacheOid1(NAMESPACENAME, Anum_pg_namespace_oid, CStringGetDatum(name));
}

bool
dt_catalog_exists(void)
{
	/* The cached lookup spares databases without the extension a catalog scan. */
	if (IsBinaryUpgrade || !OidIsValid(find_namespace(DT_INTERNAL_SCHEMA)))
		return false;
	if (creating_extension && CurrentExtensionObject == get_extension_oid("dynamic_table", true))
		return false;
	return dt_version_matches();
}

Oid
dt_catalog_namespace(void)
{
	Oid namespace = find_namespace(DT_INTERNAL_SCHEMA);

	if (!OidIsValid(namespace))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("extension \"dynamic_table\" is not installed in this database"),
				errhint("Run CREATE EXTENSION dynamic_table."));
	return namespace;
}

Oid
dt_catalog_owner(void)
{
	return GetSysCacheOid1(NAMESPACEOID,
						   Anum_pg_namespace_nspowner,
						   ObjectIdGetDatum(dt_catalog_namespace()));
}

Oid
dt_catalog_relid(const char *table)
{
	Oid relid;

	dt_version_check(ERROR);
	relid = get_relname_relid(table, dt_catalog_namespace());
	if (!OidIsValid(relid))
		elog(ERROR, "relation \"%s.%s\" is missing", DT_INTERNAL_SCHEMA, table);
	return relid;
}

Oid
dt_catalog_function(const char *schema, const char *name)
{
	Oid namespace = find_namespace(schema);
	CatCList *candidates = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	Oid function = InvalidOid;

	for (int i = 0; i < candidates->n_members; i++)
	{
		Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(&candidates->members[i]->tuple);

		if (proc->pronamespace == namespace)
			function = proc->oid;
	}
	ReleaseSysCacheList(candidates);
	if (!OidIsValid(function))
	{
		dt_version_check(ERROR);
		elog(ERROR, "function \"%s.%s\" is missing", schema, name);
	}
	return function;
}

void
dt_catalog_read_as_of_snapshot(void (*function)(void *arg), void *arg)
{
	scan_snapshot = GetActiveSnapshot();
	PG_TRY();
	{
		function(arg);
	}
	PG_FINALLY();
	{
		scan_snapshot = InvalidSnapshot;
	}
	PG_END_TRY();
}

DtCatalogScan *
dt_catalog_scan_index(const char *table, const char *index, Oid key)
{
	DtCatalogScan *scan = palloc0(sizeof(DtCatalogScan));
	Relation index_rel;
	ScanKeyData scan_key;
	int natts;

	scan->rel = table_open(dt_catalog_relid(table), AccessShareLock);
	natts = RelationGetNumberOfAttributes(scan->rel);
	scan->values = palloc(natts * sizeof(Datum));
	scan->nulls = palloc(natts * sizeof(bool));

	/* REINDEX CONCURRENTLY gives the name to another index, and waits only for the table's lock. */
	index_rel = index_open(dt_catalog_relid(index), AccessShareLock);
	ScanKeyInit(&scan_key,
				index_rel->rd_index->indkey.values[0],
				BTEqualStrategyNumber,
				F_OIDEQ,
				ObjectIdGetDatum(key));

	/* For a table without a syscache, the catalog snapshot is taken afresh each time. */
	scan->scan = systable_beginscan(scan->rel,
									RelationGetRelid(index_rel),
									true,
									scan_snapshot,
									OidIsValid(key) ? 1 : 0,
									&scan_key);
	index_close(index_rel, AccessShareLock);
	return scan;
}

DtCatalogScan *
dt_catalog_scan(const char *table, Oid key)
{
	char index[NAMEDATALEN];

	snprintf(index, sizeof(index), "%s_pkey", table);
	return dt_catalog_scan_index(table, index, key);
}

bool
dt_catalog_next(DtCatalogScan *scan)
{
	scan->tuple = systable_getnext(scan->scan);
	if (!HeapTupleIsValid(scan->tuple))
		return false;
	heap_deform_tuple(scan->tuple, RelationGetDescr(scan->rel), scan->values, scan->nulls);
	return true;
}

void
dt_catalog_end(DtCatalogScan *scan)
{
	systable_endscan(scan->scan);
	table_close(scan->rel, AccessShareLock);
	pfree(scan->values);
	pfree(scan->nulls);
	pfree(scan);
}

void
dt_catalog_insert(const char *table, Datum *values, bool *nulls)
{
	Relation rel = table_open(dt_catalog_relid(table), RowExclusiveLock);
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(rel), values, nulls);

	CatalogTupleInsert(rel, tuple);
	heap_freetuple(tuple);
	table_close(rel, NoLock);
}

void
dt_catalog_update(DtCatalogScan *scan, Datum *values, bool *nulls)
{
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(scan->rel), values, nulls);

	LockRelationOid(RelationGetRelid(scan->rel), RowExclusiveLock);
	CatalogTupleUpdate(scan->rel, &scan->tuple->t_self, tuple);
	heap_freetuple(tuple);
}

void
dt_catalog_delete(DtCatalogScan *scan)
{
	LockRelationOid(RelationGetRelid(scan->rel), RowExclusiveLock);
	CatalogTupleDelete(scan->rel, &scan->tuple->t_self);
}

void
dt_catalog_upsert(const char *table, Datum *values, bool *nulls)
{
	DtCatalogScan *scan = dt_catalog_scan(table, DatumGetObjectId(values[0]));

	if (dt_catalog_next(scan))
		dt_catalog_update(scan, values, nulls);
	else
		dt_catalog_insert(table, values, nulls);
	dt_catalog_end(scan);
}

void
dt_catalog_delete_all(const char *table, Oid key)
{
	DtCatalogScan *scan;

	Assert(OidIsValid(key));
	scan = dt_catalog_scan(table, key);
	while (dt_catalog_next(scan))
		dt_catalog_delete(scan);
	dt_catalog_end(scan);
}

/* Both indexes of pg_depend begin with a catalog and an object. */
static List *
find_dependencies(Oid index, AttrNumber catalog_column, Oid catalog, AttrNumber object_column,
				  Oid object)
{
	Relation depend = table_open(DependRelationId, AccessShareLock);
	List *dependencies = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0],
				catalog_column,
				BTEqualStrategyNumber,
				F_OIDEQ,
				ObjectIdGetDatum(catalog));
	ScanKeyInit(&keys[1], object_column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(object));
	scan = systable_beginscan(depend, index, true, NULL, lengthof(keys), keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		dependencies = lappend(dependencies, GETSTRUCT(heap_copytuple(tuple)));
	systable_endscan(scan);
	table_close(depend, AccessShareLock);
	return dependencies;
}

List *
dt_catalog_dependencies_on(Oid catalog, Oid object)
{
	return find_dependencies(DependReferenceIndexId,
							 Anum_pg_depend_refclassid,
							 catalog,
							 Anum_pg_depend_refobjid,
							 object);
}

List *
dt_catalog_dependencies_of(Oid catalog, Oid object)
{
	return find_dependencies(DependDependerIndexId,
							 Anum_pg_depend_classid,
							 catalog,
							 Anum_pg_depend_objid,
							 object);
}

List *
dt_catalog_containing_types(Oid type)
{
	List *types = list_make1_oid(type);

	for (int i = 0; i < list_length(types); i++)
	{
		List *dependencies = dt_catalog_dependencies_on(TypeRelationId, list_nth_oid(types, i));
		ListCell *cell;

		foreach(cell, dependencies)
		{
			Form_pg_depend row = lfirst(cell);

			if (row->classid == TypeRelationId)
				types = list_append_unique_oid(types, row->objid);
			else if (row->classid == RelationRelationId && OidIsValid(get_rel_type_id(row->objid)))
				types = list_append_unique_oid(types, get_rel_type_id(row->objid));
		}
	}
	return types;
}

void
dt_catalog_advance_command(void)
{
	if (XactReadOnly)
		return;
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
}
