/*
 * lexer.h
 *		Cut SQL text into statements and tokens, with PostgreSQL's own scanner.
 */
#ifndef DT_GRAMMAR_LEXER_H
#define DT_GRAMMAR_LEXER_H

#include "nodes/pg_list.h"

typedef enum DtTokenKind
{
	DT_TOKEN_END,  /* the statement's semicolon, or the end of the text */
	DT_TOKEN_WORD, /* a keyword or an unquoted name */
	DT_TOKEN_QUOTED_NAME,
	DT_TOKEN_STRING,
	DT_TOKEN_INTEGER,
	DT_TOKEN_NUMBER, /* with a fraction, or too large for an int */
	DT_TOKEN_SYMBOL
} DtTokenKind;

typedef struct DtToken
{
	DtTokenKind kind;
	const char *value; /* words in lower case; NULL if it has Unicode escapes to decode */
	int start;		   /* byte offsets into the source */
	int end;
} DtToken;

typedef struct DtStatement
{
	const char *source;
	List *tokens; /* DtTokens, without the terminator */
	DtToken terminator;
} DtStatement;

typedef enum DtStatementClass
{
	DT_STATEMENT_OTHER, /* PostgreSQL's business */
	DT_STATEMENT_DDL,
	DT_STATEMENT_QUERY /* SHOW and DESCRIBE */
} DtStatementClass;

typedef struct DtLexer DtLexer;

extern DtLexer *dt_lexer_open(const char *source, int start);

/*
 * Reads the next statement that is not empty.  Sends no notice.  If the scanner
 * raises an error, "statement" holds the tokens before the bad one.
 */
extern bool dt_lexer_next(DtLexer *lexer, DtStatement *statement);

/* The statement that starts at or after "location"; it has no tokens if there is none. */
extern DtStatement *dt_lexer_statement_at(const char *source, int location);

/* Any index past the last token gives the terminator. */
extern const DtToken *dt_lexer_token(const DtStatement *statement, int index);

/*
 * Compares the tokens from "index" on with a phrase: lower-case words and
 * symbols, separated by spaces.  Returns their number if all match, else 0.
 */
extern int dt_lexer_match(const DtStatement *statement, int index, const char *phrase);

/* Stock PostgreSQL rejects every statement that this claims. */
extern DtStatementClass dt_lexer_classify(const DtStatement *statement);
extern bool dt_lexer_is_on_warehouse(const DtStatement *statement);

/*
 * Finds what may be the words DYNAMIC TABLE or WAREHOUSE, or returns NULL.  Knows
 * nothing of strings and comments, but is fast and never raises.
 */
extern const char *dt_lexer_find_keywords(const char *text);

#endif
