/*
 * create.c
 *		Give a dynamic table new partitions, without keeping its readers waiting.
 *
 * CREATE TABLE ... PARTITION OF would lock the table exclusively, and ATTACH PARTITION does not.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/partition.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "commands/tablespace.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/relation.h"
#include "base/statement.h"
#include "capture/capture.h"
#include "catalog/guard.h"
#include "catalog/settings.h"
#include "compat.h"
#include "refresh/partitions/create.h"
#include "refresh/partitions/inherit.h"

static char *
key_name(Oid relid)
{
	Relation rel = table_open(relid, NoLock);
	AttrNumber attnum = RelationGetPartitionKey(rel)->partattrs[0];

	table_close(rel, NoLock);
	return get_attname(relid, attnum, false);
}

/* Stores a relation's row of pg_class anew, with another partition bound unless that is NULL. */
static void
rewrite_class_row(Oid relid, PartitionBoundSpec *bound)
{
	Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
	int column = Anum_pg_class_relpartbound;
	bool isnull = false;
	HeapTuple tuple;

	/* VACUUM and ANALYZE overwrite the same row in place. */
	LockRelationOid(relid, ShareUpdateExclusiveLock);
	tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	if (bound != NULL)
		tuple = heap_modify_tuple_by_cols(tuple,
										  RelationGetDescr(catalog),
										  1,
										  &column,
										  &(Datum){CStringGetTextDatum(nodeToString(bound))},
										  &isnull);
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

/*
 * The partition for null keys
 *
 * ATTACH PARTITION locks a default partition exclusively, in case that has rows which belong to
 * the new one.  Ours has none, so meanwhile it poses as an empty range.  No one else sees that.
 */

static bool
has_only_null_keys(Oid partition, const char *key)
{
	Relation rel = table_open(partition, AccessShareLock);
	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), get_attnum(partition, key) - 1);
	NullTest *test = makeNode(NullTest);
	bool proven;

	test->nulltesttype = IS_NULL;
	test->arg = (Expr *)
		makeVar(1, column->attnum, column->atttypid, column->atttypmod, column->attcollation, 0);
	proven = PartConstraintImpliedByRelConstraint(rel, list_make1(test));
	table_close(rel, NoLock);
	return proven;
}

static void
set_default(Oid relid, Oid partition, bool is_default)
{
	PartitionBoundSpec *bound = makeNode(PartitionBoundSpec);
	PartitionRangeDatum *least = makeNode(PartitionRangeDatum);

	least->kind = PARTITION_RANGE_DATUM_MINVALUE;
	bound->strategy = PARTITION_STRATEGY_RANGE;
	bound->is_default = is_default;
	bound->lowerdatums = bound->upperdatums = is_default ? NIL : list_make1(least);
	bound->location = -1;
	CacheInvalidateRelcacheByRelid(relid);
	rewrite_class_row(partition, bound);
}

/* Any partition */

/* Default privileges are meant for the tables that the owner creates. */
static void
revoke_default_privileges(Oid partition)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(partition));
	bool isnull;
	Datum acl = SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relacl, &isnull);
	Oid *roles;
	int nroles;

	if (isnull)
		return;
	dt_statement_run_text(
		psprintf("REVOKE ALL ON %s FROM PUBLIC", dt_relation_qualified_name(partition)));
	nroles = aclmembers(DatumGetAclP(acl), &roles);
	for (int i = 0; i < nroles; i++)
		if (roles[i] != GetUserId())
			dt_statement_run_text(psprintf("REVOKE ALL ON %s FROM %s",
										   dt_relation_qualified_name(partition),
										   quote_identifier(GetUserNameFromId(roles[i], false))));
}

static Oid
create_table(Oid relid, const DtNewPartition *new)
{
	Oid namespace = get_rel_namespace(relid);
	char *name = ChooseRelationName(get_rel_name(relid), NULL, new->label, namespace, false);
	char *tablespace = get_tablespace_name(get_rel_tablespace(relid));

	dt_statement_run_text(psprintf(
		"CREATE TABLE %s (LIKE %s INCLUDING CONSTRAINTS INCLUDING STORAGE INCLUDING COMPRESSION%s)"
		" USING heap%s",
		quote_qualified_identifier(get_namespace_name(namespace), name),
		dt_relation_qualified_name(relid),
		new->bound != NULL ? "" :
							 psprintf(", CHECK (%s IS NULL)", quote_identifier(key_name(relid))),
		tablespace != NULL ? psprintf(" TABLESPACE %s", quote_identifier(tablespace)) : ""));
	return get_relname_relid(name, namespace);
}

static void
create_partition(Oid relid, const DtNewPartition *new)
{
	Oid partition = create_table(relid, new);

	revoke_default_privileges(partition);
	dt_statement_run_text(psprintf("ALTER TABLE %s ATTACH PARTITION %s %s",
								   dt_relation_qualified_name(relid),
								   dt_relation_qualified_name(partition),
								   new->bound != NULL ? new->bound : "DEFAULT"));
	dt_guard_cover_partition(relid, partition);
	dt_inherit_for_new_partition(relid, partition);
	dt_capture_note_attached(partition);
}

void
dt_partitions_create(Oid relid, List *partitions)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "new partition", ALLOCSET_DEFAULT_SIZES);
	Oid for_null;
	DtSavedUser saved;

	/* By this a reader can tell cheaply that its plan may lack some; see planner/replan.c. */
	rewrite_class_row(relid, NULL);

	for_null = get_default_partition_oid(relid);
	if (OidIsValid(for_null) && !has_only_null_keys(for_null, key_name(relid)))
		for_null = InvalidOid;
	if (OidIsValid(for_null))
		set_default(relid, for_null, false);

	dt_settings_enter_canonical(&saved);
	foreach_ptr(DtNewPartition, partition, partitions)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		CHECK_FOR_INTERRUPTS();
		create_partition(relid, partition);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	dt_settings_leave(&saved);

	if (OidIsValid(for_null))
		set_default(relid, for_null, true);
	MemoryContextDelete(scratch);
}
