/*
 * support.c
 *		What the commands and the event triggers have in common.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/comment.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/attempt.h"
#include "binding/anchor.h"
#include "binding/binding.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "catalog/triggers.h"
#include "ddl/commands/support.h"
#include "refresh/clustering.h"
#include "refresh/reshape.h"
#include "scheduler/scheduler.h"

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

typedef struct Rebinding
{
	Oid relid;
	bool wait;
	bool retyped;
} Rebinding;

static void
bind_as_owner(void *arg)
{
	Rebinding *rebinding = arg;
	DtDefinition *definition = dt_definition_load(rebinding->relid);
	DtSavedUser saved;

	if (definition == NULL)
		return;
	dt_settings_enter(definition, &saved);
	(void) dt_reshape_bind(definition, rebinding->wait, &rebinding->retyped);
	dt_settings_leave(&saved);
}

/* Returns the error, if the query does not bind. */
static ErrorData *
try_to_bind(Oid relid, bool wait)
{
	Rebinding rebinding = {relid, wait};
	ErrorData *error;

	check_stack_depth();
	if (dt_binding_is_valid(relid))
		return NULL;
	dt_state_lock(relid, true);
	error = dt_attempt_unless_transient(bind_as_owner, &rebinding);
	if (error != NULL || !rebinding.retyped)
		return error;

	/* If it had to be emptied, reads fail until it is filled. */
	if (!dt_state_load(relid)->initialized)
		dt_scheduler_notify();
	dt_ddl_bind_dependents(relid);
	return NULL;
}

void
dt_ddl_bind(Oid relid)
{
	(void) try_to_bind(relid, true);
}

/* We hold the source exclusively, so we must not wait for the others. */
void
dt_ddl_bind_dependents(Oid source)
{
	List *dependents = dt_anchor_dependents(RelationRelationId, source, 0);
	ListCell *cell;

	foreach(cell, dependents)
	{
		ErrorData *error = try_to_bind(lfirst_oid(cell), false);

		if (error != NULL)
			ereport(WARNING,
					errmsg("dynamic table \"%s\" no longer fits table \"%s\"",
						   get_rel_name(lfirst_oid(cell)),
						   get_rel_name(source)),
					errdetail("It keeps its rows, but its refreshes will fail: %s.",
							  error->message),
					errhint(DT_REDEFINE_HINT));
	}
}

bool
dt_ddl_is_dynamic(Oid relid)
{
	return OidIsValid(relid) && dt_trigger_find(relid, DT_GUARD) != NULL;
}

void
dt_ddl_store_comment(Oid relid, AttrNumber attnum, const char *comment)
{
	char *present = GetComment(relid, RelationRelationId, attnum);

	if (strcmp(present != NULL ? present : "", comment != NULL ? comment : "") == 0)
		return;

	/* The lock that COMMENT takes. */
	LockRelationOid(relid, ShareUpdateExclusiveLock);
	CreateComments(relid, RelationRelationId, attnum, comment);
}

void
dt_ddl_recluster(const DtDefinition *definition)
{
	DtSavedUser saved;

	dt_clustering_drop(definition->relid);
	dt_settings_enter(definition, &saved);
	dt_clustering_provide(definition);
	dt_settings_leave(&saved);
}
