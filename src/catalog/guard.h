/*
 * guard.h
 *		The trigger that lets only a refresh write a dynamic table.
 */
#ifndef DT_CATALOG_GUARD_H
#define DT_CATALOG_GUARD_H

#include "commands/trigger.h"

#include "catalog/definition.h"

/* Lets the next statement on "relid" pass, once; an abort withdraws the permit. */
extern void dt_guard_permit(Oid relid);

/* Is the guard firing for an erasure, or for the statement with the permit, which it spends? */
extern bool dt_guard_admits(TriggerData *trigger);

/* Enables the guard if it is not ENABLE ALWAYS.  Returns whether it had to. */
extern bool dt_guard_repair(Oid relid);

/* Creates the trigger that lets the owner change frozen rows, if the table has a region. */
extern void dt_guard_provide_erasure(const DtDefinition *definition);

/* Gives a partition, or each one, the triggers that it lacks, and enables them. */
extern void dt_guard_cover_partition(Oid relid, Oid partition);
extern void dt_guard_cover_partitions(Oid relid);

/* Is it a partition whose triggers are missing, or do not always fire? */
extern bool dt_guard_is_weak_on(Oid partition);

/* Removes them from a table that has been detached. */
extern void dt_guard_uncover(Oid former_partition);

/* Might the guard let the owner update or delete rows? */
extern bool dt_guard_allows_erasure(Oid relid);

/* Raises the error that any other write gets. */
extern void dt_guard_refuse(Relation rel);

#endif
