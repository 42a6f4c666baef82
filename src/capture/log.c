/*
 * log.c
 *		The tables that hold captured changes.
 *
 * Appending runs inside the writer's transaction.  It checks no privilege,
 * takes only RowExclusiveLock and reads no row of another session, so writers neither
 * wait for each other nor conflict under SERIALIZABLE.
 *
 * An old snapshot keeps deleted entries in the log.  No scan passes over those twice:
 * a reader starts from its position, and a pruner from where the last one ended.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/relscan.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_type.h"
#include "commands/matview.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/xid8.h"

#include "base/catalog.h"
#include "base/hidden.h"
#include "base/last_write.h"
#include "capture/bundle.h"
#include "capture/log.h"
#include "compat.h"

enum
{
	ENTRY_XID,
	ENTRY_SEQUENCE,
	ENTRY_NROWS,
	ENTRY_KIND,
	ENTRY_BATCH,
	ENTRY_NCOLUMNS
};

#define MIN_SIZE_TO_TRUNCATE ((int64) 4 * 1024 * 1024)

/* The number of entries that the last transaction to write any has written. */
static int64 last_sequence = 0;
static FullTransactionId last_writer;

Oid
dt_log_create(Oid source)
{
	TupleDesc columns = CreateTemplateTupleDesc(ENTRY_NCOLUMNS);
	DefElem *keep_inline =
		makeDefElem("toast_tuple_target", (Node *) makeInteger(TOAST_TUPLE_TARGET_MAIN), -1);
	Oid log;

	TupleDescInitEntry(columns, ENTRY_XID + 1, "xid", XID8OID, -1, 0);
	TupleDescInitEntry(columns, ENTRY_SEQUENCE + 1, "sequence", INT8OID, -1, 0);
	TupleDescInitEntry(columns, ENTRY_NROWS + 1, "nrows", INT4OID, -1, 0);
	TupleDescInitEntry(columns, ENTRY_KIND + 1, "kind", CHAROID, -1, 0);
	TupleDescInitEntry(columns, ENTRY_BATCH + 1, "batch", BYTEAOID, -1, 0);

	/* Writers should not pay to compress what is soon deleted. */
	TupleDescAttr(columns, ENTRY_BATCH)->attstorage = TYPSTORAGE_EXTERNAL;

	log = dt_hidden_create("log", source, columns, list_make1(keep_inline));
	dt_hidden_index(log, list_make1(dt_hidden_index_column(log, ENTRY_XID + 1)));
	return log;
}

bool
dt_log_exists(Oid log)
{
	return get_rel_namespace(log) == dt_catalog_namespace();
}

bool
dt_log_is_intact(Oid log)
{
	Relation rel = try_table_open(log, AccessShareLock);
	bool intact;

	if (rel == NULL)
		return false;
	intact = RelationIsPopulated(rel);
	table_close(rel, NoLock);
	return intact;
}

int64
dt_log_file_size(Oid log)
{
	Relation rel = try_table_open(log, AccessShareLock);
	int64 size;

	if (rel == NULL)
		return 0;
	size = (int64) RelationGetNumberOfBlocks(rel) * BLCKSZ;
	if (OidIsValid(rel->rd_rel->reltoastrelid))
		size += dt_log_file_size(rel->rd_rel->reltoastrelid);
	table_close(rel, AccessShareLock);
	return size;
}

int64
dt_log_entry_size(const DtLogEntry *entry)
{
	return DT_LOG_ENTRY_OVERHEAD + (entry->batch != (Datum) 0 ? toast_datum_size(entry->batch) : 0);
}

void
dt_log_mend(Oid log)
{
	Relation rel = table_open(log, ShareUpdateExclusiveLock);

	SetMatViewPopulatedState(rel, true);
	table_close(rel, NoLock);
	dt_log_append_marker(log, DT_ENTRY_EMPTIED);
}

HeapTuple
dt_log_form_row(Relation log, const DtLogEntry *entry)
{
	Datum values[ENTRY_NCOLUMNS];
	bool nulls[ENTRY_NCOLUMNS] = {0};

	values[ENTRY_XID] = FullTransactionIdGetDatum(entry->xid);
	values[ENTRY_SEQUENCE] = Int64GetDatum(entry->sequence);
	values[ENTRY_NROWS] = Int32GetDatum(entry->nrows);
	values[ENTRY_KIND] = CharGetDatum((char) entry->kind);
	values[ENTRY_BATCH] = entry->batch;
	nulls[ENTRY_BATCH] = entry->batch == (Datum) 0;
	return heap_form_tuple(RelationGetDescr(log), values, nulls);
}

DtLogEntry
dt_log_deform_row(Relation log, HeapTuple row)
{
	Datum values[ENTRY_NCOLUMNS];
	bool nulls[ENTRY_NCOLUMNS];

	heap_deform_tuple(row, RelationGetDescr(log), values, nulls);
	return (DtLogEntry){DatumGetFullTransactionId(values[ENTRY_XID]),
						DatumGetInt64(values[ENTRY_SEQUENCE]),
						(DtEntryKind) DatumGetChar(values[ENTRY_KIND]),
						DatumGetInt32(values[ENTRY_NROWS]),
						values[ENTRY_BATCH],
						row->t_self,
						ItemPointerGetOffsetNumber(&row->t_self)};
}

static void
append_entry(Oid log, DtEntryKind kind, bytea *batch, int nrows, int header_size)
{
	Relation rel = try_table_open(log, RowExclusiveLock);
	bool need_snapshot = !ActiveSnapshotSet();
	DtLogEntry entry;

	if (rel == NULL)
		return;

	dt_last_write_note(log);
	last_sequence = dt_log_sequence() + 1;
	last_writer = GetTopFullTransactionId();
	entry = (DtLogEntry){last_writer, last_sequence, kind, nrows, PointerGetDatum(batch)};

	/* Toasting needs a snapshot, and at commit there is none. */
	if (need_snapshot)
		PushActiveSnapshot(GetTransactionSnapshot());
	if (header_size == 0 || !dt_bundle_add(rel, &entry, header_size))
	{
		HeapTuple row = dt_log_form_row(rel, &entry);

		CatalogTupleInsert(rel, row);
		heap_freetuple(row);
	}
	if (need_snapshot)
		PopActiveSnapshot();
	table_close(rel, NoLock);
}

void
dt_log_append_batch(Oid log, bytea *batch, int nrows, int header_size)
{
	append_entry(log, DT_ENTRY_BATCH, batch, nrows, header_size);
}

void
dt_log_append_marker(Oid log, DtEntryKind kind)
{
	append_entry(log, kind, NULL, 0, 0);
}

void
dt_log_append_rewrite(Oid log, AttrNumber column)
{
	append_entry(log, DT_ENTRY_REWRITTEN, cstring_to_text(psprintf("%d", column)), 0, 0);
}

AttrNumber
dt_log_rewritten_column(const DtLogEntry *entry)
{
	return pg_strtoint16(TextDatumGetCString(entry->batch));
}

void
dt_log_append_member(Oid log, bytea *event)
{
	append_entry(log, DT_ENTRY_MEMBER, event, 0, 0);
}

int64
dt_log_sequence(void)
{
	return FullTransactionIdEquals(last_writer, GetTopFullTransactionIdIfAny()) ? last_sequence : 0;
}

/* REINDEX CONCURRENTLY replaces the index, and for a while there are two. */
static Oid
find_xid_index(Relation rel)
{
	foreach_oid(index, RelationGetIndexList(rel))
	{
		if (get_index_isvalid(index) && get_attnum(index, "xid") == 1)
			return index;
	}
	return InvalidOid;
}

/* Goes through the rows that can hold entries which a position does not see, in order of "xid". */
typedef struct LogScan
{
	Relation rel;
	Oid index;
	const DtPosition *from;
	uint64 last;  /* no row after this "xid" is wanted */
	int next_xip; /* in "from" */
	uint64 next;  /* the rows before this "xid" have been passed */
	SysScanDesc range;
} LogScan;

static LogScan
begin_scan(Relation rel, const DtPosition *from, uint64 last)
{
	return (LogScan){rel, find_xid_index(rel), dt_position_without_own(from), last};
}

/*
 * What the position missed was written by a transaction at or after its xmax, or by one that
 * was running.  Looking those up passes over whatever the log keeps for slower consumers.  One
 * that is running still may be so for hours, and has written nothing that can be seen.
 */
static bool
begin_next_range(LogScan *scan)
{
	const DtPosition *from = scan->from;
	uint64 first = from->xmax.value;
	uint64 last = PG_UINT64_MAX;
	ScanKeyData keys[2];

	while (scan->next_xip < from->nxip && last == PG_UINT64_MAX)
	{
		FullTransactionId xid = from->xip[scan->next_xip++];

		if (dt_position_is_running(xid))
			continue;
		first = xid.value;
		if (first + DT_BUNDLE_MAX_SPAN < from->xmax.value)
			last = first + DT_BUNDLE_MAX_SPAN;
		else
			break;
	}
	first = Max(first, scan->next);
	if (first > scan->last || scan->next == PG_UINT64_MAX)
		return false;
	scan->next = last == PG_UINT64_MAX ? last : last + 1;

	ScanKeyInit(&keys[0],
				ENTRY_XID + 1,
				BTGreaterEqualStrategyNumber,
				F_XID8GE,
				UInt64GetDatum(first));
	ScanKeyInit(&keys[1],
				ENTRY_XID + 1,
				BTLessEqualStrategyNumber,
				F_XID8LE,
				UInt64GetDatum(Min(last, scan->last)));
	scan->range = systable_beginscan(scan->rel,
									 scan->index,
									 OidIsValid(scan->index),
									 GetActiveSnapshot(),
									 lengthof(keys),
									 keys);
	return true;
}

static void
end_range(LogScan *scan)
{
	if (scan->range != NULL)
		systable_endscan(scan->range);
	scan->range = NULL;
}

static bool
next_row(LogScan *scan, DtLogEntry *entry)
{
	while (scan->range != NULL || begin_next_range(scan))
	{
		HeapTuple row;

		CHECK_FOR_INTERRUPTS();
		if ((row = systable_getnext(scan->range)) != NULL)
		{
			*entry = dt_log_deform_row(scan->rel, row);
			return true;
		}
		end_range(scan);
	}
	return false;
}

void
dt_log_scan(Oid log, const DtPosition *from, const DtPosition *to, DtEntryFunction visit, void *arg)
{
	Relation rel = table_open(log, AccessShareLock);
	LogScan scan = begin_scan(rel, from, PG_UINT64_MAX);
	DtLogEntry entry;

	while (next_row(&scan, &entry))
	{
		if (entry.kind == DT_ENTRY_BUNDLE)
			dt_bundle_unpack(&entry, from, to, visit, arg);
		else if (!dt_position_sees(from, entry.xid, entry.sequence) &&
				 dt_position_sees(to, entry.xid, entry.sequence))
			visit(&entry, arg);
	}
	table_close(rel, AccessShareLock);
}

void *
dt_log_read_part(Oid log, ItemPointer row, int offset, int size)
{
	Relation rel = table_open(log, NoLock);
	HeapTupleData tuple = {.t_self = *row};
	struct varlena *part;
	Buffer buffer;

	if (!heap_fetch(rel, SnapshotAny, &tuple, &buffer, false))
		elog(ERROR, "could not fetch a row of change log %u again", log);
	part = PG_DETOAST_DATUM_SLICE(dt_log_deform_row(rel, &tuple).batch, offset, size);
	ReleaseBuffer(buffer);
	table_close(rel, NoLock);

	/* This aligns it. */
	return memmove(part, VARDATA(part), size);
}

/* The entry of a row that is the last to be seen. */
static DtLogEntry
newest_in(const DtLogEntry *row)
{
	return row->kind == DT_ENTRY_BUNDLE ? dt_bundle_newest(row) : *row;
}

bool
dt_log_find_oldest(Oid log, DtLogEntry *entry)
{
	Relation rel = try_table_open(log, AccessShareLock);
	LogScan scan;
	bool found;

	if (rel == NULL)
		return false;
	scan = begin_scan(rel, dt_position_pruned(log), PG_UINT64_MAX);
	found = next_row(&scan, entry);
	if (found)
		*entry = newest_in(entry);
	entry->batch = (Datum) 0;
	end_range(&scan);
	table_close(rel, NoLock);
	return found;
}

static bool
seen_by_all(List *positions, DtLogEntry entry)
{
	ListCell *cell;

	foreach(cell, positions)
	{
		if (!dt_position_sees(lfirst(cell), entry.xid, entry.sequence))
			return false;
	}
	return true;
}

/* No transaction after this one has been seen by all. */
static uint64
prune_horizon(List *positions)
{
	uint64 horizon = PG_UINT64_MAX;

	foreach_ptr(DtPosition, position, positions)
		horizon = Min(horizon, Max(position->xmax.value - 1, position->own_xid.value));
	return horizon;
}

/*
 * Writers wait while VACUUM truncates a file, and a log in steady use would only
 * grow again.  So that is allowed from when a backlog goes until the file is small.
 */
static void
choose_truncation(Relation rel, int64 pruned)
{
	Oid log = RelationGetRelid(rel);
	bool allowed = dt_hidden_allows_truncation(rel);

	if (!allowed && pruned >= MIN_SIZE_TO_TRUNCATE && pruned >= dt_log_file_size(log) / 4)
		dt_hidden_allow_truncation(rel, true);
	else if (allowed && dt_log_file_size(log) < MIN_SIZE_TO_TRUNCATE)
		dt_hidden_allow_truncation(rel, false);
}

/* Fails if a writer is adding to the bundle.  No position sees that, so it will be met again. */
static bool
delete_row(Relation rel, ItemPointer row)
{
	TM_FailureData failure;

	return heap_delete(rel,
					   row,
					   GetCurrentCommandId(true),
					   InvalidSnapshot,
					   false,
					   &failure,
					   false) == TM_Ok;
}

bool
dt_log_prune(Oid log, List *positions, DtEntryFunction visit, void *arg)
{
	Relation rel = table_open(log, RowExclusiveLock);
	int64 pruned = 0;
	DtLogEntry entry;
	LogScan scan;

	/* An older snapshot would still see what the previous pruner deleted. */
	PushActiveSnapshot(GetLatestSnapshot());
	scan = begin_scan(rel, dt_position_pruned(log), prune_horizon(positions) + DT_BUNDLE_MAX_SPAN);
	while (next_row(&scan, &entry))
	{
		int64 size = dt_log_entry_size(&entry);

		if (!seen_by_all(positions, newest_in(&entry)))
			continue;
		if (entry.kind == DT_ENTRY_MEMBER)
			visit(&entry, arg);
		if (delete_row(rel, &entry.row))
			pruned += size;
	}
	if (pruned > 0)
	{
		dt_position_set_pruned(log, positions);
		choose_truncation(rel, pruned);
	}
	PopActiveSnapshot();
	table_close(rel, NoLock);
	return pruned > 0;
}
