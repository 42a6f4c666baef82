/*
 * expect.h
 *		Add and drop expectations.  Hold the refresh lock and the definition lock.
 */
#ifndef DT_COMMANDS_EXPECT_H
#define DT_COMMANDS_EXPECT_H

#include "ddl/grammar/command.h"

/* Does what the command says, and holds the table's rows to the result. */
extern void dt_expect_alter(const DtCommand *command, Oid relid);

/* Only the latter, for rows that no refresh has checked. */
extern void dt_expect_audit(const DtDefinition *definition);

/* Does the command state an expectation that the table does not have? */
extern bool dt_expect_differs(const DtCommand *command, const DtDefinition *definition);

/* For a table with a new query: adds those stated, and drops or refuses any that is now invalid. */
extern void dt_expect_define(const DtCommand *command, Oid relid);

#endif
