/*
 * has_data.c
 *		The function dynamic_table.stream_has_data().
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "capture/limit.h"
#include "capture/stream_feed.h"
#include "catalog/privileges.h"
#include "compat.h"
#include "stream/definition.h"
#include "stream/reader.h"
#include "stream/window.h"

typedef struct Question
{
	Oid relid;
	bool has_data;
} Question;

/*
 * Only consuming moves a stream.  So it is worth doing even for no rows, if those are only
 * the initial ones, or if changes that cancel out would in the end make the stream stale.
 */
static bool
is_held_back(Oid relid)
{
	return dt_stream_feed_backlog(relid) >
		   (dt_streams_load(relid)->has_initial_rows ? 0 : dt_limit_large_bytes());
}

static void
look_for_data(void *arg)
{
	Question *question = arg;
	DtStreamState *state;
	bool was_read;

	LockRelationOid(question->relid, AccessShareLock);
	dt_stream_check(question->relid);
	dt_privilege_check_select(question->relid, GetUserId());
	dt_reader_check_privilege(question->relid, GetUserId());
	state = dt_changes_lock_table(question->relid);
	was_read = dt_window_is_open(state);
	question->has_data = dt_reader_run(state, InvalidOid, NIL, NULL, NULL) > 0 ||
						 is_held_back(question->relid);

	/* Asking again may give another answer. */
	if (!was_read)
		dt_window_forget(state);
}

PG_FUNCTION_INFO_V1(dt_sql_stream_has_data);

/* The rollback releases the locks. */
Datum
dt_sql_stream_has_data(PG_FUNCTION_ARGS)
{
	Question question = {PG_GETARG_OID(0)};

	dt_attempt_and_undo(look_for_data, &question);
	PG_RETURN_BOOL(question.has_data);
}
