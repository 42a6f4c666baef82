/*
 * row_security.c
 *		Keep a table's masking and row access policies in force through PostgreSQL's own DDL.
 *
 * Only a table's owner can run the statements that are refused here, and may take the policies
 * off anyway.  So a restore, which anyone can pose as, is let through.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "base/catalog.h"
#include "base/dump_session.h"
#include "base/locking.h"
#include "base/statement.h"
#include "catalog/partitions.h"
#include "compat.h"
#include "ddl/events/events.h"
#include "policy/attachments.h"
#include "policy/bypasses.h"

/* InvalidOid unless the current user owns it, and it has policies. */
static Oid
if_own_and_protected(Oid relid)
{
	return OidIsValid(relid) && dt_attachments_load(relid) != NIL &&
				   dt_owns_relation(relid, GetUserId()) ?
			   relid :
			   InvalidOid;
}

static Oid
find_table(const RangeVar *name)
{
	return if_own_and_protected(RangeVarGetRelid(name, NoLock, true));
}

static bool
is_our_name(const char *name)
{
	return dt_attachments_is_name(name) || strcmp(name, DT_ALL_ROWS_NAME) == 0;
}

static bool
has_command(const AlterTableStmt *stmt, AlterTableType type)
{
	foreach_node(AlterTableCmd, command, stmt->cmds)
		if (command->subtype == type)
			return true;
	return false;
}

static void
alter_table(Oid relid, AlterTableType type)
{
	dt_statement_alter_table(relid, list_make1(dt_statement_command(type, NULL, NULL)));
}

/* Statements that would weaken the policies */

static void
refuse(Oid relid, const char *action)
{
	if (dt_events_is_dynamic(relid) && !dt_session_replays_dump())
		ereport(
			ERROR,
			errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg("cannot %s of dynamic table \"%s\"", action, get_rel_name(relid)),
			errdetail("Its masking or row access policies rest on that."),
			errhint(
				"Use ALTER DYNAMIC TABLE with UNSET MASKING POLICY or DROP ROW ACCESS POLICY."));
}

static void
check_name(const RangeVar *table, const char *verb, const char *name)
{
	if (is_our_name(name))
		refuse(find_table(table), psprintf("%s \"%s\"", verb, name));
}

static void
before_alter_table(const AlterTableStmt *stmt)
{
	foreach_node(AlterTableCmd, command, stmt->cmds)
	{
		if (command->subtype == AT_DisableRowSecurity)
			refuse(find_table(stmt->relation), "disable the row security");
		else if (command->subtype == AT_NoForceRowSecurity)
			refuse(find_table(stmt->relation), "stop forcing the row security");
		else if (command->subtype == AT_DropConstraint)
			check_name(stmt->relation, "drop constraint", command->name);
	}
}

static void
before_drop_index(List *name)
{
	Oid index = RangeVarGetRelid(makeRangeVarFromNameList(name), NoLock, true);
	Oid relid = if_own_and_protected(IndexGetRelation(index, true));

	if (!OidIsValid(relid))
		return;
	LockRelationOid(relid, AccessShareLock);
	if (dt_attachments_guard_index(relid) == index)
	{
		refuse(relid, psprintf("drop index \"%s\"", get_rel_name(index)));

		/* A restore with --clean drops the table later. */
		if (dt_session_replays_dump())
			dt_attachments_create_guard_index(relid, "restore_guard");
	}
	UnlockRelationOid(relid, AccessShareLock);
}

static void
before_drop(const DropStmt *stmt)
{
	if (stmt->removeType != OBJECT_INDEX && stmt->removeType != OBJECT_POLICY)
		return;
	foreach_node(List, name, stmt->objects)
	{
		if (stmt->removeType == OBJECT_INDEX)
			before_drop_index(name);
		else
			check_name(makeRangeVarFromNameList(list_delete_last(list_copy(name))),
					   "drop policy",
					   strVal(llast(name)));
	}
}

/*
 * Restoring
 *
 * A dump enables row security, and creates indexes and policies, only after it has loaded the
 * rows.  But CREATE TABLE has our constraints, so we do the first two at once, and reads fail
 * until each constraint has its policy.  Row security is forced only with the first policy,
 * because the owner could not load the rows under it.
 */

void
dt_row_security_after_create_table(Oid relid)
{
	Relation rel;
	bool is_new;

	/* The statement has lost its constraints by now.  One that IF NOT EXISTS skipped has no lock.
	 */
	if (CheckRelationOidLockedByMe(relid, AccessExclusiveLock, false))
		dt_bypasses_check_references(relid);
	if (!OidIsValid(if_own_and_protected(relid)))
		return;
	rel = table_open(relid, AccessShareLock);
	is_new = !rel->rd_rel->relrowsecurity;
	table_close(rel, NoLock);

	if (is_new && dt_session_replays_dump())
	{
		alter_table(relid, AT_EnableRowSecurity);
		dt_attachments_create_guard_index(relid, "restore_guard");
	}
	else if (is_new)
	{
		/* LIKE has copied the constraints, without the policies. */
		dt_attachments_store(relid, NIL);
	}
}

/* The dump's own guard index takes the place of ours. */
static void
before_create_index(const IndexStmt *stmt)
{
	FuncCall *call = (FuncCall *) stmt->whereClause;
	Oid relid;

	if (call == NULL || !IsA(call, FuncCall) ||
		strcmp(NameListToString(call->funcname), DT_SCHEMA "." DT_POLICY_GUARD) != 0 ||
		stmt->concurrent || !OidIsValid(relid = find_table(stmt->relation)))
		return;
	dt_locking_acquire_all(
		dt_locking_add_relations(NIL,
								 lcons_oid(relid, dt_partitions_of(relid, NoLock)),
								 AccessExclusiveLock));
	dt_attachments_drop_guard_index(relid);
}

static bool
awaits_first_policy(Oid relid)
{
	List *attachments = dt_attachments_load(relid);

	foreach_ptr(DtAttachment, attachment, attachments)
		if (attachment->policy != NULL)
			return false;
	return !dt_events_is_dynamic(relid);
}

/* The user's own row security */

static void
after_alter_table(const AlterTableStmt *stmt)
{
	bool enables = has_command(stmt, AT_EnableRowSecurity);
	bool forces = has_command(stmt, AT_ForceRowSecurity);
	Oid relid = enables || forces ? find_table(stmt->relation) : InvalidOid;

	if (!OidIsValid(relid))
		return;
	if (dt_session_replays_dump())
	{
		if (forces && awaits_first_policy(relid))
			alter_table(relid, AT_NoForceRowSecurity);

		/* A partition gets no policy, but has its rows by now. */
		if (enables && get_rel_relispartition(relid))
			alter_table(relid, AT_ForceRowSecurity);
		return;
	}
	dt_attachments_share_row_security(relid, forces);
}

/* Row security shows as enabled, so the user may well expect a new policy to count at once. */
static void
after_create_policy(const CreatePolicyStmt *stmt)
{
	Oid relid = find_table(stmt->table);

	if (OidIsValid(relid) && dt_attachments_is_name(stmt->policy_name))
		alter_table(relid, AT_ForceRowSecurity);
	else if (OidIsValid(relid) && !is_our_name(stmt->policy_name) && stmt->permissive &&
			 !dt_session_replays_dump())
		dt_attachments_share_row_security(relid, false);
}

void
dt_row_security_at_start(Node *statement)
{
	dt_bypasses_check_statement(statement);
	if (IsA(statement, AlterTableStmt))
		before_alter_table((AlterTableStmt *) statement);
	else if (IsA(statement, DropStmt))
		before_drop((DropStmt *) statement);
	else if (IsA(statement, IndexStmt))
		before_create_index((IndexStmt *) statement);
	else if (IsA(statement, AlterPolicyStmt))
		check_name(((AlterPolicyStmt *) statement)->table,
				   "alter policy",
				   ((AlterPolicyStmt *) statement)->policy_name);
	else if (IsA(statement, RenameStmt))
	{
		RenameStmt *stmt = (RenameStmt *) statement;

		if (stmt->renameType == OBJECT_POLICY || stmt->renameType == OBJECT_TABCONSTRAINT)
			check_name(stmt->relation, "rename", stmt->subname);
	}
}

void
dt_row_security_at_end(Node *statement)
{
	RangeVar *indexed = dt_events_indexed_table(statement);
	Oid relid;

	/* At the start, no lock kept a table from being given a policy. */
	dt_bypasses_check_statement(statement);
	if (IsA(statement, CreateStmt))
	{
		RangeVar *name = ((CreateStmt *) statement)->relation;

		dt_row_security_after_create_table(
			get_relname_relid(name->relname, RangeVarGetCreationNamespace(name)));
	}
	else if (IsA(statement, AlterTableStmt))
		after_alter_table((AlterTableStmt *) statement);
	else if (IsA(statement, CreatePolicyStmt))
		after_create_policy((CreatePolicyStmt *) statement);

	if (indexed != NULL && OidIsValid(relid = find_table(indexed)))
		dt_bypasses_hide_statistics(relid);
}
