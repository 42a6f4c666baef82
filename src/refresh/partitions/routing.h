/*
 * routing.h
 *		Find the partition for a key, and collect those that are missing.
 */
#ifndef DT_PARTITIONS_ROUTING_H
#define DT_PARTITIONS_ROUTING_H

#include "utils/relcache.h"

#include "catalog/partitions.h"

typedef struct DtMissing DtMissing;

extern void dt_routing_init(void);

/* Raises an error unless a table with these columns can be partitioned so.  Returns the key. */
extern Form_pg_attribute dt_routing_check(Relation rel, const DtPartitioning *partitioning);

/* The partition that PostgreSQL would choose, or InvalidOid.  It opens none. */
extern Oid dt_routing_find(Relation rel, NullableDatum key);

/* It belongs to the present memory context.  Call these inside dt_settings_enter(). */
extern DtMissing *dt_missing_create(void);

/* Notes the partition that a new row needs, unless it exists.  Raises an error past the limit. */
extern void dt_missing_note(DtMissing *missing, Relation rel, NullableDatum key);

/* Those that were noted, as DtNewPartitions. */
extern List *dt_missing_list(const DtMissing *missing);

#endif
