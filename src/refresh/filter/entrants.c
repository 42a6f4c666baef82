/*
 * entrants.c
 *		Find the rows that have entered a frozen region since the last refresh.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "base/attempt.h"
#include "compat.h"
#include "compiler/region.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/stage.h"
#include "refresh/apply/locator_scan.h"
#include "refresh/filter/entrants.h"
#include "refresh/rows/execute.h"
#include "refresh/rows/image.h"
#include "refresh/rows/row_expr.h"
#include "refresh/rows/rows.h"

typedef struct Crossings
{
	DtFeed *feed;
	DtOrigin *origin;
	List *columns;	  /* Vars for outputs that the origin gives, by which rows are reported */
	bool are_stable;  /* those stay the same when a row crosses the region's edge */
	bool has_updates; /* in the log, a row's new version follows its old one */
} Crossings;

/*
 * Find in a source's log the rows that have been outside a frozen region.
 *
 * Once changes are netted, a row that came and then entered the region looks like one
 * that was inserted there.  The log still has each version.
 *
 * It does not mark updates, and one that changes partition is a delete and an insert
 * anyway.  So an update is a row that a transaction adds right after it removed one.
 */

/* A version of a row, as it is sorted.  The reported columns and a weight of 1 follow. */
enum
{
	VERSION_TRANSACTION,
	VERSION_BATCH,
	VERSION_POSITION,
	VERSION_CAME, /* these two never decide the order */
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

typedef struct LogReader
{
	const Crossings *crossings;
	DtRows *found;
	DtRowExpr *predicate;
	List *outputs; /* of the reported columns */
	MemoryContext row_context;
	DtSorter *sort;
	int64 transaction;
	int64 batch;
	int64 position;
} LogReader;

static void
begin_batch(int64 transaction, int64 batch, void *arg)
{
	LogReader *reader = arg;

	reader->transaction = transaction;
	reader->batch = batch;
}

static void
sort_version(Datum *row, bool *row_nulls, int weight, void *arg)
{
	LogReader *reader = arg;
	MemoryContext caller = MemoryContextSwitchTo(reader->row_context);
	TupleTableSlot *slot = reader->sort->input;
	Datum *values = slot->tts_values;
	bool frozen = dt_row_expr_is(reader->predicate, true, row, row_nulls);
	int column = VERSION_NFIELDS;
	ListCell *cell;

	values[VERSION_TRANSACTION] = Int64GetDatum(reader->transaction);
	values[VERSION_BATCH] = Int64GetDatum(reader->batch);
	values[VERSION_POSITION] = Int64GetDatum(reader->position++);
	values[VERSION_CAME] = Int64GetDatum(weight > 0);
	values[VERSION_FROZEN] = Int64GetDatum(frozen);
	foreach(cell, reader->outputs)
	{
		values[column] =
			dt_row_expr_evaluate(lfirst(cell), row, row_nulls, &slot->tts_isnull[column]);
		column++;
	}
	values[column] = Int64GetDatum(1);
	dt_sorter_put(reader->sort);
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
report_versions(LogReader *reader)
{
	const Crossings *crossings = reader->crossings;
	HASHCTL control = {.keysize = sizeof(uint64),
					   .entrysize = sizeof(Crossed),
					   .hcxt = CurrentMemoryContext};
	HTAB *crossed =
		hash_create("crossed rows", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	DtImageType *types = dt_image_types(reader->found->desc);
	TupleTableSlot *slot = reader->sort->output;
	Datum *values = slot->tts_values + VERSION_NFIELDS;
	bool *nulls = slot->tts_isnull + VERSION_NFIELDS;
	Version previous = {.came = true};

	while (dt_sorter_next(reader->sort))
	{
		MemoryContext caller = MemoryContextSwitchTo(reader->row_context);
		Version version;
		bool is_update;

		version = (Version){DatumGetInt64(slot->tts_values[VERSION_TRANSACTION]),
							DatumGetInt64(slot->tts_values[VERSION_CAME]) != 0,
							DatumGetInt64(slot->tts_values[VERSION_FROZEN]) != 0,
							dt_image_hash_row(types, list_length(reader->outputs), values, nulls)};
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
	LogReader *reader = arg;
	DtOrigin *origin = reader->crossings->origin;
	ListCell *cell;

	reader->predicate = dt_row_expr_prepare(origin->predicate);
	foreach(cell, reader->crossings->columns)
		reader->outputs = lappend(reader->outputs,
								  dt_row_expr_prepare(
									  (Expr *) dt_expr_substitute(lfirst(cell), origin->outputs)));
	reader->sort = dt_sorter_begin(VERSION_NFIELDS, INT8OID, reader->found->desc);
	dt_capture_read_batches(reader->crossings->feed,
							origin->source,
							begin_batch,
							sort_version,
							reader);
	report_versions(reader);
	dt_sorter_end(reader->sort);
}

/*
 * Returns those columns, with the weight 1, of each row that may have entered the region
 * among the feed's changes.  Returns NULL if the log cannot tell.
 */
static DtRows *
find_crossings(const Crossings *crossings)
{
	LogReader reader = {crossings, dt_rows_create(dt_builder_changes_desc(crossings->columns))};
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

/*
 * Weigh the evidence that a row has entered the region.
 *
 * A row that the query gives in the region, and that the table lacks, has either entered
 * it or is late, erased or left out of a backfill.  It has entered if a row like it
 * has been outside.  The evidence is, as far as there is any:
 *
 * - The log of the source that the predicate reads, as above.
 * - The netted changes, in which a row outside the region went and none like it came.
 *
 * Rows are alike if they have one key.  Rows without a key are alike if they agree in all
 * that the log gives of them, or failing that in the columns that the predicate does not read.
 *
 * Only the log shows a row that came and entered between two refreshes.  Without it, a new
 * row is taken to be late if the region is bounded, as history is.  But nearly every row of
 * a region such as "status = 'closed'" has entered it, so there a new key is let in.
 */

#define WANTED_NAME "wanted"

/* Some columns of the rows that have entered. */
typedef struct Wanted
{
	List *columns; /* Vars */
	DtRows *rows;  /* NULL for any row */
	bool are_keys; /* and none has a NULL, so a frozen row with one of them can be looked up */
} Wanted;

struct DtEntrants
{
	const DtRegionContext *known;
	DtTarget *target;
	Crossings crossings; /* without an origin if the log is of no use */

	List *columns; /* by which changes are alike; NIL if they cannot tell */
	DtNetter
		*vacated; /* those of them, with a positive weight if more left the outside than came */
	DtNetter *arrived; /* likewise, if more came into the region than left it */
	DtRows *arrivals;  /* the frozen rows that came; NULL if the query must be asked for them */

	DtNetter *entering;
	DtNetter *doubtful; /* arrivals that are like a stored row */
	DtLocator *locator;
};

static List *
all_columns(DtTarget *target)
{
	List *columns = NIL;

	for (int column = 1; column <= target->ncolumns; column++)
		columns = lappend(columns, dt_builder_var(1, target->changes_desc, column));
	return columns;
}

static Crossings
plan_crossings(const DtRegionContext *known, DtTarget *target)
{
	DtOrigin *origin = known->feed != NULL ?
						   dt_region_origin(known->plan, known->region->predicate) :
						   NULL;
	List *key = known->identity.key;
	List *columns = key != NIL ? key : all_columns(target);
	Crossings crossings = {known->feed, origin, .are_stable = known->identity.can_cross};

	/* A copy of shards' rows has no log. */
	if (origin != NULL && list_member_oid(known->plan->copies, origin->source->relid))
		crossings.origin = NULL;
	if (crossings.origin == NULL)
		return crossings;
	foreach_node(Var, column, columns)
		if (list_nth(origin->outputs, column->varattno - 1) != NULL)
			crossings.columns = lappend(crossings.columns, column);

	/* A refresh upstream has netted the changes, and written them in an order of its own. */
	crossings.has_updates = dt_state_load(origin->source->relid) == NULL;
	if (list_length(crossings.columns) < list_length(key) ||
		!(crossings.has_updates || crossings.are_stable))
		crossings.origin = NULL;
	return crossings;
}

/* Totals and ranks agree by chance, and so do the rows of two different queries. */
static List *
likeness(const DtRegionContext *known, DtTarget *target)
{
	Bitmapset *read = dt_expr_columns((Node *) known->region->predicate);
	List *columns = all_columns(target);
	ListCell *cell;

	if (known->identity.key != NIL)
		return known->identity.can_cross ? known->identity.key : NIL;
	if (!known->same_query || dt_region_summarizes(known->plan->query))
		return NIL;
	foreach(cell, columns)
		if (bms_is_member(lfirst_node(Var, cell)->varattno, read))
			columns = foreach_delete_current(columns, cell);
	return columns;
}

DtEntrants *
dt_entrants_begin(const DtRegionContext *known, DtTarget *target, bool sees_frozen)
{
	DtEntrants *entrants = palloc(sizeof(DtEntrants));

	*entrants = (DtEntrants){known, target, plan_crossings(known, target), likeness(known, target)};
	if (entrants->crossings.origin == NULL && entrants->columns == NIL)
		return NULL;
	entrants->vacated = dt_netter_create(dt_builder_changes_desc(entrants->columns), NULL);
	entrants->arrived = dt_netter_create(dt_builder_changes_desc(entrants->columns), NULL);
	if (sees_frozen)
		entrants->arrivals = dt_rows_create(target->changes_desc);
	return entrants;
}

void
dt_entrants_note(DtEntrants *entrants, DtChange *change, bool frozen)
{
	Datum values[MaxHeapAttributeNumber];
	bool nulls[MaxHeapAttributeNumber];

	if (frozen && entrants->arrivals == NULL)
		return;
	for (int64 i = 0; frozen && i < change->weight; i++)
		dt_rows_add(entrants->arrivals, change->values, change->nulls);

	foreach_node(Var, var, entrants->columns)
	{
		int column = var->varattno - 1;

		values[foreach_current_index(var)] = change->values[column];
		nulls[foreach_current_index(var)] = change->nulls[column];
	}
	if (entrants->columns != NIL)
		dt_netter_add(frozen ? entrants->arrived : entrants->vacated,
					  values,
					  nulls,
					  frozen ? change->weight : -change->weight);
}

static void
keep_if_positive(DtChange *change, void *rows)
{
	if (change->weight > 0)
		dt_rows_add(rows, change->values, change->nulls);
}

/* Ends the netters, whether or not their evidence is needed. */
static Wanted
weigh_evidence(DtEntrants *entrants)
{
	const DtRegionContext *known = entrants->known;
	Crossings *crossings = &entrants->crossings;
	bool any_arrived = entrants->arrivals == NULL || entrants->arrivals->count > 0;
	DtRows *logged = any_arrived && crossings->origin != NULL ? find_crossings(crossings) : NULL;
	bool takes_new_keys = known->identity.can_cross && !known->region->is_bounded &&
						  !(logged != NULL && crossings->has_updates);
	Wanted wanted = {logged != NULL ? crossings->columns : entrants->columns, logged};

	if (logged == NULL)
		wanted.rows = dt_rows_create(dt_builder_changes_desc(wanted.columns));
	if (any_arrived && (logged == NULL || known->identity.can_cross))
		dt_netter_drain(entrants->vacated, keep_if_positive, wanted.rows);
	else
		dt_netter_discard(entrants->vacated);
	if (takes_new_keys)
		dt_netter_drain(entrants->arrived, keep_if_positive, wanted.rows);
	else
		dt_netter_discard(entrants->arrived);

	/* The query cannot say which keys are new, but all those that the table lacks may be. */
	if (takes_new_keys && entrants->arrivals == NULL && known->same_query &&
		dt_frozen_is_complete(RelationGetRelid(entrants->target->rel)))
	{
		dt_rows_end(wanted.rows);
		wanted.rows = NULL;
	}
	wanted.are_keys = known->identity.key != NIL && wanted.rows != NULL &&
					  memchr(wanted.rows->has_null, true, list_length(wanted.columns)) == NULL;
	return wanted;
}

/* Hashes serve for NULLs, and for types that have no equality. */
static void
keep_wanted(DtBuilder *builder, Wanted wanted)
{
	DtBuilder *inner = dt_builder_create(NULL);
	int rtindex = dt_builder_add_rows(inner, WANTED_NAME, wanted.rows->desc, wanted.rows->count);
	List *outer = list_truncate(copyObject(wanted.columns), DT_MAX_HASHED_COLUMNS);
	List *listed = NIL;

	foreach_node(Var, var, outer)
	{
		var->varlevelsup = 1;
		listed = lappend(listed,
						 dt_builder_var(rtindex, wanted.rows->desc, list_length(listed) + 1));
		if (wanted.are_keys)
			dt_builder_where(inner, dt_expr_equal((Expr *) var, llast(listed)));
	}
	if (!wanted.are_keys)
		dt_builder_where(inner, dt_expr_equal(dt_expr_row_hash(outer), dt_expr_row_hash(listed)));
	dt_builder_where(builder, dt_builder_exists(builder, inner->query));
}

/* Sends the wanted rows, of "rows" or else of the query, to a sink. */
static void
fetch_wanted(DtEntrants *entrants, Wanted wanted, DtRows *rows, DtSink sink)
{
	const DtRegionContext *known = entrants->known;
	Expr *predicate = known->region->predicate;
	QueryEnvironment *env = create_queryEnv();
	DtBuilder *builder = rows != NULL ?
							 dt_select_from_rows(rows, env, NIL) :
							 dt_select_from_query(known->plan->query, list_make1(predicate));

	if (wanted.rows != NULL && dt_rows_name(env, WANTED_NAME, wanted.rows) != NULL)
		keep_wanted(builder, wanted);
	if (known->identity.key != NIL)
		dt_identity_exclude_frozen(&known->identity, entrants->target, predicate, builder);
	dt_execute_delta(builder->query, env, sink);
}

static void
subtract_if_frozen(DtChange *row, void *arg)
{
	DtEntrants *entrants = arg;

	if (dt_frozen_contains(entrants->known->region, row->values, row->nulls))
		dt_netter_add(entrants->entering, row->values, row->nulls, -1);
}

/* Without a key, a row that has left the region and returned is known only by being stored. */
static void
ask_query(DtEntrants *entrants, Wanted wanted)
{
	fetch_wanted(entrants, wanted, NULL, dt_netter_rows_sink(entrants->entering));
	if (!wanted.are_keys && dt_netter_count(entrants->entering) > 0)
		dt_target_scan(RelationGetRelid(entrants->target->rel), subtract_if_frozen, entrants);
}

static void
enter_unless_stored(Datum *values, bool *nulls, void *arg)
{
	DtEntrants *entrants = arg;
	ItemPointerData tid;

	dt_locator_search(entrants->locator, values, nulls);
	if (!dt_locator_next(entrants->locator, &tid))
		dt_netter_add(entrants->entering, values, nulls, 1);
	else
		dt_netter_add(entrants->doubtful, values, nulls, 1);
}

/* The query says whether one that is like a stored row is that row, or a second. */
static void
search_arrivals(DtEntrants *entrants, Wanted wanted)
{
	DtTarget *target = entrants->target;
	DtRows *doubtful;

	entrants->locator = dt_locator_open(target, entrants->known->state->locator);
	entrants->doubtful = dt_netter_create(target->changes_desc, NULL);
	fetch_wanted(entrants, wanted, entrants->arrivals, (DtSink){enter_unless_stored, entrants});
	dt_locator_close(entrants->locator);

	doubtful = dt_netter_store(entrants->doubtful);
	if (doubtful->count > 0)
		ask_query(entrants, (Wanted){all_columns(target), doubtful, false});
	dt_rows_end(doubtful);
}

DtRows *
dt_entrants_finish(DtEntrants *entrants)
{
	DtRows *found = dt_rows_create(entrants->target->changes_desc);
	Wanted wanted = weigh_evidence(entrants);
	bool any_wanted = wanted.rows == NULL || wanted.rows->count > 0;

	entrants->entering = dt_netter_create(found->desc, NULL);
	if (any_wanted && entrants->arrivals == NULL)
		ask_query(entrants, wanted);
	else if (any_wanted && entrants->arrivals->count > 0)
		search_arrivals(entrants, wanted);
	dt_netter_drain(entrants->entering, keep_if_positive, found);
	dt_rows_end(wanted.rows);
	dt_rows_end(entrants->arrivals);
	return found;
}
