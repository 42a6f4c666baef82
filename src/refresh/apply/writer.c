/*
 * writer.c
 *		Write a dynamic table so that its indexes, constraints, triggers and publications work.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/heap.h"
#include "catalog/index.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "storage/lmgr.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/catalog.h"
#include "catalog/replication.h"
#include "catalog/triggers.h"
#include "compat.h"
#include "compiler/queries/builder.h"
#include "compiler/tree/expr.h"
#include "refresh/apply/target.h"
#include "refresh/apply/writer.h"
#include "refresh/partitions/create.h"
#include "refresh/partitions/routing.h"
#include "refresh/rows/execute.h"
#include "refresh/rows/rows.h"

/*
 * Write a dynamic table without a statement.
 *
 * Logical replication writes the same way.  Indexes, constraints, publications and
 * row triggers are served, and there is nothing to plan and no row to find again.
 */

typedef struct Writing
{
	DtTarget *target;
	CmdType command;
	EState *estate;
	ResultRelInfo *result;
	TupleTableSlot *old; /* only its tid is set */
	TupleTableSlot *new;
} Writing;

/* Could no trigger on the table tell the difference? */
static bool
direct_is_possible(Relation rel)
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
write_directly(Datum *values, bool *nulls, void *arg)
{
	Writing *writing = arg;
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(writing->estate));
	int tid_column = writing->command == CMD_UPDATE ? writing->target->ncolumns : 0;

	if (writing->command != CMD_INSERT)
		writing->old->tts_tid = *(ItemPointer) DatumGetPointer(values[tid_column]);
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

/* Its rows have the output columns unless they are to be deleted, then a tid unless inserted. */
static Writing *
direct_begin(DtTarget *target, CmdType command)
{
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	Writing *writing = palloc(sizeof(Writing));

	*writing = (Writing){target, command, estate, makeNode(ResultRelInfo)};
	dt_catalog_advance_command();
	estate->es_snapshot = GetActiveSnapshot();
	InitResultRelInfo(writing->result, target->rel, 0, NULL, 0);
	estate->es_opened_result_relations = list_make1(writing->result);
	if (command != CMD_DELETE)
		ExecOpenIndices(writing->result, false);
	writing->old = table_slot_create(target->rel, &estate->es_tupleTable);
	writing->new = table_slot_create(target->rel, &estate->es_tupleTable);
	AfterTriggerBeginQuery();
	MemoryContextSwitchTo(caller);
	return writing;
}

static void
direct_end(Writing *writing)
{
	EState *estate = writing->estate;

	AfterTriggerEndQuery(estate);
	ExecResetTupleTable(estate->es_tupleTable, false);
	ExecCloseResultRelations(estate);
	FreeExecutorState(estate);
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

/*
 * Collect the writes to a dynamic table, and make them.
 *
 * A user's triggers get ordinary statements.  Those are not rewritten, so neither
 * rules nor row security on the table can make it differ from its query.
 */

#define ROWS_NAME "rows"

/* Fewer stay in the caches, in whatever order they are written. */
#define MIN_ROWS_TO_SORT 10000

/* A statement that finds rows with more keys than this is left to open all partitions. */
#define MAX_KEYS_TO_PRUNE 100

/*
 * The rows of one statement: the output columns unless it deletes.  Unless it inserts, the stored
 * row's tid follows, and its partition if it has one.
 */
typedef struct Batch
{
	CmdType command;
	DtRows *rows; /* NULL until there is one */
	List *keys;	  /* Consts: the stored rows' distinct partition keys, up to one too many */
} Batch;

struct DtWriter
{
	DtTarget *target;
	MemoryContext context;
	DtOverlay *overlay; /* takes the rows instead, if there is one */
	DtHasher *hasher;	/* NULL if no trigger can change a row */
	Datum *values;
	bool *nulls;
	Batch deletes;
	Batch updates;
	Batch inserts;
	uint64 digest;		/* the sum of the hashes of a statement's rows not yet seen written */
	DtMissing *missing; /* partitions that the new rows need */
	bool allows_exchanges;
	bool updates_at_once;
	Writing *updating; /* from the first such update on */
	int64 nupdated;	   /* by that */
};

static int
count_values(const DtTarget *target, CmdType command)
{
	return command == CMD_DELETE ? 0 : target->ncolumns;
}

static DtRows *
create_rows(DtTarget *target, CmdType command)
{
	int ncolumns = count_values(target, command);
	int nmore = command == CMD_INSERT ? 0 : dt_target_is_partitioned(target) ? 2 : 1;
	TupleDesc desc = CreateTemplateTupleDesc(ncolumns + nmore);

	for (int attnum = 1; attnum <= ncolumns; attnum++)
		TupleDescCopyEntry(desc, attnum, target->changes_desc, attnum);
	if (nmore > 0)
		TupleDescInitEntry(desc, ncolumns + 1, "tid", TIDOID, -1, 0);
	if (nmore > 1)
		TupleDescInitEntry(desc, ncolumns + 2, "partition", OIDOID, -1, 0);
	return dt_rows_create(desc);
}

static void
add_to_batch(DtWriter *writer, Batch *batch, Datum *values, bool *nulls)
{
	if (batch->rows == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->context);

		batch->rows = create_rows(writer->target, batch->command);
		MemoryContextSwitchTo(caller);
	}
	dt_rows_add(batch->rows, values, nulls);
}

DtWriter *
dt_writer_create(DtTarget *target, DtOverlay *overlay)
{
	DtWriter *writer = palloc0(sizeof(DtWriter));
	TriggerDesc *triggers = target->rel->trigdesc;

	writer->target = target;
	writer->context = CurrentMemoryContext;
	writer->overlay = overlay;
	writer->values = palloc((target->ncolumns + 2) * sizeof(Datum));
	writer->nulls = palloc0(target->ncolumns + 2);
	writer->missing = dt_missing_create();
	writer->deletes.command = CMD_DELETE;
	writer->updates.command = CMD_UPDATE;
	writer->inserts.command = CMD_INSERT;

	/* A partition can have triggers of its own. */
	if (dt_target_is_partitioned(target) ||
		(triggers != NULL &&
		 (triggers->trig_insert_before_row || triggers->trig_update_before_row)))
	{
		writer->hasher = dt_hasher_create();
		for (int i = 0; i < target->ncolumns; i++)
			dt_hasher_add_image(writer->hasher,
								i,
								TupleDescAttr(target->changes_desc, i)->atttypid);
	}
	return writer;
}

void
dt_writer_allow_exchanges(DtWriter *writer)
{
	writer->allows_exchanges = true;
}

void
dt_writer_update_at_once(DtWriter *writer)
{
	Assert(!writer->allows_exchanges);
	writer->updates_at_once = writer->overlay == NULL && !dt_target_is_partitioned(writer->target);
}

/* The lock keeps new triggers and indexes away. */
static bool
lock_to_write_directly(DtWriter *writer)
{
	LockRelation(writer->target->rel, RowExclusiveLock);
	return !writer->allows_exchanges && direct_is_possible(writer->target->rel);
}

static bool
try_update(DtWriter *writer, Datum *values, bool *nulls)
{
	if (writer->updates_at_once && writer->updating == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->context);

		writer->updates_at_once = lock_to_write_directly(writer);
		if (writer->updates_at_once)
			writer->updating = direct_begin(writer->target, CMD_UPDATE);
		MemoryContextSwitchTo(caller);
	}
	if (writer->updating == NULL)
		return false;
	write_directly(values, nulls, writer->updating);
	writer->nupdated++;
	return true;
}

static void
add_row(DtWriter *writer, Batch *batch, Datum *values, bool *nulls)
{
	if (writer->overlay != NULL)
	{
		dt_overlay_add(writer->overlay, values, nulls);
		return;
	}
	if (dt_target_is_partitioned(writer->target))
		dt_missing_note(writer->missing,
						writer->target->rel,
						dt_target_partition_key(writer->target, values, nulls));
	add_to_batch(writer, batch, values, nulls);
}

static void
note_key(DtWriter *writer, Batch *batch, NullableDatum key)
{
	DtTarget *target = writer->target;
	Const *value = dt_rows_constant(TupleDescAttr(target->changes_desc, target->key_column),
									key.value,
									key.isnull);
	MemoryContext caller = MemoryContextSwitchTo(writer->context);

	if (!list_member(batch->keys, value))
		batch->keys = lappend(batch->keys, copyObject(value));
	MemoryContextSwitchTo(caller);
}

static DtRowId
identify(DtWriter *writer, Batch *batch, DtChange *row)
{
	DtTarget *target = writer->target;

	if (dt_target_is_partitioned(target) && list_length(batch->keys) <= MAX_KEYS_TO_PRUNE)
		note_key(writer, batch, dt_target_partition_key(target, row->values, row->nulls));
	return (DtRowId){dt_target_partition(target, row->values, row->nulls), row->tid};
}

void
dt_writer_delete(DtWriter *writer, DtChange *row)
{
	DtRowId id = identify(writer, &writer->deletes, row);
	Datum values[] = {PointerGetDatum(&id.tid), ObjectIdGetDatum(id.partition)};
	bool nulls[lengthof(values)] = {0};

	if (writer->overlay != NULL)
		dt_overlay_remove(writer->overlay, id);
	else
		add_to_batch(writer, &writer->deletes, values, nulls);
}

void
dt_writer_update(DtWriter *writer, DtChange *row, Datum *values, bool *nulls)
{
	int ncolumns = writer->target->ncolumns;
	DtRowId id = identify(writer, &writer->updates, row);

	/* Only a statement can move a row, as a foreign key must see it done. */
	if (!writer->allows_exchanges &&
		id.partition != dt_target_partition(writer->target, values, nulls))
	{
		dt_writer_delete(writer, row);
		dt_writer_insert(writer, values, nulls);
		return;
	}

	if (writer->overlay != NULL)
		dt_overlay_remove(writer->overlay, id);
	memcpy(writer->values, values, ncolumns * sizeof(Datum));
	memcpy(writer->nulls, nulls, ncolumns);
	writer->values[ncolumns] = PointerGetDatum(&id.tid);
	writer->values[ncolumns + 1] = ObjectIdGetDatum(id.partition);
	if (!try_update(writer, writer->values, writer->nulls))
		add_row(writer, &writer->updates, writer->values, writer->nulls);
}

void
dt_writer_insert(DtWriter *writer, Datum *values, bool *nulls)
{
	add_row(writer, &writer->inserts, values, nulls);
}

static Bitmapset *
all_attributes(DtTarget *target)
{
	Bitmapset *attnums = NULL;

	for (int i = 0; i < target->ncolumns; i++)
		attnums = bms_add_member(attnums, target->attnums[i] - FirstLowInvalidHeapAttributeNumber);
	return attnums;
}

/* It holds for the stored rows of a batch, and lets the planner leave out other partitions. */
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
join_stored_rows(DtBuilder *builder, DtTarget *target, Batch *batch, int rows)
{
	TupleDesc desc = batch->rows->desc;
	int tid = count_values(target, batch->command) + 1;

	dt_builder_where(builder,
					 dt_expr_equal(system_column(builder->query, SelfItemPointerAttributeNumber),
								   (Expr *) dt_builder_var(rows, desc, tid)));
	if (!dt_target_is_partitioned(target))
		return;
	dt_builder_where(builder,
					 dt_expr_equal(system_column(builder->query, TableOidAttributeNumber),
								   (Expr *) dt_builder_var(rows, desc, tid + 1)));
	if (list_length(batch->keys) <= MAX_KEYS_TO_PRUNE)
		dt_builder_where(builder, has_any_key(target, batch->keys));
}

static Query *
build_statement(DtWriter *writer, Batch *batch)
{
	DtTarget *target = writer->target;
	DtBuilder *builder = dt_builder_create(NULL);
	TupleDesc desc = batch->rows->desc;
	Query *query = builder->query;
	int rows;

	query->commandType = batch->command;
	query->resultRelation =
		dt_builder_add_table(builder,
							 RelationGetRelid(target->rel),
							 RowExclusiveLock,
							 batch->command == CMD_UPDATE ? all_attributes(target) : NULL);
	rows = dt_builder_add_rows(builder, ROWS_NAME, desc, batch->rows->count);

	rt_fetch(query->resultRelation, query->rtable)->inh &= batch->command != CMD_INSERT;
	if (batch->command == CMD_INSERT)
		query->jointree->fromlist = list_delete_first(query->jointree->fromlist);
	else
		join_stored_rows(builder, target, batch, rows);

	for (int i = 0; i < target->ncolumns && batch->command != CMD_DELETE; i++)
	{
		dt_builder_output(builder, (Expr *) dt_builder_var(rows, desc, i + 1))->resno =
			target->attnums[i];
		if (writer->hasher != NULL)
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
	DtWriter *writer = arg;

	writer->digest += dt_hasher_hash(writer->hasher, values, nulls);
}

static void
note_written(Datum *values, bool *nulls, void *arg)
{
	DtWriter *writer = arg;

	writer->digest -= dt_hasher_hash(writer->hasher, values, nulls);
}

static void
run_statement(DtWriter *writer, Batch *batch)
{
	QueryEnvironment *env = create_queryEnv();
	Query *query = build_statement(writer, batch);
	DtSink returning = {note_written, writer};
	uint64 written;

	if (writer->hasher != NULL && batch->command != CMD_DELETE)
		dt_rows_read(batch->rows, (DtSink){note_expected, writer});
	dt_rows_name(env, ROWS_NAME, batch->rows);
	if (batch->command == CMD_UPDATE && writer->allows_exchanges)
		written = late_index_update(query, env, returning);
	else
		written = dt_execute_write(query, env, returning, NULL);
	if (written != batch->rows->count || writer->digest != 0)
		ereport(ERROR,
				errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				errmsg("a trigger on dynamic table \"%s\" changed or skipped a row",
					   RelationGetRelationName(writer->target->rel)),
				errdetail("A dynamic table holds exactly the rows of its query."),
				errhint("Have BEFORE triggers return the row unchanged."));
}

static void
put_by_tid(Datum *values, bool *nulls, void *arg)
{
	DtSorter *sorter = arg;
	TupleTableSlot *slot = sorter->input;
	int ncolumns = slot->tts_tupleDescriptor->natts - 1;

	slot->tts_values[0] = Int64GetDatum(
		itemptr_encode((ItemPointer) DatumGetPointer(values[ncolumns - 1])));
	memcpy(slot->tts_values + 1, values, ncolumns * sizeof(Datum));
	memcpy(slot->tts_isnull + 1, nulls, ncolumns);
	dt_sorter_put(sorter);
}

/*
 * Many changes come in the order of a hash.  In the table's order each page is visited once,
 * and rows that move keep their neighbours, in the indexes too.  Ends "rows".
 */
static DtRows *
sort_by_tid(DtRows *rows)
{
	DtSorter *sorter = dt_sorter_begin(1, INT8OID, rows->desc);
	DtRows *sorted = dt_rows_create(rows->desc);

	dt_rows_read(rows, (DtSink){put_by_tid, sorter});
	dt_rows_end(rows);
	while (dt_sorter_next(sorter))
		dt_rows_add(sorted, sorter->output->tts_values + 1, sorter->output->tts_isnull + 1);
	dt_sorter_end(sorter);
	return sorted;
}

/*
 * A partitioned table is written a partition at a time, and only those are opened that change.
 */
typedef struct Distribution
{
	DtTarget *target;
	CmdType command;
	DtSorter *sorter; /* by partition, and then by tid or by arrival */
	int64 count;
	List *partitions;
} Distribution;

static void
put_by_partition(Datum *values, bool *nulls, void *arg)
{
	Distribution *distribution = arg;
	TupleTableSlot *slot = distribution->sorter->input;
	int ncolumns = slot->tts_tupleDescriptor->natts - 2;
	bool is_new = distribution->command == CMD_INSERT;
	Oid partition = is_new ? dt_target_partition(distribution->target, values, nulls) :
							 DatumGetObjectId(values[ncolumns - 1]);

	if (!OidIsValid(partition))
		ereport(ERROR,
				errcode(ERRCODE_CHECK_VIOLATION),
				errmsg("no partition of dynamic table \"%s\" found for row",
					   RelationGetRelationName(distribution->target->rel)));
	if (distribution->partitions == NIL || llast_oid(distribution->partitions) != partition)
		distribution->partitions = list_append_unique_oid(distribution->partitions, partition);

	slot->tts_values[0] = Int64GetDatum(partition);
	slot->tts_values[1] = Int64GetDatum(
		is_new ? distribution->count++ :
				 itemptr_encode((ItemPointer) DatumGetPointer(values[ncolumns - 2])));
	memcpy(slot->tts_values + 2, values, ncolumns * sizeof(Datum));
	memcpy(slot->tts_isnull + 2, nulls, ncolumns);
	dt_sorter_put(distribution->sorter);
}

/* Returns whether all can be written directly. */
static bool
prepare_partitions(List *partitions)
{
	bool direct = true;

	list_sort(partitions, list_oid_cmp);
	foreach_oid(partition, partitions)
	{
		Relation rel = table_open(partition, RowExclusiveLock);

		/* An older snapshot still routes rows to it, and they would leave with it. */
		if (PartitionHasPendingDetach(partition))
			ereport(
				ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to concurrent detach of partition \"%s\"",
					   RelationGetRelationName(rel)));
		direct &= direct_is_possible(rel);
		table_close(rel, NoLock);
		dt_replication_prepare(partition);
	}
	return direct;
}

static void
write_partitions(DtSorter *sorter, CmdType command)
{
	TupleTableSlot *row = sorter->output;

	for (bool more = dt_sorter_next(sorter); more;)
	{
		int64 partition = DatumGetInt64(row->tts_values[0]);
		DtTarget *target = dt_target_open((Oid) partition);
		Writing *writing = direct_begin(target, command);

		for (; more && DatumGetInt64(row->tts_values[0]) == partition;
			 more = dt_sorter_next(sorter))
			write_directly(row->tts_values + 2, row->tts_isnull + 2, writing);
		direct_end(writing);
		dt_target_close(target);
	}
}

static void
run_on_partitions(DtWriter *writer, Batch *batch)
{
	Distribution distribution = {writer->target,
								 batch->command,
								 dt_sorter_begin(2, INT8OID, batch->rows->desc)};
	bool direct = lock_to_write_directly(writer);

	dt_rows_read(batch->rows, (DtSink){put_by_partition, &distribution});
	if (prepare_partitions(distribution.partitions) && direct)
		write_partitions(distribution.sorter, batch->command);
	else
		run_statement(writer, batch);
	dt_sorter_end(distribution.sorter);
}

/* ALTER TABLE refuses a table that is open. */
static void
create_missing_partitions(DtWriter *writer)
{
	DtTarget *target = writer->target;
	Oid relid = RelationGetRelid(target->rel);
	List *partitions = dt_missing_list(writer->missing);

	if (partitions == NIL)
		return;
	table_close(target->rel, NoLock);
	dt_partitions_create(relid, partitions);
	target->rel = table_open(relid, NoLock);
}

static int64
run_batch(DtWriter *writer, Batch *batch)
{
	int64 count = dt_rows_count(batch->rows);
	bool is_partitioned = dt_target_is_partitioned(writer->target);

	if (count >= MIN_ROWS_TO_SORT && batch->command != CMD_INSERT && !is_partitioned)
		batch->rows = sort_by_tid(batch->rows);
	if (count > 0 && is_partitioned)
		run_on_partitions(writer, batch);
	else if (count > 0 && lock_to_write_directly(writer))
	{
		Writing *writing = direct_begin(writer->target, batch->command);

		dt_rows_read(batch->rows, (DtSink){write_directly, writing});
		direct_end(writing);
	}
	else if (count > 0)
		run_statement(writer, batch);
	dt_rows_end(batch->rows);
	return count;
}

DtRowCounts
dt_writer_finish(DtWriter *writer)
{
	int64 deleted;
	int64 updated;
	int64 inserted;

	if (writer->updating != NULL)
		direct_end(writer->updating);
	create_missing_partitions(writer);
	deleted = run_batch(writer, &writer->deletes);
	updated = writer->nupdated + run_batch(writer, &writer->updates);
	inserted = run_batch(writer, &writer->inserts);
	return (DtRowCounts){inserted + updated, deleted + updated};
}
