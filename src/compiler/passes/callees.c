/*
 * callees.c
 *		Find the functions that a user's function may call.
 *
 * PostgreSQL records nothing about a body that is a string, so a name followed
 * by a parenthesis is taken for a call.  A wrong guess costs at most a rebuild.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/syscache.h"

#include "compiler/passes/passes.h"

static bool
add_function(Oid function, void *functions)
{
	if (function >= FirstNormalObjectId)
		*(List **) functions = list_append_unique_oid(*(List **) functions, function);
	return false;
}

static bool
calls_walker(Node *node, void *functions)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, calls_walker, functions, 0);
	check_functions_in_node(node, add_function, functions);
	return expression_tree_walker(node, calls_walker, functions);
}

/* Without a schema, those on the search path and those beside the caller. */
static void
add_named(List **functions, const char *schema, const char *name, Oid callers_namespace)
{
	CatCList *candidates = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	Oid namespace = schema != NULL ? get_namespace_oid(schema, true) : callers_namespace;
	List *found = NIL;
	ListCell *cell;

	for (int i = 0; i < candidates->n_members; i++)
	{
		Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(&candidates->members[i]->tuple);

		if (proc->oid >= FirstNormalObjectId && !isAnyTempNamespace(proc->pronamespace) &&
			(proc->pronamespace == namespace || (schema == NULL && FunctionIsVisible(proc->oid))))
			found = lappend_oid(found, proc->oid);
	}
	ReleaseSysCacheList(candidates);

	/* The cache's order differs from one backend to the next. */
	list_sort(found, list_oid_cmp);
	foreach(cell, found)
		add_function(lfirst_oid(cell), functions);
}

static bool
is_name_character(char c)
{
	return isalnum((unsigned char) c) || c == '_' || IS_HIGHBIT_SET(c);
}

/* Reads the name that starts at "text", and the spaces after it.  NULL if there is none. */
static char *
read_name(const char **text)
{
	const char *start = *text;
	const char *end = *start == '"' ? strchr(start + 1, '"') : NULL;
	char *name;

	if (end != NULL && end - start <= NAMEDATALEN)
		name = pnstrdup(start + 1, end++ - start - 1);
	else
	{
		for (end = start; is_name_character(*end); end++)
			;
		if (end == start)
			return NULL;
		name = downcase_truncate_identifier(start, (int) (end - start), false);
	}
	for (*text = end; scanner_isspace(**text); (*text)++)
		;
	return name;
}

static void
add_mentioned(List **functions, const char *body, Oid callers_namespace)
{
	char *schema = NULL;

	while (*body != '\0')
	{
		char *name = read_name(&body);

		if (name != NULL && *body == '(')
			add_named(functions, schema, name, callers_namespace);
		schema = *body == '.' ? name : NULL;
		if (name == NULL || schema != NULL)
			body++;
	}
}

List *
dt_callees_find(Oid function)
{
	List *functions = list_make1_oid(function);

	for (int i = 0; i < list_length(functions); i++)
	{
		HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(list_nth_oid(functions, i)));
		Form_pg_proc proc;
		Datum body;
		bool isnull;

		CHECK_FOR_INTERRUPTS();
		if (!HeapTupleIsValid(tuple))
			continue;
		proc = (Form_pg_proc) GETSTRUCT(tuple);
		body = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosqlbody, &isnull);
		if (!isnull)
			calls_walker(stringToNode(TextDatumGetCString(body)), &functions);
		else if (proc->prolang != ClanguageId && proc->prolang != INTERNALlanguageId)
		{
			body = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &isnull);
			add_mentioned(&functions, TextDatumGetCString(body), proc->pronamespace);
		}
		ReleaseSysCache(tuple);
	}
	return functions;
}
