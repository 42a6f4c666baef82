/*
 * warehouse.c
 *		Parse the statements on warehouses.
 */
#include "postgres.h"

#include "parser/scansup.h"

#include "ddl/grammar/grammar.h"

/* Even in quotes, a warehouse's name ignores case. */
static char *
parse_warehouse_name(DtParser *parser)
{
	char *name = dt_syntax_name(parser);

	return downcase_truncate_identifier(name, (int) strlen(name), false);
}

static void
add_warehouse_name(DtParser *parser)
{
	parser->command->names = lappend(parser->command->names,
									 makeString(parse_warehouse_name(parser)));
}

static void
parse_create_warehouse(DtParser *parser)
{
	dt_parse_begin_create(parser);
	dt_syntax_expect(parser, "warehouse");
	dt_parse_if_not_exists(parser);
	add_warehouse_name(parser);
	dt_syntax_take(parser, "with");
	dt_parse_options(parser);
}

static void
parse_warehouse_unset(DtParser *parser)
{
	do
	{
		int start = dt_syntax_location(parser);

		dt_command_add_option(parser->command, dt_syntax_name(parser), NULL, start);
	} while (dt_syntax_take(parser, ","));
}

static void
parse_alter_warehouse(DtParser *parser)
{
	DtCommand *command = parser->command;
	int start;

	command->kind = DT_COMMAND_SET;
	command->missing_ok = dt_syntax_take(parser, "if exists");
	add_warehouse_name(parser);

	start = dt_syntax_location(parser);
	if (dt_syntax_take(parser, "suspend"))
		dt_command_add_option(command, "suspended", "true", start);
	else if (dt_syntax_take(parser, "resume if suspended") || dt_syntax_take(parser, "resume"))
		dt_command_add_option(command, "suspended", NULL, start);
	else if (dt_syntax_take(parser, "rename to"))
	{
		command->kind = DT_COMMAND_RENAME;
		add_warehouse_name(parser);
	}
	else if (dt_syntax_take(parser, "unset"))
		parse_warehouse_unset(parser);
	else if (dt_syntax_take(parser, "set"))
	{
		if (dt_syntax_at_end(parser))
			dt_syntax_error(parser, "an option (name = value)");
		dt_parse_options(parser);
	}
	else
		dt_syntax_error(parser, "SUSPEND, RESUME, SET, UNSET or RENAME TO");
}

static void
parse_warehouse_grant(DtParser *parser, bool is_grant)
{
	/* With no privilege named it grants all, and USAGE is the only one. */
	dt_parse_begin_grant(parser, is_grant, OBJECT_FOREIGN_SERVER);
	if (!dt_syntax_take(parser, "usage on warehouse") &&
		!dt_syntax_take(parser, "all on warehouse") &&
		!dt_syntax_take(parser, "all privileges on warehouse"))
		dt_syntax_error(parser, "USAGE, the only privilege on a warehouse");
	do
		add_warehouse_name(parser);
	while (dt_syntax_take(parser, ","));
	dt_parse_grantees(parser);
}

void
dt_parse_warehouse(DtParser *parser)
{
	DtCommand *command = parser->command;

	if (dt_syntax_take(parser, "create"))
		parse_create_warehouse(parser);
	else if (dt_syntax_take(parser, "alter warehouse"))
		parse_alter_warehouse(parser);
	else if (dt_syntax_take(parser, "drop warehouse"))
	{
		command->kind = DT_COMMAND_DROP;
		command->missing_ok = dt_syntax_take(parser, "if exists");
		add_warehouse_name(parser);
	}
	else if (dt_syntax_take(parser, "show warehouses"))
	{
		command->kind = DT_COMMAND_SHOW;
		if (dt_syntax_take(parser, "like"))
			command->filter.like = dt_syntax_string(parser);
	}
	else if (dt_syntax_at(parser, "desc") || dt_syntax_at(parser, "describe"))
		dt_command_refuse(command,
						  dt_syntax_location(parser),
						  "DESCRIBE WAREHOUSE",
						  "Use SHOW WAREHOUSES LIKE 'name'.");
	else if (dt_syntax_take(parser, "grant"))
		parse_warehouse_grant(parser, true);
	else if (dt_syntax_take(parser, "revoke"))
		parse_warehouse_grant(parser, false);
}
