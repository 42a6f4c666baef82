/*
 * crossings.c
 *		Find in a source's log the rows that have been outside a frozen region.
 *
 * Once changes are netted, a row that came and then entered the region looks like one
 * that was inserted there.  The log still has each version.
 *
 * It does not mark updates, and one that changes partition is a delete and an insert
 * anyway.  So an update is a row that a transaction adds right after it removed one.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "base/attempt.h"
#include "compiler/tree/expr.h"
#include "refresh/apply/formula.h"
#include "refresh/rows/image.h"
#include "refresh/screen/crossings.h"

/* A version of a row, as it is sorted.  The reported columns and a weight of 1 follow. */
enum
{
	VERSION_TRANSACTION,
	VERSION_BATCH,
	VERSION_POSITION,
	VERSION_NKEYS,
	VERSION_CAME = VERSION_NKEYS,
	VERSION_FROZEN,
	VERSION_NFIELDS
};

typedef struct Version
{
	int64 transaction;
	bool came;
	bool frozen;
	uint64 hash; /* of the reported columns */
} Version;

/* A version whose row began, among these changes, on the other side of the region's edge. */
typedef struct Crossed
{
	uint64 hash;
	bool began_frozen;
} Crossed;

typedef struct Reader
{
	const DtCrossings *crossings;
	DtRows *found;
	DtFormula *predicate;
	List *formulas; /* of the reported columns */
	MemoryContext row_context;
	Tuplesortstate *sort;
	TupleTableSlot *slot;
	int64 transaction;
	int64 batch;
	int64 position;
} Reader;

static void
begin_sort(Reader *reader)
{
	TupleDesc reported = reader->found->desc;
	TupleDesc desc = CreateTemplateTupleDesc(VERSION_NFIELDS + reported->natts);
	AttrNumber columns[VERSION_NKEYS] = {1, 2, 3};
	Oid operators[VERSION_NKEYS] = {Int8LessOperator, Int8LessOperator, Int8LessOperator};
	Oid collations[VERSION_NKEYS] = {0};
	bool nulls_first[VERSION_NKEYS] = {0};

	for (int i = 0; i < VERSION_NFIELDS; i++)
		TupleDescInitEntry(desc, i + 1, NULL, i < VERSION_NKEYS ? INT8OID : BOOLOID, -1, 0);
	for (int i = 1; i <= reported->natts; i++)
		TupleDescCopyEntry(desc, VERSION_NFIELDS + i, reported, i);
	reader->slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	reader->sort = tuplesort_begin_heap(desc,
										VERSION_NKEYS,
										columns,
										operators,
										collations,
										nulls_first,
										work_mem,
										NULL,
										TUPLESORT_NONE);
}

static void
begin_batch(int64 transaction, int64 batch, void *arg)
{
	Reader *reader = arg;

	reader->transaction = transaction;
	reader->batch = batch;
}

static void
sort_version(Datum *row, bool *row_nulls, int weight, void *arg)
{
	Reader *reader = arg;
	MemoryContext caller = MemoryContextSwitchTo(reader->row_context);
	TupleTableSlot *slot = ExecClearTuple(reader->slot);
	Datum *values = slot->tts_values;
	bool frozen = dt_formula_is(reader->predicate, true, row, row_nulls);
	int column = VERSION_NFIELDS;
	ListCell *cell;

	memset(slot->tts_isnull, false, slot->tts_tupleDescriptor->natts);
	values[VERSION_TRANSACTION] = Int64GetDatum(reader->transaction);
	values[VERSION_BATCH] = Int64GetDatum(reader->batch);
	values[VERSION_POSITION] = Int64GetDatum(reader->position++);
	values[VERSION_CAME] = BoolGetDatum(weight > 0);
	values[VERSION_FROZEN] = BoolGetDatum(frozen);
	foreach(cell, reader->formulas)
	{
		values[column] = dt_formula_value(lfirst(cell), row, row_nulls, &slot->tts_isnull[column]);
		column++;
	}
	values[column] = Int64GetDatum(1);
	tuplesort_puttupleslot(reader->sort, ExecStoreVirtualTuple(slot));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(reader->row_context);
}

/* Returns whether the new version is in the region, and its row began outside. */
static bool
follow_update(HTAB *crossed, const Version *old, const Version *new)
{
	Crossed *before = hash_search(crossed, &old->hash, HASH_FIND, NULL);
	bool began_frozen = before != NULL ? before->began_frozen : old->frozen;

	if (began_frozen != new->frozen)
		((Crossed *) hash_search(crossed, &new->hash, HASH_ENTER, NULL))->began_frozen =
			began_frozen;
	return new->frozen && !began_frozen;
}

static void
report_versions(Reader *reader)
{
	const DtCrossings *crossings = reader->crossings;
	HASHCTL control = {.keysize = sizeof(uint64),
					   .entrysize = sizeof(Crossed),
					   .hcxt = CurrentMemoryContext};
	HTAB *crossed =
		hash_create("crossed rows", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	DtImageType *types = dt_image_types(reader->found->desc);
	TupleTableSlot *slot = reader->slot;
	Datum *values = slot->tts_values + VERSION_NFIELDS;
	bool *nulls = slot->tts_isnull + VERSION_NFIELDS;
	Version previous = {.came = true};

	tuplesort_performsort(reader->sort);
	while (tuplesort_gettupleslot(reader->sort, true, false, slot, NULL))
	{
		MemoryContext caller = MemoryContextSwitchTo(reader->row_context);
		Version version;
		bool is_update;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		version = (Version){DatumGetInt64(slot->tts_values[VERSION_TRANSACTION]),
							DatumGetBool(slot->tts_values[VERSION_CAME]),
							DatumGetBool(slot->tts_values[VERSION_FROZEN]),
							dt_image_hash_row(types, list_length(reader->formulas), values, nulls)};
		is_update = crossings->has_updates && version.came && !previous.came &&
					version.transaction == previous.transaction;

		if ((crossings->are_stable && !version.came && !version.frozen) ||
			(is_update && follow_update(crossed, &previous, &version)))
			dt_rows_add(reader->found, values, nulls);
		previous = version;
		MemoryContextSwitchTo(caller);
		MemoryContextReset(reader->row_context);
	}
	hash_destroy(crossed);
}

static void
read_log(void *arg)
{
	Reader *reader = arg;
	DtOrigin *origin = reader->crossings->origin;
	ListCell *cell;

	reader->predicate = dt_formula_create(origin->predicate);
	foreach(cell, reader->crossings->columns)
		reader->formulas =
			lappend(reader->formulas,
					dt_formula_create((Expr *) dt_expr_substitute(lfirst(cell), origin->outputs)));
	begin_sort(reader);
	dt_capture_read_batches(reader->crossings->feed,
							origin->source,
							begin_batch,
							sort_version,
							reader);
	report_versions(reader);
	ExecDropSingleTupleTableSlot(reader->slot);
	tuplesort_end(reader->sort);
}

DtRows *
dt_crossings_find(const DtCrossings *crossings)
{
	Reader reader = {crossings, dt_rows_create(dt_builder_changes_desc(crossings->columns))};
	ErrorData *error;

	/* An expression can fail on a version that the query never meets. */
	reader.row_context =
		AllocSetContextCreate(CurrentMemoryContext, "logged row", ALLOCSET_DEFAULT_SIZES);
	error = dt_attempt_unless_transient(read_log, &reader);
	MemoryContextDelete(reader.row_context);
	if (error == NULL)
		return reader.found;
	dt_rows_end(reader.found);
	return NULL;
}
