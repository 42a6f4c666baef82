/*
 * stage_update.c
 *		Apply the changes of a stage's input to its table.
 *
 * The changes arrive in the order of their keys' hashes, so only one group is
 * in memory at a time, or a few if hashes collide.  Groups whose new row does
 * not follow from the changes are then computed again together.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/tableam.h"
#include "catalog/indexing.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/access.h"
#include "compat.h"
#include "compiler/builder.h"
#include "compiler/stage_query.h"
#include "refresh/check.h"
#include "refresh/execute.h"
#include "refresh/group.h"
#include "refresh/stage_update.h"

/* Each pattern of NULLs among the keys costs a query.  Past this many, one scan does the rest. */
#define MAX_NULL_PATTERNS 4

typedef struct OpenGroup
{
	DtGroup *group;
	HeapTuple stored; /* NULL for a new group */
} OpenGroup;

/* Groups to compute again. */
typedef struct Rescan
{
	Bitmapset *null_keys;
	DtRows *groups;
} Rescan;

struct DtStageUpdate
{
	DtStage *stage;
	DtGroupRules *rules;
	MemoryContext context;
	DtNetter *input;
	DtNetter *output;

	Relation rel;
	CatalogIndexState indexes;
	IndexScanDesc scan;
	TupleTableSlot *slot;

	MemoryContext group_context;
	uint64 hash;
	List *open_groups; /* with that hash */

	Rescan rescans[MAX_NULL_PATTERNS + 1]; /* the last takes any pattern */
	int nrescans;
	int64 rows_unaccounted; /* in groups that wait for a rescan */
};

static TupleDesc
output_desc(DtStage *stage)
{
	DtOp reader = {.kind = DT_OP_STAGE, .stage = stage};

	return dt_builder_changes_desc(dt_op_change_columns(&reader));
}

DtStageUpdate *
dt_stage_update_begin(DtStage *stage)
{
	DtStageUpdate *update = palloc0(sizeof(DtStageUpdate));

	update->stage = stage;
	update->context = CurrentMemoryContext;
	update->rules = dt_group_rules(stage);
	update->input = dt_netter_create(dt_builder_changes_desc(dt_op_change_columns(stage->input)),
									 dt_group_hasher(update->rules));
	return update;
}

DtSink
dt_stage_update_sink(DtStageUpdate *update)
{
	return dt_netter_changes_sink(update->input);
}

static Relation
hash_index(CatalogIndexState indexes)
{
	for (int i = 0; i < indexes->ri_NumIndices; i++)
		if (indexes->ri_IndexRelationDescs[i]->rd_index->indkey.values[0] == DT_STAGE_HASH)
			return indexes->ri_IndexRelationDescs[i];
	dt_check(false, "A stage has lost its index.");
	pg_unreachable();
}

static void
open_table(DtStageUpdate *update)
{
	dt_catalog_advance_command();
	update->rel = table_open(update->stage->storage, RowExclusiveLock);
	update->indexes = CatalogOpenIndexes(update->rel);
	update->scan =
		dt_index_beginscan(update->rel, hash_index(update->indexes), GetActiveSnapshot(), 1);
	update->slot = table_slot_create(update->rel, NULL);
}

/* Passes on the columns that are read, of a row that came or went. */
static void
emit(DtStageUpdate *update, Datum *values, bool *nulls, int weight)
{
	DtStage *stage = update->stage;
	int count = bms_num_members(stage->used);
	Datum *used_values = palloc(count * sizeof(Datum));
	bool *used_nulls = palloc(count);
	int i = 0;

	for (int column = -1; (column = bms_next_member(stage->used, column)) >= 0; i++)
	{
		AttrNumber attnum = ((DtStageColumn *) list_nth(stage->columns, column - 1))->attnum;

		used_values[i] = values[attnum - 1];
		used_nulls[i] = nulls[attnum - 1];
	}
	dt_netter_add(update->output, used_values, used_nulls, weight);
}

static void
insert_row(DtStageUpdate *update, Datum *values, bool *nulls)
{
	CatalogTupleInsertWithInfo(update->rel,
							   heap_form_tuple(RelationGetDescr(update->rel), values, nulls),
							   update->indexes);
	emit(update, values, nulls, 1);
}

static void
queue_rescan(DtStageUpdate *update, DtGroup *group)
{
	Bitmapset *null_keys = NULL;
	int i = 0;

	for (int key = 0; key < update->stage->nkeys; key++)
		if (group->nulls[DT_STAGE_ROWS + key])
			null_keys = bms_add_member(null_keys, key);

	while (i < Min(update->nrescans, MAX_NULL_PATTERNS) &&
		   !bms_equal(update->rescans[i].null_keys, null_keys))
		i++;
	if (i == update->nrescans)
	{
		MemoryContext caller = MemoryContextSwitchTo(update->context);

		update->rescans[update->nrescans++] =
			(Rescan){bms_copy(null_keys), dt_rows_create(dt_stage_keys_desc(update->stage))};
		MemoryContextSwitchTo(caller);
	}
	dt_rows_add(update->rescans[i].groups, group->values, group->nulls);
	update->rows_unaccounted += DatumGetInt64(group->values[DT_STAGE_ROWS - 1]);
}

static void
write_group(DtStageUpdate *update, DtGroup *group, HeapTuple stored)
{
	DtGroupOutcome outcome = dt_group_finish(group);

	if (outcome == DT_GROUP_UNKNOWN)
		queue_rescan(update, group);

	if (outcome == DT_GROUP_KNOWN && stored == NULL)
		insert_row(update, group->values, group->nulls);
	else if (outcome == DT_GROUP_KNOWN)
	{
		HeapTuple row = heap_form_tuple(RelationGetDescr(update->rel), group->values, group->nulls);

		CatalogTupleUpdateWithInfo(update->rel, &stored->t_self, row, update->indexes);
		emit(update, group->values, group->nulls, 1);
	}
	else if (stored != NULL)
		CatalogTupleDelete(update->rel, &stored->t_self);
}

static void
close_groups(DtStageUpdate *update)
{
	MemoryContext caller = MemoryContextSwitchTo(update->group_context);
	ListCell *cell;

	foreach(cell, update->open_groups)
	{
		OpenGroup *open = lfirst(cell);

		write_group(update, open->group, open->stored);
	}
	update->open_groups = NIL;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(update->group_context);
}

/* Leaves the group's row in the slot, if it has one. */
static bool
find_stored(DtStageUpdate *update, DtChange *change)
{
	/* The index keeps what it allocates for a scan from one lookup to the next. */
	MemoryContext caller = MemoryContextSwitchTo(update->context);
	TupleTableSlot *slot = update->slot;
	bool found = false;
	ScanKeyData key;

	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_INT8EQ, UInt64GetDatum(change->key_hash));
	index_rescan(update->scan, &key, 1, NULL, 0);
	while (!found && index_getnext_slot(update->scan, ForwardScanDirection, slot))
	{
		slot_getallattrs(slot);
		MemoryContextSwitchTo(caller);
		found = dt_group_matches(update->rules, slot->tts_values, slot->tts_isnull, change);
		MemoryContextSwitchTo(update->context);
	}
	MemoryContextSwitchTo(caller);
	return found;
}

static DtGroup *
open_group(DtStageUpdate *update, DtChange *change)
{
	bool found = find_stored(update, change);
	MemoryContext caller = MemoryContextSwitchTo(update->group_context);
	OpenGroup *open = palloc0(sizeof(OpenGroup));
	Datum *values = NULL;
	bool *nulls = NULL;

	if (found)
	{
		values = palloc(update->stage->natts * sizeof(Datum));
		nulls = palloc(update->stage->natts);
		open->stored = ExecCopySlotHeapTuple(update->slot);
		heap_deform_tuple(open->stored, RelationGetDescr(update->rel), values, nulls);
		emit(update, values, nulls, -1);
	}
	open->group = dt_group_create(update->rules, values, nulls, change);
	update->open_groups = lappend(update->open_groups, open);
	MemoryContextSwitchTo(caller);
	return open->group;
}

static DtGroup *
group_of(DtStageUpdate *update, DtChange *change)
{
	ListCell *cell;

	if (change->key_hash != update->hash)
		close_groups(update);
	update->hash = change->key_hash;

	foreach(cell, update->open_groups)
	{
		DtGroup *group = ((OpenGroup *) lfirst(cell))->group;

		if (dt_group_matches(update->rules, group->values, group->nulls, change))
			return group;
	}
	return open_group(update, change);
}

static void
apply_change(DtChange *change, void *update)
{
	dt_group_add(group_of(update, change), change);
}

static void
insert_rescanned(Datum *values, bool *nulls, void *arg)
{
	DtStageUpdate *update = arg;

	update->rows_unaccounted -= DatumGetInt64(values[DT_STAGE_ROWS - 1]);
	insert_row(update, values, nulls);
}

static int64
run_rescans(DtStageUpdate *update)
{
	int64 ngroups = 0;

	for (int i = 0; i < update->nrescans; i++)
	{
		Rescan *rescan = &update->rescans[i];
		int64 count = rescan->groups->count;
		Query *query = i < MAX_NULL_PATTERNS ?
						   dt_stage_query_touched(update->stage, rescan->null_keys, count) :
						   dt_stage_query_touched_by_hash(update->stage, count);

		dt_execute_delta(query,
						 dt_rows_register(NULL, DT_TOUCHED_GROUPS, rescan->groups),
						 (DtSink){insert_rescanned, update});
		dt_rows_end(rescan->groups);
		ngroups += count;
	}
	dt_check(update->rows_unaccounted == 0, "Groups have other rows than their changes add up to.");
	return ngroups;
}

DtRows *
dt_stage_update_finish(DtStageUpdate *update, int64 *nrescanned)
{
	update->output = dt_netter_create(output_desc(update->stage), NULL);
	update->group_context = AllocSetContextCreate(update->context, "group", ALLOCSET_DEFAULT_SIZES);
	open_table(update);

	dt_netter_drain(update->input, apply_change, update);
	close_groups(update);
	index_endscan(update->scan);
	ExecDropSingleTupleTableSlot(update->slot);
	*nrescanned += run_rescans(update);

	CatalogCloseIndexes(update->indexes);
	table_close(update->rel, NoLock);
	MemoryContextDelete(update->group_context);
	return dt_netter_store(update->output);
}
