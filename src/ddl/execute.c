/*
 * execute.c
 *		The SQL function execute().
 *
 * It depends on no hook, so it works through any driver and without preloading.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/snapmgr.h"

#include "ddl/commands/show.h"
#include "ddl/dispatch.h"
#include "ddl/grammar/classify.h"
#include "ddl/grammar/parser.h"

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
	char *sql = psprintf("SELECT coalesce(pg_catalog.json_agg(q), '[]') FROM (%s) q", query);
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
	DtCommand *command;
	char *result;

	if (class == DT_STATEMENT_OTHER)
		return execute_other(statement);

	/* Like SPI, show each statement the work of those before it. */
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	command = dt_parser_parse(statement);
	if (class == DT_STATEMENT_QUERY)
		result = execute_query(dt_show_query(command));
	else
		result = pstrdup(GetCommandTagName(dt_dispatch_run(command)));
	PopActiveSnapshot();
	return result;
}

/* Returns the last statement's command tag or rows, or NULL if there is no statement. */
Datum
dt_sql_execute(PG_FUNCTION_ARGS)
{
	char *source = text_to_cstring(PG_GETARG_TEXT_PP(0));
	ErrorContextCallback callback = {error_context_stack, dt_parser_argument_callback, source};
	DtLexer *lexer = dt_lexer_open(source, 0);
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch =
		AllocSetContextCreate(caller, "dynamic_table.execute", ALLOCSET_DEFAULT_SIZES);
	DtStatement statement;
	text *result = NULL;

	error_context_stack = &callback;
	while (dt_lexer_next(lexer, &statement))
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
