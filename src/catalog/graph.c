/*
 * graph.c
 *		Which dynamic table reads which, and the lag that each must keep.
 *
 * Suspension flows downstream and lags flow upstream.  Both stop at a table
 * whose scheduler is disabled, which its consumers read as it stands.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "catalog/graph.h"
#include "catalog/state.h"

static const DtGraph *remembered;

static DtGraph *
create_graph(void)
{
	DtGraph *graph = palloc0(sizeof(DtGraph));
	HASHCTL options = {.keysize = sizeof(Oid),
					   .entrysize = sizeof(DtGraphNode),
					   .hcxt = CurrentMemoryContext};

	graph->by_relid =
		hash_create("dynamic table graph", 16, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	return graph;
}

DtGraphNode *
dt_graph_find(const DtGraph *graph, Oid relid)
{
	DtGraphNode *node = hash_search(graph->by_relid, &relid, HASH_FIND, NULL);

	return node != NULL && node->position >= 0 ? node : NULL;
}

/*
 * Adds a table after everything upstream of it.  Returns NULL for a relation
 * that is not a dynamic table, and for one that is still being added: reading
 * without locks, we may see edges from before and after a change as a cycle.
 */
static DtGraphNode *
add_node(DtGraph *graph, Oid relid)
{
	bool found;
	DtGraphNode *node = hash_search(graph->by_relid, &relid, HASH_ENTER, &found);
	List *inputs;
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (found)
		return node->position >= 0 ? node : NULL;

	*node = (DtGraphNode){.relid = relid, .position = -1};
	node->definition = dt_definition_load(relid);
	if (node->definition == NULL)
		return NULL;
	if (node->definition->suspended)
		node->suspended_by = node;

	inputs = dt_state_inputs(relid);
	foreach(cell, inputs)
	{
		DtGraphNode *input = add_node(graph, lfirst_oid(cell));

		if (input == NULL)
			continue;
		node->upstream = lappend(node->upstream, input);
		input->consumers = lappend(input->consumers, node);
		if (node->suspended_by == NULL && node->definition->target_lag != NULL)
			node->suspended_by = input->suspended_by;
	}
	node->position = list_length(graph->nodes);
	graph->nodes = lappend(graph->nodes, node);
	return node;
}

static void
propagate_lags(DtGraph *graph)
{
	for (int i = list_length(graph->nodes) - 1; i >= 0; i--)
	{
		DtGraphNode *node = list_nth(graph->nodes, i);
		ListCell *cell;

		if (node->definition->target_lag == NULL || node->suspended_by != NULL)
			continue;
		node->effective_lag = dt_definition_lag(node->definition);
		foreach(cell, node->consumers)
		{
			int64 demand = ((DtGraphNode *) lfirst(cell))->effective_lag;

			if (demand > 0 && (node->effective_lag == 0 || demand < node->effective_lag))
				node->effective_lag = demand;
		}
	}
}

DtGraph *
dt_graph_load(void)
{
	DtGraph *graph = create_graph();
	List *states = dt_state_load_all();
	ListCell *cell;

	foreach(cell, states)
		add_node(graph, ((DtState *) lfirst(cell))->relid);
	propagate_lags(graph);
	return graph;
}

/* A table, all that is downstream of it, and all that could suspend any of those. */
static DtGraph *
load_around(Oid relid)
{
	DtGraph *graph = create_graph();
	List *queue = list_make1_oid(relid);
	Bitmapset *expanded = NULL;

	for (int i = 0; i < list_length(queue); i++)
	{
		DtGraphNode *node = add_node(graph, list_nth_oid(queue, i));

		if (node == NULL || node->definition->target_lag == NULL ||
			bms_is_member(node->position, expanded))
			continue;
		expanded = bms_add_member(expanded, node->position);
		queue = list_concat(queue, dt_state_consumers(node->relid));
	}
	propagate_lags(graph);
	return graph;
}

int64
dt_graph_effective_lag(Oid relid)
{
	DtGraphNode *node = remembered != NULL ? dt_graph_find(remembered, relid) : NULL;
	MemoryContext scratch;
	MemoryContext caller;
	int64 lag;

	if (node != NULL)
		return node->effective_lag;

	scratch =
		AllocSetContextCreate(CurrentMemoryContext, "dynamic table graph", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	node = dt_graph_find(load_around(relid), relid);
	lag = node != NULL ? node->effective_lag : 0;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return lag;
}

void
dt_graph_remember(const DtGraph *graph)
{
	remembered = graph;
}
