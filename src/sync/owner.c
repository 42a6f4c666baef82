/*
 * owner.c
 *		Let one role sync the tables of others, without running their code with its privileges.
 *
 * A table's triggers, constraints, indexes and casts are its owner's code.  That code could undo
 * SET ROLE, so we change the user as a SECURITY DEFINER function does, but until the transaction
 * has ended, which includes its deferred triggers.
 */
#include "postgres.h"

#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/rls.h"

#include "base/relation.h"
#include "compat.h"
#include "sync/registry.h"

PG_FUNCTION_INFO_V1(dt_sql_sync_as_owner);

static bool has_changed_user = false;

/* A rollback restores the user by itself. */
static void
at_transaction_event(XactEvent event, void *arg)
{
	if (!has_changed_user ||
		(event != XACT_EVENT_COMMIT && event != XACT_EVENT_PREPARE && event != XACT_EVENT_ABORT))
		return;
	has_changed_user = false;
	SetUserIdAndSecContext(GetOuterUserId(), 0);
}

static void
change_user(Oid user, int security_context)
{
	static bool registered = false;

	if (InLocalUserIdChange() || InSecurityRestrictedOperation())
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot sync as another role within a security-restricted operation"));
	dt_check_can_set_role(GetUserId(), user);
	if (!registered)
		RegisterXactCallback(at_transaction_event, NULL);
	registered = has_changed_user = true;
	SetUserIdAndSecContext(user, security_context | SECURITY_LOCAL_USERID_CHANGE);
}

Datum
dt_sql_sync_as_owner(PG_FUNCTION_ARGS)
{
	DtSync *sync = dt_sync_lock(PG_GETARG_OID(0));
	Oid owner = dt_relation_owner(sync->relid);
	bool sees_all = check_enable_rls(sync->relid, InvalidOid, true) != RLS_ENABLED;

	/* Either the owner has nothing to gain, or the caller would gain. */
	if (has_privs_of_role(owner, GetUserId()) || !has_privs_of_role(GetUserId(), owner))
		PG_RETURN_BOOL(false);

	/* An export has the rows that the caller sees, whatever the policies show to the owner. */
	if (!sees_all && !dt_syncs_is_mirror(sync))
		PG_RETURN_BOOL(false);
	change_user(owner,
				sees_all && check_enable_rls(sync->relid, owner, true) == RLS_ENABLED ?
					SECURITY_NOFORCE_RLS :
					0);
	PG_RETURN_BOOL(true);
}
