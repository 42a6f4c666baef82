/*
 * event_time.c
 *		Decide how the new values of a watermark's columns are found.
 *
 * Each column is compiled as a query of its own, so views and row security apply to it as
 * they do to the table's query.  Its changes come from the same logs.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "binding/event_time.h"
#include "compat.h"
#include "compiler/compile.h"
#include "compiler/event_time.h"
#include "compiler/passes/inspect.h"

static DtSource *
share_source(DtPlan *plan, const DtSource *source)
{
	RangeTblEntry rte = {.relid = source->relid, .inh = source->inherit};

	return dt_sources_add(plan, &rte, source->columns);
}

static void
share_scan(DtOp *op, void *plan)
{
	if (op->kind == DT_OP_SCAN)
		op->source = share_source(plan, op->source);
}

static bool
may_capture(List *sources)
{
	foreach_ptr(DtSource, source, sources)
		if (!dt_capture_is_permitted(source))
			return false;
	return true;
}

static DtEventTimePlan *
compile_column(DtPlan *plan, bool drops_rows, Query *column, Interval *delay)
{
	DtEventTimePlan *time = palloc0(sizeof(DtEventTimePlan));
	DtDefinition options = {.drops_rows = drops_rows};
	DtPlan *own =
		dt_compile_table(&options, column, plan->tree != NULL ? DT_MODE_ADAPTIVE : DT_MODE_FULL);

	if (!may_capture(own->sources))
		own = dt_compile_table(&options, column, DT_MODE_FULL);
	time->query = own->query;
	time->type = getBaseType(
		exprType((Node *) linitial_node(TargetEntry, column->targetList)->expr));
	time->delay = delay;
	time->untracked = own->untracked || own->reads_clock;
	foreach_ptr(DtSource, source, own->sources)
		time->sources = lappend(time->sources, share_source(plan, source));

	/* A greatest value is not worth stages of its own. */
	if (own->tree != NULL && own->tree->stages == NIL && own->indirect == NIL && !time->untracked)
	{
		dt_tree_walk(own->tree, share_scan, plan);
		time->rows = own->tree->root;
	}
	return time;
}

DtPlan *
dt_compile_event_times(DtPlan *plan, const DtDefinition *definition, Query *query)
{
	foreach_ptr(DtEventTime, time, definition->event_times)
		plan->event_times = lappend(plan->event_times,
									compile_column(plan,
												   definition->drops_rows,
												   dt_event_time_bind(definition, time, query),
												   dt_event_time_delay(time)));
	return plan;
}
