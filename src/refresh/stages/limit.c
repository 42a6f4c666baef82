/*
 * limit.c
 *		Keep a limit stage: follow the top rows of each key through its changes.
 *
 * Every row that is not stored sorts at or after the last that is.  So a change after that
 * one does not matter, and if the others leave enough rows, the new top rows are among those.
 *
 * Changes can push out no more rows than they bring.  So where a key has many rows, only that
 * many at its end, the tail, are chosen among.  The changes before it are simply written.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "compat.h"
#include "compiler/queries/stage_query.h"
#include "refresh/rows/execute.h"
#include "refresh/stages/cursor.h"
#include "refresh/stages/methods.h"
#include "refresh/stages/recompute.h"

/* What all keys share. */
typedef struct Rules
{
	DtStageState *state;
	DtLimitStage *limit;
	DtStageTable *table;
	DtCursor *cursor;
	DtRowOrder *order;
	int norder;
	bool has_tail; /* the index is ordered, and places count rows */
	TupleDesc desc;
	TupleDesc changes_desc;
	DtImageType *types;
	TupleTableSlot *row;
} Rules;

typedef struct Candidate
{
	TupleTableSlot *row;
	int64 copies;
	int arrival; /* among ties the earlier wins, so stored rows stay */
	Rules *rules;
} Candidate;

/* The top rows of one key. */
typedef struct TopRows
{
	Rules *rules;
	MemoryContext context;
	TupleTableSlot *last; /* or a change, if no row is stored */
	bool full;			  /* other rows may follow the last */

	/* The changes that matter. */
	DtNetter *changes;
	int64 nchanged; /* rows */

	TupleTableSlot *boundary; /* the tail starts with its ties; NULL if it has all rows */
	DtNetter *head;			  /* the changes before that */
	int64 nhead;			  /* the rows before that, with those changes */
	DtNetter *tail;

	List *candidates;
	int ncandidates; /* that there have been */
	bool overflowed;
} TopRows;

static int
compare_rows(Rules *rules, TupleTableSlot *a, TupleTableSlot *b)
{
	return dt_row_order_compare(rules->order, rules->norder, a, b);
}

static int64
place_of(Rules *rules, TupleTableSlot *row)
{
	return DatumGetInt64(row->tts_values[rules->limit->place - 1]);
}

/* The rules' own slot, with the values of a row and another place. */
static TupleTableSlot *
with_place(Rules *rules, Datum *values, bool *nulls, int64 place)
{
	TupleTableSlot *row = ExecClearTuple(rules->row);
	int natts = rules->limit->stage.natts;

	memmove(row->tts_values, values, natts * sizeof(Datum));
	memmove(row->tts_isnull, nulls, natts);
	if (rules->limit->place != 0)
	{
		row->tts_values[rules->limit->place - 1] = Int64GetDatum(place);
		row->tts_isnull[rules->limit->place - 1] = false;
	}
	return ExecStoreVirtualTuple(row);
}

static void
add_row(Rules *rules, DtNetter *netter, TupleTableSlot *row, int64 place, int64 weight)
{
	row = with_place(rules, row->tts_values, row->tts_isnull, place);
	dt_netter_add(netter, row->tts_values, row->tts_isnull, weight);
}

static TupleTableSlot *
copy_row(TopRows *top, TupleTableSlot *row)
{
	MemoryContext caller = MemoryContextSwitchTo(top->context);

	row = dt_row_copy(MakeSingleTupleTableSlot(top->rules->desc, &TTSOpsVirtual), row);
	MemoryContextSwitchTo(caller);
	return row;
}

static void *
open_key(DtChange *change, void *arg)
{
	Rules *rules = arg;
	TopRows *top = palloc(sizeof(TopRows));
	TupleTableSlot *row;
	int64 count = 0;

	*top = (TopRows){rules, CurrentMemoryContext};
	dt_stage_table_spread(rules->table, change, rules->row);
	top->last = copy_row(top, rules->row);
	dt_cursor_seek(rules->cursor, top->last, 0, BackwardScanDirection, true);
	while ((count == 0 || dt_cursor_norder(rules->cursor) == 0) &&
		   (row = dt_cursor_next(rules->cursor)) != NULL)
	{
		if (count++ == 0 || compare_rows(rules, row, top->last) > 0)
			dt_row_copy(top->last, row);
	}
	if (count > 0 && (rules->has_tail || rules->limit->is_dense))
		count = place_of(rules, top->last);
	top->full = count >= rules->limit->count;
	return top;
}

static DtNetter *
create_netter(TopRows *top)
{
	MemoryContext caller = MemoryContextSwitchTo(top->context);
	DtNetter *netter = dt_netter_create(top->rules->changes_desc, NULL);

	MemoryContextSwitchTo(caller);
	return netter;
}

static bool
affects_key(void *key, DtChange *change)
{
	TopRows *top = key;
	Rules *rules = top->rules;

	dt_stage_table_spread(rules->table, change, rules->row);
	if (top->full && compare_rows(rules, rules->row, top->last) > 0)
		return false;

	/* The rows that an offset skips are not stored, and could move up. */
	if (rules->limit->offset > 0)
		return true;
	if (top->changes == NULL)
		top->changes = create_netter(top);
	add_row(rules, top->changes, rules->row, 0, change->weight);
	dt_change_count(change, &top->nchanged);
	return true;
}

/*
 * The tail has a row that no change can remove, since its last must tell how many there are.
 * It starts before all rows that tie with the last on the first column, where a refill starts.
 */
static void
find_tail(TopRows *top)
{
	Rules *rules = top->rules;
	TupleTableSlot *boundary = copy_row(top, top->last);
	TupleTableSlot *row;
	int64 nbefore = 0; /* rows before the last and its ties */

	dt_cursor_seek(rules->cursor, top->last, 0, BackwardScanDirection, true);
	while ((row = dt_cursor_next(rules->cursor)) != NULL)
	{
		if (nbefore > top->nchanged && compare_rows(rules, row, boundary) != 0 &&
			dt_row_order_compare(rules->order, 1, boundary, top->last) != 0)
		{
			top->boundary = boundary;
			top->head = create_netter(top);
			top->nhead -= nbefore;
			return;
		}

		/* Only the places of those are kept up to date. */
		if (compare_rows(rules, row, top->last) == 0)
			top->nhead = place_of(rules, row) - 1;
		else
			nbefore++;
		dt_row_copy(boundary, row);
	}
	top->nhead = 0;
}

static void
seek_tail(TopRows *top)
{
	Rules *rules = top->rules;

	dt_cursor_seek(rules->cursor,
				   top->boundary != NULL ? top->boundary : top->last,
				   top->boundary != NULL ? rules->norder : 0,
				   ForwardScanDirection,
				   true);
}

static void
divide_change(DtChange *change, void *arg)
{
	TopRows *top = arg;
	TupleTableSlot *row = with_place(top->rules, change->values, change->nulls, 0);
	bool is_head = top->boundary != NULL && compare_rows(top->rules, row, top->boundary) < 0;

	dt_netter_add(is_head ? top->head : top->tail, change->values, change->nulls, change->weight);
	top->nhead += is_head ? change->weight : 0;
}

static void
add_candidate(TopRows *top, Datum *values, bool *nulls, int64 copies)
{
	MemoryContext caller = MemoryContextSwitchTo(top->context);

	top->overflowed |= MemoryContextMemAllocated(top->context, false) > (Size) work_mem * 1024;
	if (!top->overflowed)
	{
		Candidate *candidate = palloc(sizeof(Candidate));

		*candidate = (Candidate){copy_row(top, with_place(top->rules, values, nulls, 0)),
								 copies,
								 top->ncandidates++,
								 top->rules};
		top->candidates = lappend(top->candidates, candidate);
	}
	MemoryContextSwitchTo(caller);
}

static void
note_candidate(DtChange *change, void *arg)
{
	TopRows *top = arg;

	/* A row that tied with the last need not have been stored. */
	dt_check(change->weight > 0 || top->full, "A limit lost a row that it did not have.");
	if (change->weight > 0)
		add_candidate(top, change->values, change->nulls, change->weight);
}

static int
compare_candidates(const ListCell *a, const ListCell *b)
{
	Candidate *first = lfirst(a);
	Candidate *second = lfirst(b);
	int comparison;

	CHECK_FOR_INTERRUPTS();
	comparison = compare_rows(first->rules, first->row, second->row);
	return comparison != 0 ? comparison : first->arrival - second->arrival;
}

/*
 * Goes through the candidates that are within the limit, and adds them to "difference" unless
 * that is NULL.  Returns the place of the last.
 */
static int64
choose(TopRows *top, DtNetter *difference)
{
	Rules *rules = top->rules;
	DtLimitStage *limit = rules->limit;
	TupleTableSlot *previous = NULL;
	int64 place = top->nhead;

	foreach_ptr(Candidate, candidate, top->candidates)
	{
		bool ties = limit->with_ties && previous != NULL &&
					compare_rows(rules, candidate->row, previous) == 0;

		for (int64 i = 0; i < candidate->copies; i++, ties = limit->with_ties)
		{
			CHECK_FOR_INTERRUPTS();
			if (place >= limit->count && !ties)
				return place;
			if (place < limit->count && !(ties && limit->is_dense))
				place++;
			if (difference != NULL)
				add_row(rules, difference, candidate->row, place, 1);
		}
		previous = candidate->row;
	}
	return place;
}

static void
add_probed(Datum *values, bool *nulls, void *top)
{
	add_candidate(top, values, nulls, 1);
}

/* Replaces the candidates that tie with the last row on the first column, from the input. */
static void
refill(TopRows *top)
{
	Rules *rules = top->rules;
	DtStage *stage = &rules->limit->stage;
	int first = (int) linitial_node(SortGroupClause, stage->sorted_by)->tleSortGroupRef - 1;
	Form_pg_attribute column = TupleDescAttr(rules->desc, first);
	QueryEnvironment *env = create_queryEnv();
	DtRows *key = dt_rows_create(dt_stage_keys_desc(stage));
	DtTouched touched = {0};
	Query *query = NULL;

	while (top->candidates != NIL &&
		   dt_row_order_compare(rules->order,
								1,
								((Candidate *) llast(top->candidates))->row,
								top->last) == 0)
		top->candidates = list_delete_last(top->candidates);

	dt_rows_add(key, top->last->tts_values, top->last->tts_isnull);
	touched.keys = dt_rows_name(env, "touched", key);
	touched.null_keys = dt_rescan_null_keys(stage, top->last->tts_isnull);
	if (!top->last->tts_isnull[first])
		query = dt_limit_query_from(stage,
									&touched,
									dt_rows_constant(column, top->last->tts_values[first], false),
									rules->limit->count - choose(top, NULL));
	if (query != NULL)
		dt_execute_probe(dt_run_bind(rules->state->run, query), env, (DtSink){add_probed, top});
	dt_rows_end(key);
}

typedef struct HeadWriter
{
	Rules *rules;
	DtNetter *difference;
} HeadWriter;

static void
write_head(DtChange *change, void *arg)
{
	Rules *rules = ((HeadWriter *) arg)->rules;
	DtNetter *difference = ((HeadWriter *) arg)->difference;

	if (change->weight > 0)
	{
		dt_netter_add(difference, change->values, change->nulls, change->weight);
		return;
	}
	dt_cursor_seek_equal(rules->cursor,
						 with_place(rules, change->values, change->nulls, 0),
						 rules->norder);
	for (int64 left = -change->weight; left > 0;)
	{
		TupleTableSlot *stored = dt_cursor_next(rules->cursor);
		TupleTableSlot *row;

		dt_check(stored != NULL, "A limit lost a row that it did not have.");
		row = with_place(rules, stored->tts_values, stored->tts_isnull, 0);
		if (!dt_change_same_row(rules->types,
								rules->desc->natts,
								change,
								&(DtChange){row->tts_values, row->tts_isnull}))
			continue;
		dt_netter_subtract(difference, stored->tts_values, stored->tts_isnull, &stored->tts_tid);
		left--;
	}
}

static bool
is_short(TopRows *top)
{
	return top->full && choose(top, NULL) < top->rules->limit->count;
}

static bool
finish_key(void *key, DtNetter *difference)
{
	TopRows *top = key;
	Rules *rules = top->rules;
	TupleTableSlot *row;

	if (top->changes == NULL)
		return false;
	if (rules->has_tail)
		find_tail(top);
	top->tail = create_netter(top);
	for (seek_tail(top); (row = dt_cursor_next(rules->cursor)) != NULL;)
		add_row(rules, top->tail, row, 0, 1);
	dt_netter_drain(top->changes, divide_change, top);
	dt_netter_drain(top->tail, note_candidate, top);
	list_sort(top->candidates, compare_candidates);
	if (!top->overflowed && top->boundary != NULL && is_short(top))
		refill(top);
	if (top->overflowed || is_short(top))
	{
		if (top->head != NULL)
			dt_netter_discard(top->head);
		return false;
	}

	for (seek_tail(top); (row = dt_cursor_next(rules->cursor)) != NULL;)
		dt_netter_subtract(difference, row->tts_values, row->tts_isnull, &row->tts_tid);
	if (top->head != NULL)
		dt_netter_drain(top->head, write_head, &(HeadWriter){rules, difference});
	(void) choose(top, difference);
	return true;
}

static int64
update(DtStageState *state, DtStageTable *table, DtNetter *input)
{
	DtStage *stage = state->stage;
	Rules rules = {state, (DtLimitStage *) stage, table};
	int64 nrecomputed;

	if (rules.limit->count <= 0)
		return dt_recompute_keys(state, table, input, NULL);
	rules.cursor = dt_cursor_open(stage, table);
	rules.desc = dt_stage_desc(stage);
	rules.changes_desc = dt_stage_table_changes_desc(stage);
	rules.order = dt_row_order_create(rules.desc, rules.limit->stored_order);
	rules.norder = list_length(stage->order);
	rules.has_tail = dt_cursor_norder(rules.cursor) > 0 && !rules.limit->is_dense;
	rules.types = dt_image_types(rules.desc);
	rules.row = MakeSingleTupleTableSlot(rules.desc, &TTSOpsVirtual);
	nrecomputed = dt_recompute_keys(state,
									table,
									input,
									&(DtRecomputeHooks){&rules, open_key, affects_key, finish_key});
	dt_cursor_close(rules.cursor);
	return nrecomputed;
}

const DtStageMethods dt_limit_methods = {
	.kind = &dt_limit_stage,
	.update = update,
	.touched_row_cost = DT_COST_TOUCHED_GROUP,
	.rescanned_row_cost = DT_COST_RESCANNED_ROW,
};
