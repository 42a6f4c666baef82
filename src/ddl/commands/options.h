/*
 * options.h
 *		The options of CREATE and ALTER DYNAMIC TABLE.
 */
#ifndef DT_COMMANDS_OPTIONS_H
#define DT_COMMANDS_OPTIONS_H

#include "parser/parse_node.h"

#include "catalog/privileges.h"
#include "ddl/grammar/command.h"

#define DT_DEFAULT_LAG "1 minute"

/* Checks a command's options and changes "definition", in memory, to match them. */
extern void dt_options_apply(const DtCommand *command, DtDefinition *definition);

/* Has the clustering index match a key that has changed.  Hold the refresh lock. */
extern void dt_options_recluster(const DtDefinition *definition);

/* What it takes to set a command's options. */
extern DtPrivilege dt_options_privilege(const DtCommand *command);

/* The next three serve the options of other kinds of object too. */

/* Unless "flaw" is NULL, raises an error for the option's value with that as its detail. */
extern void dt_options_refuse_flaw(ParseState *pstate, const DefElem *option, const char *flaw);

/* Sends a notice that the option has no effect. */
extern void dt_options_report_ignored(const DefElem *option);

/* Raises an error. */
extern void dt_options_report_repeated(const DtCommand *command, const DefElem *option);

/* Stores those on the table and on its columns.  Takes no lock unless one differs. */
extern void dt_options_store_comments(const DtCommand *command, Oid relid);

#endif
