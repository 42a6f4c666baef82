/*
 * counts_scan.c
 *		Read a key's values in order from a counts stage that has been updated.
 *
 * In a fresh read, the blocks that the overlay adds are sorted in memory, and merged
 * with the stored ones that it does not remove.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"

#include "compat.h"
#include "compiler/stages/counts.h"
#include "refresh/apply/overlay.h"
#include "refresh/stages/counts_scan.h"
#include "refresh/stages/cursor.h"
#include "refresh/stages/value_block.h"

/* A row that an overlay adds. */
typedef struct AddedRow
{
	int64 hash;
	Datum value;
	HeapTuple tuple;
} AddedRow;

struct DtCounts
{
	DtStageTable *table;
	DtCursor *cursor;
	SortSupportData order;
	int value; /* where those are in a row */
	int block;
	DtImageType type;
	int nkeys; /* with the hash */

	TupleTableSlot *start;
	ScanDirection direction;
	bool needs_stored;
	TupleTableSlot *stored; /* the cursor's next row; NULL after the last */

	DtOverlay *overlay; /* may be NULL */
	AddedRow *added;	/* by hash and value */
	int64 nadded;
	int64 next_added;
	TupleTableSlot *added_row;

	/* The block at hand. */
	MemoryContext block_context;
	DtCountedValue *values;
	int nvalues;
	int next_value;
	bool has_start_block; /* forward, the blocks after it take a seek of their own */
};

int
dt_counts_compare(DtCounts *counts, Datum a, Datum b)
{
	return ApplySortComparator(a, false, b, false, &counts->order);
}

static int
compare_added(const void *first, const void *second, void *counts)
{
	const AddedRow *a = first;
	const AddedRow *b = second;

	if (a->hash != b->hash)
		return a->hash < b->hash ? -1 : 1;
	return dt_counts_compare(counts, a->value, b->value);
}

static void
check_memory(Size size)
{
	if (size > Min((Size) work_mem * 1024, MaxAllocSize))
		ereport(ERROR,
				errcode(DT_ERRCODE_TOO_COSTLY),
				errmsg_internal("the changed values do not fit in work_mem"));
}

static void
sort_added(DtCounts *counts)
{
	DtOverlay *overlay = counts->overlay;
	TupleTableSlot *slot = MakeSingleTupleTableSlot(overlay->desc, &TTSOpsMinimalTuple);
	Size size = overlay->nadded * sizeof(AddedRow);

	check_memory(size);
	counts->added = palloc(size);
	tuplestore_select_read_pointer(overlay->added, 0);
	tuplestore_rescan(overlay->added);
	while (tuplestore_gettupleslot(overlay->added, true, false, slot))
	{
		AddedRow *row = &counts->added[counts->nadded];
		bool isnull;

		CHECK_FOR_INTERRUPTS();
		row->tuple = ExecCopySlotHeapTuple(slot);
		row->hash = DatumGetInt64(heap_getattr(row->tuple, DT_STAGE_HASH, overlay->desc, &isnull));
		row->value = heap_getattr(row->tuple, counts->value + 1, overlay->desc, &isnull);
		counts->nadded++;
		size += GetMemoryChunkSpace(row->tuple);
		check_memory(size);
	}
	ExecDropSingleTupleTableSlot(slot);
	qsort_interruptible(counts->added, counts->nadded, sizeof(AddedRow), compare_added, counts);
}

DtCounts *
dt_counts_open(DtStageState *state)
{
	DtStage *stage = state->stage;
	DtCounts *counts = palloc0(sizeof(DtCounts));
	TupleDesc desc = dt_stage_desc(stage);

	counts->table = dt_stage_table_open_to_read(state);
	counts->cursor = dt_cursor_open(stage, counts->table);
	counts->value = dt_counts_first_attnum(stage) - 1;
	counts->block = dt_counts_block_attnum(stage) - 1;
	counts->type = dt_image_type(TupleDescAttr(desc, counts->value)->atttypid);
	counts->nkeys = dt_stage_last_key(stage);
	dt_counts_prepare_order(stage, &counts->order);
	counts->block_context =
		AllocSetContextCreate(CurrentMemoryContext, "block", ALLOCSET_DEFAULT_SIZES);
	counts->start = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	counts->added_row = MakeSingleTupleTableSlot(desc, &TTSOpsHeapTuple);
	if (dt_cursor_norder(counts->cursor) == 0)
	{
		dt_counts_close(counts);
		return NULL;
	}

	counts->overlay = state->overlay;
	if (counts->overlay != NULL)
		sort_added(counts);
	return counts;
}

void
dt_counts_close(DtCounts *counts)
{
	ExecDropSingleTupleTableSlot(counts->start);
	ExecDropSingleTupleTableSlot(counts->added_row);
	MemoryContextDelete(counts->block_context);
	dt_cursor_close(counts->cursor);
	dt_rows_end(dt_stage_table_close(counts->table));
}

/* Starts on the blocks that begin after the start's value, or backward on the others. */
static void
seek_blocks(DtCounts *counts, ScanDirection direction)
{
	TupleTableSlot *start = counts->start;
	int64 hash = DatumGetInt64(start->tts_values[DT_STAGE_HASH - 1]);
	bool has_value = !start->tts_isnull[counts->value];
	bool backward = ScanDirectionIsBackward(direction);
	int64 low = 0;
	int64 high = counts->nadded;

	dt_cursor_seek(counts->cursor, start, has_value ? 1 : 0, direction, backward || !has_value);
	counts->direction = direction;
	counts->needs_stored = true;

	while (low < high)
	{
		int64 middle = low + (high - low) / 2;
		AddedRow *row = &counts->added[middle];
		bool is_before = row->hash < hash;

		if (row->hash == hash && has_value)
			is_before = dt_counts_compare(counts, row->value, start->tts_values[counts->value]) <=
						0;
		else if (row->hash == hash)
			is_before = backward;
		if (is_before)
			low = middle + 1;
		else
			high = middle;
	}
	counts->next_added = backward ? low - 1 : low;
}

static TupleTableSlot *
peek_stored(DtCounts *counts)
{
	while (counts->needs_stored)
	{
		TupleTableSlot *row = counts->stored = dt_cursor_next(counts->cursor);

		counts->needs_stored = row != NULL && counts->overlay != NULL &&
							   dt_overlay_removes(counts->overlay, (DtRowId){.tid = row->tts_tid});
	}
	return counts->stored;
}

static TupleTableSlot *
peek_added(DtCounts *counts)
{
	int64 hash = DatumGetInt64(counts->start->tts_values[DT_STAGE_HASH - 1]);

	for (; counts->next_added >= 0 && counts->next_added < counts->nadded &&
		   counts->added[counts->next_added].hash == hash;
		 counts->next_added += counts->direction)
	{
		TupleTableSlot *row =
			ExecStoreHeapTuple(counts->added[counts->next_added].tuple, counts->added_row, false);

		slot_getallattrs(row);
		if (dt_stage_table_same_key(counts->table, row, counts->start))
			return row;
	}
	return NULL;
}

static bool
read_block(DtCounts *counts)
{
	MemoryContext caller;
	TupleTableSlot *row = peek_stored(counts);
	TupleTableSlot *added = peek_added(counts);

	if (added != NULL && (row == NULL || (dt_cursor_compare(counts->cursor, 1, added, row) < 0) ==
											 ScanDirectionIsForward(counts->direction)))
	{
		row = added;
		counts->next_added += counts->direction;
	}
	else if (row != NULL)
		counts->needs_stored = true;
	else
		return false;

	MemoryContextReset(counts->block_context);
	caller = MemoryContextSwitchTo(counts->block_context);
	counts->nvalues =
		dt_value_block_read(counts->type, row->tts_values[counts->block], &counts->values);
	counts->next_value = ScanDirectionIsForward(counts->direction) ? 0 : counts->nvalues - 1;
	MemoryContextSwitchTo(caller);
	return true;
}

void
dt_counts_seek(DtCounts *counts, const Datum *values, const bool *nulls, const Datum *start,
			   ScanDirection direction)
{
	TupleTableSlot *row = ExecClearTuple(counts->start);
	int nbefore = 0;

	memset(row->tts_isnull, true, row->tts_tupleDescriptor->natts);
	memcpy(row->tts_values, values, counts->nkeys * sizeof(Datum));
	memcpy(row->tts_isnull, nulls, counts->nkeys);
	row->tts_values[counts->value] = start != NULL ? *start : 0;
	row->tts_isnull[counts->value] = start == NULL;
	ExecStoreVirtualTuple(row);

	counts->nvalues = 0;
	seek_blocks(counts, start != NULL ? BackwardScanDirection : direction);
	if (start != NULL)
		(void) read_block(counts);
	while (start != NULL && nbefore < counts->nvalues &&
		   dt_counts_compare(counts, counts->values[nbefore].value, *start) < 0)
		nbefore++;
	counts->has_start_block = start != NULL && ScanDirectionIsForward(direction);
	counts->direction = direction;
	counts->next_value = ScanDirectionIsForward(direction) ? nbefore : nbefore - 1;
}

bool
dt_counts_next(DtCounts *counts, Datum *value, int64 *count)
{
	DtCountedValue *next;

	if (counts->next_value < 0 || counts->next_value >= counts->nvalues)
	{
		if (counts->has_start_block)
			seek_blocks(counts, ForwardScanDirection);
		counts->has_start_block = false;
		if (!read_block(counts))
			return false;
	}
	next = &counts->values[counts->next_value];
	counts->next_value += counts->direction;
	*value = datumCopy(next->value, counts->type.by_value, counts->type.length);
	*count = next->count;
	return true;
}
