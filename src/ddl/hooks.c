/*
 * hooks.c
 *		Catch dynamic table statements on their way through the server.
 *
 * They arrive as the keyword adapter's carriers, or as CREATE TABLE AS and ALTER
 * TABLE with our options.  A plain DROP TABLE is left to the event triggers.
 */
#include "postgres.h"

#include "access/xact.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "tcop/utility.h"

#include "base/hidden.h"
#include "ddl/commands/show.h"
#include "ddl/dispatch.h"
#include "ddl/events/events.h"
#include "ddl/grammar/keyword.h"
#include "ddl/grammar/parser.h"
#include "ddl/grammar/with_options.h"
#include "ddl/hooks.h"
#include "scheduler/scheduler.h"

static ProcessUtility_hook_type next_process_utility;
static post_parse_analyze_hook_type next_post_parse_analyze;

static CommandTag
run_command(DtCommand *command, ProcessUtilityContext context)
{
	command->top_level = context == PROCESS_UTILITY_TOPLEVEL;
	return dt_dispatch_run(command);
}

static void
process_utility(PlannedStmt *planned, const char *source, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
				DestReceiver *dest, QueryCompletion *completion)
{
	DtStatement *carried = dt_keyword_carried_ddl(planned, source);
	CommandTag tag = CMDTAG_ALTER_TABLE;

	dt_scheduler_before_utility(planned->utilityStmt);
	if (dt_hidden_skips_refresh(planned->utilityStmt))
		return;

	if (carried == NULL && !dt_with_options_present(planned->utilityStmt))
	{
		dt_with_options_check_misplaced(planned->utilityStmt);
		next_process_utility(planned,
							 source,
							 read_only_tree,
							 context,
							 params,
							 environment,
							 dest,
							 completion);
		return;
	}

	dt_dispatch_check_installed();
	if (carried != NULL)
		tag = run_command(dt_parser_parse(carried), context);
	else if (IsA(planned->utilityStmt, CreateTableAsStmt))
	{
		tag = run_command(dt_with_options_create(planned, source), context);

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
			dt_dispatch_run(lfirst(cell));
	}

	if (completion != NULL)
		SetQueryCompletion(completion, tag, 0);
}

/* Replaces the carrier of SHOW or DESCRIBE with the query that answers it. */
static void
replace_carrier(Query *carrier, const DtStatement *statement)
{
	char *sql;
	Query *query;

	dt_dispatch_check_installed();
	sql = dt_show_query(dt_parser_parse(statement));
	query =
		parse_analyze_fixedparams(linitial(raw_parser(sql, RAW_PARSE_DEFAULT)), sql, NULL, 0, NULL);
	query->stmt_location = carrier->stmt_location;
	query->stmt_len = carrier->stmt_len;
	*carrier = *query;
}

static void
post_parse_analyze(ParseState *pstate, Query *query, JumbleState *jumble)
{
	DtStatement *carried = dt_keyword_carried_query(query, pstate->p_sourcetext);

	if (carried != NULL)
	{
		replace_carrier(query, carried);

		/* pg_stat_statements would look for the carrier's constants in the text as typed. */
		if (jumble != NULL)
			jumble->clocations_count = 0;
	}
	if (next_post_parse_analyze)
		next_post_parse_analyze(pstate, query, jumble);
}

void
dt_hooks_init(void)
{
	next_process_utility = ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
	next_post_parse_analyze = post_parse_analyze_hook;
	post_parse_analyze_hook = post_parse_analyze;
	dt_keyword_init();
	dt_events_init();
}
