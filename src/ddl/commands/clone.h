/*
 * clone.h
 *		What CREATE DYNAMIC TABLE ... CLONE takes from the original.
 */
#ifndef DT_COMMANDS_CLONE_H
#define DT_COMMANDS_CLONE_H

#include "ddl/grammar/command.h"

/*
 * Gives the command the original's query, columns and comment, and returns its
 * definition.  "replaced" is the table that has the clone's name now, if any.
 */
extern DtDefinition *dt_clone_describe(DtCommand *command, Oid replaced);

/* Copies the rows, and the grants if asked, once the clone is defined. */
extern void dt_clone_contents(const DtCommand *command, Oid original, const DtDefinition *clone);

#endif
