/*
 * ledger.h
 *		The table that holds the history of refreshes.
 *
 * A NULL snapshot sees the latest rows.  To write, hold the refresh lock.
 */
#ifndef DT_HISTORY_LEDGER_H
#define DT_HISTORY_LEDGER_H

#include "storage/itemptr.h"
#include "utils/snapshot.h"
#include "utils/tuplestore.h"

#include "history/entry.h"

/* What we need to know of a row in the table. */
typedef struct DtLedgerRow
{
	int64 version; /* 0 if there is no such row */
	TimestampTz start_time;
	TimestampTz end_time;
	bool succeeded;
	bool late;
	TransactionId writer;
	ItemPointerData tid;
} DtLedgerRow;

/* One version of a table, or with 0 its last. */
extern DtLedgerRow dt_ledger_fetch(Oid relid, int64 version, Snapshot snapshot);

/* Finds a pending row in the table. */
extern DtLedgerRow dt_ledger_fetch_written(const DtHistoryRow *row, Snapshot snapshot);

/* Does every snapshot see the row? */
extern bool dt_ledger_is_seen_by_all(const DtLedgerRow *row);

/* Adds a row after "last", and sends the alerts that it calls for. */
extern void dt_ledger_insert(const DtHistoryRow *row, const DtLedgerRow *last);

/* Deletes a table's old rows below the version "keep". */
extern void dt_ledger_expire(Oid relid, int64 keep, TimestampTz cutoff);
extern void dt_ledger_forget(Oid relid);

/* Of the last row that is not SKIPPED. */
extern DtLastRefresh dt_ledger_last_outcome(Oid relid);

/* These present a row as the table would hold it. */
extern DtLastRefresh dt_ledger_outcome(const DtHistoryRow *row);
extern void dt_ledger_put(const DtHistoryRow *row, Tuplestorestate *store, TupleDesc descriptor);

#endif
