/*
 * foreign.c
 *		The layout of a foreign table of postgres_fdw, or of a table with such partitions.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/varlena.h"

#include "base/statement.h"
#include "compat.h"
#include "compiler/split/layout.h"

static char *
option_or(List *options, const char *name, const char *otherwise)
{
	DefElem *option = dt_statement_option(options, name);

	return pstrdup(option != NULL ? defGetString(option) : otherwise);
}

/* By its handler, since a wrapper can have any name. */
static bool
is_postgres_fdw(ForeignServer *server)
{
	Oid handler = GetForeignDataWrapper(server->fdwid)->fdwhandler;
	Oid extension = get_extension_oid("postgres_fdw", true);

	return OidIsValid(handler) && OidIsValid(extension) &&
		   getExtensionOfObject(ProcedureRelationId, handler) == extension;
}

/* NULL for a table of another wrapper, or a temporary one, which may be another session's. */
static DtPlacement *
place(Oid member, Oid user)
{
	DtPlacement *placement = palloc0(sizeof(DtPlacement));
	ForeignTable *table;
	ForeignServer *server;

	if (get_rel_persistence(member) == RELPERSISTENCE_TEMP)
		return NULL;
	placement->member = member;
	if (get_rel_relkind(member) != RELKIND_FOREIGN_TABLE)
		return placement;
	table = GetForeignTable(member);
	server = GetForeignServer(table->serverid);
	if (!is_postgres_fdw(server))
		return NULL;
	placement->shard =
		(DtShard){&dt_postgres_fdw_engine, server->serverid, user, server->servername};
	placement->table =
		quote_qualified_identifier(option_or(table->options,
											 "schema_name",
											 get_namespace_name(get_rel_namespace(member))),
								   option_or(table->options, "table_name", get_rel_name(member)));
	return placement;
}

/* Gives the layout keys if they are columns that lead straight to the members, and sorts those. */
static List *
describe_partitioning(DtShardLayout *layout, List *members)
{
	Relation rel = table_open(layout->relid, NoLock);
	PartitionKey key = RelationGetPartitionKey(rel);
	PartitionDesc partitions = RelationGetPartitionDesc(rel, true);
	List *sorted = NIL;

	for (int i = 0; i < partitions->nparts; i++)
		if (partitions->is_leaf[i])
			sorted = lappend_oid(sorted, partitions->oids[i]);
	if (key->partexprs == NIL && list_length(sorted) == partitions->nparts &&
		list_difference_oid(sorted, members) == NIL && list_length(members) == partitions->nparts)
	{
		members = sorted;
		for (int i = 0; i < key->partnatts; i++)
		{
			DtShardKey *column = palloc(sizeof(DtShardKey));

			*column = (DtShardKey){key->partattrs[i],
								   key->partopfamily[i],
								   key->strategy == PARTITION_STRATEGY_HASH ?
									   HTEqualStrategyNumber :
									   BTEqualStrategyNumber,
								   key->partcollation[i]};
			layout->keys = lappend(layout->keys, column);
		}
	}
	table_close(rel, NoLock);
	return members;
}

static DtShardLayout *
find(RangeTblEntry *rte, Oid user)
{
	List *relids = list_make1_oid(rte->relid);
	List *members = NIL;
	bool has_foreign = false;
	DtShardLayout *layout;

	if (!OidIsValid(get_extension_oid("postgres_fdw", true)))
		return NULL;
	if (rte->inh && has_subclass(rte->relid))
		relids = find_all_inheritors(rte->relid, AccessShareLock, NULL);
	foreach_oid(relid, relids)
	{
		char relkind = get_rel_relkind(relid);

		has_foreign |= relkind == RELKIND_FOREIGN_TABLE;
		if (relkind != RELKIND_PARTITIONED_TABLE)
			members = lappend_oid(members, relid);
	}
	if (!has_foreign)
		return NULL;

	layout = palloc(sizeof(DtShardLayout));
	*layout = (DtShardLayout){&dt_shard_layout_foreign,
							  rte->relid,
							  .is_whole = list_length(members) == 1};
	if (rte->relkind == RELKIND_PARTITIONED_TABLE)
		members = describe_partitioning(layout, members);
	foreach_oid(member, members)
	{
		DtPlacement *placement = place(member, user);

		CHECK_FOR_INTERRUPTS();
		if (placement == NULL)
			return NULL;
		layout->placements = lappend(layout->placements, placement);
	}
	return layout;
}

static bool
have_same_scheme(PartitionKey a, PartitionKey b)
{
	for (int i = 0; i < a->partnatts; i++)
	{
		if (a->partopfamily[i] != b->partopfamily[i] || a->parttypid[i] != b->parttypid[i] ||
			a->partcollation[i] != b->partcollation[i])
			return false;
	}
	return true;
}

static bool
divides_alike(const DtShardLayout *a, const DtShardLayout *b)
{
	Relation first = table_open(a->relid, NoLock);
	Relation second = table_open(b->relid, NoLock);
	PartitionKey key = RelationGetPartitionKey(first);
	bool alike = have_same_scheme(key, RelationGetPartitionKey(second)) &&
				 partition_bounds_equal(key->partnatts,
										key->parttyplen,
										key->parttypbyval,
										RelationGetPartitionDesc(first, true)->boundinfo,
										RelationGetPartitionDesc(second, true)->boundinfo);

	table_close(second, NoLock);
	table_close(first, NoLock);
	return alike;
}

static bool
lists_extension(Oid server, const char *extension)
{
	List *names = NIL;

	(void) SplitIdentifierString(option_or(GetForeignServer(server)->options, "extensions", ""),
								 ',',
								 &names);
	foreach_ptr(char, name, names)
		if (strcmp(name, extension) == 0)
			return true;
	return false;
}

/* As in postgres_fdw, except that a shard's database may well have another collation. */
static bool
shares(const DtShardLayout *layout, Oid catalog, Oid object)
{
	Oid extension;

	if (catalog == CollationRelationId)
		return false;
	if (object < FirstGenbkiObjectId)
		return true;
	extension = getExtensionOfObject(catalog, object);
	if (!OidIsValid(extension))
		return false;
	foreach_ptr(DtPlacement, placement, layout->placements)
		if (placement->shard.engine != NULL &&
			!lists_extension(placement->shard.node, get_extension_name(extension)))
			return false;
	return true;
}

static const char *
column_name(const DtPlacement *placement, const char *name)
{
	return option_or(GetForeignColumnOptions(placement->member,
											 get_attnum(placement->member, name)),
					 "column_name",
					 name);
}

const DtShardLayoutKind dt_shard_layout_foreign = {find, divides_alike, shares, column_name};
