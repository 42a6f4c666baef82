/*
 * scan.c
 *		The plan node that reads a table through an overlay.
 *
 * It returns its child's rows, less those that the overlay removes.  It also
 * scans the rows that the overlay adds as if they were the table's, so row
 * security and all other conditions apply to them in the usual order.
 */
#include "postgres.h"

#include "commands/explain.h"
#include "executor/executor.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "fresh/added.h"
#include "fresh/exempt.h"
#include "fresh/preview.h"
#include "fresh/scan.h"
#include "fresh/staleness.h"

typedef struct FreshScan
{
	CustomScanState base;
	bool started;
	DtPreview preview;	/* unless this runs for another table's preview */
	DtOverlay *overlay; /* NULL if the stored rows will do */
	DtAdded *added;
	ExprState *key; /* of the added rows that this scan can want */

	bool scanning;
	TupleTableSlot *stored; /* the child's row, until the added rows before it are through */
	bool past_stored;
} FreshScan;

static const char *const method_names[] = {[DT_READ_STORED] = "stored rows",
										   [DT_READ_PENDING] = "stored rows and pending changes",
										   [DT_READ_QUERY] = "defining query"};

static void
start(FreshScan *scan, bool only_choose)
{
	EState *estate = scan->base.ss.ps.state;
	CustomScan *plan = (CustomScan *) scan->base.ss.ps.plan;
	Oid relid = RelationGetRelid(scan->base.ss.ss_currentRelation);
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

	scan->started = true;
	scan->overlay = dt_preview_find_overlay(relid);
	if (scan->overlay == NULL && dt_max_staleness != DT_STALENESS_OFF && !dt_exempt_reader())
	{
		PushCopiedSnapshot(estate->es_snapshot);
		scan->preview = dt_preview(relid, dt_max_staleness, only_choose);
		scan->overlay = scan->preview.overlay;
		PopActiveSnapshot();
	}
	if (dt_overlay_size(scan->overlay) > 0)
		scan->added = dt_added_begin(scan->overlay,
									 linitial(plan->custom_private),
									 lsecond(plan->custom_private));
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
			return row;
	}
}

static TupleTableSlot *
next_added(ScanState *node)
{
	FreshScan *scan = (FreshScan *) node;
	TupleTableSlot *row;

	row = dt_added_next(scan->added, scan->stored, list_length(node->ps.plan->targetlist) + 1);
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
	MemoryContext caller;
	Datum key = 0;
	bool isnull = true;

	if (!scan->started)
		start(scan, false);
	scan->scanning = true;
	scan->past_stored = false;
	scan->stored = NULL;
	if (scan->added == NULL)
		return;

	caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	if (scan->key != NULL)
		key = ExecEvalExpr(scan->key, context, &isnull);
	dt_added_rescan(scan->added, key, isnull);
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
	FreshScan *scan = (FreshScan *) node;

	ExecEndNode(linitial(node->custom_ps));
	if (scan->added != NULL)
		dt_added_end(scan->added);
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
