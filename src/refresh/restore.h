/*
 * restore.h
 *		Keep scheduled refreshes out of the way of a restore.
 */
#ifndef DT_REFRESH_RESTORE_H
#define DT_REFRESH_RESTORE_H

/* In a worker, raises 55P03 for a table that was never refreshed here, while pg_restore runs. */
extern void dt_restore_check(Oid relid);

#endif
