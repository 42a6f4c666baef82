/*
 * depend.c
 *		Search pg_depend.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/depend.h"

/* Both indexes of pg_depend begin with a catalog and an object. */
static List *
find_dependencies(Oid index, AttrNumber catalog_column, Oid catalog, AttrNumber object_column,
				  Oid object)
{
	Relation depend = table_open(DependRelationId, AccessShareLock);
	List *dependencies = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0],
				catalog_column,
				BTEqualStrategyNumber,
				F_OIDEQ,
				ObjectIdGetDatum(catalog));
	ScanKeyInit(&keys[1], object_column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(object));
	scan = systable_beginscan(depend, index, true, NULL, lengthof(keys), keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		dependencies = lappend(dependencies, GETSTRUCT(heap_copytuple(tuple)));
	systable_endscan(scan);
	table_close(depend, AccessShareLock);
	return dependencies;
}

List *
dt_depend_rows_on(Oid catalog, Oid object)
{
	return find_dependencies(DependReferenceIndexId,
							 Anum_pg_depend_refclassid,
							 catalog,
							 Anum_pg_depend_refobjid,
							 object);
}

List *
dt_depend_rows_of(Oid catalog, Oid object)
{
	return find_dependencies(DependDependerIndexId,
							 Anum_pg_depend_classid,
							 catalog,
							 Anum_pg_depend_objid,
							 object);
}

List *
dt_depend_dependents(Oid catalog, Oid object, Oid dependent_catalog)
{
	List *dependencies = dt_depend_rows_on(catalog, object);
	List *oids = NIL;
	ListCell *cell;

	foreach(cell, dependencies)
	{
		Form_pg_depend row = lfirst(cell);

		if (row->classid == dependent_catalog)
			oids = lappend_oid(oids, row->objid);
	}
	return oids;
}

List *
dt_depend_containing_types(Oid type)
{
	List *types = list_make1_oid(type);

	for (int i = 0; i < list_length(types); i++)
	{
		List *dependencies = dt_depend_rows_on(TypeRelationId, list_nth_oid(types, i));
		ListCell *cell;

		foreach(cell, dependencies)
		{
			Form_pg_depend row = lfirst(cell);

			if (row->classid == TypeRelationId)
				types = list_append_unique_oid(types, row->objid);
			else if (row->classid == RelationRelationId && OidIsValid(get_rel_type_id(row->objid)))
				types = list_append_unique_oid(types, get_rel_type_id(row->objid));
		}
	}
	return types;
}
