/*
 * session_user.c
 *		Make a table's owner the session's user for a while.
 *
 * A policy may test session_user, which is a superuser in a worker and the caller
 * elsewhere.  SET SESSION AUTHORIZATION would undo itself on abort, but only a session
 * that a superuser opened may use it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/guc_tables.h"
#include "utils/memutils.h"

#include "catalog/session_user.h"
#include "compat.h"

typedef struct Identity
{
	Oid user;
	bool user_is_superuser;
	char *name; /* the value of session_authorization */
	Oid role;	/* InvalidOid unless one was set */
	bool role_is_superuser;
} Identity;

typedef struct Change
{
	struct Change *outer;
	SubTransactionId subtransaction;
	int guc_level;
	Identity former;
	NameData name;
} Change;

static Change *innermost; /* in TopTransactionContext */
static char **session_authorization;

static void
assume(const Identity *identity)
{
	Oid current_user;
	int security_context;

	/* These calls expect no restriction, and change the current user too. */
	GetUserIdAndSecContext(&current_user, &security_context);
	SetUserIdAndSecContext(current_user, 0);
	SetSessionAuthorization(identity->user, identity->user_is_superuser);
	SetCurrentRoleId(identity->role, identity->role_is_superuser);
	SetUserIdAndSecContext(current_user, security_context);
	*session_authorization = identity->name;
}

static void
undo(void)
{
	Change *change = innermost;

	innermost = change->outer;
	assume(&change->former);
	pfree(change);
}

/* Both run before PostgreSQL undoes the transaction's SET ROLE, if any. */
static void
end_transaction(XactEvent event, void *arg)
{
	while (innermost != NULL)
		undo();
}

static void
end_subtransaction(SubXactEvent event, SubTransactionId ending, SubTransactionId parent, void *arg)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && innermost != NULL &&
		   innermost->subtransaction >= ending)
		undo();
}

void
dt_session_user_enter(Oid user, int guc_level)
{
	Change *change;

	if (user == GetSessionUserId() && !OidIsValid(GetCurrentRoleId()))
		return;
	if (session_authorization == NULL)
	{
		session_authorization =
			((struct config_string *) dt_find_setting("session_authorization"))->variable;
		RegisterXactCallback(end_transaction, NULL);
		RegisterSubXactCallback(end_subtransaction, NULL);
	}

	change = MemoryContextAlloc(TopTransactionContext, sizeof(Change));
	*change = (Change){innermost, GetCurrentSubTransactionId(), guc_level};
	change->former = (Identity){GetSessionUserId(),
								GetSessionUserIsSuperuser(),
								*session_authorization,
								GetCurrentRoleId(),
								strcmp(GetConfigOption("is_superuser", false, false), "on") == 0};
	namestrcpy(&change->name, GetUserNameFromId(user, false));
	innermost = change;
	assume(&(Identity){user, superuser_arg(user), NameStr(change->name)});
}

void
dt_session_user_leave(int guc_level)
{
	while (innermost != NULL && innermost->guc_level >= guc_level)
		undo();
}
