/*
 * backlog.c
 *		Measure how far the consumers of a log are behind.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "storage/lmgr.h"

#include "capture/capture.h"
#include "capture/log.h"
#include "capture/registry.h"

static void
count_rows(const DtLogEntry *entry, void *rows)
{
	*(int64 *) rows += entry->nrows;
}

bool
dt_capture_measure_backlog(Oid source, bool inherit, DtBacklog *backlog)
{
	DtLog *log = dt_registry_find_log(source, inherit);
	DtPosition *now;
	List *subscriptions;
	ListCell *cell;

	/* A standby's snapshots cannot be compared with positions. */
	if (log == NULL || RecoveryInProgress() ||
		!ConditionalLockRelationOid(log->relid, AccessShareLock))
		return false;

	*backlog = (DtBacklog){0};
	now = dt_position_take(dt_log_sequence());
	subscriptions = dt_log_exists(log->relid) ? dt_registry_subscribers(log->relid) : NIL;
	foreach(cell, subscriptions)
	{
		Oid consumer = ((DtSubscription *) lfirst(cell))->consumer;
		DtPosition *position = dt_position_load_held(consumer);
		int64 rows = 0;

		if (position != NULL)
			dt_log_scan(log->relid, position, now, count_rows, &rows);
		if (rows > backlog->rows)
			*backlog = (DtBacklog){rows, consumer};
	}

	/* A monitor's open transaction must not keep the log from being dropped. */
	UnlockRelationOid(log->relid, AccessShareLock);
	return true;
}
