/*
 * arrange.c
 *		Move each fallible expression to the level of the query that uses its value.
 *
 * A view or a CTE may cast a column that the query reads only for some rows, or not at all.
 * PostgreSQL raises no error for the others, so they must not be dropped.  Its planner sees to
 * that by merging levels and moving conditions, as it thinks best.  Here as much is done by
 * fixed rules, so that the rows that are dropped do not depend on a plan.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "compiler/errors/arrange.h"
#include "compiler/errors/constants.h"
#include "compiler/errors/fallible.h"
#include "compiler/errors/shown.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/levels.h"

/* In a set of columns, this stands for all. */
#define WHOLE_ROW 0

typedef struct Level
{
	Query *query;
	Bitmapset *needed; /* of its outputs */
	bool to_show;
	bool in_view;
} Level;

static void arrange(Level *level);

/* CTEs that PostgreSQL would treat as subqueries */

static void
inline_reference(RangeTblEntry *rte, CommonTableExpr *cte)
{
	int depth = (int) rte->ctelevelsup;

	*rte = (RangeTblEntry){.type = T_RangeTblEntry,
						   .rtekind = RTE_SUBQUERY,
						   .subquery = (Query *) copyObject(cte->ctequery),
						   .alias = rte->alias,
						   .eref = rte->eref,
						   .inFromCl = true};
	IncrementVarSublevelsUp((Node *) rte->subquery, depth, 1);
}

static bool
should_inline(CommonTableExpr *cte)
{
	if (cte->cterefcount == 0)
		return true;
	return !cte->cterecursive && !contain_volatile_functions(cte->ctequery) &&
		   (cte->ctematerialized == CTEMaterializeNever ||
			(cte->ctematerialized == CTEMaterializeDefault && cte->cterefcount == 1));
}

void
dt_arrange_inline_ctes(Query *query)
{
	for (int i = 0; i < list_length(query->cteList);)
	{
		CommonTableExpr *cte = list_nth(query->cteList, i);

		if (!should_inline(cte))
		{
			i++;
			continue;
		}
		query->cteList = list_delete_nth_cell(query->cteList, i);
		foreach_node(RangeTblEntry, rte, dt_level_cte_references(query, cte->ctename, 0))
			inline_reference(rte, cte);
	}
}

/* Lists of VALUES that can fail, which become the UNION ALL of their rows */

static Query *
select_values(List *values, int levels_down)
{
	Query *query = dt_level_create();

	values = copyObject(values);
	IncrementVarSublevelsUp((Node *) values, levels_down, 0);
	foreach_ptr(Expr, value, values)
		dt_level_output(query, value);
	query->hasSubLinks = checkExprHasSubLink((Node *) values);
	return query;
}

static Query *
append_values(RangeTblEntry *rte)
{
	Query *query = dt_level_create();
	List *arms = NIL;

	foreach_ptr(List, values, rte->values_lists)
		arms = lappend(arms, select_values(values, 2));
	for (int i = 0; i < list_length(rte->coltypes); i++)
		dt_level_output(query,
						(Expr *) makeVar(1,
										 (AttrNumber) (i + 1),
										 list_nth_oid(rte->coltypes, i),
										 list_nth_int(rte->coltypmods, i),
										 list_nth_oid(rte->colcollations, i),
										 0));
	return dt_level_unite(query, arms);
}

static void
expand_values(Query *query)
{
	foreach_node(RangeTblEntry, rte, query->rtable)
		if (rte->rtekind == RTE_VALUES && dt_fallible_within((Node *) rte->values_lists))
			*rte = (RangeTblEntry){.type = T_RangeTblEntry,
								   .rtekind = RTE_SUBQUERY,
								   .subquery = list_length(rte->values_lists) > 1 ?
												   append_values(rte) :
												   select_values(linitial(rte->values_lists), 1),
								   .eref = rte->eref,
								   .lateral = rte->lateral,
								   .inFromCl = true};
}

/* Outputs that nothing reads */

static bool
is_needed(Level *level, TargetEntry *output)
{
	return bms_is_member(WHOLE_ROW, level->needed) || bms_is_member(output->resno, level->needed) ||
		   output->ressortgroupref != 0 || expression_returns_set((Node *) output->expr);
}

static void
blank(Level *level, TargetEntry *output)
{
	output->expr = dt_expr_null_like(output->expr);
	if (level->to_show)
		output->resname = NULL;
}

static void
blank_unneeded(Level *level)
{
	Query *query = level->query;

	foreach_node(TargetEntry, output, query->targetList)
		if (!is_needed(level, output) && dt_fallible_within((Node *) output->expr))
			blank(level, output);
	query->hasWindowFuncs &= contain_windowfuncs((Node *) query->targetList);
}

typedef struct Use
{
	int rtindex;
	Index depth;
	Bitmapset *columns;
	Bitmapset *from_below; /* those that a subquery reads */
} Use;

static bool
collect_use(Node *node, Use *use)
{
	Var *var = (Var *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Var) && var->varno == use->rtindex && var->varlevelsup == use->depth)
	{
		use->columns = bms_add_member(use->columns, var->varattno);
		if (use->depth > 0)
			use->from_below = bms_add_member(use->from_below, var->varattno);
	}
	if (!IsA(node, Query))
		return expression_tree_walker(node, collect_use, use);
	use->depth++;
	query_tree_walker((Query *) node, collect_use, use, QTW_IGNORE_JOINALIASES);
	use->depth--;
	return false;
}

static bool
only_appends(Node *node)
{
	SetOperationStmt *operation = (SetOperationStmt *) node;

	check_stack_depth();
	return !IsA(node, SetOperationStmt) ||
		   (operation->op == SETOP_UNION && operation->all && only_appends(operation->larg) &&
			only_appends(operation->rarg));
}

static Use
find_use(Level *level, int rtindex)
{
	Query reader = *level->query;
	Use use = {rtindex};

	reader.targetList = NIL;
	foreach_node(TargetEntry, output, level->query->targetList)
		if (is_needed(level, output))
			reader.targetList = lappend(reader.targetList, output);
	if (reader.setOperations == NULL)
		query_tree_walker(&reader, collect_use, &use, QTW_IGNORE_JOINALIASES);
	else if (!only_appends(reader.setOperations))
		use.columns = bms_make_singleton(WHOLE_ROW);
	else
		foreach_node(TargetEntry, output, reader.targetList)
			use.columns = bms_add_member(use.columns, output->resno);
	return use;
}

/* Conditions that a subquery can test itself */

/* Does it give the same answer for all values that are equal, and raise no error? */
static bool
is_plain_test(Node *node)
{
	List *args = NIL;

	if (IsA(node, BoolExpr))
	{
		foreach_ptr(Node, arg, ((BoolExpr *) node)->args)
			if (!is_plain_test(arg))
				return false;
		return true;
	}
	if (dt_expr_is_comparison(node))
		args = ((OpExpr *) node)->args;
	else if (IsA(node, ScalarArrayOpExpr) &&
			 dt_op_index_interpretation(((ScalarArrayOpExpr *) node)->opno) != NIL)
		args = ((ScalarArrayOpExpr *) node)->args;
	else if (IsA(node, NullTest))
		args = list_make1(((NullTest *) node)->arg);
	else
		args = list_make1(node);
	foreach_ptr(Node, arg, args)
		if (dt_expr_var(arg) == NULL &&
			(dt_level_reads(arg) != NULL || contain_mutable_functions(arg) ||
			 checkExprHasSubLink(arg) || contain_aggs_of_level(arg, 0) ||
			 expression_returns_set(arg)))
			return false;
	return !dt_fallible(node, NIL);
}

static bool
is_among(TargetEntry *output, List *clauses)
{
	return get_sortgroupref_clause_noerr(output->ressortgroupref, clauses) != NULL;
}

/* Do the query's rows with one value of this output depend only on its input's rows with that? */
static bool
separates_rows(Query *query, TargetEntry *output)
{
	Node *value = (Node *) output->expr;

	foreach_node(WindowClause, window, query->windowClause)
		if (!is_among(output, window->partitionClause))
			return false;
	if (dt_level_is_grouped(query) &&
		(query->groupingSets != NIL || !is_among(output, query->groupClause)))
		return false;
	return (!query->hasDistinctOn || is_among(output, query->distinctClause)) &&
		   !expression_returns_set(value) && !contain_windowfuncs(value) &&
		   !checkExprHasSubLink(value) && !contain_volatile_functions(value);
}

static Node *
ungroup(Var *var, void *query)
{
	Node *key = var->varlevelsup > 0 ?
					NULL :
					dt_grouped_expression(rt_fetch(var->varno, ((Query *) query)->rtable),
										  var->varattno);

	return copyObject(key != NULL ? key : (Node *) var);
}

static void
add_condition(Query *query, Node *condition)
{
	condition = dt_expr_replace(condition, ungroup, query);
	if (!dt_fallible(condition, NIL))
		query->jointree->quals = make_and_qual(query->jointree->quals, condition);
}

/* The condition's Vars number the query's outputs. */
static void
push_condition(Query *query, Node *condition)
{
	List *vars = dt_expr_vars(condition);
	List *values = NIL;

	check_stack_depth();
	if (query->limitCount != NULL || query->limitOffset != NULL)
		return;
	foreach_node(Var, var, vars)
	{
		TargetEntry *output = get_tle_by_resno(query->targetList, var->varattno);

		if (output == NULL || exprType((Node *) output->expr) != var->vartype ||
			!separates_rows(query, output))
			return;
	}
	if (query->setOperations != NULL)
	{
		foreach_node(RangeTblEntry, arm, query->rtable)
			if (arm->rtekind == RTE_SUBQUERY)
				push_condition(arm->subquery, condition);
		return;
	}
	foreach_node(TargetEntry, output, query->targetList)
		values = lappend(values, output->expr);
	add_condition(query, dt_expr_substitute(condition, values));
}

static void
push_conditions(Query *query, int rtindex)
{
	RangeTblEntry *rte = rt_fetch(rtindex, query->rtable);
	List *conditions = dt_level_conjuncts(query->jointree->quals);

	if (rte->security_barrier || !dt_fallible_within((Node *) rte->subquery) ||
		dt_level_pads(query, rtindex))
		return;
	foreach_ptr(Node, condition, conditions)
		if (bms_equal(dt_level_reads(condition), bms_make_singleton(rtindex)) &&
			is_plain_test(condition))
			push_condition(rte->subquery, condition);
}

static void
push_having(Query *query)
{
	List *conditions = dt_level_conjuncts(query->havingQual);

	if (query->groupClause == NIL || query->groupingSets != NIL)
		return;
	foreach_ptr(Node, condition, conditions)
		if (is_plain_test(condition) && !bms_is_member(DT_OUTER_LEVELS, dt_level_reads(condition)))
			add_condition(query, condition);
}

/* Outputs that the reader computes instead, from their inputs */

typedef struct Raising
{
	Level *level; /* the subquery's */
	RangeTblEntry *rte;
	List *values; /* for each output, an expression over the outputs, or NULL if it stays */
} Raising;

static Node *
expose(Node *value, void *arg)
{
	Raising *raising = arg;
	Level *level = raising->level;
	Query *query = level->query;
	int count = list_length(raising->rte->eref->colnames);
	char *name = dt_shown_name(query, value);
	TargetEntry *added;

	foreach_node(TargetEntry, output, query->targetList)
		if (!output->resjunk && equal(output->expr, value))
			return (Node *) makeVarFromTargetEntry(1, output);

	added = makeTargetEntry((Expr *) copyObject(value), 0, name, false);
	if (level->to_show && (IsA(value, Const) || !dt_shown_is_allowed(query, value, level->in_view)))
		added->resname = NULL;
	query->targetList = list_insert_nth(query->targetList, count, added);
	foreach_node(TargetEntry, output, query->targetList)
		output->resno = (AttrNumber) (foreach_current_index(output) + 1);
	raising->rte->eref->colnames = lappend(raising->rte->eref->colnames, makeString(name));
	return (Node *) makeVarFromTargetEntry(1, added);
}

static Node *
beside(Var *column, void *reference)
{
	Var *var = copyObject((Var *) reference);

	var->varattno = var->varattnosyn = column->varattno;
	var->varnosyn = var->varno;
	var->vartype = column->vartype;
	var->vartypmod = column->vartypmod;
	var->varcollid = column->varcollid;
	return (Node *) var;
}

static Node *
raised_value(Var *var, replace_rte_variables_context *context)
{
	List *values = ((Raising *) context->callback_arg)->values;
	Node *value = var->varattno > 0 && var->varattno <= list_length(values) ?
					  list_nth(values, var->varattno - 1) :
					  NULL;

	return value != NULL ? dt_expr_replace(value, beside, var) : (Node *) copyObject(var);
}

static bool
can_raise(Query *query, TargetEntry *output)
{
	return dt_fallible((Node *) output->expr, dt_level_keys(query)) &&
		   !contain_volatile_functions((Node *) output->expr);
}

static void
raise_columns(Query *reader, int rtindex, Level *level, Bitmapset *columns)
{
	Raising raising = {level, rt_fetch(rtindex, reader->rtable)};
	bool nullable = dt_level_pads(reader, rtindex);
	List *keys = dt_level_keys(level->query);
	int count = list_length(raising.rte->eref->colnames);

	for (int column = 1; column <= count; column++)
	{
		TargetEntry *output = get_tle_by_resno(level->query->targetList, (AttrNumber) column);
		Expr *original = output->expr;
		Expr *value = NULL;

		if (bms_is_member(column, columns))
		{
			value = (Expr *) dt_fallible_replace_inputs((Node *) original, keys, expose, &raising);
			if (nullable && contain_nonstrict_functions((Node *) value))
				value = dt_expr_when((Expr *) expose(makeBoolConst(true, false), &raising),
									 value,
									 NULL);
			if (exprTypmod((Node *) value) != exprTypmod((Node *) original))
				value = (Expr *) makeRelabelType(value,
												 exprType((Node *) original),
												 exprTypmod((Node *) original),
												 exprCollation((Node *) original),
												 COERCE_IMPLICIT_CAST);
			blank(level, output);
		}
		raising.values = lappend(raising.values, value);
	}
	*reader = *(
		Query *) replace_rte_variables((Node *) reader, rtindex, 0, raised_value, &raising, NULL);
}

/* A bad row takes no place in a window or under a limit, so those keep their expressions. */
static void
raise_outputs(Query *reader, Use *use, Level *level)
{
	Query *query = level->query;
	Bitmapset *columns = NULL;

	if (bms_is_member(WHOLE_ROW, use->columns) || reader->setOperations != NULL ||
		query->hasWindowFuncs || query->hasTargetSRFs || query->distinctClause != NIL ||
		query->limitCount != NULL || query->limitOffset != NULL)
		return;

	/* A subquery of a grouped query can read only its keys. */
	foreach_node(TargetEntry, output, query->targetList)
		if (bms_is_member(output->resno, use->columns) && output->ressortgroupref == 0 &&
			can_raise(query, output) &&
			!(reader->groupClause != NIL && bms_is_member(output->resno, use->from_below)))
			columns = bms_add_member(columns, output->resno);
	if (columns != NULL)
		raise_columns(reader, use->rtindex, level, columns);
}

/* Outputs that come after the last place where a level can test a condition */

static bool
orders_input(Query *query, TargetEntry *output)
{
	foreach_node(WindowClause, window, query->windowClause)
		if (is_among(output, window->partitionClause) || is_among(output, window->orderClause))
			return true;
	return is_among(output, query->groupClause);
}

static Bitmapset *
late_outputs(Query *query)
{
	Bitmapset *columns = NULL;

	if (checkExprHasSubLink((Node *) list_make2(query->limitCount, query->limitOffset)))
		return NULL;
	foreach_node(TargetEntry, output, query->targetList)
		if ((contain_windowfuncs((Node *) output->expr) ||
			 expression_returns_set((Node *) output->expr)) &&
			!orders_input(query, output) && can_raise(query, output))
			columns = bms_add_member(columns, output->resno);
	return columns;
}

/* Gives them a level of their own, which takes over DISTINCT, ORDER BY and LIMIT. */
static void
split(Level *level, Bitmapset *columns)
{
	Query *outer = level->query;
	Query *inner = makeNode(Query);

	*inner = *outer;
	*outer = *dt_level_create();
	outer->distinctClause = inner->distinctClause;
	outer->hasDistinctOn = inner->hasDistinctOn;
	outer->sortClause = inner->sortClause;
	outer->limitCount = inner->limitCount;
	outer->limitOffset = inner->limitOffset;
	outer->limitOption = inner->limitOption;
	inner->distinctClause = inner->sortClause = NIL;
	inner->hasDistinctOn = false;
	inner->limitCount = inner->limitOffset = NULL;
	inner->limitOption = LIMIT_OPTION_COUNT;
	inner = copyObject(inner);
	IncrementVarSublevelsUp((Node *) inner, 1, 1);

	foreach_node(TargetEntry, output, inner->targetList)
	{
		TargetEntry *passed = flatCopyTargetEntry(output);

		passed->expr = (Expr *) makeVarFromTargetEntry(1, output);
		outer->targetList = lappend(outer->targetList, passed);
		output->resjunk = false;
		if (!orders_input(inner, output))
			output->ressortgroupref = 0;
	}
	dt_level_join(outer, inner, false);
	raise_columns(outer, 1, &(Level){inner, NULL, level->to_show, level->in_view}, columns);
}

/* The levels, in turn */

static Level
nested_level(Level *parent, Query *query, Bitmapset *needed)
{
	return (Level){query, needed, parent->to_show, parent->in_view};
}

/* The user may have been granted only the columns that the query reads. */
static void
hide_unread(Level *view)
{
	foreach_node(TargetEntry, output, view->query->targetList)
		if (!bms_is_member(WHOLE_ROW, view->needed) &&
			!bms_is_member(output->resno, view->needed) &&
			(view->query->setOperations != NULL ||
			 !dt_shown_is_allowed(view->query, (Node *) output->expr, true)))
			output->resname = NULL;
}

static void
arrange_subquery(Level *reader, int rtindex)
{
	RangeTblEntry *rte = rt_fetch(rtindex, reader->query->rtable);
	Use use = find_use(reader, rtindex);
	Level level = nested_level(reader, rte->subquery, use.columns);

	dt_mark_view(rte);
	level.in_view |= rte->relkind == RELKIND_VIEW;
	push_conditions(reader->query, rtindex);
	arrange(&level);
	if (level.to_show && rte->relkind == RELKIND_VIEW)
		hide_unread(&level);

	/* A barrier that is no view has masks, whose inputs must stay behind it. */
	if (!rte->security_barrier || rte->relkind == RELKIND_VIEW)
		raise_outputs(reader->query, &use, &level);
	dt_constants_pull_up(reader->query, rtindex);
}

static bool
arrange_nested(Node *node, Level *parent)
{
	Bitmapset *needed = bms_make_singleton(WHOLE_ROW);
	Level level;

	if (node == NULL)
		return false;
	if (IsA(node, SubLink) && ((SubLink *) node)->subLinkType == EXISTS_SUBLINK)
	{
		node = ((SubLink *) node)->subselect;
		needed = NULL;
	}
	if (!IsA(node, Query))
		return expression_tree_walker(node, arrange_nested, parent);
	level = nested_level(parent, (Query *) node, needed);
	arrange(&level);
	return false;
}

static void
arrange(Level *level)
{
	Query *query = level->query;
	Bitmapset *late;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	dt_arrange_inline_ctes(query);
	expand_values(query);
	dt_level_flatten_aliases(query);
	blank_unneeded(level);
	push_having(query);

	/* A lateral subquery comes after those that it reads, and so has their expressions by then. */
	for (int rtindex = 1; rtindex <= list_length(query->rtable); rtindex++)
		if (rt_fetch(rtindex, query->rtable)->rtekind == RTE_SUBQUERY)
			arrange_subquery(level, rtindex);
	blank_unneeded(level);
	query_tree_walker(query,
					  arrange_nested,
					  level,
					  QTW_IGNORE_RT_SUBQUERIES | QTW_IGNORE_JOINALIASES);
	if ((late = late_outputs(query)) != NULL)
		split(level, late);
}

void
dt_arrange(Query *query, bool to_show)
{
	arrange(&(Level){query, bms_make_singleton(WHOLE_ROW), to_show});
}
