/*
 * recorder.c
 *		Commit the history of refreshes whose own transactions cannot.
 *
 * The row waits in shared memory, where the history view already shows it.  If
 * no worker is to be had, the table's next refresh writes it.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/ipc.h"

#include "base/background.h"
#include "history/activity.h"
#include "history/history.h"
#include "history/pending.h"

#define MAX_POLL_INTERVAL_MS 500

PGDLLEXPORT void dt_recorder_main(Datum dbid);

static void
start_recorder(Oid relid)
{
	BackgroundWorker worker = dt_background_describe("recorder", "dt_recorder_main", MyDatabaseId);

	memcpy(worker.bgw_extra, &relid, sizeof(Oid));
	if (!dt_pending_exchange_recorder(relid, true) &&
		!RegisterDynamicBackgroundWorker(&worker, NULL))
		dt_pending_exchange_recorder(relid, false);
}

void
dt_history_record_later(const DtHistoryEntry *entry)
{
	DtHistoryRow row = {.entry = *entry};

	if (IsBinaryUpgrade || RecoveryInProgress())
		return;
	dt_pending_append(&row);
	dt_activity_end(entry->relid);

	/* The scheduler comes back to the table anyway. */
	if (entry->trigger != DT_TRIGGER_SCHEDULED)
		start_recorder(entry->relid);
}

static void
withdraw(int code, Datum relid)
{
	dt_pending_exchange_recorder(DatumGetObjectId(relid), false);
}

/*
 * Polls for the lock: by waiting in its queue we could deadlock with the
 * transaction that asked for us.  Whoever holds it is connected to the database
 * too, so we are never the one that holds up DROP DATABASE for long.
 */
static void
flush_when_unlocked(Oid relid)
{
	for (long interval = 1;; interval = Min(interval * 2, MAX_POLL_INTERVAL_MS))
	{
		bool done = !dt_background_begin() || dt_history_flush(relid);

		dt_background_commit();
		if (done)
			return;
		dt_background_wait(interval);
	}
}

void
dt_recorder_main(Datum dbid)
{
	Oid relid;

	memcpy(&relid, MyBgworkerEntry->bgw_extra, sizeof(Oid));
	dt_background_connect(DatumGetObjectId(dbid));

	PG_ENSURE_ERROR_CLEANUP(withdraw, ObjectIdGetDatum(relid));
	{
		flush_when_unlocked(relid);
	}
	PG_END_ENSURE_ERROR_CLEANUP(withdraw, ObjectIdGetDatum(relid));

	/* A row added before we withdrew got no recorder of its own.  This also frees the others. */
	withdraw(0, ObjectIdGetDatum(relid));
	flush_when_unlocked(relid);
}
