/*
 * ranges.h
 *		Join changes to a table through the range of keys that they span.
 */
#ifndef DT_ROWS_RANGES_H
#define DT_ROWS_RANGES_H

#include "nodes/pathnodes.h"
#include "utils/queryenvironment.h"

/* Offers the planner such scans of a table, for the changes in "env". */
extern void dt_ranges_add_paths(PlannerInfo *root, RelOptInfo *rel, QueryEnvironment *env);

#endif
