/*
 * parse_warehouse.c
 *		The grammar of the statements on warehouses.
 */
#include "postgres.h"

#include "parser/scansup.h"

#include "ddl/grammar/grammar.h"

/* Even in quotes, a warehouse's name ignores case. */
static char *
parse_name(DtParser *parser)
{
	char *name = dt_syntax_name(parser);

	return downcase_truncate_identifier(name, (int) strlen(name), false);
}

static void
add_name(DtParser *parser)
{
	parser->command->names = lappend(parser->command->names, makeString(parse_name(parser)));
}

static void
parse_options(DtParser *parser)
{
	while (!dt_syntax_at_end(parser))
	{
		if (!dt_parse_take_tags(parser))
			dt_parse_option(parser, "an option (name = value)");
		dt_syntax_take(parser, ",");
	}
}

static void
parse_create(DtParser *parser, bool or_replace)
{
	DtCommand *command = parser->command;
	int start = dt_syntax_location(parser);

	command->kind = DT_COMMAND_CREATE;
	command->or_replace = or_replace;
	command->if_not_exists = dt_syntax_take(parser, "if not exists");
	if (command->if_not_exists && or_replace)
		ereport(ERROR,
				errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("cannot use both OR REPLACE and IF NOT EXISTS"),
				dt_parser_errposition(command->source, start));
	add_name(parser);
	dt_syntax_take(parser, "with");
	parse_options(parser);
}

static void
parse_unset(DtParser *parser)
{
	do
	{
		int start = dt_syntax_location(parser);

		dt_parser_add_option(parser->command, dt_syntax_name(parser), NULL, start);
	} while (dt_syntax_take(parser, ","));
}

static void
parse_alter(DtParser *parser)
{
	DtCommand *command = parser->command;
	int start;

	command->kind = DT_COMMAND_SET;
	command->missing_ok = dt_syntax_take(parser, "if exists");
	add_name(parser);

	start = dt_syntax_location(parser);
	if (dt_syntax_take(parser, "suspend"))
		dt_parser_add_option(command, "suspended", "true", start);
	else if (dt_syntax_take(parser, "resume if suspended") || dt_syntax_take(parser, "resume"))
		dt_parser_add_option(command, "suspended", NULL, start);
	else if (dt_syntax_take(parser, "rename to"))
	{
		command->kind = DT_COMMAND_RENAME;
		add_name(parser);
	}
	else if (dt_syntax_take(parser, "unset"))
		parse_unset(parser);
	else if (dt_syntax_take(parser, "set"))
	{
		if (dt_syntax_at_end(parser))
			dt_syntax_error(parser, "an option (name = value)");
		parse_options(parser);
	}
	else
		dt_syntax_error(parser, "SUSPEND, RESUME, SET, UNSET or RENAME TO");
}

static void
parse_grant(DtParser *parser, bool is_grant)
{
	DtCommand *command = parser->command;
	GrantStmt *stmt = command->grant = makeNode(GrantStmt);

	/* With no privilege named it grants all, and USAGE is the only one. */
	command->kind = DT_COMMAND_GRANT;
	stmt->is_grant = is_grant;
	stmt->targtype = ACL_TARGET_OBJECT;
	stmt->objtype = OBJECT_FOREIGN_SERVER;
	stmt->grant_option = !is_grant && dt_syntax_take(parser, "grant option for");
	if (!dt_syntax_take(parser, "usage on warehouse") &&
		!dt_syntax_take(parser, "all on warehouse") &&
		!dt_syntax_take(parser, "all privileges on warehouse"))
		dt_syntax_error(parser, "USAGE, the only privilege on a warehouse");
	do
		add_name(parser);
	while (dt_syntax_take(parser, ","));
	dt_parse_grantees(parser);
}

void
dt_parse_warehouse(DtParser *parser)
{
	DtCommand *command = parser->command;

	command->on_warehouse = true;
	if (dt_syntax_take(parser, "create warehouse"))
		parse_create(parser, false);
	else if (dt_syntax_take(parser, "create or replace warehouse") ||
			 dt_syntax_take(parser, "create or alter warehouse"))
		parse_create(parser, true);
	else if (dt_syntax_take(parser, "alter warehouse"))
		parse_alter(parser);
	else if (dt_syntax_take(parser, "drop warehouse"))
	{
		command->kind = DT_COMMAND_DROP;
		command->missing_ok = dt_syntax_take(parser, "if exists");
		add_name(parser);
	}
	else if (dt_syntax_take(parser, "show warehouses"))
	{
		command->kind = DT_COMMAND_SHOW;
		if (dt_syntax_take(parser, "like"))
			command->filter.like = dt_syntax_string(parser);
	}
	else if (dt_syntax_take(parser, "grant"))
		parse_grant(parser, true);
	else if (dt_syntax_take(parser, "revoke"))
		parse_grant(parser, false);
}
