/*
 * usage.c
 *		How much space a change log takes, and why.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/rel.h"

#include "capture/capture.h"
#include "capture/log.h"
#include "capture/usage.h"
#include "compat.h"

/* Enough to tell a log's share of dead entries, however large it has grown. */
#define SAMPLE_PAGES 256

/* Unlock it again: a monitor's open transaction must not keep a log from being dropped. */
static bool
try_lock(Oid log)
{
	if (!ConditionalLockRelationOid(log, AccessShareLock))
		return false;
	if (dt_log_exists(log))
		return true;
	UnlockRelationOid(log, AccessShareLock);
	return false;
}

int64
dt_usage_total(Oid log)
{
	int64 bytes;

	if (!try_lock(log))
		return 0;
	bytes = dt_log_file_size(log);
	UnlockRelationOid(log, AccessShareLock);
	return bytes;
}

static void
add_entry(const DtLogEntry *entry, void *arg)
{
	DtAmount *amount = arg;

	amount->rows += entry->nrows;
	amount->bytes += dt_log_entry_size(entry);
}

DtAmount
dt_usage_measure_unread(const DtSubscription *subscription)
{
	DtPosition *position = dt_position_held_for(subscription->consumer);
	DtAmount amount = {0};

	if (position != NULL)
		dt_log_scan(subscription->log,
					position,
					dt_position_take(dt_log_sequence()),
					add_entry,
					&amount);
	return amount;
}

int64
dt_usage_unread(const DtSubscription *subscription)
{
	int64 bytes;

	if (!try_lock(subscription->log))
		return 0;
	bytes = dt_usage_measure_unread(subscription).bytes;
	UnlockRelationOid(subscription->log, AccessShareLock);
	return bytes;
}

bool
dt_capture_measure_backlog(Oid source, bool inherit, DtBacklog *backlog)
{
	DtLog *log = dt_registry_find_log(source, inherit);

	/* A standby's snapshots cannot be compared with positions. */
	if (log == NULL || RecoveryInProgress() || !try_lock(log->relid))
		return false;

	*backlog = (DtBacklog){0};
	foreach_ptr(DtSubscription, subscription, dt_registry_subscribers(log->relid))
	{
		int64 rows = dt_usage_measure_unread(subscription).rows;

		if (rows > backlog->rows)
			*backlog = (DtBacklog){rows, subscription->consumer};
	}
	UnlockRelationOid(log->relid, AccessShareLock);
	return true;
}

static int64
dead_on_page(Relation rel, BlockNumber block, TransactionId xmin)
{
	Buffer buffer = ReadBuffer(rel, block);
	Page page = BufferGetPage(buffer);
	int64 bytes = 0;
	OffsetNumber last;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	last = PageGetMaxOffsetNumber(page);
	for (OffsetNumber place = FirstOffsetNumber; place <= last; place++)
	{
		ItemId item = PageGetItemId(page, place);
		HeapTupleHeader tuple;

		if (!ItemIdIsNormal(item))
			continue;
		tuple = (HeapTupleHeader) PageGetItem(page, item);
		if ((tuple->t_infomask & HEAP_XMAX_INVALID) == 0 &&
			TransactionIdFollowsOrEquals(HeapTupleHeaderGetXmin(tuple), xmin))
			bytes += ItemIdGetLength(item);
	}
	UnlockReleaseBuffer(buffer);
	return bytes;
}

static int64
dead_in_relation(Oid relid, TransactionId xmin)
{
	Relation rel = table_open(relid, AccessShareLock);
	int64 nblocks = RelationGetNumberOfBlocks(rel);
	int64 step = nblocks / SAMPLE_PAGES + 1;
	int64 bytes = 0;

	for (int64 block = 0; block < nblocks; block += step)
	{
		CHECK_FOR_INTERRUPTS();
		bytes += step * dead_on_page(rel, (BlockNumber) block, xmin);
	}
	if (OidIsValid(rel->rd_rel->reltoastrelid))
		bytes += dead_in_relation(rel->rd_rel->reltoastrelid, xmin);
	table_close(rel, AccessShareLock);
	return bytes;
}

int64
dt_usage_dead(Oid log, TransactionId xmin)
{
	int64 bytes;

	if (!try_lock(log))
		return 0;
	bytes = dead_in_relation(log, xmin);
	UnlockRelationOid(log, AccessShareLock);
	return bytes;
}
