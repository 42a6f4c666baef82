/*
 * stream.c
 *		Parse the statements on streams.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "ddl/grammar/grammar.h"

/* AT (STREAM => 'name') */
static void
parse_position(DtParser *parser)
{
	DtCommand *command = parser->command;
	int start = dt_syntax_location(parser);

	if (!dt_syntax_at(parser, "at (") && !dt_syntax_at(parser, "before ("))
		return;
	if (!dt_syntax_at(parser, "at ( stream =>"))
		dt_command_refuse(command,
						  start,
						  "time travel",
						  "A stream starts now, or where another is: AT (STREAM => 'name').");
	parser->next += 2;
	command->original = dt_syntax_table_argument(parser);
}

/* ON [DYNAMIC] TABLE name [AT (...)] */
static void
parse_source(DtParser *parser)
{
	static const char *const others[] =
		{"view", "materialized view", "external table", "event table", "stage", NULL};
	DtCommand *command = parser->command;

	dt_syntax_expect(parser, "on");
	if (dt_syntax_at_any(parser, others))
		dt_command_refuse(command,
						  dt_syntax_location(parser),
						  "a source other than a table",
						  "Create a dynamic table with the query, and a stream on that.");
	command->on_dynamic_table = dt_syntax_take(parser, "dynamic");
	dt_syntax_expect(parser, "table");
	command->on_table = dt_syntax_table_name(parser);
	parse_position(parser);
}

static void
parse_create(DtParser *parser)
{
	DtCommand *command = parser->command;

	dt_parse_begin_create(parser);
	dt_syntax_expect(parser, "stream");
	dt_parse_if_not_exists(parser);
	command->names = list_make1(dt_syntax_new_table_name(parser));
	while (dt_parse_tags(parser) || dt_parse_copy(parser))
		;
	if (dt_syntax_take(parser, "clone"))
		command->original = dt_syntax_table_name(parser);
	else
		parse_source(parser);
	(void) dt_parse_copy(parser);
	dt_parse_options(parser);
}

static void
parse_alter(DtParser *parser)
{
	DtCommand *command = parser->command;

	command->kind = DT_COMMAND_SET;
	command->missing_ok = dt_syntax_take(parser, "if exists");
	command->names = list_make1(dt_syntax_table_name(parser));
	if (dt_syntax_take(parser, "unset comment"))
		dt_command_add_option(command, "comment", NULL, -1);
	else if (dt_syntax_take(parser, "set"))
		dt_parse_option(parser, "COMMENT = 'text'");
	else if (dt_syntax_take(parser, "rename to"))
	{
		command->kind = DT_COMMAND_RENAME;
		command->new_name = makeRangeVar(NULL, dt_syntax_name(parser), -1);
	}
	else
		dt_syntax_error(parser, "SET COMMENT, UNSET COMMENT or RENAME TO");
}

static void
parse_grant(DtParser *parser, bool is_grant)
{
	GrantStmt *stmt = dt_parse_begin_grant(parser, is_grant, OBJECT_TABLE);
	AccessPriv *select = makeNode(AccessPriv);

	if (!dt_syntax_take(parser, "select") && !dt_syntax_take(parser, "all privileges") &&
		!dt_syntax_take(parser, "all"))
		dt_syntax_error_with_hint(parser,
								  "SELECT, the only privilege on a stream",
								  "To give a stream away, use ALTER FOREIGN TABLE ... OWNER TO.");
	select->priv_name = "select";
	stmt->privileges = list_make1(select);
	dt_parse_granted_relations(parser);
	dt_parse_grantees(parser);
}

void
dt_parse_stream(DtParser *parser)
{
	DtCommand *command = parser->command;

	if (dt_syntax_take(parser, "create"))
		parse_create(parser);
	else if (dt_syntax_take(parser, "alter stream"))
		parse_alter(parser);
	else if (dt_syntax_take(parser, "drop stream"))
		dt_parse_dropped(parser);
	else if (dt_syntax_take(parser, "show streams"))
		dt_parse_show_filters(parser);
	else if (dt_syntax_take(parser, "describe stream") || dt_syntax_take(parser, "desc stream"))
	{
		command->kind = DT_COMMAND_DESCRIBE;
		command->names = list_make1(dt_syntax_table_name(parser));
	}
	else if (dt_syntax_take(parser, "grant"))
		parse_grant(parser, true);
	else if (dt_syntax_take(parser, "revoke"))
		parse_grant(parser, false);
}
