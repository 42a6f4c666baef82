/*
 * shards.h
 *		The coordinator's side of a dynamic table whose sources are on shards.
 *
 * Call these with the table's refresh lock.  Those that ask a shard need its owner and settings.
 */
#ifndef DT_SHARDS_SHARDS_H
#define DT_SHARDS_SHARDS_H

#include "catalog/definition.h"
#include "compiler/tree/plan.h"

/*
 * Gives a table that was just defined the copies that its plan lacks.  It leaves it to the first
 * refresh to ask the shards.  Returns whether the query must be compiled again.
 */
extern bool dt_shards_define(const DtDefinition *definition, const DtPlan *plan);

/*
 * Before a refresh: has the shards keep the plan's fragments, or else stores why the query cannot
 * be split.  Raises an error if one cannot be reached.  Returns the same.
 */
extern bool dt_shards_prepare(const DtDefinition *definition, const DtPlan *plan);

/* Drops a table's copies, and at commit its fragments. */
extern void dt_shards_forget(Oid relid);

/* A table that has copies, among those of a pipeline.  They all read a shard at one snapshot. */
typedef struct DtShardReader DtShardReader;

/* For each prepared table, in the order of the refreshes, and outside their subtransactions. */
extern DtShardReader *dt_shards_begin_reading(DtShardReader *previous, Oid relid,
											  const DtPlan *plan, bool force_full);
extern void dt_shards_end_reading(DtShardReader *first);

typedef struct DtFetched
{
	List *changes;		/* a DtRows for each copy, whose weights are 1 or -1 */
	const char *resent; /* why a shard sent all its rows where changes were due; or NULL */
} DtFetched;

/*
 * Brings a table's copies up to date, and stores the shards' positions.  Call it on the refresh's
 * snapshot, and in the subtransaction that applies the changes.
 */
extern DtFetched dt_shards_fetch(DtShardReader *reader, const DtState *state);

#endif
