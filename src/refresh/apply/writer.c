/*
 * writer.c
 *		Collect the writes to a dynamic table, and choose how to make them.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/index.h"
#include "catalog/pg_type.h"
#include "storage/lmgr.h"
#include "utils/rel.h"

#include "refresh/apply/by_partition.h"
#include "refresh/apply/direct.h"
#include "refresh/apply/dml.h"
#include "refresh/apply/writer.h"
#include "refresh/partitions/create.h"
#include "refresh/partitions/routing.h"

/* Fewer stay in the caches, in whatever order they are written. */
#define MIN_ROWS_TO_SORT 10000

struct DtWriter
{
	DtTarget *target;
	MemoryContext context;
	DtOverlay *overlay; /* takes the rows instead, if there is one */
	Datum *values;		/* room for a row of "updates" */
	bool *nulls;
	DtWrites deletes;
	DtWrites updates;
	DtWrites inserts;
	DtMissing *missing; /* partitions that the new rows need; NULL for a plain table */
	bool updates_at_once;
	DtDirect *updating; /* from the first such update on */
	int64 nupdated;		/* by that */
};

DtWriter *
dt_writer_create(DtTarget *target, DtOverlay *overlay)
{
	DtWriter *writer = palloc0(sizeof(DtWriter));

	writer->target = target;
	writer->context = CurrentMemoryContext;
	writer->overlay = overlay;
	writer->values = palloc((target->ncolumns + 2) * sizeof(Datum));
	writer->nulls = palloc0(target->ncolumns + 2);
	writer->deletes = (DtWrites){target, CMD_DELETE};
	writer->updates = (DtWrites){target, CMD_UPDATE};
	writer->inserts = (DtWrites){target, CMD_INSERT};
	if (dt_target_is_partitioned(target))
		writer->missing = dt_missing_create();
	return writer;
}

void
dt_writer_allow_exchanges(DtWriter *writer)
{
	writer->updates.allows_exchanges = true;
}

void
dt_writer_update_at_once(DtWriter *writer)
{
	Assert(!writer->updates.allows_exchanges);
	writer->updates_at_once = writer->overlay == NULL && !dt_target_is_partitioned(writer->target);
}

/* Collecting */

static DtRows *
create_rows(const DtWrites *writes)
{
	DtTarget *target = writes->target;
	int ncolumns = dt_writes_count_values(writes);
	int nmore = writes->command == CMD_INSERT ? 0 : dt_target_is_partitioned(target) ? 2 : 1;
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
keep_row(DtWriter *writer, DtWrites *writes, Datum *values, bool *nulls)
{
	if (writes->rows == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->context);

		writes->rows = create_rows(writes);
		MemoryContextSwitchTo(caller);
	}
	dt_rows_add(writes->rows, values, nulls);
}

static bool
try_update_at_once(DtWriter *writer)
{
	if (writer->updates_at_once && writer->updating == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->context);

		LockRelation(writer->target->rel, RowExclusiveLock);
		writer->updates_at_once = dt_direct_is_possible(writer->target->rel);
		if (writer->updates_at_once)
			writer->updating = dt_direct_begin(writer->target, CMD_UPDATE);
		MemoryContextSwitchTo(caller);
	}
	if (writer->updating == NULL)
		return false;
	dt_direct_write(writer->values, writer->nulls, writer->updating);
	writer->nupdated++;
	return true;
}

static void
add_new_row(DtWriter *writer, DtWrites *writes, Datum *values, bool *nulls)
{
	if (writer->overlay != NULL)
	{
		dt_overlay_add(writer->overlay, values, nulls);
		return;
	}
	if (writer->missing != NULL)
		dt_missing_note(writer->missing,
						writer->target->rel,
						dt_target_partition_key(writer->target, values, nulls));
	keep_row(writer, writes, values, nulls);
}

static void
note_key(DtWriter *writer, DtWrites *writes, NullableDatum key)
{
	DtTarget *target = writer->target;
	Const *value = dt_rows_constant(TupleDescAttr(target->changes_desc, target->key_column),
									key.value,
									key.isnull);
	MemoryContext caller = MemoryContextSwitchTo(writer->context);

	if (!list_member(writes->keys, value))
		writes->keys = lappend(writes->keys, copyObject(value));
	MemoryContextSwitchTo(caller);
}

static DtRowId
identify(DtWriter *writer, DtWrites *writes, DtChange *row)
{
	DtTarget *target = writer->target;

	if (dt_target_is_partitioned(target) && list_length(writes->keys) <= DT_MAX_KEYS_TO_PRUNE)
		note_key(writer, writes, dt_target_partition_key(target, row->values, row->nulls));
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
		keep_row(writer, &writer->deletes, values, nulls);
}

void
dt_writer_update(DtWriter *writer, DtChange *row, Datum *values, bool *nulls)
{
	int ncolumns = writer->target->ncolumns;
	DtRowId id = identify(writer, &writer->updates, row);

	/* Only a statement can move a row, as a foreign key must see it done. */
	if (!writer->updates.allows_exchanges &&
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
	if (!try_update_at_once(writer))
		add_new_row(writer, &writer->updates, writer->values, writer->nulls);
}

void
dt_writer_insert(DtWriter *writer, Datum *values, bool *nulls)
{
	add_new_row(writer, &writer->inserts, values, nulls);
}

/* Writing */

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

/* ALTER TABLE refuses a table that is open. */
static void
create_missing_partitions(DtWriter *writer)
{
	DtTarget *target = writer->target;
	Oid relid = RelationGetRelid(target->rel);
	List *partitions = writer->missing != NULL ? dt_missing_list(writer->missing) : NIL;

	if (partitions == NIL)
		return;
	table_close(target->rel, NoLock);
	dt_partitions_create(relid, partitions);
	target->rel = table_open(relid, NoLock);
}

static void
write_plain_table(DtWrites *writes)
{
	if (writes->rows->count >= MIN_ROWS_TO_SORT && writes->command != CMD_INSERT)
		writes->rows = sort_by_tid(writes->rows);
	if (!writes->allows_exchanges && dt_direct_is_possible(writes->target->rel))
	{
		DtDirect *direct = dt_direct_begin(writes->target, writes->command);

		dt_rows_read(writes->rows, (DtSink){dt_direct_write, direct});
		dt_direct_end(direct);
	}
	else
		dt_dml_write(writes);
}

/* Ends the rows, and returns their number. */
static int64
write_rows(DtWrites *writes)
{
	int64 count = dt_rows_count(writes->rows);

	if (count == 0)
		return 0;

	/* This keeps new triggers and indexes away. */
	LockRelation(writes->target->rel, RowExclusiveLock);
	if (dt_target_is_partitioned(writes->target))
		dt_by_partition_write(writes);
	else
		write_plain_table(writes);
	dt_rows_end(writes->rows);
	return count;
}

DtRowCounts
dt_writer_finish(DtWriter *writer)
{
	int64 deleted;
	int64 updated;
	int64 inserted;

	if (writer->updating != NULL)
		dt_direct_end(writer->updating);
	create_missing_partitions(writer);
	deleted = write_rows(&writer->deletes);
	updated = writer->nupdated + write_rows(&writer->updates);
	inserted = write_rows(&writer->inserts);
	return (DtRowCounts){inserted + updated, deleted + updated};
}
