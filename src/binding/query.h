/*
 * query.h
 *		A definition's query, checked, examined and printed.
 */
#ifndef DT_BINDING_QUERY_H
#define DT_BINDING_QUERY_H

#include "nodes/parsenodes.h"

#include "catalog/definition.h"

/* Raises an error unless a dynamic table can be defined by this query. */
extern void dt_binding_check(Query *query);

/* The text that binds to the same objects in any session.  Locks the sources. */
extern char *dt_binding_deparse(Query *query);

/* A copy without implicit casts, which must only be printed. */
extern Query *dt_binding_strip_implicit_casts(Query *query);

/* Is a primary key gone that let the query select columns which it does not group by? */
extern bool dt_binding_lacks_key(Query *query);

/* The relations that a query names, but not those behind views.  Takes no lock. */
extern List *dt_binding_relations(Query *query);

#endif
