/*
 * region_plan.c
 *		What a frozen region means for a plan: the keys that stages skip, and the deciding source.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "compiler/region.h"
#include "compiler/tree/clock.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/levels.h"
#include "compiler/tree/stage.h"

/* Keep the keys of frozen rows out of a plan's stages. */

/* A condition on an operator's columns, in terms of its inputs; NULL if it cannot go there. */
static Node *
pass_through(Node *condition, DtOp *op)
{
	condition = dt_expr_substitute(condition, op->outputs);
	if (expression_returns_set(condition) || dt_clock_is_read(condition) ||
		contain_volatile_functions(condition) || (op->fenced && contain_leaked_vars(condition)))
		return NULL;
	return condition;
}

/* A reader of a stage that needs no rows from input that fails the condition. */
typedef struct Waiver
{
	DtOp *reader;
	Node *condition;
} Waiver;

typedef struct Skipping
{
	List *stages;
	DtSkippedKeys *skipped; /* for each, by the conditions so far */
	List *waivers;
} Skipping;

static void skip_within(DtOp *op, Node *condition, Skipping *skipping);

/* The condition is on the columns of the stage's input. */
static void
skip_keys(DtStage *stage, Node *condition, Skipping *skipping)
{
	DtOp *input = stage->input;
	DtSkippedKeys *own = &skipping->skipped[stage->number - 1];
	Node *qual = pass_through(condition, input);
	List *counts = NIL;
	BoolExpr *rejected;

	if (qual == NULL)
		return;

	if (own->input == NULL)
	{
		own->input = memcpy(palloc(sizeof(DtOp)), input, sizeof(DtOp));
		own->input->quals = lappend(list_copy(input->quals), make_orclause(NIL));
	}
	rejected = llast(own->input->quals);
	rejected->args = lappend(rejected->args, make_ands_explicit(dt_region_outside((Expr *) qual)));
	input->quals = lappend(input->quals, qual);
	own->kept = lappend(own->kept, condition);
	skip_within(input, condition, skipping);

	/* Its counts stages have no other reader, and number their inputs' columns as it does. */
	foreach_ptr(DtStageColumn, column, stage->stored)
		if (column->counts != NULL)
			counts = list_append_unique_int(counts, column->counts->number);
	foreach_int(number, counts)
		skip_keys(list_nth(skipping->stages, number - 1), condition, skipping);
}

/* A stage skips the keys that all its readers can do without. */
static void
waive(DtOp *reader, Node *condition, Skipping *skipping)
{
	DtStage *stage = reader->stage;
	Waiver *waiver = palloc(sizeof(Waiver));
	List *readers = NIL;

	*waiver = (Waiver){reader, dt_stage_input_condition(stage, condition)};
	if (waiver->condition == NULL)
		return;
	skipping->waivers = lappend(skipping->waivers, waiver);
	foreach_ptr(Waiver, other, skipping->waivers)
		if (other->reader->stage == stage && equal(other->condition, waiver->condition))
			readers = list_append_unique_ptr(readers, other->reader);
	if (list_length(readers) == stage->nreaders)
		skip_keys(stage, waiver->condition, skipping);
}

/* Nothing needs the operator's rows that fail the condition, which is on its columns. */
static void
skip_within(DtOp *op, Node *condition, Skipping *skipping)
{
	DtOp *input;
	ListCell *cell;
	int id;

	check_stack_depth();
	if (op->kind == DT_OP_STAGE)
		waive(op, condition, skipping);
	else if (op->kind == DT_OP_UNION)
		foreach(cell, op->inputs)
			skip_within(lfirst(cell), condition, skipping);
	else if (op->kind == DT_OP_SELECT || op->kind == DT_OP_LATERAL ||
			 (op->kind == DT_OP_OUTER && !op->full))
	{
		condition = pass_through(condition, op);
		if (condition == NULL || !bms_get_singleton_member(dt_expr_ops(condition), &id))
			return;

		/* Taking rows from the other side of an outer join would pad their partners. */
		input = dt_op_find(op->inputs, id);
		if (input != NULL && (op->kind == DT_OP_SELECT || input == linitial(op->inputs)))
			skip_within(input, condition, skipping);
	}
}

DtSkippedKeys *
dt_region_skip(DtPlan *plan, List *outside)
{
	List *stages = plan->tree->stages;
	int nstages = stages != NIL ? ((DtStage *) llast(stages))->number : 0;
	Skipping skipping = {stages, palloc0(nstages * sizeof(DtSkippedKeys))};

	foreach_ptr(Node, condition, outside)
	{
		skipping.waivers = NIL;
		skip_within(plan->tree->root, condition, &skipping);
	}
	return skipping.skipped;
}

/*
 * Find the source whose row alone decides whether a row of a query is frozen.
 *
 * That source's log then tells a row that entered the region from one that was
 * inserted there.  This works on the query, because a plan need not have operators.
 */

typedef struct Trace
{
	const DtPlan *plan;
	Query *query;		/* that the expression at hand belongs to */
	RangeTblEntry *rte; /* the one table that it may read, once known */
	DtSource *source;
	bool failed;
} Trace;

static bool
merges_rows(Query *query)
{
	return dt_level_is_grouped(query) || query->distinctClause != NIL ||
		   query->limitCount != NULL || query->limitOffset != NULL;
}

static bool
summarizes(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, summarizes, NULL);
	return merges_rows((Query *) node) || ((Query *) node)->hasWindowFuncs ||
		   query_tree_walker((Query *) node, summarizes, NULL, 0);
}

bool
dt_region_summarizes(Query *query)
{
	return summarizes((Node *) query, NULL);
}

static Node *
fail(Trace *trace)
{
	trace->failed = true;
	return NULL;
}

static Node *trace_expr(Node *node, Trace *trace);

static Node *
trace_output(Query *query, AttrNumber column, Trace *trace)
{
	Query *outer = trace->query;
	Node *expr;

	if (merges_rows(query) || query->setOperations != NULL)
		return fail(trace);
	trace->query = query;
	expr = trace_expr((Node *) get_tle_by_resno(query->targetList, column)->expr, trace);
	trace->query = outer;
	return expr;
}

static Node *
trace_stored_column(RangeTblEntry *rte, Var *var, Trace *trace)
{
	if (trace->rte != NULL && trace->rte != rte)
		return fail(trace);
	trace->rte = rte;
	foreach_ptr(DtSource, source, trace->plan->sources)
	{
		if (source->relid != rte->relid || source->inherit != rte->inh ||
			!bms_is_member(var->varattno, source->columns))
			continue;
		trace->source = source;
		return (Node *) dt_expr_var_like(1,
										 bms_member_index(source->columns, var->varattno) + 1,
										 (Expr *) var);
	}
	return fail(trace);
}

static Node *
trace_var(Var *var, Trace *trace)
{
	RangeTblEntry *rte;

	if (var->varlevelsup > 0 || var->varattno <= 0 || dt_level_pads(trace->query, var->varno))
		return fail(trace);
	rte = rt_fetch(var->varno, trace->query->rtable);
	if (rte->rtekind == RTE_JOIN)
		return trace_expr(list_nth(rte->joinaliasvars, var->varattno - 1), trace);
	if (rte->rtekind == RTE_SUBQUERY)
		return trace_output(rte->subquery, var->varattno, trace);
	return rte->rtekind == RTE_RELATION ? trace_stored_column(rte, var, trace) : fail(trace);
}

/* The log also has rows that the query rejects, or that the owner may not see. */
static bool
is_unsafe_function(Oid function, void *unused)
{
	return function >= FirstNormalObjectId || get_func_retset(function) ||
		   func_volatile(function) == PROVOLATILE_VOLATILE;
}

static Node *
trace_expr(Node *node, Trace *trace)
{
	if (node == NULL || trace->failed)
		return NULL;
	if (IsA(node, Var))
		return trace_var((Var *) node, trace);
	if (IsA(node, SubLink) || IsA(node, WindowFunc) || IsA(node, CoerceToDomain) ||
		IsA(node, Param) || check_functions_in_node(node, is_unsafe_function, NULL))
		return fail(trace);
	return expression_tree_mutator(node, trace_expr, trace);
}

/* NULL unless the output follows from the row of the trace's table, which it may choose. */
static Node *
trace_column(Trace *trace, AttrNumber column)
{
	Node *expr;

	trace->failed = false;
	expr = trace_output(trace->plan->query, column, trace);
	return trace->failed || dt_clock_is_read(expr) ? NULL : expr;
}

DtOrigin *
dt_region_origin(const DtPlan *plan, Expr *predicate)
{
	List *vars = dt_expr_vars((Node *) predicate);
	int ncolumns = count_nonjunk_tlist_entries(plan->query->targetList);
	Trace trace = {plan};
	DtOrigin *origin;

	foreach_node(Var, var, vars)
		if (trace_column(&trace, var->varattno) == NULL)
			return NULL;
	if (trace.source == NULL)
		return NULL;

	origin = palloc0(sizeof(DtOrigin));
	origin->source = trace.source;
	for (int column = 1; column <= ncolumns; column++)
		origin->outputs = lappend(origin->outputs, trace_column(&trace, column));
	origin->predicate = (Expr *) dt_expr_substitute((Node *) predicate, origin->outputs);
	return origin;
}
