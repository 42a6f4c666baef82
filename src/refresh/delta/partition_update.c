/*
 * partition_update.c
 *		Compute the touched keys of a stage again, and write the rows that differ.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "compiler/queries/builder.h"
#include "compiler/queries/stage_query.h"
#include "refresh/delta/costs.h"
#include "refresh/delta/leaders.h"
#include "refresh/delta/rescan.h"
#include "refresh/delta/stage_update.h"

/* How many rows that went may wait for one that comes to take their place. */
#define MAX_VACANCIES 256

typedef struct Partition
{
	Datum *values; /* a row of the stage with only the hash and the keys */
	bool *nulls;
	DtLeaders *leaders;
	bool touched;
} Partition;

typedef struct Update
{
	DtStage *stage;
	DtStageTable *table;
	TupleDesc desc;
	DtLeaderRules *leader_rules;
	DtRescan *rescan;
	DtNetter *difference; /* the touched keys' new rows, less their stored ones */
	int64 nsubtracted;
	MemoryContext row_context;

	/* What there is with one hash of the keys. */
	MemoryContext partition_context;
	uint64 hash;
	List *partitions;
	List *vacancies; /* HeapTuples */
} Update;

static Partition *
open_partition(Update *update, DtChange *change)
{
	DtStage *stage = update->stage;
	MemoryContext caller = MemoryContextSwitchTo(update->partition_context);
	Partition *partition = palloc0(sizeof(Partition));
	ListCell *cell;

	partition->values = palloc0(stage->natts * sizeof(Datum));
	partition->nulls = memset(palloc(stage->natts), true, stage->natts);
	partition->values[DT_STAGE_HASH - 1] = UInt64GetDatum(change->key_hash);
	partition->nulls[DT_STAGE_HASH - 1] = false;
	foreach(cell, stage->keys)
	{
		DtStageColumn *key = lfirst(cell);
		int argument = dt_stage_input_index(stage, key->argument);

		partition->values[key->attnum - 1] = change->values[argument];
		partition->nulls[key->attnum - 1] = change->nulls[argument];
	}

	/* The change lasts only for the call. */
	heap_deform_tuple(heap_form_tuple(update->desc, partition->values, partition->nulls),
					  update->desc,
					  partition->values,
					  partition->nulls);
	if (update->leader_rules != NULL)
		partition->leaders = dt_leaders_open(update->leader_rules, update->table, change);
	update->partitions = lappend(update->partitions, partition);
	MemoryContextSwitchTo(caller);
	return partition;
}

static void
close_partitions(Update *update)
{
	MemoryContext caller = MemoryContextSwitchTo(update->partition_context);
	ListCell *cell;

	foreach(cell, update->partitions)
	{
		Partition *partition = lfirst(cell);

		if (partition->touched &&
			(partition->leaders == NULL ||
			 !dt_leaders_finish(partition->leaders, dt_netter_changes_sink(update->difference))))
			dt_rescan_add(update->rescan, partition->values, partition->nulls);
	}
	update->partitions = NIL;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(update->partition_context);
}

static Partition *
partition_of(Update *update, DtChange *change)
{
	ListCell *cell;

	if (change->key_hash != update->hash)
		close_partitions(update);
	update->hash = change->key_hash;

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
		dt_costs_check_allowance(update->stage, ++update->nsubtracted);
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

	if (partition->leaders != NULL && !dt_leaders_add(partition->leaders, change))
		return;
	if (!partition->touched)
		subtract_stored(update, change);
	partition->touched = true;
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
delete_vacancies(Update *update)
{
	ListCell *cell;

	foreach(cell, update->vacancies)
		dt_stage_table_delete(update->table, lfirst(cell));
	update->vacancies = NIL;
	MemoryContextReset(update->partition_context);
}

static void
add_vacancy(Update *update, DtChange *change)
{
	MemoryContext caller = MemoryContextSwitchTo(update->partition_context);
	HeapTuple old = heap_form_tuple(update->desc, change->values, change->nulls);

	old->t_self = change->tid;
	update->vacancies = lappend(update->vacancies, old);
	MemoryContextSwitchTo(caller);
}

/* An update within one key can stay on its page, and spare the indexes. */
static void
add_row(Update *update, DtChange *change)
{
	HeapTuple old = update->vacancies != NIL ? linitial(update->vacancies) : NULL;

	if (old == NULL)
	{
		dt_stage_table_insert(update->table, change->values, change->nulls);
		return;
	}
	dt_stage_table_update(update->table, old, change->values, change->nulls);
	update->vacancies = list_delete_first(update->vacancies);
	heap_freetuple(old);
}

static void
write_difference(DtChange *change, void *arg)
{
	Update *update = arg;
	MemoryContext caller = MemoryContextSwitchTo(update->row_context);

	if (change->key_hash != update->hash || list_length(update->vacancies) > MAX_VACANCIES)
		delete_vacancies(update);
	update->hash = change->key_hash;

	if (change->weight < 0)
		add_vacancy(update, change);
	for (int64 i = 0; i < change->weight; i++)
	{
		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(update->row_context);
		add_row(update, change);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(update->row_context);
}

int64
dt_update_partitions(DtStage *stage, DtStageTable *table, DtNetter *input)
{
	Update update = {stage, table, dt_stage_desc(stage)};
	DtHasher *by_partition = dt_hasher_create();
	List *columns = NIL;
	TupleDesc changes_desc;
	int64 nrescanned;

	for (int attnum = 1; attnum <= stage->natts; attnum++)
		columns = lappend(columns, dt_builder_var(1, update.desc, attnum));
	changes_desc = dt_builder_changes_desc(columns);
	dt_hasher_add_image(by_partition, DT_STAGE_HASH - 1, INT8OID);
	update.leader_rules = dt_leaders_rules(stage, changes_desc);
	update.rescan = dt_rescan_create(stage);
	update.difference = dt_netter_create(changes_desc, by_partition);
	update.row_context =
		AllocSetContextCreate(CurrentMemoryContext, "stage row", ALLOCSET_DEFAULT_SIZES);
	update.partition_context =
		AllocSetContextCreate(CurrentMemoryContext, "partition", ALLOCSET_DEFAULT_SIZES);

	if (input != NULL)
		dt_netter_drain(input, note_change, &update);
	else
		touch_everything(&update);
	close_partitions(&update);
	nrescanned = dt_rescan_run(update.rescan, dt_netter_rows_sink(update.difference));
	dt_netter_drain(update.difference, write_difference, &update);
	delete_vacancies(&update);

	MemoryContextDelete(update.partition_context);
	MemoryContextDelete(update.row_context);
	return nrescanned;
}
