/*
 * window.c
 *		Compute the touched keys of a window stage from its own rows.
 *
 * A stage that keeps its input has a row for each of its input's, so those and the
 * changes add up to the present input.  No source is read, no join is repeated and no
 * index is needed.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "compiler/queries/stage_query.h"
#include "refresh/rows/execute.h"
#include "refresh/rows/rows.h"
#include "refresh/stages/methods.h"
#include "refresh/stages/recompute.h"

typedef struct KeptInput
{
	DtWindowStage *window;
	TupleDesc desc;	  /* of the input's changes */
	DtNetter *netter; /* the input of the batch's keys */
	Datum *values;
	bool *nulls;
} KeptInput;

static void
begin_batch(void *arg)
{
	KeptInput *kept = arg;

	kept->netter = dt_netter_create(kept->desc, NULL);
}

static void
add_stored(Datum *values, bool *nulls, void *arg)
{
	KeptInput *kept = arg;
	ListCell *cell;

	foreach(cell, kept->window->kept_input)
	{
		int index = lfirst_int(cell) - 1;

		kept->values[foreach_current_index(cell)] = values[index];
		kept->nulls[foreach_current_index(cell)] = nulls[index];
	}
	dt_netter_add(kept->netter, kept->values, kept->nulls, 1);
}

static void
add_change(DtChange *change, void *kept)
{
	dt_netter_add(((KeptInput *) kept)->netter, change->values, change->nulls, change->weight);
}

static void
store_copies(DtChange *change, void *rows)
{
	dt_check(change->weight > 0, "A partition lost a row that it did not have.");
	for (int64 i = 0; i < change->weight; i++)
	{
		CHECK_FOR_INTERRUPTS();
		dt_rows_add(rows, change->values, change->nulls);
	}
}

static void
compute_batch(DtSink sink, void *arg)
{
	KeptInput *kept = arg;
	DtRows *rows = dt_rows_create(kept->desc);
	QueryEnvironment *env = create_queryEnv();

	dt_netter_drain(kept->netter, store_copies, rows);
	if (rows->count > 0)
		dt_execute_delta(dt_stage_query_over(&kept->window->stage,
											 dt_rows_name(env, "input", rows)),
						 env,
						 sink);
	dt_rows_end(rows);
}

static int64
update(DtStageState *state, DtStageTable *table, DtNetter *input)
{
	KeptInput kept = {(DtWindowStage *) state->stage};
	DtRecomputeHooks hooks = {&kept,
							  .begin_batch = begin_batch,
							  .add_stored = add_stored,
							  .add_change = add_change,
							  .compute_batch = compute_batch};

	if (kept.window->kept_input == NIL)
		return dt_recompute_keys(state, table, input, NULL);
	kept.desc = dt_builder_changes_desc(dt_op_change_columns(state->stage->input));
	kept.values = palloc(kept.desc->natts * sizeof(Datum));
	kept.nulls = palloc(kept.desc->natts);
	return dt_recompute_keys(state, table, input, &hooks);
}

const DtStageMethods dt_window_methods = {
	.kind = &dt_window_stage,
	.update = update,
	.touched_row_cost = DT_COST_PARTITION_ROW,
	.rescanned_row_cost = DT_COST_PARTITION_ROW,
};
