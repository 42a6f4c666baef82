/*
 * views.h
 *		Keep the views of a dynamic table while its columns are replaced.
 */
#ifndef DT_COMMANDS_VIEWS_H
#define DT_COMMANDS_VIEWS_H

#include "nodes/pg_list.h"

/*
 * Locks the current user's views and materialized views of a table, and frees its
 * columns of them.  Call it before locking the table's readers out, who lock a
 * view first.  The views must not be read until dt_views_restore().
 */
extern List *dt_views_release(Oid relid);

/* Binds each view to the columns that now have the names, or raises an error. */
extern void dt_views_restore(Oid relid, List *views);

#endif
