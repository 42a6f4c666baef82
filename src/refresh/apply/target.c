/*
 * target.c
 *		A dynamic table, seen as the output columns of its query.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/memutils.h"
#include "utils/partcache.h"
#include "utils/snapmgr.h"

#include "base/catalog.h"
#include "catalog/partitions.h"
#include "compat.h"
#include "compiler/queries/builder.h"
#include "refresh/apply/target.h"
#include "refresh/partitions/routing.h"
#include "refresh/rows/reads.h"

typedef struct Subtraction
{
	DtNetter *netter;
	DtRowExpr *spared;
} Subtraction;

DtTarget *
dt_target_open(Oid relid)
{
	DtTarget *target = palloc0(sizeof(DtTarget));
	TupleDesc desc;
	PartitionKey key;

	target->rel = table_open(relid, NoLock);
	desc = RelationGetDescr(target->rel);
	key = RelationGetPartitionKey(target->rel);
	target->key_column = -1;
	target->attnums = palloc(desc->natts * sizeof(AttrNumber));
	for (int attnum = 1; attnum <= desc->natts; attnum++)
	{
		if (TupleDescAttr(desc, attnum - 1)->attisdropped)
			continue;
		if (key != NULL && key->partattrs[0] == attnum)
			target->key_column = target->ncolumns;
		target->attnums[target->ncolumns++] = attnum;
		target->columns = lappend(target->columns, dt_builder_var(1, desc, attnum));
	}
	target->changes_desc = dt_builder_changes_desc(target->columns);
	target->types = dt_image_types(target->changes_desc);
	return target;
}

void
dt_target_close(DtTarget *target)
{
	table_close(target->rel, NoLock);
}

NullableDatum
dt_target_partition_key(const DtTarget *target, Datum *values, bool *nulls)
{
	return (NullableDatum){values[target->key_column], nulls[target->key_column]};
}

Oid
dt_target_partition(const DtTarget *target, Datum *values, bool *nulls)
{
	if (!dt_target_is_partitioned(target))
		return InvalidOid;
	return dt_routing_find(target->rel, dt_target_partition_key(target, values, nulls));
}

TupleTableSlot *
dt_target_store(DtTarget *target, TupleTableSlot *slot, Datum *values, bool *nulls)
{
	ExecStoreAllNullTuple(slot);
	for (int i = 0; i < target->ncolumns; i++)
	{
		slot->tts_values[target->attnums[i] - 1] = values[i];
		slot->tts_isnull[target->attnums[i] - 1] = nulls[i];
	}
	return slot;
}

/* Returns the number of rows. */
static int64
scan_heap(Oid relid, DtNetFunction receive, void *arg)
{
	DtTarget *target = dt_target_open(relid);
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "stored row", ALLOCSET_DEFAULT_SIZES);
	TupleTableSlot *slot = table_slot_create(target->rel, NULL);
	Datum *values = palloc(target->ncolumns * sizeof(Datum));
	bool *nulls = palloc(target->ncolumns);
	TableScanDesc scan;
	int64 count = 0;

	dt_catalog_advance_command();
	scan = table_beginscan(target->rel, GetActiveSnapshot(), 0, NULL);
	for (; table_scan_getnextslot(scan, ForwardScanDirection, slot); count++)
	{
		MemoryContext caller = MemoryContextSwitchTo(row_context);

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < target->ncolumns; i++)
			values[i] = slot_getattr(slot, target->attnums[i], &nulls[i]);
		receive(&(DtChange){values, nulls, -1, .tid = slot->tts_tid}, arg);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_context);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	MemoryContextDelete(row_context);
	dt_target_close(target);
	return count;
}

void
dt_target_scan(Oid relid, DtNetFunction receive, void *arg)
{
	if (!dt_is_partitioned(relid))
		(void) scan_heap(relid, receive, arg);
	foreach_oid(partition, dt_partitions_of(relid, AccessShareLock))
		dt_reads_note(scan_heap(partition, receive, arg));
}

static void
subtract_row(DtChange *row, void *arg)
{
	Subtraction *subtraction = arg;

	if (subtraction->spared == NULL ||
		!dt_row_expr_is(subtraction->spared, true, row->values, row->nulls))
		dt_netter_subtract(subtraction->netter, row->values, row->nulls, &row->tid);
}

void
dt_target_subtract_rows(DtTarget *target, DtNetter *netter, DtRowExpr *spared)
{
	dt_target_scan(RelationGetRelid(target->rel), subtract_row, &(Subtraction){netter, spared});
}

Bitmapset *
dt_target_index_columns(DtTarget *target, Relation index)
{
	Bitmapset *attnums = NULL;
	Bitmapset *columns = NULL;
	bool whole_row;

	pull_varattnos((Node *) RelationGetIndexExpressions(index), 1, &attnums);
	pull_varattnos((Node *) RelationGetIndexPredicate(index), 1, &attnums);
	whole_row = bms_is_member(0 - FirstLowInvalidHeapAttributeNumber, attnums);
	for (int i = 0; i < index->rd_index->indnkeyatts; i++)
		attnums = bms_add_member(attnums,
								 index->rd_index->indkey.values[i] -
									 FirstLowInvalidHeapAttributeNumber);

	for (int i = 0; i < target->ncolumns; i++)
		if (whole_row ||
			bms_is_member(target->attnums[i] - FirstLowInvalidHeapAttributeNumber, attnums))
			columns = bms_add_member(columns, i);
	return columns;
}

Bitmapset *
dt_target_output_columns(DtTarget *target, const Bitmapset *attnums)
{
	Bitmapset *columns = NULL;

	for (int i = 0; i < target->ncolumns; i++)
		if (bms_is_member(target->attnums[i], attnums))
			columns = bms_add_member(columns, i);
	return columns;
}

DtHasher *
dt_target_hasher(DtTarget *target, const Bitmapset *columns)
{
	DtHasher *hasher = dt_hasher_create();

	for (int column = -1; (column = bms_next_member(columns, column)) >= 0;)
		dt_hasher_add_image(hasher, column, TupleDescAttr(target->changes_desc, column)->atttypid);
	return hasher;
}
