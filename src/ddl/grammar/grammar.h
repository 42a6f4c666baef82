/*
 * grammar.h
 *		The parts of the grammar.  Each statement's routine starts after its first word.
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

/* The start of GRANT or REVOKE, up to the privileges.  Gives the command its GrantStmt. */
extern GrantStmt *dt_parse_begin_grant(DtParser *parser, bool is_grant, ObjectType type);

/* The end of GRANT or REVOKE, from TO or FROM on.  Returns where a grant option would stand. */
extern int dt_parse_grantees(DtParser *parser);

/* [IF NOT EXISTS], after OR REPLACE or OR ALTER was noted in the command */
extern void dt_parse_if_not_exists(DtParser *parser);

/* name = value */
extern void dt_parse_option(DtParser *parser, const char *expected);

/* [WITH] TAG (name = 'value', ...) */
extern bool dt_parse_take_tags(DtParser *parser);

/* CLUSTER BY [LINEAR] (expression, ...) */
extern bool dt_parse_take_cluster_by(DtParser *parser);

/* {IMMUTABLE | FROZEN} WHERE (predicate) */
extern bool dt_parse_take_region(DtParser *parser);

/* BACKFILL FROM table */
extern bool dt_parse_take_backfill(DtParser *parser);

/* name CHECK (predicate) [ON VIOLATION {WARN | DROP ROW | FAIL}] */
extern void dt_parse_expectation(DtParser *parser);

/* COPY {GRANTS | TAGS | = (...)}: only for a clone is there anything to copy. */
extern bool dt_parse_take_copy(DtParser *parser);

#endif
