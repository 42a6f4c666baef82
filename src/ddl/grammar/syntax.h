/*
 * syntax.h
 *		Tokens, names, values and errors: what every part of the grammar is built from.
 *
 * A phrase is lower-case words and symbols, separated by spaces.
 */
#ifndef DT_GRAMMAR_SYNTAX_H
#define DT_GRAMMAR_SYNTAX_H

#include "parser/parser.h"

#include "ddl/grammar/command.h"

typedef struct DtParser
{
	const DtStatement *statement;
	int next; /* index of the first token not yet consumed */
	DtCommand *command;
} DtParser;

/* Was the statement cut by Snowflake's rules? */
#define dt_syntax_is_snowflake(parser) ((parser)->statement->dialect == DT_DIALECT_SNOWFLAKE)

/* These look at the next tokens, and consume none. */
extern const DtToken *dt_syntax_peek(const DtParser *parser, int ahead);
extern int dt_syntax_location(const DtParser *parser);
extern bool dt_syntax_at(const DtParser *parser, const char *phrase);
extern bool dt_syntax_at_any(const DtParser *parser, const char *const *phrases);
extern bool dt_syntax_at_end(const DtParser *parser);
extern bool dt_syntax_at_name(const DtParser *parser);

/* Consumes the phrase if it comes next. */
extern bool dt_syntax_take(DtParser *parser, const char *phrase);

/* Consumes one word or symbol. */
extern void dt_syntax_expect(DtParser *parser, const char *word);

extern void dt_syntax_expect_dynamic_table(DtParser *parser);

/* Consumes a group in parentheses, and returns the text inside. */
extern char *dt_syntax_parenthesized(DtParser *parser);

/* Consumes a name, string or number. */
extern char *dt_syntax_token_value(DtParser *parser);

/* Each consumes what it is named for, or raises a syntax error. */
extern char *dt_syntax_name(DtParser *parser);
extern char *dt_syntax_string(DtParser *parser);
extern char *dt_syntax_value(DtParser *parser);
extern char *dt_syntax_schema_name(DtParser *parser);
extern RangeVar *dt_syntax_table_name(DtParser *parser);

/* Likewise for one that a table is to get. */
extern RangeVar *dt_syntax_new_table_name(DtParser *parser);

/* label => 'name' ) */
extern RangeVar *dt_syntax_table_argument(DtParser *parser);

/* [IF EXISTS] name, ..., into the command. */
extern void dt_syntax_table_names(DtParser *parser);

/* (name, ...), as a list of Strings */
extern List *dt_syntax_column_names(DtParser *parser);

/* name [. name ...], as a list of Strings */
extern List *dt_syntax_qualified_name(DtParser *parser, int max_parts);

/* PostgreSQL's parse tree for a range of bytes.  Its locations point into the whole source. */
extern Node *dt_syntax_fragment(const DtParser *parser, int start, int end, RawParseMode mode);

/*
 * A parser, with a command of its own, for SQL in the value of an option.  Errors have
 * "description" as their context until the end, which checks that nothing is left.
 */
extern DtParser *dt_syntax_begin_value(const char *text, DtDialect dialect, char *description);
extern void dt_syntax_end_value(const DtParser *parser);

/* Reports that the next token is not what the grammar allows. */
extern void dt_syntax_error(const DtParser *parser, const char *expected);
extern void dt_syntax_error_with_hint(const DtParser *parser, const char *expected,
									  const char *hint);

/* Raises an error if the next words are one of the clauses that are refused by name. */
extern void dt_syntax_refuse_unsupported(const DtParser *parser);

/* Raises an error unless it is the current one. */
extern void dt_syntax_check_database(const DtParser *parser, const char *database, int start);

#endif
