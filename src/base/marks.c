/*
 * marks.c
 *		The newest transaction to have written each relation, in shared memory.
 *
 * A mark is set before its transaction commits, and only ever rises.  If it is
 * below a snapshot's xmin, that snapshot has seen every write there has been.
 *
 * The marks are in the main segment, since attaching to a dynamic one can fail
 * and writers must not.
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

/* Without preloading there is only the slack that the server leaves. */
#define PRELOADED_MARKS (256 * 1024)
#define UNRESERVED_MARKS 2048

typedef struct Marks
{
	/* Transactions prepared before the server started left no marks, but are below this. */
	pg_atomic_uint64 floor;
	pg_atomic_uint64 xids[FLEXIBLE_ARRAY_MEMBER];
} Marks;

static Marks *marks;
static uint32 nmarks = UNRESERVED_MARKS;

static shmem_request_hook_type next_shmem_request;
static shmem_startup_hook_type next_shmem_startup;

static Size
marks_size(void)
{
	return offsetof(Marks, xids) + nmarks * sizeof(pg_atomic_uint64);
}

static void
attach(void)
{
	bool found;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	marks = ShmemInitStruct("dynamic_table marks", marks_size(), &found);
	if (!found)
	{
		pg_atomic_init_u64(&marks->floor, 0);
		for (uint32 i = 0; i < nmarks; i++)
			pg_atomic_init_u64(&marks->xids[i], 0);
	}
	LWLockRelease(AddinShmemInitLock);
}

static void
shmem_request(void)
{
	if (next_shmem_request)
		next_shmem_request();
	RequestAddinShmemSpace(marks_size());
}

static void
shmem_startup(void)
{
	if (next_shmem_startup)
		next_shmem_startup();
	attach();
}

void
dt_marks_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
		return;
	nmarks = PRELOADED_MARKS;
	next_shmem_request = shmem_request_hook;
	shmem_request_hook = shmem_request;
	next_shmem_startup = shmem_startup_hook;
	shmem_startup_hook = shmem_startup;
}

static pg_atomic_uint64 *
mark_of(Oid relid)
{
	uint64 unset = 0;

	if (marks == NULL)
		attach();

	/* The next transaction id is not known until recovery is over. */
	if (pg_atomic_read_u64(&marks->floor) == 0)
		pg_atomic_compare_exchange_u64(&marks->floor, &unset, ReadNextFullTransactionId().value);
	return &marks->xids[murmurhash32(relid ^ murmurhash32(MyDatabaseId)) & (nmarks - 1)];
}

void
dt_marks_set(Oid relid)
{
	uint64 xid = GetTopFullTransactionId().value;
	pg_atomic_uint64 *mark = mark_of(relid);
	uint64 seen = pg_atomic_read_u64(mark);

	while (seen < xid && !pg_atomic_compare_exchange_u64(mark, &seen, xid))
		;
}

bool
dt_marks_written_since(Oid relid, FullTransactionId horizon)
{
	pg_atomic_uint64 *mark = mark_of(relid);

	return pg_atomic_read_u64(mark) >= horizon.value ||
		   pg_atomic_read_u64(&marks->floor) > horizon.value;
}
