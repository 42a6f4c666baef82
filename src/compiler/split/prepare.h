/*
 * prepare.h
 *		Bring the sharded relations of a query into plain view.  Private to this folder.
 */
#ifndef DT_SPLIT_PREPARE_H
#define DT_SPLIT_PREPARE_H

#include "nodes/parsenodes.h"

/* Does a query read a sharded relation, at any depth? */
extern bool dt_prepare_reads_shards(Query *query);

/*
 * Changes one level in place, so that its Vars read no join, and no whole row of a sharded
 * relation, and those have no row security.  With "merges", simple subqueries become part of it.
 */
extern void dt_prepare_level(Query *query, bool merges);

/* The columns of a FROM item that its level reads, offset as in selectedCols. */
extern Bitmapset *dt_prepare_used_columns(Query *query, int rtindex);

/* Makes NULLs of those outputs of a subquery that are not in such a set, where that is safe. */
extern void dt_prepare_blank_outputs(Query *subquery, Bitmapset *used);

/* Leaves an entry that is no longer in the join tree without meaning. */
extern void dt_prepare_retire(Query *query, int rtindex);

/* An inner join within the query, which gets an entry for it. */
extern Node *dt_prepare_join(Query *query, Node *left, Node *right, Node *condition);

#endif
