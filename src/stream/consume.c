/*
 * consume.c
 *		Consume the streams that a writing statement reads.
 *
 * That goes by the statement's range table and not by its scans, as in Snowflake, where
 * INSERT ... WHERE false is the way to skip a stream's changes.
 *
 * A query in a function reads for the statement that called it, whether or not the planner inlined
 * the function.  A trigger or a refresh does not: it merely happens during the statement.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "tcop/pquery.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "catalog/triggers.h"
#include "compat.h"
#include "stream/reader.h"
#include "stream/stream.h"
#include "stream/window.h"

/* TRUNCATE and CREATE TABLE AS take the second. */
#define WRITERS_LOCKS (LOCKBIT_ON(RowExclusiveLock) | LOCKBIT_ON(AccessExclusiveLock))

/* A writing statement that is being run. */
typedef struct Writer
{
	QueryDesc *query;
	int trigger_depth;
	bool is_restricted;
} Writer;

/* The innermost.  Its query is NULL if there is none. */
static Writer running;

/* The start of the client's statement that loaded the library, if one did. */
static TimestampTz loaded_in;

static ExecutorStart_hook_type next_executor_start;
static ExecutorRun_hook_type next_executor_run;
static ExecutorFinish_hook_type next_executor_finish;

/* Which queries consume */

static bool
fills_relation(const QueryDesc *query, int flags)
{
	return query->dest != NULL && (flags & EXEC_FLAG_WITH_NO_DATA) == 0 &&
		   (query->dest->mydest == DestIntoRel || query->dest->mydest == DestTransientRel);
}

static bool
writes(const QueryDesc *query, int flags)
{
	return query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE ||
		   fills_relation(query, flags);
}

static Writer
describe_writer(QueryDesc *query)
{
	return (Writer){query, dt_trigger_depth(), InSecurityRestrictedOperation()};
}

/* A dynamic table's query is a restricted operation, in a refresh and in a fresh read. */
static bool
reads_for_running_writer(void)
{
	return running.query != NULL && running.trigger_depth == dt_trigger_depth() &&
		   running.is_restricted == InSecurityRestrictedOperation();
}

/* The tables and views that this transaction has locked for writing. */
static List *
find_written_tables(void)
{
	LockData *locks = GetLockStatusData();
	List *relids = NIL;

	for (int i = 0; i < locks->nelements; i++)
	{
		const LockInstanceData *lock = &locks->locks[i];
		Oid relid = lock->locktag.locktag_field2;
		char kind;

		if (lock->pid != MyProcPid || lock->locktag.locktag_type != LOCKTAG_RELATION ||
			(lock->holdMask & WRITERS_LOCKS) == 0)
			continue;
		kind = get_rel_relkind(relid);
		if (kind != '\0' && kind != RELKIND_INDEX && kind != RELKIND_PARTITIONED_INDEX &&
			kind != RELKIND_COMPOSITE_TYPE)
			relids = list_append_unique_oid(relids, relid);
	}
	return relids;
}

static int
count_users(Oid relid)
{
	Relation rel = relation_open(relid, NoLock);
	int count = rel->rd_refcnt - 1;

	relation_close(rel, NoLock);
	return count;
}

/*
 * A running statement keeps the table that it writes open.  A partitioned table counts once,
 * since its writer opens it twice, and its partitions as well.
 */
static int
count_running_writers(void)
{
	List *relids = find_written_tables();
	int count = 0;

	foreach_oid(relid, relids)
	{
		bool is_routed = false;

		foreach_oid(ancestor, get_partition_ancestors(relid))
			is_routed |= list_member_oid(relids, ancestor) && count_users(ancestor) > 0;
		if (!is_routed)
			count += get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE ? count_users(relid) > 0 :
																		   count_users(relid);
	}
	return count;
}

/*
 * Our hooks have missed a writer that started before the library was loaded.  A table's locks only
 * suggest one, and to consume on a guess could lose changes.  Each running trigger accounts for one
 * writer, which does not read what the trigger does.
 */
static void
check_no_unseen_writer(Oid relid)
{
	if (loaded_in == GetCurrentStatementStartTimestamp() && running.query == NULL &&
		!InSecurityRestrictedOperation() && count_running_writers() > dt_trigger_depth())
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot consume stream \"%s\" through a function in the statement that "
					   "loads dynamic_table",
					   get_rel_name(relid)),
				errhint("Try again in this session, or add dynamic_table to "
						"session_preload_libraries."));
}

/* Consuming */

/* Sorted, so that two statements lock them in one order. */
static List *
find_streams(const PlannedStmt *plan)
{
	List *relids = NIL;

	foreach_node(RangeTblEntry, rte, plan->rtable)
	{
		if (rte->rtekind == RTE_RELATION && rte->relkind == RELKIND_FOREIGN_TABLE &&
			dt_streams_is_stream(rte->relid))
			relids = list_append_unique_oid(relids, rte->relid);
	}
	list_sort(relids, list_oid_cmp);
	return relids;
}

/* The roles as which a plan reads a stream: the current user, or the owners of views. */
static List *
find_readers(const PlannedStmt *plan, Oid relid)
{
	List *roles = NIL;

	foreach_ptr(DtPermission, permission, dt_plan_permissions(plan))
	{
		if (permission->relid == relid && (permission->requiredPerms & ACL_SELECT) != 0)
			roles = list_append_unique_oid(roles,
										   OidIsValid(permission->checkAsUser) ?
											   permission->checkAsUser :
											   GetUserId());
	}
	return roles;
}

/*
 * A statement that waited for another consumer must see what that wrote, or a MERGE would miss its
 * rows.  Nothing has been read yet, so under READ COMMITTED the statement can just begin later, as
 * after a wait for a table's lock.  If its snapshot is shared, it fails to serialize instead.
 */
static void
renew_snapshot(QueryDesc *query)
{
	CommandId command = query->snapshot->curcid;

	if (IsolationUsesXactSnapshot() || !ActiveSnapshotSet() ||
		query->snapshot != GetActiveSnapshot() || query->snapshot->active_count > 1 ||
		(ActivePortal != NULL && ActivePortal->portalSnapshot == query->snapshot))
		return;
	UnregisterSnapshot(query->snapshot);
	PopActiveSnapshot();
	PushCopiedSnapshot(GetTransactionSnapshot());
	GetActiveSnapshot()->curcid = command;
	query->snapshot = RegisterSnapshot(GetActiveSnapshot());
}

/* Only the stream's owner may discard changes that row security hides. */
static void
check_sees_all(const DtStreamState *state, Oid role)
{
	if (dt_owns_relation(state->relid, role) ||
		check_enable_rls(state->source, role, true) != RLS_ENABLED ||
		dt_reader_run(state, role, NIL, NULL, NULL) == dt_window_open(state)->count)
		return;
	ereport(ERROR,
			errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied to consume stream \"%s\"", get_rel_name(state->relid)),
			errdetail("Row security hides some of its changes from role \"%s\", and they would be "
					  "lost to its owner.",
					  GetUserNameFromId(role, false)),
			errhint("Give the role a stream of its own."));
}

/*
 * The changes are those that the snapshot of the "writer" sees.  That is the query itself, or a
 * statement that is calling it.  Unless it has started, it can be given a later snapshot.
 */
static void
consume_streams(PlannedStmt *plan, QueryDesc *writer, List *relids)
{
	bool opens_window = false;

	/* A stranger must not get any lock. */
	dt_check_plan_permissions(plan);
	PreventCommandIfReadOnly("a statement that consumes a stream");
	PreventCommandIfParallelMode("a statement that consumes a stream");
	foreach_oid(relid, relids)
	{
		foreach_oid(role, find_readers(plan, relid))
			dt_reader_check_privilege(relid, role);
		opens_window |= !dt_window_is_open(dt_changes_lock_table(relid));
	}
	foreach_oid(relid, relids)
		(void) dt_streams_lock(relid, true);
	if (opens_window && writer->estate == NULL)
		renew_snapshot(writer);

	PushActiveSnapshot(writer->snapshot);
	foreach_oid(relid, relids)
	{
		DtStreamState *state = dt_changes_lock_table(relid);
		List *roles = find_readers(plan, relid);

		foreach_oid(role, roles)
			check_sees_all(state, role);
		if (roles != NIL)
			dt_window_consume(state);
	}
	PopActiveSnapshot();
}

/* Hooks */

static void
executor_start(QueryDesc *query, int flags)
{
	PlannedStmt *plan = query->plannedstmt;
	List *relids = (flags & EXEC_FLAG_EXPLAIN_ONLY) == 0 ? find_streams(plan) : NIL;

	if (relids != NIL)
	{
		if (writes(query, flags))
			consume_streams(plan, query, relids);
		else if (reads_for_running_writer())
			consume_streams(plan, running.query, relids);
		else
			check_no_unseen_writer(linitial_oid(relids));
	}
	next_executor_start(query, flags);
}

static void
executor_run(DT_RUN_PARAMETERS)
{
	Writer outer = running;
	List *relids;

	if (!writes(query, query->estate->es_top_eflags))
	{
		next_executor_run(DT_RUN_ARGUMENTS);
		return;
	}

	/* CREATE TABLE AS EXECUTE starts its query in a portal, which only now learns where rows go. */
	if (ActivePortal != NULL && ActivePortal->queryDesc == query &&
		(relids = find_streams(query->plannedstmt)) != NIL)
		consume_streams(query->plannedstmt, query, relids);

	running = describe_writer(query);
	PG_TRY();
	{
		next_executor_run(DT_RUN_ARGUMENTS);
	}
	PG_FINALLY();
	{
		running = outer;
	}
	PG_END_TRY();
}

/* A write in WITH whose result is not used runs only here. */
static void
executor_finish(QueryDesc *query)
{
	Writer outer = running;

	if (!query->plannedstmt->hasModifyingCTE)
	{
		next_executor_finish(query);
		return;
	}
	running = describe_writer(query);
	PG_TRY();
	{
		next_executor_finish(query);
	}
	PG_FINALLY();
	{
		running = outer;
	}
	PG_END_TRY();
}

void
dt_stream_init(void)
{
	dt_window_init();
	dt_reader_init();
	loaded_in = IsTransactionState() ? GetCurrentStatementStartTimestamp() : 0;
	next_executor_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = executor_start;
	next_executor_run = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = executor_run;
	next_executor_finish = ExecutorFinish_hook ? ExecutorFinish_hook : standard_ExecutorFinish;
	ExecutorFinish_hook = executor_finish;
}
