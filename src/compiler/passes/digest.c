/*
 * digest.c
 *		Sum up the definitions of objects, so that a change to any of them is noticed.
 *
 * A statement that leaves a definition as it was must leave its digest too.  Each
 * catalog that is read here must be among those that refresh/watch.c listens to.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_database.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_ts_config_map.h"
#include "catalog/pg_ts_dict.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "catalog/custom_settings.h"
#include "compiler/passes/digest.h"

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
	ListCell *cell;

	foreach(cell, functions)
	{
		Oid oid = lfirst_oid(cell);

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

/* In any order: the cache's differs from one backend to the next. */
static uint64
digest_labels(uint64 digest, Oid type)
{
	CatCList *labels = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));
	uint64 sum = 0;

	for (int i = 0; i < labels->n_members; i++)
	{
		Form_pg_enum label = (Form_pg_enum) GETSTRUCT(&labels->members[i]->tuple);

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
		digest = hash_combine64(digest, field->attcollation);
		if (printed)
			digest = dt_digest_string(digest, NameStr(field->attname));
	}
	return digest;
}

static uint64
digest_type(uint64 digest, Oid type, bool printed)
{
	if (get_typtype(type) == TYPTYPE_COMPOSITE)
		return digest_fields(digest, type, printed);
	return printed && type_is_enum(type) ? digest_labels(digest, type) : digest;
}

/* REFRESH VERSION is how PostgreSQL learns that a collation sorts differently. */
static uint64
digest_collation(uint64 digest, Oid collation)
{
	return dt_digest_string(digest,
							collation == DEFAULT_COLLATION_OID ?
								cached_column(DATABASEOID,
											  MyDatabaseId,
											  Anum_pg_database_datcollversion,
											  F_TEXTOUT) :
								cached_column(COLLOID,
											  collation,
											  Anum_pg_collation_collversion,
											  F_TEXTOUT));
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
	ListCell *cell;

	foreach(cell, references->configurations)
	{
		List *rows = catalog_rows(TSConfigMapRelationId,
								  TSConfigMapIndexId,
								  Anum_pg_ts_config_map_mapcfg,
								  lfirst_oid(cell));
		ListCell *row;

		foreach(row, rows)
		{
			Form_pg_ts_config_map map = (Form_pg_ts_config_map) GETSTRUCT((HeapTuple) lfirst(row));

			digest = hash_bytes_extended((unsigned char *) map, sizeof(*map), digest);
			dictionaries = list_append_unique_oid(dictionaries, map->mapdict);
		}
	}
	foreach(cell, dictionaries)
		digest = digest_dictionary(digest, lfirst_oid(cell));
	return digest;
}

uint64
dt_digest_references(uint64 digest, const DtReferences *references)
{
	List *settings = dt_custom_settings_read(references->settings);
	ListCell *cell;

	digest = dt_digest_functions(digest, references->functions);
	digest = digest_users(digest, references);
	digest = digest_text_search(digest, references);
	foreach(cell, references->types)
		digest = digest_type(digest,
							 lfirst_oid(cell),
							 list_member_oid(references->printed_types, lfirst_oid(cell)));
	foreach(cell, references->collations)
		digest = digest_collation(digest, lfirst_oid(cell));
	return settings != NIL ? dt_digest_string(digest, nodeToString(settings)) : digest;
}
