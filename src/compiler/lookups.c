/*
 * lookups.c
 *		Find the indexes that refreshes need, on stages and on sources.
 *
 * A refresh looks rows up by the conditions of a join, and by a stage's keys when it
 * computes them again.  This lists those lookups, and access.c finds what each needs.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "compiler/access.h"
#include "compiler/compile.h"
#include "compiler/lookups.h"
#include "compiler/queries/extremes.h"
#include "compiler/queries/scalar_delta.h"
#include "compiler/tree/clock.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/lateral.h"
#include "compiler/tree/stage.h"

static List *
append_if_joined(List *values, DtOp *to, Node *value, DtOp *from, Node *other)
{
	if (dt_access_reads_only(value, to) && dt_reads(other, from) && !dt_reads(other, to))
		return lappend(values, value);
	return values;
}

/* The values of input "to" that the join equates to something of input "from". */
static List *
joined_values(DtOp *join, DtOp *from, DtOp *to)
{
	List *values = NIL;
	ListCell *cell;
	Node *left;
	Node *right;

	foreach(cell, join->quals)
	{
		if (!dt_expr_is_equality(lfirst(cell), &left, &right))
			continue;
		values = append_if_joined(values, to, left, from, right);
		values = append_if_joined(values, to, right, from, left);
	}
	foreach(cell, join->hints)
		if (dt_expr_is_equality(lfirst(cell), &left, &right))
			values = append_if_joined(values, to, left, from, right);
	return values;
}

/* In "hour + interval '1 hour' <= now()", an index on the column serves too. */
static void
note_crossing(DtOp *input, Expr *value, DtWantedIndexes *advice)
{
	Expr *shifted = dt_ranges_shifted_value(value);

	if (shifted != NULL && dt_access_equal(input, list_make1(value), NULL) != DT_ACCESS_INDEXED)
		value = shifted;
	dt_access_equal(input, list_make1(value), advice);
}

/* The rows that cross a test of the clock are found by the side that does not read it. */
static void
note_clock(DtOp *select, DtWantedIndexes *advice)
{
	ListCell *value;
	ListCell *input;

	foreach_ptr(Node, test, select->clock_tests)
		foreach(value, dt_expr_is_comparison(test) ? castNode(OpExpr, test)->args : NIL)
			foreach(input, select->inputs)
				if (!dt_clock_is_read(lfirst(value)) &&
					dt_access_reads_only(lfirst(value), lfirst(input)))
					note_crossing(lfirst(input), lfirst(value), advice);
}

/* The values of an input that the conditions require to be NULL. */
static List *
null_values(List *conditions, DtOp *input)
{
	List *values = NIL;

	foreach_ptr(NullTest, test, conditions)
		if (IsA(test, NullTest) && test->nulltesttype == IS_NULL && !test->argisrow &&
			dt_access_reads_only((Node *) test->arg, input))
			values = lappend(values, test->arg);
	return values;
}

/* Each arm of an OR needs an index of its own, and none helps unless all have one. */
static void
note_arms(List *arms, DtOp *from, DtOp *to, DtWantedIndexes *advice)
{
	List *lookups = NIL;
	bool is_joined = false;

	foreach_ptr(Expr, arm, arms)
	{
		DtOp join = {.quals = make_ands_implicit(arm)};
		List *keys = joined_values(&join, from, to);

		is_joined |= keys != NIL;
		lookups = lappend(lookups, keys != NIL ? keys : null_values(join.quals, to));
		if (llast(lookups) == NIL)
			return;
	}
	foreach_node(List, keys, is_joined ? lookups : NIL)
		dt_access_equal(to, keys, advice);
}

/* The rows between a threshold's old and new values are found by what it is compared with. */
static void
note_threshold(DtOp *select, DtOp *threshold, DtOp *to, DtWantedIndexes *advice)
{
	foreach_ptr(Node, qual, select->quals)
	{
		List *args = dt_expr_is_comparison(qual) ? castNode(OpExpr, qual)->args : NIL;

		foreach_ptr(Node, value, args)
			if (dt_access_reads_only(list_nth(args, 1 - foreach_current_index(value)), threshold) &&
				dt_access_reads_only(value, to))
				dt_access_equal(to, list_make1(value), advice);
	}
}

static void
note_step(DtOp *join, DtOp *from, DtOp *to, DtWantedIndexes *advice)
{
	List *keys = joined_values(join, from, to);
	DtRangeLookup *range = dt_ranges_lookup(join, from, to);

	foreach_ptr(Node, qual, keys == NIL ? join->quals : NIL)
		if (is_orclause(qual))
			note_arms(((BoolExpr *) qual)->args, from, to, advice);

	if (keys == NIL && join->kind == DT_OP_SELECT && dt_scalar_is_threshold(join, from))
		note_threshold(join, from, to, advice);
	else if (range == NULL || dt_access_is_key(to, keys))
		dt_access_equal(to, keys, advice);
	else if (range->point != NULL)
		dt_access_bounded(to, keys, list_make1(range->point), advice);
	else
		dt_access_intervals(to, keys, range, advice);
}

static void
note_lateral(DtOp *op, DtWantedIndexes *advice)
{
	DtOp *left = dt_lateral_left(op);
	DtOp *right = dt_lateral_right(op);
	OpExpr *start = dt_lateral_start(op);
	List *keys = joined_values(op, right, left);

	dt_access_ordered(dt_lateral_lookup(op, true),
					  start == NULL &&
						  dt_access_equal(right, joined_values(op, left, right), NULL) ==
							  DT_ACCESS_INDEXED,
					  advice);
	if (start != NULL && dt_access_reads_only(lsecond(start->args), left))
		dt_access_bounded(left, keys, list_make1(lsecond(start->args)), advice);
	else
		dt_access_equal(left, keys, advice);
}

/* The join with only those of its conditions that read the input. */
static DtOp
around(const DtOp *join, const DtOp *input)
{
	DtOp part = *join;

	part.quals = part.hints = NIL;
	foreach_ptr(Node, qual, join->quals)
		if (dt_reads(qual, input))
			part.quals = lappend(part.quals, qual);
	foreach_ptr(Node, hint, join->hints)
		if (dt_reads(hint, input))
			part.hints = lappend(part.hints, hint);
	return part;
}

static void
note_steps_from(DtOp *join, DtOp *from, DtWantedIndexes *advice)
{
	DtOp part = around(join, from);
	Bitmapset *joined = dt_expr_ops((Node *) list_make2(part.quals, part.hints));

	foreach_ptr(DtOp, to, join->inputs)
		if (to != from && bms_is_member(to->id, joined))
			note_step(&part, from, to, advice);
}

static void
note_join(DtOp *join, void *advice)
{
	if (join->kind == DT_OP_LATERAL)
		note_lateral(join, advice);
	if (join->kind != DT_OP_SELECT && join->kind != DT_OP_OUTER)
		return;
	note_clock(join, advice);
	foreach_ptr(DtOp, from, join->inputs)
	{
		/* A preserved row that gains or loses a match looks for its others. */
		bool is_preserved = join->kind == DT_OP_OUTER &&
							(join->full || from == linitial(join->inputs));

		if (dt_op_can_change(from) || dt_expr_ops(from->call) != NULL || is_preserved)
			note_steps_from(join, from, advice);
	}
}

/* For each order in which the stage reads a key's first rows: a DtOrderedLookup, or NULL. */
static List *
ordered_lookups(DtStage *stage, List *keys)
{
	List *orders = stage->kind->probes != NULL ? stage->kind->probes(stage) : NIL;
	List *lookups = NIL;

	foreach_node(List, order, orders)
		lookups = lappend(lookups, dt_ordered_lookup(stage->input, keys, order));
	foreach_ptr(DtStageColumn, column, stage->kind->aggregates ? stage->stored : NIL)
	{
		if (column->rule == DT_RULE_RESCAN)
			return NIL;
		if (column->rule == DT_RULE_EXTREME && column->counts == NULL)
			lookups = lappend(lookups, dt_extreme_lookup(stage, column));
	}
	return lookups;
}

static void
note_stage(DtStage *stage, DtWantedIndexes *advice)
{
	DtWantedIndexes of_stages = {.stages = advice->stages};
	List *keys = dt_stage_key_values(stage);
	List *lookups;
	bool is_probed;

	lookups = ordered_lookups(stage, keys);
	is_probed = lookups != NIL;
	foreach_ptr(DtOrderedLookup, lookup, lookups)
	{
		if (lookup != NULL)
			dt_access_ordered(lookup,
							  dt_access_equal(stage->input, keys, NULL) == DT_ACCESS_INDEXED ||
								  dt_access_bucket(stage->input, keys, NULL) == DT_ACCESS_INDEXED,
							  advice);
		is_probed &= lookup != NULL || dt_sorted_below(stage) != NULL;
	}
	if (stage->rescan != DT_RESCAN_INPUT || (is_probed && !stage->kind->aggregates))
		return;

	/* A source needs no second index, but the rows that stages add to a group do. */
	if (is_probed || dt_access_bucket(stage->input, keys, advice) != DT_ACCESS_IMPOSSIBLE)
		advice = &of_stages;
	dt_access_equal(stage->input, keys, advice);
}

static DtWantedIndexes
find_lookups(DtTree *tree, Oid source)
{
	int nstages = tree->stages != NIL ? ((DtStage *) llast(tree->stages))->number : 0;
	DtWantedIndexes advice = {.source = source,
							  .stages = palloc0(nstages * sizeof(DtStageLookups))};
	ListCell *cell;

	dt_tree_walk(tree, note_join, &advice);
	foreach(cell, tree->stages)
		note_stage(lfirst(cell), &advice);
	return advice;
}

List *
dt_compile_lookups(DtTree *tree, bool ordered)
{
	return dt_compile_lookups_on(tree, InvalidOid, ordered);
}

List *
dt_compile_lookups_on(DtTree *tree, Oid source, bool ordered)
{
	DtWantedIndexes advice = find_lookups(tree->advised != NULL ? tree->advised : tree, source);
	List *statements = ordered ? advice.ordered : advice.statements;
	ListCell *cell;

	foreach(cell, statements)
		lfirst(cell) = strVal(lfirst(cell));
	return statements;
}

DtStageLookups *
dt_lookups_of_stages(DtTree *tree)
{
	return find_lookups(tree, InvalidOid).stages;
}

bool
dt_lookups_need_answers(DtTree *tree)
{
	return find_lookups(tree, InvalidOid).needs_answers;
}
