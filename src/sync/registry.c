/*
 * registry.c
 *		What dynamic-table-iceberg calls for both imports and exports.
 *
 * The server knows nothing of Iceberg.  It keeps a position for the program, which commits with
 * the rows of a mirror or with the consumption of an export's stream, and what the program reports.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "commands/trigger.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/catalog.h"
#include "base/relation.h"
#include "base/statement.h"
#include "catalog/definition.h"
#include "catalog/privileges.h"
#include "compat.h"
#include "stream/hidden.h"
#include "sync/registry.h"

#define MIRROR_TRIGGER "dynamic_table_mirror"
#define WRITTEN_MARK '*'

PG_FUNCTION_INFO_V1(dt_sql_register_mirror);
PG_FUNCTION_INFO_V1(dt_sql_unregister_mirror);
PG_FUNCTION_INFO_V1(dt_sql_note_mirror_write);
PG_FUNCTION_INFO_V1(dt_sql_lock_sync);
PG_FUNCTION_INFO_V1(dt_sql_store_sync_position);
PG_FUNCTION_INFO_V1(dt_sql_report_sync);

static bool
is_exported(Oid relid)
{
	DtDefinition *definition = dt_definition_load(relid);

	return definition != NULL && definition->catalog != NULL;
}

/* Locking */

/* A mirror has no grantees of OPERATE, so that leaves its owner. */
bool
dt_sync_is_permitted(Oid relid, Oid role)
{
	return dt_privilege_held(relid, role, DT_PRIVILEGE_OPERATE) &&
		   pg_class_aclcheck_ext(relid, role, ACL_SELECT, &(bool){false}) == ACLCHECK_OK;
}

static void
check_permitted(Oid relid)
{
	char *name = dt_relation_check_exists(relid);

	if (!dt_sync_is_permitted(relid, GetUserId()))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to sync table %s", name),
				errdetail("That needs its ownership, or OPERATE and SELECT on a dynamic table."));
}

/*
 * Waits for neither lock while holding the other.  A sync may go on to alter its mirror, and DDL
 * on the table may go on to take the sync lock.
 */
static void
lock_with_table(Oid relid)
{
	for (;;)
	{
		dt_syncs_lock(relid);
		if (ConditionalLockRelationOid(relid, AccessShareLock))
			return;
		dt_syncs_unlock(relid);
		LockRelationOid(relid, AccessShareLock);
		UnlockRelationOid(relid, AccessShareLock);
	}
}

/* A stranger must not get any lock.  Returns the table's entry, or NULL. */
static DtSync *
lock_entry(Oid relid)
{
	dt_catalog_check_exists();
	PreventCommandIfReadOnly("a sync with Iceberg");
	check_permitted(relid);
	lock_with_table(relid);
	check_permitted(relid);
	return dt_syncs_load(relid);
}

static void
load_again(void *arg)
{
	DtSync **sync = arg;

	*sync = dt_syncs_load((*sync)->relid);
}

static const char *
position_of(const DtSync *sync)
{
	return sync != NULL && sync->position != NULL ? sync->position : "";
}

/* The rows that an older snapshot sees do not go with the position. */
static void
check_snapshot(DtSync *sync)
{
	DtSync *seen = sync;

	if (!IsolationUsesXactSnapshot())
		return;
	dt_catalog_read_as_of_snapshot(load_again, &seen);
	if (strcmp(position_of(seen), position_of(sync)) != 0)
		ereport(ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to a concurrent sync of table \"%s\"",
					   get_rel_name(sync->relid)),
				errhint("The transaction might succeed if retried."));
}

DtSync *
dt_sync_lock(Oid relid)
{
	DtSync *sync = lock_entry(relid);

	if ((sync == NULL || !dt_syncs_is_mirror(sync)) && !is_exported(relid))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" is neither a mirror nor a dynamic Iceberg table",
					   get_rel_name(relid)));
	if (sync == NULL)
	{
		sync = palloc0(sizeof(DtSync));
		sync->relid = relid;
	}
	return sync;
}

/* The SQL functions */

/* A table that was restored by itself has the trigger already. */
static void
add_mirror_trigger(Oid relid)
{
	char *table = dt_relation_qualified_name(relid);

	dt_statement_run_text(psprintf("CREATE OR REPLACE TRIGGER " MIRROR_TRIGGER
								   " BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s"
								   " EXECUTE FUNCTION " DT_SCHEMA ".note_mirror_write()",
								   table));
	dt_statement_alter_table(relid,
							 list_make1(
								 dt_statement_command(AT_EnableAlwaysTrig, MIRROR_TRIGGER, NULL)));
}

Datum
dt_sql_register_mirror(PG_FUNCTION_ARGS)
{
	DtSync mirror = {PG_GETARG_OID(0),
					 text_to_cstring(PG_GETARG_TEXT_PP(1)),
					 text_to_cstring(PG_GETARG_TEXT_PP(2))};
	DtSync *former = lock_entry(mirror.relid);

	/* A crash or the end of a session would take the rows of any other, and leave the position. */
	if (get_rel_relkind(mirror.relid) != RELKIND_RELATION ||
		get_rel_persistence(mirror.relid) != RELPERSISTENCE_PERMANENT ||
		dt_definition_load(mirror.relid) != NULL)
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" cannot be a mirror", get_rel_name(mirror.relid)),
				errdetail("A mirror is an ordinary, permanent table."));
	if (former != NULL && dt_syncs_is_mirror(former))
		ereport(ERROR,
				errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("table \"%s\" is already a mirror of %s",
					   get_rel_name(mirror.relid),
					   former->identifier));
	dt_syncs_store(&mirror);
	add_mirror_trigger(mirror.relid);
	PG_RETURN_VOID();
}

Datum
dt_sql_unregister_mirror(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	DtSync *sync = lock_entry(relid);

	if (sync == NULL || !dt_syncs_is_mirror(sync))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" is not a mirror", get_rel_name(relid)));
	dt_syncs_forget(relid);
	if (OidIsValid(get_trigger_oid(relid, MIRROR_TRIGGER, true)))
		dt_statement_run_text(
			psprintf("DROP TRIGGER " MIRROR_TRIGGER " ON %s", dt_relation_qualified_name(relid)));
	PG_RETURN_VOID();
}

/*
 * After anyone else's write, a mirror's rows are no longer those of its position.  That is marked
 * and kept, since it also tells which field of the Iceberg table each column stands for.
 */
Datum
dt_sql_note_mirror_write(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;
	DtSync *sync;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_STATEMENT(trigger->tg_event))
		ereport(ERROR,
				errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function \"%s\" must be fired for each statement", "note_mirror_write"));
	if (dt_syncs_is_locked(RelationGetRelid(trigger->tg_relation)))
		return PointerGetDatum(NULL);
	dt_syncs_lock(RelationGetRelid(trigger->tg_relation));
	sync = dt_syncs_load(RelationGetRelid(trigger->tg_relation));
	if (sync != NULL && dt_syncs_is_mirror(sync) && sync->position != NULL &&
		sync->position[0] != WRITTEN_MARK)
	{
		sync->position = psprintf("%c%s", WRITTEN_MARK, sync->position);
		dt_syncs_store(sync);
	}
	return PointerGetDatum(NULL);
}

Datum
dt_sql_lock_sync(PG_FUNCTION_ARGS)
{
	DtSync *sync = dt_sync_lock(PG_GETARG_OID(0));

	check_snapshot(sync);
	if (sync->position == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(sync->position));
}

Datum
dt_sql_store_sync_position(PG_FUNCTION_ARGS)
{
	DtSync *sync = dt_sync_lock(PG_GETARG_OID(0));

	check_snapshot(sync);
	sync->position = text_to_cstring(PG_GETARG_TEXT_PP(1));
	dt_syncs_store(sync);
	PG_RETURN_VOID();
}

Datum
dt_sql_report_sync(PG_FUNCTION_ARGS)
{
	DtSync *sync = dt_sync_lock(PG_ARGISNULL(0) ? InvalidOid : PG_GETARG_OID(0));

	/* Two copies of the program report in any order, and their clocks may be ahead of ours. */
	if (!PG_ARGISNULL(1))
		sync->synced_as_of = Max(sync->synced_as_of,
								 Min(PG_GETARG_TIMESTAMPTZ(1), GetCurrentTimestamp()));
	sync->error = PG_ARGISNULL(2) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(2));
	dt_syncs_store(sync);
	PG_RETURN_VOID();
}

/* Following DDL */

static bool
has_ended(const DtSync *sync)
{
	return dt_syncs_is_mirror(sync) ? get_rel_name(sync->relid) == NULL : !is_exported(sync->relid);
}

void
dt_sync_follow_definition(Oid relid)
{
	DtSync *sync;

	if (is_exported(relid))
		return;

	/* The first sync may be making an entry. */
	dt_syncs_lock(relid);
	if ((sync = dt_syncs_load(relid)) == NULL || !has_ended(sync))
		return;
	dt_syncs_forget(relid);
	dt_hidden_stream_drop(sync->stream);
}

void
dt_sync_follow_drops(void)
{
	foreach_ptr(DtSync, sync, dt_syncs_load_all())
	{
		if (CheckRelationOidLockedByMe(sync->relid, AccessExclusiveLock, false))
			dt_sync_follow_definition(sync->relid);
	}
}
