/*
 * release.c
 *		Keep a table's views and row security policies while its columns are replaced.
 *
 * Only a view's rule is written anew, so it keeps its grants, options and
 * dependents, and a materialized view its rows.  Other roles' views are left to
 * stand in the way: new column types could make them run other code.
 *
 * Unlike an index, a policy that no longer binds is never dropped: that could show rows.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_policy.h"
#include "catalog/pg_rewrite.h"
#include "commands/view.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "rewrite/rewriteSupport.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/attempt.h"
#include "base/depend.h"
#include "base/statement.h"
#include "binding/dependents.h"
#include "catalog/privileges.h"
#include "catalog/settings.h"
#include "compat.h"
#include "ddl/commands/release.h"

/* A view or a policy that is to be bound to the new columns. */
typedef struct Released
{
	Oid relid;	  /* the view, or the policy's table */
	char *policy; /* its name; NULL for a view */
	char *sql;	  /* the view's query, or the ALTER POLICY that gives the expressions */
} Released;

static List *
find_own_views(Oid relid)
{
	List *views = dt_dependents_views(relid);
	ListCell *cell;

	foreach(cell, views)
	{
		if (!dt_privilege_held(lfirst_oid(cell), GetUserId(), DT_PRIVILEGE_OWNERSHIP) ||
			isOtherTempNamespace(get_rel_namespace(lfirst_oid(cell))))
			views = foreach_delete_current(views, cell);
	}
	return views;
}

/* Views may come and go while we wait for one. */
static List *
lock_views(Oid relid)
{
	List *locked = NIL;

	for (;;)
	{
		List *views = find_own_views(relid);
		List *unlocked = list_difference_oid(views, locked);

		if (unlocked == NIL)
			return views;

		/* A reader locks a view before those that it reads, which as a rule are older. */
		list_sort(unlocked, list_oid_cmp);
		LockRelationOid(llast_oid(unlocked), AccessExclusiveLock);
		locked = lappend_oid(locked, llast_oid(unlocked));
	}
}

List *
dt_release_views(Oid relid)
{
	List *relids = lock_views(relid);
	List *views = NIL;
	DtSavedUser saved;
	ListCell *cell;

	dt_settings_enter_canonical(&saved);
	foreach(cell, relids)
	{
		Released *view = palloc0(sizeof(Released));

		view->relid = lfirst_oid(cell);
		view->sql = TextDatumGetCString(
			DirectFunctionCall1(pg_get_viewdef, ObjectIdGetDatum(view->relid)));
		views = lappend(views, view);
		deleteDependencyRecordsForSpecific(RewriteRelationId,
										   get_rewrite_oid(view->relid, ViewSelectRuleName, false),
										   DEPENDENCY_NORMAL,
										   RelationRelationId,
										   relid);
	}
	dt_settings_leave(&saved);
	CommandCounterIncrement();
	return views;
}

static List *
policies_on_columns(Oid relid)
{
	List *dependencies = dt_depend_rows_on(RelationRelationId, relid);
	List *policies = NIL;
	ListCell *cell;

	foreach(cell, dependencies)
	{
		Form_pg_depend dependency = lfirst(cell);

		if (dependency->classid == PolicyRelationId && dependency->refobjsubid > 0)
			policies = list_append_unique_oid(policies, dependency->objid);
	}
	return policies;
}

static char *
print_clause(const char *clause, Relation catalog, HeapTuple tuple, int attnum)
{
	Datum relid = ObjectIdGetDatum(((Form_pg_policy) GETSTRUCT(tuple))->polrelid);
	bool isnull;
	Datum tree = heap_getattr(tuple, attnum, RelationGetDescr(catalog), &isnull);

	if (isnull)
		return "";
	return psprintf(" %s (%s)",
					clause,
					TextDatumGetCString(DirectFunctionCall2(pg_get_expr, tree, relid)));
}

static Released *
remember_policy(Relation catalog, HeapTuple tuple)
{
	Form_pg_policy form = (Form_pg_policy) GETSTRUCT(tuple);
	RangeVar *table = dt_statement_name(form->polrelid);
	Released *policy = palloc(sizeof(Released));

	policy->relid = form->polrelid;
	policy->policy = pstrdup(NameStr(form->polname));
	policy->sql = psprintf("ALTER POLICY %s ON %s%s%s",
						   quote_identifier(policy->policy),
						   quote_qualified_identifier(table->schemaname, table->relname),
						   print_clause("USING", catalog, tuple, Anum_pg_policy_polqual),
						   print_clause("WITH CHECK", catalog, tuple, Anum_pg_policy_polwithcheck));
	return policy;
}

List *
dt_release_policies(Oid relid)
{
	List *oids = policies_on_columns(relid);
	Relation catalog = table_open(PolicyRelationId, AccessShareLock);
	List *policies = NIL;
	DtSavedUser saved;

	dt_settings_enter_canonical(&saved);
	foreach_oid(oid, oids)
	{
		HeapTuple tuple = get_catalog_object_by_oid(catalog, Anum_pg_policy_oid, oid);

		if (!HeapTupleIsValid(tuple) || ((Form_pg_policy) GETSTRUCT(tuple))->polrelid != relid)
			continue;
		policies = lappend(policies, remember_policy(catalog, tuple));
		deleteDependencyRecordsForSpecific(PolicyRelationId,
										   oid,
										   DEPENDENCY_NORMAL,
										   RelationRelationId,
										   relid);
	}
	dt_settings_leave(&saved);
	table_close(catalog, AccessShareLock);
	CommandCounterIncrement();
	return policies;
}

/* For a view, this fails unless its own columns keep their types. */
static void
bind_released(void *arg)
{
	Released *object = arg;
	DtSavedUser user;
	DtSavedUser settings;

	dt_settings_enter_as_owner(object->relid, &user);
	dt_settings_enter_canonical(&settings);
	if (object->policy != NULL)
		dt_statement_run_text(object->sql);
	else
	{
		RawStmt *raw = linitial_node(RawStmt, raw_parser(object->sql, RAW_PARSE_DEFAULT));

		StoreViewQuery(object->relid,
					   parse_analyze_fixedparams(raw, object->sql, NULL, 0, NULL),
					   true);
	}
	dt_settings_leave(&settings);
	dt_settings_leave(&user);
}

void
dt_release_restore(Oid relid, List *objects)
{
	foreach_ptr(Released, object, objects)
	{
		ErrorData *error = dt_attempt_unless_transient(bind_released, object);

		if (error != NULL && object->policy != NULL)
			ereport(ERROR,
					errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("policy \"%s\" does not fit the new columns of dynamic table \"%s\"",
						   object->policy,
						   get_rel_name(relid)),
					errdetail("Binding it again failed: %s.", error->message),
					errhint("Change or drop the policy first."));
		if (error != NULL)
			ereport(ERROR,
					errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("%s does not fit the new columns of dynamic table \"%s\"",
						   getObjectDescriptionOids(RelationRelationId, object->relid),
						   get_rel_name(relid)),
					errdetail("Binding its query again failed: %s.", error->message),
					errhint("Change or drop the view first."),
					errtable(table_open(object->relid, NoLock)));
	}
	CommandCounterIncrement();
}
