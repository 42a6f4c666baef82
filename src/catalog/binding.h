/*
 * binding.h
 *		A definition's query, analyzed and tied to the objects that it names.
 */
#ifndef DT_CATALOG_BINDING_H
#define DT_CATALOG_BINDING_H

#include "nodes/parsenodes.h"

#include "catalog/definition.h"

/*
 * The analyzed query, not yet rewritten and without locks.  Its output columns
 * match the table's live columns in order, type and collation.  If the binding
 * is gone, after a restore or a cascaded drop, binds the text again.
 *
 * Call it inside dt_settings_enter(), holding the refresh lock.
 */
extern Query *dt_binding_load(const DtDefinition *definition);

/* Like dt_binding_load(), but stores nothing and needs no refresh lock. */
extern Query *dt_binding_peek(const DtDefinition *definition);

/* Raises an error unless a dynamic table can be defined by this query. */
extern void dt_binding_check(Query *query);

/* The text that binds to the same objects in any session. */
extern char *dt_binding_deparse(Query *query);

/* Converts a value of the query to the type that its column was declared with. */
extern Node *dt_binding_cast(Node *value, const char *column, Oid type, int32 typmod);

/* "query" is without the casts to declared types.  Hold the refresh lock. */
extern void dt_binding_store(Oid relid, Query *query);
extern void dt_binding_forget(Oid relid);
extern bool dt_binding_is_valid(Oid relid);

/* The relations that the anchor protects. */
extern List *dt_binding_relations(Oid relid);

/* The dynamic tables whose queries name an object; "column" 0 stands for any part of it. */
extern List *dt_binding_dependents(Oid catalog, Oid object, int column);

/*
 * Lets a column of "source" be retyped or dropped, and has the query bound
 * again when it is next loaded.  Hold the refresh lock.
 */
extern void dt_binding_release(Oid relid, Oid source, int column);

/* Takes note of the present names and owners of the objects in the query. */
extern void dt_binding_follow(Oid relid);

#endif
