/*
 * dependents.c
 *		Find the dynamic tables that DDL on an object concerns.
 *
 * The record of what a query depends on is its anchor's rows in pg_depend.  The few
 * questions that those cannot answer are all in dt_dependents_find(), with the reason.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/depend.h"
#include "binding/anchor.h"
#include "binding/binding.h"
#include "binding/dependents.h"
#include "catalog/state.h"
#include "compat.h"

List *
dt_dependents_inheritors(Oid relid)
{
	List *family = find_all_inheritors(relid, NoLock, NULL);
	List *dependencies = get_rel_relkind(relid) == RELKIND_COMPOSITE_TYPE ?
							 dt_depend_rows_on(TypeRelationId, get_rel_type_id(relid)) :
							 NIL;
	ListCell *cell;

	foreach(cell, dependencies)
	{
		Form_pg_depend row = lfirst(cell);

		if (row->classid == RelationRelationId && row->objsubid == 0 &&
			get_rel_relkind(row->objid) != RELKIND_INDEX)
			family = list_concat_unique_oid(family, find_all_inheritors(row->objid, NoLock, NULL));
	}
	return family;
}

/* InvalidOid unless the rule defines a view. */
static Oid
view_of_rule(Oid rule)
{
	Relation catalog = table_open(RewriteRelationId, AccessShareLock);
	HeapTuple tuple = get_catalog_object_by_oid(catalog, Anum_pg_rewrite_oid, rule);
	Form_pg_rewrite form = HeapTupleIsValid(tuple) ? (Form_pg_rewrite) GETSTRUCT(tuple) : NULL;

	table_close(catalog, AccessShareLock);
	return form != NULL && namestrcmp(&form->rulename, ViewSelectRuleName) == 0 ? form->ev_class :
																				  InvalidOid;
}

List *
dt_dependents_views(Oid relid)
{
	List *rules = dt_depend_dependents(RelationRelationId, relid, RewriteRelationId);
	List *views = NIL;

	foreach_oid(rule, rules)
	{
		Oid view = view_of_rule(rule);

		if (OidIsValid(view) && view != relid)
			views = list_append_unique_oid(views, view);
	}
	return views;
}

/* Adds the tables whose anchors depend on any of the objects. */
static List *
add_anchored(List *relids, Oid catalog, List *objects)
{
	foreach_oid(object, objects)
		relids = list_concat(relids, dt_anchor_dependents(catalog, object, 0));
	return relids;
}

/* A column is renamed in the children too, and a cast can name the relation as a type. */
static List *
add_naming_relation(List *relids, Oid relid)
{
	Oid row_type = get_rel_type_id(relid);

	relids = add_anchored(relids, RelationRelationId, dt_dependents_inheritors(relid));
	if (!OidIsValid(row_type))
		return relids;
	return add_anchored(relids, TypeRelationId, list_make2_oid(row_type, get_array_type(row_type)));
}

/*
 * The recorded inputs reach through views, and outlast an anchor that went with a
 * missing source.  But they are out of date after a swap, and missing after a restore.
 */
static List *
add_by_inputs(List *relids, DtDependence how, Oid source)
{
	List *consumers = dt_state_consumers(source);

	foreach_oid(relid, consumers)
	{
		if (how == DT_DEPENDS_AS_SOURCE ? !OidIsValid(dt_anchor_find(relid)) :
										  list_member_oid(dt_binding_sources(relid), source))
			relids = lappend_oid(relids, relid);
	}
	return relids;
}

List *
dt_dependents_find(DtDependence how, Oid catalog, Oid object, int column)
{
	List *relids = dt_anchor_dependents(catalog, object, column);

	Assert(column == 0 || how == DT_DEPENDS_DIRECTLY);
	switch (how)
	{
		case DT_DEPENDS_DIRECTLY:
			break;
		case DT_DEPENDS_ON_CONTAINER:
			Assert(catalog == TypeRelationId);
			relids = add_anchored(relids, catalog, dt_depend_containing_types(object));
			break;
		case DT_DEPENDS_ON_NAME:
			/* A text can name these although the anchor does not depend on them directly. */
			if (catalog == NamespaceRelationId || catalog == ExtensionRelationId ||
				catalog == TypeRelationId ||
				(catalog == RelationRelationId &&
				 get_rel_relkind(object) == RELKIND_COMPOSITE_TYPE))
				relids = dt_state_all_tables();
			else if (catalog == RelationRelationId)
				relids = add_naming_relation(relids, object);
			break;
		case DT_DEPENDS_ON_PATH:
			/* A path holds names, on which nothing can depend. */
			Assert(catalog == NamespaceRelationId);
			relids = dt_state_all_tables();
			break;
		case DT_DEPENDS_AS_SOURCE:
		case DT_DEPENDS_THROUGH_VIEWS:
			Assert(catalog == RelationRelationId);
			relids = add_by_inputs(relids, how, object);
			break;
	}
	list_sort(relids, list_oid_cmp);
	list_deduplicate_oid(relids);
	return relids;
}
