/*
 * locator_scan.c
 *		Find rows of a dynamic table by its locator.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/tableam.h"
#include "catalog/index.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "base/catalog.h"
#include "compat.h"
#include "refresh/apply/locator_scan.h"
#include "refresh/rows/reads.h"

struct DtLocator
{
	DtTarget *target;
	MemoryContext context;
	Relation index;
	IndexInfo *info;
	ScanKeyData *keys;
	IndexScanDesc scan;
	EState *estate;
	Datum *values; /* that are searched for */
	bool *nulls;
	TupleTableSlot *wanted;
	TupleTableSlot *found;
	ItemPointerData last; /* that was found, or invalid */

	/* That of a partitioned table only hands each search on, to a partition's own. */
	HTAB *partitions;
	DtLocator *searching; /* NULL if the row has no partition */
};

typedef struct PartitionLocator
{
	Oid partition;
	DtLocator *locator;
} PartitionLocator;

DtLocator *
dt_locator_open(DtTarget *target, Oid index)
{
	DtLocator *locator = palloc0(sizeof(DtLocator));
	int nkeys;

	locator->target = target;
	locator->context = CurrentMemoryContext;
	locator->index = index_open(index, AccessShareLock);
	if (dt_target_is_partitioned(target))
	{
		HASHCTL control = {.keysize = sizeof(Oid),
						   .entrysize = sizeof(PartitionLocator),
						   .hcxt = locator->context};

		locator->partitions =
			hash_create("locators", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
		return locator;
	}
	locator->info = BuildIndexInfo(locator->index);
	locator->estate = CreateExecutorState();
	locator->wanted = MakeSingleTupleTableSlot(RelationGetDescr(target->rel), &TTSOpsVirtual);
	locator->found = table_slot_create(target->rel, NULL);
	GetPerTupleExprContext(locator->estate)->ecxt_scantuple = locator->wanted;

	nkeys = IndexRelationGetNumberOfKeyAttributes(locator->index);
	locator->keys = palloc(nkeys * sizeof(ScanKeyData));
	for (int i = 0; i < nkeys; i++)
	{
		Oid type = locator->index->rd_opcintype[i];
		Oid equality =
			get_opfamily_member(locator->index->rd_opfamily[i], type, type, BTEqualStrategyNumber);

		ScanKeyEntryInitialize(&locator->keys[i],
							   0,
							   i + 1,
							   BTEqualStrategyNumber,
							   InvalidOid,
							   locator->index->rd_indcollation[i],
							   get_opcode(equality),
							   (Datum) 0);
	}

	dt_catalog_advance_command();
	locator->scan = dt_index_beginscan(target->rel, locator->index, GetActiveSnapshot(), nkeys);
	return locator;
}

/* Only the partitions that are searched get opened. */
static DtLocator *
locator_of_partition(DtLocator *locator, Datum *values, bool *nulls)
{
	Oid partition = dt_target_partition(locator->target, values, nulls);
	PartitionLocator *entry;
	bool found;

	if (!OidIsValid(partition))
		return NULL;
	entry = hash_search(locator->partitions, &partition, HASH_ENTER, &found);
	if (!found)
	{
		MemoryContext caller = MemoryContextSwitchTo(locator->context);
		DtTarget *target;

		LockRelationOid(partition, AccessShareLock);
		target = dt_target_open(partition);
		entry->locator = dt_locator_open(target,
										 index_get_partition(target->rel,
															 RelationGetRelid(locator->index)));
		MemoryContextSwitchTo(caller);
	}
	return entry->locator;
}

static void
close_partitions(DtLocator *locator)
{
	HASH_SEQ_STATUS scan;
	PartitionLocator *entry;

	hash_seq_init(&scan, locator->partitions);
	while ((entry = hash_seq_search(&scan)) != NULL)
	{
		dt_locator_close(entry->locator);
		dt_target_close(entry->locator->target);
	}
	hash_destroy(locator->partitions);
}

void
dt_locator_close(DtLocator *locator)
{
	index_close(locator->index, NoLock);
	if (locator->partitions != NULL)
	{
		close_partitions(locator);
		return;
	}
	index_endscan(locator->scan);
	ExecDropSingleTupleTableSlot(locator->wanted);
	ExecDropSingleTupleTableSlot(locator->found);
	FreeExecutorState(locator->estate);
}

static void
begin_search(DtLocator *locator, Datum *values, bool *nulls)
{
	TupleTableSlot *wanted = dt_target_store(locator->target, locator->wanted, values, nulls);
	int nkeys = IndexRelationGetNumberOfKeyAttributes(locator->index);
	Datum key_values[INDEX_MAX_KEYS];
	bool key_nulls[INDEX_MAX_KEYS];
	MemoryContext caller;

	locator->values = values;
	locator->nulls = nulls;
	ResetPerTupleExprContext(locator->estate);
	FormIndexDatum(locator->info, wanted, locator->estate, key_values, key_nulls);
	for (int i = 0; i < nkeys; i++)
	{
		locator->keys[i].sk_argument = key_values[i];
		locator->keys[i].sk_flags = key_nulls[i] ? SK_ISNULL | SK_SEARCHNULL : 0;
	}

	/* The index keeps what it allocates for a scan from one search to the next. */
	caller = MemoryContextSwitchTo(locator->context);
	index_rescan(locator->scan, locator->keys, nkeys, NULL, 0);
	MemoryContextSwitchTo(caller);
}

void
dt_locator_search(DtLocator *locator, Datum *values, bool *nulls)
{
	locator->searching = locator->partitions != NULL ?
							 locator_of_partition(locator, values, nulls) :
							 locator;
	if (locator->searching != NULL)
		begin_search(locator->searching, values, nulls);
}

/* The dead versions of a row, which an old snapshot keeps, come before it in the index. */
static bool
fetch_candidate(DtLocator *locator)
{
	MemoryContext caller = MemoryContextSwitchTo(locator->context);
	bool fetched = index_getnext_slot(locator->scan, BackwardScanDirection, locator->found);

	MemoryContextSwitchTo(caller);
	return fetched;
}

static bool
is_wanted(DtLocator *locator, Datum *values, bool *nulls)
{
	DtTarget *target = locator->target;

	slot_getallattrs(locator->found);
	for (int i = 0; i < target->ncolumns; i++)
	{
		int index = target->attnums[i] - 1;

		if (!dt_image_equal(target->types[i],
							locator->found->tts_values[index],
							locator->found->tts_isnull[index],
							values[i],
							nulls[i]))
			return false;
	}
	return true;
}

bool
dt_locator_next(DtLocator *locator, ItemPointer tid)
{
	DtLocator *heap = locator->searching;

	while (heap != NULL && fetch_candidate(heap))
	{
		CHECK_FOR_INTERRUPTS();
		if (heap != locator)
			dt_reads_note(1);
		if (is_wanted(heap, heap->values, heap->nulls))
		{
			*tid = heap->last = heap->found->tts_tid;
			return true;
		}
	}
	return false;
}

/* A heap takes any offset, and says that there is no such row. */
static bool
try_next_row(DtLocator *locator, Datum *values, bool *nulls, ItemPointer tid)
{
	Relation rel = locator->target->rel;
	ItemPointerData next = locator->last;

	if (!ItemPointerIsValid(&next) || rel->rd_rel->relam != HEAP_TABLE_AM_OID)
		return false;
	ItemPointerSetOffsetNumber(&next, OffsetNumberNext(ItemPointerGetOffsetNumber(&next)));
	if (!table_tuple_fetch_row_version(rel, &next, locator->scan->xs_snapshot, locator->found) ||
		!is_wanted(locator, values, nulls))
		return false;

	/* It is read in place of an entry of the index. */
	pgstat_count_index_tuples(locator->index, 1);
	*tid = locator->last = next;
	return true;
}

bool
dt_locator_guess(DtLocator *locator, Datum *values, bool *nulls, ItemPointer tid)
{
	DtLocator *heap = locator->partitions != NULL ? locator_of_partition(locator, values, nulls) :
													locator;
	bool found = heap != NULL && try_next_row(heap, values, nulls, tid);

	if (found && heap != locator)
		dt_reads_note(1);
	return found;
}
