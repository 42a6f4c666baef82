/*
 * restore.h
 *		Keep scheduled refreshes out of the way of a restore.
 */
#ifndef DT_REFRESH_RESTORE_H
#define DT_REFRESH_RESTORE_H

#include "catalog/definition.h"
#include "catalog/state.h"

/* This session has made a table dynamic by creating its guard, as a restore does. */
extern void dt_restore_note_guard(void);

/* This session begins or ends a change to the database.  That counts if it replays a dump. */
extern void dt_restore_note_work(void);

/*
 * Raises 55P03 for a table that was never refreshed here, while a restore runs: in a
 * worker, and in any other session than the restore's if the table has a pg_cron schedule.
 */
extern void dt_restore_check(const DtDefinition *definition, const DtState *state);

/* Is a session restoring a dump that may have brought this table? */
extern bool dt_restore_is_under_way(Oid relid);

#endif
