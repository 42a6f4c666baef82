/*
 * capture_first.c
 *		Commit a new table's capture before filling the table.
 *
 * Adding capture keeps a source's writers out until commit.  So a statement that
 * is a transaction by itself uses two, as CREATE INDEX CONCURRENTLY does.  The
 * first adds only capture; the second does all the rest, and relies on nothing
 * that the first did.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "base/attempt.h"
#include "binding/query.h"
#include "catalog/privileges.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "compiler/compile.h"
#include "ddl/commands/capture_first.h"
#include "refresh/refresh.h"

/* A query that its mode refuses needs no capture; the second transaction says why. */
static DtPlan *
plan_and_reserve(const DtDefinition *definition, Query *query, List **reserved)
{
	DtSavedUser user;
	DtPlan *plan;

	dt_settings_enter(definition, &user);
	plan = dt_compile(query, definition->refresh_mode);
	if (plan->obstacle == NULL || definition->refresh_mode == DT_MODE_AUTO)
		*reserved = dt_capture_reserve(plan->sources);
	dt_settings_leave(&user);
	return plan;
}

/* The statement refreshes these too, and they may never have been. */
static void
prepare_upstream(List *inputs)
{
	inputs = list_copy(inputs);
	for (int i = 0; i < list_length(inputs); i++)
	{
		Oid relid = list_nth_oid(inputs, i);
		DtState *state = dt_state_load(relid);

		if (state == NULL || state->initialized ||
			!dt_privilege_held(relid, GetUserId(), DT_PRIVILEGE_OWNERSHIP))
			continue;
		dt_refresh_prepare_capture(relid);
		inputs = list_concat_unique_oid(inputs, dt_state_inputs(relid));
	}
}

/* The query stays valid, since the relations that it names stay locked. */
static void
commit_and_go_on(List *relids)
{
	MemoryContext context = CurrentMemoryContext;
	ListCell *cell;

	foreach(cell, relids)
		LockRelationIdForSession(&(LockRelId){lfirst_oid(cell), MyDatabaseId}, AccessShareLock);
	while (ActiveSnapshotSet())
		PopActiveSnapshot();
	CommitTransactionCommand();
	StartTransactionCommand();
	MemoryContextSwitchTo(context);

	/* A later statement in the client's pipeline must not share this transaction. */
	MyXactFlags |= XACT_FLAGS_NEEDIMMEDIATECOMMIT;
	foreach(cell, relids)
	{
		LockRelationOid(lfirst_oid(cell), AccessShareLock);
		UnlockRelationIdForSession(&(LockRelId){lfirst_oid(cell), MyDatabaseId}, AccessShareLock);
	}
}

static ErrorData *
attempt_sparing_writers(void (*create)(void *arg), void *arg)
{
	ErrorData *error;

	dt_capture_spare_writers(true);
	error = dt_attempt(create, arg);
	dt_capture_spare_writers(false);
	return error;
}

void
dt_capture_first(const DtDefinition *definition, Query *query, void (*create)(void *arg), void *arg)
{
	Oid replaced = definition->relid;
	List *reserved = NIL;
	ErrorData *error;
	bool commits;

	prepare_upstream(plan_and_reserve(definition, query, &reserved)->inputs);
	commits = TransactionIdIsValid(GetTopTransactionIdIfAny());
	if (commits)
	{
		commit_and_go_on(dt_binding_relations(query));
		PushActiveSnapshot(GetTransactionSnapshot());
		dt_capture_claim(reserved);
	}

	error = attempt_sparing_writers(create, arg);
	if (error != NULL && reserved != NIL)
	{
		dt_capture_release(reserved);
		commit_and_go_on(NIL);
	}
	if (error != NULL)
		ReThrowError(error);

	/* What only the former query needed can go now that the commit is near. */
	if (OidIsValid(replaced))
		dt_refresh_prepare_capture(replaced);
	if (commits)
		PopActiveSnapshot();
}
