/*
 * scan.c
 *		The plan node that reads a table through an overlay.
 *
 * It returns its child's rows, less those that the overlay removes.  Then it
 * scans the rows that the overlay adds as if they were the table's, so row
 * security and all other conditions apply to them in the usual order.
 */
#include "postgres.h"

#include "commands/explain.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "fresh/preview.h"
#include "fresh/scan.h"
#include "fresh/staleness.h"

typedef struct FreshScan
{
	CustomScanState base;
	bool started;
	DtPreview preview;	/* unless this runs for another table's preview */
	DtOverlay *overlay; /* NULL if the stored rows will do */
	int read_pointer;
	TupleTableSlot *added;
	bool past_stored;
} FreshScan;

static const char *const method_names[] = {[DT_READ_STORED] = "stored rows",
										   [DT_READ_PENDING] = "stored rows and pending changes",
										   [DT_READ_QUERY] = "defining query"};

static void
rewind_added(FreshScan *scan)
{
	scan->past_stored = false;
	if (scan->overlay == NULL)
		return;
	tuplestore_select_read_pointer(scan->overlay->added, scan->read_pointer);
	tuplestore_rescan(scan->overlay->added);
}

static void
start(FreshScan *scan, bool only_choose)
{
	EState *estate = scan->base.ss.ps.state;
	Oid relid = RelationGetRelid(scan->base.ss.ss_currentRelation);
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

	scan->started = true;
	scan->overlay = dt_overlay_to_read(relid);
	if (scan->overlay == NULL && dt_max_staleness != DT_STALENESS_OFF)
	{
		PushCopiedSnapshot(estate->es_snapshot);
		scan->preview = dt_preview(relid, dt_max_staleness, only_choose);
		scan->overlay = scan->preview.overlay;
		PopActiveSnapshot();
	}
	if (scan->overlay != NULL)
	{
		scan->read_pointer = tuplestore_alloc_read_pointer(scan->overlay->added, EXEC_FLAG_REWIND);
		scan->added = ExecInitExtraTupleSlot(estate, scan->overlay->desc, &TTSOpsMinimalTuple);
	}
	rewind_added(scan);
	MemoryContextSwitchTo(caller);
}

/*
 * The transaction's own changes are in a buffer that knows no snapshots, so they
 * are read now, before the statement or a later one adds to them.  Parallel
 * mode has not begun yet either.
 */
static void
begin_scan(CustomScanState *node, EState *estate, int eflags)
{
	Plan *stored = linitial(((CustomScan *) node->ss.ps.plan)->custom_plans);

	node->custom_ps = list_make1(ExecInitNode(stored, estate, eflags));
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

static TupleTableSlot *
next_stored(FreshScan *scan)
{
	for (;;)
	{
		TupleTableSlot *row = ExecProcNode(linitial(scan->base.custom_ps));
		bool isnull;
		Datum tid;

		if (TupIsNull(row))
			return NULL;
		tid = slot_getattr(row, row->tts_tupleDescriptor->natts, &isnull);
		if (scan->overlay == NULL ||
			!dt_overlay_removes(scan->overlay, (ItemPointer) DatumGetPointer(tid)))
			return as_own_row(scan->base.ss.ps.ps_ResultTupleSlot, row);
	}
}

static TupleTableSlot *
next_added(ScanState *node)
{
	FreshScan *scan = (FreshScan *) node;

	if (scan->overlay == NULL)
		return NULL;

	/* A copy, because another scan of the overlay may move on while this row is in use. */
	tuplestore_select_read_pointer(scan->overlay->added, scan->read_pointer);
	if (!tuplestore_gettupleslot(scan->overlay->added, true, true, scan->added))
		return NULL;
	return as_own_row(node->ss_ScanTupleSlot, scan->added);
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

static TupleTableSlot *
next_row(CustomScanState *node)
{
	FreshScan *scan = (FreshScan *) node;

	if (!scan->past_stored && !is_given_its_row(node))
	{
		TupleTableSlot *row;

		if (!scan->started)
			start(scan, false);
		if ((row = next_stored(scan)) != NULL)
			return row;
		scan->past_stored = true;
	}
	return ExecScan(&node->ss, next_added, recheck);
}

static void
rescan(CustomScanState *node)
{
	PlanState *stored = linitial(node->custom_ps);

	if (node->ss.ps.chgParam != NULL)
		UpdateChangedParamSet(stored, node->ss.ps.chgParam);
	if (stored->chgParam == NULL)
		ExecReScan(stored);
	rewind_added((FreshScan *) node);
	ExecScanReScan(&node->ss);
}

static void
end_scan(CustomScanState *node)
{
	FreshScan *scan = (FreshScan *) node;

	ExecEndNode(linitial(node->custom_ps));
	if (scan->preview.overlay != NULL)
		dt_overlay_end(scan->preview.overlay);
}

static void
explain_scan(CustomScanState *node, List *ancestors, ExplainState *es)
{
	FreshScan *scan = (FreshScan *) node;
	DtPreview *preview = &scan->preview;

	if (scan->overlay == preview->overlay)
		ExplainPropertyText("Answered From", method_names[preview->method], es);
	if (preview->reason != NULL)
		ExplainPropertyText("Reason", preview->reason, es);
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
