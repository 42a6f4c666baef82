/*
 * prepare.c
 *		Make capture match what a dynamic table reads.
 *
 * Capture is complete at once if the sources can be locked against writers, which
 * then wait until we commit.  So every wait for another consumer comes first, and
 * the sources are then locked all at once.  If they are busy, the triggers are
 * added beside the writers, and count only once those have ended (pending.c).
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/locking.h"
#include "capture/feed.h"
#include "capture/locks.h"
#include "capture/log.h"
#include "capture/pending.h"
#include "capture/retire.h"
#include "catalog/streams.h"
#include "compat.h"

/* Finds the channel's log, and returns whether all is in place for its source. */
static bool
inspect_channel(DtChannel *channel)
{
	DtSource *source = channel->source;
	DtLog *log = dt_registry_find_log(source->relid, source->inherit);

	channel->log = log != NULL ? log->relid : InvalidOid;
	if (log == NULL || !bms_is_subset(source->columns, log->columns) ||
		!dt_log_is_intact(log->relid))
		return false;

	dt_members_load_triggers(channel->family, log->relid);
	return dt_members_find_uncaptured(channel->family, source) == NULL;
}

static bool
is_subscribed(const DtChannel *channel, List *subscriptions)
{
	DtSource *source = channel->source;

	foreach_ptr(DtSubscription, subscription, subscriptions)
	{
		if (subscription->source == source->relid && subscription->inherit == source->inherit &&
			bms_equal(subscription->columns, source->columns) && dt_log_exists(subscription->log))
			return true;
	}
	return false;
}

static bool
has_privilege(const DtSource *source)
{
	return source->is_granted ||
		   pg_class_aclcheck(source->relid, GetUserId(), ACL_TRIGGER) == ACLCHECK_OK;
}

static void
check_privilege(const DtSource *source)
{
	if (!has_privilege(source))
		ereport(
			ERROR,
			errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied for table %s", get_rel_name(source->relid)),
			errdetail("Capturing its changes needs the TRIGGER privilege."),
			errhint(
				"Grant TRIGGER on it to role \"%s\", or use REFRESH_MODE = FULL, which needs only SELECT.",
				GetUserNameFromId(GetUserId(), false)));
}

bool
dt_capture_is_permitted(const DtSource *source)
{
	DtLog *log;

	if (has_privilege(source))
		return true;
	log = dt_registry_find_log(source->relid, source->inherit);
	return log != NULL && bms_is_subset(source->columns, log->columns);
}

void
dt_capture_check_privileges(List *sources)
{
	foreach_ptr(DtSource, source, sources)
	{
		if (!dt_capture_is_permitted(source))
			check_privilege(source);
	}
}

/* Creates, widens or mends the channel's log.  Its triggers are left to the caller. */
static void
provide_log(DtChannel *channel)
{
	DtSource *source = channel->source;
	DtLog *log = dt_registry_find_log(source->relid, source->inherit);
	bool exists = log != NULL && dt_log_exists(log->relid);

	if (!exists || !bms_is_subset(source->columns, log->columns))
	{
		check_privilege(source);
		if (log == NULL)
		{
			log = palloc0(sizeof(DtLog));
			log->source = source->relid;
			log->inherit = source->inherit;
		}
		if (!exists)
			log->relid = dt_log_create(source->relid);
		log->columns = bms_union(log->columns, source->columns);
		dt_registry_store_log(log);
	}
	if (!dt_log_is_intact(log->relid))
	{
		dt_log_mend(log->relid);
		dt_retire_lost_events(log->relid);
	}
	channel->log = log->relid;
}

/* The triggers to create or rewrite, so that every member records all the log's columns. */
static List *
plan_triggers(DtChannel *channel)
{
	DtLog *log = dt_registry_find_log(channel->source->relid, channel->source->inherit);
	Bitmapset *in_use = dt_registry_columns_in_use(log);
	List *missing = NIL;

	dt_members_load_triggers(channel->family, log->relid);
	for (int i = 0; i < channel->family->nmembers; i++)
	{
		DtMember *member = &channel->family->members[i];
		DtColumnMap wanted = dt_members_map(log->source, member->relid, log->columns);

		/* A partition that came while the log was being widened lacks columns that are in use. */
		missing = list_concat(missing,
							  dt_members_plan_triggers(member,
													   log->relid,
													   log->source,
													   wanted,
													   dt_members_map(log->source,
																	  member->relid,
																	  in_use)));
	}
	return missing;
}

/* A statement of our own that is under way would go on without the new trigger. */
static void
check_not_being_written(Oid relid)
{
	if (dt_pending_is_being_written(relid))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot start capturing table \"%s\" from a statement that is writing it",
					   get_rel_name(relid)),
				errhint("Create or refresh the dynamic table in a statement of its own."));
}

static void
report_not_captured(Oid relid, const char *detail)
{
	ereport(ERROR,
			errcode(ERRCODE_LOCK_NOT_AVAILABLE),
			errmsg("changes to table \"%s\" are not being captured yet", get_rel_name(relid)),
			errdetail_internal("%s", detail));
}

/* Returns the triggers to store, with their tables locked against others who would alter them. */
static List *
plan_and_lock_triggers(List *channels)
{
	List *locked = NIL;

	/* A trigger can be disabled until its table is locked, so plan again afterwards. */
	for (;;)
	{
		List *triggers = NIL;
		List *unlocked;

		foreach_ptr(DtChannel, channel, channels)
			triggers = list_concat(triggers, plan_triggers(channel));
		unlocked = list_difference_oid(dt_log_trigger_tables(triggers), locked);
		if (unlocked == NIL)
			return triggers;
		if (dt_locks_postpone())
			report_not_captured(linitial_oid(unlocked),
								"Capture is added in a short transaction of its own.");
		dt_locking_acquire_more(dt_locking_add_relations(NIL, unlocked, ShareUpdateExclusiveLock));
		locked = list_concat(locked, unlocked);
	}
}

static bool
has_member_without_trigger(const DtChannel *channel)
{
	for (int i = 0; i < channel->family->nmembers; i++)
	{
		if (channel->family->members[i].row_trigger == NULL)
			return true;
	}
	return false;
}

/*
 * The caller holds the channels' setup locks.  Unless it "commits_first", its snapshot cannot be
 * covered by a pending trigger, and a short wait for the writers may save it a rebuild.
 */
static void
install_capture(List *channels, bool commits_first)
{
	List *triggers;
	List *locks;
	bool beside_writers;

	foreach_ptr(DtChannel, channel, channels)
		provide_log(channel);
	triggers = plan_and_lock_triggers(channels);
	if (triggers == NIL)
		return;
	locks = dt_log_trigger_locks(triggers, ShareRowExclusiveLock);
	beside_writers = !(commits_first ? dt_locking_try_all(locks) : dt_locking_try_briefly(locks));

	/* The DDL that brought a member may not have seen the log, and so left no marker. */
	foreach_ptr(DtChannel, channel, channels)
	{
		if (has_member_without_trigger(channel) && dt_streams_on(channel->source->relid) != NIL)
			dt_log_append_marker(channel->log, DT_ENTRY_UNCAPTURED);
	}
	foreach_ptr(DtLogTrigger, trigger, triggers)
	{
		check_not_being_written(trigger->relid);

		/* TRUNCATE cannot run beside us. */
		trigger->pending = beside_writers && trigger->for_rows;

		/* Continuity shows the gap; the marker tells consumers what caused it. */
		if (OidIsValid(trigger->oid) && !TransactionIdIsValid(trigger->since))
			dt_log_append_marker(trigger->log, DT_ENTRY_DISABLED);
	}
	dt_log_trigger_store(triggers);
	foreach_ptr(DtChannel, channel, channels)
		dt_members_load_triggers(channel->family, channel->log);
}

/* The feed's triggers must have been loaded. */
static List *
pending_triggers(const DtFeed *feed)
{
	List *triggers = NIL;

	foreach_ptr(DtChannel, channel, feed->channels)
	{
		for (int i = 0; i < channel->family->nmembers; i++)
		{
			DtLogTrigger *trigger = channel->family->members[i].row_trigger;

			/* A copy, since the family may be shared. */
			if (trigger != NULL && trigger->pending)
				triggers =
					lappend(triggers,
							memcpy(palloc(sizeof(DtLogTrigger)), trigger, sizeof(DtLogTrigger)));
		}
	}
	return triggers;
}

/* A trigger that was widened for another consumer serves this one as it did before. */
static bool
depends_on_any(const DtPosition *position, List *pending)
{
	foreach_ptr(DtLogTrigger, trigger, pending)
	{
		if (position == NULL || position->continuity == DT_UNTRUSTED ||
			!dt_position_sees_xid(position, trigger->since))
			return true;
	}
	return false;
}

/*
 * Returns whether any trigger is left pending.  The refresh can go ahead all the same, but if
 * it depends on one, so must the next refresh rebuild.  A scheduled one puts that off for a while.
 */
static bool
finish_pending(const DtFeed *feed)
{
	List *pending = pending_triggers(feed);
	bool is_needed;

	if (pending == NIL)
		return false;
	is_needed = depends_on_any(dt_position_held_by(dt_state_load(feed->consumer)), pending);
	if (dt_locks_postpone())
	{
		foreach_ptr(DtLogTrigger, trigger, pending)
		{
			if (is_needed && dt_pending_is_recent(trigger))
				report_not_captured(trigger->relid,
									"Transactions that began writing it earlier have yet to end.");
		}
		return true;
	}

	pending = dt_pending_advance(pending, is_needed);
	if (pending != NIL && is_needed && !dt_streams_is_stream(feed->consumer))
		ereport(NOTICE,
				errmsg("the next refresh of dynamic table \"%s\" will rebuild it",
					   get_rel_name(feed->consumer)),
				errdetail("Transactions that began writing table \"%s\" before it was captured "
						  "have yet to end.",
						  get_rel_name(((DtLogTrigger *) linitial(pending))->relid)));
	return pending != NIL;
}

/* Returns the channels that need work, with their setup locks held. */
static List *
claim_unready(DtFeed *feed)
{
	List *unready = NIL;

	foreach_ptr(DtChannel, channel, feed->channels)
	{
		DtSource *source = channel->source;

		if (inspect_channel(channel))
			continue;
		dt_locks_lock_log(source->relid, source->inherit, DT_LOCK_SETUP, ExclusiveLock, true);

		/* Whoever held the lock may have done the work. */
		if (!channel->family->is_locked)
			channel->family = dt_members_find(source);
		if (inspect_channel(channel))
			dt_locks_unlock_log(source->relid, source->inherit, DT_LOCK_SETUP, ExclusiveLock);
		else
			unready = lappend(unready, channel);
	}
	return unready;
}

/* Only a consumer that was reading the log can free columns.  Others may have been reserved. */
static void
subscribe(Oid consumer, const DtChannel *channel, List *former_subscriptions)
{
	DtSource *source = channel->source;
	DtSubscription subscription = {.consumer = consumer,
								   .log = channel->log,
								   .source = source->relid,
								   .inherit = source->inherit,
								   .columns = source->columns};

	dt_registry_store_subscription(&subscription);
	foreach_ptr(DtSubscription, former_subscription, former_subscriptions)
	{
		if (former_subscription->log == channel->log)
			dt_retire_columns(source->relid, source->inherit);
	}
}

static bool
reads_log(const DtFeed *feed, Oid log)
{
	foreach_ptr(DtChannel, channel, feed->channels)
	{
		if (channel->log == log)
			return true;
	}
	return false;
}

static void
retain_logs(const DtFeed *feed)
{
	foreach_ptr(DtChannel, channel, feed->channels)
	{
		DtSource *source = channel->source;

		dt_locks_lock_log(source->relid, source->inherit, DT_LOCK_RETENTION, ShareLock, true);
	}
}

List *
dt_capture_reserve(List *sources)
{
	DtFeed *feed = dt_feed_make(InvalidOid, sources, true);
	List *reserved = NIL;
	List *unready;

	retain_logs(feed);
	unready = claim_unready(feed);
	install_capture(unready, true);
	(void) dt_pending_advance(pending_triggers(feed), true);
	foreach_ptr(DtChannel, channel, unready)
		reserved = lappend(reserved, channel->source);
	return reserved;
}

static bool
is_written_by_us(const DtChannel *channel)
{
	bool written = false;

	for (int i = 0; i < channel->family->nmembers && !written; i++)
	{
		Relation rel = table_open(channel->family->members[i].relid, NoLock);

		written = CheckRelationLockedByMe(rel, RowExclusiveLock, true);
		table_close(rel, NoLock);
	}
	return written;
}

const char *
dt_capture_peek(const DtState *state, List *sources, bool in_mid_statement, DtFeed **feed)
{
	List *subscriptions = dt_registry_subscriptions(state->relid);
	ListCell *cell;

	foreach_ptr(DtSubscription, subscription, subscriptions)
		if (!ConditionalLockRelationOid(subscription->log, AccessShareLock))
			return "a change log is busy";

	*feed = dt_feed_make(state->relid, sources, false);
	(*feed)->peeking = true;
	foreach(cell, (*feed)->channels)
	{
		if (!is_subscribed(lfirst(cell), subscriptions) || !inspect_channel(lfirst(cell)))
			return "changes to its sources are not being captured";
		if (in_mid_statement && is_written_by_us(lfirst(cell)))
			return "a statement that may be writing its sources is under way";
	}
	return dt_capture_open(*feed, state);
}

DtFeed *
dt_capture_prepare(Oid consumer, List *sources)
{
	DtFeed *feed = dt_feed_make(consumer, sources, true);
	List *subscriptions;
	List *unsubscribed = NIL;
	ListCell *cell;

	/* Writing a catalog that has a toast table needs a snapshot. */
	PushActiveSnapshot(GetTransactionSnapshot());

	subscriptions = dt_registry_subscriptions(consumer);
	foreach(cell, feed->channels)
	{
		if (!is_subscribed(lfirst(cell), subscriptions))
			unsubscribed = lappend(unsubscribed, lfirst(cell));
	}

	/* A position vouches only for the subscriptions that it was taken under. */
	if (unsubscribed != NIL)
		dt_position_forget(consumer);
	if (dt_position_held_by(dt_state_load(consumer)) == NULL)
		retain_logs(feed);

	install_capture(claim_unready(feed), MyBackendType == B_BG_WORKER);
	feed->has_leftovers = finish_pending(feed);
	foreach(cell, unsubscribed)
		subscribe(consumer, lfirst(cell), subscriptions);

	foreach(cell, feed->channels)
		feed->has_leftovers |= dt_retire_strays(lfirst(cell));
	foreach_ptr(DtSubscription, subscription, subscriptions)
	{
		if (reads_log(feed, subscription->log))
			continue;
		feed->has_leftovers = true;
		dt_retire_subscription(subscription);
	}

	PopActiveSnapshot();
	return feed;
}

bool
dt_capture_is_settled(const DtFeed *feed, List **logs)
{
	*logs = dt_capture_logs(feed);
	return !feed->has_leftovers;
}

DtFeed *
dt_capture_resume(const DtState *state, List *sources, List *logs)
{
	DtFeed *feed = dt_feed_make(state->relid, sources, true);
	ListCell *channel;
	ListCell *log;

	Assert(list_length(logs) == list_length(sources));
	forboth(channel, feed->channels, log, logs)
		((DtChannel *) lfirst(channel))->log = lfirst_oid(log);
	if (dt_position_held_by(state) == NULL)
		retain_logs(feed);
	return feed;
}
