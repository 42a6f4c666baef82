/*
 * dropped.c
 *		Make the queries for the rows that one level of a query drops.
 *
 * Each is the level itself, up to one check, which it turns around.  Earlier checks hold.  A
 * condition whose check comes later may have failed too, but must not reject the row.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"

#include "compat.h"
#include "compiler/errors/dropped.h"
#include "compiler/errors/fallible.h"
#include "compiler/errors/shown.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/levels.h"
#include "compiler/tree/markers.h"

typedef struct Selection
{
	DtGuardedLevel *level;
	DtCheck *check; /* NULL for the rows that pass all */
	Bitmapset *items;
	Bitmapset *absent_joins;
	List *loose; /* conditions whose join is absent */
} Selection;

static bool
comes_later(Selection *selection, DtCheck *check)
{
	return selection->check != NULL && check->number >= selection->check->number;
}

static bool
is_settled(Selection *selection, DtTest *test)
{
	foreach_ptr(DtCheck, check, test->checks)
		if (comes_later(selection, check))
			return false;
	return selection->check == NULL || test != selection->check->test;
}

/* Which FROM items to join */

static Bitmapset *
read_by_item(Query *query, int rtindex)
{
	if (rtindex == DT_OUTER_LEVELS)
		return NULL;
	return dt_level_reads((Node *) rt_fetch(rtindex, query->rtable));
}

static Bitmapset *
with_dependents(Query *query, Bitmapset *all, Bitmapset *items)
{
	Bitmapset *result = bms_copy(items);

	for (int item = -1; (item = bms_next_member(all, item)) >= 0;)
		if (bms_overlap(read_by_item(query, item), result))
			result = bms_add_member(result, item);
	return result;
}

/* With some items gone, those that nothing joins to the row any more would only repeat it. */
static Bitmapset *
choose_items(Selection *selection)
{
	Query *query = selection->level->query;
	DtCheck *check = selection->check;
	Bitmapset *all = dt_level_items((Node *) query->jointree);
	Bitmapset *unmatched;
	Bitmapset *items;
	int count;

	if (check == NULL || check->unmatched == NULL)
		return bms_add_member(all, DT_OUTER_LEVELS);
	unmatched = with_dependents(query, all, check->unmatched);
	items = bms_copy(check->reads);
	if (!bms_is_member(DT_OUTER_LEVELS, unmatched))
		items = bms_add_member(items, DT_OUTER_LEVELS);
	do
	{
		count = bms_num_members(items);
		foreach_ptr(DtTest, test, selection->level->tests)
		{
			Bitmapset *reads = dt_level_reads((Node *) test->condition);

			if (test->place != DT_IN_HAVING && is_settled(selection, test) &&
				bms_overlap(bms_intersect(reads, all), items) && !bms_overlap(reads, unmatched))
				items = bms_add_members(items, reads);
		}
		for (int item = -1; (item = bms_next_member(items, item)) >= 0;)
			items = bms_add_members(items, read_by_item(query, item));
	} while (bms_num_members(items) > count);
	return items;
}

/* The conditions */

static bool
is_available(Selection *selection, DtTest *test, void *expr)
{
	return test->place == DT_IN_HAVING || bms_is_subset(dt_level_reads(expr), selection->items);
}

static Expr *
first_error(DtCheck *check)
{
	Expr *error = NULL;

	foreach_ptr(Expr, operand, check->operands)
	{
		Expr *own = dt_marker_error(operand, check->tag);

		error = error != NULL ? dt_expr_coalesce(error, own) : own;
	}
	return error;
}

static Expr *
has_failed(DtCheck *check)
{
	return make_notclause(dt_expr_is_null(first_error(check)));
}

/* An outer join rejects no row, and needs its equalities as they are. */
static bool
joins_outer(Selection *selection, DtTest *test)
{
	return test->place > 0 &&
		   rt_fetch(test->place, selection->level->query->rtable)->jointype != JOIN_INNER &&
		   bms_num_members(dt_level_reads((Node *) test->condition)) > 1;
}

static List *
append_test(List *conditions, Selection *selection, DtTest *test)
{
	List *arms = list_make1(test->condition);

	foreach_ptr(DtCheck, check, test->checks)
		if (comes_later(selection, check) && !joins_outer(selection, test))
			arms = lappend(arms, has_failed(check));
	if (test->condition != NULL && is_available(selection, test, arms) &&
		(selection->check == NULL || test != selection->check->test))
		conditions = lappend(conditions,
							 list_length(arms) > 1 ? make_orclause(arms) : test->condition);

	foreach_ptr(DtCheck, check, test->checks)
		if (!comes_later(selection, check))
			foreach_ptr(Expr, operand, check->operands)
				if (is_available(selection, test, operand))
					conditions = lappend(conditions, dt_marker_check(operand, check->tag));
	return conditions;
}

static List *
conditions_in(Selection *selection, int place)
{
	List *conditions = NIL;

	foreach_ptr(DtTest, test, selection->level->tests)
		if (test->place == place)
			conditions = append_test(conditions, selection, test);
	return conditions;
}

static Node *
combine(Selection *selection, List *conditions, Node *from)
{
	if (conditions == NIL)
		return NULL;
	return dt_level_place(selection->level->query, (Node *) make_ands_explicit(conditions), from);
}

/* Returns NULL if none of its items is wanted. */
static Node *
select_from(Selection *selection, Node *from, bool nullable)
{
	JoinExpr *join = (JoinExpr *) from;
	JoinExpr *copy;
	List *conditions;
	Node *left;
	Node *right;
	Node *rest;

	check_stack_depth();
	if (IsA(from, RangeTblRef))
		return bms_is_member(((RangeTblRef *) from)->rtindex, selection->items) ? from : NULL;
	left = select_from(selection,
					   join->larg,
					   nullable || join->jointype == JOIN_RIGHT || join->jointype == JOIN_FULL);
	right = select_from(selection,
						join->rarg,
						nullable || join->jointype == JOIN_LEFT || join->jointype == JOIN_FULL);
	conditions = conditions_in(selection, join->rtindex);
	if (left != NULL && right != NULL)
	{
		copy = makeNode(JoinExpr);
		*copy = *join;
		copy->larg = left;
		copy->rarg = right;
		copy->quals =
			combine(selection, conditions, (Node *) makeFromExpr(list_make2(left, right), NULL));
		return (Node *) copy;
	}

	/* The join's conditions still choose among the rows of a side that it does not preserve. */
	selection->absent_joins = bms_add_member(selection->absent_joins, join->rtindex);
	rest = left != NULL ? left : right;
	if (rest != NULL &&
		(join->jointype == JOIN_INNER ||
		 join->jointype == (left != NULL ? JOIN_RIGHT : JOIN_LEFT)) &&
		(!nullable || bms_overlap(dt_level_items(rest), selection->check->reads)))
		selection->loose = list_concat(selection->loose, conditions);
	return rest;
}

static FromExpr *
select_join_tree(Selection *selection)
{
	FromExpr *tree = makeFromExpr(NIL, NULL);

	selection->items = choose_items(selection);
	foreach_ptr(Node, item, selection->level->query->jointree->fromlist)
	{
		Node *from = select_from(selection, item, false);

		if (from != NULL)
			tree->fromlist = lappend(tree->fromlist, from);
	}
	tree->quals = combine(selection,
						  list_concat(selection->loose, conditions_in(selection, DT_IN_WHERE)),
						  (Node *) tree);
	return tree;
}

void
dt_dropped_install(DtGuardedLevel *level)
{
	Selection selection = {level};
	Query *query = level->query;

	query->jointree = select_join_tree(&selection);
	query->havingQual =
		combine(&selection, conditions_in(&selection, DT_IN_HAVING), (Node *) query->jointree);
}

/* What is shown of a row */

static void
show(RowExpr *row, char *name, const char *item, Expr *value)
{
	char *unique = name;

	if (list_length(row->args) == MaxTupleAttributeNumber)
		return;
	if (item != NULL && list_member(row->colnames, makeString(name)))
		unique = name = psprintf("%s.%s", item, name);
	for (int i = 2; list_member(row->colnames, makeString(unique)); i++)
		unique = psprintf("%s_%d", name, i);

	/* Not all json is valid as jsonb. */
	if (exprType((Node *) value) == JSONOID)
		value = dt_marker_attempt(dt_expr_builtin(F_TO_JSONB, list_make1(value)), 0);
	row->args = lappend(row->args, value);
	row->colnames = lappend(row->colnames, makeString(unique));
}

static void
show_items(Selection *selection, RowExpr *row)
{
	DtGuardedLevel *level = selection->level;

	for (int item = DT_OUTER_LEVELS; (item = bms_next_member(selection->items, item)) >= 0;)
	{
		RangeTblEntry *rte = rt_fetch(item, level->query->rtable);
		List *names;
		List *columns;
		ListCell *name;
		ListCell *column;

		dt_expand_rte(rte, item, false, &names, &columns);
		forboth(name, names, column, columns)
			if (dt_shown_is_allowed(level->query, lfirst(column), level->in_view))
				show(row, strVal(lfirst(name)), rte->eref->aliasname, lfirst(column));
	}
}

/* The keys, and what the check reads. */
static void
show_group(Selection *selection, RowExpr *row)
{
	Query *query = selection->level->query;
	List *keys = dt_level_keys(query);
	List *values = list_union(keys, dt_fallible_inputs((Node *) selection->check->operands, keys));

	foreach_ptr(Node, value, values)
	{
		TargetEntry *output = tlist_member((Expr *) value, query->targetList);

		if (dt_shown_is_allowed(query, value, selection->level->in_view))
			show(row,
				 output != NULL && output->resname != NULL ? output->resname :
															 dt_shown_name(query, value),
				 NULL,
				 (Expr *) value);
	}
}

static Expr *
shown_row(Selection *selection)
{
	RowExpr *row = makeNode(RowExpr);

	row->row_typeid = RECORDOID;
	row->location = -1;
	if (selection->check->test->place == DT_IN_HAVING)
		show_group(selection, row);
	else
		show_items(selection, row);
	return dt_expr_builtin(F_TO_JSONB, list_make1(row));
}

/* The queries */

static void
keep_grouping(Selection *selection, Query *query, List *conditions)
{
	Query *original = selection->level->query;

	query->hasAggs = original->hasAggs;
	query->groupClause = original->groupClause;
	query->groupingSets = original->groupingSets;
	query->groupDistinct = original->groupDistinct;
	query->havingQual = (Node *) make_ands_explicit(
		list_concat(conditions_in(selection, DT_IN_HAVING), conditions));
	foreach_node(SortGroupClause, clause, original->groupClause)
	{
		TargetEntry *key = flatCopyTargetEntry(
			get_sortgroupclause_tle(clause, original->targetList));

		key->resno = (AttrNumber) (list_length(query->targetList) + 1);
		key->resjunk = true;
		query->targetList = lappend(query->targetList, key);
	}
}

/* Gives "values" for the rows that reach a check and meet "conditions", and then what is shown. */
static Query *
select_rows(DtGuardedLevel *level, DtCheck *check, List *values, List *conditions)
{
	Selection selection = {level, check};
	bool grouped = check->test->place == DT_IN_HAVING;
	Query *query = dt_level_create();

	query->cteList = level->query->cteList;
	query->hasRecursive = level->query->hasRecursive;
	query->hasSubLinks = level->query->hasSubLinks;
	query->hasRowSecurity = level->query->hasRowSecurity;
	dt_copy_range_table(query, level->query, grouped);
	query->jointree = select_join_tree(&selection);

	if (level->to_show)
		values = lappend(list_copy(values), shown_row(&selection));
	foreach_ptr(Node, value, values)
		dt_level_output(query, (Expr *) dt_level_place(query, value, (Node *) query->jointree));
	if (grouped)
		keep_grouping(&selection, query, conditions);
	else
		query->jointree->quals =
			make_and_qual(query->jointree->quals,
						  combine(&selection, conditions, (Node *) query->jointree));

	/* What is not joined must not make it seem to read an outer level. */
	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		int rtindex = foreach_current_index(rte) + 1;

		if (bms_is_member(rtindex, selection.absent_joins) ||
			(bms_is_member(rtindex, dt_level_items((Node *) level->query->jointree)) &&
			 !bms_is_member(rtindex, selection.items) && rte->rtekind != RTE_RELATION))
			*rte =
				(RangeTblEntry){.type = T_RangeTblEntry, .rtekind = RTE_RESULT, .eref = rte->eref};
	}
	return (Query *) dt_remove_nulling_joins((Node *) copyObject(query), selection.absent_joins);
}

Query *
dt_dropped_by(DtGuardedLevel *level, DtCheck *check)
{
	return select_rows(level, check, list_make1(first_error(check)), list_make1(has_failed(check)));
}

typedef struct Correlation
{
	List *values; /* of the level, that the subquery reads */
	int depth;
} Correlation;

static Node *
read_from_context(Node *node, Correlation *correlation)
{
	Var *var;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
	{
		correlation->depth++;
		node = (Node *) query_tree_mutator((Query *) node, read_from_context, correlation, 0);
		correlation->depth--;
		return node;
	}
	if (dt_expr_levels_up(node) != correlation->depth)
		return expression_tree_mutator(node, read_from_context, correlation);
	node = copyObject(node);
	IncrementVarSublevelsUp(node, -correlation->depth, 1);
	var = dt_expr_var_like(1, dt_expr_intern(&correlation->values, (Expr *) node), (Expr *) node);
	var->varlevelsup = correlation->depth;
	return (Node *) var;
}

Query *
dt_dropped_below(DtGuardedLevel *level, DtCheck *context, Query *dropped)
{
	Query *query = dt_level_create();
	Correlation correlation = {0};
	int rtindex;

	dropped = (Query *) read_from_context((Node *) dropped, &correlation);
	query->cteList = copyObject(level->query->cteList);
	query->hasRecursive = level->query->hasRecursive;
	if (correlation.values != NIL)
	{
		DtCheck reached = *context;
		Query *rows;

		reached.reads = dt_level_reads((Node *) correlation.values);
		rows = select_rows(level, &reached, correlation.values, NIL);
		IncrementVarSublevelsUp((Node *) rows, 1, 1);
		dt_level_join(query, rows, false);
	}
	rtindex = dt_level_join(query, dropped, correlation.values != NIL);
	dt_level_output(query, dt_level_column(query, rtindex, 1));
	if (level->to_show && correlation.values != NIL)
		dt_level_output(query,
						dt_expr_builtin(F_JSONB_CONCAT,
										list_make2(dt_level_column(query,
																   1,
																   list_length(correlation.values) +
																	   1),
												   dt_level_column(query, rtindex, 2))));
	else if (level->to_show)
		dt_level_output(query, dt_level_column(query, rtindex, 2));
	return query;
}
