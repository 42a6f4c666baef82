/*
 * launcher.h
 *		Start a scheduler in each database that needs one, and wake it.
 */
#ifndef DT_SCHEDULER_LAUNCHER_H
#define DT_SCHEDULER_LAUNCHER_H

#include "datatype/timestamp.h"

/* Was the library loaded by the postmaster? */
extern bool dt_preloaded;

extern void dt_launcher_init(void);

/*
 * Has this database's scheduler read the definitions again when the current
 * transaction commits, starting it and the launcher if need be.
 */
extern void dt_launcher_wake_at_commit(void);

/* False on a standby, in single-user mode and during pg_upgrade.  The next two need it true. */
extern bool dt_launcher_can_schedule(void);

/* Has the launcher list the databases again when the current transaction commits. */
extern void dt_launcher_rescan_at_commit(void);

/* Wakes the scheduler if the transaction to be committed may have changed definitions. */
extern void dt_launcher_before_commit_prepared(void);

/*
 * Terminates the database's scheduler, and waits a while for it to exit.  Hold
 * a lock on the database that keeps new connections out, or another is started.
 */
extern void dt_launcher_stop_scheduler(Oid dbid);

/* Does a statement that drops, renames, moves or copies the database hold its lock? */
extern bool dt_launcher_database_is_busy(Oid dbid);

/* Why nothing in this database is refreshed on schedule, or NULL if it is or soon will be. */
extern const char *dt_launcher_obstacle(void);

/* Makes this process the database's scheduler until it exits.  False if it is not needed. */
extern bool dt_launcher_attach(Oid dbid);

/* The rest are for a scheduler that has attached. */

/* Calls "recover", unless a scheduler of this database has done so since the server started. */
extern void dt_launcher_recover_once(void (*recover)(void));

/* Says that we have read the definitions, so that the launch has succeeded. */
extern void dt_launcher_note_started(void);

/* Were we woken since this was last called with "reset"? */
extern bool dt_launcher_was_woken(bool reset);

/* Is some database waiting for a process? */
extern bool dt_launcher_has_shortage(void);

/*
 * Says when to replace us: DT_NOEND for never.  Returns false if a definition has
 * just changed, so that we must look again instead.
 */
extern bool dt_launcher_may_exit(TimestampTz restart_at);

#endif
