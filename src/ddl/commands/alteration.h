/*
 * alteration.h
 *		What ALTER DYNAMIC TABLE and CREATE OR ALTER have in common.
 */
#ifndef DT_COMMANDS_ALTERATION_H
#define DT_COMMANDS_ALTERATION_H

#include "catalog/definition.h"
#include "ddl/grammar/command.h"

/*
 * For a table whose query stays, once its new options are stored: acts on those that differ from
 * "former", and on the command's other clauses.  Hold the refresh lock if one bears on the rows.
 */
extern void dt_alter_follow(const DtCommand *command, const DtDefinition *former);

#endif
