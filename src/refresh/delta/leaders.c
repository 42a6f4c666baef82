/*
 * leaders.c
 *		The rows that a LIMIT stage keeps for one key, followed through changes.
 *
 * Every row that is not stored sorts at or after the last that is.  So a change
 * after that one does not matter, and if the others leave enough rows, the new
 * leaders are among those.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"

#include "refresh/delta/leaders.h"
#include "refresh/rows/check.h"

struct DtLeaderRules
{
	DtStage *stage;
	TupleDesc desc;
	int *arguments; /* where each column of the stage, after the hash, is in a change */
	SortSupport order;
};

typedef struct Row
{
	Datum *values;
	bool *nulls;
	int64 copies;
	int place; /* among ties the earlier wins, so stored rows stay */
} Row;

struct DtLeaders
{
	DtLeaderRules *rules;
	DtStageTable *table;
	MemoryContext context;
	Row last;
	bool full;		  /* other rows may follow the last */
	Row change;		  /* as a row of the stage */
	DtNetter *netter; /* the stored rows and the changes, once one matters */

	Row *candidates;
	int ncandidates;
	int64 missing; /* copies, to reach the limit */
	bool overflowed;
};

DtLeaderRules *
dt_leaders_rules(DtStage *stage, TupleDesc desc)
{
	DtLeaderRules *rules;
	ListCell *cell;

	if (stage->kind != DT_STAGE_LIMIT || stage->limit <= 0)
		return NULL;
	rules = palloc(sizeof(DtLeaderRules));
	*rules = (DtLeaderRules){stage, desc, palloc(stage->natts * sizeof(int))};
	foreach(cell, stage->stored)
	{
		DtStageColumn *column = lfirst(cell);

		rules->arguments[column->attnum - 1] = dt_stage_input_index(stage, column->argument);
	}

	rules->order = palloc0(list_length(stage->order) * sizeof(SortSupportData));
	foreach(cell, stage->order)
	{
		SortGroupClause *clause = lfirst(cell);
		Var *value = dt_op_column(stage->input, clause->tleSortGroupRef);
		SortSupport sort = &rules->order[foreach_current_index(cell)];

		sort->ssup_cxt = CurrentMemoryContext;
		sort->ssup_collation = value->varcollid;
		sort->ssup_nulls_first = clause->nulls_first;
		sort->ssup_attno = dt_stage_add_value(stage, value)->attnum;
		PrepareSortSupportFromOrderingOp(clause->sortop, sort);
	}
	return rules;
}

static int
compare_rows(DtLeaderRules *rules, const Row *a, const Row *b)
{
	for (int i = 0; i < list_length(rules->stage->order); i++)
	{
		SortSupport sort = &rules->order[i];
		int at = sort->ssup_attno - 1;
		int comparison =
			ApplySortComparator(a->values[at], a->nulls[at], b->values[at], b->nulls[at], sort);

		if (comparison != 0)
			return comparison;
	}
	return 0;
}

static Row
blank_row(DtLeaders *leaders)
{
	int natts = leaders->rules->desc->natts;

	return (Row){MemoryContextAllocZero(leaders->context, natts * sizeof(Datum)),
				 MemoryContextAllocZero(leaders->context, natts)};
}

/* Returns the tuple that holds the copy's values. */
static HeapTuple
copy_row(DtLeaders *leaders, Row *copy, Datum *values, bool *nulls)
{
	MemoryContext caller = MemoryContextSwitchTo(leaders->context);
	TupleDesc desc = leaders->rules->desc;
	HeapTuple tuple;

	memcpy(copy->values, values, leaders->rules->stage->natts * sizeof(Datum));
	memcpy(copy->nulls, nulls, leaders->rules->stage->natts);
	tuple = heap_form_tuple(desc, copy->values, copy->nulls);
	heap_deform_tuple(tuple, desc, copy->values, copy->nulls);
	MemoryContextSwitchTo(caller);
	return tuple;
}

DtLeaders *
dt_leaders_open(DtLeaderRules *rules, DtStageTable *table, DtChange *change)
{
	DtLeaders *leaders = palloc(sizeof(DtLeaders));
	TupleTableSlot *slot = dt_stage_table_first(table, change);
	HeapTuple last = NULL;
	int64 count = 0;

	*leaders = (DtLeaders){rules, table, CurrentMemoryContext};
	leaders->last = blank_row(leaders);
	leaders->change = blank_row(leaders);
	for (; slot != NULL; slot = dt_stage_table_next(table, change), count++)
	{
		if (last != NULL &&
			compare_rows(rules, &(Row){slot->tts_values, slot->tts_isnull}, &leaders->last) <= 0)
			continue;
		if (last != NULL)
			heap_freetuple(last);
		last = copy_row(leaders, &leaders->last, slot->tts_values, slot->tts_isnull);
	}
	leaders->full = count >= rules->stage->limit;
	return leaders;
}

static void
start_netting(DtLeaders *leaders, DtChange *change)
{
	MemoryContext caller = MemoryContextSwitchTo(leaders->context);
	TupleTableSlot *slot = dt_stage_table_first(leaders->table, change);

	leaders->netter = dt_netter_create(leaders->rules->desc, NULL);
	MemoryContextSwitchTo(caller);
	for (; slot != NULL; slot = dt_stage_table_next(leaders->table, change))
		dt_netter_add(leaders->netter, slot->tts_values, slot->tts_isnull, 1);
}

bool
dt_leaders_add(DtLeaders *leaders, DtChange *change)
{
	DtLeaderRules *rules = leaders->rules;
	Row *row = &leaders->change;

	row->values[DT_STAGE_HASH - 1] = UInt64GetDatum(change->key_hash);
	for (int i = DT_STAGE_HASH; i < rules->stage->natts; i++)
	{
		row->values[i] = change->values[rules->arguments[i]];
		row->nulls[i] = change->nulls[rules->arguments[i]];
	}
	if (leaders->full && compare_rows(rules, row, &leaders->last) > 0)
		return false;

	/* The rows that an offset skips are not stored, and could move up. */
	if (rules->stage->offset > 0)
		return true;
	if (leaders->netter == NULL)
		start_netting(leaders, change);
	dt_netter_add(leaders->netter, row->values, row->nulls, change->weight);
	return true;
}

static void
note_candidate(DtChange *change, void *arg)
{
	DtLeaders *leaders = arg;
	Row row;

	/* A row that tied with the last need not have been stored. */
	dt_check(change->weight > 0 || leaders->full, "A limit lost a row that it did not have.");
	leaders->overflowed |= MemoryContextMemAllocated(leaders->context, false) >
							   (Size) work_mem * 1024 ||
						   leaders->ncandidates >= MaxAllocSize / sizeof(Row) / 2;
	if (change->weight < 0 || leaders->overflowed)
		return;

	row = blank_row(leaders);
	copy_row(leaders, &row, change->values, change->nulls);
	row.copies = change->weight;
	row.place = leaders->ncandidates;
	if ((row.place & (row.place - 1)) == 0)
		leaders->candidates = repalloc(leaders->candidates, 2 * (row.place + 1) * sizeof(Row));
	leaders->candidates[leaders->ncandidates++] = row;
	leaders->missing -= Min(row.copies, leaders->missing);
}

static int
compare_candidates(const void *a, const void *b, void *rules)
{
	int comparison = compare_rows(rules, a, b);

	return comparison != 0 ? comparison : ((const Row *) a)->place - ((const Row *) b)->place;
}

bool
dt_leaders_finish(DtLeaders *leaders, DtSink sink)
{
	DtStage *stage = leaders->rules->stage;
	int64 wanted = stage->limit;

	if (leaders->netter == NULL)
		return false;
	leaders->candidates = MemoryContextAlloc(leaders->context, sizeof(Row));
	leaders->missing = stage->limit;
	dt_netter_drain(leaders->netter, note_candidate, leaders);
	if (leaders->overflowed || (leaders->full && leaders->missing > 0))
		return false;

	qsort_interruptible(leaders->candidates,
						leaders->ncandidates,
						sizeof(Row),
						compare_candidates,
						leaders->rules);
	for (int i = 0; i < leaders->ncandidates; i++)
	{
		Row *row = &leaders->candidates[i];

		if (wanted == 0 && !(stage->with_ties && compare_rows(leaders->rules, row, row - 1) == 0))
			break;
		row->values[stage->natts] = Int64GetDatum(stage->with_ties ? row->copies :
																	 Min(row->copies, wanted));
		sink.put(row->values, row->nulls, sink.arg);
		wanted -= Min(row->copies, wanted);
	}
	return true;
}
