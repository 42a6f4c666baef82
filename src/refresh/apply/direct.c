/*
 * direct.c
 *		Write a dynamic table without a statement.
 *
 * Logical replication writes the same way.  Indexes, constraints, publications and
 * row triggers are served, and there is nothing to plan and no row to find again.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "base/catalog.h"
#include "catalog/triggers.h"
#include "refresh/apply/direct.h"

typedef struct Writing
{
	DtTarget *target;
	CmdType command;
	int tid_column;
	EState *estate;
	ResultRelInfo *result;
	TupleTableSlot *old; /* only its tid is set */
	TupleTableSlot *new;
} Writing;

bool
dt_direct_is_possible(Relation rel)
{
	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
	{
		Trigger *trigger = &rel->trigdesc->triggers[i];

		if (!dt_trigger_is(trigger->tgfoid, DT_GUARD) &&
			!(trigger->tgisinternal &&
			  get_func_namespace(trigger->tgfoid) == dt_catalog_namespace()))
			return false;
	}
	return true;
}

static void
write_row(Datum *values, bool *nulls, void *arg)
{
	Writing *writing = arg;
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(writing->estate));

	if (writing->command != CMD_INSERT)
		writing->old->tts_tid = *(ItemPointer) DatumGetPointer(values[writing->tid_column]);
	if (writing->command != CMD_DELETE)
		dt_target_store(writing->target, writing->new, values, nulls);

	/* Only BEFORE triggers would need the state for EvalPlanQual. */
	if (writing->command == CMD_INSERT)
		ExecSimpleRelationInsert(writing->result, writing->estate, writing->new);
	else if (writing->command == CMD_UPDATE)
		ExecSimpleRelationUpdate(writing->result,
								 writing->estate,
								 NULL,
								 writing->old,
								 writing->new);
	else
		ExecSimpleRelationDelete(writing->result, writing->estate, NULL, writing->old);

	MemoryContextSwitchTo(caller);
	ResetPerTupleExprContext(writing->estate);
}

void
dt_direct_write(DtTarget *target, CmdType command, DtRows *rows)
{
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	Writing writing = {target, command, rows->desc->natts - 1, estate, makeNode(ResultRelInfo)};

	dt_catalog_advance_command();
	estate->es_snapshot = GetActiveSnapshot();
	InitResultRelInfo(writing.result, target->rel, 0, NULL, 0);
	estate->es_opened_result_relations = list_make1(writing.result);
	if (command != CMD_DELETE)
		ExecOpenIndices(writing.result, false);
	writing.old = table_slot_create(target->rel, &estate->es_tupleTable);
	writing.new = table_slot_create(target->rel, &estate->es_tupleTable);

	AfterTriggerBeginQuery();
	dt_rows_read(rows, (DtSink){write_row, &writing});
	AfterTriggerEndQuery(estate);

	ExecResetTupleTable(estate->es_tupleTable, false);
	ExecCloseResultRelations(estate);
	MemoryContextSwitchTo(caller);
	FreeExecutorState(estate);
}
