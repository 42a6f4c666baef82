/*
 * populated.c
 *		Keep a table that was never filled from reading as empty, whatever library is loaded.
 *
 * PostgreSQL clears relispopulated only for materialized views, but its executor
 * refuses to scan any relation without it.  So the flag follows the "initialized" of
 * a table's state.  pg_dump ignores it for a table, and so does COPY.
 *
 * A partitioned table is never scanned itself, and has no partition before its first
 * fill.  It gets a marker instead: a statistics object whose expression the planner folds,
 * which loads the library in time to refuse.  That is in pg_catalog, so no dump has it.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_statistic_ext.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/catalog.h"
#include "catalog/partitions.h"
#include "catalog/populated.h"
#include "catalog/triggers.h"

static object_access_hook_type next_object_access;

static char *
marker_name(Oid relid)
{
	return psprintf("dynamic_table_unfilled_%u", relid);
}

static Oid
find_marker(Oid relid)
{
	return GetSysCacheOid2(STATEXTNAMENSP,
						   Anum_pg_statistic_ext_oid,
						   CStringGetDatum(marker_name(relid)),
						   ObjectIdGetDatum(PG_CATALOG_NAMESPACE));
}

bool
dt_populated_has_marker(Oid relid)
{
	return OidIsValid(find_marker(relid));
}

/* CREATE STATISTICS would need a right to the schema. */
static void
create_marker(Oid relid)
{
	Oid function = dt_catalog_function(DT_SCHEMA, "policy_guard");
	FuncExpr *call =
		makeFuncExpr(function, BOOLOID, NIL, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	Relation catalog = table_open(StatisticExtRelationId, RowExclusiveLock);
	ObjectAddress marker = {StatisticExtRelationId,
							GetNewOidWithIndex(catalog,
											   StatisticExtOidIndexId,
											   Anum_pg_statistic_ext_oid)};
	Datum kind = CharGetDatum(STATS_EXT_EXPRESSIONS);
	Datum values[Natts_pg_statistic_ext] = {0}; /* a target of 0 keeps ANALYZE away */
	bool nulls[Natts_pg_statistic_ext] = {0};
	NameData name;

	namestrcpy(&name, marker_name(relid));
	values[Anum_pg_statistic_ext_oid - 1] = ObjectIdGetDatum(marker.objectId);
	values[Anum_pg_statistic_ext_stxrelid - 1] = ObjectIdGetDatum(relid);
	values[Anum_pg_statistic_ext_stxname - 1] = NameGetDatum(&name);
	values[Anum_pg_statistic_ext_stxnamespace - 1] = ObjectIdGetDatum(PG_CATALOG_NAMESPACE);
	values[Anum_pg_statistic_ext_stxowner - 1] = ObjectIdGetDatum(BOOTSTRAP_SUPERUSERID);
	values[Anum_pg_statistic_ext_stxkeys - 1] = PointerGetDatum(buildint2vector(NULL, 0));
	values[Anum_pg_statistic_ext_stxkind - 1] = PointerGetDatum(
		construct_array(&kind, 1, CHAROID, 1, true, TYPALIGN_CHAR));
	values[Anum_pg_statistic_ext_stxexprs - 1] = CStringGetTextDatum(
		nodeToString(list_make1(call)));
	CatalogTupleInsert(catalog, heap_form_tuple(RelationGetDescr(catalog), values, nulls));
	table_close(catalog, RowExclusiveLock);

	recordDependencyOn(&marker, &(ObjectAddress){RelationRelationId, relid}, DEPENDENCY_AUTO);
	recordDependencyOn(&marker, &(ObjectAddress){ProcedureRelationId, function}, DEPENDENCY_AUTO);
	CacheInvalidateRelcacheByRelid(relid);
}

static void
store_flag(Oid relid, bool populated)
{
	Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	((Form_pg_class) GETSTRUCT(tuple))->relispopulated = populated;
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
}

static bool
needs_change(Oid relid, bool populated)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Form_pg_class form;
	bool differs;

	if (!HeapTupleIsValid(tuple))
		return false;
	form = (Form_pg_class) GETSTRUCT(tuple);
	if (form->relkind == RELKIND_PARTITIONED_TABLE)
		differs = dt_populated_has_marker(relid) == populated;
	else
		differs = form->relkind == RELKIND_RELATION && form->relispopulated != populated;
	ReleaseSysCache(tuple);
	return differs;
}

void
dt_populated_set(Oid relid, bool populated)
{
	if (!needs_change(relid, populated))
		return;

	/* VACUUM and ANALYZE overwrite the same row in place. */
	LockRelationOid(relid, ShareUpdateExclusiveLock);
	if (!needs_change(relid, populated))
		return;
	if (!dt_is_partitioned(relid))
		store_flag(relid, populated);
	else if (populated)
		performDeletion(&(ObjectAddress){StatisticExtRelationId, find_marker(relid)},
						DROP_RESTRICT,
						PERFORM_DELETION_INTERNAL);
	else
		create_marker(relid);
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
	Oid relid;

	if (next_object_access != NULL)
		next_object_access(access, catalog, object, column, arg);
	if (access != OAT_DROP || catalog != TriggerRelationId)
		return;

	/* A marker does no harm, and the statement may be about to drop it too. */
	relid = dt_trigger_table(object, DT_GUARD);
	if (!dt_is_partitioned(relid))
		dt_populated_set(relid, true);
}

void
dt_populated_init(void)
{
	next_object_access = object_access_hook;
	object_access_hook = object_access;
}
