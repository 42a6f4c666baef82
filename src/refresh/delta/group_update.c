/*
 * group_update.c
 *		Apply the changes of a group stage's input to its table.
 *
 * The changes arrive in the order of their keys' hashes, so only one group is
 * in memory at a time, or a few if hashes collide.  Groups whose new row does
 * not follow from the changes are then computed again together.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/memutils.h"

#include "refresh/delta/costs.h"
#include "refresh/delta/group.h"
#include "refresh/delta/rescan.h"
#include "refresh/delta/stage_update.h"
#include "refresh/rows/check.h"

typedef struct OpenGroup
{
	DtGroup *group;
	HeapTuple stored; /* NULL for a new group */
} OpenGroup;

typedef struct Update
{
	DtStage *stage;
	DtStageTable *table;
	DtGroupRules *rules;
	DtRescan *rescan;
	int64 rows_unaccounted; /* in groups that wait for the rescan */

	MemoryContext group_context;
	uint64 hash;
	List *open_groups; /* with that hash */
} Update;

static int64
row_count(Update *update, Datum *values)
{
	return DatumGetInt64(values[dt_stage_rows(update->stage) - 1]);
}

static void
write_group(Update *update, DtGroup *group, HeapTuple stored)
{
	DtGroupOutcome outcome = dt_group_finish(group);

	if (outcome == DT_GROUP_UNKNOWN)
	{
		dt_rescan_add(update->rescan, group->values, group->nulls);
		update->rows_unaccounted += row_count(update, group->values);
		dt_costs_check_allowance(update->stage, update->rows_unaccounted);
	}

	if (outcome == DT_GROUP_KNOWN && stored == NULL)
		dt_stage_table_insert(update->table, group->values, group->nulls);
	else if (outcome == DT_GROUP_KNOWN)
		dt_stage_table_update(update->table, stored, group->values, group->nulls);
	else if (stored != NULL)
		dt_stage_table_delete(update->table, stored);
}

static void
close_groups(Update *update)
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

static DtGroup *
open_group(Update *update, DtChange *change)
{
	TupleTableSlot *slot = dt_stage_table_first(update->table, change);
	MemoryContext caller = MemoryContextSwitchTo(update->group_context);
	OpenGroup *open = palloc0(sizeof(OpenGroup));
	Datum *values = NULL;
	bool *nulls = NULL;

	if (slot != NULL)
	{
		values = palloc(update->stage->natts * sizeof(Datum));
		nulls = palloc(update->stage->natts);
		open->stored = ExecCopySlotHeapTuple(slot);
		heap_deform_tuple(open->stored, slot->tts_tupleDescriptor, values, nulls);
	}
	open->group = dt_group_create(update->rules, values, nulls, change);
	update->open_groups = lappend(update->open_groups, open);
	MemoryContextSwitchTo(caller);
	return open->group;
}

static DtGroup *
group_of(Update *update, DtChange *change)
{
	ListCell *cell;

	if (change->key_hash != update->hash)
		close_groups(update);
	update->hash = change->key_hash;

	foreach(cell, update->open_groups)
	{
		DtGroup *group = ((OpenGroup *) lfirst(cell))->group;

		if (dt_stage_table_same_key(update->table, group->values, group->nulls, change))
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
	Update *update = arg;

	update->rows_unaccounted -= row_count(update, values);
	dt_stage_table_insert(update->table, values, nulls);
}

int64
dt_update_groups(DtStage *stage, DtStageTable *table, DtNetter *input)
{
	Update update = {stage, table, dt_group_rules(stage), dt_rescan_create(stage)};
	int64 nrescanned;

	update.group_context =
		AllocSetContextCreate(CurrentMemoryContext, "group", ALLOCSET_DEFAULT_SIZES);
	dt_netter_drain(input, apply_change, &update);
	close_groups(&update);
	MemoryContextDelete(update.group_context);

	nrescanned = dt_rescan_run(update.rescan, (DtSink){insert_rescanned, &update});
	dt_check(update.rows_unaccounted == 0, "Groups have other rows than their changes add up to.");
	return nrescanned;
}
