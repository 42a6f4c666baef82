/*
 * registry.c
 *		Where backends, the launcher and the schedulers find one another.
 */
#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "storage/ipc.h"

#include "catalog/shared.h"
#include "scheduler/registry.h"

bool dt_preloaded;

static DtRegistry *registry;

static void
initialize(void *contents)
{
	LWLockInitialize(&((DtRegistry *) contents)->lock, dt_shared_tranche());
}

DtRegistry *
dt_registry_lock(void)
{
	if (registry == NULL)
		registry = dt_shared_struct("dynamic_table scheduler", sizeof(DtRegistry), initialize);
	LWLockAcquire(&registry->lock, LW_EXCLUSIVE);
	return registry;
}

void
dt_registry_unlock(void)
{
	LWLockRelease(&registry->lock);
}

DtDatabaseSlot *
dt_registry_next(const DtDatabaseSlot *slot)
{
	Assert(LWLockHeldByMe(&registry->lock));
	return dsa_get_address(dt_shared_area(), slot != NULL ? slot->next : registry->slots);
}

DtDatabaseSlot *
dt_registry_find(Oid dbid)
{
	DtDatabaseSlot *slot = dt_registry_next(NULL);

	while (slot != NULL && slot->dbid != dbid)
		slot = dt_registry_next(slot);
	return slot;
}

DtDatabaseSlot *
dt_registry_enter(Oid dbid)
{
	DtDatabaseSlot *slot = dt_registry_find(dbid);
	dsa_pointer pointer;

	if (slot != NULL)
		return slot;
	pointer = dsa_allocate0(dt_shared_area(), sizeof(DtDatabaseSlot));
	slot = dsa_get_address(dt_shared_area(), pointer);
	slot->dbid = dbid;

	/* Nothing is known of transactions that were prepared before the server started. */
	slot->prepared_horizon = ReadNextTransactionId();
	slot->next = registry->slots;
	registry->slots = pointer;
	return slot;
}

void
dt_registry_remove(DtDatabaseSlot *slot)
{
	dsa_pointer *link = &registry->slots;
	dsa_pointer pointer;

	for (DtDatabaseSlot *other = dt_registry_next(NULL); other != slot;)
	{
		link = &other->next;
		other = dt_registry_next(other);
	}
	pointer = *link;
	*link = slot->next;
	dsa_free(dt_shared_area(), pointer);
}

void
dt_registry_wake(DtSleeper *sleeper)
{
	sleeper->woken = true;
	if (sleeper->pid != 0)
		SetLatch(sleeper->latch);
}

static void
release_claim(int code, Datum arg)
{
	DtSleeper *sleeper = (DtSleeper *) DatumGetPointer(arg);

	/* An error outside a transaction leaves them held. */
	LWLockReleaseAll();

	dt_registry_lock();
	sleeper->pid = 0;
	dt_registry_wake(&registry->launcher);
	dt_registry_unlock();
}

bool
dt_registry_claim(DtSleeper *sleeper)
{
	if (sleeper->pid != 0)
		return false;
	before_shmem_exit(release_claim, PointerGetDatum(sleeper));
	sleeper->pid = MyProcPid;
	sleeper->latch = MyLatch;
	return true;
}

bool
dt_registry_woken(DtSleeper *sleeper, bool reset)
{
	bool woken;

	dt_registry_lock();
	woken = sleeper->woken;
	if (reset)
		sleeper->woken = false;
	dt_registry_unlock();
	return woken;
}
