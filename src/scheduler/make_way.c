/*
 * make_way.c
 *		End a scheduler whose database is to be dropped, renamed, moved or copied.
 *
 * The statement's privileges are checked first, so that a stranger cannot do that.
 */
#include "postgres.h"

#include <signal.h>

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/syscache.h"

#include "base/statement.h"
#include "compat.h"
#include "scheduler/make_way.h"
#include "scheduler/roster.h"

/* As long as the server itself waits for others to leave a database. */
#define EXIT_WAIT_MS 5000

/*
 * We first take the lock that the statement is about to take, which keeps the
 * launcher from starting another until the transaction is over, however it ends.
 */
static void
end_scheduler(Oid dbid, LOCKMODE lockmode)
{
	DtDatabaseSlot *slot;
	pid_t pid = 0;

	LockSharedObject(DatabaseRelationId, dbid, 0, lockmode);

	/* While we hold the roster's lock, the process cannot exit and its id be reused. */
	dt_roster_lock();
	slot = dt_roster_find(dbid);
	if (slot != NULL && slot->scheduler.pid != 0)
	{
		pid = slot->scheduler.pid;
		(void) kill(pid, SIGTERM);
	}
	dt_roster_unlock();

	/* DROP DATABASE ... FORCE would refuse an owner who may not signal that process. */
	for (int waited = 0; waited < EXIT_WAIT_MS && BackendPidGetProc(pid) != NULL; waited++)
	{
		CHECK_FOR_INTERRUPTS();
		pg_usleep(1000);
	}
}

static void
before_exclusive_use(const char *name)
{
	Oid dbid = get_database_oid(name, true);

	if (OidIsValid(dbid) && dbid != MyDatabaseId && dt_owns_database(dbid, GetUserId()))
		end_scheduler(dbid, AccessExclusiveLock);
}

static bool
is_template(Oid dbid)
{
	HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(dbid));
	bool result;

	if (!HeapTupleIsValid(tuple))
		return false;
	result = ((Form_pg_database) GETSTRUCT(tuple))->datistemplate;
	ReleaseSysCache(tuple);
	return result;
}

static bool
may_create_databases(void)
{
	HeapTuple tuple;
	bool result;

	if (superuser())
		return true;
	tuple = SearchSysCache1(AUTHOID, ObjectIdGetDatum(GetUserId()));
	if (!HeapTupleIsValid(tuple))
		return false;
	result = ((Form_pg_authid) GETSTRUCT(tuple))->rolcreatedb;
	ReleaseSysCache(tuple);
	return result;
}

static void
before_copy(const CreatedbStmt *statement)
{
	DefElem *option = dt_statement_option(statement->options, "template");
	bool named = option != NULL && option->arg != NULL;
	Oid dbid = get_database_oid(named ? defGetString(option) : "template1", true);

	if (OidIsValid(dbid) && may_create_databases() &&
		(is_template(dbid) || dt_owns_database(dbid, GetUserId())))
		end_scheduler(dbid, ShareLock);
}

bool
dt_make_way(Node *statement)
{
	/* Only renaming is allowed in a transaction block. */
	bool alone = !IsTransactionBlock();

	switch (nodeTag(statement))
	{
		case T_CreatedbStmt:
			if (alone)
				before_copy((CreatedbStmt *) statement);
			return true;
		case T_DropdbStmt:
			if (alone)
				before_exclusive_use(((DropdbStmt *) statement)->dbname);
			return true;
		case T_AlterDatabaseStmt:
			if (alone &&
				dt_statement_option(((AlterDatabaseStmt *) statement)->options, "tablespace"))
				before_exclusive_use(((AlterDatabaseStmt *) statement)->dbname);
			return true;
		case T_RenameStmt:
			if (((RenameStmt *) statement)->renameType != OBJECT_DATABASE)
				return false;
			if (may_create_databases())
				before_exclusive_use(((RenameStmt *) statement)->subname);
			return true;
		default:
			return false;
	}
}
