/*
 * execute.h
 *		Plan and run Query trees.
 *
 * Each runs on the active snapshot, which the caller pushed, and sees all that
 * this transaction has written.  The planner changes the tree.
 */
#ifndef DT_ROWS_EXECUTE_H
#define DT_ROWS_EXECUTE_H

#include "executor/execdesc.h"
#include "nodes/parsenodes.h"
#include "utils/relcache.h"

#include "refresh/rows/reads.h"
#include "refresh/rows/rows.h"

/*
 * Until it is called with NULL, adds to "reads" each partition or child that a query is about to
 * read.  That spares opening all those of a table that has many.
 */
extern void dt_execute_count_partitions(DtReads *reads);

/* Runs a query that reads whole tables, in parallel if that pays. */
extern void dt_execute_whole(Query *query, DtSink sink);

/* Runs a query that starts from the changes in "env". */
extern void dt_execute_delta(Query *query, QueryEnvironment *env, DtSink sink);

/* Likewise, where it wants the first rows of an index that is known to exist. */
extern void dt_execute_probe(Query *query, QueryEnvironment *env, DtSink sink);

/* Likewise for each of these, and for whichever the planner finds cheapest. */
extern void dt_execute_each(List *queries, QueryEnvironment *env, DtSink sink);
extern void dt_execute_cheapest(List *queries, QueryEnvironment *env, DtSink sink);

/*
 * Filters and projects changes without the planner, and passes their weights on.  The
 * expressions are as dt_join_projection() gives them, and are changed.
 */
extern void dt_execute_projection(DtRows *changes, List *conditions, List *outputs, DtSink sink);

/* Takes the place of ExecutorRun(), and is given the argument of the statement's sink. */
typedef void (*DtRunFunction)(QueryDesc *desc, void *arg);

/*
 * Writes a dynamic table, and returns the number of rows.  "returning" gets what
 * RETURNING gives.  "run" may be NULL.
 */
extern uint64 dt_execute_write(Query *query, QueryEnvironment *env, DtSink returning,
							   DtRunFunction run);

/*
 * Inserts a query's rows into the live columns of a table that has no indexes,
 * constraints or insert triggers.  Returns their number.
 */
extern uint64 dt_execute_fill(Query *query, Relation rel);

#endif
