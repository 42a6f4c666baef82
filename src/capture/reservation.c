/*
 * reservation.c
 *		Take back the capture that dt_capture_reserve() added, if its consumer never comes.
 */
#include "postgres.h"

#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "base/attempt.h"
#include "base/background.h"
#include "capture/capture.h"
#include "capture/limit.h"
#include "capture/locks.h"
#include "capture/retire.h"
#include "catalog/settings.h"
#include "compat.h"

/* How long a failed statement waits for writers before it leaves the work to the trimmer. */
#define PATIENCE "2s"

/* The logs that dt_capture_hold() was given.  In TopMemoryContext. */
static List *held_logs = NIL;

static List *
logs_of(List *reserved)
{
	List *logs = NIL;

	foreach_ptr(DtSource, source, reserved)
	{
		DtLog *log = dt_registry_find_log(source->relid, source->inherit);

		if (log != NULL)
			logs = lappend_oid(logs, log->relid);
	}
	return logs;
}

static void
request_trims(List *reserved, bool only_on_abort)
{
	foreach_oid(log, logs_of(reserved))
		dt_limit_request_trim(log, only_on_abort);
}

static void
trim_held_logs(int code, Datum unused)
{
	foreach_oid(held_log, held_logs)
		dt_limit_launch_trimmer(held_log);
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

/* A trimmer that an earlier DROP started would otherwise drop the log, which nobody reads yet. */
void
dt_capture_keep_past_commit(List *reserved)
{
	foreach_ptr(DtSource, source, reserved)
		dt_locks_retain_for_session(source->relid, source->inherit, true);
}

void
dt_capture_claim(List *reserved)
{
	foreach_ptr(DtSource, source, reserved)
		dt_locks_retain_for_session(source->relid, source->inherit, false);
	request_trims(reserved, true);
}

static void
release_logs(void *reserved)
{
	int guc_level = NewGUCNestLevel();

	dt_settings_apply("lock_timeout", PATIENCE);
	foreach_ptr(DtSource, source, (List *) reserved)
	{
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

	foreach_ptr(DtLog, log, logs)
	{
		if (dt_registry_subscribers(log->relid) == NIL)
			dt_limit_request_trim(log->relid, false);
	}
	dt_background_commit();
}
