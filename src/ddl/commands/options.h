/*
 * options.h
 *		The options of CREATE and ALTER DYNAMIC TABLE.
 */
#ifndef DT_COMMANDS_OPTIONS_H
#define DT_COMMANDS_OPTIONS_H

#include "catalog/privileges.h"
#include "ddl/grammar/command.h"

#define DT_DEFAULT_LAG "1 minute"

/* Checks a command's options and changes "definition", in memory, to match them. */
extern void dt_options_apply(const DtCommand *command, DtDefinition *definition);

/* NULL unless the command sets or unsets the option. */
extern const DefElem *dt_options_find(const DtCommand *command, const char *name);

/* What it takes to set a command's options. */
extern DtPrivilege dt_options_privilege(const DtCommand *command);

/* The comment is PostgreSQL's own, not part of the definition. */
extern void dt_options_store_comment(const DtCommand *command, Oid relid);

#endif
