/*
 * retire.c
 *		Take away entries, columns, triggers and logs that nobody needs.
 *
 * A new consumer is invisible until it commits.  It holds the retention lock
 * shared, so whoever holds it exclusively and then reads the subscriptions and
 * positions knows of everyone.  A refresh only tries for that lock: what it
 * cannot take away now does no harm, and is left for later.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "base/hidden.h"
#include "base/locking.h"
#include "capture/limit.h"
#include "capture/locks.h"
#include "capture/log.h"
#include "capture/member_event.h"
#include "capture/pending.h"
#include "capture/retire.h"
#include "compat.h"

static bool
lock_retention(Oid source, bool inherit, bool wait)
{
	return dt_locks_lock_log(source, inherit, DT_LOCK_RETENTION, ExclusiveLock, wait);
}

static void
unlock_retention(Oid source, bool inherit)
{
	dt_locks_unlock_log(source, inherit, DT_LOCK_RETENTION, ExclusiveLock);
}

/* NULL if the log has gone, with its source or otherwise. */
static DtLog *
subscribed_log(const DtSubscription *subscription)
{
	DtLog *log = dt_registry_find_log(subscription->source, subscription->inherit);

	return log != NULL && log->relid == subscription->log ? log : NULL;
}

static bool
is_unread(const DtLog *log)
{
	return log != NULL && dt_registry_subscribers(log->relid) == NIL;
}

/*
 * Takes the next step in getting writers off the triggers without keeping them out, and returns
 * whether they can be dropped.  A statement that has queued an event may look its trigger up again,
 * so each is disabled first, and stays until the writers of that time have ended.
 *
 * Hold ShareUpdateExclusiveLock on their tables, since before they were listed.
 */
static bool
retire_triggers(List *triggers)
{
	List *enabled = NIL;
	List *pending = NIL;

	foreach_ptr(DtLogTrigger, trigger, triggers)
	{
		if (!trigger->retired)
		{
			trigger->retired = trigger->pending = true;
			trigger->noted_at = 0;
			trigger->writers = NIL;
			enabled = lappend(enabled, trigger);
		}
		else if (trigger->pending)
			pending = lappend(pending, trigger);
	}
	dt_log_trigger_store(enabled);
	return dt_pending_advance(pending, false) == NIL && enabled == NIL;
}

/* Of a table that left by this event, unless it has come back since. */
static List *
triggers_held_by(Oid log, const DtMemberEvent *event)
{
	List *triggers = dt_log_trigger_list_of(event->relid, log);

	foreach_ptr(DtLogTrigger, trigger, triggers)
	{
		if (trigger->left_at == event->order)
			return triggers;
	}
	return NIL;
}

/* A worker's transaction may go on to refresh other tables, so it keeps no writer out. */
static bool
release_triggers(Oid log, const DtMemberEvent *event)
{
	List *triggers;

	if (triggers_held_by(log, event) == NIL)
		return true;
	if (!ConditionalLockRelationOid(event->relid, ShareUpdateExclusiveLock))
		return false;
	triggers = triggers_held_by(log, event);
	if (!(MyBackendType != B_BG_WORKER && !dt_pending_is_being_written(event->relid) &&
		  ConditionalLockRelationOid(event->relid, ShareRowExclusiveLock)) &&
		!retire_triggers(triggers))
		return false;
	dt_log_trigger_drop(triggers);
	return true;
}

/* Lets go of what was kept for an event that all have read, or leaves that to a later pruning. */
static void
release_event(Oid log, DtMemberEvent *event)
{
	if (dt_kept_file_release(log, &event->kept) && release_triggers(log, event))
		return;
	event->change = DT_MEMBER_UNRELEASED;
	dt_member_event_append(log, event, &(DtMemberDetails){0});
}

static void
collect_event(const DtLogEntry *entry, void *events)
{
	*(List **) events = lappend(*(List **) events, dt_member_event_read(entry));
}

void
dt_retire_lost_events(Oid log)
{
	(void) dt_kept_file_release_all(log);
	foreach_ptr(DtLogTrigger, trigger, dt_log_trigger_list(log))
	{
		if (trigger->left_at != 0)
			release_event(log,
						  &(DtMemberEvent){.order = trigger->left_at, .relid = trigger->relid});
	}
}

/*
 * A consumer without a position will start from a later snapshot, so it holds
 * nothing back.  If it is in this transaction, that is no older than "own".
 */
static bool
prune_log(const DtLog *log, DtPosition *own)
{
	List *positions = own != NULL ? list_make1(own) : NIL;
	List *events = NIL;

	foreach_ptr(DtSubscription, subscription, dt_registry_subscribers(log->relid))
	{
		DtPosition *position = dt_position_held_for(subscription->consumer);

		if (position != NULL)
			positions = lappend(positions, position);
	}
	if (positions == NIL || !dt_log_exists(log->relid) ||
		!dt_log_prune(log->relid, positions, collect_event, &events))
		return false;
	foreach_ptr(DtMemberEvent, event, events)
		release_event(log->relid, event);

	/* The new "stored_by" warns a consumer that comes with an older snapshot. */
	dt_registry_store_log(log);
	return true;
}

static bool
has_yet_to_read(Oid consumer, void *arg)
{
	DtLogEntry *entry = arg;
	DtPosition *position = dt_position_held_for(consumer);

	return position != NULL && !dt_position_sees(position, entry->xid, entry->sequence);
}

/*
 * Pruning reads the position of every consumer, and there may be thousands.  So first look for
 * one that needs the oldest entry.  Each search goes on from where the last one ended, so that a
 * round of refreshes passes over the consumers once, in whatever order they come.
 */
static bool
can_be_pruned(const DtSubscription *subscription)
{
	static DtSubscription last_found[64];
	DtSubscription *last = &last_found[murmurhash32(subscription->log) % lengthof(last_found)];
	DtLogEntry oldest;

	if (!dt_log_find_oldest(subscription->log, &oldest))
		return false;
	if (last->log != subscription->log || !OidIsValid(last->consumer))
		*last = (DtSubscription){subscription->consumer, subscription->log};
	last->consumer =
		dt_registry_find_subscriber(last->log, last->consumer, has_yet_to_read, &oldest);
	return !OidIsValid(last->consumer);
}

void
dt_retire_entries(const DtSubscription *subscription, DtPosition *own)
{
	DtLog *log;

	if (!can_be_pruned(subscription) ||
		!lock_retention(subscription->source, subscription->inherit, false))
		return;
	log = subscribed_log(subscription);
	if (log == NULL || !prune_log(log, own))
		unlock_retention(subscription->source, subscription->inherit);
}

/* Returns whether the map had other columns. */
static bool
restrict_map(DtColumnMap *map, const Bitmapset *columns)
{
	int before = map->ncolumns;

	map->ncolumns = 0;
	for (int i = 0; i < before; i++)
	{
		if (!bms_is_member(map->in_source[i], columns))
			continue;
		map->in_source[map->ncolumns] = map->in_source[i];
		map->in_member[map->ncolumns++] = map->in_member[i];
	}
	return map->ncolumns < before;
}

/*
 * Writers may use the wide or the narrow trigger, so they need not be kept out;
 * only others who would alter the triggers.
 */
static void
narrow_log(DtLog *log)
{
	List *narrowed = NIL;

	if (!dt_locking_try_all(
			dt_log_trigger_locks(dt_log_trigger_list(log->relid), ShareUpdateExclusiveLock)))
		return;

	log->columns = dt_registry_columns_in_use(log);
	dt_registry_store_log(log);
	foreach_ptr(DtLogTrigger, trigger, dt_log_trigger_list(log->relid))
	{
		if (trigger->sound && restrict_map(&trigger->map, log->columns))
			narrowed = lappend(narrowed, trigger);
	}
	dt_log_trigger_store(narrowed);
}

void
dt_retire_columns(Oid source, bool inherit)
{
	DtLog *log = dt_registry_find_log(source, inherit);

	if (log == NULL || is_unread(log) ||
		bms_is_subset(log->columns, dt_registry_columns_in_use(log)) ||
		!lock_retention(source, inherit, false))
		return;

	/* It may have been dropped since we looked. */
	log = dt_registry_find_log(source, inherit);
	if (log != NULL && dt_locks_lock_log(source, inherit, DT_LOCK_SETUP, ExclusiveLock, false))
		narrow_log(log);
	else
		unlock_retention(source, inherit);
}

/* Until they are gone, readers skip the rows that they record. */
bool
dt_retire_strays(const DtChannel *channel)
{
	List *strays = dt_members_find_strays(channel->family, channel->log);
	List *locked = dt_log_trigger_tables(strays);

	if (strays == NIL || dt_locks_postpone_removal() ||
		OidIsValid(dt_locking_try_relations(locked, ShareUpdateExclusiveLock)))
		return strays != NIL;

	/* A table may have been attached, and given its triggers, since we looked. */
	strays = dt_members_find_strays(dt_members_find_lazily(channel->source), channel->log);
	if (list_difference_oid(dt_log_trigger_tables(strays), locked) != NIL ||
		!(dt_locking_try_all(dt_log_trigger_locks(strays, ShareRowExclusiveLock)) ||
		  retire_triggers(strays)))
		return true;
	dt_log_trigger_drop(strays);
	return false;
}

/* Dropping logs.  The caller holds their retention locks. */

/* What keeps out autovacuum and others who would alter the triggers, but no writer. */
static List *
add_maintenance_locks(List *locks, Oid log)
{
	locks = dt_locking_add_relations(locks, list_make1_oid(log), ShareUpdateExclusiveLock);
	return list_concat(locks,
					   dt_log_trigger_locks(dt_log_trigger_list(log), ShareUpdateExclusiveLock));
}

/* What lets a log be dropped in one step. */
static List *
add_exclusive_locks(List *locks, Oid log)
{
	locks = list_concat(locks,
						dt_log_trigger_locks(dt_log_trigger_list(log), ShareRowExclusiveLock));
	return dt_locking_add_relations(locks,
									lcons_oid(log, dt_kept_file_list(log)),
									AccessExclusiveLock);
}

/*
 * Waits a moment for the locks that let these logs go at once.  Going log by log, we would keep
 * out the writers of one source while waiting for those of the next.
 */
static void
try_to_lock_logs(List *logs)
{
	List *maintenance = NIL;
	List *exclusive = NIL;

	foreach_oid(log, logs)
	{
		maintenance = add_maintenance_locks(maintenance, log);
		exclusive = add_exclusive_locks(exclusive, log);
	}
	if (dt_locking_try_briefly(maintenance))
		(void) dt_locking_try_briefly(exclusive);
}

/* Waits for nothing.  Returns false if a later transaction must go on with it. */
static bool
drop_log(const DtLog *log)
{
	List *maintenance = add_maintenance_locks(NIL, log->relid);
	List *triggers;

	if (!dt_locking_try_all(maintenance))
		return false;
	triggers = dt_log_trigger_list(log->relid);
	if (!dt_locking_try_all(add_exclusive_locks(NIL, log->relid)) &&
		!(retire_triggers(triggers) && ConditionalLockRelationOid(log->relid, AccessExclusiveLock)))
		return false;
	if (!dt_kept_file_release_all(log->relid))
		return false;

	dt_log_trigger_drop(triggers);
	dt_hidden_drop(log->relid);
	dt_registry_delete_log(log);
	return true;
}

void
dt_retire_unread(Oid source, bool inherit)
{
	DtLog *log;

	if (!is_unread(dt_registry_find_log(source, inherit)))
		return;
	lock_retention(source, inherit, true);
	log = dt_registry_find_log(source, inherit);
	if (!is_unread(log))
		return;
	try_to_lock_logs(list_make1_oid(log->relid));
	if (!drop_log(log))
		dt_limit_request_trim(log->relid, false);
}

/* A CREATE that is under way may hold the log. */
bool
dt_retire_try_unread(Oid relid)
{
	foreach_ptr(DtLog, log, dt_registry_logs())
	{
		DtLog *present;

		if (log->relid != relid)
			continue;
		if (!lock_retention(log->source, log->inherit, false))
			return false;
		present = dt_registry_find_log(log->source, log->inherit);
		if (!is_unread(present) || present->relid != relid)
			return true;
		return dt_locking_try_briefly(add_maintenance_locks(NIL, relid)) && drop_log(present);
	}
	return true;
}

/* Returns false if it is the log's last, and the log could not be dropped yet. */
static bool
unsubscribe(const DtSubscription *subscription)
{
	DtLog *log = subscribed_log(subscription);
	bool is_shared = log != NULL && list_length(dt_registry_subscribers(log->relid)) > 1;

	if (log != NULL && !is_shared && (dt_locks_postpone_removal() || !drop_log(log)))
		return false;
	dt_registry_delete_subscription(subscription);
	if (is_shared)
	{
		prune_log(log, NULL);
		dt_retire_columns(log->source, log->inherit);
	}
	return true;
}

/*
 * The last subscription stays for as long as its log does.  That way someone
 * goes on pruning the log, and trying to drop it.
 */
void
dt_retire_subscription(const DtSubscription *subscription)
{
	Oid source = subscription->source;
	bool inherit = subscription->inherit;

	if (lock_retention(source, inherit, false) && !unsubscribe(subscription) &&
		dt_locks_postpone_removal())
		unlock_retention(source, inherit);
}

static int
compare_subscriptions(const ListCell *a, const ListCell *b)
{
	const DtSubscription *left = lfirst(a);
	const DtSubscription *right = lfirst(b);

	return dt_locks_compare_logs(left->source, left->inherit, right->source, right->inherit);
}

/* Whatever cannot be dropped without holding others up is left to the trimmer. */
void
dt_capture_forget_consumer(Oid consumer)
{
	List *subscriptions = dt_registry_subscriptions(consumer);
	List *retention = NIL;
	List *unshared = NIL;
	bool is_locked;

	PushActiveSnapshot(GetTransactionSnapshot());
	list_sort(subscriptions, compare_subscriptions);
	foreach_ptr(DtSubscription, subscription, subscriptions)
		retention = dt_locks_add_log(retention,
									 subscription->source,
									 subscription->inherit,
									 DT_LOCK_RETENTION,
									 ExclusiveLock);
	is_locked = dt_locking_acquire_unless_deadlocked(retention);
	foreach_ptr(DtSubscription, subscription, subscriptions)
	{
		if (is_locked && list_length(dt_registry_subscribers(subscription->log)) == 1)
			unshared = lappend_oid(unshared, subscription->log);
	}
	try_to_lock_logs(unshared);

	dt_position_forget(consumer);
	foreach_ptr(DtSubscription, subscription, subscriptions)
	{
		if (is_locked && unsubscribe(subscription))
			continue;
		dt_registry_delete_subscription(subscription);
		dt_limit_request_trim(subscription->log, false);
	}
	PopActiveSnapshot();
}

/* Subscriptions belong to their consumers, who drop them when next prepared or forgotten. */
static void
forget_log(Oid source, bool inherit)
{
	DtLog *log;

	if (dt_registry_find_log(source, inherit) == NULL)
		return;
	lock_retention(source, inherit, true);
	log = dt_registry_find_log(source, inherit);
	if (log == NULL)
		return;

	/* Only tables that it once had as members can have writers by now. */
	do
	{
		CHECK_FOR_INTERRUPTS();
		dt_locking_acquire_more(
			add_exclusive_locks(add_maintenance_locks(NIL, log->relid), log->relid));
	} while (!drop_log(log));
}

void
dt_capture_forget_source(Oid relid)
{
	PushActiveSnapshot(GetTransactionSnapshot());
	forget_log(relid, false);
	forget_log(relid, true);
	PopActiveSnapshot();
}
