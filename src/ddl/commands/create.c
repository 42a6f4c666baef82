/*
 * create.c
 *		CREATE [OR REPLACE | OR ALTER] DYNAMIC TABLE
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/locking.h"
#include "base/statement.h"
#include "binding/binding.h"
#include "binding/condition.h"
#include "binding/event_time.h"
#include "binding/query.h"
#include "binding/source_locks.h"
#include "catalog/custom_settings.h"
#include "catalog/guard.h"
#include "catalog/privileges.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "compat.h"
#include "compiler/compile.h"
#include "ddl/commands/alteration.h"
#include "ddl/commands/attach.h"
#include "ddl/commands/clone.h"
#include "ddl/commands/columns.h"
#include "ddl/commands/commands.h"
#include "ddl/commands/creation.h"
#include "ddl/commands/expect.h"
#include "ddl/commands/freeze.h"
#include "ddl/commands/lookup.h"
#include "ddl/commands/options.h"
#include "ddl/commands/release.h"
#include "ddl/commands/same_query.h"
#include "ddl/commands/watermark.h"
#include "history/graph_history.h"
#include "policy/attachments.h"
#include "refresh/indexes.h"
#include "refresh/partitions/layout.h"
#include "refresh/refresh.h"
#include "refresh/reshape.h"
#include "refresh/stages/once_saved.h"
#include "scheduler/cron.h"
#include "scheduler/on_ddl.h"
#include "sync/registry.h"

#define UPDATED_FILLFACTOR 90

typedef struct Creation
{
	const DtCommand *command;
	DtDefinition *definition; /* its relid is InvalidOid until there is a table */
	DtDefinition *original;	  /* of which this is a clone, or NULL */
	List *columns;			  /* ColumnDefs */
	Oid namespace;
	DtPlan *plan; /* only if capture is added first */
} Creation;

static DtDefinition *
make_definition(const DtCommand *command, const DtDefinition *original)
{
	DtDefinition *definition = palloc0(sizeof(DtDefinition));

	if (original != NULL)
	{
		*definition = *original;
		definition->typed_columns = NIL;
		definition->suspended = true;
		definition->suspension_reason = DT_SUSPENDED_AS_CLONE;

		/* A copy is published only on request, and never into the original's files. */
		definition->catalog = command->is_iceberg ? original->catalog : NULL;
		definition->base_location = NULL;
	}
	else
	{
		definition->target_lag = pstrdup(DT_DEFAULT_LAG);
		definition->settings = dt_settings_record();
	}
	dt_options_apply(command, definition);
	if (definition->partitioning.column != NULL && command->storage_options != NIL)
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot specify storage parameters for a partitioned dynamic table"));
	if (definition->schedule != NULL)
		dt_cron_check_available();

	dt_binding_check(command->query);
	definition->query = dt_binding_deparse(command->query);
	definition->dialect = command->dialect;
	definition->text = command->query_text;
	dt_watermark_declare(command, definition);
	definition->created_on = GetCurrentTimestamp();
	foreach_ptr(DtColumn, column, command->columns)
	{
		if (column->type != NULL)
			definition->typed_columns = lappend_int(definition->typed_columns,
													foreach_current_index(column) + 1);
	}
	return definition;
}

/* A value may be a secret, so a clone gets the original's only if one role owns both. */
static void
record_private_settings(const Creation *creation)
{
	DtDefinition *definition = creation->definition;
	const DtDefinition *original = creation->original;
	DtSavedUser user;
	List *patterns;
	Oid owner;

	definition->private_settings = NIL;
	dt_settings_enter(definition, &user);
	owner = GetUserId();
	patterns = dt_compile_settings(creation->command->query);
	dt_settings_leave(&user);

	if (original != NULL && dt_privilege_held(original->relid, owner, DT_PRIVILEGE_OWNERSHIP))
		definition->private_settings = dt_custom_settings_load(original);
	else
		definition->private_settings = dt_custom_settings_record(patterns, owner);
}

static Oid
create_table(const Creation *creation)
{
	CreateStmt *stmt = makeNode(CreateStmt);
	Oid relid;

	stmt->relation = dt_creation_name(creation->command, creation->namespace);
	stmt->tableElts = creation->columns;
	stmt->options = creation->command->storage_options;
	stmt->tablespacename = creation->command->tablespace;
	dt_statement_run((Node *) stmt);
	relid = get_relname_relid(stmt->relation->relname, creation->namespace);
	dt_layout_partition(relid, &creation->definition->partitioning);
	return relid;
}

/* An update that stays on its page spares the indexes. */
static void
leave_room_for_updates(const DtCommand *command, Oid relid)
{
	DefElem *option = makeDefElem("fillfactor", (Node *) makeInteger(UPDATED_FILLFACTOR), -1);
	AlterTableCmd *set = dt_statement_command(AT_SetRelOptions, NULL, list_make1(option));

	if (dt_statement_option(command->storage_options, option->defname) == NULL &&
		!dt_is_partitioned(relid))
		dt_statement_alter_table(relid, list_make1(set));
}

static void
replace_storage(const DtCommand *command, Oid relid)
{
	List *commands = NIL;

	if (command->storage_options != NIL)
		commands = list_make1(
			dt_statement_command(AT_SetRelOptions, NULL, command->storage_options));
	if (command->tablespace != NULL)
		commands = lappend(commands,
						   dt_statement_command(AT_SetTableSpace, command->tablespace, NULL));
	dt_statement_alter_table(relid, commands);
}

static bool
same_clustering(const DtDefinition *a, const DtDefinition *b)
{
	if (a->cluster_by == NULL || b->cluster_by == NULL)
		return a->cluster_by == b->cluster_by;
	return a->dialect == b->dialect && strcmp(a->cluster_by, b->cluster_by) == 0;
}

/* Returns the table that has the name by then, with its definition locked. */
static Oid
lock_target(const Creation *creation, bool waits_for_refresh)
{
	DtTableLock kind = waits_for_refresh ? DT_LOCK_REFRESH : DT_LOCK_DEFINITION;
	List *names = list_make1(dt_creation_name(creation->command, creation->namespace));
	Oid relid = linitial_oid(
		dt_lookup_and_lock(names, DT_PRIVILEGE_OWNERSHIP, kind, dt_binding_sources, false));

	if (waits_for_refresh)
		dt_definition_lock(relid);
	return relid;
}

/* What OR ALTER leaves as it was. */
static void
carry_over(DtDefinition *definition, const DtDefinition *former)
{
	definition->created_on = former->created_on;
	definition->suspended = former->suspended;
	definition->suspension_reason = former->suspension_reason;
}

/* A lock on the table, if kept, would deadlock with whoever is replacing it. */
static bool
has_same_query(const Creation *creation)
{
	Oid relid = creation->definition->relid;
	DtDefinition *former;
	bool same;

	LockRelationOid(relid, AccessShareLock);
	former = dt_definition_load(relid);
	same = former != NULL && former->dialect == creation->definition->dialect &&
		   dt_binding_is_valid(relid) &&
		   equal(former->typed_columns, creation->definition->typed_columns) &&
		   dt_columns_match(relid, creation->columns) &&
		   dt_partitioning_equal(&former->partitioning, &creation->definition->partitioning) &&
		   dt_same_query_printed(dt_binding_deparse(dt_binding_resolve(former)),
								 creation->definition->query);
	UnlockRelationOid(relid, AccessShareLock);
	return same;
}

static bool
affects_refreshes(const Creation *creation, const DtDefinition *former)
{
	return former->refresh_mode != creation->definition->refresh_mode ||
		   former->drops_rows != creation->definition->drops_rows ||
		   !same_clustering(former, creation->definition) ||
		   !dt_event_times_equal(former->event_times, creation->definition->event_times) ||
		   dt_freeze_differs(creation->command, former) ||
		   dt_attach_differs(creation->command, former->relid) ||
		   dt_expect_differs(creation->command, former);
}

/*
 * Does OR ALTER if it changes no more than options.  Writes nothing, and does not
 * wait for a refresh, unless something differs.
 */
static bool
alter_options(const Creation *creation)
{
	const DtCommand *command = creation->command;
	DtDefinition altered = *creation->definition;
	Oid relid = altered.relid;
	DtDefinition *former;
	Oid locked;
	bool waits;

	if (!has_same_query(creation) || (former = dt_definition_load(relid)) == NULL ||
		(dt_command_option(command, "backfill_from") != NULL && former->frozen.text == NULL))
		return false;
	waits = affects_refreshes(creation, former);
	locked = lock_target(creation, waits);
	if (locked != relid || !has_same_query(creation))
	{
		dt_locking_release(DT_LOCK_DEFINITION, list_make1_oid(locked), NIL);
		return false;
	}

	/* If whoever we waited for has changed such an option, we lack the refresh lock. */
	former = dt_definition_load(relid);
	if (!waits && affects_refreshes(creation, former))
	{
		dt_locking_release(DT_LOCK_DEFINITION, list_make1_oid(locked), NIL);
		return alter_options(creation);
	}

	/* The session that deploys it this time may have other settings. */
	carry_over(&altered, former);
	altered.query = former->query;
	altered.column_types = former->column_types;
	altered.settings = former->settings;
	altered.private_settings = former->private_settings;
	altered.vacated_schemas = former->vacated_schemas;
	altered.former_names = former->former_names;
	altered.source_owners = former->source_owners;
	altered.frozen = former->frozen;
	altered.frozen_as_of = former->frozen_as_of;
	altered.frozen_erased = former->frozen_erased;
	altered.expectations = former->expectations;
	if (dt_definition_store(&altered))
		dt_scheduler_note_change(relid);

	dt_columns_store_not_null(relid, command->columns, false);
	dt_columns_store_not_null(relid, command->columns, true);
	if (former->refresh_mode != altered.refresh_mode)
		dt_indexes_provide(relid, dt_refresh_define(relid));
	if (!same_clustering(former, &altered))
		dt_options_recluster(&altered);
	dt_freeze_mention(command, former);
	dt_alter_follow(command, former);
	return true;
}

/* Those that it inherits were translated for the types of its former columns. */
static void
translate_conditions(DtDefinition *definition)
{
	DtSavedUser user;

	dt_settings_enter_as_owner(definition->relid, &user);
	dt_condition_translate_all(definition);
	dt_settings_leave(&user);
}

static bool
has_same_layout(const Creation *creation)
{
	Oid relid = creation->definition->relid;

	return dt_columns_match(relid, creation->columns) &&
		   dt_partitioning_equal(&dt_definition_load(relid)->partitioning,
								 &creation->definition->partitioning);
}

static void
refresh_table(void *relid)
{
	(void) dt_refresh_run(list_make1_oid(*(Oid *) relid), DT_TRIGGER_MANUAL, false);
}

/*
 * Values computed once are kept if OR ALTER leaves the query as it is.  If it empties the table, a
 * stage must have them by then.  That refresh may fail for the very thing that the statement mends.
 */
static void
keep_or_discard_values(const Creation *creation)
{
	Oid relid = creation->definition->relid;

	if (!creation->command->or_alter ||
		!dt_same_query_printed(dt_definition_load(relid)->query, creation->definition->query))
		dt_once_saved_discard(relid);
	else if (!has_same_layout(creation) && dt_once_awaits_rebuild(relid))
		(void) dt_attempt_unless_transient(refresh_table, &relid);
}

/*
 * Adapts the table to a new definition.  If its columns and partitioning stay, and it is
 * to be filled now, the rows stay until then, and only those that differ are touched.
 * Returns whether the rows were kept.
 */
static bool
replace_table(const Creation *creation, bool fill)
{
	Oid relid = creation->definition->relid;
	bool same_columns = dt_columns_match(relid, creation->columns);
	bool same_layout = has_same_layout(creation);
	bool keep_rows = same_layout && fill;
	List *views = same_columns ? NIL : dt_release_views(relid);

	(void) dt_guard_repair(relid);
	if (!keep_rows)
	{
		dt_reshape_empty(relid);
		dt_indexes_drop(relid);
	}
	if (!same_layout)
		dt_layout_unpartition(relid);
	if (!same_columns)
		dt_columns_replace(relid, creation->columns, views);
	CommandCounterIncrement();
	if (!same_layout)
		dt_layout_partition(relid, &creation->definition->partitioning);
	if (!same_columns)
		translate_conditions(creation->definition);
	dt_columns_store_not_null(relid, creation->command->columns, false);
	replace_storage(creation->command, relid);
	dt_state_invalidate(relid, "the definition was replaced");
	return keep_rows;
}

static void
define_and_fill(const Creation *creation)
{
	const DtCommand *command = creation->command;
	DtDefinition *definition = creation->definition;
	bool fill = creation->original != NULL ? dt_state_load(creation->original->relid)->initialized :
											 !definition->initialize_on_schedule;
	DtDefinition *former = NULL;
	bool has_old_rows = false;
	List *former_policies = NIL;
	List *policies;
	DtFrozenRows kept;
	DtPlan *plan;
	Oid relid = definition->relid;

	if (OidIsValid(relid))
	{
		definition->relid = relid = lock_target(creation, true);
		if (!dt_columns_match(relid, creation->columns))
			dt_reshape_lock_consumers(relid);
		keep_or_discard_values(creation);
		former = dt_definition_load(relid);
		if (command->or_alter)
		{
			carry_over(definition, former);
			fill |= dt_state_load(relid)->initialized;
		}
		if (creation->original == NULL)
			definition->expectations = former->expectations;
	}
	kept = dt_freeze_save_rows(command, former, definition, creation->columns);

	/* Unless the rest is filled now, a wider region would freeze a gap. */
	fill |= kept.instant.now != 0 && !kept.backfilled;
	if (former != NULL)
		former_policies = dt_columns_match(relid, creation->columns) ?
							  dt_attachments_load(relid) :
							  dt_attachments_release(relid);
	if (former != NULL)
		has_old_rows = replace_table(creation, fill && kept.rows == NULL);
	else
		definition->relid = relid = create_table(creation);
	policies = dt_attach_choose(command,
								relid,
								former_policies,
								creation->original != NULL ? creation->original->relid :
															 kept.archive);

	dt_definition_store(definition);
	dt_custom_settings_store(definition);
	dt_binding_store(relid, command->query);
	dt_options_store_comments(command, relid);

	/* The rows of the former query need not satisfy the new constraints. */
	if (!has_old_rows)
		dt_columns_store_not_null(relid, command->columns, true);
	CommandCounterIncrement();
	plan = dt_refresh_define(relid);
	if (dt_plan_updates_rows(plan) && former == NULL)
		leave_room_for_updates(command, relid);
	if (former != NULL)
		dt_watermark_renew(relid, former->event_times);
	dt_freeze_restore_rows(command, relid, &kept);
	dt_expect_define(command, relid);
	if (creation->original != NULL)
		dt_clone_contents(command, creation->original->relid, definition);
	else if (fill)
	{
		/* The first refresh belongs to the new period. */
		dt_graph_history_record(relid);
		(void) dt_refresh_run(list_make1_oid(relid), DT_TRIGGER_CREATION, false);
	}
	if (creation->original != NULL || !fill)
		dt_indexes_provide(relid, plan);
	if (creation->original != NULL && command->expectations != NIL)
		dt_expect_audit(dt_definition_load(relid));
	dt_freeze_alter(command, relid);
	if (has_old_rows)
		dt_columns_store_not_null(relid, command->columns, true);
	if (has_old_rows && !same_clustering(former, definition))
		dt_options_recluster(definition);

	/* Only now, since a change keeps readers out. */
	dt_attach_store(relid, policies, former_policies == NIL);
	dt_scheduler_note_change(relid);
}

/* The steps of creation.h */

static DtPlan *
compile_as_owner(const DtDefinition *definition, Query *query)
{
	DtSavedUser user;
	DtPlan *plan;

	dt_settings_enter(definition, &user);
	plan = dt_compile_table(definition, query, definition->refresh_mode);
	dt_settings_leave(&user);
	return plan;
}

/* The statement refreshes these too, and they may never have been. */
static void
prepare_upstream(List *inputs)
{
	inputs = list_copy(inputs);
	for (int i = 0; i < list_length(inputs); i++)
	{
		Oid relid = list_nth_oid(inputs, i);
		DtState *state = dt_state_load(relid);

		if (state == NULL || state->initialized ||
			!dt_privilege_held(relid, GetUserId(), DT_PRIVILEGE_OWNERSHIP))
			continue;
		dt_refresh_prepare_capture(relid);
		inputs = list_concat_unique_oid(inputs, dt_state_inputs(relid));
	}
}

/* A query that its mode refuses needs no capture; the last transaction says why. */
static List *
reserve_capture(void *arg)
{
	Creation *creation = arg;
	DtSavedUser user;
	List *reserved = NIL;

	dt_settings_enter(creation->definition, &user);
	if (creation->plan->obstacle == NULL || creation->definition->refresh_mode == DT_MODE_AUTO)
		reserved = dt_capture_reserve(creation->plan->sources);
	dt_settings_leave(&user);
	prepare_upstream(creation->plan->inputs);
	return reserved;
}

static List *
list_sources(void *creation)
{
	return dt_source_locks_with_upstream(
		dt_binding_relations(((Creation *) creation)->command->query));
}

static void
resume_creation(void *arg)
{
	Creation *creation = arg;
	Oid replaced = creation->definition->relid;

	if (!dt_creation_find_target(creation->command,
								 &creation->namespace,
								 &creation->definition->relid))
		return;
	dt_capture_spare_writers(true);
	PG_TRY();
	{
		define_and_fill(creation);
	}
	PG_FINALLY();
	{
		dt_capture_spare_writers(false);
	}
	PG_END_TRY();

	/* What only the former query needed can go now that the commit is near. */
	if (OidIsValid(replaced))
		dt_refresh_prepare_capture(replaced);
	dt_sync_follow_definition(creation->definition->relid);
}

/* The command */

void
dt_run_create(DtCommand *command)
{
	Creation creation = {command};
	Oid relid;

	if (!dt_creation_find_target(command, &creation.namespace, &relid))
		return;
	if (command->original != NULL)
		creation.original = dt_clone_describe(command, relid);
	creation.definition = make_definition(command, creation.original);
	creation.definition->relid = relid;
	creation.columns = dt_columns_derive(command);

	if (command->or_alter && OidIsValid(relid) && alter_options(&creation))
		return;

	record_private_settings(&creation);
	if (creation.original == NULL && !creation.definition->initialize_on_schedule &&
		!IsInTransactionBlock(command->top_level))
	{
		creation.plan = compile_as_owner(creation.definition, command->query);
		dt_creation_after_capture(&(DtCreationSteps){reserve_capture,
													 list_sources,
													 resume_creation},
								  &creation);
	}
	else
	{
		define_and_fill(&creation);
		dt_sync_follow_definition(creation.definition->relid);
	}
}
