/*
 * overlay.c
 *		Changes to a dynamic table or a stage that are held instead of written.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "refresh/apply/overlay.h"
#include "refresh/apply/target.h"

DtOverlay *
dt_overlay_create(Oid relid)
{
	DtOverlay *overlay = palloc0(sizeof(DtOverlay));
	Relation rel = table_open(relid, NoLock);

	overlay->relid = relid;
	overlay->desc = CreateTupleDescCopy(RelationGetDescr(rel));
	overlay->added = tuplestore_begin_heap(false, false, work_mem);
	overlay->capacity = 64;
	overlay->removed = palloc(overlay->capacity * sizeof(DtRowId));
	table_close(rel, NoLock);
	return overlay;
}

void
dt_overlay_end(DtOverlay *overlay)
{
	tuplestore_end(overlay->added);
	pfree(overlay->removed);
}

void
dt_overlay_add(DtOverlay *overlay, const Datum *values, const bool *nulls)
{
	Datum *row = palloc(overlay->desc->natts * sizeof(Datum));
	bool *absent = palloc(overlay->desc->natts);
	HeapTuple tuple;

	for (int i = 0; i < overlay->desc->natts; i++)
	{
		bool dropped = TupleDescAttr(overlay->desc, i)->attisdropped;

		row[i] = dropped ? (Datum) 0 : *values++;
		absent[i] = dropped || *nulls++;
	}

	/* It outlasts the locks on the stages that its values may be toasted in. */
	tuple = toast_build_flattened_tuple(overlay->desc, row, absent);
	tuplestore_puttuple(overlay->added, tuple);
	heap_freetuple(tuple);
	overlay->nadded++;
	pfree(row);
	pfree(absent);
}

void
dt_overlay_remove(DtOverlay *overlay, DtRowId row)
{
	Assert(!overlay->complete);
	if (overlay->nremoved == overlay->capacity)
	{
		overlay->capacity *= 2;
		overlay->removed = repalloc_huge(overlay->removed, overlay->capacity * sizeof(DtRowId));
	}
	overlay->removed[overlay->nremoved++] = row;
}

void
dt_overlay_clear(DtOverlay *overlay)
{
	tuplestore_clear(overlay->added);
	overlay->nadded = overlay->nremoved = 0;
	overlay->complete = false;
}

static int
compare_rows(const void *a, const void *b)
{
	DtRowId first = *(const DtRowId *) a;
	DtRowId second = *(const DtRowId *) b;

	if (first.partition != second.partition)
		return first.partition < second.partition ? -1 : 1;
	return ItemPointerCompare(&first.tid, &second.tid);
}

void
dt_overlay_complete(DtOverlay *overlay)
{
	qsort(overlay->removed, overlay->nremoved, sizeof(DtRowId), compare_rows);
	overlay->complete = true;
}

int64
dt_overlay_size(const DtOverlay *overlay)
{
	return overlay != NULL ? overlay->nadded + overlay->nremoved : 0;
}

bool
dt_overlay_removes(const DtOverlay *overlay, DtRowId row)
{
	Assert(overlay->complete);
	return overlay->removes_all ||
		   bsearch(&row, overlay->removed, overlay->nremoved, sizeof(row), compare_rows) != NULL;
}

typedef struct Takeover
{
	DtOverlay *overlay;
	DtTarget *target;
} Takeover;

static void
add_unless_removed(DtChange *row, void *arg)
{
	Takeover *takeover = arg;
	DtRowId id = {dt_target_partition(takeover->target, row->values, row->nulls), row->tid};

	if (!dt_overlay_removes(takeover->overlay, id))
		dt_overlay_add(takeover->overlay, row->values, row->nulls);
}

void
dt_overlay_take_over(DtOverlay *overlay)
{
	Takeover takeover = {overlay, dt_target_open(overlay->relid)};

	dt_target_scan(overlay->relid, add_unless_removed, &takeover);
	dt_target_close(takeover.target);
	overlay->removes_all = true;
}

static void
deliver_row(TupleTableSlot *row, Bitmapset *columns, int weight, DtChangeFunction deliver,
			void *arg)
{
	Datum values[MaxHeapAttributeNumber];
	bool nulls[MaxHeapAttributeNumber];
	int count = 0;

	CHECK_FOR_INTERRUPTS();
	for (int attnum = -1; (attnum = bms_next_member(columns, attnum)) >= 0; count++)
		values[count] = slot_getattr(row, attnum, &nulls[count]);
	deliver(values, nulls, weight, arg);
}

/* A partition lacks the columns that were dropped before it was made. */
static Bitmapset *
columns_in(Oid heap, Oid relid, Bitmapset *columns)
{
	Bitmapset *own = NULL;

	if (heap == relid)
		return columns;
	for (int attnum = -1; (attnum = bms_next_member(columns, attnum)) >= 0;)
		own = bms_add_member(own, get_attnum(heap, get_attname(relid, (AttrNumber) attnum, false)));
	return own;
}

/* Delivers the removed rows from "first" on that are in one heap, and returns where they end. */
static int64
deliver_removed(DtOverlay *overlay, int64 first, Bitmapset *columns, DtChangeFunction deliver,
				void *arg)
{
	Oid partition = overlay->removed[first].partition;
	Relation rel = table_open(OidIsValid(partition) ? partition : overlay->relid, AccessShareLock);
	TupleTableSlot *stored = table_slot_create(rel, NULL);
	int64 next = first;

	columns = columns_in(RelationGetRelid(rel), overlay->relid, columns);
	for (; next < overlay->nremoved && overlay->removed[next].partition == partition; next++)
	{
		if (!table_tuple_fetch_row_version(rel, &overlay->removed[next].tid, SnapshotAny, stored))
			elog(ERROR, "could not fetch a row of \"%s\" again", RelationGetRelationName(rel));
		deliver_row(stored, columns, -1, deliver, arg);
	}
	ExecDropSingleTupleTableSlot(stored);
	table_close(rel, NoLock);
	return next;
}

void
dt_overlay_read(DtOverlay *overlay, Bitmapset *columns, DtChangeFunction deliver, void *arg)
{
	TupleTableSlot *added = MakeSingleTupleTableSlot(overlay->desc, &TTSOpsMinimalTuple);

	Assert(overlay->complete && !overlay->removes_all);
	for (int64 i = 0; i < overlay->nremoved;)
		i = deliver_removed(overlay, i, columns, deliver, arg);

	/* Scans have read pointers of their own. */
	tuplestore_select_read_pointer(overlay->added, 0);
	tuplestore_rescan(overlay->added);
	while (tuplestore_gettupleslot(overlay->added, true, false, added))
		deliver_row(added, columns, 1, deliver, arg);

	ExecDropSingleTupleTableSlot(added);
}
