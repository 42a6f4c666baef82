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
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/catalog.h"
#include "catalog/triggers.h"
#include "refresh/apply/direct.h"

struct DtDirect
{
	DtTarget *target;
	CmdType command;
	EState *estate;
	ResultRelInfo *result;
	TupleTableSlot *old; /* only its tid is set */
	TupleTableSlot *new;
};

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

void
dt_direct_write(Datum *values, bool *nulls, void *arg)
{
	DtDirect *direct = arg;
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(direct->estate));
	int tid_column = direct->command == CMD_UPDATE ? direct->target->ncolumns : 0;

	if (direct->command != CMD_INSERT)
		direct->old->tts_tid = *(ItemPointer) DatumGetPointer(values[tid_column]);
	if (direct->command != CMD_DELETE)
		dt_target_store(direct->target, direct->new, values, nulls);

	/* Only BEFORE triggers would need the state for EvalPlanQual. */
	if (direct->command == CMD_INSERT)
		ExecSimpleRelationInsert(direct->result, direct->estate, direct->new);
	else if (direct->command == CMD_UPDATE)
		ExecSimpleRelationUpdate(direct->result, direct->estate, NULL, direct->old, direct->new);
	else
		ExecSimpleRelationDelete(direct->result, direct->estate, NULL, direct->old);

	MemoryContextSwitchTo(caller);
	ResetPerTupleExprContext(direct->estate);
}

DtDirect *
dt_direct_begin(DtTarget *target, CmdType command)
{
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	DtDirect *direct = palloc(sizeof(DtDirect));

	*direct = (DtDirect){target, command, estate, makeNode(ResultRelInfo)};
	dt_catalog_advance_command();
	estate->es_snapshot = GetActiveSnapshot();
	InitResultRelInfo(direct->result, target->rel, 0, NULL, 0);
	estate->es_opened_result_relations = list_make1(direct->result);
	if (command != CMD_DELETE)
		ExecOpenIndices(direct->result, false);
	direct->old = table_slot_create(target->rel, &estate->es_tupleTable);
	direct->new = table_slot_create(target->rel, &estate->es_tupleTable);
	AfterTriggerBeginQuery();
	MemoryContextSwitchTo(caller);
	return direct;
}

void
dt_direct_end(DtDirect *direct)
{
	EState *estate = direct->estate;

	AfterTriggerEndQuery(estate);
	ExecResetTupleTable(estate->es_tupleTable, false);
	ExecCloseResultRelations(estate);
	FreeExecutorState(estate);
}
