/*
 * continuity.c
 *		Tell whether a feed's logs hold all that has happened to its sources.
 *
 * Some changes fire no trigger.  So a position stores its "continuity": a digest of everything
 * that its capture rested on.  That is a sum with a term for each member, and the event of one
 * that joins or leaves has its term.  If the stored digest and the events since add up to the
 * present one, the logs hold all that has happened.
 *
 * What leaves no trace there, such as ALTER COLUMN ... TYPE with a lower precision, or with
 * USING and the same type, is reported by an event trigger and leaves a marker in the log.
 *
 * Whoever reads only insertions loses none when a member leaves, and so compares no digest.  For
 * them a marker is left whenever a member goes uncaptured, since that may be gone when they look.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "base/version.h"
#include "base/widening.h"
#include "capture/continuity.h"
#include "capture/pending.h"
#include "capture/registry.h"
#include "compat.h"

/* Markers */

/*
 * Stops capturing a table that has left its source, and returns whether it did.  Only the
 * consumers that need its rows notice that, whereas a marker would stop them all.
 */
static bool
release_if_left(const DtLogTrigger *row_trigger)
{
	Oid relid = row_trigger->relid;

	if (row_trigger->left_at == 0 || dt_pending_is_being_written(relid))
		return false;
	dt_log_trigger_drop(dt_log_trigger_list_of(relid, row_trigger->log));
	return true;
}

/* A crash may have emptied the table while it was unlogged, and the digest is as it was before. */
void
dt_capture_note_logged(Oid relid)
{
	foreach_ptr(DtLogTrigger, trigger, dt_log_trigger_list_on(relid))
	{
		if (trigger->for_rows && !release_if_left(trigger))
			dt_log_append_marker(trigger->log, DT_ENTRY_LOGGED);
	}
}

static void
mark_column(const DtLogTrigger *trigger, AttrNumber attnum)
{
	for (int i = 0; i < trigger->map.ncolumns; i++)
	{
		if (trigger->map.in_member[i] == attnum && !release_if_left(trigger))
			dt_log_append_rewrite(trigger->log, trigger->map.in_source[i]);
	}
}

void
dt_capture_note_rewritten(Oid relid, const char *column)
{
	foreach_ptr(DtLogTrigger, trigger, dt_log_trigger_list_on(relid))
		mark_column(trigger, get_attnum(relid, column));
}

/* Only a table that has left can lose a column that its source keeps. */
void
dt_capture_note_column_dropped(Oid relid, AttrNumber attnum)
{
	foreach_ptr(DtLogTrigger, trigger, dt_log_trigger_list_on(relid))
	{
		if (trigger->left_at != 0)
			mark_column(trigger, attnum);
	}
}

void
dt_capture_note_disabled(Oid relid)
{
	foreach_ptr(DtLogTrigger, trigger, dt_log_trigger_list_on(relid))
	{
		if (trigger->for_rows && !trigger->sound && !trigger->retired && !release_if_left(trigger))
			dt_log_append_marker(trigger->log, DT_ENTRY_DISABLED);
	}
}

static const char *
describe_marker(DtEntryKind kind, Oid source)
{
	const char *name = get_rel_name(source);

	switch (kind)
	{
		case DT_ENTRY_TRUNCATED:
			return psprintf("table \"%s\" was truncated", name);
		case DT_ENTRY_OVERSIZED:
			return psprintf("a row of table \"%s\" was too large to capture", name);
		case DT_ENTRY_OVERFLOWED:
			return psprintf(
				"a transaction's changes to table \"%s\" exceeded dynamic_table.max_log_size",
				name);
		case DT_ENTRY_DISABLED:
			return psprintf("a capture trigger of table \"%s\" was disabled or altered", name);
		case DT_ENTRY_EMPTIED:
			return psprintf("the change log of table \"%s\" was emptied", name);
		case DT_ENTRY_REWRITTEN:
			return psprintf("a column of table \"%s\" was rewritten", name);
		case DT_ENTRY_LOGGED:
			return psprintf("table \"%s\" was unlogged for a time", name);
		case DT_ENTRY_UNCAPTURED:
		case DT_ENTRY_MEMBER:
			return psprintf("the partitions or children of table \"%s\" changed", name);
		case DT_ENTRY_BATCH:
		case DT_ENTRY_BUNDLE:
			break;
	}
	elog(ERROR, "unrecognized change log marker: %d", (int) kind);
	return NULL;
}

const char *
dt_continuity_read_marker(const DtFeed *feed, const DtChannel *channel, const DtLogEntry *entry)
{
	bool only_insertions = feed->reading == DT_READING_INSERTIONS;
	bool breaks = true;

	if (entry->kind == DT_ENTRY_UNCAPTURED)
		breaks = only_insertions;
	else if (entry->kind == DT_ENTRY_TRUNCATED || entry->kind == DT_ENTRY_LOGGED)
		breaks = !only_insertions;
	else if (entry->kind == DT_ENTRY_REWRITTEN)
		breaks = bms_is_member(dt_log_rewritten_column(entry), channel->source->columns);
	return breaks ? describe_marker(entry->kind, channel->source->relid) : NULL;
}

const char *
dt_continuity_find_outage(const DtFeed *feed)
{
	foreach_ptr(DtChannel, channel, feed->channels)
	{
		DtFamily *family = channel->family;
		const DtMember *member;

		if (OidIsValid(family->uncapturable))
			return psprintf("changes to table \"%s\" cannot be captured",
							get_rel_name(family->uncapturable));
		member = dt_members_find_uncaptured(family, channel->source);
		if (member != NULL)
			return describe_marker(member->row_trigger == NULL ? DT_ENTRY_MEMBER :
																 DT_ENTRY_DISABLED,
								   channel->source->relid);
	}
	return NULL;
}

/* The digest */

static void
mix(uint64 *digest, uint64 value)
{
	uint64 pair[] = {*digest, value};

	*digest = hash_bytes_extended((unsigned char *) pair, sizeof(pair), 0);
}

static void
digest_column(uint64 *digest, Oid relid, AttrNumber attnum)
{
	HeapTuple tuple = SearchSysCacheAttNum(relid, attnum);
	Form_pg_attribute column;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for attribute %d of relation %u", attnum, relid);
	column = (Form_pg_attribute) GETSTRUCT(tuple);
	mix(digest, attnum);
	mix(digest, dt_widening_type(column->atttypid));
	mix(digest, dt_widening_typmod(column->atttypid, column->atttypmod));
	mix(digest, column->attcollation);
	ReleaseSysCache(tuple);
}

/* A member's columns have the source's types.  A stream checks those itself. */
static uint64
digest_channel(const DtFeed *feed, const DtChannel *channel)
{
	const Bitmapset *columns = feed->is_for_stream ? NULL : channel->source->columns;
	const DtFamily *family = channel->family;
	uint64 digest = 0;

	mix(&digest, channel->log);
	for (int attnum = -1; (attnum = bms_next_member(columns, attnum)) >= 0;)
		digest_column(&digest, channel->source->relid, (AttrNumber) attnum);
	for (int i = 0; i < family->nmembers; i++)
	{
		if (!list_member_oid(channel->latecomers, family->members[i].relid))
			digest += dt_members_digest(&family->members[i]);
	}
	return digest;
}

uint64
dt_continuity_digest(const DtFeed *feed)
{
	/* Another cluster's transaction ids and stored values mean nothing here. */
	uint64 digest = dt_version_origin();

	foreach_ptr(DtChannel, channel, feed->channels)
		digest += digest_channel(feed, channel);
	return digest;
}

/* Visits what has been committed since the feed's snapshot, or is ours and past its position. */
static void
scan_later_entries(const DtFeed *feed, const DtChannel *channel, DtEntryFunction visit, void *arg)
{
	PushActiveSnapshot(GetLatestSnapshot());
	dt_log_scan(channel->log, feed->to, dt_position_past_all(), visit, arg);
	PopActiveSnapshot();
}

/* Keeps the first of each table's events that make it join or leave. */
static void
note_later_event(const DtLogEntry *entry, void *arg)
{
	List **firsts = arg;
	DtMemberEvent *event = entry->kind == DT_ENTRY_MEMBER ? dt_member_event_read(entry) : NULL;

	if (event == NULL || !event->is_member || event->change == DT_MEMBER_TRUNCATED ||
		event->change == DT_MEMBER_UNRELEASED)
		return;
	foreach_ptr(DtMemberEvent, first, *firsts)
	{
		if (first->relid != event->relid)
			continue;
		if (event->order < first->order)
			*first = *event;
		return;
	}
	*firsts = lappend(*firsts, event);
}

/* Takes the tables that left after the snapshot for members again, and returns their terms. */
static uint64
restore_former_members(const DtFeed *feed, DtChannel *channel)
{
	List *events = NIL;
	uint64 digest = 0;

	scan_later_entries(feed, channel, note_later_event, &events);
	foreach_ptr(DtMemberEvent, event, events)
	{
		if (event->change == DT_MEMBER_JOINED)
			continue;
		dt_turnover_include(channel->turnover, event->relid);
		digest += event->digest;
	}
	return digest;
}

/* The digest does not tell which source it was. */
static const char *
describe_discontinuity(const DtFeed *feed)
{
	StringInfoData names;

	if (feed->channels == NIL)
		return "its sources changed";
	initStringInfo(&names);
	foreach_ptr(DtChannel, channel, feed->channels)
		appendStringInfo(&names,
						 "%s\"%s\"",
						 names.len > 0 ? " or " : "",
						 get_rel_name(channel->source->relid));
	return psprintf("the partitions, columns or capture triggers of table %s changed", names.data);
}

const char *
dt_continuity_compare(DtFeed *feed, uint64 stored, uint64 *continuity)
{
	foreach_ptr(DtChannel, channel, feed->channels)
		stored += dt_turnover_digest(channel->turnover);

	/* A stream reads only the log, and its snapshot is older than its lock on the table. */
	if (stored != *continuity && feed->reading == DT_READING_COMMITTED && !IsInParallelMode() &&
		!GetActiveSnapshot()->takenDuringRecovery)
		*continuity += restore_former_members(feed, linitial(feed->channels));
	return stored != *continuity ? describe_discontinuity(feed) : NULL;
}

/* Changes that neither the active snapshot nor the log has */

/* Could others have written the table after the active snapshot, but before "xid" acted? */
static bool
acted_after_snapshot(const DtFeed *feed, TransactionId xid, Oid relid)
{
	Relation rel;
	bool is_new;

	if (!TransactionIdIsCurrentTransactionId(xid))
		return dt_position_misses(xid);

	/* For those the snapshot was taken after dt_capture_prepare(). */
	if (!IsolationUsesXactSnapshot() || feed->is_for_stream)
		return false;
	rel = table_open(relid, AccessShareLock);
	is_new = rel->rd_createSubid != InvalidSubTransactionId;
	table_close(rel, NoLock);
	return !is_new;
}

/*
 * For a consumer that starts over: does the log hold every change that the
 * active snapshot does not see?  Not if capture began later, nor if the log was
 * pruned later, unless an earlier position "has_held_log" back.
 */
static bool
log_covers_snapshot(const DtFeed *feed, const DtChannel *channel, bool has_held_log)
{
	DtSource *source = channel->source;

	if (!has_held_log)
	{
		DtLog *log = dt_registry_find_log(source->relid, source->inherit);

		if (log == NULL || acted_after_snapshot(feed, log->stored_by, source->relid))
			return false;
	}
	for (int i = 0; i < channel->family->nmembers; i++)
	{
		DtMember *member = &channel->family->members[i];

		if (!list_member_oid(channel->latecomers, member->relid) &&
			(member->row_trigger->pending ||
			 acted_after_snapshot(feed, member->row_trigger->stored_by, member->relid) ||
			 acted_after_snapshot(feed, member->truncate_trigger->stored_by, member->relid)))
			return false;
	}
	return true;
}

bool
dt_continuity_covers_snapshot(const DtFeed *feed, const DtPosition *stored)
{
	/* Pruners cannot see a position that is not committed. */
	bool has_held_logs = stored != NULL &&
						 !TransactionIdIsCurrentTransactionId(dt_position_writer(stored));
	ListCell *cell;

	foreach(cell, feed->channels)
	{
		if (!log_covers_snapshot(feed, lfirst(cell), has_held_logs))
			return false;
	}
	return true;
}

const char *
dt_continuity_check_newcomers(const DtFeed *feed, const DtChannel *channel)
{
	/* Rows that others wrote to it since the snapshot were not captured. */
	foreach_oid(relid, dt_turnover_newcomers(channel->turnover))
	{
		const DtMember *member = dt_members_lookup(channel->family, relid);

		if (member != NULL && TransactionIdIsCurrentTransactionId(member->row_trigger->stored_by) &&
			acted_after_snapshot(feed, member->row_trigger->stored_by, relid))
			return describe_marker(DT_ENTRY_MEMBER, channel->source->relid);
	}
	return NULL;
}

static void
note_others_entry(const DtLogEntry *entry, void *found)
{
	*(bool *) found |= !FullTransactionIdEquals(entry->xid, GetTopFullTransactionIdIfAny());
}

/*
 * A later refresh would take the logged rows of a member that we truncated for new ones.  And it
 * would pass over those that were written to one before we attached it again.
 */
static bool
was_moved_by_us(const DtMember *member)
{
	return (TransactionIdIsCurrentTransactionId(member->changed_by) &&
			CheckRelationOidLockedByMe(member->relid, AccessExclusiveLock, false)) ||
		   (TransactionIdIsCurrentTransactionId(member->row_trigger->stored_by) &&
			CheckRelationOidLockedByMe(member->relid, ShareRowExclusiveLock, false));
}

bool
dt_continuity_misses_moved_rows(const DtFeed *feed)
{
	bool found = false;

	if (!IsolationUsesXactSnapshot() || feed->peeking || feed->is_for_stream)
		return false;
	foreach_ptr(DtChannel, channel, feed->channels)
	{
		bool has_altered = false;

		for (int i = 0; i < channel->family->nmembers && !has_altered; i++)
			has_altered = was_moved_by_us(&channel->family->members[i]);
		if (has_altered)
			scan_later_entries(feed, channel, note_others_entry, &found);
	}
	return found;
}
