/*
 * scan.c
 *		The plan node that reads a table through an overlay.
 */
#include "postgres.h"

#include "commands/explain.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/plannodes.h"
#include "parser/parse_relation.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/sortsupport.h"
#include "utils/tuplesort.h"

#include "compat.h"
#include "compiler/tree/expr.h"
#include "fresh/preview.h"
#include "fresh/request.h"
#include "fresh/scan.h"
#include "fresh/staleness.h"
#include "refresh/apply/overlay.h"

/* Go through the rows that an overlay adds, as an index scan would. */

typedef struct Hashed
{
	uint32 hash;
	MinimalTuple row;
} Hashed;

typedef struct AddedRows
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
} AddedRows;

/* A copy, because another scan of the overlay may move on while this row is in use. */
static bool
read_overlay(AddedRows *added)
{
	CHECK_FOR_INTERRUPTS();
	tuplestore_select_read_pointer(added->overlay->added, added->read_pointer);
	return tuplestore_gettupleslot(added->overlay->added, true, true, added->slot);
}

static void
rewind_overlay(AddedRows *added)
{
	tuplestore_select_read_pointer(added->overlay->added, added->read_pointer);
	tuplestore_rescan(added->overlay->added);
}

static void
sort_rows(AddedRows *added, const Sort *sort)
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
hash_rows(AddedRows *added, const OpExpr *equality)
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

/*
 * The rows come in the order of "sort", which refers to the table's columns; or by
 * the "key" that a rescan gives, for an equality whose left side is a column.
 * Either may be NULL, and one must be.
 */
static AddedRows *
added_begin(DtOverlay *overlay, const Sort *sort, const OpExpr *equality)
{
	AddedRows *added = palloc0(sizeof(AddedRows));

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

static void
added_end(AddedRows *added)
{
	ExecDropSingleTupleTableSlot(added->slot);
	if (added->sorted != NULL)
		tuplesort_end(added->sorted);
}

static void
seek(AddedRows *added, uint32 hash)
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

/* Call it before the first row too.  Rows with another key may come as well. */
static void
added_rescan(AddedRows *added, Datum key, bool isnull)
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
fetch(AddedRows *added)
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
sorts_after(AddedRows *added, TupleTableSlot *bound, AttrNumber first_key)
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

/*
 * The next row, or NULL.  It is left for later if it sorts after "bound", a row
 * whose sort keys start at column "first_key"; without a sort, all rows do.
 */
static TupleTableSlot *
added_next(AddedRows *added, TupleTableSlot *bound, AttrNumber first_key)
{
	if (added->exhausted || (bound != NULL && added->sort == NULL))
		return NULL;
	added->exhausted = !added->waiting && !fetch(added);
	added->waiting = !added->exhausted && bound != NULL && sorts_after(added, bound, first_key);
	return added->exhausted || added->waiting ? NULL : added->slot;
}

/*
 * The node itself.
 *
 * It returns its child's rows, less those that the overlay removes.  It also
 * scans the rows that the overlay adds as if they were the table's, so row
 * security and all other conditions apply to them in the usual order.
 */

typedef struct FreshScan
{
	CustomScanState base;
	bool started;
	DtRequest request;	/* unless this runs for another table's preview */
	DtOverlay *overlay; /* NULL if the stored rows will do */
	AddedRows *added;
	ExprState *key; /* of the added rows that this scan can want */

	bool scanning;
	TupleTableSlot *stored; /* the child's row, until the added rows before it are through */
	bool past_stored;
} FreshScan;

static const char *const method_names[] = {[DT_READ_STORED] = "stored rows",
										   [DT_READ_PENDING] = "stored rows and pending changes",
										   [DT_READ_QUERY] = "defining query"};

static void
use_overlay(FreshScan *scan, DtOverlay *overlay)
{
	List *private = ((CustomScan *) scan->base.ss.ps.plan)->custom_private;

	if (scan->added != NULL)
		added_end(scan->added);
	scan->overlay = overlay;
	scan->added = dt_overlay_size(overlay) > 0 ?
					  added_begin(overlay, linitial(private), lsecond(private)) :
					  NULL;
}

static void
start(FreshScan *scan, bool only_choose)
{
	Relation rel = scan->base.ss.ss_currentRelation;
	DtOverlay *overlay = dt_preview_find_overlay(RelationGetRelid(rel));
	int64 max_staleness = dt_staleness_limit(rel);

	scan->started = true;
	if (overlay == NULL && max_staleness != DT_STALENESS_OFF)
	{
		dt_request_begin(&scan->request, &scan->base.ss, max_staleness, only_choose);
		overlay = scan->request.preview.overlay;
	}
	use_overlay(scan, overlay);
}

static void
begin_scan(CustomScanState *node, EState *estate, int eflags)
{
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;

	node->ss.ss_ScanTupleSlot->tts_tableOid = RelationGetRelid(node->ss.ss_currentRelation);
	node->custom_ps = list_make1(ExecInitNode(linitial(plan->custom_plans), estate, eflags));
	if (plan->custom_exprs != NIL)
		((FreshScan *) node)->key = ExecInitExpr(linitial(plan->custom_exprs), &node->ss.ps);
	if (estate->es_epq_active == NULL)
		start((FreshScan *) node, (eflags & EXEC_FLAG_EXPLAIN_ONLY) != 0);
}

static TupleTableSlot *
as_own_row(TupleTableSlot *own, TupleTableSlot *row)
{
	int natts = own->tts_tupleDescriptor->natts;

	slot_getallattrs(row);
	ExecClearTuple(own);
	memcpy(own->tts_values, row->tts_values, natts * sizeof(Datum));
	memcpy(own->tts_isnull, row->tts_isnull, natts);
	return ExecStoreVirtualTuple(own);
}

static DtRowId
identify(FreshScan *scan, TupleTableSlot *row)
{
	int natts = row->tts_tupleDescriptor->natts;
	bool isnull;
	DtRowId id = {InvalidOid, *(ItemPointer) DatumGetPointer(slot_getattr(row, natts, &isnull))};

	if (scan->base.ss.ss_currentRelation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		id.partition = DatumGetObjectId(slot_getattr(row, natts - 1, &isnull));
	return id;
}

static TupleTableSlot *
next_stored(FreshScan *scan)
{
	for (;;)
	{
		TupleTableSlot *row = ExecProcNode(linitial(scan->base.custom_ps));

		if (TupIsNull(row))
			return NULL;
		if (scan->overlay == NULL || !dt_overlay_removes(scan->overlay, identify(scan, row)))
			return row;
	}
}

static TupleTableSlot *
next_added(ScanState *node)
{
	FreshScan *scan = (FreshScan *) node;
	TupleTableSlot *row;

	row = added_next(scan->added, scan->stored, list_length(node->ps.plan->targetlist) + 1);
	return row != NULL ? as_own_row(node->ss_ScanTupleSlot, row) : NULL;
}

static bool
recheck(ScanState *node, TupleTableSlot *row)
{
	return true;
}

/* After a concurrent update of another table, the executor supplies the row that we gave before. */
static bool
is_given_its_row(CustomScanState *node)
{
	EPQState *recheck_state = node->ss.ps.state->es_epq_active;

	return recheck_state != NULL &&
		   recheck_state->relsubs_rowmark[((Scan *) node->ss.ps.plan)->scanrelid - 1] != NULL;
}

/* The parameters that the key reads are not set before this. */
static void
begin_pass(FreshScan *scan)
{
	ExprContext *context = scan->base.ss.ps.ps_ExprContext;
	MemoryContext caller = MemoryContextSwitchTo(scan->base.ss.ps.state->es_query_cxt);
	Datum key = 0;
	bool isnull = true;

	if (!scan->started)
		start(scan, false);
	if (dt_request_update(&scan->request))
		use_overlay(scan, scan->request.preview.overlay);
	MemoryContextSwitchTo(caller);

	scan->scanning = true;
	scan->past_stored = false;
	scan->stored = NULL;
	if (scan->added == NULL)
		return;

	caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	if (scan->key != NULL)
		key = ExecEvalExpr(scan->key, context, &isnull);
	added_rescan(scan->added, key, isnull);
	MemoryContextSwitchTo(caller);
}

static TupleTableSlot *
next_row(CustomScanState *node)
{
	FreshScan *scan = (FreshScan *) node;
	TupleTableSlot *row;

	if (is_given_its_row(node))
		return ExecScan(&node->ss, next_added, recheck);
	if (!scan->scanning)
		begin_pass(scan);
	if (scan->stored == NULL && !scan->past_stored)
		scan->past_stored = (scan->stored = next_stored(scan)) == NULL;

	row = scan->added != NULL ? ExecScan(&node->ss, next_added, recheck) : NULL;
	if (!TupIsNull(row) || scan->past_stored)
		return row;
	row = as_own_row(node->ss.ps.ps_ResultTupleSlot, scan->stored);
	scan->stored = NULL;
	return row;
}

static void
rescan(CustomScanState *node)
{
	PlanState *stored = linitial(node->custom_ps);

	if (node->ss.ps.chgParam != NULL)
		UpdateChangedParamSet(stored, node->ss.ps.chgParam);
	if (stored->chgParam == NULL)
		ExecReScan(stored);
	((FreshScan *) node)->scanning = false;
	ExecScanReScan(&node->ss);
}

static void
end_scan(CustomScanState *node)
{
	ExecEndNode(linitial(node->custom_ps));
	use_overlay((FreshScan *) node, NULL);
	dt_request_end(&((FreshScan *) node)->request);
}

static void
explain_conditions(Relation rel, List *conditions, ExplainState *es)
{
	Bitmapset *columns = dt_expr_columns((Node *) conditions);
	List *names = NIL;

	for (int attnum = -1; (attnum = bms_next_member(columns, attnum)) >= 0;)
		names = lappend(names, pstrdup(quote_identifier(NameStr(*attnumAttName(rel, attnum)))));
	ExplainPropertyList("Restricted By", names, es);
}

static void
explain_scan(CustomScanState *node, List *ancestors, ExplainState *es)
{
	FreshScan *scan = (FreshScan *) node;
	DtPreview *preview = &scan->request.preview;

	if (scan->overlay == preview->overlay)
		ExplainPropertyText("Answered From", method_names[preview->method], es);
	if (preview->reason != NULL)
		ExplainPropertyText("Reason", preview->reason, es);
	if (preview->conditions != NIL && preview->method != DT_READ_STORED)
		explain_conditions(node->ss.ss_currentRelation, preview->conditions, es);
	if (scan->overlay != NULL && es->analyze)
	{
		ExplainPropertyInteger("Rows Added", NULL, scan->overlay->nadded, es);
		ExplainPropertyInteger("Rows Withdrawn", NULL, scan->overlay->nremoved, es);
	}
}

static const CustomExecMethods exec_methods = {.CustomName = DT_FRESH_SCAN_NAME,
											   .BeginCustomScan = begin_scan,
											   .ExecCustomScan = next_row,
											   .EndCustomScan = end_scan,
											   .ReScanCustomScan = rescan,
											   .ExplainCustomScan = explain_scan};

static Node *
create_state(CustomScan *plan)
{
	FreshScan *scan = palloc0(sizeof(FreshScan));

	NodeSetTag(scan, T_CustomScanState);
	scan->base.methods = &exec_methods;
	return (Node *) scan;
}

const CustomScanMethods dt_fresh_scan_methods = {DT_FRESH_SCAN_NAME, create_state};
