/*
 * inherit.c
 *		What the partitions of a dynamic table take from it, where PostgreSQL passes nothing on.
 *
 * A partition has row security whenever its table has, but no policy.  So whoever is subject to
 * the table's policies gets no row by naming a partition, and none of its statistics.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/partition.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/statement.h"
#include "catalog/partitions.h"
#include "compat.h"
#include "policy/bypasses.h"
#include "refresh/partitions/inherit.h"

static HeapTuple
class_row(Oid relid)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	if (tuple == NULL)
		elog(ERROR, "cache lookup failed for relation %u", relid);
	return tuple;
}

static Form_pg_class
class_of(Oid relid)
{
	return (Form_pg_class) GETSTRUCT(class_row(relid));
}

static bool
same_row_security(Form_pg_class a, Form_pg_class b)
{
	return a->relrowsecurity == b->relrowsecurity &&
		   a->relforcerowsecurity == b->relforcerowsecurity;
}

/* ALTER TABLE would wait for the partition's readers, and for a restore that is loading it. */
static void
copy_row_security(Form_pg_class table, Oid partition)
{
	Relation catalog;
	HeapTuple tuple;

	if (same_row_security(table, class_of(partition)))
		return;
	LockRelationOid(partition, ShareUpdateExclusiveLock);
	catalog = table_open(RelationRelationId, RowExclusiveLock);
	tuple = class_row(partition);
	((Form_pg_class) GETSTRUCT(tuple))->relrowsecurity = table->relrowsecurity;
	((Form_pg_class) GETSTRUCT(tuple))->relforcerowsecurity = table->relforcerowsecurity;
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

static void
protect(Form_pg_class table, Oid partition)
{
	copy_row_security(table, partition);
	dt_bypasses_hide_statistics(partition);
}

void
dt_inherit_protection(Oid relid)
{
	Form_pg_class table = class_of(relid);

	foreach_oid(partition, dt_partitions_of(relid, AccessShareLock))
		protect(table, partition);
}

static void
copy_replica_identity(Oid relid, Oid partition)
{
	ReplicaIdentityStmt *identity = makeNode(ReplicaIdentityStmt);
	Relation table = table_open(relid, NoLock);
	Oid index = RelationGetReplicaIndex(table);

	identity->identity_type = table->rd_rel->relreplident;
	table_close(table, NoLock);
	if (identity->identity_type == REPLICA_IDENTITY_INDEX && OidIsValid(index))
	{
		Relation rel = table_open(partition, NoLock);

		identity->name = get_rel_name(index_get_partition(rel, index));
		table_close(rel, NoLock);
	}
	if (identity->name != NULL || identity->identity_type == REPLICA_IDENTITY_FULL)
		dt_statement_alter_table(partition,
								 list_make1(
									 dt_statement_command(AT_ReplicaIdentity, NULL, identity)));
}

void
dt_inherit_for_new_partition(Oid relid, Oid partition)
{
	protect(class_of(relid), partition);
	copy_replica_identity(relid, partition);
}

/* Names */

/* The label that routing.c gave a partition, or NULL if a user has chosen its name. */
static const char *
find_label(const char *name)
{
	for (int i = (int) strlen(name) - 3; i > 0; i--)
		if (strncmp(name + i, "_p", 2) == 0 &&
			(name[i + 2] == '_' || isdigit((unsigned char) name[i + 2])))
			return name + i + 1;
	return NULL;
}

/* Those that read the partition itself follow it, by the event triggers. */
static void
rename_partition(Oid partition, const char *table)
{
	Relation rel = table_open(partition, AccessExclusiveLock);
	char *former = pstrdup(RelationGetRelationName(rel));
	List *indexes = RelationGetIndexList(rel);
	Oid namespace = RelationGetNamespace(rel);
	RenameStmt *stmt = makeNode(RenameStmt);

	table_close(rel, NoLock);
	if (find_label(former) == NULL)
		return;
	stmt->renameType = OBJECT_TABLE;
	stmt->relation = dt_statement_name(partition);
	stmt->newname = ChooseRelationName(table, NULL, find_label(former), namespace, false);
	dt_statement_run((Node *) stmt);

	/* These could collide in another schema. */
	foreach_oid(index, indexes)
	{
		if (!get_rel_relispartition(index))
			continue;
		RenameRelationInternal(index,
							   ChooseRelationName(stmt->newname, NULL, "idx", namespace, true),
							   true,
							   true);
		CommandCounterIncrement();
	}
}

void
dt_inherit_identity(Oid relid, bool renamed)
{
	Form_pg_class table = class_of(relid);

	foreach_oid(partition, dt_partitions_of(relid, AccessShareLock))
	{
		/* As for an index, the right to give away the table is enough. */
		if (class_of(partition)->relowner != table->relowner)
			ATExecChangeOwner(partition, table->relowner, true, AccessExclusiveLock);
		CommandCounterIncrement();
		if (get_rel_namespace(partition) != table->relnamespace)
			dt_statement_move_table(partition, table->relnamespace);
		if (renamed)
			rename_partition(partition, NameStr(table->relname));
	}
}

const char *
dt_inherit_find_difference(Oid relid, Oid partition)
{
	Form_pg_class table = class_of(relid);
	Form_pg_class own = class_of(partition);

	if (own->relowner != table->relowner)
		return "owner";
	if (own->relnamespace != table->relnamespace)
		return "schema";
	if (own->relpersistence != table->relpersistence)
		return "persistence";
	return same_row_security(table, own) ? NULL : "row security";
}
