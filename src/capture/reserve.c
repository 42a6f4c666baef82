/*
 * reserve.c
 *		Take back capture that was added for a consumer which never came.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "capture/feed.h"
#include "capture/limit.h"
#include "capture/locks.h"
#include "catalog/attempt.h"
#include "catalog/background.h"
#include "catalog/settings.h"

/* How long a failed statement waits for writers before it leaves the work to the trimmer. */
#define PATIENCE "2s"

static void
request_trims(List *reserved, bool only_on_abort)
{
	ListCell *cell;

	foreach(cell, reserved)
	{
		DtSource *source = lfirst(cell);
		DtLog *log = dt_registry_find_log(source->relid, source->inherit);

		if (log != NULL)
			dt_limit_request_trim(log->relid, only_on_abort);
	}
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
