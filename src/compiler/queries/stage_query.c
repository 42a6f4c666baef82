/*
 * stage_query.c
 *		The queries that compute the rows of a stage.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/fmgroids.h"

#include "compiler/queries/branches.h"
#include "compiler/queries/builder.h"
#include "compiler/queries/stage_query.h"
#include "compiler/tree/expr.h"

static Expr *
value_of(DtBuilder *builder, DtStageColumn *column)
{
	return dt_builder_expr(builder, column->expr);
}

Expr *
dt_stage_inputs_hash(List *inputs)
{
	return inputs != NIL ? dt_expr_row_hash(list_truncate(inputs, DT_MAX_HASHED_COLUMNS)) :
						   dt_expr_bigint(0);
}

static Expr *
key_hash(DtBuilder *builder, DtStage *stage)
{
	List *keys = NIL;
	ListCell *cell;

	if (stage->kind == DT_STAGE_ONCE)
		return dt_stage_inputs_hash(
			(List *) dt_builder_expr(builder, (Expr *) dt_op_change_columns(stage->input)));
	if (stage->keys == NIL)
		return dt_expr_bigint(0);
	foreach(cell, stage->keys)
		keys = lappend(keys, value_of(builder, lfirst(cell)));
	return dt_expr_call("key_hash", INT8OID, list_truncate(keys, DT_MAX_HASHED_COLUMNS));
}

static Expr *
key_matches(DtBuilder *builder, DtStageColumn *key, Expr *wanted, bool may_be_null)
{
	Expr *same = dt_expr_compare(key->clause->eqop, value_of(builder, key), wanted);

	if (!may_be_null)
		return same;
	return make_orclause(
		list_make2(same,
				   make_andclause(list_make2(dt_expr_is_null(value_of(builder, key)),
											 dt_expr_is_null(copyObject(wanted))))));
}

/* The touched keys are distinct, so a join to them repeats no row. */
static void
restrict_to_touched(DtBuilder *builder, DtStage *stage, const DtTouched *touched)
{
	TupleDesc desc = dt_stage_keys_desc(stage);
	int keys = 0;
	ListCell *cell;

	if (touched->any_nulls || bms_num_members(touched->null_keys) < list_length(stage->keys))
		keys = dt_builder_add_rows(builder, touched->keys->name, desc, touched->keys->count);
	if (touched->any_nulls)
		dt_builder_where(builder,
						 dt_expr_equal(key_hash(builder, stage),
									   (Expr *) dt_builder_var(keys, desc, DT_STAGE_HASH)));

	foreach(cell, stage->keys)
	{
		DtStageColumn *key = lfirst(cell);

		if (!touched->any_nulls && bms_is_member(foreach_current_index(cell), touched->null_keys))
			dt_builder_where(builder, dt_expr_is_null(value_of(builder, key)));
		else
			dt_builder_where(builder,
							 key_matches(builder,
										 key,
										 (Expr *) dt_builder_var(keys, desc, key->attnum),
										 touched->any_nulls));
	}
}

static void
join_input(DtBuilder *builder, DtStage *stage, const DtTouched *touched)
{
	List *columns = dt_op_change_columns(stage->input);
	List *parts = touched != NULL ? dt_branches_split(list_make1(stage->input)) : NIL;
	List *queries = NIL;
	ListCell *cell;

	if (list_length(parts) < 2)
	{
		dt_builder_join(builder, stage->input);
		if (touched != NULL)
			restrict_to_touched(builder, stage, touched);
		return;
	}

	foreach(cell, parts)
	{
		DtBuilder *part = dt_builder_create(lfirst(cell));

		dt_builder_join(part, stage->input);
		restrict_to_touched(part, stage, touched);
		dt_builder_output_columns(part, columns);
		queries = lappend(queries, part->query);
	}
	dt_builder_join_query(builder, dt_builder_union(dt_builder_create(NULL), queries), columns);
}

/* Makes a clause refer to the output with the input's column, which is added as junk if need be. */
static SortGroupClause *
sort_by(DtBuilder *builder, DtStage *stage, SortGroupClause *clause, int column)
{
	Expr *value = dt_builder_expr(builder, (Expr *) dt_op_column(stage->input, column));
	TargetEntry *entry = NULL;
	ListCell *cell;

	foreach(cell, builder->query->targetList)
		if (entry == NULL && equal(lfirst_node(TargetEntry, cell)->expr, value))
			entry = lfirst(cell);
	if (entry == NULL)
	{
		entry = dt_builder_output(builder, value);
		entry->resjunk = true;
	}
	clause = copyObject(clause);
	clause->tleSortGroupRef = entry->ressortgroupref = entry->resno;
	return clause;
}

static List *
key_clauses(DtBuilder *builder, DtStage *stage)
{
	List *clauses = NIL;
	ListCell *cell;

	foreach(cell, stage->keys)
	{
		DtStageColumn *key = lfirst(cell);

		clauses = lappend(clauses, sort_by(builder, stage, key->clause, key->argument));
	}
	return clauses;
}

static List *
order_clauses(DtBuilder *builder, DtStage *stage, List *order)
{
	List *clauses = NIL;
	ListCell *cell;

	foreach(cell, order)
		clauses = lappend(clauses,
						  sort_by(builder,
								  stage,
								  lfirst(cell),
								  lfirst_node(SortGroupClause, cell)->tleSortGroupRef));
	return clauses;
}

/* 1.0 and 1.00 fall in one group, which must show a spelling that one of its rows has. */
static Expr *
spelled_alike(DtBuilder *builder, DtStage *stage)
{
	List *conditions = NIL;
	ListCell *cell;

	foreach(cell, stage->keys)
	{
		Var *value = castNode(Var, value_of(builder, lfirst(cell)));
		Expr *image;

		if (dt_type_has_one_spelling(value->vartype, value->vartypmod, value->varcollid))
			continue;
		image = dt_expr_row_hash(list_make1(value));
		conditions =
			lappend(conditions,
					dt_expr_equal(dt_expr_aggregate(F_MIN_INT8, INT8OID, image),
								  dt_expr_aggregate(F_MAX_INT8, INT8OID, copyObject(image))));
	}
	return make_ands_explicit(conditions);
}

static void
output_columns(DtBuilder *builder, DtStage *stage)
{
	int nkeys = list_length(stage->keys);
	ListCell *cell;

	dt_builder_output(builder, key_hash(builder, stage));
	foreach(cell, stage->keys)
		dt_builder_output(builder, value_of(builder, lfirst(cell)));
	if (stage->kind == DT_STAGE_GROUP)
	{
		dt_builder_output(builder, dt_expr_count(NULL));
		dt_builder_output(builder, spelled_alike(builder, stage));
	}
	for_each_from(cell, stage->stored, nkeys)
		dt_builder_output(builder, value_of(builder, lfirst(cell)));
}

static void
add_window(DtBuilder *builder, DtStage *stage, WindowClause *window)
{
	Query *query = builder->query;

	window->partitionClause = key_clauses(builder, stage);
	window->orderClause = order_clauses(builder, stage, window->orderClause);
	query->windowClause = lappend(query->windowClause, window);
	query->hasWindowFuncs = contain_window_function((Node *) query->targetList);
}

/* Begins a query of the stage's columns, which are the first outputs of "rows". */
static DtBuilder *
select_from(DtStage *stage, Query *rows)
{
	DtBuilder *builder = dt_builder_create(NULL);
	int rtindex = dt_builder_join_query(builder, rows, dt_stage_table_columns(stage->reader));

	for (int i = 0; i < stage->natts; i++)
		dt_builder_output(builder,
						  (Expr *) makeVarFromTargetEntry(rtindex, list_nth(rows->targetList, i)));
	return builder;
}

/* The planner sizes its arrays of windows by their number. */
static bool
renumber_windows(Node *node, List *windows)
{
	ListCell *cell;

	if (node == NULL || !IsA(node, WindowFunc))
		return expression_tree_walker(node, renumber_windows, windows);
	foreach(cell, windows)
		if (lfirst_node(WindowClause, cell)->winref == ((WindowFunc *) node)->winref)
			break;
	((WindowFunc *) node)->winref = list_cell_number(windows, cell) + 1;
	return false;
}

static void
add_windows(DtBuilder *builder, DtStage *stage)
{
	ListCell *cell;

	renumber_windows((Node *) builder->query->targetList, stage->windows);
	foreach(cell, stage->windows)
	{
		WindowClause *window = copyObject(lfirst(cell));

		window->winref = foreach_current_index(cell) + 1;
		add_window(builder, stage, window);
	}
	if (!builder->query->hasWindowFuncs)
		builder->query->windowClause = NIL;
}

static Expr *
exceeds(TargetEntry *place, int64 bound)
{
	return dt_expr_compare(Int8LessOperator,
						   dt_expr_bigint(bound),
						   (Expr *) makeVarFromTargetEntry(1, place));
}

static Query *
limit_each_key(DtBuilder *builder, DtStage *stage)
{
	WindowClause *window = makeNode(WindowClause);
	TargetEntry *number = dt_builder_output(builder, dt_expr_place(F_ROW_NUMBER));
	TargetEntry *rank = stage->with_ties ? dt_builder_output(builder, dt_expr_place(F_RANK_)) :
										   number;
	DtBuilder *kept;

	window->winref = 1;
	window->frameOptions = FRAMEOPTION_DEFAULTS;
	window->orderClause = stage->order;
	add_window(builder, stage, window);

	kept = select_from(stage, builder->query);
	if (stage->offset > 0 || stage->limit == 0)
		dt_builder_where(kept, exceeds(number, stage->limit == 0 ? PG_INT64_MAX : stage->offset));
	if (stage->limit > 0 && stage->limit <= PG_INT64_MAX - stage->offset)
		dt_builder_where(kept, make_notclause(exceeds(rank, stage->offset + stage->limit)));
	return kept->query;
}

static void
limit_all(DtBuilder *builder, DtStage *stage)
{
	Query *query = builder->query;

	query->sortClause = order_clauses(builder, stage, stage->order);
	query->limitCount = stage->limit >= 0 ? (Node *) dt_expr_bigint(stage->limit) : NULL;
	query->limitOffset = stage->offset > 0 ? (Node *) dt_expr_bigint(stage->offset) : NULL;
	query->limitOption = stage->with_ties && stage->limit >= 0 ? LIMIT_OPTION_WITH_TIES :
																 LIMIT_OPTION_COUNT;
}

/* The builder has joined rows of the input. */
static Query *
compute_rows(DtBuilder *builder, DtStage *stage)
{
	output_columns(builder, stage);
	if (stage->kind == DT_STAGE_GROUP)
	{
		builder->query->hasAggs = true;
		builder->query->groupClause = key_clauses(builder, stage);
	}
	else if (stage->kind == DT_STAGE_WINDOW)
		add_windows(builder, stage);
	else if (stage->kind == DT_STAGE_LIMIT && stage->keys != NIL)
		return limit_each_key(builder, stage);
	else if (stage->kind == DT_STAGE_LIMIT)
		limit_all(builder, stage);

	if (stage->keep == NIL)
		return builder->query;
	builder = select_from(stage, builder->query);
	dt_builder_conditions(builder, stage->keep, NIL);
	return builder->query;
}

Query *
dt_stage_query_touched(DtStage *stage, const DtTouched *touched)
{
	DtBuilder *builder = dt_builder_create(NULL);

	join_input(builder, stage, stage->keys != NIL ? touched : NULL);
	return compute_rows(builder, stage);
}

Query *
dt_stage_query_over(DtStage *stage, const DtNamedRows *input)
{
	DtBuilder *builder = dt_builder_create(NULL);

	(void) dt_builder_join_changes(builder, input, dt_op_change_columns(stage->input), NULL);
	return compute_rows(builder, stage);
}

Query *
dt_stage_query_all(DtStage *stage)
{
	return dt_stage_query_touched(stage, NULL);
}
