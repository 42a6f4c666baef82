/*
 * once.c
 *		Keep the values that are computed once, for as long as a row's inputs stay.
 *
 * The stage's rows are found by a hash of the images of their inputs.  The
 * changes are netted, so a row whose inputs are the same as before is not seen.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/attempt.h"
#include "base/catalog.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "compat.h"
#include "compiler/queries/stage_query.h"
#include "compiler/tree/expr.h"
#include "refresh/apply/target.h"
#include "refresh/rows/execute.h"
#include "refresh/rows/rows.h"
#include "refresh/stages/methods.h"
#include "refresh/stages/once_saved.h"

typedef struct Update
{
	DtStage *stage;
	DtStageTable *table;
	DtImageType *types; /* of a change */
	EState *estate;
	TupleTableSlot *change;
	List *values; /* an ExprState for each stored column */
} Update;

static bool
has_inputs(Update *update, TupleTableSlot *row, DtChange *change)
{
	foreach_ptr(DtStageColumn, column, update->stage->stored)
	{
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

static int64
update_rows(DtStageState *state, DtStageTable *table, DtNetter *input)
{
	DtStage *stage = state->stage;
	TupleDesc desc = dt_builder_changes_desc(dt_op_change_columns(stage->input));
	Update update = {stage, table, dt_image_types(desc), CreateExecutorState()};

	update.change = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	foreach_ptr(DtStageColumn, stage_column, stage->stored)
	{
		Node *value = (Node *) stage_column->expr;

		value = dt_op_over_changes(stage->input, value);
		update.values = lappend(update.values, ExecPrepareExpr((Expr *) value, update.estate));
	}
	dt_netter_drain(input, apply_change, &update);
	ExecDropSingleTupleTableSlot(update.change);
	FreeExecutorState(update.estate);
	return 0;
}

static Node *
as_stored(Var *input, void *stage)
{
	foreach_ptr(DtStageColumn, column, ((DtStage *) stage)->stored)
		if (column->rule != DT_RULE_ONCE && column->argument == input->varattno)
			return (Node *) dt_op_column(((DtStage *) stage)->reader, column->number);
	elog(ERROR, "input %d of values computed once is not stored", input->varattno);
}

/*
 * Brings a stage that was filled with former rows up to date, by reading all its input.
 * That leaves out frozen rows, whose values must stay for when they thaw.
 */
static void
catch_up(DtStageState *state)
{
	DtStage *stage = state->stage;
	DtNetter *input = dt_stage_input_netter(stage);
	DtBuilder *stored = dt_builder_create(NULL);
	DtStageTable *table;

	dt_builder_join(stored, stage->reader);
	foreach_ptr(DtStageColumn, column, stage->stored)
	{
		if (column->rule != DT_RULE_ONCE)
			dt_builder_output_columns(stored,
									  list_make1(dt_op_column(stage->reader, column->number)));
	}
	foreach_ptr(Node, condition, state->skipped.kept)
		dt_builder_where(stored,
						 dt_builder_expr(stored,
										 (Expr *) dt_expr_replace(condition, as_stored, stage)));
	dt_builder_output(stored, dt_expr_bigint(-1));
	dt_execute_whole(dt_run_bind(state->run, stored->query), dt_netter_changes_sink(input));
	dt_execute_whole(dt_run_bind(state->run, dt_builder_current(NULL, stage->input)),
					 dt_netter_rows_sink(input));

	table = dt_stage_table_open(state);
	update_rows(state, table, input);
	dt_rows_end(dt_stage_table_close(table));
}

/*
 * Carry the values that are computed once over to a stage that is built anew.
 *
 * The former stage is copied if it has the same columns.  Otherwise the present
 * input rows are matched with records of the former ones, by the digests of their
 * inputs.  Equal rows each have a value of their own, so a match uses up both sides.
 */

typedef struct Refill
{
	const DtRun *run;
	Oid relid;
	DtStage *stage;
	DtOnceLayout *layout;
	Relation rel;
	DtOp *frozen; /* the input that the stage does without, or NULL */
	MemoryContext row_context;

	DtSorter *values;  /* inputs' digest, values */
	DtSorter *pairs;   /* row's digest, inputs' digest: records without values */
	DtSorter *stored;  /* row's digest, values: the dynamic table's rows */
	DtSorter *present; /* inputs' digest, and a row of the stage without its values */

	DtOnceLayout table_layout;
	TupleDesc table_desc;
} Refill;

/* Takes the columns that follow the digests, in a context that lasts only for the call. */
typedef void (*MatchFunction)(Refill *refill, char *left, Datum *right, bool *right_nulls);

/* For rows of a digest and one text. */
static DtSorter *
begin_text_sort(void)
{
	TupleDesc desc = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(desc, 1, NULL, TEXTOID, -1, 0);
	return dt_sorter_begin(1, TEXTOID, desc);
}

static void
sort_row(DtSorter *sorted, const char *digest, const Datum *values, const bool *nulls)
{
	TupleTableSlot *slot = sorted->input;
	int count = slot->tts_tupleDescriptor->natts - 1;

	slot->tts_values[0] = CStringGetTextDatum(digest);
	memcpy(slot->tts_values + 1, values, count * sizeof(Datum));
	memcpy(slot->tts_isnull + 1, nulls, count);
	dt_sorter_put(sorted);
}

static void
sort_text(DtSorter *sorted, const char *digest, const char *text)
{
	sort_row(sorted, digest, (Datum[]){CStringGetTextDatum(text)}, (bool[]){false});
}

/* Pairs off the rows that have the same digest, and ends both sorts.  The left has one text. */
static void
merge(Refill *refill, DtSorter *left, DtSorter *right, MatchFunction match)
{
	Datum *ours = left->output->tts_values;
	Datum *theirs = right->output->tts_values;
	bool more;

	more = dt_sorter_next(left) && dt_sorter_next(right);
	while (more)
	{
		MemoryContext caller = MemoryContextSwitchTo(refill->row_context);
		int order = strcmp(TextDatumGetCString(ours[0]), TextDatumGetCString(theirs[0]));

		if (order == 0)
			match(refill, TextDatumGetCString(ours[1]), theirs + 1, right->output->tts_isnull + 1);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(refill->row_context);
		more = (order > 0 || dt_sorter_next(left)) && (order < 0 || dt_sorter_next(right));
	}
	dt_sorter_end(left);
	dt_sorter_end(right);
}

/* Finding the values of each input */

static void
take_record(DtOnceRecord *record, void *arg)
{
	Refill *refill = arg;

	if (record->values != NULL)
		sort_text(refill->values, record->inputs, record->values);
	else
		sort_text(refill->pairs, record->row, record->inputs);
}

static void
take_stored_row(DtChange *row, void *arg)
{
	Refill *refill = arg;
	DtOnceRecord record =
		dt_once_record_make(&refill->table_layout, refill->table_desc, row->values, row->nulls);

	sort_text(refill->stored, record.row, record.values);
}

static void
complete_pair(Refill *refill, char *inputs, Datum *values, bool *nulls)
{
	sort_row(refill->values, inputs, values, nulls);
}

static void
read_saved_records(Refill *refill)
{
	DtTarget *target = dt_target_open(refill->relid);
	DtOnceLayout *layout = &refill->table_layout;
	DtSavedUser user;

	refill->table_desc = CreateTemplateTupleDesc(target->ncolumns);
	for (int column = 1; column <= target->ncolumns; column++)
	{
		TupleDescCopyEntry(refill->table_desc, column, target->changes_desc, column);
		layout->outputs = lappend_int(layout->outputs, column);
		if (list_member_int(refill->layout->values,
							list_nth_int(refill->layout->outputs, column - 1)))
			layout->values = lappend_int(layout->values, column);
	}
	dt_target_close(target);

	refill->pairs = begin_text_sort();
	refill->stored = begin_text_sort();
	dt_once_saved_read(refill->relid, take_record, refill);
	dt_settings_enter_canonical(&user);
	dt_target_scan(refill->relid, take_stored_row, refill);
	dt_settings_leave(&user);
	merge(refill, refill->pairs, refill->stored, complete_pair);
}

/* Giving them to the present rows */

/* Outputs the hash, and then "columns", which pair with the stage's stored ones. */
static Query *
output_stage_row(DtBuilder *builder, DtStage *stage, List *columns)
{
	List *inputs = NIL;
	ListCell *stored;
	ListCell *column;

	/* The former hash may be another cluster's. */
	forboth(stored, stage->stored, column, columns)
		if (((DtStageColumn *) lfirst(stored))->rule != DT_RULE_ONCE)
			inputs = lappend(inputs, copyObject(lfirst(column)));
	dt_builder_output(builder, dt_stage_inputs_hash(inputs));
	foreach(column, columns)
		dt_builder_output(builder, lfirst(column));
	return builder->query;
}

static Query *
rows_without_values(DtStage *stage, DtOp *input)
{
	DtBuilder *builder = dt_builder_create(NULL);
	List *columns = NIL;

	dt_builder_join(builder, input);
	foreach_ptr(DtStageColumn, column, stage->stored)
		columns = lappend(columns,
						  column->rule == DT_RULE_ONCE ? dt_expr_null_like(column->expr) :
														 dt_builder_expr(builder, column->expr));
	return output_stage_row(builder, stage, columns);
}

typedef struct Reading
{
	Refill *refill;
	DtOp *input;
	DtRows *rows;
} Reading;

static void
read_input(void *arg)
{
	Reading *reading = arg;
	Query *query = rows_without_values(reading->refill->stage, reading->input);

	dt_execute_whole(dt_run_bind(reading->refill->run, query), dt_rows_sink(reading->rows));
}

/* No refresh has looked at these since they froze, so the query may well fail on them. */
static void
read_frozen_input(Refill *refill, DtRows *rows)
{
	Reading reading = {refill, refill->frozen, dt_rows_create(rows->desc)};

	if (dt_attempt_unless_transient(read_input, &reading) == NULL)
		dt_rows_read(reading.rows, dt_rows_sink(rows));
	dt_rows_end(reading.rows);
}

static void
take_present_row(Datum *values, bool *nulls, void *arg)
{
	Refill *refill = arg;
	MemoryContext caller = MemoryContextSwitchTo(refill->row_context);

	sort_row(refill->present,
			 dt_once_record_make(refill->layout, RelationGetDescr(refill->rel), values, nulls)
				 .inputs,
			 values,
			 nulls);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(refill->row_context);
}

static void
insert_matched(Refill *refill, char *printed, Datum *values, bool *nulls)
{
	TupleDesc desc = RelationGetDescr(refill->rel);

	dt_once_record_read_values(printed, refill->layout, desc, values, nulls);
	simple_heap_insert(refill->rel, heap_form_tuple(desc, values, nulls));
}

/* With the records of the stage "former" if its layout is given, or else with the saved ones. */
static void
refill_from_records(Refill *refill, Oid former, const DtOnceLayout *former_layout)
{
	DtRows *rows = dt_rows_create(dt_stage_desc(refill->stage));
	DtSavedUser user;

	refill->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "matched row", ALLOCSET_DEFAULT_SIZES);
	refill->values = begin_text_sort();
	if (former_layout != NULL)
		dt_once_record_stage(former, former_layout, take_record, refill);
	else
		read_saved_records(refill);

	/* The query needs the table's settings, and printing needs others. */
	read_input(&(Reading){refill, refill->stage->input, rows});
	if (refill->frozen != NULL)
		read_frozen_input(refill, rows);
	dt_settings_enter_canonical(&user);
	refill->present = dt_sorter_begin(1, TEXTOID, rows->desc);
	dt_rows_read(rows, (DtSink){take_present_row, refill});
	dt_rows_end(rows);
	merge(refill, refill->values, refill->present, insert_matched);
	dt_settings_leave(&user);

	MemoryContextDelete(refill->row_context);
	CommandCounterIncrement();
}

/* Copying rows as they are */

static void
copy_rows(Refill *refill, Oid origin, List *columns)
{
	DtBuilder *builder = dt_builder_create(NULL);

	dt_builder_add_table(builder, origin, AccessShareLock, NULL);
	dt_execute_fill(output_stage_row(builder, refill->stage, columns), refill->rel);
}

static void
copy_table(Refill *refill)
{
	DtTarget *target = dt_target_open(refill->relid);
	List *columns = list_copy(refill->stage->stored);
	ListCell *attnum;
	ListCell *column;

	forboth(attnum, refill->layout->outputs, column, target->columns)
		lfirst(list_nth_cell(columns, lfirst_int(attnum) - DT_STAGE_HASH - 1)) = lfirst(column);
	dt_target_close(target);
	copy_rows(refill, refill->relid, columns);
}

/* Vars for the columns of the former stage, if they are those of the new one; else NIL. */
static List *
same_columns(Refill *refill, Oid former, const DtOnceLayout *layout)
{
	TupleDesc desc = RelationGetDescr(refill->rel);
	List *columns = NIL;

	if (!equal(layout->outputs, refill->layout->outputs) ||
		!equal(layout->inputs, refill->layout->inputs) ||
		!equal(layout->values, refill->layout->values))
		return NIL;
	for (int attnum = DT_STAGE_HASH + 1; attnum <= desc->natts; attnum++)
	{
		Var *column = makeVar(1, attnum, InvalidOid, -1, InvalidOid, 0);

		get_atttypetypmodcoll(former,
							  attnum,
							  &column->vartype,
							  &column->vartypmod,
							  &column->varcollid);
		if (column->vartype != TupleDescAttr(desc, attnum - 1)->atttypid)
			return NIL;
		columns = lappend(columns, column);
	}
	return columns;
}

static DtOnceLayout *
find_former_layout(Oid relid, Oid former, DtTree *tree)
{
	if (!OidIsValid(former))
		return NULL;
	LockRelationOid(former, AccessShareLock);
	if (get_rel_namespace(former) != dt_catalog_namespace())
		return NULL;
	return dt_once_layout_load(relid, former, tree);
}

/* Restored, cloned and upgraded tables have no fingerprint. */
static bool
has_rows_of_plan(Oid relid, const DtPlan *plan)
{
	DtState *state = dt_state_load(relid);

	return state->initialized &&
		   (state->fingerprint == 0 || state->fingerprint == plan->fingerprint);
}

static bool
refill_stage(DtStageState *state, Relation rel, Oid former)
{
	const DtRun *run = state->run;
	const DtPlan *plan = run->plan;
	Oid relid = run->state->relid;
	Refill refill =
		{run, relid, plan->tree->once, dt_once_layout(plan->tree), rel, state->skipped.input};
	DtOnceLayout *layout = find_former_layout(relid, former, plan->tree);
	DtOnceSaved saved = dt_once_saved_load(relid);
	List *columns;

	if (saved.discarded ||
		!dt_once_layout_accepts(refill.layout, layout != NULL ? layout->digest : saved.digest))
		return false;

	dt_catalog_advance_command();
	if (layout != NULL && (columns = same_columns(&refill, former, layout)) != NIL)
		copy_rows(&refill, former, columns);
	else if (layout != NULL || saved.has_records)
		refill_from_records(&refill, former, layout);
	else if (!dt_once_layout_hides_inputs(refill.layout) && has_rows_of_plan(relid, plan))
		copy_table(&refill);
	else
		return false;
	return true;
}

static void
finish_fill(DtStageState *state, bool refilled)
{
	if (refilled)
		catch_up(state);
	dt_once_layout_store(state->run->plan->tree, state->storage);
}

const DtStageMethods dt_once_methods = {
	.kind = &dt_once_stage,
	.update = update_rows,
	.touched_row_cost = DT_COST_TOUCHED_GROUP,
	.rescanned_row_cost = DT_COST_RESCANNED_ROW,
	.refill = refill_stage,
	.finish_fill = finish_fill,
};
