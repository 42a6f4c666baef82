/*
 * events.c
 *		Keep dynamic tables consistent through PostgreSQL's own DDL.
 *
 * These event triggers run for every DDL statement of every user, so they look
 * at the kind of statement first, and check no privilege that it did not need.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "commands/event_trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "tcop/deparse_utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/capture.h"
#include "catalog/access.h"
#include "catalog/binding.h"
#include "catalog/replication.h"
#include "catalog/state.h"
#include "catalog/triggers.h"
#include "catalog/version.h"
#include "compat.h"
#include "ddl/support.h"
#include "refresh/refresh.h"
#include "scheduler/scheduler.h"

static bool
have_dynamic_tables(void)
{
	DtCatalogScan *scan;
	bool found;

	if (!dt_catalog_exists())
		return false;
	scan = dt_catalog_scan("states", InvalidOid);
	found = dt_catalog_next(scan);
	dt_catalog_end(scan);
	return found;
}

static bool
is_dynamic(Oid relid)
{
	return OidIsValid(relid) && dt_trigger_find(relid, DT_GUARD) != NULL;
}

/* At the end of a command its own locks hold the name; at the start nothing does. */
static Oid
find_relation(const RangeVar *name)
{
	return RangeVarGetRelid(name, NoLock, true);
}

/* Runs a query on one of the event trigger functions.  The caller is connected to SPI. */
static SPITupleTable *
fetch_event(const char *query)
{
	int result = SPI_execute(query, false, 0);

	if (result != SPI_OK_SELECT)
		elog(ERROR, "SPI_execute failed: %s", SPI_result_code_string(result));
	return SPI_tuptable;
}

static Datum
event_value(SPITupleTable *rows, uint64 row, int column)
{
	bool isnull;

	return SPI_getbinval(rows->vals[row], rows->tupdesc, column, &isnull);
}

/* Changes that a dynamic table does not allow */

static void
refuse_inheritance(Oid relid)
{
	if (is_dynamic(relid))
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("dynamic table \"%s\" cannot take part in inheritance or partitioning",
					   get_rel_name(relid)));
}

static void
refuse_parents(List *parents)
{
	ListCell *cell;

	foreach(cell, parents)
		refuse_inheritance(find_relation(lfirst(cell)));
}

static void
check_alteration(Oid relid, AlterTableCmd *command)
{
	switch (command->subtype)
	{
		case AT_AddColumn:
		case AT_DropColumn:
		case AT_AlterColumnType:
		case AT_AddOf:
			if (is_dynamic(relid))
				ereport(ERROR,
						errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot change the columns of dynamic table \"%s\"",
							   get_rel_name(relid)),
						errhint("Use CREATE OR REPLACE DYNAMIC TABLE to change its query."));
			break;
		case AT_SetUnLogged:
			if (is_dynamic(relid))
				ereport(ERROR,
						errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot make dynamic table \"%s\" unlogged", get_rel_name(relid)));
			break;
		case AT_AddInherit:
			refuse_inheritance(relid);
			refuse_inheritance(find_relation(castNode(RangeVar, command->def)));
			break;
		case AT_AttachPartition:
			refuse_inheritance(find_relation(castNode(PartitionCmd, command->def)->name));
			break;
		default:
			break;
	}
}

/* Renames */

static List *
add_dependents(List *relids, Oid catalog, Oid object)
{
	return list_concat_unique_oid(relids, dt_binding_dependents(catalog, object, 0));
}

static List *
all_dynamic_tables(void)
{
	List *states = dt_state_load_all();
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, states)
		relids = lappend_oid(relids, ((DtState *) lfirst(cell))->relid);
	return relids;
}

/* The dynamic tables whose text may name an object, or a part of it. */
static List *
tables_naming(Oid catalog, Oid object)
{
	List *relids = NIL;
	List *family;
	Oid row_type;
	ListCell *cell;

	/* A query can name these without depending on them directly. */
	if (catalog == NamespaceRelationId || catalog == ExtensionRelationId ||
		catalog == TypeRelationId ||
		(catalog == RelationRelationId && get_rel_relkind(object) == RELKIND_COMPOSITE_TYPE))
		return all_dynamic_tables();
	if (catalog != RelationRelationId)
		return add_dependents(NIL, catalog, object);

	/* A column is renamed in the children too. */
	family = find_all_inheritors(object, NoLock, NULL);
	foreach(cell, family)
		relids = add_dependents(relids, RelationRelationId, lfirst_oid(cell));
	row_type = get_rel_type_id(object);
	if (OidIsValid(row_type))
	{
		relids = add_dependents(relids, TypeRelationId, row_type);
		relids = add_dependents(relids, TypeRelationId, get_array_type(row_type));
	}
	return relids;
}

static void
follow_tables(List *relids)
{
	ListCell *cell;

	list_sort(relids, list_oid_cmp);
	foreach(cell, relids)
		dt_binding_follow(lfirst_oid(cell));
}

/* ALTER TABLE */

static List *
altered_relations(Oid relid, const AlterTableStmt *stmt)
{
	return stmt->relation->inh ? find_all_inheritors(relid, NoLock, NULL) : list_make1_oid(relid);
}

/* PostgreSQL refuses to retype a column that a trigger, and so an anchor, depends on. */
static void
release_column(Oid relid, const char *column)
{
	AttrNumber attnum = get_attnum(relid, column);

	if (attnum > 0)
		dt_ddl_release_column(relid,
							  attnum,
							  psprintf("the type of column \"%s\" of table \"%s\" was altered",
									   column,
									   get_rel_name(relid)));
}

static void
before_alter_table(AlterTableStmt *stmt)
{
	Oid relid = find_relation(stmt->relation);
	ListCell *cell;

	/* The command is about to fail, and meanwhile a stranger must not get any lock. */
	if (!OidIsValid(relid) || !dt_owns_relation(relid, GetUserId()))
		return;

	foreach(cell, stmt->cmds)
		check_alteration(relid, lfirst(cell));
	foreach(cell, stmt->cmds)
	{
		AlterTableCmd *command = lfirst(cell);
		List *family;
		ListCell *member;

		if (command->subtype != AT_AlterColumnType)
			continue;
		family = altered_relations(relid, stmt);
		foreach(member, family)
			release_column(lfirst_oid(member), command->name);
	}
}

static void
check_guard_enabled(Oid relid)
{
	HeapTuple guard = dt_trigger_find(relid, DT_GUARD);

	if (guard != NULL && dt_trigger_form(guard)->tgenabled != TRIGGER_FIRES_ALWAYS)
		dt_state_invalidate(relid, "its guard trigger was disabled");
}

/* The command holds a lock that keeps refreshes out wherever this changes a state. */
static void
after_alter_table(AlterTableStmt *stmt)
{
	Oid relid = find_relation(stmt->relation);
	List *retyped = NIL;
	ListCell *cell;

	if (!OidIsValid(relid))
		return;
	foreach(cell, stmt->cmds)
	{
		AlterTableCmd *command = lfirst(cell);

		/* The check at the start only spares the work: it had no lock. */
		check_alteration(relid, command);

		switch (command->subtype)
		{
			case AT_AlterColumnType:
				retyped = altered_relations(relid, stmt);
				break;
			case AT_AddColumn:
				/* The text may now need an alias to stay unambiguous. */
				follow_tables(tables_naming(RelationRelationId, relid));
				break;
			case AT_ChangeOwner:
				dt_state_invalidate(relid, "its owner changed");
				follow_tables(tables_naming(RelationRelationId, relid));
				break;
			case AT_SetLogged:
				if (get_rel_relkind(relid) == RELKIND_RELATION)
					dt_capture_note_logged(relid);
				break;
			case AT_EnableTrig:
			case AT_EnableReplicaTrig:
			case AT_EnableTrigAll:
			case AT_EnableTrigUser:
			case AT_DisableTrig:
			case AT_DisableTrigAll:
			case AT_DisableTrigUser:
				check_guard_enabled(relid);
				break;
			default:
				break;
		}
	}
	foreach(cell, retyped)
		dt_ddl_bind_dependents(lfirst_oid(cell));
}

/* CREATE TRIGGER */

static void
check_adoption(Relation rel, const CreateTrigStmt *stmt)
{
	Oid relid = RelationGetRelid(rel);
	const char *problem = NULL;

	/* The TRIGGER privilege must not be enough to have a query run as the owner. */
	if (!dt_owns_relation(relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, RelationGetRelationName(rel));

	if (rel->rd_rel->relkind != RELKIND_RELATION || !RelationIsPermanent(rel) ||
		OidIsValid(rel->rd_rel->reloftype) || has_superclass(relid) ||
		find_inheritance_children(relid, NoLock) != NIL)
		problem = "It is not a plain, permanent table.";
	else if (list_length(dt_trigger_find_all(relid, DT_GUARD)) > 1)
		problem = "It already has a guard trigger.";
	else if (stmt->timing != TRIGGER_TYPE_BEFORE || stmt->events != DT_GUARD_EVENTS || stmt->row ||
			 stmt->columns != NIL || stmt->whenClause != NULL)
		problem = "The guard trigger must fire before every INSERT, UPDATE, DELETE and TRUNCATE.";

	if (problem != NULL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("cannot make \"%s\" a dynamic table", RelationGetRelationName(rel)),
				errdetail_internal("%s", problem));
}

/* A guard trigger made by CREATE TRIGGER comes from a dump, after the table's rows. */
static void
adopt_table(Oid relid, const CreateTrigStmt *stmt)
{
	Relation rel = table_open(relid, NoLock);
	DtState *state = dt_state_load(relid);

	check_adoption(rel, stmt);

	/* The scheduler reads every definition, and must not meet a bad one. */
	(void) dt_definition_lag(dt_definition_load(relid));

	if (state == NULL)
	{
		state = palloc0(sizeof(DtState));
		state->relid = relid;
		state->initialized = RelationGetNumberOfBlocks(rel) > 0;
	}
	table_close(rel, NoLock);
	state->rebuild_reason = "the table was restored";
	dt_state_store(state);

	/* What the query needs may be restored later; then the first refresh binds it. */
	dt_binding_forget(relid);
	(void) dt_ddl_bind(relid);
	dt_scheduler_notify();
}

static void
after_create_trigger(const CreateTrigStmt *stmt, Oid trigger)
{
	Oid relid = dt_trigger_table(trigger, DT_GUARD);

	if (OidIsValid(relid))
		adopt_table(relid, stmt);
	else if (stmt->replace)
	{
		relid = find_relation(stmt->relation);
		if (dt_state_load(relid) != NULL && !is_dynamic(relid))
			ereport(ERROR,
					errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("cannot replace the guard trigger of dynamic table \"%s\"",
						   get_rel_name(relid)));
	}
}

/* The events */

static void
after_subcommand(const CollectedCommand *command)
{
	const ObjectAddress *object = &command->d.simple.address;

	if (command->type != SCT_Simple || !OidIsValid(object->objectId))
		return;
	switch (nodeTag(command->parsetree))
	{
		case T_CreateTrigStmt:
			after_create_trigger((CreateTrigStmt *) command->parsetree, object->objectId);
			break;
		case T_CreateStmt:
		case T_CreateForeignTableStmt:
			refuse_parents(((CreateStmt *) command->parsetree)->inhRelations);
			break;
		case T_RenameStmt:
		case T_AlterObjectSchemaStmt:
		case T_AlterEnumStmt:
		case T_AlterOwnerStmt:
			follow_tables(tables_naming(object->classId, object->objectId));
			break;
		default:
			break;
	}
}

/* Is it worth asking what the statement did? */
static bool
concerns_us(Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_CreateTrigStmt:
			return dt_catalog_exists();
		case T_CreateSchemaStmt:
			return ((CreateSchemaStmt *) statement)->schemaElts != NIL && dt_catalog_exists();
		case T_CreateStmt:
		case T_CreateForeignTableStmt:
			return ((CreateStmt *) statement)->inhRelations != NIL && have_dynamic_tables();
		case T_AlterEnumStmt:
			return ((AlterEnumStmt *) statement)->oldVal != NULL && have_dynamic_tables();
		case T_AlterOwnerStmt:
			return ((AlterOwnerStmt *) statement)->objectType != OBJECT_SCHEMA &&
				   have_dynamic_tables();
		case T_RenameStmt:
		case T_AlterObjectSchemaStmt:
			return have_dynamic_tables();
		default:
			return false;
	}
}

static void
after_command(void)
{
	SPITupleTable *rows;

	SPI_connect();
	rows = fetch_event("SELECT command FROM pg_catalog.pg_event_trigger_ddl_commands()");
	for (uint64 i = 0; i < rows->numvals; i++)
		after_subcommand((CollectedCommand *) DatumGetPointer(event_value(rows, i, 1)));
	SPI_finish();
}

static void
forget_if_unguarded(Oid relid)
{
	if (dt_state_load(relid) != NULL && !is_dynamic(relid))
	{
		dt_refresh_forget(relid);
		dt_scheduler_notify();
	}
}

static void
after_drop(void)
{
	SPITupleTable *rows;

	SPI_connect();
	rows = fetch_event("SELECT classid, objid, objsubid, address_names[1], address_names[2] "
					   "FROM pg_catalog.pg_event_trigger_dropped_objects() WHERE NOT is_temporary");
	for (uint64 i = 0; i < rows->numvals; i++)
	{
		Oid catalog = DatumGetObjectId(event_value(rows, i, 1));
		Oid object = DatumGetObjectId(event_value(rows, i, 2));

		if (catalog == RelationRelationId && DatumGetInt32(event_value(rows, i, 3)) == 0)
		{
			forget_if_unguarded(object);
			dt_capture_forget_source(object);
		}
		else if (catalog == RelationRelationId)
		{
			/* A list of column aliases in the text goes by position. */
			follow_tables(dt_binding_dependents(catalog, object, 0));
		}
		else if (catalog == TriggerRelationId)
		{
			/* Only these names are left to tell whose trigger it was. */
			char *schema = TextDatumGetCString(event_value(rows, i, 4));
			char *table = TextDatumGetCString(event_value(rows, i, 5));

			forget_if_unguarded(get_relname_relid(table, get_namespace_oid(schema, true)));
		}
	}
	SPI_finish();
}

/*
 * While the extension and the library differ, other DDL goes through unseen, and
 * the scheduler catches up afterwards.  It would not find a restored table.
 */
static void
mind_version(Node *statement)
{
	if (IsA(statement, AlterExtensionStmt))
		dt_scheduler_notify();
	else if (IsA(statement, CreateTrigStmt) &&
			 strcmp(NameListToString(((CreateTrigStmt *) statement)->funcname),
					DT_SCHEMA ".guard") == 0 &&
			 !IsBinaryUpgrade)
		dt_version_check(ERROR);
}

PG_FUNCTION_INFO_V1(dt_sql_on_ddl);

Datum
dt_sql_on_ddl(PG_FUNCTION_ARGS)
{
	EventTriggerData *event;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR,
				errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function \"%s\" was not called by event trigger manager", "on_ddl"));
	event = (EventTriggerData *) fcinfo->context;
	mind_version(event->parsetree);

	if (strcmp(event->event, "sql_drop") == 0)
	{
		if (have_dynamic_tables())
			after_drop();
	}
	else if (strcmp(event->event, "ddl_command_start") == 0)
	{
		if (IsA(event->parsetree, AlterTableStmt) && have_dynamic_tables())
			before_alter_table((AlterTableStmt *) event->parsetree);
	}
	else if (IsA(event->parsetree, AlterTableStmt))
	{
		if (have_dynamic_tables())
			after_alter_table((AlterTableStmt *) event->parsetree);
	}
	else if (IsA(event->parsetree, CreateSubscriptionStmt) ||
			 IsA(event->parsetree, AlterSubscriptionStmt))
	{
		if (have_dynamic_tables())
			dt_replication_unsubscribe();
	}
	else if (concerns_us(event->parsetree))
		after_command();
	PG_RETURN_VOID();
}
