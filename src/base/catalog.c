/*
 * catalog.c
 *		Read and write the extension's own tables.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relscan.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_index.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "base/catalog.h"
#include "base/version.h"

/* One of our relations or functions, once it has been looked up by name. */
typedef struct CachedName
{
	char name[NAMEDATALEN];
	Oid oid;
	AttrNumber key_column; /* an index's first column; 0 until it is first scanned */
} CachedName;

/*
 * A refresh asks for the same few names dozens of times.  Any change to the system
 * catalog in question empties the cache, so an entry must not be used after a lock
 * was taken or a syscache searched.
 */
typedef struct NameCache
{
	int count;
	CachedName entries[48];
} NameCache;

static NameCache relations;
static NameCache functions;
static uint64 invalidations;

static Snapshot scan_snapshot = InvalidSnapshot;

static void
forget_names(Datum arg, int cache, uint32 hash)
{
	invalidations++;
	if (cache != PROCOID)
		relations.count = 0;
	if (cache != RELOID)
		functions.count = 0;
}

/* NULL if it is not cached. */
static CachedName *
find_name(NameCache *cache, const char *name)
{
	static bool registered = false;

	if (!registered)
	{
		CacheRegisterSyscacheCallback(RELOID, forget_names, 0);
		CacheRegisterSyscacheCallback(PROCOID, forget_names, 0);
		CacheRegisterSyscacheCallback(NAMESPACEOID, forget_names, 0);
		registered = true;
	}
	for (int i = 0; i < cache->count; i++)
	{
		if (cache->entries[i].name[0] == name[0] && strcmp(cache->entries[i].name, name) == 0)
			return &cache->entries[i];
	}
	return NULL;
}

/* "as_of" is the count of invalidations before the lookup, which may itself accept some. */
static void
remember_name(NameCache *cache, const char *name, Oid oid, uint64 as_of)
{
	CachedName *entry = &cache->entries[cache->count];

	if (as_of != invalidations || cache->count == lengthof(cache->entries))
		return;
	*entry = (CachedName){.oid = oid};
	strlcpy(entry->name, name, sizeof(entry->name));
	cache->count++;
}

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

static void
report_not_installed(void)
{
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("extension \"dynamic_table\" is not installed in this database"),
			errhint("Run CREATE EXTENSION dynamic_table."));
}

void
dt_catalog_check_exists(void)
{
	if (dt_catalog_exists())
		return;
	dt_version_check(ERROR);
	report_not_installed();
}

Oid
dt_catalog_namespace(void)
{
	Oid namespace = find_namespace(DT_INTERNAL_SCHEMA);

	if (!OidIsValid(namespace))
		report_not_installed();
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
	uint64 as_of = invalidations;
	CachedName *cached;
	Oid relid;

	dt_version_check(ERROR);
	if ((cached = find_name(&relations, table)) != NULL)
		return cached->oid;

	relid = get_relname_relid(table, dt_catalog_namespace());
	if (!OidIsValid(relid))
		elog(ERROR, "relation \"%s.%s\" is missing", DT_INTERNAL_SCHEMA, table);
	remember_name(&relations, table, relid, as_of);
	return relid;
}

Oid
dt_catalog_function(const char *schema, const char *name)
{
	uint64 as_of = invalidations;
	CachedName *cached = find_name(&functions, name);
	Oid function = InvalidOid;
	Oid namespace;
	CatCList *candidates;

	if (cached != NULL)
		return cached->oid;

	namespace = find_namespace(schema);
	candidates = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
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
	remember_name(&functions, name, function, as_of);
	return function;
}

void
dt_catalog_read_as_of_snapshot(void (*function)(void *arg), void *arg)
{
	Snapshot outer = scan_snapshot;

	scan_snapshot = GetActiveSnapshot();
	PG_TRY();
	{
		function(arg);
	}
	PG_FINALLY();
	{
		scan_snapshot = outer;
	}
	PG_END_TRY();
}

/* An index, and the first column of the table that it covers. */
static Oid
find_index(const char *name, AttrNumber *key_column)
{
	CachedName *cached = find_name(&relations, name);
	HeapTuple tuple;
	Oid index;

	if (cached != NULL && cached->key_column != InvalidAttrNumber)
	{
		*key_column = cached->key_column;
		return cached->oid;
	}

	index = dt_catalog_relid(name);
	tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for index %u", index);
	*key_column = ((Form_pg_index) GETSTRUCT(tuple))->indkey.values[0];
	ReleaseSysCache(tuple);
	if ((cached = find_name(&relations, name)) != NULL)
		cached->key_column = *key_column;
	return index;
}

DtCatalogScan *
dt_catalog_scan_index(const char *table, const char *index, Oid key)
{
	Relation rel = table_open(dt_catalog_relid(table), AccessShareLock);
	int natts = RelationGetNumberOfAttributes(rel);
	DtCatalogScan *scan = palloc(MAXALIGN(sizeof(DtCatalogScan)) +
								 natts * (sizeof(Datum) + sizeof(bool)));
	AttrNumber key_column;
	ScanKeyData scan_key;

	/* REINDEX CONCURRENTLY gives the name to another index, and waits only for the table's lock. */
	Oid index_oid = find_index(index, &key_column);

	scan->rel = rel;
	scan->is_backward = false;
	scan->tuple = NULL;
	scan->values = (Datum *) ((char *) scan + MAXALIGN(sizeof(DtCatalogScan)));
	scan->nulls = (bool *) (scan->values + natts);
	ScanKeyInit(&scan_key, key_column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(key));

	/* For a table without a syscache, the catalog snapshot is taken afresh each time. */
	scan->scan =
		systable_beginscan(rel, index_oid, true, scan_snapshot, OidIsValid(key) ? 1 : 0, &scan_key);
	return scan;
}

DtCatalogScan *
dt_catalog_scan(const char *table, Oid key)
{
	static const char suffix[] = "_pkey";
	char index[NAMEDATALEN];
	size_t length = strlcpy(index, table, sizeof(index));

	Assert(length + sizeof(suffix) <= sizeof(index));
	memcpy(index + length, suffix, sizeof(suffix));
	return dt_catalog_scan_index(table, index, key);
}

DtCatalogScan *
dt_catalog_scan_backward(const char *table, Oid key)
{
	DtCatalogScan *scan = dt_catalog_scan(table, key);

	/* Under ignore_system_indexes it is a scan of the heap. */
	scan->is_backward = scan->scan->irel != NULL;
	return scan;
}

bool
dt_catalog_next(DtCatalogScan *scan)
{
	scan->tuple = scan->is_backward ? systable_getnext_ordered(scan->scan, BackwardScanDirection) :
									  systable_getnext(scan->scan);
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

	Assert(HeapTupleIsValid(scan->tuple));
	LockRelationOid(RelationGetRelid(scan->rel), RowExclusiveLock);
	CatalogTupleUpdate(scan->rel, &scan->tuple->t_self, tuple);
	heap_freetuple(tuple);
}

void
dt_catalog_delete(DtCatalogScan *scan)
{
	Assert(HeapTupleIsValid(scan->tuple));
	LockRelationOid(RelationGetRelid(scan->rel), RowExclusiveLock);
	CatalogTupleDelete(scan->rel, &scan->tuple->t_self);
}

void
dt_catalog_upsert(const char *table, Datum *values, bool *nulls)
{
	DtCatalogScan *scan = dt_catalog_scan_backward(table, DatumGetObjectId(values[0]));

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

void
dt_catalog_advance_command(void)
{
	if (XactReadOnly)
		return;
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
}

char *
dt_catalog_text(const DtCatalogScan *scan, int column)
{
	return scan->nulls[column] ? NULL : TextDatumGetCString(scan->values[column]);
}

Datum
dt_catalog_text_datum(const char *text, bool *isnull)
{
	*isnull = text == NULL;
	return text != NULL ? CStringGetTextDatum(text) : (Datum) 0;
}

Datum
dt_catalog_columns_datum(const Bitmapset *columns)
{
	Datum *elements = palloc(bms_num_members(columns) * sizeof(Datum));
	int count = 0;
	int attnum = -1;

	while ((attnum = bms_next_member(columns, attnum)) >= 0)
		elements[count++] = Int16GetDatum(attnum);
	return PointerGetDatum(
		construct_array(elements, count, INT2OID, sizeof(int16), true, TYPALIGN_SHORT));
}

Bitmapset *
dt_catalog_columns(Datum value)
{
	ArrayType *array = DatumGetArrayTypeP(value);
	int16 *attnums = (int16 *) ARR_DATA_PTR(array);
	int count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	Bitmapset *columns = NULL;

	for (int i = 0; i < count; i++)
		columns = bms_add_member(columns, attnums[i]);
	return columns;
}
