/*
 * once.c
 *		Keep the values that are computed once, for as long as a row's inputs stay.
 *
 * The stage's rows are found by a hash of the images of their inputs.  The
 * changes are netted, so a row whose inputs are the same as before is not seen.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "compiler/queries/stage_query.h"
#include "compiler/tree/expr.h"
#include "refresh/delta/once.h"
#include "refresh/rows/check.h"
#include "refresh/rows/execute.h"

typedef struct Update
{
	DtStage *stage;
	DtStageTable *table;
	DtImageType *types; /* of a change */
	EState *estate;
	TupleTableSlot *change;
	List *values; /* an ExprState for each stored column */
} Update;

static Node *
column_of_change(Var *var, void *stage)
{
	return (Node *) dt_expr_var_like(1,
									 dt_stage_input_index((DtStage *) stage, var->varattno) + 1,
									 (Expr *) var);
}

static bool
has_inputs(Update *update, TupleTableSlot *row, DtChange *change)
{
	ListCell *cell;

	foreach(cell, update->stage->stored)
	{
		DtStageColumn *column = lfirst(cell);
		int i = dt_stage_input_index(update->stage, column->argument);

		if (column->rule != DT_RULE_ONCE && !dt_image_equal(update->types[i],
															row->tts_values[column->attnum - 1],
															row->tts_isnull[column->attnum - 1],
															change->values[i],
															change->nulls[i]))
			return false;
	}
	return true;
}

static void
delete_rows(Update *update, DtChange *change)
{
	TupleTableSlot *row = dt_stage_table_first(update->table, change);

	for (int64 left = -change->weight;; row = dt_stage_table_next(update->table, change))
	{
		dt_check(row != NULL, "A row with values computed once is missing.");
		if (!has_inputs(update, row, change))
			continue;
		dt_stage_table_delete(update->table, ExecCopySlotHeapTuple(row));
		if (--left == 0)
			break;
	}
}

static void
insert_row(Update *update, DtChange *change)
{
	ExprContext *context = GetPerTupleExprContext(update->estate);
	MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	TupleTableSlot *slot = ExecClearTuple(update->change);
	Datum *values = palloc(update->stage->natts * sizeof(Datum));
	bool *nulls = palloc0(update->stage->natts);
	ListCell *cell;

	memcpy(slot->tts_values, change->values, slot->tts_tupleDescriptor->natts * sizeof(Datum));
	memcpy(slot->tts_isnull, change->nulls, slot->tts_tupleDescriptor->natts);
	context->ecxt_scantuple = ExecStoreVirtualTuple(slot);

	values[DT_STAGE_HASH - 1] = UInt64GetDatum(change->key_hash);
	foreach(cell, update->values)
	{
		int i = DT_STAGE_HASH + foreach_current_index(cell);

		values[i] = ExecEvalExpr(lfirst(cell), context, &nulls[i]);
	}
	dt_stage_table_insert(update->table, values, nulls);
	MemoryContextSwitchTo(caller);
	ReScanExprContext(context);
}

static void
apply_change(DtChange *change, void *update)
{
	if (change->weight < 0)
		delete_rows(update, change);
	for (int64 i = 0; i < change->weight; i++)
	{
		CHECK_FOR_INTERRUPTS();
		insert_row(update, change);
	}
}

void
dt_once_update(DtStage *stage, DtStageTable *table, DtNetter *input)
{
	TupleDesc desc = dt_builder_changes_desc(dt_op_change_columns(stage->input));
	Update update = {stage, table, dt_image_types(desc), CreateExecutorState()};
	ListCell *cell;

	update.change = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	foreach(cell, stage->stored)
	{
		Node *value = (Node *) ((DtStageColumn *) lfirst(cell))->expr;

		value = dt_expr_replace(value, column_of_change, stage);
		update.values = lappend(update.values, ExecPrepareExpr((Expr *) value, update.estate));
	}
	dt_netter_drain(input, apply_change, &update);
	ExecDropSingleTupleTableSlot(update.change);
	FreeExecutorState(update.estate);
}

void
dt_once_catch_up(DtStageState *state)
{
	DtStage *stage = state->stage;
	DtNetter *input = dt_stage_input_netter(stage);
	DtBuilder *stored = dt_builder_create(NULL);
	DtStageTable *table;
	ListCell *cell;

	dt_builder_join(stored, stage->reader);
	foreach(cell, stage->stored)
	{
		DtStageColumn *column = lfirst(cell);

		if (column->rule != DT_RULE_ONCE)
			dt_builder_output_columns(stored,
									  list_make1(dt_op_column(stage->reader, column->number)));
	}
	dt_builder_output(stored, dt_expr_bigint(-1));
	dt_execute_whole(dt_run_bind(state->run, stored->query), dt_netter_changes_sink(input));
	dt_execute_whole(dt_run_bind(state->run, dt_builder_current(NULL, stage->input)),
					 dt_netter_rows_sink(input));

	table = dt_stage_table_open(state);
	dt_once_update(stage, table, input);
	dt_rows_end(dt_stage_table_close(table));
}
