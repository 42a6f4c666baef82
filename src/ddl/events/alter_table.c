/*
 * alter_table.c
 *		ALTER TABLE on a dynamic table or on a source.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "base/catalog.h"
#include "base/hidden.h"
#include "binding/binding.h"
#include "binding/dependents.h"
#include "capture/bypass.h"
#include "capture/capture.h"
#include "catalog/guard.h"
#include "catalog/state.h"
#include "catalog/triggers.h"
#include "compat.h"
#include "ddl/commands/rebind.h"
#include "ddl/events/events.h"
#include "ddl/events/renames.h"
#include "refresh/reshape.h"
#include "refresh/stages/once_saved.h"
#include "refresh/stages/storage.h"

/* At the end of a command its own locks hold the name; at the start nothing does. */
static Oid
find_relation(const RangeVar *name)
{
	return RangeVarGetRelid(name, NoLock, true);
}

/* Changes that a dynamic table does not allow */

static void
refuse_inheritance(Oid relid)
{
	if (dt_events_is_dynamic(relid))
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("dynamic table \"%s\" cannot take part in inheritance or partitioning",
					   get_rel_name(relid)));
}

void
dt_events_refuse_parents(List *parents)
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
			if (dt_events_is_dynamic(relid))
				ereport(ERROR,
						errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot change the columns of dynamic table \"%s\"",
							   get_rel_name(relid)),
						errhint("Use CREATE OR ALTER DYNAMIC TABLE to change its query."));
			break;
		case AT_SetUnLogged:
			if (dt_events_is_dynamic(relid))
				ereport(
					ERROR,
					errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("cannot make dynamic table \"%s\" unlogged", get_rel_name(relid)),
					errdetail(
						"A crash would empty it, but not its record of the changes that it has applied."));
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

/* Changes that are followed */

RangeVar *
dt_events_indexed_table(const Node *statement)
{
	if (IsA(statement, IndexStmt))
		return ((const IndexStmt *) statement)->relation;
	if (!IsA(statement, AlterTableStmt))
		return NULL;
	foreach_node(AlterTableCmd, command, ((const AlterTableStmt *) statement)->cmds)
	{
		if (command->subtype == AT_AddConstraint &&
			castNode(Constraint, command->def)->contype == CONSTR_EXCLUSION)
			return ((const AlterTableStmt *) statement)->relation;
	}
	return NULL;
}

List *
dt_events_altered_relations(Oid relid, const AlterTableStmt *stmt)
{
	return stmt->relation->inh || stmt->objtype == OBJECT_TYPE ? dt_dependents_inheritors(relid) :
																 list_make1_oid(relid);
}

/*
 * The ALTER COLUMN ... TYPE commands of the last statement that leave their columns' values
 * alone, in TopMemoryContext.  By the statement's end the former types are gone.
 */
static List *widenings = NIL;

/* InvalidOid if there is none, which is for the statement to report. */
static Oid
find_type(const TypeName *name, int32 *typmod)
{
	Type tuple = LookupTypeName(NULL, name, typmod, true);
	Oid type = tuple != NULL ? typeTypeId(tuple) : InvalidOid;

	if (tuple != NULL)
		ReleaseSysCache(tuple);
	return type;
}

static bool
is_column(Node *value, const char *column)
{
	return IsA(value, ColumnRef) &&
		   equal(((ColumnRef *) value)->fields, list_make1(makeString(pstrdup(column))));
}

/* Many tools write USING column::type, which says no more than the new type does. */
static bool
is_widening(Oid relid, const AlterTableCmd *command)
{
	ColumnDef *column = castNode(ColumnDef, command->def);
	Node *value = column->raw_default;
	int32 typmod = -1;
	Oid type = find_type(column->typeName, &typmod);

	if (!dt_reshape_is_widening(relid, command->name, type, typmod))
		return false;
	if (value != NULL && IsA(value, TypeCast))
	{
		type = find_type(((TypeCast *) value)->typeName, &typmod);
		return is_column(((TypeCast *) value)->arg, command->name) &&
			   dt_reshape_is_widening(relid, command->name, type, typmod);
	}
	return value == NULL || is_column(value, command->name);
}

static void
note_if_widening(Oid relid, AlterTableCmd *command)
{
	MemoryContext caller;

	if (!is_widening(relid, command))
		return;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	widenings = lappend(widenings, command);
	MemoryContextSwitchTo(caller);
}

/*
 * They were judged without a lock, so another session may have changed a column since, or given
 * the name to another table.  The statement would take this lock next.
 */
static void
confirm_widenings(const AlterTableStmt *stmt, Oid relid)
{
	ListCell *cell;

	if (widenings == NIL)
		return;
	LockRelationOid(relid, AccessExclusiveLock);
	foreach(cell, widenings)
	{
		if (find_relation(stmt->relation) != relid || !is_widening(relid, lfirst(cell)))
			widenings = foreach_delete_current(widenings, cell);
	}
}

static bool
changes_values(const AlterTableCmd *command)
{
	return dt_sets_expression(command) ||
		   (command->subtype == AT_AlterColumnType && !list_member_ptr(widenings, command));
}

/* PostgreSQL refuses to retype a column that a trigger, and so an anchor, depends on. */
static void
release_column(Oid relid, const AlterTableCmd *command)
{
	AttrNumber attnum = get_attnum(relid, command->name);
	char *reason = psprintf("the type of column \"%s\" of table \"%s\" was altered",
							command->name,
							get_rel_name(relid));

	if (attnum > 0)
		dt_reshape_release_column(relid, attnum, changes_values(command) ? reason : NULL);
}

/* PostgreSQL may refuse these while a trigger depends on the row type, as for a constant. */
static bool
may_alter_rows(const AlterTableStmt *stmt, const AlterTableCmd *command)
{
	return command->subtype == AT_AlterColumnType || command->subtype == AT_SetLogged ||
		   command->subtype == AT_SetUnLogged || command->subtype == AT_SetAccessMethod ||
		   dt_sets_expression(command) ||
		   (command->subtype == AT_AddColumn && stmt->objtype != OBJECT_TYPE);
}

List *
dt_events_reshaped_relations(Oid relid, const AlterTableStmt *stmt)
{
	ListCell *cell;

	foreach(cell, stmt->cmds)
	{
		if (may_alter_rows(stmt, lfirst(cell)) && OidIsValid(get_rel_type_id(relid)))
			return dt_events_altered_relations(relid, stmt);
	}
	return NIL;
}

/* The stages that hold the relation's rows will be unreadable, and are dropped at the end. */
static void
rescue_values(Oid relid)
{
	List *holders = dt_hidden_holders(get_rel_type_id(relid));

	foreach_oid(holder, holders)
		dt_once_saved_rescue(holder);
}

void
dt_events_before_alter_table(AlterTableStmt *stmt)
{
	Oid relid = find_relation(stmt->relation);
	List *retyped = NIL;
	List *reshaped;
	ListCell *cell;

	list_free(widenings);
	widenings = NIL;

	/* The command is about to fail, and meanwhile a stranger must not get any lock. */
	if (!OidIsValid(relid) || !dt_owns_relation(relid, GetUserId()))
		return;

	foreach(cell, stmt->cmds)
		check_alteration(relid, lfirst(cell));
	foreach_ptr(AlterTableCmd, command, stmt->cmds)
	{
		PartitionCmd *partition = (PartitionCmd *) command->def;
		ListCell *member;

		if (command->subtype == AT_DetachPartition)
			dt_capture_note_detaching(relid, find_relation(partition->name), partition->concurrent);
		if (command->subtype != AT_AlterColumnType)
			continue;
		retyped = dt_events_altered_relations(relid, stmt);
		note_if_widening(relid, command);
		foreach(member, retyped)
			release_column(lfirst_oid(member), command);
	}
	reshaped = dt_events_reshaped_relations(relid, stmt);
	foreach(cell, reshaped)
		dt_reshape_release_row_type(lfirst_oid(cell));
	foreach(cell, retyped)
		rescue_values(lfirst_oid(cell));
	confirm_widenings(stmt, relid);
}

static void
note_rewritten(List *relids, const char *column)
{
	foreach_oid(relid, relids)
	{
		if (get_rel_relkind(relid) == RELKIND_RELATION)
			dt_capture_note_rewritten(relid, column);
	}
}

/* Fixture loaders end with ENABLE TRIGGER ALL, which would leave a guard that replicas pass. */
static void
check_guard_enabled(Oid relid)
{
	HeapTuple guard = dt_trigger_find(relid, DT_GUARD);

	if (guard == NULL || dt_trigger_form(guard)->tgenabled == TRIGGER_FIRES_ALWAYS)
		return;
	dt_state_invalidate(relid, "its guard trigger was disabled");
	if (dt_trigger_form(guard)->tgenabled == TRIGGER_FIRES_ON_ORIGIN)
		(void) dt_guard_repair(relid);
}

void
dt_events_keep_restore_trigger(const AlterTableStmt *stmt)
{
	Oid relid = get_relname_relid("private_data", get_namespace_oid(DT_SCHEMA, false));
	List *triggers = RangeVarGetRelid(stmt->relation, NoLock, true) == relid ?
						 dt_trigger_list(relid) :
						 NIL;
	ListCell *cell;

	foreach(cell, triggers)
	{
		dt_trigger_form(lfirst(cell))->tgenabled = TRIGGER_FIRES_ALWAYS;
		dt_trigger_update(lfirst(cell));
	}
}

/* The command holds a lock that keeps refreshes out wherever this changes a state. */
void
dt_events_after_alter_table(AlterTableStmt *stmt)
{
	Oid relid = find_relation(stmt->relation);
	List *retyped = NIL;
	List *reshaped;
	ListCell *cell;

	if (!OidIsValid(relid))
		return;
	foreach_ptr(AlterTableCmd, command, stmt->cmds)
	{
		/* The check at the start only spares the work: it had no lock. */
		check_alteration(relid, command);

		if (changes_values(command))
			note_rewritten(dt_events_altered_relations(relid, stmt), command->name);
		switch (command->subtype)
		{
			case AT_AlterColumnType:
				retyped = dt_events_altered_relations(relid, stmt);
				break;
			case AT_AddColumn:
				/* The text may now need an alias to stay unambiguous. */
				dt_renames_follow(RelationRelationId, relid);
				break;
			case AT_ChangeOwner:
				dt_state_invalidate(relid, "its owner changed");
				if (dt_events_is_dynamic(relid))
					dt_binding_follow(relid, false);
				dt_renames_follow(RelationRelationId, relid);
				break;
			case AT_AttachPartition:
				dt_capture_note_attached(
					RangeVarGetRelid(castNode(PartitionCmd, command->def)->name, NoLock, false));
				break;
			case AT_DetachPartition:
			case AT_DetachPartitionFinalize:
				dt_capture_note_detached(relid,
										 RangeVarGetRelid(castNode(PartitionCmd, command->def)
															  ->name,
														  NoLock,
														  false));
				break;
			case AT_AddInherit:
				dt_capture_note_attached(relid);
				break;
			case AT_DropInherit:
				dt_capture_note_detached(find_relation(castNode(RangeVar, command->def)), relid);
				break;
			case AT_SetAccessMethod:
				dt_bypass_release(relid);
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
				dt_capture_note_disabled(relid);
				break;
			default:
				break;
		}
	}
	foreach(cell, retyped)
		dt_stages_drop_unreadable(dt_hidden_holders(get_rel_type_id(lfirst_oid(cell))));
	reshaped = dt_events_reshaped_relations(relid, stmt);
	foreach(cell, reshaped)
		dt_rebind_dependents(lfirst_oid(cell));
}
