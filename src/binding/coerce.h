/*
 * coerce.h
 *		Match the output of a query to the columns of its table.
 */
#ifndef DT_BINDING_COERCE_H
#define DT_BINDING_COERCE_H

#include "nodes/parsenodes.h"

#include "catalog/definition.h"

/* Converts a value of the query to the type that its column was declared with, or raises. */
extern Node *dt_coerce_value(Node *value, const char *column, Oid type, int32 typmod);

/* Do values get from one type to the other by their text, as between two enum types? */
extern bool dt_coerce_is_via_text(Oid from, Oid to);

/* ColumnDefs with the query's types, for the undeclared columns that have another type. */
extern List *dt_coerce_changed_columns(const DtDefinition *definition, Query *query);

/*
 * The query with casts to the declared types, or "query" itself if it needs none.
 * Raises an error unless it then matches.
 */
extern Query *dt_coerce_query(const DtDefinition *definition, Query *query);

#endif
