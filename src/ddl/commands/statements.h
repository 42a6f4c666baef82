/*
 * statements.h
 *		Run a command.
 */
#ifndef DT_COMMANDS_STATEMENTS_H
#define DT_COMMANDS_STATEMENTS_H

#include "ddl/grammar/command.h"

/* Runs any command but SHOW and DESCRIBE, which are queries. */
extern void dt_command_run(DtCommand *command);

/* The routines behind it. */
extern void dt_command_create(DtCommand *command);
extern void dt_command_set(DtCommand *command);
extern void dt_command_suspend(DtCommand *command, bool suspended);
extern void dt_command_rename(DtCommand *command);
extern void dt_command_swap(DtCommand *command);
extern void dt_command_refresh(DtCommand *command);
extern void dt_command_drop(DtCommand *command);
extern void dt_command_grant(DtCommand *command);
extern void dt_command_warehouse(DtCommand *command);

#endif
