/*
 * limit.c
 *		Keep a change log within dynamic_table.max_log_size.
 *
 * Only writers are sure to be running while a log grows, so they watch its file.
 * The file also holds dead rows, though, and measuring or deleting the live ones
 * takes too long for a writer.  That is left to a worker, the trimmer.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/vacuum.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "pgstat.h"
#include "storage/lock.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/background.h"
#include "base/locking.h"
#include "base/processes.h"
#include "capture/capture.h"
#include "capture/limit.h"
#include "capture/log.h"
#include "capture/registry.h"
#include "capture/retire.h"
#include "capture/usage.h"
#include "catalog/state.h"
#include "catalog/streams.h"
#include "compat.h"

/* How often a log is looked at while it grows by the limit. */
#define CHECKS_PER_LIMIT 16

/* Pauses that grow by a quarter add up to a minute.  By then the triggers are disabled. */
#define FIRST_PAUSE_MS 20
#define LAST_PAUSE_MS 12000

/* What the trimmer finds in its bgw_extra. */
typedef struct TrimRequest
{
	Oid log;
	int limit_kb; /* the writer's, which may be set for its role or session */
	int pause_ms; /* after its next attempt to drop a log that nobody reads */
} TrimRequest;

static int max_log_size_kb = 1024 * 1024;

/* The logs to trim once this transaction's entries can be seen.  In TopTransactionContext. */
static List *large_logs = NIL;

/* Likewise those that may have no reader if it aborts. */
static List *claimed_logs = NIL;

int64
dt_limit_bytes(void)
{
	return (int64) max_log_size_kb * 1024;
}

/* Sampling needs no count that backends share, and suits writers of any size and lifetime. */
void
dt_limit_note_append(Oid log, int size)
{
	double interval = (double) dt_limit_bytes() / CHECKS_PER_LIMIT;

	if (pg_prng_double(&pg_global_prng_state) * interval < size &&
		dt_log_file_size(log) > dt_limit_bytes())
		dt_limit_request_trim(log, false);
}

void
dt_limit_request_trim(Oid log, bool only_on_abort)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (only_on_abort)
		claimed_logs = lappend_oid(claimed_logs, log);
	else
		large_logs = list_append_unique_oid(large_logs, log);
	MemoryContextSwitchTo(caller);
}

static BackgroundWorker
describe_trimmer(TrimRequest request)
{
	BackgroundWorker worker = dt_background_describe("trimmer", "dt_trimmer_main", MyDatabaseId);

	memcpy(worker.bgw_extra, &request, sizeof(request));
	return worker;
}

/* If none can be had, a later writer asks again. */
void
dt_limit_launch_trimmer(Oid log)
{
	BackgroundWorker worker = describe_trimmer((TrimRequest){log, max_log_size_kb, FIRST_PAUSE_MS});

	if (!dt_processes_start_soon(&worker))
		ereport(LOG,
				errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("could not start a process to trim the change log with OID %u", log),
				errdetail("It can grow past dynamic_table.max_log_size until one is free."),
				errhint("Increase max_worker_processes."));
}

static void
at_transaction_event(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_PREPARE && event != XACT_EVENT_ABORT)
		return;
	if (event == XACT_EVENT_ABORT)
	{
		foreach_oid(claimed_log, claimed_logs)
			dt_limit_launch_trimmer(claimed_log);
	}
	foreach_oid(large_log, large_logs)
		dt_limit_launch_trimmer(large_log);
	large_logs = claimed_logs = NIL;
}

void
dt_limit_init(void)
{
	DefineCustomIntVariable("dynamic_table.max_log_size",
							"Sets how many changes are kept for a dynamic table, for each source.",
							"A table that falls further behind is rebuilt by its next refresh.",
							&max_log_size_kb,
							max_log_size_kb,
							1024,
							PG_INT32_MAX,
							PGC_SUSET,
							GUC_UNIT_KB,
							NULL,
							NULL,
							NULL);
	RegisterXactCallback(at_transaction_event, NULL);
}

/*
 * The trimmer gives up on the consumers that are too far behind, and deletes what the
 * others have read.  A log that nobody reads it drops.
 */

/* SQL's advisory locks use 1 and 2. */
#define TURN_LOCK_SPACE 0x6474

PGDLLEXPORT void dt_trimmer_main(Datum dbid);

void
dt_capture_abandon(Oid consumer, const char *reason)
{
	DtState *state;

	dt_state_invalidate(consumer, reason);
	state = dt_state_load(consumer);
	if (dt_position_of(state) == NULL)
		return;
	dt_position_of(state)->abandoned = true;
	dt_position_set(state, dt_position_of(state));
	dt_state_store(state);
}

static bool
is_too_far_behind(const DtSubscription *subscription)
{
	return dt_usage_measure_unread(subscription).bytes > dt_limit_bytes();
}

/* One that is being refreshed or consumed is about to catch up, or will be met again. */
static void
abandon_if_behind(const DtSubscription *subscription)
{
	char *source = get_rel_name(subscription->source);
	const char *limit = GetConfigOptionByName("dynamic_table.max_log_size", NULL, false);
	DtStreamState *stream;
	const char *reason;

	/* The lock holds up refreshes, so it is taken only after a first look. */
	if (source == NULL || !dt_log_is_intact(subscription->log) ||
		!is_too_far_behind(subscription) || !dt_state_lock(subscription->consumer, false) ||
		!is_too_far_behind(subscription))
		return;

	stream = dt_streams_load(subscription->consumer);
	ereport(LOG,
			errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg(stream != NULL ?
					   "stream \"%s\" is too far behind table \"%s\" and is now stale" :
					   "dynamic table \"%s\" is too far behind table \"%s\" and will be rebuilt",
				   get_rel_name(subscription->consumer),
				   source),
			errdetail("Its pending changes exceed dynamic_table.max_log_size (%s).", limit),
			errhint(stream != NULL ?
						"Consume it more often, or increase dynamic_table.max_log_size." :
						"Refresh it more often, or increase dynamic_table.max_log_size."));
	reason = psprintf("the changes to table \"%s\" exceeded dynamic_table.max_log_size", source);
	if (stream != NULL)
		dt_streams_invalidate(stream, reason);
	else
		dt_capture_abandon(subscription->consumer, reason);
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

/* A pause must not hold one of our few processes, so another trimmer goes on after it. */
static void
drop_unread(TrimRequest request)
{
	while (request.pause_ms <= LAST_PAUSE_MS)
	{
		bool done = !dt_background_begin() || dt_retire_try_unread(request.log);
		int pause = request.pause_ms;
		BackgroundWorker next;

		dt_background_commit();
		request.pause_ms += pause / 4;
		next = describe_trimmer(request);
		if (done ||
			dt_processes_start_later(&next,
									 TimestampTzPlusMilliseconds(GetCurrentTimestamp(), pause)))
			return;
		dt_locking_pause(pause);
	}
}

void
dt_trimmer_main(Datum dbid)
{
	List *subscriptions = NIL;
	TrimRequest request;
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
	}
	dt_background_commit();
	if (subscriptions == NIL)
	{
		drop_unread(request);
		return;
	}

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
