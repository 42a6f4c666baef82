/*
 * activity.c
 *		What shared memory knows of each dynamic table.
 *
 * The lock on a hash table entry also covers its list of pending rows.
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/shared.h"
#include "base/vitals.h"
#include "history/activity.h"

/* These bound the memory of a table whose refresh lock is never free. */
#define MAX_PENDING_ROWS 1000
#define MAX_TEXT_BYTES 4096

typedef struct Activity
{
	DtSharedKey key;

	DtProgress running; /* its pid is 0 if there is none; its entry has no texts */
	TimestampTz queued_since;
	Oid queued_for; /* the warehouse */

	TimestampTz unchanged_through;
	TimestampTz checked_timestamp; /* these two identify the state that was checked */
	uint64 checked_fingerprint;

	dsa_pointer pending; /* the oldest PendingRow */
	bool recorder_expected;
} Activity;

typedef struct PendingRow
{
	dsa_pointer next;
	DtHistoryRow row;				   /* without its texts */
	char texts[FLEXIBLE_ARRAY_MEMBER]; /* the message, then the action's reason */
} PendingRow;

typedef struct Clock
{
	LWLock lock;
	TimestampTz last;
} Clock;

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

static void
initialize_clock(void *contents)
{
	LWLockInitialize(&((Clock *) contents)->lock, dt_shared_tranche());
}

TimestampTz
dt_activity_instant(void)
{
	static Clock *shared = NULL;
	TimestampTz now;

	if (shared == NULL)
		shared = dt_shared_struct("dynamic_table clock", sizeof(Clock), initialize_clock);
	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	do
		now = GetCurrentTimestamp();
	while (now == shared->last);
	shared->last = now;
	LWLockRelease(&shared->lock);
	return now;
}

/* Returns the entry locked, or NULL. */
static Activity *
find(Oid relid, bool exclusive)
{
	return dt_shared_find(&activities, relid, exclusive);
}

static Activity *
find_or_create(Oid relid)
{
	return dt_shared_enter(&activities, relid);
}

/* Unlocks an entry that was locked exclusively, and removes it if it says nothing. */
static void
release(Activity *activity)
{
	if (activity->running.pid == 0 && activity->queued_since == 0 &&
		activity->unchanged_through == 0 && !DsaPointerIsValid(activity->pending))
		dshash_delete_entry(activities.table, activity);
	else
		dshash_release_lock(activities.table, activity);
}

static PendingRow *
pending_row(dsa_pointer pointer)
{
	return dsa_get_address(dt_shared_area(), pointer);
}

static void
unlink_row(dsa_pointer *link)
{
	dsa_pointer pointer = *link;

	*link = pending_row(pointer)->next;
	dsa_free(dt_shared_area(), pointer);
}

static void
free_rows(void *entry)
{
	Activity *activity = entry;

	while (DsaPointerIsValid(activity->pending))
		unlink_row(&activity->pending);
}

static DtHistoryEntry
without_texts(const DtHistoryEntry *entry)
{
	DtHistoryEntry copy = *entry;

	copy.message = NULL;
	copy.action_reason = NULL;
	return copy;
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
	ours->running = (DtProgress){MyProcPid, without_texts(entry), DT_PHASE_FINDING_CHANGES};
	release(ours);
}

void
dt_activity_enter_phase(DtPhase phase, DtRefreshAction action)
{
	Activity *activity = ours != NULL ? find(ours->key.oid, true) : NULL;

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
	Activity *activity = find(relid, true);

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
	Activity *activity = find(relid, false);

	if (activity == NULL)
		return false;
	*progress = activity->running;
	dshash_release_lock(activities.table, activity);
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
	Activity *activity = find(relid, false);
	TimestampTz since;

	if (activity == NULL)
		return 0;
	since = activity->queued_since;
	*warehouse = activity->queued_for;
	dshash_release_lock(activities.table, activity);
	return since;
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
	Activity *activity = find(relid, true);

	if (activity == NULL)
		return;
	activity->unchanged_through = through;
	release(activity);
}

TimestampTz
dt_activity_data_timestamp(const DtState *state)
{
	Activity *activity = find(state->relid, false);
	TimestampTz result = state->data_timestamp;

	if (activity == NULL)
		return result;
	if (activity->checked_timestamp == state->data_timestamp &&
		activity->checked_fingerprint == state->fingerprint)
		result = Max(result, activity->unchanged_through);
	dshash_release_lock(activities.table, activity);
	return result;
}

static bool
continues_run(const DtHistoryRow *last, const DtHistoryRow *row)
{
	/* A row that some transaction has written must stay as it was written. */
	return last->version == 0 && last->entry.state == row->entry.state &&
		   (row->entry.state == DT_STATE_SUCCEEDED || row->entry.state == DT_STATE_SKIPPED);
}

static int
clipped_length(const char *text)
{
	return text == NULL ? 0 : pg_mbcliplen(text, strlen(text), MAX_TEXT_BYTES);
}

/* InvalidDsaPointer if memory is short. */
static dsa_pointer
share_row(const DtHistoryRow *row)
{
	int message_length = clipped_length(row->entry.message);
	int reason_length = clipped_length(row->entry.action_reason);
	Size size = offsetof(PendingRow, texts) + message_length + reason_length + 2;
	dsa_pointer pointer =
		dsa_allocate_extended(dt_shared_area(), size, DSA_ALLOC_NO_OOM | DSA_ALLOC_ZERO);
	PendingRow *shared;

	if (!DsaPointerIsValid(pointer))
		return pointer;
	shared = pending_row(pointer);
	shared->row = *row;
	shared->row.entry = without_texts(&row->entry);
	if (message_length > 0)
		memcpy(shared->texts, row->entry.message, message_length);
	if (reason_length > 0)
		memcpy(shared->texts + message_length + 1, row->entry.action_reason, reason_length);
	return pointer;
}

void
dt_activity_append(const DtHistoryRow *row)
{
	Activity *activity = find_or_create(row->entry.relid);
	dsa_pointer *link = &activity->pending;
	DtHistoryRow *last = NULL;
	int count = 0;
	bool kept = true;

	for (; DsaPointerIsValid(*link); link = &pending_row(*link)->next, count++)
		last = &pending_row(*link)->row;

	if (last != NULL && continues_run(last, row))
	{
		last->entry = without_texts(&row->entry);
		last->repeats++;
		last->completion_target = row->completion_target;
		last->missed_by = Max(last->missed_by, row->missed_by);
	}
	else
	{
		if (count < MAX_PENDING_ROWS)
			*link = share_row(row);
		kept = DsaPointerIsValid(*link);
	}
	release(activity);

	if (!kept)
		ereport(LOG,
				errmsg("could not record a refresh of the dynamic table with OID %u",
					   row->entry.relid),
				errdetail("There is no room for more unrecorded refreshes."));
}

static char *
copy_text(const char *text)
{
	return text[0] == '\0' ? NULL : pstrdup(text);
}

List *
dt_activity_pending(Oid relid)
{
	Activity *activity = find(relid, false);
	List *rows = NIL;

	if (activity == NULL)
		return NIL;
	for (dsa_pointer next = activity->pending; DsaPointerIsValid(next);)
	{
		PendingRow *shared = pending_row(next);
		DtHistoryRow *row = palloc(sizeof(DtHistoryRow));

		*row = shared->row;
		row->entry.message = copy_text(shared->texts);
		row->entry.action_reason = copy_text(shared->texts + strlen(shared->texts) + 1);
		rows = lappend(rows, row);
		next = shared->next;
	}
	dshash_release_lock(activities.table, activity);
	return rows;
}

void
dt_activity_store_versions(Oid relid, List *rows)
{
	Activity *activity = rows != NIL ? find(relid, true) : NULL;
	dsa_pointer *link;
	ListCell *cell;

	if (activity == NULL)
		return;

	/* Without the refresh lock others can only append, so positions still match. */
	link = &activity->pending;
	foreach(cell, rows)
	{
		DtHistoryRow *row = lfirst(cell);

		if (!DsaPointerIsValid(*link))
			break;
		if (row->version == DT_VERSION_SETTLED)
			unlink_row(link);
		else
		{
			PendingRow *shared = pending_row(*link);

			/* The start time identifies the written row, and a run may have grown since. */
			shared->row.entry.start_time = row->entry.start_time;
			shared->row.version = row->version;
			link = &shared->next;
		}
	}
	release(activity);
}

bool
dt_activity_exchange_recorder(Oid relid, bool expected)
{
	Activity *activity = find_or_create(relid);
	bool previous = activity->recorder_expected;

	activity->recorder_expected = expected;
	release(activity);
	return previous;
}

List *
dt_activity_tables(void)
{
	dshash_seq_status scan;
	Activity *activity;
	List *relids = NIL;

	dshash_seq_init(&scan, dt_shared_attach(&activities), false);
	while ((activity = dshash_seq_next(&scan)) != NULL)
	{
		if (activity->key.dbid == MyDatabaseId)
			relids = lappend_oid(relids, activity->key.oid);
	}
	dshash_seq_term(&scan);
	return relids;
}

void
dt_activity_forget_at_commit(Oid relid)
{
	promise(relid, true);
}

void
dt_activity_forget_database(Oid dbid)
{
	dt_shared_purge(&activities, dbid, free_rows);
	dt_vitals_forget_database(dbid);
}

static void
forget(Oid relid)
{
	Activity *activity;

	dt_vitals_forget(relid);
	activity = find(relid, true);
	if (activity == NULL)
		return;
	if (activity == ours)
		ours = NULL;
	free_rows(activity);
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
		dt_activity_append(&row);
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
