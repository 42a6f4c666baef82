/*
 * demand.h
 *		Tell how much of a level of a query is sure to be computed, whatever the plan.
 */
#ifndef DT_ERRORS_DEMAND_H
#define DT_ERRORS_DEMAND_H

#include "nodes/parsenodes.h"

typedef enum DtDemand
{
	DT_DEMAND_SOME,
	DT_DEMAND_ROWS,	  /* its conditions are tested for all rows of FROM */
	DT_DEMAND_GROUPS, /* also the keys and the aggregates' arguments, for all rows */
	DT_DEMAND_ALL
} DtDemand;

/* The most that it can be, however much its reader demands. */
extern DtDemand dt_demand_on_level(Query *query);

/* That on the subqueries in its FROM, given that on the level. */
extern DtDemand dt_demand_on_items(Query *query, DtDemand demand);

#endif
