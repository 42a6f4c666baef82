/*
 * partition_update.c
 *		Compute the touched keys of a stage again, and write the rows that differ.
 *
 * A full LIMIT is not touched by changes that sort after its last row.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"

#include "compiler/builder.h"
#include "compiler/stage_query.h"
#include "refresh/rescan.h"
#include "refresh/stage_update.h"

typedef struct OrderColumn
{
	int index;	  /* in the stage's row */
	int argument; /* in a change of its input */
	SortSupportData sort;
} OrderColumn;

typedef struct Partition
{
	Datum *values; /* its last row if it is full; otherwise only the hash and the keys */
	bool *nulls;
	bool full;
	bool touched;
} Partition;

typedef struct Update
{
	DtStage *stage;
	DtStageTable *table;
	TupleDesc desc;
	OrderColumn *order;
	DtRescan *rescan;
	DtNetter *difference; /* the touched keys' new rows, less their stored ones */
	MemoryContext row_context;

	MemoryContext partition_context;
	uint64 hash;
	List *partitions; /* with that hash */
} Update;

static OrderColumn *
prepare_order(DtStage *stage)
{
	OrderColumn *order = palloc0(list_length(stage->order) * sizeof(OrderColumn));
	ListCell *cell;

	foreach(cell, stage->order)
	{
		SortGroupClause *clause = lfirst(cell);
		Var *value = dt_op_column(stage->input, clause->tleSortGroupRef);
		OrderColumn *column = &order[foreach_current_index(cell)];

		column->index = dt_stage_add_value(stage, value)->attnum - 1;
		column->argument = dt_stage_input_index(stage, value->varattno);
		column->sort.ssup_cxt = CurrentMemoryContext;
		column->sort.ssup_collation = value->varcollid;
		column->sort.ssup_nulls_first = clause->nulls_first;
		PrepareSortSupportFromOrderingOp(clause->sortop, &column->sort);
	}
	return order;
}

/* Does a row of the stage, or if "is_change" a change of its input, sort after the partition's? */
static bool
sorts_after(Update *update, Partition *partition, Datum *values, bool *nulls, bool is_change)
{
	for (int i = 0; i < list_length(update->stage->order); i++)
	{
		OrderColumn *column = &update->order[i];
		int index = is_change ? column->argument : column->index;
		int comparison = ApplySortComparator(values[index],
											 nulls[index],
											 partition->values[column->index],
											 partition->nulls[column->index],
											 &column->sort);

		if (comparison != 0)
			return comparison > 0;
	}
	return false;
}

/* Makes the partition's row a copy of this one, which may be its own. */
static HeapTuple
keep_row(Update *update, Partition *partition, Datum *values, bool *nulls)
{
	MemoryContext caller = MemoryContextSwitchTo(update->partition_context);
	HeapTuple copy = heap_form_tuple(update->desc, values, nulls);

	heap_deform_tuple(copy, update->desc, partition->values, partition->nulls);
	MemoryContextSwitchTo(caller);
	return copy;
}

static void
find_last_row(Update *update, Partition *partition, DtChange *change)
{
	TupleTableSlot *slot = dt_stage_table_first(update->table, change);
	HeapTuple last = NULL;
	int64 count = 0;

	for (; slot != NULL; slot = dt_stage_table_next(update->table, change), count++)
	{
		if (last != NULL &&
			!sorts_after(update, partition, slot->tts_values, slot->tts_isnull, false))
			continue;
		if (last != NULL)
			heap_freetuple(last);
		last = keep_row(update, partition, slot->tts_values, slot->tts_isnull);
	}
	partition->full = count >= update->stage->limit;
}

static Partition *
open_partition(Update *update, DtChange *change)
{
	DtStage *stage = update->stage;
	MemoryContext caller = MemoryContextSwitchTo(update->partition_context);
	Partition *partition = palloc0(sizeof(Partition));
	ListCell *cell;

	partition->values = palloc0(stage->natts * sizeof(Datum));
	partition->nulls = memset(palloc(stage->natts), true, stage->natts);
	update->partitions = lappend(update->partitions, partition);
	MemoryContextSwitchTo(caller);

	partition->values[DT_STAGE_HASH - 1] = UInt64GetDatum(change->key_hash);
	partition->nulls[DT_STAGE_HASH - 1] = false;
	foreach(cell, stage->keys)
	{
		DtStageColumn *key = lfirst(cell);
		int argument = dt_stage_input_index(stage, key->argument);

		partition->values[key->attnum - 1] = change->values[argument];
		partition->nulls[key->attnum - 1] = change->nulls[argument];
	}
	keep_row(update, partition, partition->values, partition->nulls);

	if (stage->kind == DT_STAGE_LIMIT && stage->limit > 0)
		find_last_row(update, partition, change);
	return partition;
}

static Partition *
partition_of(Update *update, DtChange *change)
{
	ListCell *cell;

	if (change->key_hash != update->hash)
	{
		MemoryContextReset(update->partition_context);
		update->partitions = NIL;
		update->hash = change->key_hash;
	}
	foreach(cell, update->partitions)
	{
		Partition *partition = lfirst(cell);

		if (dt_stage_table_same_key(update->table, partition->values, partition->nulls, change))
			return partition;
	}
	return open_partition(update, change);
}

static void
subtract_stored(Update *update, DtChange *change)
{
	MemoryContext caller = MemoryContextSwitchTo(update->row_context);
	TupleTableSlot *slot = dt_stage_table_first(update->table, change);

	for (; slot != NULL; slot = dt_stage_table_next(update->table, change))
	{
		dt_netter_subtract(update->difference, slot->tts_values, slot->tts_isnull, &slot->tts_tid);
		MemoryContextReset(update->row_context);
	}
	MemoryContextSwitchTo(caller);
}

static void
note_change(DtChange *change, void *arg)
{
	Update *update = arg;
	Partition *partition = partition_of(update, change);

	if (partition->touched ||
		(partition->full && sorts_after(update, partition, change->values, change->nulls, true)))
		return;
	partition->touched = true;
	dt_rescan_add(update->rescan, partition->values, partition->nulls);
	subtract_stored(update, change);
}

/* All rows of a stage without keys have the hash 0. */
static void
touch_everything(Update *update)
{
	Datum hash = Int64GetDatum(0);
	bool isnull = false;

	dt_rescan_add(update->rescan, &hash, &isnull);
	subtract_stored(update, &(DtChange){.key_hash = 0});
}

static void
write_difference(DtChange *change, void *arg)
{
	Update *update = arg;
	MemoryContext caller = MemoryContextSwitchTo(update->row_context);

	if (change->weight < 0)
	{
		HeapTuple old = heap_form_tuple(update->desc, change->values, change->nulls);

		old->t_self = change->tid;
		dt_stage_table_delete(update->table, old);
	}
	for (int64 i = 0; i < change->weight; i++)
	{
		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(update->row_context);
		dt_stage_table_insert(update->table, change->values, change->nulls);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(update->row_context);
}

int64
dt_update_partitions(DtStage *stage, DtStageTable *table, DtNetter *input)
{
	Update update = {stage, table, dt_stage_desc(stage), prepare_order(stage)};
	List *columns = NIL;
	int64 nrescanned;

	for (int attnum = 1; attnum <= stage->natts; attnum++)
		columns = lappend(columns, dt_builder_var(1, update.desc, attnum));
	update.rescan = dt_rescan_create(stage);
	update.difference = dt_netter_create(dt_builder_changes_desc(columns), NULL);
	update.row_context =
		AllocSetContextCreate(CurrentMemoryContext, "stage row", ALLOCSET_DEFAULT_SIZES);
	update.partition_context =
		AllocSetContextCreate(CurrentMemoryContext, "partition", ALLOCSET_DEFAULT_SIZES);

	if (input != NULL)
		dt_netter_drain(input, note_change, &update);
	else
		touch_everything(&update);
	nrescanned = dt_rescan_run(update.rescan, dt_netter_rows_sink(update.difference));
	dt_netter_drain(update.difference, write_difference, &update);

	MemoryContextDelete(update.partition_context);
	MemoryContextDelete(update.row_context);
	return nrescanned;
}
