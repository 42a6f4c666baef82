/*
 * syntax.c
 *		Tokens, names, values and errors: what every part of the grammar is built from.
 *
 * No word but AS is reserved, since scripts written for Snowflake do not know
 * PostgreSQL's keywords.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/dbcommands.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "parser/parser.h"
#include "parser/scansup.h"
#include "utils/formatting.h"

#include "ddl/grammar/syntax.h"
#include "snowflake/syntax/names.h"

/* Snowflake's clauses that are refused by name, and not as bad syntax. */
typedef struct Unsupported
{
	const char *phrase;
	const char *name;
	const char *hint;
} Unsupported;

#define POLICY_HINT "Protect the data with column privileges (GRANT) or a masking policy."

static const Unsupported unsupported_clauses[] = {
	{"undrop", "UNDROP"},
	{"at (", "time travel"},
	{"before (", "time travel"},
	{"refresh using", "REFRESH USING"},
	{"start at", "START AT"},
	{"execute as", "EXECUTE AS USER", "Refreshes run as the table's owner."},
	{"require user", "REQUIRE USER", "Refreshes run as the table's owner."},
	{"recluster", "RECLUSTER"},
	{"search optimization", "SEARCH OPTIMIZATION", "Create an index."},
	{"storage lifecycle policy", "STORAGE LIFECYCLE POLICY"},
	{"data metric function", "DATA METRIC FUNCTION"},
	{"contact", "CONTACT"},
	{"collate", "COLLATE in a column list", "Put the COLLATE clause in the query."},
	{"projection policy", "PROJECTION POLICY", POLICY_HINT},
	{"aggregation policy", "AGGREGATION POLICY", POLICY_HINT},
};

/* Errors */

const DtToken *
dt_syntax_peek(const DtParser *parser, int ahead)
{
	return dt_lexer_token(parser->statement, parser->next + ahead);
}

int
dt_syntax_location(const DtParser *parser)
{
	return dt_syntax_peek(parser, 0)->start;
}

bool
dt_syntax_at(const DtParser *parser, const char *phrase)
{
	return dt_lexer_match(parser->statement, parser->next, phrase) > 0;
}

bool
dt_syntax_at_any(const DtParser *parser, const char *const *phrases)
{
	return dt_lexer_match_any(parser->statement, parser->next, phrases) > 0;
}

void
dt_syntax_refuse_unsupported(const DtParser *parser)
{
	int ahead = dt_syntax_at(parser, "with") || dt_syntax_at(parser, "add") ||
				dt_syntax_at(parser, "drop");

	for (int i = 0; i < lengthof(unsupported_clauses); i++)
	{
		const Unsupported *clause = &unsupported_clauses[i];

		if (dt_lexer_match(parser->statement, parser->next + ahead, clause->phrase))
			dt_command_refuse(parser->command,
							  dt_syntax_peek(parser, ahead)->start,
							  clause->name,
							  clause->hint);
	}
}

void
dt_syntax_error_with_hint(const DtParser *parser, const char *expected, const char *hint)
{
	const DtToken *token = dt_syntax_peek(parser, 0);
	int length = token->end - token->start;

	dt_syntax_refuse_unsupported(parser);
	ereport(ERROR,
			errcode(ERRCODE_SYNTAX_ERROR),
			length == 0 ? errmsg("syntax error at end of input") :
						  errmsg("syntax error at or near \"%.*s\"",
								 length,
								 parser->command->source + token->start),
			errdetail("Expected %s.", expected),
			hint != NULL ? errhint("%s", hint) : 0,
			dt_lexer_errposition(parser->command->source, token->start));
}

void
dt_syntax_error(const DtParser *parser, const char *expected)
{
	dt_syntax_error_with_hint(parser, expected, NULL);
}

/* Tokens */

bool
dt_syntax_at_end(const DtParser *parser)
{
	return dt_syntax_peek(parser, 0)->kind == DT_TOKEN_END;
}

bool
dt_syntax_take(DtParser *parser, const char *phrase)
{
	int count = dt_lexer_match(parser->statement, parser->next, phrase);

	parser->next += count;
	return count > 0;
}

void
dt_syntax_expect(DtParser *parser, const char *word)
{
	char *shown;

	if (dt_syntax_take(parser, word))
		return;
	shown = asc_toupper(word, strlen(word));
	dt_syntax_error(parser, shown[1] == '\0' ? psprintf("\"%s\"", shown) : shown);
}

char *
dt_syntax_parenthesized(DtParser *parser)
{
	int start;
	int end;

	dt_syntax_expect(parser, "(");
	if (dt_syntax_at(parser, ")"))
		dt_syntax_error(parser, "a list");
	start = end = dt_syntax_location(parser);
	for (int depth = 0; depth > 0 || !dt_syntax_at(parser, ")"); parser->next++)
	{
		if (dt_syntax_at_end(parser))
			dt_syntax_error(parser, "\")\"");
		depth += dt_syntax_at(parser, "(") - dt_syntax_at(parser, ")");
		end = dt_syntax_peek(parser, 0)->end;
	}
	dt_syntax_expect(parser, ")");
	return pnstrdup(parser->command->source + start, end - start);
}

/* PostgreSQL's grammar */

static void
shift_error_position(void *shift)
{
	if (geterrposition() > 0)
		errposition(geterrposition() + *(int *) shift);
}

/* Blanks stand in for what comes before, which keeps the locations. */
Node *
dt_syntax_fragment(const DtParser *parser, int start, int end, RawParseMode mode)
{
	const char *source = parser->command->source;
	char *text = pnstrdup(source, end);
	int shift = pg_mbstrlen_with_len(source, start) - start; /* cursors count characters */
	ErrorContextCallback callback = {error_context_stack, shift_error_position, &shift};
	List *trees;

	memset(text, ' ', start);
	error_context_stack = &callback;
	trees = raw_parser(text, mode);
	error_context_stack = callback.previous;
	pfree(text);
	return linitial(trees);
}

char *
dt_syntax_token_value(DtParser *parser)
{
	const DtToken *token = dt_syntax_peek(parser, 0);
	int end = token->end;
	bool is_name = token->kind == DT_TOKEN_WORD || token->kind == DT_TOKEN_QUOTED_NAME;
	RawStmt *raw;
	Node *value;

	parser->next++;
	if (is_name && dt_syntax_is_snowflake(parser))
		return token->kind == DT_TOKEN_QUOTED_NAME ?
				   dt_sf_quoted_name(token->value) :
				   downcase_truncate_identifier(token->value, (int) strlen(token->value), true);
	if (token->value != NULL && !(is_name && end - token->start >= NAMEDATALEN))
		return pstrdup(token->value);

	/* Leave it to PostgreSQL to decode Unicode escapes and to report truncation. */
	if (token->value == NULL && dt_syntax_take(parser, "uescape"))
	{
		if (dt_syntax_peek(parser, 0)->kind != DT_TOKEN_STRING)
			dt_syntax_error(parser, "a string");
		end = dt_syntax_peek(parser, 0)->end;
		parser->next++;
	}
	raw = castNode(RawStmt, dt_syntax_fragment(parser, token->start, end, RAW_PARSE_PLPGSQL_EXPR));
	value = linitial_node(ResTarget, castNode(SelectStmt, raw->stmt)->targetList)->val;
	if (is_name)
		return strVal(linitial(castNode(ColumnRef, value)->fields));
	return strVal(&castNode(A_Const, value)->val);
}

/* SQL in the value of an option */

static void
describe_value(void *description)
{
	/* The position is not one in the statement. */
	errposition(0);
	errcontext("%s", (char *) description);
}

DtParser *
dt_syntax_begin_value(const char *text, DtDialect dialect, char *description)
{
	ErrorContextCallback *context = palloc(sizeof(ErrorContextCallback));
	DtStatement *statement = palloc(sizeof(DtStatement));
	DtParser *parser = palloc(sizeof(DtParser));

	*context = (ErrorContextCallback){error_context_stack, describe_value, description};
	error_context_stack = context;
	(void) dt_lexer_next(dt_lexer_open(text, 0, dialect), statement);
	dt_lexer_refuse_lookalikes(statement);
	*parser = (DtParser){.statement = statement, .command = dt_command_make(text)};
	return parser;
}

void
dt_syntax_end_value(const DtParser *parser)
{
	if (parser->command->source[dt_syntax_location(parser)] != '\0')
		dt_syntax_error(parser, "the end of the value");
	Assert(error_context_stack->callback == describe_value);
	error_context_stack = error_context_stack->previous;
}

/* Names and values */

bool
dt_syntax_at_name(const DtParser *parser)
{
	DtTokenKind kind = dt_syntax_peek(parser, 0)->kind;

	return kind == DT_TOKEN_QUOTED_NAME || (kind == DT_TOKEN_WORD && !dt_syntax_at(parser, "as"));
}

char *
dt_syntax_name(DtParser *parser)
{
	if (!dt_syntax_at_name(parser))
		dt_syntax_error(parser, "a name");
	return dt_syntax_token_value(parser);
}

List *
dt_syntax_column_names(DtParser *parser)
{
	List *names = NIL;

	dt_syntax_expect(parser, "(");
	do
		names = lappend(names, makeString(dt_syntax_name(parser)));
	while (dt_syntax_take(parser, ","));
	dt_syntax_expect(parser, ")");
	return names;
}

char *
dt_syntax_string(DtParser *parser)
{
	if (dt_syntax_peek(parser, 0)->kind != DT_TOKEN_STRING)
		dt_syntax_error(parser, "a string in single quotes");
	return dt_syntax_token_value(parser);
}

static bool
at_name_in_string(const DtParser *parser)
{
	return dt_syntax_is_snowflake(parser) && dt_syntax_at(parser, "identifier (");
}

static void
point_at_next(void *arg)
{
	DtParser *parser = arg;

	dt_lexer_errposition(parser->command->source, dt_syntax_location(parser));
}

/* IDENTIFIER('name'), or any other two tokens before the string */
static List *
name_in_string(DtParser *parser, int max_parts)
{
	ErrorContextCallback context = {error_context_stack, point_at_next, parser};
	const char *text = dt_syntax_peek(parser, 2)->value;
	DtStatement statement;
	DtParser inner = {.statement = &statement, .command = dt_command_make(text)};
	List *parts;

	if (dt_syntax_peek(parser, 2)->kind != DT_TOKEN_STRING)
		dt_command_refuse(parser->command,
						  dt_syntax_peek(parser, 2)->start,
						  "IDENTIFIER of a variable",
						  "Write the name.");
	check_stack_depth();
	error_context_stack = &context;
	(void) dt_lexer_next(dt_lexer_open(text, 0, DT_DIALECT_SNOWFLAKE), &statement);
	parts = dt_syntax_qualified_name(&inner, max_parts);
	if (text[dt_syntax_location(&inner)] != '\0')
		dt_syntax_error(&inner, "the end of the name");
	error_context_stack = context.previous;
	parser->next += 3;
	dt_syntax_expect(parser, ")");
	return parts;
}

List *
dt_syntax_qualified_name(DtParser *parser, int max_parts)
{
	int start = dt_syntax_location(parser);
	List *parts = NIL;

	if (at_name_in_string(parser))
		return name_in_string(parser, max_parts);
	do
	{
		/* In Snowflake, database..table is in the schema "public". */
		bool is_left_out = dt_syntax_is_snowflake(parser) && list_length(parts) == 1 &&
						   dt_syntax_at(parser, ".");

		parts = lappend(parts, makeString(is_left_out ? "public" : dt_syntax_name(parser)));
	} while (dt_syntax_take(parser, "."));

	if (list_length(parts) > max_parts)
		ereport(ERROR,
				errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("improper qualified name (too many dotted names): %s",
					   NameListToString(parts)),
				dt_lexer_errposition(parser->command->source, start));
	return parts;
}

void
dt_syntax_check_database(const DtParser *parser, const char *database, int start)
{
	if (strcmp(database, get_database_name(MyDatabaseId)) != 0)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot reach dynamic tables in database \"%s\"", database),
				errdetail("A session sees only the database that it is connected to."),
				dt_lexer_errposition(parser->command->source, start));
}

/* "other_database" is that of a name in Snowflake's dialect, unless it is the current one. */
static void
report_missing(const DtParser *parser, const char *schema, const char *table,
			   const char *other_database, int start)
{
	ereport(
		ERROR,
		errcode(table != NULL ? ERRCODE_UNDEFINED_TABLE : ERRCODE_UNDEFINED_SCHEMA),
		table != NULL ? errmsg("relation \"%s.%s\" does not exist", schema, table) :
						errmsg("schema \"%s\" does not exist", schema),
		other_database != NULL ?
			errdetail(
				"\"%s\" is not the current database, so database.schema.table means database_schema.table.",
				other_database) :
			0,
		dt_lexer_errposition(parser->command->source, start));
}

char *
dt_syntax_schema_name(DtParser *parser)
{
	int start = dt_syntax_location(parser);
	List *parts = dt_syntax_qualified_name(parser, 2);
	char *schema = strVal(llast(parts));
	char *other_database = NULL;

	if (dt_syntax_is_snowflake(parser))
		schema = dt_sf_schema_name(parts, &other_database);
	else if (list_length(parts) == 2)
		dt_syntax_check_database(parser, strVal(linitial(parts)), start);
	if (!OidIsValid(get_namespace_oid(schema, true)))
		report_missing(parser, schema, NULL, other_database, start);
	return schema;
}

static RangeVar *
table_name(DtParser *parser, List *(*parse)(DtParser *, int), char **other_database)
{
	int start = dt_syntax_location(parser);
	List *parts = parse(parser, 3);
	RangeVar *name = makeRangeVarFromNameList(parts);

	*other_database = NULL;
	if (dt_syntax_is_snowflake(parser))
		return dt_sf_table_name(dt_sf_schema_name(list_delete_last(parts), other_database),
								name->relname,
								start);
	if (name->catalogname != NULL)
		dt_syntax_check_database(parser, name->catalogname, start);
	name->location = start;
	return name;
}

RangeVar *
dt_syntax_table_name(DtParser *parser)
{
	char *other_database;
	RangeVar *name = table_name(parser, dt_syntax_qualified_name, &other_database);

	if (other_database != NULL && !parser->command->missing_ok &&
		!OidIsValid(RangeVarGetRelid(name, NoLock, true)))
		report_missing(parser, name->schemaname, name->relname, other_database, name->location);
	return name;
}

RangeVar *
dt_syntax_new_table_name(DtParser *parser)
{
	char *other_database;
	RangeVar *name = table_name(parser, dt_syntax_qualified_name, &other_database);

	if (other_database != NULL && !OidIsValid(get_namespace_oid(name->schemaname, true)))
		report_missing(parser, name->schemaname, NULL, other_database, name->location);
	return name;
}

RangeVar *
dt_syntax_table_argument(DtParser *parser)
{
	char *other_database;

	return table_name(parser, name_in_string, &other_database);
}

void
dt_syntax_table_names(DtParser *parser)
{
	DtCommand *command = parser->command;

	command->missing_ok = dt_syntax_take(parser, "if exists");
	do
		command->names = lappend(command->names, dt_syntax_table_name(parser));
	while (dt_syntax_take(parser, ","));
}

/* IDENTIFIER(...) for a warehouse.  That need not exist, so a variable can stand for itself. */
static char *
identifier_value(DtParser *parser)
{
	char *name;

	if (dt_syntax_peek(parser, 2)->kind == DT_TOKEN_STRING)
		return strVal(linitial(name_in_string(parser, 1)));
	parser->next += 2;
	name = dt_syntax_name(parser);
	dt_syntax_expect(parser, ")");
	return name;
}

char *
dt_syntax_value(DtParser *parser)
{
	const char *sign = dt_syntax_take(parser, "-") ? "-" : "";
	DtTokenKind kind = dt_syntax_peek(parser, 0)->kind;

	if (kind == DT_TOKEN_INTEGER || kind == DT_TOKEN_NUMBER)
		return psprintf("%s%s", sign, dt_syntax_token_value(parser));
	if (sign[0] != '\0')
		dt_syntax_error(parser, "a number");
	if (at_name_in_string(parser))
		return identifier_value(parser);
	if (kind != DT_TOKEN_STRING && !dt_syntax_at_name(parser))
		dt_syntax_error(parser, "a value");
	return dt_syntax_token_value(parser);
}

void
dt_syntax_expect_dynamic_table(DtParser *parser)
{
	dt_syntax_expect(parser, "dynamic");
	parser->command->is_iceberg = dt_syntax_take(parser, "iceberg");
	dt_syntax_expect(parser, "table");
}
