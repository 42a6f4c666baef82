/*
 * outer_delta.c
 *		The queries that compute the changes of an outer join.
 *
 * Change the other side first, and then the preserved side P:
 *
 *		d(P left join O) = dP left join O  +  old P join dO  +  changes in padding
 *
 * A row is padded while it has no match.  If its matches have changed by d and
 * now number n, it gains padding when n = 0 and loses it when n = d.  So nothing
 * needs to be stored.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"

#include "compiler/queries/builder.h"
#include "compiler/queries/outer_delta.h"
#include "compiler/tree/expr.h"

/* Columns that belong to no operator, under the join's own id. */
enum
{
	COLUMN_NUMBER = -1,
	COLUMN_DIFFERENCE = -2
};

DtOuterSide
dt_outer_side(DtOp *outer, int number)
{
	return (DtOuterSide){outer,
						 list_nth(outer->inputs, number),
						 list_nth(outer->inputs, 1 - number),
						 number == 0};
}

static Expr *
extra_column(DtOuterSide side, int column)
{
	return (Expr *) makeVar(side.outer->id, column, INT8OID, -1, InvalidOid, 0);
}

List *
dt_outer_affected_columns(DtOuterSide side)
{
	return lappend(dt_op_change_columns(side.preserved), extra_column(side, COLUMN_NUMBER));
}

List *
dt_outer_rematched_columns(DtOuterSide side)
{
	return lappend(dt_outer_affected_columns(side), extra_column(side, COLUMN_DIFFERENCE));
}

static Expr *
join_changes(DtBuilder *builder, DtOp *op, const DtNamedRows *changes)
{
	return dt_builder_join_changes(builder, changes, dt_op_change_columns(op), NULL);
}

static void
add_conditions(DtBuilder *builder, DtOuterSide side)
{
	dt_builder_conditions(builder, side.outer->quals, side.outer->hints);
}

static Query *
output_joined(DtBuilder *builder, DtOuterSide side, bool padded, Expr *weight)
{
	for (int column = -1; (column = bms_next_member(side.outer->used, column)) >= 0;)
	{
		Var *value = list_nth_node(Var, side.outer->outputs, column - 1);

		if (padded && value->varno == side.other->id)
			dt_builder_output(builder, dt_expr_null_like((Expr *) value));
		else
			dt_builder_output(builder, dt_builder_expr(builder, (Expr *) value));
	}
	return dt_builder_finish(builder, weight);
}

/* EXISTS of a match among the other side's changes, or if given none, its present rows. */
static Expr *
has_match(DtBuilder *builder, DtOuterSide side, const DtNamedRows *changes)
{
	DtBuilder *matches = dt_builder_nested(builder);

	if (changes != NULL)
		join_changes(matches, side.other, changes);
	else
		dt_builder_join(matches, side.other);
	add_conditions(matches, side);
	return dt_builder_exists(builder, matches->query);
}

static void
left_join_other(DtBuilder *builder, DtOuterSide side)
{
	dt_builder_join(builder, side.other);
	add_conditions(builder, side);
	dt_builder_make_outer(builder, JOIN_LEFT);
}

List *
dt_outer_changed_rows(DtOuterSide side, const DtNamedRows *own_changes)
{
	DtBuilder *builder = dt_builder_create(NULL);
	Expr *weight = join_changes(builder, side.preserved, own_changes);

	if (side.with_matches)
		left_join_other(builder, side);
	else
		dt_builder_where(builder, make_notclause(has_match(builder, side, NULL)));
	return list_make1(output_joined(builder, side, !side.with_matches, weight));
}

static Query *
select_affected(DtBuilder *builder, DtOuterSide side, const DtNamedRows *changes, Expr *weight)
{
	dt_builder_where(builder, has_match(builder, side, changes));
	dt_builder_output_columns(builder, dt_op_change_columns(side.preserved));
	return dt_builder_finish(builder, weight);
}

List *
dt_outer_affected_rows(DtOuterSide side, const DtNamedRows *own_changes, const DtNamedRows *changes)
{
	List *parts = dt_branches_split(list_make1(side.preserved));
	List *queries = NIL;
	ListCell *cell;

	foreach(cell, parts)
	{
		DtBuilder *builder = dt_builder_create(lfirst(cell));

		dt_builder_join(builder, side.preserved);
		queries = lappend(queries, select_affected(builder, side, changes, dt_expr_bigint(1)));
	}
	if (own_changes != NULL)
	{
		DtBuilder *builder = dt_builder_create(NULL);
		Expr *weight = join_changes(builder, side.preserved, own_changes);

		queries = lappend(queries,
						  select_affected(builder,
										  side,
										  changes,
										  dt_expr_builtin(F_INT8UM, list_make1(weight))));
	}
	return queries;
}

Query *
dt_outer_changed_matches(DtOuterSide side, const DtNamedRows *affected, const DtNamedRows *changes)
{
	DtBuilder *builder = dt_builder_create(NULL);
	Expr *copies =
		dt_builder_join_changes(builder, affected, dt_outer_affected_columns(side), NULL);
	Expr *weight = join_changes(builder, side.other, changes);

	add_conditions(builder, side);
	return output_joined(builder,
						 side,
						 false,
						 dt_expr_builtin(F_INT8MUL, list_make2(copies, weight)));
}

/* The number decides a row's other columns, which need no equality. */
static Query *
group_by_number(DtBuilder *builder, DtOuterSide side, Expr *having)
{
	TargetEntry *number =
		dt_builder_output(builder, dt_builder_expr(builder, extra_column(side, COLUMN_NUMBER)));
	SortGroupClause *clause = dt_expr_default_clause(INT8OID);

	clause->tleSortGroupRef = number->ressortgroupref = number->resno;
	number->resjunk = true;
	builder->query->groupClause = list_make1(clause);
	builder->query->havingQual = (Node *) having;
	builder->query->hasAggs = true;
	return builder->query;
}

Query *
dt_outer_match_counts(DtOuterSide side, const DtNamedRows *affected, const DtNamedRows *changes)
{
	DtBuilder *builder = dt_builder_create(NULL);
	Expr *copies =
		dt_builder_join_changes(builder, affected, dt_outer_affected_columns(side), NULL);
	Expr *weight = join_changes(builder, side.other, changes);
	Expr *difference = dt_expr_cast(dt_expr_aggregate(F_SUM_INT8, NUMERICOID, weight), INT8OID);

	add_conditions(builder, side);
	dt_builder_output_columns(builder, dt_outer_affected_columns(side));
	dt_builder_output(builder, difference);
	dt_builder_finish(builder, copies);
	return group_by_number(builder,
						   side,
						   make_notclause(
							   dt_expr_equal(copyObject(difference), dt_expr_bigint(0))));
}

/* Outputs the padding that follows from the number of matches, and returns when there is any. */
static Expr *
output_padding(DtBuilder *builder, DtOuterSide side, Expr *copies, Expr *matches)
{
	Expr *difference = dt_builder_expr(builder, extra_column(side, COLUMN_DIFFERENCE));
	Expr *has_none = dt_expr_equal(matches, dt_expr_bigint(0));
	Expr *had_none = dt_expr_equal(copyObject(matches), difference);

	output_joined(builder,
				  side,
				  true,
				  dt_expr_when(copyObject(has_none),
							   copies,
							   dt_expr_builtin(F_INT8UM, list_make1(copyObject(copies)))));
	return make_orclause(list_make2(has_none, had_none));
}

static Expr *
join_rematched(DtBuilder *builder, DtOuterSide side, const DtNamedRows *rematched)
{
	return dt_builder_join_changes(builder, rematched, dt_outer_rematched_columns(side), NULL);
}

static Query *
padding_by_join(DtOuterSide side, const DtNamedRows *rematched)
{
	DtBuilder *builder = dt_builder_create(NULL);
	Expr *copies = join_rematched(builder, side, rematched);
	Expr *present = (Expr *) dt_op_column(side.other, DT_SIDE_PRESENT);

	left_join_other(builder, side);
	return group_by_number(builder,
						   side,
						   output_padding(builder,
										  side,
										  copies,
										  dt_expr_count(dt_builder_expr(builder, present))));
}

/* Counting can stop at the first match beyond those that came. */
static Query *
padding_by_lookup(DtOuterSide side, const DtNamedRows *rematched)
{
	DtBuilder *builder = dt_builder_create(NULL);
	Expr *copies = join_rematched(builder, side, rematched);
	DtBuilder *counter = dt_builder_nested(builder);
	DtBuilder *matches = dt_builder_nested(counter);
	Expr *came = dt_expr_builtin(F_INT8LARGER,
								 list_make2(extra_column(side, COLUMN_DIFFERENCE),
											dt_expr_bigint(0)));
	TargetEntry *count = dt_builder_output(counter, dt_expr_count(NULL));
	Var *counted;

	dt_builder_join(matches, side.other);
	add_conditions(matches, side);
	matches->query->limitCount =
		(Node *) dt_builder_expr(matches, dt_expr_builtin(F_INT8INC, list_make1(came)));
	matches->query->limitOption = LIMIT_OPTION_COUNT;
	dt_builder_join_query(counter, matches->query, NIL);
	counter->query->hasAggs = true;

	counted = makeVarFromTargetEntry(dt_builder_join_query(builder, counter->query, NIL), count);
	dt_builder_where(builder, output_padding(builder, side, copies, (Expr *) counted));
	return builder->query;
}

List *
dt_outer_changed_padding(DtOuterSide side, const DtNamedRows *rematched)
{
	return list_make2(padding_by_lookup(side, rematched), padding_by_join(side, rematched));
}
