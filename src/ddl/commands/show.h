/*
 * show.h
 *		SHOW DYNAMIC TABLES and DESCRIBE DYNAMIC TABLE, as queries.
 */
#ifndef DT_COMMANDS_SHOW_H
#define DT_COMMANDS_SHOW_H

#include "ddl/grammar/command.h"

/* The SELECT that answers a SHOW or DESCRIBE command. */
extern char *dt_show_query(const DtCommand *command);

#endif
