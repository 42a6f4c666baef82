/*
 * pending.c
 *		History rows that no transaction has committed yet, in shared memory.
 *
 * The lock on a hash table entry also covers its list of rows.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "base/shared.h"
#include "history/pending.h"

/* These bound the memory of a table whose refresh lock is never free. */
#define MAX_PENDING_ROWS 1000
#define MAX_TEXT_BYTES 4096

typedef struct Queue
{
	DtSharedKey key;
	dsa_pointer oldest; /* a PendingRow */
	bool recorder_expected;
} Queue;

typedef struct PendingRow
{
	dsa_pointer next;
	DtHistoryRow row;				   /* without its texts */
	char texts[FLEXIBLE_ARRAY_MEMBER]; /* the message, then the action's reason */
} PendingRow;

static DtSharedHash queues = {"dynamic_table pending rows", sizeof(Queue)};

/* Unlocks a queue that was locked exclusively, and removes it if it is empty. */
static void
release(Queue *queue)
{
	if (DsaPointerIsValid(queue->oldest))
		dshash_release_lock(queues.table, queue);
	else
		dshash_delete_entry(queues.table, queue);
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
	Queue *queue = entry;

	while (DsaPointerIsValid(queue->oldest))
		unlink_row(&queue->oldest);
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
	shared->row.entry = dt_history_without_texts(&row->entry);
	if (message_length > 0)
		memcpy(shared->texts, row->entry.message, message_length);
	if (reason_length > 0)
		memcpy(shared->texts + message_length + 1, row->entry.action_reason, reason_length);
	return pointer;
}

void
dt_pending_append(const DtHistoryRow *row)
{
	Queue *queue = dt_shared_enter(&queues, row->entry.relid);
	dsa_pointer *link = &queue->oldest;
	DtHistoryRow *last = NULL;
	int count = 0;
	bool kept = true;

	for (; DsaPointerIsValid(*link); link = &pending_row(*link)->next, count++)
		last = &pending_row(*link)->row;

	if (last != NULL && continues_run(last, row))
	{
		last->entry = dt_history_without_texts(&row->entry);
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
	release(queue);

	if (!kept)
		ereport(LOG,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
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
dt_pending_rows(Oid relid)
{
	Queue *queue = dt_shared_find(&queues, relid, false);
	List *rows = NIL;

	if (queue == NULL)
		return NIL;
	for (dsa_pointer next = queue->oldest; DsaPointerIsValid(next);)
	{
		PendingRow *shared = pending_row(next);
		DtHistoryRow *row = palloc(sizeof(DtHistoryRow));

		*row = shared->row;
		row->entry.message = copy_text(shared->texts);
		row->entry.action_reason = copy_text(shared->texts + strlen(shared->texts) + 1);
		rows = lappend(rows, row);
		next = shared->next;
	}
	dshash_release_lock(queues.table, queue);
	return rows;
}

void
dt_pending_store_versions(Oid relid, List *rows)
{
	Queue *queue = rows != NIL ? dt_shared_find(&queues, relid, true) : NULL;
	dsa_pointer *link;
	ListCell *cell;

	if (queue == NULL)
		return;

	/* Without the refresh lock others can only append, so positions still match. */
	link = &queue->oldest;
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
	release(queue);
}

bool
dt_pending_exchange_recorder(Oid relid, bool expected)
{
	Queue *queue = dt_shared_enter(&queues, relid);
	bool previous = queue->recorder_expected;

	queue->recorder_expected = expected;
	release(queue);
	return previous;
}

List *
dt_pending_tables(void)
{
	return dt_shared_oids(&queues);
}

void
dt_pending_attach(void)
{
	(void) dt_shared_attach(&queues);
}

void
dt_pending_forget(Oid relid)
{
	Queue *queue = dt_shared_find(&queues, relid, true);

	if (queue == NULL)
		return;
	free_rows(queue);
	release(queue);
}

void
dt_pending_forget_database(Oid dbid)
{
	dt_shared_purge(&queues, dbid, free_rows);
}
