/*
 * create.c
 *		CREATE [OR REPLACE] DYNAMIC TABLE
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "catalog/binding.h"
#include "catalog/guard.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "ddl/columns.h"
#include "ddl/options.h"
#include "ddl/statements.h"
#include "ddl/support.h"
#include "refresh/refresh.h"
#include "refresh/reshape.h"
#include "scheduler/scheduler.h"

static DtDefinition *
make_definition(const DtCommand *command)
{
	DtDefinition *definition = palloc0(sizeof(DtDefinition));
	ListCell *cell;

	definition->target_lag = pstrdup(DT_DEFAULT_LAG);
	dt_options_apply(command, definition);

	dt_binding_check(command->query);
	definition->query = dt_binding_deparse(command->query);
	definition->text = command->query_text;
	definition->settings = dt_settings_record();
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
create_table(const DtCommand *command, RangeVar *name, Oid namespace, List *columns)
{
	CreateStmt *stmt = makeNode(CreateStmt);

	stmt->relation = makeRangeVar(get_namespace_name(namespace), name->relname, -1);
	stmt->tableElts = columns;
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

/*
 * Fits the table to a new definition.  If the columns stay the same, so do the
 * rows until the refresh, which then touches only those that differ.  Returns
 * whether the rows were kept.
 */
static bool
replace_table(const DtCommand *command, DtDefinition *definition, List *columns)
{
	Oid relid = definition->relid;
	bool same_columns;
	bool keep_rows;

	/* Check before waiting, and again after. */
	dt_privilege_check(relid, DT_PRIVILEGE_OWNERSHIP);
	dt_state_lock(relid, true);
	dt_privilege_check(relid, DT_PRIVILEGE_OWNERSHIP);
	checkMembershipInCurrentExtension(&(ObjectAddress){RelationRelationId, relid, 0});

	(void) dt_guard_repair(relid);
	same_columns = dt_columns_match(relid, columns);
	keep_rows = same_columns && !definition->initialize_on_schedule;
	if (!keep_rows)
		dt_reshape_empty(relid);
	if (!same_columns)
		dt_columns_replace(relid, columns);
	dt_columns_store_not_null(relid, command->columns, false);
	replace_storage(command, relid);
	dt_state_invalidate(relid, "the definition was replaced");
	return keep_rows;
}

void
dt_command_create(DtCommand *command)
{
	RangeVar *name = copyObject(linitial_node(RangeVar, command->names));
	Oid relid;
	Oid namespace = RangeVarGetAndCheckCreationNamespace(name, NoLock, &relid);
	DtDefinition *definition;
	List *columns;
	bool has_old_rows = false;

	if (name->relpersistence != RELPERSISTENCE_PERMANENT)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a dynamic table cannot be temporary or unlogged"));
	if (OidIsValid(relid) && !command->or_replace)
	{
		if (!command->if_not_exists)
			ereport(ERROR,
					errcode(ERRCODE_DUPLICATE_TABLE),
					errmsg("relation \"%s\" already exists", name->relname));
		checkMembershipInCurrentExtension(&(ObjectAddress){RelationRelationId, relid, 0});
		ereport(NOTICE,
				errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("relation \"%s\" already exists, skipping", name->relname));
		return;
	}

	definition = make_definition(command);
	columns = dt_columns_derive(command);
	definition->relid = relid;
	if (OidIsValid(relid))
		has_old_rows = replace_table(command, definition, columns);
	else
		definition->relid = relid = create_table(command, name, namespace, columns);

	dt_definition_store(definition);
	dt_binding_store(relid, command->query);
	dt_options_store_comment(command, relid);
	dt_columns_store_comments(relid, command->columns);

	/* The rows of the former query need not satisfy the new constraints. */
	if (!has_old_rows)
		dt_columns_store_not_null(relid, command->columns, true);
	CommandCounterIncrement();
	dt_refresh_define(relid);
	if (!definition->initialize_on_schedule)
		(void) dt_refresh_run(list_make1_oid(relid), DT_TRIGGER_CREATION, false);
	if (has_old_rows)
		dt_columns_store_not_null(relid, command->columns, true);
	dt_scheduler_notify();
}
