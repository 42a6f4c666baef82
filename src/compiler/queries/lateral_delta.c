/*
 * lateral_delta.c
 *		The queries that compute a LATERAL operator's rows, and its changes.
 *
 * With L the left side, and first(l, R) the first k matches of a row in the right side:
 *
 *		d = dL join first(l, R)  +  old L join (first(l, R) - first(l, old R))
 *
 * If the two differ for a row, the first changed row that it matches has fewer than k
 * matches before it.  So each place where R has changed concerns the rows of L that start
 * between there and the k-th present row before it, or the next changed place if that is
 * nearer.  Those ranges do not overlap, and all rows of L in one choose among the same
 * few rows of R.  refresh/delta/lateral.c works those out from the place's surroundings.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"

#include "compat.h"
#include "compiler/queries/lateral_delta.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/stage.h"

/* Columns that belong to no operator, under the join's own id. */
enum
{
	COLUMN_EARLIER = -1, /* the sort values of the neighbouring places */
	COLUMN_LATER = -2,
	COLUMN_CAME = -3, /* how many rows came at a place */
	COLUMN_KIND = -4,
	COLUMN_WEIGHT = -5,
	COLUMN_PLACE = -6 /* and downwards, by the right side's column */
};

static Expr *
sort_column(DtOp *op, SortGroupClause *clause)
{
	return (Expr *) dt_op_column(dt_lateral_right(op), (int) clause->tleSortGroupRef);
}

static SortGroupClause *
first_clause(DtOp *op)
{
	return linitial(op->lateral->order);
}

/* "clause" is NULL for the type's default order. */
static void
sort_by(DtBuilder *builder, Expr *value, SortGroupClause *clause)
{
	builder->query->sortClause = lappend(builder->query->sortClause,
										 dt_builder_refer_to(builder, value, clause));
}

static List *
key_columns(DtOp *op)
{
	List *keys = dt_lateral_keys(op);
	List *columns = NIL;

	foreach_node(OpExpr, key, keys)
		columns = list_append_unique(columns, linitial(key->args));
	return columns;
}

/* The columns in which matches of one row can differ though the order finds them equal. */
static List *
tied_columns(DtOp *op)
{
	List *compared = key_columns(op);
	List *columns = dt_op_change_columns(dt_lateral_right(op));
	List *tied = NIL;

	foreach_node(SortGroupClause, clause, op->lateral->order)
		compared = lappend(compared, sort_column(op, clause));
	foreach_node(Var, column, columns)
	{
		if (column->varattno != DT_SIDE_PRESENT &&
			!(dt_expr_has_column(compared, column) &&
			  dt_type_has_one_spelling(column->vartype, column->vartypmod, column->varcollid)))
			tied = lappend(tied, column);
	}
	return tied;
}

/* Does the index alone decide which rows come first? */
static bool
index_decides(DtOp *op)
{
	return op->lateral->nindexed == list_length(op->lateral->order) && tied_columns(op) == NIL;
}

/* As for EXISTS, which reads none of their other columns. */
static bool
matches_are_alike(DtOp *op)
{
	foreach_node(SortGroupClause, clause, op->lateral->order)
		if (!dt_expr_has_column(key_columns(op), (Var *) sort_column(op, clause)))
			return false;
	return !op->lateral->has_start && tied_columns(op) == NIL;
}

/* Without a stored answer, a tie must be broken the same way each time. */
static void
sort_totally(DtBuilder *builder, DtOp *op)
{
	foreach_node(SortGroupClause, clause, op->lateral->order)
		sort_by(builder, sort_column(op, clause), clause);
	for (List *tied = tied_columns(op); tied != NIL; tied = list_copy_tail(tied, FUNC_MAX_ARGS))
		sort_by(builder,
				dt_expr_call("image", BYTEAOID, list_copy_head(tied, FUNC_MAX_ARGS)),
				NULL);
}

static void
limit_to(DtBuilder *builder, Expr *count, LimitOption option)
{
	builder->query->limitCount = (Node *) dt_builder_expr(builder, count);
	builder->query->limitOption = option;
}

/* The present rows of the right side that meet conditions, which may read the parent's rows. */
static DtBuilder *
select_right(DtBuilder *parent, DtOp *op, List *conditions)
{
	DtBuilder *builder = dt_builder_nested(parent);

	dt_builder_join(builder, dt_lateral_right(op));
	dt_builder_conditions(builder, conditions, NIL);
	dt_builder_output_columns(builder, dt_op_change_columns(dt_lateral_right(op)));
	return builder;
}

/* The first "count" of those by the index, and any that it cannot tell from the last. */
static Query *
probe(DtBuilder *parent, DtOp *op, List *conditions, Expr *count)
{
	DtBuilder *builder = select_right(parent, op, conditions);
	List *order = list_copy_head(op->lateral->order, op->lateral->nindexed);

	foreach_node(SortGroupClause, clause, order)
		sort_by(builder, sort_column(op, clause), clause);
	limit_to(builder, count, index_decides(op) ? LIMIT_OPTION_COUNT : LIMIT_OPTION_WITH_TIES);
	return builder->query;
}

static void
join_right(DtBuilder *builder, DtOp *op, Query *rows)
{
	dt_builder_join_query(builder, rows, dt_op_change_columns(dt_lateral_right(op)));
}

void
dt_lateral_join_matches(DtBuilder *builder, DtOp *op)
{
	Expr *count = dt_expr_bigint(op->lateral->count);
	Query *matches;

	if (index_decides(op))
		matches = probe(builder, op, op->quals, count);
	else
	{
		DtBuilder *sorted = dt_builder_nested(builder);

		join_right(sorted, op, probe(sorted, op, op->quals, dt_expr_bigint(dt_lateral_depth(op))));
		dt_builder_output_columns(sorted, dt_op_change_columns(dt_lateral_right(op)));
		sort_totally(sorted, op);
		limit_to(sorted, count, LIMIT_OPTION_COUNT);
		matches = sorted->query;
	}
	if (op->lateral->offset > 0)
		matches->limitOffset = (Node *) dt_expr_bigint(op->lateral->offset);
	join_right(builder, op, matches);
	dt_builder_make_outer(builder, JOIN_LEFT);
}

static Expr *
join_changes(DtBuilder *builder, DtOp *side, const DtNamedRows *changes)
{
	return dt_builder_join_changes(builder, changes, dt_op_change_columns(side), NULL);
}

Query *
dt_lateral_changed_rows(DtOp *op, const DtNamedRows *changes)
{
	DtBuilder *builder = dt_builder_create(NULL);
	Expr *weight = join_changes(builder, dt_lateral_left(op), changes);

	dt_lateral_join_matches(builder, op);
	dt_builder_output_columns(builder, dt_op_used_outputs(op));
	return dt_builder_finish(builder, weight);
}

/* The places where the right side has changed. */

List *
dt_lateral_place_columns(DtOp *op)
{
	List *columns = key_columns(op);

	return op->lateral->has_start ? lappend(columns, sort_column(op, first_clause(op))) : columns;
}

/* Stands for a column of the right side at a place, so that the side can be joined beside it. */
static Node *
at_place(Var *column, void *op)
{
	return (Node *) dt_expr_var_like(((DtOp *) op)->id,
									 COLUMN_PLACE - column->varattno,
									 (Expr *) column);
}

static List *
place_values(DtOp *op)
{
	return (List *) dt_expr_replace((Node *) dt_lateral_place_columns(op), at_place, op);
}

static Expr *
neighbour(DtOp *op, int column)
{
	return (Expr *) dt_expr_var_like(op->id, column, sort_column(op, first_clause(op)));
}

static Expr *
count_column(DtOp *op, int column)
{
	return (Expr *) makeVar(op->id, column, INT8OID, -1, InvalidOid, 0);
}

List *
dt_lateral_places_columns(DtOp *op)
{
	List *columns = place_values(op);

	if (op->lateral->has_start)
		columns = list_concat(columns,
							  list_make2(neighbour(op, COLUMN_EARLIER),
										 neighbour(op, COLUMN_LATER)));
	return lappend(columns, count_column(op, COLUMN_CAME));
}

static void
output_neighbour(DtBuilder *builder, DtOp *op, Oid function)
{
	WindowFunc *call = (WindowFunc *) dt_expr_place(function);
	Expr *value = dt_builder_expr(builder, sort_column(op, first_clause(op)));

	call->args = list_make1(value);
	call->wintype = exprType((Node *) value);
	call->wincollid = call->inputcollid = exprCollation((Node *) value);
	dt_builder_output(builder, (Expr *) call);
}

static Query *
all_places(DtBuilder *builder, DtOp *op, const DtNamedRows *changes)
{
	Query *query = builder->query;
	Expr *weight = join_changes(builder, dt_lateral_right(op), changes);
	Expr *came = dt_expr_builtin(F_INT8LARGER, list_make2(weight, dt_expr_bigint(0)));
	List *keys = key_columns(op);

	dt_builder_output_columns(builder, dt_lateral_place_columns(op));
	foreach_ptr(Expr, key, keys)
		query->groupClause = lappend(query->groupClause, dt_builder_refer_to(builder, key, NULL));
	query->hasAggs = true;

	if (op->lateral->has_start)
	{
		WindowClause *window = makeNode(WindowClause);

		window->winref = 1;
		window->frameOptions = FRAMEOPTION_DEFAULTS;
		window->partitionClause = copyObject(query->groupClause);
		window->orderClause = list_make1(
			dt_builder_refer_to(builder, sort_column(op, first_clause(op)), first_clause(op)));
		query->groupClause = list_concat(query->groupClause, copyObject(window->orderClause));
		query->windowClause = list_make1(window);
		query->hasWindowFuncs = true;
		output_neighbour(builder, op, F_LAG_ANYELEMENT);
		output_neighbour(builder, op, F_LEAD_ANYELEMENT);
	}
	dt_builder_output(builder,
					  dt_expr_cast(dt_expr_aggregate(F_SUM_INT8, NUMERICOID, came), INT8OID));
	return dt_builder_finish(builder, dt_expr_bigint(1));
}

static List *
has_keys_of_place(DtOp *op)
{
	List *columns = key_columns(op);
	List *conditions = NIL;

	foreach_node(Var, column, columns)
		conditions = lappend(conditions,
							 dt_expr_equal((Expr *) column, (Expr *) at_place(column, op)));
	return conditions;
}

/* So many that k are left without those that came at a place, plus a number. */
static Expr *
enough_rows(DtOp *op, int more)
{
	return dt_expr_builtin(F_INT8PL,
						   list_make2(count_column(op, COLUMN_CAME),
									  dt_expr_bigint(dt_lateral_depth(op) + more)));
}

/* Where all matches are alike, a place with k of them beyond those that came is of no concern. */
Query *
dt_lateral_places(DtOp *op, const DtNamedRows *changes)
{
	DtBuilder *builder = dt_builder_create(NULL);
	List *columns = dt_lateral_places_columns(op);
	DtBuilder *rows;

	if (!matches_are_alike(op))
		return all_places(builder, op, changes);
	dt_builder_join_query(builder,
						  all_places(dt_builder_nested(builder), op, changes),
						  lappend(list_copy(columns), count_column(op, COLUMN_WEIGHT)));
	rows = select_right(builder, op, has_keys_of_place(op));
	limit_to(rows, dt_expr_bigint(1), LIMIT_OPTION_COUNT);
	rows->query->limitOffset = (Node *) dt_builder_expr(rows, enough_rows(op, -1));
	dt_builder_where(builder, make_notclause(dt_builder_exists(builder, rows->query)));
	dt_builder_output_columns(builder, columns);
	return dt_builder_finish(builder, dt_expr_bigint(1));
}

/* The rows around those places. */

static Expr *
sorts_before(DtOp *op, Expr *a, Expr *b)
{
	return dt_expr_compare(first_clause(op)->sortop, a, b);
}

static Expr *
is_before_place(DtOp *op)
{
	Expr *column = sort_column(op, first_clause(op));

	return sorts_before(op, column, (Expr *) at_place((Var *) column, op));
}

static void
join_places(DtBuilder *builder, DtOp *op, const DtNamedRows *places)
{
	(void) dt_builder_join_changes(builder, places, dt_lateral_places_columns(op), NULL);
}

static Query *
output_surrounding(DtBuilder *builder, DtOp *op, Expr *kind, Expr *weight)
{
	dt_builder_output_columns(builder, dt_op_change_columns(dt_lateral_right(op)));
	dt_builder_output_columns(builder, lappend(place_values(op), kind));
	return dt_builder_finish(builder, weight);
}

static Query *
places_themselves(DtBuilder *all, DtOp *op, const DtNamedRows *places)
{
	DtBuilder *builder = dt_builder_nested(all);
	List *columns = dt_op_change_columns(dt_lateral_right(op));
	Expr *sorted = op->lateral->has_start ? sort_column(op, first_clause(op)) : NULL;
	Expr *has_later = dt_expr_bigint(0);

	join_places(builder, op, places);
	foreach_ptr(Expr, column, columns)
		dt_builder_output(builder,
						  equal(column, sorted) ?
							  dt_builder_expr(builder, neighbour(op, COLUMN_EARLIER)) :
							  dt_expr_null_like(column));
	dt_builder_output_columns(builder,
							  lappend(place_values(op), dt_expr_integer(DT_SURROUNDING_PLACE)));
	if (sorted != NULL)
		has_later = dt_expr_when(dt_expr_is_null(neighbour(op, COLUMN_LATER)),
								 has_later,
								 dt_expr_bigint(1));
	return dt_builder_finish(builder, dt_builder_expr(builder, has_later));
}

static Query *
changes_at_places(DtBuilder *all, DtOp *op, const DtNamedRows *places, const DtNamedRows *changes)
{
	DtBuilder *builder = dt_builder_nested(all);
	Expr *weight = join_changes(builder, dt_lateral_right(op), changes);

	if (matches_are_alike(op))
	{
		join_places(builder, op, places);
		dt_builder_conditions(builder, has_keys_of_place(op), NIL);
	}
	dt_builder_output_columns(builder, dt_op_change_columns(dt_lateral_right(op)));
	dt_builder_output_columns(builder,
							  lappend(dt_lateral_place_columns(op),
									  dt_expr_integer(DT_SURROUNDING_CHANGE)));
	return dt_builder_finish(builder, weight);
}

static Query *
rows_from_places(DtBuilder *all, DtOp *op, const DtNamedRows *places)
{
	DtBuilder *builder = dt_builder_nested(all);
	List *conditions = has_keys_of_place(op);
	Expr *kind = dt_expr_integer(DT_SURROUNDING_PRESENT);

	join_places(builder, op, places);
	if (op->lateral->has_start)
	{
		Expr *precedes_later =
			sorts_before(op, sort_column(op, first_clause(op)), neighbour(op, COLUMN_LATER));

		conditions = lappend(conditions, make_notclause(is_before_place(op)));
		kind = dt_expr_when(dt_expr_truth_test(precedes_later, IS_FALSE),
							dt_expr_integer(DT_SURROUNDING_FOLLOWING),
							kind);
	}
	join_right(builder, op, probe(builder, op, conditions, enough_rows(op, 0)));
	return output_surrounding(builder, op, kind, dt_expr_bigint(1));
}

/* The k-th ends the range, so no row within that matches it, and its ties do not matter. */
static Query *
rows_before_places(DtBuilder *all, DtOp *op, const DtNamedRows *places)
{
	DtBuilder *builder = dt_builder_nested(all);
	Expr *column = sort_column(op, first_clause(op));
	Expr *follows_earlier = sorts_before(op, neighbour(op, COLUMN_EARLIER), column);
	DtBuilder *rows;

	join_places(builder, op, places);
	rows = select_right(builder, op, lappend(has_keys_of_place(op), is_before_place(op)));
	sort_by(rows, column, dt_expr_reverse_clause(first_clause(op)));
	limit_to(rows, dt_expr_bigint(dt_lateral_depth(op)), LIMIT_OPTION_COUNT);
	join_right(builder, op, rows->query);
	dt_builder_conditions(builder,
						  list_make1(dt_expr_truth_test(follows_earlier, IS_NOT_FALSE)),
						  NIL);
	return output_surrounding(builder,
							  op,
							  dt_expr_integer(DT_SURROUNDING_EARLIER),
							  dt_expr_bigint(1));
}

Query *
dt_lateral_surroundings(DtOp *op, const DtNamedRows *places, const DtNamedRows *changes)
{
	DtBuilder *builder = dt_builder_create(NULL);
	DtBuilder *all = dt_builder_nested(builder);
	Expr *kind = (Expr *) makeVar(op->id, COLUMN_KIND, INT4OID, -1, InvalidOid, 0);
	Expr *weight = count_column(op, COLUMN_WEIGHT);
	List *place = place_values(op);
	List *columns = list_concat(dt_op_change_columns(dt_lateral_right(op)), place);
	List *parts = list_make3(rows_from_places(all, op, places),
							 places_themselves(all, op, places),
							 changes_at_places(all, op, places, changes));

	if (op->lateral->has_start)
		parts = lappend(parts, rows_before_places(all, op, places));
	columns = list_concat(columns, list_make2(kind, weight));
	dt_builder_join_query(builder, dt_builder_union(all, parts), columns);
	dt_builder_output_columns(builder, columns);

	foreach_ptr(Expr, value, place)
		sort_by(builder,
				value,
				op->lateral->has_start && value == llast(place) ?
					dt_expr_reverse_clause(first_clause(op)) :
					NULL);
	sort_by(builder,
			make_notclause(dt_expr_equal(kind, dt_expr_integer(DT_SURROUNDING_PLACE))),
			NULL);
	sort_totally(builder, op);
	return builder->query;
}

/* The rows of the left side that those concern. */

List *
dt_lateral_range_columns(DtOp *op, bool bounded)
{
	List *columns = dt_lateral_place_columns(op);

	return bounded ? lappend(columns, neighbour(op, COLUMN_EARLIER)) : columns;
}

static bool
reads_right(DtOp *op, Node *qual)
{
	return dt_reads(qual, dt_lateral_right(op));
}

List *
dt_lateral_bounds(DtOp *op)
{
	List *bounds = NIL;
	ListCell *cell;

	for_each_from(cell, op->quals, op->lateral->nkeys)
		if (reads_right(op, lfirst(cell)))
			bounds = lappend(bounds, lfirst(cell));
	return bounds;
}

static Expr *
matches_end(DtOp *op)
{
	OpExpr *start = copyObject(dt_lateral_start(op));

	linitial(start->args) = neighbour(op, COLUMN_EARLIER);
	return (Expr *) start;
}

Expr *
dt_lateral_is_within(DtOp *op, bool bounded)
{
	List *conditions = list_copy_head(op->quals, op->lateral->nkeys + op->lateral->has_start);

	if (bounded)
		conditions = lappend(conditions, make_notclause(matches_end(op)));
	return make_ands_explicit(conditions);
}

Expr *
dt_lateral_is_past(DtOp *op, bool bounded)
{
	Expr *is_past = bounded ? matches_end(op) : (Expr *) makeBoolConst(false, false);

	for (int i = op->lateral->nkeys - 1; i >= 0; i--)
	{
		OpExpr *key = list_nth(op->quals, i);
		Expr *is_less =
			dt_expr_compare(dt_lateral_less_than(key), linitial(key->args), lsecond(key->args));

		is_past = make_orclause(list_make2(is_less, make_andclause(list_make2(key, is_past))));
	}
	return is_past;
}

/* The builder has joined rows of the left side. */
static void
select_left(DtBuilder *builder, DtOp *op)
{
	if (!reads_right(op, llast(op->quals)))
		dt_builder_conditions(builder, list_make1(llast(op->quals)), NIL);
	dt_builder_output_columns(builder, dt_op_change_columns(dt_lateral_left(op)));
}

static Query *
select_affected(DtBuilder *builder, DtOp *op, const DtNamedRows *ranges, bool bounded)
{
	SortGroupClause *order = dt_expr_default_clause(INT8OID);
	TargetEntry *entry;
	Expr *number;

	dt_builder_join(builder, dt_lateral_left(op));
	number = dt_builder_join_changes(builder, ranges, dt_lateral_range_columns(op, bounded), NULL);
	dt_builder_conditions(builder, make_ands_implicit(dt_lateral_is_within(op, bounded)), NIL);
	select_left(builder, op);
	entry = dt_builder_output(builder, number);
	order->tleSortGroupRef = entry->ressortgroupref = entry->resno;
	builder->query->sortClause = list_make1(order);
	return dt_builder_finish(builder, dt_expr_bigint(1));
}

List *
dt_lateral_affected_rows(DtOp *op, const DtNamedRows *ranges, bool bounded)
{
	List *parts = dt_branches_split(list_make1(dt_lateral_left(op)));
	List *queries = NIL;
	ListCell *cell;

	foreach(cell, parts)
		queries = lappend(queries,
						  select_affected(dt_builder_create(lfirst(cell)), op, ranges, bounded));
	return queries;
}

Query *
dt_lateral_sorted_changes(DtOp *op, const DtNamedRows *changes)
{
	DtBuilder *builder = dt_builder_create(NULL);
	Expr *weight = join_changes(builder, dt_lateral_left(op), changes);
	List *comparisons = list_copy_head(op->quals, op->lateral->nkeys + op->lateral->has_start);

	select_left(builder, op);
	dt_builder_finish(builder, weight);
	foreach_node(OpExpr, comparison, comparisons)
	{
		Expr *value = lsecond(comparison->args);
		Oid type = exprType((Node *) value);
		SortGroupClause *clause = dt_expr_default_clause(type);

		if (comparison == dt_lateral_start(op) && !dt_lateral_is_descending(op))
			clause = dt_expr_reverse_clause(clause);
		sort_by(builder,
				(Expr *)
					makeRelabelType(value, type, -1, comparison->inputcollid, COERCE_IMPLICIT_CAST),
				clause);
	}
	return builder->query;
}
