/*
 * lockers.c
 *		Wait for the transactions that are using a table, without keeping new ones out.
 *
 * WaitForLockers() does that too, but cannot be taken up again in a later transaction.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/value.h"
#include "storage/lock.h"
#include "utils/backend_status.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/lockers.h"
#include "base/locking.h"
#include "compat.h"

#define POLL_INTERVAL_MS 10

/* A prepared transaction loses its virtual id in a restart, so it may be any that we knew. */
#define RECOVERED "recovered"

static LOCKTAG
relation_tag(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	return tag;
}

List *
dt_lockers_find(Oid relid, LOCKMODE mode)
{
	LOCKTAG tag = relation_tag(relid);
	int count;
	VirtualTransactionId *ids = GetLockConflicts(&tag, mode, &count);
	List *lockers = NIL;

	for (int i = 0; i < count; i++)
	{
		char *name = VirtualTransactionIdIsRecoveredPreparedXact(ids[i]) ?
						 pstrdup(RECOVERED) :
						 psprintf("%d/%u", dt_vxid_process(ids[i]), ids[i].localTransactionId);

		lockers = lappend(lockers, makeString(name));
	}
	pfree(ids);
	return lockers;
}

List *
dt_lockers_remaining(List *lockers, Oid relid, LOCKMODE mode)
{
	if (lockers == NIL)
		return NIL;
	return list_intersection(dt_lockers_find(relid, mode),
							 lappend(list_copy(lockers), makeString(pstrdup(RECOVERED))));
}

bool
dt_lockers_await(List *lockers, Oid relid, LOCKMODE mode, TimestampTz deadline)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext,
												  "dynamic_table lockers",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	bool ended;

	while (!(ended = dt_lockers_remaining(lockers, relid, mode) == NIL) &&
		   GetCurrentTimestamp() < deadline && !dt_locking_blocks_others())
	{
		dt_locking_pause(POLL_INTERVAL_MS);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return ended;
}

/* When the oldest of the other transactions that have a lock on the table began; or now. */
static TimestampTz
oldest_start(Oid relid)
{
	LOCKTAG tag = relation_tag(relid);
	LockData *data = GetLockStatusData();
	TimestampTz oldest = GetCurrentTimestamp();
	List *pids = NIL;

	for (int i = 0; i < data->nelements; i++)
	{
		LockInstanceData *lock = &data->locks[i];

		if (memcmp(&lock->locktag, &tag, sizeof(tag)) == 0 && lock->pid != MyProcPid)
			pids = lappend_int(pids, lock->pid);
	}

	/* A prepared transaction has no process, and may stay for any time. */
	if (list_member_int(pids, 0))
		return 0;

	pgstat_clear_backend_activity_snapshot();
	for (int i = 1; i <= pgstat_fetch_stat_numbackends(); i++)
	{
		PgBackendStatus *status = &dt_backend_status(i)->backendStatus;

		if (list_member_int(pids, status->st_procpid) && status->st_xact_start_timestamp != 0)
			oldest = Min(oldest, status->st_xact_start_timestamp);
	}
	return oldest;
}

/*
 * A table that is read without a gap can be locked only by queueing, for as long as a reader's
 * transaction lasts.  So we first watch the present ones end, and allow twice the time they took.
 */
void
dt_lockers_exclude_readers(Oid relid)
{
	List *locks = dt_locking_add_relations(NIL, list_make1_oid(relid), AccessExclusiveLock);
	TimestampTz start;
	long timeout;
	int guc_level;

	if (dt_locking_try_all(locks))
		return;
	start = oldest_start(relid);
	if (!dt_lockers_await(dt_lockers_find(relid, AccessExclusiveLock),
						  relid,
						  AccessExclusiveLock,
						  TimestampTzPlusMilliseconds(start, DT_LOCKERS_PATIENCE_MS)))
		ereport(ERROR,
				errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				errmsg("could not lock table \"%s\", which a long transaction has read",
					   get_rel_name(relid)));

	timeout = Min(2 * TimestampDifferenceMilliseconds(start, GetCurrentTimestamp()),
				  DT_LOCKERS_PATIENCE_MS);
	guc_level = NewGUCNestLevel();
	(void) set_config_option("lock_timeout",
							 psprintf("%ld", timeout + POLL_INTERVAL_MS),
							 PGC_SUSET,
							 PGC_S_SESSION,
							 GUC_ACTION_SAVE,
							 true,
							 0,
							 false);
	dt_locking_acquire_more(locks);
	AtEOXact_GUC(true, guc_level);
}
