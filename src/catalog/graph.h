/*
 * graph.h
 *		Which dynamic table reads which, and the lag that each must keep.
 *
 * Nothing here locks a dynamic table.  A graph may therefore mix edges from
 * before and after a change, and whoever walks it must allow for cycles.
 */
#ifndef DT_CATALOG_GRAPH_H
#define DT_CATALOG_GRAPH_H

#include "nodes/pg_list.h"
#include "utils/hsearch.h"

/* What a table's definition says about scheduling. */
typedef struct DtDeclared
{
	int64 lag; /* in microseconds; 0 for DOWNSTREAM */
	bool enabled;
	bool suspended;
	bool warehouse_suspended;
	Oid warehouse; /* this and the next as in DtWarehouse */
	Oid initialization_warehouse;
} DtDeclared;

typedef struct DtGraphNode
{
	Oid relid;
	DtDeclared declared;
	List *inputs;	 /* the OIDs of all relations that it reads */
	List *upstream;	 /* the nodes among those */
	List *consumers; /* the nodes that read it */

	bool is_awaited;				  /* as dt_graph_update() last found it */
	int64 position;					  /* higher than that of any node upstream */
	struct DtGraphNode *suspended_by; /* itself, a table upstream, or NULL */
	int64 effective_lag;			  /* in microseconds; 0 if it has none to keep */
	bool is_scheduled; /* for that lag, or for a reader who awaits it or a consumer */
} DtGraphNode;

typedef struct DtGraph
{
	MemoryContext context;
	HTAB *nodes;
	int64 last_position;
	List *awaited; /* the OIDs of tables that readers wait for; update those that come and go */
} DtGraph;

/* An empty graph, in a memory context of its own under the current one. */
extern DtGraph *dt_graph_create(void);

/*
 * Reads the relations again, and adds, changes or removes their nodes.  Returns
 * the nodes that this may have affected, upstream first.
 */
extern List *dt_graph_update(DtGraph *graph, List *relids);

/* The tables that the graph or the database has: updating those brings it up to date. */
extern List *dt_graph_all_tables(const DtGraph *graph);

/* NULL if the graph has no such dynamic table. */
extern DtGraphNode *dt_graph_find(const DtGraph *graph, Oid relid);

/* The relations, and all that they read, directly or not.  It changes the given list. */
extern List *dt_graph_upstream(List *relids);

/* One table's effective lag.  Reads only the part of the graph that decides it. */
extern int64 dt_graph_effective_lag(Oid relid);

#endif
