/*
 * heap.c
 *		Read a source's columns from the file of one of its members, present or former.
 *
 * A description has the length, alignment and form of each of the table's columns, and a
 * TargetEntry for each captured one: its "resno" is the source's number for the column, its
 * "resorigcol" the table's, and its expression the value in rows that are older than the column.
 */
#include "postgres.h"

#include <math.h>

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/plancat.h"
#include "parser/parsetree.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/widening.h"
#include "capture/heap.h"
#include "compat.h"

static TargetEntry *
describe_column(TupleDesc desc, AttrNumber attnum, AttrNumber in_source)
{
	Form_pg_attribute column = TupleDescAttr(desc, attnum - 1);
	bool isnull;
	Datum missing = getmissingattr(desc, attnum, &isnull);
	Const *value = makeConst(column->atttypid,
							 column->atttypmod,
							 column->attcollation,
							 column->attlen,
							 isnull ? 0 : datumCopy(missing, column->attbyval, column->attlen),
							 isnull,
							 column->attbyval);
	TargetEntry *entry = makeTargetEntry((Expr *) value, in_source, NULL, false);

	entry->resorigcol = attnum;
	return entry;
}

List *
dt_heap_describe(Relation rel, const DtColumnMap *map)
{
	TupleDesc desc = RelationGetDescr(rel);
	List *forms = NIL;
	List *captured = NIL;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		forms = lappend(forms, list_make3_int(column->attlen, column->attalign, column->attbyval));
	}
	for (int i = 0; i < map->ncolumns; i++)
	{
		if (!TupleDescAttr(desc, map->in_member[i] - 1)->attisdropped)
			captured = lappend(captured,
							   describe_column(desc, map->in_member[i], map->in_source[i]));
	}
	return list_make2(forms, captured);
}

static TupleDesc
make_desc(List *forms)
{
	TupleDesc desc = CreateTemplateTupleDesc(list_length(forms));

	foreach_ptr(List, form, forms)
	{
		int i = foreach_current_index(form);
		Form_pg_attribute column = memset(TupleDescAttr(desc, i), 0, ATTRIBUTE_FIXED_PART_SIZE);

		column->attnum = (AttrNumber) (i + 1);
		column->attlen = (int16) linitial_int(form);
		column->attalign = (char) lsecond_int(form);
		column->attbyval = lthird_int(form);
		dt_finish_attribute(desc, i);
	}
	return desc;
}

static DtHeap *
make_heap(Oid relid, List *description, Oid source, const DtLayout *wanted)
{
	List *captured = lsecond(description);
	AttrNumber last = captured != NIL ? llast_node(TargetEntry, captured)->resno : 0;
	DtHeap *heap = palloc(sizeof(DtHeap));

	*heap = (DtHeap){relid, make_desc(linitial(description)), .ncolumns = wanted->ncolumns};
	heap->attnums = palloc0(wanted->ncolumns * sizeof(AttrNumber));
	heap->missing = palloc(wanted->ncolumns * sizeof(NullableDatum));
	for (int i = 0; i < wanted->ncolumns; i++)
	{
		AttrNumber attnum = wanted->columns[i].attnum;
		TargetEntry *column = get_tle_by_resno(captured, attnum);
		Const *missing = column != NULL ? castNode(Const, column->expr) : NULL;

		/* As in a batch, only columns that were added later may be lacking. */
		if (column == NULL && wanted->defaults != NULL && attnum > last)
		{
			heap->missing[i] = wanted->defaults[i];
			continue;
		}
		if (column == NULL || missing->constlen != wanted->columns[i].len ||
			dt_widening_type(missing->consttype) != dt_widening_type(get_atttype(source, attnum)))
			return NULL;
		heap->attnums[i] = column->resorigcol;
		heap->missing[i] = (NullableDatum){missing->constvalue, missing->constisnull};
	}
	return heap;
}

DtHeap *
dt_heap_of_table(Oid relid, const DtColumnMap *map, Oid source, const DtLayout *wanted)
{
	Relation rel = try_table_open(relid, AccessShareLock);
	DtHeap *heap = rel != NULL ? make_heap(relid, dt_heap_describe(rel, map), source, wanted) :
								 NULL;

	if (heap != NULL)
		heap->toast_id = heap->toast = rel->rd_rel->reltoastrelid;
	if (rel != NULL)
		table_close(rel, NoLock);
	return heap;
}

DtHeap *
dt_heap_of_kept(const DtKeptFile *kept, List *description, Oid source, const DtLayout *wanted)
{
	DtHeap *heap = dt_kept_file_lock(kept) ? make_heap(kept->relid, description, source, wanted) :
											 NULL;

	if (heap != NULL)
	{
		heap->toast_id = kept->toast_id;
		heap->toast = kept->toast;
	}
	return heap;
}

Datum
dt_heap_value(const DtHeap *heap, HeapTuple row, int column, bool *isnull)
{
	AttrNumber attnum = heap->attnums[column];

	if (attnum != 0 && attnum <= HeapTupleHeaderGetNatts(row->t_data))
		return heap_getattr(row, attnum, heap->desc, isnull);
	*isnull = heap->missing[column].isnull;
	return heap->missing[column].value;
}

static Datum
inline_value(const DtHeap *heap, HeapTuple row, int column, bool *isnull)
{
	Datum value = dt_heap_value(heap, row, column, isnull);
	AttrNumber attnum = heap->attnums[column];
	struct varlena *contents;
	DtValueId id;

	if (*isnull || attnum == 0 || TupleDescAttr(heap->desc, attnum - 1)->attlen != -1 ||
		!VARATT_IS_EXTERNAL(DatumGetPointer(value)))
		return value;
	id = dt_value_identify((struct varlena *) DatumGetPointer(value));
	contents = dt_value_fetch_toasted(heap, &id);
	if (contents == NULL)
		elog(ERROR, "could not fetch a value of relation %u", heap->relid);
	return PointerGetDatum(contents);
}

void
dt_heap_scan(const DtHeap *heap, int weight, DtChangeFunction deliver, void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext row_context = AllocSetContextCreate(caller, "member row", ALLOCSET_DEFAULT_SIZES);
	Relation rel = table_open(heap->relid, NoLock);
	Snapshot snapshot;
	TableScanDesc scan;
	Datum *values = palloc(heap->ncolumns * sizeof(Datum));
	bool *nulls = palloc(heap->ncolumns);
	HeapTuple row;

	/* A copy, since the refresh advances the command of its own. */
	PushCopiedSnapshot(GetActiveSnapshot());
	snapshot = RegisterSnapshot(GetActiveSnapshot());
	PopActiveSnapshot();
	scan = table_beginscan(rel, snapshot, 0, NULL);
	while ((row = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(row_context);
		for (int i = 0; i < heap->ncolumns; i++)
			values[i] = inline_value(heap, row, i, &nulls[i]);
		MemoryContextSwitchTo(caller);
		deliver(values, nulls, weight, arg);
		MemoryContextReset(row_context);
	}
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(rel, NoLock);
	MemoryContextDelete(row_context);
}

int64
dt_heap_estimate_rows(Relation rel)
{
	BlockNumber pages = RelationGetNumberOfBlocks(rel);
	BlockNumber assumed;
	double rows;
	double all_visible;

	if (pages == 0)
		return 0;

	/* The planner takes a new table to be larger than it is. */
	estimate_rel_size(rel, NULL, &assumed, &rows, &all_visible);
	return (int64) Max(ceil(rows * pages / Max(assumed, 1)), 1);
}
