/*
 * restore.h
 *		Keep scheduled refreshes out of the way of a restore.
 */
#ifndef DT_REFRESH_RESTORE_H
#define DT_REFRESH_RESTORE_H

extern void dt_restore_init(void);

/* This session has made a table dynamic by creating its guard, as a restore does. */
extern void dt_restore_note_guard(void);

/* This session begins or ends a statement that changes the database.  Counts if it replays a dump.
 */
extern void dt_restore_note_work(void);

/* In a worker, raises 55P03 for a table that was never refreshed here, while a restore runs. */
extern void dt_restore_check(Oid relid);

#endif
