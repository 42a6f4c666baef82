/*
 * late_index.c
 *		Run an UPDATE whose rows may exchange the values of unique columns.
 *
 * PostgreSQL checks a constraint that is not deferrable as each index entry is made,
 * so no order of updates lets two rows exchange values.  Here the executor is kept
 * from making those entries, and they are made when all the old versions are gone.
 *
 * Other transactions cannot tell: they reach a new version from the old one until
 * we commit.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/tableam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "refresh/apply/late_index.h"
#include "refresh/rows/execute.h"

typedef struct Update
{
	DtSink returning;
	int tid_column; /* of RETURNING, from 0 */
	DtRows *tids;	/* of the new versions */
	EState *estate;
	ResultRelInfo *result;
	TupleTableSlot *slot;
} Update;

static void
note_version(Datum *values, bool *nulls, void *arg)
{
	Update *update = arg;

	dt_rows_add(update->tids, &values[update->tid_column], &nulls[update->tid_column]);
	if (update->tid_column > 0)
		update->returning.put(values, nulls, update->returning.arg);
}

static void
index_version(Datum *values, bool *nulls, void *arg)
{
	Update *update = arg;
	ItemPointer tid = (ItemPointer) DatumGetPointer(values[0]);

	if (!table_tuple_fetch_row_version(update->result->ri_RelationDesc,
									   tid,
									   SnapshotAny,
									   update->slot))
		elog(ERROR, "could not fetch an updated row");

	/* The entries of the old version serve for a HOT update. */
	if (!HeapTupleIsHeapOnly(ExecFetchSlotHeapTuple(update->slot, false, NULL)))
		(void) dt_insert_index_tuples(update->result, update->slot, update->estate);
	ResetPerTupleExprContext(update->estate);
}

/* The IndexInfos are the statement's own, so nothing need be put back after an error. */
static void
run_and_index(QueryDesc *desc, void *arg)
{
	Update *update = arg;
	ResultRelInfo *result = castNode(ModifyTableState, desc->planstate)->resultRelInfo;
	List *late = NIL;

	ExecOpenIndices(result, false);
	for (int i = 0; i < result->ri_NumIndices; i++)
	{
		Form_pg_index index = result->ri_IndexRelationDescs[i]->rd_index;

		if (!(index->indisunique || index->indisexclusion) || !index->indimmediate ||
			!result->ri_IndexRelationInfo[i]->ii_ReadyForInserts)
			continue;
		result->ri_IndexRelationInfo[i]->ii_ReadyForInserts = false;
		late = lappend_int(late, i);
	}
	dt_executor_run(desc);

	for (int i = 0; i < result->ri_NumIndices; i++)
		result->ri_IndexRelationInfo[i]->ii_ReadyForInserts = list_member_int(late, i);
	update->estate = desc->estate;
	update->result = result;
	update->slot = table_slot_create(result->ri_RelationDesc, NULL);
	dt_rows_read(update->tids, (DtSink){index_version, update});
	ExecDropSingleTupleTableSlot(update->slot);
}

uint64
dt_late_index_update(Query *query, QueryEnvironment *env, DtSink returning)
{
	Var *ctid =
		makeVar(query->resultRelation, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0);
	Update update = {returning, list_length(query->returningList)};
	TargetEntry *output = makeTargetEntry((Expr *) ctid, update.tid_column + 1, NULL, false);
	uint64 count;

	query->returningList = lappend(query->returningList, output);
	update.tids = dt_rows_create(ExecTypeFromTL(list_make1(output)));
	count = dt_execute_write(query, env, (DtSink){note_version, &update}, run_and_index);
	dt_rows_end(update.tids);
	return count;
}
