/*
 * command.c
 *		Run a dynamic table statement.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"

#include "catalog/access.h"
#include "ddl/statements.h"

static const char *
command_name(DtCommandKind kind)
{
	if (kind == DT_COMMAND_CREATE)
		return "CREATE DYNAMIC TABLE";
	return kind == DT_COMMAND_DROP ? "DROP DYNAMIC TABLE" : "ALTER DYNAMIC TABLE";
}

void
dt_command_run(DtCommand *command)
{
	PreventCommandIfReadOnly(command_name(command->kind));
	PreventCommandIfParallelMode(command_name(command->kind));

	/* The library may be loaded where the extension is not installed; this says so. */
	(void) dt_catalog_namespace();

	switch (command->kind)
	{
		case DT_COMMAND_CREATE:
			dt_command_create(command);
			break;
		case DT_COMMAND_SET:
			dt_command_set(command);
			break;
		case DT_COMMAND_SUSPEND:
		case DT_COMMAND_RESUME:
			dt_command_suspend(command, command->kind == DT_COMMAND_SUSPEND);
			break;
		case DT_COMMAND_RENAME:
			dt_command_rename(command);
			break;
		case DT_COMMAND_REFRESH:
			dt_command_refresh(command);
			break;
		case DT_COMMAND_DROP:
			dt_command_drop(command);
			break;
		case DT_COMMAND_SHOW:
		case DT_COMMAND_DESCRIBE:
			elog(ERROR, "unexpected command kind: %d", (int) command->kind);
	}
	CommandCounterIncrement();
}
