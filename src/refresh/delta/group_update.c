/*
 * group_update.c
 *		Apply the changes of a group stage's input to its table.
 *
 * Groups whose new row does not follow from the changes are computed again
 * together, at the end.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "refresh/delta/by_key.h"
#include "refresh/delta/costs.h"
#include "refresh/delta/group.h"
#include "refresh/delta/rescan.h"
#include "refresh/delta/stage_update.h"
#include "refresh/rows/check.h"

typedef struct OpenGroup
{
	DtOpenKey key;
	DtGroup *group;
	HeapTuple stored; /* NULL for a new group */
} OpenGroup;

typedef struct Update
{
	DtStageState *state;
	DtStageTable *table;
	DtGroupRules *rules;
	DtRescan *rescan;
	int64 rows_unaccounted; /* in groups that wait for the rescan */
} Update;

static int64
row_count(Update *update, Datum *values)
{
	return DatumGetInt64(values[dt_stage_rows(update->state->stage) - 1]);
}

static void
write_group(DtOpenKey *key, void *arg)
{
	Update *update = arg;
	DtGroup *group = ((OpenGroup *) key)->group;
	HeapTuple stored = ((OpenGroup *) key)->stored;
	DtGroupOutcome outcome = dt_group_finish(group);

	if (outcome == DT_GROUP_UNKNOWN)
	{
		dt_rescan_add(update->rescan, group->values, group->nulls);
		update->rows_unaccounted += row_count(update, group->values);
		dt_costs_check_allowance(update->state, update->rows_unaccounted);
	}

	if (outcome == DT_GROUP_KNOWN && stored == NULL)
		dt_stage_table_insert(update->table, group->values, group->nulls);
	else if (outcome == DT_GROUP_KNOWN)
		dt_stage_table_update(update->table, stored, group->values, group->nulls);
	else if (stored != NULL)
		dt_stage_table_delete(update->table, stored);
}

static DtOpenKey *
open_group(DtChange *change, void *arg)
{
	Update *update = arg;
	TupleTableSlot *slot = dt_stage_table_first(update->table, change);
	OpenGroup *open = palloc0(sizeof(OpenGroup));
	Datum *values = NULL;
	bool *nulls = NULL;

	if (slot != NULL)
	{
		values = palloc(update->state->stage->natts * sizeof(Datum));
		nulls = palloc(update->state->stage->natts);
		open->stored = ExecCopySlotHeapTuple(slot);
		heap_deform_tuple(open->stored, slot->tts_tupleDescriptor, values, nulls);
	}
	open->group = dt_group_create(update->rules, values, nulls, change);
	open->key = (DtOpenKey){open->group->values, open->group->nulls};
	return &open->key;
}

static void
add_change(DtOpenKey *key, DtChange *change, void *update)
{
	dt_group_add(((OpenGroup *) key)->group, change);
}

static void
insert_rescanned(Datum *values, bool *nulls, void *arg)
{
	Update *update = arg;

	update->rows_unaccounted -= row_count(update, values);
	dt_stage_table_insert(update->table, values, nulls);
}

int64
dt_update_groups(DtStageState *state, DtStageTable *table, DtNetter *input)
{
	Update update = {state, table, dt_group_rules(state->stage), dt_rescan_create(state)};
	int64 nrescanned;

	dt_by_key_visit(table, input, (DtKeyVisitor){open_group, add_change, write_group, &update});
	nrescanned = dt_rescan_run(update.rescan, (DtSink){insert_rescanned, &update});
	dt_check(update.rows_unaccounted == 0, "Groups have other rows than their changes add up to.");
	return nrescanned;
}
