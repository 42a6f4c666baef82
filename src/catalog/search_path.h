/*
 * search_path.h
 *		The schemas in which the functions of a table's query look names up.
 */
#ifndef DT_CATALOG_SEARCH_PATH_H
#define DT_CATALOG_SEARCH_PATH_H

#include "catalog/definition.h"

#define DT_USUAL_SEARCH_PATH "public, pg_temp"

/* The value to record for the present session. */
extern char *dt_search_path_record(void);

/* The recorded path, without the names that a stranger has taken, or still could. */
extern const char *dt_search_path_trusted(const DtDefinition *definition, Oid owner);

/* Takes note of the schemas on the table's path that were dropped, renamed or never restored. */
extern void dt_search_path_note_missing(Oid relid);

#endif
