/*
 * release.h
 *		Keep a table's views and row security policies while its columns are replaced.
 */
#ifndef DT_COMMANDS_RELEASE_H
#define DT_COMMANDS_RELEASE_H

#include "nodes/pg_list.h"

/*
 * Locks the current user's views and materialized views of a table, and frees its
 * columns of them.  Call it before locking the table's readers out, who lock a
 * view first.  The views must not be read until they are restored.
 */
extern List *dt_release_views(Oid relid);

/* Frees its columns of its own policies.  Hold AccessExclusiveLock on it. */
extern List *dt_release_policies(Oid relid);

/* Binds what those two returned to the columns that now have the names, or raises an error. */
extern void dt_release_restore(Oid relid, List *objects);

#endif
