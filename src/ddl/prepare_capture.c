/*
 * prepare_capture.c
 *		Add the capture for a CREATE statement that a later transaction will run.
 *
 * A transaction block cannot commit its capture early, as capture_first.c does,
 * so its client calls this beforehand.  The statement refreshes the tables
 * upstream too.  Their sources are locked in the same go, which keeps two such
 * clients from deadlocking over sources that they would meet in another order.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "binding/binding.h"
#include "catalog/privileges.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "compiler/compile.h"
#include "ddl/commands/options.h"
#include "ddl/dispatch.h"
#include "ddl/grammar/classify.h"
#include "ddl/grammar/parser.h"

PG_FUNCTION_INFO_V1(dt_sql_prepare_capture);

typedef struct Needs
{
	List *inputs;  /* OIDs */
	List *sources; /* DtSources, each once */
} Needs;

static DtCommand *
parse_create(const char *text)
{
	DtLexer *lexer = dt_lexer_open(text, 0);
	DtStatement statement;
	DtCommand *command = NULL;

	if (dt_lexer_next(lexer, &statement) && dt_classify_statement(&statement) != DT_STATEMENT_OTHER)
		command = dt_parser_parse(&statement);
	if (command == NULL || command->query == NULL || dt_lexer_next(lexer, &statement))
		ereport(
			ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg(
				"the argument of dynamic_table.prepare_capture() must be one CREATE DYNAMIC TABLE statement with a query"));
	dt_binding_check(command->query);
	return command;
}

static void
add_source(Needs *needs, DtSource *source)
{
	ListCell *cell;

	foreach(cell, needs->sources)
	{
		DtSource *known = lfirst(cell);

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
	plan = dt_compile(query != NULL ? query : dt_binding_resolve(definition),
					  definition->refresh_mode);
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

	dt_dispatch_check_installed();
	dt_dispatch_check_writable("dynamic_table.prepare_capture()");
	error_context_stack = &callback;
	command = parse_create(source);
	dt_options_apply(command, &definition);
	error_context_stack = callback.previous;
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
