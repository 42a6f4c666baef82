/*
 * functions.c
 *		The SQL functions that only check a privilege and hand over to a layer below.
 */
#include "postgres.h"

#include "fmgr.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "catalog/privileges.h"
#include "ddl/commands/same_query.h"
#include "ddl/dispatch.h"
#include "refresh/refresh.h"
#include "scheduler/scheduler.h"

PG_FUNCTION_INFO_V1(dt_sql_refresh);
PG_FUNCTION_INFO_V1(dt_sql_verify);
PG_FUNCTION_INFO_V1(dt_sql_explain);
PG_FUNCTION_INFO_V1(dt_sql_has_query);
PG_FUNCTION_INFO_V1(dt_sql_dropped_rows);
PG_FUNCTION_INFO_V1(dt_sql_start_scheduler);

Datum
dt_sql_refresh(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	bool force_full = PG_GETARG_BOOL(1);
	List *entries;
	ListCell *cell;

	dt_privilege_check(relid, DT_PRIVILEGE_OPERATE);
	dt_dispatch_check_writable("dynamic_table.refresh()");
	entries = dt_refresh_run(list_make1_oid(relid), DT_TRIGGER_MANUAL, force_full);

	foreach(cell, entries)
	{
		DtHistoryEntry *entry = lfirst(cell);

		if (entry->relid == relid)
			PG_RETURN_TEXT_P(cstring_to_text(dt_history_action_name(entry->action)));
	}
	ereport(ERROR,
			errcode(ERRCODE_UNDEFINED_TABLE),
			errmsg("dynamic table with OID %u was dropped concurrently", relid));
}

Datum
dt_sql_verify(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);

	dt_privilege_check(relid, DT_PRIVILEGE_OWNERSHIP);
	PG_RETURN_INT64(dt_refresh_verify(relid));
}

Datum
dt_sql_explain(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);

	dt_privilege_check(relid, DT_PRIVILEGE_MONITOR);
	PG_RETURN_TEXT_P(cstring_to_text(dt_refresh_explain(relid)));
}

Datum
dt_sql_has_query(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);

	dt_privilege_check(relid, DT_PRIVILEGE_OWNERSHIP);
	PG_RETURN_BOOL(dt_same_query_given(relid, text_to_cstring(PG_GETARG_TEXT_PP(1))));
}

static void
put_dropped_row(Datum *values, bool *nulls, void *arg)
{
	ReturnSetInfo *result = arg;

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
dt_sql_dropped_rows(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);

	dt_privilege_check(relid, DT_PRIVILEGE_OWNERSHIP);
	InitMaterializedSRF(fcinfo, 0);
	dt_refresh_find_dropped(relid, (DtSink){put_dropped_row, fcinfo->resultinfo});
	return (Datum) 0;
}

Datum
dt_sql_start_scheduler(PG_FUNCTION_ARGS)
{
	PreventCommandDuringRecovery("dynamic_table.start_scheduler()");
	dt_scheduler_notify();
	PG_RETURN_VOID();
}
