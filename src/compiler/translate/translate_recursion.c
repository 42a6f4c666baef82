/*
 * translate_recursion.c
 *		Turn a recursive WITH query into a stage whose input reads the stage itself.
 *
 * The rewriter has made ordinary columns of its SEARCH and CYCLE clauses.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "compat.h"
#include "compiler/stages/recursive.h"
#include "compiler/translate/translator.h"
#include "compiler/tree/effort.h"

static bool
makes_nested_row(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, makes_nested_row, NULL, 0);
	if (IsA(node, RowExpr))
	{
		foreach_ptr(Node, field, ((RowExpr *) node)->args)
			if (dt_recursive_packs(exprType(field)))
				return true;
	}
	return expression_tree_walker(node, makes_nested_row, NULL);
}

/* Might the operator give an anonymous row within another, which cannot be packed? */
static bool
gives_nested_row(DtOp *op)
{
	bool gives_rows = op->kind == DT_OP_UNION || op->kind == DT_OP_STAGE;

	check_stack_depth();
	dt_effort_step();
	if (op->kind == DT_OP_FUNCTION)
		return makes_nested_row((Node *) list_make2(op->call, op->rte->subquery), NULL);
	foreach_ptr(Node, output, op->outputs)
	{
		if (dt_recursive_packs(exprType(output)) && makes_nested_row(output, NULL))
			return true;
		gives_rows |= dt_recursive_packs(exprType(output));
	}
	foreach_ptr(DtOp, input, op->inputs)
		if (gives_rows && gives_nested_row(input))
			return true;
	return op->kind == DT_OP_STAGE && gives_nested_row(op->stage->input);
}

/* A SELECT of a term's rows, as the stage stores them. */
static DtOp *
translate_term(DtScope *scope, SetOperationStmt *operation, Node *node)
{
	DtOp *term = dt_translate_branch(scope, operation, node);
	ListCell *cell;

	if (gives_nested_row(term))
		dt_tree_refuse(scope->tree,
					   "an anonymous row within another",
					   "Cast the rows to composite types.");
	foreach(cell, term->outputs)
		if (dt_recursive_packs(exprType(lfirst(cell))))
			lfirst(cell) = dt_expr_call("pack_records", BYTEAOID, list_make1(lfirst(cell)));
	return term;
}

static Expr *
unpack(Var *packed, Oid type)
{
	return dt_expr_call("unpack_records",
						type,
						list_make3(packed,
								   makeNullConst(type, -1, InvalidOid),
								   makeNullConst(INTERNALOID, -1, InvalidOid)));
}

/* A SELECT of the WITH query's rows. */
static DtOp *
select_rows(DtTree *tree, DtOp *reader)
{
	DtRecursiveStage *stage = (DtRecursiveStage *) reader->stage;
	DtOp *select = dt_op_project(tree, reader, NIL);

	foreach_oid(type, stage->types)
	{
		Var *column = dt_op_column(reader, foreach_current_index(type) + 1);

		select->outputs = lappend(select->outputs,
								  dt_recursive_packs(type) ? unpack(column, type) :
															 (Expr *) column);
		if (!stage->all && !dt_type_has_one_spelling(type, column->vartypmod, column->varcollid))
			select->quals = list_make1(dt_op_column(reader, dt_recursive_shown(stage)));
	}
	return select;
}

static DtOp *
create_feedback(DtTree *tree, SetOperationStmt *operation, DtOp *start, int recursion)
{
	DtOp *blank = dt_op_create(tree, DT_OP_SELECT);
	DtStage *stand_in;

	foreach_ptr(Expr, output, start->outputs)
		blank->outputs = lappend(blank->outputs, dt_expr_null_like(output));
	stand_in = dt_recursive_create(blank, recursion, operation->all, operation->colTypes);
	stand_in->stands_in = true;

	/* Those of the stage itself count too, and a stage is listed at its first. */
	stand_in->nreaders = 1;
	return dt_stage_read(tree, stand_in);
}

/* UNION drops the rows that the step repeats, whether or not that says DISTINCT. */
static void
drop_idle_distinct(Query *query, SetOperationStmt *operation)
{
	Query *step;

	if (operation->all || !IsA(operation->rarg, RangeTblRef))
		return;
	step = rt_fetch(((RangeTblRef *) operation->rarg)->rtindex, query->rtable)->subquery;
	if (!step->hasDistinctOn && step->limitCount == NULL && step->limitOffset == NULL &&
		tlist_same_datatypes(step->targetList, operation->colTypes, true) &&
		tlist_same_collations(step->targetList, operation->colCollations, true))
		step->distinctClause = NIL;
}

/* Meanwhile, references to the WITH query get copies of "own_rows". */
static DtOp *
translate_step(DtScope *scope, CommonTableExpr *cte, DtOp *own_rows)
{
	SetOperationStmt *operation = castNode(SetOperationStmt, scope->query->setOperations);
	DtTranslator *translator = scope->translator;
	DtOp *step;

	drop_idle_distinct(scope->query, operation);
	translator->ctes = lappend(translator->ctes, cte);
	translator->cte_selects = lappend(translator->cte_selects, own_rows);
	step = translate_term(scope, operation, operation->rarg);
	translator->ctes = list_delete_ptr(translator->ctes, cte);
	translator->cte_selects = list_delete_ptr(translator->cte_selects, own_rows);
	return step;
}

/*
 * Adds a column with the round of the recursion's row that each of the operator's comes from,
 * or returns NULL if it does not read them.  The rule needs each to come from exactly one,
 * whatever the others are; "linear" is cleared if that may not be so.
 */
static Var *
expose_round(DtOp *op, int recursion, bool *linear)
{
	Var *round = NULL;
	int nreading = 0;

	check_stack_depth();
	if (dt_recursive_is_feedback(op, recursion))
		return dt_op_column(op, dt_recursive_round(op->stage));
	foreach_ptr(DtOp, input, op->inputs)
	{
		Var *of_input = expose_round(input, recursion, linear);

		if (of_input == NULL)
			continue;
		round = of_input;
		nreading++;
		if (op->kind == DT_OP_OUTER && (op->full || input != linitial(op->inputs)))
			*linear = false;
	}
	if (round == NULL)
		return NULL;

	if (nreading != (op->kind == DT_OP_UNION ? list_length(op->inputs) : 1))
		*linear = false;
	if (op->kind != DT_OP_UNION)
		return dt_op_expose(op, (Expr *) round);
	return dt_expr_var_like(op->id, round->varattno, (Expr *) round);
}

static void
number_rounds(DtTree *tree, DtOp *step, int recursion)
{
	bool linear = true;
	Var *round = expose_round(linitial(step->inputs), recursion, &linear);

	if (round != NULL && linear)
		step->outputs = lappend(step->outputs,
								dt_expr_builtin(F_INT8PL, list_make2(round, dt_expr_bigint(1))));
	else
		dt_tree_refuse(tree,
					   "a step that works on a whole round",
					   "Move DISTINCT, LIMIT and windows out of the recursion.");
}

/* Decorrelation must give the outer values to both, so they must seem to read the same. */
static void
share_outer_values(DtStage *stand_in, DtOp *input)
{
	List *outer_values = dt_op_free_vars(input);

	foreach_ptr(Expr, value, outer_values)
		stand_in->input->quals = lappend(stand_in->input->quals, dt_expr_is_null(value));
	stand_in->free_vars_known = false;
}

/* PostgreSQL gives the rows round by round, and string_agg() over a path is apt to rely on it. */
static DtOp *
select_in_order(DtTree *tree, DtOp *reader)
{
	DtOp *select = select_rows(tree, reader);
	Var *round = dt_op_column(reader, dt_recursive_round(reader->stage));
	SortGroupClause *clause = dt_expr_default_clause(INT8OID);

	clause->tleSortGroupRef = dt_op_expose(select, (Expr *) round)->varattno;
	select->order = list_make1(clause);
	return select;
}

static DtOp *
translate_terms(DtScope *scope, CommonTableExpr *cte)
{
	DtTree *tree = scope->tree;
	SetOperationStmt *operation = castNode(SetOperationStmt, scope->query->setOperations);
	DtOp *terms = dt_op_create(tree, DT_OP_UNION);
	int recursion = terms->id;
	DtOp *start = translate_term(scope, operation, operation->larg);
	DtOp *feedback;
	DtStage *stage;

	/* PostgreSQL removes no duplicates from a recursion without columns. */
	operation->all |= operation->colTypes == NIL;
	start->outputs = lappend(start->outputs, dt_expr_bigint(0));
	feedback = create_feedback(tree, operation, start, recursion);
	terms->inputs = list_make2(start, translate_step(scope, cte, select_rows(tree, feedback)));
	number_rounds(tree, lsecond(terms->inputs), recursion);

	stage =
		dt_recursive_create(dt_op_project(tree, terms, dt_op_columns(terms, dt_op_width(terms))),
							recursion,
							operation->all,
							operation->colTypes);
	share_outer_values(feedback->stage, stage->input);
	return select_in_order(tree, dt_stage_read(tree, stage));
}

DtOp *
dt_translate_recursion(DtScope *owner, CommonTableExpr *cte)
{
	DtTree *tree = owner->tree;
	DtScope scope = {owner->translator, tree, owner, NULL, (Query *) cte->ctequery};
	DtOp *select = translate_terms(&scope, cte);
	DtObstacle *obstacle = tree->refusal != NULL ? tree->refusal :
												   owner->translator->against_recursion;

	if (obstacle != NULL && strstr(obstacle->construct, "WITH RECURSIVE") == NULL)
		obstacle = dt_obstacle(psprintf("WITH RECURSIVE with %s", obstacle->construct),
							   obstacle->remedy);
	tree->refusal = obstacle;
	return select;
}
