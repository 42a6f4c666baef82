/*
 * record.c
 *		Record a transaction's changes to a source, in page-sized batches.
 *
 * The trigger runs inside the writer's transaction, so it must never wait for a
 * refresh, nor fail because of what has happened to the captured columns.
 *
 * It adds rows to a buffer, which is cut into one frame for each open
 * subtransaction that added some.  A flush writes them all in the current
 * subtransaction.  Should that abort, it takes its ancestors' rows with it, so
 * their frames are kept until the write is as durable as they are.  No frame
 * outgrows a batch, which bounds memory by the depth of nesting.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "capture/batch.h"
#include "capture/capture.h"
#include "capture/limit.h"
#include "capture/log.h"
#include "capture/member_ddl.h"
#include "capture/record.h"
#include "capture/recorder.h"
#include "compat.h"

/* Copying a larger row would cost the writer more memory than it can be asked to spare. */
#define MAX_ROW_SIZE ((Size) 64 * 1024 * 1024)

typedef struct Frame
{
	int level;		/* of the subtransaction that owns the rows */
	int written_at; /* level of the descendant that wrote them, or 0 */
	int start;		/* offset in the buffer */
	int nrows;
} Frame;

struct DtRowBuffer
{
	Oid log;
	DtLayout layout;
	char *header;
	int header_size;
	StringInfoData rows;
	Oid member; /* whose rows may be added without naming it again */

	Frame *frames; /* outermost first; the written ones precede the others */
	int nframes;
	int maxframes;
	int nwritten;

	int64 appended;	   /* bytes, since a refresh last read them */
	int overflowed_at; /* level that gave up recording and said so in the log, or 0 */
};

/* In TopTransactionContext. */
static List *buffers = NIL;

/* Set once the last flush is past: another extension's commit callback may still write. */
static bool write_through = false;

static DtRowBuffer *
create_buffer(Oid log, const DtLayout *layout)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	DtRowBuffer *buffer = palloc0(sizeof(DtRowBuffer));
	Size columns_size = layout->ncolumns * sizeof(DtBatchColumn);

	buffer->log = log;
	buffer->layout = *layout;
	buffer->layout.columns = memcpy(palloc(columns_size), layout->columns, columns_size);
	buffer->header = dt_batch_make_header(layout, &buffer->header_size);
	initStringInfo(&buffer->rows);
	buffer->maxframes = 4;
	buffer->frames = palloc(buffer->maxframes * sizeof(Frame));
	buffers = lappend(buffers, buffer);

	MemoryContextSwitchTo(caller);
	return buffer;
}

static bool
same_layout(const DtLayout *a, const DtLayout *b)
{
	if (a->ncolumns != b->ncolumns || a->has_left != b->has_left)
		return false;
	for (int i = 0; i < a->ncolumns; i++)
	{
		if (a->columns[i].attnum != b->columns[i].attnum ||
			a->columns[i].len != b->columns[i].len || a->columns[i].byval != b->columns[i].byval ||
			a->columns[i].is_varint != b->columns[i].is_varint)
			return false;
	}
	return true;
}

DtRowBuffer *
dt_record_buffer(Oid log, const DtLayout *layout)
{
	foreach_ptr(DtRowBuffer, buffer, buffers)
	{
		if (buffer->log == log && same_layout(&buffer->layout, layout))
			return buffer;
	}
	return create_buffer(log, layout);
}

/* The last frame, if it belongs to the given level. */
static Frame *
last_frame(DtRowBuffer *buffer, int level)
{
	if (buffer->nframes > 0 && buffer->frames[buffer->nframes - 1].level == level)
		return &buffer->frames[buffer->nframes - 1];
	return NULL;
}

static void
discard_frame(DtRowBuffer *buffer, int level)
{
	Frame *frame = last_frame(buffer, level);

	if (frame == NULL)
		return;
	buffer->rows.len = frame->start;
	buffer->nframes--;
	buffer->member = InvalidOid;
}

static int
unwritten_size(const DtRowBuffer *buffer)
{
	if (buffer->nwritten == buffer->nframes)
		return 0;
	return buffer->rows.len - buffer->frames[buffer->nwritten].start;
}

/* NULL if all rows have been written. */
static bytea *
pack_unwritten(const DtRowBuffer *buffer, int *nrows)
{
	int size = unwritten_size(buffer);
	bytea *batch;

	*nrows = 0;
	if (size == 0)
		return NULL;
	for (int i = buffer->nwritten; i < buffer->nframes; i++)
		*nrows += buffer->frames[i].nrows;

	batch = palloc(VARHDRSZ + buffer->header_size + size);
	SET_VARSIZE(batch, VARHDRSZ + buffer->header_size + size);
	memcpy(VARDATA(batch), buffer->header, buffer->header_size);
	memcpy(VARDATA(batch) + buffer->header_size, buffer->rows.data + buffer->rows.len - size, size);
	return batch;
}

/* "committing" says that nothing else of this session can commit before these rows do. */
static void
flush_buffer(DtRowBuffer *buffer, bool committing)
{
	int level = GetCurrentTransactionNestLevel();
	int nrows;
	bytea *batch = pack_unwritten(buffer, &nrows);

	if (batch == NULL)
		return;
	dt_log_append_batch(buffer->log, batch, nrows, committing ? buffer->header_size : 0);
	dt_limit_note_append(buffer->log, DT_LOG_ENTRY_OVERHEAD + VARSIZE(batch));
	buffer->appended += VARSIZE(batch);
	pfree(batch);

	discard_frame(buffer, level);
	while (buffer->nwritten < buffer->nframes)
		buffer->frames[buffer->nwritten++].written_at = level;
}

void
dt_record_flush(Oid log)
{
	foreach_ptr(DtRowBuffer, buffer, buffers)
	{
		if (buffer->log != log)
			continue;
		flush_buffer(buffer, false);

		/* The reader consumes the marker, so that cannot stand for later rows. */
		buffer->appended = 0;
		buffer->overflowed_at = 0;
	}
}

void
dt_record_peek(Oid log, DtEntryFunction visit, void *arg)
{
	foreach_ptr(DtRowBuffer, buffer, buffers)
	{
		DtLogEntry entry = {.kind = DT_ENTRY_BATCH};
		bytea *batch = buffer->log == log ? pack_unwritten(buffer, &entry.nrows) : NULL;

		entry.batch = PointerGetDatum(batch);
		if (batch != NULL)
			visit(&entry, arg);
	}
}

static Frame *
current_frame(DtRowBuffer *buffer)
{
	int level = GetCurrentTransactionNestLevel();
	Frame *frame = last_frame(buffer, level);

	if (frame != NULL)
		return frame;
	if (buffer->nframes == buffer->maxframes)
	{
		buffer->frames = repalloc(buffer->frames, 2 * sizeof(Frame) * buffer->maxframes);
		buffer->maxframes *= 2;
	}
	frame = &buffer->frames[buffer->nframes++];
	*frame = (Frame){.level = level, .start = buffer->rows.len};

	/* Any frame may come to begin a batch. */
	buffer->member = InvalidOid;
	return frame;
}

void
dt_record_add(DtRowBuffer *buffer, const DtRowEvent *event)
{
	int nimages = (event->old != NULL) + (event->new != NULL);
	Size size;
	Frame *frame;

	if (buffer->overflowed_at != 0)
		return;

	/* Nobody else can delete what an open transaction has written. */
	if (buffer->appended > dt_limit_bytes())
	{
		dt_log_append_marker(buffer->log, DT_ENTRY_OVERFLOWED);
		buffer->appended = 0;
		buffer->overflowed_at = GetCurrentTransactionNestLevel();
		return;
	}

	size = dt_batch_event_size(&buffer->layout, event);
	if (size > nimages * MAX_ROW_SIZE)
	{
		dt_log_append_marker(buffer->log, DT_ENTRY_OVERSIZED);
		return;
	}
	if (buffer->header_size + unwritten_size(buffer) + size > DT_LOG_BATCH_SIZE)
		flush_buffer(buffer, false);

	frame = current_frame(buffer);
	if (event->has_references)
		dt_batch_allow_references(buffer->header);
	dt_batch_put_event(&buffer->rows,
					   &buffer->layout,
					   event,
					   buffer->member != event->member,
					   size);
	buffer->member = event->member;
	frame->nrows += nimages;

	if (write_through || size > DT_LOG_BATCH_SIZE)
		flush_buffer(buffer, false);
}

static void
abort_level(DtRowBuffer *buffer, int level)
{
	discard_frame(buffer, level);
	if (buffer->overflowed_at == level)
		buffer->overflowed_at = 0;
	while (buffer->nwritten > 0 && buffer->frames[buffer->nwritten - 1].written_at == level)
		buffer->frames[--buffer->nwritten].written_at = 0;
}

/* Hands a subtransaction's rows and writes to its parent.  Must not fail, so allocates nothing. */
static void
commit_level(DtRowBuffer *buffer, int level)
{
	Frame child = {.level = level - 1, .start = buffer->rows.len};
	Frame *frame = last_frame(buffer, level);
	Frame *parent;

	if (buffer->overflowed_at == level)
		buffer->overflowed_at = level - 1;
	if (frame != NULL)
	{
		child.start = frame->start;
		child.nrows = frame->nrows;
		buffer->nframes--;
	}

	for (int i = buffer->nwritten - 1; i >= 0 && buffer->frames[i].written_at == level; i--)
		buffer->frames[i].written_at = level - 1;

	parent = last_frame(buffer, level - 1);
	if (parent != NULL && parent->written_at != 0)
	{
		/* The parent's rows and their write now stand or fall together. */
		int size = buffer->rows.len - child.start;

		memmove(buffer->rows.data + parent->start, buffer->rows.data + child.start, size);
		buffer->rows.len = parent->start + size;
		child.start = parent->start;
		buffer->nwritten--;
		buffer->nframes--;
		parent = NULL;
	}

	if (parent != NULL)
		parent->nrows += child.nrows;
	else if (child.nrows > 0)
		buffer->frames[buffer->nframes++] = child;
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	ListCell *cell;

	foreach(cell, buffers)
	{
		if (event == SUBXACT_EVENT_COMMIT_SUB)
			commit_level(lfirst(cell), GetCurrentTransactionNestLevel());
		else if (event == SUBXACT_EVENT_ABORT_SUB)
			abort_level(lfirst(cell), GetCurrentTransactionNestLevel());
	}
}

static void
at_transaction_event(XactEvent event, void *arg)
{
	ListCell *cell;

	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
	{
		write_through = true;
		foreach(cell, buffers)
			flush_buffer(lfirst(cell), event == XACT_EVENT_PRE_COMMIT);
	}
	else if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE || event == XACT_EVENT_ABORT)
	{
		buffers = NIL;
		write_through = false;
	}
}

void
dt_capture_init(void)
{
	dt_limit_init();
	dt_member_ddl_init();
	dt_recorder_init();
	RegisterXactCallback(at_transaction_event, NULL);
	RegisterSubXactCallback(at_subtransaction_event, NULL);
}
