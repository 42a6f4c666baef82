/*
 * monitoring.c
 *		The table functions of INFORMATION_SCHEMA on dynamic tables.
 *
 * The rows come from SQL functions over the monitoring views, and have names as Snowflake shows
 * them.  A table that was created as db.schema.t is in schema db_schema, and nothing tells where
 * to cut that name again, or whether to.  So it is cut for the databases that the query names:
 * anywhere in it, since the rows of two calls may be joined by their names.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "parser/scansup.h"
#include "utils/builtins.h"

#include "base/lexer.h"
#include "compat.h"
#include "snowflake/functions/table.h"

#define MAX_RESULT_LIMIT 10000

/* The first part of a qualified name, or of a prefix of one. */
static char *
first_part(const char *name)
{
	name += *name == '"';
	return downcase_truncate_identifier(name, (int) strcspn(name, ".\""), false);
}

/* Does the string at that index stand for a database, or start with one? */
static bool
starts_with_database(const DtStatement *query, int index)
{
	static const char *const comparisons[] = {"database_name =",
											  "database_name like",
											  "database_name ilike",
											  NULL};
	const char *text = dt_lexer_token(query, index)->value;

	if (strchr(text, '.') != strrchr(text, '.'))
		return true;
	if (index < 2)
		return false;

	/* A prefix may start with a schema too. */
	if (dt_lexer_match(query, index - 2, "name_prefix =>"))
		return !OidIsValid(get_namespace_oid(first_part(text), true));
	return dt_lexer_match_any(query, index - 2, comparisons);
}

/* An array of the databases that the query names, but for the current one. */
static SfValue *
other_databases(SfSite site)
{
	const DtStatement *query = site.context->statement;
	char *current = get_database_name(MyDatabaseId);
	List *names = NIL;
	bool in_list = false;

	foreach_ptr(DtToken, token, query->tokens)
	{
		int index = foreach_current_index(token);
		bool is_database = token->kind == DT_TOKEN_STRING ?
							   in_list || starts_with_database(query, index) :
							   dt_lexer_match(query, index + 1, ". information_schema");

		if (is_database && pg_strcasecmp(first_part(token->value), current) != 0)
			names = lappend(names, dt_sf_string(first_part(token->value)));
		in_list = dt_lexer_match(query, index, "database_name in (") ||
				  (in_list && !dt_lexer_match(query, index, ")"));
	}
	return dt_sf_template(site, "ARRAY[$*]::text[]", names, NULL);
}

static SfValue *
call_function(SfCall *call, const char *name)
{
	return dt_sf_template(call->site,
						  psprintf("dynamic_table_snowflake.%s($*)", name),
						  lappend(list_copy(call->args), other_databases(call->site)),
						  NULL);
}

static void
check_result_limit(SfCall *call)
{
	int limit = pg_strtoint32(dt_sf_arg(call, 3)->constant);

	if (limit < 1 || limit > MAX_RESULT_LIMIT)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("RESULT_LIMIT must be between 1 and %d", MAX_RESULT_LIMIT),
				dt_sf_errposition(call->site));
}

static SfValue *
translate_refresh_history(SfCall *call)
{
	check_result_limit(call);
	return call_function(call, "refresh_history");
}

static SfValue *
translate_graph_history(SfCall *call)
{
	return call_function(call, "graph_history");
}

static SfValue *
translate_dynamic_tables(SfCall *call)
{
	check_result_limit(call);

	/* Only an argument that was given by name has one. */
	if (dt_sf_arg(call, 2)->name != NULL)
		ereport(NOTICE,
				errmsg("REFRESH_DATA_TIMESTAMP_START is ignored"),
				errdetail("The lag is measured since the server started or the target changed."));
	call->args = list_delete_nth_cell(call->args, 1);
	return call_function(call, "tables");
}

const SfRule dt_sf_monitoring_rules[] =
	{{"table dynamic_table_refresh_history",
	  "data_timestamp_start: timestamp_ltz default NULL, "
	  "data_timestamp_end: timestamp_ltz default NULL, result_limit: constant int4 default 100, "
	  "name: text default NULL, name_prefix: text default NULL, error_only: boolean default false",
	  .translate = translate_refresh_history},
	 {"table dynamic_table_graph_history",
	  "as_of: timestamp_ltz default NULL, history_start: timestamp_ltz default NULL, "
	  "history_end: timestamp_ltz default NULL",
	  .translate = translate_graph_history},
	 {"table dynamic_tables",
	  "name: text default NULL, refresh_data_timestamp_start: timestamp_ltz default NULL, "
	  "result_limit: constant int4 default 100, include_connected: boolean default false",
	  .translate = translate_dynamic_tables,
	  .note = "REFRESH_DATA_TIMESTAMP_START is ignored, with a notice"},
	 {"table result_scan",
	  .refusal = "Read the view dynamic_table.tables in place of SHOW's rows."},
	 {NULL}};
