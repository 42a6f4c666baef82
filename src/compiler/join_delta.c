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

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"

#include "compiler/builder.h"
#include "compiler/join_delta.h"
#include "compiler/join_order.h"

/* The most queries that one term is split into, one for each choice of UNION branches. */
#define MAX_SPLIT 16

/* One term of the sum.  A count of 0 means to read present rows instead of changes. */
typedef struct Term
{
	DtJoinStep *step;
	double ncarried;
	double nchanged;
} Term;

static Bitmapset *
ids_of(List *ops)
{
	Bitmapset *ids = NULL;
	ListCell *cell;

	foreach(cell, ops)
		ids = bms_add_member(ids, ((DtOp *) lfirst(cell))->id);
	return ids;
}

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
	List *later = NIL;
	List *columns = NIL;
	ListCell *cell;

	for (int column = -1; (column = bms_next_member(select->used, column)) >= 0;)
		later = lappend(later, list_nth(select->outputs, column - 1));
	foreach(cell, select->quals)
		if (!bms_is_subset(dt_expr_ops(lfirst(cell)), joined))
			later = lappend(later, lfirst(cell));
	foreach(cell, select->inputs)
		if (!bms_is_member(((DtOp *) lfirst(cell))->id, joined))
			later = lappend(later, ((DtOp *) lfirst(cell))->call);

	later = pull_var_clause((Node *) later, 0);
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

List *
dt_join_steps(DtOp *select, Bitmapset *changed)
{
	List *order = dt_join_order(select, changed);
	DtJoinStep *step =
		start_step(select, list_make1(linitial(order)), dt_op_change_columns(linitial(order)));
	List *steps = NIL;
	ListCell *cell;

	for_each_from(cell, order, 1)
	{
		DtOp *input = lfirst(cell);

		if (!bms_is_member(input->id, changed))
		{
			step->unchanged = lappend(step->unchanged, input);
			continue;
		}
		step->changed = input;
		step->columns = columns_to_carry(select, ids_of(joined_after(step)));
		steps = lappend(steps, step);
		step = start_step(select, joined_after(step), step->columns);
	}

	/* Outputs wait for this step, by when pairs of rows that never coexisted have cancelled. */
	step->unchanged = list_difference_ptr(select->inputs, order);
	step->columns = dt_op_change_columns(select);
	return lappend(steps, step);
}

static List *split_inputs(List *inputs);

/* The ways to read an operator in parts, each a set of UNION branches. */
static List *
split_op(DtOp *op)
{
	List *parts = NIL;
	ListCell *branch;
	ListCell *part;

	check_stack_depth();

	/* The planner would not look rows up through a fence anyway. */
	if (op->kind != DT_OP_UNION)
		return split_inputs(op->fenced ? NIL : op->inputs);

	foreach(branch, op->inputs)
	{
		List *branch_parts = split_op(lfirst(branch));

		foreach(part, branch_parts)
			parts = lappend(parts, bms_add_member(lfirst(part), ((DtOp *) lfirst(branch))->id));
	}
	return parts;
}

/*
 * The planner looks up rows through a UNION ALL only if its branches are bare
 * tables.  A join distributes over a union, so join to each branch in turn.
 */
static List *
split_inputs(List *inputs)
{
	List *parts = list_make1(NULL);
	ListCell *input;

	foreach(input, inputs)
	{
		List *input_parts = split_op(lfirst(input));
		List *combined = NIL;
		ListCell *left;
		ListCell *right;

		if (list_length(parts) * list_length(input_parts) > MAX_SPLIT)
			continue;
		foreach(left, parts)
			foreach(right, input_parts)
				combined = lappend(combined, bms_union(lfirst(left), lfirst(right)));
		parts = combined;
	}
	return parts;
}

static List *
present_inputs(Term *term)
{
	DtJoinStep *step = term->step;
	List *inputs = list_concat_copy(term->ncarried > 0 ? NIL : step->joined, step->unchanged);

	return step->changed != NULL && term->nchanged == 0 ? lappend(inputs, step->changed) : inputs;
}

static Expr *
bigint_call(Oid function, List *args)
{
	return (
		Expr *) makeFuncExpr(function, INT8OID, args, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

/* Returns the weight of the term's rows. */
static Expr *
join_changes(DtBuilder *builder, Term *term)
{
	DtJoinStep *step = term->step;
	Expr *carried = NULL;
	Expr *changed = NULL;

	if (term->ncarried > 0)
		carried = dt_builder_join_changes(builder,
										  DT_CARRIED_CHANGES,
										  step->carried,
										  term->ncarried,
										  list_length(step->joined) == 1 ? linitial(step->joined) :
																		   NULL);
	if (term->nchanged > 0)
		changed = dt_builder_join_changes(builder,
										  DT_INPUT_CHANGES,
										  dt_op_change_columns(step->changed),
										  term->nchanged,
										  step->changed);

	if (carried == NULL || changed == NULL)
		return carried != NULL ? carried : changed;
	return bigint_call(F_INT8UM, list_make1(bigint_call(F_INT8MUL, list_make2(carried, changed))));
}

static void
add_conditions(DtBuilder *builder, Term *term)
{
	DtJoinStep *step = term->step;
	Bitmapset *before = ids_of(step->joined);
	Bitmapset *after = ids_of(joined_after(step));

	/* The first step carries an input's own changes, which have met no condition yet. */
	bool some_applied = term->ncarried > 0 && list_length(step->joined) > 1;
	ListCell *cell;

	foreach(cell, step->select->quals)
	{
		Bitmapset *reads = dt_expr_ops(lfirst(cell));

		if (bms_is_subset(reads, after) && !(some_applied && bms_is_subset(reads, before)))
			dt_builder_where(builder, dt_builder_expr(builder, lfirst(cell)));
	}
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
	add_conditions(builder, term);
	foreach(cell, step->columns)
	{
		Var *column = lfirst(cell);
		Expr *value = step->changed != NULL ? (Expr *) column :
											  list_nth(step->select->outputs, column->varattno - 1);

		dt_builder_output(builder, dt_builder_expr(builder, value));
	}
	dt_builder_output(builder, weight)->resname = "weight";
	return builder->query;
}

static List *
append_term(List *queries, DtJoinStep *step, double ncarried, double nchanged)
{
	Term term = {step, ncarried, nchanged};
	List *parts = split_inputs(present_inputs(&term));
	ListCell *cell;

	foreach(cell, parts)
		queries = lappend(queries, build_part(&term, lfirst(cell)));
	return queries;
}

List *
dt_join_queries(DtJoinStep *step, double ncarried, double nchanged)
{
	List *queries = NIL;

	if (ncarried > 0)
		queries = append_term(queries, step, ncarried, 0);
	if (ncarried > 0 && nchanged > 0)
		queries = append_term(queries, step, ncarried, nchanged);
	if (nchanged > 0)
		queries = append_term(queries, step, 0, nchanged);
	return queries;
}
