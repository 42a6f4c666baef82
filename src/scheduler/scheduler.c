/*
 * scheduler.c
 *		The side of scheduling that runs in ordinary backends.
 */
#include "postgres.h"

#include <signal.h>

#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/syscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "base/access.h"
#include "base/statement.h"
#include "base/vitals.h"
#include "catalog/settings.h"
#include "compat.h"
#include "history/graph_history.h"
#include "history/history.h"
#include "scheduler/cron.h"
#include "scheduler/launcher.h"
#include "scheduler/pool.h"
#include "scheduler/roster.h"
#include "scheduler/runner.h"
#include "scheduler/scheduler.h"

/* As long as the server itself waits for others to leave a database. */
#define EXIT_WAIT_MS 5000

static DtDatabaseSlot *my_slot;

/* What this transaction did.  A rolled-back savepoint costs only a needless look. */
static bool definitions_changed;
static bool databases_changed;

static bool
can_schedule(void)
{
	return IsUnderPostmaster && !IsBinaryUpgrade && !RecoveryInProgress();
}

/* Does all that could fail, since an error after the commit would be a PANIC. */
static void
find_my_slot(void)
{
	if (my_slot != NULL)
		return;
	dt_roster_lock();
	my_slot = dt_roster_enter(MyDatabaseId);
	dt_roster_unlock();
}

static void
announce_changes(void *unused)
{
	DtRoster *roster = dt_roster_lock();

	if (definitions_changed)
	{
		/* One that is waiting for its next turn comes at once, but one that keeps dying does not.
		 */
		if (my_slot->attempts == 0 && my_slot->scheduler.pid == 0)
			my_slot->launch_at = my_slot->wanted ? Min(my_slot->launch_at, GetCurrentTimestamp()) :
												   GetCurrentTimestamp();
		my_slot->wanted = true;
		dt_roster_wake(&my_slot->scheduler);
	}
	roster->databases_changed |= databases_changed;
	if (databases_changed || my_slot->scheduler.pid == 0)
		dt_roster_wake(&roster->launcher);
	dt_roster_unlock();

	if (definitions_changed)
		dt_launcher_ensure();
	definitions_changed = databases_changed = false;
}

/*
 * A commit sends its invalidations after its callbacks have run.  A scheduler that
 * was woken before that would find no news, and sleep on or exit.
 */
static void
announce_after_invalidations(void)
{
	static MemoryContextCallback at_end = {.func = announce_changes};

	MemoryContextRegisterResetCallback(TopTransactionContext, &at_end);
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	if (!definitions_changed && !databases_changed)
		return;

	if (event == XACT_EVENT_COMMIT)
	{
		announce_after_invalidations();
		return;
	}
	if (event == XACT_EVENT_PREPARE)
	{
		dt_roster_lock();
		my_slot->prepared_horizon = ReadNextTransactionId();
		dt_roster_unlock();
	}
	else if (event != XACT_EVENT_ABORT)
		return;
	definitions_changed = databases_changed = false;
}

void
dt_scheduler_init(void)
{
	dt_history_init();
	dt_pool_init();
	dt_runner_init();
	RegisterXactCallback(at_transaction_end, NULL);
	dt_preloaded = process_shared_preload_libraries_in_progress;
	if (dt_preloaded && !IsBinaryUpgrade)
		dt_launcher_register();
}

void
dt_scheduler_notify(void)
{
	if (!can_schedule())
		return;
	find_my_slot();
	definitions_changed = true;
}

void
dt_scheduler_note_change(Oid relid)
{
	dt_vitals_clear_failures(relid);
	dt_graph_history_record(relid);
	dt_cron_sync(relid);
	dt_scheduler_notify();
}

void
dt_scheduler_note_restore(Oid relid)
{
	dt_graph_history_record(relid);
	dt_cron_adopt(relid);
	dt_scheduler_notify();
}

void
dt_scheduler_note_drop(Oid relid)
{
	dt_cron_sync(relid);
	dt_scheduler_notify();
}

void
dt_scheduler_on_ddl(const EventTriggerData *event)
{
	Node *statement = event->parsetree;

	if (strcmp(event->event, "ddl_command_start") == 0)
	{
		/* Our event triggers go with the extension. */
		if (event->tag == CMDTAG_DROP_EXTENSION &&
			list_member(((DropStmt *) statement)->objects, makeString("dynamic_table")) &&
			dt_catalog_exists())
		{
			dt_cron_remove_all();
			dt_scheduler_notify();
		}
	}
	else if (event->tag == CMDTAG_CREATE_SERVER || event->tag == CMDTAG_ALTER_SERVER ||
			 event->tag == CMDTAG_DROP_SERVER)
		dt_scheduler_notify();
	else if ((event->tag == CMDTAG_ALTER_TABLE || event->tag == CMDTAG_ALTER_SCHEMA) &&
			 dt_catalog_exists())
		dt_cron_follow_tables();
}

PG_FUNCTION_INFO_V1(dt_sql_start_scheduler);

Datum
dt_sql_start_scheduler(PG_FUNCTION_ARGS)
{
	PreventCommandDuringRecovery("dynamic_table.start_scheduler()");
	dt_scheduler_notify();
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(dt_sql_advise_loading);

/* Says how new sessions can be given the typed statements, unless they have them. */
Datum
dt_sql_advise_loading(PG_FUNCTION_ARGS)
{
	List *libraries;
	StringInfoData list;
	int guc_level;
	ListCell *cell;

	if (dt_preloaded ||
		!SplitDirectoriesString(pstrdup(session_preload_libraries_string), ',', &libraries))
		PG_RETURN_VOID();
	initStringInfo(&list);
	foreach(cell, libraries)
	{
		if (strstr(lfirst(cell), "dynamic_table") != NULL)
			PG_RETURN_VOID();
		appendStringInfo(&list, "%s, ", quote_literal_cstr(lfirst(cell)));
	}

	/* An extension's script runs with notices turned off. */
	guc_level = NewGUCNestLevel();
	dt_settings_apply("client_min_messages", "notice");
	ereport(
		NOTICE,
		errmsg(
			"to use CREATE DYNAMIC TABLE in new sessions, run: ALTER DATABASE %s SET session_preload_libraries = %s'dynamic_table';",
			quote_identifier(get_database_name(MyDatabaseId)),
			list.data));
	AtEOXact_GUC(true, guc_level);
	PG_RETURN_VOID();
}

const char *
dt_scheduler_obstacle(void)
{
	DtRoster *roster;
	DtDatabaseSlot *slot;
	const char *obstacle = NULL;

	if (RecoveryInProgress())
		return "this server is a standby";

	roster = dt_roster_lock();
	slot = dt_roster_find(MyDatabaseId);
	if (slot != NULL && slot->starved)
		obstacle =
			"no background worker is free, so databases take turns: increase max_worker_processes";
	else if (!dt_preloaded && !roster->launcher_registered && !definitions_changed)
		obstacle =
			"no scheduler is running: call dynamic_table.start_scheduler(), or add dynamic_table to shared_preload_libraries";
	dt_roster_unlock();
	return obstacle;
}

/* An application that prepares all its transactions must not pay for a reload with each. */
static void
before_commit_prepared(void)
{
	TransactionId oldest;
	bool suspect;

	if (!dt_catalog_exists())
		return;
	find_my_slot();

	dt_roster_lock();
	oldest = TransactionIdIsValid(my_slot->prepared_horizon) ? GetOldestActiveTransactionId() :
															   InvalidTransactionId;
	suspect = TransactionIdPrecedes(oldest, my_slot->prepared_horizon);
	if (!suspect)
		my_slot->prepared_horizon = InvalidTransactionId;
	dt_roster_unlock();

	if (suspect)
		dt_scheduler_notify();
}

/*
 * Ends a database's scheduler.  We first take the lock that the statement is
 * about to take, which keeps the launcher from starting another until the
 * transaction is over, however it ends.
 */
static void
make_way(Oid dbid, LOCKMODE lockmode)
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
		make_way(dbid, AccessExclusiveLock);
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
		make_way(dbid, ShareLock);
}

static void
before_database_statement(Node *statement)
{
	/* Only renaming is allowed in a transaction block. */
	bool alone = !IsTransactionBlock();

	find_my_slot();
	databases_changed = true;

	if (IsA(statement, RenameStmt))
	{
		if (may_create_databases())
			before_exclusive_use(((RenameStmt *) statement)->subname);
	}
	else if (IsA(statement, CreatedbStmt) && alone)
		before_copy((CreatedbStmt *) statement);
	else if (IsA(statement, DropdbStmt) && alone)
		before_exclusive_use(((DropdbStmt *) statement)->dbname);
	else if (IsA(statement, AlterDatabaseStmt) && alone)
	{
		AlterDatabaseStmt *alter = (AlterDatabaseStmt *) statement;

		if (dt_statement_option(alter->options, "tablespace") != NULL)
			before_exclusive_use(alter->dbname);
	}
}

void
dt_scheduler_before_utility(Node *statement)
{
	if (!IsTransactionState() || !can_schedule())
		return;

	switch (nodeTag(statement))
	{
		case T_CreatedbStmt:
		case T_DropdbStmt:
		case T_AlterDatabaseStmt:
			before_database_statement(statement);
			break;
		case T_RenameStmt:
			if (((RenameStmt *) statement)->renameType == OBJECT_DATABASE)
				before_database_statement(statement);
			break;
		case T_TransactionStmt:
			if (((TransactionStmt *) statement)->kind == TRANS_STMT_COMMIT_PREPARED)
				before_commit_prepared();
			break;
		default:
			break;
	}
}
