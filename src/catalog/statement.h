/*
 * statement.h
 *		Run PostgreSQL's own utility statements, as the current user.
 */
#ifndef DT_CATALOG_STATEMENT_H
#define DT_CATALOG_STATEMENT_H

#include "nodes/primnodes.h"

extern RangeVar *dt_statement_name(Oid relid);

/* Runs a statement with event triggers. */
extern void dt_statement_run(Node *statement);

/* Likewise without event triggers, which would refuse a change to a dynamic table's columns. */
extern void dt_statement_run_subcommand(Node *statement);
extern void dt_statement_alter_table(Oid relid, List *commands);

#endif
