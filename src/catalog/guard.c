/*
 * guard.c
 *		The trigger that lets only a refresh write a dynamic table.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "fmgr.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "catalog/definition.h"
#include "catalog/guard.h"
#include "catalog/triggers.h"

/*
 * The depth keeps a user's trigger that fires before the guard from spending
 * the permit on a write of its own.
 */
static struct
{
	Oid relid;
	int trigger_depth;
	SubTransactionId subtransaction;
} permit;

static int
trigger_depth(void)
{
	return DatumGetInt32(OidFunctionCall0(F_PG_TRIGGER_DEPTH));
}

static void
end_transaction(XactEvent event, void *arg)
{
	permit.relid = InvalidOid;
}

static void
end_subtransaction(SubXactEvent event, SubTransactionId ending, SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB && ending <= permit.subtransaction)
		permit.relid = InvalidOid;
}

void
dt_guard_permit(Oid relid)
{
	static bool registered = false;

	if (!registered)
	{
		RegisterXactCallback(end_transaction, NULL);
		RegisterSubXactCallback(end_subtransaction, NULL);
		registered = true;
	}
	permit.trigger_depth = trigger_depth() + 1;
	permit.subtransaction = GetCurrentSubTransactionId();
	permit.relid = relid;
}

void
dt_guard_refuse(Relation rel)
{
	ereport(ERROR,
			errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("cannot change dynamic table \"%s\"", RelationGetRelationName(rel)),
			errhint("Its rows come from its query. Change the tables that the query reads."));
}

PG_FUNCTION_INFO_V1(dt_sql_guard);

Datum
dt_sql_guard(PG_FUNCTION_ARGS)
{
	Relation rel;

	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR,
				errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function \"%s\" was not called by trigger manager", "guard"));
	rel = ((TriggerData *) fcinfo->context)->tg_relation;

	if (permit.relid != RelationGetRelid(rel) || permit.trigger_depth != trigger_depth())
		dt_guard_refuse(rel);
	permit.relid = InvalidOid;
	return PointerGetDatum(NULL);
}

static HeapTuple
find_weakened_guard(Oid relid)
{
	HeapTuple guard = dt_trigger_find(relid, DT_GUARD);

	return guard != NULL && dt_trigger_form(guard)->tgenabled != TRIGGER_FIRES_ALWAYS ? guard :
																						NULL;
}

bool
dt_guard_repair(Oid relid)
{
	HeapTuple guard;

	/* Look before locking, or every refresh would hold up ALTER DYNAMIC TABLE. */
	if (find_weakened_guard(relid) == NULL)
		return false;

	dt_definition_lock(relid);
	guard = find_weakened_guard(relid);
	if (guard != NULL)
	{
		dt_trigger_form(guard)->tgenabled = TRIGGER_FIRES_ALWAYS;
		dt_trigger_update(guard);
	}
	return true;
}
