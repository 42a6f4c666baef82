/*
 * marks.c
 *		The newest transaction to have written each relation, in shared memory.
 *
 * A mark is set before its transaction commits, and only ever rises.  If it is
 * below a snapshot's xmin, that snapshot has seen every write there has been.
 *
 * The marks are in the main segment, since attaching to a dynamic one can fail
 * and writers must not.  Without preloading that segment may be full.  It then
 * stays full, so no process has marks, and every relation counts as written.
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

static bool attached;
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
find_or_create(void)
{
	bool found;

	marks = ShmemInitStruct("dynamic_table marks", marks_size(), &found);
	if (found)
		return;
	pg_atomic_init_u64(&marks->floor, 0);
	for (uint32 i = 0; i < nmarks; i++)
		pg_atomic_init_u64(&marks->xids[i], 0);
}

/* Leaves "marks" NULL if there is no room. */
static void
attach(void)
{
	MemoryContext caller = CurrentMemoryContext;
	uint32 holdoff;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	holdoff = InterruptHoldoffCount;
	PG_TRY();
	{
		find_or_create();
	}
	PG_CATCH();
	{
		/* ShmemInitStruct() cleans up before it raises, but the error has reset the count. */
		MemoryContextSwitchTo(caller);
		FlushErrorState();
		InterruptHoldoffCount = holdoff;
	}
	PG_END_TRY();
	LWLockRelease(AddinShmemInitLock);
	attached = true;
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

/* NULL if there are no marks. */
static pg_atomic_uint64 *
mark_of(Oid relid)
{
	uint64 unset = 0;

	if (!attached)
		attach();
	if (marks == NULL)
		return NULL;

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
	uint64 seen;

	if (mark == NULL)
		return;
	seen = pg_atomic_read_u64(mark);
	while (seen < xid && !pg_atomic_compare_exchange_u64(mark, &seen, xid))
		;
}

bool
dt_marks_written_since(Oid relid, FullTransactionId horizon)
{
	pg_atomic_uint64 *mark = mark_of(relid);

	return mark == NULL || pg_atomic_read_u64(mark) >= horizon.value ||
		   pg_atomic_read_u64(&marks->floor) > horizon.value;
}
