/*
 * dispatch.c
 *		What the three ways in do alike before a command runs.
 *
 * Our commands never reach standard_ProcessUtility(), so its checks are made here.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"

#include "base/catalog.h"
#include "base/version.h"
#include "ddl/commands/commands.h"
#include "ddl/dispatch.h"

typedef struct Route
{
	const char *name;
	CommandTag tag; /* an extension cannot add any, so the client gets that of a table or server */
	void (*run)(DtCommand *command);
} Route;

static const Route table_routes[DT_NUM_COMMAND_KINDS] = {
	[DT_COMMAND_CREATE] = {"CREATE DYNAMIC TABLE", CMDTAG_CREATE_TABLE, dt_run_create},
	[DT_COMMAND_SET] = {"ALTER DYNAMIC TABLE", CMDTAG_ALTER_TABLE, dt_run_set},
	[DT_COMMAND_SUSPEND] = {"ALTER DYNAMIC TABLE", CMDTAG_ALTER_TABLE, dt_run_suspend},
	[DT_COMMAND_RESUME] = {"ALTER DYNAMIC TABLE", CMDTAG_ALTER_TABLE, dt_run_suspend},
	[DT_COMMAND_RENAME] = {"ALTER DYNAMIC TABLE", CMDTAG_ALTER_TABLE, dt_run_rename},
	[DT_COMMAND_SWAP] = {"ALTER DYNAMIC TABLE", CMDTAG_ALTER_TABLE, dt_run_swap},
	[DT_COMMAND_REFRESH] = {"ALTER DYNAMIC TABLE", CMDTAG_ALTER_TABLE, dt_run_refresh},
	[DT_COMMAND_DROP] = {"DROP DYNAMIC TABLE", CMDTAG_DROP_TABLE, dt_run_drop},
	[DT_COMMAND_GRANT] = {"GRANT", CMDTAG_GRANT, dt_run_grant},
	[DT_COMMAND_REVOKE] = {"REVOKE", CMDTAG_REVOKE, dt_run_grant},
};

static const Route warehouse_routes[DT_NUM_COMMAND_KINDS] = {
	[DT_COMMAND_CREATE] = {"CREATE WAREHOUSE", CMDTAG_CREATE_SERVER, dt_run_warehouse},
	[DT_COMMAND_SET] = {"ALTER WAREHOUSE", CMDTAG_ALTER_SERVER, dt_run_warehouse},
	[DT_COMMAND_RENAME] = {"ALTER WAREHOUSE", CMDTAG_ALTER_SERVER, dt_run_warehouse},
	[DT_COMMAND_DROP] = {"DROP WAREHOUSE", CMDTAG_DROP_SERVER, dt_run_warehouse},
	[DT_COMMAND_GRANT] = {"GRANT", CMDTAG_GRANT, dt_run_warehouse},
	[DT_COMMAND_REVOKE] = {"REVOKE", CMDTAG_REVOKE, dt_run_warehouse},
};

void
dt_dispatch_check_installed(void)
{
	if (dt_catalog_exists())
		return;
	dt_version_check(ERROR);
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

CommandTag
dt_dispatch_run(DtCommand *command)
{
	const Route *route = &(command->on_warehouse ? warehouse_routes : table_routes)[command->kind];

	if (route->run == NULL)
		elog(ERROR, "unexpected command kind: %d", (int) command->kind);
	dt_dispatch_check_writable(route->name);
	route->run(command);
	CommandCounterIncrement();
	return route->tag;
}
