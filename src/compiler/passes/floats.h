/*
 * floats.h
 *		Have a query add up floats exactly.
 */
#ifndef DT_PASSES_FLOATS_H
#define DT_PASSES_FLOATS_H

#include "nodes/parsenodes.h"

/* Returns the query, or a copy with exact aggregates in place of those that round as they add. */
extern Query *dt_floats_add_exactly(Query *query);

/* Likewise over foreign and Citus tables, whose engine must then fetch every row. */
extern Query *dt_floats_add_exactly_anywhere(Query *query);

#endif
