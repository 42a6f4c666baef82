/*
 * alter.c
 *		ALTER DYNAMIC TABLE
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "base/statement.h"
#include "binding/binding.h"
#include "binding/source_locks.h"
#include "catalog/own_index.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "ddl/commands/alteration.h"
#include "ddl/commands/attach.h"
#include "ddl/commands/commands.h"
#include "ddl/commands/expect.h"
#include "ddl/commands/freeze.h"
#include "ddl/commands/lookup.h"
#include "ddl/commands/options.h"
#include "ddl/commands/watermark.h"
#include "policy/attachments.h"
#include "refresh/apply/locator.h"
#include "refresh/clustering.h"
#include "refresh/refresh.h"
#include "scheduler/on_ddl.h"
#include "sync/registry.h"

static List *
sources_with_upstream(Oid relid)
{
	return dt_source_locks_with_upstream(dt_binding_sources(relid));
}

/* NULL if the table is missing and may be. */
static DtDefinition *
lock_definition(const DtCommand *command, DtPrivilege privilege)
{
	bool judges_rows = dt_command_option(command, "immutable_where") != NULL ||
					   dt_command_option(command, "watermark") != NULL ||
					   command->expectations != NIL || command->dropped_expectation != NULL;

	/* Only what changes the rows or the policies, or builds an index, must wait for a refresh. */
	bool waits = judges_rows || dt_command_option(command, "on_error") != NULL ||
				 dt_command_option(command, "cluster_by") != NULL || command->policy_changes != NIL;
	List *relids = dt_lookup_and_lock(command->names,
									  privilege,
									  waits ? DT_LOCK_REFRESH : DT_LOCK_DEFINITION,
									  judges_rows ? sources_with_upstream : NULL,
									  command->missing_ok);

	if (relids == NIL)
		return NULL;
	if (waits)
		dt_definition_lock(linitial_oid(relids));
	return dt_definition_load(linitial_oid(relids));
}

void
dt_alter_follow(const DtCommand *command, const DtDefinition *former)
{
	Oid relid = former->relid;

	dt_sync_follow_definition(relid);
	if (dt_definition_load(relid)->drops_rows != former->drops_rows)
		dt_state_invalidate(relid, "ON_ERROR was changed");
	dt_watermark_alter(relid, former->event_times);
	dt_freeze_catch_up(command, relid);
	dt_freeze_alter(command, relid);
	dt_expect_alter(command, relid);
	dt_attach_alter(command, relid);
	dt_options_store_comments(command, relid);
}

void
dt_run_set(DtCommand *command)
{
	DtDefinition *former = lock_definition(command, dt_options_privilege(command));
	DtDefinition definition;

	if (former == NULL)
		return;
	definition = *former;
	dt_command_keep_dialect(command, definition.dialect);
	dt_options_apply(command, &definition);
	dt_watermark_declare(command, &definition);
	dt_definition_store(&definition);
	if (dt_command_option(command, "cluster_by") != NULL)
		dt_options_recluster(&definition);
	dt_alter_follow(command, former);
	dt_scheduler_note_change(definition.relid);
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

/*
 * RENAME TO and SWAP WITH
 *
 * These are made of ALTER TABLE statements; the event triggers see to consumers.
 */

static void
rename_relation(Oid relid, char *name)
{
	RenameStmt *stmt = makeNode(RenameStmt);

	stmt->renameType = dt_relkind_is_table(get_rel_relkind(relid)) ? OBJECT_TABLE : OBJECT_INDEX;
	stmt->relation = dt_statement_name(relid);
	stmt->newname = name;
	dt_statement_run((Node *) stmt);
}

static char *
unused_name(Oid relid, const char *label)
{
	return ChooseRelationName("dynamic_table",
							  psprintf("%u", relid),
							  label,
							  get_rel_namespace(relid),
							  false);
}

/* Our indexes are named after their table, and could collide in another schema. */
static void
rename_own_indexes(Oid relid, const char *table_name)
{
	static const char *const labels[] = {DT_LOCATOR_LABEL, DT_CLUSTERING_LABEL, DT_POLICY_GUARD};
	Oid indexes[] = {dt_state_load(relid)->locator,
					 dt_clustering_index(relid),
					 dt_attachments_guard_index(relid)};

	for (int i = 0; i < lengthof(indexes); i++)
	{
		if (dt_own_index_is(indexes[i], labels[i]))
			rename_relation(indexes[i],
							ChooseRelationName(table_name,
											   NULL,
											   labels[i],
											   get_rel_namespace(relid),
											   false));
	}
}

void
dt_run_rename(DtCommand *command)
{
	Oid relid = dt_lookup_table(linitial(command->names),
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
	{
		rename_relation(relid, new_name);
		return;
	}

	rename_own_indexes(relid, unused_name(relid, "moved"));
	if (strcmp(old_name, new_name) == 0)
		dt_statement_move_table(relid, namespace);
	else if (OidIsValid(get_relname_relid(old_name, namespace)))
	{
		/* The name in between the two steps must be free too. */
		rename_relation(relid, new_name);
		dt_statement_move_table(relid, namespace);
	}
	else
	{
		dt_statement_move_table(relid, namespace);
		rename_relation(relid, new_name);
	}
	rename_own_indexes(relid, new_name);
}

void
dt_run_swap(DtCommand *command)
{
	List *tables;
	Oid relids[2];
	Oid namespaces[2];
	char *names[2];
	int guc_level;

	/* IF EXISTS is about the first table only. */
	if (!OidIsValid(dt_lookup_table(linitial(command->names),
									DT_PRIVILEGE_OWNERSHIP,
									NoLock,
									command->missing_ok)))
		return;
	tables =
		dt_lookup_and_lock(command->names, DT_PRIVILEGE_OWNERSHIP, DT_LOCK_REFRESH, NULL, false);
	relids[0] = linitial_oid(tables);
	relids[1] = lsecond_oid(tables);
	if (relids[0] == relids[1])
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot swap dynamic table \"%s\" with itself", get_rel_name(relids[0])));

	dt_locking_acquire_more(dt_locking_add_relations(NIL, tables, AccessExclusiveLock));
	for (int i = 0; i < 2; i++)
	{
		namespaces[i] = get_rel_namespace(relids[i]);
		names[i] = get_rel_name(relids[i]);
	}

	/* Consumers would announce each name in between. */
	guc_level = NewGUCNestLevel();
	if (client_min_messages < WARNING)
		dt_settings_apply("client_min_messages", "warning");
	for (int i = 0; i < 2; i++)
	{
		rename_relation(relids[i], unused_name(relids[i], "swapped"));
		rename_own_indexes(relids[i], get_rel_name(relids[i]));
	}
	for (int i = 0; i < 2; i++)
	{
		if (namespaces[0] != namespaces[1])
			dt_statement_move_table(relids[i], namespaces[1 - i]);
		rename_relation(relids[i], names[1 - i]);
		rename_own_indexes(relids[i], get_rel_name(relids[i]));
	}
	AtEOXact_GUC(true, guc_level);
}
