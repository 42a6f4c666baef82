/*
 * cursor.c
 *		Read a key's rows in the order of a stage's index.
 *
 * A btree scan cannot start at a row: a row comparison takes neither NULLs nor mixed
 * directions.  So the rows from (a, b) on are read by several scans, first those with "= a" and
 * ">= b", and then those with "> a".  NULLs meet no comparison, and get scans of their own.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/tableam.h"
#include "catalog/pg_index.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "refresh/stages/cursor.h"

/* Mostly the first column nearly decides.  Reading past so many rows is quicker than a scan. */
#define MAX_SKIPPED 8

/* The scans of one column, among the rows that tie with the start on those before it. */
typedef enum Part
{
	PART_ALIKE, /* the rows that are NULL there if and only if the start is */
	PART_UNLIKE,
	PART_EQUAL /* or else only the rows that tie on all columns */
} Part;

struct DtCursor
{
	DtStageTable *table;
	MemoryContext context;
	Relation index;
	int norder;
	DtRowOrder *order;	  /* of the index, after the hash */
	FmgrInfo *operators;  /* for each column and strategy, looked up when first needed */
	IndexScanDesc *scans; /* by their number of keys, which is fixed, less 1 */
	TupleTableSlot *row;

	TupleTableSlot *start;
	int ncolumns;
	ScanDirection direction;
	bool inclusive;

	IndexScanDesc scan; /* NULL after the last */
	int column;
	Part part;
	int nskipped; /* -1 once the start has been passed */
};

DtCursor *
dt_cursor_open(DtStage *stage, DtStageTable *table)
{
	DtCursor *cursor = palloc0(sizeof(DtCursor));
	Relation rel = dt_stage_table_relation(table);
	Relation index = dt_stage_table_index(table);
	int nkeys = IndexRelationGetNumberOfKeyAttributes(index);
	List *clauses = NIL;

	cursor->table = table;
	cursor->context = CurrentMemoryContext;
	cursor->index = index;
	cursor->norder = nkeys - 1 - (stage->tiebreak != 0 ? 1 : 0);
	dt_check(cursor->norder == 0 || cursor->norder == list_length(stage->sorted_by),
			 "A stage has lost its index.");
	if (cursor->norder > 0)
		clauses = list_copy(stage->sorted_by);
	if (stage->tiebreak != 0)
		clauses = lappend(clauses, dt_row_order_bigint(stage->tiebreak));
	cursor->order = dt_row_order_create(RelationGetDescr(rel), clauses);
	cursor->operators = palloc0(sizeof(FmgrInfo) * nkeys * BTMaxStrategyNumber);
	cursor->scans = palloc0(nkeys * sizeof(IndexScanDesc));
	cursor->row = table_slot_create(rel, NULL);
	cursor->start = MakeSingleTupleTableSlot(RelationGetDescr(rel), &TTSOpsVirtual);
	return cursor;
}

void
dt_cursor_close(DtCursor *cursor)
{
	for (int i = 0; i <= list_length(cursor->order->clauses); i++)
		if (cursor->scans[i] != NULL)
			index_endscan(cursor->scans[i]);
	ExecDropSingleTupleTableSlot(cursor->row);
	ExecDropSingleTupleTableSlot(cursor->start);
}

int
dt_cursor_norder(const DtCursor *cursor)
{
	return cursor->norder;
}

int
dt_cursor_compare(DtCursor *cursor, int ncolumns, TupleTableSlot *a, TupleTableSlot *b)
{
	return dt_row_order_compare(cursor->order, ncolumns, a, b);
}

Tuplesortstate *
dt_cursor_begin_sort(DtCursor *cursor, int ncolumns, TupleDesc desc, AttrNumber last)
{
	List *clauses = list_truncate(list_copy(cursor->order->clauses), ncolumns);

	return dt_row_order_begin_sort(desc,
								   last != 0 ? lappend(clauses, dt_row_order_bigint(last)) :
											   clauses);
}

static void
test_for_null(ScanKey key, int column, bool isnull)
{
	ScanKeyEntryInitialize(key,
						   SK_ISNULL | (isnull ? SK_SEARCHNULL : SK_SEARCHNOTNULL),
						   (AttrNumber) (column + 1),
						   InvalidStrategy,
						   InvalidOid,
						   InvalidOid,
						   InvalidOid,
						   (Datum) 0);
}

/*
 * "column" is one of the index's, where the hash is 0.  With a NULL, all strategies mean
 * IS NULL.
 */
static void
compare_with_start(DtCursor *cursor, ScanKey key, int column, StrategyNumber strategy)
{
	Relation index = cursor->index;
	int at = index->rd_index->indkey.values[column] - 1;
	FmgrInfo *function = &cursor->operators[column * BTMaxStrategyNumber + strategy - 1];
	Oid type = index->rd_opcintype[column];

	if (cursor->start->tts_isnull[at])
	{
		test_for_null(key, column, true);
		return;
	}
	if (!OidIsValid(function->fn_oid))
		fmgr_info(get_opcode(get_opfamily_member(index->rd_opfamily[column], type, type, strategy)),
				  function);
	ScanKeyEntryInitializeWithInfo(key,
								   0,
								   (AttrNumber) (column + 1),
								   strategy,
								   InvalidOid,
								   index->rd_indcollation[column],
								   function,
								   cursor->start->tts_values[at]);
}

static bool
start_is_null(DtCursor *cursor)
{
	return cursor->start->tts_isnull[cursor->order->columns[cursor->column - 1].ssup_attno - 1];
}

static void
begin_scan(DtCursor *cursor, int column, Part part, bool strict)
{
	static const StrategyNumber strategies[2][2] = {{BTLessEqualStrategyNumber,
													 BTLessStrategyNumber},
													{BTGreaterEqualStrategyNumber,
													 BTGreaterStrategyNumber}};
	bool descending = (cursor->index->rd_indoption[column] & INDOPTION_DESC) != 0;
	ScanKeyData keys[INDEX_MAX_KEYS];

	cursor->column = column;
	cursor->part = part;
	for (int i = 0; i < column; i++)
		compare_with_start(cursor, &keys[i], i, BTEqualStrategyNumber);
	if (part == PART_UNLIKE)
		test_for_null(&keys[column], column, !start_is_null(cursor));
	else
		compare_with_start(cursor,
						   &keys[column],
						   column,
						   part == PART_EQUAL ?
							   BTEqualStrategyNumber :
							   strategies[ScanDirectionIsForward(cursor->direction) != descending]
										 [strict]);

	if (cursor->scans[column] == NULL)
		cursor->scans[column] = dt_index_beginscan(dt_stage_table_relation(cursor->table),
												   cursor->index,
												   GetActiveSnapshot(),
												   column + 1);
	cursor->scan = cursor->scans[column];
	index_rescan(cursor->scan, keys, column + 1, NULL, 0);
}

static void next_scan(DtCursor *cursor);

/* With "strict", the rows that tie with the start on this column are left out. */
static void
begin_column(DtCursor *cursor, int column, bool strict)
{
	cursor->column = column;
	cursor->part = PART_ALIKE;
	if (strict && start_is_null(cursor))
		next_scan(cursor);
	else
		begin_scan(cursor, column, PART_ALIKE, strict);
}

static void
next_scan(DtCursor *cursor)
{
	int column = cursor->column;

	cursor->nskipped = -1;
	if (cursor->part == PART_ALIKE &&
		start_is_null(cursor) == (cursor->order->columns[column - 1].ssup_nulls_first ==
								  ScanDirectionIsForward(cursor->direction)))
		begin_scan(cursor, column, PART_UNLIKE, false);
	else if (cursor->part != PART_EQUAL && column > 1)
		begin_column(cursor, column - 1, true);
	else
		cursor->scan = NULL;
}

/* Begins on a column, with the rows that may still tie on it. */
static void
descend(DtCursor *cursor, int column)
{
	bool is_last = column == cursor->ncolumns;

	cursor->nskipped = is_last ? -1 : 0;
	begin_column(cursor, column, is_last && !cursor->inclusive);
}

static void
set_start(DtCursor *cursor, TupleTableSlot *row, int ncolumns, ScanDirection direction)
{
	Assert(ncolumns <= list_length(cursor->order->clauses));
	dt_row_copy(cursor->start, row);
	cursor->ncolumns = ncolumns;
	cursor->direction = direction;
	cursor->nskipped = -1;
	cursor->scan = NULL;
}

/* An index keeps what it allocates for a scan from one lookup to the next. */
void
dt_cursor_seek(DtCursor *cursor, TupleTableSlot *row, int ncolumns, ScanDirection direction,
			   bool inclusive)
{
	MemoryContext caller = MemoryContextSwitchTo(cursor->context);

	set_start(cursor, row, ncolumns, direction);
	cursor->inclusive = inclusive;
	if (ncolumns > 0)
		descend(cursor, 1);
	else if (inclusive)
		begin_scan(cursor, 0, PART_EQUAL, false);
	MemoryContextSwitchTo(caller);
}

void
dt_cursor_seek_equal(DtCursor *cursor, TupleTableSlot *row, int ncolumns)
{
	MemoryContext caller = MemoryContextSwitchTo(cursor->context);

	set_start(cursor, row, ncolumns, ForwardScanDirection);
	begin_scan(cursor, ncolumns, PART_EQUAL, false);
	MemoryContextSwitchTo(caller);
}

static bool
fetch(DtCursor *cursor)
{
	MemoryContext caller = MemoryContextSwitchTo(cursor->context);

	while (cursor->scan != NULL &&
		   !index_getnext_slot(cursor->scan, cursor->direction, cursor->row))
		next_scan(cursor);
	MemoryContextSwitchTo(caller);
	return cursor->scan != NULL;
}

static bool
precedes_start(DtCursor *cursor)
{
	int comparison = dt_cursor_compare(cursor, cursor->ncolumns, cursor->row, cursor->start);

	return comparison == 0 ? !cursor->inclusive :
							 (comparison < 0) == ScanDirectionIsForward(cursor->direction);
}

TupleTableSlot *
dt_cursor_next(DtCursor *cursor)
{
	while (fetch(cursor))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(cursor->row);
		if (cursor->nskipped < 0 || !precedes_start(cursor))
		{
			cursor->nskipped = -1;
			if (dt_stage_table_same_key(cursor->table, cursor->row, cursor->start))
				return cursor->row;
		}
		else if (++cursor->nskipped > MAX_SKIPPED)
		{
			MemoryContext caller = MemoryContextSwitchTo(cursor->context);

			descend(cursor, cursor->column + 1);
			MemoryContextSwitchTo(caller);
		}
	}
	return NULL;
}
