/*
 * create.c
 *		CREATE [OR REPLACE | OR ALTER] DYNAMIC TABLE
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/locking.h"
#include "binding/binding.h"
#include "catalog/guard.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "ddl/commands/capture_first.h"
#include "ddl/commands/clone.h"
#include "ddl/commands/columns.h"
#include "ddl/commands/expect.h"
#include "ddl/commands/freeze.h"
#include "ddl/commands/options.h"
#include "ddl/commands/policies.h"
#include "ddl/commands/same_query.h"
#include "ddl/commands/statements.h"
#include "ddl/commands/support.h"
#include "ddl/commands/views.h"
#include "refresh/clustering.h"
#include "refresh/refresh.h"
#include "refresh/reshape.h"
#include "scheduler/cron.h"
#include "scheduler/scheduler.h"

typedef struct Creation
{
	const DtCommand *command;
	DtDefinition *definition; /* its relid is InvalidOid until there is a table */
	DtDefinition *original;	  /* of which this is a clone, or NULL */
	List *columns;			  /* ColumnDefs */
	Oid namespace;
} Creation;

static DtDefinition *
make_definition(const DtCommand *command, const DtDefinition *original)
{
	DtDefinition *definition = palloc0(sizeof(DtDefinition));
	ListCell *cell;

	if (original != NULL)
	{
		*definition = *original;
		definition->typed_columns = NIL;
		definition->suspended = true;
		definition->suspension_reason = DT_SUSPENDED_AS_CLONE;
	}
	else
	{
		definition->target_lag = pstrdup(DT_DEFAULT_LAG);
		definition->settings = dt_settings_record();
	}
	dt_options_apply(command, definition);
	if (definition->schedule != NULL)
		dt_cron_check_available();

	dt_binding_check(command->query);
	definition->query = dt_binding_deparse(command->query);
	definition->text = command->query_text;
	definition->created_on = GetCurrentTimestamp();
	foreach(cell, command->columns)
	{
		if (((DtColumn *) lfirst(cell))->type != NULL)
			definition->typed_columns = lappend_int(definition->typed_columns,
													foreach_current_index(cell) + 1);
	}
	return definition;
}

static Oid
create_table(const Creation *creation)
{
	const DtCommand *command = creation->command;
	RangeVar *name = linitial(command->names);
	Oid namespace = creation->namespace;
	CreateStmt *stmt = makeNode(CreateStmt);

	stmt->relation = makeRangeVar(get_namespace_name(namespace), name->relname, -1);
	stmt->tableElts = creation->columns;
	stmt->options = command->storage_options;
	stmt->tablespacename = command->tablespace;
	dt_statement_run((Node *) stmt);
	return get_relname_relid(name->relname, namespace);
}

static void
replace_storage(const DtCommand *command, Oid relid)
{
	List *commands = NIL;

	if (command->storage_options != NIL)
	{
		AlterTableCmd *options = makeNode(AlterTableCmd);

		options->subtype = AT_SetRelOptions;
		options->def = (Node *) command->storage_options;
		commands = lappend(commands, options);
	}
	if (command->tablespace != NULL)
	{
		AlterTableCmd *tablespace = makeNode(AlterTableCmd);

		tablespace->subtype = AT_SetTableSpace;
		tablespace->name = command->tablespace;
		commands = lappend(commands, tablespace);
	}
	dt_statement_alter_table(relid, commands);
}

static bool
same_text(const char *a, const char *b)
{
	return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

static void
lock_to_replace(Oid relid)
{
	dt_state_lock(relid, true);
	dt_definition_lock(relid);
	dt_privilege_check(relid, DT_PRIVILEGE_OWNERSHIP);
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
	same = former != NULL && dt_binding_is_valid(relid) &&
		   equal(former->typed_columns, creation->definition->typed_columns) &&
		   dt_columns_match(relid, creation->columns) &&
		   dt_same_query(dt_binding_deparse(dt_binding_resolve(former)),
						 creation->definition->query);
	UnlockRelationOid(relid, AccessShareLock);
	return same;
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

	if (!has_same_query(creation) || (former = dt_definition_load(relid)) == NULL ||
		(dt_options_find(command, "backfill_from") != NULL && former->frozen.text == NULL))
		return false;
	if (former->refresh_mode != altered.refresh_mode ||
		!same_text(former->cluster_by, altered.cluster_by) || dt_freeze_differs(command, former) ||
		dt_expect_differs(command, former))
		lock_to_replace(relid);
	dt_definition_lock(relid);
	if (!has_same_query(creation))
	{
		dt_locking_release(DT_LOCK_DEFINITION, list_make1_oid(relid), NIL);
		return false;
	}

	/* The session that deploys it this time may have other settings. */
	former = dt_definition_load(relid);
	carry_over(&altered, former);
	altered.query = former->query;
	altered.settings = former->settings;
	altered.former_names = former->former_names;
	altered.source_owners = former->source_owners;
	altered.frozen = former->frozen;
	altered.frozen_as_of = former->frozen_as_of;
	altered.frozen_erased = former->frozen_erased;
	altered.expectations = former->expectations;
	if (dt_definition_store(&altered))
		dt_scheduler_note_change(relid);
	dt_options_store_comment(command, relid);
	dt_columns_store_comments(relid, command->columns);
	dt_columns_store_not_null(relid, command->columns, false);
	dt_columns_store_not_null(relid, command->columns, true);
	if (former->refresh_mode != altered.refresh_mode)
		dt_refresh_define(relid);
	if (!same_text(former->cluster_by, altered.cluster_by))
		dt_ddl_recluster(&altered);
	dt_freeze_mention(command, former);
	dt_freeze_alter(command, relid);
	dt_expect_alter(command, relid);
	return true;
}

/*
 * Fits the table to a new definition.  If the columns stay the same and it is to
 * be filled now, the rows stay until then, and only those that differ are touched.
 * Returns whether the rows were kept.
 */
static bool
replace_table(const Creation *creation, bool fill)
{
	Oid relid = creation->definition->relid;
	bool same_columns = dt_columns_match(relid, creation->columns);
	bool keep_rows = same_columns && fill;
	List *views = same_columns ? NIL : dt_views_release(relid);

	(void) dt_guard_repair(relid);
	if (!keep_rows)
	{
		dt_reshape_empty(relid);
		dt_clustering_drop(relid);
	}
	if (!same_columns)
	{
		List *policies = dt_policies_release(relid);

		dt_columns_replace(relid, creation->columns);
		dt_policies_restore(relid, policies);
	}
	dt_views_restore(relid, views);
	dt_columns_store_not_null(relid, creation->command->columns, false);
	replace_storage(creation->command, relid);
	dt_state_invalidate(relid, "the definition was replaced");
	return keep_rows;
}

/* Finds the schema, and the table to replace if any.  Returns false if there is nothing to do. */
static bool
find_target(const DtCommand *command, Oid *namespace, Oid *relid)
{
	RangeVar *name = copyObject(linitial_node(RangeVar, command->names));

	*namespace = RangeVarGetAndCheckCreationNamespace(name, NoLock, relid);
	if (name->relpersistence != RELPERSISTENCE_PERMANENT)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a dynamic table cannot be temporary or unlogged"));
	if (!OidIsValid(*relid))
		return true;

	if (command->or_replace || command->or_alter)
		dt_privilege_check(*relid, DT_PRIVILEGE_OWNERSHIP);
	else if (!command->if_not_exists)
		ereport(ERROR,
				errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("relation \"%s\" already exists", name->relname));
	checkMembershipInCurrentExtension(&(ObjectAddress){RelationRelationId, *relid, 0});
	if (command->if_not_exists)
		ereport(NOTICE,
				errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("relation \"%s\" already exists, skipping", name->relname));
	return !command->if_not_exists;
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
	DtHeritage heritage;
	Oid relid = definition->relid;

	if (OidIsValid(relid))
	{
		lock_to_replace(relid);
		if (!dt_columns_match(relid, creation->columns))
			dt_reshape_lock_consumers(relid);
		former = dt_definition_load(relid);
		if (command->or_alter)
		{
			carry_over(definition, former);
			fill |= dt_state_load(relid)->initialized;
		}
		if (creation->original == NULL)
			definition->expectations = former->expectations;
	}
	heritage = dt_freeze_inherit(command, former, definition, creation->columns);

	/* Unless the rest is filled now, a wider region would freeze a gap. */
	fill |= heritage.instant != 0 && !heritage.backfilled;
	if (former != NULL)
		has_old_rows = replace_table(creation, fill && heritage.rows == NULL);
	else
		definition->relid = relid = create_table(creation);

	dt_definition_store(definition);
	dt_binding_store(relid, command->query);
	dt_options_store_comment(command, relid);
	dt_columns_store_comments(relid, command->columns);

	/* The rows of the former query need not satisfy the new constraints. */
	if (!has_old_rows)
		dt_columns_store_not_null(relid, command->columns, true);
	CommandCounterIncrement();
	dt_refresh_define(relid);
	dt_freeze_bequeath(command, relid, &heritage);
	dt_expect_define(command, relid);
	if (creation->original != NULL)
		dt_clone_contents(command, creation->original->relid, definition);
	else if (fill)
		(void) dt_refresh_run(list_make1_oid(relid), DT_TRIGGER_CREATION, false);
	dt_freeze_alter(command, relid);
	if (has_old_rows)
		dt_columns_store_not_null(relid, command->columns, true);
	if (has_old_rows && !same_text(former->cluster_by, definition->cluster_by))
		dt_ddl_recluster(definition);
	dt_scheduler_note_change(relid);
}

/* Nothing kept the name from being taken or given up while capture was committed. */
static void
resume_creation(void *arg)
{
	Creation *creation = arg;

	if (find_target(creation->command, &creation->namespace, &creation->definition->relid))
		define_and_fill(creation);
}

void
dt_command_create(DtCommand *command)
{
	Creation creation = {command};
	Oid relid;

	if (!find_target(command, &creation.namespace, &relid))
		return;
	if (command->original != NULL)
		creation.original = dt_clone_describe(command, relid);
	creation.definition = make_definition(command, creation.original);
	creation.definition->relid = relid;
	creation.columns = dt_columns_derive(command);

	if (command->or_alter && OidIsValid(relid) && alter_options(&creation))
		return;
	if (creation.original == NULL && !creation.definition->initialize_on_schedule &&
		!IsInTransactionBlock(command->top_level))
		dt_capture_first(creation.definition, command->query, resume_creation, &creation);
	else
		define_and_fill(&creation);
}
