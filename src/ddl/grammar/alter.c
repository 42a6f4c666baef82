/*
 * alter.c
 *		Parse ALTER DYNAMIC TABLE.
 */
#include "postgres.h"

#include "utils/formatting.h"

#include "ddl/grammar/grammar.h"
#include "ddl/grammar/policy.h"

/* TAG name [= 'value'] [, ...], to the end of the statement */
static void
parse_tag_list(DtParser *parser, bool with_values)
{
	int start = dt_syntax_location(parser);
	char *value = NULL;

	dt_syntax_expect(parser, "tag");
	do
	{
		dt_syntax_qualified_name(parser, 3);
		if (with_values)
		{
			dt_syntax_expect(parser, "=");
			value = dt_syntax_value(parser);
		}
	} while (dt_syntax_take(parser, ","));
	dt_command_add_option(parser->command, "tag", value, start);
}

static void
parse_set(DtParser *parser)
{
	do
	{
		if (dt_syntax_at(parser, "tag"))
			parse_tag_list(parser, true);
		else if (!dt_parse_cluster_by(parser) && !dt_parse_region(parser) &&
				 !dt_parse_backfill(parser) && !dt_parse_partition_by(parser) &&
				 !dt_parse_watermark(parser))
			dt_parse_option(parser, "an option (name = value)");
		dt_syntax_take(parser, ",");
	} while (!dt_syntax_at_end(parser));
}

static void
parse_unset(DtParser *parser)
{
	do
	{
		const DtToken *name = dt_syntax_peek(parser, 0);

		dt_syntax_refuse_unsupported(parser);
		if (name->kind != DT_TOKEN_WORD)
			dt_syntax_error(parser, "the name of an option");
		if (dt_syntax_at(parser, "tag"))
			parse_tag_list(parser, false);
		else if (dt_syntax_take(parser, "immutable") || dt_syntax_take(parser, "frozen"))
		{
			dt_syntax_take(parser, "where");
			dt_command_add_option(parser->command, "immutable_where", NULL, name->start);
		}
		else
			dt_command_add_option(parser->command,
								  dt_syntax_token_value(parser),
								  NULL,
								  name->start);
		dt_syntax_take(parser, ",");
	} while (!dt_syntax_at_end(parser));
}

/* [MODE FULL] [COPY SESSION].  A manual refresh always runs in the caller's session. */
static void
parse_refresh(DtParser *parser)
{
	parser->command->kind = DT_COMMAND_REFRESH;
	parser->command->force_full = dt_syntax_take(parser, "mode");
	if (parser->command->force_full)
		dt_syntax_expect(parser, "full");
	if (dt_syntax_take(parser, "copy"))
		dt_syntax_expect(parser, "session");
}

/* {ALTER | MODIFY} [COLUMN] ...: PostgreSQL has statements of its own for columns. */
static void
refuse_alter_column(DtParser *parser)
{
	int start = dt_syntax_location(parser);

	for (; !dt_syntax_at_end(parser); parser->next++)
	{
		if (dt_syntax_at(parser, "projection policy"))
			dt_syntax_refuse_unsupported(parser);
	}
	dt_command_refuse(parser->command,
					  start,
					  "ALTER COLUMN",
					  "Use COMMENT ON COLUMN or ALTER TABLE.");
}

/* What can be done to a dynamic table, but by another statement. */
static void
refuse_other_action(const DtParser *parser)
{
	static const char *const on_table[] = {"owner to",
										   "set schema",
										   "set tablespace",
										   "rename column",
										   "add constraint",
										   "add primary key",
										   "add foreign key",
										   "add unique",
										   "add check",
										   "drop constraint",
										   "enable row level security",
										   "replica identity",
										   NULL};
	static const char *const on_query[] = {"add column", "drop column", "as", NULL};
	int length = dt_lexer_match_any(parser->statement, parser->next, on_table) +
				 dt_lexer_match_any(parser->statement, parser->next, on_query);
	int start = dt_syntax_location(parser);

	if (length > 0)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("ALTER DYNAMIC TABLE does not support %s",
					   asc_toupper(parser->command->source + start,
								   dt_syntax_peek(parser, length - 1)->end - start)),
				dt_syntax_at_any(parser, on_table) ?
					errhint("Use ALTER TABLE.") :
					errhint("Use CREATE OR ALTER DYNAMIC TABLE to change its query."),
				dt_lexer_errposition(parser->command->source, start));
}

void
dt_parse_alter(DtParser *parser)
{
	DtCommand *command = parser->command;
	int start;

	/* We are given ALTER TABLE only with an action on policies. */
	if (!dt_syntax_take(parser, "table"))
		dt_syntax_expect_dynamic_table(parser);
	dt_syntax_table_names(parser);
	refuse_other_action(parser);

	start = dt_syntax_location(parser);
	command->kind = DT_COMMAND_SET;
	if (dt_syntax_take(parser, "refresh"))
		parse_refresh(parser);
	else if (list_length(command->names) > 1)
		dt_syntax_error(parser, "REFRESH, the only action that takes several tables");
	else if (dt_syntax_take(parser, "suspend"))
		command->kind = DT_COMMAND_SUSPEND;
	else if (dt_syntax_take(parser, "resume"))
		command->kind = DT_COMMAND_RESUME;
	else if (dt_syntax_take(parser, "rename"))
	{
		dt_syntax_expect(parser, "to");
		command->kind = DT_COMMAND_RENAME;
		command->new_name = dt_syntax_new_table_name(parser);
	}
	else if (dt_syntax_take(parser, "swap"))
	{
		dt_syntax_expect(parser, "with");
		command->kind = DT_COMMAND_SWAP;
		command->names = lappend(command->names, dt_syntax_table_name(parser));
	}
	else if (dt_syntax_take(parser, "set"))
		parse_set(parser);
	else if (dt_syntax_take(parser, "unset"))
		parse_unset(parser);
	else if (dt_syntax_take(parser, "drop clustering"))
	{
		dt_syntax_expect(parser, "key");
		dt_command_add_option(command, "cluster_by", NULL, start);
	}
	else if (dt_syntax_take(parser, "add expectation"))
		dt_parse_expectation(parser);
	else if (dt_syntax_take(parser, "drop expectation"))
	{
		command->expectation_missing_ok = dt_syntax_take(parser, "if exists");
		command->dropped_expectation = dt_syntax_name(parser);
	}
	else if (dt_parse_policy_actions(parser))
		return;
	else if (dt_syntax_at(parser, "alter") || dt_syntax_at(parser, "modify"))
		refuse_alter_column(parser);
	else if (!dt_parse_cluster_by(parser) && !dt_parse_partition_by(parser))
		dt_syntax_error(
			parser,
			"REFRESH, SUSPEND, RESUME, SET, UNSET, RENAME TO, SWAP WITH, CLUSTER BY, DROP CLUSTERING KEY, ADD EXPECTATION or DROP EXPECTATION");
}
