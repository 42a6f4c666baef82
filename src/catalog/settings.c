/*
 * settings.c
 *		The user and the settings under which a dynamic table's query runs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "catalog/settings.h"

/* No other setting is ever taken from a definition. */
static const char *const recorded[] = {
	"TimeZone",
	"DateStyle",
	"IntervalStyle",
	"extra_float_digits",
	"bytea_output",
	"lc_monetary",
	"lc_numeric",
	"lc_time",
	"search_path",
	"xmlbinary",
	"xmloption",
	"default_text_search_config",
	"timezone_abbreviations",
	"array_nulls",
	"quote_all_identifiers",
};

static const struct
{
	const char *name;
	const char *value;
} canonical[] = {
	/* With an empty path, a temporary table or type could hide a built-in one. */
	{"search_path", "pg_catalog, pg_temp"},
	{"TimeZone", "UTC"},
	{"DateStyle", "ISO, MDY"},
	{"IntervalStyle", "postgres"},
	{"extra_float_digits", "3"},
	{"bytea_output", "hex"},
	{"lc_monetary", "C"},
	{"xmloption", "content"},
	{"array_nulls", "on"},
	{"quote_all_identifiers", "off"},
	{"standard_conforming_strings", "on"},
	{"transform_null_equals", "off"},
};

/* Unless it is named, the refreshing session's temporary schema is searched first. */
static char *
put_temp_schema_last(const char *search_path)
{
	StringInfoData result;
	List *schemas;
	ListCell *cell;

	if (!SplitIdentifierString(pstrdup(search_path), ',', &schemas))
		elog(ERROR, "invalid list syntax in search_path");
	initStringInfo(&result);
	foreach(cell, schemas)
	{
		const char *schema = lfirst(cell);

		if (schema[0] != '\0' && strncmp(schema, "pg_temp", strlen("pg_temp")) != 0)
			appendStringInfo(&result, "%s, ", quote_identifier(schema));
	}
	appendStringInfoString(&result, "pg_temp");
	return result.data;
}

List *
dt_settings_record(void)
{
	List *settings = NIL;

	for (int i = 0; i < lengthof(recorded); i++)
	{
		char *value = pstrdup(GetConfigOption(recorded[i], false, false));

		if (strcmp(recorded[i], "search_path") == 0)
			value = put_temp_schema_last(value);
		settings = lappend(settings,
						   makeDefElem(pstrdup(recorded[i]), (Node *) makeString(value), -1));
	}
	return settings;
}

static bool
is_recorded(const char *name)
{
	for (int i = 0; i < lengthof(recorded); i++)
	{
		if (strcmp(name, recorded[i]) == 0)
			return true;
	}
	return false;
}

/* Setting a value costs much more than comparing it: some are read from files. */
static void
apply(const char *name, const char *value)
{
	if (strcmp(GetConfigOption(name, false, false), value) != 0)
		(void) set_config_option(name,
								 value,
								 PGC_USERSET,
								 PGC_S_SESSION,
								 GUC_ACTION_SAVE,
								 true,
								 0,
								 false);
}

static void
save(DtSavedUser *saved)
{
	GetUserIdAndSecContext(&saved->user, &saved->security_context);
	saved->guc_level = NewGUCNestLevel();
}

static Oid
relation_owner(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	ReleaseSysCache(tuple);
	return owner;
}

void
dt_settings_enter(const DtDefinition *definition, DtSavedUser *saved)
{
	Oid owner = relation_owner(definition->relid);
	ListCell *cell;

	save(saved);
	SetUserIdAndSecContext(owner, saved->security_context | SECURITY_RESTRICTED_OPERATION);
	apply("row_security", "on");
	foreach(cell, definition->settings)
	{
		DefElem *setting = lfirst(cell);

		if (is_recorded(setting->defname))
			apply(setting->defname, strVal(setting->arg));
	}
}

void
dt_settings_enter_canonical(DtSavedUser *saved)
{
	save(saved);
	for (int i = 0; i < lengthof(canonical); i++)
		apply(canonical[i].name, canonical[i].value);
}

void
dt_settings_silence(void)
{
	apply("client_min_messages", "error");
}

void
dt_settings_leave(const DtSavedUser *saved)
{
	/* This also undoes whatever the query's functions have set. */
	AtEOXact_GUC(false, saved->guc_level);
	SetUserIdAndSecContext(saved->user, saved->security_context);
}
