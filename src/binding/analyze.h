/*
 * analyze.h
 *		Bind a definition's text by name.
 */
#ifndef DT_BINDING_ANALYZE_H
#define DT_BINDING_ANALYZE_H

#include "nodes/parsenodes.h"

#include "catalog/definition.h"
#include "snowflake/snowflake.h"

/*
 * Binds only to objects that the definition trusts.  Call it as the owner.  It locks
 * the sources, and raises an error if no reading of the text binds.  Says whether the
 * printed text did, to columns of the types that it was printed for.
 */
extern Query *dt_analyze_definition(const DtDefinition *definition, bool *as_printed);

/* A digest of the names and types of the columns that a query reads.  Takes no lock. */
extern char *dt_analyze_column_types(Query *query, DtDialect dialect);

/* Makes the definition's digest match no query: it does not cover composite types' attributes. */
extern void dt_analyze_note_retyped(DtDefinition *definition);

/* Parses a query in Snowflake's dialect, for the columns that were declared for the table. */
extern DtSnowflakeQuery *dt_analyze_parse_snowflake(const DtDefinition *definition,
													const char *text);

#endif
