/*
 * table.c
 *		Find and write the rows of a stage, and collect the changes for its readers.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/tableam.h"
#include "catalog/indexing.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/catalog.h"
#include "compat.h"
#include "compiler/queries/builder.h"
#include "refresh/apply/overlay.h"
#include "refresh/rows/rows.h"
#include "refresh/stages/table.h"

/* A change of a stage is mostly projected, netted again, and looked up in what reads it. */
static const DtLaterWork work_of_output = {.row = 4, .deletion = 12};

typedef struct Key
{
	int index;	  /* in the stage's row */
	int argument; /* in a change of its input */
	Oid collation;
	FmgrInfo equal;
} Key;

struct DtStageTable
{
	DtStage *stage;
	MemoryContext context;
	Key *keys;
	int *arguments; /* where each column is in a change, if it is passed through; or -1 */
	Relation rel;
	CatalogIndexState indexes;
	EState *estate; /* to make their entries, from the first of those on */
	TupleTableSlot *written;
	IndexScanDesc scan;
	TupleTableSlot *slot;
	DtNetter *output;
	List *emitted;		/* the attnums of the columns in its changes */
	DtSink sink;		/* of those */
	DtOverlay *overlay; /* takes the writes, if there is one */
};

DtNetter *
dt_stage_input_netter(DtStage *stage)
{
	DtHasher *hasher = stage->kind->by_image ? dt_stage_image_hasher(stage) : dt_hasher_create();
	TupleDesc desc = dt_builder_changes_desc(dt_op_change_columns(stage->input));

	for (int i = 0; i < Min(list_length(stage->keys), DT_MAX_HASHED_COLUMNS); i++)
	{
		DtStageColumn *key = list_nth(stage->keys, i);

		dt_hasher_add_key(hasher,
						  dt_stage_input_index(stage, key->argument),
						  exprType((Node *) key->expr),
						  key->collation);
	}
	return dt_netter_create(desc, hasher);
}

DtHasher *
dt_stage_image_hasher(DtStage *stage)
{
	DtHasher *hasher = dt_hasher_create();
	List *columns = list_truncate(dt_op_change_columns(stage->input), DT_MAX_HASHED_COLUMNS);

	foreach_node(Var, column, columns)
		dt_hasher_add_image(hasher, foreach_current_index(column), column->vartype);
	return hasher;
}

TupleDesc
dt_stage_table_changes_desc(DtStage *stage)
{
	TupleDesc desc = dt_stage_desc(stage);
	List *columns = NIL;

	for (int attnum = 1; attnum <= stage->natts; attnum++)
		columns = lappend(columns, dt_builder_var(1, desc, attnum));
	return dt_builder_changes_desc(columns);
}

static Key *
prepare_keys(DtStage *stage)
{
	Key *keys = palloc(list_length(stage->keys) * sizeof(Key));

	foreach_ptr(DtStageColumn, column, stage->keys)
	{
		Key *key = &keys[foreach_current_index(column)];

		key->index = column->attnum - 1;
		key->argument = dt_stage_input_index(stage, column->argument);
		key->collation = column->collation;
		fmgr_info(get_opcode(column->clause->eqop), &key->equal);
	}
	return keys;
}

static int *
find_arguments(DtStage *stage)
{
	int *arguments = memset(palloc(stage->natts * sizeof(int)), -1, stage->natts * sizeof(int));

	foreach_ptr(DtStageColumn, column, stage->stored)
		if (IsA(column->expr, Var))
			arguments[column->attnum - 1] = dt_stage_input_index(stage, column->argument);
	return arguments;
}

Relation
dt_stage_table_index(DtStageTable *table)
{
	CatalogIndexState indexes = table->indexes;

	for (int i = 0; i < indexes->ri_NumIndices; i++)
		if (indexes->ri_IndexRelationDescs[i]->rd_index->indkey.values[0] == DT_STAGE_HASH)
			return indexes->ri_IndexRelationDescs[i];
	dt_check(false, "A stage has lost its index.");
	pg_unreachable();
}

Relation
dt_stage_table_relation(DtStageTable *table)
{
	return table->rel;
}

void
dt_stage_table_divert(DtStageTable *table, List *columns, DtSink sink)
{
	table->sink = sink;
	table->emitted = NIL;
	foreach_node(Var, column, columns)
		table->emitted = lappend_int(table->emitted,
									 dt_stage_column(table->stage, column->varattno)->attnum);
}

DtStageTable *
dt_stage_table_open_to_read(DtStageState *state)
{
	DtStage *stage = state->stage;
	DtStageTable *table = palloc(sizeof(DtStageTable));

	Assert(OidIsValid(state->storage));
	dt_catalog_advance_command();
	table->stage = stage;
	table->context = CurrentMemoryContext;
	table->keys = prepare_keys(stage);
	table->arguments = find_arguments(stage);
	table->rel = table_open(state->storage, RowExclusiveLock);
	table->overlay = NULL;
	table->indexes = CatalogOpenIndexes(table->rel);
	table->estate = NULL;
	table->scan =
		dt_index_beginscan(table->rel, dt_stage_table_index(table), GetActiveSnapshot(), 1);
	table->slot = table_slot_create(table->rel, NULL);
	table->output = dt_netter_create(dt_builder_changes_desc(dt_op_change_columns(stage->reader)),
									 NULL);
	dt_netter_promise(table->output, work_of_output);
	dt_stage_table_divert(table,
						  dt_op_change_columns(stage->reader),
						  dt_netter_changes_sink(table->output));
	return table;
}

DtStageTable *
dt_stage_table_open(DtStageState *state)
{
	DtStageTable *table = dt_stage_table_open_to_read(state);

	Assert(state->overlay == NULL);
	if (state->run->overlay != NULL)
		table->overlay = state->overlay = dt_overlay_create(state->storage);
	return table;
}

DtRows *
dt_stage_table_close(DtStageTable *table)
{
	if (table->overlay != NULL)
		dt_overlay_complete(table->overlay);
	index_endscan(table->scan);
	ExecDropSingleTupleTableSlot(table->slot);
	if (table->estate != NULL)
	{
		ExecResetTupleTable(table->estate->es_tupleTable, false);
		FreeExecutorState(table->estate);
	}
	CatalogCloseIndexes(table->indexes);
	table_close(table->rel, NoLock);
	return dt_netter_store(table->output);
}

static bool
is_same_key(Key *key, Datum a, bool a_null, Datum b, bool b_null)
{
	if (a_null || b_null)
		return a_null == b_null;
	return DatumGetBool(FunctionCall2Coll(&key->equal, key->collation, a, b));
}

/* Does a change of the input have the key of this row of the stage? */
static bool
has_key(DtStageTable *table, Datum *values, bool *nulls, DtChange *change)
{
	for (int i = 0; i < list_length(table->stage->keys); i++)
	{
		Key *key = &table->keys[i];

		if (!is_same_key(key,
						 values[key->index],
						 nulls[key->index],
						 change->values[key->argument],
						 change->nulls[key->argument]))
			return false;
	}
	return true;
}

bool
dt_stage_table_same_key(DtStageTable *table, TupleTableSlot *a, TupleTableSlot *b)
{
	for (int i = 0; i < list_length(table->stage->keys); i++)
	{
		int at = table->keys[i].index;

		if (!is_same_key(&table->keys[i],
						 a->tts_values[at],
						 a->tts_isnull[at],
						 b->tts_values[at],
						 b->tts_isnull[at]))
			return false;
	}
	return true;
}

void
dt_stage_table_spread(DtStageTable *table, DtChange *change, TupleTableSlot *row)
{
	DtStage *stage = table->stage;

	ExecClearTuple(row);
	memset(row->tts_isnull, true, row->tts_tupleDescriptor->natts);
	row->tts_values[DT_STAGE_HASH - 1] = UInt64GetDatum(change->key_hash);
	row->tts_isnull[DT_STAGE_HASH - 1] = false;
	for (int i = DT_STAGE_HASH; i < stage->natts; i++)
	{
		if (table->arguments[i] < 0)
			continue;
		row->tts_values[i] = change->values[table->arguments[i]];
		row->tts_isnull[i] = change->nulls[table->arguments[i]];
	}
	ExecStoreVirtualTuple(row);
}

TupleTableSlot *
dt_stage_table_first(DtStageTable *table, DtChange *change)
{
	/* The index keeps what it allocates for a scan from one lookup to the next. */
	MemoryContext caller = MemoryContextSwitchTo(table->context);
	ScanKeyData key;

	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_INT8EQ, UInt64GetDatum(change->key_hash));
	index_rescan(table->scan, &key, 1, NULL, 0);
	MemoryContextSwitchTo(caller);
	return dt_stage_table_next(table, change);
}

/* The dead versions of a row, which an old snapshot keeps, come before it in the index. */
static bool
fetch_candidate(DtStageTable *table)
{
	ScanDirection direction = table->stage->sorted_by == NIL ? BackwardScanDirection :
															   ForwardScanDirection;
	MemoryContext caller = MemoryContextSwitchTo(table->context);
	bool fetched = index_getnext_slot(table->scan, direction, table->slot);

	MemoryContextSwitchTo(caller);
	return fetched;
}

TupleTableSlot *
dt_stage_table_next(DtStageTable *table, DtChange *change)
{
	TupleTableSlot *slot = table->slot;

	while (fetch_candidate(table))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		if (change->values == NULL || has_key(table, slot->tts_values, slot->tts_isnull, change))
			return slot;
	}
	return NULL;
}

void
dt_stage_table_show_writes(DtStageTable *table)
{
	Assert(table->overlay == NULL && table->scan->xs_snapshot == GetActiveSnapshot());
	dt_catalog_advance_command();
}

/* Passes on the columns that are read, of a row that came or went. */
static void
emit(DtStageTable *table, HeapTuple row, int weight)
{
	int count = list_length(table->emitted);
	Datum *values = palloc((count + 1) * sizeof(Datum));
	bool *nulls = palloc(count + 1);

	foreach_int(attnum, table->emitted)
		values[foreach_current_index(attnum)] = heap_getattr(row,
															 attnum,
															 RelationGetDescr(table->rel),
															 &nulls[foreach_current_index(attnum)]);
	values[count] = Int64GetDatum(weight);
	nulls[count] = false;
	table->sink.put(values, nulls, table->sink.arg);
}

/* The functions for catalogs cannot keep an index on an expression. */
static void
index_row(DtStageTable *table, HeapTuple row)
{
	MemoryContext caller;

	if (HeapTupleIsHeapOnly(row))
		return;
	caller = MemoryContextSwitchTo(table->context);
	if (table->estate == NULL)
	{
		table->estate = CreateExecutorState();
		table->written =
			ExecInitExtraTupleSlot(table->estate, RelationGetDescr(table->rel), &TTSOpsHeapTuple);
	}
	MemoryContextSwitchTo(GetPerTupleMemoryContext(table->estate));
	ExecStoreHeapTuple(row, table->written, false)->tts_tableOid = RelationGetRelid(table->rel);
	(void) dt_insert_index_tuples(table->indexes, table->written, table->estate);
	MemoryContextSwitchTo(caller);
	ResetPerTupleExprContext(table->estate);
}

void
dt_stage_table_insert(DtStageTable *table, Datum *values, bool *nulls)
{
	HeapTuple row = heap_form_tuple(RelationGetDescr(table->rel), values, nulls);

	emit(table, row, 1);
	if (table->overlay != NULL)
		dt_overlay_add(table->overlay, values, nulls);
	else
	{
		simple_heap_insert(table->rel, row);
		index_row(table, row);
	}
}

void
dt_stage_table_update(DtStageTable *table, HeapTuple old, Datum *values, bool *nulls)
{
	HeapTuple row = heap_form_tuple(RelationGetDescr(table->rel), values, nulls);

	Assert(ItemPointerIsValid(&old->t_self));
	emit(table, old, -1);
	emit(table, row, 1);
	if (table->overlay != NULL)
	{
		dt_overlay_remove(table->overlay, (DtRowId){.tid = old->t_self});
		dt_overlay_add(table->overlay, values, nulls);
	}
	else
	{
		dt_simple_heap_update(table->rel, &old->t_self, row);
		index_row(table, row);
	}
}

void
dt_stage_table_delete(DtStageTable *table, HeapTuple old)
{
	Assert(ItemPointerIsValid(&old->t_self));
	emit(table, old, -1);
	if (table->overlay != NULL)
		dt_overlay_remove(table->overlay, (DtRowId){.tid = old->t_self});
	else
		CatalogTupleDelete(table->rel, &old->t_self);
}

/*
 * Go through the changes of a stage's input a key at a time.
 *
 * Changes with the same hash of their keys arrive together, so only one key is
 * open at a time, or a few if hashes collide.
 */

typedef struct Walk
{
	DtStageTable *table;
	DtKeyVisitor visitor;
	MemoryContext key_context;
	uint64 hash;
	List *open_keys; /* with that hash */
} Walk;

static void
close_keys(Walk *walk)
{
	MemoryContext caller = MemoryContextSwitchTo(walk->key_context);
	ListCell *cell;

	foreach(cell, walk->open_keys)
		walk->visitor.close(lfirst(cell), walk->visitor.arg);
	walk->open_keys = NIL;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(walk->key_context);
}

static DtOpenKey *
key_of(Walk *walk, DtChange *change)
{
	MemoryContext caller;
	DtOpenKey *key;
	ListCell *cell;

	if (change->key_hash != walk->hash)
		close_keys(walk);
	walk->hash = change->key_hash;

	foreach(cell, walk->open_keys)
	{
		key = lfirst(cell);
		if (has_key(walk->table, key->values, key->nulls, change))
			return key;
	}

	caller = MemoryContextSwitchTo(walk->key_context);
	key = walk->visitor.open(change, walk->visitor.arg);
	walk->open_keys = lappend(walk->open_keys, key);
	MemoryContextSwitchTo(caller);
	return key;
}

static void
visit_change(DtChange *change, void *arg)
{
	Walk *walk = arg;

	walk->visitor.add(key_of(walk, change), change, walk->visitor.arg);
}

void
dt_stage_table_visit_keys(DtStageTable *table, DtNetter *input, DtKeyVisitor visitor)
{
	Walk walk = {table, visitor};

	walk.key_context = AllocSetContextCreate(CurrentMemoryContext, "key", ALLOCSET_DEFAULT_SIZES);
	dt_netter_drain(input, visit_change, &walk);
	close_keys(&walk);
	MemoryContextDelete(walk.key_context);
}
