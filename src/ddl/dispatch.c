/*
 * dispatch.c
 *		The three ways in for a statement: as typed, as WITH options, and through execute().
 *
 * Our commands never reach standard_ProcessUtility(), so its checks are made here.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/snapmgr.h"

#include "base/catalog.h"
#include "ddl/commands/commands.h"
#include "ddl/dispatch.h"
#include "ddl/events/events.h"
#include "ddl/grammar/classify.h"
#include "ddl/grammar/keyword.h"
#include "ddl/grammar/parser.h"
#include "ddl/grammar/script.h"
#include "ddl/grammar/with_options.h"
#include "ddl/matview/matview.h"
#include "ddl/matview/postpone.h"
#include "refresh/restore.h"
#include "scheduler/on_ddl.h"

typedef struct Route
{
	const char *name;
	CommandTag tag; /* an extension cannot add any, so the client gets that of a table or server */
	void (*run)(DtCommand *command);
} Route;

static const Route table_routes[DT_NUM_COMMAND_KINDS] = {
	[DT_COMMAND_CREATE] = {"CREATE DYNAMIC TABLE", CMDTAG_CREATE_TABLE, dt_run_create},
	[DT_COMMAND_SET] = {"ALTER DYNAMIC TABLE", CMDTAG_ALTER_TABLE, dt_run_set},
	[DT_COMMAND_SUSPEND] = {"ALTER DYNAMIC TABLE", CMDTAG_ALTER_TABLE, dt_run_suspend},
	[DT_COMMAND_RESUME] = {"ALTER DYNAMIC TABLE", CMDTAG_ALTER_TABLE, dt_run_suspend},
	[DT_COMMAND_RENAME] = {"ALTER DYNAMIC TABLE", CMDTAG_ALTER_TABLE, dt_run_rename},
	[DT_COMMAND_SWAP] = {"ALTER DYNAMIC TABLE", CMDTAG_ALTER_TABLE, dt_run_swap},
	[DT_COMMAND_REFRESH] = {"ALTER DYNAMIC TABLE", CMDTAG_ALTER_TABLE, dt_run_refresh},
	[DT_COMMAND_DROP] = {"DROP DYNAMIC TABLE", CMDTAG_DROP_TABLE, dt_run_drop},
	[DT_COMMAND_GRANT] = {"GRANT", CMDTAG_GRANT, dt_run_grant},
	[DT_COMMAND_REVOKE] = {"REVOKE", CMDTAG_REVOKE, dt_run_grant},
};

static const Route warehouse_routes[DT_NUM_COMMAND_KINDS] = {
	[DT_COMMAND_CREATE] = {"CREATE WAREHOUSE", CMDTAG_CREATE_SERVER, dt_run_warehouse},
	[DT_COMMAND_SET] = {"ALTER WAREHOUSE", CMDTAG_ALTER_SERVER, dt_run_warehouse},
	[DT_COMMAND_RENAME] = {"ALTER WAREHOUSE", CMDTAG_ALTER_SERVER, dt_run_warehouse},
	[DT_COMMAND_DROP] = {"DROP WAREHOUSE", CMDTAG_DROP_SERVER, dt_run_warehouse},
	[DT_COMMAND_GRANT] = {"GRANT", CMDTAG_GRANT, dt_run_warehouse},
	[DT_COMMAND_REVOKE] = {"REVOKE", CMDTAG_REVOKE, dt_run_warehouse},
};

static const Route stream_routes[DT_NUM_COMMAND_KINDS] = {
	[DT_COMMAND_CREATE] = {"CREATE STREAM", CMDTAG_CREATE_FOREIGN_TABLE, dt_run_create_stream},
	[DT_COMMAND_SET] = {"ALTER STREAM", CMDTAG_ALTER_FOREIGN_TABLE, dt_run_alter_stream},
	[DT_COMMAND_RENAME] = {"ALTER STREAM", CMDTAG_ALTER_FOREIGN_TABLE, dt_run_alter_stream},
	[DT_COMMAND_DROP] = {"DROP STREAM", CMDTAG_DROP_FOREIGN_TABLE, dt_run_drop_stream},
	[DT_COMMAND_GRANT] = {"GRANT", CMDTAG_GRANT, dt_run_grant},
	[DT_COMMAND_REVOKE] = {"REVOKE", CMDTAG_REVOKE, dt_run_grant},
};

static const Route policy_routes[DT_NUM_COMMAND_KINDS] = {
	[DT_COMMAND_CREATE] = {"CREATE POLICY", CMDTAG_CREATE_POLICY, dt_run_policy},
	[DT_COMMAND_SET] = {"ALTER POLICY", CMDTAG_ALTER_POLICY, dt_run_policy},
	[DT_COMMAND_RENAME] = {"ALTER POLICY", CMDTAG_ALTER_POLICY, dt_run_policy},
	[DT_COMMAND_DROP] = {"DROP POLICY", CMDTAG_DROP_POLICY, dt_run_policy},
	[DT_COMMAND_GRANT] = {"GRANT", CMDTAG_GRANT, dt_run_policy},
	[DT_COMMAND_REVOKE] = {"REVOKE", CMDTAG_REVOKE, dt_run_policy},
};

static const Route *const routes[DT_NUM_OBJECT_KINDS] = {
	[DT_OBJECT_TABLE] = table_routes,
	[DT_OBJECT_WAREHOUSE] = warehouse_routes,
	[DT_OBJECT_MASKING_POLICY] = policy_routes,
	[DT_OBJECT_ROW_ACCESS_POLICY] = policy_routes,
	[DT_OBJECT_STREAM] = stream_routes,
};

void
dt_dispatch_check_writable(const char *statement_name)
{
	PreventCommandDuringRecovery(statement_name);
	PreventCommandIfReadOnly(statement_name);
	PreventCommandIfParallelMode(statement_name);
}

/* Runs any command but SHOW and DESCRIBE, and returns the tag for the client. */
static CommandTag
run_command(DtCommand *command)
{
	const Route *route = &routes[command->object][command->kind];

	if (route->run == NULL)
		elog(ERROR, "unexpected command kind: %d", (int) command->kind);
	dt_dispatch_check_writable(route->name);
	route->run(command);
	CommandCounterIncrement();
	return route->tag;
}

/*
 * Catching our statements on their way through the server
 *
 * They arrive as the keyword adapter's placeholders, or as CREATE TABLE AS and ALTER
 * TABLE with our options.  A plain DROP TABLE is left to the event triggers.
 */

static ProcessUtility_hook_type next_process_utility;
static post_parse_analyze_hook_type next_post_parse_analyze;

static CommandTag
run_in_context(DtCommand *command, ProcessUtilityContext context)
{
	command->top_level = context == PROCESS_UTILITY_TOPLEVEL;
	return run_command(command);
}

/* COPY and TRUNCATE fire no event trigger, but show that a restore is still at work. */
static bool
loads_rows(const Node *statement)
{
	return IsA(statement, TruncateStmt) ||
		   (IsA(statement, CopyStmt) && ((const CopyStmt *) statement)->is_from);
}

static void
process_utility(PlannedStmt *planned, const char *source, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
				DestReceiver *dest, QueryCompletion *completion)
{
	DtStatement *original = dt_keyword_original_ddl(planned, source);
	bool loads = loads_rows(planned->utilityStmt);
	CommandTag tag = CMDTAG_ALTER_TABLE;

	dt_scheduler_before_utility(planned->utilityStmt);
	if (IsA(planned->utilityStmt, RefreshMatViewStmt) &&
		dt_matview_refresh((RefreshMatViewStmt *) planned->utilityStmt))
	{
		if (completion != NULL)
			SetQueryCompletion(completion, CMDTAG_REFRESH_MATERIALIZED_VIEW, 0);
		return;
	}

	if (original == NULL && !dt_with_options_present(planned->utilityStmt))
	{
		dt_with_options_check_misplaced(planned->utilityStmt);
		if (loads)
			dt_restore_note_work();
		next_process_utility(planned,
							 source,
							 read_only_tree,
							 context,
							 params,
							 environment,
							 dest,
							 completion);
		if (loads)
			dt_restore_note_work();
		if (loads)
			dt_postpone_end_statement();
		dt_scheduler_after_utility(planned->utilityStmt);
		return;
	}

	dt_catalog_check_exists();
	if (original != NULL)
		tag = run_in_context(dt_parser_parse(original), context);
	else if (IsA(planned->utilityStmt, CreateTableAsStmt))
	{
		tag = run_in_context(dt_with_options_create(planned, source), context);

		/* SPI asserts that CREATE TABLE AS completes as a SELECT. */
		if (context != PROCESS_UTILITY_TOPLEVEL)
			tag = CMDTAG_SELECT;
	}
	else
	{
		PlannedStmt *rest = copyObject(planned);
		AlterTableStmt *alter = castNode(AlterTableStmt, rest->utilityStmt);
		List *commands = dt_with_options_alter(alter, source);
		ListCell *cell;

		/* PostgreSQL's part may need the stronger lock, so it goes first. */
		if (alter->cmds != NIL)
		{
			next_process_utility(rest, source, false, context, params, environment, dest, NULL);
			CommandCounterIncrement();
		}
		foreach(cell, commands)
			run_command(lfirst(cell));
	}

	if (completion != NULL)
		SetQueryCompletion(completion, tag, 0);
}

/* Replaces the placeholder of SHOW and the like with the query that answers it. */
static void
replace_placeholder(Query *placeholder, const DtStatement *statement)
{
	char *sql;
	Query *query;

	dt_catalog_check_exists();
	sql = dt_show_query(statement);
	query =
		parse_analyze_fixedparams(linitial(raw_parser(sql, RAW_PARSE_DEFAULT)), sql, NULL, 0, NULL);
	query->stmt_location = placeholder->stmt_location;
	query->stmt_len = placeholder->stmt_len;
	*placeholder = *query;
}

static void
post_parse_analyze(ParseState *pstate, Query *query, JumbleState *jumble)
{
	DtStatement *original = dt_keyword_original_query(query, pstate->p_sourcetext);

	if (original != NULL)
	{
		replace_placeholder(query, original);

		/* pg_stat_statements would look for the placeholder's constants in the text as typed. */
		if (jumble != NULL)
			jumble->clocations_count = 0;
	}
	if (next_post_parse_analyze)
		next_post_parse_analyze(pstate, query, jumble);
}

void
dt_dispatch_init(void)
{
	next_process_utility = ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
	next_post_parse_analyze = post_parse_analyze_hook;
	post_parse_analyze_hook = post_parse_analyze;
	dt_keyword_init();
	dt_events_init();
}

/*
 * The SQL function execute().
 *
 * It depends on no hook, so it works through any driver and without preloading.
 */

PG_FUNCTION_INFO_V1(dt_sql_execute);

/* Runs a statement that is not ours, discards its rows, and returns its command tag. */
static char *
execute_other(const DtStatement *statement)
{
	int start = dt_lexer_token(statement, 0)->start;
	char *sql = pnstrdup(statement->source + start, statement->terminator.end - start);
	SPIExecuteOptions options = {.dest = None_Receiver};
	SPIPlanPtr plan;
	CommandTag tag;
	uint64 rows;
	int result;

	SPI_connect();
	plan = SPI_prepare(sql, 0, NULL);
	if (plan == NULL)
		elog(ERROR, "SPI_prepare failed: %s", SPI_result_code_string(SPI_result));
	tag = ((CachedPlanSource *) llast(SPI_plan_get_plan_sources(plan)))->commandTag;
	result = SPI_execute_plan_extended(plan, &options);
	if (result == SPI_ERROR_TRANSACTION || result == SPI_ERROR_COPY)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot run %s in dynamic_table.execute()", GetCommandTagName(tag)),
				result == SPI_ERROR_COPY ?
					errdetail("A function cannot copy to or from the client.") :
					errdetail("The statements run in the caller's transaction."),
				dt_lexer_errposition(statement->source, start));
	if (result < 0)
		elog(ERROR, "SPI_execute_plan_extended failed: %s", SPI_result_code_string(result));
	rows = SPI_processed;
	SPI_finish();

	if (!command_tag_display_rowcount(tag))
		return pstrdup(GetCommandTagName(tag));
	return psprintf("%s%s " UINT64_FORMAT,
					GetCommandTagName(tag),
					tag == CMDTAG_INSERT ? " 0" : "",
					rows);
}

/* The rows of a query, as a JSON array of objects. */
static char *
execute_query(const char *query)
{
	char *sql = psprintf("SELECT coalesce(pg_catalog.json_agg(q.*), '[]') FROM (%s) q", query);
	MemoryContext caller = CurrentMemoryContext;
	char *json;
	int result;

	SPI_connect();
	result = SPI_execute(sql, true, 0);
	if (result != SPI_OK_SELECT)
		elog(ERROR, "SPI_execute failed: %s", SPI_result_code_string(result));
	json = MemoryContextStrdup(caller,
							   SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1));
	SPI_finish();
	return json;
}

static char *
execute_statement(const DtStatement *statement)
{
	DtStatementClass class = dt_classify_statement(statement);
	char *result;

	if (class == DT_STATEMENT_OTHER)
		return execute_other(statement);

	/* Like SPI, show each statement the work of those before it. */
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	if (class == DT_STATEMENT_QUERY)
		result = execute_query(dt_show_query(statement));
	else
		result = pstrdup(GetCommandTagName(run_command(dt_parser_parse(statement))));
	PopActiveSnapshot();
	return result;
}

/* Returns the last statement's command tag or rows, or NULL if there is no statement. */
Datum
dt_sql_execute(PG_FUNCTION_ARGS)
{
	char *source = text_to_cstring(PG_GETARG_TEXT_PP(0));
	ErrorContextCallback callback = {error_context_stack, dt_parser_argument_callback, source};
	DtScript script = {source};
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch =
		AllocSetContextCreate(caller, "dynamic_table.execute", ALLOCSET_DEFAULT_SIZES);
	DtStatement statement;
	text *result = NULL;

	error_context_stack = &callback;
	while (dt_script_next(&script, dt_dialect_of_session(), &statement))
	{
		char *outcome;

		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(scratch);
		outcome = execute_statement(&statement);
		MemoryContextSwitchTo(caller);
		result = cstring_to_text(outcome);
		MemoryContextReset(scratch);
	}
	error_context_stack = callback.previous;
	MemoryContextDelete(scratch);

	if (result == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(result);
}
