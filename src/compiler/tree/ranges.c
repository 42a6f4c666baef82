/*
 * ranges.c
 *		Find out how a join's inequalities let an index find the rows of an input.
 *
 * "since <= at AND at < until" suits a btree on "at", but no index on the other side.
 * "during @> at" suits only one on "during".  So we derive, for each direction, conditions
 * that do suit one.  They may let more rows through, since the join's own still apply.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_oper.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "compat.h"
#include "compiler/tree/clock.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/ranges.h"

enum
{
	LOW,
	HIGH
};

/* sides[LOW] <= sides[HIGH], as a condition of the join says or implies. */
typedef struct Inequality
{
	Expr *sides[2];
	bool open[2];	 /* it also holds where that side is NULL */
	bool is_strict;	 /* the condition rejects NULL on a side that is not open */
	bool is_written; /* the condition is a plain comparison of the two */
	bool is_shifted; /* a constant has been moved from one side to the other */
} Inequality;

/* The types for which conditions are derived. */
typedef struct Scale
{
	const char *extremes[2];
	Oid type;

	/* A range type in which no closed range overflows, as one that ends at INT_MAX would. */
	Oid range;
	Oid subtype;
	Oid constructor;
} Scale;

static const Scale scales[] = {
	{{"-32768", "32767"}, INT2OID, INT8RANGEOID, INT8OID, F_INT8RANGE_INT8_INT8_TEXT},
	{{"-2147483648", "2147483647"}, INT4OID, INT8RANGEOID, INT8OID, F_INT8RANGE_INT8_INT8_TEXT},
	{{"-9223372036854775808", "9223372036854775807"},
	 INT8OID,
	 NUMRANGEOID,
	 NUMERICOID,
	 F_NUMRANGE_NUMERIC_NUMERIC_TEXT},
	{{"-Infinity", "NaN"}, NUMERICOID, NUMRANGEOID, NUMERICOID, F_NUMRANGE_NUMERIC_NUMERIC_TEXT},
	{{"-infinity", "infinity"}, DATEOID, DATERANGEOID, DATEOID, F_DATERANGE_DATE_DATE_TEXT},
	{{"-infinity", "infinity"},
	 TIMESTAMPOID,
	 TSRANGEOID,
	 TIMESTAMPOID,
	 F_TSRANGE_TIMESTAMP_TIMESTAMP_TEXT},
	{{"-infinity", "infinity"},
	 TIMESTAMPTZOID,
	 TSTZRANGEOID,
	 TIMESTAMPTZOID,
	 F_TSTZRANGE_TIMESTAMPTZ_TIMESTAMPTZ_TEXT},
};

static Oid
type_of(Expr *value)
{
	return exprType((Node *) value);
}

static const Scale *
scale_of(Expr *value)
{
	for (int i = 0; i < lengthof(scales); i++)
		if (scales[i].type == type_of(value))
			return &scales[i];
	return NULL;
}

/* Do both have a scale, on which converting one to the other keeps the order? */
static bool
share_scale(Expr *a, Expr *b)
{
	if (scale_of(a) == NULL || scale_of(b) == NULL)
		return false;
	return type_of(a) == type_of(b) ||
		   (type_of(a) != TIMESTAMPTZOID && type_of(b) != TIMESTAMPTZOID) ||
		   type_of(a) == DATEOID || type_of(b) == DATEOID;
}

static Expr *
literal(Oid type, const char *text)
{
	Type tuple = typeidType(type);
	Datum value = stringTypeDatum(tuple, pstrdup(text), -1);
	Const *constant =
		makeConst(type, -1, InvalidOid, typeLen(tuple), value, false, typeByVal(tuple));

	ReleaseSysCache(tuple);
	return (Expr *) constant;
}

/* The operands are of the types above, so the operator is a built-in one without a collation. */
static Expr *
apply(const char *operator, Expr * left, Expr *right)
{
	List *name = list_make2(makeString("pg_catalog"), makeString(pstrdup(operator)));

	return make_op(make_parsestate(NULL),
				   name,
				   (Node *) copyObject(left),
				   (Node *) copyObject(right),
				   NULL,
				   -1);
}

/* Collect the inequalities. */

static Inequality *
inequality(Expr *low, Expr *high)
{
	Inequality *result = palloc0(sizeof(Inequality));

	*result = (Inequality){{low, high}, .is_strict = true};
	return result;
}

static Inequality *
from_comparison(Node *qual)
{
	OpExpr *comparison = (OpExpr *) qual;
	Inequality *result;
	int strategy;

	if (!dt_expr_is_comparison(qual))
		return NULL;
	strategy = get_op_opfamily_strategy(comparison->opno,
										lookup_type_cache(exprType(linitial(comparison->args)),
														  TYPECACHE_BTREE_OPFAMILY)
											->btree_opf);
	if (strategy == InvalidStrategy || strategy == BTEqualStrategyNumber)
		return NULL;
	result = inequality(list_nth(comparison->args, strategy > BTEqualStrategyNumber),
						list_nth(comparison->args, strategy < BTEqualStrategyNumber));
	result->is_written = true;
	return result;
}

/* As in "until IS NULL OR at < until". */
static Inequality *
from_open_comparison(Node *qual)
{
	List *arms = is_orclause(qual) ? ((BoolExpr *) qual)->args : NIL;

	for (int i = 0; i < 2 && list_length(arms) == 2; i++)
	{
		NullTest *test = list_nth(arms, i);
		Inequality *result = from_comparison(list_nth(arms, 1 - i));

		if (result == NULL || !IsA(test, NullTest) || test->nulltesttype != IS_NULL ||
			!share_scale(result->sides[LOW], result->sides[HIGH]))
			continue;
		for (int side = LOW; side <= HIGH; side++)
			result->open[side] = equal(test->arg, result->sides[side]);
		result->is_strict = result->is_written = false;
		return result->open[LOW] != result->open[HIGH] ? result : NULL;
	}
	return NULL;
}

static bool
is_constructed(Expr *range)
{
	FuncExpr *call = (FuncExpr *) range;

	return IsA(range, FuncExpr) && call->funcid < FirstNormalObjectId &&
		   strcmp(get_func_name(call->funcid), format_type_be(call->funcresulttype)) == 0 &&
		   list_length(call->args) >= 2;
}

static Expr *
extreme(Expr *value, int side)
{
	return literal(type_of(value), scale_of(value)->extremes[side]);
}

/* NULL for an empty range, so that nothing is within it. */
static Expr *
end_of(Expr *range, Expr *element, int side)
{
	Expr *is_infinite = dt_expr_builtin(side == LOW ? F_LOWER_INF_ANYRANGE : F_UPPER_INF_ANYRANGE,
										list_make1(range));
	FuncExpr *end = (FuncExpr *) dt_expr_builtin(side == LOW ? F_LOWER_ANYRANGE : F_UPPER_ANYRANGE,
												 list_make1(range));

	end->funcresulttype = type_of(element);
	return dt_expr_when(is_infinite, extreme(element, side), (Expr *) end);
}

static List *
from_containment(Node *qual)
{
	Oid opno = IsA(qual, OpExpr) ? ((OpExpr *) qual)->opno : InvalidOid;
	List *result = NIL;
	Expr *range;
	Expr *element;

	if (opno != OID_RANGE_CONTAINS_ELEM_OP && opno != OID_RANGE_ELEM_CONTAINED_OP)
		return NIL;
	range = list_nth(((OpExpr *) qual)->args, opno == OID_RANGE_ELEM_CONTAINED_OP);
	element = list_nth(((OpExpr *) qual)->args, opno == OID_RANGE_CONTAINS_ELEM_OP);

	/* A user's range type may have its own order. */
	if (type_of(range) >= FirstNormalObjectId || scale_of(element) == NULL)
		return NIL;
	for (int side = LOW; side <= HIGH; side++)
	{
		Inequality *bound = inequality(element, element);

		bound->open[side] = is_constructed(range);
		bound->sides[side] = bound->open[side] ? list_nth(((FuncExpr *) range)->args, side) :
												 end_of(range, element, side);
		result = lappend(result, bound);
	}
	return result;
}

/* How far adding the constant and taking it away again can leave a value from where it was. */
static const char *
slack_of(Const *constant, bool has_time_zone)
{
	Interval *span = constant->consttype == INTERVALOID ? DatumGetIntervalP(constant->constvalue) :
														  NULL;

	if (span != NULL && span->month != 0)
		return "216 hours";
	return span != NULL && span->day != 0 && has_time_zone ? "25 hours" : NULL;
}

/* The constant of "value + constant" or "value - constant", if that is how it is computed. */
static Const *
shift_of(Expr *value)
{
	OpExpr *sum = (OpExpr *) value;
	Const *constant;

	if (!IsA(value, OpExpr) || sum->opno >= FirstNormalObjectId || list_length(sum->args) != 2 ||
		(strcmp(get_opname(sum->opno), "+") != 0 && strcmp(get_opname(sum->opno), "-") != 0) ||
		!share_scale(value, linitial(sum->args)))
		return NULL;
	constant = dt_expr_constant(lsecond(sum->args));
	if (constant == NULL)
		return NULL;
	if (constant->consttype == NUMERICOID)
	{
		Numeric number = DatumGetNumeric(constant->constvalue);

		return numeric_is_nan(number) || numeric_is_inf(number) ? NULL : constant;
	}
	if (constant->consttype == INTERVALOID)
		return dt_interval_infinity(DatumGetIntervalP(constant->constvalue)) == 0 ? constant : NULL;
	return constant->consttype == INT2OID || constant->consttype == INT4OID ||
				   constant->consttype == INT8OID ?
			   constant :
			   NULL;
}

/* The nearest bigint to which the integer can be added, or from which it can be taken. */
static Expr *
leave_room(Expr *value, bool adds, Expr *step)
{
	Const *wide = (Const *) eval_const_expressions(NULL, (Node *) dt_expr_cast(step, INT8OID));
	int side = (DatumGetInt64(wide->constvalue) >= 0) == adds ? HIGH : LOW;

	return dt_expr_min_max(side == HIGH ? IS_LEAST : IS_GREATEST,
						   value,
						   apply(adds ? "-" : "+", extreme(value, side), step));
}

/* Moves a constant from one side to the other, as a band join needs for its way back. */
static Inequality *
shifted(Inequality *original, int side)
{
	OpExpr *sum = (OpExpr *) original->sides[side];
	Expr *other = original->sides[!side];
	Const *constant = shift_of((Expr *) sum);
	Inequality *result;
	const char *slack;
	bool adds;

	/* A number of days can be added only to a date. */
	if (constant == NULL || !share_scale((Expr *) sum, other) ||
		!share_scale(linitial(sum->args), other) ||
		(sum->opresulttype == DATEOID && type_of(other) != DATEOID))
		return NULL;
	slack = slack_of(constant, sum->opresulttype == TIMESTAMPTZOID);
	adds = strcmp(get_opname(sum->opno), "-") == 0;
	if (scale_of(other)->subtype == INT8OID)
		other = dt_expr_cast(other, INT8OID);
	else if (type_of(other) == INT8OID && constant->consttype != NUMERICOID)
		other = leave_room(other, adds, (Expr *) constant);
	else if (type_of(other) == DATEOID && sum->opresulttype == TIMESTAMPTZOID)
		other = dt_expr_cast(other, TIMESTAMPTZOID);
	else if (type_of(other) == TIMESTAMPTZOID && sum->opresulttype != TIMESTAMPTZOID)
		return NULL;

	other = apply(adds ? "+" : "-", other, (Expr *) constant);
	if (slack != NULL)
		other = apply(side == LOW ? "+" : "-", other, literal(INTERVALOID, slack));
	result = inequality(other, other);
	result->sides[side] = linitial(sum->args);
	result->is_shifted = true;
	return result;
}

/* An instant as a local time, by whichever offset in force around it gives the widest bound. */
static Expr *
as_local_bound(Expr *instant, int side)
{
	Expr *margin = literal(INTERVALOID, "25 hours");
	Expr *earlier = apply("+", dt_expr_cast(apply("-", instant, margin), TIMESTAMPOID), margin);
	Expr *later = apply("-", dt_expr_cast(apply("+", instant, margin), TIMESTAMPOID), margin);

	return dt_expr_min_max(side == LOW ? IS_LEAST : IS_GREATEST, earlier, later);
}

/* Snowflake's dialect converts a local time before it compares that with an instant. */
static Expr *
without_zone(Expr *value)
{
	FuncExpr *cast = (FuncExpr *) value;

	return IsA(value, FuncExpr) &&
				   (cast->funcid == F_TIMESTAMPTZ_TIMESTAMP || cast->funcid == F_TIMESTAMPTZ_DATE) ?
			   linitial(cast->args) :
			   value;
}

Expr *
dt_ranges_shifted_value(Expr *sum)
{
	Expr *local = without_zone(sum);

	if (shift_of(local) != NULL)
		return linitial(((OpExpr *) local)->args);
	return local != sum ? local : NULL;
}

List *
dt_ranges_unshift(Node *comparison)
{
	Inequality *implied = from_comparison(comparison);
	int side = implied != NULL && dt_expr_vars((Node *) implied->sides[LOW]) != NIL ? LOW : HIGH;
	Expr **value;
	Expr **bound;

	if (implied == NULL)
		return NIL;
	value = &implied->sides[side];
	bound = &implied->sides[!side];
	if (dt_expr_vars((Node *) *bound) != NIL || dt_ranges_shifted_value(*value) == NULL)
		return NIL;
	if (type_of(*bound) == TIMESTAMPTZOID)
	{
		*value = without_zone(*value);
		if (type_of(*value) == TIMESTAMPOID)
			*bound = as_local_bound(*bound, !side);
	}
	if (shift_of(*value) != NULL && (implied = shifted(implied, side)) == NULL)
		return NIL;
	return list_make1(apply("<=", implied->sides[LOW], implied->sides[HIGH]));
}

static List *
find_inequalities(List *quals)
{
	List *found = NIL;

	foreach_ptr(Node, qual, quals)
	{
		Inequality *one;

		if (dt_clock_is_read(qual))
			continue;
		if ((one = from_comparison(qual)) == NULL && (one = from_open_comparison(qual)) == NULL)
		{
			found = list_concat(found, from_containment(qual));
			continue;
		}
		found = lappend(found, one);
		for (int side = LOW; side <= HIGH && one->is_written; side++)
		{
			Inequality *moved = shifted(one, side);

			if (moved != NULL)
				found = lappend(found, moved);
		}
	}
	return found;
}

/* Make a lookup of them. */

static bool
leads_into(DtOp *input, Expr *value, Expr *other)
{
	Bitmapset *others = dt_expr_ops((Node *) other);

	return dt_reads_only((Node *) value, input) && !bms_is_empty(others) &&
		   !bms_is_member(input->id, others);
}

/* The side, with the extreme of the other side's type where it is open. */
static Expr *
limit_of(Inequality *bound, int side)
{
	Expr *limit = bound->sides[side];

	if (!bound->open[side])
		return limit;
	return dt_expr_coalesce(limit, extreme(limit, side));
}

/* "bounds" have the input's value on their LOW side and on their HIGH side. */
static DtRangeLookup *
look_up_point(Inequality **bounds)
{
	DtRangeLookup *lookup = palloc0(sizeof(DtRangeLookup));

	lookup->point = bounds[LOW]->sides[LOW];
	if (!equal(lookup->point, bounds[HIGH]->sides[HIGH]) || bounds[LOW]->open[LOW] ||
		bounds[HIGH]->open[HIGH])
		return NULL;
	for (int side = LOW; side <= HIGH; side++)
	{
		Expr *limit = bounds[side]->sides[!side];

		/* The greatest value of a narrower type does not stand for all. */
		if (bounds[side]->is_written ||
			(bounds[side]->open[!side] && type_of(limit) != type_of(lookup->point) &&
			 TypeCategory(type_of(limit)) == TYPCATEGORY_NUMERIC))
			continue;
		lookup->hints =
			lappend(lookup->hints,
					apply(side == LOW ? "<=" : ">=", lookup->point, limit_of(bounds[side], !side)));
	}
	return lookup;
}

/* Unlike least(), it keeps a NULL, which stands for no bound. */
static Expr *
start_before(Expr *start, Expr *end)
{
	return dt_expr_when(apply(">", start, end), end, start);
}

static Expr *
closed_range(const Scale *scale, Expr *low, Expr *high)
{
	Const *flags =
		makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1, CStringGetTextDatum("[]"), false, false);
	Expr *range = dt_expr_builtin(scale->constructor,
								  list_make3(dt_expr_cast(low, scale->subtype),
											 dt_expr_cast(high, scale->subtype),
											 flags));

	/* As the parser has it in the definition of an index. */
	exprSetInputCollation((Node *) range, DEFAULT_COLLATION_OID);
	return range;
}

/*
 * The input's rows start before one value and end after another, which is often the same.
 * An index on the range must accept a row that ends before it starts.
 */
static DtRangeLookup *
look_up_interval(Inequality **bounds)
{
	DtRangeLookup *lookup = palloc0(sizeof(DtRangeLookup));
	Expr *start = bounds[LOW]->sides[LOW];
	Expr *end = bounds[HIGH]->sides[HIGH];
	Expr *first = bounds[HIGH]->sides[LOW];
	Expr *last = bounds[LOW]->sides[HIGH];
	const Scale *scale = scale_of(start);

	if (bounds[LOW]->is_shifted || bounds[HIGH]->is_shifted || bounds[LOW]->open[HIGH] ||
		bounds[HIGH]->open[LOW] || equal(start, end) || type_of(start) != type_of(end) ||
		type_of(first) != type_of(last) ||
		(!equal(first, last) && !(bounds[LOW]->is_strict && bounds[HIGH]->is_strict)))
		return NULL;
	if (bounds[LOW]->is_written && bounds[HIGH]->is_written)
		lookup->ends = list_make2(end, start);
	if (!share_scale(start, first))
		return lookup->ends != NIL ? lookup : NULL;

	/* No bigint holds NaN, or a huge number. */
	if (type_of(first) == NUMERICOID)
		scale = scale_of(first);

	start = bounds[LOW]->open[LOW] ? start_before(start, end) :
									 dt_expr_min_max(IS_LEAST, start, end);
	lookup->range = closed_range(scale, start, end);
	if (equal(first, last))
		lookup->hints = list_make1(apply("@>", lookup->range, dt_expr_cast(first, scale->subtype)));
	else
		lookup->hints = list_make1(apply("&&",
										 lookup->range,
										 closed_range(scale,
													  dt_expr_min_max(IS_LEAST, first, last),
													  dt_expr_min_max(IS_GREATEST, first, last))));
	return lookup;
}

static DtRangeLookup *
look_up_pairs(List *inequalities, DtOp *input, DtRangeLookup *(*look_up)(Inequality **bounds))
{
	foreach_ptr(Inequality, upper, inequalities)
		foreach_ptr(Inequality, lower, inequalities)
		{
			DtRangeLookup *lookup;

			if (!(upper->is_strict || lower->is_strict) ||
				!leads_into(input, upper->sides[LOW], upper->sides[HIGH]) ||
				!leads_into(input, lower->sides[HIGH], lower->sides[LOW]) ||
				(lookup = look_up((Inequality *[]){upper, lower})) == NULL)
				continue;
			return lookup;
		}
	return NULL;
}

/* A range that the query constructs would fail an index on a row that ends before it starts. */
static DtRangeLookup *
look_up_operand(OpExpr *test, int position)
{
	DtRangeLookup *lookup = palloc0(sizeof(DtRangeLookup));
	List *ends;

	lookup->range = lookup->written = list_nth(test->args, position);
	if (!is_constructed(lookup->range))
		return lookup;

	test = copyObject(test);
	if (position != 0)
		CommuteOpExpr(test);
	lookup->range = linitial(test->args);
	ends = ((FuncExpr *) lookup->range)->args;
	linitial(ends) = start_before(linitial(ends), lsecond(ends));
	lookup->hints = list_make1(test);
	return lookup;
}

/* A range that the query itself compares. */
static DtRangeLookup *
look_up_range(List *quals, DtOp *input)
{
	foreach_ptr(OpExpr, test, quals)
	{
		Oid opno = IsA(test, OpExpr) ? test->opno : InvalidOid;

		if (opno != OID_RANGE_CONTAINS_ELEM_OP && opno != OID_RANGE_ELEM_CONTAINED_OP &&
			opno != OID_RANGE_CONTAINS_OP && opno != OID_RANGE_CONTAINED_OP &&
			opno != OID_RANGE_OVERLAP_OP)
			continue;
		for (int i = 0; i < 2; i++)
		{
			Expr *range = list_nth(test->args, i);

			if (type_is_range(type_of(range)) && leads_into(input, range, list_nth(test->args, !i)))
				return look_up_operand(test, i);
		}
	}
	return NULL;
}

static DtRangeLookup *
find_lookup(List *quals, DtOp *input)
{
	List *inequalities = find_inequalities(quals);
	DtRangeLookup *lookup = look_up_pairs(inequalities, input, look_up_point);

	if (lookup == NULL)
		lookup = look_up_range(quals, input);
	return lookup != NULL ? lookup : look_up_pairs(inequalities, input, look_up_interval);
}

/* The conditions that join input "to" with "from", or if that is NULL with any other. */
static List *
joining(DtOp *join, DtOp *from, DtOp *to)
{
	List *quals = NIL;

	foreach_ptr(Node, qual, join->quals)
		if (dt_reads(qual, to) && (from != NULL ? dt_reads(qual, from) : !dt_reads_only(qual, to)))
			quals = lappend(quals, qual);
	return quals;
}

DtRangeLookup *
dt_ranges_lookup(DtOp *join, DtOp *from, DtOp *to)
{
	return find_lookup(joining(join, from, to), to);
}

/* They are not leakproof, so a barrier gets none. */
static void
add_hints(DtOp *join, void *unused)
{
	if ((join->kind != DT_OP_SELECT && join->kind != DT_OP_OUTER) || join->barrier)
		return;
	foreach_ptr(DtOp, input, join->inputs)
	{
		DtRangeLookup *lookup = find_lookup(joining(join, NULL, input), input);

		if (lookup != NULL)
			join->hints = list_concat_copy(join->hints, lookup->hints);
	}
}

void
dt_ranges_add_hints(DtTree *tree)
{
	dt_tree_walk(tree, add_hints, NULL);
}
