/*
 * policies.h
 *		Keep the row security policies of a dynamic table while its columns are replaced.
 */
#ifndef DT_COMMANDS_POLICIES_H
#define DT_COMMANDS_POLICIES_H

#include "nodes/pg_list.h"

/* Frees the table's columns of its own policies.  Hold AccessExclusiveLock on it. */
extern List *dt_policies_release(Oid relid);

/* Binds each policy to the columns that now have the names, or raises an error. */
extern void dt_policies_restore(Oid relid, List *policies);

#endif
