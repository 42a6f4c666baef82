/*
 * isolate.c
 *		Keep the traits of the session that runs a refresh out of the query.
 *
 * dt_settings_enter() has replaced the session's user and settings.  This is for
 * what that cannot reach.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "catalog/custom_settings.h"
#include "compat.h"
#include "compiler/passes/inspect.h"

/* These are NULL in a worker. */
static bool
describes_connection(Oid function)
{
	return function == F_INET_CLIENT_ADDR || function == F_INET_CLIENT_PORT ||
		   function == F_INET_SERVER_ADDR || function == F_INET_SERVER_PORT ||
		   dt_is_system_user(function);
}

/* The name that current_setting() is given, if the owner has no such setting. */
static char *
unknown_setting(FuncExpr *call)
{
	Const *name = call->funcid == F_CURRENT_SETTING_TEXT ||
						  call->funcid == F_CURRENT_SETTING_TEXT_BOOL ?
					  linitial(call->args) :
					  NULL;

	if (name == NULL || !IsA(name, Const) || name->constisnull ||
		!dt_custom_settings_is_unknown(TextDatumGetCString(name->constvalue)))
		return NULL;
	return TextDatumGetCString(name->constvalue);
}

static bool
reads_session(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, reads_session, NULL, 0);
	if (IsA(node, FuncExpr) && (describes_connection(((FuncExpr *) node)->funcid) ||
								unknown_setting((FuncExpr *) node) != NULL))
		return true;
	return expression_tree_walker(node, reads_session, NULL);
}

static Node *
isolate(Node *node, void *unused)
{
	FuncExpr *call;
	char *name;

	if (node != NULL && IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, isolate, NULL, 0);
	node = expression_tree_mutator(node, isolate, NULL);
	if (node == NULL || !IsA(node, FuncExpr))
		return node;
	call = (FuncExpr *) node;
	if (describes_connection(call->funcid))
		return (Node *) makeNullConst(call->funcresulttype, -1, call->funccollid);

	/* A name that this process has ever set would give '', not NULL.  None can end in a space. */
	if ((name = unknown_setting(call)) != NULL)
		linitial_node(Const, call->args)->constvalue = CStringGetTextDatum(psprintf("%s ", name));
	return node;
}

Query *
dt_isolate(Query *query)
{
	return reads_session((Node *) query, NULL) ? (Query *) isolate((Node *) query, NULL) : query;
}

/* NULL unless the function is in a library. */
static char *
library_of(Oid function)
{
	HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	bool isnull = true;
	Datum file = tuple != NULL ? SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_probin, &isnull) : 0;

	return isnull ? NULL : TextDatumGetCString(file);
}

/* By custom, $libdir/pg_trgm has pg_trgm.*, and $libdir/postgis-3 has postgis.*. */
static String *
settings_of(const char *library)
{
	const char *name = last_dir_separator(library) != NULL ? last_dir_separator(library) + 1 :
															 library;

	return makeString(psprintf("%.*s.*", (int) strcspn(name, "-."), name));
}

List *
dt_isolate_settings(const DtInspection *inspection)
{
	List *patterns = list_copy(inspection->settings);

	foreach_oid(function, inspection->functions)
	{
		char *library = library_of(function);

		if (library != NULL)
			patterns = list_append_unique(patterns, settings_of(library));
	}
	return patterns;
}

void
dt_isolate_libraries(const DtInspection *inspection)
{
	foreach_oid(function, inspection->functions)
	{
		char *library = library_of(function);

		if (library != NULL && strcmp(library, "$libdir/dynamic_table") != 0)
			dt_custom_settings_load_library(library, settings_of(library));
	}
}
