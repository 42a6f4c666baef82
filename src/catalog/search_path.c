/*
 * search_path.c
 *		The schemas in which the functions of a table's query look names up.
 *
 * Whoever creates a schema under a name on that path could have code run as the
 * table's owner.  So the definition lists the names that have once been free, and
 * those are searched only while they belong to a role that could do so already.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "base/statement.h"
#include "catalog/search_path.h"
#include "compat.h"

/* Unless it is named, the refreshing session's temporary schema would be searched first. */
static char *
print_path(List *names)
{
	StringInfo path = makeStringInfo();
	ListCell *cell;

	foreach(cell, names)
		appendStringInfo(path, "%s, ", quote_identifier(lfirst(cell)));
	appendStringInfoString(path, "pg_temp");
	return path->data;
}

/* Neither a later owner's "$user" nor a schema that someone creates later may join them. */
char *
dt_search_path_record(void)
{
	List *schemas = fetch_search_path(false);
	List *names = NIL;

	foreach_oid(schema, schemas)
	{
		if (!isAnyTempNamespace(schema))
			names = lappend(names, get_namespace_name(schema));
	}
	return print_path(names);
}

static const char *
recorded_path(const DtDefinition *definition)
{
	DefElem *setting = dt_statement_option(definition->settings, "search_path");

	return setting != NULL ? strVal(setting->arg) : DT_USUAL_SEARCH_PATH;
}

static List *
recorded_names(const DtDefinition *definition)
{
	List *names;
	ListCell *cell;

	(void) SplitIdentifierString(pstrdup(recorded_path(definition)), ',', &names);
	foreach(cell, names)
	{
		if (strcmp(lfirst(cell), "pg_temp") == 0)
			names = foreach_delete_current(names, cell);
	}
	return names;
}

/* InvalidOid if there is no such schema. */
static Oid
schema_owner(const char *name)
{
	return GetSysCacheOid1(NAMESPACENAME, Anum_pg_namespace_nspowner, CStringGetDatum(name));
}

static bool
is_trusted(const DtDefinition *definition, Oid owner, char *schema)
{
	Oid role;

	if (!list_member(definition->vacated_schemas, makeString(schema)))
		return true;
	role = schema_owner(schema);
	return OidIsValid(role) &&
		   (has_privs_of_role(role, owner) ||
			list_member(definition->source_owners, makeString(GetUserNameFromId(role, false))));
}

const char *
dt_search_path_trusted(const DtDefinition *definition, Oid owner)
{
	List *names;
	ListCell *cell;

	if (definition->vacated_schemas == NIL)
		return recorded_path(definition);
	names = recorded_names(definition);
	foreach(cell, names)
	{
		if (!is_trusted(definition, owner, lfirst(cell)))
			names = foreach_delete_current(names, cell);
	}
	return print_path(names);
}

/* Returns the definition, if it had something to add. */
static DtDefinition *
add_missing(Oid relid)
{
	DtDefinition *definition = dt_definition_load(relid);
	List *names = definition != NULL ? recorded_names(definition) : NIL;
	bool added = false;
	ListCell *cell;

	foreach(cell, names)
	{
		String *name = makeString(lfirst(cell));

		if (OidIsValid(schema_owner(strVal(name))) ||
			list_member(definition->vacated_schemas, name))
			continue;
		definition->vacated_schemas = lappend(definition->vacated_schemas, name);
		added = true;
	}
	return added ? definition : NULL;
}

void
dt_search_path_note_missing(Oid relid)
{
	DtDefinition *definition;

	/* Look before locking, or dropping any schema would wait for every table. */
	if (add_missing(relid) == NULL)
		return;
	dt_definition_lock(relid);
	if ((definition = add_missing(relid)) != NULL)
		dt_definition_store(definition);
}
