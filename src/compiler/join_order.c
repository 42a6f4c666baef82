/*
 * join_order.c
 *		The order in which the changed inputs of a SELECT are brought together.
 *
 * The changes of each partial join are stored, so they should stay few.  We
 * grow the join from one changed input along the cheapest path to another,
 * where following a key is cheap.  The planner orders everything else.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "compiler/expr.h"
#include "compiler/join_order.h"
#include "compiler/keys.h"

enum
{
	COST_KEY = 1,
	COST_EQUALITY = 4,
	COST_CONDITION = 16,
	COST_UNREACHED = PG_INT32_MAX
};

typedef struct Vertex
{
	DtOp *op;
	Bitmapset *key;
	bool joined;
	int distance; /* from what is joined */
	struct Vertex *previous;
} Vertex;

typedef struct Edge
{
	Vertex *from;
	Vertex *to;
	int cost;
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

static List *
add_edge(List *edges, Vertex *from, Vertex *to, int cost)
{
	Edge *edge = palloc(sizeof(Edge));

	*edge = (Edge){from, to, cost};
	return lappend(edges, edge);
}

static bool
is_key(List *vertices, Node *expr)
{
	Var *var = dt_expr_var(expr);

	return var != NULL &&
		   bms_equal(find_vertex(vertices, var->varno)->key, bms_make_singleton(var->varattno));
}

static int
condition_cost(List *vertices, Node *qual)
{
	Node *left;
	Node *right;

	if (!dt_expr_is_equality(qual, &left, &right))
		return COST_CONDITION;
	return is_key(vertices, left) || is_key(vertices, right) ? COST_KEY : COST_EQUALITY;
}

/* An edge between each two of "ids", both ways. */
static List *
connect(List *edges, List *vertices, Bitmapset *ids, int cost)
{
	for (int from = -1; (from = bms_next_member(ids, from)) >= 0;)
		for (int to = -1; (to = bms_next_member(ids, to)) >= 0;)
			if (from != to)
				edges =
					add_edge(edges, find_vertex(vertices, from), find_vertex(vertices, to), cost);
	return edges;
}

static List *
find_edges(DtOp *select, List *vertices)
{
	List *edges = NIL;
	ListCell *cell;

	foreach(cell, select->quals)
	{
		Bitmapset *ids = dt_expr_ops(lfirst(cell));

		if (bms_membership(ids) == BMS_MULTIPLE)
			edges = connect(edges, vertices, ids, condition_cost(vertices, lfirst(cell)));
	}
	foreach(cell, select->inputs)
	{
		DtOp *input = lfirst(cell);

		edges =
			connect(edges, vertices, bms_add_member(dt_expr_ops(input->call), input->id), COST_KEY);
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
nearest_changed(List *vertices, Bitmapset *changed)
{
	Vertex *nearest = NULL;
	ListCell *cell;

	foreach(cell, vertices)
	{
		Vertex *vertex = lfirst(cell);

		if (!vertex->joined && bms_is_member(vertex->op->id, changed) &&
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

List *
dt_join_order(DtOp *select, Bitmapset *changed)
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
		if (!has_choice || !dt_op_key(vertex->op, &vertex->key))
			vertex->key = NULL;
		vertices = lappend(vertices, vertex);
	}
	if (has_choice)
		edges = find_edges(select, vertices);

	while ((next = nearest_changed(vertices, changed)) != NULL)
	{
		order = append_path(order, vertices, next);
		measure_distances(vertices, edges);
	}

	/* A function's needs can bring a changed input in ahead of the path to it. */
	while (!bms_is_member(((DtOp *) llast(order))->id, changed))
		order = list_delete_last(order);
	return order;
}
