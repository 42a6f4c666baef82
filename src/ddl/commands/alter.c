/*
 * alter.c
 *		ALTER DYNAMIC TABLE
 */
#include "postgres.h"

#include "ddl/commands/commands.h"
#include "ddl/commands/comments.h"
#include "ddl/commands/expect.h"
#include "ddl/commands/freeze.h"
#include "ddl/commands/lookup.h"
#include "ddl/commands/options.h"
#include "refresh/refresh.h"
#include "scheduler/scheduler.h"

/* NULL if the table is missing and may be. */
static DtDefinition *
lock_definition(const DtCommand *command, DtPrivilege privilege)
{
	bool sets_region = dt_command_option(command, "immutable_where") != NULL;

	/* Only building an index and judging rows must wait for a refresh. */
	bool waits = sets_region || dt_command_option(command, "cluster_by") != NULL ||
				 command->expectations != NIL || command->dropped_expectation != NULL;
	List *relids = dt_lookup_and_lock(command->names,
									  privilege,
									  waits ? DT_LOCK_REFRESH : DT_LOCK_DEFINITION,
									  sets_region,
									  command->missing_ok);

	if (relids == NIL)
		return NULL;
	if (waits)
		dt_definition_lock(linitial_oid(relids));
	return dt_definition_load(linitial_oid(relids));
}

void
dt_run_set(DtCommand *command)
{
	DtDefinition *definition = lock_definition(command, dt_options_privilege(command));

	if (definition == NULL)
		return;
	dt_options_apply(command, definition);
	dt_definition_store(definition);
	if (dt_command_option(command, "cluster_by") != NULL)
		dt_options_recluster(definition);
	dt_freeze_catch_up(command, definition->relid);
	dt_freeze_alter(command, definition->relid);
	dt_expect_alter(command, definition->relid);
	dt_comments_store(command, definition->relid);
	dt_scheduler_note_change(definition->relid);
}

void
dt_run_suspend(DtCommand *command)
{
	DtDefinition *definition = lock_definition(command, DT_PRIVILEGE_OPERATE);

	if (definition == NULL)
		return;
	definition->suspended = command->kind == DT_COMMAND_SUSPEND;
	definition->suspension_reason = NULL;
	dt_definition_store(definition);
	dt_scheduler_note_change(definition->relid);
}

void
dt_run_refresh(DtCommand *command)
{
	List *relids = NIL;
	ListCell *cell;

	/* A lock held while waiting for the refresh lock would deadlock with OR REPLACE. */
	foreach(cell, command->names)
	{
		Oid relid =
			dt_lookup_table(lfirst(cell), DT_PRIVILEGE_OPERATE, NoLock, command->missing_ok);

		if (OidIsValid(relid))
			relids = list_append_unique_oid(relids, relid);
	}
	if (relids != NIL)
		(void) dt_refresh_run(relids, DT_TRIGGER_MANUAL, command->force_full);
}
