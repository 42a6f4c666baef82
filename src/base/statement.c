/*
 * statement.c
 *		Look into PostgreSQL's own statements, and run them as the current user.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "base/statement.h"
#include "compat.h"

/* What dt_statement_alter_columns() is running, or NULL. */
static Node *own_statement;

RangeVar *
dt_statement_name(Oid relid)
{
	return makeRangeVar(get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid), -1);
}

DefElem *
dt_statement_option(List *options, const char *name)
{
	foreach_node(DefElem, option, options)
	{
		if (strcmp(option->defname, name) == 0)
			return option;
	}
	return NULL;
}

List *
dt_statement_foreign_keys(Node *statement)
{
	List *parts = NIL;
	List *keys = NIL;

	if (statement == NULL)
		return NIL;
	if (IsA(statement, Constraint) && ((Constraint *) statement)->contype == CONSTR_FOREIGN)
		return list_make1(statement);
	if (IsA(statement, CreateSchemaStmt))
		parts = ((CreateSchemaStmt *) statement)->schemaElts;
	else if (IsA(statement, CreateStmt))
		parts = ((CreateStmt *) statement)->tableElts;
	else if (IsA(statement, AlterTableStmt))
		parts = ((AlterTableStmt *) statement)->cmds;
	else if (IsA(statement, AlterTableCmd))
		parts = list_make1(((AlterTableCmd *) statement)->def);
	else if (IsA(statement, ColumnDef))
		parts = ((ColumnDef *) statement)->constraints;
	foreach_ptr(Node, part, parts)
		keys = list_concat(keys, dt_statement_foreign_keys(part));
	return keys;
}

static void
process(Node *statement, ProcessUtilityContext context)
{
	PlannedStmt *wrapper = makeNode(PlannedStmt);

	wrapper->commandType = CMD_UTILITY;
	wrapper->utilityStmt = statement;
	wrapper->stmt_location = -1;
	ProcessUtility(wrapper, "", false, context, NULL, NULL, None_Receiver, NULL);
	CommandCounterIncrement();
}

void
dt_statement_run(Node *statement)
{
	process(statement, PROCESS_UTILITY_QUERY);
}

void
dt_statement_run_subcommand(Node *statement)
{
	process(statement, PROCESS_UTILITY_SUBCOMMAND);
}

void
dt_statement_run_text(const char *sql)
{
	List *statements = raw_parser(sql, RAW_PARSE_DEFAULT);

	Assert(list_length(statements) == 1);
	dt_statement_run_subcommand(linitial_node(RawStmt, statements)->stmt);
}

void
dt_statement_commit_and_go_on(List *relids)
{
	MemoryContext context = CurrentMemoryContext;
	ListCell *cell;

	Assert(!IsTransactionBlock() && !IsSubTransaction());
	foreach(cell, relids)
		LockRelationIdForSession(&(LockRelId){lfirst_oid(cell), MyDatabaseId}, AccessShareLock);
	while (ActiveSnapshotSet())
		PopActiveSnapshot();
	CommitTransactionCommand();
	StartTransactionCommand();
	MemoryContextSwitchTo(context);

	/* A later statement in the client's pipeline must not share this transaction. */
	MyXactFlags |= XACT_FLAGS_NEEDIMMEDIATECOMMIT;
	foreach_oid(relid, relids)
	{
		LockRelationOid(relid, AccessShareLock);
		UnlockRelationIdForSession(&(LockRelId){relid, MyDatabaseId}, AccessShareLock);
	}
}

AlterTableCmd *
dt_statement_command(AlterTableType type, char *name, void *def)
{
	AlterTableCmd *command = makeNode(AlterTableCmd);

	command->subtype = type;
	command->name = name;
	command->def = def;
	command->behavior = DROP_RESTRICT;
	return command;
}

static Node *
make_alter_table(Oid relid, List *commands)
{
	AlterTableStmt *stmt = makeNode(AlterTableStmt);

	stmt->relation = dt_statement_name(relid);
	stmt->cmds = commands;
	stmt->objtype = OBJECT_TABLE;
	return (Node *) stmt;
}

void
dt_statement_alter_table(Oid relid, List *commands)
{
	if (commands != NIL)
		dt_statement_run_subcommand(make_alter_table(relid, commands));
}

void
dt_statement_alter_columns(Oid relid, List *commands)
{
	Node *outer = own_statement;

	if (commands == NIL)
		return;
	own_statement = make_alter_table(relid, commands);
	PG_TRY();
	{
		dt_statement_run(own_statement);
	}
	PG_FINALLY();
	{
		own_statement = outer;
	}
	PG_END_TRY();
}

bool
dt_statement_is_own(const Node *statement)
{
	return statement == own_statement;
}

static bool
collect_entries(Node *node, List **entries)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, collect_entries, entries, QTW_EXAMINE_RTES_BEFORE);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, collect_entries, entries);
	*entries = lappend(*entries, node);
	return false;
}

List *
dt_statement_range_tables(Node *tree)
{
	List *entries = NIL;

	collect_entries(tree, &entries);
	return entries;
}

void
dt_statement_move_table(Oid relid, Oid namespace)
{
	AlterObjectSchemaStmt *stmt = makeNode(AlterObjectSchemaStmt);

	stmt->objectType = OBJECT_TABLE;
	stmt->relation = dt_statement_name(relid);
	stmt->newschema = get_namespace_name(namespace);
	dt_statement_run((Node *) stmt);
}
