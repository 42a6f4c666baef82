/*
 * exact_sum.c
 *		An exact sum from which values can be taken out again.
 *
 * A numeric sum shows as many decimals as its widest value, and one NaN hides
 * all the rest.  So beside the sum of the finite values we count the values of
 * each class: each scale, NaN and the two infinities.
 *
 * The SQL functions call it a tally; released scripts fix those names.
 */
#include "postgres.h"

#include "common/int.h"
#include "fmgr.h"
#include "utils/builtins.h"

#include "compat.h"
#include "refresh/stages/exact_sum.h"

/* The class of a finite value is its scale. */
enum
{
	CLASS_NAN = -3,
	CLASS_INFINITY,
	CLASS_MINUS_INFINITY
};

typedef struct ClassCount
{
	int64 class;
	int64 count;
} ClassCount;

/* Its parts grow by repalloc(), so they stay in the context where they were made. */
struct DtExactSum
{
	Numeric sum;
	int64 integers; /* a part of the sum that is yet to be added to it */
	int32 nclasses;
	ClassCount *classes; /* in ascending order */
};

static void
count_class(DtExactSum *state, int64 class, int64 count)
{
	int i = 0;

	while (i < state->nclasses && state->classes[i].class < class)
		i++;
	if (i == state->nclasses || state->classes[i].class != class)
	{
		state->classes = repalloc(state->classes, (state->nclasses + 1) * sizeof(ClassCount));
		memmove(&state->classes[i + 1],
				&state->classes[i],
				(state->nclasses++ - i) * sizeof(ClassCount));
		state->classes[i] = (ClassCount){class, 0};
	}

	state->classes[i].count += count;
	if (state->classes[i].count == 0)
		memmove(&state->classes[i],
				&state->classes[i + 1],
				(--state->nclasses - i) * sizeof(ClassCount));
}

static void
set_sum(DtExactSum *state, Numeric sum)
{
	if (VARSIZE(sum) > VARSIZE(state->sum))
		state->sum = repalloc(state->sum, VARSIZE(sum));
	memcpy(state->sum, sum, VARSIZE(sum));
	pfree(sum);
}

static void
add_to_sum(DtExactSum *state, Numeric value)
{
	set_sum(state, numeric_add_opt_error(state->sum, value, NULL));
}

/* The stored form: the number of classes, their counts, and the sum.  Nothing is aligned. */
static void
read_stored(DtExactSum *state, bytea *stored)
{
	const char *next = VARDATA_ANY(stored);
	const char *end = next + VARSIZE_ANY_EXHDR(stored);
	size_t size;

	memcpy(&state->nclasses, next, sizeof(int32));
	next += sizeof(int32);
	size = state->nclasses * sizeof(ClassCount);
	state->classes = memcpy(palloc(size), next, size);
	next += size;
	state->sum = memcpy(palloc(end - next), next, end - next);
}

DtExactSum *
dt_exact_sum_create(bytea *stored)
{
	DtExactSum *state = palloc0(sizeof(DtExactSum));

	if (stored != NULL)
		read_stored(state, stored);
	else
	{
		state->sum = int64_to_numeric(0);
		state->classes = palloc(sizeof(ClassCount));
	}
	return state;
}

static int64
class_of(Numeric value)
{
	if (numeric_is_nan(value))
		return CLASS_NAN;
	if (!numeric_is_inf(value))
		return DatumGetInt32(DirectFunctionCall1(numeric_scale, NumericGetDatum(value)));
	return DatumGetBool(DirectFunctionCall2(numeric_gt,
											NumericGetDatum(value),
											NumericGetDatum(int64_to_numeric(0)))) ?
			   CLASS_INFINITY :
			   CLASS_MINUS_INFINITY;
}

void
dt_exact_sum_add(DtExactSum *state, Numeric value, int64 weight)
{
	int64 class = class_of(value);

	count_class(state, class, weight);
	if (class < 0)
		return;
	if (weight == 1)
		add_to_sum(state, value);
	else if (weight == -1)
		set_sum(state, numeric_sub_opt_error(state->sum, value, NULL));
	else
		add_to_sum(state, numeric_mul_opt_error(value, int64_to_numeric(weight), NULL));
}

void
dt_exact_sum_add_integer(DtExactSum *state, int64 value, int64 weight)
{
	int64 sum;

	if (pg_mul_s64_overflow(value, weight, &sum) || pg_add_s64_overflow(state->integers, sum, &sum))
	{
		dt_exact_sum_add(state, int64_to_numeric(value), weight);
		return;
	}
	count_class(state, 0, weight);
	state->integers = sum;
}

bool
dt_exact_sum_is_sound(DtExactSum *state)
{
	for (int i = 0; i < state->nclasses; i++)
		if (state->classes[i].count < 0)
			return false;
	return true;
}

bytea *
dt_exact_sum_store(DtExactSum *state)
{
	size_t classes_size = state->nclasses * sizeof(ClassCount);
	int32 scale;
	Numeric sum;
	size_t size;
	bytea *stored;

	if (state->nclasses == 0)
		return NULL;

	/* This drops only zeros, left behind by wider values that have gone. */
	scale = Max(state->classes[state->nclasses - 1].class, 0);
	sum = state->sum;
	if (state->integers != 0)
		sum = numeric_add_opt_error(sum, int64_to_numeric(state->integers), NULL);
	if (class_of(sum) != scale)
		sum = DatumGetNumeric(
			DirectFunctionCall2(numeric_round, NumericGetDatum(sum), Int32GetDatum(scale)));

	size = VARHDRSZ + sizeof(int32) + classes_size + VARSIZE(sum);
	stored = palloc(size);
	SET_VARSIZE(stored, size);
	memcpy(VARDATA(stored), &state->nclasses, sizeof(int32));
	memcpy(VARDATA(stored) + sizeof(int32), state->classes, classes_size);
	memcpy(VARDATA(stored) + sizeof(int32) + classes_size, sum, VARSIZE(sum));
	return stored;
}

/* The sum, as the built-in aggregate gives it. */
static Numeric
total(DtExactSum *state, int64 *count)
{
	static const char *const special_values[] = {"NaN", "Infinity", "-Infinity"};

	*count = 0;
	for (int i = 0; i < state->nclasses; i++)
	{
		int64 class = state->classes[i].class;

		*count += state->classes[i].count;
		if (class < 0)
			add_to_sum(state,
					   DatumGetNumeric(
						   DirectFunctionCall3(numeric_in,
											   CStringGetDatum(special_values[class - CLASS_NAN]),
											   ObjectIdGetDatum(InvalidOid),
											   Int32GetDatum(-1))));
	}
	return state->sum;
}

PG_FUNCTION_INFO_V1(dt_sql_tally_sum);

Datum
dt_sql_tally_sum(PG_FUNCTION_ARGS)
{
	int64 count;

	PG_RETURN_NUMERIC(total(dt_exact_sum_create(PG_GETARG_BYTEA_PP(0)), &count));
}

PG_FUNCTION_INFO_V1(dt_sql_tally_avg);

Datum
dt_sql_tally_avg(PG_FUNCTION_ARGS)
{
	int64 count;
	Numeric sum = total(dt_exact_sum_create(PG_GETARG_BYTEA_PP(0)), &count);

	PG_RETURN_NUMERIC(numeric_div_opt_error(sum, int64_to_numeric(count), NULL));
}

static Numeric
times(Numeric a, Numeric b)
{
	return numeric_mul_opt_error(a, b, NULL);
}

static Numeric
minus(Numeric a, Numeric b)
{
	return numeric_sub_opt_error(a, b, NULL);
}

static int
compare(Numeric a, Numeric b)
{
	return DatumGetInt32(DirectFunctionCall2(numeric_cmp, NumericGetDatum(a), NumericGetDatum(b)));
}

/* To the scale of its argument.  sqrt() gives more digits, so beware of rounding twice. */
static Numeric
square_root(Numeric value)
{
	Datum scale = DirectFunctionCall1(numeric_scale, NumericGetDatum(value));
	Datum exact = DirectFunctionCall1(numeric_sqrt, NumericGetDatum(value));
	Numeric root = DatumGetNumeric(exact);
	Numeric nearest = DatumGetNumeric(DirectFunctionCall2(numeric_round, exact, scale));
	Numeric below = DatumGetNumeric(DirectFunctionCall2(numeric_trunc, exact, scale));
	bool is_halfway = compare(minus(nearest, root), minus(root, below)) == 0;

	return is_halfway && compare(times(root, root), value) > 0 ? below : nearest;
}

/* From the sums of the values and of their squares, digit for digit as the built-ins give it. */
PG_FUNCTION_INFO_V1(dt_sql_tally_variance);

Datum
dt_sql_tally_variance(PG_FUNCTION_ARGS)
{
	int64 count;
	Numeric sum = total(dt_exact_sum_create(PG_GETARG_BYTEA_PP(0)), &count);
	Numeric squares = total(dt_exact_sum_create(PG_GETARG_BYTEA_PP(1)), &count);
	bool sample = PG_GETARG_BOOL(2);
	Numeric n = int64_to_numeric(count);
	Numeric spread = minus(times(n, squares), times(sum, sum));
	Numeric variance;

	if (sample && count <= 1)
		PG_RETURN_NULL();
	if (numeric_is_nan(spread))
		PG_RETURN_NUMERIC(spread);

	/* The built-ins keep more decimals than a numeric holds.  This error has the query run. */
	if (class_of(squares) < 2 * class_of(sum))
		ereport(ERROR,
				errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("value has too many decimal digits to be squared exactly"));
	if (compare(spread, int64_to_numeric(0)) <= 0)
		PG_RETURN_NUMERIC(int64_to_numeric(0));

	variance = numeric_div_opt_error(spread, times(n, int64_to_numeric(count - sample)), NULL);
	PG_RETURN_NUMERIC(PG_GETARG_BOOL(3) ? square_root(variance) : variance);
}

/* The state for so many values with this sum, from which none but integers can be taken out. */
PG_FUNCTION_INFO_V1(dt_sql_tally_of);

Datum
dt_sql_tally_of(PG_FUNCTION_ARGS)
{
	DtExactSum *state = dt_exact_sum_create(NULL);
	Numeric sum = PG_GETARG_NUMERIC(1);
	int64 class = class_of(sum);

	count_class(state, class, PG_GETARG_INT64(0));
	if (class >= 0)
		add_to_sum(state, sum);
	PG_RETURN_BYTEA_P(dt_exact_sum_store(state));
}

/* The rest make up the aggregate, whose state is NULL until it meets a value. */

static DtExactSum *
aggregate_state(FunctionCallInfo fcinfo)
{
	MemoryContext context;
	DtExactSum *state;

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR, "aggregate function called in non-aggregate context");
	if (!PG_ARGISNULL(0))
		return (DtExactSum *) PG_GETARG_POINTER(0);

	context = MemoryContextSwitchTo(context);
	state = dt_exact_sum_create(NULL);
	MemoryContextSwitchTo(context);
	return state;
}

PG_FUNCTION_INFO_V1(dt_sql_tally_add);

Datum
dt_sql_tally_add(PG_FUNCTION_ARGS)
{
	DtExactSum *state;

	if (PG_ARGISNULL(1))
		return dt_aggregate_unchanged_state(fcinfo);
	state = aggregate_state(fcinfo);
	dt_exact_sum_add(state, PG_GETARG_NUMERIC(1), 1);
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(dt_sql_tally_combine);

Datum
dt_sql_tally_combine(PG_FUNCTION_ARGS)
{
	DtExactSum *state;
	DtExactSum *other;

	if (PG_ARGISNULL(1))
		return dt_aggregate_unchanged_state(fcinfo);
	state = aggregate_state(fcinfo);
	other = (DtExactSum *) PG_GETARG_POINTER(1);
	for (int i = 0; i < other->nclasses; i++)
		count_class(state, other->classes[i].class, other->classes[i].count);
	add_to_sum(state, other->sum);
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(dt_sql_tally_pack);

Datum
dt_sql_tally_pack(PG_FUNCTION_ARGS)
{
	PG_RETURN_BYTEA_P(dt_exact_sum_store((DtExactSum *) PG_GETARG_POINTER(0)));
}

PG_FUNCTION_INFO_V1(dt_sql_tally_unpack);

Datum
dt_sql_tally_unpack(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(dt_exact_sum_create(PG_GETARG_BYTEA_PP(0)));
}
