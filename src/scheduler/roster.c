/*
 * roster.c
 *		Where backends, the launcher and the schedulers find one another.
 */
#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "storage/ipc.h"

#include "base/shared.h"
#include "scheduler/roster.h"

bool dt_preloaded;

static DtRoster *roster;

static void
initialize(void *contents)
{
	LWLockInitialize(&((DtRoster *) contents)->lock, dt_shared_tranche());
}

DtRoster *
dt_roster_lock(void)
{
	if (roster == NULL)
		roster = dt_shared_struct("dynamic_table scheduler", sizeof(DtRoster), initialize);
	LWLockAcquire(&roster->lock, LW_EXCLUSIVE);
	return roster;
}

void
dt_roster_unlock(void)
{
	LWLockRelease(&roster->lock);
}

DtDatabaseSlot *
dt_roster_next(const DtDatabaseSlot *slot)
{
	Assert(LWLockHeldByMe(&roster->lock));
	return dsa_get_address(dt_shared_area(), slot != NULL ? slot->next : roster->slots);
}

DtDatabaseSlot *
dt_roster_find(Oid dbid)
{
	DtDatabaseSlot *slot = dt_roster_next(NULL);

	while (slot != NULL && slot->dbid != dbid)
		slot = dt_roster_next(slot);
	return slot;
}

DtDatabaseSlot *
dt_roster_enter(Oid dbid)
{
	DtDatabaseSlot *slot = dt_roster_find(dbid);
	dsa_pointer pointer;

	if (slot != NULL)
		return slot;
	pointer = dsa_allocate0(dt_shared_area(), sizeof(DtDatabaseSlot));
	slot = dsa_get_address(dt_shared_area(), pointer);
	slot->dbid = dbid;

	/* Nothing is known of transactions that were prepared before the server started. */
	slot->prepared_horizon = ReadNextTransactionId();
	slot->next = roster->slots;
	roster->slots = pointer;
	return slot;
}

void
dt_roster_remove(DtDatabaseSlot *slot)
{
	dsa_pointer *link = &roster->slots;
	dsa_pointer pointer;

	for (DtDatabaseSlot *other = dt_roster_next(NULL); other != slot;)
	{
		link = &other->next;
		other = dt_roster_next(other);
	}
	pointer = *link;
	*link = slot->next;
	dsa_free(dt_shared_area(), pointer);
}

void
dt_roster_wake(DtSleeper *sleeper)
{
	sleeper->woken = true;
	if (sleeper->pid != 0)
		SetLatch(sleeper->latch);
}

bool
dt_roster_is_crowded(void)
{
	bool crowded = dt_roster_lock()->crowded;

	dt_roster_unlock();
	return crowded;
}

static void
release_claim(int code, Datum arg)
{
	DtSleeper *sleeper = (DtSleeper *) DatumGetPointer(arg);

	/* An error outside a transaction leaves them held. */
	LWLockReleaseAll();

	dt_roster_lock();
	sleeper->pid = 0;
	dt_roster_wake(&roster->launcher);
	dt_roster_unlock();
}

bool
dt_roster_claim(DtSleeper *sleeper)
{
	if (sleeper->pid != 0)
		return false;
	before_shmem_exit(release_claim, PointerGetDatum(sleeper));
	sleeper->pid = MyProcPid;
	sleeper->latch = MyLatch;
	return true;
}

bool
dt_roster_woken(DtSleeper *sleeper, bool reset)
{
	bool woken;

	dt_roster_lock();
	woken = sleeper->woken;
	if (reset)
		sleeper->woken = false;
	dt_roster_unlock();
	return woken;
}
