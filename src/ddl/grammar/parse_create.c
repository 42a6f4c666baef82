/*
 * parse_create.c
 *		The grammar of CREATE DYNAMIC TABLE.
 *
 * Queries and type names are PostgreSQL's, and go to its parser.
 */
#include "postgres.h"

#include "parser/analyze.h"

#include "binding/dialect.h"
#include "ddl/grammar/grammar.h"

static const char *const constraints[] =
	{"primary key", "foreign key", "unique", "check (", "references", "constraint", NULL};

static bool
at_end_of_type(const DtParser *parser)
{
	static const char *const followers[] = {",",
											")",
											"not",
											"null",
											"default",
											"comment",
											"collate",
											"masking",
											"projection",
											"tag (",
											"as",
											NULL};

	return dt_syntax_at_any(parser, followers) || dt_syntax_at_any(parser, constraints) ||
		   dt_syntax_at_end(parser) ||
		   (dt_syntax_at(parser, "with") && !dt_syntax_at(parser, "with time"));
}

static void
refuse_constraint(const DtParser *parser)
{
	ereport(ERROR,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"the column list of a dynamic table cannot have constraints other than NOT NULL"),
			errhint("Add the constraint afterwards, with ALTER TABLE."),
			dt_lexer_errposition(parser->command->source, dt_syntax_location(parser)));
}

/* NULL if the column has no type. */
static TypeName *
parse_type(DtParser *parser)
{
	int start = dt_syntax_location(parser);

	if (at_end_of_type(parser))
		return NULL;
	if (dt_syntax_at(parser, "setof"))
		dt_syntax_error(parser, "a type");
	while (!at_end_of_type(parser))
	{
		if (dt_syntax_at(parser, "("))
			dt_syntax_parenthesized(parser);
		else
			parser->next++;
	}
	return castNode(TypeName,
					dt_syntax_fragment(parser,
									   start,
									   dt_syntax_peek(parser, -1)->end,
									   RAW_PARSE_TYPE_NAME));
}

/* name [type] [[NOT] NULL] [COMMENT 'text'] [[WITH] TAG (...)] */
static DtColumn *
parse_column(DtParser *parser)
{
	DtColumn *column = palloc0(sizeof(DtColumn));

	column->location = dt_syntax_location(parser);
	column->name = dt_syntax_name(parser);
	column->type = parse_type(parser);
	for (;;)
	{
		if (dt_syntax_take(parser, "not"))
		{
			dt_syntax_expect(parser, "null");
			column->not_null = true;
		}
		else if (column->comment == NULL && dt_syntax_take(parser, "comment"))
			column->comment = dt_syntax_string(parser);
		else if (!dt_syntax_take(parser, "null") && !dt_parse_take_tags(parser))
			return column;
	}
}

static void
parse_columns(DtParser *parser)
{
	/* Any other word may be the name of a column. */
	static const char *const table_constraints[] = {"primary key",
													"foreign key",
													"unique (",
													"check (",
													NULL};
	DtCommand *command = parser->command;

	do
	{
		if (dt_syntax_at_any(parser, table_constraints))
			refuse_constraint(parser);
		command->columns = lappend(command->columns, parse_column(parser));
		if (dt_syntax_at_any(parser, constraints))
			refuse_constraint(parser);
	} while (dt_syntax_take(parser, ","));
	if (!dt_syntax_take(parser, ")"))
		dt_syntax_error(parser, "\",\" or \")\"");
}

static void
parse_query(DtParser *parser)
{
	DtCommand *command = parser->command;
	const DtStatement *statement = parser->statement;
	int start = dt_syntax_location(parser);
	int first = parser->next;
	ErrorContextCallback dialect = {error_context_stack,
									dt_dialect_callback,
									unconstify(char *, command->source)};
	RawStmt *raw;
	SelectStmt *leftmost;

	if (dt_syntax_at_end(parser))
		dt_syntax_error(parser, "a query");
	error_context_stack = &dialect;
	raw = castNode(RawStmt,
				   dt_syntax_fragment(parser, start, statement->terminator.end, RAW_PARSE_DEFAULT));
	if (!IsA(raw->stmt, SelectStmt))
		dt_syntax_error(parser, "a SELECT, VALUES or TABLE query");

	for (leftmost = (SelectStmt *) raw->stmt; leftmost->op != SETOP_NONE; leftmost = leftmost->larg)
		;
	if (leftmost->intoClause != NULL)
		dt_command_refuse(command, leftmost->intoClause->rel->location, "SELECT INTO", NULL);

	raw->stmt_location = start;
	raw->stmt_len = statement->terminator.start - start;
	parser->next = list_length(statement->tokens);
	dt_command_set_query(command,
						 parse_analyze_fixedparams(raw, command->source, NULL, 0, NULL),
						 statement,
						 first,
						 parser->next - 1);
	error_context_stack = dialect.previous;
}

static void
parse_clause(DtParser *parser, const char *expected)
{
	if (dt_syntax_take(parser, "expectation"))
		dt_parse_expectation(parser);
	else if (!dt_parse_take_copy(parser) && !dt_parse_take_cluster_by(parser) &&
			 !dt_parse_take_tags(parser) && !dt_parse_take_region(parser) &&
			 !dt_parse_take_backfill(parser))
		dt_parse_option(parser, expected);
	dt_syntax_take(parser, ",");
}

void
dt_parse_create(DtParser *parser)
{
	DtCommand *command = parser->command;
	int start;

	command->kind = DT_COMMAND_CREATE;
	command->or_replace = dt_syntax_take(parser, "or replace");
	command->or_alter = !command->or_replace && dt_syntax_take(parser, "or alter");

	start = dt_syntax_location(parser);
	if (dt_syntax_take(parser, "transient"))
		dt_command_add_option(command, "transient", "true", start);
	else if (dt_syntax_take(parser, "temp") || dt_syntax_take(parser, "temporary"))
		dt_command_refuse(command, start, "TEMPORARY", NULL);
	else if (dt_syntax_take(parser, "unlogged"))
		dt_command_refuse(command, start, "UNLOGGED", NULL);
	dt_syntax_expect_dynamic_table(parser);

	dt_parse_if_not_exists(parser);
	command->names = list_make1(dt_syntax_table_name(parser));

	if (!command->or_alter && dt_syntax_take(parser, "clone"))
	{
		command->original = dt_syntax_table_name(parser);
		while (!dt_syntax_at_end(parser))
			parse_clause(parser, "an option (name = value)");
		return;
	}

	/* COPY GRANTS may stand even before the columns. */
	while (dt_parse_take_copy(parser))
		;
	if (dt_syntax_take(parser, "("))
		parse_columns(parser);

	while (!dt_syntax_take(parser, "as"))
		parse_clause(parser, "an option (name = value) or AS");
	parse_query(parser);
}
