/*
 * copies.h
 *		The hidden tables in which a coordinator keeps the rows of a query's fragments.
 *
 * A copy has the fragment's columns, and then two more: which part the row came from, and a hash
 * of the row.  To change a table's copies, hold its refresh lock.
 */
#ifndef DT_CATALOG_COPIES_H
#define DT_CATALOG_COPIES_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"

#define DT_COPY_NEXTRA 2

/* Is the relation a copy?  Takes no lock on it. */
extern bool dt_copies_is_copy(Oid relid);

/*
 * A table's copies, for fragments with these TupleDescs, and locked for reading.  NIL unless all
 * are there.
 */
extern List *dt_copies_find(Oid relid, List *fragments);

/* Makes it so, and keeps each copy that has the right columns. */
extern void dt_copies_provide(Oid relid, List *fragments);

/* Why a table that reads shards has no copies, as a sentence; or NULL. */
extern char *dt_copies_obstacle(Oid relid);

/* Drops the copies, and stores that sentence, which may be NULL. */
extern void dt_copies_drop(Oid relid, const char *obstacle);

/* The index on the last two columns. */
extern Oid dt_copies_index(Oid copy);

#endif
