/*
 * kept_input.c
 *		Compute the touched keys of a window stage from its own rows.
 *
 * The stage has a row for each of its input's, so those and the changes add up to
 * the present input.  No source is read, no join is repeated and no index is needed.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "compiler/queries/stage_query.h"
#include "refresh/delta/kept_input.h"
#include "refresh/rows/check.h"
#include "refresh/rows/execute.h"

struct DtKeptInput
{
	DtStage *stage;
	TupleDesc desc; /* of the input's changes */
	DtNetter *netter;
	Datum *values;
	bool *nulls;
};

DtKeptInput *
dt_kept_input_create(DtStage *stage)
{
	DtKeptInput *kept;

	if (stage->kept_input == NIL)
		return NULL;
	kept = palloc(sizeof(DtKeptInput));
	kept->stage = stage;
	kept->desc = dt_builder_changes_desc(dt_op_change_columns(stage->input));
	kept->netter = dt_netter_create(kept->desc, NULL);
	kept->values = palloc(kept->desc->natts * sizeof(Datum));
	kept->nulls = palloc(kept->desc->natts);
	return kept;
}

void
dt_kept_input_add_row(DtKeptInput *kept, Datum *values, bool *nulls)
{
	ListCell *cell;

	foreach(cell, kept->stage->kept_input)
	{
		int index = lfirst_int(cell) - 1;

		kept->values[foreach_current_index(cell)] = values[index];
		kept->nulls[foreach_current_index(cell)] = nulls[index];
	}
	dt_netter_add(kept->netter, kept->values, kept->nulls, 1);
}

void
dt_kept_input_add_change(DtKeptInput *kept, DtChange *change)
{
	dt_netter_add(kept->netter, change->values, change->nulls, change->weight);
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

void
dt_kept_input_run(DtKeptInput *kept, DtSink sink)
{
	DtRows *rows = dt_rows_create(kept->desc);
	QueryEnvironment *env = create_queryEnv();

	dt_netter_drain(kept->netter, store_copies, rows);
	if (rows->count > 0)
		dt_execute_delta(dt_stage_query_over(kept->stage, dt_rows_name(env, "input", rows)),
						 env,
						 sink);
	dt_rows_end(rows);
}
