/*
 * with_options.h
 *		CREATE TABLE AS and ALTER TABLE with options named dynamic_table.*.
 */
#ifndef DT_GRAMMAR_WITH_OPTIONS_H
#define DT_GRAMMAR_WITH_OPTIONS_H

#include "nodes/plannodes.h"

#include "ddl/grammar/command.h"

/* Does this utility statement have such options? */
extern bool dt_with_options_present(Node *statement);

/* For any other statement: raises an error if it has them where they cannot work. */
extern void dt_with_options_check_misplaced(Node *statement);

/* The command for such a CREATE TABLE AS.  It shares nothing with the statement's tree. */
extern DtCommand *dt_with_options_create(const PlannedStmt *planned, const char *source);

/*
 * Removes our options from the statement, and returns the DtCommands that they
 * stand for.  Any subcommands left are PostgreSQL's to run.
 */
extern List *dt_with_options_alter(AlterTableStmt *alter, const char *source);

#endif
