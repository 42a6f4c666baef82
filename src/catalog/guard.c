/*
 * guard.c
 *		The trigger that lets only a refresh write a dynamic table.
 *
 * It also lets in the owner's UPDATE and DELETE if there is a frozen region.  The
 * erasure trigger then checks each row.  For TRUNCATE, see ddl/writes.c.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/definition.h"
#include "catalog/guard.h"
#include "catalog/partitions.h"
#include "catalog/triggers.h"
#include "compat.h"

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
	permit.trigger_depth = dt_trigger_depth() + 1;
	permit.subtransaction = GetCurrentSubTransactionId();
	permit.relid = relid;
}

void
dt_guard_refuse(Relation rel)
{
	Oid relid = dt_partitions_table(RelationGetRelid(rel));

	ereport(ERROR,
			errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("cannot change dynamic table \"%s\"", get_rel_name(relid)),
			relid != RelationGetRelid(rel) ?
				errdetail("Table \"%s\" is a partition of it.", RelationGetRelationName(rel)) :
				0,
			dt_guard_allows_erasure(relid) ?
				errhint("Only its owner can, by UPDATE or DELETE of frozen rows.") :
				errhint("Its rows come from its query. Change the tables that the query reads."));
}

void
dt_guard_provide_erasure(const DtDefinition *definition)
{
	Oid relid = definition->relid;

	if (definition->frozen.text == NULL || dt_trigger_find(relid, DT_ERASURE) != NULL)
		return;
	dt_trigger_tie_to_guard(relid, TriggerRelationId, dt_trigger_create(relid, DT_ERASURE, NIL));
	dt_guard_cover_partitions(relid);
}

/* The trigger outlasts the region, because dropping it would lock out readers. */
bool
dt_guard_allows_erasure(Oid relid)
{
	HeapTuple erasure = dt_trigger_find(relid, DT_ERASURE);
	DtDefinition *definition = erasure != NULL ? dt_definition_load(relid) : NULL;

	return definition != NULL && definition->frozen.text != NULL &&
		   dt_trigger_form(erasure)->tgenabled == TRIGGER_FIRES_ALWAYS;
}

/* Neither code that a refresh runs nor the action of a foreign key speaks for the owner. */
static bool
is_erasure(TriggerData *trigger)
{
	Oid relid = dt_partitions_table(RelationGetRelid(trigger->tg_relation));

	return (TRIGGER_FIRED_BY_UPDATE(trigger->tg_event) ||
			TRIGGER_FIRED_BY_DELETE(trigger->tg_event)) &&
		   !InSecurityRestrictedOperation() && !InNoForceRLSOperation() &&
		   dt_owns_relation(relid, GetUserId()) && dt_guard_allows_erasure(relid);
}

bool
dt_guard_admits(TriggerData *trigger)
{
	if (is_erasure(trigger))
		return true;
	if (permit.relid != RelationGetRelid(trigger->tg_relation) ||
		permit.trigger_depth != dt_trigger_depth())
		return false;
	permit.relid = InvalidOid;
	return true;
}

static HeapTuple
find_weakened(Oid relid, DtTriggerKind kind)
{
	HeapTuple trigger = dt_trigger_find(relid, kind);

	return trigger != NULL && dt_trigger_form(trigger)->tgenabled != TRIGGER_FIRES_ALWAYS ?
			   trigger :
			   NULL;
}

static void
enable_always(Oid relid, DtTriggerKind kind)
{
	HeapTuple trigger = find_weakened(relid, kind);

	if (trigger == NULL)
		return;
	dt_trigger_form(trigger)->tgenabled = TRIGGER_FIRES_ALWAYS;
	dt_trigger_update(trigger);
}

static bool
repair(Oid relid, DtTriggerKind kind)
{
	/* Look before locking, or every refresh would hold up ALTER DYNAMIC TABLE. */
	if (find_weakened(relid, kind) == NULL)
		return false;

	dt_definition_lock(relid);
	enable_always(relid, kind);
	return true;
}

/* As the relcache has them, which spares a scan.  Disabling one would have waited for our lock. */
static bool
all_triggers_always_fire(Oid relid)
{
	Relation rel = table_open(relid, NoLock);
	bool always = true;

	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
		always &= rel->trigdesc->triggers[i].tgenabled == TRIGGER_FIRES_ALWAYS;
	table_close(rel, NoLock);
	return always;
}

/* DISABLE TRIGGER ALL takes both, but without its erasure trigger a table admits no write. */
bool
dt_guard_repair(Oid relid)
{
	if (all_triggers_always_fire(relid) || !repair(relid, DT_GUARD))
		return false;
	(void) repair(relid, DT_ERASURE);
	return true;
}

/*
 * Partitions
 *
 * A statement that names a partition fires only that one's statement triggers.  These are
 * internal, so a dump has none of them, and the table's own guard brings them back.
 */

static void
provide_on_partition(Oid relid, Oid partition, DtTriggerKind kind)
{
	if (dt_trigger_find(partition, kind) == NULL)
		dt_trigger_tie_to_guard(relid, TriggerRelationId, dt_trigger_create(partition, kind, NIL));
	else
		enable_always(partition, kind);
}

void
dt_guard_cover_partition(Oid relid, Oid partition)
{
	provide_on_partition(relid, partition, DT_PARTITION_GUARD);
	if (dt_trigger_find(relid, DT_ERASURE) != NULL)
		provide_on_partition(relid, partition, DT_PARTITION_ERASURE);
}

void
dt_guard_cover_partitions(Oid relid)
{
	foreach_oid(partition, dt_partitions_of(relid, AccessShareLock))
		dt_guard_cover_partition(relid, partition);
}

bool
dt_guard_is_weak_on(Oid partition)
{
	return dt_trigger_find(partition, DT_PARTITION_GUARD) == NULL ||
		   find_weakened(partition, DT_PARTITION_GUARD) != NULL ||
		   find_weakened(partition, DT_PARTITION_ERASURE) != NULL;
}

void
dt_guard_uncover(Oid former_partition)
{
	for (DtTriggerKind kind = DT_PARTITION_GUARD; kind <= DT_PARTITION_ERASURE; kind++)
	{
		HeapTuple trigger = dt_trigger_find(former_partition, kind);

		if (trigger != NULL)
			performDeletion(&(ObjectAddress){TriggerRelationId, dt_trigger_form(trigger)->oid, 0},
							DROP_RESTRICT,
							PERFORM_DELETION_INTERNAL);
	}
	CommandCounterIncrement();
}
