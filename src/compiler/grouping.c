/*
 * grouping.c
 *		Cut a grouped query into a stage and a SELECT from it, and choose the
 *		rule that maintains each aggregate.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "catalog/access.h"
#include "compiler/passes.h"

typedef struct Grouping
{
	DtTree *tree;
	DtStage *stage;
	DtOp *reader; /* of the stage */
	List *keys;	  /* as the query wrote them */
	bool order_matters;
} Grouping;

static Node *read_stage(Node *node, Grouping *grouping);

/* Has the stage's input compute a value for each row. */
static Var *
add_argument(Grouping *grouping, Expr *value)
{
	DtOp *input = grouping->stage->input;
	ListCell *cell;

	foreach(cell, input->outputs)
		if (equal(lfirst(cell), value))
			return dt_op_column(input, foreach_current_index(cell) + 1);
	input->outputs = lappend(input->outputs, value);
	return dt_op_column(input, list_length(input->outputs));
}

static DtStageColumn *
make_column(DtRule rule, Expr *expr, Var *argument)
{
	DtStageColumn *column = palloc0(sizeof(DtStageColumn));

	column->rule = rule;
	column->expr = expr;
	column->argument = argument != NULL ? argument->varattno : 0;
	return column;
}

/* Has the stage keep a column, unless it has the same already. */
static Expr *
keep_column(Grouping *grouping, DtStageColumn *column)
{
	DtStage *stage = grouping->stage;
	ListCell *cell;

	foreach(cell, stage->columns)
		if (equal(((DtStageColumn *) lfirst(cell))->expr, column->expr))
			return (Expr *) dt_op_column(grouping->reader, foreach_current_index(cell) + 1);
	stage->columns = lappend(stage->columns, column);
	return (Expr *) dt_op_column(grouping->reader, list_length(stage->columns));
}

/* The value, or NULL where the aggregate's FILTER keeps it from being computed. */
static Expr *
filtered(Aggref *aggregate, Expr *value)
{
	CaseExpr *choice;
	CaseWhen *when;

	if (aggregate->aggfilter == NULL)
		return value;

	when = makeNode(CaseWhen);
	when->expr = aggregate->aggfilter;
	when->result = value;
	when->location = -1;

	choice = makeNode(CaseExpr);
	choice->casetype = exprType((Node *) value);
	choice->casecollid = exprCollation((Node *) value);
	choice->args = list_make1(when);
	choice->defresult =
		(Expr *) makeNullConst(choice->casetype, exprTypmod((Node *) value), choice->casecollid);
	choice->location = -1;
	return (Expr *) choice;
}

static Expr *
cast(Expr *value, Oid type)
{
	return (Expr *) coerce_to_target_type(NULL,
										  (Node *) value,
										  exprType((Node *) value),
										  type,
										  -1,
										  COERCION_EXPLICIT,
										  COERCE_IMPLICIT_CAST,
										  -1);
}

static Expr *
count_of(Var *argument)
{
	return dt_expr_aggregate(F_COUNT_ANY, INT8OID, (Expr *) argument);
}

static Expr *
keep_count(Grouping *grouping, Aggref *aggregate, Expr *value)
{
	Var *argument;

	if (value == NULL && aggregate->aggfilter == NULL)
		return keep_column(grouping,
						   make_column(DT_RULE_ROWS,
									   dt_expr_aggregate(F_COUNT_, INT8OID, NULL),
									   NULL));

	if (value == NULL)
		value = (Expr *) makeBoolConst(true, false);
	argument = add_argument(grouping, filtered(aggregate, value));
	return keep_column(grouping, make_column(DT_RULE_COUNT, count_of(argument), argument));
}

/* A sum and an average of the same value share one tally. */
static Expr *
keep_tally(Grouping *grouping, Aggref *aggregate, Expr *value, const char *final_function)
{
	Var *argument = add_argument(grouping, filtered(aggregate, value));
	Expr *tally;

	if (argument->vartype == NUMERICOID)
		tally = dt_expr_aggregate(dt_catalog_function(DT_INTERNAL_SCHEMA, "tally"),
								  BYTEAOID,
								  (Expr *) argument);
	else
	{
		/* Integers have one scale and no NaN, so the faster built-in aggregates will do. */
		Oid type = argument->vartype;
		Expr *sum = dt_expr_aggregate(type == INT8OID ? F_SUM_INT8 :
									  type == INT4OID ? F_SUM_INT4 :
														F_SUM_INT2,
									  type == INT8OID ? NUMERICOID : INT8OID,
									  (Expr *) argument);

		tally = dt_expr_call(DT_INTERNAL_SCHEMA,
							 "tally_of",
							 BYTEAOID,
							 list_make2(count_of(argument), cast(sum, NUMERICOID)));
	}

	tally = keep_column(grouping, make_column(DT_RULE_TALLY, tally, argument));
	return cast(dt_expr_call(DT_INTERNAL_SCHEMA, final_function, NUMERICOID, list_make1(tally)),
				aggregate->aggtype);
}

static Oid
sort_operator(Aggref *aggregate)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate->aggfnoid));
	Oid sortop;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate->aggfnoid);
	sortop = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggsortop;
	ReleaseSysCache(tuple);
	return sortop;
}

/* A direct argument is computed once for each group, from its keys. */
static Node *
read_keys(Node *node, Grouping *grouping)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var) || (!IsA(node, Const) && list_member(grouping->keys, node)))
		return (Node *) add_argument(grouping, (Expr *) node);
	return expression_tree_mutator(node, read_keys, grouping);
}

/* The same aggregate, over columns of the stage's input. */
static Aggref *
over_input(Grouping *grouping, Aggref *original)
{
	Aggref *aggregate = copyObject(original);
	ListCell *cell;

	aggregate->aggdirectargs = (List *) read_keys((Node *) original->aggdirectargs, grouping);
	foreach(cell, aggregate->args)
	{
		TargetEntry *entry = lfirst(cell);

		/* A literal of unknown type cannot be a column. */
		if (exprType((Node *) entry->expr) != UNKNOWNOID)
			entry->expr = (Expr *) add_argument(grouping, filtered(original, entry->expr));
	}
	if (original->aggfilter != NULL)
		aggregate->aggfilter = (Expr *) add_argument(grouping, original->aggfilter);
	return aggregate;
}

static Expr *
keep_other(Grouping *grouping, Aggref *original, Expr *value)
{
	Aggref *aggregate = over_input(grouping, original);
	DtStageColumn *column = make_column(DT_RULE_RESCAN, (Expr *) aggregate, NULL);

	if (value != NULL && exprType((Node *) value) == aggregate->aggtype)
		column->sortop = sort_operator(aggregate);

	if (OidIsValid(column->sortop))
	{
		column->rule = DT_RULE_EXTREME;
		column->argument =
			castNode(Var, linitial_node(TargetEntry, aggregate->args)->expr)->varattno;
		column->collation = aggregate->inputcollid;
	}
	else if (aggregate->aggorder == NIL && aggregate->aggdistinct == NIL)
		grouping->order_matters = true;
	return keep_column(grouping, column);
}

static Expr *
keep_aggregate(Grouping *grouping, Aggref *aggregate)
{
	Expr *value = NULL;

	if (aggregate->aggdistinct != NIL || aggregate->aggorder != NIL ||
		list_length(aggregate->args) > 1)
		return keep_other(grouping, aggregate, NULL);
	if (aggregate->args != NIL)
		value = linitial_node(TargetEntry, aggregate->args)->expr;

	switch (aggregate->aggfnoid)
	{
		case F_COUNT_:
		case F_COUNT_ANY:
			/* Counting a constant counts rows, and it may have no type to be a column with. */
			if (value != NULL && IsA(value, Const))
				value = ((Const *) value)->constisnull ? (Expr *) makeBoolConst(false, true) : NULL;
			return keep_count(grouping, aggregate, value);
		case F_SUM_INT2:
		case F_SUM_INT4:
		case F_SUM_INT8:
		case F_SUM_NUMERIC:
			return keep_tally(grouping, aggregate, value, "tally_sum");
		case F_AVG_INT2:
		case F_AVG_INT4:
		case F_AVG_INT8:
		case F_AVG_NUMERIC:
			return keep_tally(grouping, aggregate, value, "tally_avg");
		default:
			return keep_other(grouping, aggregate, value);
	}
}

/* Rewrites an expression that is computed for each group to read the stage. */
static Node *
read_stage(Node *node, Grouping *grouping)
{
	ListCell *cell;

	if (node == NULL || IsA(node, Const))
		return node;
	foreach(cell, grouping->keys)
		if (equal(node, lfirst(cell)))
			return (Node *) dt_op_column(grouping->reader, foreach_current_index(cell) + 1);

	if (IsA(node, Aggref))
		return (Node *) keep_aggregate(grouping, (Aggref *) node);
	if (IsA(node, Var))
	{
		Var *argument = add_argument(grouping, (Expr *) node);

		return (Node *) keep_column(grouping,
									make_column(DT_RULE_DEPENDENT, (Expr *) argument, argument));
	}
	return expression_tree_mutator(node, read_stage, grouping);
}

static void
add_key(Grouping *grouping, Expr *key, SortGroupClause *clause)
{
	Var *argument = add_argument(grouping, key);
	DtStageColumn *column = make_column(DT_RULE_KEY, (Expr *) argument, argument);

	/* Groups are found by the type's own hash function. */
	if (clause->eqop != lookup_type_cache(argument->vartype, TYPECACHE_EQ_OPR)->eq_opr)
		dt_tree_refuse(grouping->tree, "grouping by an equality other than the type's default");

	column->clause = clause;
	column->collation = argument->varcollid;
	grouping->stage->columns = lappend(grouping->stage->columns, column);
	grouping->stage->nkeys++;
}

DtOp *
dt_grouping(DtTree *tree, DtOp *input, List *keys, List *clauses, List *targets, Node *having)
{
	Grouping grouping = {tree, palloc0(sizeof(DtStage)), dt_op_create(tree, DT_OP_STAGE), keys};
	DtOp *select = dt_op_create(tree, DT_OP_SELECT);
	ListCell *key;
	ListCell *clause;

	tree->stages = lappend(tree->stages, grouping.stage);
	grouping.stage->number = list_length(tree->stages);
	grouping.stage->input = input;
	grouping.reader->stage = grouping.stage;
	forboth(key, keys, clause, clauses)
		add_key(&grouping, lfirst(key), lfirst(clause));

	select->inputs = list_make1(grouping.reader);
	select->outputs = (List *) read_stage((Node *) targets, &grouping);
	select->quals = make_ands_implicit((Expr *) read_stage(having, &grouping));

	dt_flatten(input);
	if (input->ordered && grouping.order_matters)
		dt_tree_refuse(tree, "an aggregate that may depend on the ORDER BY of a subquery");
	return select;
}
