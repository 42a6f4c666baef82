/*
 * watermark.c
 *		Parse WATERMARK (source.column [- delay], ...).
 *
 * Each way in gives the list as the text of an option.
 */
#include "postgres.h"

#include "base/duration.h"
#include "base/statement.h"
#include "ddl/grammar/grammar.h"
#include "ddl/grammar/parser.h"

/* database.schema.table.column */
#define MAX_NAMES 4

static char *
parse_delay(DtParser *parser)
{
	int start = dt_syntax_location(parser);
	char *delay;
	char *flaw;

	if (dt_syntax_peek(parser, dt_syntax_at(parser, "interval"))->kind != DT_TOKEN_STRING)
		dt_syntax_error(parser, "an interval, such as interval '10 minutes'");
	delay = dt_parse_value(parser);
	flaw = dt_duration_flaw(delay);
	if (flaw != NULL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid delay for a watermark: \"%s\"", delay),
				errdetail_internal("%s", flaw),
				dt_lexer_errposition(parser->command->source, start));
	return delay;
}

/* A list of DtWatermarkItems. */
static List *
parse_items(DtParser *parser)
{
	List *items = NIL;

	do
	{
		DtWatermarkItem *item = palloc0(sizeof(DtWatermarkItem));

		item->names = dt_syntax_qualified_name(parser, MAX_NAMES);
		if (dt_syntax_take(parser, "-"))
			item->delay = parse_delay(parser);
		else if (!dt_syntax_at_end(parser) && !dt_syntax_at(parser, ",") &&
				 !dt_syntax_at(parser, ")"))
			dt_syntax_error_with_hint(
				parser,
				"\"-\" and a delay",
				"Write a watermark as source.column - interval '10 minutes'.");
		items = lappend(items, item);
	} while (dt_syntax_take(parser, ","));
	return items;
}

/* Several clauses make one list. */
bool
dt_parse_watermark(DtParser *parser)
{
	DefElem *earlier = dt_statement_option(parser->command->options, "watermark");
	int start = dt_syntax_location(parser);
	DtParser within;
	char *text;

	if (dt_syntax_at(parser, "watermark =") || !dt_syntax_take(parser, "watermark"))
		return false;

	/* Errors point into the statement only now. */
	within = *parser;
	dt_syntax_expect(&within, "(");
	(void) parse_items(&within);
	dt_syntax_expect(&within, ")");

	text = dt_syntax_parenthesized(parser);
	if (earlier != NULL && earlier->arg != NULL)
		earlier->arg = (Node *) makeString(psprintf("%s, %s", strVal(earlier->arg), text));
	else
		dt_command_add_option(parser->command, "watermark", text, start);
	return true;
}

List *
dt_parser_watermark(const char *text, DtDialect dialect)
{
	DtParser *parser = dt_syntax_begin_value(text, dialect, psprintf("WATERMARK (%s)", text));
	List *items = parse_items(parser);

	dt_syntax_end_value(parser);
	return items;
}
