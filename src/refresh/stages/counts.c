/*
 * counts.c
 *		Keep a counts stage: merge each key's changes, in order, into the blocks that they fall in.
 *
 * Blocks are split but not joined, so at worst each is left with one value.  Once a value is
 * too long for the index, the stage is neither kept nor read until it is rebuilt, and the group
 * reads its input instead.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"

#include "compat.h"
#include "compiler/stages/counts.h"
#include "refresh/rows/execute.h"
#include "refresh/stages/cursor.h"
#include "refresh/stages/index.h"
#include "refresh/stages/methods.h"
#include "refresh/stages/storage.h"
#include "refresh/stages/value_block.h"

/* A change, as it is sorted. */
enum
{
	CHANGE_VALUE,
	CHANGE_WEIGHT,
	CHANGE_NCOLUMNS
};

typedef struct OpenKey
{
	DtOpenKey key;
	Tuplesortstate *changes;
} OpenKey;

typedef struct Update
{
	DtStage *stage;
	DtStageTable *table;
	DtCursor *cursor;
	MemoryContext context;
	int argument; /* where the value is in a change */
	int first;	  /* and where these are in a row */
	int block;
	SortSupportData order;
	TupleTableSlot *row; /* with the key at hand */
	TupleTableSlot *unsorted;
	TupleTableSlot *change;
	Tuplesortstate *spare; /* the last key's, for the next; or NULL */
	DtBlockWriter writer;

	/* The block at hand. */
	MemoryContext block_context;
	HeapTuple stored; /* NULL if there is none, or it has been replaced */
	DtCountedValue *values;
	int nvalues;
	int nwritten;
	bool is_last;
	Datum limit; /* the first value of the next */

	/* The values that equal the last change's, which wait for further changes. */
	MemoryContext peers_context;
	List *peers;
} Update;

static int
compare(Update *update, Datum a, Datum b)
{
	return ApplySortComparator(a, false, b, false, &update->order);
}

static Datum
copy_value(Update *update, Datum value)
{
	DtImageType type = update->writer.type;

	return type.length == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(value)) :
							   datumCopy(value, type.by_value, type.length);
}

static void
write_block(Datum block, Datum first, void *arg)
{
	Update *update = arg;
	TupleTableSlot *row = update->row;

	row->tts_values[update->first] = first;
	row->tts_values[update->block] = block;
	row->tts_isnull[update->block] = false;
	if (update->stored != NULL)
		dt_stage_table_update(update->table, update->stored, row->tts_values, row->tts_isnull);
	else
		dt_stage_table_insert(update->table, row->tts_values, row->tts_isnull);
	row->tts_isnull[update->block] = true;
	update->stored = NULL;
}

static TupleTableSlot *
next_block(Update *update, Datum value, ScanDirection direction)
{
	update->row->tts_values[update->first] = value;
	dt_cursor_seek(update->cursor, update->row, 1, direction, ScanDirectionIsBackward(direction));
	return dt_cursor_next(update->cursor);
}

static void
take_block(Update *update, TupleTableSlot *block)
{
	update->stored = ExecCopySlotHeapTuple(block);
	update->nvalues =
		dt_value_block_read(update->writer.type, block->tts_values[update->block], &update->values);
}

/* A value belongs in the last block that does not start after it, or else in the first. */
static void
begin_block(Update *update, Datum value)
{
	TupleTableSlot *block;

	MemoryContextSwitchTo(update->block_context);
	update->nvalues = update->nwritten = 0;
	if ((block = next_block(update, value, BackwardScanDirection)) != NULL)
		take_block(update, block);
	block = next_block(update, value, ForwardScanDirection);
	if (update->stored == NULL && block != NULL)
	{
		take_block(update, block);
		block = dt_cursor_next(update->cursor);
	}
	update->is_last = block == NULL;
	if (block != NULL)
		update->limit = copy_value(update, block->tts_values[update->first]);
	MemoryContextSwitchTo(update->peers_context);
}

/* Writes the peers, and takes the block's next values that are equal, if any, in their place. */
static void
advance(Update *update, const Datum *value)
{
	dt_value_block_write(&update->writer, update->peers);
	update->peers = NIL;
	MemoryContextReset(update->peers_context);
	while (update->nwritten < update->nvalues &&
		   compare(update, update->values[update->nwritten].value, *value) == 0)
		update->peers = lappend(update->peers, &update->values[update->nwritten++]);
}

/* Passes on the block's values before this one, or without one all that are left. */
static void
pass_values(Update *update, const Datum *value)
{
	while (update->nwritten < update->nvalues &&
		   (value == NULL || compare(update, update->values[update->nwritten].value, *value) < 0))
		advance(update, &update->values[update->nwritten].value);
	advance(update, value);
}

static void
end_block(Update *update)
{
	pass_values(update, NULL);
	dt_value_block_flush(&update->writer);
	if (update->stored != NULL)
		dt_stage_table_delete(update->table, update->stored);
	update->stored = NULL;
	MemoryContextReset(update->block_context);
}

/* 1.0 and 1.00 are counted apart, so that a value is always spelled as some row spells it. */
static void
merge_change(Update *update, Datum value, int64 weight)
{
	DtCountedValue *counted = NULL;

	if (update->peers == NIL ||
		compare(update, ((DtCountedValue *) linitial(update->peers))->value, value) != 0)
		pass_values(update, &value);
	foreach_ptr(DtCountedValue, peer, update->peers)
		if (dt_image_equal(update->writer.type, peer->value, false, value, false))
			counted = peer;
	if (counted == NULL)
	{
		counted = palloc(sizeof(DtCountedValue));
		*counted = (DtCountedValue){copy_value(update, value)};
		update->peers = lappend(update->peers, counted);
	}
	counted->count += weight;
	dt_check(counted->count >= 0, "A group lost a value that it did not have.");
}

static void
merge_changes(Update *update, Tuplesortstate *changes)
{
	MemoryContext caller = MemoryContextSwitchTo(update->peers_context);
	TupleTableSlot *change = update->change;
	bool in_block = false;

	tuplesort_performsort(changes);
	while (tuplesort_gettupleslot(changes, true, false, change, NULL))
	{
		Datum value;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(change);
		value = change->tts_values[CHANGE_VALUE];
		if (in_block && !update->is_last && compare(update, value, update->limit) >= 0)
		{
			end_block(update);
			in_block = false;
		}
		if (!in_block)
			begin_block(update, value);
		in_block = true;
		merge_change(update, value, DatumGetInt64(change->tts_values[CHANGE_WEIGHT]));
	}
	if (in_block)
		end_block(update);
	MemoryContextSwitchTo(caller);
}

static Tuplesortstate *
begin_sort(Update *update)
{
	MemoryContext caller = MemoryContextSwitchTo(update->context);
	Tuplesortstate *sort = update->spare;

	if (sort == NULL)
		sort = tuplesort_begin_heap(update->change->tts_tupleDescriptor,
									1,
									&(AttrNumber){CHANGE_VALUE + 1},
									&linitial_node(SortGroupClause, update->stage->order)->sortop,
									&update->order.ssup_collation,
									&update->order.ssup_nulls_first,
									work_mem,
									NULL,
									TUPLESORT_NONE);
	update->spare = NULL;
	MemoryContextSwitchTo(caller);
	return sort;
}

static DtOpenKey *
open_key(DtChange *change, void *arg)
{
	Update *update = arg;
	TupleDesc desc = update->row->tts_tupleDescriptor;
	OpenKey *open = palloc(sizeof(OpenKey));

	*open = (OpenKey){{palloc(desc->natts * sizeof(Datum)), palloc(desc->natts)},
					  begin_sort(update)};
	dt_stage_table_spread(update->table, change, update->row);
	heap_deform_tuple(ExecCopySlotHeapTuple(update->row), desc, open->key.values, open->key.nulls);
	return &open->key;
}

static void
add_change(DtOpenKey *key, DtChange *change, void *arg)
{
	Update *update = arg;
	TupleTableSlot *slot = ExecClearTuple(update->unsorted);

	if (change->nulls[update->argument])
		return;
	slot->tts_values[CHANGE_VALUE] = change->values[update->argument];
	slot->tts_values[CHANGE_WEIGHT] = Int64GetDatum(change->weight);
	slot->tts_isnull[CHANGE_VALUE] = slot->tts_isnull[CHANGE_WEIGHT] = false;
	tuplesort_puttupleslot(((OpenKey *) key)->changes, ExecStoreVirtualTuple(slot));
}

static void
close_key(DtOpenKey *key, void *arg)
{
	Update *update = arg;
	Tuplesortstate *changes = ((OpenKey *) key)->changes;
	TupleTableSlot *row = ExecClearTuple(update->row);

	memcpy(row->tts_values, key->values, update->stage->natts * sizeof(Datum));
	memcpy(row->tts_isnull, key->nulls, update->stage->natts);
	row->tts_isnull[update->first] = false;
	ExecStoreVirtualTuple(row);
	merge_changes(update, changes);

	if (update->spare != NULL)
		tuplesort_end(update->spare);
	tuplesort_reset(changes);
	update->spare = changes;
}

static TupleDesc
change_desc(Form_pg_attribute value)
{
	TupleDesc desc = CreateTemplateTupleDesc(CHANGE_NCOLUMNS);

	TupleDescInitEntry(desc, CHANGE_VALUE + 1, "value", value->atttypid, -1, 0);
	TupleDescInitEntry(desc, CHANGE_WEIGHT + 1, "weight", INT8OID, -1, 0);
	return desc;
}

static int64
update_counts(DtStageState *state, DtStageTable *table, DtNetter *input)
{
	DtStage *stage = state->stage;
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "counts", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	TupleDesc desc = dt_stage_desc(stage);
	Form_pg_attribute value = TupleDescAttr(desc, dt_counts_first_attnum(stage) - 1);
	Update update = {stage, table, dt_cursor_open(stage, table), context};

	update.argument =
		dt_stage_input_index(stage, linitial_node(SortGroupClause, stage->order)->tleSortGroupRef);
	update.first = dt_counts_first_attnum(stage) - 1;
	update.block = dt_counts_block_attnum(stage) - 1;
	dt_counts_prepare_order(stage, &update.order);
	update.row = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	update.unsorted = MakeSingleTupleTableSlot(change_desc(value), &TTSOpsVirtual);
	update.change = MakeSingleTupleTableSlot(change_desc(value), &TTSOpsMinimalTuple);
	update.writer = (DtBlockWriter){dt_image_type(value->atttypid), write_block, &update};
	initStringInfo(&update.writer.buffer);
	update.block_context = AllocSetContextCreate(context, "block", ALLOCSET_DEFAULT_SIZES);
	update.peers_context = AllocSetContextCreate(context, "peers", ALLOCSET_DEFAULT_SIZES);

	if (dt_cursor_norder(update.cursor) == 0)
		dt_netter_discard(input);
	else
		dt_stage_table_visit_keys(table,
								  input,
								  (DtKeyVisitor){open_key, add_change, close_key, &update});

	if (update.spare != NULL)
		tuplesort_end(update.spare);
	dt_cursor_close(update.cursor);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return 0;
}

/* Blocks are few, so all rows can as well come as changes to an empty stage. */
static void
fill_counts(DtStageState *state, Relation rel)
{
	DtStage *stage = state->stage;
	DtNetter *input = dt_stage_input_netter(stage);
	bool too_long = false;
	DtStageTable *table;

	dt_execute_whole(dt_run_bind(state->run, dt_builder_current(NULL, stage->input)),
					 dt_stage_index_watch(stage, dt_netter_rows_sink(input), &too_long));
	dt_stages_index(state);
	if (too_long)
		dt_stage_index_shorten(state);
	table = dt_stage_table_open(state);
	(void) update_counts(state, table, input);
	dt_rows_end(dt_stage_table_close(table));
}

const DtStageMethods dt_counts_methods = {
	.kind = &dt_counts_stage,
	.update = update_counts,
	.touched_row_cost = DT_COST_TOUCHED_GROUP,
	.rescanned_row_cost = DT_COST_RESCANNED_ROW,
	.fill = fill_counts,
};
