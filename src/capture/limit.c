/*
 * limit.c
 *		Keep a change log within dynamic_table.max_log_size.
 *
 * Only writers are sure to be running while a log grows, so they watch its file.
 * The file also holds dead rows, though, and measuring or deleting the live ones
 * takes too long for a writer.  That is left to a worker (trimmer.c).
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "base/background.h"
#include "capture/limit.h"
#include "capture/log.h"

/* How often a log is looked at while it grows by the limit. */
#define CHECKS_PER_LIMIT 16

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

/* If no process is free, a later writer asks again. */
void
dt_limit_launch_trimmer(Oid log)
{
	BackgroundWorker worker = dt_background_describe("trimmer", "dt_trimmer_main", MyDatabaseId);
	DtTrimRequest request = {log, max_log_size_kb};

	memcpy(worker.bgw_extra, &request, sizeof(request));
	if (!RegisterDynamicBackgroundWorker(&worker, NULL))
		ereport(LOG,
				errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("could not start a process to trim the change log with OID %u", log),
				errdetail("It can grow past dynamic_table.max_log_size until one is free."),
				errhint("Increase max_worker_processes."));
}

static void
at_transaction_event(XactEvent event, void *arg)
{
	ListCell *cell;

	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_PREPARE && event != XACT_EVENT_ABORT)
		return;
	if (event == XACT_EVENT_ABORT)
	{
		foreach(cell, claimed_logs)
			dt_limit_launch_trimmer(lfirst_oid(cell));
	}
	foreach(cell, large_logs)
		dt_limit_launch_trimmer(lfirst_oid(cell));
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
