/*
 * parser.h
 *		The grammar of the dynamic table statements.
 */
#ifndef DT_GRAMMAR_PARSER_H
#define DT_GRAMMAR_PARSER_H

#include "ddl/grammar/command.h"
#include "ddl/grammar/lexer.h"

/* Parses a statement that dt_lexer_classify() claimed, and analyzes its query. */
extern DtCommand *dt_parser_parse(const DtStatement *statement);

/* An error context callback, for when "source" is a function's argument and not the client's text.
 */
extern void dt_parser_argument_callback(void *source);

/* The rest is what the WITH options of CREATE TABLE and ALTER TABLE share with the grammar. */

/* Adds an option under its canonical name.  A NULL value unsets it. */
extern void dt_parser_add_option(DtCommand *command, const char *name, const char *value,
								 int location);

/* Adds the expectations in a text such as "name CHECK (predicate) ON VIOLATION FAIL, ...". */
extern void dt_parser_add_expectations(DtCommand *command, const char *text);

/* Gives the command its analyzed query, typed as the tokens from "first" to "last". */
extern void dt_parser_set_query(DtCommand *command, Query *query, const DtStatement *statement,
								int first, int last);

/* For ereport(): points the cursor at a byte offset in the source. */
extern int dt_parser_errposition(const char *source, int location);

#endif
