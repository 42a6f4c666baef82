/*
 * recompute.c
 *		The general rule of stages: compute the touched keys again.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/tableam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "compiler/queries/stage_query.h"
#include "refresh/rows/execute.h"
#include "refresh/stages/methods.h"
#include "refresh/stages/recompute.h"
#include "refresh/stages/table.h"

/*
 * Compute a stage's rows again, for some of its keys.
 *
 * No index serves IS NOT DISTINCT FROM, so keys are sorted by which of their
 * columns are NULL, and each pattern gets a query with "=" and IS NULL.
 */

/* Past this many patterns, one scan does the rest. */
#define MAX_NULL_PATTERNS 4

typedef struct Pattern
{
	Bitmapset *null_keys;
	DtRows *keys;
} Pattern;

struct DtRescan
{
	DtStage *stage;
	const DtRun *run;
	MemoryContext context;
	Pattern patterns[MAX_NULL_PATTERNS + 1]; /* the last takes any */
	int npatterns;
};

DtRescan *
dt_rescan_create(DtStageState *state)
{
	DtRescan *rescan = palloc0(sizeof(DtRescan));

	rescan->stage = state->stage;
	rescan->run = state->run;
	rescan->context = CurrentMemoryContext;
	return rescan;
}

Bitmapset *
dt_rescan_null_keys(const DtStage *stage, const bool *nulls)
{
	Bitmapset *null_keys = NULL;

	for (int key = 0; key < list_length(stage->keys); key++)
		if (nulls[DT_STAGE_HASH + key])
			null_keys = bms_add_member(null_keys, key);
	return null_keys;
}

void
dt_rescan_add(DtRescan *rescan, Datum *values, bool *nulls)
{
	Bitmapset *null_keys = dt_rescan_null_keys(rescan->stage, nulls);
	int i = 0;

	while (i < Min(rescan->npatterns, MAX_NULL_PATTERNS) &&
		   !bms_equal(rescan->patterns[i].null_keys, null_keys))
		i++;
	if (i == rescan->npatterns)
	{
		MemoryContext caller = MemoryContextSwitchTo(rescan->context);

		rescan->patterns[rescan->npatterns++] =
			(Pattern){bms_copy(null_keys), dt_rows_create(dt_stage_keys_desc(rescan->stage))};
		MemoryContextSwitchTo(caller);
	}
	dt_rows_add(rescan->patterns[i].keys, values, nulls);
}

int64
dt_rescan_run(DtRescan *rescan, DtSink sink)
{
	int64 nkeys = 0;

	for (int i = 0; i < rescan->npatterns; i++)
	{
		Pattern *pattern = &rescan->patterns[i];
		QueryEnvironment *env = create_queryEnv();
		DtTouched touched = {dt_rows_name(env, "touched", pattern->keys),
							 pattern->null_keys,
							 i == MAX_NULL_PATTERNS};
		Query *probe = dt_stage_query_probed(rescan->stage, &touched);

		if (probe != NULL)
			dt_execute_probe(dt_run_bind(rescan->run, probe), env, sink);
		else if (rescan->stage->keys == NIL)
			dt_execute_whole(dt_run_bind(rescan->run, dt_stage_query_all(rescan->stage)), sink);
		else
			dt_execute_delta(dt_run_bind(rescan->run,
										 dt_stage_query_touched(rescan->stage, &touched)),
							 env,
							 sink);
		nkeys += pattern->keys->count;
		dt_rows_end(pattern->keys);
	}
	return nkeys;
}

void
dt_rescan_foresee(const DtStageState *state, int64 nrows)
{
	dt_budget_foresee((double) nrows * dt_stage_methods(state->stage)->rescanned_row_cost);
}

/* Compute the touched keys of a stage again, and write the rows that differ. */

/* How many rows that went may wait for one that comes to take their place. */
#define MAX_VACANCIES 256

typedef struct Partition
{
	DtOpenKey key;	   /* with nothing else but the hash */
	void *hooks_state; /* from open_key() */
	bool touched;
} Partition;

typedef struct Update
{
	DtStageState *state;
	DtStage *stage;
	DtStageTable *table;
	TupleDesc desc;
	const DtRecomputeHooks *hooks; /* may be NULL */
	int64 nsubtracted;
	MemoryContext caller;
	MemoryContext row_context;
	DtRescan *rescan;
	DtNetter *difference; /* the new rows of the touched keys, less their stored ones */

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

static DtOpenKey *
open_partition(DtChange *change, void *arg)
{
	Update *update = arg;
	DtStage *stage = update->stage;
	Partition *partition = palloc0(sizeof(Partition));
	Datum *values = palloc0(stage->natts * sizeof(Datum));
	bool *nulls = memset(palloc(stage->natts), true, stage->natts);

	values[DT_STAGE_HASH - 1] = UInt64GetDatum(change->key_hash);
	nulls[DT_STAGE_HASH - 1] = false;
	foreach_ptr(DtStageColumn, key, stage->keys)
	{
		int argument = dt_stage_input_index(stage, key->argument);

		values[key->attnum - 1] = change->values[argument];
		nulls[key->attnum - 1] = change->nulls[argument];
	}

	/* The change lasts only for the call. */
	heap_deform_tuple(heap_form_tuple(update->desc, values, nulls), update->desc, values, nulls);
	partition->key = (DtOpenKey){values, nulls};
	if (update->hooks != NULL)
		partition->hooks_state = update->hooks->open_key(change, update->hooks->arg);
	return &partition->key;
}

static void
note_change(DtOpenKey *key, DtChange *change, void *arg)
{
	Update *update = arg;
	Partition *partition = (Partition *) key;

	partition->touched |= update->hooks == NULL ||
						  update->hooks->affects_key(partition->hooks_state, change);
}

static void
recompute_key(Update *update, DtOpenKey *key)
{
	DtStage *stage = update->stage;
	int ncolumns = bms_num_members(stage->input->used);
	DtChange change = {palloc(ncolumns * sizeof(Datum)),
					   palloc(ncolumns),
					   .key_hash = DatumGetUInt64(key->values[DT_STAGE_HASH - 1])};
	MemoryContext caller = MemoryContextSwitchTo(update->row_context);

	foreach_ptr(DtStageColumn, column, stage->keys)
	{
		change.values[dt_stage_input_index(stage, column->argument)] =
			key->values[column->attnum - 1];
		change.nulls[dt_stage_input_index(stage, column->argument)] =
			key->nulls[column->attnum - 1];
	}
	dt_rescan_add(update->rescan, key->values, key->nulls);
	for (TupleTableSlot *slot = dt_stage_table_first(update->table, &change); slot != NULL;
		 slot = dt_stage_table_next(update->table, &change))
	{
		dt_rescan_foresee(update->state, ++update->nsubtracted);
		dt_netter_subtract(update->difference, slot->tts_values, slot->tts_isnull, &slot->tts_tid);
		MemoryContextReset(update->row_context);
	}
	MemoryContextSwitchTo(caller);
}

static void
close_partition(DtOpenKey *key, void *arg)
{
	Update *update = arg;
	Partition *partition = (Partition *) key;

	if (partition->touched &&
		(update->hooks == NULL ||
		 !update->hooks->finish_key(partition->hooks_state, update->difference)))
		recompute_key(update, key);
}

/* The update has a memory context of its own, which is current until end_update(). */
static void
begin_update(Update *update, DtStageState *state, DtStageTable *table)
{
	DtStage *stage = state->stage;
	DtHasher *by_partition;

	*update = (Update){state, stage, table};
	update->caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "partitions", ALLOCSET_DEFAULT_SIZES));
	by_partition = dt_hasher_create();
	dt_hasher_add_image(by_partition, DT_STAGE_HASH - 1, INT8OID);
	update->desc = dt_stage_desc(stage);
	update->rescan = dt_rescan_create(state);
	update->difference = dt_netter_create(dt_stage_table_changes_desc(stage), by_partition);
	update->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "stage row", ALLOCSET_DEFAULT_SIZES);
	update->vacancy_context =
		AllocSetContextCreate(CurrentMemoryContext, "vacancies", ALLOCSET_DEFAULT_SIZES);
}

static void
end_update(Update *update)
{
	dt_netter_drain(update->difference, write_difference, update);
	delete_vacancies(update);
	MemoryContextDelete(MemoryContextSwitchTo(update->caller));
}

int64
dt_recompute_keys(DtStageState *state, DtStageTable *table, DtNetter *input,
				  const DtRecomputeHooks *hooks)
{
	Update update;
	int64 nrecomputed;

	Assert(input != NULL || state->stage->keys == NIL);
	begin_update(&update, state, table);
	update.hooks = hooks;

	/* All rows of a stage without keys have the hash 0. */
	if (input == NULL)
		recompute_key(&update, &(DtOpenKey){(Datum[]){Int64GetDatum(0)}, (bool[]){false}});
	else
		dt_stage_table_visit_keys(table,
								  input,
								  (DtKeyVisitor){open_partition,
												 note_change,
												 close_partition,
												 &update});
	nrecomputed = dt_rescan_run(update.rescan, dt_netter_rows_sink(update.difference));
	end_update(&update);
	return nrecomputed;
}

static void
subtract_all_stored(Update *update)
{
	Relation rel = dt_stage_table_relation(update->table);
	TableScanDesc scan = table_beginscan(rel, GetActiveSnapshot(), 0, NULL);
	TupleTableSlot *slot = table_slot_create(rel, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext caller = MemoryContextSwitchTo(update->row_context);

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		dt_netter_subtract(update->difference, slot->tts_values, slot->tts_isnull, &slot->tts_tid);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(update->row_context);
	}
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
}

void
dt_recompute_all(DtStageState *state, DtStageTable *table)
{
	Update update;

	begin_update(&update, state, table);
	subtract_all_stored(&update);
	dt_execute_whole(dt_run_bind(state->run, dt_stage_query_all(state->stage)),
					 dt_netter_rows_sink(update.difference));
	end_update(&update);
}
