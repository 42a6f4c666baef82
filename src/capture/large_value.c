/*
 * large_value.c
 *		Identify a large value without copying it, and find it in its table again.
 *
 * An out-of-line value is known by its TOAST pointer, which stays the same through
 * updates and VACUUM FULL.  An inline one has no name, so it is known by a digest.
 * That is cryptographic, or one writer could pass its value off as another's.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/heaptoast.h"
#include "access/table.h"
#include "access/toast_internals.h"
#include "common/sha2.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/digest.h"
#include "capture/heap.h"
#include "capture/large_value.h"

/* The columns of a TOAST table. */
#define CHUNK_ID 1
#define CHUNK_SEQ 2
#define CHUNK_DATA 3

DtValueId
dt_value_identify(const struct varlena *value)
{
	DtValueId id = {0};
	uint8 digest[PG_SHA256_DIGEST_LENGTH];

	if (VARATT_IS_EXTERNAL(value))
	{
		Assert(VARATT_IS_EXTERNAL_ONDISK(value));
		memcpy(id.bytes, VARDATA_EXTERNAL(value), sizeof(id.bytes));
		return id;
	}

	id.inline_size = VARSIZE(value);
	dt_digest(PG_SHA256, value, id.inline_size, digest, sizeof(digest));
	memcpy(id.bytes, digest, sizeof(id.bytes));
	return id;
}

/*
 * Detoasting would raise an error for a value that has gone.  Chunks are as visible as their
 * row, so a scan can tell.  VACUUM FULL may have compressed the value under its old number, so
 * the size must be right too.  If "value" is NULL, only reads the last chunk, which tells that.
 */
static bool
read_chunks(const DtHeap *heap, const varatt_external *pointer, struct varlena *value)
{
	Size wanted = VARATT_EXTERNAL_GET_EXTSIZE(*pointer);
	Size found = 0;
	ScanDirection direction = value != NULL ? ForwardScanDirection : BackwardScanDirection;
	Relation toast;
	Relation *indexes;
	int nindexes;
	int valid;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple chunk;

	/* ALTER TABLE moves the values to another TOAST table when it rewrites the rows. */
	if (pointer->va_toastrelid != heap->toast_id || !OidIsValid(heap->toast))
		return false;

	toast = table_open(heap->toast, AccessShareLock);
	valid = toast_open_indexes(toast, AccessShareLock, &indexes, &nindexes);
	ScanKeyInit(&key,
				CHUNK_ID,
				BTEqualStrategyNumber,
				F_OIDEQ,
				ObjectIdGetDatum(pointer->va_valueid));
	scan = systable_beginscan_ordered(toast, indexes[valid], GetActiveSnapshot(), 1, &key);
	while ((chunk = systable_getnext_ordered(scan, direction)) != NULL)
	{
		Datum values[CHUNK_DATA];
		bool nulls[CHUNK_DATA];
		Pointer data;
		Size offset;

		CHECK_FOR_INTERRUPTS();
		heap_deform_tuple(chunk, RelationGetDescr(toast), values, nulls);
		data = DatumGetPointer(values[CHUNK_DATA - 1]);
		offset = value != NULL ? found :
								 DatumGetInt32(values[CHUNK_SEQ - 1]) * TOAST_MAX_CHUNK_SIZE;
		found = offset + VARSIZE_ANY_EXHDR(data);
		if (value == NULL || found > wanted)
			break;
		memcpy(VARDATA(value) + offset, VARDATA_ANY(data), found - offset);
	}
	systable_endscan_ordered(scan);
	toast_close_indexes(indexes, nindexes, AccessShareLock);
	table_close(toast, NoLock);
	return found == wanted;
}

bool
dt_value_has_toasted(const DtHeap *heap, const DtValueId *id)
{
	varatt_external pointer;

	memcpy(&pointer, id->bytes, sizeof(pointer));
	return read_chunks(heap, &pointer, NULL);
}

struct varlena *
dt_value_fetch_toasted(const DtHeap *heap, const DtValueId *id)
{
	varatt_external pointer;
	struct varlena *value;
	Size size;

	memcpy(&pointer, id->bytes, sizeof(pointer));
	size = VARHDRSZ + VARATT_EXTERNAL_GET_EXTSIZE(pointer);
	value = palloc(size);
	if (VARATT_EXTERNAL_IS_COMPRESSED(pointer))
		SET_VARSIZE_COMPRESSED(value, size);
	else
		SET_VARSIZE(value, size);
	return read_chunks(heap, &pointer, value) ? value : NULL;
}

struct varlena *
dt_value_inline_in(HeapTuple row, const DtHeap *heap, int column)
{
	bool isnull;
	struct varlena *value = (struct varlena *) DatumGetPointer(
		dt_heap_value(heap, row, column, &isnull));

	return !isnull && !VARATT_IS_EXTERNAL(value) && dt_value_is_large(value) ? value : NULL;
}

static bool
row_has_value(Relation rel, ItemPointer place, const DtHeap *heap, int column, const DtValueId *id)
{
	HeapTupleData row = {.t_self = *place};
	struct varlena *value;
	bool matches = false;
	Buffer buffer;

	if (!heap_fetch(rel, GetActiveSnapshot(), &row, &buffer, false))
		return false;
	value = dt_value_inline_in(&row, heap, column);
	if (value != NULL && VARSIZE(value) == id->inline_size)
	{
		DtValueId found = dt_value_identify(value);

		matches = memcmp(&found, id, sizeof(found)) == 0;
	}
	ReleaseBuffer(buffer);
	return matches;
}

static bool
find_on_page(Relation rel, const DtHeap *heap, int column, const DtValueId *id, ItemPointer place)
{
	BlockNumber block = ItemPointerGetBlockNumber(place);
	OffsetNumber last;
	Buffer buffer;

	/* VACUUM truncates no table that we have locked. */
	if (block >= RelationGetNumberOfBlocks(rel))
		return false;
	if (row_has_value(rel, place, heap, column, id))
		return true;

	buffer = ReadBuffer(rel, block);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	last = PageGetMaxOffsetNumber(BufferGetPage(buffer));
	UnlockReleaseBuffer(buffer);
	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		ItemPointerSetOffsetNumber(place, offset);
		if (row_has_value(rel, place, heap, column, id))
			return true;
	}
	return false;
}

bool
dt_value_find_inline(const DtHeap *heap, int column, const DtValueId *id, ItemPointer place)
{
	Relation rel = table_open(heap->relid, NoLock);
	bool found = find_on_page(rel, heap, column, id, place);

	table_close(rel, NoLock);
	return found;
}

struct varlena *
dt_value_fetch_inline(const DtHeap *heap, int column, ItemPointer place)
{
	Relation rel = table_open(heap->relid, NoLock);
	HeapTupleData row = {.t_self = *place};
	Buffer buffer;
	Datum copy;

	/* The snapshot that found the row keeps it there, even if we have deleted it since. */
	if (!heap_fetch(rel, SnapshotAny, &row, &buffer, false))
		elog(ERROR, "could not fetch a row of relation %u again", RelationGetRelid(rel));
	copy = datumCopy(PointerGetDatum(dt_value_inline_in(&row, heap, column)), false, -1);
	ReleaseBuffer(buffer);
	table_close(rel, NoLock);
	return (struct varlena *) DatumGetPointer(copy);
}
