/*
 * graph.h
 *		Which dynamic table reads which, and the lag that each must keep.
 */
#ifndef DT_CATALOG_GRAPH_H
#define DT_CATALOG_GRAPH_H

#include "utils/hsearch.h"

#include "catalog/definition.h"

typedef struct DtGraphNode
{
	Oid relid;
	int position; /* in the graph's list */
	DtDefinition *definition;
	List *upstream;					  /* the nodes that it reads directly */
	List *consumers;				  /* the nodes that read it directly */
	struct DtGraphNode *suspended_by; /* itself, a table upstream, or NULL */
	int64 effective_lag;			  /* in microseconds; 0 if it is not scheduled */
} DtGraphNode;

typedef struct DtGraph
{
	List *nodes; /* upstream first */
	HTAB *by_relid;
} DtGraph;

/* All of this database's dynamic tables.  Locks none of them. */
extern DtGraph *dt_graph_load(void);

/* NULL if the graph has no such dynamic table. */
extern DtGraphNode *dt_graph_find(const DtGraph *graph, Oid relid);

/* One table's effective lag.  Reads only the part of the graph that decides it. */
extern int64 dt_graph_effective_lag(Oid relid);

/* Has dt_graph_effective_lag() answer from a graph that the caller keeps current. */
extern void dt_graph_remember(const DtGraph *graph);

#endif
