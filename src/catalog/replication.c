/*
 * replication.c
 *		Dynamic tables in publications and subscriptions.
 *
 * A subscriber whose schema is a copy of its publisher's has the same dynamic
 * tables, and computes their rows itself.  So no subscription includes them.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_subscription.h"
#include "catalog/pg_subscription_rel.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "replication/logicalworker.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "base/catalog.h"
#include "catalog/guard.h"
#include "catalog/partitions.h"
#include "catalog/replication.h"
#include "catalog/state.h"
#include "catalog/triggers.h"
#include "compat.h"

/*
 * An apply worker fires no statement trigger.  It also remembers that a name is
 * subscribed, even after a dynamic table has taken that name; the error makes it
 * start afresh.
 */
static const DtTriggerSpec replica_guard = {
	.name = "dynamic_table_replica_guard",
	.schema = DT_INTERNAL_SCHEMA,
	.function = "replica_guard",
	.type = TRIGGER_TYPE_ROW | TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE,
	.firing = TRIGGER_FIRES_ON_REPLICA,
	.internal = true,
};

/* Would PostgreSQL refuse to update or delete its rows? */
static bool
lacks_identity(Relation rel)
{
	PublicationDesc published;

	if (rel->rd_rel->relreplident != REPLICA_IDENTITY_DEFAULT ||
		OidIsValid(RelationGetReplicaIndex(rel)))
		return false;
	RelationBuildPublicationDesc(rel, &published);
	return published.pubactions.pubupdate || published.pubactions.pubdelete;
}

/* ALTER TABLE would lock out readers.  The setting matters only to the one writer, who is us. */
static void
set_full_identity(Oid relid)
{
	Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple;

	LockRelationOid(relid, ShareUpdateExclusiveLock);
	tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	((Form_pg_class) GETSTRUCT(tuple))->relreplident = REPLICA_IDENTITY_FULL;
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

/* Whoever has a table's lock must not hold up the statement.  Its next refresh does this too. */
void
dt_replication_follow_publications(void)
{
	List *relids = NIL;

	foreach_oid(table, dt_state_all_tables())
		relids = list_concat(lappend_oid(relids, table), dt_partitions_of(table, NoLock));
	foreach_oid(relid, relids)
	{
		Relation rel;
		bool needs_identity = false;

		if (!ConditionalLockRelationOid(relid, ShareUpdateExclusiveLock))
			continue;

		/* FOR ALL TABLES does not invalidate a table that this transaction has created. */
		dt_state_announce(relid);
		if ((rel = try_table_open(relid, NoLock)) != NULL)
		{
			needs_identity = lacks_identity(rel);
			table_close(rel, NoLock);
		}
		if (needs_identity)
			set_full_identity(relid);
		UnlockRelationOid(relid, ShareUpdateExclusiveLock);
	}
}

static bool
has_replica_guard(Relation rel)
{
	Oid function = dt_catalog_function(replica_guard.schema, replica_guard.function);

	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
	{
		if (rel->trigdesc->triggers[i].tgfoid == function &&
			rel->trigdesc->triggers[i].tgisinternal)
			return true;
	}
	return false;
}

PG_FUNCTION_INFO_V1(dt_sql_replica_guard);

Datum
dt_sql_replica_guard(PG_FUNCTION_ARGS)
{
	if (CALLED_AS_TRIGGER(fcinfo) && IsLogicalWorker())
		dt_guard_refuse(((TriggerData *) fcinfo->context)->tg_relation);
	return PointerGetDatum(NULL);
}

static void
unsubscribe(Oid subscription, Oid relid)
{
	ereport(NOTICE,
			errmsg("dynamic table \"%s\" is left out of subscription \"%s\"",
				   get_rel_name(relid),
				   get_subscription_name(subscription, false)),
			errdetail("Its rows come from its query."));
	RemoveSubscriptionRel(subscription, relid);
	CommandCounterIncrement();
}

/* Of all dynamic tables if "relid" is invalid. */
static void
unsubscribe_tables(Oid relid)
{
	Relation catalog = table_open(SubscriptionRelRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	HeapTuple tuple;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_subscription_rel member = (Form_pg_subscription_rel) GETSTRUCT(tuple);
		Oid table = dt_partitions_table(member->srrelid);

		if (OidIsValid(relid) ? table == relid : dt_trigger_find(table, DT_GUARD) != NULL)
			unsubscribe(member->srsubid, member->srrelid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

void
dt_replication_unsubscribe(void)
{
	unsubscribe_tables(InvalidOid);
}

/* The transaction that copies a table's rows also moves it past these two states. */
List *
dt_replication_copies(void)
{
	Relation catalog = table_open(SubscriptionRelRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, GetActiveSnapshot(), 0, NULL);
	List *copies = NIL;
	HeapTuple tuple;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_subscription_rel member = (Form_pg_subscription_rel) GETSTRUCT(tuple);
		DtInitialCopy *copy = palloc(sizeof(DtInitialCopy));

		copy->relid = member->srrelid;
		copy->done = member->srsubstate != SUBREL_STATE_INIT &&
					 member->srsubstate != SUBREL_STATE_DATASYNC;
		copy->changed_by = HeapTupleHeaderGetXmin(tuple->t_data);
		copies = lappend(copies, copy);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return copies;
}

/* CountDBSubscriptions() would keep its lock, and DROP SUBSCRIPTION waiting. */
static bool
database_subscribes(void)
{
	Relation catalog = table_open(SubscriptionRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	bool found = false;
	HeapTuple tuple;

	while (!found && HeapTupleIsValid(tuple = systable_getnext(scan)))
		found = ((Form_pg_subscription) GETSTRUCT(tuple))->subdbid == MyDatabaseId;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

void
dt_replication_prepare(Oid relid)
{
	Relation rel = table_open(relid, NoLock);
	bool needs_identity = lacks_identity(rel);
	bool needs_guard = !has_replica_guard(rel) && database_subscribes();

	table_close(rel, NoLock);
	if (needs_identity)
		set_full_identity(relid);
	if (needs_guard)
	{
		dt_trigger_tie_to_guard(dt_partitions_table(relid),
								TriggerRelationId,
								dt_trigger_install(relid, &replica_guard, NIL));

		/* A restore can make a subscribed table dynamic. */
		unsubscribe_tables(relid);
		foreach_oid(partition, dt_partitions_of(relid, AccessShareLock))
			dt_replication_prepare(partition);
	}
}
