/*
 * recorder.c
 *		The function of the capture triggers.
 *
 * PostgreSQL queues an event for each row, and at the end of the statement fetches the row
 * again to fire the trigger.  That costs more than recording does.  So where we can, we give
 * the executor's own copy of the trigger a WHEN condition, which records the row and is false.
 * The condition is tested exactly where the event would be queued, so each row is recorded
 * once, one way or the other.  COPY, rows routed to partitions, logical replication and a
 * session that has yet to load the library go through the queue.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "fmgr.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/catalog.h"
#include "capture/capture.h"
#include "capture/log_trigger.h"
#include "capture/member_ddl.h"
#include "capture/record.h"
#include "capture/recorder.h"

/* What a row trigger works out once for each statement. */
typedef struct Recorder
{
	DtRowBuffer *buffer;
	DtLayout layout;
	DtRowEvent event;
	AttrNumber last_attnum;
} Recorder;

/* Stands in for a compiled WHEN condition. */
typedef struct Condition
{
	ExprState state;
	ModifyTableState *node;
	Relation rel;
	const Trigger *trigger;

	/* Set at the first row. */
	Oid relid;
	SubTransactionId subtransaction;
	Recorder *recorder;
	TupleTableSlot *stored;
	dlist_node link;
	MemoryContextCallback unlink;
} Condition;

static dlist_head begun_conditions = DLIST_STATIC_INIT(begun_conditions);

/* The table whose rows have been logged as deleted, while it is truncated. */
static Oid logged_as_deleted = InvalidOid;

static ExecutorStart_hook_type next_executor_start;

static Recorder *
make_recorder(Relation rel, const Trigger *trigger)
{
	TupleDesc desc = RelationGetDescr(rel);
	DtColumnMap map = dt_log_trigger_parse_map(trigger->tgargs[DT_ARGUMENT_MAP]);
	Recorder *recorder = palloc0(sizeof(Recorder) + map.ncolumns * sizeof(DtBatchColumn) +
								 BITMAPLEN(map.ncolumns));
	DtLayout *layout = &recorder->layout;

	layout->columns = (DtBatchColumn *) (recorder + 1);
	layout->has_left = dt_log_trigger_parse_left_at(trigger->tgargs[DT_ARGUMENT_SINCE]) != 0;
	recorder->event.changed = (bits8 *) (layout->columns + map.ncolumns);
	recorder->event.member = RelationGetRelid(rel);
	recorder->event.attnums = map.in_member;

	for (int i = 0; i < map.ncolumns; i++)
	{
		AttrNumber attnum = map.in_member[i];
		Form_pg_attribute column = TupleDescAttr(desc, attnum - 1);
		bool is_integer = column->atttypid == INT4OID || column->atttypid == INT8OID;

		if (column->attisdropped)
			continue;
		recorder->event.attnums[layout->ncolumns] = attnum;
		recorder->last_attnum = Max(recorder->last_attnum, attnum);
		layout->columns[layout->ncolumns++] = (DtBatchColumn){map.in_source[i],
															  column->attlen,
															  column->attbyval,
															  is_integer && column->attbyval};
	}
	return recorder;
}

/*
 * Notes what an update changed, and returns whether it must be logged.  An untouched toasted
 * value keeps its pointer, so nothing needs fetching.
 */
static bool
compare_versions(const DtLayout *layout, DtRowEvent *event)
{
	const TupleTableSlot *old = event->old;
	const TupleTableSlot *new = event->new;
	bool must_log = false;

	memset(event->changed, 0, BITMAPLEN(layout->ncolumns));
	for (int i = 0; i < layout->ncolumns; i++)
	{
		const DtBatchColumn *column = &layout->columns[i];
		int at = event->attnums[i] - 1;
		Datum value = old->tts_values[at];

		if (old->tts_isnull[at] && new->tts_isnull[at])
			continue;
		if (old->tts_isnull[at] || new->tts_isnull[at] ||
			(column->byval ? value != new->tts_values[at] :
							 !datumIsEqual(value, new->tts_values[at], false, column->len)))
		{
			event->changed[i / BITS_PER_BYTE] |= 1 << (i % BITS_PER_BYTE);
			must_log = true;
		}
		else if (column->len < 0 && dt_value_is_large(DatumGetPointer(value)))
		{
			/* Earlier references lead to the page that an inline value was on. */
			event->has_references = true;
			must_log |= !VARATT_IS_EXTERNAL(DatumGetPointer(value)) &&
						ItemPointerGetBlockNumber(&old->tts_tid) !=
							ItemPointerGetBlockNumber(&new->tts_tid);
		}
	}
	return must_log;
}

/* Either row may be NULL.  Their large values must be as they are on disk. */
static void
record_event(Recorder *recorder, const Trigger *trigger, TupleTableSlot *old, TupleTableSlot *new)
{
	DtRowEvent *event = &recorder->event;

	event->old = old;
	event->new = new;
	event->has_references = false;
	if (old != NULL)
		slot_getsomeattrs(old, recorder->last_attnum);
	if (new != NULL)
		slot_getsomeattrs(new, recorder->last_attnum);
	if (old != NULL && new != NULL && !compare_versions(&recorder->layout, event))
		return;

	if (recorder->buffer == NULL)
		recorder->buffer = dt_record_buffer(atooid(trigger->tgargs[DT_ARGUMENT_LOG]),
											&recorder->layout);
	dt_record_add(recorder->buffer, event);
}

/* The arguments say what to write where, so they must be our own. */
static bool
has_our_arguments(const Trigger *trigger)
{
	return trigger->tgisinternal && trigger->tgnargs >= DT_NARGUMENTS;
}

PG_FUNCTION_INFO_V1(dt_sql_capture);

Datum
dt_sql_capture(PG_FUNCTION_ARGS)
{
	TriggerData *data = (TriggerData *) fcinfo->context;
	Recorder *recorder = fcinfo->flinfo->fn_extra;

	if (!CALLED_AS_TRIGGER(fcinfo) || !has_our_arguments(data->tg_trigger))
		ereport(ERROR,
				errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function \"%s\" can only be called by an internal trigger", "capture"));

	if (TRIGGER_FIRED_BY_TRUNCATE(data->tg_event))
	{
		if (RelationGetRelid(data->tg_relation) == logged_as_deleted)
			return PointerGetDatum(NULL);
		if (TRIGGER_FIRED_BEFORE(data->tg_event))
			dt_member_ddl_before_truncate(data->tg_relation);
		else
			dt_member_ddl_after_truncate(data->tg_relation,
										 atooid(data->tg_trigger->tgargs[DT_ARGUMENT_LOG]));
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
		record_event(recorder, data->tg_trigger, NULL, data->tg_trigslot);
	else
		record_event(recorder,
					 data->tg_trigger,
					 data->tg_trigslot,
					 TRIGGER_FIRED_BY_UPDATE(data->tg_event) ? data->tg_newslot : NULL);
	return PointerGetDatum(NULL);
}

static bool
records_rows(const Trigger *trigger)
{
	return has_our_arguments(trigger) && TRIGGER_FOR_ROW(trigger->tgtype) &&
		   trigger->tgfoid == dt_catalog_function(DT_INTERNAL_SCHEMA, "capture");
}

static void
record_deletions(Relation rel, const Trigger *trigger)
{
	Recorder *recorder = make_recorder(rel, trigger);
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "deleted row", ALLOCSET_DEFAULT_SIZES);
	TupleTableSlot *row = table_slot_create(rel, NULL);
	TableScanDesc scan = table_beginscan(rel, GetActiveSnapshot(), 0, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		MemoryContext caller = MemoryContextSwitchTo(row_context);

		CHECK_FOR_INTERRUPTS();
		record_event(recorder, trigger, row, NULL);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_context);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	MemoryContextDelete(row_context);
}

void
dt_capture_truncate_by_rows(Oid relid, void (*truncate)(Oid relid))
{
	Relation rel = table_open(relid, NoLock);
	TriggerDesc *triggers = CopyTriggerDesc(rel->trigdesc);

	PushActiveSnapshot(GetLatestSnapshot());
	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		if (records_rows(&triggers->triggers[i]))
			record_deletions(rel, &triggers->triggers[i]);
	}
	PopActiveSnapshot();
	table_close(rel, NoLock);

	logged_as_deleted = relid;
	PG_TRY();
	{
		truncate(relid);
	}
	PG_FINALLY();
	{
		logged_as_deleted = InvalidOid;
	}
	PG_END_TRY();
}

/* Recording in place of queueing */

static void
unlink_condition(void *condition)
{
	dlist_delete(&((Condition *) condition)->link);
}

static void
begin_condition(Condition *condition)
{
	MemoryContext context = condition->node->ps.state->es_query_cxt;
	MemoryContext caller = MemoryContextSwitchTo(context);

	condition->relid = RelationGetRelid(condition->rel);
	condition->subtransaction = GetCurrentSubTransactionId();
	condition->recorder = make_recorder(condition->rel, condition->trigger);
	condition->unlink = (MemoryContextCallback){unlink_condition, condition};
	MemoryContextRegisterResetCallback(context, &condition->unlink);
	dlist_push_head(&begun_conditions, &condition->link);
	MemoryContextSwitchTo(caller);
}

/* The memory of a statement that failed can last until the transaction ends. */
static bool
has_begun(Oid relid, bool only_unfinished)
{
	dlist_iter iter;

	dlist_foreach(iter, &begun_conditions)
	{
		Condition *condition = dlist_container(Condition, link, iter.cur);

		if (condition->relid == relid && SubTransactionIsActive(condition->subtransaction) &&
			!(only_unfinished && condition->node->mt_done))
			return true;
	}
	return false;
}

bool
dt_recorder_is_busy(Oid relid)
{
	return has_begun(relid, true) || AfterTriggerPendingOnRel(relid);
}

bool
dt_recorder_is_ahead(Oid relid)
{
	return has_begun(relid, false);
}

static bool
has_large_value(const Recorder *recorder, TupleTableSlot *row)
{
	slot_getsomeattrs(row, recorder->last_attnum);
	for (int i = 0; i < recorder->layout.ncolumns; i++)
	{
		int at = recorder->event.attnums[i] - 1;

		if (recorder->layout.columns[i].len < 0 && !row->tts_isnull[at] &&
			dt_value_is_large(DatumGetPointer(row->tts_values[at])))
			return true;
	}
	return false;
}

/* The executor has the new row as it was before its values were compressed or moved out of line. */
static TupleTableSlot *
fetch_stored(Condition *condition, TupleTableSlot *row)
{
	EState *estate = condition->node->ps.state;

	if (condition->stored == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

		condition->stored = table_slot_create(condition->rel, &estate->es_tupleTable);
		MemoryContextSwitchTo(caller);
	}
	if (!table_tuple_fetch_row_version(condition->rel,
									   &row->tts_tid,
									   SnapshotAny,
									   condition->stored))
		elog(ERROR, "could not fetch a new row of relation %u", condition->relid);
	return condition->stored;
}

static Datum
record_and_refuse(ExprState *state, ExprContext *context, bool *isnull)
{
	Condition *condition = (Condition *) state;
	TupleTableSlot *old = context->ecxt_innertuple;
	TupleTableSlot *new = context->ecxt_outertuple;

	if (condition->recorder == NULL)
		begin_condition(condition);
	if (new != NULL && has_large_value(condition->recorder, new))
		new = fetch_stored(condition, new);
	record_event(condition->recorder, condition->trigger, old, new);
	*isnull = false;
	return BoolGetDatum(false);
}

static void
add_conditions(ModifyTableState *node, ResultRelInfo *result)
{
	for (int i = 0; result->ri_TrigDesc != NULL && i < result->ri_TrigDesc->numtriggers; i++)
	{
		Trigger *trigger = &result->ri_TrigDesc->triggers[i];
		Condition *condition;

		if (trigger->tgqual != NULL || !records_rows(trigger))
			continue;

		condition = MemoryContextAllocZero(node->ps.state->es_query_cxt, sizeof(Condition));
		NodeSetTag(&condition->state, T_ExprState);
		condition->state.flags = EEO_FLAG_IS_QUAL;
		condition->state.evalfunc = record_and_refuse;
		condition->node = node;
		condition->rel = result->ri_RelationDesc;
		condition->trigger = trigger;

		/* The text is read only to compile it, which is now done. */
		result->ri_TrigWhenExprs[i] = &condition->state;
		trigger->tgqual = MemoryContextStrdup(node->ps.state->es_query_cxt, "");
	}
}

static bool
may_route_rows(const ModifyTableState *node)
{
	return node->operation != CMD_DELETE &&
		   node->rootResultRelInfo->ri_RelationDesc->rd_rel->relkind == RELKIND_PARTITIONED_TABLE;
}

static void
executor_start(QueryDesc *query, int flags)
{
	List *nodes;

	(next_executor_start != NULL ? next_executor_start : standard_ExecutorStart)(query, flags);
	if (query->planstate == NULL || (flags & EXEC_FLAG_EXPLAIN_ONLY) != 0)
		return;

	nodes = list_copy(query->estate->es_auxmodifytables);
	if (IsA(query->planstate, ModifyTableState))
		nodes = lappend(nodes, query->planstate);

	/* A row that changes partition must be logged right after its old version. */
	foreach_ptr(ModifyTableState, routing, nodes)
	{
		if (may_route_rows(routing))
			nodes = NIL;
	}
	foreach_ptr(ModifyTableState, node, nodes)
	{
		for (int i = 0; i < node->mt_nrels; i++)
			add_conditions(node, &node->resultRelInfo[i]);
	}
	list_free(nodes);
}

void
dt_recorder_init(void)
{
	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = executor_start;
}
