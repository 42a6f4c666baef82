/*
 * sorted.c
 *		The stage that holds its input's rows in an order, where no index of a source can.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "compat.h"
#include "compiler/queries/stage_query.h"
#include "compiler/stages/kinds.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/ordered.h"

/* Has it few rows, whatever the size of the sources? */
static bool
is_small(DtOp *op)
{
	foreach_ptr(DtOp, input, op->inputs)
		if (!is_small(input))
			return false;
	if (op->kind != DT_OP_STAGE)
		return op->kind != DT_OP_SCAN && op->kind != DT_OP_QUERY;
	return op->stage->keys == NIL &&
		   (op->stage->kind->aggregates || op->stage->kind == &dt_limit_stage);
}

void
dt_sorted_provide(DtTree *tree, DtStage *stage, List *order)
{
	List *keys = dt_stage_key_values(stage);
	bool descending;

	foreach_node(SortGroupClause, clause, order)
	{
		Var *value = dt_op_column(stage->input, clause->tleSortGroupRef);

		if (!dt_expr_is_default_order(clause, value->vartype, &descending))
			return;
	}

	/* A subquery's rows for all outer values can be as many as the product of its tables. */
	if (stage->recomputed == NULL && !is_small(stage->input) && !stage->correlated &&
		dt_stage_can_store_input(stage) && dt_ordered_lookup(stage->input, keys, order) == NULL)
		dt_stage_insert_below(tree, stage, &dt_sorted_stage)->order = order;
}

/* A row that goes is found among those that tie with it by the hash of its image. */
static void
lay_out(DtTree *tree, DtStage *stage, Bitmapset *needed)
{
	stage->tiebreak = (AttrNumber) ++stage->natts;
	stage->sorted_by = dt_stage_store_order(tree, stage);
	dt_stage_store_columns(tree, stage, needed);
	stage->rescan = DT_RESCAN_RARELY;
}

/* A set multiplies the rows though nothing reads it, and is then a part of their image. */
static void
finish_layout(DtTree *tree, DtStage *stage)
{
	List *columns = dt_op_change_columns(stage->input);

	foreach_node(Var, column, columns)
		dt_stage_store_columns(tree,
							   stage,
							   bms_make_singleton(dt_stage_add_value(stage, column)->number));
}

static void
describe_reserved(const DtStage *stage, TupleDesc desc)
{
	TupleDescInitEntry(desc, stage->tiebreak, "image", INT8OID, -1, 0);
}

static Query *
query(DtBuilder *builder, DtStage *stage)
{
	List *columns = (List *) dt_builder_expr(builder, (Expr *) dt_op_change_columns(stage->input));

	dt_stage_query_outputs(builder, stage, list_make1(dt_stage_inputs_hash(columns)));
	return builder->query;
}

static const char *
explain(const DtStage *stage)
{
	return "its input in order, for the next stage to probe; a change writes one row";
}

const DtStageKind dt_sorted_stage = {
	.name = "sorted",
	.size = sizeof(DtStage),
	.sorts_input = true,
	.lay_out = lay_out,
	.query = query,
	.explain = explain,
	.finish_layout = finish_layout,
	.describe_reserved = describe_reserved,
};
