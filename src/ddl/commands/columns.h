/*
 * columns.h
 *		Give a table the columns of its query.
 */
#ifndef DT_COMMANDS_COLUMNS_H
#define DT_COMMANDS_COLUMNS_H

#include "ddl/grammar/command.h"

/* ColumnDefs for the query's output, with the names and types that the command declares. */
extern List *dt_columns_derive(const DtCommand *command);

/* The column list (DtColumns) that declares a dynamic table as it is now. */
extern List *dt_columns_describe(const DtDefinition *definition);

/* Whether the table has just these ColumnDefs.  Hold a lock on it. */
extern bool dt_columns_match(Oid relid, List *columns);

/*
 * Keeps the leading columns that stay the same, and drops and adds the rest.  A
 * column that comes back keeps its privileges and comment, and those of its
 * indexes and constraints that are still valid.  Raises an error if one of the views
 * or policies is not.  The table must be empty, and locked exclusively.  "views"
 * are from dt_release_views().
 */
extern void dt_columns_replace(Oid relid, List *columns, List *views);

/* Adds, or else removes, NOT NULL constraints to suit the declared columns (DtColumn). */
extern void dt_columns_store_not_null(Oid relid, List *declared, bool not_null);

#endif
