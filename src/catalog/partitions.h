/*
 * partitions.h
 *		How a dynamic table is partitioned, and which partitions it has.
 */
#ifndef DT_CATALOG_PARTITIONS_H
#define DT_CATALOG_PARTITIONS_H

#include "storage/lockdefs.h"
#include "utils/relcache.h"

/* A PARTITION BY clause.  Without one, all members are NULL. */
typedef struct DtPartitioning
{
	char *strategy; /* RANGE, LIST or HASH */
	char *column;
	char *size; /* as typed after EVERY or PARTITIONS; NULL for a list */
} DtPartitioning;

/* As PARTITION_STRATEGY_RANGE and the like, or 0 unless the members make a clause. */
extern char dt_partitioning_strategy(const DtPartitioning *partitioning);

/* What follows PARTITION BY, or NULL. */
extern char *dt_partitioning_print(const DtPartitioning *partitioning);

extern bool dt_partitioning_equal(const DtPartitioning *a, const DtPartitioning *b);

/* Could a dynamic table be of this kind? */
extern bool dt_relkind_is_table(char relkind);

extern bool dt_is_partitioned(Oid relid);

/* The partitions of a table, locked; NIL for a plain one. */
extern List *dt_partitions_of(Oid relid, LOCKMODE mode);

/* Likewise the tables that hold its rows, so a plain one itself, which the caller has locked. */
extern List *dt_partitions_or_self(Oid relid, LOCKMODE mode);

/* The dynamic table that this is a partition of, or InvalidOid.  Takes no lock. */
extern Oid dt_partitions_parent(Oid relid);

/* Likewise, but the relation itself if it is no such partition. */
extern Oid dt_partitions_table(Oid relid);

/* Like dt_partitions_parent(), but cheap for others' tables, since it goes by the guard. */
extern Oid dt_partitions_guarded_parent(Relation rel);

#endif
