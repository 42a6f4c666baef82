/*
 * lookup.c
 *		Find and lock the dynamic tables and streams that a command names.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/syscache.h"

#include "compat.h"
#include "ddl/commands/lookup.h"
#include "stream/definition.h"

/* Runs before the lock is asked for, so that a stranger cannot queue for it. */
static void
check_privilege(const RangeVar *name, Oid relid, Oid old_relid, void *privilege)
{
	if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		dt_privilege_check(relid, *(DtPrivilege *) privilege);
}

Oid
dt_lookup_table(RangeVar *name, DtPrivilege privilege, LOCKMODE lockmode, bool missing_ok)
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

/* NIL if one is missing and may be. */
static List *
find_tables(List *names, DtPrivilege privilege, bool missing_ok)
{
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, names)
		relids = lappend_oid(relids, dt_lookup_table(lfirst(cell), privilege, NoLock, missing_ok));
	return list_member_oid(relids, InvalidOid) ? NIL : relids;
}

List *
dt_lookup_and_lock(List *names, DtPrivilege privilege, DtTableLock kind,
				   DtSourcesFunction sources_of, bool missing_ok)
{
	List *relids = find_tables(names, privilege, missing_ok);

	/* Whoever we waited for may have renamed or dropped a table, or changed what it reads. */
	while (relids != NIL)
	{
		List *locked = relids;
		List *sources = sources_of != NULL ? sources_of(linitial_oid(locked)) : NIL;

		dt_locking_acquire(kind, locked, sources);
		relids = find_tables(names, privilege, missing_ok);
		if (equal(relids, locked) &&
			(sources_of == NULL || equal(sources, sources_of(linitial_oid(locked)))))
			break;
		dt_locking_release(kind, locked, sources);
	}
	return relids;
}

static void
check_stream_owner(const RangeVar *name, Oid relid, Oid old_relid, void *unused)
{
	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		return;
	dt_stream_check(relid);
	if (!dt_owns_relation(relid, GetUserId()))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of stream %s", name->relname));
}

Oid
dt_lookup_stream(const RangeVar *name, LOCKMODE mode, bool missing_ok)
{
	Oid relid = RangeVarGetRelidExtended(name, mode, RVR_MISSING_OK, check_stream_owner, NULL);

	if (!OidIsValid(relid) && !missing_ok)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("stream \"%s\" does not exist", name->relname));
	if (!OidIsValid(relid))
		ereport(NOTICE, errmsg("stream \"%s\" does not exist, skipping", name->relname));
	return relid;
}
