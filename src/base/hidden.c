/*
 * hidden.c
 *		Catalogs, change logs and stages: heaps that are neither dumped nor published.
 *
 * They are members of the extension, so pg_dump skips them, and materialized
 * views by kind, so FOR ALL TABLES publications skip them and no SQL statement
 * can write them.  A subscriber would either lack them or have its own overwritten
 * with another cluster's OIDs.  No other kind will do: is_publishable_class() takes
 * every permanent table that initdb did not create, an unlogged table is lost in
 * a crash, and pg_upgrade carries over no TOAST table that lacks an owner.
 *
 * Their queries only declare the columns, and fail if they are run.  A plain
 * REFRESH MATERIALIZED VIEW does not get that far: it does nothing, for the sake
 * of tools that refresh whatever pg_matviews lists.
 *
 * None may stand in the way of a migration.  PostgreSQL refuses to alter or
 * drop a type that a column depends on, so their columns depend on nothing.  The
 * view's rule does instead, which keeps pg_upgrade's objects in order, and it goes
 * silently with the type.  The event trigger then drops the rest of the table.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/heap.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_type.h"
#include "catalog/toasting.h"
#include "commands/extension.h"
#include "commands/matview.h"
#include "commands/vacuum.h"
#include "commands/view.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "rewrite/rewriteSupport.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "base/catalog.h"
#include "base/depend.h"
#include "base/hidden.h"
#include "compat.h"

/* Each insert into a hash index walks past all the entries of its value. */
#define MAX_HASH_DUPLICATES 20000

bool
dt_hidden_exists(Oid relid)
{
	return relid >= FirstNormalObjectId && get_rel_relkind(relid) == RELKIND_MATVIEW &&
		   get_rel_namespace(relid) == get_namespace_oid(DT_INTERNAL_SCHEMA, true);
}

bool
dt_hidden_skips_refresh(const RefreshMatViewStmt *stmt)
{
	const RangeVar *name = stmt->relation;

	if (stmt->skipData)
		return false;

	/* RangeVarGetRelid() would ask for USAGE on the schema, which no ordinary role has. */
	return dt_hidden_exists(
		name->schemaname == NULL ?
			RelnameGetRelid(name->relname) :
			get_relname_relid(name->relname, get_namespace_oid(name->schemaname, true)));
}

void
dt_hidden_redirect_refresh(RefreshMatViewStmt *stmt)
{
	/* An event trigger's memory is freed before the statement runs, so allocate nothing. */
	*stmt->relation = (RangeVar){T_RangeVar,
								 .schemaname = DT_INTERNAL_SCHEMA,
								 .relname = "nothing",
								 .relpersistence = RELPERSISTENCE_PERMANENT,
								 .location = -1};
	stmt->concurrent = stmt->skipData = false;
}

/* The same query as the install script gives the catalogs. */
static void
store_failing_query(Oid relid, TupleDesc columns)
{
	Query *query = makeNode(Query);
	Expr *refusal = (Expr *) makeFuncExpr(dt_catalog_function(DT_INTERNAL_SCHEMA, "refuse_read"),
										  BOOLOID,
										  NIL,
										  InvalidOid,
										  InvalidOid,
										  COERCE_EXPLICIT_CALL);

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(NIL, (Node *) refusal);
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);
		Const *null = makeNullConst(column->atttypid, column->atttypmod, column->attcollation);

		query->targetList =
			lappend(query->targetList,
					makeTargetEntry((Expr *) null, i + 1, NameStr(column->attname), false));
	}
	StoreViewQuery(relid, query, false);
	CommandCounterIncrement();
}

/* Has an object go silently with those in one catalog that it depends on. */
static void
depend_automatically(Oid catalog, Oid object, Oid referenced_catalog)
{
	List *dependencies = dt_depend_rows_of(catalog, object);
	ListCell *cell;

	deleteDependencyRecordsForClass(catalog, object, referenced_catalog, DEPENDENCY_NORMAL);
	deleteDependencyRecordsForClass(catalog, object, referenced_catalog, DEPENDENCY_INTERNAL);
	foreach(cell, dependencies)
	{
		Form_pg_depend row = lfirst(cell);

		if (row->refclassid == referenced_catalog && row->deptype != DEPENDENCY_AUTO)
			recordDependencyOn(&(ObjectAddress){catalog, object, 0},
							   &(ObjectAddress){row->refclassid, row->refobjid, row->refobjsubid},
							   DEPENDENCY_AUTO);
	}
	CommandCounterIncrement();
}

static void
release_index(Oid index)
{
	depend_automatically(RelationRelationId, index, OperatorClassRelationId);
	depend_automatically(RelationRelationId, index, CollationRelationId);
}

/* Some releases refuse to alter a type if a rule names its rows or arrays. */
static ObjectAddress
owner_of_type(Oid type)
{
	if (type_is_array(type))
		type = get_element_type(type);
	if (OidIsValid(get_typ_typrelid(type)))
		return (ObjectAddress){RelationRelationId, get_typ_typrelid(type), 0};
	return (ObjectAddress){TypeRelationId, type, 0};
}

/* Moves the columns' dependencies on types, or on collations, to the rule. */
static void
release_columns(Oid relid, Oid rule, Oid catalog)
{
	List *dependencies = dt_depend_rows_of(RelationRelationId, relid);
	ListCell *cell;

	deleteDependencyRecordsForClass(RewriteRelationId, rule, catalog, DEPENDENCY_NORMAL);
	deleteDependencyRecordsForClass(RelationRelationId, relid, catalog, DEPENDENCY_NORMAL);
	CommandCounterIncrement();
	foreach(cell, dependencies)
	{
		Form_pg_depend row = lfirst(cell);
		ObjectAddress held = {catalog, row->refobjid, 0};

		if (row->refclassid != catalog)
			continue;
		if (catalog == TypeRelationId)
			held = owner_of_type(row->refobjid);
		recordDependencyOn(&(ObjectAddress){RewriteRelationId, rule, 0}, &held, DEPENDENCY_AUTO);

		/* As a part of the table, the rule would take it along, and with it the extension. */
		depend_automatically(RewriteRelationId, rule, RelationRelationId);
	}
}

void
dt_hidden_release_types(Oid relid)
{
	Relation rel = try_relation_open(relid, RowExclusiveLock);
	Oid rule = get_rewrite_oid(relid, ViewSelectRuleName, true);
	List *indexes;

	if (rel == NULL)
		return;
	indexes = RelationGetIndexList(rel);
	relation_close(rel, NoLock);
	if (!OidIsValid(rule) || get_rel_namespace(relid) != dt_catalog_namespace())
		return;

	release_columns(relid, rule, TypeRelationId);
	release_columns(relid, rule, CollationRelationId);
	foreach_oid(index, indexes)
		release_index(index);
}

Oid
dt_hidden_table_of_rule(Oid rule)
{
	List *dependencies = dt_depend_rows_of(RewriteRelationId, rule);
	ListCell *cell;

	foreach(cell, dependencies)
	{
		Form_pg_depend row = lfirst(cell);

		if (row->refclassid == RelationRelationId && row->deptype == DEPENDENCY_AUTO &&
			get_rel_namespace(row->refobjid) == dt_catalog_namespace())
			return row->refobjid;
	}
	return InvalidOid;
}

List *
dt_hidden_holders(Oid type)
{
	List *types = dt_depend_containing_types(type);
	List *holders = NIL;
	ListCell *type_cell;

	foreach(type_cell, types)
	{
		ObjectAddress held = owner_of_type(lfirst_oid(type_cell));
		List *rules = dt_depend_dependents(held.classId, held.objectId, RewriteRelationId);

		foreach_oid(rule, rules)
			holders = list_append_unique_oid(holders, dt_hidden_table_of_rule(rule));
	}
	return list_delete_oid(holders, InvalidOid);
}

PG_FUNCTION_INFO_V1(dt_sql_refuse_read);

Datum
dt_sql_refuse_read(PG_FUNCTION_ARGS)
{
	ereport(ERROR,
			errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("cannot refresh a relation in schema \"%s\"", DT_INTERNAL_SCHEMA),
			errdetail("It holds the working data of dynamic tables."),
			errhint("To refresh a dynamic table, use ALTER DYNAMIC TABLE ... REFRESH."));
	PG_RETURN_NULL();
}

/* ANALYZE would call the difference function of a user's range type as the extension's owner. */
static void
disable_unsafe_statistics(Oid relid, TupleDesc columns)
{
	Relation attributes = table_open(AttributeRelationId, RowExclusiveLock);
	int target_column = Anum_pg_attribute_attstattarget;
	Datum none = Int32GetDatum(0);
	bool isnull = false;

	for (int i = 0; i < columns->natts; i++)
	{
		Oid type = getBaseType(TupleDescAttr(columns, i)->atttypid);
		HeapTuple tuple;

		if (type < FirstNormalObjectId || type_is_enum(type) ||
			(get_typtype(type) == TYPTYPE_BASE && !type_is_array(type)))
			continue;
		tuple = heap_modify_tuple_by_cols(SearchSysCacheCopyAttNum(relid, i + 1),
										  RelationGetDescr(attributes),
										  1,
										  &target_column,
										  &none,
										  &isnull);
		CatalogTupleUpdate(attributes, &tuple->t_self, tuple);
	}
	table_close(attributes, RowExclusiveLock);
}

static void
become_extension_owner(Oid *user, int *security_context)
{
	GetUserIdAndSecContext(user, security_context);
	SetUserIdAndSecContext(dt_catalog_owner(), *security_context | SECURITY_LOCAL_USERID_CHANGE);
}

static Datum
pack_options(List *options)
{
	return transformRelOptions((Datum) 0, options, NULL, NULL, false, false);
}

static List *
truncation_option(bool allow)
{
	return list_make1(
		makeDefElem("vacuum_truncate", (Node *) makeString(allow ? "on" : "off"), -1));
}

Oid
dt_hidden_create(const char *prefix, Oid subject, TupleDesc columns, List *options)
{
	Oid namespace = dt_catalog_namespace();
	char *name = ChooseRelationName("dt", psprintf("%u", subject), prefix, namespace, false);
	List *toast_options;
	Datum reloptions;
	ObjectAddress table;
	ObjectAddress extension;
	Relation rel;
	Oid relid;
	Oid user;
	int security_context;

	/* VACUUM's truncation takes a lock that writers would wait for. */
	toast_options = truncation_option(false);
	reloptions = pack_options(list_concat_copy(options, toast_options));

	become_extension_owner(&user, &security_context);
	relid = heap_create_with_catalog(name,
									 namespace,
									 InvalidOid,
									 InvalidOid,
									 InvalidOid,
									 InvalidOid,
									 GetUserId(),
									 HEAP_TABLE_AM_OID,
									 columns,
									 NIL,
									 RELKIND_MATVIEW,
									 RELPERSISTENCE_PERMANENT,
									 false,
									 false,
									 ONCOMMIT_NOOP,
									 reloptions,
									 false, /* no default privileges */
									 false,
									 true,
									 InvalidOid,
									 NULL);
	CommandCounterIncrement();
	NewRelationCreateToastTable(relid, pack_options(toast_options));
	store_failing_query(relid, columns);
	disable_unsafe_statistics(relid, columns);
	dt_hidden_release_types(relid);

	rel = table_open(relid, AccessExclusiveLock);
	SetMatViewPopulatedState(rel, true);
	table_close(rel, NoLock);

	ObjectAddressSet(table, RelationRelationId, relid);
	ObjectAddressSet(extension, ExtensionRelationId, get_extension_oid("dynamic_table", false));
	recordDependencyOn(&table, &extension, DEPENDENCY_EXTENSION);
	CommandCounterIncrement();

	SetUserIdAndSecContext(user, security_context);
	return relid;
}

void
dt_hidden_relabel_column(Oid relid, AttrNumber attnum, Oid type, int32 typmod)
{
	Relation attributes;
	HeapTuple tuple;

	LockRelationOid(relid, AccessExclusiveLock);
	attributes = table_open(AttributeRelationId, RowExclusiveLock);
	tuple = SearchSysCacheCopyAttNum(relid, attnum);
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for attribute %d of relation %u", attnum, relid);
	((Form_pg_attribute) GETSTRUCT(tuple))->atttypid = type;
	((Form_pg_attribute) GETSTRUCT(tuple))->atttypmod = typmod;
	CatalogTupleUpdate(attributes, &tuple->t_self, tuple);
	table_close(attributes, RowExclusiveLock);
	CommandCounterIncrement();

	/* A table whose columns were all short has none yet. */
	NewRelationCreateToastTable(relid, pack_options(truncation_option(false)));
}

IndexElem *
dt_hidden_index_column(Oid relid, AttrNumber attnum)
{
	IndexElem *column = makeNode(IndexElem);

	column->name = get_attname(relid, attnum, false);
	return column;
}

static Oid
create_index(Oid relid, List *columns, char *method)
{
	IndexStmt *stmt = makeNode(IndexStmt);
	ObjectAddress index;
	Oid user;
	int security_context;

	stmt->relation = makeRangeVar(DT_INTERNAL_SCHEMA, get_rel_name(relid), -1);
	stmt->accessMethod = method;
	stmt->indexParams = columns;
	stmt->transformed = true;

	/* Under default_tablespace, it would keep that from being dropped. */
	stmt->reset_default_tblspc = true;

	become_extension_owner(&user, &security_context);
	index = dt_define_index(relid, stmt);
	CommandCounterIncrement();
	release_index(index.objectId);
	SetUserIdAndSecContext(user, security_context);
	return index.objectId;
}

Oid
dt_hidden_index(Oid relid, List *columns)
{
	return create_index(relid, columns, "btree");
}

/* By the statistics, if there are any. */
static bool
has_common_value(Oid relid, AttrNumber attnum)
{
	HeapTuple statistics = SearchSysCache3(STATRELATTINH,
										   ObjectIdGetDatum(relid),
										   Int16GetDatum(attnum),
										   BoolGetDatum(false));
	Relation rel = table_open(relid, NoLock);
	AttStatsSlot common = {0};
	bool found;

	found = HeapTupleIsValid(statistics) &&
			get_attstatsslot(&common,
							 statistics,
							 STATISTIC_KIND_MCV,
							 InvalidOid,
							 ATTSTATSSLOT_NUMBERS) &&
			common.numbers[0] * rel->rd_rel->reltuples > MAX_HASH_DUPLICATES;
	free_attstatsslot(&common);
	if (HeapTupleIsValid(statistics))
		ReleaseSysCache(statistics);
	table_close(rel, NoLock);
	return found;
}

void
dt_hidden_lookup_index(Oid relid, AttrNumber attnum)
{
	Oid type = get_atttype(relid, attnum);
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_CMP_PROC | TYPECACHE_HASH_PROC);

	/* A btree refuses long values. */
	if (entry->typlen > 0 && OidIsValid(entry->cmp_proc))
		create_index(relid, list_make1(dt_hidden_index_column(relid, attnum)), "btree");
	else if (OidIsValid(entry->hash_proc) && !has_common_value(relid, attnum))
		create_index(relid, list_make1(dt_hidden_index_column(relid, attnum)), "hash");
}

void
dt_hidden_set_options(Oid relid, List *options)
{
	Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	int column = Anum_pg_class_reloptions;
	bool isnull;
	Datum value = heap_getattr(tuple, column, RelationGetDescr(catalog), &isnull);

	value = transformRelOptions(isnull ? (Datum) 0 : value, options, NULL, NULL, false, false);
	isnull = false;
	tuple =
		heap_modify_tuple_by_cols(tuple, RelationGetDescr(catalog), 1, &column, &value, &isnull);
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

void
dt_hidden_allow_truncation(Relation rel, bool allow)
{
	Oid toast = rel->rd_rel->reltoastrelid;

	if (!ConditionalLockRelationOid(RelationGetRelid(rel), ShareUpdateExclusiveLock) ||
		(OidIsValid(toast) && !ConditionalLockRelationOid(toast, ShareUpdateExclusiveLock)))
		return;
	dt_hidden_set_options(RelationGetRelid(rel), truncation_option(allow));
	if (OidIsValid(toast))
		dt_hidden_set_options(toast, truncation_option(allow));
}

bool
dt_hidden_allows_truncation(Relation rel)
{
	return rel->rd_options == NULL || ((StdRdOptions *) rel->rd_options)->vacuum_truncate;
}

void
dt_hidden_analyze(Oid relid)
{
	VacuumParams params = {.options = VACOPT_ANALYZE, .log_min_duration = -1};
	Oid user;
	int security_context;

	become_extension_owner(&user, &security_context);
	analyze_rel(relid, NULL, &params, NIL, true, NULL);
	CommandCounterIncrement();
	SetUserIdAndSecContext(user, security_context);
}

/* Dropping a member would drop the extension. */
static void
leave_extension(Oid catalog, Oid object)
{
	deleteDependencyRecordsForClass(catalog, object, ExtensionRelationId, DEPENDENCY_EXTENSION);
}

void
dt_hidden_drop(Oid relid)
{
	ObjectAddress table;

	LockRelationOid(relid, AccessExclusiveLock);
	if (get_rel_namespace(relid) != dt_catalog_namespace())
		return;

	/* pg_upgrade can make the table's types members too. */
	leave_extension(RelationRelationId, relid);
	leave_extension(TypeRelationId, get_rel_type_id(relid));
	leave_extension(TypeRelationId, get_array_type(get_rel_type_id(relid)));
	CommandCounterIncrement();
	ObjectAddressSet(table, RelationRelationId, relid);
	performDeletion(&table, DROP_CASCADE, PERFORM_DELETION_INTERNAL | PERFORM_DELETION_QUIETLY);
	CommandCounterIncrement();
}

/* Each table of the script, and the statements that leave only the index of its key. */
#define TABLES_OF_0_1                                                                                \
	"SELECT c.oid, concat("                                                                          \
	"(SELECT format('ALTER TABLE %s DROP CONSTRAINT %I; %s; ', c.oid::regclass, conname, "           \
	"pg_get_indexdef(conindid)) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p'), "      \
	"(SELECT string_agg(format('ALTER TABLE %s ALTER %I DROP NOT NULL', c.oid::regclass, attname), " \
	"'; ') FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND attnotnull)) "                \
	"FROM pg_class c WHERE relnamespace = '" DT_INTERNAL_SCHEMA "'::regnamespace "                   \
	"AND relkind = 'r' AND relpersistence = 'p' ORDER BY relname"

PG_FUNCTION_INFO_V1(dt_sql_seal_catalogs);

/*
 * Only the released script of 0.1 calls this.  It declares the catalogs as tables,
 * and pg_upgrade could not restore their constraints on a materialized view.
 */
Datum
dt_sql_seal_catalogs(PG_FUNCTION_ARGS)
{
	SPITupleTable *tables;

	if (!creating_extension)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("function \"%s\" can only be called by an extension script",
					   "seal_catalogs"));

	SPI_connect();
	if (SPI_execute(TABLES_OF_0_1, false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not list the catalogs");
	tables = SPI_tuptable;
	for (uint64 i = 0; i < tables->numvals; i++)
	{
		Oid relid = atooid(SPI_getvalue(tables->vals[i], tables->tupdesc, 1));

		if (SPI_execute(psprintf("%s; UPDATE pg_class SET relkind = 'm' WHERE oid = %u",
								 SPI_getvalue(tables->vals[i], tables->tupdesc, 2),
								 relid),
						false,
						0) != SPI_OK_UPDATE)
			elog(ERROR, "could not convert catalog %u", relid);
		store_failing_query(relid, lookup_rowtype_tupdesc_copy(get_rel_type_id(relid), -1));
	}
	SPI_finish();
	PG_RETURN_VOID();
}
