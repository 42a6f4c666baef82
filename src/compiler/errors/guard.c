/*
 * guard.c
 *		Rewrite a query to drop the rows for which its expressions raise a data error.
 *
 * Each fallible expression is made to give NULL instead, and the clause that comes before it
 * gets a check that it does not fail.  Then no order of evaluation can raise the error, and
 * none can change the result.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "compiler/errors/arrange.h"
#include "compiler/errors/constants.h"
#include "compiler/errors/demand.h"
#include "compiler/errors/dropped.h"
#include "compiler/errors/fallible.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/levels.h"
#include "compiler/tree/markers.h"

typedef struct Subquery
{
	Query *original; /* NULL unless it is in an expression */
	Query *guarded;
	List *dropped;
	DtCheck context;
} Subquery;

typedef struct Level
{
	DtGuardedLevel base;
	DtGuardOptions options;
	int *ntags;
	DtDemand demand;
	bool hidden;
	bool in_expression; /* so the reader checks what depends on its row alone */

	List *subqueries;
	List *original_keys;
	List *keys;

	/* The checks of the outputs: for the rows of FROM, and for groups. */
	DtCheck *rows;
	DtCheck *groups;
} Level;

/* An expression that is being rewritten. */
typedef struct Rewrite
{
	Level *level;
	DtCheck *check; /* takes its operands */
} Rewrite;

static List *guard_level(Level *level);

static DtTest *
add_test(Level *level, int place)
{
	DtTest *test = palloc0(sizeof(DtTest));

	test->place = place;
	level->base.tests = lappend(level->base.tests, test);
	return test;
}

static DtCheck *
add_check(DtTest *test, Expr *operand, int tag)
{
	DtCheck *check = palloc0(sizeof(DtCheck));

	check->operands = operand != NULL ? list_make1(operand) : NIL;
	check->test = test;
	check->tag = tag;
	check->reads = dt_level_reads((Node *) operand);
	test->checks = lappend(test->checks, check);
	return check;
}

static List *
keys_for(Rewrite *rewrite)
{
	return rewrite->check->test->place == DT_IN_HAVING ? rewrite->level->keys : NIL;
}

/* "when" says whether the value is computed at all, or is NULL. */
static Expr *
guard_value(Rewrite *rewrite, Expr *value, Expr *when)
{
	DtCheck *check = rewrite->check;

	if (!dt_fallible((Node *) value, keys_for(rewrite)) || expression_returns_set((Node *) value) ||
		contain_windowfuncs((Node *) value))
		return value;
	if (rewrite->level != NULL)
		value = dt_constants_hide(rewrite->level->base.query, value, keys_for(rewrite));
	check->operands = list_append_unique(check->operands,
										 when != NULL ? dt_expr_when(when, value, NULL) : value);
	return dt_marker_attempt(copyObject(value), check->tag);
}

/* A comparison stays in sight, so that it can still join and use an index. */
static Expr *
guard_condition(Rewrite *rewrite, Expr *condition)
{
	OpExpr *comparison;
	ListCell *cell;

	if (!dt_fallible((Node *) condition, keys_for(rewrite)))
		return condition;
	if (!dt_expr_is_comparison((Node *) condition) || list_member(keys_for(rewrite), condition))
		return guard_value(rewrite, condition, NULL);
	comparison = (OpExpr *) copyObject(condition);
	if (dt_constants_is_null(linitial(comparison->args)) ||
		dt_constants_is_null(lsecond(comparison->args)))
		return guard_value(rewrite, condition, NULL);
	foreach(cell, comparison->args)
		lfirst(cell) = guard_value(rewrite, lfirst(cell), NULL);
	return (Expr *) comparison;
}

/*
 * An operand of one of "conditions", for the rows of "items" that the others on those items let
 * through.  It is for a place where a row that they reject is not lost.
 */
static Expr *
if_reached(Expr *operand, List *conditions, Node *own, Bitmapset *items)
{
	List *others = NIL;
	bool precedes = true;

	foreach_ptr(Node, other, conditions)
	{
		precedes &= other != own;
		if (other != own && bms_is_subset(dt_level_reads(other), items) &&
			!checkExprHasSubLink(other) && (precedes || !dt_fallible(other, NIL)))
			others = lappend(others, other);
	}
	return others != NIL ? dt_expr_when(make_ands_explicit(others), operand, NULL) : operand;
}

/* Functions that return rows */

/* What to run to see whether the function fails for a row, or NULL.  FROM also takes a CAST. */
static Expr *
function_operand(RangeTblFunction *function)
{
	FuncExpr *call = (FuncExpr *) function->funcexpr;

	if (!IsA(call, FuncExpr))
		return dt_fallible(function->funcexpr, NIL) && dt_level_reads(function->funcexpr) != NULL ?
				   (Expr *) copyObject(function->funcexpr) :
				   NULL;
	if (!dt_fallible_within((Node *) call) ||
		(dt_level_reads((Node *) call) == NULL && !contain_aggs_of_level((Node *) call, 0)) ||
		expression_returns_set((Node *) call->args) || contain_windowfuncs((Node *) call->args) ||
		(function->funccolnames == NIL &&
		 get_expr_result_type((Node *) call, NULL, NULL) == TYPEFUNC_RECORD))
		return NULL;
	return dt_marker_drain(function);
}

/* Subqueries in expressions */

static bool
is_readers_operand(Expr *operand)
{
	return bms_equal(dt_level_reads((Node *) operand), bms_make_singleton(DT_OUTER_LEVELS)) &&
		   !checkExprHasSubLink((Node *) operand);
}

/* In EXISTS (SELECT FROM b WHERE b.id = a.code::int), it is the row of a that is bad. */
static List *
readers_operands(Query *query)
{
	List *conditions = dt_level_conjuncts(query->jointree->quals);
	Bitmapset *outer = bms_make_singleton(DT_OUTER_LEVELS);
	List *operands = NIL;

	foreach_ptr(Node, condition, conditions)
	{
		DtCheck check = {.test = &(DtTest){0}};

		(void) guard_condition(&(Rewrite){NULL, &check}, (Expr *) condition);
		foreach_ptr(Expr, operand, check.operands)
			if (is_readers_operand(operand))
				operands = lappend(operands, if_reached(operand, conditions, condition, outer));
	}
	foreach_node(RangeTblEntry, rte, query->rtable)
		foreach_node(RangeTblFunction, function, rte->functions)
		{
			Expr *operand = function_operand(function);

			if (operand != NULL && is_readers_operand(operand))
				operands = lappend(operands, if_reached(operand, conditions, NULL, outer));
		}
	operands = copyObject(operands);
	IncrementVarSublevelsUp((Node *) operands, -1, 1);
	return operands;
}

static Level
nested_level(Level *parent, Query *query, DtDemand demand)
{
	return (Level){{query, NIL, parent->base.to_show, parent->base.in_view},
				   parent->options,
				   parent->ntags,
				   demand,
				   parent->hidden};
}

static Subquery *
add_subquery(Level *level, Level *nested, DtTest *reader)
{
	Subquery *subquery = palloc0(sizeof(Subquery));

	subquery->guarded = nested->base.query;
	subquery->dropped = guard_level(nested);
	subquery->context = (DtCheck){.test = reader, .number = INT_MAX};
	level->subqueries = lappend(level->subqueries, subquery);
	return subquery;
}

/* Equal ones must stay equal, since they may be keys. */
static Query *
guard_subquery(Rewrite *rewrite, Query *query)
{
	Level nested = nested_level(rewrite->level, copyObject(query), DT_DEMAND_SOME);
	Subquery *subquery;

	foreach_ptr(Subquery, known, rewrite->level->subqueries)
		if (equal(known->original, query))
			return copyObject(known->guarded);
	nested.in_expression = true;
	subquery = add_subquery(rewrite->level, &nested, rewrite->check->test);
	subquery->original = query;
	return subquery->guarded;
}

static bool
reads_subquery_row(Node *node, void *unused)
{
	return node != NULL && !IsA(node, SubLink) &&
		   (IsA(node, Param) || expression_tree_walker(node, reads_subquery_row, NULL));
}

static Node *
guard_compared(Node *node, Rewrite *rewrite)
{
	if (node == NULL || IsA(node, List) || reads_subquery_row(node, NULL))
		return expression_tree_mutator(node, guard_compared, rewrite);
	return (Node *) guard_value(rewrite, (Expr *) node, NULL);
}

static Node *guard_inputs(Node *node, Rewrite *rewrite);

/* Sets "operands" to what the reader's row must be checked for. */
static Expr *
guard_sublink(Rewrite *rewrite, SubLink *original, List **operands)
{
	SubLink *sublink = makeNode(SubLink);
	DtCheck compared = {.test = rewrite->check->test, .tag = rewrite->check->tag};

	*sublink = *original;
	sublink->testexpr = guard_compared(guard_inputs(original->testexpr, rewrite),
									   &(Rewrite){rewrite->level, &compared});
	sublink->subselect = (Node *) guard_subquery(rewrite, (Query *) original->subselect);
	*operands = compared.operands;
	foreach_ptr(Expr, operand, readers_operands((Query *) original->subselect))
		*operands = lappend(*operands, dt_constants_hide(rewrite->level->base.query, operand, NIL));
	return (Expr *) sublink;
}

/* Aggregates, windows and sets */

static Node *
guard_aggregate(Level *level, Aggref *original)
{
	Rewrite rewrite = {level, level->rows};
	Aggref *aggregate = copyObject(original);

	aggregate->aggdirectargs = (List *) guard_inputs((Node *) aggregate->aggdirectargs,
													 &(Rewrite){level, level->groups});
	aggregate->aggfilter =
		guard_value(&rewrite, (Expr *) guard_inputs((Node *) aggregate->aggfilter, &rewrite), NULL);
	foreach_node(TargetEntry, argument, aggregate->args)
		argument->expr = guard_value(&rewrite,
									 (Expr *) guard_inputs((Node *) argument->expr, &rewrite),
									 aggregate->aggfilter);

	/* The first row in an order can be found without computing the others. */
	level->rows->implied &= aggregate->aggorder == NIL;
	return (Node *) aggregate;
}

static void
guard_window_function(Rewrite *rewrite, WindowFunc *function)
{
	ListCell *cell;

	function->aggfilter = guard_value(rewrite, function->aggfilter, NULL);
	foreach(cell, function->args)
		lfirst(cell) = guard_value(rewrite, lfirst(cell), function->aggfilter);
}

static void
check_set(DtCheck *check, Node *call)
{
	RangeTblFunction *function = makeNode(RangeTblFunction);
	Expr *operand;

	function->funcexpr = call;
	if ((operand = function_operand(function)) != NULL)
		check->operands = list_append_unique(check->operands, operand);
}

/* Rewrites the inputs of an expression, and leaves the rest. */
static Node *
guard_inputs(Node *node, Rewrite *rewrite)
{
	Level *level = rewrite->level;
	List *operands;
	ListCell *original;
	ListCell *key;

	if (node == NULL)
		return NULL;
	if (rewrite->check->test->place == DT_IN_HAVING)
		forboth(original, level->original_keys, key, level->keys)
			if (equal(lfirst(original), node))
				return copyObject(lfirst(key));
	if (IsA(node, Aggref))
		return ((Aggref *) node)->agglevelsup == 0 ? guard_aggregate(level, (Aggref *) node) : node;
	if (IsA(node, SubLink))
	{
		Expr *sublink = guard_sublink(rewrite, (SubLink *) node, &operands);

		return (Node *) dt_fallible_after(operands, sublink);
	}
	node = expression_tree_mutator(node, guard_inputs, rewrite);
	if (IsA(node, WindowFunc))
		guard_window_function(rewrite, (WindowFunc *) node);
	else if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcretset)
	{
		node = (Node *) dt_constants_hide(level->base.query, (Expr *) node, keys_for(rewrite));
		check_set(rewrite->check, node);
	}
	return node;
}

/* FROM and WHERE */

/* The place for a condition that is to remove rows of these items, and not only their matches. */
static int
filtering_place(Node *from, Bitmapset *items, int place)
{
	JoinExpr *join = (JoinExpr *) from;

	check_stack_depth();
	if (IsA(from, FromExpr))
		foreach_ptr(Node, item, ((FromExpr *) from)->fromlist)
			place = filtering_place(item, items, place);
	if (!IsA(from, JoinExpr) || !bms_is_subset(items, dt_level_items(from)))
		return place;
	if (join->jointype != JOIN_FULL && bms_is_subset(items, dt_level_padded(join)))
		place = join->rtindex;
	return filtering_place(join->rarg, items, filtering_place(join->larg, items, place));
}

static DtCheck *
add_filter(Level *level, Expr *operand, Bitmapset *unmatched)
{
	Bitmapset *items = bms_del_member(dt_level_reads((Node *) operand), DT_OUTER_LEVELS);
	int place = filtering_place((Node *) level->base.query->jointree,
								bms_is_empty(items) ? unmatched : items,
								DT_IN_WHERE);
	DtCheck *check = add_check(add_test(level, place), operand, level->rows->tag);

	check->unmatched = unmatched;
	return check;
}

static void
guard_subqueries_of_function(Level *level, RangeTblFunction *function, int rtindex)
{
	DtCheck reader = {.test = palloc0(sizeof(DtTest)), .tag = level->rows->tag};

	function->funcexpr =
		expression_tree_mutator(function->funcexpr, guard_inputs, (&(Rewrite){level, &reader}));
	foreach_ptr(Subquery, subquery, level->subqueries)
		if (subquery->context.test == reader.test)
			subquery->context.unmatched = bms_make_singleton(rtindex);
}

static Expr *
if_passed(Expr *value, Expr *operand, int tag)
{
	if (dt_level_reads((Node *) value) == NULL && !checkExprHasSubLink((Node *) value))
		return value;
	if (dt_fallible((Node *) value, NIL))
		value = dt_marker_attempt(value, tag);
	return dt_expr_when(dt_marker_check(copyObject(operand), tag), value, NULL);
}

/* A function is run before any condition, so it is given NULLs for a row that it would fail on. */
static void
guard_function(Level *level, RangeTblFunction *function, int rtindex)
{
	Bitmapset *others = dt_level_items((Node *) level->base.query->jointree);
	int tag = level->rows->tag;
	Expr *operand;
	ListCell *cell;

	if (checkExprHasSubLink(function->funcexpr))
		guard_subqueries_of_function(level, function, rtindex);
	function->funcexpr =
		(Node *) dt_constants_hide(level->base.query, (Expr *) function->funcexpr, NIL);
	if ((operand = function_operand(function)) == NULL)
		return;
	if (!IsA(function->funcexpr, FuncExpr))
		function->funcexpr = (Node *) if_passed((Expr *) function->funcexpr, operand, tag);
	else
		foreach(cell, ((FuncExpr *) function->funcexpr)->args)
		{
			Expr **value = IsA(lfirst(cell), NamedArgExpr) ? &((NamedArgExpr *) lfirst(cell))->arg :
															 (Expr **) &lfirst(cell);

			*value = if_passed(*value, operand, tag);
		}
	if (level->in_expression && is_readers_operand(operand))
		return;
	others = bms_del_members(bms_del_member(others, rtindex), dt_level_reads((Node *) operand));
	add_filter(level, operand, bms_make_singleton(rtindex))->implied =
		level->rows->implied && bms_is_empty(others) && !dt_level_pads(level->base.query, rtindex);
}

/* The side that an outer join preserves, if the operand reads only that; or else NULL. */
static Bitmapset *
preserved_side(JoinExpr *join, Expr *operand)
{
	Bitmapset *reads = bms_del_member(dt_level_reads((Node *) operand), DT_OUTER_LEVELS);

	if (join == NULL || join->jointype == JOIN_INNER || bms_is_empty(reads))
		return NULL;
	if (join->jointype != JOIN_RIGHT && bms_is_subset(reads, dt_level_items(join->larg)))
		return dt_level_items(join->larg);
	if (join->jointype != JOIN_LEFT && bms_is_subset(reads, dt_level_items(join->rarg)))
		return dt_level_items(join->rarg);
	return NULL;
}

static bool
has_foldable_side(Level *level, Node *condition)
{
	Query *query = level->base.query;
	List *sides = dt_expr_is_comparison(condition) ? ((OpExpr *) condition)->args : NIL;

	return sides != NIL &&
		   ((dt_fallible(linitial(sides), NIL) && dt_constants_can_enter(query, lsecond(sides))) ||
			(dt_fallible(lsecond(sides), NIL) && dt_constants_can_enter(query, linitial(sides))));
}

/* A subquery that is a whole condition can become a join, so it is not put in a CASE. */
static void
guard_test(Level *level, DtTest *test, Node *condition, DtCheck *operands)
{
	Rewrite rewrite = {level, operands};
	Node *negated = is_notclause(condition) ? (Node *) get_notclausearg(condition) : NULL;
	Node *bare = negated != NULL ? negated : condition;

	if (IsA(bare, SubLink) && exprType(bare) == BOOLOID &&
		!list_member(level->original_keys, bare) && !list_member(level->original_keys, condition))
	{
		test->condition = guard_sublink(&rewrite, (SubLink *) bare, &operands->operands);
		if (negated != NULL)
			test->condition = make_notclause(test->condition);
		operands->implied = false;
	}
	else
		test->condition = guard_condition(&rewrite, (Expr *) guard_inputs(condition, &rewrite));

	/* The planner may take those apart, or skip one side of a comparison for the other. */
	operands->implied &= !IsA(condition, BoolExpr) && !has_foldable_side(level, condition);
}

/* "join" is NULL for WHERE and HAVING. */
static void
guard_conditions(Level *level, Node *quals, int place, JoinExpr *join)
{
	DtCheck *outputs = place == DT_IN_HAVING ? level->groups : level->rows;
	Bitmapset *nullable = dt_level_nullable((Node *) level->base.query->jointree);
	List *conditions = dt_level_conjuncts(quals);

	foreach_ptr(Node, condition, conditions)
	{
		DtTest *test = add_test(level, place);
		DtCheck found = {.test = test, .tag = outputs->tag, .implied = outputs->implied};

		guard_test(level, test, condition, &found);
		foreach_ptr(Expr, operand, found.operands)
		{
			Bitmapset *side = preserved_side(join, operand);

			if (side != NULL)
				add_filter(level,
						   if_reached(operand,
									  conditions,
									  condition,
									  bms_add_member(bms_copy(side), DT_OUTER_LEVELS)),
						   bms_difference(dt_level_items((Node *) join), side));
			else if (!(level->in_expression && place == DT_IN_WHERE && is_readers_operand(operand)))
				add_check(test, operand, found.tag)->implied =
					found.implied &&
					(join == NULL || !bms_overlap(dt_level_items((Node *) join), nullable));
		}
	}
}

static void
guard_from(Level *level, Node *from)
{
	JoinExpr *join = (JoinExpr *) from;

	check_stack_depth();
	if (IsA(from, RangeTblRef))
	{
		int rtindex = ((RangeTblRef *) from)->rtindex;

		foreach_node(RangeTblFunction,
					 function,
					 rt_fetch(rtindex, level->base.query->rtable)->functions)
			guard_function(level, function, rtindex);
		return;
	}
	guard_from(level, join->larg);
	guard_from(level, join->rarg);
	guard_conditions(level, join->quals, join->rtindex, join);
}

/* A row whose join key fails has no partners.  One that fails another comparison may have some. */
static Bitmapset *
find_unmatched(Level *level, DtCheck *check)
{
	Node *condition = (Node *) check->test->condition;
	Bitmapset *others = bms_difference(dt_level_reads(condition), check->reads);
	Node *left;
	Node *right;

	if (bms_is_empty(others))
		return NULL;
	if (dt_expr_is_equality(condition, &left, &right))
		return others;
	foreach_ptr(DtTest, test, level->base.tests)
	{
		Bitmapset *reads = dt_level_reads((Node *) test->condition);

		if (test->checks == NIL && bms_overlap(reads, others) && bms_overlap(reads, check->reads))
			return NULL;
	}
	return others;
}

/* Those of joins come first, then those of other conditions, and then that of the outputs. */
static List *
order_checks(Level *level)
{
	List *ranks[5] = {0};
	List *checks = NIL;

	foreach_ptr(DtTest, test, level->base.tests)
		foreach_ptr(DtCheck, check, test->checks)
		{
			int rank = check == level->groups	   ? 4 :
					   test->place == DT_IN_HAVING ? 3 :
					   check == level->rows		   ? 2 :
													 1;

			if (rank == 1 && test->condition != NULL)
			{
				check->unmatched = find_unmatched(level, check);
				check->implied &= check->unmatched == NULL;
			}
			if (check->unmatched != NULL)
				rank = 0;
			if (check->operands != NIL)
				ranks[rank] = lappend(ranks[rank], check);
		}
	for (int rank = 0; rank < lengthof(ranks); rank++)
		checks = list_concat(checks, ranks[rank]);
	foreach_ptr(DtCheck, check, checks)
		check->number = foreach_current_index(check);
	return checks;
}

/* GROUP BY and the outputs */

static void
guard_keys(Level *level)
{
	Query *query = level->base.query;
	Rewrite rewrite = {level, level->rows};
	List *separate = dt_group_expressions(query);
	ListCell *cell;

	if (separate == NIL)
		level->original_keys = dt_level_keys(query);
	level->keys = separate != NIL ? separate : list_copy(level->original_keys);
	foreach(cell, level->keys)
		lfirst(cell) = guard_value(&rewrite, (Expr *) guard_inputs(lfirst(cell), &rewrite), NULL);
	if (separate != NIL)
		level->keys = NIL;
}

static void
guard_output(Level *level, TargetEntry *output)
{
	Rewrite rewrite = {level, level->groups != NULL ? level->groups : level->rows};
	Expr *value = (Expr *) guard_inputs((Node *) output->expr, &rewrite);
	Expr *part = level->options.computes_once && output->ressortgroupref == 0 ?
					 dt_fallible_repeatable_part(value) :
					 value;

	if (part == value)
	{
		output->expr = guard_value(&rewrite, value, NULL);
		return;
	}
	output->expr = value;
	if (guard_value(&rewrite, part, NULL) != part)
		rewrite.check->implied = false;
}

static void
guard_clauses(Level *level)
{
	Query *query = level->base.query;
	bool grouped = dt_level_is_grouped(query);

	level->rows = add_check(add_test(level, DT_IN_WHERE), NULL, ++*level->ntags);
	level->rows->implied = level->demand >= DT_DEMAND_ROWS;
	if (grouped)
	{
		level->groups = add_check(add_test(level, DT_IN_HAVING), NULL, ++*level->ntags);
		level->groups->implied = level->demand == DT_DEMAND_ALL;
	}
	foreach_ptr(Node, item, query->jointree->fromlist)
		guard_from(level, item);
	guard_conditions(level, query->jointree->quals, DT_IN_WHERE, NULL);
	guard_keys(level);
	if (grouped)
		guard_conditions(level, query->havingQual, DT_IN_HAVING, NULL);
	foreach_node(TargetEntry, output, query->targetList)
		guard_output(level, output);
}

/* The levels */

static void
guard_items(Level *level)
{
	Query *query = level->base.query;

	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		Level nested = nested_level(level, rte->subquery, dt_demand_on_items(query, level->demand));

		if (rte->rtekind != RTE_SUBQUERY)
			continue;
		nested.base.in_view |= rte->relkind == RELKIND_VIEW;
		nested.hidden |= rte->security_barrier;
		add_subquery(level, &nested, palloc0(sizeof(DtTest)))->context.unmatched =
			bms_make_singleton(foreach_current_index(rte) + 1);
	}
}

/* What a recursive step drops, it drops from the rows of the complete CTE. */
static void
read_complete(List *dropped, const char *name)
{
	foreach_ptr(DtDroppedRows, rows, dropped)
		foreach_node(RangeTblEntry, rte, dt_level_cte_references(rows->query, name, 1))
			rte->self_reference = false;
}

static void
guard_ctes(Level *level)
{
	Query *query = level->base.query;

	foreach_node(CommonTableExpr, cte, query->cteList)
	{
		Level nested = nested_level(level, (Query *) cte->ctequery, DT_DEMAND_SOME);

		/* A recursion that only a limit ends has no complete rows. */
		if (!cte->cterecursive)
			(void) add_subquery(level, &nested, NULL);
		else if (query->limitCount == NULL)
			read_complete(add_subquery(level, &nested, NULL)->dropped, cte->ctename);
	}
}

static List *
guard_level(Level *level)
{
	Query *query = level->base.query;
	List *dropped = NIL;
	List *checks;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (level->demand > DT_DEMAND_SOME)
		level->demand = Min(level->demand, dt_demand_on_level(query));
	guard_ctes(level);
	guard_items(level);
	if (query->setOperations == NULL)
		guard_clauses(level);

	checks = order_checks(level);
	foreach_ptr(DtCheck, check, checks)
	{
		DtDroppedRows *rows = palloc(sizeof(DtDroppedRows));

		*rows = (DtDroppedRows){.query = dt_dropped_by(&level->base, check),
								.hidden = level->hidden,
								.implied = check->implied,
								.computed = check->implied &&
											level->demand >= (level->groups != NULL ?
																  DT_DEMAND_GROUPS :
																  DT_DEMAND_ALL),
								.tag = check->tag};
		dropped = lappend(dropped, rows);
	}
	foreach_ptr(Subquery, subquery, level->subqueries)
		foreach_ptr(DtDroppedRows, rows, subquery->dropped)
		{
			rows->query = dt_dropped_below(&level->base, &subquery->context, rows->query);
			dropped = lappend(dropped, rows);
		}
	if (query->setOperations == NULL)
		dt_dropped_install(&level->base);
	return dropped;
}

List *
dt_guard_query(Query *query, DtGuardOptions options)
{
	int ntags = 0;

	if (!dt_fallible_within((Node *) query))
		return NIL;
	dt_arrange(query, options.to_show);
	return guard_level(&(Level){{query, NIL, options.to_show}, options, &ntags, DT_DEMAND_ALL});
}
