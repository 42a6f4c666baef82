/*
 * execute.c
 *		Plan and run Query trees.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "jit/jit.h"
#include "optimizer/planmain.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/access.h"
#include "catalog/guard.h"
#include "compat.h"
#include "refresh/execute.h"

/* What parallel workers and auto_explain show. */
#define QUERY_TEXT "/* refresh of a dynamic table */"

/* Rows that were just written, and the index pages above them, are nearly always cached. */
#define DELTA_RANDOM_PAGE_COST 1.1

/* The changes must be free to join a table deep within a subquery first. */
#define DELTA_COLLAPSE_LIMIT 20

typedef PlannedStmt *(*PlanFunction)(Query *query);

typedef struct Receiver
{
	DestReceiver dest;
	DtSink sink;
	MemoryContext row_context;
} Receiver;

typedef struct Filler
{
	Relation rel;
	TupleTableSlot *slot;
	BulkInsertState bulk;
	CommandId command;
} Filler;

static bool
receive_row(TupleTableSlot *slot, DestReceiver *dest)
{
	Receiver *receiver = (Receiver *) dest;
	MemoryContext caller;

	slot_getallattrs(slot);
	caller = MemoryContextSwitchTo(receiver->row_context);
	receiver->sink.put(slot->tts_values, slot->tts_isnull, receiver->sink.arg);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(receiver->row_context);
	return true;
}

static uint64
execute(Query *query, PlanFunction plan, QueryEnvironment *env, DtSink sink)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "refresh query", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Receiver receiver = {*None_Receiver, sink};
	QueryDesc *desc;
	uint64 processed;

	receiver.dest.receiveSlot = receive_row;
	receiver.row_context = AllocSetContextCreate(context, "refresh row", ALLOCSET_DEFAULT_SIZES);

	/* A copy, because the executor registers it and the caller will advance its own. */
	PushCopiedSnapshot(GetActiveSnapshot());
	dt_catalog_advance_command();
	desc = CreateQueryDesc(plan(query),
						   QUERY_TEXT,
						   GetActiveSnapshot(),
						   InvalidSnapshot,
						   &receiver.dest,
						   NULL,
						   env,
						   0);
	ExecutorStart(desc, 0);
	dt_executor_run(desc);
	ExecutorFinish(desc);
	processed = desc->estate->es_processed;
	ExecutorEnd(desc);
	FreeQueryDesc(desc);
	PopActiveSnapshot();

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return processed;
}

static PlannedStmt *
plan_whole(Query *query)
{
	return pg_plan_query(query, QUERY_TEXT, CURSOR_OPT_PARALLEL_OK, NULL);
}

/* A write bypasses the planner hook, which would refuse it. */
static PlannedStmt *
plan_delta(Query *query)
{
	double page_cost = random_page_cost;
	int collapse_limit = from_collapse_limit;
	bool jit = jit_enabled;
	PlannedStmt *plan;

	random_page_cost = Min(page_cost, DELTA_RANDOM_PAGE_COST * seq_page_cost);
	from_collapse_limit = Max(collapse_limit, DELTA_COLLAPSE_LIMIT);
	jit_enabled = false;
	PG_TRY();
	{
		plan = query->commandType == CMD_SELECT ? pg_plan_query(query, QUERY_TEXT, 0, NULL) :
												  standard_planner(query, QUERY_TEXT, 0, NULL);
	}
	PG_FINALLY();
	{
		random_page_cost = page_cost;
		from_collapse_limit = collapse_limit;
		jit_enabled = jit;
	}
	PG_END_TRY();
	return plan;
}

void
dt_execute_whole(Query *query, DtSink sink)
{
	execute(query, plan_whole, NULL, sink);
}

void
dt_execute_delta(Query *query, QueryEnvironment *env, DtSink sink)
{
	execute(query, plan_delta, env, sink);
}

uint64
dt_execute_write(Query *query, QueryEnvironment *env, DtSink returning)
{
	dt_guard_permit(rt_fetch(query->resultRelation, query->rtable)->relid);
	return execute(query, plan_delta, env, returning);
}

static void
insert_row(Datum *values, bool *nulls, void *arg)
{
	Filler *filler = arg;
	TupleDesc desc = RelationGetDescr(filler->rel);
	TupleTableSlot *slot = ExecClearTuple(filler->slot);

	for (int i = 0; i < desc->natts; i++)
	{
		bool dropped = TupleDescAttr(desc, i)->attisdropped;

		slot->tts_values[i] = dropped ? (Datum) 0 : *values++;
		slot->tts_isnull[i] = dropped || *nulls++;
	}
	table_tuple_insert(filler->rel,
					   ExecStoreVirtualTuple(slot),
					   filler->command,
					   TABLE_INSERT_SKIP_FSM,
					   filler->bulk);
}

/* INSERT ... SELECT would never plan in parallel. */
uint64
dt_execute_fill(Query *query, Relation rel)
{
	Filler filler = {rel, table_slot_create(rel, NULL), GetBulkInsertState()};
	uint64 count;

	/* Neither can be assigned in parallel mode. */
	GetCurrentTransactionId();
	filler.command = GetCurrentCommandId(true);
	count = execute(query, plan_whole, NULL, (DtSink){insert_row, &filler});

	FreeBulkInsertState(filler.bulk);
	table_finish_bulk_insert(rel, TABLE_INSERT_SKIP_FSM);
	ExecDropSingleTupleTableSlot(filler.slot);
	CommandCounterIncrement();
	return count;
}
