/*
 * scalar_delta.c
 *		The changes of a SELECT that come from inputs of exactly one row.
 *
 * Joining to such an input's changes would remove every row and add it again.
 * Where only conditions read it, as in "price > (SELECT avg(price) ...)", its
 * values are put in as constants instead.  Just the rows between the old value
 * and the new one then come or go, and an index can find those.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "compiler/queries/builder.h"
#include "compiler/queries/scalar_delta.h"
#include "compiler/tree/expr.h"

typedef struct Binding
{
	List *columns;
	List *values;
} Binding;

bool
dt_scalar_is_threshold(DtOp *select, DtOp *input)
{
	List *readers = dt_op_used_outputs(select);

	if (list_length(select->inputs) == 1 || !dt_op_is_one_row(input))
		return false;
	foreach_ptr(DtOp, op, select->inputs)
		readers = lappend(readers, op->call);
	return !dt_reads((Node *) readers, input);
}

static Node *
bind_var(Var *var, void *arg)
{
	Binding *binding = arg;
	ListCell *column;
	ListCell *value;

	forboth(column, binding->columns, value, binding->values)
		if (lfirst_node(Var, column)->varno == var->varno &&
			lfirst_node(Var, column)->varattno == var->varattno)
			return copyObject(lfirst(value));
	return (Node *) copyObject(var);
}

DtOp *
dt_scalar_bind(DtOp *select, List *columns, List *values)
{
	Binding binding = {columns, values};
	Bitmapset *bound = dt_expr_ops((Node *) columns);
	DtOp *copy = palloc(sizeof(DtOp));

	*copy = *select;
	copy->quals = (List *) dt_expr_replace((Node *) select->quals, bind_var, &binding);
	copy->hints = (List *) dt_expr_replace((Node *) select->hints, bind_var, &binding);
	copy->inputs = NIL;
	foreach_ptr(DtOp, input, select->inputs)
		if (!bms_is_member(input->id, bound))
			copy->inputs = lappend(copy->inputs, input);
	return copy;
}

/* The side of a comparison that is not a constant, if the other is one and is not NULL. */
static Node *
compared_value(Node *qual)
{
	OpExpr *comparison = (OpExpr *) dt_expr_fold(qual);

	if (!dt_expr_is_comparison((Node *) comparison))
		return NULL;
	for (int side = 0; side < 2; side++)
	{
		Const *constant = list_nth(comparison->args, side);

		if (IsA(constant, Const) && !constant->constisnull)
			return list_nth(comparison->args, 1 - side);
	}
	return NULL;
}

/* That "qual" does not hold, given that "known" does.  An index serves NOT, not IS NOT TRUE. */
static Expr *
fails(Node *qual, Node *known)
{
	Node *value = compared_value(qual);

	if (value != NULL && equal(value, compared_value(known)))
		return make_notclause((Expr *) qual);
	return dt_expr_truth_test((Expr *) qual, IS_NOT_TRUE);
}

static List *
folded(List *quals)
{
	return (List *) dt_expr_fold((Node *) quals);
}

/* The digits after the point of a column, perhaps cast to numeric; or -1 if not fixed. */
static int
scale_of(Node *value)
{
	FuncExpr *cast = (FuncExpr *) value;
	Var *column = dt_expr_var(value);

	if (IsA(value, FuncExpr) && (cast->funcid == F_NUMERIC_INT2 || cast->funcid == F_NUMERIC_INT4 ||
								 cast->funcid == F_NUMERIC_INT8))
		return 0;
	if (column == NULL || column->vartype != NUMERICOID || column->vartypmod < VARHDRSZ)
		return -1;

	/* A negative scale, which rounds to tens, has this bit. */
	return (column->vartypmod - VARHDRSZ) & 0x400 ? 0 : (column->vartypmod - VARHDRSZ) & 0x3ff;
}

/*
 * A bound's digits up to a scale, plus its sign to tell -0.1 from 0.1; or NULL unless it
 * has more.
 */
static Const *
cut_off(Const *bound, int scale)
{
	Const *cut = copyObject(bound);
	Datum digits = DirectFunctionCall2(numeric_trunc, bound->constvalue, Int32GetDatum(scale));

	if (DatumGetBool(DirectFunctionCall2(numeric_eq, digits, bound->constvalue)))
		return NULL;
	cut->constvalue = DirectFunctionCall2(numeric_add,
										  digits,
										  DirectFunctionCall1(numeric_sign, bound->constvalue));
	return cut;
}

/*
 * A comparison with its bound cut off after the digits that the other side can have; or NULL.
 * Two that are then equal hold for the same rows.
 */
static Node *
at_scale(Node *qual)
{
	OpExpr *comparison = (OpExpr *) dt_expr_fold(qual);
	Node *value = compared_value(qual);
	int scale = value != NULL ? scale_of(value) : -1;
	ListCell *bound;

	if (scale < 0 ||
		!op_in_opfamily(comparison->opno,
						lookup_type_cache(NUMERICOID, TYPECACHE_BTREE_OPFAMILY)->btree_opf))
		return NULL;
	bound = list_nth_cell(comparison->args, IsA(linitial(comparison->args), Const) ? 0 : 1);
	lfirst(bound) = cut_off(lfirst(bound), scale);
	return lfirst(bound) != NULL ? (Node *) comparison : NULL;
}

/* An average mostly moves by less than the step between the values that it is compared with. */
static bool
hold_alike(Node *a, Node *b)
{
	return equal(a, b) || (at_scale(a) != NULL && equal(at_scale(a), at_scale(b)));
}

/* Appends a query for the rows of "select" that "other" lacks. */
static List *
append_rows(List *queries, DtOp *select, DtOp *other, int weight)
{
	List *failures = NIL;
	ListCell *own;
	ListCell *others;
	Expr *failure;

	forboth(own, select->quals, others, other->quals)
		if (!hold_alike(lfirst(own), lfirst(others)))
			failures = lappend(failures, fails(lfirst(others), lfirst(own)));
	if (failures == NIL)
		return queries;
	failure = list_length(failures) > 1 ? make_orclause(failures) : linitial(failures);

	/* A threshold that rises lets no row in, and one that falls puts none out. */
	if (predicate_refuted_by(folded(list_make1(failure)), folded(select->quals), false))
		return queries;
	return lappend(queries, dt_builder_changes_where(select, failure, weight));
}

List *
dt_scalar_queries(DtOp *before, DtOp *after)
{
	return append_rows(append_rows(NIL, before, after, -1), after, before, 1);
}
