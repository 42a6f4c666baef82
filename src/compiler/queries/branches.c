/*
 * branches.c
 *		Split a join into one for each choice of UNION ALL branches.
 *
 * The planner looks up rows through a UNION ALL only if its branches are bare
 * tables.  A join distributes over a union, so we join to each branch in turn.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "compiler/queries/branches.h"

/* The most parts; a union that would make more is left whole. */
#define MAX_SPLIT 16

/* The ways to read an operator in parts, each a set of UNION branches. */
static List *
split_op(DtOp *op)
{
	List *parts = NIL;
	ListCell *branch;
	ListCell *part;

	check_stack_depth();

	/* Only the preserved side of a left join is the sum of its parts. */
	if (op->kind == DT_OP_OUTER)
		return dt_branches_split(op->full ? NIL : list_make1(linitial(op->inputs)));

	/* The planner would not look rows up through a fence anyway. */
	if (op->kind != DT_OP_UNION)
		return dt_branches_split(op->fenced ? NIL : op->inputs);

	foreach(branch, op->inputs)
	{
		List *branch_parts = split_op(lfirst(branch));

		foreach(part, branch_parts)
			parts = lappend(parts, bms_add_member(lfirst(part), ((DtOp *) lfirst(branch))->id));
	}
	return parts;
}

List *
dt_branches_split(List *inputs)
{
	List *parts = list_make1(NULL);
	ListCell *input;

	foreach(input, inputs)
	{
		List *input_parts = split_op(lfirst(input));
		List *combined = NIL;
		ListCell *left;
		ListCell *right;

		if (list_length(parts) * list_length(input_parts) > MAX_SPLIT)
			continue;
		foreach(left, parts)
			foreach(right, input_parts)
				combined = lappend(combined, bms_union(lfirst(left), lfirst(right)));
		parts = combined;
	}
	return parts;
}
