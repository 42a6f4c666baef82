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

#include "catalog/pg_inherits.h"
#include "common/hashfn.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "base/hidden.h"
#include "capture/locks.h"
#include "capture/log.h"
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

static List *
tables_of(List *triggers)
{
	List *relids = NIL;

	foreach_ptr(DtLogTrigger, trigger, triggers)
		relids = lappend_oid(relids, trigger->relid);
	return relids;
}

/*
 * A consumer without a position will start from a later snapshot, so it holds
 * nothing back.  If it is in this transaction, that is no older than "own".
 */
static bool
prune_log(const DtLog *log, DtPosition *own)
{
	List *positions = own != NULL ? list_make1(own) : NIL;

	foreach_ptr(DtSubscription, subscription, dt_registry_subscribers(log->relid))
	{
		DtPosition *position = dt_position_held_by(dt_state_load(subscription->consumer));

		if (position != NULL)
			positions = lappend(positions, position);
	}
	if (positions == NIL || !dt_log_exists(log->relid) || !dt_log_prune(log->relid, positions))
		return false;

	/* The new "stored_by" warns a consumer that comes with an older snapshot. */
	dt_registry_store_log(log);
	return true;
}

static bool
has_yet_to_read(Oid consumer, void *arg)
{
	DtLogEntry *entry = arg;
	DtPosition *position = dt_position_held_by(dt_state_load(consumer));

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

	if (!dt_locks_try_tables(tables_of(dt_log_trigger_list(log->relid)), ShareUpdateExclusiveLock))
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

	if (log == NULL || bms_is_subset(log->columns, dt_registry_columns_in_use(log)) ||
		!lock_retention(source, inherit, false))
		return;

	/* It may have been dropped since we looked. */
	log = dt_registry_find_log(source, inherit);
	if (log != NULL && dt_locks_lock_log(source, inherit, DT_LOCK_SETUP, ExclusiveLock, false))
		narrow_log(log);
	else
		unlock_retention(source, inherit);
}

/* If the table came back empty, the rows that it has recorded would count again. */
static void
drop_stray(const DtLogTrigger *trigger)
{
	dt_log_trigger_drop(trigger);
	if (trigger->for_rows)
		dt_log_append_member(trigger->log, trigger->relid, InvalidTransactionId);
}

/* Until they are gone, readers skip the rows that they record. */
bool
dt_retire_strays(const DtChannel *channel)
{
	List *strays = dt_members_find_strays(channel->family, channel->log);
	DtFamily *family;

	if (strays == NIL || !dt_locks_exclude_writers(tables_of(strays), NIL, false))
		return strays != NIL;

	/* A table may have been attached, and given its triggers, since we looked. */
	family = dt_members_find(channel->source);
	foreach_ptr(DtLogTrigger, trigger, strays)
	{
		if (dt_members_lookup(family, trigger->relid) == NULL)
			drop_stray(trigger);
	}
	return false;
}

static void
drop_triggers_of(List *tables, Oid log)
{
	List *subscribers = dt_registry_subscribers(log);
	List *triggers = subscribers != NIL ? dt_log_trigger_list(log) : NIL;

	if (triggers == NIL)
		return;
	tables =
		list_difference_oid(tables,
							find_all_inheritors(((DtSubscription *) linitial(subscribers))->source,
												NoLock,
												NULL));
	foreach_ptr(DtLogTrigger, trigger, triggers)
	{
		if (list_member_oid(tables, trigger->relid))
			drop_stray(trigger);
	}
}

/* A table below the detached one may be busy.  Then a refresh finds the triggers to be strays. */
void
dt_capture_note_detached(Oid relid)
{
	List *tables = find_all_inheritors(relid, NoLock, NULL);
	List *logs = NIL;

	if (!dt_locks_try_tables(tables, ShareRowExclusiveLock))
		return;
	foreach_oid(table, tables)
		logs = list_concat_unique_oid(logs, dt_log_trigger_logs(table));

	/* DETACH CONCURRENTLY ends without a snapshot. */
	PushActiveSnapshot(GetTransactionSnapshot());
	foreach_oid(log, logs)
		drop_triggers_of(tables, log);
	PopActiveSnapshot();
}

/* The caller holds the retention lock.  Without "insist", returns false if the log is busy. */
static bool
drop_log(const DtLog *log, bool insist)
{
	List *triggers = dt_log_trigger_list(log->relid);
	ListCell *cell;

	/* Get past autovacuum before holding up any writer. */
	if (insist)
		LockRelationOid(log->relid, ShareUpdateExclusiveLock);
	else if (!ConditionalLockRelationOid(log->relid, ShareUpdateExclusiveLock))
		return false;

	if (!dt_locks_exclude_writers(tables_of(triggers), list_make1_oid(log->relid), insist))
	{
		UnlockRelationOid(log->relid, ShareUpdateExclusiveLock);
		return false;
	}

	foreach(cell, triggers)
		dt_log_trigger_drop(lfirst(cell));
	dt_hidden_drop(log->relid);
	dt_registry_delete_log(log);
	return true;
}

static bool
is_unread(const DtLog *log)
{
	return log != NULL && dt_registry_subscribers(log->relid) == NIL;
}

void
dt_retire_unread(Oid source, bool inherit)
{
	DtLog *log;

	if (!is_unread(dt_registry_find_log(source, inherit)))
		return;
	lock_retention(source, inherit, true);
	log = dt_registry_find_log(source, inherit);
	if (is_unread(log))
		drop_log(log, true);
}

/*
 * The last subscription stays for as long as its log does.  That way someone
 * goes on pruning the log, and trying to drop it.
 */
static void
unsubscribe(const DtSubscription *subscription, bool insist)
{
	Oid source = subscription->source;
	bool inherit = subscription->inherit;
	DtLog *log;

	if (!lock_retention(source, inherit, insist))
		return;

	log = subscribed_log(subscription);
	if (log != NULL && list_length(dt_registry_subscribers(log->relid)) > 1)
	{
		dt_registry_delete_subscription(subscription);
		prune_log(log, NULL);
		dt_retire_columns(source, inherit);
	}
	else if (log == NULL || drop_log(log, insist))
		dt_registry_delete_subscription(subscription);
	else
		unlock_retention(source, inherit);
}

void
dt_retire_subscription(const DtSubscription *subscription)
{
	unsubscribe(subscription, false);
}

/*
 * Takes every lock that unsubscribing will need.  Going log by log, we would
 * keep out the writers of one source while waiting for those of the next.
 */
static void
lock_to_unsubscribe(List *subscriptions)
{
	List *tables = NIL;
	List *logs = NIL;

	foreach_ptr(DtSubscription, subscription, subscriptions)
	{
		lock_retention(subscription->source, subscription->inherit, true);
		if (list_length(dt_registry_subscribers(subscription->log)) > 1)
			continue;
		LockRelationOid(subscription->log, ShareUpdateExclusiveLock);
		logs = lappend_oid(logs, subscription->log);
		tables = list_concat(tables, tables_of(dt_log_trigger_list(subscription->log)));
	}
	dt_locks_exclude_writers(tables, logs, true);
}

static int
compare_subscriptions(const ListCell *a, const ListCell *b)
{
	const DtSubscription *left = lfirst(a);
	const DtSubscription *right = lfirst(b);

	return dt_locks_compare_logs(left->source, left->inherit, right->source, right->inherit);
}

void
dt_capture_forget_consumer(Oid consumer)
{
	List *subscriptions = dt_registry_subscriptions(consumer);
	ListCell *cell;

	PushActiveSnapshot(GetTransactionSnapshot());
	list_sort(subscriptions, compare_subscriptions);
	lock_to_unsubscribe(subscriptions);
	dt_position_forget(consumer);
	foreach(cell, subscriptions)
		unsubscribe(lfirst(cell), true);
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
	if (log != NULL)
		drop_log(log, true);
}

void
dt_capture_forget_source(Oid relid)
{
	PushActiveSnapshot(GetTransactionSnapshot());
	forget_log(relid, false);
	forget_log(relid, true);
	PopActiveSnapshot();
}
