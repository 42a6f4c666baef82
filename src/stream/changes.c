/*
 * changes.c
 *		Compute the rows of a stream, whoever may see them.
 *
 * As in Snowflake, a transaction's own changes reach a stream only once it has committed.  So
 * no savepoint can take back a change that was delivered, and a statement may write the table
 * from its stream.
 *
 * The initial rows are not stored: they are the table's rows less the changes since.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/catalog.h"
#include "base/locking.h"
#include "base/widening.h"
#include "capture/stream_feed.h"
#include "compat.h"
#include "refresh/rows/netter.h"
#include "stream/changes.h"
#include "stream/definition.h"
#include "stream/key.h"

/* Staleness */

static void
report_stale(Oid relid, const char *reason)
{
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("stream \"%s\" is stale: %s", get_rel_name(relid), reason),
			errdetail("Some changes to its table can no longer be delivered."),
			errhint("Use CREATE OR REPLACE STREAM, with SHOW_INITIAL_ROWS = TRUE to get all rows "
					"again."));
}

void
dt_changes_report_conflict(Oid relid)
{
	ereport(ERROR,
			errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("could not serialize access due to a concurrent consumer of stream \"%s\"",
				   get_rel_name(relid)),
			errdetail("It was consumed or replaced after the changes that this transaction sees "
					  "were determined."),
			errhint("The transaction might succeed if retried."));
}

static const char *
known_staleness(const DtStreamState *state)
{
	if (state == NULL)
		return "it was restored from a dump, which holds no change log";
	return state->stale_reason;
}

void
dt_changes_check_state(Oid relid, const DtStreamState *state)
{
	if (known_staleness(state) != NULL)
		report_stale(relid, known_staleness(state));
}

/* DDL that no event trigger saw must not make us read a value as another type. */
static const char *
compare_columns(const DtStreamState *state)
{
	Relation rel = try_table_open(state->source, NoLock);
	int nmatching = 0;
	int nstored = 0;

	if (rel == NULL)
		return "its table was dropped";
	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), i);
		TargetEntry *known = get_tle_by_resno(state->columns, column->attnum);

		if (column->attisdropped || dt_column_is_virtual(column))
			continue;
		nstored++;
		if (known != NULL && dt_widening_type(castNode(Const, known->expr)->consttype) ==
								 dt_widening_type(column->atttypid))
			nmatching++;
	}
	table_close(rel, NoLock);
	if (nmatching == nstored && nstored == list_length(state->columns))
		return NULL;
	return psprintf("the columns of table \"%s\" changed", get_rel_name(state->source));
}

/* DDL locks the table first, and we the stream.  If that is a deadlock, it is we who fail. */
static const char *
lock_table(Oid relid, DtStreamState **state)
{
	*state = dt_streams_load(relid);
	if (known_staleness(*state) != NULL)
		return known_staleness(*state);
	dt_locking_acquire_more(
		dt_locking_add_relations(NIL, list_make1_oid((*state)->source), AccessShareLock));
	*state = dt_streams_load(relid);
	return known_staleness(*state) != NULL ? known_staleness(*state) : compare_columns(*state);
}

DtStreamState *
dt_changes_lock_table(Oid relid)
{
	DtStreamState *state;
	const char *reason = lock_table(relid, &state);

	if (reason != NULL)
		report_stale(relid, reason);
	return state;
}

/* Opening the log */

static void
load_again(void *arg)
{
	DtStreamState **state = arg;

	*state = dt_streams_load((*state)->relid);
}

/* A snapshot still sees the entries that a later consumer has pruned, and their position. */
static void
go_back_to_snapshot(DtStreamState *state)
{
	DtStreamState *earlier = state;

	dt_catalog_read_as_of_snapshot(load_again, &earlier);
	if (earlier == NULL || earlier->created_on != state->created_on || earlier->position == NULL ||
		dt_position_misses(dt_position_writer((DtPosition *) earlier->position)))
		dt_changes_report_conflict(state->relid);
	state->position = earlier->position;
	state->has_initial_rows = earlier->has_initial_rows;
}

static bool
is_new(const DtStreamState *state)
{
	return TransactionIdIsCurrentTransactionId(dt_position_writer((DtPosition *) state->position));
}

/* Pushes a snapshot, which the caller must pop. */
static const char *
open_feed(const DtStreamState *state, DtReading reading, DtFeed **feed)
{
	/* The position of a new stream may be ahead of the transaction's snapshot. */
	PushCopiedSnapshot(is_new(state) ? GetLatestSnapshot() : GetActiveSnapshot());
	GetActiveSnapshot()->curcid = reading == DT_READING_ALL ? GetCurrentCommandId(false) :
															  FirstCommandId;
	return dt_stream_feed_open(state, reading, feed);
}

/* Whether a refresh updates a row or replaces it is chance, so only the net result can tell. */
static DtReading
usual_reading(const DtStreamState *state)
{
	return dt_stream_options(state->relid).append_only && dt_state_load(state->source) == NULL ?
			   DT_READING_INSERTIONS :
			   DT_READING_COMMITTED;
}

const char *
dt_changes_examine(Oid relid, int64 *count)
{
	DtStreamState *state;
	const char *reason = lock_table(relid, &state);
	DtFeed *feed;

	*count = 0;
	if (reason != NULL)
		return reason;
	go_back_to_snapshot(state);
	if (is_new(state))
		return NULL;
	reason =
		open_feed(state, state->has_initial_rows ? DT_READING_ALL : usual_reading(state), &feed);
	if (reason == NULL)
		*count = dt_capture_count(feed, dt_stream_feed_source(state));
	PopActiveSnapshot();
	return reason;
}

/* Netting and pairing */

typedef struct Collector
{
	DtChanges *changes;
	int ncolumns;
	DtImageType *types;
	Bitmapset *key; /* columns, from 0 */
	bool is_append_only;
	DtNetter *netter;		   /* NULL if there are only insertions */
	MemoryContext row_context; /* for what adding a row leaks */
	Datum *values;
	bool *nulls;

	DtChange held; /* a row that waits for the other of its update; its weight is 0 if none does */
	MemoryContext held_context;
} Collector;

/* The rows must outlast a TRUNCATE later in the transaction, so none may point into the table. */
static void
put_row(Collector *collector, const Datum *values, const bool *nulls, DtChangeKind kind)
{
	if (collector->is_append_only && kind != DT_CHANGE_INSERT)
		return;
	for (int i = 0; i < collector->ncolumns; i++)
	{
		Datum value = values[i];

		if (!nulls[i] && collector->types[i].length == -1 &&
			VARATT_IS_EXTERNAL(DatumGetPointer(value)))
			value = PointerGetDatum(detoast_external_attr((void *) DatumGetPointer(value)));
		collector->values[i] = value;
		collector->nulls[i] = nulls[i];
	}
	collector->values[collector->ncolumns] = Int64GetDatum(kind);
	tuplestore_putvalues(collector->changes->rows,
						 collector->changes->desc,
						 collector->values,
						 collector->nulls);
	collector->changes->count++;
}

static void
put_copies(DtChange *change, void *collector)
{
	for (int64 i = 0; i < change->weight || i < -change->weight; i++)
	{
		CHECK_FOR_INTERRUPTS();
		put_row(collector,
				change->values,
				change->nulls,
				change->weight > 0 ? DT_CHANGE_INSERT : DT_CHANGE_DELETE);
	}
}

static bool
is_update(const Collector *collector, const DtChange *a, const DtChange *b)
{
	if ((a->weight != 1 && a->weight != -1) || b->weight != -a->weight)
		return false;
	return dt_change_same_key(collector->types, collector->key, a, b);
}

/* The netter gives the rows of a key one after the other. */
static void
pair_rows(DtChange *change, void *arg)
{
	Collector *collector = arg;
	DtChange *held = &collector->held;

	if (is_update(collector, held, change))
	{
		DtChange *old = held->weight < 0 ? held : change;
		DtChange *new = held->weight < 0 ? change : held;

		put_row(collector, old->values, old->nulls, DT_CHANGE_UPDATE_OLD);
		put_row(collector, new->values, new->nulls, DT_CHANGE_UPDATE_NEW);
		held->weight = 0;
		return;
	}
	put_copies(held, collector);
	*held = *dt_change_hold(change, collector->changes->desc, collector->held_context);
}

static void
add_change(Datum *values, bool *nulls, int weight, void *arg)
{
	Collector *collector = arg;
	MemoryContext caller = MemoryContextSwitchTo(collector->row_context);

	if (collector->netter != NULL)
		dt_netter_add(collector->netter, values, nulls, weight);
	else
		put_row(collector, values, nulls, DT_CHANGE_INSERT);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(collector->row_context);
}

static void
undo_change(Datum *values, bool *nulls, int weight, void *collector)
{
	add_change(values, nulls, -weight, collector);
}

static void
note_deletion(Datum *values, bool *nulls, int weight, void *found)
{
	if (weight < 0)
		*(bool *) found = true;
}

/* Reading the log twice costs far less than netting it.  Partitions would be scanned twice. */
static bool
may_have_deletions(DtFeed *feed, DtSource *source)
{
	bool found = dt_capture_has_events(feed);

	if (!found)
		dt_capture_read(feed, source, note_deletion, &found);
	return found;
}

static void
collect_initial_rows(Collector *collector, DtFeed *feed, DtSource *source)
{
	collector->netter = dt_netter_create(collector->changes->desc, NULL);
	dt_stream_feed_scan(feed, add_change, collector);
	dt_capture_read(feed, source, undo_change, collector);
	dt_netter_drain(collector->netter, put_copies, collector);
}

static void
collect_net_changes(Collector *collector, DtFeed *feed, DtSource *source)
{
	DtChanges *changes = collector->changes;
	DtHasher *hasher = changes->key.exists ? dt_hasher_create() : NULL;

	foreach_node(TargetEntry, column, changes->state->columns)
	{
		if (!bms_is_member(column->resno, changes->key.attnums))
			continue;
		collector->key = bms_add_member(collector->key, foreach_current_index(column));
		dt_hasher_add_image(hasher,
							foreach_current_index(column),
							castNode(Const, column->expr)->consttype);
	}
	collector->netter = dt_netter_create(changes->desc, hasher);
	collector->held_context =
		AllocSetContextCreate(CurrentMemoryContext, "held change", ALLOCSET_DEFAULT_SIZES);
	dt_capture_read(feed, source, add_change, collector);
	dt_netter_drain(collector->netter, changes->key.exists ? pair_rows : put_copies, collector);
	put_copies(&collector->held, collector);
}

static void
collect(DtChanges *changes, DtReading reading)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "stream changes", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	DtSource *source = dt_stream_feed_source(changes->state);
	int natts = changes->desc->natts;
	Collector collector = {changes,
						   natts - 1,
						   dt_image_types(changes->desc),
						   .is_append_only = dt_stream_options(changes->state->relid).append_only,
						   .values = palloc(natts * sizeof(Datum)),
						   .nulls = palloc0(natts)};
	DtFeed *feed;
	const char *reason = open_feed(changes->state, reading, &feed);

	if (reason != NULL)
		report_stale(changes->state->relid, reason);
	collector.row_context = AllocSetContextCreate(scratch, "stream change", ALLOCSET_DEFAULT_SIZES);
	if (reading == DT_READING_ALL)
		collect_initial_rows(&collector, feed, source);
	else if (reading == DT_READING_INSERTIONS || !may_have_deletions(feed, source))
		dt_capture_read(feed, source, add_change, &collector);
	else
		collect_net_changes(&collector, feed, source);
	PopActiveSnapshot();

	MemoryContextSwitchTo(caller);
	if (reading != DT_READING_ALL && !GetActiveSnapshot()->takenDuringRecovery)
		changes->end = (DtPosition *) DatumGetByteaPCopy(PointerGetDatum(feed->to));
	MemoryContextDelete(scratch);
}

static TupleDesc
describe_rows(List *columns)
{
	TupleDesc desc = CreateTemplateTupleDesc(list_length(columns) + 1);

	foreach_node(TargetEntry, column, columns)
		TupleDescInitEntry(desc,
						   foreach_current_index(column) + 1,
						   column->resname,
						   castNode(Const, column->expr)->consttype,
						   -1,
						   0);
	TupleDescInitEntry(desc, desc->natts, "kind", INT8OID, -1, 0);
	return desc;
}

DtChanges *
dt_changes_compute(Oid relid, Tuplestorestate *rows)
{
	DtStreamState *state = dt_changes_lock_table(relid);
	DtChanges *changes = palloc0(sizeof(DtChanges));

	go_back_to_snapshot(state);
	changes->state = state;
	changes->end = (DtPosition *) DatumGetByteaPCopy(PointerGetDatum(state->position));
	changes->key = dt_stream_find_key(state);
	changes->desc = describe_rows(state->columns);
	changes->rows = rows;

	/* Whoever waits for data before consuming would never get past an empty table. */
	if (state->has_initial_rows)
		collect(changes, DT_READING_ALL);
	if (changes->count == 0 && !is_new(state))
		collect(changes, usual_reading(state));
	return changes;
}
