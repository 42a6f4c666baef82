/*
 * activity.c
 *		What shared memory knows of each dynamic table.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/shared.h"
#include "history/activity.h"
#include "history/pending.h"
#include "history/vitals.h"

typedef struct Activity
{
	DtSharedKey key;

	DtProgress running; /* its pid is 0 if there is none; its entry has no texts */
	TimestampTz queued_since;
	Oid queued_for; /* the warehouse */

	TimestampTz unchanged_through;
	TimestampTz checked_timestamp; /* these two identify the state that was checked */
	uint64 checked_fingerprint;
} Activity;

/* Something to do to a table's entry when a transaction ends. */
typedef struct Promise
{
	Oid relid;
	SubTransactionId subxact;
	bool forget; /* remove the entry at commit; otherwise, end its running refresh */
} Promise;

static DtSharedHash activities = {"dynamic_table activity", sizeof(Activity)};
static List *promises; /* in TopTransactionContext */

/* Our running refresh, whose entry cannot go.  Its row count is written without the lock. */
static Activity *ours;

static void at_transaction_end(XactEvent event, void *arg);
static void at_subtransaction_end(SubXactEvent event, SubTransactionId subxact,
								  SubTransactionId parent, void *arg);

/* Returns the entry locked exclusively, or NULL. */
static Activity *
find(Oid relid)
{
	return dt_shared_find(&activities, relid, true);
}

static Activity *
find_or_create(Oid relid)
{
	return dt_shared_enter(&activities, relid);
}

/* Unlocks an entry, and removes it if it says nothing. */
static void
release(Activity *activity)
{
	if (activity->running.pid == 0 && activity->queued_since == 0 &&
		activity->unchanged_through == 0)
		dshash_delete_entry(activities.table, activity);
	else
		dshash_release_lock(activities.table, activity);
}

static void
promise(Oid relid, bool forget)
{
	static bool registered = false;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Promise *made = palloc(sizeof(Promise));

	if (!registered)
	{
		/* Attaching could fail, and the callbacks must not. */
		(void) dt_shared_attach(&activities);
		dt_pending_attach();
		(void) dt_vitals_get(relid);
		RegisterXactCallback(at_transaction_end, NULL);
		RegisterSubXactCallback(at_subtransaction_end, NULL);
		registered = true;
	}
	*made = (Promise){relid, GetCurrentSubTransactionId(), forget};
	promises = lappend(promises, made);
	MemoryContextSwitchTo(caller);
}

void
dt_activity_begin(const DtHistoryEntry *entry)
{
	promise(entry->relid, false);
	ours = find_or_create(entry->relid);
	ours->running =
		(DtProgress){MyProcPid, dt_history_without_texts(entry), DT_PHASE_FINDING_CHANGES};
	release(ours);
}

void
dt_activity_enter_phase(DtPhase phase, DtRefreshAction action)
{
	Activity *activity = ours != NULL ? find(ours->key.oid) : NULL;

	if (activity == NULL)
		return;
	activity->running.phase = phase;
	activity->running.entry.action = action;
	release(activity);
}

void
dt_activity_count_row(void)
{
	if (ours != NULL)
		ours->running.rows++;
}

void
dt_activity_end(Oid relid)
{
	Activity *activity = find(relid);

	if (activity == NULL)
		return;
	if (activity == ours)
	{
		activity->running.pid = 0;
		ours = NULL;
	}
	release(activity);
}

bool
dt_activity_running(Oid relid, DtProgress *progress)
{
	Activity activity;

	dt_shared_copy(&activities, relid, &activity);
	*progress = activity.running;
	return progress->pid != 0;
}

void
dt_activity_set_queued(Oid relid, TimestampTz since, Oid warehouse)
{
	Activity *activity = find_or_create(relid);

	activity->queued_since = since;
	activity->queued_for = warehouse;
	release(activity);
}

TimestampTz
dt_activity_queued(Oid relid, Oid *warehouse)
{
	Activity activity;

	dt_shared_copy(&activities, relid, &activity);
	*warehouse = activity.queued_for;
	return activity.queued_since;
}

void
dt_activity_set_unchanged(const DtState *state, TimestampTz through)
{
	Activity *activity = find_or_create(state->relid);

	activity->unchanged_through = through;
	activity->checked_timestamp = state->data_timestamp;
	activity->checked_fingerprint = state->fingerprint;
	release(activity);
}

void
dt_activity_extend_unchanged(Oid relid, TimestampTz through)
{
	Activity *activity = find(relid);

	if (activity == NULL)
		return;
	activity->unchanged_through = through;
	release(activity);
}

TimestampTz
dt_activity_data_timestamp(const DtState *state)
{
	Activity activity;

	dt_shared_copy(&activities, state->relid, &activity);
	if (activity.checked_timestamp == state->data_timestamp &&
		activity.checked_fingerprint == state->fingerprint)
		return Max(state->data_timestamp, activity.unchanged_through);
	return state->data_timestamp;
}

List *
dt_activity_tables(void)
{
	return dt_shared_oids(&activities);
}

void
dt_activity_forget_at_commit(Oid relid)
{
	promise(relid, true);
}

void
dt_activity_forget_database(Oid dbid)
{
	dt_shared_purge(&activities, dbid, NULL);
	dt_pending_forget_database(dbid);
	dt_vitals_forget_database(dbid);
}

static void
forget(Oid relid)
{
	Activity *activity;

	dt_pending_forget(relid);
	dt_vitals_forget(relid);
	activity = find(relid);
	if (activity == NULL)
		return;
	if (activity == ours)
		ours = NULL;
	dshash_delete_entry(activities.table, activity);
}

/* A FATAL error passes every PG_CATCH, so nobody else can record it. */
static void
abandon_refresh(Oid relid)
{
	DtHistoryRow row = {0};

	if (ours == NULL || ours->key.oid != relid)
		return;
	row.entry = ours->running.entry;
	if (proc_exit_inprogress && row.entry.trigger != DT_TRIGGER_CREATION)
	{
		row.entry.state = DT_STATE_CANCELLED;
		row.entry.sqlerrcode = ERRCODE_ADMIN_SHUTDOWN;
		row.entry.message = "the refreshing process was terminated";
		row.entry.end_time = GetCurrentTimestamp();
		dt_pending_append(&row);
	}
	dt_activity_end(relid);
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	ListCell *cell;

	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE)
		return;
	foreach(cell, promises)
	{
		Promise *made = lfirst(cell);

		if (!made->forget)
			abandon_refresh(made->relid);
		else if (event == XACT_EVENT_COMMIT)
			forget(made->relid);
	}
	promises = NIL;
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId subxact, SubTransactionId parent,
					  void *arg)
{
	if (event != SUBXACT_EVENT_ABORT_SUB && event != SUBXACT_EVENT_COMMIT_SUB)
		return;

	/* The promises of this subtransaction and its children are the last in the list. */
	for (int i = list_length(promises) - 1; i >= 0; i--)
	{
		Promise *made = list_nth(promises, i);

		if (made->subxact < subxact)
			break;
		if (made->forget && event == SUBXACT_EVENT_COMMIT_SUB)
			continue;
		if (!made->forget)
			abandon_refresh(made->relid);
		promises = list_delete_nth_cell(promises, i);
		pfree(made);
	}
}
