/*
 * locking.c
 *		Lock several dynamic tables and relations without risking a deadlock.
 *
 * Our own locks are taken in the order of their OIDs.  No order suits relations:
 * a rename locks a source and then its dynamic tables, and DROP ... CASCADE locks
 * those as it finds them.  So we wait for a relation only while holding nothing.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"

#include "catalog/locking.h"

static void
unlock_relations(List *relids, int count, LOCKMODE mode)
{
	while (count > 0)
		UnlockRelationOid(list_nth_oid(relids, --count), mode);
}

Oid
dt_locking_try_relations(List *relids, LOCKMODE mode)
{
	ListCell *cell;

	foreach(cell, relids)
	{
		if (!ConditionalLockRelationOid(lfirst_oid(cell), mode))
		{
			unlock_relations(relids, foreach_current_index(cell), mode);
			return lfirst_oid(cell);
		}
	}
	return InvalidOid;
}

void
dt_locking_acquire(DtTableLock kind, List *tables, List *relations)
{
	LOCKMODE table_mode = kind == DT_LOCK_REFRESH ? RowExclusiveLock : AccessShareLock;
	ListCell *cell;

	tables = list_copy(tables);
	list_sort(tables, list_oid_cmp);
	for (;;)
	{
		LOCKMODE mode = table_mode;
		Oid busy;

		CHECK_FOR_INTERRUPTS();
		foreach(cell, tables)
			LockDatabaseObject(RelationRelationId, lfirst_oid(cell), kind, ExclusiveLock);
		busy = dt_locking_try_relations(tables, table_mode);
		if (!OidIsValid(busy))
		{
			mode = AccessShareLock;
			busy = dt_locking_try_relations(relations, mode);
			if (!OidIsValid(busy))
				return;
			unlock_relations(tables, list_length(tables), table_mode);
		}

		foreach(cell, tables)
			UnlockDatabaseObject(RelationRelationId, lfirst_oid(cell), kind, ExclusiveLock);
		LockRelationOid(busy, mode);
		UnlockRelationOid(busy, mode);
	}
}
