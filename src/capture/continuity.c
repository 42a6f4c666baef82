/*
 * continuity.c
 *		Notice changes to a source that fire no trigger.
 *
 * A position stores a digest of everything that its capture rested on.  If the
 * digest is the same at the next refresh, the logs hold all that has happened.
 *
 * What leaves no trace there, such as ALTER COLUMN ... TYPE ... USING with the
 * same type, is reported by an event trigger and leaves a marker in the log.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/version.h"
#include "capture/continuity.h"
#include "capture/log.h"
#include "capture/registry.h"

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
	mix(digest, column->atttypid);
	mix(digest, column->atttypmod);
	mix(digest, column->attcollation);
	ReleaseSysCache(tuple);
}

static void
digest_trigger(uint64 *digest, const DtLogTrigger *trigger)
{
	mix(digest, trigger != NULL ? trigger->oid : InvalidOid);
	mix(digest, trigger != NULL ? trigger->since : InvalidTransactionId);
}

static void
digest_member(uint64 *digest, const DtMember *member, const DtSource *source)
{
	Relation rel = table_open(member->relid, NoLock);
	DtColumnMap map = dt_members_map(source->relid, member->relid, source->columns);

	mix(digest, member->relid);
	mix(digest, rel->rd_rel->relpersistence);
	digest_trigger(digest, member->row_trigger);
	digest_trigger(digest, member->truncate_trigger);
	for (int i = 0; i < map.ncolumns; i++)
		digest_column(digest, member->relid, map.in_member[i]);
	table_close(rel, NoLock);
}

static void
digest_channel(uint64 *digest, const DtChannel *channel, List *left_out)
{
	const DtFamily *family = channel->family;
	uint64 attachments = family->digest;
	ListCell *cell;

	foreach(cell, family->attachments)
	{
		DtAttachment *attachment = lfirst(cell);

		if (list_member_oid(left_out, attachment->child))
			attachments -= attachment->digest;
	}
	mix(digest, channel->log);
	mix(digest, attachments);
	for (int i = 0; i < family->nmembers; i++)
	{
		if (!list_member_oid(left_out, family->members[i].relid))
			digest_member(digest, &family->members[i], channel->source);
	}
}

uint64
dt_continuity_digest(const DtFeed *feed, bool with_newcomers)
{
	/* Another cluster's transaction ids and stored values mean nothing here. */
	uint64 digest = dt_version_origin();
	ListCell *cell;

	foreach(cell, feed->channels)
	{
		DtChannel *channel = lfirst(cell);

		digest_channel(&digest, channel, with_newcomers ? NIL : channel->newcomers);
	}
	return digest;
}

bool
dt_continuity_admit(DtChannel *channel, const DtLogEntry *entry)
{
	TransactionId since;
	Oid relid = dt_log_member(entry, &since);
	DtMember *member = dt_members_lookup(channel->family, relid);

	/* Other tables have no rows of their own, or none that are delivered. */
	if (member != NULL &&
		(member->row_trigger->since != since || member->truncate_trigger->since != since ||
		 get_rel_persistence(relid) != RELPERSISTENCE_PERMANENT))
		return false;
	channel->newcomers = lappend_oid(channel->newcomers, relid);
	return true;
}

bool
dt_continuity_holds(uint64 before, uint64 now)
{
	return before != DT_UNTRUSTED && before == now;
}

/* Could others have written the table after the active snapshot, but before "xid" acted? */
static bool
acted_after_snapshot(TransactionId xid, Oid relid)
{
	Relation rel;
	bool is_new;

	if (!TransactionIdIsCurrentTransactionId(xid))
		return dt_position_misses(xid);

	/* Under READ COMMITTED the snapshot was taken after dt_capture_prepare(). */
	if (!IsolationUsesXactSnapshot())
		return false;
	rel = table_open(relid, NoLock);
	is_new = rel->rd_createSubid != InvalidSubTransactionId;
	table_close(rel, NoLock);
	return !is_new;
}

bool
dt_continuity_covers_snapshot(const DtChannel *channel, bool has_held_log)
{
	DtSource *source = channel->source;

	if (!has_held_log)
	{
		DtLog *log = dt_registry_find_log(source->relid, source->inherit);

		if (log == NULL || acted_after_snapshot(log->stored_by, source->relid))
			return false;
	}
	for (int i = 0; i < channel->family->nmembers; i++)
	{
		DtMember *member = &channel->family->members[i];

		if (acted_after_snapshot(member->row_trigger->stored_by, member->relid) ||
			acted_after_snapshot(member->truncate_trigger->stored_by, member->relid))
			return false;
	}
	return true;
}

/* A crash may have emptied the table while it was unlogged, and the digest is as it was before. */
void
dt_capture_note_logged(Oid relid)
{
	List *logs = dt_log_trigger_logs(relid);
	ListCell *cell;

	foreach(cell, logs)
		dt_log_append_marker(lfirst_oid(cell), DT_ENTRY_LOGGED);
}

void
dt_capture_note_rewritten(Oid relid, const char *column)
{
	AttrNumber attnum = get_attnum(relid, column);
	List *triggers = dt_log_trigger_list_on(relid);
	ListCell *cell;

	foreach(cell, triggers)
	{
		DtLogTrigger *trigger = lfirst(cell);

		for (int i = 0; i < trigger->map.ncolumns; i++)
		{
			if (trigger->map.in_member[i] == attnum)
				dt_log_append_rewrite(trigger->log, trigger->map.in_source[i]);
		}
	}
}
