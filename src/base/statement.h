/*
 * statement.h
 *		Run PostgreSQL's own utility statements, as the current user.
 */
#ifndef DT_BASE_STATEMENT_H
#define DT_BASE_STATEMENT_H

#include "nodes/parsenodes.h"

extern RangeVar *dt_statement_name(Oid relid);

/* The first option with this name, or NULL. */
extern DefElem *dt_statement_option(List *options, const char *name);

/* Runs a statement with event triggers. */
extern void dt_statement_run(Node *statement);

/* Likewise without event triggers, which would refuse a change to a dynamic table's columns. */
extern void dt_statement_run_subcommand(Node *statement);
extern void dt_statement_alter_table(Oid relid, List *commands);

#endif
