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
#include "commands/trigger.h"
#include "executor/tuptable.h"
#include "fmgr.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "capture/batch.h"
#include "capture/capture.h"
#include "capture/limit.h"
#include "capture/log.h"
#include "capture/log_trigger.h"
#include "capture/record.h"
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

/* For the rows of one log and layout.  It lasts until the transaction ends. */
typedef struct RowBuffer
{
	Oid log;
	DtLayout layout;
	StringInfoData header;
	StringInfoData rows;
	Oid member; /* whose rows may be added without naming it again */

	Frame *frames; /* outermost first; the written ones precede the others */
	int nframes;
	int maxframes;
	int nwritten;

	int64 appended;	   /* bytes, since a refresh last read them */
	int overflowed_at; /* level that gave up recording and said so in the log, or 0 */
} RowBuffer;

/* In TopTransactionContext. */
static List *buffers = NIL;

/* Set once the last flush is past: another extension's commit callback may still write. */
static bool write_through = false;

static RowBuffer *
create_buffer(Oid log, const DtLayout *layout)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	RowBuffer *buffer = palloc0(sizeof(RowBuffer));
	Size columns_size = layout->ncolumns * sizeof(DtBatchColumn);

	buffer->log = log;
	buffer->layout.ncolumns = layout->ncolumns;
	buffer->layout.columns = memcpy(palloc(columns_size), layout->columns, columns_size);
	initStringInfo(&buffer->header);
	dt_batch_put_header(&buffer->header, layout);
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
	if (a->ncolumns != b->ncolumns)
		return false;
	for (int i = 0; i < a->ncolumns; i++)
	{
		if (a->columns[i].attnum != b->columns[i].attnum ||
			a->columns[i].len != b->columns[i].len || a->columns[i].byval != b->columns[i].byval)
			return false;
	}
	return true;
}

static RowBuffer *
get_buffer(Oid log, const DtLayout *layout)
{
	foreach_ptr(RowBuffer, buffer, buffers)
	{
		if (buffer->log == log && same_layout(&buffer->layout, layout))
			return buffer;
	}
	return create_buffer(log, layout);
}

/* The last frame, if it belongs to the given level. */
static Frame *
last_frame(RowBuffer *buffer, int level)
{
	if (buffer->nframes > 0 && buffer->frames[buffer->nframes - 1].level == level)
		return &buffer->frames[buffer->nframes - 1];
	return NULL;
}

static void
discard_frame(RowBuffer *buffer, int level)
{
	Frame *frame = last_frame(buffer, level);

	if (frame == NULL)
		return;
	buffer->rows.len = frame->start;
	buffer->nframes--;
	buffer->member = InvalidOid;
}

static int
unwritten_size(const RowBuffer *buffer)
{
	if (buffer->nwritten == buffer->nframes)
		return 0;
	return buffer->rows.len - buffer->frames[buffer->nwritten].start;
}

/* NULL if all rows have been written. */
static bytea *
pack_unwritten(const RowBuffer *buffer, int *nrows)
{
	int size = unwritten_size(buffer);
	bytea *batch;

	*nrows = 0;
	if (size == 0)
		return NULL;
	for (int i = buffer->nwritten; i < buffer->nframes; i++)
		*nrows += buffer->frames[i].nrows;

	batch = palloc(VARHDRSZ + buffer->header.len + size);
	SET_VARSIZE(batch, VARHDRSZ + buffer->header.len + size);
	memcpy(VARDATA(batch), buffer->header.data, buffer->header.len);
	memcpy(VARDATA(batch) + buffer->header.len, buffer->rows.data + buffer->rows.len - size, size);
	return batch;
}

static void
flush_buffer(RowBuffer *buffer)
{
	int level = GetCurrentTransactionNestLevel();
	int nrows;
	bytea *batch = pack_unwritten(buffer, &nrows);

	if (batch == NULL)
		return;
	dt_log_append_batch(buffer->log, batch, nrows);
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
	foreach_ptr(RowBuffer, buffer, buffers)
	{
		if (buffer->log != log)
			continue;
		flush_buffer(buffer);

		/* The reader consumes the marker, so that cannot stand for later rows. */
		buffer->appended = 0;
		buffer->overflowed_at = 0;
	}
}

void
dt_record_peek(Oid log, DtEntryFunction visit, void *arg)
{
	foreach_ptr(RowBuffer, buffer, buffers)
	{
		DtLogEntry entry = {.kind = DT_ENTRY_BATCH};
		bytea *batch = buffer->log == log ? pack_unwritten(buffer, &entry.nrows) : NULL;

		entry.batch = PointerGetDatum(batch);
		if (batch != NULL)
			visit(&entry, arg);
	}
}

static Frame *
current_frame(RowBuffer *buffer)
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

static void
add_row(RowBuffer *buffer, Oid member, const Datum *values, const bool *nulls, int weight)
{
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

	size = dt_batch_row_size(&buffer->layout, values, nulls);
	if (size > MAX_ROW_SIZE)
	{
		dt_log_append_marker(buffer->log, DT_ENTRY_OVERSIZED);
		return;
	}
	if (buffer->header.len + unwritten_size(buffer) + size > DT_LOG_BATCH_SIZE)
		flush_buffer(buffer);

	frame = current_frame(buffer);
	if (buffer->member != member)
		dt_batch_put_member(&buffer->rows, member);
	buffer->member = member;
	dt_batch_put_row(&buffer->rows, &buffer->layout, values, nulls, weight, size);
	frame->nrows++;

	if (write_through || size > DT_LOG_BATCH_SIZE)
		flush_buffer(buffer);
}

static void
abort_level(RowBuffer *buffer, int level)
{
	discard_frame(buffer, level);
	if (buffer->overflowed_at == level)
		buffer->overflowed_at = 0;
	while (buffer->nwritten > 0 && buffer->frames[buffer->nwritten - 1].written_at == level)
		buffer->frames[--buffer->nwritten].written_at = 0;
}

/* Hands a subtransaction's rows and writes to its parent.  Must not fail, so allocates nothing. */
static void
commit_level(RowBuffer *buffer, int level)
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
			flush_buffer(lfirst(cell));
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
	RegisterXactCallback(at_transaction_event, NULL);
	RegisterSubXactCallback(at_subtransaction_event, NULL);
}

/* The trigger */

/* What a row trigger works out once for each statement. */
typedef struct Recorder
{
	RowBuffer *buffer;
	Oid member;
	DtLayout layout;
	AttrNumber *in_member; /* for each column of the layout */
	AttrNumber last_attnum;
	Datum *values;
	bool *nulls;
} Recorder;

static Recorder *
make_recorder(Relation rel, const Trigger *trigger)
{
	TupleDesc desc = RelationGetDescr(rel);
	DtColumnMap map = dt_log_trigger_parse_map(trigger->tgargs[DT_ARGUMENT_MAP]);
	Recorder *recorder = palloc0(sizeof(Recorder));
	DtLayout *layout = &recorder->layout;

	recorder->member = RelationGetRelid(rel);
	recorder->in_member = palloc(map.ncolumns * sizeof(AttrNumber));
	recorder->values = palloc(map.ncolumns * sizeof(Datum));
	recorder->nulls = palloc(map.ncolumns * sizeof(bool));
	layout->columns = palloc(map.ncolumns * sizeof(DtBatchColumn));

	for (int i = 0; i < map.ncolumns; i++)
	{
		AttrNumber attnum = map.in_member[i];
		Form_pg_attribute column = TupleDescAttr(desc, attnum - 1);

		if (column->attisdropped)
			continue;
		recorder->in_member[layout->ncolumns] = attnum;
		recorder->last_attnum = Max(recorder->last_attnum, attnum);
		layout->columns[layout->ncolumns++] =
			(DtBatchColumn){map.in_source[i], column->attlen, column->attbyval};
	}
	recorder->buffer = get_buffer(atooid(trigger->tgargs[DT_ARGUMENT_LOG]), layout);
	return recorder;
}

static void
record_row(Recorder *recorder, TupleTableSlot *row, int weight)
{
	slot_getsomeattrs(row, recorder->last_attnum);
	for (int i = 0; i < recorder->layout.ncolumns; i++)
	{
		recorder->values[i] = row->tts_values[recorder->in_member[i] - 1];
		recorder->nulls[i] = row->tts_isnull[recorder->in_member[i] - 1];
	}
	add_row(recorder->buffer, recorder->member, recorder->values, recorder->nulls, weight);
}

/* An untouched toasted value keeps its pointer, so nothing needs fetching. */
static bool
captured_columns_differ(const Recorder *recorder, TupleTableSlot *old, TupleTableSlot *new)
{
	slot_getsomeattrs(old, recorder->last_attnum);
	slot_getsomeattrs(new, recorder->last_attnum);
	for (int i = 0; i < recorder->layout.ncolumns; i++)
	{
		const DtBatchColumn *column = &recorder->layout.columns[i];
		int at = recorder->in_member[i] - 1;

		if (old->tts_isnull[at] != new->tts_isnull[at])
			return true;
		if (!old->tts_isnull[at] &&
			!datumIsEqual(old->tts_values[at], new->tts_values[at], column->byval, column->len))
			return true;
	}
	return false;
}

PG_FUNCTION_INFO_V1(dt_sql_capture);

Datum
dt_sql_capture(PG_FUNCTION_ARGS)
{
	TriggerData *data = (TriggerData *) fcinfo->context;
	Recorder *recorder = fcinfo->flinfo->fn_extra;

	/* The arguments say what to write where, so they must be our own. */
	if (!CALLED_AS_TRIGGER(fcinfo) || !data->tg_trigger->tgisinternal ||
		data->tg_trigger->tgnargs != DT_NARGUMENTS)
		ereport(ERROR,
				errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function \"%s\" can only be called by an internal trigger", "capture"));

	if (TRIGGER_FIRED_BY_TRUNCATE(data->tg_event))
	{
		dt_log_append_marker(atooid(data->tg_trigger->tgargs[DT_ARGUMENT_LOG]), DT_ENTRY_TRUNCATED);
		return PointerGetDatum(NULL);
	}

	if (recorder == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		recorder = make_recorder(data->tg_relation, data->tg_trigger);
		fcinfo->flinfo->fn_extra = recorder;
		MemoryContextSwitchTo(caller);
	}

	if (TRIGGER_FIRED_BY_INSERT(data->tg_event))
		record_row(recorder, data->tg_trigslot, 1);
	else if (TRIGGER_FIRED_BY_DELETE(data->tg_event))
		record_row(recorder, data->tg_trigslot, -1);
	else if (captured_columns_differ(recorder, data->tg_trigslot, data->tg_newslot))
	{
		record_row(recorder, data->tg_trigslot, -1);
		record_row(recorder, data->tg_newslot, 1);
	}
	return PointerGetDatum(NULL);
}
