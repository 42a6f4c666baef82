/*
 * join_order.c
 *		The order in which the changed inputs of a SELECT are brought together.
 *
 * The changes of each partial join are stored, so they should stay few.  We
 * grow the join from one changed input along the cheapest path to another,
 * where following a key is cheap.  Inputs that can only remove rows are joined as
 * soon as a key leads to them.  The planner orders everything else.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "compiler/queries/join_order.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/keys.h"

enum
{
	COST_FILTER = 1,
	COST_KEY = 2,
	COST_EQUALITY = 8,
	COST_CONDITION = 32,
	COST_UNREACHED = PG_INT32_MAX
};

typedef struct Vertex
{
	DtOp *op;
	Bitmapset *key;
	bool changed;
	bool filtered; /* it has a condition of its own */
	bool joined;
	bool visiting;
	int distance; /* from what is joined */
	struct Vertex *previous;
} Vertex;

typedef struct Edge
{
	Vertex *from;
	Vertex *to;
	int cost;
	bool to_one; /* a row of "from" has at most one match */
} Edge;

static Vertex *
find_vertex(List *vertices, int id)
{
	ListCell *cell;

	foreach(cell, vertices)
		if (((Vertex *) lfirst(cell))->op->id == id)
			return lfirst(cell);
	elog(ERROR, "operator %d is not an input of the join", id);
	pg_unreachable();
}

static bool
is_key(Vertex *vertex, Node *expr)
{
	Var *var = dt_expr_var(expr);

	return var != NULL && var->varno == vertex->op->id &&
		   bms_equal(vertex->key, bms_make_singleton(var->varattno));
}

/* "qual" is NULL between a function and what it reads. */
static Edge *
make_edge(Vertex *from, Vertex *to, Node *qual)
{
	Edge *edge = palloc(sizeof(Edge));
	Node *left;
	Node *right;

	*edge = (Edge){from, to, qual == NULL ? COST_KEY : COST_CONDITION};
	if (qual == NULL || !dt_expr_is_equality(qual, &left, &right))
		return edge;

	edge->to_one = is_key(to, left) || is_key(to, right);
	if (edge->to_one && to->filtered)
		edge->cost = COST_FILTER;
	else
		edge->cost = edge->to_one || is_key(from, left) || is_key(from, right) ? COST_KEY :
																				 COST_EQUALITY;
	return edge;
}

/* An edge between each two of "ids", both ways. */
static List *
connect(List *edges, List *vertices, Bitmapset *ids, Node *qual)
{
	for (int from = -1; (from = bms_next_member(ids, from)) >= 0;)
		for (int to = -1; (to = bms_next_member(ids, to)) >= 0;)
			if (from != to)
				edges = lappend(edges,
								make_edge(find_vertex(vertices, from),
										  find_vertex(vertices, to),
										  qual));
	return edges;
}

static List *
find_edges(DtOp *select, List *vertices)
{
	List *conditions = list_concat_copy(select->quals, select->hints);
	List *edges = NIL;
	ListCell *cell;
	int id;

	foreach(cell, select->quals)
		if (bms_get_singleton_member(dt_expr_ops(lfirst(cell)), &id))
			find_vertex(vertices, id)->filtered = true;
	foreach(cell, conditions)
		edges = connect(edges, vertices, dt_expr_ops(lfirst(cell)), lfirst(cell));
	foreach(cell, select->inputs)
	{
		DtOp *input = lfirst(cell);

		edges = connect(edges, vertices, bms_add_member(dt_expr_ops(input->call), input->id), NULL);
	}
	return edges;
}

static void
measure_distances(List *vertices, List *edges)
{
	bool improved = true;
	ListCell *cell;

	foreach(cell, vertices)
	{
		Vertex *vertex = lfirst(cell);

		vertex->distance = vertex->joined ? 0 : COST_UNREACHED;
		vertex->previous = NULL;
	}
	while (improved)
	{
		CHECK_FOR_INTERRUPTS();
		improved = false;
		foreach(cell, edges)
		{
			Edge *edge = lfirst(cell);

			if (edge->from->distance == COST_UNREACHED ||
				edge->from->distance + edge->cost >= edge->to->distance)
				continue;
			edge->to->distance = edge->from->distance + edge->cost;
			edge->to->previous = edge->from;
			improved = true;
		}
	}
}

static Vertex *
nearest_changed(List *vertices)
{
	Vertex *nearest = NULL;
	ListCell *cell;

	foreach(cell, vertices)
	{
		Vertex *vertex = lfirst(cell);

		if (!vertex->joined && vertex->changed &&
			(nearest == NULL || vertex->distance < nearest->distance))
			nearest = vertex;
	}
	return nearest;
}

/* Appends an input, after those that it reads if it is a lateral function. */
static List *
append_vertex(List *order, List *vertices, Vertex *vertex)
{
	Bitmapset *needs = dt_expr_ops(vertex->op->call);

	if (vertex->joined)
		return order;
	for (int id = -1; (id = bms_next_member(needs, id)) >= 0;)
		order = append_vertex(order, vertices, find_vertex(vertices, id));
	vertex->joined = true;
	return lappend(order, vertex->op);
}

static List *
append_path(List *order, List *vertices, Vertex *end)
{
	if (end->previous != NULL)
		order = append_path(order, vertices, end->previous);
	return append_vertex(order, vertices, end);
}

/* Do keys lead from this unchanged input to one with a condition?  Each is tried only once. */
static bool
leads_to_filter(Vertex *vertex, List *edges)
{
	ListCell *cell;

	if (vertex->joined || vertex->changed || vertex->visiting)
		return false;
	vertex->visiting = true;
	foreach(cell, edges)
	{
		Edge *edge = lfirst(cell);

		if (edge->from == vertex && edge->to_one && leads_to_filter(edge->to, edges))
			return true;
	}
	return vertex->filtered;
}

static List *
append_filters(List *order, List *vertices, List *edges)
{
	ListCell *cell;

	foreach(cell, vertices)
		((Vertex *) lfirst(cell))->visiting = false;
	foreach(cell, edges)
	{
		Edge *edge = lfirst(cell);

		if (edge->from->joined && edge->to_one && leads_to_filter(edge->to, edges))
			return append_filters(append_vertex(order, vertices, edge->to), vertices, edges);
	}
	return order;
}

List *
dt_join_order(DtOp *select, Bitmapset *changed, DtOp *first)
{
	bool has_choice = list_length(select->inputs) > 2 && bms_membership(changed) == BMS_MULTIPLE;
	List *vertices = NIL;
	List *edges = NIL;
	List *order = NIL;
	ListCell *cell;
	Vertex *next;

	foreach(cell, select->inputs)
	{
		Vertex *vertex = palloc0(sizeof(Vertex));

		vertex->op = lfirst(cell);
		vertex->changed = bms_is_member(vertex->op->id, changed);
		if (!has_choice || !dt_op_key(vertex->op, &vertex->key))
			vertex->key = NULL;
		vertices = lappend(vertices, vertex);
	}
	if (has_choice)
		edges = find_edges(select, vertices);

	for (next = find_vertex(vertices, first->id); next != NULL; next = nearest_changed(vertices))
	{
		order = append_filters(append_path(order, vertices, next), vertices, edges);
		measure_distances(vertices, edges);
	}

	/* What comes after the last changed input is for the planner. */
	while (!bms_is_member(((DtOp *) llast(order))->id, changed))
		order = list_delete_last(order);
	return order;
}
