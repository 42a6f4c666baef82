/*
 * trimmer.c
 *		The worker that looks after one change log.
 *
 * It gives up on the consumers that are too far behind, and deletes what the others
 * have read.  A log that nobody reads it drops.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "pgstat.h"
#include "storage/lock.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/background.h"
#include "capture/limit.h"
#include "capture/log.h"
#include "capture/retire.h"
#include "catalog/state.h"

/* SQL's advisory locks use 1 and 2. */
#define TURN_LOCK_SPACE 0x6474

PGDLLEXPORT void dt_trimmer_main(Datum dbid);

void
dt_capture_abandon(Oid consumer, const char *reason)
{
	DtPosition *position = dt_position_load(consumer);

	dt_state_invalidate(consumer, reason);
	if (position == NULL)
		return;
	position->abandoned = true;
	dt_position_store(consumer, position);
}

static void
count_bytes(const DtLogEntry *entry, void *total)
{
	*(int64 *) total += dt_log_entry_size(entry);
}

static bool
is_too_far_behind(const DtSubscription *subscription)
{
	DtPosition *position = dt_position_load_held(subscription->consumer);
	int64 backlog = 0;

	if (position == NULL)
		return false;
	dt_log_scan(subscription->log, position, dt_position_take(0), count_bytes, &backlog);
	return backlog > dt_limit_bytes();
}

/* A table that is being refreshed is about to catch up, or will be met again. */
static void
abandon_if_behind(const DtSubscription *subscription)
{
	char *source = get_rel_name(subscription->source);
	const char *limit = GetConfigOptionByName("dynamic_table.max_log_size", NULL, false);

	/* The lock holds up refreshes, so it is taken only after a first look. */
	if (source == NULL || !dt_log_is_intact(subscription->log) ||
		!is_too_far_behind(subscription) || !dt_state_lock(subscription->consumer, false) ||
		!is_too_far_behind(subscription))
		return;

	ereport(LOG,
			errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("dynamic table \"%s\" is too far behind table \"%s\" and will be rebuilt",
				   get_rel_name(subscription->consumer),
				   source),
			errdetail("Its pending changes exceed dynamic_table.max_log_size (%s).", limit),
			errhint("Refresh it more often, or increase dynamic_table.max_log_size."));
	dt_capture_abandon(subscription->consumer,
					   psprintf("the changes to table \"%s\" exceeded dynamic_table.max_log_size",
								source));
}

/* It was added for a table whose creation failed. */
static void
drop_unread(Oid relid)
{
	List *logs = dt_registry_logs();
	ListCell *cell;

	foreach(cell, logs)
	{
		DtLog *log = lfirst(cell);

		if (log->relid == relid)
			dt_retire_unread(log->source, log->inherit);
	}
}

/* Autovacuum may be a minute away, and the file grows until then. */
static void
vacuum_log(Oid log)
{
	VacuumStmt *stmt = makeNode(VacuumStmt);

	stmt->is_vacuumcmd = true;
	stmt->options = list_make2(makeDefElem("skip_locked", NULL, -1),
							   makeDefElem("truncate", (Node *) makeString("off"), -1));
	stmt->rels = list_make1(makeVacuumRelation(NULL, log, NIL));

	PortalContext = CurrentMemoryContext;
	StartTransactionCommand();
	ExecVacuum(make_parsestate(NULL), stmt, true);
	CommitTransactionCommand();
}

/* One trimmer waits for the running one, which may have missed the latest entries. */
static bool
wait_for_turn(Oid log)
{
	LOCKTAG running;
	LOCKTAG next;
	bool is_next;

	/* Of the locks that outlast a transaction, only advisory ones are given up at exit. */
	SET_LOCKTAG_ADVISORY(running, MyDatabaseId, log, 0, TURN_LOCK_SPACE);
	SET_LOCKTAG_ADVISORY(next, MyDatabaseId, log, 1, TURN_LOCK_SPACE);
	StartTransactionCommand();
	is_next = LockAcquire(&next, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
	if (is_next)
		(void) LockAcquire(&running, ExclusiveLock, true, false);
	CommitTransactionCommand();
	return is_next;
}

void
dt_trimmer_main(Datum dbid)
{
	List *subscriptions = NIL;
	DtTrimRequest request;
	ListCell *cell;

	memcpy(&request, MyBgworkerEntry->bgw_extra, sizeof(request));
	dt_background_connect(DatumGetObjectId(dbid));
	SetConfigOption("dynamic_table.max_log_size",
					psprintf("%d", request.limit_kb),
					PGC_SUSET,
					PGC_S_OVERRIDE);
	if (!wait_for_turn(request.log))
		return;
	pgstat_report_activity(STATE_RUNNING, "trimming a change log");

	if (dt_background_begin())
	{
		MemoryContextSwitchTo(TopMemoryContext);
		subscriptions = dt_registry_subscribers(request.log);
		if (subscriptions == NIL)
			drop_unread(request.log);
	}
	dt_background_commit();
	if (subscriptions == NIL)
		return;

	foreach(cell, subscriptions)
	{
		if (dt_background_begin())
			abandon_if_behind(lfirst(cell));
		dt_background_commit();
	}

	if (dt_background_begin())
		dt_retire_entries(linitial(subscriptions), dt_position_take(0));
	dt_background_commit();
	vacuum_log(request.log);
}
