/*
 * frozen.c
 *		Which rows of a dynamic table are frozen, and from when.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "binding/condition.h"
#include "capture/position.h"
#include "catalog/private.h"
#include "catalog/replication.h"
#include "catalog/state.h"
#include "compat.h"
#include "compiler/region.h"
#include "compiler/tree/clock.h"
#include "history/activity.h"
#include "refresh/apply/target.h"
#include "refresh/filter/frozen.h"

typedef enum Loading
{
	LOADING_NONE,
	LOADING_ENDED, /* since the table's last refresh */
	LOADING_UNDER_WAY
} Loading;

/*
 * Tell whether the history that a dynamic table is to freeze has reached it.
 *
 * These look at the table's sources, also those of the dynamic tables upstream.
 */

/* The table whose progress is wanted. */
typedef struct Consumer
{
	DtPosition *position; /* may be NULL */
	TimestampTz data_timestamp;
} Consumer;

static bool
has_seen(const DtPosition *position, const DtInitialCopy *copy)
{
	return position != NULL && dt_position_sees_xid(position, copy->changed_by);
}

/*
 * A refresh that finds no change stores no position.  But one that came after the
 * consumer's last has seen all that the consumer did.
 */
static bool
has_passed_on(const DtState *upstream, const DtInitialCopy *copy, const Consumer *consumer)
{
	return has_seen(dt_position_of(upstream), copy) ||
		   (has_seen(consumer->position, copy) &&
			dt_activity_data_timestamp(upstream) > consumer->data_timestamp);
}

/* A publication can name a partition, or a table that has it as one. */
static List *
copies_into(Oid source, List *copies)
{
	List *relatives = list_concat(find_all_inheritors(source, NoLock, NULL),
								  get_partition_ancestors(source));
	List *found = NIL;

	foreach_ptr(DtInitialCopy, copy, copies)
		if (list_member_oid(relatives, copy->relid))
			found = lappend(found, copy);
	return found;
}

/* The copies that reach a dynamic table.  One that a table upstream has yet to read is not done. */
static List *
copies_reaching(Oid relid, List *copies, const Consumer *consumer)
{
	List *inputs = dt_state_inputs(relid);
	List *found = NIL;
	ListCell *input;

	check_stack_depth();
	foreach(input, inputs)
	{
		DtState *upstream = dt_state_load(lfirst_oid(input));
		List *own = upstream != NULL ? copies_reaching(upstream->relid, copies, consumer) :
									   copies_into(lfirst_oid(input), copies);

		foreach_ptr(DtInitialCopy, initial_copy, upstream != NULL ? own : NIL)
			initial_copy->done &= has_passed_on(upstream, initial_copy, consumer);
		found = list_concat_unique_ptr(found, own);
	}
	return found;
}

/* The progress of subscriptions' initial copies, as of the active snapshot. */
static Loading
loading_progress(const DtState *state)
{
	List *copies = dt_replication_copies();
	Loading progress = LOADING_NONE;
	Consumer consumer;

	if (copies == NIL)
		return progress;
	consumer = (Consumer){dt_position_of(state), state->data_timestamp};
	copies = copies_reaching(state->relid, copies, &consumer);
	foreach_ptr(DtInitialCopy, copy, copies)
	{
		if (!copy->done)
			return LOADING_UNDER_WAY;
		if (!has_seen(consumer.position, copy))
			progress = LOADING_ENDED;
	}
	return progress;
}

static bool
is_empty(Oid relid, Snapshot snapshot)
{
	Relation rel = table_open(relid, AccessShareLock);
	TableScanDesc scan = table_beginscan_strat(rel, snapshot, 0, NULL, true, false);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	bool found = table_scan_getnextslot(scan, ForwardScanDirection, slot);

	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	table_close(rel, NoLock);
	return !found;
}

bool
dt_frozen_has_no_rows(Oid relid)
{
	foreach_oid(heap, dt_partitions_or_self(relid, NoLock))
		if (!is_empty(heap, SnapshotSelf))
			return false;
	return true;
}

/* A foreign table may have rows, for all that we know. */
static bool
is_empty_source(Oid source)
{
	List *members = find_all_inheritors(source, AccessShareLock, NULL);

	foreach_oid(member, members)
	{
		char kind = get_rel_relkind(member);

		if (kind != RELKIND_PARTITIONED_TABLE &&
			!(RELKIND_HAS_TABLE_AM(kind) && is_empty(member, GetActiveSnapshot())))
			return false;
	}
	return true;
}

/* Does the table read tables, and does the active snapshot find all of them empty? */
static bool
loading_is_yet_to_begin(Oid relid)
{
	List *relids = dt_state_inputs(relid);
	bool reads_table = false;

	/* The list grows. */
	for (int i = 0; i < list_length(relids); i++)
	{
		Oid input = list_nth_oid(relids, i);

		if (dt_state_load(input) != NULL)
			relids = list_concat_unique_oid(relids, dt_state_inputs(input));
		else if (is_empty_source(input))
			reads_table = true;
		else
			return false;
	}
	return reads_table;
}

/*
 * Which rows of a dynamic table are frozen.
 *
 * A predicate on time is read at an instant that the state keeps.  That follows
 * the data timestamp and the watermark, except while the region would shrink.  A dump carries
 * it with the private data.  After one that has none, it is estimated from the rows.
 *
 * A region comes into force after the refresh that computes its rows.  That is put
 * off while they have yet to arrive, or the history would be frozen as empty.
 */

/* The state's instant while the table's rows are not to be frozen yet. */
#define DEFERRED DT_NOBEGIN

/* The times between which an estimate is sought. */
#define YEAR_2000 1
#define EARLIEST_WATERMARK (-2000 * 365 * USECS_PER_DAY)
#define LATEST_WATERMARK (8000 * 365 * USECS_PER_DAY)

/* Keys of private data. */
#define RESTORED_INSTANT DT_FROZEN_KEYS "as_of"
#define COMPLETE DT_FROZEN_KEYS "complete"

typedef struct Count
{
	DtRegion *region;
	int64 rows;
} Count;

static void
copy_value(Oid relid, const char *key, const char *value, void *result)
{
	*(char **) result = pstrdup(value);
}

/* NULL if there is none. */
static char *
private_value(Oid relid, const char *key)
{
	char *value = NULL;

	dt_private_scan(relid, key, copy_value, &value);
	return value;
}

DtInstant
dt_frozen_instant(const DtState *state)
{
	char *restored = state->frozen_as_of == 0 ? private_value(state->relid, RESTORED_INSTANT) :
												NULL;

	return (DtInstant){restored != NULL ? strtoi64(restored, NULL, 10) : state->frozen_as_of,
					   dt_watermark_copy(dt_watermark_load(state))->frozen};
}

void
dt_frozen_dump(DtPrivateFunction receive, void *arg)
{
	List *states = dt_state_load_all();

	foreach_ptr(DtState, state, states)
	{
		if (state->frozen_as_of != 0)
			receive(state->relid,
					RESTORED_INSTANT,
					psprintf(INT64_FORMAT, state->frozen_as_of),
					arg);
	}
}

static TimestampTz
present_time(const DtDefinition *definition, const DtState *state)
{
	TimestampTz instant = dt_frozen_instant(state).now;

	if (instant != 0 && instant != DEFERRED)
		return instant;
	if (definition->frozen_as_of != 0)
		return Min(definition->frozen_as_of, GetCurrentTimestamp());
	return GetCurrentTimestamp();
}

bool
dt_frozen_is_deferred(const DtState *state)
{
	return state->frozen_as_of == DEFERRED;
}

/* A table can get its rows after its guard, from a dump of the data alone. */
static bool
is_in_force(const DtDefinition *definition, const DtState *state)
{
	if (dt_frozen_instant(state).now == DEFERRED)
		return false;
	return state->frozen_as_of != 0 || definition->frozen_erased ||
		   !dt_frozen_has_no_rows(state->relid);
}

bool
dt_frozen_is_complete(Oid relid)
{
	return private_value(relid, COMPLETE) != NULL;
}

void
dt_frozen_note_complete(Oid relid, bool complete)
{
	if (complete == dt_frozen_is_complete(relid))
		return;
	if (complete)
		dt_private_add(relid, COMPLETE, "true");
	else
		dt_private_remove(relid, COMPLETE);
	CommandCounterIncrement();
}

void
dt_frozen_set_instant(DtState *state, DtInstant instant)
{
	DtWatermarkState *watermark = dt_watermark_load(state);

	if (state->frozen_as_of == 0)
		dt_private_remove(state->relid, RESTORED_INSTANT);
	CommandCounterIncrement();
	state->frozen_as_of = instant.now;

	if (instant.now == 0 || instant.now == DEFERRED)
		instant.watermark = DT_UNKNOWN_WATERMARK;
	if (watermark == NULL && TIMESTAMP_NOT_FINITE(instant.watermark))
		return;
	watermark = dt_watermark_copy(watermark);
	watermark->frozen = instant.watermark;
	(void) dt_watermark_set(state, watermark);
}

void
dt_frozen_enforce(DtState *state, DtInstant instant)
{
	if (loading_progress(state) != LOADING_NONE)
		instant.now = DEFERRED;
	dt_frozen_set_instant(state, instant);
}

DtRegion *
dt_frozen_region_at(const DtDefinition *definition, DtInstant instant)
{
	Expr *written = dt_condition_analyze(definition->relid, &definition->frozen, DT_FROZEN_CLAUSE);
	DtRegion *region = palloc(sizeof(DtRegion));

	region->instant = instant;
	region->predicate = dt_region_at(written, instant);
	region->test = dt_row_expr_prepare(region->predicate);
	region->is_bounded = dt_region_is_bounded(written);
	region->growing = dt_clock_is_read((Node *) written) ? written : NULL;
	return region;
}

bool
dt_frozen_contains(DtRegion *region, Datum *values, bool *nulls)
{
	return region != NULL && dt_row_expr_is(region->test, true, values, nulls);
}

static void
count_if_frozen(DtChange *row, void *arg)
{
	Count *count = arg;

	count->rows += dt_frozen_contains(count->region, row->values, row->nulls);
}

int64
dt_frozen_count(Oid relid, DtRegion *region)
{
	Count count = {region};

	if (region != NULL)
		dt_target_scan(relid, count_if_frozen, &count);
	return count.rows;
}

static int64
count_at(const DtDefinition *definition, DtInstant instant)
{
	return dt_frozen_count(definition->relid, dt_frozen_region_at(definition, instant));
}

/*
 * Any stored row of the region at "instant" may have been frozen when it was dumped.  But newer
 * rows may have been pending, so this turns one of its clocks back as far as keeps all the stored
 * ones.  Returns false, and leaves the clock alone, if it makes no difference to them.
 */
static bool
turn_back(const DtDefinition *definition, DtInstant *instant, TimestampTz *clock,
		  TimestampTz too_early)
{
	int64 nfrozen = count_at(definition, *instant);
	TimestampTz enough = *clock;
	bool matters;

	*clock = too_early;
	matters = nfrozen > 0 && count_at(definition, *instant) < nfrozen;
	while (matters && enough - too_early > 1)
	{
		*clock = too_early + (enough - too_early) / 2;
		if (count_at(definition, *instant) >= nfrozen)
			enough = *clock;
		else
			too_early = *clock;
	}
	*clock = enough;
	return matters;
}

/* The region's watermark, if it has to be estimated, is at most "latest". */
static DtRegion *
present_region(const DtDefinition *definition, const DtState *state, TimestampTz latest)
{
	DtInstant instant;
	DtRegion *region;

	if (definition->frozen.text == NULL || state == NULL || !is_in_force(definition, state))
		return NULL;
	instant = (DtInstant){present_time(definition, state), dt_frozen_instant(state).watermark};
	if (instant.watermark != DT_UNKNOWN_WATERMARK)
		return dt_frozen_region_at(definition, instant);

	region = dt_frozen_region_at(definition, (DtInstant){instant.now, DT_NO_WATERMARK});
	if (!dt_clock_reads_watermark((Node *) region->growing))
		return region;
	instant.watermark = latest != DT_NO_WATERMARK ? latest : LATEST_WATERMARK;
	if (!turn_back(definition, &instant, &instant.watermark, EARLIEST_WATERMARK))
		return region;
	return dt_frozen_region_at(definition, instant);
}

DtRegion *
dt_frozen_region(const DtDefinition *definition, const DtState *state)
{
	return present_region(definition, state, DT_NO_WATERMARK);
}

DtRegion *
dt_frozen_begin(const DtDefinition *definition, DtState *state, TimestampTz watermark)
{
	DtRegion *region = present_region(definition, state, watermark);

	if (region != NULL && dt_clock_reads_now((Node *) region->growing) &&
		definition->frozen_as_of == 0 && dt_frozen_instant(state).now == 0 &&
		turn_back(definition, &region->instant, &region->instant.now, YEAR_2000))
		region = dt_frozen_region_at(definition, region->instant);
	if (region == NULL || definition->frozen_erased || loading_progress(state) == LOADING_NONE ||
		dt_frozen_count(state->relid, region) > 0)
		return region;

	/* Late rows have been ignored, and the stages have skipped them. */
	state->frozen_as_of = DEFERRED;
	state->rebuild_reason = "a subscription has copied rows for its frozen region";
	return NULL;
}

/* The state's time after a refresh that began with no region in force. */
static TimestampTz
first_time(const DtState *state, TimestampTz instant)
{
	if (loading_progress(state) == LOADING_UNDER_WAY)
		return DEFERRED;
	if (dt_frozen_has_no_rows(state->relid))
		return 0;
	return loading_is_yet_to_begin(state->relid) ? DEFERRED : instant;
}

bool
dt_frozen_advance(const DtDefinition *definition, DtRegion *region, DtState *state,
				  DtInstant instant)
{
	TimestampTz before = state->frozen_as_of;

	if (definition->frozen.text == NULL)
		state->frozen_as_of = 0;
	else if (region == NULL)
	{
		dt_frozen_set_instant(state,
							  (DtInstant){first_time(state, instant.now), instant.watermark});
		if (state->frozen_as_of == instant.now)
			dt_frozen_note_complete(state->relid,
									!dt_frozen_region_at(definition, instant)->is_bounded);
	}
	else
	{
		bool grows = region->growing != NULL &&
					 dt_region_grows(region->growing, region->instant, instant);

		if (grows || before == 0 || state->watermark != NULL)
			dt_frozen_set_instant(state, grows ? instant : region->instant);
	}
	return state->frozen_as_of != before;
}
