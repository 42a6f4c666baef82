/*
 * drop.c
 *		Make way for DROP ... CASCADE of a relation.
 *
 * Two DROP ... CASCADE statements could deadlock over anchors: PostgreSQL locks
 * what depends on a relation in the order that it finds it.  dbt drops several
 * tables at once, and through their views each may reach the anchors of the same
 * dynamic tables in another order.  So we take those locks beforehand: first the
 * relations, which lets no further query be bound to them.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "binding/anchor.h"
#include "binding/dependents.h"
#include "catalog/privileges.h"
#include "compat.h"
#include "ddl/events/events.h"

/* Those that the user may drop.  A partition must be locked after its parent. */
static List *
find_targets(const DropStmt *stmt)
{
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, stmt->objects)
	{
		Oid relid = RangeVarGetRelid(makeRangeVarFromNameList(lfirst(cell)), NoLock, true);

		if (dt_privilege_held(relid, GetUserId(), DT_PRIVILEGE_OWNERSHIP) &&
			!get_rel_relispartition(relid))
			relids = list_append_unique_oid(relids, relid);
	}
	return relids;
}

/* Sorted. */
static List *
add_views(List *relids)
{
	relids = list_copy(relids);
	for (int i = 0; i < list_length(relids); i++)
		relids = list_concat_unique_oid(relids, dt_dependents_views(list_nth_oid(relids, i)));
	list_sort(relids, list_oid_cmp);
	return relids;
}

/* Those that would go with the relations, sorted. */
static List *
find_anchors(List *relids)
{
	List *tables = list_copy(relids);
	List *anchors = NIL;

	foreach_oid(relid, relids)
		tables = list_concat_unique_oid(tables,
										dt_dependents_find(DT_DEPENDS_DIRECTLY,
														   RelationRelationId,
														   relid,
														   0));
	foreach_oid(table, tables)
	{
		Oid anchor = dt_anchor_find(table);

		if (OidIsValid(anchor))
			anchors = lappend_oid(anchors, anchor);
	}
	list_sort(anchors, list_oid_cmp);
	return anchors;
}

void
dt_events_before_drop(const DropStmt *stmt)
{
	List *relids;
	List *anchors;

	if (stmt->behavior != DROP_CASCADE ||
		(stmt->removeType != OBJECT_TABLE && stmt->removeType != OBJECT_VIEW &&
		 stmt->removeType != OBJECT_MATVIEW && stmt->removeType != OBJECT_FOREIGN_TABLE))
		return;

	relids = add_views(find_targets(stmt));
	foreach_oid(relid, relids)
		LockRelationOid(relid, AccessExclusiveLock);
	anchors = find_anchors(relids);
	foreach_oid(anchor, anchors)
		LockDatabaseObject(TriggerRelationId, anchor, 0, AccessExclusiveLock);
}
