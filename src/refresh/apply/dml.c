/*
 * dml.c
 *		Write a dynamic table by a DELETE, an UPDATE or an INSERT.
 *
 * Users' triggers get these.  They are not rewritten, so neither rules nor row security
 * on the table can make it differ from its query.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/tableam.h"
#include "catalog/heap.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "compiler/queries/builder.h"
#include "compiler/tree/expr.h"
#include "refresh/apply/dml.h"
#include "refresh/rows/execute.h"

#define ROWS_NAME "rows"

/* Tells whether a statement wrote the rows that it was given. */
typedef struct Checksum
{
	DtHasher *hasher;
	uint64 sum; /* of the hashes of the rows not yet seen written */
} Checksum;

static Expr *
system_column(Query *query, AttrNumber attnum)
{
	return (Expr *) makeVar(query->resultRelation,
							attnum,
							SystemAttributeDefinition(attnum)->atttypid,
							-1,
							InvalidOid,
							0);
}

/*
 * Run an UPDATE whose rows may exchange the values of unique columns.
 *
 * PostgreSQL checks a constraint that is not deferrable as each index entry is made,
 * so no order of updates lets two rows exchange values.  Here the executor is kept
 * from making those entries, and they are made when all the old versions are gone.
 *
 * Other transactions cannot tell: they reach a new version from the old one until
 * we commit.
 */

typedef struct Update
{
	DtSink returning;
	int tid_column; /* of RETURNING, from 0; the OID of the row's table follows */
	DtRows *tids;	/* of the new versions, likewise */

	ModifyTableState *node;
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
	EState *estate = update->node->ps.state;
	ItemPointer tid = (ItemPointer) DatumGetPointer(values[0]);
	ResultRelInfo *result =
		ExecLookupResultRelByOid(update->node, DatumGetObjectId(values[1]), true, false);
	TupleTableSlot *slot;

	/* It moved to a partition that the plan left out, and got all its entries there. */
	if (result == NULL)
		return;
	slot = ExecGetReturningSlot(estate, result);
	if (!table_tuple_fetch_row_version(result->ri_RelationDesc, tid, SnapshotAny, slot))
		elog(ERROR, "could not fetch an updated row");

	/* The entries of the old version serve for a HOT update. */
	if (!HeapTupleIsHeapOnly(ExecFetchSlotHeapTuple(slot, false, NULL)))
		(void) dt_insert_index_tuples(result, slot, estate);
	ResetPerTupleExprContext(estate);
}

/* Returns the positions of the indexes that now get no entries. */
static List *
hold_back_entries(ResultRelInfo *result)
{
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
	return late;
}

/* The IndexInfos are the statement's own, so nothing need be put back after an error. */
static void
run_and_index(QueryDesc *desc, void *arg)
{
	Update *update = arg;
	List *late = NIL;

	update->node = castNode(ModifyTableState, desc->planstate);
	for (int i = 0; i < update->node->mt_nrels; i++)
		late = lappend(late, hold_back_entries(&update->node->resultRelInfo[i]));

	dt_executor_run(desc);

	foreach_ptr(List, positions, late)
	{
		ResultRelInfo *result = &update->node->resultRelInfo[foreach_current_index(positions)];

		for (int i = 0; i < result->ri_NumIndices; i++)
			result->ri_IndexRelationInfo[i]->ii_ReadyForInserts = list_member_int(positions, i);
	}
	dt_rows_read(update->tids, (DtSink){index_version, update});
}

/*
 * Like dt_execute_write(), for an UPDATE.  Unique and exclusion constraints are checked once
 * all rows have changed, and before AFTER triggers fire.  Adds two last columns to RETURNING.
 */
static uint64
late_index_update(Query *query, QueryEnvironment *env, DtSink returning)
{
	Update update = {returning, list_length(query->returningList)};
	Expr *tid = system_column(query, SelfItemPointerAttributeNumber);
	Expr *table = system_column(query, TableOidAttributeNumber);
	List *outputs = list_make2(makeTargetEntry(tid, update.tid_column + 1, NULL, false),
							   makeTargetEntry(table, update.tid_column + 2, NULL, false));
	uint64 count;

	query->returningList = list_concat(query->returningList, outputs);
	update.tids = dt_rows_create(ExecTypeFromTL(outputs));
	count = dt_execute_write(query, env, (DtSink){note_version, &update}, run_and_index);
	dt_rows_end(update.tids);
	return count;
}

/* The statements */

static Bitmapset *
all_attributes(DtTarget *target)
{
	Bitmapset *attnums = NULL;

	for (int i = 0; i < target->ncolumns; i++)
		attnums = bms_add_member(attnums, target->attnums[i] - FirstLowInvalidHeapAttributeNumber);
	return attnums;
}

/* It holds for the stored rows, and lets the planner leave out other partitions. */
static Expr *
has_any_key(DtTarget *target, List *keys)
{
	Expr *column = list_nth(target->columns, target->key_column);
	List *arms = NIL;

	foreach_node(Const, key, keys)
	{
		NullTest *is_null = makeNode(NullTest);

		is_null->arg = copyObject(column);
		is_null->nulltesttype = IS_NULL;
		arms = lappend(arms,
					   key->constisnull ? (Expr *) is_null :
										  dt_expr_equal(is_null->arg, (Expr *) key));
	}
	return list_length(arms) == 1 ? linitial(arms) : make_orclause(arms);
}

static void
join_stored_rows(DtBuilder *builder, const DtWrites *writes, int rows)
{
	DtTarget *target = writes->target;
	TupleDesc desc = writes->rows->desc;
	int tid = dt_writes_count_values(writes) + 1;

	dt_builder_where(builder,
					 dt_expr_equal(system_column(builder->query, SelfItemPointerAttributeNumber),
								   (Expr *) dt_builder_var(rows, desc, tid)));
	if (!dt_target_is_partitioned(target))
		return;
	dt_builder_where(builder,
					 dt_expr_equal(system_column(builder->query, TableOidAttributeNumber),
								   (Expr *) dt_builder_var(rows, desc, tid + 1)));
	if (list_length(writes->keys) <= DT_MAX_KEYS_TO_PRUNE)
		dt_builder_where(builder, has_any_key(target, writes->keys));
}

static Query *
build_statement(const DtWrites *writes, bool returns_rows)
{
	DtTarget *target = writes->target;
	DtBuilder *builder = dt_builder_create(NULL);
	TupleDesc desc = writes->rows->desc;
	Query *query = builder->query;
	int rows;

	query->commandType = writes->command;
	query->resultRelation =
		dt_builder_add_table(builder,
							 RelationGetRelid(target->rel),
							 RowExclusiveLock,
							 writes->command == CMD_UPDATE ? all_attributes(target) : NULL);
	rows = dt_builder_add_rows(builder, ROWS_NAME, desc, writes->rows->count);

	rt_fetch(query->resultRelation, query->rtable)->inh &= writes->command != CMD_INSERT;
	if (writes->command == CMD_INSERT)
		query->jointree->fromlist = list_delete_first(query->jointree->fromlist);
	else
		join_stored_rows(builder, writes, rows);

	for (int i = 0; i < target->ncolumns && writes->command != CMD_DELETE; i++)
	{
		dt_builder_output(builder, (Expr *) dt_builder_var(rows, desc, i + 1))->resno =
			target->attnums[i];
		if (returns_rows)
			query->returningList =
				lappend(query->returningList,
						makeTargetEntry(copyObject((Expr *) list_nth(target->columns, i)),
										i + 1,
										NULL,
										false));
	}
	return query;
}

static void
note_expected(Datum *values, bool *nulls, void *arg)
{
	Checksum *checksum = arg;

	checksum->sum += dt_hasher_hash(checksum->hasher, values, nulls);
}

static void
note_written(Datum *values, bool *nulls, void *arg)
{
	Checksum *checksum = arg;

	checksum->sum -= dt_hasher_hash(checksum->hasher, values, nulls);
}

/* A partition can have triggers of its own. */
static bool
trigger_may_change_rows(DtTarget *target)
{
	TriggerDesc *triggers = target->rel->trigdesc;

	return dt_target_is_partitioned(target) ||
		   (triggers != NULL &&
			(triggers->trig_insert_before_row || triggers->trig_update_before_row));
}

void
dt_dml_write(const DtWrites *writes)
{
	DtTarget *target = writes->target;
	bool checks_rows = writes->command != CMD_DELETE && trigger_may_change_rows(target);
	Query *query = build_statement(writes, checks_rows);
	QueryEnvironment *env = create_queryEnv();
	Checksum checksum = {0};
	DtSink returning = {note_written, &checksum};
	uint64 written;

	if (checks_rows)
	{
		checksum.hasher = dt_target_hasher(target, bms_add_range(NULL, 0, target->ncolumns - 1));
		dt_rows_read(writes->rows, (DtSink){note_expected, &checksum});
	}
	dt_rows_name(env, ROWS_NAME, writes->rows);
	if (writes->command == CMD_UPDATE && writes->allows_exchanges)
		written = late_index_update(query, env, returning);
	else
		written = dt_execute_write(query, env, returning, NULL);
	if (written != writes->rows->count || checksum.sum != 0)
		ereport(ERROR,
				errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				errmsg("a trigger on dynamic table \"%s\" changed or skipped a row",
					   RelationGetRelationName(target->rel)),
				errdetail("A dynamic table holds exactly the rows of its query."),
				errhint("Have BEFORE triggers return the row unchanged."));
}
