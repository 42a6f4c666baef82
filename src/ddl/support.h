/*
 * support.h
 *		What the commands and the event triggers have in common.
 */
#ifndef DT_DDL_SUPPORT_H
#define DT_DDL_SUPPORT_H

#include "nodes/primnodes.h"
#include "storage/lockdefs.h"

#include "catalog/privileges.h"

/*
 * Finds and locks a dynamic table on which the current user holds a privilege.
 * If it is missing and that is allowed, says so and returns InvalidOid.
 */
extern Oid dt_ddl_lookup(RangeVar *name, DtPrivilege privilege, LOCKMODE lockmode, bool missing_ok);

extern RangeVar *dt_ddl_name(Oid relid);

/* Runs one of PostgreSQL's own statements as the current user, with event triggers. */
extern void dt_ddl_run(Node *statement);

/* Likewise without event triggers, which would refuse a change to a dynamic table's columns. */
extern void dt_ddl_run_subcommand(Node *statement);
extern void dt_ddl_alter_table(Oid relid, List *commands);

/* Like dt_attempt(), but raises an error that a second try might not meet. */
extern ErrorData *dt_ddl_attempt(void (*action)(void *arg), void *arg);

/*
 * Binds a table's query now if it is not bound, so that its sources are not left
 * unprotected until the next refresh.  Returns false if that is not possible.
 */
extern bool dt_ddl_bind(Oid relid);

/* Likewise for all that name "source", with a warning for each that no longer binds. */
extern void dt_ddl_bind_dependents(Oid source);

/* Makes way for retyping or dropping a column.  Those that use it will be rebuilt. */
extern void dt_ddl_release_column(Oid source, int column, const char *reason);

#endif
