/*
 * functions.c
 *		The SQL functions that check a privilege or an argument, and hand over to a layer below.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "fmgr.h"
#include "funcapi.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/varlena.h"

#include "base/catalog.h"
#include "binding/binding.h"
#include "binding/source_locks.h"
#include "catalog/privileges.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "compat.h"
#include "compiler/compile.h"
#include "ddl/commands/commands.h"
#include "ddl/commands/options.h"
#include "ddl/commands/same_query.h"
#include "ddl/commands/watermark.h"
#include "ddl/dispatch.h"
#include "ddl/grammar/classify.h"
#include "ddl/grammar/parser.h"
#include "ddl/grammar/script.h"
#include "ddl/matview/matview.h"
#include "policy/bypasses.h"
#include "refresh/refresh.h"
#include "scheduler/cron.h"
#include "scheduler/on_ddl.h"
#include "scheduler/yielding.h"
#include "snowflake/snowflake.h"

PG_FUNCTION_INFO_V1(dt_sql_refresh);
PG_FUNCTION_INFO_V1(dt_sql_verify);
PG_FUNCTION_INFO_V1(dt_sql_explain);
PG_FUNCTION_INFO_V1(dt_sql_has_query);
PG_FUNCTION_INFO_V1(dt_sql_translate);
PG_FUNCTION_INFO_V1(dt_sql_dropped_rows);
PG_FUNCTION_INFO_V1(dt_sql_convert);
PG_FUNCTION_INFO_V1(dt_sql_materialized_views);
PG_FUNCTION_INFO_V1(dt_sql_start_scheduler);

Datum
dt_sql_refresh(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	bool force_full = PG_GETARG_BOOL(1);
	List *entries;

	dt_privilege_check(relid, DT_PRIVILEGE_OPERATE);
	dt_dispatch_check_writable("dynamic_table.refresh()");
	entries = dt_cron_is_running_job(relid) ?
				  dt_yielding_refresh(relid) :
				  dt_refresh_run(list_make1_oid(relid), DT_TRIGGER_MANUAL, force_full);

	foreach_ptr(DtHistoryEntry, entry, entries)
	{
		if (entry->relid == relid)
			PG_RETURN_TEXT_P(cstring_to_text(dt_history_action_name(entry->action)));
	}
	ereport(ERROR,
			errcode(ERRCODE_UNDEFINED_TABLE),
			errmsg("dynamic table with OID %u was dropped concurrently", relid));
}

Datum
dt_sql_verify(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);

	dt_privilege_check(relid, DT_PRIVILEGE_OWNERSHIP);
	PG_RETURN_INT64(dt_refresh_verify(relid));
}

Datum
dt_sql_explain(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);

	dt_privilege_check(relid, DT_PRIVILEGE_MONITOR);
	PG_RETURN_TEXT_P(cstring_to_text(dt_refresh_explain(relid)));
}

Datum
dt_sql_has_query(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);

	dt_privilege_check(relid, DT_PRIVILEGE_OWNERSHIP);
	PG_RETURN_BOOL(dt_same_query_given(relid, text_to_cstring(PG_GETARG_TEXT_PP(1))));
}

Datum
dt_sql_translate(PG_FUNCTION_ARGS)
{
	char *source = text_to_cstring(PG_GETARG_TEXT_PP(0));
	ErrorContextCallback context = {error_context_stack, dt_parser_argument_callback, source};
	DtSnowflakeQuery *query;
	Query *analyzed;

	error_context_stack = &context;
	query = dt_snowflake_parse(source, 0, (int) strlen(source));
	analyzed = dt_snowflake_analyze(query, dt_snowflake_translate(query));
	error_context_stack = context.previous;
	PG_RETURN_TEXT_P(cstring_to_text(dt_binding_deparse(analyzed)));
}

typedef struct DroppedRows
{
	ReturnSetInfo *result;
	List *shown_keys; /* NIL for all */
} DroppedRows;

static void
put_dropped_row(Datum *values, bool *nulls, void *arg)
{
	DroppedRows *rows = arg;
	Datum shown[] = {values[0], values[1]};

	if (rows->shown_keys != NIL && !nulls[1])
		shown[1] = dt_bypasses_redact(values[1], rows->shown_keys);
	tuplestore_putvalues(rows->result->setResult, rows->result->setDesc, shown, nulls);
}

Datum
dt_sql_dropped_rows(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	DroppedRows rows = {(ReturnSetInfo *) fcinfo->resultinfo};

	dt_privilege_check(relid, DT_PRIVILEGE_OWNERSHIP);
	dt_source_locks_acquire(relid, NULL);
	rows.shown_keys = dt_bypasses_shown_keys(relid);
	InitMaterializedSRF(fcinfo, 0);
	dt_refresh_find_dropped(relid, (DtSink){put_dropped_row, &rows});
	return (Datum) 0;
}

Datum
dt_sql_convert(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0) || PG_ARGISNULL(2))
		ereport(ERROR,
				errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("argument \"%s\" of dynamic_table.convert() must not be null",
					   PG_ARGISNULL(0) ? "materialized_view" : "refresh_mode"));
	dt_catalog_check_exists();
	dt_dispatch_check_writable("dynamic_table.convert()");
	dt_matview_convert(PG_GETARG_OID(0),
					   PG_ARGISNULL(1) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(1)),
					   text_to_cstring(PG_GETARG_TEXT_PP(2)));
	PG_RETURN_OID(PG_GETARG_OID(0));
}

Datum
dt_sql_materialized_views(PG_FUNCTION_ARGS)
{
	dt_catalog_check_exists();
	InitMaterializedSRF(fcinfo, 0);
	dt_matview_list((ReturnSetInfo *) fcinfo->resultinfo);
	return (Datum) 0;
}

Datum
dt_sql_start_scheduler(PG_FUNCTION_ARGS)
{
	PreventCommandDuringRecovery("dynamic_table.start_scheduler()");
	dt_launcher_wake_at_commit();
	PG_RETURN_VOID();
}

/*
 * Adding the capture for a CREATE statement that a later transaction will run
 *
 * A transaction block cannot commit its capture early, as commands/creation.c does,
 * so its client calls this beforehand.  The statement refreshes the tables
 * upstream too.  Their sources are locked in the same go, which keeps two such
 * clients from deadlocking over sources that they would meet in another order.
 */

PG_FUNCTION_INFO_V1(dt_sql_prepare_capture);

typedef struct Needs
{
	List *inputs;  /* OIDs */
	List *sources; /* DtSources, each once */
} Needs;

static DtCommand *
parse_create(const char *text)
{
	DtScript script = {text};
	DtStatement statement;
	DtCommand *command = NULL;

	if (dt_script_next(&script, dt_dialect_of_session(), &statement) &&
		dt_classify_statement(&statement) == DT_STATEMENT_DDL)
		command = dt_parser_parse(&statement);
	if (command == NULL || (command->query == NULL && command->on_table == NULL) ||
		dt_script_next(&script, dt_dialect_of_session(), &statement))
		ereport(
			ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg(
				"the argument of dynamic_table.prepare_capture() must be one CREATE DYNAMIC TABLE statement with a query"));
	if (command->query != NULL)
		dt_binding_check(command->query);
	return command;
}

static void
add_source(Needs *needs, DtSource *source)
{
	foreach_ptr(DtSource, known, needs->sources)
	{
		if (known->relid == source->relid && known->inherit == source->inherit)
		{
			known->columns = bms_union(known->columns, source->columns);
			return;
		}
	}
	needs->sources = lappend(needs->sources, source);
}

/* Without a query, takes that of the definition's table. */
static void
add_needs(Needs *needs, const DtDefinition *definition, Query *query)
{
	DtSavedUser user;
	DtPlan *plan;
	ListCell *cell;

	dt_settings_enter(definition, &user);
	if (query == NULL)
		query = dt_binding_resolve(definition);
	plan = dt_compile_table(definition, query, definition->refresh_mode);
	dt_settings_leave(&user);
	needs->inputs = list_concat_unique_oid(needs->inputs, plan->inputs);
	foreach(cell, plan->sources)
		add_source(needs, lfirst(cell));
}

Datum
dt_sql_prepare_capture(PG_FUNCTION_ARGS)
{
	char *source = text_to_cstring(PG_GETARG_TEXT_PP(0));
	ErrorContextCallback callback = {error_context_stack, dt_parser_argument_callback, source};
	DtDefinition definition = {.settings = dt_settings_record()};
	Needs needs = {0};
	DtCommand *command;

	dt_catalog_check_exists();
	dt_dispatch_check_writable("dynamic_table.prepare_capture()");
	error_context_stack = &callback;
	command = parse_create(source);
	if (command->object == DT_OBJECT_STREAM)
		add_source(&needs, dt_stream_command_source(command));
	else
		dt_options_apply(command, &definition);
	if (dt_command_option(command, "watermark") != NULL)
	{
		definition.dialect = command->dialect;
		definition.query = dt_binding_deparse(command->query);
		dt_watermark_declare(command, &definition);
	}
	error_context_stack = callback.previous;
	if (command->query != NULL)
		add_needs(&needs, &definition, command->query);

	for (int i = 0; i < list_length(needs.inputs); i++)
	{
		Oid relid = list_nth_oid(needs.inputs, i);
		DtDefinition *upstream = dt_state_load(relid) != NULL ? dt_definition_load(relid) : NULL;

		if (upstream != NULL && dt_privilege_held(relid, GetUserId(), DT_PRIVILEGE_OWNERSHIP))
			add_needs(&needs, upstream, NULL);
	}
	dt_capture_hold(dt_capture_reserve(needs.sources));
	PG_RETURN_VOID();
}

/* Telling whoever creates the extension how to get the typed statements */

PG_FUNCTION_INFO_V1(dt_sql_advise_loading);

/* Says nothing if new sessions load the library already. */
Datum
dt_sql_advise_loading(PG_FUNCTION_ARGS)
{
	List *libraries;
	StringInfoData list;
	int guc_level;
	ListCell *cell;

	if (dt_preloaded ||
		!SplitDirectoriesString(pstrdup(session_preload_libraries_string), ',', &libraries))
		PG_RETURN_VOID();
	initStringInfo(&list);
	foreach(cell, libraries)
	{
		if (strstr(lfirst(cell), "dynamic_table") != NULL)
			PG_RETURN_VOID();
		appendStringInfo(&list, "%s, ", quote_literal_cstr(lfirst(cell)));
	}

	/* An extension's script runs with notices turned off. */
	guc_level = NewGUCNestLevel();
	dt_settings_apply("client_min_messages", "notice");
	ereport(
		NOTICE,
		errmsg(
			"to use CREATE DYNAMIC TABLE in new sessions, run: ALTER DATABASE %s SET session_preload_libraries = %s'dynamic_table';",
			quote_identifier(get_database_name(MyDatabaseId)),
			list.data));
	AtEOXact_GUC(true, guc_level);
	PG_RETURN_VOID();
}
