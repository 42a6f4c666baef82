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

extern void dt_binding_store(Oid relid, Query *query);
extern void dt_binding_forget(Oid relid);

#endif
