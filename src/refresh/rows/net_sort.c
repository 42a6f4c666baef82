/*
 * net_sort.c
 *		Net more changes than fit in memory.
 *
 * Rows are sorted by hash, which needs no ordering of their types and spills to
 * disk like any sort.  Rows with the same hash are then compared.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "refresh/rows/net_sort.h"

/* The sort keys, which come before the columns of a change. */
enum
{
	SORT_KEY_HASH,
	SORT_ROW_HASH,
	SORT_TID, /* 0 for none, so that a table's rows come after what may cancel them */
	SORT_NKEYS
};

struct DtNetSort
{
	int ncolumns; /* without the weight */
	DtImageType *types;
	Tuplesortstate *state;
	TupleTableSlot *input;
};

/* The distinct rows with one hash: nearly always one. */
typedef struct Run
{
	DtNetSort *sort;
	DtNetFunction receive;
	void *arg;
	MemoryContext context;
	int64 key_hash;
	int64 row_hash;
	List *changes;
} Run;

static TupleDesc
make_sort_desc(TupleDesc desc)
{
	TupleDesc sorted = CreateTemplateTupleDesc(SORT_NKEYS + desc->natts);

	for (int i = 0; i < SORT_NKEYS; i++)
		TupleDescInitEntry(sorted, i + 1, NULL, INT8OID, -1, 0);
	for (int i = 0; i < desc->natts; i++)
		TupleDescCopyEntry(sorted, SORT_NKEYS + i + 1, desc, i + 1);
	return sorted;
}

DtNetSort *
dt_net_sort_create(TupleDesc desc)
{
	DtNetSort *sort = palloc0(sizeof(DtNetSort));
	TupleDesc sorted = make_sort_desc(desc);
	AttrNumber columns[SORT_NKEYS] = {1, 2, 3};
	Oid operators[SORT_NKEYS] = {Int8LessOperator, Int8LessOperator, Int8LessOperator};
	Oid collations[SORT_NKEYS] = {0};
	bool nulls_first[SORT_NKEYS] = {0};

	sort->ncolumns = desc->natts - 1;
	sort->types = dt_image_types(desc);
	sort->input = MakeSingleTupleTableSlot(sorted, &TTSOpsVirtual);
	sort->state = tuplesort_begin_heap(sorted,
									   SORT_NKEYS,
									   columns,
									   operators,
									   collations,
									   nulls_first,
									   work_mem,
									   NULL,
									   TUPLESORT_NONE);
	return sort;
}

void
dt_net_sort_put(DtNetSort *sort, const DtChange *change, uint64 row_hash)
{
	TupleTableSlot *slot = ExecClearTuple(sort->input);
	int64 tid = (int64) ItemPointerGetBlockNumberNoCheck(&change->tid) << 16 |
				ItemPointerGetOffsetNumberNoCheck(&change->tid);

	memset(slot->tts_isnull, false, slot->tts_tupleDescriptor->natts);
	slot->tts_values[SORT_KEY_HASH] = UInt64GetDatum(change->key_hash);
	slot->tts_values[SORT_ROW_HASH] = UInt64GetDatum(row_hash);
	slot->tts_values[SORT_TID] = Int64GetDatum(tid);
	memcpy(slot->tts_values + SORT_NKEYS, change->values, sort->ncolumns * sizeof(Datum));
	memcpy(slot->tts_isnull + SORT_NKEYS, change->nulls, sort->ncolumns);
	slot->tts_values[SORT_NKEYS + sort->ncolumns] = Int64GetDatum(change->weight);
	tuplesort_puttupleslot(sort->state, ExecStoreVirtualTuple(slot));
}

static DtChange *
find_change(Run *run, DtChange *wanted)
{
	ListCell *cell;

	foreach(cell, run->changes)
		if (dt_change_same_row(run->sort->types, run->sort->ncolumns, lfirst(cell), wanted))
			return lfirst(cell);
	return NULL;
}

static void
keep_change(Run *run, DtChange *change, TupleTableSlot *slot)
{
	MemoryContext caller = MemoryContextSwitchTo(run->context);
	TupleDesc sorted = slot->tts_tupleDescriptor;
	DtChange *copy = palloc(sizeof(DtChange));
	Datum *values = palloc(sorted->natts * sizeof(Datum));
	bool *nulls = palloc(sorted->natts);

	heap_deform_tuple(ExecCopySlotHeapTuple(slot), sorted, values, nulls);
	*copy = *change;
	copy->values = values + SORT_NKEYS;
	copy->nulls = nulls + SORT_NKEYS;
	run->changes = lappend(run->changes, copy);
	MemoryContextSwitchTo(caller);
}

static void
end_run(Run *run)
{
	ListCell *cell;

	foreach(cell, run->changes)
	{
		DtChange *change = lfirst(cell);

		change->values[run->sort->ncolumns] = Int64GetDatum(change->weight);
		if (change->weight != 0)
			run->receive(change, run->arg);
	}
	run->changes = NIL;
	MemoryContextReset(run->context);
}

static void
net_row(Run *run, TupleTableSlot *slot)
{
	DtChange change = {slot->tts_values + SORT_NKEYS, slot->tts_isnull + SORT_NKEYS};
	int64 key_hash = DatumGetInt64(slot->tts_values[SORT_KEY_HASH]);
	int64 row_hash = DatumGetInt64(slot->tts_values[SORT_ROW_HASH]);
	int64 tid = DatumGetInt64(slot->tts_values[SORT_TID]);
	DtChange *same;

	if (key_hash != run->key_hash || row_hash != run->row_hash)
		end_run(run);
	run->key_hash = key_hash;
	run->row_hash = row_hash;

	change.weight = DatumGetInt64(change.values[run->sort->ncolumns]);
	change.key_hash = key_hash;
	same = find_change(run, &change);
	if (tid != 0 && (same == NULL || same->weight == 0))
	{
		ItemPointerSet(&change.tid, tid >> 16, tid & PG_UINT16_MAX);
		run->receive(&change, run->arg);
	}
	else if (same == NULL)
		keep_change(run, &change, slot);
	else
		dt_change_add_weight(same, change.weight);
}

void
dt_net_sort_drain(DtNetSort *sort, DtNetFunction receive, void *arg)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(sort->input->tts_tupleDescriptor,
													&TTSOpsMinimalTuple);
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "netted row", ALLOCSET_DEFAULT_SIZES);
	Run run = {sort, receive, arg};
	MemoryContext caller;

	run.context = AllocSetContextCreate(CurrentMemoryContext, "netted run", ALLOCSET_DEFAULT_SIZES);
	tuplesort_performsort(sort->state);
	caller = MemoryContextSwitchTo(row_context);
	while (tuplesort_gettupleslot(sort->state, true, false, slot, NULL))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		net_row(&run, slot);
		MemoryContextReset(row_context);
	}
	end_run(&run);
	MemoryContextSwitchTo(caller);

	MemoryContextDelete(row_context);
	MemoryContextDelete(run.context);
	ExecDropSingleTupleTableSlot(slot);
	ExecDropSingleTupleTableSlot(sort->input);
	tuplesort_end(sort->state);
}
