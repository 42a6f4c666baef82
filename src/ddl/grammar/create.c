/*
 * create.c
 *		Parse CREATE DYNAMIC TABLE, and analyze its query.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"

#include "binding/having.h"
#include "binding/hints.h"
#include "binding/source_locks.h"
#include "catalog/privileges.h"
#include "ddl/grammar/grammar.h"
#include "ddl/grammar/policy.h"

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
		   (dt_syntax_at(parser, "with") && !dt_syntax_at(parser, "with time") &&
			!dt_syntax_at(parser, "with local time"));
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

/* name [type] [[NOT] NULL] [COMMENT 'text'] [[WITH] MASKING POLICY ...] [[WITH] TAG (...)] */
static DtColumn *
parse_column(DtParser *parser)
{
	DtColumn *column = palloc0(sizeof(DtColumn));

	column->location = dt_syntax_location(parser);
	column->name = dt_syntax_name(parser);
	column->type = at_end_of_type(parser) ? NULL : dt_parse_type(parser, at_end_of_type);
	for (;;)
	{
		if (dt_syntax_take(parser, "not"))
		{
			dt_syntax_expect(parser, "null");
			column->not_null = true;
		}
		else if (column->comment == NULL && dt_syntax_take(parser, "comment"))
			column->comment = dt_syntax_string(parser);
		else if (!dt_syntax_take(parser, "null") && !dt_parse_tags(parser) &&
				 !dt_parse_column_mask(parser, column->name))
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
	} while (dt_syntax_take(parser, ",") &&
			 !(dt_syntax_is_snowflake(parser) && dt_syntax_at(parser, ")")));
	if (!dt_syntax_take(parser, ")"))
		dt_syntax_error(parser, "\",\" or \")\"");
}

/*
 * "names" holds the RangeVars of the query that comes next.  OR ALTER with the text that the
 * table has already is not to wait for a refresh.
 */
static void
lock_before_analysis(const DtParser *parser, Node *names)
{
	const DtCommand *command = parser->command;
	Oid relid = command->or_replace || command->or_alter ?
					RangeVarGetRelid(linitial_node(RangeVar, command->names), NoLock, true) :
					InvalidOid;
	DtDefinition *former = dt_privilege_held(relid, GetUserId(), DT_PRIVILEGE_OWNERSHIP) ?
							   dt_definition_load(relid) :
							   NULL;
	const char *text = command->source + dt_syntax_location(parser);
	bool differs = former == NULL || command->or_replace || former->dialect != command->dialect ||
				   strncmp(text, former->text, strlen(former->text)) != 0;
	char *initialize = dt_command_value(command, "initialize");
	bool waits_for_schedule = initialize != NULL && pg_strcasecmp(initialize, "on_schedule") == 0;

	dt_source_locks_acquire_to_replace(former != NULL ? relid : InvalidOid,
									   names,
									   differs,
									   differs && !waits_for_schedule);
}

static Query *
analyze_postgresql(DtParser *parser)
{
	DtCommand *command = parser->command;
	const DtToken *terminator = &parser->statement->terminator;
	int start = dt_syntax_location(parser);
	ErrorContextCallback hints = {error_context_stack,
								  dt_hints_callback,
								  unconstify(char *, command->source)};
	RawStmt *raw;
	SelectStmt *leftmost;
	Query *query;

	error_context_stack = &hints;
	raw = castNode(RawStmt, dt_syntax_fragment(parser, start, terminator->end, RAW_PARSE_DEFAULT));
	if (!IsA(raw->stmt, SelectStmt))
		dt_syntax_error(parser, "a SELECT, VALUES or TABLE query");

	for (leftmost = (SelectStmt *) raw->stmt; leftmost->op != SETOP_NONE; leftmost = leftmost->larg)
		;
	if (leftmost->intoClause != NULL)
		dt_command_refuse(command, leftmost->intoClause->rel->location, "SELECT INTO", NULL);

	raw->stmt_location = start;
	raw->stmt_len = terminator->start - start;
	lock_before_analysis(parser, raw->stmt);
	query = dt_having_analyze(raw, command->source);
	error_context_stack = hints.previous;
	return query;
}

static Query *
analyze_snowflake(DtParser *parser, int last)
{
	DtSnowflakeQuery *query;

	dt_command_parse_snowflake(parser->command, parser->statement, parser->next, last);
	query = parser->command->translation;
	lock_before_analysis(parser, (Node *) query->tables);
	return dt_snowflake_analyze(query, dt_snowflake_translate(query));
}

static void
parse_query(DtParser *parser)
{
	DtCommand *command = parser->command;
	int last = list_length(parser->statement->tokens) - 1;

	dt_command_choose_dialect(command);
	if (command->dialect != parser->statement->dialect)
		ereport(ERROR,
				errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("a string or comment before the query is not in dialect %s",
					   dt_dialect_name(command->dialect)),
				errhint("Put the option DIALECT first, and do not nest comments."),
				dt_lexer_errposition(command->source, dt_syntax_peek(parser, -1)->start));
	if (dt_syntax_at_end(parser))
		dt_syntax_error(parser, "a query");
	dt_command_set_query(command,
						 dt_syntax_is_snowflake(parser) ? analyze_snowflake(parser, last) :
														  analyze_postgresql(parser),
						 parser->statement,
						 parser->next,
						 last);
	parser->next = last + 1;
}

static void
parse_clause(DtParser *parser, const char *expected)
{
	if (dt_syntax_take(parser, "expectation"))
		dt_parse_expectation(parser);
	else if (!dt_parse_copy(parser) && !dt_parse_cluster_by(parser) && !dt_parse_tags(parser) &&
			 !dt_parse_region(parser) && !dt_parse_backfill(parser) &&
			 !dt_parse_row_access(parser) && !dt_parse_watermark(parser) &&
			 !dt_parse_partition_by(parser))
		dt_parse_option(parser, expected);
	dt_syntax_take(parser, ",");
}

void
dt_parse_create(DtParser *parser)
{
	DtCommand *command = parser->command;
	int start;

	dt_parse_begin_create(parser);

	start = dt_syntax_location(parser);
	if (dt_syntax_take(parser, "transient"))
		dt_command_add_option(command, "transient", "true", start);
	else if (dt_syntax_take(parser, "temp") || dt_syntax_take(parser, "temporary"))
		dt_command_refuse(command, start, "TEMPORARY", NULL);
	else if (dt_syntax_take(parser, "unlogged"))
		dt_command_refuse(command, start, "UNLOGGED", NULL);
	dt_syntax_expect_dynamic_table(parser);

	dt_parse_if_not_exists(parser);
	command->names = list_make1(dt_syntax_new_table_name(parser));

	if (!command->or_alter && dt_syntax_take(parser, "clone"))
	{
		command->original = dt_syntax_table_name(parser);
		while (!dt_syntax_at_end(parser))
			parse_clause(parser, "an option (name = value)");
		return;
	}

	/* COPY GRANTS may stand even before the columns. */
	while (dt_parse_copy(parser))
		;
	if (dt_syntax_take(parser, "("))
		parse_columns(parser);

	while (!dt_syntax_take(parser, "as"))
		parse_clause(parser, "an option (name = value) or AS");
	parse_query(parser);
}
