/*
 * writes.c
 *		The function of the guard trigger, and the one write that it lets any user make.
 *
 * A test suite empties all tables in one TRUNCATE.  That may include a dynamic table,
 * which is then rebuilt.  Without any of its sources the statement is taken for a mistake.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "commands/trigger.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/lock.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/catalog.h"
#include "base/dump_session.h"
#include "base/locking.h"
#include "catalog/guard.h"
#include "catalog/partitions.h"
#include "catalog/privileges.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "compat.h"
#include "ddl/matview/upstream.h"
#include "refresh/filter/frozen.h"
#include "refresh/stages/once_saved.h"

static bool
is_ordinary_table(Oid relid)
{
	return dt_relkind_is_table(get_rel_relkind(relid)) && relid >= FirstNormalObjectId &&
		   dt_state_load(dt_partitions_table(relid)) == NULL;
}

static bool
is_open(Oid relid)
{
	Relation rel = RelationIdGetRelation(relid);
	bool by_another = rel->rd_refcnt > 1;

	RelationClose(rel);
	return by_another;
}

/*
 * The ordinary tables that the running TRUNCATE empties.  A trigger is not told of them, and
 * a hook would miss those that CASCADE adds, or the whole statement if the library was not
 * loaded yet.  But the statement has them all open, and locked exclusively.
 */
static List *
tables_being_truncated(void)
{
	LockData *locks = GetLockStatusData();
	List *relids = NIL;

	for (int i = 0; i < locks->nelements; i++)
	{
		LockInstanceData *lock = &locks->locks[i];
		Oid relid = lock->locktag.locktag_field2;

		if (lock->pid == MyProcPid && lock->locktag.locktag_type == LOCKTAG_RELATION &&
			(lock->holdMask & LOCKBIT_ON(AccessExclusiveLock)) != 0 && is_ordinary_table(relid) &&
			is_open(relid))
			relids = lappend_oid(relids, relid);
	}
	pfree(locks->locks);
	return relids;
}

/* The ordinary tables upstream of a dynamic table, with their partitions and children. */
static List *
tables_upstream(Oid relid)
{
	List *tables = NIL;

	foreach_oid(input, dt_matview_upstream(relid))
	{
		if (is_ordinary_table(input))
			tables = list_concat(tables, find_all_inheritors(input, NoLock, NULL));
	}
	return tables;
}

/* A table that reads none, as a calendar does, can be emptied with any other. */
static bool
is_truncated_with_source(Oid relid)
{
	List *truncated = tables_being_truncated();
	List *upstream = tables_upstream(relid);

	foreach_oid(table, truncated)
	{
		if (upstream == NIL || list_member_oid(upstream, table))
			return true;
	}
	return false;
}

static bool
has_frozen_rows(Oid relid)
{
	DtDefinition *definition = dt_definition_load(relid);
	DtSavedUser user;
	int64 count;

	if (definition->frozen.text == NULL)
		return false;

	/* The transaction's own snapshot could be older than some of them. */
	dt_settings_enter(definition, &user);
	PushCopiedSnapshot(GetLatestSnapshot());
	count = dt_frozen_count(relid, dt_frozen_region(definition, dt_state_load(relid)));
	PopActiveSnapshot();
	dt_settings_leave(&user);
	return count > 0;
}

/* Its consumers learn of it as they do for any source, through their capture. */
static void
admit_truncation(Relation rel)
{
	Oid relid = RelationGetRelid(rel);

	if (!dt_catalog_exists() || dt_state_load(relid) == NULL || !is_truncated_with_source(relid))
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot change dynamic table \"%s\"", RelationGetRelationName(rel)),
				errhint("Its rows come from its query. It can be truncated only together with a "
						"table that the query reads."));
	if (has_frozen_rows(relid))
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot truncate dynamic table \"%s\", which has frozen rows",
					   RelationGetRelationName(rel)),
				errdetail("No refresh could compute them again."),
				errhint("Its owner can first DELETE them, or use "
						"ALTER DYNAMIC TABLE ... UNSET IMMUTABLE WHERE."));

	dt_once_saved_discard(relid);
	dt_state_invalidate(relid, "the table was truncated");
}

/* The lock keeps the restore's other sessions from doing the same. */
static void
note_filled(Oid relid)
{
	DtState *state;

	(void) dt_locking_take(DT_LOCK_REFRESH, relid, true);
	state = dt_state_load(relid);
	if (state == NULL || state->initialized)
		return;
	state->initialized = true;
	dt_state_store(state);
	dt_state_announce(relid);
}

/*
 * A parallel restore creates a guard once its table has its rows, which a partitioned table has
 * from the start.  Whatever is let in here, the first refresh compares with the query.
 */
static bool
admits_restore(TriggerData *trigger, Oid relid)
{
	DtState *state;

	if (!dt_session_replays_dump() || !dt_is_partitioned(relid) || !dt_catalog_exists() ||
		!dt_owns_relation(relid, GetUserId()) || InSecurityRestrictedOperation())
		return false;
	state = dt_state_load(relid);
	if (state == NULL || state->data_timestamp != 0 || state->rebuild_reason == NULL)
		return false;
	if (TRIGGER_FIRED_BY_TRUNCATE(trigger->tg_event))
		return RelationGetRelid(trigger->tg_relation) != relid &&
			   RelationGetNumberOfBlocks(trigger->tg_relation) == 0;
	if (!TRIGGER_FIRED_BY_INSERT(trigger->tg_event))
		return false;
	if (!state->initialized)
		note_filled(relid);
	return true;
}

static TriggerData *
trigger_data(FunctionCallInfo fcinfo, const char *function)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR,
				errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function \"%s\" was not called by trigger manager", function));
	return (TriggerData *) fcinfo->context;
}

PG_FUNCTION_INFO_V1(dt_sql_guard);

Datum
dt_sql_guard(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = trigger_data(fcinfo, "guard");

	if (dt_guard_admits(trigger) || admits_restore(trigger, RelationGetRelid(trigger->tg_relation)))
		return PointerGetDatum(NULL);

	/* Code that a refresh runs must not empty a table under it. */
	if (TRIGGER_FIRED_BY_TRUNCATE(trigger->tg_event) && !InSecurityRestrictedOperation())
		admit_truncation(trigger->tg_relation);
	else
		dt_guard_refuse(trigger->tg_relation);
	return PointerGetDatum(NULL);
}

/* If the statement truncates the whole table, that one's guard decides. */
static bool
is_truncated_with_table(TriggerData *trigger, Oid relid)
{
	return TRIGGER_FIRED_BY_TRUNCATE(trigger->tg_event) &&
		   CheckRelationOidLockedByMe(relid, AccessExclusiveLock, false) && is_open(relid);
}

PG_FUNCTION_INFO_V1(dt_sql_partition_guard);

Datum
dt_sql_partition_guard(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = trigger_data(fcinfo, "partition_guard");
	Oid relid = dt_partitions_parent(RelationGetRelid(trigger->tg_relation));

	if (OidIsValid(relid) && !dt_guard_admits(trigger) &&
		!is_truncated_with_table(trigger, relid) && !admits_restore(trigger, relid))
		dt_guard_refuse(trigger->tg_relation);
	return PointerGetDatum(NULL);
}
