/*
 * execute.c
 *		Plan and run Query trees.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/catalog.h"
#include "catalog/guard.h"
#include "compat.h"
#include "history/activity.h"
#include "refresh/rows/catch.h"
#include "refresh/rows/execute.h"
#include "refresh/rows/filler.h"
#include "refresh/rows/meter.h"
#include "refresh/rows/planning.h"
#include "refresh/rows/pruning.h"
#include "refresh/rows/reads.h"

typedef PlannedStmt *(*PlanFunction)(Query *query, QueryEnvironment *env);

typedef struct Receiver
{
	DestReceiver dest;
	DtSink sink;
	MemoryContext row_context;
} Receiver;

typedef struct Projection
{
	ExprContext *context;
	ExprState *condition; /* may be NULL */
	List *outputs;
	ExprState **states; /* for each output; NULL for a Var */
	Datum *values;
	bool *nulls;
	DtSink sink;
} Projection;

/* Or NULL. */
static DtReads *counted_reads = NULL;
static MemoryContext counting_context;

void
dt_execute_count_partitions(DtReads *reads)
{
	counted_reads = reads;
	counting_context = CurrentMemoryContext;
}

static void
count_partitions(const PlannedStmt *plan)
{
	MemoryContext caller;

	if (counted_reads == NULL)
		return;
	caller = MemoryContextSwitchTo(counting_context);
	foreach_node(RangeTblEntry, rte, plan->rtable)
	{
		if (rte->relkind == RELKIND_RELATION &&
			!list_member_oid(counted_reads->relids, rte->relid) && has_superclass(rte->relid))
			dt_reads_add(counted_reads, rte->relid);
	}
	MemoryContextSwitchTo(caller);
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *dest)
{
	Receiver *receiver = (Receiver *) dest;
	MemoryContext caller;

	if (dt_catch_hold(slot))
		return true;
	dt_activity_count_row();
	slot_getallattrs(slot);
	caller = MemoryContextSwitchTo(receiver->row_context);
	receiver->sink.put(slot->tts_values, slot->tts_isnull, receiver->sink.arg);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(receiver->row_context);
	return true;
}

static PlannedStmt *
cheapest_plan(List *queries, PlanFunction plan, QueryEnvironment *env)
{
	PlannedStmt *cheapest = plan(linitial(queries), env);
	ListCell *cell;

	for_each_from(cell, queries, 1)
	{
		PlannedStmt *other = plan(lfirst(cell), env);

		if (other->planTree->total_cost < cheapest->planTree->total_cost)
			cheapest = other;
	}
	return cheapest;
}

/* A copy, because the executor registers it and the caller will advance its own. */
static void
push_current_snapshot(void)
{
	PushCopiedSnapshot(GetActiveSnapshot());
	dt_catalog_advance_command();
}

static void
run_to_end(void *desc)
{
	dt_executor_run(desc);
}

static uint64
execute(List *queries, PlanFunction plan, QueryEnvironment *env, DtSink sink, DtRunFunction run)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "refresh query", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Receiver receiver = {*None_Receiver, sink};
	QueryDesc *desc;
	DtMeter *meter;
	uint64 processed;

	receiver.dest.receiveSlot = receive_row;
	receiver.row_context = AllocSetContextCreate(context, "refresh row", ALLOCSET_DEFAULT_SIZES);

	foreach_node(Query, query, env != NULL ? queries : NIL)
		if (query->commandType == CMD_SELECT)
			dt_pruning_add_conditions(query, env);
	push_current_snapshot();
	desc = CreateQueryDesc(cheapest_plan(queries, plan, env),
						   DT_QUERY_TEXT,
						   GetActiveSnapshot(),
						   InvalidSnapshot,
						   &receiver.dest,
						   NULL,
						   env,
						   0);
	if (desc->plannedstmt->parallelModeNeeded)
		desc->instrument_options = INSTRUMENT_ROWS;
	count_partitions(desc->plannedstmt);
	ExecutorStart(desc, 0);
	meter = dt_meter_attach(desc);
	dt_meter_start(meter);
	dt_meter_keep_pace(meter, plan == dt_plan_delta ? dt_plan_work(desc->plannedstmt) : 0);
	if (run != NULL)
		run(desc, sink.arg);
	else
		dt_catch_run(desc->planstate, run_to_end, desc, sink);
	ExecutorFinish(desc);
	dt_meter_stop(meter);
	if (desc->plannedstmt->parallelModeNeeded)
		dt_reads_note_workers(desc->planstate);
	processed = desc->estate->es_processed;
	ExecutorEnd(desc);
	FreeQueryDesc(desc);
	PopActiveSnapshot();

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return processed;
}

void
dt_execute_whole(Query *query, DtSink sink)
{
	execute(list_make1(query), dt_plan_whole, NULL, sink, NULL);
}

void
dt_execute_delta(Query *query, QueryEnvironment *env, DtSink sink)
{
	execute(list_make1(query), dt_plan_delta, env, sink, NULL);
}

void
dt_execute_probe(Query *query, QueryEnvironment *env, DtSink sink)
{
	execute(list_make1(query), dt_plan_probe, env, sink, NULL);
}

void
dt_execute_each(List *queries, QueryEnvironment *env, DtSink sink)
{
	ListCell *cell;

	foreach(cell, queries)
		dt_execute_delta(lfirst(cell), env, sink);
}

void
dt_execute_cheapest(List *queries, QueryEnvironment *env, DtSink sink)
{
	execute(queries, dt_plan_delta, env, sink, NULL);
}

static void
project_change(Datum *values, bool *nulls, void *arg)
{
	Projection *projection = arg;
	ExprContext *context = projection->context;
	MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	TupleTableSlot *change = ExecClearTuple(context->ecxt_scantuple);
	int natts = change->tts_tupleDescriptor->natts;

	memcpy(change->tts_values, values, natts * sizeof(Datum));
	memcpy(change->tts_isnull, nulls, natts);
	ExecStoreVirtualTuple(change);
	if (ExecQual(projection->condition, context))
	{
		foreach_ptr(Expr, output, projection->outputs)
		{
			int i = foreach_current_index(output);
			bool *isnull = &projection->nulls[i];

			projection->values[i] =
				projection->states[i] != NULL ?
					ExecEvalExpr(projection->states[i], context, isnull) :
					slot_getattr(change, castNode(Var, output)->varattno, isnull);
		}
		projection->values[list_length(projection->outputs)] = values[natts - 1];
		dt_activity_count_row();
		projection->sink.put(projection->values, projection->nulls, projection->sink.arg);
	}
	MemoryContextSwitchTo(caller);
	ResetExprContext(context);
}

/* What the planner does to an expression after it has folded the constants. */
static void *
finish_planning(void *expr)
{
	convert_saop_to_hashed_saop(expr);
	fix_opfuncids(expr);
	return expr;
}

void
dt_execute_projection(DtRows *changes, List *conditions, List *outputs, DtSink sink)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "refresh projection", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	int noutputs = list_length(outputs);
	Projection projection = {CreateStandaloneExprContext(), .outputs = outputs, .sink = sink};
	ListCell *cell;

	/* A function may read tables. */
	push_current_snapshot();
	projection.context->ecxt_scantuple = MakeSingleTupleTableSlot(changes->desc, &TTSOpsVirtual);
	projection.condition = ExecInitQual(finish_planning(conditions), NULL);
	projection.states = palloc0(noutputs * sizeof(ExprState *));
	projection.values = palloc((noutputs + 1) * sizeof(Datum));
	projection.nulls = palloc0(noutputs + 1);
	foreach(cell, outputs)
		if (!IsA(lfirst(cell), Var))
			projection.states[foreach_current_index(cell)] =
				ExecInitExpr(finish_planning(lfirst(cell)), NULL);

	dt_rows_read(changes, (DtSink){project_change, &projection});

	ExecDropSingleTupleTableSlot(projection.context->ecxt_scantuple);
	FreeExprContext(projection.context, true);
	PopActiveSnapshot();
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

uint64
dt_execute_write(Query *query, QueryEnvironment *env, DtSink returning, DtRunFunction run)
{
	dt_guard_permit(rt_fetch(query->resultRelation, query->rtable)->relid);
	return execute(list_make1(query), dt_plan_delta, env, returning, run);
}

/* INSERT ... SELECT would never plan in parallel. */
uint64
dt_execute_fill(Query *query, Relation rel)
{
	DtFiller *filler = dt_filler_begin(rel);
	uint64 count =
		execute(list_make1(query), dt_plan_whole, NULL, (DtSink){dt_filler_put, filler}, NULL);

	dt_filler_end(filler);
	return count;
}
