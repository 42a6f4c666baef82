/*
 * buckets.c
 *		Find the rows of a bucket, such as date_trunc('day', at), by a range of its argument.
 *
 * A function that depends on the time zone cannot be indexed, and the others seldom are.
 * So we undo a bucket's functions from the outside in: each step turns bounds on a call
 * into bounds on its argument.  They may be too wide, since the bucket is tested too.
 *
 * The bounds of a date are timestamps, and those of an integer are bigints.  Infinities
 * pass through every step.  Within a bucket of the ends of time a step can overflow,
 * which has the query run as written, like any other error of a stage.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "compiler/queries/buckets.h"
#include "compiler/tree/expr.h"

/* Further than a zone's offset ever jumps, and not as far as its next change. */
#define ZONE_MARGIN (2 * USECS_PER_DAY)

/* A step can repeat its bounds four times, so expressions grow quickly. */
#define MAX_STEPS 4

#define MAX_STRIDE_DAYS 36525

typedef struct Inversion
{
	DtBucketRange range;
	int64 width; /* of the widest bucket so far; for time, in microseconds */
} Inversion;

static Expr *
call_with(Oid function, Expr *first, Expr *second)
{
	return dt_expr_builtin(function, list_make2(first, second));
}

/* An interval of microseconds alone means the same in every zone. */
static Expr *
shifted(Expr *time, int64 microseconds)
{
	Interval *span = palloc0(sizeof(Interval));

	span->time = microseconds;
	return call_with(exprType((Node *) time) == TIMESTAMPOID ? F_TIMESTAMP_PL_INTERVAL :
															   F_TIMESTAMPTZ_PL_INTERVAL,
					 copyObject(time),
					 (Expr *) makeConst(INTERVALOID,
										-1,
										InvalidOid,
										sizeof(Interval),
										IntervalPGetDatum(span),
										false,
										false));
}

/* A local time as an instant, or the reverse, by the offset that holds so much later. */
static Expr *
converted(Expr *time, Expr *zone, int64 later)
{
	bool is_local = exprType((Node *) time) == TIMESTAMPOID;

	time = shifted(time, later);
	if (zone == NULL)
		time = dt_expr_cast(time, is_local ? TIMESTAMPTZOID : TIMESTAMPOID);
	else
		time = call_with(is_local ? F_TIMEZONE_TEXT_TIMESTAMP : F_TIMEZONE_TEXT_TIMESTAMPTZ,
						 copyObject(zone),
						 time);
	return shifted(time, -later);
}

/* Where the offset changes, local times repeat or are skipped, so allow for both offsets. */
static void
undo_zone(DtBucketRange *range, Expr *zone)
{
	range->lower = dt_expr_min_max(IS_LEAST,
								   converted(range->lower, zone, -ZONE_MARGIN),
								   converted(range->lower, zone, ZONE_MARGIN));
	range->upper = dt_expr_min_max(IS_GREATEST,
								   converted(range->upper, zone, -ZONE_MARGIN),
								   converted(range->upper, zone, ZONE_MARGIN));
}

static void
undo_truncation(Inversion *inversion, int64 width)
{
	inversion->range.upper = shifted(inversion->range.upper, width - 1);
	inversion->width = Max(inversion->width, width);
}

/* NULL unless the expression is a constant that is not NULL. */
static Const *
constant_of(Node *expr)
{
	return contain_var_clause(expr) ? NULL : dt_expr_constant(expr);
}

/* The most microseconds that a unit of date_trunc() has, or 0. */
static int64
unit_width(Const *unit)
{
	char *name = TextDatumGetCString(unit->constvalue);
	int code;

	if (DecodeUnits(0, downcase_truncate_identifier(name, (int) strlen(name), false), &code) !=
		UNITS)
		return 0;

	/* clang-format off */
	switch (code)
	{
		case DTK_MICROSEC: return 1;
		case DTK_MILLISEC: return 1000;
		case DTK_SECOND: return USECS_PER_SEC;
		case DTK_MINUTE: return USECS_PER_MINUTE;
		case DTK_HOUR: return USECS_PER_HOUR;
		case DTK_DAY: return USECS_PER_DAY;
		case DTK_WEEK: return 7 * USECS_PER_DAY;
		case DTK_MONTH: return 31 * USECS_PER_DAY;
		case DTK_QUARTER: return 92 * USECS_PER_DAY;
		case DTK_YEAR: return 366 * USECS_PER_DAY;
		case DTK_DECADE: return 3653 * USECS_PER_DAY;
		case DTK_CENTURY: return 36525 * USECS_PER_DAY;
		case DTK_MILLENNIUM: return 365243 * USECS_PER_DAY;
		default: return 0;
	}
	/* clang-format on */
}

static bool
undo_date_trunc(Inversion *inversion, List *args)
{
	Const *unit = constant_of(linitial(args));
	Const *zone = list_length(args) > 2 ? constant_of(lthird(args)) : NULL;
	int64 width = unit != NULL ? unit_width(unit) : 0;

	/* To less than a day, an instant is truncated under its own offset. */
	bool is_zoned = exprType(lsecond(args)) == TIMESTAMPTZOID && width >= USECS_PER_DAY;

	if (width == 0 || (list_length(args) > 2 && zone == NULL))
		return false;
	if (is_zoned)
		undo_zone(&inversion->range, (Expr *) zone);
	undo_truncation(inversion, width);
	if (is_zoned)
		undo_zone(&inversion->range, (Expr *) zone);
	return true;
}

static bool
undo_date_bin(Inversion *inversion, Const *stride)
{
	Interval *span = stride != NULL ? DatumGetIntervalP(stride->constvalue) : NULL;

	/* Other strides are refused by date_bin() or of no use, and could overflow here. */
	if (span == NULL || span->month != 0 || span->day < 0 || span->day > MAX_STRIDE_DAYS ||
		span->time < 0 || span->time > MAX_STRIDE_DAYS * USECS_PER_DAY)
		return false;
	undo_truncation(inversion, span->day * USECS_PER_DAY + span->time);
	return true;
}

/* 0 unless the expression is a positive integer constant. */
static int64
positive_integer(Node *expr)
{
	Const *constant = constant_of((Node *) dt_expr_cast((Expr *) expr, INT8OID));

	return constant != NULL ? Max(DatumGetInt64(constant->constvalue), 0) : 0;
}

/* Division rounds toward zero, so a remainder lies on the far side of its multiple. */
static Expr *
dividend_bound(Expr *quotient, int64 divisor, bool is_upper)
{
	int64 remainder = is_upper ? divisor - 1 : 1 - divisor;
	Expr *multiple = call_with(F_INT8MUL, quotient, dt_expr_bigint(divisor));
	Expr *limit = dt_expr_bigint((is_upper ? PG_INT64_MAX : PG_INT64_MIN) - remainder);

	return dt_expr_when(call_with(is_upper ? F_INT8GE : F_INT8LE,
								  copyObject(quotient),
								  dt_expr_bigint(0)),
						call_with(F_INT8PL,
								  dt_expr_min_max(is_upper ? IS_LEAST : IS_GREATEST,
												  copyObject(multiple),
												  limit),
								  dt_expr_bigint(remainder)),
						multiple);
}

static bool
undo_division(Inversion *inversion, int64 divisor)
{
	if (divisor == 0)
		return false;
	inversion->range.lower = dividend_bound(inversion->range.lower, divisor, false);
	inversion->range.upper = dividend_bound(inversion->range.upper, divisor, true);
	inversion->width = PG_INT64_MAX;
	return true;
}

static bool
undo_multiplication(DtBucketRange *range, int64 factor)
{
	if (factor == 0)
		return false;
	range->lower = call_with(F_INT8DIV, range->lower, dt_expr_bigint(factor));
	range->upper = call_with(F_INT8DIV, range->upper, dt_expr_bigint(factor));
	return true;
}

#define INTEGERS(name)                                                                             \
	case F_INT2##name:                                                                             \
	case F_INT24##name:                                                                            \
	case F_INT4##name:                                                                             \
	case F_INT48##name:                                                                            \
	case F_INT8##name:                                                                             \
	case F_INT84##name

/* Returns the argument that the bounds are now of, or NULL if it has left them alone. */
static Expr *
undo_call(Inversion *inversion, Oid function, List *args)
{
	DtBucketRange *range = &inversion->range;
	Const *zone;

	switch (function)
	{
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT:
			return undo_date_trunc(inversion, args) ? lsecond(args) : NULL;
		case F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP:
		case F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ:
			return undo_date_bin(inversion, constant_of(linitial(args))) ? lsecond(args) : NULL;
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
			undo_truncation(inversion, USECS_PER_DAY);
			if (function == F_DATE_TIMESTAMPTZ)
				undo_zone(range, NULL);
			return linitial(args);
		case F_TIMESTAMP_DATE:
			return linitial(args);
		case F_TIMESTAMP_TIMESTAMPTZ:
		case F_TIMESTAMPTZ_DATE:
		case F_TIMESTAMPTZ_TIMESTAMP:
			undo_zone(range, NULL);
			return linitial(args);
		case F_TIMEZONE_TEXT_TIMESTAMP:
		case F_TIMEZONE_TEXT_TIMESTAMPTZ:
			if ((zone = constant_of(linitial(args))) == NULL)
				return NULL;
			undo_zone(range, (Expr *) zone);
			return lsecond(args);
			/* clang-format off */
		INTEGERS(DIV):
			return undo_division(inversion, positive_integer(lsecond(args))) ? linitial(args) : NULL;
		INTEGERS(MUL):
			return undo_multiplication(range, positive_integer(lsecond(args))) ? linitial(args) : NULL;
			/* clang-format on */
		default:
			return NULL;
	}
}

static Expr *
undo_step(Inversion *inversion)
{
	Node *node = dt_expr_bare((Node *) inversion->range.argument);

	if (IsA(node, FuncExpr))
		return undo_call(inversion, ((FuncExpr *) node)->funcid, ((FuncExpr *) node)->args);
	if (IsA(node, OpExpr))
		return undo_call(inversion, get_opcode(((OpExpr *) node)->opno), ((OpExpr *) node)->args);
	return NULL;
}

/* The type of the bounds on a value, or InvalidOid. */
static Oid
bounds_type(Oid type)
{
	if (type == INT2OID || type == INT4OID || type == INT8OID)
		return INT8OID;
	if (type == DATEOID || type == TIMESTAMPOID)
		return TIMESTAMPOID;
	return type == TIMESTAMPTZOID ? type : InvalidOid;
}

static bool
invert(Inversion *inversion, Expr *bucket, Expr *value)
{
	Oid type = bounds_type(exprType((Node *) bucket));
	Expr *argument;

	if (!OidIsValid(type))
		return false;
	value = dt_expr_cast(value, type);
	*inversion = (Inversion){{bucket, value, copyObject(value)}};
	for (int i = 0; i < MAX_STEPS && (argument = undo_step(inversion)) != NULL; i++)
		inversion->range.argument = argument;
	return inversion->width > 0 && dt_expr_var((Node *) inversion->range.argument) != NULL;
}

bool
dt_bucket_range(Expr *bucket, Expr *value, DtBucketRange *range)
{
	Inversion inversion;

	if (!invert(&inversion, bucket, value))
		return false;
	*range = inversion.range;
	return true;
}

Expr *
dt_bucket_argument(Expr *bucket)
{
	DtBucketRange range;

	return dt_bucket_range(bucket, dt_expr_null_like(bucket), &range) ? range.argument : NULL;
}

bool
dt_bucket_is_short(Expr *bucket)
{
	Inversion inversion;

	return invert(&inversion, bucket, dt_expr_null_like(bucket)) &&
		   inversion.width <= USECS_PER_HOUR;
}

bool
dt_bucket_expose(Query *query, Var *bucket, Expr *value, DtBucketRange *range)
{
	RangeTblEntry *rte = bucket->varlevelsup == 0 ? rt_fetch(bucket->varno, query->rtable) : NULL;
	Query *subquery = rte != NULL && rte->rtekind == RTE_SUBQUERY ? rte->subquery : NULL;
	Expr *expr;
	TargetEntry *output;
	Var *column;

	check_stack_depth();
	if (subquery == NULL || rte->security_barrier || subquery->setOperations != NULL ||
		subquery->hasAggs || subquery->groupClause != NIL || subquery->groupingSets != NIL ||
		subquery->distinctClause != NIL || subquery->sortClause != NIL ||
		list_length(subquery->targetList) != list_length(rte->eref->colnames))
		return false;
	expr = get_tle_by_resno(subquery->targetList, bucket->varattno)->expr;
	if (IsA(expr, Var) ? !dt_bucket_expose(subquery, (Var *) expr, value, range) :
						 !dt_bucket_range(expr, value, range))
		return false;

	output = makeTargetEntry(copyObject(range->argument),
							 list_length(subquery->targetList) + 1,
							 "argument",
							 false);
	subquery->targetList = lappend(subquery->targetList, output);
	rte->eref->colnames = lappend(rte->eref->colnames, makeString(output->resname));

	/* A copy, since an outer join that makes the bucket NULL does the same to its argument. */
	column = copyObject(bucket);
	column->varattno = column->varattnosyn = output->resno;
	column->vartype = exprType((Node *) output->expr);
	column->vartypmod = exprTypmod((Node *) output->expr);
	range->argument = (Expr *) column;
	return true;
}

static Expr *
compared(Expr *argument, StrategyNumber strategy, Expr *bound)
{
	/* A cast takes a domain's value as it is. */
	Oid type = getBaseType(exprType((Node *) argument));
	Oid family = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;

	return dt_expr_compare(get_opfamily_member(family, type, exprType((Node *) bound), strategy),
						   copyObject(argument),
						   bound);
}

void
dt_bucket_restrict(DtBuilder *builder, const DtBucketRange *range)
{
	dt_builder_where(builder,
					 compared(range->argument, BTGreaterEqualStrategyNumber, range->lower));
	dt_builder_where(builder, compared(range->argument, BTLessEqualStrategyNumber, range->upper));
}
