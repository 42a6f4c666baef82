/*
 * own_relations.c
 *		Refuse DDL that would empty or break the relations in our own schema.
 *
 * They are read and written directly, by name and by column number.  Only a
 * superuser can alter them, but scripts that go through all materialized views or
 * all indexes of a database run as one.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "base/catalog.h"
#include "capture/registry.h"
#include "compat.h"
#include "ddl/events/events.h"

static void
refuse(const char *kind, const char *name)
{
	ereport(ERROR,
			errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("cannot change %s \"%s\" of extension \"dynamic_table\"", kind, name),
			errdetail("Dynamic tables rely on it as it is."));
}

/* InvalidOid unless it names one of ours. */
static Oid
find_own(const RangeVar *name)
{
	Oid relid = name != NULL ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;

	if (OidIsValid(relid) &&
		get_rel_namespace(relid) == get_namespace_oid(DT_INTERNAL_SCHEMA, true))
		return relid;
	return InvalidOid;
}

static void
refuse_if_own(const RangeVar *name)
{
	if (OidIsValid(find_own(name)))
		refuse("relation", name->relname);
}

static bool
is_log(Oid relid)
{
	List *logs = dt_catalog_exists() ? dt_registry_logs() : NIL;

	foreach_ptr(DtLog, log, logs)
	{
		if (log->relid == relid)
			return true;
	}
	return false;
}

/*
 * With data, it does nothing; see base/hidden.c.  A log may be emptied, since its
 * consumers notice and can be rebuilt without it.
 */
static void
check_refresh(const RefreshMatViewStmt *stmt)
{
	Oid relid = find_own(stmt->relation);

	if (stmt->skipData && OidIsValid(relid) && !is_log(relid))
		refuse("relation", stmt->relation->relname);
}

static bool
is_maintenance(const AlterTableCmd *subcommand)
{
	switch (subcommand->subtype)
	{
		case AT_SetRelOptions:
		case AT_ResetRelOptions:
		case AT_SetStatistics:
		case AT_SetOptions:
		case AT_ResetOptions:
		case AT_SetCompression:
		case AT_SetTableSpace:
		case AT_ClusterOn:
		case AT_DropCluster:
		case AT_ChangeOwner:
		case AT_ReplicaIdentity:
		case AT_EnableTrigAll:
		case AT_DisableTrigAll:
		case AT_EnableTrigUser:
		case AT_DisableTrigUser:
			return true;
		default:
			return false;
	}
}

static void
check_alter(const AlterTableStmt *stmt)
{
	foreach_node(AlterTableCmd, cmd, stmt->cmds)
	{
		if (!is_maintenance(cmd))
			refuse_if_own(stmt->relation);
	}
}

/* An invalid index is left over from a REINDEX CONCURRENTLY that failed. */
static void
check_drop(const DropStmt *stmt)
{
	ListCell *cell;

	if (stmt->removeType != OBJECT_INDEX)
		return;
	foreach(cell, stmt->objects)
	{
		RangeVar *name = makeRangeVarFromNameList(lfirst(cell));
		Oid relid = find_own(name);

		if (get_rel_relkind(relid) == RELKIND_INDEX && get_index_isvalid(relid))
			refuse("relation", name->relname);
	}
}

static void
check_rename(const RenameStmt *stmt)
{
	if (stmt->renameType == OBJECT_SCHEMA && strcmp(stmt->subname, DT_INTERNAL_SCHEMA) == 0)
		refuse("schema", stmt->subname);
	refuse_if_own(stmt->relation);
}

/* Only its membership keeps a relation from being dropped. */
static void
check_membership(const AlterExtensionContentsStmt *stmt)
{
	if (stmt->objtype == OBJECT_MATVIEW || stmt->objtype == OBJECT_TABLE)
		refuse_if_own(makeRangeVarFromNameList((List *) stmt->object));
}

void
dt_events_protect_own_relations(Node *statement)
{
	if (IsBinaryUpgrade ||
		(creating_extension && CurrentExtensionObject == get_extension_oid("dynamic_table", true)))
		return;

	switch (nodeTag(statement))
	{
		case T_RefreshMatViewStmt:
			check_refresh((RefreshMatViewStmt *) statement);
			break;
		case T_AlterTableStmt:
			check_alter((AlterTableStmt *) statement);
			break;
		case T_DropStmt:
			check_drop((DropStmt *) statement);
			break;
		case T_RenameStmt:
			check_rename((RenameStmt *) statement);
			break;
		case T_AlterExtensionContentsStmt:
			check_membership((AlterExtensionContentsStmt *) statement);
			break;
		case T_AlterObjectSchemaStmt:
			refuse_if_own(((AlterObjectSchemaStmt *) statement)->relation);
			break;
		case T_IndexStmt:
			refuse_if_own(((IndexStmt *) statement)->relation);
			break;
		default:
			break;
	}
}
