/*
 * history.h
 *		The record of refreshes.
 */
#ifndef DT_HISTORY_HISTORY_H
#define DT_HISTORY_HISTORY_H

#include "utils/tuplestore.h"

#include "history/entry.h"

extern void dt_history_init(void);

/* Shows the refresh as EXECUTING until it is recorded or its subtransaction ends. */
extern void dt_history_begin(const DtHistoryEntry *entry);

/*
 * Adds a row in the current transaction.  Hold the refresh lock, and call it
 * before storing the new state: the old data timestamp gives the deadline.
 */
extern void dt_history_record(const DtHistoryEntry *entry);

/*
 * Notes in shared memory, with no transaction id and no WAL, that a scheduled
 * refresh found no change.  Hold the refresh lock.
 */
extern void dt_history_record_unchanged(const DtHistoryEntry *entry);

/*
 * Likewise, for a table that is known not to have changed since such a refresh,
 * and whose data timestamp was "previous".  Needs no lock, and reads no catalog.
 */
extern void dt_history_record_idle(const DtHistoryEntry *entry, TimestampTz previous);

/*
 * Has another process record the entry once it can take the refresh lock: for
 * a transaction that is about to abort, or that could not get the lock.  Never
 * raises, and reads no catalog.
 */
extern void dt_history_record_later(const DtHistoryEntry *entry);

/*
 * Writes, in the current transaction, what dt_history_record_later() left in
 * shared memory.  Returns false if it needed the refresh lock and that was taken.
 */
extern bool dt_history_flush(Oid relid);

/* Adds the history rows that the active snapshot does not find in the table. */
extern void dt_history_list_recent(Tuplestorestate *store, TupleDesc columns);

/* How long the last recorded refresh took, in microseconds; 0 unless it succeeded. */
extern int64 dt_history_last_duration(Oid relid);

/* The table's last refresh that ended and was not skipped.  Both are NULL if there is none. */
extern DtLastRefresh dt_history_last_refresh(Oid relid);

/* Whatever ended before this is past the retention. */
extern TimestampTz dt_history_cutoff(void);

extern void dt_history_forget(Oid relid);

#endif
