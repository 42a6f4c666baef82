/*
 * parser.c
 *		The grammar of the dynamic table statements.
 *
 * A recursive-descent parser.  Queries and type names are PostgreSQL's, and go
 * to its parser.  No word but AS is reserved, since scripts written for
 * Snowflake do not know PostgreSQL's keywords.  Option values are not checked
 * here.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/dbcommands.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/analyze.h"
#include "parser/parse_param.h"
#include "parser/parser.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "ddl/parser.h"

typedef struct Parser
{
	const DtStatement *statement;
	int next; /* index of the first token not yet consumed */
	DtCommand *command;
} Parser;

/* Snowflake's clauses that are refused by name, and not as bad syntax. */
typedef struct Unsupported
{
	const char *phrase;
	const char *name;
	const char *hint;
} Unsupported;

#define POLICY_HINT "Protect the data with column privileges (GRANT) and row-level security."

static const Unsupported unsupported_clauses[] = {
	{"or alter", "OR ALTER", "Use OR REPLACE, which also keeps grants and consumers."},
	{"undrop", "UNDROP"},
	{"clone", "CLONE"},
	{"swap with", "SWAP WITH"},
	{"frozen", "FROZEN WHERE"},
	{"immutable", "IMMUTABLE WHERE"},
	{"backfill from", "BACKFILL FROM"},
	{"expectation", "EXPECTATION"},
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
	{"masking policy", "MASKING POLICY", POLICY_HINT},
	{"projection policy", "PROJECTION POLICY", POLICY_HINT},
	{"aggregation policy", "AGGREGATION POLICY", POLICY_HINT},
	{"row access policy", "ROW ACCESS POLICY", POLICY_HINT},
	{"all row access policies", "ROW ACCESS POLICY", POLICY_HINT},
};

/* Errors */

int
dt_parser_errposition(const char *source, int location)
{
	if (location < 0)
		return 0;
	return errposition(pg_mbstrlen_with_len(source, location) + 1);
}

static void
refuse(const DtCommand *command, int location, const char *name, const char *hint)
{
	ereport(ERROR,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("%s is not supported for dynamic tables", name),
			hint ? errhint("%s", hint) : 0,
			dt_parser_errposition(command->source, location));
}

static const DtToken *
peek(const Parser *parser, int ahead)
{
	return dt_lexer_token(parser->statement, parser->next + ahead);
}

static int
location(const Parser *parser)
{
	return peek(parser, 0)->start;
}

static bool
looking_at(const Parser *parser, const char *phrase)
{
	return dt_lexer_match(parser->statement, parser->next, phrase) > 0;
}

static void
refuse_unsupported_clause(const Parser *parser)
{
	int ahead = looking_at(parser, "with") || looking_at(parser, "add") ||
				looking_at(parser, "drop");

	for (int i = 0; i < lengthof(unsupported_clauses); i++)
	{
		const Unsupported *clause = &unsupported_clauses[i];

		if (dt_lexer_match(parser->statement, parser->next + ahead, clause->phrase))
			refuse(parser->command, peek(parser, ahead)->start, clause->name, clause->hint);
	}
}

/* Reports that the next token is not what the grammar allows. */
static void
syntax_error(const Parser *parser, const char *expected)
{
	const DtToken *token = peek(parser, 0);
	int length = token->end - token->start;

	refuse_unsupported_clause(parser);
	ereport(ERROR,
			errcode(ERRCODE_SYNTAX_ERROR),
			length == 0 ? errmsg("syntax error at end of input") :
						  errmsg("syntax error at or near \"%.*s\"",
								 length,
								 parser->command->source + token->start),
			errdetail("Expected %s.", expected),
			dt_parser_errposition(parser->command->source, token->start));
}

/* Tokens */

static bool
at_end(const Parser *parser)
{
	return peek(parser, 0)->kind == DT_TOKEN_END;
}

static bool
take(Parser *parser, const char *phrase)
{
	int count = dt_lexer_match(parser->statement, parser->next, phrase);

	parser->next += count;
	return count > 0;
}

/* Consumes one word or symbol. */
static void
expect(Parser *parser, const char *word)
{
	char *shown;

	if (take(parser, word))
		return;
	shown = pstrdup(word);
	for (char *c = shown; *c != '\0'; c++)
		*c = (char) pg_ascii_toupper(*c);
	syntax_error(parser, shown[1] == '\0' ? psprintf("\"%s\"", shown) : shown);
}

/* Consumes a group in parentheses, and returns the text inside. */
static char *
parse_parenthesized(Parser *parser)
{
	int start;
	int end;

	expect(parser, "(");
	if (looking_at(parser, ")"))
		syntax_error(parser, "a list");
	start = end = location(parser);
	for (int depth = 0; depth > 0 || !looking_at(parser, ")"); parser->next++)
	{
		if (at_end(parser))
			syntax_error(parser, "\")\"");
		depth += looking_at(parser, "(") - looking_at(parser, ")");
		end = peek(parser, 0)->end;
	}
	expect(parser, ")");
	return pnstrdup(parser->command->source + start, end - start);
}

/* PostgreSQL's grammar */

static void
shift_error_position(void *shift)
{
	if (geterrposition() > 0)
		errposition(geterrposition() + *(int *) shift);
}

/*
 * Runs PostgreSQL's parser over part of the source.  Blanks stand in for what
 * comes before, so that locations in the tree point into the source.
 */
static Node *
parse_fragment(const Parser *parser, int start, int end, RawParseMode mode)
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

/* Consumes a name, string or number. */
static char *
parse_token_value(Parser *parser)
{
	const DtToken *token = peek(parser, 0);
	int end = token->end;
	bool is_name = token->kind == DT_TOKEN_WORD || token->kind == DT_TOKEN_QUOTED_NAME;
	RawStmt *raw;
	Node *value;

	parser->next++;
	if (token->value != NULL && !(is_name && end - token->start >= NAMEDATALEN))
		return pstrdup(token->value);

	/* Leave it to PostgreSQL to decode Unicode escapes and to report truncation. */
	if (token->value == NULL && take(parser, "uescape"))
	{
		if (peek(parser, 0)->kind != DT_TOKEN_STRING)
			syntax_error(parser, "a string");
		end = peek(parser, 0)->end;
		parser->next++;
	}
	raw = castNode(RawStmt, parse_fragment(parser, token->start, end, RAW_PARSE_PLPGSQL_EXPR));
	value = linitial_node(ResTarget, castNode(SelectStmt, raw->stmt)->targetList)->val;
	if (is_name)
		return strVal(linitial(castNode(ColumnRef, value)->fields));
	return strVal(&castNode(A_Const, value)->val);
}

/* Names and values */

static bool
at_name(const Parser *parser)
{
	DtTokenKind kind = peek(parser, 0)->kind;

	return kind == DT_TOKEN_QUOTED_NAME || (kind == DT_TOKEN_WORD && !looking_at(parser, "as"));
}

static char *
parse_name(Parser *parser)
{
	if (!at_name(parser))
		syntax_error(parser, "a name");
	return parse_token_value(parser);
}

static char *
parse_string(Parser *parser)
{
	if (peek(parser, 0)->kind != DT_TOKEN_STRING)
		syntax_error(parser, "a string in single quotes");
	return parse_token_value(parser);
}

/* name [. name ...], as a list of Strings */
static List *
parse_qualified_name(Parser *parser, int max_parts)
{
	int start = location(parser);
	List *parts = NIL;

	do
		parts = lappend(parts, makeString(parse_name(parser)));
	while (take(parser, "."));

	if (list_length(parts) > max_parts)
		ereport(ERROR,
				errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("improper qualified name (too many dotted names): %s",
					   NameListToString(parts)),
				dt_parser_errposition(parser->command->source, start));
	return parts;
}

static void
check_database(const Parser *parser, const char *database, int start)
{
	if (strcmp(database, get_database_name(MyDatabaseId)) != 0)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot reach dynamic tables in database \"%s\"", database),
				errdetail("A session sees only the database that it is connected to."),
				dt_parser_errposition(parser->command->source, start));
}

static RangeVar *
parse_table_name(Parser *parser)
{
	int start = location(parser);
	RangeVar *name = makeRangeVarFromNameList(parse_qualified_name(parser, 3));

	if (name->catalogname != NULL)
		check_database(parser, name->catalogname, start);
	name->location = start;
	return name;
}

static void
parse_table_names(Parser *parser)
{
	DtCommand *command = parser->command;

	command->missing_ok = take(parser, "if exists");
	do
		command->names = lappend(command->names, parse_table_name(parser));
	while (take(parser, ","));
}

static char *
parse_value(Parser *parser)
{
	const char *sign = take(parser, "-") ? "-" : "";
	DtTokenKind kind = peek(parser, 0)->kind;

	if (kind == DT_TOKEN_INTEGER || kind == DT_TOKEN_NUMBER)
		return psprintf("%s%s", sign, parse_token_value(parser));
	if (sign[0] != '\0')
		syntax_error(parser, "a number");
	if (kind != DT_TOKEN_STRING && !at_name(parser))
		syntax_error(parser, "a value");
	return parse_token_value(parser);
}

/* Options */

void
dt_parser_add_option(DtCommand *command, const char *name, const char *value, int location)
{
	Node *argument = value ? (Node *) makeString(pstrdup(value)) : NULL;

	if (strcmp(name, "lag") == 0)
		name = "target_lag";
	command->options = lappend(command->options, makeDefElem(pstrdup(name), argument, location));
}

/* [WITH] TAG (name = 'value', ...) */
static bool
take_tags(Parser *parser)
{
	int start;

	if (looking_at(parser, "with tag"))
		expect(parser, "with");
	else if (!looking_at(parser, "tag ("))
		return false;
	start = location(parser);
	expect(parser, "tag");
	dt_parser_add_option(parser->command, "tag", parse_parenthesized(parser), start);
	return true;
}

/* CLUSTER BY [LINEAR] (expression, ...) */
static bool
take_cluster_by(Parser *parser)
{
	int start = location(parser);

	if (!take(parser, "cluster"))
		return false;
	expect(parser, "by");
	take(parser, "linear");
	dt_parser_add_option(parser->command, "cluster_by", parse_parenthesized(parser), start);
	return true;
}

/* COPY {GRANTS | TAGS | = (...)}: OR REPLACE keeps the table, and so all of these. */
static bool
take_copy(Parser *parser)
{
	if (!take(parser, "copy"))
		return false;
	if (take(parser, "="))
		parse_parenthesized(parser);
	else if (!take(parser, "grants") && !take(parser, "tags"))
		syntax_error(parser, "GRANTS or TAGS");
	return true;
}

/* name = value */
static void
parse_option(Parser *parser, const char *expected)
{
	const DtToken *name = peek(parser, 0);
	bool has_equals = dt_lexer_match(parser->statement, parser->next + 1, "=");
	bool is_lag = looking_at(parser, "target_lag") || looking_at(parser, "lag");

	/* Blame the word itself unless it looks like the start of an option. */
	if (name->kind != DT_TOKEN_WORD || !(has_equals || peek(parser, 1)->kind == DT_TOKEN_STRING))
		syntax_error(parser, expected);
	parser->next++;
	if (has_equals || strcmp(name->value, "comment") != 0)
		expect(parser, "=");
	if (is_lag && peek(parser, 0)->kind == DT_TOKEN_INTEGER)
		syntax_error(parser, "an interval in single quotes, such as '1 minute', or DOWNSTREAM");
	dt_parser_add_option(parser->command, name->value, parse_value(parser), name->start);
}

/* CREATE */

static bool
at_end_of_type(const Parser *parser)
{
	static const char *const followers[] =
		{",", ")", "not", "null", "comment", "collate", "masking", "projection", "tag (", "as"};

	for (int i = 0; i < lengthof(followers); i++)
	{
		if (looking_at(parser, followers[i]))
			return true;
	}
	return at_end(parser) || (looking_at(parser, "with") && !looking_at(parser, "with time"));
}

/* NULL if the column has no type. */
static TypeName *
parse_type(Parser *parser)
{
	int start = location(parser);

	if (at_end_of_type(parser))
		return NULL;
	if (looking_at(parser, "setof"))
		syntax_error(parser, "a type");
	while (!at_end_of_type(parser))
	{
		if (looking_at(parser, "("))
			parse_parenthesized(parser);
		else
			parser->next++;
	}
	return castNode(TypeName,
					parse_fragment(parser, start, peek(parser, -1)->end, RAW_PARSE_TYPE_NAME));
}

/* name [type] [[NOT] NULL] [COMMENT 'text'] [[WITH] TAG (...)] */
static DtColumn *
parse_column(Parser *parser)
{
	DtColumn *column = palloc0(sizeof(DtColumn));

	column->location = location(parser);
	column->name = parse_name(parser);
	column->type = parse_type(parser);
	for (;;)
	{
		if (take(parser, "not"))
		{
			expect(parser, "null");
			column->not_null = true;
		}
		else if (column->comment == NULL && take(parser, "comment"))
			column->comment = parse_string(parser);
		else if (!take(parser, "null") && !take_tags(parser))
			return column;
	}
}

static void
parse_columns(Parser *parser)
{
	DtCommand *command = parser->command;

	do
		command->columns = lappend(command->columns, parse_column(parser));
	while (take(parser, ","));
	if (!take(parser, ")"))
		syntax_error(parser, "\",\" or \")\"");
}

void
dt_parser_set_query(DtCommand *command, Query *query, const DtStatement *statement, int first,
					int last)
{
	int query_location = dt_lexer_token(statement, first)->start;
	int start = dt_lexer_token(statement, first - 1)->end;

	if (query->hasModifyingCTE)
		refuse(command, query_location, "a data-modifying statement in WITH", NULL);
	if (query_contains_extern_params(query))
		refuse(command,
			   query_location,
			   "a query with parameters",
			   "Write the values into the query, for example with format().");

	/* Keep comments before the query.  One after it could swallow what a caller appends. */
	while (scanner_isspace(command->source[start]))
		start++;
	command->query = query;
	command->query_text = pnstrdup(command->source + start,
								   dt_lexer_token(statement, last)->end - start);
}

static void
parse_query(Parser *parser)
{
	DtCommand *command = parser->command;
	const DtStatement *statement = parser->statement;
	int start = location(parser);
	int first = parser->next;
	RawStmt *raw;
	SelectStmt *leftmost;

	if (at_end(parser))
		syntax_error(parser, "a query");
	raw = castNode(RawStmt,
				   parse_fragment(parser, start, statement->terminator.end, RAW_PARSE_DEFAULT));
	if (!IsA(raw->stmt, SelectStmt))
		syntax_error(parser, "a SELECT, VALUES or TABLE query");

	for (leftmost = (SelectStmt *) raw->stmt; leftmost->op != SETOP_NONE; leftmost = leftmost->larg)
		;
	if (leftmost->intoClause != NULL)
		refuse(command, leftmost->intoClause->rel->location, "SELECT INTO", NULL);

	raw->stmt_location = start;
	raw->stmt_len = statement->terminator.start - start;
	parser->next = list_length(statement->tokens);
	dt_parser_set_query(command,
						parse_analyze_fixedparams(raw, command->source, NULL, 0, NULL),
						statement,
						first,
						parser->next - 1);
}

static void
expect_dynamic_table(Parser *parser)
{
	expect(parser, "dynamic");
	expect(parser, "table");
}

static void
parse_create(Parser *parser)
{
	DtCommand *command = parser->command;
	int start;

	command->kind = DT_COMMAND_CREATE;
	command->or_replace = take(parser, "or replace");

	start = location(parser);
	if (take(parser, "transient"))
		dt_parser_add_option(command, "transient", "true", start);
	else if (take(parser, "temp") || take(parser, "temporary"))
		refuse(command, start, "TEMPORARY", NULL);
	else if (take(parser, "unlogged"))
		refuse(command, start, "UNLOGGED", NULL);
	expect_dynamic_table(parser);

	start = location(parser);
	command->if_not_exists = take(parser, "if not");
	if (command->if_not_exists)
		expect(parser, "exists");
	if (command->if_not_exists && command->or_replace)
		ereport(ERROR,
				errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("cannot use both OR REPLACE and IF NOT EXISTS"),
				dt_parser_errposition(command->source, start));

	command->names = list_make1(parse_table_name(parser));

	/* COPY GRANTS may stand even before the columns. */
	while (take_copy(parser))
		;
	if (take(parser, "("))
		parse_columns(parser);

	while (!take(parser, "as"))
	{
		if (!take_copy(parser) && !take_cluster_by(parser) && !take_tags(parser))
			parse_option(parser, "an option (name = value) or AS");
		take(parser, ",");
	}
	parse_query(parser);
}

/* ALTER */

/* TAG name [= 'value'] [, ...], to the end of the statement */
static void
parse_tag_list(Parser *parser, bool with_values)
{
	int start = location(parser);
	char *value = NULL;

	expect(parser, "tag");
	do
	{
		parse_qualified_name(parser, 3);
		if (with_values)
		{
			expect(parser, "=");
			value = parse_value(parser);
		}
	} while (take(parser, ","));
	dt_parser_add_option(parser->command, "tag", value, start);
}

static void
parse_set(Parser *parser)
{
	do
	{
		if (looking_at(parser, "tag"))
			parse_tag_list(parser, true);
		else if (!take_cluster_by(parser))
			parse_option(parser, "an option (name = value)");
		take(parser, ",");
	} while (!at_end(parser));
}

static void
parse_unset(Parser *parser)
{
	do
	{
		const DtToken *name = peek(parser, 0);

		refuse_unsupported_clause(parser);
		if (name->kind != DT_TOKEN_WORD)
			syntax_error(parser, "the name of an option");
		if (looking_at(parser, "tag"))
			parse_tag_list(parser, false);
		else
			dt_parser_add_option(parser->command, parse_token_value(parser), NULL, name->start);
		take(parser, ",");
	} while (!at_end(parser));
}

/* [MODE FULL] [COPY SESSION].  A manual refresh always runs in the caller's session. */
static void
parse_refresh(Parser *parser)
{
	parser->command->kind = DT_COMMAND_REFRESH;
	parser->command->force_full = take(parser, "mode");
	if (parser->command->force_full)
		expect(parser, "full");
	if (take(parser, "copy"))
		expect(parser, "session");
}

/* {ALTER | MODIFY} [COLUMN] ...: PostgreSQL has statements of its own for columns. */
static void
refuse_alter_column(Parser *parser)
{
	int start = location(parser);

	for (; !at_end(parser); parser->next++)
	{
		if (looking_at(parser, "masking policy") || looking_at(parser, "projection policy"))
			refuse_unsupported_clause(parser);
	}
	refuse(parser->command, start, "ALTER COLUMN", "Use COMMENT ON COLUMN or ALTER TABLE.");
}

static void
parse_alter(Parser *parser)
{
	DtCommand *command = parser->command;
	int start;

	expect_dynamic_table(parser);
	parse_table_names(parser);

	start = location(parser);
	command->kind = DT_COMMAND_SET;
	if (take(parser, "refresh"))
		parse_refresh(parser);
	else if (list_length(command->names) > 1)
		syntax_error(parser, "REFRESH, the only action that takes several tables");
	else if (take(parser, "suspend"))
		command->kind = DT_COMMAND_SUSPEND;
	else if (take(parser, "resume"))
		command->kind = DT_COMMAND_RESUME;
	else if (looking_at(parser, "owner to") || looking_at(parser, "set schema") ||
			 looking_at(parser, "rename column"))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("ALTER DYNAMIC TABLE cannot make this change"),
				errhint("Use ALTER TABLE."),
				dt_parser_errposition(command->source, start));
	else if (take(parser, "rename"))
	{
		expect(parser, "to");
		command->kind = DT_COMMAND_RENAME;
		command->new_name = parse_table_name(parser);
	}
	else if (take(parser, "set"))
		parse_set(parser);
	else if (take(parser, "unset"))
		parse_unset(parser);
	else if (take(parser, "drop clustering"))
	{
		expect(parser, "key");
		dt_parser_add_option(command, "cluster_by", NULL, start);
	}
	else if (looking_at(parser, "alter") || looking_at(parser, "modify"))
		refuse_alter_column(parser);
	else if (!take_cluster_by(parser))
		syntax_error(
			parser,
			"REFRESH, SUSPEND, RESUME, SET, UNSET, RENAME TO, CLUSTER BY or DROP CLUSTERING KEY");
}

/* DROP, SHOW and DESCRIBE */

static void
parse_drop(Parser *parser)
{
	parser->command->kind = DT_COMMAND_DROP;
	expect_dynamic_table(parser);
	parse_table_names(parser);
	if (take(parser, "cascade"))
		parser->command->behavior = DROP_CASCADE;
	else
		take(parser, "restrict");
}

/* After IN DATABASE and IN SCHEMA the name is optional, so a word may start the next filter. */
static bool
at_scope_name(const Parser *parser)
{
	DtTokenKind following = peek(parser, 1)->kind;

	return at_name(parser) && !looking_at(parser, "starts with") &&
		   !(looking_at(parser, "like") && following == DT_TOKEN_STRING) &&
		   !(looking_at(parser, "limit") && following == DT_TOKEN_INTEGER);
}

static char *
current_schema_name(const Parser *parser)
{
	List *path = fetch_search_path(false);

	if (path == NIL)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_SCHEMA),
				errmsg("no schema has been selected to show"),
				dt_parser_errposition(parser->command->source, peek(parser, -1)->start));
	return get_namespace_name(linitial_oid(path));
}

static char *
parse_schema_name(Parser *parser)
{
	int start = location(parser);
	List *parts = parse_qualified_name(parser, 2);
	char *schema = strVal(llast(parts));

	if (list_length(parts) == 2)
		check_database(parser, strVal(linitial(parts)), start);
	if (!OidIsValid(get_namespace_oid(schema, true)))
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_SCHEMA),
				errmsg("schema \"%s\" does not exist", schema),
				dt_parser_errposition(parser->command->source, start));
	return schema;
}

/* DATABASE [name] | SCHEMA [name] | name */
static void
parse_scope(Parser *parser)
{
	DtShowFilter *filter = &parser->command->filter;

	filter->database = get_database_name(MyDatabaseId);
	if (looking_at(parser, "account"))
		refuse(parser->command,
			   location(parser),
			   "IN ACCOUNT",
			   "Run SHOW DYNAMIC TABLES in each database.");
	else if (take(parser, "database"))
	{
		int start = location(parser);

		if (at_scope_name(parser))
			check_database(parser, parse_name(parser), start);
	}
	else if (take(parser, "schema") && !at_scope_name(parser))
		filter->schema = current_schema_name(parser);
	else
		filter->schema = parse_schema_name(parser);
}

static void
parse_show(Parser *parser)
{
	DtShowFilter *filter = &parser->command->filter;

	parser->command->kind = DT_COMMAND_SHOW;
	expect(parser, "dynamic");
	expect(parser, "tables");
	while (!at_end(parser))
	{
		if (filter->like == NULL && take(parser, "like"))
			filter->like = parse_string(parser);
		else if (filter->database == NULL && take(parser, "in"))
			parse_scope(parser);
		else if (filter->starts_with == NULL && take(parser, "starts"))
		{
			expect(parser, "with");
			filter->starts_with = parse_string(parser);
		}
		else if (filter->limit < 0 && take(parser, "limit"))
		{
			if (peek(parser, 0)->kind != DT_TOKEN_INTEGER)
				syntax_error(parser, "a number of rows");
			filter->limit = pg_strtoint32(parse_token_value(parser));
			if (looking_at(parser, "from"))
				refuse(parser->command,
					   location(parser),
					   "LIMIT ... FROM",
					   "Query the view dynamic_table.tables.");
		}
		else
			syntax_error(parser, "LIKE, IN, STARTS WITH or LIMIT, each at most once");
	}
}

static void
parse_describe(Parser *parser)
{
	parser->command->kind = DT_COMMAND_DESCRIBE;
	expect_dynamic_table(parser);
	parser->command->names = list_make1(parse_table_name(parser));
}

DtCommand *
dt_parser_parse(const DtStatement *statement)
{
	DtCommand *command = palloc0(sizeof(DtCommand));
	Parser parser = {.statement = statement, .command = command};

	command->source = statement->source;
	command->behavior = DROP_RESTRICT;
	command->filter.limit = -1;

	if (take(&parser, "create"))
		parse_create(&parser);
	else if (take(&parser, "alter"))
		parse_alter(&parser);
	else if (take(&parser, "drop"))
		parse_drop(&parser);
	else if (take(&parser, "show"))
		parse_show(&parser);
	else if (take(&parser, "desc") || take(&parser, "describe"))
		parse_describe(&parser);

	if (!at_end(&parser))
		syntax_error(&parser, "the end of the statement");
	return command;
}
