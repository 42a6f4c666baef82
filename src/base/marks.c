/*
 * marks.c
 *		The newest transaction to have written each relation, in shared memory.
 *
 * A mark is set before its transaction commits, and only ever rises.  If it is
 * below a snapshot's xmin, that snapshot has seen every write there has been.
 *
 * A writer must not fail for want of shared memory.  So the marks are reserved
 * when the server starts, and without preloading there are none.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "base/marks.h"

#define NMARKS (256 * 1024)

typedef struct Marks
{
	/* Transactions prepared before the server started left no marks, but are below this. */
	pg_atomic_uint64 floor;
	pg_atomic_uint64 xids[NMARKS];
} Marks;

static Marks *marks;

static shmem_request_hook_type next_shmem_request;
static shmem_startup_hook_type next_shmem_startup;

static void
shmem_request(void)
{
	if (next_shmem_request)
		next_shmem_request();
	RequestAddinShmemSpace(sizeof(Marks));
}

static void
shmem_startup(void)
{
	bool found;

	if (next_shmem_startup)
		next_shmem_startup();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	marks = ShmemInitStruct("dynamic_table marks", sizeof(Marks), &found);
	if (!found)
	{
		pg_atomic_init_u64(&marks->floor, 0);
		for (uint32 i = 0; i < NMARKS; i++)
			pg_atomic_init_u64(&marks->xids[i], 0);
	}
	LWLockRelease(AddinShmemInitLock);
}

void
dt_marks_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
		return;
	next_shmem_request = shmem_request_hook;
	shmem_request_hook = shmem_request;
	next_shmem_startup = shmem_startup_hook;
	shmem_startup_hook = shmem_startup;
}

static pg_atomic_uint64 *
mark_of(Oid relid)
{
	uint64 unset = 0;

	/* The next transaction id is not known until recovery is over. */
	if (pg_atomic_read_u64(&marks->floor) == 0)
		pg_atomic_compare_exchange_u64(&marks->floor, &unset, ReadNextFullTransactionId().value);
	return &marks->xids[murmurhash32(relid ^ murmurhash32(MyDatabaseId)) & (NMARKS - 1)];
}

void
dt_marks_set(Oid relid)
{
	uint64 xid = GetTopFullTransactionId().value;
	pg_atomic_uint64 *mark;
	uint64 seen;

	if (marks == NULL)
		return;
	mark = mark_of(relid);
	seen = pg_atomic_read_u64(mark);
	while (seen < xid && !pg_atomic_compare_exchange_u64(mark, &seen, xid))
		;
}

bool
dt_marks_written_since(Oid relid, FullTransactionId horizon)
{
	return marks == NULL || pg_atomic_read_u64(mark_of(relid)) >= horizon.value ||
		   pg_atomic_read_u64(&marks->floor) > horizon.value;
}
