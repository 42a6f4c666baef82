/*
 * group.c
 *		Work out a group's new row in a stage from its old row and its changes.
 */
#include "postgres.h"

#include "common/int.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "refresh/delta/group.h"
#include "refresh/delta/stage_table.h"
#include "refresh/delta/tally.h"
#include "refresh/rows/check.h"
#include "refresh/rows/image.h"

/* A stored column of the stage, ready for use. */
typedef struct Rule
{
	DtStageColumn *column;
	int index;			/* in the stage's row */
	int argument;		/* in a change */
	int integer_length; /* TALLY: of the argument, or -1 for a numeric */
	DtImageType image;
	FmgrInfo compare; /* EXTREME: the first is better */
} Rule;

struct DtGroupRules
{
	DtStage *stage;
	int rows;	 /* where the row count is in the stage's row */
	int uniform; /* likewise */
	int count;
	Rule rules[FLEXIBLE_ARRAY_MEMBER];
};

/* What one rule remembers until the group is finished. */
typedef struct Accumulator
{
	DtTally *tally;
	bool extreme_left;
	bool has_best;
	Datum best; /* of the values that came */
} Accumulator;

DtGroupRules *
dt_group_rules(DtStage *stage)
{
	DtGroupRules *rules = palloc0(offsetof(DtGroupRules, rules) +
								  list_length(stage->stored) * sizeof(Rule));
	ListCell *cell;

	rules->stage = stage;
	rules->rows = dt_stage_rows(stage) - 1;
	rules->uniform = dt_stage_uniform(stage) - 1;
	foreach(cell, stage->stored)
	{
		DtStageColumn *column = lfirst(cell);
		Rule *rule = &rules->rules[rules->count++];

		rule->column = column;
		rule->index = column->attnum - 1;
		rule->image = dt_image_type(exprType((Node *) column->expr));
		if (column->argument != 0)
			rule->argument = dt_stage_input_index(stage, column->argument);
		if (column->rule == DT_RULE_TALLY)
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
copy_value(DtGroup *group, Rule *rule, Datum value)
{
	MemoryContext caller = MemoryContextSwitchTo(group->context);

	value = datumCopy(value, rule->image.by_value, rule->image.length);
	MemoryContextSwitchTo(caller);
	return value;
}

static void
set_value(DtGroup *group, int index, Datum value)
{
	group->values[index] = value;
	group->nulls[index] = false;
}

static bool
has_image(DtGroup *group, Rule *rule, DtChange *change)
{
	return dt_image_equal(rule->image,
						  group->values[rule->index],
						  group->nulls[rule->index],
						  change->values[rule->argument],
						  change->nulls[rule->argument]);
}

static void
take_value(DtGroup *group, Rule *rule, DtChange *change)
{
	group->nulls[rule->index] = change->nulls[rule->argument];
	if (!group->nulls[rule->index])
		group->values[rule->index] = copy_value(group, rule, change->values[rule->argument]);
}

static void
start_empty(DtGroup *group, DtChange *change)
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

DtGroup *
dt_group_create(DtGroupRules *rules, Datum *values, bool *nulls, DtChange *change)
{
	DtGroup *group = palloc0(sizeof(DtGroup));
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

		if (rules->rules[i].column->rule == DT_RULE_TALLY)
			group->accumulators[i].tally = dt_tally_create(
				group->nulls[index] ? NULL : DatumGetByteaPP(group->values[index]));
	}
	return group;
}

static void
add_to_count(DtGroup *group, int index, int64 weight)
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
add_to_extreme(DtGroup *group, Rule *rule, Accumulator *accumulator, Datum value, int64 weight)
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
apply_rule(DtGroup *group, Rule *rule, Accumulator *accumulator, DtChange *change)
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
		case DT_RULE_TALLY:
			if (has_value && rule->integer_length > 0)
				dt_tally_add_integer(accumulator->tally,
									 dt_image_integer(value, rule->integer_length),
									 change->weight);
			else if (has_value)
				dt_tally_add(accumulator->tally, DatumGetNumeric(value), change->weight);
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

void
dt_group_add(DtGroup *group, DtChange *change)
{
	group->lost_rows |= change->weight < 0;
	dt_check(!(group->is_new && group->lost_rows), "A row left a group that did not exist.");
	add_to_count(group, group->rules->rows, change->weight);
	for (int i = 0; i < group->rules->count; i++)
		apply_rule(group, &group->rules->rules[i], &group->accumulators[i], change);
}

/* Returns whether the column's new value is known. */
static bool
finish_rule(DtGroup *group, Rule *rule, Accumulator *accumulator)
{
	int index = rule->index;

	if (rule->column->rule == DT_RULE_TALLY)
	{
		bytea *stored = dt_tally_store(accumulator->tally);

		dt_check(dt_tally_is_sound(accumulator->tally), "A sum lost a value that it did not have.");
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

DtGroupOutcome
dt_group_finish(DtGroup *group)
{
	/* The last row with the spelling of the keys that the group shows may have gone. */
	bool known = !group->lost_rows || DatumGetBool(group->values[group->rules->uniform]);

	for (int i = 0; i < group->rules->count; i++)
		known &= finish_rule(group, &group->rules->rules[i], &group->accumulators[i]);

	/* Without GROUP BY there is a row even for no input. */
	if (DatumGetInt64(group->values[group->rules->rows]) == 0 && group->rules->stage->keys != NIL)
		return DT_GROUP_EMPTY;
	return known ? DT_GROUP_KNOWN : DT_GROUP_UNKNOWN;
}
