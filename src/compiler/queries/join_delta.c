/*
 * join_delta.c
 *		The queries that compute the changes of a SELECT from those of its inputs.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/transam.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "compiler/queries/builder.h"
#include "compiler/queries/join_delta.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/keys.h"
#include "compiler/tree/op.h"

/*
 * The order in which the changed inputs of a SELECT are brought together.
 *
 * The changes of each partial join are stored, so they should stay few.  We
 * grow the join from one changed input along the cheapest path to another,
 * where following a key is cheap.  Inputs that can only remove rows are joined as
 * soon as a key leads to them.  The planner orders everything else.
 */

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
	foreach_ptr(Vertex, vertex, vertices)
		if (vertex->op->id == id)
			return vertex;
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
	foreach_ptr(DtOp, input, select->inputs)
		edges = connect(edges, vertices, bms_add_member(dt_expr_ops(input->call), input->id), NULL);
	return edges;
}

static void
measure_distances(List *vertices, List *edges)
{
	bool improved = true;

	foreach_ptr(Vertex, vertex, vertices)
	{
		vertex->distance = vertex->joined ? 0 : COST_UNREACHED;
		vertex->previous = NULL;
	}
	while (improved)
	{
		CHECK_FOR_INTERRUPTS();
		improved = false;
		foreach_ptr(Edge, edge, edges)
		{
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

	foreach_ptr(Vertex, vertex, vertices)
	{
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
	if (vertex->joined || vertex->changed || vertex->visiting)
		return false;
	vertex->visiting = true;
	foreach_ptr(Edge, edge, edges)
	{
		if (edge->from == vertex && edge->to_one && leads_to_filter(edge->to, edges))
			return true;
	}
	return vertex->filtered;
}

static List *
append_filters(List *order, List *vertices, List *edges)
{
	foreach_ptr(Vertex, vertex, vertices)
		vertex->visiting = false;
	foreach_ptr(Edge, edge, edges)
	{
		if (edge->from->joined && edge->to_one && leads_to_filter(edge->to, edges))
			return append_filters(append_vertex(order, vertices, edge->to), vertices, edges);
	}
	return order;
}

/*
 * Returns the inputs whose ids are in "changed", from "first" on, and the other
 * inputs that lie between them.  The last has changed.
 */
static List *
join_order(DtOp *select, Bitmapset *changed, DtOp *first)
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

/*
 * The queries that compute the changes of a SELECT from those of its inputs.
 *
 * With dS the changes of the inputs joined so far, and K the next one:
 *
 * d(S * K) = dS * K - dS * dK + S * dK
 *
 * S and K are present rows.  No term reads a table as it was, so each can use
 * the table's indexes.
 */

static List *
joined_after(DtJoinStep *step)
{
	List *joined = list_concat_copy(step->joined, step->unchanged);

	return step->changed != NULL ? lappend(joined, step->changed) : joined;
}

/* The columns of the joined inputs that later steps read. */
static List *
columns_to_carry(DtOp *select, Bitmapset *joined)
{
	List *later = dt_op_used_outputs(select);
	List *conditions = list_concat_copy(select->quals, select->hints);
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, conditions)
		if (!bms_is_subset(dt_expr_ops(lfirst(cell)), joined))
			later = lappend(later, lfirst(cell));
	foreach_ptr(DtOp, input, select->inputs)
		if (!bms_is_member(input->id, joined))
			later = lappend(later, input->call);

	later = dt_expr_vars((Node *) later);
	foreach_ptr(Var, var, later)
		if (bms_is_member(var->varno, joined))
			columns = list_append_unique(columns, var);
	return columns;
}

static DtJoinStep *
start_step(DtOp *select, List *joined, List *carried)
{
	DtJoinStep *step = palloc0(sizeof(DtJoinStep));

	step->select = select;
	step->joined = joined;
	step->carried = carried;
	return step;
}

static DtJoinStep *
next_step(List **steps, DtJoinStep *step)
{
	step->columns = columns_to_carry(step->select, dt_op_ids(joined_after(step)));
	*steps = lappend(*steps, step);
	return start_step(step->select, joined_after(step), step->columns);
}

/* With one input, the only step does it all. */
List *
dt_join_narrowed_columns(DtOp *select, DtOp *input)
{
	List *columns = dt_op_change_columns(input);
	List *needed;
	ListCell *cell;

	if (list_length(select->inputs) == 1)
		return columns;
	needed = columns_to_carry(select, bms_make_singleton(input->id));
	foreach(cell, columns)
		if (!dt_expr_has_column(needed, lfirst(cell)))
			columns = foreach_delete_current(columns, cell);
	return columns;
}

DtJoinStep *
dt_join_narrowing(DtOp *select, DtOp *input)
{
	DtJoinStep *step = start_step(select, list_make1(input), dt_op_change_columns(input));
	bool filters = input->kind == DT_OP_SCAN && input->quals != NIL;
	ListCell *cell;

	if (list_length(select->inputs) == 1)
		return NULL;
	foreach(cell, select->quals)
		filters |= bms_is_subset(dt_expr_ops(lfirst(cell)), dt_op_ids(step->joined));
	step->raw = true;
	step->columns = dt_join_narrowed_columns(select, input);
	return filters || list_length(step->columns) < list_length(step->carried) ? step : NULL;
}

List *
dt_join_steps(DtOp *select, Bitmapset *changed, DtOp *first)
{
	List *order = join_order(select, changed, first);
	DtJoinStep *step =
		start_step(select, list_make1(first), dt_join_narrowed_columns(select, first));
	List *steps = NIL;
	ListCell *cell;

	step->raw = list_length(select->inputs) == 1;
	for_each_from(cell, order, 1)
	{
		DtOp *input = lfirst(cell);

		if (!bms_is_member(input->id, changed))
		{
			step->unchanged = lappend(step->unchanged, input);
			continue;
		}
		step->changed = input;
		step = next_step(&steps, step);
	}

	/* Outputs wait for this step, by when pairs of rows that never coexisted have cancelled. */
	step->unchanged = list_difference_ptr(select->inputs, order);
	step->columns = dt_op_change_columns(select);
	step->last = true;
	return lappend(steps, step);
}

List *
dt_join_split(DtJoinStep *step)
{
	DtJoinStep *unchanged = start_step(step->select, step->joined, step->carried);
	List *steps = NIL;
	DtJoinStep *rest;

	unchanged->unchanged = step->unchanged;
	rest = next_step(&steps, unchanged);
	rest->changed = step->changed;
	rest->columns = step->columns;
	return lappend(steps, rest);
}

static List *
present_inputs(const DtJoinTerm *term)
{
	DtJoinStep *step = term->step;
	List *inputs = list_concat_copy(term->carried != NULL ? NIL : step->joined, step->unchanged);

	if (step->changed != NULL && term->changed == NULL)
		inputs = lappend(inputs, step->changed);
	return list_delete_ptr(inputs, term->replaced);
}

/* Returns the weight of the term's rows. */
static Expr *
join_changes(DtBuilder *builder, DtJoinTerm *term)
{
	DtJoinStep *step = term->step;
	DtOp *origin = step->raw ? linitial(step->joined) : NULL;
	Expr *carried = NULL;
	Expr *changed = NULL;

	if (term->carried != NULL)
		carried = dt_builder_join_changes(builder, term->carried, step->carried, origin);
	if (term->changed != NULL)
		changed = dt_builder_join_changes(builder,
										  term->changed,
										  dt_join_narrowed_columns(step->select, step->changed),
										  NULL);

	if (term->replaced != NULL)
		(void) dt_builder_join_changes(builder,
									   term->replacement,
									   dt_join_narrowed_columns(step->select, term->replaced),
									   NULL);

	if (carried == NULL || changed == NULL)
		return carried != NULL ? carried : changed;
	return dt_expr_builtin(F_INT8UM,
						   list_make1(dt_expr_builtin(F_INT8MUL, list_make2(carried, changed))));
}

/* Those of the conditions that the term can test, and that its changes have not met already. */
static List *
due_conditions(DtJoinTerm *term, List *conditions)
{
	DtJoinStep *step = term->step;
	Bitmapset *before = dt_op_ids(step->joined);
	Bitmapset *after = dt_op_ids(joined_after(step));
	List *due = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		Bitmapset *reads = dt_expr_ops(lfirst(cell));

		if (term->carried != NULL && !step->raw && bms_is_subset(reads, before))
			continue;
		if (term->changed != NULL && bms_is_subset(reads, bms_make_singleton(step->changed->id)))
			continue;
		if (term->replaced != NULL && bms_equal(reads, bms_make_singleton(term->replaced->id)))
			continue;
		if (bms_is_subset(reads, after))
			due = lappend(due, lfirst(cell));
	}
	return due;
}

static Query *
build_part(DtJoinTerm *term, Bitmapset *branches)
{
	DtJoinStep *step = term->step;
	DtBuilder *builder = dt_builder_create(branches);
	Expr *weight = join_changes(builder, term);
	List *inputs = present_inputs(term);
	ListCell *cell;

	foreach(cell, inputs)
		dt_builder_join(builder, lfirst(cell));
	dt_builder_conditions(builder,
						  due_conditions(term, step->select->quals),
						  due_conditions(term, step->select->hints));
	foreach_ptr(Var, column, step->columns)
	{
		Expr *value = !step->last ? (Expr *) column :
									list_nth(step->select->outputs, column->varattno - 1);

		dt_builder_output(builder, dt_builder_expr(builder, value));
	}
	return dt_builder_finish(builder, weight);
}

List *
dt_join_term_queries(DtJoinTerm term)
{
	List *parts = dt_branches_split(present_inputs(&term));
	List *queries = NIL;
	ListCell *cell;

	foreach(cell, parts)
		queries = lappend(queries, build_part(&term, lfirst(cell)));
	return queries;
}

List *
dt_join_equated(DtOp *select, Var *column)
{
	List *columns = NIL;

	foreach_ptr(Node, qual, select->quals)
	{
		OpExpr *equality = (OpExpr *) qual;

		if (!is_opclause(qual) || get_op_opfamily_strategy(equality->opno, INTEGER_BTREE_FAM_OID) !=
									  BTEqualStrategyNumber)
			continue;
		foreach_ptr(Node, side, equality->args)
		{
			Var *own = dt_expr_var(side);
			Var *other = dt_expr_var(list_nth(equality->args, 1 - foreach_current_index(side)));

			if (own != NULL && other != NULL && other->varno != column->varno &&
				dt_expr_has_column(list_make1(own), column))
				columns = lappend(columns, other);
		}
	}
	return columns;
}

bool
dt_join_projection(DtOp *select, List **conditions, List **outputs)
{
	DtOp *input = list_length(select->inputs) == 1 ? linitial(select->inputs) : NULL;
	Node *all = (Node *) list_make2(select->quals, dt_op_used_outputs(select));

	/* Row security, sets and subqueries need the executor's nodes. */
	if (input == NULL || (input->kind == DT_OP_SCAN && input->quals != NIL) ||
		expression_returns_set(all) || contain_subplans(all))
		return false;

	*conditions = NIL;
	if (select->quals != NIL)
	{
		Node *condition = dt_op_over_changes(input, (Node *) make_ands_explicit(select->quals));

		*conditions = make_ands_implicit(
			canonicalize_qual((Expr *) eval_const_expressions(NULL, condition), false));
	}

	/* If one can fail, their order decides whether it does, and that is the planner's choice. */
	if (list_length(*conditions) > 1 && contain_leaked_vars((Node *) *conditions))
		return false;
	*outputs = (List *) eval_const_expressions(NULL,
											   dt_op_over_changes(input, lsecond((List *) all)));
	return true;
}

/*
 * The conditions that can be tested on a source's changes as they are read.
 *
 * That spares netting and storing the changes that fail.  The test also meets
 * rows that came and went, so it is limited to built-in comparisons of columns
 * and constants, which are quick and raise no error.
 */

static bool
is_plain_comparison(Oid opno)
{
	return opno < FirstNormalObjectId && op_volatile(opno) == PROVOLATILE_IMMUTABLE &&
		   dt_op_index_interpretation(opno) != NIL;
}

static bool
is_users_type(Oid type)
{
	return type >= FirstNormalObjectId && getBaseType(type) >= FirstNormalObjectId &&
		   !type_is_enum(getBaseType(type));
}

static bool
is_unsuitable(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Var:
			/* Comparing arrays and rows calls the functions of their parts. */
			return is_users_type(((Var *) node)->vartype);
		case T_OpExpr:
			if (!is_plain_comparison(((OpExpr *) node)->opno))
				return true;
			break;
		case T_ScalarArrayOpExpr:
			if (!is_plain_comparison(((ScalarArrayOpExpr *) node)->opno))
				return true;
			break;
		case T_List:
		case T_Const:
		case T_RelabelType:
		case T_BoolExpr:
		case T_NullTest:
		case T_BooleanTest:
			break;
		default:
			return true;
	}
	return expression_tree_walker(node, is_unsuitable, NULL);
}

bool
dt_precheck_suits(Node *condition)
{
	return !is_unsuitable(condition, NULL);
}

/* NULL unless the condition can be tested so. */
static Node *
as_precheck(DtOp *scan, Node *qual)
{
	if (!IsA(qual, Const) && !dt_reads_only(qual, scan))
		return NULL;
	qual = dt_expr_fold(dt_op_over_changes(scan, qual));
	return is_unsuitable(qual, NULL) ? NULL : qual;
}

Expr *
dt_precheck(DtOp *select, DtOp *scan)
{
	List *conditions = NIL;

	foreach_ptr(Node, qual, select->quals)
	{
		Node *condition = as_precheck(scan, qual);

		/* Only what is leakproof may come before row security. */
		if (condition != NULL && (scan->quals == NIL || !contain_leaked_vars(condition)))
			conditions = lappend(conditions, condition);
	}
	return conditions != NIL ? make_ands_explicit(conditions) : NULL;
}

bool
dt_precheck_narrows(DtOp *select, DtOp *scan)
{
	if (select->kind != DT_OP_SELECT || list_length(select->inputs) == 1 || scan->quals != NIL)
		return false;
	foreach_ptr(DtOp, input, select->inputs)
		if (dt_op_is_one_row(input))
			return false;
	foreach_ptr(Node, qual, select->quals)
		if (dt_reads_no_other(qual, scan) && as_precheck(scan, qual) == NULL)
			return false;
	return true;
}
