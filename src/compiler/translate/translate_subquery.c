/*
 * translate_subquery.c
 *		Translate subqueries and CTEs, or leave them whole.
 *
 * One that reads no table is a function of its outer values, whatever it does.
 * One that has no rule, but reads nothing from outside, is recomputed.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "compiler/translate/early_stop.h"
#include "compiler/translate/translator.h"
#include "compiler/tree/clock.h"
#include "compiler/tree/copy.h"

/* What a query reads from outside itself. */
typedef struct Reach
{
	int depth;
	bool relations;
	bool values;
	List *ctes; /* RangeTblEntries, with ctelevelsup counted from the enclosing query */
} Reach;

typedef struct Parameterizer
{
	DtScope *scope;
	DtClosure *closure;
	int depth;
} Parameterizer;

static bool
measure_reach(Node *node, Reach *reach)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		reach->depth++;
		query_tree_walker((Query *) node, measure_reach, reach, QTW_EXAMINE_RTES_BEFORE);
		reach->depth--;
		return false;
	}
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *rte = (RangeTblEntry *) node;

		reach->relations |= rte->rtekind == RTE_RELATION && rte->relkind != RELKIND_VIEW;
		if (rte->rtekind == RTE_CTE && rte->ctelevelsup >= reach->depth)
		{
			rte = copyObject(rte);
			rte->ctelevelsup -= reach->depth;
			reach->ctes = lappend(reach->ctes, rte);
		}
		return false;
	}
	reach->values |= dt_expr_levels_up(node) >= reach->depth;
	return expression_tree_walker(node, measure_reach, reach);
}

static Reach
reach_of(Query *query)
{
	Reach reach = {0};

	measure_reach((Node *) query, &reach);
	return reach;
}

static bool
stands_alone(Query *query)
{
	Reach reach = reach_of(query);

	return !reach.values && reach.ctes == NIL;
}

bool
dt_translate_is_function(Query *query)
{
	Reach reach = reach_of(query);

	return !reach.relations && reach.ctes == NIL;
}

bool
dt_translate_reads_outer_values(DtScope *scope, Query *query)
{
	Reach reach = reach_of(query);
	int top = 0;

	for (; scope->parent != NULL; scope = scope->parent)
		top++;
	foreach_node(RangeTblEntry, cte, reach.ctes)
		reach.values |= cte->ctelevelsup != top;
	return reach.values;
}

Node *
dt_translate_parameter(DtClosure *closure, Node *value)
{
	if (IsA(value, Const))
		return value;
	return (Node *) dt_expr_parameter(dt_expr_intern(&closure->args, (Expr *) value),
									  (Expr *) value);
}

static Node *
parameterize(Node *node, Parameterizer *context)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
	{
		context->depth++;
		node = (Node *) query_tree_mutator((Query *) node, parameterize, context, 0);
		context->depth--;
		return node;
	}
	if (dt_expr_levels_up(node) < context->depth)
		return expression_tree_mutator(node, parameterize, context);

	node = copyObject(node);
	IncrementVarSublevelsUp(node, -context->depth, context->depth);
	return dt_translate_parameter(context->closure, dt_translate_expr(context->scope, node));
}

Query *
dt_translate_parameterize(DtScope *scope, DtClosure *closure, Query *query)
{
	Parameterizer context = {scope, closure};

	return (Query *) parameterize((Node *) query, &context);
}

static bool
is_bare_row(Query *query)
{
	return query->rtable == NIL && query->jointree->quals == NULL && query->havingQual == NULL &&
		   query->groupClause == NIL && query->groupingSets == NIL && !query->hasAggs &&
		   !query->hasWindowFuncs && !query->hasTargetSRFs && query->limitCount == NULL &&
		   query->limitOffset == NULL && query->sortClause == NIL && query->distinctClause == NIL;
}

static bool
needs_its_query(Node *node, void *unused)
{
	return node != NULL && (IsA(node, Param) || IsA(node, SubLink) ||
							expression_tree_walker(node, needs_its_query, NULL));
}

/* As in "(SELECT now() - interval '1 day')", whose value belongs in the test that reads it. */
static void
take_out_clock(TargetEntry *target, ListCell *output)
{
	Node *value = (Node *) target->expr;
	SubLink *sublink = (SubLink *) value;

	if (IsA(value, SubLink) && sublink->subLinkType == EXPR_SUBLINK &&
		is_bare_row((Query *) sublink->subselect))
		value =
			(Node *) linitial_node(TargetEntry, ((Query *) sublink->subselect)->targetList)->expr;
	if (!dt_clock_is_read(value) || needs_its_query(value, NULL) ||
		contain_volatile_functions(value))
		return;
	lfirst(output) = value;
	target->expr = dt_expr_null_like((Expr *) value);
}

DtOp *
dt_translate_function(DtTree *tree, Query *parameterized, List *args)
{
	DtOp *function = dt_op_create(tree, DT_OP_FUNCTION);
	List *outputs;
	ListCell *target;
	ListCell *output;

	function->rte = makeNode(RangeTblEntry);
	function->rte->rtekind = RTE_SUBQUERY;
	function->rte->subquery = parameterized;
	function->call = (Node *) args;
	function->ordered = parameterized->sortClause != NIL;
	outputs = dt_op_columns(function, dt_op_width(function));
	if (is_bare_row(parameterized))
		forboth(target, parameterized->targetList, output, outputs)
			take_out_clock(lfirst(target), output);
	return dt_op_project(tree, function, outputs);
}

DtOp *
dt_translate_recomputed(DtTree *tree, Query *query, DtObstacle *reason)
{
	DtOp *source = dt_op_create(tree, DT_OP_QUERY);
	DtStage *stage;
	DtOp *reader;
	int width;

	source->query = query;
	width = dt_op_width(source);
	stage = dt_stage_create(&dt_query_stage,
							dt_op_project(tree, source, dt_op_columns(source, width)));
	stage->recomputed = reason;
	for (int column = 1; column <= width; column++)
		dt_stage_add_value(stage, dt_op_column(stage->input, column));

	reader = dt_stage_read(tree, stage);
	reader->ordered = query->sortClause != NIL;
	return dt_op_project(tree, reader, dt_op_columns(reader, width));
}

/*
 * Ends the translation of a part, which began by clearing the "earlier" refusal.  "whole" gives
 * the same rows as the part and, unlike it, may stand alone.
 */
static DtOp *
recompute_if_refused(DtTree *tree, DtOp *select, Query *whole, DtObstacle *earlier)
{
	if (tree->refusal != NULL && stands_alone(whole))
	{
		select = dt_translate_recomputed(tree, whole, tree->refusal);
		tree->refusal = NULL;
	}
	if (earlier != NULL)
		tree->refusal = earlier;
	return select;
}

static DtOp *
translate_or_recompute(DtScope *scope, DtClosure *closure, Query *query, Query *whole)
{
	DtObstacle *earlier = scope->tree->refusal;

	scope->tree->refusal = NULL;
	return recompute_if_refused(scope->tree,
								dt_translate_query(scope->translator, scope, closure, query),
								whole,
								earlier);
}

DtOp *
dt_translate_subquery(DtScope *scope, DtClosure *closure, Query *query)
{
	DtClosure own = {0};

	if (!dt_translate_is_function(query))
		return translate_or_recompute(scope, closure, query, query);

	query = dt_translate_parameterize(scope, &own, query);
	return dt_translate_function(scope->tree, query, own.args);
}

static CommonTableExpr *
find_cte(Query *owner, const char *name)
{
	foreach_node(CommonTableExpr, cte, owner->cteList)
		if (strcmp(cte->ctename, name) == 0)
			return cte;
	elog(ERROR, "could not find WITH query \"%s\"", name);
	pg_unreachable();
}

/* The CTE and the siblings that it reads, in their order. */
static List *
needed_ctes(Query *owner, CommonTableExpr *cte)
{
	List *needed = list_make1(cte);
	List *in_order = NIL;
	ListCell *cell;

	/* The list grows as we go. */
	foreach_node(CommonTableExpr, reader, needed)
	{
		List *references = reach_of((Query *) reader->ctequery).ctes;

		foreach_ptr(RangeTblEntry, rte, references)
		{
			if (rte->ctelevelsup == 0)
				needed = list_append_unique_ptr(needed, find_cte(owner, rte->ctename));
		}
	}
	foreach(cell, owner->cteList)
		if (list_member_ptr(needed, lfirst(cell)))
			in_order = lappend(in_order, lfirst(cell));
	return in_order;
}

/* WITH ... SELECT * FROM cte, at the level of the CTE's owner. */
static Query *
cte_query(Query *owner, CommonTableExpr *cte, RangeTblEntry *reference)
{
	RangeTblEntry *rte = copyObject(reference);
	Query *query = dt_translate_select_all(rte);

	rte->ctelevelsup = 0;
	query->hasRecursive = owner->hasRecursive;
	query->cteList = needed_ctes(owner, cte);
	return query;
}

static DtOp *
translate_cte(DtScope *owner, CommonTableExpr *cte, RangeTblEntry *reference)
{
	Query *whole = cte_query(owner->query, cte, reference);
	DtObstacle *earlier = owner->tree->refusal;

	if (!cte->cterecursive && dt_translate_is_function((Query *) cte->ctequery))
		return dt_translate_subquery(owner, NULL, (Query *) cte->ctequery);
	if (!cte->cterecursive)
		return translate_or_recompute(owner, NULL, (Query *) cte->ctequery, whole);

	if (stands_alone(whole) && dt_translate_is_function(whole))
		return dt_translate_function(owner->tree, whole, NIL);
	owner->tree->refusal = NULL;
	return recompute_if_refused(owner->tree, dt_translate_recursion(owner, cte), whole, earlier);
}

/* All references share the CTE's stages, so they see the same ties and the same sums of floats. */
static DtOp *
translate_cte_once(DtScope *owner, CommonTableExpr *cte, RangeTblEntry *reference)
{
	DtTranslator *translator = owner->translator;
	ListCell *known;
	ListCell *known_select;
	DtOp *select;

	forboth(known, translator->ctes, known_select, translator->cte_selects)
		if (lfirst(known) == cte)
			return dt_copy(owner->tree, lfirst(known_select));

	select = translate_cte(owner, cte, reference);
	if (cte->cterefcount == 1 || owner->tree->refusal != NULL)
		return select;
	translator->ctes = lappend(translator->ctes, cte);
	translator->cte_selects = lappend(translator->cte_selects, select);
	return dt_copy(owner->tree, select);
}

static Node *
import_from(DtScope *owner, DtScope *scope, Node *value)
{
	if (scope == owner)
		return value;
	return dt_translate_import(scope->closure, import_from(owner, scope->parent, value));
}

/* A subquery in an expression is copied only by its arguments, so outer values must be those. */
static DtOp *
import_outer_values(DtScope *owner, DtScope *scope, DtOp *select)
{
	List *columns = scope != owner ? dt_op_free_vars(select) : NIL;
	List *values = NIL;

	foreach_ptr(Node, column, columns)
		values = lappend(values, import_from(owner, scope, column));
	if (equal(columns, values))
		return select;
	return dt_copier_op(dt_copier_create(scope->tree, columns, values), select);
}

DtOp *
dt_translate_cte(DtScope *scope, RangeTblEntry *rte)
{
	DtScope *owner = scope;
	CommonTableExpr *cte;
	DtOp *select;

	for (Index levels = rte->ctelevelsup; levels > 0; levels--)
		owner = owner->parent;
	cte = find_cte(owner->query, rte->ctename);
	select = translate_cte_once(owner, cte, rte);
	if (cte->cterecursive && !rte->self_reference)
	{
		scope->translator->nrecursions++;
		if (!stands_alone(cte_query(owner->query, cte, rte)))
			dt_early_stop_check_dependent(scope, rte, select);
	}

	if (!rte->self_reference)
		select = import_outer_values(owner, scope, select);

	/* Its stage has only rows that the query gives. */
	if (cte->cterecursive)
		return select;

	/* Queries rely on the planner not moving conditions into a CTE that it materializes. */
	select->fenced |= cte->ctematerialized == CTEMaterializeAlways ||
					  (cte->ctematerialized == CTEMaterializeDefault && cte->cterefcount > 1);
	return select;
}
