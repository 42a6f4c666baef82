/*
 * region.c
 *		The predicate of a frozen region: what it may say, and how it follows the clock.
 *
 * A *bound* is a largest part of the predicate that reads the clock and no column,
 * such as "now() - interval '1 month'".  The region must grow with each bound, and
 * each bound with time.  Few bounds do so strictly: that one falls back by a day at
 * the end of March.  The caller keeps to the earlier instant until it has caught up.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/ruleutils.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "compat.h"
#include "compiler/passes/inspect.h"
#include "compiler/region.h"
#include "compiler/tree/clock.h"
#include "compiler/tree/expr.h"

/* Steps longer than any falling back, which go through all hours, days and months. */
#define TRIAL_STEP (5 * USECS_PER_DAY + USECS_PER_HOUR + USECS_PER_MINUTE + USECS_PER_SEC)
#define TRIAL_STEPS 160

static bool
is_bound(Node *node)
{
	return !IsA(node, List) && !IsA(node, CaseWhen) && dt_clock_is_read(node) &&
		   !contain_var_clause(node);
}

static bool
collect_bounds(Node *node, List **bounds)
{
	if (node == NULL)
		return false;
	if (!is_bound(node))
		return expression_tree_walker(node, collect_bounds, bounds);
	*bounds = lappend(*bounds, node);
	return false;
}

static Node *
fix_bounds(Node *node, DtInstant *instant)
{
	if (node == NULL)
		return NULL;
	if (!is_bound(node))
		return expression_tree_mutator(node, fix_bounds, instant);
	return (Node *) evaluate_expr(expression_planner((Expr *) dt_clock_bind(node, *instant)),
								  exprType(node),
								  exprTypmod(node),
								  exprCollation(node));
}

Expr *
dt_region_at(Expr *predicate, DtInstant instant)
{
	return (Expr *) fix_bounds((Node *) predicate, &instant);
}

/* Negative if the bound falls, or cannot be compared. */
static int
movement(Node *bound, DtInstant from, DtInstant to)
{
	TypeCacheEntry *type = lookup_type_cache(exprType(bound), TYPECACHE_CMP_PROC_FINFO);
	Const *before = (Const *) fix_bounds(bound, &from);
	Const *after = (Const *) fix_bounds(bound, &to);

	if (!OidIsValid(type->cmp_proc))
		return -1;

	/* Until there is a watermark, no row is frozen on account of it. */
	if (before->constisnull && from.watermark == DT_NO_WATERMARK && dt_clock_reads_watermark(bound))
		return after->constisnull ? 0 : 1;
	if (before->constisnull || after->constisnull)
		return -1;
	return DatumGetInt32(FunctionCall2Coll(&type->cmp_proc_finfo,
										   exprCollation(bound),
										   after->constvalue,
										   before->constvalue));
}

bool
dt_region_grows(Expr *predicate, DtInstant from, DtInstant to)
{
	List *bounds = NIL;
	bool grows = false;
	ListCell *cell;

	collect_bounds((Node *) predicate, &bounds);
	foreach(cell, bounds)
	{
		int moved = movement(lfirst(cell), from, to);

		if (moved < 0)
			return false;
		grows |= moved > 0;
	}
	return grows;
}

static bool
bound_rises(Node *bound)
{
	TimestampTz time = GetCurrentTimestamp();

	for (int i = 0; i < TRIAL_STEPS; i++, time += TRIAL_STEP)
	{
		DtInstant from = {time, time};

		if (movement(bound, from, (DtInstant){time + TRIAL_STEP, time}) < 0 ||
			movement(bound, from, (DtInstant){time, time + TRIAL_STEP}) < 0)
			return false;
	}
	return true;
}

/* 1 if the result rises with the left side and falls with the right; -1 for the reverse. */
static int
operator_slope(OpExpr *op)
{
	char *name = get_opname(op->opno);

	if (op->opfuncid == F_TIMESTAMPTZ_MI || op->opfuncid == F_TIMESTAMP_MI ||
		op->opfuncid == F_DATE_MI)
		return 1;
	if (!dt_expr_is_comparison((Node *) op) || strcmp(name, "<>") == 0)
		return 0;
	return name[0] == '>' ? 1 : name[0] == '<' ? -1 : 0;
}

/* Does the value move only in "direction" as time passes?  True is above false. */
static bool
is_monotonic(Node *node, int direction)
{
	ListCell *cell;

	check_stack_depth();
	if (!dt_clock_is_read(node))
		return true;
	if (is_bound(node))
		return direction > 0 && bound_rises(node);
	if (IsA(node, BoolExpr))
	{
		foreach(cell, ((BoolExpr *) node)->args)
			if (!is_monotonic(lfirst(cell), is_notclause(node) ? -direction : direction))
				return false;
		return true;
	}
	if (!IsA(node, OpExpr))
		return false;
	direction *= operator_slope((OpExpr *) node);
	return direction != 0 && is_monotonic(get_leftop(node), direction) &&
		   is_monotonic(get_rightop(node), -direction);
}

static bool
is_bounded(Node *node, bool negated)
{
	bool needs_all = is_orclause(node) != negated;
	ListCell *cell;

	check_stack_depth();
	if (is_notclause(node))
		return is_bounded((Node *) get_notclausearg(node), !negated);
	if (IsA(node, RowCompareExpr))
		return !contain_var_clause((Node *) ((RowCompareExpr *) node)->rargs);
	if (!IsA(node, BoolExpr))
		return dt_expr_is_comparison(node) && operator_slope((OpExpr *) node) != 0 &&
			   !(contain_var_clause(get_leftop(node)) && contain_var_clause(get_rightop(node)));
	foreach(cell, ((BoolExpr *) node)->args)
		if (is_bounded(lfirst(cell), negated) != needs_all)
			return !needs_all;
	return needs_all;
}

bool
dt_region_is_bounded(Expr *predicate)
{
	return is_bounded((Node *) predicate, false);
}

static void
refuse_unstable(const char *what)
{
	ereport(ERROR,
			errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("IMMUTABLE WHERE cannot use %s", what),
			errdetail("A row that is frozen must stay frozen."),
			errhint("Use only the table's columns, constants, the current time "
					"and immutable built-in functions."));
}

static bool
refuse_users_function(Oid function, void *unused)
{
	if (function >= FirstNormalObjectId &&
		!OidIsValid(getExtensionOfObject(ProcedureRelationId, function)))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("IMMUTABLE WHERE cannot call function %s", format_procedure(function)),
				errdetail("Replacing the function could thaw rows."),
				errhint("Have the query compute its value as a column."));
	return false;
}

static bool
check_functions(Node *node, void *unused)
{
	if (node != NULL && IsA(node, SQLValueFunction) && exprType(node) == NAMEOID)
		refuse_unstable(deparse_expression(node, NIL, false, false));
	return node != NULL && (check_functions_in_node(node, refuse_users_function, NULL) ||
							expression_tree_walker(node, check_functions, NULL));
}

const char *
dt_region_inspect(Expr *predicate, uint64 *digest)
{
	DtInspection inspection = {0};

	dt_inspect(&inspection, dt_clock_bind((Node *) predicate, DT_ANY_INSTANT));
	*digest = inspection.digest;
	if (inspection.unstable != NULL)
		return inspection.unstable->construct;
	if (inspection.relations != NIL)
		return "a function that reads a table";
	return dt_clock_is_read((Node *) predicate) ? "the current date or time" : NULL;
}

bool
dt_region_prints(Expr *predicate, Oid type)
{
	DtInspection inspection = {0};

	dt_inspect(&inspection, (Node *) predicate);
	return list_member_oid(inspection.printed, type);
}

static void
check_columns(Expr *predicate, Query *query)
{
	Bitmapset *columns = dt_expr_columns((Node *) predicate);

	foreach_ptr(TargetEntry, output, query->targetList)
	{
		if (bms_is_member(output->resno, columns) &&
			(contain_aggs_of_level((Node *) output, 0) || contain_windowfuncs((Node *) output)))
			ereport(ERROR,
					errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					errmsg("IMMUTABLE WHERE cannot use column \"%s\", which is the result of an "
						   "aggregate or window function",
						   output->resname),
					errdetail("If a change took the value out of the region, "
							  "its row would be there twice."),
					errhint("Use the columns that the query groups or partitions by."));
	}
}

void
dt_region_check(Expr *predicate, Query *query)
{
	uint64 digest;
	const char *unstable =
		dt_region_inspect((Expr *) dt_clock_bind((Node *) predicate, DT_ANY_INSTANT), &digest);

	check_functions((Node *) predicate, NULL);
	if (unstable != NULL)
		refuse_unstable(unstable);
	if (query != NULL)
		check_columns(predicate, query);
	if (!is_monotonic((Node *) predicate, 1))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("IMMUTABLE WHERE can use %s only so that the region grows",
					   dt_clock_reads_now((Node *) predicate) ? "the current time" :
																"the watermark"),
				errdetail("A row that is frozen must stay frozen."),
				errhint("Compare a column with the time, as in day < CURRENT_DATE - 30."));
}

/* A condition that holds exactly if the predicate is not "value". */
static Expr *
is_not(Node *predicate, bool value)
{
	List *parts = NIL;
	ListCell *cell;

	check_stack_depth();
	if (is_notclause(predicate))
		return is_not((Node *) get_notclausearg(predicate), !value);
	if (IsA(predicate, BoolExpr))
	{
		foreach(cell, ((BoolExpr *) predicate)->args)
			parts = lappend(parts, is_not(lfirst(cell), value));
		return is_orclause(predicate) == value ? make_andclause(parts) : make_orclause(parts);
	}
	if (dt_expr_is_comparison(predicate))
		return make_orclause(list_make3(value ? negate_clause(predicate) : predicate,
										dt_expr_is_null((Expr *) get_leftop(predicate)),
										dt_expr_is_null((Expr *) get_rightop(predicate))));
	return dt_expr_truth_test((Expr *) predicate, value ? IS_NOT_TRUE : IS_NOT_FALSE);
}

List *
dt_region_outside(Expr *predicate)
{
	return make_ands_implicit(copyObject(is_not((Node *) predicate, true)));
}

static List *
simplified(Expr *condition)
{
	return list_make1(canonicalize_qual(expression_planner(condition), false));
}

/* A condition that reads no further column goes to all the stages that the other did. */
static bool
is_superseded(Expr *condition, List *others)
{
	ListCell *cell;

	foreach(cell, others)
		if (bms_is_subset(dt_expr_columns(lfirst(cell)), dt_expr_columns((Node *) condition)) &&
			predicate_implied_by(simplified(condition), simplified(lfirst(cell)), false))
			return true;
	return false;
}

bool
dt_region_covers(Expr *wider, Expr *other)
{
	List *conditions = dt_region_outside(other);
	ListCell *cell;

	foreach(cell, conditions)
		if (!is_superseded(lfirst(cell), dt_region_outside(wider)))
			return false;
	return true;
}
