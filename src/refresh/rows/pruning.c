/*
 * pruning.c
 *		Let the planner leave out the partitions that a join of changes cannot reach.
 *
 * The planner locks, opens and plans each partition that constants do not rule out, even if the
 * executor would then probe only one.  But the changes are known by now.  So beside a condition
 * that compares a partition key with their values, we put one that compares it with constants.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/nbtree.h"
#include "catalog/pg_partitioned_table.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "base/attempt.h"
#include "capture/members.h"
#include "compat.h"
#include "compiler/tree/expr.h"
#include "refresh/rows/pruning.h"
#include "refresh/rows/row_expr.h"

/* More are given as a range, since each probe of an index would go through the list. */
#define MAX_LISTED_VALUES 128

typedef struct Walk
{
	QueryEnvironment *env;
	List *queries; /* the innermost first */
} Walk;

/* An expression that is being made to read the columns of some changes. */
typedef struct Tracing
{
	List *queries;
	RangeTblEntry *rte;
	bool has_failed;
} Tracing;

/* The values that such an expression takes. */
typedef struct Values
{
	DtRows *rows;
	Expr *expr;
	DtRowExpr *prepared;
	Oid collation;
	FmgrInfo compare;
	int16 length;
	bool by_value;
	MemoryContext context;
	MemoryContext row_context;

	/* In order.  Once there are too many, only the first and the last are kept up. */
	Datum sorted[MAX_LISTED_VALUES];
	int count;
	bool are_too_many;
} Values;

static RangeTblEntry *
entry_of(List *queries, const Var *var)
{
	return rt_fetch(var->varno, list_nth_node(Query, queries, (int) var->varlevelsup)->rtable);
}

/* Follows a column into the subqueries that give it.  Where it is not NULL, it has that value. */
static Node *
definition_of(List **queries, Node *expr)
{
	while (IsA(expr, Var) && ((Var *) expr)->varattno > 0)
	{
		Var *var = (Var *) expr;
		RangeTblEntry *rte = entry_of(*queries, var);

		if (rte->rtekind != RTE_SUBQUERY || rte->subquery->setOperations != NULL ||
			rte->subquery->groupingSets != NIL)
			break;
		*queries = lcons(rte->subquery, list_copy_tail(*queries, (int) var->varlevelsup));
		expr = (Node *) get_tle_by_resno(rte->subquery->targetList, var->varattno)->expr;
	}
	return expr;
}

/* NULL if a subquery computes the column. */
static RangeTblEntry *
find_origin(List *queries, Var *var, AttrNumber *attnum)
{
	var = (Var *) definition_of(&queries, (Node *) var);
	if (!IsA(var, Var) || var->varattno <= 0)
		return NULL;
	*attnum = var->varattno;
	return entry_of(queries, var);
}

static bool
is_partitioned_by(Oid relid, const char *column)
{
	HeapTuple tuple = SearchSysCache1(PARTRELID, ObjectIdGetDatum(relid));
	Form_pg_partitioned_table form;
	bool found = false;

	if (!HeapTupleIsValid(tuple))
		return false;
	form = (Form_pg_partitioned_table) GETSTRUCT(tuple);
	for (int i = 0; i < form->partnatts; i++)
		found |= form->partattrs.values[i] == get_attnum(relid, column);
	ReleaseSysCache(tuple);
	return found;
}

/* Is it a column by which a table with many partitions, or one of those, is partitioned? */
static bool
is_partition_key(const Walk *walk, Node *expr)
{
	Var *var = dt_expr_var(expr);
	AttrNumber attnum = 0;
	RangeTblEntry *rte = var != NULL ? find_origin(walk->queries, var, &attnum) : NULL;
	char *column;

	if (rte == NULL || rte->rtekind != RTE_RELATION || rte->relkind != RELKIND_PARTITIONED_TABLE)
		return false;
	column = get_attname(rte->relid, attnum, false);
	foreach_oid(relid, dt_members_if_many(rte->relid))
	{
		if (is_partitioned_by(relid, column))
			return true;
	}
	return false;
}

static bool
may_do_anything(Oid function, void *unused)
{
	return function >= FirstNormalObjectId || func_volatile(function) == PROVOLATILE_VOLATILE;
}

static Node *
trace_columns(Node *node, Tracing *tracing)
{
	AttrNumber attnum = 0;
	RangeTblEntry *rte;

	if (node == NULL || tracing->has_failed)
		return NULL;
	if (IsA(node, SubLink) || IsA(node, Param) || IsA(node, Aggref) || IsA(node, WindowFunc) ||
		IsA(node, GroupingFunc) || IsA(node, CoerceToDomain) ||
		check_functions_in_node(node, may_do_anything, NULL))
		tracing->has_failed = true;
	if (!IsA(node, Var))
		return tracing->has_failed ? NULL : expression_tree_mutator(node, trace_columns, tracing);
	rte = find_origin(tracing->queries, (Var *) node, &attnum);
	tracing->has_failed = rte == NULL || (tracing->rte != NULL && tracing->rte != rte);
	tracing->rte = rte;
	return (Node *) dt_expr_var_like(1, attnum, (Expr *) node);
}

static void
add_value(Values *values, Datum value)
{
	int low = 0;
	int high = values->count;
	MemoryContext caller;

	while (low < high)
	{
		int middle = (low + high) / 2;
		int order = DatumGetInt32(
			FunctionCall2Coll(&values->compare, values->collation, value, values->sorted[middle]));

		if (order == 0)
			return;
		if (order < 0)
			high = middle;
		else
			low = middle + 1;
	}
	if (values->count == MAX_LISTED_VALUES)
	{
		values->are_too_many = true;
		if (low > 0 && low < values->count)
			return;
		low = Min(low, values->count - 1);
		if (!values->by_value)
			pfree(DatumGetPointer(values->sorted[low]));
	}
	else
		memmove(&values->sorted[low + 1],
				&values->sorted[low],
				(values->count++ - low) * sizeof(Datum));
	caller = MemoryContextSwitchTo(values->context);
	values->sorted[low] = datumCopy(value, values->by_value, values->length);
	MemoryContextSwitchTo(caller);
}

static void
add_row(Datum *row, bool *nulls, void *arg)
{
	Values *values = arg;
	MemoryContext caller = MemoryContextSwitchTo(values->row_context);
	bool isnull;
	Datum value = dt_row_expr_evaluate(values->prepared, row, nulls, &isnull);

	if (!isnull)
		add_value(values, values->length == -1 ? PointerGetDatum(PG_DETOAST_DATUM(value)) : value);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(values->row_context);
}

/* An outer join can also give the expression a row of NULLs. */
static void
collect_values(void *arg)
{
	Values *values = arg;
	int natts = values->rows->desc->natts;

	values->prepared = dt_row_expr_prepare(values->expr);
	add_row(palloc0(natts * sizeof(Datum)), memset(palloc(natts), true, natts), values);
	dt_rows_read(values->rows, (DtSink){add_row, values});
}

static Expr *
compare_with(Oid opno, Expr *key, const Values *values, int index)
{
	Expr *comparison = dt_expr_compare(opno,
									   copyObject(key),
									   (Expr *) makeConst(exprType((Node *) values->expr),
														  -1,
														  exprCollation((Node *) values->expr),
														  values->length,
														  values->sorted[index],
														  false,
														  values->by_value));

	exprSetInputCollation((Node *) comparison, values->collation);
	return comparison;
}

static Expr *
compare_with_all(Oid opno, Expr *key, const Values *values)
{
	ArrayBuildState *array = NULL;

	for (int i = 0; i < values->count; i++)
		array = accumArrayResult(array,
								 values->sorted[i],
								 false,
								 exprType((Node *) values->expr),
								 CurrentMemoryContext);
	return dt_expr_any(opno, values->collation, copyObject(key), dt_expr_array(array));
}

/* Returns false if the expression reads anything but one set of changes, or fails for a row. */
static bool
find_values(const Walk *walk, Node *expr, Values *values)
{
	Tracing tracing = {walk->queries};
	bool found;

	expr = definition_of(&tracing.queries, expr);
	values->expr = (Expr *) trace_columns(expr, &tracing);
	if (tracing.has_failed || expression_returns_set(expr) || tracing.rte == NULL ||
		(values->rows = dt_rows_find(walk->env, tracing.rte)) == NULL)
		return false;
	get_typlenbyval(exprType(expr), &values->length, &values->by_value);
	values->context = CurrentMemoryContext;
	values->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "pruning value", ALLOCSET_SMALL_SIZES);
	found = dt_attempt_unless_transient(collect_values, values) == NULL && values->count > 0;
	MemoryContextDelete(values->row_context);
	return found;
}

/* The comparisons with constants that follow from "key operator expr". */
static List *
implied_by(const Walk *walk, Oid opno, Oid collation, Expr *key, Node *expr)
{
	Oid family = lookup_type_cache(exprType((Node *) key), TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	int strategy = OidIsValid(opno) ? get_op_opfamily_strategy(opno, family) : 0;
	Values values = {.collation = collation};
	Oid left;
	Oid right;
	Oid at_least;
	Oid at_most;

	if (strategy == 0)
		return NIL;
	op_input_types(opno, &left, &right);
	at_least = get_opfamily_member(family, left, right, BTGreaterEqualStrategyNumber);
	at_most = get_opfamily_member(family, left, right, BTLessEqualStrategyNumber);
	if (!OidIsValid(at_least) || !OidIsValid(at_most) ||
		!OidIsValid(get_opfamily_proc(family, right, right, BTORDER_PROC)))
		return NIL;
	fmgr_info(get_opfamily_proc(family, right, right, BTORDER_PROC), &values.compare);
	if (!find_values(walk, expr, &values))
		return NIL;

	if (strategy < BTEqualStrategyNumber)
		return list_make1(compare_with(opno, key, &values, values.count - 1));
	if (strategy > BTEqualStrategyNumber)
		return list_make1(compare_with(opno, key, &values, 0));
	if (!values.are_too_many && OidIsValid(get_array_type(exprType(expr))))
		return list_make1(compare_with_all(opno, key, &values));
	return list_make2(compare_with(at_least, key, &values, 0),
					  compare_with(at_most, key, &values, values.count - 1));
}

static List *
find_implied(const Walk *walk, Node *condition)
{
	OpExpr *comparison = (OpExpr *) condition;
	List *implied = NIL;
	Node *left;
	Node *right;

	check_stack_depth();
	foreach_ptr(Node, part, is_andclause(condition) ? ((BoolExpr *) condition)->args : NIL)
		implied = list_concat(implied, find_implied(walk, part));
	if (!is_opclause(condition) || list_length(comparison->args) != 2)
		return implied;
	left = linitial(comparison->args);
	right = lsecond(comparison->args);
	if (is_partition_key(walk, left))
		return implied_by(walk, comparison->opno, comparison->inputcollid, (Expr *) left, right);
	if (is_partition_key(walk, right))
		return implied_by(walk,
						  get_commutator(comparison->opno),
						  comparison->inputcollid,
						  (Expr *) right,
						  left);
	return NIL;
}

static void
add_implied(const Walk *walk, Node **quals)
{
	List *implied = find_implied(walk, *quals);

	if (implied != NIL)
		*quals = (Node *) make_andclause(lcons(*quals, implied));
}

static bool
visit(Node *node, Walk *walk)
{
	Walk inner = *walk;
	bool stop;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		inner.queries = lcons(node, list_copy(walk->queries));
		return query_tree_walker((Query *) node, visit, &inner, 0);
	}
	stop = expression_tree_walker(node, visit, walk);
	if (IsA(node, FromExpr))
		add_implied(walk, &((FromExpr *) node)->quals);
	else if (IsA(node, JoinExpr) && ((JoinExpr *) node)->jointype != JOIN_FULL)
		add_implied(walk, &((JoinExpr *) node)->quals);
	return stop;
}

void
dt_pruning_add_conditions(Query *query, QueryEnvironment *env)
{
	(void) visit((Node *) query, &(Walk){env});
}
