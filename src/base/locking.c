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
#include "utils/inval.h"

#include "base/locking.h"
#include "compat.h"

static void
unlock_relations(List *relids, int count, LOCKMODE mode)
{
	while (count > 0)
		UnlockRelationOid(list_nth_oid(relids, --count), mode);
}

static bool
is_locked_by_us(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	for (LOCKMODE mode = AccessShareLock; mode <= MaxLockMode; mode++)
	{
		if (dt_lock_held_by_me(&tag, mode))
			return true;
	}
	return false;
}

Oid
dt_locking_try_relations(List *relids, LOCKMODE mode)
{
	foreach_oid(relid, relids)
	{
		if (ConditionalLockRelationOid(relid, mode))
			continue;

		/* Only a request that may wait goes ahead of those who are waiting for us. */
		if (mode <= RowExclusiveLock && is_locked_by_us(relid))
			LockRelationOid(relid, mode);
		else
		{
			unlock_relations(relids, foreach_current_index(relid), mode);
			return relid;
		}
	}
	return InvalidOid;
}

static LOCKMODE
table_lock_mode(DtTableLock kind)
{
	return kind == DT_LOCK_REFRESH ? RowExclusiveLock : AccessShareLock;
}

/* They are object locks, so that they keep out neither readers nor VACUUM. */
bool
dt_locking_take(DtTableLock kind, Oid relid, bool wait)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, relid, kind);
	if (LockAcquire(&tag, ExclusiveLock, false, !wait) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	AcceptInvalidationMessages();
	return true;
}

void
dt_locking_give_up(DtTableLock kind, Oid relid)
{
	UnlockDatabaseObject(RelationRelationId, relid, kind, ExclusiveLock);
}

static void
unlock_objects(DtTableLock kind, List *tables)
{
	foreach_oid(table, tables)
		dt_locking_give_up(kind, table);
}

void
dt_locking_release(DtTableLock kind, List *tables, List *relations)
{
	unlock_relations(relations, list_length(relations), AccessShareLock);
	unlock_relations(tables, list_length(tables), table_lock_mode(kind));
	unlock_objects(kind, tables);
}

void
dt_locking_acquire(DtTableLock kind, List *tables, List *relations)
{
	LOCKMODE table_mode = table_lock_mode(kind);

	tables = list_copy(tables);
	list_sort(tables, list_oid_cmp);
	for (;;)
	{
		LOCKMODE mode = table_mode;
		Oid busy;

		CHECK_FOR_INTERRUPTS();
		foreach_oid(table, tables)
			(void) dt_locking_take(kind, table, true);
		busy = dt_locking_try_relations(tables, table_mode);
		if (!OidIsValid(busy))
		{
			mode = AccessShareLock;
			busy = dt_locking_try_relations(relations, mode);
			if (!OidIsValid(busy))
				return;
			unlock_relations(tables, list_length(tables), table_mode);
		}

		unlock_objects(kind, tables);
		LockRelationOid(busy, mode);
		UnlockRelationOid(busy, mode);
	}
}
