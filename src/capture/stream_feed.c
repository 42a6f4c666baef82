/*
 * stream_feed.c
 *		Deliver to a stream the changes to its table.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "capture/log.h"
#include "capture/retire.h"
#include "capture/stream_feed.h"
#include "capture/usage.h"
#include "compat.h"

DtSource *
dt_stream_feed_source(const DtStreamState *state)
{
	DtSource *source = palloc0(sizeof(DtSource));

	source->relid = state->source;
	source->inherit = true;
	source->defaults = palloc(list_length(state->columns) * sizeof(NullableDatum));
	foreach_node(TargetEntry, column, state->columns)
	{
		Const *value = castNode(Const, column->expr);

		source->columns = bms_add_member(source->columns, column->resno);
		source->defaults[foreach_current_index(column)] = (NullableDatum){value->constvalue,
																		  value->constisnull};
	}
	return source;
}

void
dt_stream_feed_subscribe(const DtStreamState *state)
{
	bool had_marker = dt_position_has_crash_marker(state->relid);

	(void) dt_capture_prepare(state->relid, list_make1(dt_stream_feed_source(state)));
	if (had_marker)
		dt_position_set_crash_marker(state->relid);
}

/* NULL if the stream has no log. */
static DtFeed *
make_feed(const DtStreamState *state, DtReading reading)
{
	DtLog *log = dt_registry_find_log(state->source, true);
	DtFeed *feed = dt_feed_make(state->relid,
								list_make1(dt_stream_feed_source(state)),
								reading != DT_READING_ALL);

	if (log == NULL || !dt_log_is_intact(log->relid))
		return NULL;
	feed->is_for_stream = true;
	feed->reading = reading;
	((DtChannel *) linitial(feed->channels))->log = log->relid;
	return feed;
}

static void
set_position(DtStreamState *state, DtPosition *position)
{
	position->stored_by = GetTopFullTransactionId();
	state->position = (bytea *) position;
}

bool
dt_stream_feed_start(DtStreamState *state)
{
	DtFeed *feed = make_feed(state, DT_READING_ALL);

	/* A transaction's own snapshot may be older than the capture. */
	PushCopiedSnapshot(GetLatestSnapshot());
	(void) dt_capture_open(feed, NULL);
	PopActiveSnapshot();

	set_position(state, feed->to);
	if (feed->has_unlogged)
		dt_position_set_crash_marker(state->relid);
	return feed->to->continuity != DT_UNTRUSTED;
}

void
dt_stream_feed_start_at(DtStreamState *state, const DtStreamState *other)
{
	bool has_marker = dt_position_has_crash_marker(other->relid);

	dt_position_forget(state->relid);
	set_position(state, (DtPosition *) other->position);
	if (has_marker)
		dt_position_set_crash_marker(state->relid);
}

const char *
dt_stream_feed_open(const DtStreamState *state, DtReading reading, DtFeed **feed)
{
	*feed = make_feed(state, reading);
	if (*feed == NULL)
		return psprintf("the change log of table \"%s\" was emptied", get_rel_name(state->source));
	(*feed)->peeking = true;
	return dt_feed_open(*feed, (DtPosition *) state->position);
}

static void
scan_member(const DtSource *source, Oid member, DtChangeFunction deliver, void *arg)
{
	DtColumnMap map = dt_members_map(source->relid, member, source->columns);
	Relation rel = table_open(member, NoLock);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	TableScanDesc scan = table_beginscan(rel, GetActiveSnapshot(), 0, NULL);
	Datum *values = palloc(map.ncolumns * sizeof(Datum));
	bool *nulls = palloc(map.ncolumns);

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < map.ncolumns; i++)
			values[i] = slot_getattr(slot, map.in_member[i], &nulls[i]);
		deliver(values, nulls, 1, arg);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	table_close(rel, NoLock);
}

void
dt_stream_feed_scan(const DtFeed *feed, DtChangeFunction deliver, void *arg)
{
	const DtChannel *channel = linitial(feed->channels);

	Assert(feed->reading == DT_READING_ALL);
	for (int i = 0; i < channel->family->nmembers; i++)
		scan_member(channel->source, channel->family->members[i].relid, deliver, arg);
}

void
dt_stream_feed_advance(DtStreamState *state)
{
	set_position(state, (DtPosition *) state->position);
	dt_streams_store(state);
	foreach_ptr(DtSubscription, subscription, dt_registry_subscriptions(state->relid))
		dt_retire_entries(subscription, NULL);
}

int64
dt_stream_feed_backlog(Oid relid)
{
	List *subscriptions = dt_registry_subscriptions(relid);

	/* A standby's snapshots cannot be compared with positions. */
	if (subscriptions == NIL || GetActiveSnapshot()->takenDuringRecovery)
		return 0;
	return dt_usage_unread(linitial(subscriptions));
}
