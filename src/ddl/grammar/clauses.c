/*
 * clauses.c
 *		Parse the options and clauses that several statements share.
 *
 * The values of options are not checked here.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "ddl/grammar/grammar.h"

/* [OR REPLACE | OR ALTER] */
void
dt_parse_begin_create(DtParser *parser)
{
	DtCommand *command = parser->command;

	command->kind = DT_COMMAND_CREATE;
	command->or_replace = dt_syntax_take(parser, "or replace");
	command->or_alter = !command->or_replace && dt_syntax_take(parser, "or alter");
}

/* [IF NOT EXISTS], which comes after those */
void
dt_parse_if_not_exists(DtParser *parser)
{
	DtCommand *command = parser->command;
	int start = dt_syntax_location(parser);

	command->if_not_exists = dt_syntax_take(parser, "if not");
	if (command->if_not_exists)
		dt_syntax_expect(parser, "exists");
	if (command->if_not_exists && (command->or_replace || command->or_alter))
		ereport(ERROR,
				errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("cannot use both %s and IF NOT EXISTS",
					   command->or_alter ? "OR ALTER" : "OR REPLACE"),
				dt_lexer_errposition(command->source, start));
}

/* The tokens that were consumed from "start" on, as one of Snowflake's types. */
TypeName *
dt_parse_snowflake_type(const DtParser *parser, int start)
{
	char *name = dt_snowflake_type(parser->command->source, start, dt_syntax_peek(parser, -1)->end);
	TypeName *type = linitial(raw_parser(name, RAW_PARSE_TYPE_NAME));

	type->location = start;
	return type;
}

/* A type in the statement's dialect.  Only the caller knows what may follow it. */
TypeName *
dt_parse_type(DtParser *parser, bool (*at_end)(const DtParser *))
{
	int start = dt_syntax_location(parser);

	if (dt_syntax_at(parser, "setof"))
		dt_syntax_error(parser, "a type");
	while (!at_end(parser))
	{
		if (dt_syntax_at(parser, "("))
			dt_syntax_parenthesized(parser);
		else
			parser->next++;
	}
	if (dt_syntax_is_snowflake(parser))
		return dt_parse_snowflake_type(parser, start);
	return castNode(TypeName,
					dt_syntax_fragment(parser,
									   start,
									   dt_syntax_peek(parser, -1)->end,
									   RAW_PARSE_TYPE_NAME));
}

/* [WITH] TAG (name = 'value', ...) */
bool
dt_parse_tags(DtParser *parser)
{
	int start;

	if (dt_syntax_at(parser, "with tag"))
		dt_syntax_expect(parser, "with");
	else if (!dt_syntax_at(parser, "tag ("))
		return false;
	start = dt_syntax_location(parser);
	dt_syntax_expect(parser, "tag");
	dt_command_add_option(parser->command, "tag", dt_syntax_parenthesized(parser), start);
	return true;
}

/* CLUSTER BY [LINEAR] (expression, ...) */
bool
dt_parse_cluster_by(DtParser *parser)
{
	int start = dt_syntax_location(parser);

	if (!dt_syntax_take(parser, "cluster"))
		return false;
	dt_syntax_expect(parser, "by");
	dt_syntax_take(parser, "linear");
	dt_command_add_option(parser->command, "cluster_by", dt_syntax_parenthesized(parser), start);
	return true;
}

/* {IMMUTABLE | FROZEN} WHERE (predicate) */
bool
dt_parse_region(DtParser *parser)
{
	int start = dt_syntax_location(parser);

	if (!dt_syntax_take(parser, "immutable") && !dt_syntax_take(parser, "frozen"))
		return false;
	dt_syntax_expect(parser, "where");
	dt_command_add_option(parser->command,
						  "immutable_where",
						  dt_syntax_parenthesized(parser),
						  start);
	return true;
}

/* BACKFILL FROM table */
bool
dt_parse_backfill(DtParser *parser)
{
	int start = dt_syntax_location(parser);
	RangeVar *name;

	if (!dt_syntax_take(parser, "backfill"))
		return false;
	dt_syntax_expect(parser, "from");
	name = dt_syntax_table_name(parser);
	dt_command_add_option(parser->command,
						  "backfill_from",
						  quote_qualified_identifier(name->schemaname, name->relname),
						  start);
	return true;
}

void
dt_parse_expectation(DtParser *parser)
{
	DtExpectation *expectation = palloc0(sizeof(DtExpectation));

	if (dt_syntax_at(parser, "check ("))
		dt_syntax_error(parser, "a name");
	expectation->name = dt_syntax_name(parser);
	dt_syntax_expect(parser, "check");
	expectation->check.text = dt_syntax_parenthesized(parser);
	parser->command->expectations = lappend(parser->command->expectations, expectation);
	if (!dt_syntax_take(parser, "on"))
		return;

	dt_syntax_expect(parser, "violation");
	if (dt_syntax_take(parser, "drop row"))
		expectation->action = DT_ON_VIOLATION_DROP;
	else if (dt_syntax_take(parser, "fail"))
		expectation->action = DT_ON_VIOLATION_FAIL;
	else if (!dt_syntax_take(parser, "warn"))
		dt_syntax_error(parser, "WARN, DROP ROW or FAIL");
}

/* COPY {GRANTS | TAGS | = (...)}: only for a clone is there anything to copy. */
bool
dt_parse_copy(DtParser *parser)
{
	int first = parser->next;

	if (!dt_syntax_take(parser, "copy"))
		return false;
	if (dt_syntax_take(parser, "="))
		dt_syntax_parenthesized(parser);
	else if (!dt_syntax_take(parser, "grants") && !dt_syntax_take(parser, "tags"))
		dt_syntax_error(parser, "GRANTS or TAGS");
	while (first < parser->next)
		parser->command->copy_grants |= dt_lexer_match(parser->statement, first++, "grants") > 0;
	return true;
}

/* For PostgreSQL's way of writing options. */
static const char *
hint_for_option(const DtParser *parser)
{
	if (parser->command->object != DT_OBJECT_TABLE)
		return NULL;
	if (dt_syntax_at(parser, "(") || dt_syntax_at(parser, "with ("))
		return "Write options without WITH or parentheses, and set storage parameters with ALTER TABLE.";
	if (dt_syntax_at(parser, "tablespace"))
		return "Use ALTER TABLE ... SET TABLESPACE on the dynamic table.";
	if (dt_syntax_at(parser, "target lag"))
		return "Perhaps you meant TARGET_LAG.";
	return NULL;
}

/* A value, which may be written as an interval: INTERVAL 'text' [unit], or 'text'::interval. */
char *
dt_parse_value(DtParser *parser)
{
	static const char *const units[] = {"year",
										"years",
										"month",
										"months",
										"week",
										"weeks",
										"day",
										"days",
										"hour",
										"hours",
										"minute",
										"minutes",
										"second",
										"seconds",
										NULL};
	bool is_literal = dt_syntax_at(parser, "interval") &&
					  dt_syntax_peek(parser, 1)->kind == DT_TOKEN_STRING;
	char *value;

	parser->next += is_literal;
	value = dt_syntax_value(parser);
	if (is_literal && dt_syntax_at_any(parser, units))
		return psprintf("%s %s", value, dt_syntax_token_value(parser));
	dt_syntax_take(parser, ":: interval");
	return value;
}

/* name = value */
void
dt_parse_option(DtParser *parser, const char *expected)
{
	const DtToken *name = dt_syntax_peek(parser, 0);
	bool has_equals = dt_lexer_match(parser->statement, parser->next + 1, "=");
	bool is_lag = dt_syntax_at(parser, "target_lag") || dt_syntax_at(parser, "lag");

	/* Blame the word itself unless it looks like the start of an option. */
	if (name->kind != DT_TOKEN_WORD ||
		!(has_equals || is_lag || dt_syntax_peek(parser, 1)->kind == DT_TOKEN_STRING))
		dt_syntax_error_with_hint(parser, expected, hint_for_option(parser));
	parser->next++;
	if (has_equals || strcmp(name->value, "comment") != 0)
		dt_syntax_expect(parser, "=");
	if (is_lag &&
		dt_syntax_peek(parser, dt_syntax_at(parser, "interval"))->kind == DT_TOKEN_INTEGER)
		dt_syntax_error(parser, "an interval in single quotes, such as '1 minute', or DOWNSTREAM");
	dt_command_add_option(parser->command, name->value, dt_parse_value(parser), name->start);
}

/* Options and tags, up to the end of the statement */
void
dt_parse_options(DtParser *parser)
{
	while (!dt_syntax_at_end(parser))
	{
		if (!dt_parse_tags(parser))
			dt_parse_option(parser, "an option (name = value)");
		dt_syntax_take(parser, ",");
	}
}
