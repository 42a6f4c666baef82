/*
 * views.c
 *		Keep the views of a dynamic table while its columns are replaced.
 *
 * Only a view's rule is written anew, so it keeps its grants, options and
 * dependents, and a materialized view its rows.  Other roles' views are left to
 * stand in the way: new column types could make them run other code.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_depend.h"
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
#include "binding/dependents.h"
#include "catalog/privileges.h"
#include "catalog/settings.h"
#include "ddl/commands/views.h"

typedef struct View
{
	Oid relid;
	char *query;
} View;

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
dt_views_release(Oid relid)
{
	List *relids = lock_views(relid);
	List *views = NIL;
	DtSavedUser saved;
	ListCell *cell;

	dt_settings_enter_canonical(&saved);
	foreach(cell, relids)
	{
		View *view = palloc(sizeof(View));

		view->relid = lfirst_oid(cell);
		view->query = TextDatumGetCString(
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

/* This fails unless the view's own columns keep their types. */
static void
bind_view(void *arg)
{
	View *view = arg;
	DtSavedUser user;
	DtSavedUser settings;
	RawStmt *raw;

	dt_settings_enter_as_owner(view->relid, &user);
	dt_settings_enter_canonical(&settings);
	raw = linitial_node(RawStmt, raw_parser(view->query, RAW_PARSE_DEFAULT));
	StoreViewQuery(view->relid, parse_analyze_fixedparams(raw, view->query, NULL, 0, NULL), true);
	dt_settings_leave(&settings);
	dt_settings_leave(&user);
}

static void
report_misfit(Oid relid, Oid view, const ErrorData *error)
{
	Relation rel = table_open(view, NoLock);

	ereport(ERROR,
			errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg("%s does not fit the new columns of dynamic table \"%s\"",
				   getObjectDescriptionOids(RelationRelationId, view),
				   get_rel_name(relid)),
			errdetail("Binding its query again failed: %s.", error->message),
			errhint("Change or drop the view first."),
			errtable(rel));
}

void
dt_views_restore(Oid relid, List *views)
{
	ListCell *cell;

	foreach(cell, views)
	{
		View *view = lfirst(cell);
		ErrorData *error = dt_attempt_unless_transient(bind_view, view);

		if (error != NULL)
			report_misfit(relid, view->relid, error);
	}
	CommandCounterIncrement();
}
