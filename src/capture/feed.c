/*
 * feed.c
 *		Read a consumer's changes, and move its position.
 *
 * Opening a feed surveys the entries since the position, and has continuity.c judge whether they
 * are complete.  Reading it delivers their rows, and those that turnover.c finds for the members
 * that came or went.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/catalog.h"
#include "capture/continuity.h"
#include "capture/feed.h"
#include "capture/locks.h"
#include "capture/member_ddl.h"
#include "capture/record.h"
#include "capture/registry.h"
#include "capture/retire.h"
#include "capture/snapshot_checks.h"
#include "compat.h"

/* Pruning costs as much as a small refresh, so such refreshes leave this much to a later one. */
#define FEW_ENTRIES 32
#define FEW_BYTES BLCKSZ

typedef struct Survey
{
	DtFeed *feed;
	DtChannel *channel;
	const char *reason; /* the first one found to rebuild */
	int64 nbytes;
	bool is_time_to_prune;
} Survey;

typedef struct Delivery
{
	bool only_insertions;
	DtChannel *channel;
	DtBatchFunction announce; /* may be NULL */
	DtChangeFunction deliver;
	void *arg;
	MemoryContext batch_context;
	MemoryContext event_context; /* a batch can refer to hundreds of large values */
} Delivery;

static int
compare_channels(const ListCell *a, const ListCell *b)
{
	const DtSource *left = ((DtChannel *) lfirst(a))->source;
	const DtSource *right = ((DtChannel *) lfirst(b))->source;

	return dt_locks_compare_logs(left->relid, left->inherit, right->relid, right->inherit);
}

DtFeed *
dt_feed_make(Oid consumer, List *sources, bool lazily)
{
	DtFeed *feed = palloc0(sizeof(DtFeed));

	feed->context = CurrentMemoryContext;
	feed->consumer = consumer;
	foreach_ptr(DtSource, source, sources)
	{
		DtChannel *channel = palloc0(sizeof(DtChannel));

		channel->source = source;
		feed->channels = lappend(feed->channels, channel);
	}

	list_sort(feed->channels, compare_channels);
	foreach_ptr(DtChannel, channel, feed->channels)
		channel->family = lazily ? dt_members_find_lazily(channel->source) :
								   dt_members_find(channel->source);
	return feed;
}

static DtLayout
source_layout(const DtSource *source)
{
	Relation rel = table_open(source->relid, NoLock);
	DtLayout layout = {.columns = palloc(bms_num_members(source->columns) * sizeof(DtBatchColumn)),
					   .defaults = source->defaults};
	int attnum = -1;

	while ((attnum = bms_next_member(source->columns, attnum)) >= 0)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), attnum - 1);

		layout.columns[layout.ncolumns++] =
			(DtBatchColumn){column->attnum, column->attlen, column->attbyval};
	}
	table_close(rel, NoLock);
	return layout;
}

static void
reading_context(void *channel)
{
	if (geterrcode() == ERRCODE_DATA_CORRUPTED)
		errcontext("reading the changes to table \"%s\"",
				   get_rel_name(((DtChannel *) channel)->source->relid));
}

static void
scan_changes(DtFeed *feed, DtChannel *channel, const DtPosition *from, DtEntryFunction visit,
			 void *arg)
{
	ErrorContextCallback context = {error_context_stack, reading_context, channel};

	error_context_stack = &context;
	if (channel->entries != NIL)
	{
		foreach_ptr(DtLogEntry, entry, channel->entries)
			visit(entry, arg);
	}
	else
	{
		dt_log_scan(channel->log, from, feed->to, visit, arg);
		if (feed->peeking && feed->reading == DT_READING_ALL)
			dt_record_peek(channel->log, visit, arg);
	}
	error_context_stack = context.previous;
}

/* That spares a small refresh a second scan of the log. */
static void
keep_if_few(Survey *survey, const DtLogEntry *entry)
{
	DtLogEntry *copy;

	if (survey->nbytes > FEW_BYTES)
		survey->channel->entries = NIL;
	else if (entry->kind == DT_ENTRY_BATCH)
	{
		copy = memcpy(palloc(sizeof(DtLogEntry)), entry, sizeof(DtLogEntry));
		copy->batch = PointerGetDatum(PG_DETOAST_DATUM_COPY(entry->batch));
		survey->channel->entries = lappend(survey->channel->entries, copy);
	}
}

/* Returns why its rows cannot be read, unless they may not be needed; or NULL. */
static const char *
survey_batch(DtChannel *channel, Datum batch)
{
	DtBatchHeader header = dt_batch_read_header(batch, &channel->layout);

	if (header.has_columns)
		channel->has_references |= header.may_have_references;
	else if (header.has_left)
		channel->has_unreadable = true;
	else
		return psprintf("a column of table \"%s\" changed", get_rel_name(channel->source->relid));
	return NULL;
}

static void
survey_entry(const DtLogEntry *entry, void *arg)
{
	Survey *survey = arg;
	DtChannel *channel = survey->channel;

	channel->nchanges += entry->nrows;

	/* An entry's serial counts entries for all backends, with nothing to store. */
	survey->nbytes += dt_log_entry_size(entry);
	survey->is_time_to_prune |= entry->serial % FEW_ENTRIES == 1 || survey->nbytes > FEW_BYTES;
	keep_if_few(survey, entry);
	if (entry->kind == DT_ENTRY_MEMBER)
	{
		dt_turnover_add(channel->turnover, dt_member_event_read(entry));
		survey->feed->has_events = true;
	}
	else if (survey->reason == NULL)
		survey->reason = entry->kind == DT_ENTRY_BATCH ?
							 survey_batch(channel, entry->batch) :
							 dt_continuity_read_marker(survey->feed, channel, entry);
}

/* Returns why the large values that the changes refer to cannot be had, or NULL. */
static const char *
find_large_values(DtFeed *feed, DtChannel *channel, const DtPosition *stored)
{
	channel->resolver = dt_resolver_create(channel->log, channel->turnover, &channel->layout);
	scan_changes(feed, channel, stored, dt_resolver_add, channel->resolver);
	if (dt_resolver_wants_values(channel->resolver))
		scan_changes(feed, channel, stored, dt_resolver_offer, channel->resolver);
	return dt_resolver_finish(channel->resolver, channel->source->relid);
}

static bool
is_readable_batch(const DtChannel *channel, const DtLogEntry *entry)
{
	return entry->kind == DT_ENTRY_BATCH &&
		   (!channel->has_unreadable ||
			dt_batch_read_header(entry->batch, &channel->layout).has_columns);
}

/* Only a row that went can refer to a large value. */
static Datum
skip_value(const DtLargeValue *reference, void *unused)
{
	return (Datum) 0;
}

static void
find_deletion_from_newcomer(const DtLogEntry *entry, void *arg)
{
	Survey *survey = arg;
	DtChannel *channel = survey->channel;
	MemoryContext scratch;
	MemoryContext caller;
	DtBatchReader reader;
	List *newcomers;
	bool found = false;

	if (survey->reason != NULL || !is_readable_batch(channel, entry))
		return;
	scratch =
		AllocSetContextCreate(CurrentMemoryContext, "dynamic_table batch", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	newcomers = dt_turnover_newcomers(channel->turnover);
	dt_batch_begin(&reader, entry->batch, &channel->layout, skip_value, NULL);
	while (!found && dt_batch_next(&reader))
		found = reader.weight < 0 && list_member_oid(newcomers, reader.member);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	if (found)
		survey->reason = psprintf("rows that came with a partition or child of table \"%s\" have "
								  "since been updated or deleted",
								  get_rel_name(channel->source->relid));
}

/* Finds the rows and values that the channel's entries stand for.  Returns why not, or NULL. */
static const char *
complete_changes(DtFeed *feed, DtChannel *channel, const DtPosition *stored)
{
	Survey survey = {feed, channel};

	survey.reason = dt_turnover_plan(channel->turnover, feed->need, feed->need_arg);
	if (survey.reason != NULL)
		return survey.reason;
	if (channel->has_unreadable && dt_turnover_wants_rows_of_leavers(channel->turnover))
		return psprintf("a column of a former partition or child of table \"%s\" changed",
						get_rel_name(channel->source->relid));
	dt_snapshot_check_scans(feed, channel);
	survey.reason = dt_continuity_check_newcomers(feed, channel);
	if (survey.reason != NULL)
		return survey.reason;
	channel->nchanges += dt_turnover_count(channel->turnover);
	if (feed->reading != DT_READING_INSERTIONS)
		return channel->has_references ? find_large_values(feed, channel, stored) : NULL;
	if (dt_turnover_newcomers(channel->turnover) != NIL)
		scan_changes(feed, channel, stored, find_deletion_from_newcomer, &survey);
	return survey.reason;
}

/* Counts the changes since "stored".  Returns why they are not complete, or NULL. */
static const char *
survey_changes(DtFeed *feed, const DtPosition *stored, uint64 *continuity)
{
	Survey survey = {feed};

	if (stored == NULL)
		return "changes to its sources were not being captured";
	if (stored->continuity == DT_UNTRUSTED)
		return "capture of its sources began after the snapshot of the previous refresh";

	foreach_ptr(DtChannel, channel, feed->channels)
	{
		survey.channel = channel;
		scan_changes(feed, channel, stored, survey_entry, &survey);
		if (survey.reason != NULL)
			return survey.reason;
	}

	feed->is_time_to_prune = survey.is_time_to_prune || feed->has_events;
	if (feed->reading != DT_READING_INSERTIONS)
	{
		survey.reason = dt_continuity_compare(feed, stored->continuity, continuity);
		if (survey.reason == NULL && feed->has_unlogged &&
			(RecoveryInProgress() || !dt_position_has_crash_marker(feed->consumer)))
			return "a crash emptied an unlogged source";
	}
	foreach_ptr(DtChannel, channel, feed->channels)
	{
		if (survey.reason == NULL)
			survey.reason = complete_changes(feed, channel, stored);
	}
	return survey.reason;
}

static DtPosition *
flush_and_take_position(DtFeed *feed)
{
	foreach_ptr(DtChannel, channel, feed->channels)
		dt_record_flush(channel->log);
	dt_catalog_advance_command();
	return dt_position_take(dt_log_sequence());
}

/* A position that is never stored can leave it to the snapshot, as on a standby it must. */
static DtPosition *
choose_end(DtFeed *feed)
{
	if (!feed->peeking)
		return flush_and_take_position(feed);
	if (feed->reading == DT_READING_ALL || GetActiveSnapshot()->takenDuringRecovery)
		return dt_position_past_all();
	return dt_position_take(0);
}

static void
begin_channel(DtFeed *feed, DtChannel *channel)
{
	dt_snapshot_check_members(feed, channel);
	channel->layout = source_layout(channel->source);
	channel->turnover = dt_turnover_create(channel->source,
										   channel->log,
										   channel->family,
										   &channel->layout,
										   feed->reading == DT_READING_INSERTIONS);
	foreach_oid(latecomer, channel->latecomers)
		dt_turnover_exclude(channel->turnover, latecomer);
	channel->entries = NIL;
	channel->nchanges = 0;
	channel->has_references = false;
	channel->has_unreadable = false;
	channel->resolver = NULL;
}

const char *
dt_feed_open(DtFeed *feed, DtPosition *stored)
{
	MemoryContext caller = MemoryContextSwitchTo(feed->context);
	const char *reason;

	dt_member_ddl_interrupt();
	feed->to = choose_end(feed);
	foreach_ptr(DtChannel, channel, feed->channels)
		begin_channel(feed, channel);

	feed->to->continuity = DT_UNTRUSTED;
	reason = dt_continuity_find_outage(feed);
	if (reason == NULL)
	{
		uint64 continuity = dt_continuity_digest(feed);

		reason = survey_changes(feed, stored, &continuity);
		if ((reason == NULL || (stored != NULL && stored->continuity == continuity) ||
			 dt_continuity_covers_snapshot(feed, stored)) &&
			!dt_continuity_misses_moved_rows(feed))
			feed->to->continuity = continuity;
	}
	feed->from = reason == NULL ? stored : NULL;

	MemoryContextSwitchTo(caller);
	return reason;
}

void
dt_capture_ask_needs(DtFeed *feed, DtNeedFunction need, void *arg)
{
	feed->need = need;
	feed->need_arg = arg;
}

const char *
dt_capture_open(DtFeed *feed, const DtState *state)
{
	DtPosition *stored = dt_position_of(state);

	/* Going back to an older snapshot would apply changes twice. */
	if (stored != NULL && dt_position_misses(dt_position_writer(stored)))
		ereport(
			ERROR,
			errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("could not serialize access due to a concurrent refresh of dynamic table \"%s\"",
				   get_rel_name(feed->consumer)),
			errhint(DT_RETRY_HINT));
	return dt_feed_open(feed, stored != NULL && !stored->abandoned ? stored : NULL);
}

static void
deliver_entry(const DtLogEntry *entry, void *arg)
{
	Delivery *delivery = arg;
	MemoryContext caller;
	DtBatchReader reader;
	bool is_in_update = false;

	if (!is_readable_batch(delivery->channel, entry))
		return;

	/* What is still in this transaction's buffer has no id, and is the latest. */
	if (delivery->announce != NULL)
		delivery->announce(FullTransactionIdIsValid(entry->xid) ? (int64) entry->xid.value :
																  PG_INT64_MAX,
						   entry->sequence,
						   delivery->arg);
	caller = MemoryContextSwitchTo(delivery->batch_context);
	dt_batch_begin(&reader,
				   entry->batch,
				   &delivery->channel->layout,
				   delivery->only_insertions ? skip_value : dt_resolver_fetch,
				   delivery->channel->resolver);
	MemoryContextSwitchTo(delivery->event_context);
	while (dt_batch_next(&reader))
	{
		bool is_wanted = (!delivery->only_insertions || (reader.weight > 0 && !is_in_update)) &&
						 dt_turnover_wants_logged(delivery->channel->turnover,
												  reader.member,
												  reader.stored.has_left);

		MemoryContextSwitchTo(caller);
		is_in_update = reader.changed != NULL;
		if (is_wanted)
			delivery->deliver(reader.values, reader.nulls, reader.weight, delivery->arg);

		/* The new image of an update shares values with the old one. */
		if (!is_in_update)
			MemoryContextReset(delivery->event_context);
		MemoryContextSwitchTo(delivery->event_context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(delivery->batch_context);
}

/* Each weight passes for a transaction of its own, so that no two rows look like an update. */
static void
deliver_turnover(Delivery *delivery, int weight)
{
	if (!dt_turnover_has_events(delivery->channel->turnover))
		return;
	if (delivery->announce != NULL)
		delivery->announce(weight > 0 ? 0 : PG_INT64_MAX - 1, 0, delivery->arg);
	dt_turnover_deliver(delivery->channel->turnover, weight, delivery->deliver, delivery->arg);
}

static DtChannel *
find_channel(const DtFeed *feed, const DtSource *source)
{
	foreach_ptr(DtChannel, channel, feed->channels)
	{
		if (channel->source->relid == source->relid && channel->source->inherit == source->inherit)
			return channel;
	}
	elog(ERROR, "relation %u is not a source of dynamic table %u", source->relid, feed->consumer);
	return NULL;
}

List *
dt_capture_logs(const DtFeed *feed)
{
	List *logs = NIL;

	foreach_ptr(DtChannel, channel, feed->channels)
		logs = lappend_oid(logs, channel->log);
	return logs;
}

List *
dt_capture_scanned(const DtFeed *feed)
{
	List *relids = NIL;

	foreach_ptr(DtChannel, channel, feed->from != NULL ? feed->channels : NIL)
		relids = list_concat_unique_oid(relids, dt_turnover_scanned(channel->turnover));
	return relids;
}

bool
dt_capture_has_events(const DtFeed *feed)
{
	return feed->has_events;
}

/* A parent's constraint says nothing of the rows of a child that has left. */
bool
dt_capture_is_between_commits(const DtFeed *feed, TransactionId creator)
{
	return !feed->peeking && !feed->has_events && feed->from->own_sequence == 0 &&
		   feed->to->own_sequence == 0 && dt_position_sees_xid(feed->from, creator);
}

int64
dt_capture_count(const DtFeed *feed, const DtSource *source)
{
	return find_channel(feed, source)->nchanges;
}

void
dt_capture_read(DtFeed *feed, DtSource *source, DtChangeFunction deliver, void *arg)
{
	dt_capture_read_batches(feed, source, NULL, deliver, arg);
}

void
dt_capture_read_batches(DtFeed *feed, DtSource *source, DtBatchFunction announce,
						DtChangeFunction deliver, void *arg)
{
	Delivery delivery = {feed->reading == DT_READING_INSERTIONS,
						 find_channel(feed, source),
						 announce,
						 deliver,
						 arg};

	if (feed->from == NULL)
		elog(ERROR, "changes for dynamic table %u are not complete", feed->consumer);
	if (delivery.channel->nchanges == 0)
		return;

	feed->was_read = true;
	delivery.batch_context =
		AllocSetContextCreate(CurrentMemoryContext, "dynamic_table batch", ALLOCSET_DEFAULT_SIZES);
	delivery.event_context =
		AllocSetContextCreate(CurrentMemoryContext, "dynamic_table event", ALLOCSET_DEFAULT_SIZES);
	deliver_turnover(&delivery, 1);
	scan_changes(feed, delivery.channel, feed->from, deliver_entry, &delivery);
	deliver_turnover(&delivery, -1);
	MemoryContextDelete(delivery.event_context);
	MemoryContextDelete(delivery.batch_context);
}

void
dt_capture_advance(DtFeed *feed, DtState *state)
{
	Assert(feed->to != NULL && !feed->peeking && state->relid == feed->consumer);
	dt_capture_recheck(feed);
	dt_position_set(state, feed->to);
	if (feed->has_unlogged)
		dt_position_set_crash_marker(feed->consumer);
}

void
dt_capture_prune(DtFeed *feed)
{
	ListCell *cell;

	if (feed->was_read && !feed->is_time_to_prune)
		return;
	foreach(cell, dt_registry_subscriptions(feed->consumer))
		dt_retire_entries(lfirst(cell), feed->to);
}
