/*
 * window.c
 *		The stage that computes window functions, with the columns of PARTITION BY for keys.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "compiler/queries/stage_query.h"
#include "compiler/stages/kinds.h"
#include "compiler/tree/expr.h"

/* So many fit on a page even if each takes a toast pointer or a name. */
#define MAX_COLUMNS_TO_KEEP_INPUT 100

static void
lay_out(DtTree *tree, DtStage *stage, Bitmapset *needed)
{
	dt_stage_store_columns(tree, stage, needed);
	foreach_node(WindowClause, window, ((DtWindowStage *) stage)->windows)
		foreach_node(SortGroupClause, clause, window->orderClause)
			stage->input->used = bms_add_member(stage->input->used, clause->tleSortGroupRef);
}

static bool
can_be_kept(Oid type)
{
	int16 length = get_typlen(type);

	return get_typtype(type) != TYPTYPE_PSEUDO &&
		   (length > 0 ? length <= NAMEDATALEN : TypeIsToastable(type));
}

/* A stage that has all of its input's rows can also stand in for that input. */
static void
keep_input(DtTree *tree, DtStage *stage)
{
	DtWindowStage *own = (DtWindowStage *) stage;
	List *columns = dt_op_change_columns(stage->input);
	ListCell *cell;

	if (stage->keys == NIL || stage->keep != NIL ||
		stage->natts + list_length(columns) > MAX_COLUMNS_TO_KEEP_INPUT)
		return;
	foreach_node(Var, var, columns)
		if (!can_be_kept(var->vartype))
			return;

	foreach(cell, columns)
	{
		DtStageColumn *column = dt_stage_add_value(stage, lfirst(cell));

		dt_stage_store_columns(tree, stage, bms_make_singleton(column->number));
		own->kept_input = lappend_int(own->kept_input, column->attnum);
	}
	stage->rescan = DT_RESCAN_STAGE;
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

static Query *
query(DtBuilder *builder, DtStage *stage)
{
	List *windows = ((DtWindowStage *) stage)->windows;
	ListCell *cell;

	dt_stage_query_outputs(builder, stage, NIL);
	renumber_windows((Node *) builder->query->targetList, windows);
	foreach(cell, windows)
	{
		WindowClause *window = copyObject(lfirst(cell));

		window->winref = foreach_current_index(cell) + 1;
		dt_stage_query_add_window(builder, stage, window);
	}
	if (!builder->query->hasWindowFuncs)
		builder->query->windowClause = NIL;
	return builder->query;
}

static const char *
explain(const DtStage *stage)
{
	if (stage->rescan == DT_RESCAN_STAGE)
		return "window functions; the rows of a key are computed again from the stage when one changes";
	return "window functions; the rows of a key are read again when one changes";
}

static List *
fingerprint(const DtStage *stage)
{
	return ((const DtWindowStage *) stage)->windows;
}

static DtObstacle *
obstacle(const DtStage *stage)
{
	if (stage->keys != NIL)
		return NULL;
	if (((const DtWindowStage *) stage)->slices)
		return dt_obstacle(
			"a LIMIT or OFFSET from an outer row, over rows that do not depend on it",
			NULL);
	return dt_obstacle("a window function without PARTITION BY",
					   "Partition the window, or compute it in a view over the dynamic table.");
}

const DtStageKind dt_window_stage = {
	.name = "window",
	.size = sizeof(DtWindowStage),
	.can_discard = true,
	.lay_out = lay_out,
	.query = query,
	.explain = explain,
	.fingerprint = fingerprint,
	.finish_layout = keep_input,
	.obstacle = obstacle,
};
