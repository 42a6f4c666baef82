/*
 * parser.c
 *		Turn a statement into a command, by the part of the grammar that its first word picks.
 */
#include "postgres.h"

#include "ddl/grammar/classify.h"
#include "ddl/grammar/grammar.h"
#include "ddl/grammar/parser.h"
#include "ddl/grammar/policy.h"

void
dt_parse_dropped(DtParser *parser)
{
	parser->command->kind = DT_COMMAND_DROP;
	dt_syntax_table_names(parser);
	if (dt_syntax_take(parser, "cascade"))
		parser->command->behavior = DROP_CASCADE;
	else
		dt_syntax_take(parser, "restrict");
}

static void
parse_table_statement(DtParser *parser)
{
	if (dt_syntax_take(parser, "create"))
		dt_parse_create(parser);
	else if (dt_syntax_take(parser, "alter"))
		dt_parse_alter(parser);
	else if (dt_syntax_take(parser, "drop"))
	{
		dt_syntax_expect_dynamic_table(parser);
		dt_parse_dropped(parser);
	}
	else if (dt_syntax_take(parser, "grant"))
		dt_parse_grant(parser, true);
	else if (dt_syntax_take(parser, "revoke"))
		dt_parse_grant(parser, false);
	else if (dt_syntax_take(parser, "show"))
		dt_parse_show(parser);
	else if (dt_syntax_take(parser, "desc") || dt_syntax_take(parser, "describe"))
		dt_parse_describe(parser);
}

DtCommand *
dt_parser_parse(const DtStatement *statement)
{
	DtCommand *command = dt_command_make(statement->source);
	DtParser parser = {.statement = statement, .command = command};

	dt_lexer_refuse_lookalikes(statement);
	command->object = dt_classify_object(statement);
	switch (command->object)
	{
		case DT_OBJECT_TABLE:
			parse_table_statement(&parser);
			break;
		case DT_OBJECT_WAREHOUSE:
			dt_parse_warehouse(&parser);
			break;
		case DT_OBJECT_STREAM:
			dt_parse_stream(&parser);
			break;
		case DT_OBJECT_MASKING_POLICY:
		case DT_OBJECT_ROW_ACCESS_POLICY:
			dt_parse_policy(&parser);
			break;
	}

	if (!dt_syntax_at_end(&parser))
		dt_syntax_error(&parser, "the end of the statement");
	return command;
}

void
dt_parser_add_expectations(DtCommand *command, const char *text)
{
	DtParser *parser =
		dt_syntax_begin_value(text, command->dialect, psprintf("expectation %s", text));

	do
		dt_parse_expectation(parser);
	while (dt_syntax_take(parser, ","));
	dt_syntax_end_value(parser);
	command->expectations = list_concat(command->expectations, parser->command->expectations);
}

void
dt_parser_argument_callback(void *source)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(source);
	}
}
