/*
 * lateral.c
 *		Compute the changes of a LATERAL operator from those of its sides.
 *
 * The compiler's lateral_delta.c explains the rule.  Here, one pass over the surroundings of
 * the changed places finds each range's candidates: the rows that were first there, and
 * those that are.  A second pass has each row of the left side choose among its range's.
 * Memory holds a few times k rows.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "nodes/makefuncs.h"

#include "compat.h"
#include "compiler/queries/lateral_delta.h"
#include "compiler/tree/expr.h"
#include "refresh/delta/lateral.h"
#include "refresh/rows/execute.h"
#include "refresh/rows/image.h"
#include "refresh/rows/row_expr.h"

/* A copy of a row. */
typedef struct Row
{
	HeapTuple tuple;
	Datum *values;
	bool *nulls;
} Row;

/* The rows of the right side among which rows of the left choose, and the ranges of those. */
typedef struct Ranges
{
	DtRows *candidates; /* the side's columns, the range's number, and -1 for a former row or 1 */
	DtRows *ranges[2];	/* by whether they are bounded */
} Ranges;

typedef struct Sweep
{
	DtOp *op;
	Ranges result;
	int64 number; /* of the next range */
	MemoryContext context;

	/* The shape of the surroundings. */
	TupleDesc desc;
	int ncolumns; /* of the right side */
	int nplace;
	int sorted; /* the first sort column, from 0 */
	DtImageType *types;

	/* The place at hand.  The lists have a Row for each copy. */
	Row *place;
	List *earlier;
	List *before; /* the first k rows from here on, as they were */
	List *after;  /* and as they are */
	List *later;  /* "before" of the key's next later place */

	/* Equal rows come together, and are counted before they join "before". */
	Row *pending;
	int64 npending;
} Sweep;

typedef struct Chooser
{
	DtOp *op;
	DtSink sink;
	MemoryContext context;
	DtRowExpr *bounds; /* NULL if there are none */

	/* A row of the left side, then one of the right. */
	int nleft;
	int nright;
	Datum *values;
	bool *nulls;

	int noutputs;
	int *positions; /* of each output in that row */
	Datum *outputs;
	bool *output_nulls;

	DtRows *candidates;
	TupleTableSlot *next; /* the first candidate that has not been read, or empty */
	int64 number;
	List *before;
	List *after;
} Chooser;

typedef struct Merger
{
	Chooser *chooser;
	DtRows *ranges;
	TupleTableSlot *range; /* the first that the changes have not passed, or empty */
	DtRowExpr *is_past;
	DtRowExpr *is_within;

	/* A row of the left side, then that range. */
	Datum *values;
	bool *nulls;
} Merger;

static Row *
copy_row(TupleDesc desc, Datum *values, bool *nulls)
{
	HeapTuple tuple = heap_form_tuple(desc, values, nulls);
	Row *row = palloc(sizeof(Row) + desc->natts * (sizeof(Datum) + sizeof(bool)));

	row->tuple = tuple;
	row->values = (Datum *) (row + 1);
	row->nulls = (bool *) (row->values + desc->natts);
	heap_deform_tuple(tuple, desc, row->values, row->nulls);
	return row;
}

static void
free_row(Row *row)
{
	heap_freetuple(row->tuple);
	pfree(row);
}

static List *
free_rows(List *rows)
{
	foreach_ptr(Row, row, rows)
		free_row(row);
	list_free(rows);
	return NIL;
}

/* Find the candidates. */

/* Appends copies of a row, as far as the list has fewer than k. */
static void
keep(Sweep *sweep, List **rows, Datum *values, bool *nulls, int64 count)
{
	MemoryContext caller = MemoryContextSwitchTo(sweep->context);

	for (; count > 0 && list_length(*rows) < dt_lateral_depth(sweep->op); count--)
		*rows = lappend(*rows, copy_row(sweep->desc, values, nulls));
	MemoryContextSwitchTo(caller);
}

static Row *
hold(Sweep *sweep, Datum *values, bool *nulls)
{
	MemoryContext caller = MemoryContextSwitchTo(sweep->context);
	Row *row = copy_row(sweep->desc, values, nulls);

	MemoryContextSwitchTo(caller);
	return row;
}

static bool
is_same_row(Sweep *sweep, Row *row, Datum *values, bool *nulls)
{
	for (int i = 0; i < sweep->ncolumns; i++)
		if (!dt_image_equal(sweep->types[i], row->values[i], row->nulls[i], values[i], nulls[i]))
			return false;
	return true;
}

/* A row that came but lies beyond those that were read counts below zero, after k others. */
static void
flush_pending(Sweep *sweep)
{
	if (sweep->pending == NULL)
		return;
	keep(sweep, &sweep->before, sweep->pending->values, sweep->pending->nulls, sweep->npending);
	free_row(sweep->pending);
	sweep->pending = NULL;
	sweep->npending = 0;
}

static void
count_former(Sweep *sweep, Datum *values, bool *nulls, int64 count)
{
	if (sweep->pending != NULL && !is_same_row(sweep, sweep->pending, values, nulls))
		flush_pending(sweep);
	if (list_length(sweep->before) == dt_lateral_depth(sweep->op))
		return;
	if (sweep->pending == NULL)
		sweep->pending = hold(sweep, values, nulls);
	sweep->npending += count;
}

static bool
first_rows_differ(Sweep *sweep)
{
	ListCell *before;
	ListCell *after;

	forboth(before, sweep->before, after, sweep->after)
	{
		Row *row = lfirst(after);

		if (!is_same_row(sweep, lfirst(before), row->values, row->nulls))
			return true;
	}
	return list_length(sweep->before) != list_length(sweep->after);
}

static void
store_candidates(Sweep *sweep, List *rows, int64 weight)
{
	int ncolumns = sweep->ncolumns;
	Datum *values = palloc((ncolumns + 2) * sizeof(Datum));
	bool *nulls = palloc0(ncolumns + 2);

	values[ncolumns] = Int64GetDatum(sweep->number);
	values[ncolumns + 1] = Int64GetDatum(weight);
	foreach_ptr(Row, row, rows)
	{
		memcpy(values, row->values, ncolumns * sizeof(Datum));
		memcpy(nulls, row->nulls, ncolumns);
		dt_rows_add(sweep->result.candidates, values, nulls);
	}
}

static void
store_range(Sweep *sweep)
{
	bool is_full = list_length(sweep->earlier) == dt_lateral_depth(sweep->op);
	Row *end = is_full ? linitial(sweep->earlier) : sweep->place;
	bool bounded = sweep->op->lateral->has_start && !end->nulls[sweep->sorted];
	int width = sweep->nplace;
	Datum *values = palloc((width + 2) * sizeof(Datum));
	bool *nulls = palloc0(width + 2);

	memcpy(values, sweep->place->values + sweep->ncolumns, width * sizeof(Datum));
	memcpy(nulls, sweep->place->nulls + sweep->ncolumns, width);
	if (bounded)
		values[width++] = end->values[sweep->sorted];
	values[width] = Int64GetDatum(sweep->number);
	dt_rows_add(sweep->result.ranges[bounded], values, nulls);

	store_candidates(sweep, list_concat_copy(sweep->earlier, sweep->before), -1);
	store_candidates(sweep, list_concat_copy(sweep->earlier, sweep->after), 1);
	sweep->number++;
}

static void
finish_place(Sweep *sweep)
{
	if (sweep->place == NULL)
		return;
	flush_pending(sweep);
	foreach_ptr(Row, row, sweep->later)
		keep(sweep, &sweep->before, row->values, row->nulls, 1);
	if (first_rows_differ(sweep))
		store_range(sweep);

	free_rows(sweep->later);
	sweep->later = sweep->before;
	sweep->before = NIL;
	sweep->after = free_rows(sweep->after);
	sweep->earlier = free_rows(sweep->earlier);
	free_row(sweep->place);
}

static void
sweep_row(Datum *values, bool *nulls, void *arg)
{
	Sweep *sweep = arg;
	DtSurrounding kind = DatumGetInt32(values[sweep->desc->natts - 2]);
	int64 weight = DatumGetInt64(values[sweep->desc->natts - 1]);

	switch (kind)
	{
		case DT_SURROUNDING_PLACE:
			finish_place(sweep);
			sweep->place = hold(sweep, values, nulls);
			if (weight == 0)
				sweep->later = free_rows(sweep->later);
			break;
		case DT_SURROUNDING_EARLIER:
			keep(sweep, &sweep->earlier, values, nulls, 1);
			break;
		case DT_SURROUNDING_CHANGE:
			count_former(sweep, values, nulls, -weight);
			break;
		case DT_SURROUNDING_PRESENT:
			count_former(sweep, values, nulls, 1);
			keep(sweep, &sweep->after, values, nulls, 1);
			break;
		case DT_SURROUNDING_FOLLOWING:
			keep(sweep, &sweep->after, values, nulls, 1);
			break;
	}
}

static DtRows *
create_rows(List *columns)
{
	return dt_rows_create(dt_builder_changes_desc(columns));
}

static Var *
any_column(Oid type)
{
	return makeVar(1, 1, type, -1, InvalidOid, 0);
}

static Ranges
find_ranges(DtOp *op, const DtNamedRows *changes, QueryEnvironment *env)
{
	DtOp *right = dt_lateral_right(op);
	List *columns = dt_op_change_columns(right);
	List *place = dt_lateral_place_columns(op);
	SortGroupClause *first = linitial(op->lateral->order);
	DtRows *places = create_rows(dt_lateral_places_columns(op));
	Sweep sweep = {op, .context = CurrentMemoryContext};

	sweep.result.candidates = create_rows(lappend(list_copy(columns), any_column(INT8OID)));
	sweep.result.ranges[false] = create_rows(dt_lateral_range_columns(op, false));
	sweep.result.ranges[true] = create_rows(dt_lateral_range_columns(op, true));
	sweep.desc = dt_builder_changes_desc(
		lappend(list_concat_copy(columns, place), any_column(INT4OID)));
	sweep.ncolumns = list_length(columns);
	sweep.nplace = list_length(place);
	sweep.sorted = bms_member_index(right->used, (int) first->tleSortGroupRef);
	sweep.types = dt_image_types(sweep.desc);

	dt_execute_delta(dt_lateral_places(op, changes), env, dt_rows_sink(places));
	if (places->count > 0)
		dt_execute_delta(dt_lateral_surroundings(op, dt_rows_name(env, "places", places), changes),
						 env,
						 (DtSink){sweep_row, &sweep});
	finish_place(&sweep);
	free_rows(sweep.later);
	dt_rows_end(places);
	return sweep.result;
}

/* Choose among them. */

static Node *
column_among(Var *column, void *columns)
{
	foreach_node(Var, other, columns)
		if (other->varno == column->varno && other->varattno == column->varattno)
			return (Node *) dt_expr_var_like(1, foreach_current_index(other) + 1, (Expr *) column);
	elog(ERROR, "column %d of operator %d is not at hand", column->varattno, column->varno);
	pg_unreachable();
}

/* Prepares a condition for a row that has these columns. */
static DtRowExpr *
prepare_over(Expr *condition, List *columns)
{
	return dt_row_expr_prepare((Expr *) dt_expr_replace((Node *) condition, column_among, columns));
}

static Chooser
create_chooser(DtOp *op, DtRows *candidates, DtSink sink)
{
	List *columns = list_concat(dt_op_change_columns(dt_lateral_left(op)),
								dt_op_change_columns(dt_lateral_right(op)));
	List *bounds = dt_lateral_bounds(op);
	List *outputs = dt_op_used_outputs(op);
	Chooser chooser = {op, sink, CurrentMemoryContext};

	if (bounds != NIL)
		chooser.bounds = prepare_over(make_ands_explicit(bounds), columns);
	chooser.nleft = bms_num_members(dt_lateral_left(op)->used);
	chooser.nright = bms_num_members(dt_lateral_right(op)->used);
	chooser.values = palloc0((chooser.nleft + chooser.nright) * sizeof(Datum));
	chooser.nulls = palloc0(chooser.nleft + chooser.nright);

	chooser.noutputs = list_length(outputs);
	chooser.positions = palloc(chooser.noutputs * sizeof(int));
	foreach_node(Var, output, outputs)
		chooser.positions[foreach_current_index(output)] =
			((Var *) column_among(output, columns))->varattno - 1;
	chooser.outputs = palloc((chooser.noutputs + 1) * sizeof(Datum));
	chooser.output_nulls = palloc0(chooser.noutputs + 1);

	chooser.candidates = candidates;
	chooser.next = MakeSingleTupleTableSlot(candidates->desc, &TTSOpsMinimalTuple);
	return chooser;
}

static void
rewind_candidates(Chooser *chooser)
{
	dt_rows_rewind(chooser->candidates);
	(void) dt_rows_next(chooser->candidates, chooser->next);
	chooser->number = -1;
}

static void
move_to_range(Chooser *chooser, int64 number)
{
	MemoryContext caller = MemoryContextSwitchTo(chooser->context);
	TupleTableSlot *next = chooser->next;

	chooser->number = number;
	chooser->before = free_rows(chooser->before);
	chooser->after = free_rows(chooser->after);
	for (; !TupIsNull(next) && DatumGetInt64(next->tts_values[chooser->nright]) <= number;
		 dt_rows_next(chooser->candidates, next))
	{
		bool is_former = DatumGetInt64(next->tts_values[chooser->nright + 1]) < 0;
		List **rows = is_former ? &chooser->before : &chooser->after;

		if (DatumGetInt64(next->tts_values[chooser->nright]) == number)
			*rows =
				lappend(*rows,
						copy_row(next->tts_tupleDescriptor, next->tts_values, next->tts_isnull));
	}
	MemoryContextSwitchTo(caller);
}

static void
emit(Chooser *chooser, int64 weight)
{
	for (int i = 0; i < chooser->noutputs; i++)
	{
		chooser->outputs[i] = chooser->values[chooser->positions[i]];
		chooser->output_nulls[i] = chooser->nulls[chooser->positions[i]];
	}
	chooser->outputs[chooser->noutputs] = Int64GetDatum(weight);
	chooser->sink.put(chooser->outputs, chooser->output_nulls, chooser->sink.arg);
}

/* Joins the left row at hand to its first matches among the candidates, or pads it. */
static void
emit_matches(Chooser *chooser, List *candidates, int64 weight)
{
	int64 offset = chooser->op->lateral->offset;
	int64 nmatches = 0;

	foreach_ptr(Row, row, candidates)
	{
		memcpy(chooser->values + chooser->nleft, row->values, chooser->nright * sizeof(Datum));
		memcpy(chooser->nulls + chooser->nleft, row->nulls, chooser->nright);
		if (chooser->bounds != NULL &&
			!dt_row_expr_is(chooser->bounds, true, chooser->values, chooser->nulls))
			continue;
		if (++nmatches > offset)
			emit(chooser, weight);
		if (nmatches == dt_lateral_depth(chooser->op))
			return;
	}
	if (nmatches > offset)
		return;
	memset(chooser->nulls + chooser->nleft, true, chooser->nright);
	emit(chooser, weight);
}

static void
choose(Chooser *chooser, Datum *values, bool *nulls, int64 number, int64 weight)
{
	if (number != chooser->number)
		move_to_range(chooser, number);
	memcpy(chooser->values, values, chooser->nleft * sizeof(Datum));
	memcpy(chooser->nulls, nulls, chooser->nleft);
	emit_matches(chooser, chooser->before, -weight);
	emit_matches(chooser, chooser->after, weight);
}

static void
choose_for_present_row(Datum *values, bool *nulls, void *arg)
{
	Chooser *chooser = arg;

	choose(chooser, values, nulls, DatumGetInt64(values[chooser->nleft]), 1);
}

static void
choose_for_present_rows(DtRun *run, Chooser *chooser, DtRows *ranges, bool bounded)
{
	QueryEnvironment *env = create_queryEnv();
	List *queries =
		dt_lateral_affected_rows(chooser->op, dt_rows_name(env, "ranges", ranges), bounded);

	foreach_node(Query, query, queries)
	{
		rewind_candidates(chooser);
		dt_execute_delta(dt_run_bind(run, query), env, (DtSink){choose_for_present_row, chooser});
	}
}

/*
 * Take the left side's own changes back out, which leaves its former rows.  No index leads
 * from a range to those, and a join would compare all pairs of a key, so they are merged.
 */

static void
next_range(Merger *merger)
{
	TupleTableSlot *range = merger->range;
	int nleft = merger->chooser->nleft;

	if (!dt_rows_next(merger->ranges, range))
		return;
	memcpy(merger->values + nleft, range->tts_values, range->tts_nvalid * sizeof(Datum));
	memcpy(merger->nulls + nleft, range->tts_isnull, range->tts_nvalid);
}

static void
merge_change(Datum *values, bool *nulls, void *arg)
{
	Merger *merger = arg;
	TupleTableSlot *range = merger->range;
	int nleft = merger->chooser->nleft;
	MemoryContext caller = MemoryContextSwitchTo(merger->chooser->context);

	memcpy(merger->values, values, nleft * sizeof(Datum));
	memcpy(merger->nulls, nulls, nleft);
	while (!TupIsNull(range) &&
		   dt_row_expr_is(merger->is_past, true, merger->values, merger->nulls))
		next_range(merger);
	MemoryContextSwitchTo(caller);

	if (!TupIsNull(range) && dt_row_expr_is(merger->is_within, true, merger->values, merger->nulls))
		choose(merger->chooser,
			   values,
			   nulls,
			   DatumGetInt64(range->tts_values[range->tts_nvalid - 1]),
			   -DatumGetInt64(values[nleft]));
}

static void
choose_for_changes(Chooser *chooser, DtRows *ranges, bool bounded, const DtNamedRows *changes,
				   QueryEnvironment *env)
{
	DtOp *op = chooser->op;
	List *columns = list_concat(dt_op_change_columns(dt_lateral_left(op)),
								dt_lateral_range_columns(op, bounded));
	Merger merger = {chooser, ranges, MakeSingleTupleTableSlot(ranges->desc, &TTSOpsMinimalTuple)};

	merger.is_past = prepare_over(dt_lateral_is_past(op, bounded), columns);
	merger.is_within = prepare_over(dt_lateral_is_within(op, bounded), columns);
	merger.values = palloc0((list_length(columns) + 1) * sizeof(Datum));
	merger.nulls = palloc0(list_length(columns) + 1);

	dt_rows_rewind(ranges);
	next_range(&merger);
	rewind_candidates(chooser);
	dt_execute_delta(dt_lateral_sorted_changes(op, changes), env, (DtSink){merge_change, &merger});
	ExecDropSingleTupleTableSlot(merger.range);
}

void
dt_lateral_run(DtRun *run, DtOp *op, List *changes, DtSink sink)
{
	QueryEnvironment *env = create_queryEnv();
	DtNamedRows *own = dt_rows_name(env, "own", linitial(changes));
	DtNamedRows *other = dt_rows_name(env, "other", lsecond(changes));
	Ranges found;
	Chooser chooser;

	if (own != NULL)
		dt_execute_delta(dt_lateral_changed_rows(op, own), env, sink);
	if (other == NULL)
		return;

	found = find_ranges(op, other, env);
	chooser = create_chooser(op, found.candidates, sink);
	for (int bounded = 0; bounded < 2; bounded++)
	{
		DtRows *ranges = found.ranges[bounded];

		if (ranges->count > 0)
			choose_for_present_rows(run, &chooser, ranges, bounded);
		if (ranges->count > 0 && own != NULL)
			choose_for_changes(&chooser, ranges, bounded, own, env);
		dt_rows_end(ranges);
	}
	ExecDropSingleTupleTableSlot(chooser.next);
	dt_rows_end(found.candidates);
}
