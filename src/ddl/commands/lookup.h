/*
 * lookup.h
 *		Find and lock the dynamic tables and streams that a command names.
 */
#ifndef DT_COMMANDS_LOOKUP_H
#define DT_COMMANDS_LOOKUP_H

#include "nodes/primnodes.h"

#include "base/locking.h"
#include "catalog/privileges.h"

/*
 * Finds and locks a dynamic table on which the current user holds a privilege.
 * If it is missing and that is allowed, says so and returns InvalidOid.
 */
extern Oid dt_lookup_table(RangeVar *name, DtPrivilege privilege, LOCKMODE lockmode,
						   bool missing_ok);

/* Likewise for a stream that the user owns. */
extern Oid dt_lookup_stream(const RangeVar *name, LOCKMODE mode, bool missing_ok);

typedef List *(*DtSourcesFunction)(Oid relid);

/*
 * Like dt_lookup_table(), for RangeVars and one of our own locks.  Returns the OIDs, or NIL.
 *
 * A command that will run the first table's query, or replace it, gives "sources_of".
 * It could not wait for them later: DDL on a source waits for the table.
 */
extern List *dt_lookup_and_lock(List *names, DtPrivilege privilege, DtTableLock kind,
								DtSourcesFunction sources_of, bool missing_ok);

#endif
