/*
 * dependencies.c
 *		What a query rests on, and the two ways to tell that any of it has changed.
 *
 * A statement that leaves a definition as it was must leave its digest too.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_database.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_ts_config_map.h"
#include "catalog/pg_ts_dict.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "base/relation.h"
#include "base/statement.h"
#include "binding/anchor.h"
#include "capture/members.h"
#include "catalog/custom_settings.h"
#include "compat.h"
#include "compiler/passes/dependencies.h"

/* Digests */

uint64
dt_digest_string(uint64 digest, const char *string)
{
	return hash_bytes_extended((const unsigned char *) string, strlen(string), digest);
}

/* A column of the row with this OID, printed by "output".  Empty if either is missing. */
static char *
cached_column(int cache, Oid oid, AttrNumber column, Oid output)
{
	HeapTuple tuple = SearchSysCache1(cache, ObjectIdGetDatum(oid));
	char *text;
	Datum value;
	bool isnull;

	if (!HeapTupleIsValid(tuple))
		return "";
	value = SysCacheGetAttr(cache, tuple, column, &isnull);
	text = isnull ? "" : OidOutputFunctionCall(output, value);
	ReleaseSysCache(tuple);
	return text;
}

/* Reading a stored tree drops its locations, which depend on the text around the statement. */
static uint64
digest_stored_tree(uint64 digest, Oid function, AttrNumber column)
{
	return dt_digest_string(digest,
							nodeToString(
								stringToNode(cached_column(PROCOID, function, column, F_TEXTOUT))));
}

uint64
dt_digest_functions(uint64 digest, List *functions)
{
	foreach_oid(oid, functions)
	{
		digest = dt_digest_string(digest,
								  cached_column(PROCOID, oid, Anum_pg_proc_prosrc, F_TEXTOUT));
		digest = dt_digest_string(digest,
								  cached_column(PROCOID, oid, Anum_pg_proc_proisstrict, F_BOOLOUT));
		digest = dt_digest_string(digest,
								  cached_column(PROCOID, oid, Anum_pg_proc_proconfig, F_ARRAY_OUT));
		digest =
			dt_digest_string(digest,
							 cached_column(AGGFNOID, oid, Anum_pg_aggregate_agginitval, F_TEXTOUT));
		digest = digest_stored_tree(digest, oid, Anum_pg_proc_prosqlbody);
		digest = digest_stored_tree(digest, oid, Anum_pg_proc_proargdefaults);
	}
	return digest;
}

/* Whom the functions run as. */
static uint64
digest_users(uint64 digest, const DtReferences *references)
{
	ListCell *cell;

	if (references->names_user)
		digest = dt_digest_string(digest, GetUserNameFromId(GetUserId(), false));
	foreach(cell, references->changes_user ? references->functions : NIL)
	{
		HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(lfirst_oid(cell)));
		Form_pg_proc proc = tuple != NULL ? (Form_pg_proc) GETSTRUCT(tuple) : NULL;

		digest = dt_digest_string(digest,
								  proc != NULL && proc->prosecdef ?
									  GetUserNameFromId(proc->proowner, false) :
									  "");
	}
	return digest;
}

/*
 * In any order: the cache's differs from one backend to the next.  A label that was added
 * changes no printed value, so unless "all" matter, only those count that may have been renamed.
 * A row keeps the mark of its update through freezing and VACUUM FULL, and a restored table
 * is rebuilt anyway.
 */
static uint64
digest_labels(uint64 digest, Oid type, bool all)
{
	CatCList *labels = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));
	uint64 sum = 0;

	for (int i = 0; i < labels->n_members; i++)
	{
		HeapTuple row = &labels->members[i]->tuple;
		Form_pg_enum label = (Form_pg_enum) GETSTRUCT(row);

		if (all || (row->t_data->t_infomask & HEAP_UPDATED) != 0)
			sum += dt_digest_string(label->oid, NameStr(label->enumlabel));
	}
	ReleaseSysCacheList(labels);
	return hash_combine64(digest, sum);
}

static uint64
digest_fields(uint64 digest, Oid type, bool printed)
{
	TupleDesc fields = lookup_rowtype_tupdesc_copy(type, -1);

	for (int i = 0; i < fields->natts; i++)
	{
		Form_pg_attribute field = TupleDescAttr(fields, i);

		digest = hash_combine64(digest, field->atttypid);
		digest = hash_combine64(digest, field->atttypmod);
		digest = hash_combine64(digest, field->attcollation);
		if (printed)
			digest = dt_digest_string(digest, NameStr(field->attname));
	}
	return digest;
}

/* Copies of a catalog's rows with this first key of an index, or with InvalidOid of all. */
static List *
catalog_rows(Oid catalog, Oid index, AttrNumber column, Oid oid)
{
	Relation rel = table_open(catalog, AccessShareLock);
	List *rows = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(oid));
	scan = systable_beginscan(rel, index, true, NULL, OidIsValid(oid) ? 1 : 0, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		rows = lappend(rows, heap_copytuple(tuple));
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	return rows;
}

/* An ALTER that changes no option is the way to load a dictionary's files anew, so any counts. */
static uint64
digest_dictionary(uint64 digest, Oid dictionary)
{
	List *rows = catalog_rows(TSDictionaryRelationId,
							  TSDictionaryOidIndexId,
							  Anum_pg_ts_dict_oid,
							  dictionary);
	ListCell *cell;

	foreach(cell, rows)
	{
		HeapTuple row = lfirst(cell);
		Oid oid = ((Form_pg_ts_dict) GETSTRUCT(row))->oid;

		digest = hash_combine64(digest, HeapTupleHeaderGetRawXmin(row->t_data));
		digest = dt_digest_string(digest,
								  cached_column(TSDICTOID,
												oid,
												Anum_pg_ts_dict_dictinitoption,
												F_TEXTOUT));
	}
	return digest;
}

static uint64
digest_text_search(uint64 digest, const DtReferences *references)
{
	List *dictionaries = list_copy(references->dictionaries);

	foreach_oid(configuration, references->configurations)
	{
		List *rows = catalog_rows(TSConfigMapRelationId,
								  TSConfigMapIndexId,
								  Anum_pg_ts_config_map_mapcfg,
								  configuration);
		ListCell *row;

		foreach(row, rows)
		{
			Form_pg_ts_config_map map = (Form_pg_ts_config_map) GETSTRUCT((HeapTuple) lfirst(row));

			digest = hash_bytes_extended((unsigned char *) map, sizeof(*map), digest);
			dictionaries = list_append_unique_oid(dictionaries, map->mapdict);
		}
	}
	foreach_oid(dictionary, dictionaries)
		digest = digest_dictionary(digest, dictionary);
	return digest;
}

static uint64
digest_definitions(uint64 digest, const DtReferences *references)
{
	return dt_digest_functions(digest, references->functions);
}

/* A name in a function's body can come to mean another domain, which cuts or rounds differently. */
static uint64
digest_base_type(uint64 digest, Oid domain)
{
	int32 typmod = -1;

	digest = hash_combine64(digest, getBaseTypeAndTypmod(domain, &typmod));
	return hash_combine64(digest, typmod);
}

static uint64
digest_types(uint64 digest, const DtReferences *references)
{
	/* These can list an enum's labels, or survive a label that it lacks. */
	bool sees_all_labels = references->functions != NIL || references->catches_errors;

	foreach_oid(type, references->types)
	{
		bool printed = list_member_oid(references->printed_types, type);

		if (get_typtype(type) == TYPTYPE_COMPOSITE)
			digest = digest_fields(digest, type, printed);
		else if (printed && type_is_enum(type))
			digest = digest_labels(digest, type, sees_all_labels);
		else if (get_typtype(type) == TYPTYPE_DOMAIN)
			digest = digest_base_type(digest, type);
	}
	return digest;
}

/* REFRESH VERSION is how PostgreSQL learns that a collation sorts differently. */
static uint64
digest_collations(uint64 digest, const DtReferences *references)
{
	foreach_oid(collation, references->collations)
		digest = dt_digest_string(digest,
								  collation == DEFAULT_COLLATION_OID ?
									  cached_column(DATABASEOID,
													MyDatabaseId,
													Anum_pg_database_datcollversion,
													F_TEXTOUT) :
									  cached_column(COLLOID,
													collation,
													Anum_pg_collation_collversion,
													F_TEXTOUT));
	return digest;
}

static uint64
digest_settings(uint64 digest, const DtReferences *references)
{
	List *settings = dt_custom_settings_read(references->settings);

	return settings != NIL ? dt_digest_string(digest, nodeToString(settings)) : digest;
}

/*
 * The kinds of object that a query rests on, besides relations: how their definitions enter the
 * fingerprint, and the system caches that announce a change to them.
 */
static const struct
{
	uint64 (*digest)(uint64 digest, const DtReferences *references);
	int ncaches;
	int caches[5];
} kinds[] = {
	{digest_definitions, 5, {PROCOID, AGGFNOID, OPEROID, CASTSOURCETARGET, AMOPOPID}},
	{digest_users, 3, {AUTHOID, AUTHMEMROLEMEM, DATABASEOID}}, /* for pg_database_owner */
	{digest_text_search, 3, {TSCONFIGOID, TSCONFIGMAP, TSDICTOID}},
	{digest_types, 2, {TYPEOID, ENUMOID}},
	{digest_collations, 1, {COLLOID}},
	{digest_settings},

	/* These decide what names mean, and how the table is read and written. */
	{NULL, 3, {NAMESPACEOID, FOREIGNSERVEROID, SUBSCRIPTIONOID}},
};

uint64
dt_digest_references(uint64 digest, const DtReferences *references)
{
	for (int i = 0; i < lengthof(kinds); i++)
	{
		if (kinds[i].digest != NULL)
			digest = kinds[i].digest(digest, references);
	}
	return digest;
}

/* The record */

/* A partition that is locked after the snapshot may have been truncated, and look empty. */
static void
add_locked(DtDependencies *dependencies, Oid relid, bool inherit, bool is_rechecked)
{
	if (!inherit)
		dependencies->locked = lappend_oid(dependencies->locked, relid);
	else if (!is_rechecked)
		dependencies->locked = list_concat(dependencies->locked,
										   find_all_inheritors(relid, AccessShareLock, NULL));
	else
	{
		dependencies->locked = list_concat(dependencies->locked, dt_members_to_lock(relid));
		dependencies->relations = list_concat(dependencies->relations, dt_members_if_many(relid));
	}
}

DtDependencies *
dt_dependencies_collect(Query *query, const DtReferences *followed, List *rechecked)
{
	DtDependencies *dependencies = palloc0(sizeof(DtDependencies));
	List *indirect = dt_anchor_through_views(followed->relations);
	DtReferences all = {0};
	List *types;
	List *missed;
	ListCell *cell;

	/* The fingerprint passes over what was folded into a constant, or is not used. */
	dt_references_add(&all, (Node *) query);
	types = list_concat_copy(all.types, followed->types);
	dependencies->uses_names = all.functions != NIL || types != NIL;
	dependencies->reads_settings = all.settings != NIL || followed->settings != NIL;
	dependencies->reads_rows = all.relations != NIL || OidIsValid(all.opaque) ||
							   OidIsValid(all.clock_reader);
	missed = list_difference_oid(all.relations, followed->relations);
	dependencies->misses_rows = missed != NIL;

	/* Views keep an entry too. */
	foreach_node(RangeTblEntry, rte, dt_statement_range_tables((Node *) query))
		if (OidIsValid(rte->relid))
			add_locked(dependencies, rte->relid, rte->inh, list_member_oid(rechecked, rte->relid));
	foreach(cell, indirect)
		add_locked(dependencies, lfirst_oid(cell), true, false);

	/* A plan that has these is compiled for each refresh. */
	foreach_oid(relid, dt_anchor_through_views(missed))
		(void) find_all_inheritors(relid, AccessShareLock, NULL);

	dependencies->relations = list_concat(dependencies->relations, dependencies->locked);
	foreach_oid(type, types)
	{
		if (OidIsValid(get_typ_typrelid(type)))
			dependencies->relations = lappend_oid(dependencies->relations, get_typ_typrelid(type));
	}
	list_sort(dependencies->relations, list_oid_cmp);
	list_deduplicate_oid(dependencies->relations);
	return dependencies;
}

/* Invalidations */

/* A stamp is the clock's value at the last invalidation.  Relations share theirs by hash. */
static struct
{
	uint64 clock;
	uint64 general;
	uint64 names;
	uint64 *relations;
	uint32 nrelations;
	uint32 database_hash;
} stamps;

static uint64 *
stamp_of(Oid relid)
{
	return &stamps.relations[murmurhash32(relid) % stamps.nrelations];
}

static void
on_relation_change(Oid relid)
{
	*(OidIsValid(relid) ? stamp_of(relid) : &stamps.general) = ++stamps.clock;
}

static void
on_catalog_change(Datum unused, int cache, uint32 hash)
{
	/* Every new table has a type, so most queries should not hear of those. */
	if (cache == TYPEOID)
		stamps.names = ++stamps.clock;
	else if (cache != DATABASEOID || hash == 0 || hash == stamps.database_hash)
		stamps.general = ++stamps.clock;
}

void
dt_dependencies_listen(int nstamps)
{
	if (stamps.relations != NULL)
		return;
	stamps.database_hash = GetSysCacheHashValue1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
	stamps.nrelations = nstamps;
	stamps.relations = MemoryContextAllocZero(TopMemoryContext, nstamps * sizeof(uint64));
	dt_relation_listen(on_relation_change);
	for (int i = 0; i < lengthof(kinds); i++)
		for (int j = 0; j < kinds[i].ncaches; j++)
			CacheRegisterSyscacheCallback(kinds[i].caches[j], on_catalog_change, 0);
}

uint64
dt_dependencies_clock(void)
{
	Assert(stamps.relations != NULL);
	return stamps.clock;
}

bool
dt_dependencies_changed(const Oid *relids, int count, bool uses_names, uint64 clock)
{
	for (int i = 0; i < count && clock < stamps.clock; i++)
	{
		if (*stamp_of(relids[i]) > clock)
			return true;
	}
	return stamps.general > clock || (uses_names && stamps.names > clock);
}
