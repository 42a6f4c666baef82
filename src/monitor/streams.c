/*
 * streams.c
 *		The function behind dynamic_table.streams, and the problems of streams.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/version.h"
#include "capture/limit.h"
#include "capture/stream_feed.h"
#include "catalog/privileges.h"
#include "catalog/settings.h"
#include "compat.h"
#include "monitor/checks.h"
#include "stream/changes.h"
#include "stream/definition.h"

enum
{
	COLUMN_STALE,
	COLUMN_STALE_REASON,
	COLUMN_PENDING_ROWS,
	COLUMN_PENDING_BYTES,
	NCOLUMNS
};

typedef struct Status
{
	Oid relid;
	bool is_known;
	const char *stale_reason;
	int64 rows;
	int64 bytes;
	char *statement; /* that creates it anew; may be NULL */
} Status;

PG_FUNCTION_INFO_V1(dt_sql_stream_status);

static void
examine(void *arg)
{
	Status *status = arg;

	(void) NewGUCNestLevel();
	dt_settings_apply("lock_timeout", "1ms");
	LockRelationOid(status->relid, AccessShareLock);
	if (!dt_streams_is_stream(status->relid))
		return;
	status->statement = dt_stream_statement(status->relid);
	status->stale_reason = dt_changes_examine(status->relid, &status->rows);
	status->bytes = dt_stream_feed_backlog(status->relid);
	status->is_known = true;
}

/* A monitor waits for no lock, and keeps none. */
static Status
find_status(Oid relid)
{
	Status status = {relid};
	ErrorData *error = dt_attempt_without_effect(examine, &status);

	if (error != NULL && ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION)
		ReThrowError(error);
	return status;
}

/* The amounts include what row security would hide, as those of change_logs do. */
static bool
may_monitor(Oid relid)
{
	DtStreamState *state = dt_streams_load(relid);

	return dt_privilege_held(relid, GetUserId(), DT_PRIVILEGE_MONITOR) ||
		   (state != NULL && dt_privilege_held(state->source, GetUserId(), DT_PRIVILEGE_OWNERSHIP));
}

Datum
dt_sql_stream_status(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Datum values[NCOLUMNS] = {0};
	bool nulls[NCOLUMNS] = {0};
	Status status;

	dt_version_check(ERROR);
	InitMaterializedSRF(fcinfo, 0);
	status = find_status(PG_GETARG_OID(0));
	if (!status.is_known)
		return (Datum) 0;

	values[COLUMN_STALE] = BoolGetDatum(status.stale_reason != NULL);
	nulls[COLUMN_STALE_REASON] = status.stale_reason == NULL;
	if (status.stale_reason != NULL)
		values[COLUMN_STALE_REASON] = CStringGetTextDatum(status.stale_reason);
	values[COLUMN_PENDING_ROWS] = Int64GetDatum(status.rows);
	values[COLUMN_PENDING_BYTES] = Int64GetDatum(status.bytes);
	nulls[COLUMN_PENDING_ROWS] = status.stale_reason != NULL || !may_monitor(status.relid);
	nulls[COLUMN_PENDING_BYTES] = RecoveryInProgress() || !may_monitor(status.relid);
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	return (Datum) 0;
}

static void
report_stale(DtSurvey *survey, const Status *status, const char *name)
{
	DtStreamState *state = dt_streams_load(status->relid);
	bool has_table = status->statement != NULL &&
					 (state == NULL || get_rel_name(state->source) != NULL);

	dt_survey_add(survey,
				  (DtProblem){DT_PROBLEM_STALE_STREAM,
							  status->relid,
							  psprintf("Stream %s cannot be read, because %s. Its consumer has "
									   "missed changes, and must start over from the table.",
									   name,
									   status->stale_reason),
							  dt_survey_statement(has_table ? status->statement :
															  psprintf("DROP STREAM %s", name)),
							  .is_visible = true});
}

static void
report_backlog(DtSurvey *survey, const Status *status, const char *name)
{
	dt_survey_add(
		survey,
		(DtProblem){DT_PROBLEM_GROWING_LOG,
					status->relid,
					psprintf("A change log keeps %s for stream %s, which is not being "
							 "consumed. Past dynamic_table.max_log_size, it will be stale.",
							 dt_survey_size(status->bytes),
							 name),
					.is_visible = true});
}

void
dt_check_streams(DtSurvey *survey)
{
	foreach_oid(relid, dt_streams_all_relations())
	{
		Status status = may_monitor(relid) ? find_status(relid) : (Status){0};
		char *name = dt_relation_qualified_name(relid);

		CHECK_FOR_INTERRUPTS();
		if (!status.is_known || name == NULL)
			continue;
		if (status.stale_reason != NULL)
			report_stale(survey, &status, name);
		else if (status.bytes >= dt_limit_large_bytes())
			report_backlog(survey, &status, name);
	}
}
