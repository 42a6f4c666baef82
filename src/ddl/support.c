/*
 * support.c
 *		What the commands and the event triggers have in common.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "nodes/makefuncs.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/attempt.h"
#include "catalog/binding.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "ddl/support.h"

/* Runs before the lock is asked for, so that a stranger cannot queue for it. */
static void
check_privilege(const RangeVar *name, Oid relid, Oid old_relid, void *privilege)
{
	if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		dt_privilege_check(relid, *(DtPrivilege *) privilege);
}

Oid
dt_ddl_lookup(RangeVar *name, DtPrivilege privilege, LOCKMODE lockmode, bool missing_ok)
{
	Oid relid =
		RangeVarGetRelidExtended(name, lockmode, RVR_MISSING_OK, check_privilege, &privilege);
	char *written;

	if (OidIsValid(relid))
		return relid;

	written = name->schemaname ? psprintf("%s.%s", name->schemaname, name->relname) : name->relname;
	if (!missing_ok)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("dynamic table \"%s\" does not exist", written));
	ereport(NOTICE, errmsg("dynamic table \"%s\" does not exist, skipping", written));
	return InvalidOid;
}

RangeVar *
dt_ddl_name(Oid relid)
{
	return makeRangeVar(get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid), -1);
}

static void
process(Node *statement, ProcessUtilityContext context)
{
	PlannedStmt *wrapper = makeNode(PlannedStmt);

	wrapper->commandType = CMD_UTILITY;
	wrapper->utilityStmt = statement;
	wrapper->stmt_location = -1;
	ProcessUtility(wrapper, "", false, context, NULL, NULL, None_Receiver, NULL);
	CommandCounterIncrement();
}

void
dt_ddl_run(Node *statement)
{
	process(statement, PROCESS_UTILITY_QUERY);
}

void
dt_ddl_run_subcommand(Node *statement)
{
	process(statement, PROCESS_UTILITY_SUBCOMMAND);
}

void
dt_ddl_alter_table(Oid relid, List *commands)
{
	AlterTableStmt *stmt;

	if (commands == NIL)
		return;
	stmt = makeNode(AlterTableStmt);
	stmt->relation = dt_ddl_name(relid);
	stmt->cmds = commands;
	stmt->objtype = OBJECT_TABLE;
	dt_ddl_run_subcommand((Node *) stmt);
}

ErrorData *
dt_ddl_attempt(void (*action)(void *arg), void *arg)
{
	ErrorData *error = dt_attempt(action, arg);

	/* These say nothing about the action: a cancel, a deadlock, a lock timeout, a full disk. */
	if (error != NULL)
	{
		int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

		if (category == ERRCODE_OPERATOR_INTERVENTION || category == ERRCODE_TRANSACTION_ROLLBACK ||
			category == ERRCODE_INSUFFICIENT_RESOURCES ||
			error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE)
			ReThrowError(error);
	}
	return error;
}

static void
bind_as_owner(void *relid)
{
	DtDefinition *definition = dt_definition_load(*(Oid *) relid);
	DtSavedUser saved;

	if (definition == NULL)
		return;
	dt_settings_enter(definition, &saved);
	(void) dt_binding_load(definition);
	dt_settings_leave(&saved);
}

bool
dt_ddl_bind(Oid relid)
{
	if (dt_binding_is_valid(relid))
		return true;
	dt_state_lock(relid, true);
	return dt_ddl_attempt(bind_as_owner, &relid) == NULL;
}

void
dt_ddl_bind_dependents(Oid source)
{
	List *dependents = dt_binding_dependents(RelationRelationId, source, 0);
	ListCell *cell;

	foreach(cell, dependents)
	{
		if (!dt_ddl_bind(lfirst_oid(cell)))
			ereport(WARNING,
					errmsg("dynamic table \"%s\" no longer fits table \"%s\"",
						   get_rel_name(lfirst_oid(cell)),
						   get_rel_name(source)),
					errdetail("It keeps its rows, but its refreshes will fail."),
					errhint("Use CREATE OR REPLACE DYNAMIC TABLE to define it anew."));
	}
}

void
dt_ddl_release_column(Oid source, int column, const char *reason)
{
	List *dependents = dt_binding_dependents(RelationRelationId, source, column);
	ListCell *cell;

	foreach(cell, dependents)
	{
		/* A running refresh has loaded the old tree already. */
		dt_state_lock(lfirst_oid(cell), true);
		dt_binding_release(lfirst_oid(cell), source, column);
		dt_state_invalidate(lfirst_oid(cell), reason);
	}
}
