/*
 * value_stages.c
 *		Feed a group's aggregates from stages of their distinct or first values, not from its rows.
 *
 * Such a stage has the group's keys and a copy of its input.  Its rows are added to that
 * input, with values in new columns that are NULL in all other rows.  So each aggregate sees
 * only the rows that are meant for it, and the group needs no join to put them together.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/typcache.h"

#include "base/catalog.h"
#include "compat.h"
#include "compiler/queries/buckets.h"
#include "compiler/stages/counts.h"
#include "compiler/stages/kinds.h"
#include "compiler/translate/translator.h"
#include "compiler/translate/value_stages.h"
#include "compiler/tree/copy.h"
#include "compiler/tree/expr.h"

/* Rows that are shaped like the group's input, with NULL in all but some columns. */
typedef struct Branch
{
	DtOp *rows;
	List *columns; /* integers */
	List *values;  /* for each of those, an expression over the rows */
} Branch;

/* The distinct values of some columns of the input, and what is computed from them. */
typedef struct DistinctValues
{
	List *columns;	  /* Vars */
	List *clauses;	  /* for each, or NULL for the default */
	Branch derived;	  /* its values are yet to read the stage instead of those columns */
	List *aggregates; /* DtStageColumns that read all of a group's values again */
} DistinctValues;

typedef struct Feeding
{
	DtGrouping *grouping;
	List *branches;
} Feeding;

static void
set_column(Branch *branch, int column, void *value)
{
	branch->columns = lappend_int(branch->columns, column);
	branch->values = lappend(branch->values, value);
}

/* Adds a column to the group's input, which only this branch fills. */
static Var *
add_column(DtGrouping *grouping, Branch *branch, Expr *value)
{
	Var *column = dt_stage_argument(grouping->stage, dt_expr_null_like(value), false);

	set_column(branch, column->varattno, value);
	return column;
}

static Branch *
copy_branch(const Branch *branch)
{
	Branch *copy = palloc(sizeof(Branch));

	*copy = (Branch){branch->rows, list_copy(branch->columns), list_copy(branch->values)};
	return copy;
}

static DtOp *
select_from(DtGrouping *grouping, const Branch *branch)
{
	List *row = dt_group_blank_row(grouping->stage);
	DtOp *select = dt_op_project(grouping->tree, branch->rows, row);
	ListCell *column;
	ListCell *value;

	forboth(column, branch->columns, value, branch->values)
		lfirst(list_nth_cell(row, lfirst_int(column) - 1)) = lfirst(value);

	/* Several branches can have the same rows, and each needs an operator of its own. */
	return dt_copy(grouping->tree, select);
}

static Expr *
read_column(Branch *branch, DtStageColumn *column)
{
	return (Expr *) dt_op_column(branch->rows, column->number);
}

/* The rows of a new group stage with the group's keys.  "input" is shaped like the group's. */
static Branch *
add_stage(DtGrouping *grouping, DtOp *input)
{
	DtStage *group = grouping->stage;
	DtStage *stage = dt_stage_create(&dt_group_stage, input);
	Branch *branch = palloc0(sizeof(Branch));

	branch->rows = dt_stage_read(grouping->tree, stage);
	stage->per_key = bms_copy(group->per_key);
	foreach_ptr(DtStageColumn, key, group->keys)
		dt_stage_add_key(grouping->tree, stage, dt_op_column(input, key->argument), key->clause);
	for (int i = -1; (i = bms_next_member(group->per_key, i)) >= 0;)
		set_column(branch,
				   i,
				   read_column(branch, dt_stage_add_value(stage, dt_op_column(input, i))));
	return branch;
}

/* The column's value is that of the branch, which has one row for each group. */
static void
supply(Feeding *feeding, DtStageColumn *column, Branch *branch, Expr *value)
{
	Var *argument = add_column(feeding->grouping, branch, value);

	column->rule = DT_RULE_SUPPLIED;
	column->expr = dt_expr_aggregate(dt_catalog_function(DT_INTERNAL_SCHEMA, "any_value"),
									 argument->vartype,
									 (Expr *) argument);
	column->argument = argument->varattno;
}

static DistinctValues *
find_distinct(DtGrouping *grouping, List *columns)
{
	DistinctValues *values;

	foreach_ptr(DistinctValues, distinct, grouping->distincts)
		if (equal(distinct->columns, columns))
			return distinct;
	values = palloc0(sizeof(DistinctValues));
	values->columns = columns;
	while (list_length(values->clauses) < list_length(columns))
		values->clauses = lappend(values->clauses, NULL);
	grouping->distincts = lappend(grouping->distincts, values);
	return values;
}

Var *
dt_value_stages_derive(DtGrouping *grouping, Var *column, SortGroupClause *clause, Expr *expr)
{
	DistinctValues *values = find_distinct(grouping, list_make1(column));
	ListCell *arrival;
	ListCell *value;

	linitial(values->clauses) = clause;
	forboth(arrival, values->derived.columns, value, values->derived.values)
		if (equal(lfirst(value), expr))
			return dt_op_column(grouping->stage->input, lfirst_int(arrival));
	return add_column(grouping, &values->derived, expr);
}

static bool
ignores_repeats(Aggref *aggregate)
{
	/* clang-format off */
	switch (aggregate->aggfnoid)
	{
		case F_BIT_AND_INT2: case F_BIT_AND_INT4: case F_BIT_AND_INT8: case F_BIT_AND_BIT:
		case F_BIT_OR_INT2: case F_BIT_OR_INT4: case F_BIT_OR_INT8: case F_BIT_OR_BIT:
			return aggregate->aggorder == NIL;
		default:
			return aggregate->aggdistinct != NIL;
	}
	/* clang-format on */
}

/* Can a stage find a value by its hash, and would it tell apart what the clause does? */
static bool
can_be_key(Var *value, SortGroupClause *clause)
{
	TypeCacheEntry *entry = lookup_type_cache(value->vartype,
											  TYPECACHE_EQ_OPR | TYPECACHE_HASH_EXTENDED_PROC);

	return dt_counts_can_store(value) && (clause == NULL || clause->eqop == entry->eq_opr) &&
		   (OidIsValid(entry->hash_extended_proc) ||
			dt_type_has_one_spelling(value->vartype, -1, value->varcollid));
}

/* The columns whose distinct values decide an aggregate; NIL if it needs the rows. */
static List *
distinct_columns(DtStage *stage, Aggref *aggregate)
{
	List *clauses = aggregate->aggfnoid == F_MODE ? aggregate->aggorder : aggregate->aggdistinct;
	List *columns = NIL;

	if (aggregate->aggfnoid != F_MODE && !ignores_repeats(aggregate))
		return NIL;
	foreach_node(TargetEntry, entry, aggregate->args)
	{
		Var *value = (Var *) entry->expr;

		if (!IsA(value, Var) || IsA(list_nth(stage->input->outputs, value->varattno - 1), Const))
			continue;
		if (!can_be_key(value, get_sortgroupref_clause_noerr(entry->ressortgroupref, clauses)))
			return NIL;
		columns = list_append_unique(columns, value);
	}
	if (columns != NIL && aggregate->aggfilter != NULL && aggregate->aggfnoid != F_MODE)
		columns = list_append_unique(columns, aggregate->aggfilter);
	return columns;
}

/* The first of each group's "rows", which are shaped like the group's input. */
static Branch *
add_limit(Feeding *feeding, DtOp *rows, List *order)
{
	DtGrouping *grouping = feeding->grouping;
	Branch *first = palloc0(sizeof(Branch));
	DtLimit limit = {.count = 1};

	rows->ordered = true;
	rows->order = order;
	foreach_ptr(DtStageColumn, key, grouping->stage->keys)
	{
		limit.keys = lappend(limit.keys, copyObject(key->clause));
		llast_node(SortGroupClause, limit.keys)->tleSortGroupRef = key->argument;
	}

	first->rows = dt_partition_limit(grouping->tree, rows, limit);
	first->rows->ordered = false;
	first->rows->order = NIL;
	for (int i = -1; (i = bms_next_member(grouping->stage->per_key, i)) >= 0;)
		set_column(first, i, dt_op_column(first->rows, i));
	feeding->branches = lappend(feeding->branches, first);
	return first;
}

/* The most frequent value is the first in an order of the values and their counts. */
static void
supply_mode(Feeding *feeding, DtStageColumn *column, Branch *distinct)
{
	DtGrouping *grouping = feeding->grouping;
	DtStage *values = distinct->rows->stage;
	Aggref *aggregate = castNode(Aggref, column->expr);
	Var *argument = castNode(Var, linitial_node(TargetEntry, aggregate->args)->expr);
	Var *value = dt_op_column(values->input, argument->varattno);
	DtStageColumn *count =
		dt_stage_add(values, DT_RULE_COUNT, dt_expr_count((Expr *) value), value);
	Branch *counted = copy_branch(distinct);
	SortGroupClause *by_count = dt_expr_reverse_clause(dt_expr_default_clause(INT8OID));
	SortGroupClause *by_value = copyObject(linitial(aggregate->aggorder));
	Branch *first;

	by_count->tleSortGroupRef =
		add_column(grouping, counted, read_column(counted, count))->varattno;
	by_value->tleSortGroupRef = value->varattno;
	first = add_limit(feeding, select_from(grouping, counted), list_make2(by_count, by_value));
	supply(feeding, column, first, (Expr *) dt_op_column(first->rows, value->varattno));
}

bool
dt_value_stages_is_first(Node *expr)
{
	SubscriptingRef *element = (SubscriptingRef *) expr;
	Aggref *array;
	Const *subscript;

	if (!IsA(expr, SubscriptingRef) || !IsA(element->refexpr, Aggref) ||
		element->reflowerindexpr != NIL || list_length(element->refupperindexpr) != 1)
		return false;
	array = (Aggref *) element->refexpr;
	subscript = linitial(element->refupperindexpr);
	return array->aggfnoid == F_ARRAY_AGG_ANYNONARRAY && array->aggorder != NIL &&
		   array->aggdistinct == NIL && IsA(subscript, Const) && !subscript->constisnull &&
		   DatumGetInt32(subscript->constvalue) == 1;
}

static Aggref *
array_of(DtStageColumn *first)
{
	return castNode(Aggref, castNode(SubscriptingRef, first->expr)->refexpr);
}

static int
column_of(TargetEntry *argument)
{
	return castNode(Var, argument->expr)->varattno;
}

/* The aggregate's ORDER BY, with clauses that refer to columns of the input. */
static List *
order_of(Aggref *array)
{
	List *order = copyObject(array->aggorder);

	foreach_node(SortGroupClause, clause, order)
		clause->tleSortGroupRef = column_of(get_sortgroupclause_tle(clause, array->args));
	return order;
}

/* An hour's rows are few enough to be read again. */
static bool
calls_for_limit(DtStage *stage, DtStageColumn *column)
{
	if (!dt_value_stages_is_first((Node *) column->expr))
		return false;
	foreach_node(TargetEntry, argument, array_of(column)->args)
		if (!IsA(argument->expr, Var) || !dt_counts_can_store((Var *) argument->expr))
			return false;
	foreach_ptr(DtStageColumn, key, stage->keys)
		if (dt_bucket_is_short(list_nth(stage->input->outputs, key->argument - 1)))
			return false;
	return true;
}

/* A copy of the group's input, with the rows that pass the aggregate's FILTER. */
static DtOp *
filtered_rows(DtGrouping *grouping, Aggref *array)
{
	DtOp *input = dt_copy(grouping->tree, grouping->stage->input);
	DtOp *rows = dt_op_project(grouping->tree, input, dt_op_columns(input, dt_op_width(input)));

	if (array->aggfilter == NULL)
		return rows;
	rows->quals = list_make1(dt_op_column(input, castNode(Var, array->aggfilter)->varattno));

	/* A column needs no guard, and without one an index can have it in order. */
	foreach_node(TargetEntry, argument, array->args)
	{
		ListCell *output = list_nth_cell(input->outputs, column_of(argument) - 1);
		CaseExpr *guard = lfirst(output);

		if (IsA(guard, CaseExpr) && IsA(linitial_node(CaseWhen, guard->args)->result, Var))
			lfirst(output) = linitial_node(CaseWhen, guard->args)->result;
	}
	return rows;
}

/* Those with one order and one FILTER share a limit, and so come from the same row. */
static void
supply_firsts(Feeding *feeding, List *columns)
{
	while (columns != NIL)
	{
		Aggref *leading = array_of(linitial(columns));
		Branch *first =
			add_limit(feeding, filtered_rows(feeding->grouping, leading), order_of(leading));
		List *others = NIL;

		foreach_ptr(DtStageColumn, column, columns)
		{
			Aggref *array = array_of(column);
			Var *value = dt_op_column(first->rows, column_of(linitial(array->args)));

			if (equal(order_of(array), order_of(leading)) &&
				equal(array->aggfilter, leading->aggfilter))
				supply(feeding, column, first, (Expr *) value);
			else
				others = lappend(others, column);
		}
		columns = others;
	}
}

/* A group of their own reads the distinct values again, so that the others need read nothing. */
static void
supply_aggregates(Feeding *feeding, List *columns, Branch *distinct)
{
	DtGrouping *grouping = feeding->grouping;
	DtOp *input = select_from(grouping, distinct);
	Branch *results = add_stage(grouping, input);

	foreach_ptr(DtStageColumn, column, columns)
	{
		Expr *expr = copyObject(column->expr);

		ChangeVarNodes((Node *) expr, grouping->stage->input->id, input->id, 0);
		supply(feeding,
			   column,
			   results,
			   read_column(results,
						   dt_stage_add(results->rows->stage, DT_RULE_RESCAN, expr, NULL)));
	}
	feeding->branches = lappend(feeding->branches, results);
}

static Node *
substitute_value(Var *var, void *value)
{
	return copyObject(value);
}

/* With "is_alone", the group reads nothing else, so its input can become these values. */
static void
feed_distinct(Feeding *feeding, DistinctValues *values, bool is_alone)
{
	DtGrouping *grouping = feeding->grouping;
	DtOp *input = dt_copy(grouping->tree, grouping->stage->input);
	Branch *derived = add_stage(grouping, input);
	Branch *distinct = is_alone ? derived : copy_branch(derived);
	List *aggregates = NIL;
	Expr *value = NULL;
	ListCell *cell;
	ListCell *other;

	foreach(cell, input->outputs)
		if (IsA(lfirst(cell), Const) && !((Const *) lfirst(cell))->constisnull)
			set_column(distinct, foreach_current_index(cell) + 1, lfirst(cell));
	forboth(cell, values->columns, other, values->clauses)
	{
		Var *column = dt_op_column(input, lfirst_node(Var, cell)->varattno);

		value = read_column(distinct,
							dt_stage_add_key(grouping->tree,
											 distinct->rows->stage,
											 column,
											 lfirst(other)));
		set_column(distinct, column->varattno, value);
	}
	forboth(cell, values->derived.columns, other, values->derived.values)
		set_column(derived,
				   lfirst_int(cell),
				   dt_expr_replace(lfirst(other), substitute_value, value));
	if (is_alone || values->derived.columns != NIL)
		feeding->branches = lappend(feeding->branches, derived);

	foreach_ptr(DtStageColumn, column, is_alone ? NIL : values->aggregates)
	{
		if (castNode(Aggref, column->expr)->aggfnoid == F_MODE)
			supply_mode(feeding, column, distinct);
		else
			aggregates = lappend(aggregates, column);
	}
	if (aggregates != NIL)
		supply_aggregates(feeding, aggregates, distinct);
}

/*
 * Notes the aggregates that distinct values decide, and returns the columns that a
 * first row does; unless another reads the group's rows anyway.
 */
static List *
choose_aggregates(DtGrouping *grouping)
{
	DtStage *stage = grouping->stage;
	List *chosen = NIL;
	List *firsts = NIL;

	foreach_ptr(DtStageColumn, column, stage->columns)
	{
		if (column->rule != DT_RULE_RESCAN || dt_counts_is_percentile(column))
			continue;
		if (calls_for_limit(stage, column))
			firsts = lappend(firsts, column);
		else if (IsA(column->expr, Aggref) &&
				 distinct_columns(stage, (Aggref *) column->expr) != NIL)
			chosen = lappend(chosen, column);
		else
			return NIL;
	}
	foreach_ptr(DtStageColumn, aggregate, chosen)
	{
		DistinctValues *values = find_distinct(grouping,
											   distinct_columns(stage, (Aggref *) aggregate->expr));

		values->aggregates = lappend(values->aggregates, aggregate);
	}
	return firsts;
}

static bool
reads_own_rows(Feeding *feeding)
{
	foreach_ptr(DtStageColumn, column, feeding->grouping->stage->columns)
	{
		bool is_fed = column->rule == DT_RULE_KEY || column->rule == DT_RULE_DEPENDENT;

		foreach_ptr(DistinctValues, values, feeding->grouping->distincts)
			is_fed |= list_member_ptr(values->aggregates, column) ||
					  list_member_int(values->derived.columns, column->argument);
		if (!is_fed)
			return true;
	}
	return false;
}

static bool
has_mode(DistinctValues *values)
{
	foreach_ptr(DtStageColumn, column, values->aggregates)
		if (castNode(Aggref, column->expr)->aggfnoid == F_MODE)
			return true;
	return false;
}

void
dt_value_stages_add(DtGrouping *grouping)
{
	DtStage *stage = grouping->stage;
	Feeding feeding = {grouping};
	List *selects = NIL;
	List *firsts = choose_aggregates(grouping);
	bool needs_rows = reads_own_rows(&feeding);
	bool has_one_input = !needs_rows && list_length(grouping->distincts) == 1;

	supply_firsts(&feeding, firsts);
	foreach_ptr(DistinctValues, values, grouping->distincts)
		feed_distinct(&feeding, values, has_one_input && !has_mode(values));
	foreach_ptr(Branch, branch, feeding.branches)
		selects = lappend(selects, select_from(grouping, branch));

	/*
	 * Any branch of distinct values has all the groups.  The columns refer to the input by
	 * its id.
	 */
	if (selects != NIL && !needs_rows)
	{
		((DtOp *) linitial(selects))->id = stage->input->id;
		stage->input = linitial(selects);
		selects = list_delete_first(selects);
	}
	if (selects != NIL)
		dt_group_add_rows(grouping->tree, stage, selects);
}
