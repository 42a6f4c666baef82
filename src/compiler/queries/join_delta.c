/*
 * join_delta.c
 *		The queries that compute the changes of a SELECT from those of its inputs.
 *
 * With dS the changes of the inputs joined so far, and K the next one:
 *
 *		d(S * K) = dS * K - dS * dK + S * dK
 *
 * S and K are present rows.  No term reads a table as it was, so each can use
 * the table's indexes.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"

#include "compiler/queries/branches.h"
#include "compiler/queries/join_delta.h"
#include "compiler/queries/join_order.h"
#include "compiler/tree/expr.h"

/* One term of the sum.  NULL means to read present rows instead of changes. */
typedef struct Term
{
	DtJoinStep *step;
	const DtNamedRows *carried;
	const DtNamedRows *changed;
} Term;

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
	foreach(cell, select->inputs)
		if (!bms_is_member(((DtOp *) lfirst(cell))->id, joined))
			later = lappend(later, ((DtOp *) lfirst(cell))->call);

	later = dt_expr_vars((Node *) later);
	foreach(cell, later)
		if (bms_is_member(((Var *) lfirst(cell))->varno, joined))
			columns = list_append_unique(columns, lfirst(cell));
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
static List *
narrowed_columns(DtOp *select, DtOp *input)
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
	step->columns = narrowed_columns(select, input);
	return filters || list_length(step->columns) < list_length(step->carried) ? step : NULL;
}

List *
dt_join_steps(DtOp *select, Bitmapset *changed, DtOp *first)
{
	List *order = dt_join_order(select, changed, first);
	DtJoinStep *step = start_step(select, list_make1(first), narrowed_columns(select, first));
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
present_inputs(Term *term)
{
	DtJoinStep *step = term->step;
	List *inputs = list_concat_copy(term->carried != NULL ? NIL : step->joined, step->unchanged);

	return step->changed != NULL && term->changed == NULL ? lappend(inputs, step->changed) : inputs;
}

/* Returns the weight of the term's rows. */
static Expr *
join_changes(DtBuilder *builder, Term *term)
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
										  narrowed_columns(step->select, step->changed),
										  NULL);

	if (carried == NULL || changed == NULL)
		return carried != NULL ? carried : changed;
	return dt_expr_builtin(F_INT8UM,
						   list_make1(dt_expr_builtin(F_INT8MUL, list_make2(carried, changed))));
}

/* Those of the conditions that the term can test, and that its changes have not met already. */
static List *
due_conditions(Term *term, List *conditions)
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
		if (bms_is_subset(reads, after))
			due = lappend(due, lfirst(cell));
	}
	return due;
}

static Query *
build_part(Term *term, Bitmapset *branches)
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
	foreach(cell, step->columns)
	{
		Var *column = lfirst(cell);
		Expr *value = !step->last ? (Expr *) column :
									list_nth(step->select->outputs, column->varattno - 1);

		dt_builder_output(builder, dt_builder_expr(builder, value));
	}
	return dt_builder_finish(builder, weight);
}

static List *
append_term(List *queries, DtJoinStep *step, const DtNamedRows *carried, const DtNamedRows *changed)
{
	Term term = {step, carried, changed};
	List *parts = dt_branches_split(present_inputs(&term));
	ListCell *cell;

	foreach(cell, parts)
		queries = lappend(queries, build_part(&term, lfirst(cell)));
	return queries;
}

List *
dt_join_queries(DtJoinStep *step, const DtNamedRows *carried, const DtNamedRows *changed)
{
	List *queries = NIL;

	if (carried != NULL)
		queries = append_term(queries, step, carried, NULL);
	if (carried != NULL && changed != NULL)
		queries = append_term(queries, step, carried, changed);
	if (changed != NULL)
		queries = append_term(queries, step, NULL, changed);
	return queries;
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
