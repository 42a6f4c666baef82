/*
 * netter.c
 *		Add up the weights of identical rows, and drop those that cancel.
 *
 * Rows are sorted by hash, which needs no ordering of their types and spills to
 * disk like any sort.  Rows with the same hash are then compared.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "common/int.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "refresh/image.h"
#include "refresh/netter.h"

/* The sort keys, which come before the columns of a change. */
enum
{
	SORT_KEY_HASH,
	SORT_ROW_HASH,
	SORT_TID, /* 0 for none, so that a table's rows come after what may cancel them */
	SORT_NKEYS
};

struct DtNetter
{
	TupleDesc desc;
	int ncolumns; /* without the weight */
	DtImageType *types;
	DtHasher *key_hasher;
	DtHasher *row_hasher;
	Tuplesortstate *sort;
	TupleTableSlot *input;
};

/* The distinct rows with one hash: nearly always one. */
typedef struct Run
{
	DtNetter *netter;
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

DtNetter *
dt_netter_create(TupleDesc desc, DtHasher *key)
{
	DtNetter *netter = palloc0(sizeof(DtNetter));
	TupleDesc sorted = make_sort_desc(desc);
	AttrNumber columns[SORT_NKEYS] = {1, 2, 3};
	Oid operators[SORT_NKEYS] = {Int8LessOperator, Int8LessOperator, Int8LessOperator};
	Oid collations[SORT_NKEYS] = {0};
	bool nulls_first[SORT_NKEYS] = {0};

	netter->desc = desc;
	netter->ncolumns = desc->natts - 1;
	netter->types = dt_image_types(desc);
	netter->key_hasher = key;
	netter->row_hasher = dt_hasher_create();
	for (int i = 0; i < netter->ncolumns; i++)
		dt_hasher_add_image(netter->row_hasher, i, TupleDescAttr(desc, i)->atttypid);
	netter->input = MakeSingleTupleTableSlot(sorted, &TTSOpsVirtual);
	netter->sort = tuplesort_begin_heap(sorted,
										SORT_NKEYS,
										columns,
										operators,
										collations,
										nulls_first,
										work_mem,
										NULL,
										TUPLESORT_NONE);
	return netter;
}

static void
put(DtNetter *netter, Datum *values, bool *nulls, int64 weight, int64 tid)
{
	TupleTableSlot *slot = ExecClearTuple(netter->input);
	uint64 row_hash = dt_hasher_hash(netter->row_hasher, values, nulls);
	uint64 key_hash = netter->key_hasher != NULL ?
						  dt_hasher_hash(netter->key_hasher, values, nulls) :
						  row_hash;

	memset(slot->tts_isnull, false, slot->tts_tupleDescriptor->natts);
	slot->tts_values[SORT_KEY_HASH] = UInt64GetDatum(key_hash);
	slot->tts_values[SORT_ROW_HASH] = UInt64GetDatum(row_hash);
	slot->tts_values[SORT_TID] = Int64GetDatum(tid);
	for (int i = 0; i < netter->ncolumns; i++)
	{
		slot->tts_values[SORT_NKEYS + i] = values[i];
		slot->tts_isnull[SORT_NKEYS + i] = nulls[i];
	}
	slot->tts_values[SORT_NKEYS + netter->ncolumns] = Int64GetDatum(weight);
	tuplesort_puttupleslot(netter->sort, ExecStoreVirtualTuple(slot));
}

void
dt_netter_add(DtNetter *netter, Datum *values, bool *nulls, int64 weight)
{
	put(netter, values, nulls, weight, 0);
}

void
dt_netter_subtract(DtNetter *netter, Datum *values, bool *nulls, ItemPointer tid)
{
	put(netter,
		values,
		nulls,
		-1,
		(int64) ItemPointerGetBlockNumber(tid) << 16 | ItemPointerGetOffsetNumber(tid));
}

static void
put_change(Datum *values, bool *nulls, void *arg)
{
	DtNetter *netter = arg;

	put(netter, values, nulls, DatumGetInt64(values[netter->ncolumns]), 0);
}

static void
put_row(Datum *values, bool *nulls, void *netter)
{
	put(netter, values, nulls, 1, 0);
}

DtSink
dt_netter_changes_sink(DtNetter *netter)
{
	return (DtSink){put_change, netter};
}

DtSink
dt_netter_rows_sink(DtNetter *netter)
{
	return (DtSink){put_row, netter};
}

static DtChange *
find_change(Run *run, DtChange *wanted)
{
	DtNetter *netter = run->netter;
	ListCell *cell;

	foreach(cell, run->changes)
	{
		DtChange *change = lfirst(cell);
		int i = 0;

		while (i < netter->ncolumns && dt_image_equal(netter->types[i],
													  change->values[i],
													  change->nulls[i],
													  wanted->values[i],
													  wanted->nulls[i]))
			i++;
		if (i == netter->ncolumns)
			return change;
	}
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

		change->values[run->netter->ncolumns] = Int64GetDatum(change->weight);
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

	change.weight = DatumGetInt64(change.values[run->netter->ncolumns]);
	change.key_hash = key_hash;
	same = find_change(run, &change);
	if (tid != 0 && (same == NULL || same->weight == 0))
	{
		ItemPointerSet(&change.tid, tid >> 16, tid & PG_UINT16_MAX);
		run->receive(&change, run->arg);
	}
	else if (same == NULL)
		keep_change(run, &change, slot);
	else if (pg_add_s64_overflow(same->weight, change.weight, &same->weight))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE), errmsg("too many equal rows"));
}

void
dt_netter_drain(DtNetter *netter, DtNetFunction receive, void *arg)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(netter->input->tts_tupleDescriptor,
													&TTSOpsMinimalTuple);
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "netted row", ALLOCSET_DEFAULT_SIZES);
	Run run = {netter, receive, arg};
	MemoryContext caller;

	run.context = AllocSetContextCreate(CurrentMemoryContext, "netted run", ALLOCSET_DEFAULT_SIZES);
	tuplesort_performsort(netter->sort);
	caller = MemoryContextSwitchTo(row_context);
	while (tuplesort_gettupleslot(netter->sort, true, false, slot, NULL))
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
	ExecDropSingleTupleTableSlot(netter->input);
	tuplesort_end(netter->sort);
}

static void
store_change(DtChange *change, void *rows)
{
	dt_rows_add(rows, change->values, change->nulls);
}

DtRows *
dt_netter_store(DtNetter *netter)
{
	DtRows *rows = dt_rows_create(netter->desc);

	dt_netter_drain(netter, store_change, rows);
	return rows;
}
