/*
 * resolve.c
 *		The objects that a name in a function's body may stand for.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_class.h"
#include "catalog/pg_language.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/string.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/statement.h"
#include "catalog/settings.h"
#include "compiler/passes/resolve.h"

/* Without the temporary schema. */
static List *
active_path(void)
{
	int count = fetch_search_path_array(NULL, 0);
	Oid *schemas = palloc(count * sizeof(Oid));
	List *path = NIL;

	(void) fetch_search_path_array(schemas, count);
	for (int i = 0; i < count; i++)
		path = lappend_oid(path, schemas[i]);
	return path;
}

List *
dt_resolve_path(HeapTuple function, List *callers)
{
	bool isnull;
	Datum settings = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_proconfig, &isnull);
	DefElem *own = isnull ? NULL :
							dt_statement_option(untransformRelOptions(settings), "search_path");
	List *path;
	Oid temporary;
	Oid temporary_toast;
	int level;

	if (own == NULL)
		return callers != NIL ? callers : active_path();
	level = NewGUCNestLevel();
	dt_settings_apply("search_path", strVal(own->arg));
	path = active_path();
	AtEOXact_GUC(false, level);

	/* PostgreSQL searches it first unless told otherwise, as a refresh's own path does. */
	GetTempNamespaceState(&temporary, &temporary_toast);
	return OidIsValid(temporary) && !pg_str_endswith(strVal(own->arg), ", pg_temp") ?
			   lcons_oid(temporary, path) :
			   path;
}

static List *
schemas_for(const RangeVar *name, List *path)
{
	return name->schemaname != NULL ? list_make1_oid(get_namespace_oid(name->schemaname, true)) :
									  path;
}

/* In a cache whose keys are a name and a schema. */
static Oid
find_first(int cache, AttrNumber oid_column, const RangeVar *name, List *path)
{
	List *schemas = schemas_for(name, path);
	Oid found = InvalidOid;

	for (int i = 0; i < list_length(schemas) && !OidIsValid(found); i++)
	{
		found = GetSysCacheOid2(cache,
								oid_column,
								CStringGetDatum(name->relname),
								ObjectIdGetDatum(list_nth_oid(schemas, i)));

		/* Whoever asked for the refresh could have its code run as the owner. */
		if (OidIsValid(found) && isTempNamespace(list_nth_oid(schemas, i)))
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a function of a dynamic table would use temporary object \"%s\"",
						   name->relname),
					errdetail("A refresh must give the same rows in every session."),
					errhint("Put pg_temp last in the function's search_path."));
	}
	return found;
}

Oid
dt_resolve_relation(const RangeVar *name, List *path)
{
	return find_first(RELNAMENSP, Anum_pg_class_oid, name, path);
}

Oid
dt_resolve_type(const RangeVar *name, List *path)
{
	return find_first(TYPENAMENSP, Anum_pg_type_oid, name, path);
}

bool
dt_resolve_has_body(Oid function)
{
	Oid language = function >= FirstNormalObjectId ?
					   GetSysCacheOid1(PROCOID, Anum_pg_proc_prolang, ObjectIdGetDatum(function)) :
					   INTERNALlanguageId;

	return language != INTERNALlanguageId && language != ClanguageId;
}

/* A cache's order differs from one backend to the next. */
static List *
sorted(List *oids)
{
	list_sort(oids, list_oid_cmp);
	return oids;
}

List *
dt_resolve_function(const RangeVar *name, List *path)
{
	List *schemas = schemas_for(name, path);
	CatCList *candidates = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name->relname));
	List *functions = NIL;

	for (int i = 0; i < candidates->n_members; i++)
	{
		Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(&candidates->members[i]->tuple);

		if (list_member_oid(schemas, proc->pronamespace))
			functions = lappend_oid(functions, proc->oid);
	}
	ReleaseSysCacheList(candidates);
	return sorted(functions);
}

List *
dt_resolve_operator(const char *name, List **in_c)
{
	CatCList *candidates = SearchSysCacheList1(OPERNAMENSP, CStringGetDatum(name));
	List *functions = NIL;

	for (int i = 0; i < candidates->n_members; i++)
	{
		Oid function = ((Form_pg_operator) GETSTRUCT(&candidates->members[i]->tuple))->oprcode;

		if (dt_resolve_has_body(function))
			functions = lappend_oid(functions, function);
		else if (function >= FirstNormalObjectId &&
				 func_volatile(function) != PROVOLATILE_IMMUTABLE)
			*in_c = list_append_unique_oid(*in_c, function);
	}
	ReleaseSysCacheList(candidates);
	return sorted(functions);
}

static bool
is_among(Oid type, List *types)
{
	return type < FirstNormalObjectId || list_member_oid(types, type);
}

List *
dt_resolve_casts(List *types)
{
	Relation catalog = table_open(CastRelationId, AccessShareLock);
	List *functions = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key,
				Anum_pg_cast_oid,
				BTGreaterEqualStrategyNumber,
				F_OIDGE,
				ObjectIdGetDatum(FirstNormalObjectId));
	scan = systable_beginscan(catalog, CastOidIndexId, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_cast cast = (Form_pg_cast) GETSTRUCT(tuple);

		if (is_among(cast->castsource, types) && is_among(cast->casttarget, types) &&
			dt_resolve_has_body(cast->castfunc))
			functions = lappend_oid(functions, cast->castfunc);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return sorted(functions);
}
