/*
 * window.c
 *		The changes that a stream shows to this transaction.
 *
 * They are computed at the first read and kept, whatever the isolation level, so that several
 * statements can each take a part of them.  A stream that was consumed gets its new position as the
 * transaction commits or is prepared.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/stream_feed.h"
#include "compat.h"
#include "stream/window.h"

typedef struct Window
{
	MemoryContext context;
	Tuplestorestate *rows;
	DtChanges *changes; /* NULL until they are complete */

	/* Either is invalid once that subtransaction has been rolled back.  The changes stay. */
	SubTransactionId opened_in;
	SubTransactionId consumed_in;
} Window;

/* In TopTransactionContext. */
static List *windows = NIL;

/* Set once the positions are stored: another extension's commit callback may still read. */
static bool is_committing = false;

static Window *
find_window(const DtStreamState *state)
{
	foreach_ptr(Window, window, windows)
	{
		if (window->changes != NULL && window->changes->state->relid == state->relid &&
			window->changes->state->created_on == state->created_on)
			return window;
	}
	return NULL;
}

/* Closing a file can fail, so this is not done during a rollback. */
static void
close_windows(bool all)
{
	foreach_ptr(Window, window, list_copy(windows))
	{
		if (!all && (window->changes != NULL || window->opened_in != InvalidSubTransactionId))
			continue;
		windows = list_delete_ptr(windows, window);
		tuplestore_end(window->rows);
		MemoryContextDelete(window->context);
	}
}

static Window *
create_window(void)
{
	MemoryContext context =
		AllocSetContextCreate(TopTransactionContext, "stream window", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	ResourceOwner owner = CurrentResourceOwner;
	Window *window = palloc0(sizeof(Window));

	window->context = context;
	window->opened_in = GetCurrentSubTransactionId();
	CurrentResourceOwner = TopTransactionResourceOwner;
	window->rows = tuplestore_begin_heap(false, false, work_mem);
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(TopTransactionContext);
	windows = lappend(windows, window);
	MemoryContextSwitchTo(caller);
	return window;
}

/* The rollback released the table's lock, and may have undone DDL. */
static void
reopen(Window *window, const DtStreamState *state)
{
	if (!equal(window->changes->state->columns, state->columns))
		ereport(ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("columns of stream \"%s\" have changed since this transaction read it",
					   get_rel_name(state->relid)),
				errhint("The transaction might succeed if retried."));
	window->opened_in = GetCurrentSubTransactionId();
}

const DtChanges *
dt_window_open(const DtStreamState *state)
{
	Window *window = find_window(state);
	MemoryContext caller;

	if (window != NULL && window->opened_in == InvalidSubTransactionId)
		reopen(window, state);
	if (window != NULL)
		return window->changes;
	if (is_committing)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("cannot read a stream while the transaction is committing"));
	close_windows(false);
	window = create_window();
	caller = MemoryContextSwitchTo(window->context);
	window->changes = dt_changes_compute(state->relid, window->rows);
	MemoryContextSwitchTo(caller);
	return window->changes;
}

bool
dt_window_is_open(const DtStreamState *state)
{
	return find_window(state) != NULL;
}

void
dt_window_forget(const DtStreamState *state)
{
	Window *window = find_window(state);

	window->changes = NULL;
	window->opened_in = InvalidSubTransactionId;
	close_windows(false);
}

void
dt_window_consume(const DtStreamState *state)
{
	const DtPosition *seen = (DtPosition *) dt_window_open(state)->state->position;
	Window *window = find_window(state);

	if (!FullTransactionIdEquals(seen->stored_by, ((DtPosition *) state->position)->stored_by))
		dt_changes_report_conflict(state->relid);
	if (window->consumed_in == InvalidSubTransactionId)
		window->consumed_in = GetCurrentSubTransactionId();
}

void
dt_window_anticipate(DtStreamState *state)
{
	Window *window = find_window(state);

	if (window == NULL || window->consumed_in == InvalidSubTransactionId)
		return;
	state->position = DatumGetByteaPCopy(PointerGetDatum(window->changes->end));
	state->consumed_on = GetCurrentTimestamp();
	state->has_initial_rows = false;
	state->query_key = window->changes->state->query_key;
	state->fingerprint = window->changes->state->fingerprint;
}

/* This transaction may since have dropped or replaced the stream, or made it stale. */
static void
advance(const Window *window)
{
	DtStreamState *state = dt_streams_load(window->changes->state->relid);

	if (state == NULL || find_window(state) != window || state->stale_reason != NULL)
		return;
	dt_window_anticipate(state);
	PushActiveSnapshot(GetTransactionSnapshot());
	dt_stream_feed_advance(state);
	PopActiveSnapshot();
}

static void
at_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE ||
		event == XACT_EVENT_PARALLEL_PRE_COMMIT)
	{
		is_committing = true;
		foreach_ptr(Window, window, windows)
		{
			if (window->consumed_in != InvalidSubTransactionId)
				advance(window);
		}
		close_windows(true);
		return;
	}
	windows = NIL;
	is_committing = false;
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	SubTransactionId heir = event == SUBXACT_EVENT_COMMIT_SUB ? parent : InvalidSubTransactionId;

	if (event != SUBXACT_EVENT_COMMIT_SUB && event != SUBXACT_EVENT_ABORT_SUB)
		return;
	foreach_ptr(Window, window, windows)
	{
		if (window->opened_in == id)
			window->opened_in = heir;
		if (window->consumed_in == id)
			window->consumed_in = heir;
	}
}

void
dt_window_init(void)
{
	RegisterXactCallback(at_transaction_event, NULL);
	RegisterSubXactCallback(at_subtransaction_event, NULL);
}
