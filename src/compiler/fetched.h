/*
 * fetched.h
 *		Have a table's query read the copies of its fragments, in place of sharded relations.
 */
#ifndef DT_COMPILER_FETCHED_H
#define DT_COMPILER_FETCHED_H

#include "catalog/definition.h"
#include "compiler/split/split.h"
#include "compiler/tree/plan.h"

/*
 * Splits a rewritten query, and sets the plan's fields for shards.  Returns the coordinator's
 * query if the table has the copies for that, and otherwise the same one.
 */
extern Query *dt_fetched_substitute(DtPlan *plan, const DtDefinition *definition, Query *query);

/* If a query that could be split is not, adds the reason to the plan's obstacle. */
extern void dt_fetched_explain_obstacle(DtPlan *plan, const DtDefinition *definition);

/* The TupleDesc of each fragment. */
extern List *dt_fetched_columns(const DtSplit *split);

/* For the rest of the transaction, which may hold a lock that its shards need, it reads no copy. */
extern void dt_fetched_note_locked(Oid relid);

#endif
