/*
 * writer.c
 *		Collect the writes to a dynamic table, and make them.
 *
 * A user's triggers get ordinary statements.  Those are not rewritten, so neither
 * rules nor row security on the table can make it differ from its query.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/rel.h"

#include "compiler/queries/builder.h"
#include "refresh/apply/direct.h"
#include "refresh/apply/late_index.h"
#include "refresh/apply/writer.h"
#include "refresh/rows/execute.h"

#define ROWS_NAME "rows"

/* The rows of one statement: the output columns unless it deletes, then a tid unless it inserts. */
typedef struct Batch
{
	CmdType command;
	DtRows *rows;  /* NULL until there is one */
	uint64 digest; /* the sum of the hashes of the rows not yet seen written */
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
	Batch *running;
	bool allows_exchanges;
};

static DtRows *
create_rows(DtTarget *target, CmdType command)
{
	int ncolumns = command == CMD_DELETE ? 0 : target->ncolumns;
	TupleDesc desc = CreateTemplateTupleDesc(ncolumns + (command == CMD_INSERT ? 0 : 1));

	for (int attnum = 1; attnum <= ncolumns; attnum++)
		TupleDescCopyEntry(desc, attnum, target->changes_desc, attnum);
	if (command != CMD_INSERT)
		TupleDescInitEntry(desc, desc->natts, "tid", TIDOID, -1, 0);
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
	writer->values = palloc((target->ncolumns + 1) * sizeof(Datum));
	writer->nulls = palloc0(target->ncolumns + 1);
	writer->deletes.command = CMD_DELETE;
	writer->updates.command = CMD_UPDATE;
	writer->inserts.command = CMD_INSERT;

	if (triggers != NULL && (triggers->trig_insert_before_row || triggers->trig_update_before_row))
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

static void
add_row(DtWriter *writer, Batch *batch, Datum *values, bool *nulls)
{
	if (writer->overlay != NULL)
	{
		dt_overlay_add(writer->overlay, values, nulls);
		return;
	}
	add_to_batch(writer, batch, values, nulls);
	if (writer->hasher != NULL)
		batch->digest += dt_hasher_hash(writer->hasher, values, nulls);
}

void
dt_writer_delete(DtWriter *writer, ItemPointer tid)
{
	Datum value = PointerGetDatum(tid);
	bool isnull = false;

	if (writer->overlay != NULL)
		dt_overlay_remove(writer->overlay, tid);
	else
		add_to_batch(writer, &writer->deletes, &value, &isnull);
}

void
dt_writer_update(DtWriter *writer, ItemPointer tid, Datum *values, bool *nulls)
{
	int ncolumns = writer->target->ncolumns;

	if (writer->overlay != NULL)
		dt_overlay_remove(writer->overlay, tid);
	memcpy(writer->values, values, ncolumns * sizeof(Datum));
	memcpy(writer->nulls, nulls, ncolumns);
	writer->values[ncolumns] = PointerGetDatum(tid);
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

	if (batch->command == CMD_INSERT)
		query->jointree->fromlist = list_delete_first(query->jointree->fromlist);
	else
	{
		Var *ctid = makeVar(query->resultRelation,
							SelfItemPointerAttributeNumber,
							TIDOID,
							-1,
							InvalidOid,
							0);
		Var *tid = dt_builder_var(rows, desc, desc->natts);

		dt_builder_where(builder,
						 make_opclause(TIDEqualOperator,
									   BOOLOID,
									   false,
									   (Expr *) ctid,
									   (Expr *) tid,
									   InvalidOid,
									   InvalidOid));
	}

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
note_written(Datum *values, bool *nulls, void *arg)
{
	DtWriter *writer = arg;

	writer->running->digest -= dt_hasher_hash(writer->hasher, values, nulls);
}

static void
run_statement(DtWriter *writer, Batch *batch)
{
	QueryEnvironment *env = create_queryEnv();
	Query *query = build_statement(writer, batch);
	DtSink returning = {note_written, writer};
	uint64 written;

	writer->running = batch;
	dt_rows_name(env, ROWS_NAME, batch->rows);
	if (batch->command == CMD_UPDATE && writer->allows_exchanges)
		written = dt_late_index_update(query, env, returning);
	else
		written = dt_execute_write(query, env, returning, NULL);
	if (written != batch->rows->count || batch->digest != 0)
		ereport(ERROR,
				errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				errmsg("a trigger on dynamic table \"%s\" changed or skipped a row",
					   RelationGetRelationName(writer->target->rel)),
				errdetail("A dynamic table holds exactly the rows of its query."),
				errhint("Have BEFORE triggers return the row unchanged."));
}

static int64
run_batch(DtWriter *writer, Batch *batch)
{
	int64 count = dt_rows_count(batch->rows);

	if (count > 0)
	{
		/* This keeps new triggers and indexes away. */
		LockRelation(writer->target->rel, RowExclusiveLock);
		if (!writer->allows_exchanges && dt_direct_is_possible(writer->target->rel))
			dt_direct_write(writer->target, batch->command, batch->rows);
		else
			run_statement(writer, batch);
	}
	dt_rows_end(batch->rows);
	return count;
}

DtRowCounts
dt_writer_finish(DtWriter *writer)
{
	int64 deleted = run_batch(writer, &writer->deletes);
	int64 updated = run_batch(writer, &writer->updates);
	int64 inserted = run_batch(writer, &writer->inserts);

	return (DtRowCounts){inserted + updated, deleted + updated};
}
