/*
 * partitions.c
 *		How a dynamic table is partitioned, and which partitions it has.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/partitions.h"
#include "catalog/triggers.h"

char
dt_partitioning_strategy(const DtPartitioning *partitioning)
{
	if (partitioning->strategy == NULL || partitioning->column == NULL)
		return 0;
	if (partitioning->size == NULL)
		return strcmp(partitioning->strategy, "LIST") == 0 ? PARTITION_STRATEGY_LIST : 0;
	if (strcmp(partitioning->strategy, "RANGE") == 0)
		return PARTITION_STRATEGY_RANGE;
	return strcmp(partitioning->strategy, "HASH") == 0 ? PARTITION_STRATEGY_HASH : 0;
}

char *
dt_partitioning_print(const DtPartitioning *partitioning)
{
	char strategy = dt_partitioning_strategy(partitioning);
	const char *size = partitioning->size;
	char *key;

	if (strategy == 0)
		return NULL;
	key = psprintf("%s (%s)", partitioning->strategy, quote_identifier(partitioning->column));
	if (strategy == PARTITION_STRATEGY_LIST)
		return key;
	return psprintf("%s %s %s",
					key,
					strategy == PARTITION_STRATEGY_RANGE ? "EVERY" : "PARTITIONS",
					size[strspn(size, "0123456789.")] == '\0' ? size : quote_literal_cstr(size));
}

bool
dt_partitioning_equal(const DtPartitioning *a, const DtPartitioning *b)
{
	char *first = dt_partitioning_print(a);
	char *second = dt_partitioning_print(b);

	return first == NULL || second == NULL ? first == second : strcmp(first, second) == 0;
}

bool
dt_relkind_is_table(char relkind)
{
	return relkind == RELKIND_RELATION || relkind == RELKIND_PARTITIONED_TABLE;
}

bool
dt_is_partitioned(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE;
}

List *
dt_partitions_of(Oid relid, LOCKMODE mode)
{
	return dt_is_partitioned(relid) ? find_inheritance_children(relid, mode) : NIL;
}

List *
dt_partitions_or_self(Oid relid, LOCKMODE mode)
{
	return dt_is_partitioned(relid) ? dt_partitions_of(relid, mode) : list_make1_oid(relid);
}

Oid
dt_partitions_parent(Oid relid)
{
	List *ancestors = get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL;

	if (ancestors == NIL || dt_trigger_find(linitial_oid(ancestors), DT_GUARD) == NULL)
		return InvalidOid;
	return linitial_oid(ancestors);
}

Oid
dt_partitions_table(Oid relid)
{
	Oid parent = dt_partitions_parent(relid);

	return OidIsValid(parent) ? parent : relid;
}

Oid
dt_partitions_guarded_parent(Relation rel)
{
	TriggerDesc *triggers = rel->trigdesc;

	if (!rel->rd_rel->relispartition || triggers == NULL || !triggers->trig_insert_before_statement)
		return InvalidOid;
	return dt_partitions_parent(RelationGetRelid(rel));
}
