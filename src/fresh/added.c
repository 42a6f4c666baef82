/*
 * added.c
 *		Go through the rows that an overlay adds, as an index scan would.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/sortsupport.h"
#include "utils/tuplesort.h"

#include "compiler/tree/expr.h"
#include "fresh/added.h"

typedef struct Hashed
{
	uint32 hash;
	MinimalTuple row;
} Hashed;

struct DtAdded
{
	DtOverlay *overlay;
	int read_pointer;
	TupleTableSlot *slot;
	bool waiting; /* the slot's row has not been returned yet */
	bool exhausted;

	const Sort *sort;
	SortSupport comparators;
	Tuplesortstate *sorted;

	/* In memory, like the rows of a hashed subplan. */
	Hashed *by_hash;
	int64 nhashed;
	FmgrInfo hash_key;
	Oid collation;
	uint32 wanted;
	int64 position;
};

/* A copy, because another scan of the overlay may move on while this row is in use. */
static bool
read_overlay(DtAdded *added)
{
	CHECK_FOR_INTERRUPTS();
	tuplestore_select_read_pointer(added->overlay->added, added->read_pointer);
	return tuplestore_gettupleslot(added->overlay->added, true, true, added->slot);
}

static void
rewind_overlay(DtAdded *added)
{
	tuplestore_select_read_pointer(added->overlay->added, added->read_pointer);
	tuplestore_rescan(added->overlay->added);
}

static void
sort_rows(DtAdded *added, const Sort *sort)
{
	added->sort = sort;
	added->comparators = palloc0(sort->numCols * sizeof(SortSupportData));
	for (int i = 0; i < sort->numCols; i++)
	{
		added->comparators[i].ssup_cxt = CurrentMemoryContext;
		added->comparators[i].ssup_collation = sort->collations[i];
		added->comparators[i].ssup_nulls_first = sort->nullsFirst[i];
		PrepareSortSupportFromOrderingOp(sort->sortOperators[i], &added->comparators[i]);
	}

	added->sorted = tuplesort_begin_heap(added->overlay->desc,
										 sort->numCols,
										 sort->sortColIdx,
										 sort->sortOperators,
										 sort->collations,
										 sort->nullsFirst,
										 work_mem,
										 NULL,
										 TUPLESORT_RANDOMACCESS);
	while (read_overlay(added))
		tuplesort_puttupleslot(added->sorted, added->slot);
	tuplesort_performsort(added->sorted);
}

static int
compare_hashes(const void *a, const void *b)
{
	uint32 left = ((const Hashed *) a)->hash;
	uint32 right = ((const Hashed *) b)->hash;

	return (left > right) - (left < right);
}

static void
hash_rows(DtAdded *added, const OpExpr *equality)
{
	AttrNumber attnum = dt_expr_var(linitial(equality->args))->varattno;
	RegProcedure of_column;
	RegProcedure of_key;
	FmgrInfo hash_column;

	if (!get_op_hash_functions(equality->opno, &of_column, &of_key))
		elog(ERROR, "could not find hash function for hash operator %u", equality->opno);
	fmgr_info(of_column, &hash_column);
	fmgr_info(of_key, &added->hash_key);
	added->collation = equality->inputcollid;

	added->by_hash = MemoryContextAllocHuge(CurrentMemoryContext,
											added->overlay->nadded * sizeof(Hashed));
	while (read_overlay(added))
	{
		bool isnull;
		Datum value = slot_getattr(added->slot, attnum, &isnull);

		if (!isnull)
			added->by_hash[added->nhashed++] =
				(Hashed){DatumGetUInt32(FunctionCall1Coll(&hash_column, added->collation, value)),
						 ExecCopySlotMinimalTuple(added->slot)};
	}
	qsort(added->by_hash, added->nhashed, sizeof(Hashed), compare_hashes);
}

DtAdded *
dt_added_begin(DtOverlay *overlay, const Sort *sort, const OpExpr *equality)
{
	DtAdded *added = palloc0(sizeof(DtAdded));

	added->overlay = overlay;
	added->read_pointer = tuplestore_alloc_read_pointer(overlay->added, EXEC_FLAG_REWIND);
	added->slot = MakeSingleTupleTableSlot(overlay->desc, &TTSOpsMinimalTuple);
	rewind_overlay(added);
	if (sort != NULL)
		sort_rows(added, sort);
	else if (equality != NULL)
		hash_rows(added, equality);
	return added;
}

void
dt_added_end(DtAdded *added)
{
	ExecDropSingleTupleTableSlot(added->slot);
	if (added->sorted != NULL)
		tuplesort_end(added->sorted);
}

static void
seek(DtAdded *added, uint32 hash)
{
	int64 end = added->nhashed;

	added->wanted = hash;
	for (added->position = 0; added->position < end;)
	{
		int64 middle = added->position + (end - added->position) / 2;

		if (added->by_hash[middle].hash < hash)
			added->position = middle + 1;
		else
			end = middle;
	}
}

void
dt_added_rescan(DtAdded *added, Datum key, bool isnull)
{
	added->waiting = added->exhausted = false;
	if (added->sorted != NULL)
		tuplesort_rescan(added->sorted);
	else if (added->by_hash == NULL)
		rewind_overlay(added);
	else if (isnull)
		added->exhausted = true;
	else
		seek(added, DatumGetUInt32(FunctionCall1Coll(&added->hash_key, added->collation, key)));
}

static bool
fetch(DtAdded *added)
{
	if (added->sorted != NULL)
		return tuplesort_gettupleslot(added->sorted, true, false, added->slot, NULL);
	if (added->by_hash == NULL)
		return read_overlay(added);
	if (added->position == added->nhashed || added->by_hash[added->position].hash != added->wanted)
		return false;
	ExecStoreMinimalTuple(added->by_hash[added->position++].row, added->slot, false);
	return true;
}

static bool
sorts_after(DtAdded *added, TupleTableSlot *bound, AttrNumber first_key)
{
	for (int i = 0; i < added->sort->numCols; i++)
	{
		bool own_is_null;
		bool other_is_null;
		Datum own = slot_getattr(added->slot, added->sort->sortColIdx[i], &own_is_null);
		Datum other = slot_getattr(bound, first_key + i, &other_is_null);
		int comparison =
			ApplySortComparator(own, own_is_null, other, other_is_null, &added->comparators[i]);

		if (comparison != 0)
			return comparison > 0;
	}
	return false;
}

TupleTableSlot *
dt_added_next(DtAdded *added, TupleTableSlot *bound, AttrNumber first_key)
{
	if (added->exhausted || (bound != NULL && added->sort == NULL))
		return NULL;
	added->exhausted = !added->waiting && !fetch(added);
	added->waiting = !added->exhausted && bound != NULL && sorts_after(added, bound, first_key);
	return added->exhausted || added->waiting ? NULL : added->slot;
}
