/*
 * layout.c
 *		Turn an empty dynamic table into a partitioned one, and back.
 *
 * A table that is replaced keeps its OID, and with that its grants, views, consumers and streams.
 * PostgreSQL has no statement for that, and none to change a partition key or its type.  But an
 * empty table or index differs from a partitioned one only by its storage and its key.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/multixact.h"
#include "access/relation.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/dependency.h"
#include "catalog/heap.h"
#include "catalog/indexing.h"
#include "catalog/pg_am.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_trigger.h"
#include "catalog/storage.h"
#include "catalog/toasting.h"
#include "commands/cluster.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "storage/predicate.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/statement.h"
#include "capture/member_ddl.h"
#include "catalog/populated.h"
#include "compat.h"
#include "refresh/partitions/layout.h"
#include "refresh/partitions/routing.h"

/* Gives the relation the kind, and the marks of one without storage or of one with new storage. */
static void
set_kind(Relation rel, char relkind)
{
	Relation catalog = relation_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(RelationGetRelid(rel)));
	Form_pg_class form = (Form_pg_class) GETSTRUCT(tuple);
	int options = Anum_pg_class_reloptions;

	form->relkind = relkind;
	form->relfilenode = RELKIND_HAS_STORAGE(relkind) ?
							dt_unused_file_number(form->reltablespace, form->relpersistence) :
							InvalidOid;
	form->reltoastrelid = InvalidOid;
	form->relhassubclass = false;
	form->relispopulated = true;
	form->relpages = form->relallvisible = 0;
	form->reltuples = -1;
	form->relfrozenxid = InvalidTransactionId;
	form->relminmxid = InvalidMultiXactId;
	if (dt_relkind_is_table(relkind))
	{
		form->relam = relkind == RELKIND_RELATION ? HEAP_TABLE_AM_OID : InvalidOid;
		tuple = heap_modify_tuple_by_cols(tuple,
										  RelationGetDescr(catalog),
										  1,
										  &options,
										  &(Datum){0},
										  &(bool){true});
	}
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	relation_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

/* An open relation would keep its former key through an invalidation. */
static void
forget_key(Relation rel)
{
	if (rel->rd_partkeycxt != NULL)
		MemoryContextDelete(rel->rd_partkeycxt);
	rel->rd_partkeycxt = NULL;
	rel->rd_partkey = NULL;
}

static Relation
open_unused(Oid relid)
{
	Relation rel = relation_open(relid, AccessExclusiveLock);

	CheckTableNotInUse(rel, "PARTITION BY");
	return rel;
}

/* To partitioned */

static void
check_index(Relation index, Form_pg_attribute key)
{
	bool has_key = false;

	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
		has_key |= index->rd_index->indkey.values[i] == key->attnum &&
				   index->rd_indcollation[i] == key->attcollation;
	if (index->rd_index->indisexclusion || (index->rd_index->indisunique && !has_key))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("index \"%s\" cannot be enforced across partitions by column \"%s\"",
					   RelationGetRelationName(index),
					   NameStr(key->attname)),
				errhint("Drop it first, or make it a unique index that includes the column."));
}

static void
check_triggers(Relation rel)
{
	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &rel->trigdesc->triggers[i];

		if (TRIGGER_FOR_ROW(trigger->tgtype) &&
			(trigger->tgoldtable != NULL || trigger->tgnewtable != NULL))
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("trigger \"%s\" cannot be on a partitioned table", trigger->tgname),
					errdetail("It is a row trigger with a transition table."));
	}
}

static Oid
find_operator_class(Form_pg_attribute key, char strategy)
{
	Oid method = strategy == PARTITION_STRATEGY_HASH ? HASH_AM_OID : BTREE_AM_OID;
	Oid class = GetDefaultOpClass(key->atttypid, method);

	if (!OidIsValid(class))
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("cannot partition by column \"%s\" of type %s",
					   NameStr(key->attname),
					   format_type_be(key->atttypid)),
				errdetail("The type has no default operator class for access method \"%s\".",
						  get_am_name(method)));
	return class;
}

static void
give_up_storage(Relation rel, char relkind)
{
	ObjectAddress toast = {RelationRelationId, rel->rd_rel->reltoastrelid, 0};

	TransferPredicateLocksToHeapRelation(rel);
	RelationDropStorage(rel);
	set_kind(rel, relkind);
	if (!OidIsValid(toast.objectId))
		return;
	deleteDependencyRecordsFor(toast.classId, toast.objectId, false);
	CommandCounterIncrement();
	performDeletion(&toast, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
}

void
dt_layout_partition(Oid relid, const DtPartitioning *partitioning)
{
	char strategy = dt_partitioning_strategy(partitioning);
	FormData_pg_attribute key;
	Relation rel;
	Oid class;

	if (strategy == 0)
		return;
	rel = open_unused(relid);
	memcpy(&key, dt_routing_check(rel, partitioning), ATTRIBUTE_FIXED_PART_SIZE);
	class = find_operator_class(&key, strategy);
	check_triggers(rel);
	dt_member_ddl_before_partitioning(rel);
	mark_index_clustered(rel, InvalidOid, true);
	CommandCounterIncrement();

	foreach_oid(oid, RelationGetIndexList(rel))
	{
		Relation index = index_open(oid, AccessExclusiveLock);

		check_index(index, &key);
		give_up_storage(index, RELKIND_PARTITIONED_INDEX);
		index_close(index, NoLock);
	}
	give_up_storage(rel, RELKIND_PARTITIONED_TABLE);
	StorePartitionKey(rel, strategy, 1, &key.attnum, NIL, &class, &key.attcollation);
	forget_key(rel);
	relation_close(rel, NoLock);
	CommandCounterIncrement();
	dt_populated_set(relid, dt_populated_by_state(relid));
}

/* To plain */

void
dt_layout_drop_partitions(Oid relid)
{
	DropStmt *stmt = makeNode(DropStmt);

	foreach_oid(partition, dt_partitions_of(relid, AccessExclusiveLock))
	{
		RangeVar *name = dt_statement_name(partition);

		stmt->objects = lappend(stmt->objects,
								list_make2(makeString(name->schemaname),
										   makeString(name->relname)));
	}
	stmt->removeType = OBJECT_TABLE;
	stmt->behavior = DROP_RESTRICT;
	if (stmt->objects != NIL)
		dt_statement_run((Node *) stmt);
}

/* Those that StorePartitionKey() recorded. */
static void
delete_key_dependencies(Oid relid)
{
	Relation catalog = relation_open(DependRelationId, RowExclusiveLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0],
				Anum_pg_depend_classid,
				BTEqualStrategyNumber,
				F_OIDEQ,
				ObjectIdGetDatum(RelationRelationId));
	ScanKeyInit(&keys[1],
				Anum_pg_depend_objid,
				BTEqualStrategyNumber,
				F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, DependDependerIndexId, true, NULL, lengthof(keys), keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_depend row = (Form_pg_depend) GETSTRUCT(tuple);

		if (row->objsubid > 0 ? row->deptype == DEPENDENCY_INTERNAL :
								row->refclassid == OperatorClassRelationId ||
									row->refclassid == CollationRelationId)
			CatalogTupleDelete(catalog, &tuple->t_self);
	}
	systable_endscan(scan);
	relation_close(catalog, RowExclusiveLock);
}

void
dt_layout_unpartition(Oid relid)
{
	ReindexStmt *reindex = makeNode(ReindexStmt);
	Relation rel;
	List *indexes;

	if (!dt_is_partitioned(relid))
		return;
	Assert(dt_partitions_of(relid, NoLock) == NIL);

	rel = open_unused(relid);
	dt_populated_set(relid, true);
	indexes = RelationGetIndexList(rel);
	RemovePartitionKeyByRelId(relid);
	delete_key_dependencies(relid);
	set_kind(rel, RELKIND_RELATION);
	forget_key(rel);
	dt_renew_storage(rel);
	relation_close(rel, NoLock);

	foreach_oid(oid, indexes)
	{
		Relation index = index_open(oid, AccessExclusiveLock);

		set_kind(index, RELKIND_INDEX);
		index_close(index, NoLock);
	}
	reindex->kind = REINDEX_OBJECT_TABLE;
	reindex->relation = dt_statement_name(relid);
	if (indexes != NIL)
		dt_statement_run_subcommand((Node *) reindex);
	NewRelationCreateToastTable(relid, (Datum) 0);

	rel = relation_open(relid, NoLock);
	dt_member_ddl_after_unpartitioning(rel);
	relation_close(rel, NoLock);
	dt_populated_set(relid, dt_populated_by_state(relid));
}

/* Either */

static List *
column_names(Oid relid)
{
	Relation rel = relation_open(relid, AccessShareLock);
	List *names = NIL;

	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), i);

		if (!column->attisdropped)
			names = lappend(names, makeString(pstrdup(NameStr(column->attname))));
	}
	relation_close(rel, NoLock);
	return names;
}

bool
dt_layout_matches(Relation rel, const DtPartitioning *partitioning)
{
	Oid relid = RelationGetRelid(rel);
	PartitionKey key = RelationGetPartitionKey(rel);
	char strategy = dt_partitioning_strategy(partitioning);
	List *names;

	if (key == NULL || strategy == 0)
		return key == NULL && strategy == 0;
	if (key->strategy != strategy || key->partnatts != 1 ||
		key->partattrs[0] != dt_routing_check(rel, partitioning)->attnum)
		return false;

	names = column_names(relid);
	foreach_oid(partition, dt_partitions_of(relid, AccessShareLock))
		if (get_rel_relkind(partition) != RELKIND_RELATION ||
			get_rel_persistence(partition) != RELPERSISTENCE_PERMANENT ||
			!equal(column_names(partition), names))
			return false;
	return true;
}
