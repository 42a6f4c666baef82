/*
 * continuity.c
 *		Notice changes to a source that fire no trigger.
 *
 * A position stores a digest of everything that its capture rested on.  If the
 * digest is the same at the next refresh, the logs hold all that has happened.
 *
 * A rewrite that changes values (ALTER COLUMN ... TYPE ... USING) leaves no
 * trace of its own.  It gives the table a new file, but so does CLUSTER, and it
 * updates the column's catalog row, but so does SET NOT NULL.  Hence one half of
 * the digest also covers the files and the other half the catalog rows, and it
 * is enough for either to match.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "common/hashfn.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "capture/feed.h"
#include "capture/log.h"
#include "compat.h"

typedef struct Digest
{
	uint64 capture;
	uint64 files;
	uint64 column_rows;
} Digest;

static void
mix(uint64 *digest, uint64 value)
{
	uint64 pair[] = {*digest, value};

	*digest = hash_bytes_extended((unsigned char *) pair, sizeof(pair), 0);
}

static void
digest_column(Digest *digest, Oid relid, AttrNumber attnum)
{
	HeapTuple tuple = SearchSysCacheAttNum(relid, attnum);
	Form_pg_attribute column;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for attribute %d of relation %u", attnum, relid);
	column = (Form_pg_attribute) GETSTRUCT(tuple);
	mix(&digest->capture, attnum);
	mix(&digest->capture, column->atttypid);
	mix(&digest->capture, column->atttypmod);
	mix(&digest->capture, column->attcollation);
	mix(&digest->column_rows, HeapTupleHeaderGetRawXmin(tuple->t_data));
	mix(&digest->column_rows, HeapTupleHeaderGetRawCommandId(tuple->t_data));
	ReleaseSysCache(tuple);
}

static void
digest_trigger(Digest *digest, const DtLogTrigger *trigger)
{
	mix(&digest->capture, trigger != NULL ? trigger->oid : InvalidOid);
	mix(&digest->capture, trigger != NULL ? trigger->since : InvalidTransactionId);
}

static void
digest_member(Digest *digest, const DtMember *member, const DtSource *source)
{
	Relation rel = table_open(member->relid, NoLock);
	DtColumnMap map = dt_members_map(source->relid, member->relid, source->columns);

	mix(&digest->capture, member->relid);
	mix(&digest->capture, rel->rd_rel->relpersistence);
	mix(&digest->files, rel->rd_rel->relfilenode);
	digest_trigger(digest, member->row_trigger);
	digest_trigger(digest, member->truncate_trigger);
	for (int i = 0; i < map.ncolumns; i++)
		digest_column(digest, member->relid, map.in_member[i]);
	table_close(rel, NoLock);
}

uint64
dt_continuity_digest(const DtFeed *feed)
{
	Digest digest = {0};
	ListCell *cell;

	/* Another cluster's transaction ids and stored values mean nothing here. */
	mix(&digest.capture, GetSystemIdentifier());
	mix(&digest.capture, PG_VERSION_NUM / 10000);

	foreach(cell, feed->channels)
	{
		DtChannel *channel = lfirst(cell);

		mix(&digest.capture, channel->log);
		mix(&digest.capture, channel->family->digest);
		for (int i = 0; i < channel->family->nmembers; i++)
			digest_member(&digest, &channel->family->members[i], channel->source);
	}

	mix(&digest.files, digest.capture);
	mix(&digest.column_rows, digest.capture);
	return (digest.files << 32) | (uint32) digest.column_rows;
}

bool
dt_continuity_holds(uint64 before, uint64 now)
{
	return before != DT_UNTRUSTED && (before >> 32 == now >> 32 || (uint32) before == (uint32) now);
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

/*
 * For a consumer that starts over: does the log hold every change that the
 * active snapshot does not see?  Not if capture began later, nor if the log was
 * pruned later, unless an earlier position "has_held_log" back.
 */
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
