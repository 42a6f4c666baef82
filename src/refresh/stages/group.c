/*
 * group.c
 *		Keep a group stage: most columns of a group follow from its old row and its changes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "common/int.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "compiler/tree/stage.h"
#include "refresh/rows/image.h"
#include "refresh/rows/netter.h"
#include "refresh/rows/rows.h"
#include "refresh/stages/exact_sum.h"
#include "refresh/stages/methods.h"
#include "refresh/stages/recompute.h"
#include "refresh/stages/table.h"

/* It lives in the memory context that was current at its creation. */
typedef struct GroupRow
{
	struct GroupRules *rules;
	MemoryContext context;
	Datum *values; /* the stage's row */
	bool *nulls;
	bool is_new;
	bool lost_rows;
	struct Accumulator *accumulators;
} GroupRow;

typedef enum GroupOutcome
{
	GROUP_KNOWN, /* its values are right */
	GROUP_EMPTY,
	GROUP_UNKNOWN /* only its keys and its row count are; read its rows again */
} GroupOutcome;

/* A stored column of the stage, ready for use. */
typedef struct Rule
{
	DtStageColumn *column;
	int index;			/* in the stage's row */
	int argument;		/* in a change */
	int integer_length; /* SUM: of the argument, or -1 for a numeric */
	DtImageType image;
	FmgrInfo compare; /* EXTREME: the first is better */
} Rule;

/* What all groups of a stage share. */
typedef struct GroupRules
{
	DtStage *stage;
	int rows;	 /* where the row count is in the stage's row */
	int uniform; /* likewise */
	int count;
	Rule rules[FLEXIBLE_ARRAY_MEMBER];
} GroupRules;

/* What one rule remembers until the group is finished. */
typedef struct Accumulator
{
	DtExactSum *sum;
	bool extreme_left;
	bool has_best;
	Datum best; /* of the values that came */
} Accumulator;

static GroupRules *
group_rules(DtStage *stage)
{
	GroupRules *rules = palloc0(offsetof(GroupRules, rules) +
								list_length(stage->stored) * sizeof(Rule));

	rules->stage = stage;
	rules->rows = dt_group_rows_attnum(stage) - 1;
	rules->uniform = dt_group_uniform_attnum(stage) - 1;
	foreach_ptr(DtStageColumn, column, stage->stored)
	{
		Rule *rule = &rules->rules[rules->count++];

		rule->column = column;
		rule->index = column->attnum - 1;
		rule->image = dt_image_type(exprType((Node *) column->expr));
		if (column->argument != 0)
			rule->argument = dt_stage_input_index(stage, column->argument);
		if (column->rule == DT_RULE_SUM)
			rule->integer_length = get_typlen(
				dt_op_column(stage->input, column->argument)->vartype);
		if (column->rule == DT_RULE_EXTREME)
			fmgr_info(get_opcode(column->sortop), &rule->compare);
	}
	return rules;
}

static bool
compare(Rule *rule, Datum a, Datum b)
{
	return DatumGetBool(FunctionCall2Coll(&rule->compare, rule->column->collation, a, b));
}

static Datum
copy_value(GroupRow *group, Rule *rule, Datum value)
{
	MemoryContext caller = MemoryContextSwitchTo(group->context);

	value = datumCopy(value, rule->image.by_value, rule->image.length);
	MemoryContextSwitchTo(caller);
	return value;
}

static void
set_value(GroupRow *group, int index, Datum value)
{
	group->values[index] = value;
	group->nulls[index] = false;
}

static bool
has_image(GroupRow *group, Rule *rule, DtChange *change)
{
	return dt_image_equal(rule->image,
						  group->values[rule->index],
						  group->nulls[rule->index],
						  change->values[rule->argument],
						  change->nulls[rule->argument]);
}

static void
take_value(GroupRow *group, Rule *rule, DtChange *change)
{
	group->nulls[rule->index] = change->nulls[rule->argument];
	if (!group->nulls[rule->index])
		group->values[rule->index] = copy_value(group, rule, change->values[rule->argument]);
}

static void
start_empty(GroupRow *group, DtChange *change)
{
	memset(group->nulls, true, group->rules->stage->natts);
	set_value(group, DT_STAGE_HASH - 1, UInt64GetDatum(change->key_hash));
	set_value(group, group->rules->uniform, BoolGetDatum(true));
	set_value(group, group->rules->rows, Int64GetDatum(0));
	for (int i = 0; i < group->rules->count; i++)
	{
		Rule *rule = &group->rules->rules[i];

		if (rule->column->rule == DT_RULE_KEY)
			take_value(group, rule, change);
		else if (rule->column->rule == DT_RULE_COUNT)
			set_value(group, rule->index, Int64GetDatum(0));
	}
}

/* From the stage's row, whose values must outlive the group; or, given none, from a change. */
static GroupRow *
group_create(GroupRules *rules, Datum *values, bool *nulls, DtChange *change)
{
	GroupRow *group = palloc0(sizeof(GroupRow));
	int natts = rules->stage->natts;

	group->rules = rules;
	group->context = CurrentMemoryContext;
	group->values = palloc0(natts * sizeof(Datum));
	group->nulls = palloc(natts);
	group->accumulators = palloc0(rules->count * sizeof(Accumulator));
	group->is_new = values == NULL;
	if (group->is_new)
		start_empty(group, change);
	else
	{
		memcpy(group->values, values, natts * sizeof(Datum));
		memcpy(group->nulls, nulls, natts);
	}

	for (int i = 0; i < rules->count; i++)
	{
		int index = rules->rules[i].index;

		if (rules->rules[i].column->rule == DT_RULE_SUM)
			group->accumulators[i].sum = dt_exact_sum_create(
				group->nulls[index] ? NULL : DatumGetByteaPP(group->values[index]));
	}
	return group;
}

static void
add_to_count(GroupRow *group, int index, int64 weight)
{
	MemoryContext caller = MemoryContextSwitchTo(group->context);
	int64 count;

	if (pg_add_s64_overflow(DatumGetInt64(group->values[index]), weight, &count))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE), errmsg("bigint out of range"));
	group->values[index] = Int64GetDatum(count);
	MemoryContextSwitchTo(caller);

	/* Rows that go were there, so no order of the changes takes a count below zero. */
	dt_check(count >= 0, "A group lost more rows than it had.");
}

static void
add_to_extreme(GroupRow *group, Rule *rule, Accumulator *accumulator, Datum value, int64 weight)
{
	if (weight < 0)
	{
		dt_check(!group->nulls[rule->index], "A group lost a value that it did not have.");
		accumulator->extreme_left |= !compare(rule, group->values[rule->index], value);
	}
	else if (!accumulator->has_best || compare(rule, value, accumulator->best))
	{
		if (accumulator->has_best && !rule->image.by_value)
			pfree(DatumGetPointer(accumulator->best));
		accumulator->best = copy_value(group, rule, value);
		accumulator->has_best = true;
	}
}

static void
apply_rule(GroupRow *group, Rule *rule, Accumulator *accumulator, DtChange *change)
{
	bool has_value = rule->column->argument != 0 && !change->nulls[rule->argument];
	Datum value = change->values[rule->argument];

	switch (rule->column->rule)
	{
		case DT_RULE_KEY:
			if (!has_image(group, rule, change))
				set_value(group, group->rules->uniform, BoolGetDatum(false));
			break;
		case DT_RULE_DEPENDENT:
			/* All rows of the group agree on it, and one that came is among them. */
			if (change->weight > 0 && !has_image(group, rule, change))
				take_value(group, rule, change);
			break;
		case DT_RULE_COUNT:
			if (has_value)
				add_to_count(group, rule->index, change->weight);
			break;
		case DT_RULE_SUM:
			if (has_value && rule->integer_length > 0)
				dt_exact_sum_add_integer(accumulator->sum,
										 dt_image_integer(value, rule->integer_length),
										 change->weight);
			else if (has_value)
				dt_exact_sum_add(accumulator->sum, DatumGetNumeric(value), change->weight);
			break;
		case DT_RULE_EXTREME:
			if (has_value)
				add_to_extreme(group, rule, accumulator, value, change->weight);
			break;
		case DT_RULE_ROWS:
		case DT_RULE_ONCE:
		case DT_RULE_RESCAN:
			break;
	}
}

/* The changes must have been netted. */
static void
group_add(GroupRow *group, DtChange *change)
{
	group->lost_rows |= change->weight < 0;
	dt_check(!(group->is_new && group->lost_rows), "A row left a group that did not exist.");
	add_to_count(group, group->rules->rows, change->weight);
	for (int i = 0; i < group->rules->count; i++)
		apply_rule(group, &group->rules->rules[i], &group->accumulators[i], change);
}

/* Returns whether the column's new value is known. */
static bool
finish_rule(GroupRow *group, Rule *rule, Accumulator *accumulator)
{
	int index = rule->index;

	if (rule->column->rule == DT_RULE_SUM)
	{
		bytea *stored = dt_exact_sum_store(accumulator->sum);

		dt_check(dt_exact_sum_is_sound(accumulator->sum),
				 "A sum lost a value that it did not have.");
		group->values[index] = PointerGetDatum(stored);
		group->nulls[index] = stored == NULL;
	}
	else if (rule->column->rule == DT_RULE_EXTREME)
	{
		/* A value that came can stand in for the one that left, unless it is worse. */
		if (accumulator->has_best &&
			(group->nulls[index] || !compare(rule, group->values[index], accumulator->best)))
			set_value(group, index, accumulator->best);
		else if (accumulator->extreme_left)
			return false;
	}
	return rule->column->rule != DT_RULE_RESCAN;
}

static GroupOutcome
group_finish(GroupRow *group)
{
	/* The last row with the spelling of the keys that the group shows may have gone. */
	bool known = !group->lost_rows || DatumGetBool(group->values[group->rules->uniform]);

	for (int i = 0; i < group->rules->count; i++)
		known &= finish_rule(group, &group->rules->rules[i], &group->accumulators[i]);

	/* Without GROUP BY there is a row even for no input. */
	if (DatumGetInt64(group->values[group->rules->rows]) == 0 && group->rules->stage->keys != NIL)
		return GROUP_EMPTY;
	return known ? GROUP_KNOWN : GROUP_UNKNOWN;
}

/*
 * Apply the changes of a group stage's input to its table.
 *
 * Groups whose new row does not follow from the changes are computed again
 * together, at the end.
 */

typedef struct OpenGroup
{
	DtOpenKey key;
	GroupRow *group;
	HeapTuple stored; /* NULL for a new group */
} OpenGroup;

typedef struct Update
{
	DtStageState *state;
	DtStageTable *table;
	GroupRules *rules;
	DtRescan *rescan;
	int64 rows_unaccounted; /* in groups that wait for the rescan */
} Update;

static int64
row_count(Update *update, Datum *values)
{
	return DatumGetInt64(values[dt_group_rows_attnum(update->state->stage) - 1]);
}

static void
write_group(DtOpenKey *key, void *arg)
{
	Update *update = arg;
	GroupRow *group = ((OpenGroup *) key)->group;
	HeapTuple stored = ((OpenGroup *) key)->stored;
	GroupOutcome outcome = group_finish(group);

	if (outcome == GROUP_UNKNOWN)
	{
		dt_rescan_add(update->rescan, group->values, group->nulls);
		update->rows_unaccounted += row_count(update, group->values);
		dt_rescan_check_allowance(update->state, update->rows_unaccounted);
	}

	if (outcome == GROUP_KNOWN && stored == NULL)
		dt_stage_table_insert(update->table, group->values, group->nulls);
	else if (outcome == GROUP_KNOWN)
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
	open->group = group_create(update->rules, values, nulls, change);
	open->key = (DtOpenKey){open->group->values, open->group->nulls};
	return &open->key;
}

static void
add_change(DtOpenKey *key, DtChange *change, void *update)
{
	group_add(((OpenGroup *) key)->group, change);
}

static void
insert_rescanned(Datum *values, bool *nulls, void *arg)
{
	Update *update = arg;

	update->rows_unaccounted -= row_count(update, values);
	dt_stage_table_insert(update->table, values, nulls);
}

static int64
update_groups(DtStageState *state, DtStageTable *table, DtNetter *input)
{
	Update update = {state, table, group_rules(state->stage), dt_rescan_create(state)};
	int64 nrescanned;

	dt_stage_table_visit_keys(table,
							  input,
							  (DtKeyVisitor){open_group, add_change, write_group, &update});
	nrescanned = dt_rescan_run(update.rescan, (DtSink){insert_rescanned, &update});
	dt_check(update.rows_unaccounted == 0, "Groups have other rows than their changes add up to.");
	return nrescanned;
}

const DtStageMethods dt_group_methods = {
	.kind = &dt_group_stage,
	.update = update_groups,
	.touched_row_cost = DT_COST_TOUCHED_GROUP,
	.rescanned_row_cost = DT_COST_RESCANNED_ROW,
};
