/*
 * ranges.c
 *		Cut the values of a type into the ranges that EVERY asks for.
 *
 * Steps are taken only between two limits, where every bound can be computed and stored.  One
 * range holds all that is below those, and another all that is above, with infinity and NaN.
 */
#include "postgres.h"

#include <float.h>

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "base/duration.h"
#include "refresh/partitions/ranges.h"

#define ORIGIN_YEAR 2000
#define FIRST_MONDAY (2 * USECS_PER_DAY)
#define MAX_STEP_YEARS 1000

struct DtRanges
{
	Oid type; /* not a domain */
	bool is_time;
	Datum least; /* the limits */
	Datum greatest;

	Datum number; /* the step of a number, as a numeric */
	int32 months; /* that of a time is one of these two */
	int64 microseconds;
	bool by_calendar; /* a day is from midnight to midnight, however long that takes */
};

static int
compare(const DtRanges *ranges, Datum a, Datum b)
{
	TypeCacheEntry *type = lookup_type_cache(ranges->type, TYPECACHE_CMP_PROC_FINFO);

	return DatumGetInt32(FunctionCall2(&type->cmp_proc_finfo, a, b));
}

static Datum
read_value(Oid type, const char *text)
{
	Oid function;
	Oid parameter;

	getTypeInputInfo(type, &function, &parameter);
	return OidInputFunctionCall(function, unconstify(char *, text), parameter, -1);
}

static void
require(bool condition, Form_pg_attribute column, const char *step, const char *rule)
{
	if (!condition)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot partition column \"%s\" of type %s every \"%s\"",
					   NameStr(column->attname),
					   format_type_with_typemod(column->atttypid, column->atttypmod),
					   step),
				errdetail_internal("%s", rule));
}

/* Numbers */

static Datum
numeric_from(const char *text)
{
	return read_value(NUMERICOID, text);
}

static char *
numeric_text(Datum number)
{
	return DatumGetCString(DirectFunctionCall1(numeric_out, number));
}

static int
numeric_order(Datum a, Datum b)
{
	return DatumGetInt32(DirectFunctionCall2(numeric_cmp, a, b));
}

/* A float's shortest digits compare with a bound as the float does with the bound's float. */
static Datum
as_numeric(Oid type, Datum value)
{
	switch (type)
	{
		case INT2OID:
			return DirectFunctionCall1(int2_numeric, value);
		case INT4OID:
			return DirectFunctionCall1(int4_numeric, value);
		case INT8OID:
			return DirectFunctionCall1(int8_numeric, value);
		case FLOAT4OID:
			return numeric_from(float_to_shortest_decimal(DatumGetFloat4(value)));
		case FLOAT8OID:
			return numeric_from(double_to_shortest_decimal(DatumGetFloat8(value)));
		default:
			return value;
	}
}

static void
set_limits(DtRanges *ranges, const char *least, const char *greatest)
{
	ranges->least = read_value(ranges->type, least);
	ranges->greatest = read_value(ranges->type, greatest);
}

static void
set_symmetric_limits(DtRanges *ranges, const char *greatest)
{
	set_limits(ranges, psprintf("-%s", greatest), greatest);
}

/* Returns how many decimal places a bound can have. */
static int
limit_numbers(DtRanges *ranges, int32 typmod)
{
	int places = DatumGetInt32(DirectFunctionCall1(numeric_min_scale, ranges->number));
	int digits = ranges->type == FLOAT4OID ? FLT_DIG : DBL_DIG;

	if (ranges->type == INT2OID)
		set_limits(ranges, "-32768", "32767");
	else if (ranges->type == INT4OID)
		set_limits(ranges, "-2147483648", "2147483647");
	else if (ranges->type == INT8OID)
		set_limits(ranges, "-9223372036854775808", "9223372036854775807");
	else if (ranges->type != NUMERICOID)
	{
		set_symmetric_limits(ranges, psprintf("1e%d", digits - Min(places, digits)));
		return digits;
	}
	else if (typmod < 0)
	{
		set_symmetric_limits(ranges, "1e100");
		return 100;
	}
	else
	{
		const char *declared = DatumGetCString(
			DirectFunctionCall1(numerictypmodout, Int32GetDatum(typmod)));
		int precision = (int) strtol(declared + strlen("("), NULL, 10);
		int scale = (int) strtol(strchr(declared, ',') + 1, NULL, 10);
		char *nines = memset(palloc0(precision + 1), '9', precision);

		set_symmetric_limits(ranges, psprintf("%se%d", nines, -scale));
		return scale;
	}
	return 0;
}

static void
step_by_number(DtRanges *ranges, Form_pg_attribute column, int32 typmod, const char *step)
{
	int places;

	require(step[0] != '\0' && step[strspn(step, "0123456789.eE+-")] == '\0',
			column,
			step,
			"The step must be a number.");
	ranges->number = numeric_from(step);
	require(numeric_order(ranges->number, numeric_from("0")) > 0,
			column,
			step,
			"The step must be more than zero.");
	places = limit_numbers(ranges, typmod);
	require(numeric_order(ranges->number,
						  DirectFunctionCall2(numeric_round,
											  ranges->number,
											  Int32GetDatum(places))) == 0,
			column,
			step,
			"The step is finer than the type.");
}

static Datum
number_within_limits(const DtRanges *ranges, Datum number)
{
	if (numeric_order(number, as_numeric(ranges->type, ranges->least)) <= 0)
		return ranges->least;
	if (numeric_order(number, as_numeric(ranges->type, ranges->greatest)) >= 0)
		return ranges->greatest;
	return read_value(ranges->type, numeric_text(DirectFunctionCall1(numeric_trim_scale, number)));
}

static DtRange
range_of_number(const DtRanges *ranges, Datum value)
{
	Datum number = as_numeric(ranges->type, value);
	Datum lower = DirectFunctionCall2(numeric_sub,
									  number,
									  DirectFunctionCall2(numeric_mod, number, ranges->number));

	if (numeric_order(lower, number) > 0)
		lower = DirectFunctionCall2(numeric_sub, lower, ranges->number);
	return (DtRange){number_within_limits(ranges, lower),
					 number_within_limits(ranges,
										  DirectFunctionCall2(numeric_add, lower, ranges->number))};
}

/* Times */

static void
step_by_interval(DtRanges *ranges, Form_pg_attribute column, const char *step)
{
	const char *flaw = dt_duration_flaw(step);
	int64 unit = ranges->type == DATEOID ? USECS_PER_DAY : USECS_PER_SEC;
	Interval *interval;
	int64 length;

	require(!dt_duration_is_number(step),
			column,
			step,
			"The step must be an interval with a unit, such as '1 day'.");
	require(flaw == NULL, column, step, flaw);
	interval = DatumGetIntervalP(read_value(INTERVALOID, step));
	require(dt_duration_parse(step, &length) && length > 0 && interval->month >= 0 &&
				length <= USECS_PER_DAY * 365 * MAX_STEP_YEARS,
			column,
			step,
			"The step must be more than zero, and at most 1000 years.");
	require(interval->month == 0 || (interval->day == 0 && interval->time == 0),
			column,
			step,
			"The step cannot have both months and shorter units.");
	require(length % unit == 0,
			column,
			step,
			ranges->type == DATEOID ? "The step must be whole days." :
									  "The step must be whole seconds.");

	ranges->months = interval->month;
	ranges->microseconds = length;
	ranges->by_calendar = length % USECS_PER_DAY == 0;
	set_limits(ranges, "0001-01-01", "10000-01-01");
}

static int64
floor_divide(int64 a, int64 b)
{
	return a / b - (a % b < 0 ? 1 : 0);
}

static Timestamp
local_time(const DtRanges *ranges, Datum value)
{
	if (ranges->type == DATEOID)
		return DatumGetDateADT(value) * USECS_PER_DAY;
	if (ranges->type == TIMESTAMPTZOID)
		value = DirectFunctionCall1(timestamptz_timestamp, value);
	return DatumGetTimestamp(value);
}

static Datum
from_local_time(const DtRanges *ranges, Timestamp time)
{
	if (ranges->type == DATEOID)
		return DateADTGetDatum((DateADT) (time / USECS_PER_DAY));
	if (ranges->type == TIMESTAMPTZOID)
		return DirectFunctionCall1(timestamp_timestamptz, TimestampGetDatum(time));
	return TimestampGetDatum(time);
}

static struct pg_tm
split_time(Timestamp time)
{
	struct pg_tm fields;
	fsec_t fraction;

	if (timestamp2tm(time, NULL, &fields, &fraction, NULL, NULL) != 0)
		elog(ERROR, "timestamp out of range");
	return fields;
}

/* Where the step with this number begins.  Number 0 is the first of the year 2000. */
static Datum
start_of_step(const DtRanges *ranges, int64 number)
{
	int64 months = number * ranges->months;
	int64 years = floor_divide(months, MONTHS_PER_YEAR);
	int64 elapsed = number * ranges->microseconds;

	if (ranges->months > 0)
		return from_local_time(ranges,
							   (date2j((int) (ORIGIN_YEAR + years),
									   (int) (months - years * MONTHS_PER_YEAR) + 1,
									   1) -
								POSTGRES_EPOCH_JDATE) *
								   USECS_PER_DAY);
	if (!ranges->by_calendar)
		return TimestampGetDatum(DatumGetTimestamp(from_local_time(ranges, 0)) + elapsed);
	return from_local_time(ranges,
						   elapsed + (ranges->microseconds % (7 * USECS_PER_DAY) == 0 ?
										  FIRST_MONDAY :
										  0));
}

/* About the number of the step that holds the value. */
static int64
guess_step(const DtRanges *ranges, Datum value)
{
	Timestamp time = local_time(ranges, value);
	struct pg_tm fields = split_time(time);

	if (ranges->months > 0)
		return floor_divide((fields.tm_year - ORIGIN_YEAR) * MONTHS_PER_YEAR + fields.tm_mon - 1,
							ranges->months);
	if (!ranges->by_calendar)
		time = DatumGetTimestamp(value) - DatumGetTimestamp(start_of_step(ranges, 0));
	return floor_divide(time, ranges->microseconds);
}

static DtRange
range_of_time(const DtRanges *ranges, Datum value)
{
	int64 number = guess_step(ranges, value);
	DtRange range;

	/* Weeks begin later than the guess assumes, and a change of the clocks can repeat midnight. */
	while (compare(ranges, start_of_step(ranges, number), value) > 0)
		number--;
	while (compare(ranges, start_of_step(ranges, number + 1), value) <= 0)
		number++;

	range = (DtRange){start_of_step(ranges, number), start_of_step(ranges, number + 1)};
	if (compare(ranges, range.lower, ranges->least) < 0)
		range.lower = ranges->least;
	if (compare(ranges, range.upper, ranges->greatest) > 0)
		range.upper = ranges->greatest;
	return range;
}

static char *
label_time(const DtRanges *ranges, Datum value)
{
	struct pg_tm time = split_time(local_time(ranges, value));
	char *day = psprintf("%04d%02d%02d", time.tm_year, time.tm_mon, time.tm_mday);

	return ranges->by_calendar ?
			   day :
			   psprintf("%s_%02d%02d%02d", day, time.tm_hour, time.tm_min, time.tm_sec);
}

/* Either */

DtRanges *
dt_ranges_make(Form_pg_attribute column, const char *step)
{
	DtRanges *ranges = palloc0(sizeof(DtRanges));
	int32 typmod = column->atttypmod;
	Oid type = ranges->type = getBaseTypeAndTypmod(column->atttypid, &typmod);

	require(type == column->atttypid || !DomainHasConstraints(column->atttypid),
			column,
			step,
			"A bound could violate the domain's constraints. Cast the column to its base type.");
	ranges->is_time = type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID;
	require(ranges->is_time || type == INT2OID || type == INT4OID || type == INT8OID ||
				type == NUMERICOID || type == FLOAT4OID || type == FLOAT8OID,
			column,
			step,
			"RANGE needs a date, a timestamp or a number. LIST and HASH take other types.");

	if (ranges->is_time)
		step_by_interval(ranges, column, step);
	else
		step_by_number(ranges, column, typmod, step);
	return ranges;
}

DtRange
dt_ranges_find(const DtRanges *ranges, Datum value)
{
	if (compare(ranges, value, ranges->least) < 0)
		return (DtRange){read_value(ranges->type, "-infinity"), ranges->least};
	if (compare(ranges, value, ranges->greatest) >= 0)
		return (DtRange){ranges->greatest, .is_last = true};
	return ranges->is_time ? range_of_time(ranges, value) : range_of_number(ranges, value);
}

char *
dt_ranges_label(const DtRanges *ranges, DtRange range)
{
	char *digits;

	if (compare(ranges, range.lower, ranges->least) < 0)
		return pstrdup("_low");
	if (range.is_last)
		return pstrdup("_high");
	if (ranges->is_time)
		return label_time(ranges, range.lower);

	digits = numeric_text(as_numeric(ranges->type, range.lower));
	if (strchr(digits, '.') != NULL)
		*strchr(digits, '.') = '_';
	return digits[0] == '-' ? psprintf("_minus%s", digits + 1) : digits;
}
