/*
 * op.c
 *		Make and examine operators.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "compiler/tree/effort.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/stage.h"

/* Views and CTEs that each read the last one twice would otherwise never finish. */
#define MAX_OPERATORS 20000

bool
dt_tree_takes_index(DtTree *tree, Node *purpose)
{
	int bit = 0;

	tree->index_options = list_append_unique(tree->index_options, copyObject(purpose));
	while (bit < DT_MAX_INDEX_OPTIONS - 1 && !equal(list_nth(tree->index_options, bit), purpose))
		bit++;
	return (tree->declined & (1U << bit)) == 0;
}

DtObstacle *
dt_obstacle(const char *construct, const char *remedy)
{
	DtObstacle *obstacle = palloc(sizeof(DtObstacle));

	*obstacle = (DtObstacle){construct, remedy};
	return obstacle;
}

int
dt_tree_new_id(DtTree *tree)
{
	if (tree->nops >= MAX_OPERATORS)
		dt_effort_report_too_complex(psprintf("With its views, WITH queries and grouping sets "
											  "expanded, it has over %d parts.",
											  MAX_OPERATORS));
	dt_effort_step();
	return ++tree->nops;
}

void
dt_tree_refuse(DtTree *tree, const char *construct, const char *remedy)
{
	if (tree->refusal == NULL)
		tree->refusal = dt_obstacle(construct, remedy);
}

static void
walk(DtOp *op, DtOpFunction visit, void *arg)
{
	ListCell *cell;

	check_stack_depth();
	dt_effort_step();
	foreach(cell, op->inputs)
		walk(lfirst(cell), visit, arg);
	visit(op, arg);
}

void
dt_tree_walk(DtTree *tree, DtOpFunction visit, void *arg)
{
	foreach_ptr(DtStage, stage, tree->stages)
		walk(stage->input, visit, arg);
	walk(tree->root, visit, arg);
}

DtOp *
dt_op_create(DtTree *tree, DtOpKind kind)
{
	DtOp *op = palloc0(sizeof(DtOp));

	op->kind = kind;
	op->id = dt_tree_new_id(tree);
	return op;
}

DtOp *
dt_op_project(DtTree *tree, DtOp *input, List *outputs)
{
	DtOp *select = dt_op_create(tree, DT_OP_SELECT);

	select->inputs = list_make1(input);
	select->outputs = outputs;
	select->ordered = input->ordered;
	return select;
}

static List *
subquery_targets(DtOp *op)
{
	return (op->kind == DT_OP_QUERY ? op->query : op->rte->subquery)->targetList;
}

int
dt_op_width(DtOp *op)
{
	switch (op->kind)
	{
		case DT_OP_STAGE:
			return list_length(op->stage->columns);
		case DT_OP_UNION:
			return dt_op_width(linitial(op->inputs));
		case DT_OP_FUNCTION:
		case DT_OP_QUERY:
			return count_nonjunk_tlist_entries(subquery_targets(op));
		default:
			return list_length(op->outputs);
	}
}

static Expr *
column_value(DtOp *op, int column)
{
	switch (op->kind)
	{
		case DT_OP_STAGE:
			return dt_stage_column(op->stage, column)->expr;
		case DT_OP_UNION:
			return column_value(linitial(op->inputs), column);
		case DT_OP_FUNCTION:
		case DT_OP_QUERY:
			return list_nth_node(TargetEntry, subquery_targets(op), column - 1)->expr;
		default:
			return list_nth(op->outputs, column - 1);
	}
}

Var *
dt_op_column(DtOp *op, int column)
{
	Oid type;
	int32 typmod;
	Oid collation;

	if (op->kind != DT_OP_SCAN)
		return dt_expr_var_like(op->id, column, column_value(op, column));
	get_atttypetypmodcoll(op->rte->relid, column, &type, &typmod, &collation);
	return makeVar(op->id, column, type, typmod, collation, 0);
}

List *
dt_op_columns(DtOp *op, int count)
{
	List *vars = NIL;

	for (int column = 1; column <= count; column++)
		vars = lappend(vars, dt_op_column(op, column));
	return vars;
}

/* All readers of a source or a stage share one set of changes. */
static Bitmapset *
changed_columns(DtOp *op)
{
	return op->kind == DT_OP_SCAN  ? op->source->columns :
		   op->kind == DT_OP_STAGE ? op->stage->used :
									 op->used;
}

List *
dt_op_change_columns(DtOp *op)
{
	Bitmapset *columns = changed_columns(op);
	List *vars = NIL;

	for (int column = -1; (column = bms_next_member(columns, column)) >= 0;)
		vars = lappend(vars, dt_op_column(op, column));
	return vars;
}

static Node *
column_of_change(Var *var, void *op)
{
	int position = bms_member_index(changed_columns(op), var->varattno) + 1;

	Assert(var->varno == ((DtOp *) op)->id && position > 0);
	return (Node *) dt_expr_var_like(1, position, (Expr *) var);
}

Node *
dt_op_over_changes(DtOp *op, Node *expr)
{
	return dt_expr_replace(expr, column_of_change, op);
}

void
dt_op_use_columns(List *ops, void *expr)
{
	List *vars = dt_expr_vars(expr);

	foreach_ptr(Var, var, vars)
	{
		DtOp *op = dt_op_find(ops, var->varno);

		if (op != NULL)
			op->used = bms_add_member(op->used, var->varattno);
	}
}

List *
dt_op_used_outputs(DtOp *op)
{
	List *outputs = NIL;

	for (int column = -1; (column = bms_next_member(op->used, column)) >= 0;)
		outputs = lappend(outputs, list_nth(op->outputs, column - 1));
	return outputs;
}

static Node *
output_of(Var *var, void *arg)
{
	DtOp *op = arg;

	return copyObject(var->varno == op->id ? list_nth(op->outputs, var->varattno - 1) :
											 (void *) var);
}

void *
dt_op_inline(DtOp *op, void *expr)
{
	return dt_expr_replace(expr, output_of, op);
}

Var *
dt_op_expose(DtOp *op, Expr *value)
{
	return dt_op_column(op, dt_expr_intern(&op->outputs, value));
}

/* A lateral operator also reads columns that are not its inputs', and those stay as they are. */
static Node *
expose_input(Var *var, void *arg)
{
	DtOp *op = arg;

	if (dt_op_find(op->inputs, var->varno) == NULL)
		return (Node *) copyObject(var);
	return (Node *) dt_op_expose(op, (Expr *) var);
}

Node *
dt_op_expose_inputs(DtOp *op, void *expr)
{
	return dt_expr_replace(expr, expose_input, op);
}

void
dt_op_inherit_order(DtOp *select)
{
	ListCell *cell;

	foreach_ptr(DtOp, input, select->inputs)
		select->ordered |= input->ordered;
	if (list_length(select->inputs) != 1)
		return;

	foreach(cell, ((DtOp *) linitial(select->inputs))->order)
	{
		SortGroupClause *clause = copyObject(lfirst(cell));
		Var *column = dt_op_column(linitial(select->inputs), clause->tleSortGroupRef);

		clause->tleSortGroupRef = dt_op_expose(select, (Expr *) column)->varattno;
		select->order = lappend(select->order, clause);
	}
}

static Node *
look_through(Var *var, void *inputs)
{
	DtOp *op = dt_op_find(inputs, var->varno);
	List *values = NIL;

	check_stack_depth();
	if (op == NULL || (op->kind != DT_OP_SELECT && op->kind != DT_OP_UNION))
		return (Node *) var;
	foreach_ptr(DtOp, select, op->kind == DT_OP_UNION ? op->inputs : list_make1(op))
		values = list_append_unique(values,
									dt_expr_replace(list_nth(select->outputs, var->varattno - 1),
													look_through,
													select->inputs));
	return list_length(values) == 1 && dt_expr_vars(linitial(values)) == NIL ? linitial(values) :
																			   (Node *) var;
}

Expr *
dt_op_run_constant(List *inputs, Expr *expr)
{
	Node *value = dt_expr_replace((Node *) expr, look_through, inputs);

	if (dt_expr_vars(value) != NIL || contain_subplans(value) || expression_returns_set(value) ||
		!contain_mutable_functions(value) || contain_volatile_functions(value))
		return NULL;
	return (Expr *) value;
}

bool
dt_op_is_one_row(DtOp *op)
{
	ListCell *cell;

	if (op->kind == DT_OP_STAGE)
		return dt_stage_is_one_row(op->stage);
	foreach(cell, op->inputs)
		if (!dt_op_is_one_row(lfirst(cell)))
			return false;
	return op->kind == DT_OP_SELECT && op->quals == NIL &&
		   !expression_returns_set((Node *) op->outputs);
}

bool
dt_op_can_change(DtOp *op)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, op->inputs)
		if (dt_op_can_change(lfirst(cell)))
			return true;
	return op->kind == DT_OP_SCAN || op->kind == DT_OP_STAGE || op->kind == DT_OP_QUERY ||
		   op->clock_steps != NIL;
}

bool
dt_op_scans_source(DtOp *op)
{
	ListCell *cell;

	foreach(cell, op->inputs)
		if (dt_op_scans_source(lfirst(cell)))
			return true;
	return op->kind == DT_OP_SCAN;
}

/* A stage can be reached along very many paths, so "seen" has those that were looked into. */
static List *
append_tables(List *tables, DtOp *op, List **seen)
{
	check_stack_depth();
	foreach_ptr(DtOp, input, op->inputs)
		tables = append_tables(tables, input, seen);
	if (op->kind == DT_OP_SCAN)
		return list_append_unique_oid(tables, op->rte->relid);
	if (op->kind != DT_OP_STAGE || list_member_ptr(*seen, op->stage))
		return tables;
	*seen = lappend(*seen, op->stage);
	return append_tables(tables, op->stage->input, seen);
}

List *
dt_op_tables(DtOp *op)
{
	return append_tables(NIL, op, &(List *){NIL});
}

List *
dt_op_free_vars(DtOp *op)
{
	Bitmapset *bound = bms_add_member(dt_op_ids(op->inputs), op->id);
	List *vars = dt_expr_vars((Node *) list_make4(op->quals, op->hints, op->outputs, op->call));
	List *free_vars = NIL;
	ListCell *cell;

	check_stack_depth();
	if (op->kind == DT_OP_STAGE)
	{
		/* Remembered, because a stage can be reached along very many paths. */
		if (!op->stage->free_vars_known)
			op->stage->free_vars = dt_op_free_vars(op->stage->input);
		op->stage->free_vars_known = true;
		return op->stage->free_vars;
	}

	foreach(cell, op->inputs)
		vars = list_concat(vars, dt_op_free_vars(lfirst(cell)));
	foreach_ptr(Var, var, vars)
		if (!bms_is_member(var->varno, bound))
			free_vars = list_append_unique(free_vars, var);
	return free_vars;
}

/* Passes ask these of every pair of a join's conditions and inputs, so they leave no garbage. */
bool
dt_reads(Node *expr, const DtOp *op)
{
	Bitmapset *ids = dt_expr_ops(expr);
	bool result = bms_is_member(op->id, ids);

	bms_free(ids);
	return result;
}

bool
dt_reads_no_other(Node *expr, const DtOp *op)
{
	Bitmapset *others = bms_del_member(dt_expr_ops(expr), op->id);
	bool result = bms_is_empty(others);

	bms_free(others);
	return result;
}

bool
dt_reads_only(Node *expr, const DtOp *op)
{
	Bitmapset *ids = dt_expr_ops(expr);
	int id;
	bool result = bms_get_singleton_member(ids, &id) && id == op->id;

	bms_free(ids);
	return result;
}

Bitmapset *
dt_op_ids(List *ops)
{
	Bitmapset *ids = NULL;

	foreach_ptr(DtOp, op, ops)
		ids = bms_add_member(ids, op->id);
	return ids;
}

DtOp *
dt_op_find(List *ops, int id)
{
	foreach_ptr(DtOp, op, ops)
		if (op->id == id)
			return op;
	return NULL;
}
