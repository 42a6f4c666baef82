/*
 * alter.c
 *		ALTER DYNAMIC TABLE
 */
#include "postgres.h"

#include "catalog/state.h"
#include "ddl/commands/expect.h"
#include "ddl/commands/freeze.h"
#include "ddl/commands/options.h"
#include "ddl/commands/statements.h"
#include "ddl/commands/support.h"
#include "refresh/refresh.h"
#include "scheduler/scheduler.h"

/* Waits for a refresh only to build an index or to judge rows.  NULL if the table is missing and
 * may be. */
static DtDefinition *
lock_definition(const DtCommand *command, DtPrivilege privilege)
{
	bool waits = dt_options_find(command, "cluster_by") != NULL ||
				 dt_options_find(command, "immutable_where") != NULL ||
				 command->expectations != NIL || command->dropped_expectation != NULL;
	Oid relid = dt_ddl_lookup(linitial(command->names),
							  privilege,
							  waits ? NoLock : AccessShareLock,
							  command->missing_ok);

	if (!OidIsValid(relid))
		return NULL;
	if (waits)
		dt_state_lock(relid, true);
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
	if (dt_options_find(command, "cluster_by") != NULL)
		dt_ddl_recluster(definition);
	dt_freeze_alter(command, definition->relid);
	dt_expect_alter(command, definition->relid);
	dt_options_store_comment(command, definition->relid);
	dt_scheduler_note_change(definition->relid);
}

void
dt_command_suspend(DtCommand *command, bool suspended)
{
	DtDefinition *definition = lock_definition(command, DT_PRIVILEGE_OPERATE);

	if (definition == NULL)
		return;
	definition->suspended = suspended;
	definition->suspension_reason = NULL;
	dt_definition_store(definition);
	dt_scheduler_note_change(definition->relid);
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
