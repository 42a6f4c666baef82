/*
 * background.h
 *		What all of our background workers have in common.
 */
#ifndef DT_BASE_BACKGROUND_H
#define DT_BASE_BACKGROUND_H

#include "postmaster/bgworker.h"

/* The server reports statistics at most this often, unless forced to. */
#define DT_STATISTICS_INTERVAL_MS 1000

/* A worker called "dynamic_table <role>" that runs once, with "dbid" as its argument. */
extern BackgroundWorker dt_background_describe(const char *role, const char *function, Oid dbid);

/* Connects a worker to a database, or with InvalidOid to the shared catalogs only. */
extern void dt_background_connect(Oid dbid);

/*
 * Starts a transaction with an active snapshot, and keeps the extension from
 * being dropped during it.  Returns false if there is no extension; the
 * transaction is open either way.
 */
extern bool dt_background_begin(void);
extern void dt_background_commit(void);

/* Waits for the latch, or that many milliseconds unless it is -1, and serves interrupts. */
extern void dt_background_wait(long timeout);

#endif
