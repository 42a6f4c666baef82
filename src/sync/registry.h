/*
 * registry.h
 *		What dynamic-table-iceberg calls for both imports and exports.
 */
#ifndef DT_SYNC_REGISTRY_H
#define DT_SYNC_REGISTRY_H

#include "catalog/syncs.h"

/* Could the role get past dt_sync_lock(), if the table is a mirror or is exported? */
extern bool dt_sync_is_permitted(Oid relid, Oid role);

/*
 * Checks the current user's privileges, takes the sync lock and AccessShareLock on the table, and
 * returns its entry, which may be yet to be stored.  Raises an error unless the table is synced.
 */
extern DtSync *dt_sync_lock(Oid relid);

/* For whoever has stored a table's definition.  Forgets its export if that has ended. */
extern void dt_sync_follow_definition(Oid relid);

/* For the end of a statement that dropped something.  Likewise for all that it has locked. */
extern void dt_sync_follow_drops(void);

#endif
