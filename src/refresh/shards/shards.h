/*
 * shards.h
 *		The coordinator's side of a dynamic table whose sources are on shards.
 *
 * Call these as the table's owner, with its refresh lock.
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

typedef struct DtFetched
{
	List *changes;		/* a DtRows for each copy, whose weights are 1 or -1 */
	const char *resent; /* why a shard sent all its rows where changes were due; or NULL */
} DtFetched;

/*
 * Brings the copies of a prepared plan up to date, and stores the shards' positions.  Call it on
 * the refresh's snapshot, and in the subtransaction that applies the changes.
 */
extern DtFetched dt_shards_fetch(const DtState *state, const DtPlan *plan, bool force_full);

#endif
