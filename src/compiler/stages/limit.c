/*
 * limit.c
 *		The stage with the first rows of each key in an order: LIMIT, OFFSET and DISTINCT ON.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"

#include "compat.h"
#include "compiler/queries/stage_query.h"
#include "compiler/stages/kinds.h"
#include "compiler/tree/expr.h"

/* A change is placed among the stored rows by the values that they are sorted by. */
static void
lay_out(DtTree *tree, DtStage *stage, Bitmapset *needed)
{
	foreach_node(SortGroupClause, clause, ((DtLimitStage *) stage)->order)
	{
		Var *sorted = dt_op_column(stage->input, clause->tleSortGroupRef);

		needed = bms_add_member(needed, dt_stage_add_value(stage, sorted)->number);
	}
	dt_stage_store_columns(tree, stage, needed);
}

static Expr *
exceeds(TargetEntry *place, int64 bound)
{
	return dt_expr_compare(Int8LessOperator,
						   dt_expr_bigint(bound),
						   (Expr *) makeVarFromTargetEntry(1, place));
}

static Query *
limit_each_key(DtBuilder *builder, DtLimitStage *limit)
{
	DtStage *stage = &limit->stage;
	WindowClause *window = makeNode(WindowClause);
	TargetEntry *number = dt_builder_output(builder, dt_expr_place(F_ROW_NUMBER));
	TargetEntry *rank = limit->with_ties ? dt_builder_output(builder, dt_expr_place(F_RANK_)) :
										   number;
	DtBuilder *kept;

	window->winref = 1;
	window->frameOptions = FRAMEOPTION_DEFAULTS;
	window->orderClause = limit->order;
	dt_stage_query_add_window(builder, stage, window);

	kept = dt_stage_query_select_from(stage, builder->query);
	if (limit->offset > 0 || limit->count == 0)
		dt_builder_where(kept, exceeds(number, limit->count == 0 ? PG_INT64_MAX : limit->offset));
	if (limit->count > 0 && limit->count <= PG_INT64_MAX - limit->offset)
		dt_builder_where(kept, make_notclause(exceeds(rank, limit->offset + limit->count)));
	return kept->query;
}

static Query *
limit_all(DtBuilder *builder, DtLimitStage *limit)
{
	DtStage *stage = &limit->stage;
	Query *query = builder->query;

	query->sortClause = dt_stage_query_order(builder, stage, limit->order);
	query->limitCount = limit->count >= 0 ? (Node *) dt_expr_bigint(limit->count) : NULL;
	query->limitOffset = limit->offset > 0 ? (Node *) dt_expr_bigint(limit->offset) : NULL;
	query->limitOption = limit->with_ties && limit->count >= 0 ? LIMIT_OPTION_WITH_TIES :
																 LIMIT_OPTION_COUNT;
	return query;
}

static Query *
query(DtBuilder *builder, DtStage *stage)
{
	DtLimitStage *limit = (DtLimitStage *) stage;

	dt_stage_query_outputs(builder, stage, NIL);
	return stage->keys != NIL ? limit_each_key(builder, limit) : limit_all(builder, limit);
}

static const char *
explain(const DtStage *stage)
{
	return "the first rows of each key; they are read again when too few of them are left";
}

static List *
fingerprint(const DtStage *stage)
{
	const DtLimitStage *limit = (const DtLimitStage *) stage;

	return list_make4(limit->order,
					  dt_expr_bigint(limit->count),
					  dt_expr_bigint(limit->offset),
					  dt_expr_integer(limit->with_ties));
}

static bool
is_unique(const DtStage *stage)
{
	const DtLimitStage *limit = (const DtLimitStage *) stage;

	return limit->count == 1 && !limit->with_ties;
}

static int
leading_column(const DtStage *stage)
{
	List *order = ((const DtLimitStage *) stage)->order;

	return order != NIL ? (int) linitial_node(SortGroupClause, order)->tleSortGroupRef : 0;
}

const DtStageKind dt_limit_stage = {
	.name = "limit",
	.size = sizeof(DtLimitStage),
	.lay_out = lay_out,
	.query = query,
	.explain = explain,
	.fingerprint = fingerprint,
	.is_unique = is_unique,
	.leading_column = leading_column,
};
