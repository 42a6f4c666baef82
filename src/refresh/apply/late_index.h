/*
 * late_index.h
 *		Run an UPDATE whose rows may exchange the values of unique columns.
 */
#ifndef DT_APPLY_LATE_INDEX_H
#define DT_APPLY_LATE_INDEX_H

#include "refresh/rows/rows.h"

/*
 * Like dt_execute_write(), for an UPDATE.  Unique and exclusion constraints are checked once
 * all rows have changed, and before AFTER triggers fire.  Adds a last column to RETURNING.
 */
extern uint64 dt_late_index_update(Query *query, QueryEnvironment *env, DtSink returning);

#endif
