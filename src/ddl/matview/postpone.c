/*
 * postpone.c
 *		Put off a refresh until the statement that is writing its sources has ended.
 *
 * Many applications refresh a materialized view from a trigger on its source.  A dynamic
 * table cannot be refreshed there, since the triggers that capture the statement's rows
 * may not all have fired.  And the application's writes must not begin to fail.
 *
 * Such a trigger may go on to refresh what reads that table.  Those refreshes wait in turn,
 * even that of a materialized view, or they would miss the statement's rows.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/statement.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "catalog/triggers.h"
#include "compat.h"
#include "ddl/matview/postpone.h"
#include "ddl/matview/upstream.h"
#include "refresh/refresh.h"

typedef struct Request
{
	Oid relid;
	bool concurrent;
	Oid user;
	List *settings; /* DefElems */
	SubTransactionId subtransaction;
	bool started;
} Request;

static List *requests = NIL; /* oldest first */
static MemoryContext request_context = NULL;
static ExecutorEnd_hook_type next_executor_end = NULL;

static bool
is_locked_for_writing(Oid relid)
{
	return CheckRelationOidLockedByMe(relid, RowExclusiveLock, false) ||
		   CheckRelationOidLockedByMe(relid, AccessExclusiveLock, false);
}

/*
 * Outside a trigger, the table may be open only for a cursor.  Within one it may be closed,
 * since the action of a foreign key leaves its triggers to the outer statement.
 */
static bool
is_being_written(Oid relid)
{
	Relation rel;
	bool is_open;

	if (!is_locked_for_writing(relid) || (rel = try_relation_open(relid, NoLock)) == NULL)
		return false;
	is_open = rel->rd_refcnt > 1;
	relation_close(rel, NoLock);
	return dt_trigger_depth() > 0 ? is_open || AfterTriggerPendingOnRel(relid) :
									is_open && AfterTriggerPendingOnRel(relid);
}

static bool
has_source_being_written(List *upstream)
{
	foreach_oid(source, upstream)
	{
		List *members = find_all_inheritors(source, NoLock, NULL);

		foreach_oid(member, members)
		{
			if (is_being_written(member))
				return true;
		}
	}
	return false;
}

static bool
must_wait(Oid relid)
{
	bool is_view = get_rel_relkind(relid) == RELKIND_MATVIEW;
	List *upstream = is_view && requests == NIL ? NIL : dt_matview_upstream(relid);

	foreach_ptr(Request, request, requests)
	{
		if (list_member_oid(upstream, request->relid))
			return true;
	}
	return !is_view && has_source_being_written(upstream);
}

static void
refresh_view(const Request *request)
{
	RefreshMatViewStmt *stmt = makeNode(RefreshMatViewStmt);

	stmt->relation = dt_statement_name(request->relid);
	stmt->concurrent = request->concurrent;
	dt_statement_run((Node *) stmt);
}

/* Those that have been set in this transaction, as by a SET clause of the trigger's function. */
static List *
record_settings(void)
{
	int count;
	struct config_generic **all = dt_all_settings(&count);
	List *settings = NIL;

	for (int i = 0; i < count; i++)
	{
		const char *value;

		if (all[i]->stack == NULL || (all[i]->flags & GUC_NO_RESET_ALL))
			continue;
		value = GetConfigOption(all[i]->name, false, false);
		if (value != NULL)
			settings = lappend(settings,
							   makeDefElem(pstrdup(all[i]->name),
										   (Node *) makeString(pstrdup(value)),
										   -1));
	}
	return settings;
}

/* The trigger may have been a SECURITY DEFINER function.  An abort undoes this. */
static void
enter_request(const Request *request, DtSavedUser *saved)
{
	GetUserIdAndSecContext(&saved->user, &saved->security_context);
	SetUserIdAndSecContext(request->user, saved->security_context | SECURITY_LOCAL_USERID_CHANGE);
	saved->guc_level = NewGUCNestLevel();
	foreach_node(DefElem, setting, request->settings)
		(void) set_config_option(setting->defname,
								 strVal(setting->arg),
								 PGC_SUSET,
								 PGC_S_SESSION,
								 GUC_ACTION_SAVE,
								 true,
								 0,
								 false);
}

/* It stays in the list until it is done, since an event trigger may end other statements. */
static void
run_request(Request *request)
{
	DtSavedUser saved;

	request->started = true;
	enter_request(request, &saved);
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	if (get_rel_relkind(request->relid) == RELKIND_MATVIEW)
		refresh_view(request);
	else if (dt_state_load(request->relid) != NULL)
		(void) dt_refresh_run(list_make1_oid(request->relid), DT_TRIGGER_MANUAL, false);
	PopActiveSnapshot();
	dt_settings_leave(&saved);
	requests = list_delete_ptr(requests, request);
}

/* A subtransaction that began after the request could be rolled back without it. */
static Request *
find_ready_request(void)
{
	foreach_ptr(Request, request, requests)
	{
		if (!request->started && request->subtransaction >= GetCurrentSubTransactionId() &&
			!must_wait(request->relid))
			return request;
	}
	return NULL;
}

void
dt_postpone_end_statement(void)
{
	Request *request;

	/* The statement may be a part of a refresh. */
	while (!InSecurityRestrictedOperation() && (request = find_ready_request()) != NULL)
		run_request(request);
}

static void
executor_end(QueryDesc *desc)
{
	bool writes = desc->operation != CMD_SELECT || desc->plannedstmt->hasModifyingCTE;

	next_executor_end(desc);
	if (writes && requests != NIL)
		dt_postpone_end_statement();
}

/*
 * The requests of deferred triggers.  The callbacks that were registered when the library
 * was loaded come after this one, and write out what it captures.
 */
static void
run_at_commit(void)
{
	while (requests != NIL)
	{
		Request *ready = find_ready_request();

		run_request(ready != NULL ? ready : linitial(requests));
		AfterTriggerFireDeferred();
	}
}

static void
end_transaction(XactEvent event, void *arg)
{
	if (requests != NIL && (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE))
		run_at_commit();
	requests = NIL;
}

static void
end_subtransaction(SubXactEvent event, SubTransactionId ending, SubTransactionId parent, void *arg)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && requests != NIL &&
		   ((Request *) llast(requests))->subtransaction >= ending)
		requests = list_delete_last(requests);
}

static void
add_request(Oid relid, bool concurrent)
{
	MemoryContext caller;
	Request *added;

	/* A row trigger asks again for each row. */
	foreach_ptr(Request, request, requests)
	{
		if (request->relid == relid && request->user == GetUserId() && !request->started)
			return;
	}
	if (requests == NIL)
		MemoryContextReset(request_context);
	caller = MemoryContextSwitchTo(request_context);
	added = palloc(sizeof(Request));
	*added =
		(Request){relid, concurrent, GetUserId(), record_settings(), GetCurrentSubTransactionId()};
	requests = lappend(requests, added);
	MemoryContextSwitchTo(caller);
}

bool
dt_postpone_refresh(Oid relid, bool concurrent)
{
	/* What a refresh or an index expression asks for must not run outside its restrictions. */
	if (InSecurityRestrictedOperation() || !must_wait(relid))
		return false;

	/* Sessions that never come here are spared the hook. */
	if (next_executor_end == NULL)
	{
		request_context =
			AllocSetContextCreate(TopMemoryContext, "postponed refreshes", ALLOCSET_SMALL_SIZES);
		next_executor_end = ExecutorEnd_hook != NULL ? ExecutorEnd_hook : standard_ExecutorEnd;
		ExecutorEnd_hook = executor_end;
		RegisterXactCallback(end_transaction, NULL);
		RegisterSubXactCallback(end_subtransaction, NULL);
	}
	add_request(relid, concurrent);
	return true;
}
