/*
 * once.c
 *		The stage that keeps values computed once, beside the inputs that they came from.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "compiler/queries/builder.h"
#include "compiler/queries/stage_query.h"
#include "compiler/stages/kinds.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/stage.h"

/* The inputs that no reader uses still tell one row from another. */
static void
lay_out(DtTree *tree, DtStage *stage, Bitmapset *needed)
{
	dt_stage_store_columns(tree, stage, bms_add_range(NULL, 1, list_length(stage->columns)));
}

static const char *
explain(const DtStage *stage)
{
	return "values computed once, beside the inputs that they were computed from";
}

const DtStageKind dt_once_stage = {
	.name = "once",
	.size = sizeof(DtOnceStage),
	.by_image = true,
	.lay_out = lay_out,
	.query = dt_stage_query_plain,
	.explain = explain,
};

/*
 * Feed the stage of values computed once from the query as it was written.
 *
 * When another stage raises an error, the query is run in its place.  To keep
 * the values, the query must also give the inputs that it does not show.  An
 * expression that is computed once is the query's own, with the outputs of subqueries
 * put in, so walking the two side by side finds what each input stands for.
 */

/* One level of the query. */
typedef struct Level
{
	Query *query;
	struct Level *parent;
	int ninputs;
	Node **inputs; /* for each column of the stage's input, its value at this level, if found */
} Level;

static bool match(Level *level, Node *written, Node *compiled);

static Level
make_level(Query *query, Level *parent, int ninputs)
{
	return (Level){query, parent, ninputs, palloc0(ninputs * sizeof(Node *))};
}

/* Other references to the CTE must not see the outputs that we add. */
static void
inline_cte(Level *level, RangeTblEntry *rte)
{
	for (Index up = rte->ctelevelsup; up > 0; up--)
		level = level->parent;
	foreach_ptr(CommonTableExpr, cte, level->query->cteList)
	{
		if (strcmp(cte->ctename, rte->ctename) != 0 || cte->cterecursive)
			continue;
		rte->rtekind = RTE_SUBQUERY;
		rte->subquery = copyObject((Query *) cte->ctequery);
		rte->security_barrier = cte->ctematerialized == CTEMaterializeAlways ||
								cte->cterefcount > 1;
		rte->coltypes = rte->coltypmods = rte->colcollations = NIL;
		IncrementVarSublevelsUp((Node *) rte->subquery, (int) rte->ctelevelsup, 1);
	}
}

/* Would a further output of the subquery leave its rows, and the whole rows read of it, alone? */
static bool
can_add_output(Query *query, int rtindex)
{
	Query *subquery = rt_fetch(rtindex, query->rtable)->subquery;

	return subquery->setOperations == NULL &&
		   (subquery->distinctClause == NIL || subquery->hasDistinctOn) &&
		   !dt_expr_has_column(pull_vars_of_level((Node *) query, 0),
							   makeVar(rtindex, InvalidAttrNumber, InvalidOid, -1, InvalidOid, 0));
}

/* Returns a Var like "sibling", which reads the subquery, for a new output of it. */
static Node *
add_output(RangeTblEntry *rte, Var *sibling, Node *value)
{
	Query *subquery = rte->subquery;
	Var *var = copyObject(sibling);

	var->varattno = var->varattnosyn = count_nonjunk_tlist_entries(subquery->targetList) + 1;
	var->vartype = exprType(value);
	var->vartypmod = exprTypmod(value);
	var->varcollid = exprCollation(value);

	subquery->targetList =
		list_insert_nth(subquery->targetList,
						var->varattno - 1,
						makeTargetEntry((Expr *) copyObject(value), 0, "input", false));
	foreach_node(TargetEntry, entry, subquery->targetList)
		entry->resno = foreach_current_index(entry) + 1;
	while (list_length(rte->eref->colnames) < var->varattno)
		rte->eref->colnames = lappend(rte->eref->colnames, makeString("input"));
	return (Node *) var;
}

static bool
match_in_subquery(Level *level, Var *written, Node *compiled)
{
	RangeTblEntry *rte;
	TargetEntry *output;
	Level inner;

	if (written->varlevelsup != 0 || written->varattno < 1)
		return false;
	rte = rt_fetch(written->varno, level->query->rtable);
	if (rte->rtekind == RTE_JOIN)
		return match(level, list_nth(rte->joinaliasvars, written->varattno - 1), compiled);
	if (rte->rtekind == RTE_CTE)
		inline_cte(level, rte);
	if (rte->rtekind != RTE_SUBQUERY || !can_add_output(level->query, written->varno))
		return false;

	inner = make_level(rte->subquery, level, level->ninputs);
	output = get_tle_by_resno(rte->subquery->targetList, written->varattno);
	if (!match(&inner, (Node *) output->expr, compiled))
		return false;
	for (int i = 0; i < level->ninputs; i++)
		if (level->inputs[i] == NULL && inner.inputs[i] != NULL)
			level->inputs[i] = add_output(rte, written, inner.inputs[i]);
	return true;
}

static Node *
take_child(Node *child, List **children)
{
	*children = lappend(*children, child);
	return NULL;
}

/* Are these the same expression, but for the inputs?  Notes what those stand for. */
static bool
match(Level *level, Node *written, Node *compiled)
{
	List *written_children = NIL;
	List *compiled_children = NIL;
	ListCell *ours;
	ListCell *theirs;

	check_stack_depth();
	if (written == NULL || compiled == NULL)
		return written == compiled;
	if (IsA(compiled, Var))
	{
		level->inputs[((Var *) compiled)->varattno - 1] = written;
		return exprType(written) == exprType(compiled);
	}
	if (IsA(written, Var))
		return match_in_subquery(level, (Var *) written, compiled);

	if (nodeTag(written) != nodeTag(compiled) ||
		!equal(expression_tree_mutator(written, take_child, &written_children),
			   expression_tree_mutator(compiled, take_child, &compiled_children)))
		return false;
	forboth(ours, written_children, theirs, compiled_children)
		if (!match(level, lfirst(ours), lfirst(theirs)))
			return false;
	return true;
}

/* The outputs that are inputs themselves come first, which may leave nothing to look for. */
static bool
find_inputs(Level *level, DtTree *tree, List *outputs, bool computed)
{
	ListCell *output;
	ListCell *shown;

	forboth(output, outputs, shown, tree->root->outputs)
	{
		DtStageColumn *column = dt_stage_column(tree->once, lfirst_node(Var, shown)->varattno);
		List *read = dt_expr_vars((Node *) column->expr);
		bool is_needed = false;

		foreach_node(Var, var, read)
			is_needed |= level->inputs[var->varattno - 1] == NULL;
		if (is_needed && (column->rule == DT_RULE_ONCE) == computed &&
			!match(level, lfirst(output), (Node *) column->expr))
			return false;
	}
	return true;
}

/* A query with the columns of the stage's input, or NULL. */
static Query *
query_of_inputs(const DtPlan *plan)
{
	DtBuilder *builder = dt_builder_create(NULL);
	Query *query = copyObject(plan->query);
	int rtindex = dt_builder_join_query(builder, query, NIL);
	Level level = make_level(builder->query, NULL, dt_op_width(plan->tree->once->input));
	DtPlan widened = *plan;
	List *outputs = NIL;

	for (int i = 0; i < list_length(plan->tree->root->outputs); i++)
		outputs = lappend(outputs, makeVarFromTargetEntry(rtindex, list_nth(query->targetList, i)));
	if (!find_inputs(&level, plan->tree, outputs, false) ||
		!find_inputs(&level, plan->tree, outputs, true))
		return NULL;
	for (int i = 0; i < level.ninputs; i++)
		dt_builder_output(builder, (Expr *) level.inputs[i]);

	/* The planner would keep a volatile output, though nothing reads it. */
	widened.query = builder->query;
	return dt_plan_query_to_check(&widened);
}

static DtOp *
select_all(DtTree *tree, DtOp *input)
{
	DtOp *select = dt_op_project(tree, input, dt_op_columns(input, dt_op_width(input)));

	select->used = bms_add_range(NULL, 1, dt_op_width(select));
	return select;
}

DtPlan *
dt_once_as_written(const DtPlan *plan)
{
	Query *query = plan->tree != NULL && plan->tree->once != NULL ? query_of_inputs(plan) : NULL;
	DtPlan *copy;
	DtTree *tree;
	DtStage *stage;
	DtOp *rows;

	if (query == NULL)
		return NULL;
	copy = dt_plan_copy(plan);
	tree = copy->tree;
	stage = tree->once;
	tree->stages = list_make1(stage);

	/* The fence keeps a frozen region's predicate from rows that the query rejects. */
	rows = dt_op_create(tree, DT_OP_QUERY);
	rows->query = query;
	rows = select_all(tree, rows);
	rows->fenced = true;
	stage->input = select_all(tree, rows);
	stage->input->id = plan->tree->once->input->id;
	return copy;
}
