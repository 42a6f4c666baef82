/*
 * creation.c
 *		What CREATE DYNAMIC TABLE and CREATE STREAM have in common.
 *
 * Adding capture keeps a source's writers out until commit.  So a statement that
 * is a transaction by itself uses two, as CREATE INDEX CONCURRENTLY does.  The
 * first adds only capture; the second does all the rest, and relies on nothing
 * that the first did.  If capture was added beside writers, one more in between
 * waits for those.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "base/attempt.h"
#include "base/statement.h"
#include "capture/capture.h"
#include "catalog/definition.h"
#include "catalog/privileges.h"
#include "ddl/commands/creation.h"
#include "ddl/commands/lookup.h"

static void
check_replaceable(const DtCommand *command, const RangeVar *name, Oid relid)
{
	bool is_dynamic = command->object == DT_OBJECT_TABLE && dt_definition_load(relid) != NULL;

	if (!command->or_replace && !command->or_alter)
		ereport(ERROR,
				errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("relation \"%s\" already exists", name->relname),
				is_dynamic ? errhint(DT_REDEFINE_HINT) : 0);
	if (command->object == DT_OBJECT_STREAM)
		(void) dt_lookup_stream(name, NoLock, false);
	else if (is_dynamic)
		dt_privilege_check(relid, DT_PRIVILEGE_OWNERSHIP);
	else
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a dynamic table", name->relname),
				errhint("Drop or rename that relation first, or choose another name."));
}

bool
dt_creation_find_target(const DtCommand *command, Oid *namespace, Oid *relid)
{
	RangeVar *name = copyObject(linitial_node(RangeVar, command->names));

	*namespace = RangeVarGetAndCheckCreationNamespace(name, NoLock, relid);
	if (name->relpersistence != RELPERSISTENCE_PERMANENT)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot create %s \"%s\" in a temporary schema",
					   command->object == DT_OBJECT_STREAM ? "stream" : "dynamic table",
					   name->relname));
	if (!OidIsValid(*relid))
		return true;
	if (!command->if_not_exists)
		check_replaceable(command, dt_creation_name(command, *namespace), *relid);
	checkMembershipInCurrentExtension(&(ObjectAddress){RelationRelationId, *relid, 0});
	if (command->if_not_exists)
		ereport(NOTICE,
				errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("relation \"%s\" already exists, skipping", name->relname));
	return !command->if_not_exists;
}

RangeVar *
dt_creation_name(const DtCommand *command, Oid namespace)
{
	return makeRangeVar(get_namespace_name(namespace),
						linitial_node(RangeVar, command->names)->relname,
						-1);
}

void
dt_creation_after_capture(const DtCreationSteps *steps, void *arg)
{
	List *reserved = NIL;
	bool has_committed = false;
	ErrorData *error;

	for (int round = 0; round < 2; round++)
	{
		reserved = list_concat_unique_ptr(reserved, steps->reserve(arg));
		if (!TransactionIdIsValid(GetTopTransactionIdIfAny()))
			break;
		dt_capture_keep_past_commit(reserved);
		dt_statement_commit_and_go_on(steps->sources(arg));
		PushActiveSnapshot(GetTransactionSnapshot());
		dt_capture_claim(reserved);
		has_committed = true;
	}

	error = dt_attempt(steps->create, arg);
	if (error != NULL && reserved != NIL)
	{
		dt_capture_release(reserved);
		dt_statement_commit_and_go_on(NIL);
	}
	if (error != NULL)
		ReThrowError(error);
	if (has_committed)
		PopActiveSnapshot();
}
