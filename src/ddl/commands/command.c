/*
 * command.c
 *		Run a dynamic table statement.
 */
#include "postgres.h"

#include "ddl/commands/statements.h"

void
dt_command_run(DtCommand *command)
{
	if (command->on_warehouse)
	{
		dt_command_warehouse(command);
		return;
	}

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
		case DT_COMMAND_SWAP:
			dt_command_swap(command);
			break;
		case DT_COMMAND_REFRESH:
			dt_command_refresh(command);
			break;
		case DT_COMMAND_DROP:
			dt_command_drop(command);
			break;
		case DT_COMMAND_GRANT:
			dt_command_grant(command);
			break;
		case DT_COMMAND_SHOW:
		case DT_COMMAND_DESCRIBE:
			elog(ERROR, "unexpected command kind: %d", (int) command->kind);
	}
}
