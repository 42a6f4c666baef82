/*
 * depend.h
 *		Search pg_depend.
 */
#ifndef DT_BASE_DEPEND_H
#define DT_BASE_DEPEND_H

#include "catalog/pg_depend.h"
#include "nodes/pg_list.h"

/* Copies of the rows of pg_depend, as Form_pg_depend, that refer to an object or a part of it. */
extern List *dt_depend_rows_on(Oid catalog, Oid object);

/* Likewise for what the object and its parts depend on. */
extern List *dt_depend_rows_of(Oid catalog, Oid object);

/* The OIDs of the objects of one catalog that depend on an object, once for each dependency. */
extern List *dt_depend_dependents(Oid catalog, Oid object, Oid dependent_catalog);

/* A type, and the arrays, domains, ranges and rows that have it within, however deep. */
extern List *dt_depend_containing_types(Oid type);

#endif
