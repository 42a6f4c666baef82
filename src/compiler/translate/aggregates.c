/*
 * aggregates.c
 *		Choose the columns and the rules by which a stage keeps an aggregate.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/catalog.h"
#include "compat.h"
#include "compiler/stages/kinds.h"
#include "compiler/translate/aggregates.h"
#include "compiler/tree/copy.h"
#include "compiler/tree/expr.h"

/* What a built-in aggregate over an exact type computes from counts and sums. */
typedef enum Derivation
{
	DERIVE_NONE,
	DERIVE_COUNT,
	DERIVE_SUM,
	DERIVE_AVG,
	DERIVE_VAR_POP,
	DERIVE_VAR_SAMP,
	DERIVE_STDDEV_POP,
	DERIVE_STDDEV_SAMP
} Derivation;

/* One aggregate's argument, from which the values to count and to sum are derived. */
typedef struct Argument
{
	DtGrouping *grouping;
	Expr *value;
	SortGroupClause *distinct; /* NULL to take every row */
} Argument;

typedef struct Derived
{
	Var *arrival; /* the column of the input that holds it */
	Expr *expr;	  /* computes it from the distinct value */
} Derived;

/* The distinct values of one column of the input, and what is derived from them. */
typedef struct DistinctValues
{
	Var *column;
	SortGroupClause *clause;
	List *derived;
} DistinctValues;

#define EXACT_NUMBERS(name)                                                                        \
	case F_##name##_INT2:                                                                          \
	case F_##name##_INT4:                                                                          \
	case F_##name##_INT8:                                                                          \
	case F_##name##_NUMERIC

static Derivation
derivation_of(Oid function)
{
	/* clang-format off */
	switch (function)
	{
		case F_COUNT_: case F_COUNT_ANY:
			return DERIVE_COUNT;
		EXACT_NUMBERS(SUM): case F_SUM_MONEY: case F_SUM_INTERVAL:
			return DERIVE_SUM;
		EXACT_NUMBERS(AVG): case F_AVG_INTERVAL:
			return DERIVE_AVG;
		EXACT_NUMBERS(VAR_POP):
			return DERIVE_VAR_POP;
		EXACT_NUMBERS(VAR_SAMP): EXACT_NUMBERS(VARIANCE):
			return DERIVE_VAR_SAMP;
		EXACT_NUMBERS(STDDEV_POP):
			return DERIVE_STDDEV_POP;
		EXACT_NUMBERS(STDDEV_SAMP): EXACT_NUMBERS(STDDEV):
			return DERIVE_STDDEV_SAMP;
		default:
			return DERIVE_NONE;
	}
	/* clang-format on */
}

static Expr *
read_column(DtGrouping *grouping, DtStageColumn *column)
{
	return (Expr *) dt_op_column(grouping->reader, column->number);
}

/* The value, or NULL where the aggregate's FILTER keeps it from being computed. */
static Expr *
filtered(Aggref *aggregate, Expr *value)
{
	return aggregate->aggfilter != NULL ? dt_expr_when(aggregate->aggfilter, value, NULL) : value;
}

static DistinctValues *
find_distinct(Argument *argument)
{
	DtGrouping *grouping = argument->grouping;
	DistinctValues *values;

	foreach_ptr(DistinctValues, distinct, grouping->distincts)
		if (equal(distinct->column, argument->value))
			return distinct;
	values = palloc0(sizeof(DistinctValues));
	values->column = castNode(Var, argument->value);
	values->clause = argument->distinct;
	grouping->distincts = lappend(grouping->distincts, values);
	return values;
}

/* A column of the input that holds "expr", which is derived from the argument's value. */
static Var *
derive(Argument *argument, Expr *expr)
{
	DtStage *stage = argument->grouping->stage;
	DistinctValues *values;
	Derived *derived;
	ListCell *cell;

	if (argument->distinct == NULL)
		return dt_stage_argument(stage, expr, false);

	/* The column is NULL in the input's own rows, and filled in rows that are added. */
	values = find_distinct(argument);
	foreach(cell, values->derived)
		if (equal(((Derived *) lfirst(cell))->expr, expr))
			return ((Derived *) lfirst(cell))->arrival;
	derived = palloc(sizeof(Derived));
	*derived = (Derived){dt_stage_argument(stage, dt_expr_null_like(expr), false), expr};
	values->derived = lappend(values->derived, derived);
	return derived->arrival;
}

static Expr *
keep_count(Argument *argument)
{
	DtStage *stage = argument->grouping->stage;
	Var *column = argument->value != NULL ? derive(argument, argument->value) : NULL;

	return read_column(argument->grouping,
					   dt_stage_add(stage,
									column != NULL ? DT_RULE_COUNT : DT_RULE_ROWS,
									dt_expr_count((Expr *) column),
									column));
}

/* Aggregates of the same value share one exact sum. */
static Expr *
keep_exact_sum(Argument *argument, Expr *expr)
{
	Var *column = derive(argument, expr);
	Oid type = column->vartype;
	Expr *state;

	if (type == NUMERICOID)
		state = dt_expr_aggregate(dt_catalog_function(DT_INTERNAL_SCHEMA, "tally"),
								  BYTEAOID,
								  (Expr *) column);
	else
	{
		/* Integers have one scale and no NaN, so the faster built-in aggregates will do. */
		Oid function = type == INT8OID ? F_SUM_INT8 : type == INT4OID ? F_SUM_INT4 : F_SUM_INT2;
		Expr *sum = dt_expr_aggregate(function, get_func_rettype(function), (Expr *) column);

		state = dt_expr_call("tally_of",
							 BYTEAOID,
							 list_make2(dt_expr_count((Expr *) column),
										dt_expr_cast(sum, NUMERICOID)));
	}
	return read_column(argument->grouping,
					   dt_stage_add(argument->grouping->stage, DT_RULE_SUM, state, column));
}

static Expr *
keep_sum(Argument *argument, Expr *expr)
{
	return dt_expr_call("tally_sum", NUMERICOID, list_make1(keep_exact_sum(argument, expr)));
}

/* Months, days and microseconds add up separately. */
static Expr *
keep_interval(Argument *argument, Derivation derivation)
{
	List *sums = NIL;
	Expr *sum;

	for (int part = 0; part < 3; part++)
		sums = lappend(sums,
					   keep_sum(argument,
								dt_expr_call("interval_part",
											 NUMERICOID,
											 list_make2(argument->value, dt_expr_bigint(part)))));
	sum = dt_expr_call("interval_of", INTERVALOID, sums);
	if (derivation == DERIVE_SUM)
		return sum;
	return dt_expr_builtin(F_INTERVAL_DIV,
						   list_make2(sum, dt_expr_cast(keep_count(argument), FLOAT8OID)));
}

static Expr *
keep_variance(Argument *argument, Derivation derivation)
{
	Expr *number = dt_expr_cast(argument->value, NUMERICOID);
	bool sample = derivation == DERIVE_VAR_SAMP || derivation == DERIVE_STDDEV_SAMP;
	bool root = derivation == DERIVE_STDDEV_POP || derivation == DERIVE_STDDEV_SAMP;
	Expr *values = keep_exact_sum(argument, argument->value);
	Expr *squares = keep_exact_sum(argument,
								   dt_expr_builtin(F_NUMERIC_MUL, list_make2(number, number)));

	return dt_expr_call("tally_variance",
						NUMERICOID,
						list_make4(values,
								   squares,
								   makeBoolConst(sample, false),
								   makeBoolConst(root, false)));
}

static Expr *
keep_derived(Argument *argument, Derivation derivation, Oid type)
{
	Expr *value = argument->value;

	if (derivation == DERIVE_COUNT)
		return keep_count(argument);
	if (type == INTERVALOID)
		return keep_interval(argument, derivation);
	if (derivation == DERIVE_SUM)
		return dt_expr_cast(keep_sum(argument,
									 type == MONEYOID ? dt_expr_cast(value, NUMERICOID) : value),
							type);
	if (derivation == DERIVE_AVG)
		return dt_expr_call("tally_avg", NUMERICOID, list_make1(keep_exact_sum(argument, value)));
	return keep_variance(argument, derivation);
}

static Argument
argument_of(DtGrouping *grouping, Aggref *aggregate, Derivation derivation)
{
	Expr *value = aggregate->args != NIL ? linitial_node(TargetEntry, aggregate->args)->expr : NULL;

	if (aggregate->aggdistinct != NIL)
		return (Argument){grouping,
						  (Expr *) dt_stage_argument(grouping->stage,
													 filtered(aggregate, value),
													 false),
						  linitial(aggregate->aggdistinct)};

	/* Counting a constant counts rows, and it may have no type to be a column with. */
	if (derivation == DERIVE_COUNT && value != NULL && IsA(value, Const))
		value = ((Const *) value)->constisnull ? (Expr *) makeBoolConst(false, true) : NULL;
	if (value == NULL && aggregate->aggfilter != NULL)
		value = (Expr *) makeBoolConst(true, false);
	return (Argument){grouping, value != NULL ? filtered(aggregate, value) : NULL};
}

/* A direct argument is computed once for each group, from its keys. */
static Node *
read_keys(Node *node, DtGrouping *grouping)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var) || IsA(node, SubPlan) ||
		(!IsA(node, Const) && list_member(grouping->keys, node)))
		return (Node *) dt_stage_argument(grouping->stage, (Expr *) node, true);
	return expression_tree_mutator(node, read_keys, grouping);
}

/* The same aggregate, over columns of the stage's input. */
static Aggref *
over_input(DtGrouping *grouping, Aggref *original)
{
	Aggref *aggregate = copyObject(original);

	aggregate->aggdirectargs = (List *) read_keys((Node *) original->aggdirectargs, grouping);
	foreach_ptr(TargetEntry, entry, aggregate->args)
	{
		/* A literal of unknown type cannot be a column. */
		if (exprType((Node *) entry->expr) != UNKNOWNOID)
			entry->expr =
				(Expr *) dt_stage_argument(grouping->stage, filtered(original, entry->expr), false);
	}
	if (original->aggfilter != NULL)
		aggregate->aggfilter =
			(Expr *) dt_stage_argument(grouping->stage, original->aggfilter, false);
	return aggregate;
}

Oid
dt_aggregates_sort_operator(Oid aggregate)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate));
	Oid sortop;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate);
	sortop = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggsortop;
	ReleaseSysCache(tuple);
	return sortop;
}

static bool
may_depend_on_order(Aggref *aggregate)
{
	TYPCATEGORY category = TypeCategory(aggregate->aggtype);

	if (aggregate->aggorder != NIL || aggregate->aggdistinct != NIL ||
		aggregate->aggfnoid == dt_catalog_function(DT_INTERNAL_SCHEMA, "any_value"))
		return false;
	return aggregate->aggfnoid >= FirstNormalObjectId ||
		   !(category == TYPCATEGORY_NUMERIC || category == TYPCATEGORY_BITSTRING);
}

/* Gives an aggregate the ORDER BY of the subquery that it reads. */
static void
adopt_order(DtGrouping *grouping, Aggref *aggregate)
{
	DtOp *input = grouping->stage->input;
	ListCell *cell;

	if (input->ordered && (input->order == NIL || aggregate->args == NIL))
		dt_tree_refuse(grouping->tree,
					   "an aggregate that may depend on the ORDER BY of a subquery",
					   "Give the aggregate its own ORDER BY.");
	foreach(cell, input->order)
	{
		SortGroupClause *clause = copyObject(lfirst(cell));
		TargetEntry *entry = makeTargetEntry((Expr *) dt_op_column(input, clause->tleSortGroupRef),
											 list_length(aggregate->args) + 1,
											 NULL,
											 true);

		clause->tleSortGroupRef = entry->ressortgroupref = entry->resno;
		aggregate->args = lappend(aggregate->args, entry);
		aggregate->aggorder = lappend(aggregate->aggorder, clause);
	}
}

static Node *
read_input(Node *node, DtGrouping *grouping)
{
	Aggref *aggregate;

	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_mutator(node, read_input, grouping);
	aggregate = over_input(grouping, (Aggref *) node);
	if (may_depend_on_order(aggregate))
		adopt_order(grouping, aggregate);
	return (Node *) aggregate;
}

Expr *
dt_aggregates_keep_whole(DtGrouping *grouping, Expr *expr)
{
	expr = (Expr *) read_input((Node *) expr, grouping);
	return read_column(grouping, dt_stage_add(grouping->stage, DT_RULE_RESCAN, expr, NULL));
}

static Expr *
keep_other(DtGrouping *grouping, Aggref *aggregate)
{
	Oid sortop = dt_aggregates_sort_operator(aggregate->aggfnoid);
	DtStageColumn *column;

	if (!OidIsValid(sortop) || linitial_oid(aggregate->aggargtypes) != aggregate->aggtype)
		return dt_aggregates_keep_whole(grouping, (Expr *) aggregate);

	aggregate = over_input(grouping, aggregate);
	column = dt_stage_add(grouping->stage,
						  DT_RULE_EXTREME,
						  (Expr *) aggregate,
						  castNode(Var, linitial_node(TargetEntry, aggregate->args)->expr));
	column->sortop = sortop;
	column->collation = aggregate->inputcollid;
	return read_column(grouping, column);
}

Expr *
dt_aggregates_keep(DtGrouping *grouping, Aggref *aggregate)
{
	Derivation derivation = derivation_of(aggregate->aggfnoid);
	Argument argument;

	/* Distinct values are stored, which those of a pseudo-type cannot be. */
	if (derivation == DERIVE_NONE ||
		(aggregate->aggdistinct != NIL &&
		 get_typtype(exprType((Node *) linitial_node(TargetEntry, aggregate->args)->expr)) ==
			 TYPTYPE_PSEUDO))
		return keep_other(grouping, aggregate);

	argument = argument_of(grouping, aggregate, derivation);
	return keep_derived(&argument, derivation, aggregate->aggtype);
}

static Node *
substitute_value(Var *var, void *value)
{
	return copyObject(value);
}

/* One row for each distinct value of each group, shaped like the stage's input. */
static DtOp *
distinct_rows(DtGrouping *grouping, DistinctValues *values)
{
	DtStage *outer = grouping->stage;
	DtStage *stage = dt_stage_create(&dt_group_stage, dt_copy(grouping->tree, outer->input));
	DtOp *reader = dt_stage_read(grouping->tree, stage);
	List *row = dt_group_blank_row(outer);
	DtStageColumn *column;
	ListCell *cell;

	foreach_ptr(DtStageColumn, key, outer->keys)
		dt_stage_add_key(grouping->tree,
						 stage,
						 dt_op_column(stage->input, key->argument),
						 key->clause);
	for (int i = -1; (i = bms_next_member(outer->per_key, i)) >= 0;)
		lfirst(list_nth_cell(row, i - 1)) =
			dt_op_column(reader, dt_stage_add_value(stage, dt_op_column(stage->input, i))->number);

	column = dt_stage_add_key(grouping->tree,
							  stage,
							  dt_op_column(stage->input, values->column->varattno),
							  values->clause);
	foreach(cell, values->derived)
	{
		Derived *derived = lfirst(cell);

		lfirst(list_nth_cell(row, derived->arrival->varattno - 1)) =
			dt_expr_replace((Node *) derived->expr,
							substitute_value,
							dt_op_column(reader, column->number));
	}
	return dt_op_project(grouping->tree, reader, row);
}

void
dt_aggregates_finish(DtGrouping *grouping)
{
	List *selects = NIL;
	ListCell *cell;

	foreach(cell, grouping->distincts)
		selects = lappend(selects, distinct_rows(grouping, lfirst(cell)));
	if (selects != NIL)
		dt_group_add_rows(grouping->tree, grouping->stage, selects);
}
