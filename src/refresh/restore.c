/*
 * restore.c
 *		Keep scheduled refreshes out of the way of a restore.
 *
 * A parallel restore creates a guard as soon as that one table has its rows.  A
 * refresh would then read sources that are still empty, and could create an index
 * under a name that the restore has yet to use.
 *
 * Nothing tells the server that a restore has ended, or which connections belong
 * to it.  But the one that creates a guard stays until all are done, and they all
 * log in as one role and never pause for long.  So a role is restoring while
 *
 *	- a session of it that created a guard is connected, and
 *	- one that replays a dump has just worked, or what it began then still runs.
 *
 * The second condition ends the wait for a session that stays in a pool.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "utils/acl.h"
#include "utils/backend_status.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/catalog.h"
#include "base/dump_session.h"
#include "base/relation.h"
#include "base/shared.h"
#include "compat.h"
#include "refresh/restore.h"

/* The longest that a restore is expected to take between two statements. */
#define MAX_PAUSE_MS 5000

/* There is one for each role that has a session that created a guard. */
typedef struct Restore
{
	DtSharedKey key;
	int nsessions;
	TimestampTz last_work;
} Restore;

static DtSharedHash restores = {"dynamic_table restores", sizeof(Restore)};
static bool is_counted;

static void
leave_restore(int code, Datum arg)
{
	Restore *restore = dt_shared_find(&restores, GetAuthenticatedUserId(), true);

	if (--restore->nsessions == 0)
		dshash_delete_entry(restores.table, restore);
	else
		dshash_release_lock(restores.table, restore);
}

void
dt_restore_note_guard(void)
{
	Restore *restore = dt_shared_enter(&restores, GetAuthenticatedUserId());

	restore->nsessions += !is_counted;
	restore->last_work = GetCurrentTimestamp();
	dshash_release_lock(restores.table, restore);
	if (!is_counted)
		before_shmem_exit(leave_restore, (Datum) 0);
	is_counted = true;
}

void
dt_restore_note_work(void)
{
	Restore *restore;

	if (!dt_session_replays_dump() || !dt_catalog_exists() ||
		(restore = dt_shared_find(&restores, GetAuthenticatedUserId(), true)) == NULL)
		return;
	restore->last_work = GetCurrentTimestamp();
	dshash_release_lock(restores.table, restore);
}

/* Is a session still at something that it began by that time? */
static bool
is_busy_since(const LocalPgBackendStatus *session, TimestampTz begun_by)
{
	const PgBackendStatus *status = &session->backendStatus;
	bool running = status->st_state == STATE_RUNNING;

	if (running && status->st_activity_start_timestamp <= begun_by)
		return true;
	if (!TransactionIdIsValid(session->backend_xid))
		return false;

	/* Without track_activities, nothing else shows. */
	if (status->st_state == STATE_DISABLED)
		return true;

	/* A dump made with --inserts loads a table by many statements in one transaction. */
	return status->st_xact_start_timestamp <= begun_by &&
		   (running || !TimestampDifferenceExceeds(status->st_state_start_timestamp,
												   GetCurrentTimestamp(),
												   MAX_PAUSE_MS));
}

static bool
is_still_working(Oid role, TimestampTz begun_by)
{
	int nsessions = pgstat_fetch_stat_numbackends();

	for (int i = 1; i <= nsessions; i++)
	{
		const LocalPgBackendStatus *session = dt_backend_status(i);
		const PgBackendStatus *status = &session->backendStatus;

		if (status->st_backendType == B_BACKEND && status->st_databaseid == MyDatabaseId &&
			status->st_userid == role && status->st_procpid != MyProcPid &&
			is_busy_since(session, begun_by))
			return true;
	}
	return false;
}

static bool
has_just_worked(Oid role, TimestampTz *deadline)
{
	Restore restore;

	dt_shared_copy(&restores, role, &restore);
	*deadline = TimestampTzPlusMilliseconds(restore.last_work, MAX_PAUSE_MS);
	return GetCurrentTimestamp() < *deadline;
}

static bool
is_restoring(Oid role)
{
	TimestampTz deadline;

	/* A long statement may end, and leave its mark, between the first look and the second. */
	return has_just_worked(role, &deadline) || is_still_working(role, deadline) ||
		   has_just_worked(role, &deadline);
}

/* Only a role that could have created the table's guard can hold it up. */
bool
dt_restore_is_under_way(Oid relid)
{
	List *roles = dt_shared_oids(&restores);
	Oid owner = dt_relation_owner(relid);

	foreach_oid(role, roles)
	{
		if (is_member_of_role(role, owner) && is_restoring(role))
			return true;
	}
	return false;
}

static bool
is_our_worker(void)
{
	return MyBgworkerEntry != NULL &&
		   strcmp(MyBgworkerEntry->bgw_library_name, "dynamic_table") == 0;
}

/* A restore brings a pg_cron job back before the guards, and its refresh looks like any user's. */
static bool
may_be_unattended(const DtDefinition *definition)
{
	return is_our_worker() || (definition->schedule != NULL && !is_counted);
}

void
dt_restore_check(const DtDefinition *definition, const DtState *state)
{
	Oid relid = definition->relid;

	if (state->data_timestamp == 0 && may_be_unattended(definition) &&
		dt_restore_is_under_way(relid))
		ereport(ERROR,
				errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				errmsg("the database is being restored"),
				errdetail("Dynamic table \"%s\" will be refreshed when the restore has ended.",
						  get_rel_name(relid)));
}
