/*
 * dispatch.h
 *		What the three ways in do alike before a command runs.
 */
#ifndef DT_DDL_DISPATCH_H
#define DT_DDL_DISPATCH_H

#include "tcop/cmdtag.h"

#include "ddl/grammar/command.h"

/* A preloaded library also sees databases that lack the extension. */
extern void dt_dispatch_check_installed(void);

/* Refuses a read-only transaction, recovery and parallel mode. */
extern void dt_dispatch_check_writable(const char *statement_name);

/* Runs any command but SHOW and DESCRIBE, and returns the tag for the client. */
extern CommandTag dt_dispatch_run(DtCommand *command);

#endif
