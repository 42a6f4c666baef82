/*
 * export.c
 *		Give dynamic-table-iceberg the changes to a dynamic table, as the current user sees them.
 *
 * An export reads a hidden stream, which is made at its first sync: until then nothing needs to be
 * captured.  The program runs one transaction to prepare the stream, and a second, under REPEATABLE
 * READ, in which the changes, the table's rows and the data timestamp all belong together.
 */
#include "postgres.h"

#include "access/xact.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "catalog/definition.h"
#include "compat.h"
#include "history/activity.h"
#include "stream/hidden.h"
#include "stream/reader.h"
#include "stream/window.h"
#include "sync/registry.h"
#include "sync/visibility.h"

enum
{
	COLUMN_DATA_TIMESTAMP,
	COLUMN_STREAM_START,
	COLUMN_POLICIES,
	COLUMN_POLICY_INPUTS,
	NCOLUMNS
};

typedef struct Receiver
{
	ReturnSetInfo *result;
	List *attnums;
	bool wants_deleted;
	Datum *values;
	bool *nulls;
} Receiver;

PG_FUNCTION_INFO_V1(dt_sql_prepare_export);
PG_FUNCTION_INFO_V1(dt_sql_consume_export);
PG_FUNCTION_INFO_V1(dt_sql_export_changes);

static DtSync *
lock_export(Oid relid)
{
	DtSync *sync = dt_sync_lock(relid);

	dt_definition_check(relid);
	return sync;
}

Datum
dt_sql_prepare_export(PG_FUNCTION_ARGS)
{
	DtSync *sync = lock_export(PG_GETARG_OID(0));
	DtState *state = dt_state_load(sync->relid);
	Oid former = sync->stream;

	if (state == NULL || !state->initialized || state->data_timestamp == 0)
		PG_RETURN_BOOL(false);
	sync->stream = dt_hidden_stream_provide(former, sync->relid);
	if (sync->stream != former)
		dt_syncs_store(sync);
	PG_RETURN_BOOL(true);
}

/* Returns the stream's state, with its lock. */
static DtStreamState *
lock_stream(Oid relid)
{
	Oid stream = lock_export(relid)->stream;

	if (!OidIsValid(stream) || !IsolationUsesXactSnapshot())
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the export of dynamic table \"%s\" is not prepared", get_rel_name(relid)),
				errhint("Commit dynamic_table.prepare_export(), and then use REPEATABLE READ."));
	(void) dt_streams_lock(stream, true);
	return dt_changes_lock_table(stream);
}

/* That of the rows which the snapshot sees, or 0. */
static TimestampTz
find_data_timestamp(Oid relid)
{
	DtState *state = dt_state_load_visible(relid);

	if (state == NULL || !state->initialized || state->data_timestamp == 0)
		return 0;
	return dt_activity_data_timestamp(state);
}

Datum
dt_sql_consume_export(PG_FUNCTION_ARGS)
{
	DtStreamState *stream = lock_stream(PG_GETARG_OID(0));
	TimestampTz data_timestamp = find_data_timestamp(stream->source);
	DtVisibility visibility = dt_visibility_digest(stream->source);
	Datum values[NCOLUMNS] = {TimestampTzGetDatum(data_timestamp),
							  TimestampTzGetDatum(stream->created_on),
							  UInt64GetDatum(visibility.policies),
							  UInt64GetDatum(visibility.inputs)};
	bool nulls[NCOLUMNS] = {[COLUMN_DATA_TIMESTAMP] = data_timestamp == 0,
							[COLUMN_POLICY_INPUTS] = visibility.is_unstable};
	TupleDesc desc;

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE || desc->natts != NCOLUMNS)
		elog(ERROR, "wrong result type");
	dt_window_consume(stream);
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(desc, values, nulls)));
}

static void
receive_change(TupleTableSlot *row, DtChangeKind kind, void *arg)
{
	Receiver *receiver = arg;

	if (receiver->wants_deleted != (kind == DT_CHANGE_DELETE || kind == DT_CHANGE_UPDATE_OLD))
		return;
	slot_getallattrs(row);
	foreach_int(attnum, receiver->attnums)
	{
		receiver->values[attnum - 1] = row->tts_values[foreach_current_index(attnum)];
		receiver->nulls[attnum - 1] = row->tts_isnull[foreach_current_index(attnum)];
	}
	tuplestore_putvalues(receiver->result->setResult,
						 receiver->result->setDesc,
						 receiver->values,
						 receiver->nulls);
}

/* The type of the first argument names the table. */
Datum
dt_sql_export_changes(PG_FUNCTION_ARGS)
{
	DtStreamState *stream = lock_stream(get_typ_typrelid(get_fn_expr_argtype(fcinfo->flinfo, 0)));
	Receiver receiver = {(ReturnSetInfo *) fcinfo->resultinfo,
						 .wants_deleted = !PG_ARGISNULL(1) && PG_GETARG_BOOL(1)};
	TupleDesc desc;

	InitMaterializedSRF(fcinfo, 0);
	desc = receiver.result->setDesc;
	receiver.values = palloc0(desc->natts * sizeof(Datum));
	receiver.nulls = palloc(desc->natts);
	for (int i = 0; i < desc->natts; i++)
	{
		receiver.nulls[i] = true;
		if (!TupleDescAttr(desc, i)->attisdropped)
			receiver.attnums = lappend_int(receiver.attnums, i + 1);
	}
	(void) dt_reader_run(stream, InvalidOid, receiver.attnums, receive_change, &receiver);
	return (Datum) 0;
}
