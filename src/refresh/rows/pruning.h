/*
 * pruning.h
 *		Let the planner leave out the partitions that a join of changes cannot reach.
 */
#ifndef DT_ROWS_PRUNING_H
#define DT_ROWS_PRUNING_H

#include "nodes/parsenodes.h"
#include "utils/queryenvironment.h"

/* Adds conditions to the query that its own imply, given the rows in "env". */
extern void dt_pruning_add_conditions(Query *query, QueryEnvironment *env);

#endif
