/*
 * dispatch.c
 *		What the three ways in do alike before a command runs.
 *
 * Our commands never reach standard_ProcessUtility(), so its checks are made here.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"

#include "base/access.h"
#include "base/version.h"
#include "ddl/commands/statements.h"
#include "ddl/dispatch.h"

void
dt_dispatch_check_installed(void)
{
	dt_version_check(ERROR);
	if (!dt_catalog_exists())
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("extension \"dynamic_table\" is not installed in this database"),
				errhint("Run CREATE EXTENSION dynamic_table."));
}

void
dt_dispatch_check_writable(const char *statement_name)
{
	PreventCommandDuringRecovery(statement_name);
	PreventCommandIfReadOnly(statement_name);
	PreventCommandIfParallelMode(statement_name);
}

/* An extension cannot add command tags, so the client gets those of a table. */
CommandTag
dt_dispatch_run(DtCommand *command)
{
	const char *name = "ALTER DYNAMIC TABLE";
	CommandTag tag = CMDTAG_ALTER_TABLE;

	if (command->on_warehouse && command->kind != DT_COMMAND_GRANT)
	{
		tag = command->kind == DT_COMMAND_CREATE ? CMDTAG_CREATE_SERVER :
			  command->kind == DT_COMMAND_DROP	 ? CMDTAG_DROP_SERVER :
												   CMDTAG_ALTER_SERVER;
		name = "a statement on a warehouse";
	}
	else if (command->kind == DT_COMMAND_CREATE)
	{
		name = "CREATE DYNAMIC TABLE";
		tag = CMDTAG_CREATE_TABLE;
	}
	else if (command->kind == DT_COMMAND_DROP)
	{
		name = "DROP DYNAMIC TABLE";
		tag = CMDTAG_DROP_TABLE;
	}
	else if (command->kind == DT_COMMAND_GRANT)
	{
		tag = command->grant->is_grant ? CMDTAG_GRANT : CMDTAG_REVOKE;
		name = GetCommandTagName(tag);
	}

	dt_dispatch_check_writable(name);
	dt_command_run(command);
	CommandCounterIncrement();
	return tag;
}
