/*
 * partitions.c
 *		PostgreSQL's own DDL on a partitioned dynamic table, and on its partitions.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/dump_session.h"
#include "base/locking.h"
#include "base/statement.h"
#include "catalog/guard.h"
#include "catalog/partitions.h"
#include "catalog/privileges.h"
#include "catalog/state.h"
#include "catalog/triggers.h"
#include "compat.h"
#include "ddl/events/events.h"
#include "refresh/filter/retention.h"
#include "refresh/partitions/inherit.h"

static Oid
find_relation(const RangeVar *name)
{
	return name != NULL ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;
}

/* Detaching and dropping */

/* The owner of a schema may drop what is in it. */
static bool
may_drop(Oid relid)
{
	Oid schema_owner = GetSysCacheOid1(NAMESPACEOID,
									   Anum_pg_namespace_nspowner,
									   ObjectIdGetDatum(get_rel_namespace(relid)));

	return dt_owns_relation(relid, GetUserId()) || has_privs_of_role(GetUserId(), schema_owner);
}

/* "mode" keeps refreshes of the table out, and is no more than the statement would take. */
static void
before_removal(const RangeVar *name, LOCKMODE mode, List *dropped)
{
	for (;;)
	{
		Oid partition = find_relation(name);
		Oid relid = dt_partitions_parent(partition);

		/* A stranger's statement is about to fail, and meanwhile must not get any lock. */
		if (!OidIsValid(relid) || list_member_oid(dropped, relid) || !may_drop(partition))
			return;
		dt_locking_acquire_all(dt_locking_add_relations(NIL, list_make1_oid(relid), mode));
		if (find_relation(name) == partition && dt_partitions_parent(partition) == relid)
		{
			dt_retention_release(relid, partition);
			return;
		}
	}
}

static void
before_drop(const DropStmt *stmt)
{
	List *names = NIL;
	List *dropped = NIL;

	foreach_node(List, name, stmt->objects)
	{
		names = lappend(names, makeRangeVarFromNameList(name));
		dropped = lappend_oid(dropped, find_relation(llast(names)));
	}
	foreach_node(RangeVar, name, names)
		before_removal(name, AccessExclusiveLock, dropped);
}

static void
refuse_attachment(Oid relid)
{
	if (dt_events_is_dynamic(relid))
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot attach a partition to dynamic table \"%s\"", get_rel_name(relid)),
				errhint("A refresh creates the partitions that its rows need."));
}

static void
before_alter_table(const AlterTableStmt *stmt)
{
	foreach_node(AlterTableCmd, command, stmt->cmds)
	{
		PartitionCmd *partition = (PartitionCmd *) command->def;

		if (command->subtype == AT_AttachPartition && stmt->objtype == OBJECT_TABLE)
			refuse_attachment(find_relation(stmt->relation));
		else if (command->subtype == AT_DetachPartition &&
				 OidIsValid(find_relation(stmt->relation)))
			before_removal(partition->name,
						   partition->concurrent ? ShareRowExclusiveLock : AccessExclusiveLock,
						   NIL);
	}
}

/* Without these, a write to the partition would go unnoticed by every refresh. */
static void
before_drop_trigger(List *name)
{
	Oid partition = find_relation(makeRangeVarFromNameList(list_delete_last(list_copy(name))));
	Oid relid = dt_partitions_parent(partition);
	Oid trigger = OidIsValid(relid) ? get_trigger_oid(partition, strVal(llast(name)), true) :
									  InvalidOid;

	if (OidIsValid(trigger) && (OidIsValid(dt_trigger_table(trigger, DT_PARTITION_GUARD)) ||
								OidIsValid(dt_trigger_table(trigger, DT_PARTITION_ERASURE))))
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot drop trigger \"%s\" from a partition of dynamic table \"%s\"",
					   strVal(llast(name)),
					   get_rel_name(relid)),
				errdetail("It guards the partition's rows."));
}

/* A refresh would not know to update the referenced rows, and so would fire ON DELETE actions. */
static void
refuse_reference(Oid partition)
{
	Oid relid = dt_partitions_parent(partition);

	if (OidIsValid(relid))
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("a foreign key cannot reference a partition of dynamic table \"%s\"",
					   get_rel_name(relid)),
				errhint("Reference the dynamic table itself."));
}

void
dt_partition_events_at_start(Node *statement)
{
	foreach_node(Constraint, key, dt_statement_foreign_keys(statement))
		refuse_reference(find_relation(key->pktable));
	if (IsA(statement, DropStmt) && ((DropStmt *) statement)->removeType == OBJECT_TABLE)
		before_drop((DropStmt *) statement);
	else if (IsA(statement, DropStmt) && ((DropStmt *) statement)->removeType == OBJECT_TRIGGER)
		before_drop_trigger(linitial(((DropStmt *) statement)->objects));
	else if (IsA(statement, AlterTableStmt))
		before_alter_table((AlterTableStmt *) statement);
}

/* Keeping the partitions like their table */

static void
after_change_to_partition(Oid relid, Oid partition)
{
	const char *difference = dt_inherit_find_difference(relid, partition);

	/* A restore sets these for each by itself. */
	if (difference != NULL && !dt_session_replays_dump())
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot change the %s of a partition of dynamic table \"%s\"",
					   difference,
					   get_rel_name(relid)),
				errhint("Alter the dynamic table, and its partitions will follow."));
}

/* Fixture loaders end with ENABLE TRIGGER ALL, which would leave a guard that replicas pass. */
static void
after_change_to_triggers(Oid relid, Oid partition, bool enabled)
{
	if (!dt_guard_is_weak_on(partition))
		return;
	dt_locking_acquire_more(dt_locking_add_tables(NIL, DT_LOCK_REFRESH, list_make1_oid(relid)));
	dt_state_invalidate(relid, "the guard trigger of a partition was disabled");
	if (enabled)
		dt_guard_cover_partition(relid, partition);
}

static void
after_subcommand(Oid relid, const AlterTableCmd *command)
{
	Oid parent = dt_partitions_parent(relid);
	bool is_table = dt_is_partitioned(relid) && dt_events_is_dynamic(relid);

	switch (command->subtype)
	{
		case AT_AttachPartition:
			/* The check at the start only spares the work: it had no lock. */
			refuse_attachment(relid);
			break;
		case AT_DetachPartition:
		case AT_DetachPartitionFinalize:
			if (is_table)
				dt_guard_uncover(find_relation(castNode(PartitionCmd, command->def)->name));
			break;
		case AT_ChangeOwner:
		case AT_EnableRowSecurity:
		case AT_DisableRowSecurity:
		case AT_ForceRowSecurity:
		case AT_NoForceRowSecurity:
		case AT_SetUnLogged:
			if (OidIsValid(parent))
				after_change_to_partition(parent, relid);
			else if (is_table && command->subtype == AT_ChangeOwner)
				dt_inherit_identity(relid, false);
			else if (is_table && !dt_session_replays_dump())
				dt_inherit_protection(relid);
			break;
		case AT_EnableTrig:
		case AT_EnableTrigAll:
		case AT_EnableReplicaTrig:
		case AT_DisableTrig:
		case AT_DisableTrigAll:
			if (OidIsValid(parent))
				after_change_to_triggers(parent,
										 relid,
										 command->subtype != AT_DisableTrig &&
											 command->subtype != AT_DisableTrigAll);
			break;
		default:
			break;
	}
}

void
dt_partition_events_after_rename(Oid relid, bool moved)
{
	Oid parent = dt_partitions_parent(relid);

	if (OidIsValid(parent) && moved)
		after_change_to_partition(parent, relid);
	else if (dt_is_partitioned(relid) && dt_events_is_dynamic(relid))
		dt_inherit_identity(relid, !moved);
}

void
dt_partition_events_at_end(Node *statement)
{
	RangeVar *indexed = dt_events_indexed_table(statement);
	Oid relid;

	if (IsA(statement, AlterTableStmt))
	{
		relid = find_relation(((AlterTableStmt *) statement)->relation);
		foreach_node(AlterTableCmd, command, ((AlterTableStmt *) statement)->cmds)
			after_subcommand(relid, command);
	}
	if (indexed != NULL && !dt_session_replays_dump())
	{
		/* The index can be on a masked column. */
		relid = find_relation(indexed);
		if (dt_is_partitioned(relid) && dt_events_is_dynamic(relid))
			dt_inherit_protection(relid);
	}
}
