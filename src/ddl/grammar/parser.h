/*
 * parser.h
 *		The grammar of the dynamic table statements.
 */
#ifndef DT_GRAMMAR_PARSER_H
#define DT_GRAMMAR_PARSER_H

#include "catalog/partitions.h"
#include "ddl/grammar/command.h"

/* Parses a statement that dt_classify_statement() claimed, and analyzes its query. */
extern DtCommand *dt_parser_parse(const DtStatement *statement);

/* Adds the expectations in a text such as "name CHECK (predicate) ON VIOLATION FAIL, ...". */
extern void dt_parser_add_expectations(DtCommand *command, const char *text);

/* An error context callback, for when "source" is a function's argument. */
extern void dt_parser_argument_callback(void *source);

typedef struct DtWatermarkItem
{
	List *names; /* Strings: the column's, after any that qualify it */
	char *delay; /* or NULL */
} DtWatermarkItem;

/* The DtWatermarkItems in the value of that option. */
extern List *dt_parser_watermark(const char *text, DtDialect dialect);

/* The value of the option PARTITION_BY. */
extern DtPartitioning dt_parser_partitioning(const char *text, DtDialect dialect);

#endif
