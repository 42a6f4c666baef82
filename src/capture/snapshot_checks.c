/*
 * snapshot_checks.c
 *		Raise an error if the active snapshot cannot read a source's members as the log has them.
 *
 * The catalogs are read as they are now, but rows as of the snapshot.  So a member that was
 * attached, detached, truncated or rewritten in between would give a query the wrong rows.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "capture/recorder.h"
#include "capture/snapshot_checks.h"
#include "catalog/triggers.h"
#include "compat.h"

static void
report_concurrent_change(Oid relid, const char *detail)
{
	char *name = get_rel_name(relid);

	ereport(ERROR,
			errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("could not serialize access due to a concurrent change to table \"%s\"",
				   name != NULL ? name : "(dropped)"),
			errdetail_internal("%s", detail),
			errhint(DT_RETRY_HINT));
}

/*
 * Rows whose triggers have yet to fire are in the table but not in the log.
 * Deferred foreign keys leave events pending too, but outlive their statement.
 * A refresh takes a new snapshot, but whoever only peeks has that of the statement.
 */
static void
check_no_pending_changes(const DtFeed *feed, Relation rel)
{
	Oid relid = RelationGetRelid(rel);
	bool in_statement = rel->rd_refcnt > 1 || dt_trigger_depth() > 0;

	if (!in_statement ||
		!(dt_recorder_is_busy(relid) || (feed->peeking && dt_recorder_is_ahead(relid))))
		return;
	if (feed->is_for_stream)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot start stream \"%s\" from a statement that is writing table \"%s\"",
					   get_rel_name(feed->consumer),
					   RelationGetRelationName(rel)),
				errhint("Create it, and read its initial rows, in statements of their own."));
	ereport(
		ERROR,
		errcode(ERRCODE_OBJECT_IN_USE),
		errmsg("cannot refresh dynamic table \"%s\" from a statement that is writing table \"%s\"",
			   get_rel_name(feed->consumer),
			   RelationGetRelationName(rel)),
		errhint("Refresh it in a later statement."));
}

/* After TRUNCATE or a rewrite, an older snapshot finds the table empty. */
static void
check_file_visible(Relation rel)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key,
				Anum_pg_class_oid,
				BTEqualStrategyNumber,
				F_OIDEQ,
				ObjectIdGetDatum(RelationGetRelid(rel)));
	scan = systable_beginscan(catalog, ClassOidIndexId, true, GetActiveSnapshot(), 1, &key);

	/* If we have updated a row that is newer than the snapshot, two versions are visible. */
	tuple = systable_getnext(scan);
	if (!HeapTupleIsValid(tuple))
		report_concurrent_change(RelationGetRelid(rel),
								 "It was created after this transaction's snapshot.");
	for (; HeapTupleIsValid(tuple); tuple = systable_getnext(scan))
	{
		if (((Form_pg_class) GETSTRUCT(tuple))->relfilenode != rel->rd_rel->relfilenode)
			report_concurrent_change(
				RelationGetRelid(rel),
				"It was truncated or rewritten after this transaction's snapshot.");
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

static bool
is_late(const DtFeed *feed, TransactionId xid)
{
	return dt_position_misses(xid) ||
		   (feed->reading != DT_READING_ALL && TransactionIdIsCurrentTransactionId(xid));
}

/* The members that were attached after the snapshot, or are below a table that was. */
static List *
find_latecomers(const DtFeed *feed, const DtFamily *family)
{
	List *latecomers = NIL;

	foreach_ptr(DtAttachment, attachment, family->attachments)
	{
		if (!is_late(feed, attachment->stored_by))
			continue;
		if (!attachment->is_being_detached)
			latecomers = list_concat(latecomers,
									 find_all_inheritors(attachment->child, NoLock, NULL));
		else if (feed->reading == DT_READING_ALL)
			report_concurrent_change(
				attachment->child,
				"It was attached or detached after the snapshot of the refresh.");
	}
	return latecomers;
}

/* A query would read its rows, though they are not yet the source's.  Most have none. */
static void
check_no_rows_visible(Oid relid)
{
	Relation rel = try_table_open(relid, AccessShareLock);
	TupleTableSlot *slot;
	TableScanDesc scan;

	if (rel == NULL)
		return;
	slot = table_slot_create(rel, NULL);
	scan = table_beginscan(rel, GetActiveSnapshot(), 0, NULL);
	if (table_scan_getnextslot(scan, ForwardScanDirection, slot))
		report_concurrent_change(relid,
								 "It was attached or detached after the snapshot of the refresh.");
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	table_close(rel, NoLock);
}

static void
check_file(const DtMember *member)
{
	Relation rel;

	if (!dt_position_misses(member->changed_by) &&
		!TransactionIdIsCurrentTransactionId(member->changed_by))
		return;
	rel = table_open(member->relid, NoLock);
	check_file_visible(rel);
	table_close(rel, NoLock);
}

/* Returns the family as it is now.  Raises an error if it has lost a member since it was found. */
static DtFamily *
find_again(const DtFeed *feed, const DtChannel *channel, List **latecomers)
{
	const DtFamily *former = channel->family;
	DtFamily *family;

	/* A reader's lock lets partitions be attached and triggers disabled. */
	AcceptInvalidationMessages();
	family = former->is_locked ? dt_members_find(channel->source) :
								 dt_members_find_lazily(channel->source);
	*latecomers = find_latecomers(feed, family);
	for (int i = 0; feed->reading == DT_READING_ALL && family != former && i < former->nmembers;
		 i++)
	{
		if (dt_members_lookup(family, former->members[i].relid) == NULL)
			report_concurrent_change(channel->source->relid,
									 "It gained or lost a partition or child during the refresh.");
	}
	return family;
}

void
dt_snapshot_check_members(DtFeed *feed, DtChannel *channel)
{
	DtFamily *family = channel->family = find_again(feed, channel, &channel->latecomers);

	dt_members_load_triggers(family, channel->log);
	for (int i = 0; i < family->nmembers; i++)
	{
		const DtMember *member = &family->members[i];

		feed->has_unlogged |= member->persistence == RELPERSISTENCE_UNLOGGED;
		if (feed->reading != DT_READING_ALL)
			continue;
		if (family->is_locked || CheckRelationOidLockedByMe(member->relid, RowExclusiveLock, false))
		{
			Relation rel = table_open(member->relid, NoLock);

			check_no_pending_changes(feed, rel);
			table_close(rel, NoLock);
		}
		if (list_member_oid(channel->latecomers, member->relid))
			check_no_rows_visible(member->relid);
		else if (family->is_locked && (IsolationUsesXactSnapshot() || feed->is_for_stream))
			check_file(member);
	}
}

/* Of a family that was not locked, only the members that the refresh read can have misled it. */
static void
recheck_channel(const DtFeed *feed, const DtChannel *channel)
{
	List *latecomers;
	const DtFamily *family = find_again(feed, channel, &latecomers);

	for (int i = 0; i < family->nmembers; i++)
	{
		const DtMember *member = &family->members[i];
		bool was_counted = (family == channel->family ||
							dt_members_lookup(channel->family, member->relid) != NULL) &&
						   !list_member_oid(channel->latecomers, member->relid);

		if (was_counted && list_member_oid(latecomers, member->relid))
			report_concurrent_change(channel->source->relid,
									 "It gained or lost a partition or child during the refresh.");
		if (!was_counted && CheckRelationOidLockedByMe(member->relid, AccessShareLock, false))
			check_no_rows_visible(member->relid);
		else if (!channel->family->is_locked &&
				 CheckRelationOidLockedByMe(member->relid, AccessShareLock, false))
			check_file(member);
	}
}

void
dt_capture_recheck(DtFeed *feed)
{
	foreach_ptr(DtChannel, channel, feed->channels)
		recheck_channel(feed, channel);
}

void
dt_snapshot_check_scans(const DtFeed *feed, const DtChannel *channel)
{
	foreach_oid(relid, dt_turnover_scanned(channel->turnover))
	{
		Relation rel = table_open(relid, NoLock);

		if (rel->rd_rel->relkind == RELKIND_RELATION)
		{
			check_file_visible(rel);
			if (feed->reading == DT_READING_ALL)
				check_no_pending_changes(feed, rel);
		}
		table_close(rel, NoLock);
	}
}
