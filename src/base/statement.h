/*
 * statement.h
 *		Look into PostgreSQL's own statements, and run them as the current user.
 */
#ifndef DT_BASE_STATEMENT_H
#define DT_BASE_STATEMENT_H

#include "nodes/parsenodes.h"

/* Its qualified name.  Unless it is locked, either part may be NULL. */
extern RangeVar *dt_statement_name(Oid relid);

/* The first option with this name, or NULL. */
extern DefElem *dt_statement_option(List *options, const char *name);

/* The Constraints of the foreign keys that a statement adds.  Running it takes some of them out. */
extern List *dt_statement_foreign_keys(Node *statement);

/* Runs a statement with event triggers, and increments the command counter. */
extern void dt_statement_run(Node *statement);

/* Likewise without event triggers. */
extern void dt_statement_run_subcommand(Node *statement);
extern void dt_statement_run_text(const char *sql);
extern void dt_statement_alter_table(Oid relid, List *commands);

/*
 * For what clients see of a dynamic table's columns.  It fires the event triggers, by which
 * they reload.  Ours would refuse the statement, and so must ask whether it is this one.
 */
extern void dt_statement_alter_columns(Oid relid, List *commands);
extern bool dt_statement_is_own(const Node *statement);

/* One of those commands.  "name" and "def" are NULL where its type has no use for them. */
extern AlterTableCmd *dt_statement_command(AlterTableType type, char *name, void *def);

/*
 * Commits midway through a statement that is a transaction by itself, and leaves no snapshot.  The
 * relations stay locked, so that no DDL on them comes between the two transactions.
 */
extern void dt_statement_commit_and_go_on(List *relids);

/* The RangeTblEntries of a query or an expression, at any depth.  They are not copies. */
extern List *dt_statement_range_tables(Node *tree);

/* Runs ALTER TABLE ... SET SCHEMA. */
extern void dt_statement_move_table(Oid relid, Oid namespace);

#endif
