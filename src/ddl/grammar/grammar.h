/*
 * grammar.h
 *		The grammar of each statement.  Its routine starts after its first word.
 */
#ifndef DT_GRAMMAR_GRAMMAR_H
#define DT_GRAMMAR_GRAMMAR_H

#include "ddl/grammar/syntax.h"

extern void dt_parse_create(DtParser *parser);
extern void dt_parse_alter(DtParser *parser);
extern void dt_parse_grant(DtParser *parser, bool is_grant);
extern void dt_parse_show(DtParser *parser);
extern void dt_parse_describe(DtParser *parser);

/* This one starts at the first word. */
extern void dt_parse_warehouse(DtParser *parser);

/* name CHECK (predicate) [ON VIOLATION {WARN | DROP ROW | FAIL}] */
extern void dt_parse_expectation(DtParser *parser);

#endif
