/*
 * region_skip.c
 *		Keep the keys of frozen rows out of a plan's stages.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

#include "compiler/region.h"
#include "compiler/tree/clock.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/stage.h"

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

static void skip_within(DtOp *op, Node *condition, DtOp **skipped);

/* Its entry in "skipped" is the input for the keys that any of the conditions so far rejects. */
static void
skip_keys(DtStage *stage, Node *condition, DtOp **skipped)
{
	DtOp *input = stage->input;
	DtOp **own = &skipped[stage->number - 1];
	Node *qual;
	BoolExpr *rejected;

	condition = dt_stage_input_condition(stage, condition);
	qual = condition != NULL ? pass_through(condition, input) : NULL;
	if (qual == NULL)
		return;

	if (*own == NULL)
	{
		*own = memcpy(palloc(sizeof(DtOp)), input, sizeof(DtOp));
		(*own)->quals = lappend(list_copy(input->quals), make_orclause(NIL));
	}
	rejected = llast((*own)->quals);
	rejected->args = lappend(rejected->args, make_ands_explicit(dt_region_outside((Expr *) qual)));
	input->quals = lappend(input->quals, qual);
	skip_within(input, condition, skipped);
}

/* Nothing needs the operator's rows that fail the condition, which is on its columns. */
static void
skip_within(DtOp *op, Node *condition, DtOp **skipped)
{
	DtOp *input;
	ListCell *cell;
	int id;

	check_stack_depth();
	if (op->kind == DT_OP_STAGE && op->stage->nreaders == 1)
		skip_keys(op->stage, condition, skipped);
	else if (op->kind == DT_OP_UNION)
		foreach(cell, op->inputs)
			skip_within(lfirst(cell), condition, skipped);
	else if (op->kind == DT_OP_SELECT || (op->kind == DT_OP_OUTER && !op->full))
	{
		condition = pass_through(condition, op);
		if (condition == NULL || !bms_get_singleton_member(dt_expr_ops(condition), &id))
			return;

		/* Taking rows from the other side of an outer join would pad their partners. */
		input = dt_op_find(op->inputs, id);
		if (input != NULL && (op->kind == DT_OP_SELECT || input == linitial(op->inputs)))
			skip_within(input, condition, skipped);
	}
}

DtOp **
dt_region_skip(DtPlan *plan, List *outside)
{
	List *stages = plan->tree->stages;
	int nstages = stages != NIL ? ((DtStage *) llast(stages))->number : 0;
	DtOp **skipped = palloc0(nstages * sizeof(DtOp *));
	ListCell *cell;

	foreach(cell, outside)
		skip_within(plan->tree->root, lfirst(cell), skipped);
	return skipped;
}
