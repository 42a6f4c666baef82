/*
 * grouping_sets.c
 *		Turn GROUPING SETS, ROLLUP and CUBE into a union of plain groupings.
 *
 * Each branch gives the same columns: the keys, which are NULL where its set
 * lacks them, and the aggregates.  All else is computed above the union.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_agg.h"

#include "compiler/translate/translator.h"
#include "compiler/tree/copy.h"

typedef struct Sets
{
	DtOp *input;
	DtOp *all;
	List *clauses; /* of all the keys, with the query's own references */
	List *columns; /* of the union, over the input; the keys come first */
} Sets;

static Node *
read_column(Sets *sets, int column)
{
	return (Node *) dt_expr_var_like(sets->all->id, column, list_nth(sets->columns, column - 1));
}

static Node *
read_union(Node *node, Sets *sets)
{
	if (node == NULL || IsA(node, Const))
		return node;
	if (list_member(sets->columns, node) || IsA(node, Aggref) || IsA(node, GroupingFunc) ||
		(IsA(node, Var) && dt_op_find(sets->input->inputs, ((Var *) node)->varno) != NULL))
		return read_column(sets, dt_expr_intern(&sets->columns, (Expr *) node));
	return expression_tree_mutator(node, read_union, sets);
}

/* GROUPING() has a bit for each argument, set if the argument is not grouped by. */
static Node *
grouping_mask(GroupingFunc *call, List *set)
{
	int32 mask = 0;
	ListCell *cell;

	foreach(cell, call->refs)
		mask = mask << 1 | !list_member_int(set, lfirst_int(cell));
	return (
		Node *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(mask), false, true);
}

static DtOp *
group_by_set(DtTree *tree, Sets *sets, List *set)
{
	List *keys = NIL;
	List *clauses = NIL;
	DtOp *input;
	List *targets;
	DtOp *grouped;
	ListCell *cell;

	/* Copying them as outputs makes the columns read the copy's inputs. */
	sets->input->outputs = sets->columns;
	input = dt_copy(tree, sets->input);
	targets = input->outputs;
	input->outputs = NIL;

	foreach(cell, targets)
	{
		int i = foreach_current_index(cell);
		SortGroupClause *clause = i < list_length(sets->clauses) ? list_nth(sets->clauses, i) :
																   NULL;

		if (clause != NULL && list_member_int(set, clause->tleSortGroupRef))
		{
			keys = lappend(keys, lfirst(cell));
			clauses = lappend(clauses, clause);
		}
		else if (clause != NULL)
			lfirst(cell) = dt_expr_null_like(lfirst(cell));
		else if (IsA(lfirst(cell), GroupingFunc))
			lfirst(cell) = grouping_mask(lfirst(cell), set);
	}

	grouped = dt_grouping(tree, input, keys, clauses, targets, NIL);
	return dt_op_project(tree, grouped, dt_op_columns(grouped, list_length(targets)));
}

DtOp *
dt_grouping_sets(DtTree *tree, DtOp *input, Query *query, List *targets, List *having)
{
	List *positions = dt_translate_clauses(query, query->groupClause);
	List *expanded = expand_grouping_sets(query->groupingSets, query->groupDistinct, -1);
	Sets sets = {input, dt_op_create(tree, DT_OP_UNION), query->groupClause};
	DtOp *select;
	ListCell *cell;

	sets.columns = dt_translate_clause_values(positions, targets);
	select = dt_op_project(tree, sets.all, (List *) read_union((Node *) targets, &sets));
	select->quals = (List *) read_union((Node *) having, &sets);

	/* A key that is a constant is recognized by its place alone. */
	foreach(cell, positions)
		lfirst(list_nth_cell(select->outputs,
							 lfirst_node(SortGroupClause, cell)->tleSortGroupRef - 1)) =
			read_column(&sets, foreach_current_index(cell) + 1);

	foreach(cell, expanded)
		sets.all->inputs = lappend(sets.all->inputs, group_by_set(tree, &sets, lfirst(cell)));

	/* A UNION needs two branches. */
	if (list_length(expanded) == 1)
	{
		select->inputs = sets.all->inputs;
		((DtOp *) linitial(select->inputs))->id = sets.all->id;
	}
	return select;
}
