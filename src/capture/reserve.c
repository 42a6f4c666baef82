/*
 * reserve.c
 *		Take back capture that was added for a consumer which never came.
 */
#include "postgres.h"

#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "base/attempt.h"
#include "base/background.h"
#include "capture/limit.h"
#include "capture/retire.h"
#include "catalog/settings.h"

/* How long a failed statement waits for writers before it leaves the work to the trimmer. */
#define PATIENCE "2s"

/* The logs that dt_capture_hold() was given.  In TopMemoryContext. */
static List *held_logs = NIL;

static List *
logs_of(List *reserved)
{
	List *logs = NIL;
	ListCell *cell;

	foreach(cell, reserved)
	{
		DtSource *source = lfirst(cell);
		DtLog *log = dt_registry_find_log(source->relid, source->inherit);

		if (log != NULL)
			logs = lappend_oid(logs, log->relid);
	}
	return logs;
}

static void
request_trims(List *reserved, bool only_on_abort)
{
	List *logs = logs_of(reserved);
	ListCell *cell;

	foreach(cell, logs)
		dt_limit_request_trim(lfirst_oid(cell), only_on_abort);
}

static void
trim_held_logs(int code, Datum unused)
{
	ListCell *cell;

	foreach(cell, held_logs)
		dt_limit_launch_trimmer(lfirst_oid(cell));
}

void
dt_capture_hold(List *reserved)
{
	List *logs = logs_of(reserved);
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	if (held_logs == NIL && logs != NIL)
		before_shmem_exit(trim_held_logs, 0);
	held_logs = list_concat_unique_oid(held_logs, logs);
	MemoryContextSwitchTo(caller);
}

void
dt_capture_claim(List *reserved)
{
	request_trims(reserved, true);
}

static void
release_logs(void *reserved)
{
	int guc_level = NewGUCNestLevel();
	ListCell *cell;

	dt_settings_apply("lock_timeout", PATIENCE);
	foreach(cell, (List *) reserved)
	{
		DtSource *source = lfirst(cell);

		dt_retire_unread(source->relid, source->inherit);
		dt_retire_columns(source->relid, source->inherit);
	}
	AtEOXact_GUC(true, guc_level);
}

void
dt_capture_release(List *reserved)
{
	if (dt_attempt(release_logs, reserved) != NULL)
		request_trims(reserved, false);
}

void
dt_capture_sweep(void)
{
	List *logs = dt_background_begin() ? dt_registry_logs() : NIL;
	ListCell *cell;

	foreach(cell, logs)
	{
		Oid log = ((DtLog *) lfirst(cell))->relid;

		if (dt_registry_subscribers(log) == NIL)
			dt_limit_request_trim(log, false);
	}
	dt_background_commit();
}
