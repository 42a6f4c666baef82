/*
 * source_locks.h
 *		Lock a dynamic table together with all that its query reads.
 */
#ifndef DT_BINDING_SOURCE_LOCKS_H
#define DT_BINDING_SOURCE_LOCKS_H

#include "nodes/pg_list.h"

/* Of a table with more partitions or children, each query locks only those that it reads. */
#define DT_MAX_FAMILY_TO_LOCK 32

/* Adds AccessShareLock on the sources of these tables to a set; see base/locking.h. */
extern List *dt_source_locks_add(List *locks, List *tables);

/* Likewise for the sources of a materialized view. */
extern List *dt_source_locks_add_for_view(List *locks, Oid view);

/* The relations, and all that the views and dynamic tables among them read in turn. */
extern List *dt_source_locks_with_upstream(List *relids);

/*
 * Takes AccessShareLock on a table, its sources, and the relations that a query names before
 * it is analyzed.  The table may be InvalidOid or gone by then, and the query NULL.
 */
extern void dt_source_locks_acquire(Oid relid, Node *raw_query);

/*
 * Likewise before a query is analyzed that may replace the table's.  The command could not wait
 * for a refresh later without holding the sources, so "redefines" does that now.  The table itself
 * is left unlocked.  A command that "fills" the table refreshes those upstream, and so gets their
 * sources too.
 */
extern void dt_source_locks_acquire_to_replace(Oid relid, Node *raw_query, bool redefines,
											   bool fills);

#endif
