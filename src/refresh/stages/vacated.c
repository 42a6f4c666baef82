/*
 * vacated.c
 *		Follow a partition that came or went without reading its rows, where the plan allows.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/indexing.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/attempt.h"
#include "base/hidden.h"
#include "catalog/watermark.h"
#include "compat.h"
#include "compiler/moved_rows.h"
#include "refresh/rows/execute.h"
#include "refresh/stages/vacated.h"

typedef struct Question
{
	const DtPlan *plan;
	DtInstant before;
	List *vacated; /* for all partitions so far */

	const DtMovedRows *moved;
	DtNeed need;
} Question;

static void
answer(void *arg)
{
	Question *question = arg;
	List *keys;

	if (dt_moved_rows_are_excluded(question->plan, question->moved, question->before))
		question->need = DT_NEED_LOGGED;
	else if ((keys = dt_moved_rows_vacated_keys(question->plan, question->moved)) != NIL)
	{
		question->vacated = list_concat(question->vacated, keys);
		question->need = DT_NEED_PRESENT;
	}
}

/*
 * An expression can fail for a bound, which need be no row's value.  And a condition can name a
 * type or a collation that has been dropped since, which gives an internal error.
 */
static DtNeed
find_need(const DtMovedRows *moved, void *arg)
{
	Question *question = arg;
	ErrorData *error;

	question->moved = moved;
	question->need = DT_NEED_ROWS;
	error = dt_attempt(answer, question);
	if (error != NULL && error->sqlerrcode != ERRCODE_INTERNAL_ERROR &&
		dt_attempt_is_transient(error))
		ReThrowError(error);
	return question->need;
}

const char *
dt_vacated_open_feed(DtFeed *feed, const DtPlan *plan, const DtState *state, List **vacated)
{
	Question question = {plan, {state->data_timestamp, dt_watermark_value(state)}};
	const char *lost_changes;

	dt_capture_ask_needs(feed, find_need, &question);
	lost_changes = dt_capture_open(feed, state);
	dt_capture_ask_needs(feed, NULL, NULL);
	*vacated = question.vacated;
	return lost_changes;
}

/* The stage's columns are followed by the row's tid. */
static void
delete_row(Datum *values, bool *nulls, void *table)
{
	TupleDesc desc = RelationGetDescr(dt_stage_table_relation(table));
	HeapTuple row = heap_form_tuple(desc, values, nulls);

	row->t_self = *(ItemPointer) DatumGetPointer(values[desc->natts]);
	dt_stage_table_delete(table, row);
}

static void
delete_row_silently(Datum *values, bool *nulls, void *table)
{
	Relation rel = dt_stage_table_relation(table);

	CatalogTupleDelete(rel,
					   (ItemPointer) DatumGetPointer(values[RelationGetNumberOfAttributes(rel)]));
}

void
dt_vacated_delete(DtStageState *state, DtStageTable *table)
{
	TupleDesc desc = RelationGetDescr(dt_stage_table_relation(table));

	foreach_ptr(DtVacatedKeys, keys, state->run->vacated)
	{
		DtBuilder *builder;

		if (keys->stage != state->stage->number)
			continue;
		builder = dt_builder_create(NULL);
		(void) dt_builder_add_table(builder, state->storage, AccessShareLock, NULL);
		dt_builder_where(builder, copyObject(keys->condition));
		for (int attnum = 1; attnum <= desc->natts; attnum++)
			dt_builder_output(builder, (Expr *) dt_builder_var(1, desc, (AttrNumber) attnum));
		dt_builder_output(builder,
						  (Expr *) makeVar(1,
										   SelfItemPointerAttributeNumber,
										   TIDOID,
										   -1,
										   InvalidOid,
										   0));
		dt_execute_delta(builder->query,
						 NULL,
						 (DtSink){keys->is_silent ? delete_row_silently : delete_row, table});
		dt_stage_table_show_writes(table);
	}
}

void
dt_vacated_index(const DtStageState *state)
{
	AttrNumber attnum = dt_moved_rows_stage_key(state->stage);

	/* A btree does not take values of every length. */
	if (attnum != 0 && get_typlen(get_atttype(state->storage, attnum)) > 0)
		(void) dt_hidden_index(state->storage,
							   list_make1(dt_hidden_index_column(state->storage, attnum)));
	else if (attnum != 0)
		dt_hidden_lookup_index(state->storage, attnum);
}
