/*
 * binding.h
 *		A definition's query, analyzed and tied to the objects that it names.
 */
#ifndef DT_BINDING_BINDING_H
#define DT_BINDING_BINDING_H

#include "nodes/parsenodes.h"

#include "binding/query.h"
#include "catalog/definition.h"

/*
 * The analyzed query, not yet rewritten, with its sources locked.  If the binding
 * is gone, after a restore, a swap or a cascaded drop, binds the text again.
 * Without "wait", returns NULL if a source is busy.
 *
 * Call it inside dt_settings_enter().  Hold the refresh lock, unless the table
 * has an anchor.
 */
extern Query *dt_binding_bind(const DtDefinition *definition, bool wait);

/* Like dt_binding_bind(), but stores nothing and needs no refresh lock. */
extern Query *dt_binding_resolve(const DtDefinition *definition);

/* The results of those two, made to match the table's live columns by dt_coerce_query(). */
extern Query *dt_binding_load(const DtDefinition *definition);
extern Query *dt_binding_peek(const DtDefinition *definition);

/* The relations that a table reads or would be bound to, also through views.  Takes no lock. */
extern List *dt_binding_sources(Oid relid);

/* "query" is without the casts to declared types.  Hold the refresh lock. */
extern void dt_binding_store(Oid relid, Query *query);
extern bool dt_binding_is_valid(Oid relid);

/* Stores the same query again, as this release would.  Hold the locks of its sources. */
extern void dt_binding_renew(Oid relid);

/* The stored query, or NULL.  It takes no lock, so the objects in the tree may be gone. */
extern Query *dt_binding_stored(Oid relid);

/* Binds the table's conditions anew, and restores its anchor.  Hold the definition lock. */
extern void dt_binding_store_conditions(Oid relid);

/* Has the text bound again when it is next loaded.  Hold the definition lock. */
extern void dt_binding_discard(Oid relid);

/* Likewise, and lets a column of "source" be retyped or dropped.  Hold the refresh lock. */
extern void dt_binding_release(Oid relid, Oid source, int column);

/* Removes the anchor too. */
extern void dt_binding_forget(Oid relid);

/*
 * Takes note of the present names and owners of the objects in the query.  Without
 * "wait", leaves the names to the next refresh if a source is busy.
 */
extern void dt_binding_follow(Oid relid, bool wait);

#endif
