/*
 * scheduler.c
 *		The side of scheduling that runs in ordinary backends.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/catalog.h"
#include "history/activity.h"
#include "history/graph_history.h"
#include "scheduler/cron.h"
#include "scheduler/launcher.h"
#include "scheduler/make_way.h"
#include "scheduler/roster.h"
#include "scheduler/scheduler.h"

static DtDatabaseSlot *my_slot;

/* What this transaction did.  A rolled-back savepoint costs only a needless look. */
static bool definitions_changed;
static bool databases_changed;

static bool
can_schedule(void)
{
	return IsUnderPostmaster && !IsBinaryUpgrade && !RecoveryInProgress();
}

/* Does all that could fail, since an error after the commit would be a PANIC. */
static void
find_my_slot(void)
{
	if (my_slot != NULL)
		return;
	dt_roster_lock();
	my_slot = dt_roster_enter(MyDatabaseId);
	dt_roster_unlock();
}

static void
announce_changes(void *unused)
{
	DtRoster *roster = dt_roster_lock();

	if (definitions_changed)
	{
		/* One that waits for its next turn comes at once, but not one that keeps dying. */
		if (my_slot->attempts == 0 && my_slot->scheduler.pid == 0)
			my_slot->launch_at = my_slot->wanted ? Min(my_slot->launch_at, GetCurrentTimestamp()) :
												   GetCurrentTimestamp();
		my_slot->wanted = true;
		dt_roster_wake(&my_slot->scheduler);
	}
	roster->databases_changed |= databases_changed;
	if (databases_changed || my_slot->scheduler.pid == 0)
		dt_roster_wake(&roster->launcher);
	dt_roster_unlock();

	if (definitions_changed)
		dt_launcher_ensure();
	definitions_changed = databases_changed = false;
}

/*
 * A commit sends its invalidations after its callbacks have run.  A scheduler that
 * was woken before that would find no news, and sleep on or exit.
 */
static void
announce_after_invalidations(void)
{
	static MemoryContextCallback at_end = {.func = announce_changes};

	MemoryContextRegisterResetCallback(TopTransactionContext, &at_end);
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (!definitions_changed && !databases_changed)
		return;

	if (event == XACT_EVENT_COMMIT)
	{
		announce_after_invalidations();
		return;
	}
	if (event == XACT_EVENT_PREPARE)
	{
		dt_roster_lock();
		my_slot->prepared_horizon = ReadNextTransactionId();
		dt_roster_unlock();
	}
	else if (event != XACT_EVENT_ABORT)
		return;
	definitions_changed = databases_changed = false;
}

void
dt_scheduler_init(void)
{
	RegisterXactCallback(at_transaction_end, NULL);
	dt_preloaded = process_shared_preload_libraries_in_progress;
	if (dt_preloaded && !IsBinaryUpgrade)
		dt_launcher_register();
}

void
dt_scheduler_notify(void)
{
	if (!can_schedule())
		return;
	find_my_slot();
	definitions_changed = true;
}

void
dt_scheduler_note_change(Oid relid)
{
	dt_activity_clear_failures(relid);
	dt_graph_history_record(relid);
	dt_cron_sync(relid);
	dt_scheduler_notify();
}

void
dt_scheduler_note_restore(Oid relid)
{
	dt_graph_history_record(relid);
	dt_cron_adopt(relid);
	dt_scheduler_notify();
}

void
dt_scheduler_note_drop(Oid relid)
{
	dt_cron_sync(relid);
	dt_scheduler_notify();
}

void
dt_scheduler_on_ddl(const EventTriggerData *event)
{
	Node *statement = event->parsetree;

	if (strcmp(event->event, "ddl_command_start") == 0)
	{
		/* Our event triggers go with the extension. */
		if (event->tag == CMDTAG_DROP_EXTENSION &&
			list_member(((DropStmt *) statement)->objects, makeString("dynamic_table")) &&
			dt_catalog_exists())
		{
			dt_cron_remove_all();
			dt_scheduler_notify();
		}
	}
	else if (event->tag == CMDTAG_CREATE_SERVER || event->tag == CMDTAG_ALTER_SERVER ||
			 event->tag == CMDTAG_DROP_SERVER)
		dt_scheduler_notify();
	else if ((event->tag == CMDTAG_ALTER_TABLE || event->tag == CMDTAG_ALTER_SCHEMA) &&
			 dt_catalog_exists())
		dt_cron_follow_tables();
}

const char *
dt_scheduler_obstacle(void)
{
	DtRoster *roster;
	DtDatabaseSlot *slot;
	const char *obstacle = NULL;

	if (RecoveryInProgress())
		return "this server is a standby";

	roster = dt_roster_lock();
	slot = dt_roster_find(MyDatabaseId);
	if (slot != NULL && slot->starved)
		obstacle =
			"no background worker is free, so databases take turns: increase max_worker_processes";
	else if (!dt_preloaded && !roster->launcher_registered && !definitions_changed)
		obstacle =
			"no scheduler is running: call dynamic_table.start_scheduler(), or add dynamic_table to shared_preload_libraries";
	dt_roster_unlock();
	return obstacle;
}

/* An application that prepares all its transactions must not pay for a reload with each. */
static void
before_commit_prepared(void)
{
	TransactionId oldest;
	bool suspect;

	if (!dt_catalog_exists())
		return;
	find_my_slot();

	dt_roster_lock();
	oldest = TransactionIdIsValid(my_slot->prepared_horizon) ? GetOldestActiveTransactionId() :
															   InvalidTransactionId;
	suspect = TransactionIdPrecedes(oldest, my_slot->prepared_horizon);
	if (!suspect)
		my_slot->prepared_horizon = InvalidTransactionId;
	dt_roster_unlock();

	if (suspect)
		dt_scheduler_notify();
}

void
dt_scheduler_before_utility(Node *statement)
{
	if (!IsTransactionState() || !can_schedule())
		return;
	if (IsA(statement, TransactionStmt) &&
		((TransactionStmt *) statement)->kind == TRANS_STMT_COMMIT_PREPARED)
		before_commit_prepared();
	else if (dt_make_way(statement))
	{
		find_my_slot();
		databases_changed = true;
	}
}
