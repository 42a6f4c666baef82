/*
 * copies.c
 *		The hidden tables in which a coordinator keeps the rows of a query's fragments.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "base/catalog.h"
#include "base/hidden.h"
#include "catalog/copies.h"
#include "compat.h"

enum
{
	COPIES_RELID,
	COPIES_FRAGMENT,
	COPIES_STORAGE,
	COPIES_OBSTACLE,
	COPIES_NCOLUMNS
};

bool
dt_copies_is_copy(Oid relid)
{
	DtCatalogScan *scan;
	bool found;

	if (!dt_hidden_exists(relid))
		return false;
	scan = dt_catalog_scan_index("copies", "copies_by_storage", relid);
	found = dt_catalog_next(scan);
	dt_catalog_end(scan);
	return found;
}

/* In the order of their fragments. */
static List *
stored_copies(Oid relid)
{
	DtCatalogScan *scan = dt_catalog_scan("copies", relid);
	List *copies = NIL;

	while (dt_catalog_next(scan))
		if (!scan->nulls[COPIES_STORAGE])
			copies = lappend_oid(copies, DatumGetObjectId(scan->values[COPIES_STORAGE]));
	dt_catalog_end(scan);
	return copies;
}

static Oid
find_index(Relation rel)
{
	int first = RelationGetNumberOfAttributes(rel) - DT_COPY_NEXTRA + 1;
	List *indexes = RelationGetIndexList(rel);
	Oid found = InvalidOid;

	foreach_oid(id, indexes)
	{
		Relation index = index_open(id, AccessShareLock);

		if (index->rd_index->indisvalid && index->rd_index->indkey.values[0] == first)
			found = id;
		index_close(index, AccessShareLock);
	}
	return found;
}

Oid
dt_copies_index(Oid copy)
{
	Relation rel = relation_open(copy, NoLock);
	Oid index = find_index(rel);

	relation_close(rel, NoLock);
	return index;
}

/* A copy goes with the types of its columns, and REFRESH ... WITH NO DATA can empty it. */
static bool
serves(Oid copy, TupleDesc columns)
{
	Relation rel = try_relation_open(copy, AccessShareLock);
	bool is_intact;

	if (rel == NULL)
		return false;
	is_intact = dt_hidden_exists(copy) && RelationIsPopulated(rel) && rel->rd_rules != NULL &&
				RelationGetNumberOfAttributes(rel) == columns->natts + DT_COPY_NEXTRA &&
				OidIsValid(find_index(rel));
	for (int i = 0; is_intact && i < columns->natts; i++)
	{
		Form_pg_attribute stored = TupleDescAttr(RelationGetDescr(rel), i);
		Form_pg_attribute wanted = TupleDescAttr(columns, i);

		is_intact = stored->atttypid == wanted->atttypid &&
					stored->atttypmod == wanted->atttypmod &&
					stored->attcollation == wanted->attcollation;
	}
	relation_close(rel, NoLock);
	return is_intact;
}

List *
dt_copies_find(Oid relid, List *fragments)
{
	List *copies = stored_copies(relid);

	if (list_length(copies) != list_length(fragments))
		return NIL;
	foreach_oid(copy, copies)
		if (!serves(copy, list_nth(fragments, foreach_current_index(copy))))
			return NIL;
	return copies;
}

static Oid
create_copy(Oid relid, TupleDesc columns)
{
	TupleDesc desc = CreateTemplateTupleDesc(columns->natts + DT_COPY_NEXTRA);
	AttrNumber part = (AttrNumber) (columns->natts + 1);
	AttrNumber hash = (AttrNumber) (columns->natts + 2);
	Oid copy;

	for (AttrNumber attnum = 1; attnum < part; attnum++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, attnum - 1);

		TupleDescInitEntry(desc,
						   attnum,
						   psprintf("c%d", attnum),
						   column->atttypid,
						   column->atttypmod,
						   0);
		TupleDescInitEntryCollation(desc, attnum, column->attcollation);
	}
	TupleDescInitEntry(desc, part, "part", INT8OID, -1, 0);
	TupleDescInitEntry(desc, hash, "hash", INT8OID, -1, 0);
	copy = dt_hidden_create("copy", relid, desc, NIL);
	dt_hidden_index(copy,
					list_make2(dt_hidden_index_column(copy, part),
							   dt_hidden_index_column(copy, hash)));
	return copy;
}

static void
insert_row(Oid relid, int fragment, Oid storage, const char *obstacle)
{
	Datum values[COPIES_NCOLUMNS] = {ObjectIdGetDatum(relid),
									 Int32GetDatum(fragment),
									 ObjectIdGetDatum(storage),
									 obstacle != NULL ? CStringGetTextDatum(obstacle) : (Datum) 0};
	bool nulls[COPIES_NCOLUMNS] = {false, false, !OidIsValid(storage), obstacle == NULL};

	dt_catalog_insert("copies", values, nulls);
}

static void
drop_tables(List *copies)
{
	foreach_oid(copy, copies)
		dt_hidden_drop(copy);
	CommandCounterIncrement();
}

void
dt_copies_provide(Oid relid, List *fragments)
{
	List *former = stored_copies(relid);
	List *kept = NIL;

	dt_catalog_delete_all("copies", relid);
	CommandCounterIncrement();
	foreach_ptr(TupleDescData, columns, fragments)
	{
		int i = foreach_current_index(columns);
		bool is_kept = i < list_length(former) && serves(list_nth_oid(former, i), columns);
		Oid copy = is_kept ? list_nth_oid(former, i) : create_copy(relid, columns);

		kept = lappend_oid(kept, copy);
		insert_row(relid, i + 1, copy, NULL);
	}
	drop_tables(list_difference_oid(former, kept));
}

char *
dt_copies_obstacle(Oid relid)
{
	DtCatalogScan *scan = dt_catalog_scan("copies", relid);
	char *obstacle = dt_catalog_next(scan) ? dt_catalog_text(scan, COPIES_OBSTACLE) : NULL;

	dt_catalog_end(scan);
	return obstacle;
}

void
dt_copies_drop(Oid relid, const char *obstacle)
{
	List *former = stored_copies(relid);

	dt_catalog_delete_all("copies", relid);
	CommandCounterIncrement();
	if (obstacle != NULL)
		insert_row(relid, 0, InvalidOid, obstacle);
	drop_tables(former);
}
