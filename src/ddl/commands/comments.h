/*
 * comments.h
 *		Store the comments of a command.
 */
#ifndef DT_COMMANDS_COMMENTS_H
#define DT_COMMANDS_COMMENTS_H

#include "ddl/grammar/command.h"

/* On the table and on its columns.  Takes no lock unless one differs. */
extern void dt_comments_store(const DtCommand *command, Oid relid);

#endif
