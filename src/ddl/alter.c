/*
 * alter.c
 *		ALTER DYNAMIC TABLE
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/lsyscache.h"

#include "ddl/options.h"
#include "ddl/statements.h"
#include "ddl/support.h"
#include "refresh/refresh.h"
#include "scheduler/scheduler.h"

/* Waits neither for readers nor for a refresh.  NULL if the table is missing and may be. */
static DtDefinition *
lock_definition(const DtCommand *command, DtPrivilege privilege)
{
	Oid relid =
		dt_ddl_lookup(linitial(command->names), privilege, AccessShareLock, command->missing_ok);

	if (!OidIsValid(relid))
		return NULL;
	dt_definition_lock(relid);
	return dt_definition_load(relid);
}

void
dt_command_set(DtCommand *command)
{
	DtDefinition *definition = lock_definition(command, dt_options_privilege(command));

	if (definition == NULL)
		return;
	dt_options_apply(command, definition);
	dt_definition_store(definition);
	dt_options_store_comment(command, definition->relid);
	dt_scheduler_notify();
}

void
dt_command_suspend(DtCommand *command, bool suspended)
{
	DtDefinition *definition = lock_definition(command, DT_PRIVILEGE_OPERATE);

	if (definition == NULL)
		return;
	definition->suspended = suspended;
	dt_definition_store(definition);
	dt_scheduler_notify();
}

static void
rename_table(Oid relid, char *name)
{
	RenameStmt *stmt = makeNode(RenameStmt);

	stmt->renameType = OBJECT_TABLE;
	stmt->relation = dt_statement_name(relid);
	stmt->newname = name;
	dt_statement_run((Node *) stmt);
}

static void
move_table(Oid relid, Oid namespace)
{
	AlterObjectSchemaStmt *stmt = makeNode(AlterObjectSchemaStmt);

	stmt->objectType = OBJECT_TABLE;
	stmt->relation = dt_statement_name(relid);
	stmt->newschema = get_namespace_name(namespace);
	dt_statement_run((Node *) stmt);
}

void
dt_command_rename(DtCommand *command)
{
	Oid relid = dt_ddl_lookup(linitial(command->names),
							  DT_PRIVILEGE_OWNERSHIP,
							  AccessExclusiveLock,
							  command->missing_ok);
	char *new_name = command->new_name->relname;
	char *old_name;
	Oid namespace;

	if (!OidIsValid(relid))
		return;
	old_name = get_rel_name(relid);
	namespace = command->new_name->schemaname != NULL ?
					RangeVarGetCreationNamespace(command->new_name) :
					get_rel_namespace(relid);

	if (namespace == get_rel_namespace(relid))
		rename_table(relid, new_name);
	else if (strcmp(old_name, new_name) == 0)
		move_table(relid, namespace);
	else if (OidIsValid(get_relname_relid(old_name, namespace)))
	{
		/* The name in between the two steps must be free too. */
		rename_table(relid, new_name);
		move_table(relid, namespace);
	}
	else
	{
		move_table(relid, namespace);
		rename_table(relid, new_name);
	}
}

void
dt_command_refresh(DtCommand *command)
{
	List *relids = NIL;
	ListCell *cell;

	/* A lock held while waiting for the refresh lock would deadlock with OR REPLACE. */
	foreach(cell, command->names)
	{
		Oid relid = dt_ddl_lookup(lfirst(cell), DT_PRIVILEGE_OPERATE, NoLock, command->missing_ok);

		if (OidIsValid(relid))
			relids = list_append_unique_oid(relids, relid);
	}
	if (relids != NIL)
		(void) dt_refresh_run(relids, DT_TRIGGER_MANUAL, command->force_full);
}
