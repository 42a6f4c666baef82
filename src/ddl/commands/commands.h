/*
 * commands.h
 *		The routine that runs each kind of command.
 *
 * Each checks its own privileges, and keeps its locks.  Call it with an active snapshot.
 * Only a top-level CREATE outside a transaction block can commit midway.
 */
#ifndef DT_COMMANDS_COMMANDS_H
#define DT_COMMANDS_COMMANDS_H

#include "capture/capture.h"
#include "ddl/grammar/command.h"

extern void dt_run_create(DtCommand *command);
extern void dt_run_set(DtCommand *command);
extern void dt_run_suspend(DtCommand *command); /* also RESUME */
extern void dt_run_rename(DtCommand *command);
extern void dt_run_swap(DtCommand *command);
extern void dt_run_refresh(DtCommand *command);
extern void dt_run_drop(DtCommand *command);
extern void dt_run_grant(DtCommand *command); /* also on streams */

extern void dt_run_create_stream(DtCommand *command);
extern void dt_run_alter_stream(DtCommand *command); /* SET and RENAME */
extern void dt_run_drop_stream(DtCommand *command);

/* What CREATE STREAM will need to be captured.  Checks that the user may ask for it. */
extern DtSource *dt_stream_command_source(const DtCommand *command);

/* Any kind but SHOW and DESCRIBE. */
extern void dt_run_warehouse(DtCommand *command);
extern void dt_run_policy(DtCommand *command);

/* The SELECT that answers a statement of class DT_STATEMENT_QUERY. */
extern char *dt_show_query(const DtStatement *statement);

#endif
