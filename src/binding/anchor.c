/*
 * anchor.c
 *		The trigger that carries the dependencies of a dynamic table's query.
 *
 * DROP of a source is thus refused as it is for a view, but CASCADE takes only
 * the anchor, and leaves the table with its rows.  Unlike a view, it does not hold
 * the primary key that a GROUP BY relies on, which migrations drop and add again.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "rewrite/rewriteSupport.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/depend.h"
#include "binding/anchor.h"
#include "catalog/triggers.h"

PG_FUNCTION_INFO_V1(dt_sql_anchor);

Datum
dt_sql_anchor(PG_FUNCTION_ARGS)
{
	return PointerGetDatum(NULL);
}

Oid
dt_anchor_find(Oid relid)
{
	HeapTuple anchor = dt_trigger_find(relid, DT_ANCHOR);

	return anchor != NULL ? dt_trigger_form(anchor)->oid : InvalidOid;
}

static SysScanDesc
scan_dependencies(Relation catalog, Oid object_catalog, Oid object)
{
	ScanKeyData keys[2];

	ScanKeyInit(&keys[0],
				Anum_pg_depend_classid,
				BTEqualStrategyNumber,
				F_OIDEQ,
				ObjectIdGetDatum(object_catalog));
	ScanKeyInit(&keys[1],
				Anum_pg_depend_objid,
				BTEqualStrategyNumber,
				F_OIDEQ,
				ObjectIdGetDatum(object));
	return systable_beginscan(catalog, DependDependerIndexId, true, NULL, lengthof(keys), keys);
}

static List *
relations_used_by(Oid object_catalog, Oid object)
{
	List *dependencies = dt_depend_rows_of(object_catalog, object);
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, dependencies)
	{
		Form_pg_depend dependency = lfirst(cell);

		if (dependency->refclassid == RelationRelationId &&
			dependency->deptype == DEPENDENCY_NORMAL)
			relids = list_append_unique_oid(relids, dependency->refobjid);
	}
	return relids;
}

List *
dt_anchor_relations(Oid relid)
{
	return relations_used_by(TriggerRelationId, dt_anchor_find(relid));
}

List *
dt_anchor_view_relations(Oid view)
{
	return relations_used_by(RewriteRelationId, get_rewrite_oid(view, ViewSelectRuleName, true));
}

List *
dt_anchor_through_views(List *relids)
{
	relids = list_copy(relids);
	for (int i = 0; i < list_length(relids); i++)
	{
		Oid relid = list_nth_oid(relids, i);

		if (get_rel_relkind(relid) == RELKIND_VIEW)
			relids = list_concat_unique_oid(relids, dt_anchor_view_relations(relid));
	}
	return relids;
}

List *
dt_anchor_dependents(Oid catalog, Oid object, int column)
{
	List *dependencies = dt_depend_rows_on(catalog, object);
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, dependencies)
	{
		Form_pg_depend dependency = lfirst(cell);
		Oid relid;

		if (dependency->classid != TriggerRelationId || dependency->deptype != DEPENDENCY_NORMAL ||
			(column != 0 && dependency->refobjsubid != column))
			continue;
		relid = dt_trigger_table(dependency->objid, DT_ANCHOR);
		if (OidIsValid(relid))
			relids = list_append_unique_oid(relids, relid);
	}
	list_sort(relids, list_oid_cmp);
	return relids;
}

/* A column of 0 stands for all parts of the object, and no object for all that the query gave. */
static void
remove_dependencies(Oid anchor, Oid object_catalog, Oid object, int column)
{
	Relation catalog = table_open(DependRelationId, RowExclusiveLock);
	SysScanDesc scan = scan_dependencies(catalog, TriggerRelationId, anchor);
	HeapTuple tuple;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_depend dependency = (Form_pg_depend) GETSTRUCT(tuple);
		bool remove;

		if (OidIsValid(object))
			remove = dependency->refclassid == object_catalog && dependency->refobjid == object &&
					 (column == 0 || dependency->refobjsubid == column);
		else
			remove = !(dependency->refclassid == ProcedureRelationId &&
					   dt_trigger_is(dependency->refobjid, DT_ANCHOR));
		if (remove && dependency->deptype == DEPENDENCY_NORMAL)
			CatalogTupleDelete(catalog, &tuple->t_self);
	}
	systable_endscan(scan);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

static void
release_catalog(Oid anchor, Oid catalog)
{
	deleteDependencyRecordsForClass(TriggerRelationId, anchor, catalog, DEPENDENCY_NORMAL);
	CommandCounterIncrement();
}

Oid
dt_anchor_store(Oid relid, Node *tree)
{
	ObjectAddress anchor = {TriggerRelationId, dt_anchor_find(relid), 0};

	/* An anchor is used again, because dropping a trigger locks out readers. */
	if (OidIsValid(anchor.objectId))
		remove_dependencies(anchor.objectId, InvalidOid, InvalidOid, 0);
	else
		anchor.objectId = dt_trigger_create(relid, DT_ANCHOR, NIL);
	recordDependencyOnExpr(&anchor, tree, NIL, DEPENDENCY_NORMAL);
	CommandCounterIncrement();
	release_catalog(anchor.objectId, ConstraintRelationId);
	return anchor.objectId;
}

void
dt_anchor_release(Oid relid, Oid catalog, Oid object, int column)
{
	Oid anchor = dt_anchor_find(relid);

	remove_dependencies(anchor, catalog, object, column);
	release_catalog(anchor, TypeRelationId);
	release_catalog(anchor, CollationRelationId);
	release_catalog(anchor, OperatorRelationId);
}

void
dt_anchor_protect(Oid relid, Oid source)
{
	ObjectAddress anchor = {TriggerRelationId, dt_anchor_find(relid), 0};
	ObjectAddress table = {RelationRelationId, source, 0};

	if (!OidIsValid(anchor.objectId) || list_member_oid(dt_anchor_relations(relid), source))
		return;
	recordDependencyOn(&anchor, &table, DEPENDENCY_NORMAL);
	CommandCounterIncrement();
}

void
dt_anchor_protect_column(Oid relid, Oid source, int column)
{
	if (list_member_oid(dt_anchor_dependents(RelationRelationId, source, column), relid))
		return;
	recordDependencyOn(&(ObjectAddress){TriggerRelationId, dt_anchor_find(relid), 0},
					   &(ObjectAddress){RelationRelationId, source, column},
					   DEPENDENCY_NORMAL);
	CommandCounterIncrement();
}

void
dt_anchor_hold_only_type(Oid relid, Oid type)
{
	ObjectAddress anchor = {TriggerRelationId, dt_anchor_find(relid), 0};

	if (!OidIsValid(anchor.objectId))
		return;
	release_catalog(anchor.objectId, TypeRelationId);
	recordDependencyOn(&anchor, &(ObjectAddress){TypeRelationId, type, 0}, DEPENDENCY_NORMAL);
	CommandCounterIncrement();
}

void
dt_anchor_drop(Oid relid)
{
	ObjectAddress anchor = {TriggerRelationId, dt_anchor_find(relid), 0};

	if (OidIsValid(anchor.objectId))
		performDeletion(&anchor, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
}
