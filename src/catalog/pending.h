/*
 * pending.h
 *		The part of history.c that the scheduler and the recorder use.
 */
#ifndef DT_CATALOG_PENDING_H
#define DT_CATALOG_PENDING_H

#include "utils/tuplestore.h"

extern void dt_history_init(void);

/*
 * Writes, in the current transaction, what dt_history_record_later() left in
 * shared memory.  Returns false if it needed the refresh lock and that was taken.
 */
extern bool dt_history_flush(Oid relid);

/* Adds the history rows that the active snapshot does not find in the table. */
extern void dt_history_list_recent(Tuplestorestate *store, TupleDesc columns);

/* How long the last recorded refresh took, in microseconds; 0 unless it succeeded. */
extern int64 dt_history_last_duration(Oid relid);

#endif
