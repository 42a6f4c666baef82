/*
 * delta.c
 *		Compute the changes to a query's result from the changes to its sources.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "compiler/builder.h"
#include "compiler/join_delta.h"
#include "refresh/delta.h"
#include "refresh/execute.h"
#include "refresh/netter.h"
#include "refresh/stage_update.h"

/* Netted changes, or NULL for none.  All readers of a source or a stage share them. */
typedef struct Deltas
{
	DtPlan *plan;
	DtFeed *feed;
	DtRows **of_source; /* read when first needed */
	DtRows **of_stage;
} Deltas;

typedef struct Reading
{
	DtNetter *netter;
	MemoryContext row_context;
} Reading;

static void emit_changes(Deltas *deltas, DtOp *op, DtSink sink);

static void
net_captured(Datum *values, bool *nulls, int weight, void *arg)
{
	Reading *reading = arg;
	MemoryContext caller = MemoryContextSwitchTo(reading->row_context);

	dt_netter_add(reading->netter, values, nulls, weight);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(reading->row_context);
}

static DtNetter *
netter_for(List *columns)
{
	return dt_netter_create(dt_builder_changes_desc(columns), NULL);
}

/* Netting first keeps rows that came and went from ever meeting a user's expression. */
static DtRows *
source_changes(Deltas *deltas, DtOp *scan)
{
	int i = 0;

	while (list_nth(deltas->plan->sources, i) != scan->source)
		i++;
	if (deltas->of_source[i] == NULL && scan->source->nchanges > 0)
	{
		Reading reading = {netter_for(dt_op_change_columns(scan))};

		reading.row_context =
			AllocSetContextCreate(CurrentMemoryContext, "captured row", ALLOCSET_DEFAULT_SIZES);
		dt_capture_read(deltas->feed, scan->source, net_captured, &reading);
		MemoryContextDelete(reading.row_context);
		deltas->of_source[i] = dt_netter_store(reading.netter);
	}
	return deltas->of_source[i];
}

static bool
may_have_changed(Deltas *deltas, DtOp *op)
{
	ListCell *cell;

	check_stack_depth();
	if (op->kind == DT_OP_SCAN)
		return op->source->nchanges > 0;
	if (op->kind == DT_OP_STAGE)
		return dt_rows_count(deltas->of_stage[op->stage->number - 1]) > 0;
	foreach(cell, op->inputs)
		if (may_have_changed(deltas, lfirst(cell)))
			return true;
	return false;
}

static DtRows *
changes_of(Deltas *deltas, DtOp *op)
{
	DtNetter *netter;

	if (!may_have_changed(deltas, op))
		return NULL;
	if (op->kind == DT_OP_SCAN)
		return source_changes(deltas, op);
	if (op->kind == DT_OP_STAGE)
		return deltas->of_stage[op->stage->number - 1];

	netter = netter_for(dt_op_change_columns(op));
	emit_changes(deltas, op, dt_netter_changes_sink(netter));
	return dt_netter_store(netter);
}

static void
run_step(DtJoinStep *step, DtRows *carried, DtRows *changed, DtSink sink)
{
	List *queries = dt_join_queries(step, dt_rows_count(carried), dt_rows_count(changed));
	QueryEnvironment *env = dt_rows_register(NULL, DT_CARRIED_CHANGES, carried);
	ListCell *cell;

	dt_rows_register(env, DT_INPUT_CHANGES, changed);
	foreach(cell, queries)
		dt_execute_delta(lfirst(cell), env, sink);
}

/* "changes" pairs with the inputs of the step's SELECT. */
static DtRows *
input_changes(DtJoinStep *step, List *changes, DtOp *input)
{
	ListCell *input_cell;
	ListCell *changes_cell;

	forboth(input_cell, step->select->inputs, changes_cell, changes)
		if (lfirst(input_cell) == input)
			return lfirst(changes_cell);
	return NULL;
}

static void
run_steps(List *steps, List *changes, DtSink sink)
{
	DtJoinStep *step = linitial(steps);
	DtRows *carried = input_changes(step, changes, linitial(step->joined));
	DtRows *partial = NULL;

	for (int i = 1; i < list_length(steps); step = list_nth(steps, i++))
	{
		DtNetter *netter = netter_for(step->columns);

		run_step(step,
				 carried,
				 input_changes(step, changes, step->changed),
				 dt_netter_changes_sink(netter));
		dt_rows_end(partial);
		carried = partial = dt_netter_store(netter);
	}
	run_step(step, carried, NULL, sink);
	dt_rows_end(partial);
}

static void
emit_select(Deltas *deltas, DtOp *select, DtSink sink)
{
	Bitmapset *changed = NULL;
	List *changes = NIL;
	ListCell *input_cell;
	ListCell *changes_cell;

	foreach(input_cell, select->inputs)
	{
		DtOp *input = lfirst(input_cell);

		changes = lappend(changes, changes_of(deltas, input));
		if (dt_rows_count(llast(changes)) > 0)
			changed = bms_add_member(changed, input->id);
	}
	if (changed != NULL)
		run_steps(dt_join_steps(select, changed), changes, sink);

	forboth(input_cell, select->inputs, changes_cell, changes)
	{
		DtOpKind kind = ((DtOp *) lfirst(input_cell))->kind;

		if (kind == DT_OP_SELECT || kind == DT_OP_UNION)
			dt_rows_end(lfirst(changes_cell));
	}
}

static void
emit_changes(Deltas *deltas, DtOp *op, DtSink sink)
{
	ListCell *cell;

	if (op->kind == DT_OP_SELECT)
		emit_select(deltas, op, sink);
	else
		foreach(cell, op->inputs)
			emit_select(deltas, lfirst(cell), sink);
}

int64
dt_delta_run(DtPlan *plan, DtFeed *feed, DtSink sink)
{
	List *stages = plan->tree->stages;
	Deltas deltas = {plan, feed};
	int64 nrescanned = 0;
	ListCell *cell;

	deltas.of_source = palloc0(list_length(plan->sources) * sizeof(DtRows *));
	deltas.of_stage = palloc0(list_length(stages) * sizeof(DtRows *));

	foreach(cell, stages)
	{
		DtStage *stage = lfirst(cell);
		DtStageUpdate *update;

		if (!may_have_changed(&deltas, stage->input))
			continue;
		update = dt_stage_update_begin(stage);
		emit_changes(&deltas, stage->input, dt_stage_update_sink(update));
		deltas.of_stage[stage->number - 1] = dt_stage_update_finish(update, &nrescanned);
	}
	emit_changes(&deltas, plan->tree->root, sink);

	for (int i = 0; i < list_length(plan->sources); i++)
		dt_rows_end(deltas.of_source[i]);
	for (int i = 0; i < list_length(stages); i++)
		dt_rows_end(deltas.of_stage[i]);
	return nrescanned;
}
