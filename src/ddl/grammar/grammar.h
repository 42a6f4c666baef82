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

/* These start at the first word. */
extern void dt_parse_warehouse(DtParser *parser);
extern void dt_parse_stream(DtParser *parser);

/* What follows the kind of object, in DROP and in SHOW. */
extern void dt_parse_dropped(DtParser *parser);
extern void dt_parse_show_filters(DtParser *parser);

/* name CHECK (predicate) [ON VIOLATION {WARN | DROP ROW | FAIL}] */
extern void dt_parse_expectation(DtParser *parser);

/* clauses.c.  Those that return a bool say whether their clause came next. */
extern void dt_parse_begin_create(DtParser *parser);
extern void dt_parse_if_not_exists(DtParser *parser);
extern TypeName *dt_parse_type(DtParser *parser, bool (*at_end)(const DtParser *));
extern TypeName *dt_parse_snowflake_type(const DtParser *parser, int start);
extern bool dt_parse_tags(DtParser *parser);
extern bool dt_parse_cluster_by(DtParser *parser);
extern bool dt_parse_region(DtParser *parser);
extern bool dt_parse_backfill(DtParser *parser);
extern bool dt_parse_copy(DtParser *parser);
extern void dt_parse_option(DtParser *parser, const char *expected);
extern void dt_parse_options(DtParser *parser);
extern char *dt_parse_value(DtParser *parser);

/* partition.c */
extern bool dt_parse_partition_by(DtParser *parser);

/* watermark.c */
extern bool dt_parse_watermark(DtParser *parser);

/* grant.c: the parts that grants on other kinds of object have too. */
extern void dt_parse_granted_relations(DtParser *parser);
extern int dt_parse_grantees(DtParser *parser);
extern GrantStmt *dt_parse_begin_grant(DtParser *parser, bool is_grant, ObjectType type);

#endif
