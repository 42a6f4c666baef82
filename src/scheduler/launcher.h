/*
 * launcher.h
 *		Start a scheduler in each database that needs one.
 */
#ifndef DT_SCHEDULER_LAUNCHER_H
#define DT_SCHEDULER_LAUNCHER_H

/* Has the postmaster start the launcher; for use while it preloads the library. */
extern void dt_launcher_register(void);

/* Starts the launcher unless it was before.  Warns if it cannot, and never raises. */
extern void dt_launcher_ensure(void);

/* Does a statement that drops, renames, moves or copies the database hold its lock? */
extern bool dt_launcher_database_is_busy(Oid dbid);

#endif
