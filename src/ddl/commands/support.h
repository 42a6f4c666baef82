/*
 * support.h
 *		What the commands and the event triggers have in common.
 */
#ifndef DT_COMMANDS_SUPPORT_H
#define DT_COMMANDS_SUPPORT_H

#include "nodes/primnodes.h"
#include "storage/lockdefs.h"

#include "base/statement.h"
#include "catalog/definition.h"
#include "catalog/privileges.h"

/*
 * Finds and locks a dynamic table on which the current user holds a privilege.
 * If it is missing and that is allowed, says so and returns InvalidOid.
 */
extern Oid dt_ddl_lookup(RangeVar *name, DtPrivilege privilege, LOCKMODE lockmode, bool missing_ok);

extern bool dt_ddl_is_dynamic(Oid relid);

/* Has the clustering index match a definition whose key has changed.  Hold the refresh lock. */
extern void dt_ddl_recluster(const DtDefinition *definition);

/* On a table, or with "attnum" on its column.  Does nothing if it is there already. */
extern void dt_ddl_store_comment(Oid relid, AttrNumber attnum, const char *comment);

/*
 * Binds a table's query now if it is not bound and can be, so that its sources
 * are not left unprotected until the next refresh.
 */
extern void dt_ddl_bind(Oid relid);

/* Likewise for all that name "source", with a warning for each that no longer binds. */
extern void dt_ddl_bind_dependents(Oid source);

#endif
