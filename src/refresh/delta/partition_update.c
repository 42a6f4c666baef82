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
#include "refresh/delta/by_key.h"
#include "refresh/delta/costs.h"
#include "refresh/delta/kept_input.h"
#include "refresh/delta/leaders.h"
#include "refresh/delta/rescan.h"
#include "refresh/delta/stage_update.h"

/* How many rows that went may wait for one that comes to take their place. */
#define MAX_VACANCIES 256

/*
 * So many stay in the processor's cache.  A rescan might read whole tables, so it runs
 * only once.
 */
#define ROWS_PER_BATCH 2000

/* Fewer say too little about the rest. */
#define MIN_KEYS_TO_PROJECT 30

typedef struct Partition
{
	DtOpenKey key; /* with nothing else but the hash */
	DtLeaders *leaders;
	bool touched;
} Partition;

typedef struct Update
{
	DtStageState *state;
	DtStage *stage;
	DtStageTable *table;
	TupleDesc desc;
	TupleDesc changes_desc;
	DtLeaderRules *leader_rules;
	int64 nchanges;
	int64 nchanges_seen;
	int64 nsubtracted;
	int64 nrecomputed; /* keys */
	MemoryContext row_context;

	/* The touched keys that are computed together. */
	MemoryContext batch_context;
	int64 batch_start;		 /* rows subtracted before */
	DtKeptInput *kept_input; /* if there is none, they go to the rescan */
	DtRescan *rescan;
	DtNetter *difference; /* their new rows, less their stored ones */

	/* Stored rows that went, all with one hash of the keys. */
	MemoryContext vacancy_context;
	uint64 hash;
	List *vacancies; /* HeapTuples */
} Update;

static void
delete_vacancies(Update *update)
{
	ListCell *cell;

	foreach(cell, update->vacancies)
		dt_stage_table_delete(update->table, lfirst(cell));
	update->vacancies = NIL;
	MemoryContextReset(update->vacancy_context);
}

static void
add_vacancy(Update *update, DtChange *change)
{
	MemoryContext caller = MemoryContextSwitchTo(update->vacancy_context);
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

static void
begin_batch(Update *update)
{
	MemoryContext caller = MemoryContextSwitchTo(update->batch_context);
	DtHasher *by_partition = dt_hasher_create();

	dt_hasher_add_image(by_partition, DT_STAGE_HASH - 1, INT8OID);
	update->kept_input = dt_kept_input_create(update->stage);
	update->rescan = dt_rescan_create(update->state);
	update->difference = dt_netter_create(update->changes_desc, by_partition);
	update->batch_start = update->nsubtracted;
	MemoryContextSwitchTo(caller);
}

static void
end_batch(Update *update)
{
	MemoryContext caller = MemoryContextSwitchTo(update->batch_context);

	if (update->kept_input != NULL)
		dt_kept_input_run(update->kept_input, dt_netter_rows_sink(update->difference));
	else
		(void) dt_rescan_run(update->rescan, dt_netter_rows_sink(update->difference));
	dt_netter_drain(update->difference, write_difference, update);
	delete_vacancies(update);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(update->batch_context);
}

static DtOpenKey *
open_partition(DtChange *change, void *arg)
{
	Update *update = arg;
	DtStage *stage = update->stage;
	Partition *partition = palloc0(sizeof(Partition));
	Datum *values = palloc0(stage->natts * sizeof(Datum));
	bool *nulls = memset(palloc(stage->natts), true, stage->natts);
	ListCell *cell;

	values[DT_STAGE_HASH - 1] = UInt64GetDatum(change->key_hash);
	nulls[DT_STAGE_HASH - 1] = false;
	foreach(cell, stage->keys)
	{
		DtStageColumn *key = lfirst(cell);
		int argument = dt_stage_input_index(stage, key->argument);

		values[key->attnum - 1] = change->values[argument];
		nulls[key->attnum - 1] = change->nulls[argument];
	}

	/* The change lasts only for the call. */
	heap_deform_tuple(heap_form_tuple(update->desc, values, nulls), update->desc, values, nulls);
	partition->key = (DtOpenKey){values, nulls};
	if (update->leader_rules != NULL)
		partition->leaders = dt_leaders_open(update->leader_rules, update->table, change);
	return &partition->key;
}

static void
close_partition(DtOpenKey *key, void *arg)
{
	Update *update = arg;
	Partition *partition = (Partition *) key;

	if (!partition->touched ||
		(partition->leaders != NULL &&
		 dt_leaders_finish(partition->leaders, dt_netter_changes_sink(update->difference))))
		return;
	update->nrecomputed++;
	if (update->kept_input == NULL)
		dt_rescan_add(update->rescan, key->values, key->nulls);
	else if (update->nsubtracted - update->batch_start > ROWS_PER_BATCH &&
			 update->nrecomputed >= MIN_KEYS_TO_PROJECT)
	{
		/* What is written would be lost to a rebuild, so give up early if at all. */
		dt_costs_check_pace(update->state,
							update->nsubtracted,
							(double) update->nchanges_seen / (double) update->nchanges);
		end_batch(update);
		begin_batch(update);
	}
}

static void
subtract_stored(Update *update, DtChange *change)
{
	MemoryContext caller = MemoryContextSwitchTo(update->row_context);
	TupleTableSlot *slot = dt_stage_table_first(update->table, change);

	for (; slot != NULL; slot = dt_stage_table_next(update->table, change))
	{
		dt_costs_check_allowance(update->state, ++update->nsubtracted - update->batch_start);
		dt_netter_subtract(update->difference, slot->tts_values, slot->tts_isnull, &slot->tts_tid);
		if (update->kept_input != NULL)
			dt_kept_input_add_row(update->kept_input, slot->tts_values, slot->tts_isnull);
		MemoryContextReset(update->row_context);
	}
	MemoryContextSwitchTo(caller);
}

static void
note_change(DtOpenKey *key, DtChange *change, void *arg)
{
	Update *update = arg;
	Partition *partition = (Partition *) key;

	update->nchanges_seen++;
	if (partition->leaders != NULL && !dt_leaders_add(partition->leaders, change))
		return;
	if (!partition->touched)
		subtract_stored(update, change);
	partition->touched = true;
	if (update->kept_input != NULL)
		dt_kept_input_add_change(update->kept_input, change);
}

/* All rows of a stage without keys have the hash 0. */
static void
touch_everything(Update *update)
{
	Datum hash = Int64GetDatum(0);
	bool isnull = false;

	update->nrecomputed++;
	dt_rescan_add(update->rescan, &hash, &isnull);
	subtract_stored(update, &(DtChange){.key_hash = 0});
}

int64
dt_update_partitions(DtStageState *state, DtStageTable *table, DtNetter *input)
{
	DtStage *stage = state->stage;
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "partitions", ALLOCSET_DEFAULT_SIZES);
	Update update = {state, stage, table, dt_stage_desc(stage)};
	List *columns = NIL;

	for (int attnum = 1; attnum <= stage->natts; attnum++)
		columns = lappend(columns, dt_builder_var(1, update.desc, attnum));
	update.changes_desc = dt_builder_changes_desc(columns);
	update.leader_rules = dt_leaders_rules(stage, update.changes_desc);
	update.batch_context = AllocSetContextCreate(context, "batch", ALLOCSET_DEFAULT_SIZES);
	update.row_context = AllocSetContextCreate(context, "stage row", ALLOCSET_DEFAULT_SIZES);
	update.vacancy_context = AllocSetContextCreate(context, "vacancies", ALLOCSET_DEFAULT_SIZES);

	update.nchanges = input != NULL ? dt_netter_count(input) : 0;
	begin_batch(&update);
	if (input != NULL)
		dt_by_key_visit(table,
						input,
						(DtKeyVisitor){open_partition, note_change, close_partition, &update});
	else
		touch_everything(&update);
	end_batch(&update);

	MemoryContextDelete(context);
	return update.nrecomputed;
}
