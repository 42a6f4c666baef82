/*
 * pending.c
 *		Wait out the writers that began before a capture trigger changed.
 *
 * A table that is written without a gap can be locked against writers only by
 * stalling them.  So its triggers are changed beside them instead, in the manner
 * of CREATE INDEX CONCURRENTLY, and are "pending" until it is certain that every
 * writer has heard of the change.
 *
 * A transaction hears of it when it locks the table, at the latest.  Whoever made
 * the change holds ShareUpdateExclusiveLock until its invalidations are sent.  So
 * once we have that lock, all who may not have heard are among the table's
 * writers.  They are noted in the trigger, and any later transaction can then see
 * that they have ended.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "base/lockers.h"
#include "base/locking.h"
#include "capture/pending.h"
#include "compat.h"

/* The weakest mode that conflicts with a writer's. */
#define AGAINST_WRITERS ShareLock

bool
dt_pending_is_being_written(Oid relid)
{
	Relation rel = table_open(relid, NoLock);
	bool result = rel->rd_refcnt > 1 && CheckRelationLockedByMe(rel, RowExclusiveLock, false);

	table_close(rel, NoLock);
	return result;
}

static TimestampTz
end_of_patience(const DtLogTrigger *trigger)
{
	return TimestampTzPlusMilliseconds(trigger->noted_at, DT_LOCKERS_PATIENCE_MS);
}

/* The clock may have been set back. */
bool
dt_pending_is_recent(const DtLogTrigger *trigger)
{
	TimestampTz now = GetCurrentTimestamp();

	return trigger->noted_at == 0 || (trigger->noted_at <= now && now < end_of_patience(trigger));
}

static bool
has_writers_left(const DtLogTrigger *trigger)
{
	return dt_lockers_remaining(trigger->writers, trigger->relid, AGAINST_WRITERS) != NIL;
}

/* Until we commit a change, any new writer may miss it. */
static bool
is_uncommitted(const DtLogTrigger *trigger)
{
	return trigger->noted_at == 0 && TransactionIdIsCurrentTransactionId(trigger->stored_by);
}

static void
note_writers(DtLogTrigger *trigger)
{
	trigger->writers = dt_lockers_find(trigger->relid, AGAINST_WRITERS);
	trigger->noted_at = GetCurrentTimestamp();
}

/* Holds no lock on the tables meanwhile, so that others can wait as well. */
static void
await_writers(List *triggers)
{
	TimestampTz limit = LockTimeout > 0 ?
							TimestampTzPlusMilliseconds(GetCurrentTimestamp(), LockTimeout) :
							DT_NOEND;
	List *unnoted = NIL;
	List *locks;

	foreach_ptr(DtLogTrigger, trigger, triggers)
		if (trigger->noted_at == 0)
			unnoted = lappend(unnoted, trigger);
	locks = dt_log_trigger_locks(unnoted, ShareUpdateExclusiveLock);
	dt_locking_acquire_more(locks);
	foreach_ptr(DtLogTrigger, trigger, unnoted)
		note_writers(trigger);
	dt_locking_release_all(locks);

	foreach_ptr(DtLogTrigger, trigger, triggers)
		if (dt_pending_is_recent(trigger))
			(void) dt_lockers_await(trigger->writers,
									trigger->relid,
									AGAINST_WRITERS,
									Min(limit, end_of_patience(trigger)));
}

/* Hold the table's lock.  "known" is what we read, and may have noted, without it. */
static DtLogTrigger *
advance(const DtLogTrigger *known)
{
	DtLogTrigger *trigger = dt_log_trigger_fetch(known->oid);

	if (trigger == NULL || !trigger->pending)
		return trigger;
	if (trigger->stored_by == known->stored_by && known->noted_at != 0)
	{
		trigger->writers = known->writers;
		trigger->noted_at = known->noted_at;
	}
	else if (trigger->noted_at == 0)
		note_writers(trigger);
	trigger->pending = has_writers_left(trigger) || dt_pending_is_being_written(trigger->relid);
	(void) dt_log_trigger_store(list_make1(trigger));
	return trigger;
}

List *
dt_pending_advance(List *triggers, bool insist)
{
	List *left = NIL;
	List *committed = NIL;
	List *unnoted = NIL;
	List *due = NIL;

	foreach_ptr(DtLogTrigger, trigger, triggers)
	{
		if (is_uncommitted(trigger))
			left = lappend(left, trigger);
		else
			committed = lappend(committed, trigger);
		if (trigger->noted_at == 0)
			unnoted = lappend(unnoted, trigger);
	}
	if (insist && MyBackendType != B_BG_WORKER)
		await_writers(committed);

	/* Nothing is locked or written unless there is news. */
	foreach_ptr(DtLogTrigger, trigger, committed)
	{
		if (list_member_ptr(unnoted, trigger) || !has_writers_left(trigger))
			due = lappend(due, trigger);
		else
			left = lappend(left, trigger);
	}
	if (insist)
		dt_locking_acquire_more(dt_log_trigger_locks(due, ShareUpdateExclusiveLock));
	else if (!dt_locking_try_all(dt_log_trigger_locks(due, ShareUpdateExclusiveLock)))
		return list_concat(left, due);

	foreach_ptr(DtLogTrigger, known, due)
	{
		DtLogTrigger *trigger = advance(known);

		if (trigger != NULL && trigger->pending)
			left = lappend(left, trigger);
	}
	return left;
}
