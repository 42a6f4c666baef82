/*
 * prune.c
 *		Find the columns that decide the result, and lay out the stages' tables.
 *
 * Only those are captured, carried in changes and stored.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "compiler/passes/passes.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/stage.h"

/* So many fit on a page even if each takes a toast pointer or a name. */
#define MAX_COLUMNS_TO_KEEP_INPUT 100

static void
use_column(DtOp *op, int column)
{
	op->used = bms_add_member(op->used, column);
}

static void
use_columns(List *ops, void *expr)
{
	List *vars = dt_expr_vars(expr);
	ListCell *cell;

	foreach(cell, vars)
	{
		Var *var = lfirst(cell);
		DtOp *op = dt_op_find(ops, var->varno);

		if (op != NULL)
			use_column(op, var->varattno);
	}
}

static void
prune_join(DtOp *join)
{
	ListCell *cell;

	foreach(cell, join->outputs)
	{
		int column = foreach_current_index(cell) + 1;

		/* A set multiplies the rows even if nothing reads it. */
		if (expression_returns_set(lfirst(cell)))
			use_column(join, column);
		if (bms_is_member(column, join->used))
			use_columns(join->inputs, lfirst(cell));
	}
	use_columns(join->inputs, list_make2(join->quals, join->hints));
	foreach(cell, join->inputs)
		use_columns(join->inputs, ((DtOp *) lfirst(cell))->call);

	if (join->kind == DT_OP_OUTER)
	{
		use_columns(join->inputs, dt_op_free_vars(lsecond(join->inputs)));
		use_column(lsecond(join->inputs), DT_SIDE_PRESENT);
		if (join->full)
			use_column(linitial(join->inputs), DT_SIDE_PRESENT);
	}
}

/* Passes the operator's used columns down. */
static void
prune_op(DtOp *op)
{
	ListCell *cell;

	check_stack_depth();
	if (op->kind == DT_OP_SELECT || op->kind == DT_OP_OUTER)
		prune_join(op);
	else if (op->kind == DT_OP_SCAN)
		use_columns(list_make1(op), op->quals);
	else if (op->kind == DT_OP_STAGE)
		op->stage->used = bms_add_members(op->stage->used, op->used);

	foreach(cell, op->inputs)
	{
		DtOp *input = lfirst(cell);

		if (op->kind == DT_OP_UNION)
			input->used = bms_copy(op->used);
		prune_op(input);
	}
}

static void
use_order(DtOp *input, List *order)
{
	ListCell *cell;

	foreach(cell, order)
		use_column(input, lfirst_node(SortGroupClause, cell)->tleSortGroupRef);
}

/* What readers use, what the stage's own conditions read, and what a limit sorts by. */
static Bitmapset *
needed_columns(DtStage *stage)
{
	DtOp reader = {.id = stage->reader->id, .used = bms_copy(stage->used)};
	ListCell *cell;

	if (stage->kind == DT_STAGE_ONCE)
		return bms_add_range(NULL, 1, list_length(stage->columns));
	use_columns(list_make1(&reader), stage->keep);
	foreach(cell, stage->order)
	{
		Var *sorted = dt_op_column(stage->input,
								   lfirst_node(SortGroupClause, cell)->tleSortGroupRef);

		use_column(&reader, dt_stage_add_value(stage, sorted)->number);
	}
	return reader.used;
}

static void
store_column(DtTree *tree, DtStage *stage, DtStageColumn *column)
{
	Oid type = exprType((Node *) column->expr);

	if (get_typtype(type) == TYPTYPE_PSEUDO)
		dt_tree_refuse(tree,
					   psprintf("an intermediate result of type %s, which cannot be stored",
								format_type_be(type)),
					   "Use its fields one by one, or cast it to a named type.");
	column->attnum = ++stage->natts;
	stage->stored = lappend(stage->stored, column);
	use_columns(list_make1(stage->input), column->expr);
}

static void
lay_out_stage(DtTree *tree, DtStage *stage)
{
	Bitmapset *needed = needed_columns(stage);
	ListCell *cell;

	stage->natts = DT_STAGE_HASH;
	foreach(cell, stage->keys)
		store_column(tree, stage, lfirst(cell));
	if (stage->kind == DT_STAGE_GROUP)
		stage->natts = dt_stage_uniform(stage);

	foreach(cell, stage->columns)
	{
		DtStageColumn *column = lfirst(cell);

		if (column->rule == DT_RULE_ROWS)
			column->attnum = dt_stage_rows(stage);
		else if (column->rule != DT_RULE_KEY && bms_is_member(column->number, needed))
			store_column(tree, stage, column);
	}
	foreach(cell, stage->windows)
		use_order(stage->input, lfirst_node(WindowClause, cell)->orderClause);

	if (stage->natts > MaxHeapAttributeNumber)
		dt_tree_refuse(tree,
					   "an intermediate result with more columns than a table can have",
					   "Split the query into several dynamic tables.");
}

static bool
can_be_kept(Oid type)
{
	int16 length = get_typlen(type);

	return get_typtype(type) != TYPTYPE_PSEUDO &&
		   (length > 0 ? length <= NAMEDATALEN : TypeIsToastable(type));
}

/* A window stage that has all of its input's rows can also stand in for that input. */
static void
keep_input(DtTree *tree, DtStage *stage)
{
	List *columns = dt_op_change_columns(stage->input);
	ListCell *cell;

	if (stage->kind != DT_STAGE_WINDOW || stage->keys == NIL || stage->keep != NIL ||
		stage->natts + list_length(columns) > MAX_COLUMNS_TO_KEEP_INPUT)
		return;
	foreach(cell, columns)
		if (!can_be_kept(lfirst_node(Var, cell)->vartype))
			return;

	foreach(cell, columns)
	{
		DtStageColumn *column = dt_stage_add_value(stage, lfirst(cell));

		if (column->attnum == 0)
			store_column(tree, stage, column);
		stage->kept_input = lappend_int(stage->kept_input, column->attnum);
	}
}

void
dt_prune(DtTree *tree)
{
	tree->root->used = bms_add_range(NULL, 1, dt_op_width(tree->root));
	prune_op(tree->root);

	/* Backwards, so that all readers of a stage come before it. */
	for (int i = list_length(tree->stages) - 1; i >= 0; i--)
	{
		DtStage *stage = list_nth(tree->stages, i);

		lay_out_stage(tree, stage);
		prune_op(stage->input);
		keep_input(tree, stage);
	}
}
