/*
 * record.c
 *		The trigger function that records changes to a source.
 *
 * Runs inside the writer's transaction, so it must never wait for a refresh,
 * nor fail because of what has happened to the captured columns.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "executor/tuptable.h"
#include "fmgr.h"
#include "utils/datum.h"
#include "utils/rel.h"

#include "capture/buffer.h"
#include "capture/log.h"
#include "capture/log_trigger.h"

/* What a row trigger works out once for each statement. */
typedef struct Recorder
{
	DtBuffer *buffer;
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
	recorder->buffer = dt_buffer_get(atooid(trigger->tgargs[DT_ARGUMENT_LOG]), layout);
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
	dt_buffer_add(recorder->buffer, recorder->member, recorder->values, recorder->nulls, weight);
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
