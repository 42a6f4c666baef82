/*
 * date_conversions.c
 *		Conversions to and from dates and times.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/json.h"
#include "utils/timestamp.h"

#include "snowflake/functions/table.h"
#include "snowflake/functions/zones.h"
#include "snowflake/runtime/date_formats.h"

#define TO_DATE "::date|try::date|to_date|try_to_date|date"
#define TO_TIME "::time|try::time|to_time|try_to_time|time"
#define TO_NTZ                                                                                     \
	"::timestamp_ntz|try::timestamp_ntz|to_timestamp|try_to_timestamp|to_timestamp_ntz|"           \
	"try_to_timestamp_ntz"
#define TO_LTZ "::timestamp_ltz|try::timestamp_ltz|to_timestamp_ltz|try_to_timestamp_ltz"
#define TO_TZ "::timestamp_tz|try::timestamp_tz|to_timestamp_tz|try_to_timestamp_tz"

/* These take a format or a scale too, where a cast takes a precision. */
#define DATE_FUNCTIONS "to_date|try_to_date|date"
#define TIME_FUNCTIONS "to_time|try_to_time"
#define NTZ_FUNCTIONS "to_timestamp|try_to_timestamp|to_timestamp_ntz|try_to_timestamp_ntz"
#define LTZ_FUNCTIONS "to_timestamp_ltz|try_to_timestamp_ltz"
#define TZ_FUNCTIONS "to_timestamp_tz|try_to_timestamp_tz"

#define FROM_EPOCH(scale) "dynamic_table_snowflake.from_epoch($1, " scale ")"

/* From text */

static SfValue *
format_of(SfCall *call)
{
	return list_length(call->args) > 1 ? dt_sf_arg(call, 2) : dt_sf_string("AUTO");
}

/* Returns false if that is left until the query runs. */
static bool
parse_constant(SfCall *call, bool is_time_of_day, SfParsedTime *parsed)
{
	const char *string = dt_sf_arg(call, 1)->constant;
	const char *format = format_of(call)->constant;

	if (string == NULL || format == NULL)
		return false;
	if (dt_sf_parse_time(string, format, is_time_of_day, parsed))
		return true;
	if (!dt_sf_is_try(call))
		ereport(ERROR, dt_sf_errmsg_unparsed(string, format), dt_sf_errposition(call->site));
	return false;
}

/* It is spelled so that neither DateStyle nor the time zone matters. */
static SfValue *
literal(Datum datum, Oid type)
{
	char *text = JsonEncodeDateTime(NULL, datum, type, &(int){0});

	return dt_sf_cast(dt_sf_copy(&(SfValue){quote_literal_cstr(text), UNKNOWNOID}), type);
}

static SfValue *
call_parser(SfCall *call, const char *function)
{
	return dt_sf_template(call->site,
						  psprintf("dynamic_table_snowflake.%s($1, $2, %s)",
								   function,
								   dt_sf_is_try(call) ? "true" : "false"),
						  list_make2(dt_sf_arg(call, 1), format_of(call)),
						  NULL);
}

static SfValue *
text_to_date(SfCall *call)
{
	SfParsedTime parsed;

	if (parse_constant(call, false, &parsed))
		return literal(DirectFunctionCall1(timestamp_date, TimestampGetDatum(parsed.local)),
					   DATEOID);
	return dt_sf_cast(call_parser(call, "parse_timestamp"), DATEOID);
}

static SfValue *
text_to_time(SfCall *call)
{
	SfParsedTime parsed;

	if (parse_constant(call, true, &parsed))
		return literal(DirectFunctionCall1(timestamp_time, TimestampGetDatum(parsed.local)),
					   TIMEOID);
	return call_parser(call, "parse_time");
}

static SfValue *
text_to_ntz(SfCall *call)
{
	SfParsedTime parsed;

	if (parse_constant(call, false, &parsed))
		return literal(TimestampGetDatum(parsed.local), TIMESTAMPOID);
	return call_parser(call, "parse_timestamp");
}

static SfValue *
text_to_ltz(SfCall *call)
{
	SfValue *in_session_zone = dt_sf_instant(call->site, text_to_ntz(call), NULL);
	SfParsedTime parsed;

	if (parse_constant(call, false, &parsed))
		return parsed.has_offset ?
				   literal(TimestampTzGetDatum(parsed.local - parsed.offset * USECS_PER_SEC),
						   TIMESTAMPTZOID) :
				   in_session_zone;
	dt_sf_check_repeatable(call->site, in_session_zone);
	return dt_sf_template(call->site,
						  "COALESCE($1, $2)",
						  list_make2(call_parser(call, "parse_instant"), in_session_zone),
						  NULL);
}

static SfValue *
text_to_tz(SfCall *call)
{
	SfValue *instant = text_to_ltz(call);

	return dt_sf_with_zone(instant, dt_sf_utc_offset(call->site, text_to_ntz(call), instant));
}

static SfValue *
parse_variant(SfCall *call)
{
	SfValue *text = dt_sf_convert(call->site, dt_sf_arg(call, 1), SF_TEXT);

	return dt_sf_call(call->site, call->name, list_make2(text, dt_sf_arg(call, 2)));
}

/* From one another */

static SfValue *
instant_to_ntz(SfCall *call)
{
	return dt_sf_local_time(call->site, dt_sf_arg(call, 1));
}

static SfValue *
instant_to_date(SfCall *call)
{
	SfValue *instant = dt_sf_arg(call, 1);

	/* Directly if possible, since the compiler sees through only so many calls. */
	if (instant->zone != NULL)
		instant = instant_to_ntz(call);
	return dt_sf_template(call->site, "$1::date", list_make1(instant), NULL);
}

static SfValue *
instant_to_ltz(SfCall *call)
{
	return dt_sf_with_zone(dt_sf_arg(call, 1), NULL);
}

static SfValue *
unchanged(SfCall *call)
{
	return dt_sf_arg(call, 1);
}

/* PostgreSQL would round. */
static SfValue *
cast_with_precision(SfCall *call)
{
	SfValue *value = dt_sf_call(call->site, call->name, list_make1(dt_sf_arg(call, 1)));
	int digits = pg_strtoint32(dt_sf_arg(call, 2)->constant);
	const char *sql;

	if (digits >= MAX_TIMESTAMP_PRECISION)
		return value;
	sql = psprintf(value->type == TIMEOID ?
					   "date_bin('1%.*s us', date 'epoch' + $1, 'epoch')::time" :
					   "date_bin('1%.*s us', $1, 'epoch')",
				   MAX_TIMESTAMP_PRECISION - digits,
				   "000000");
	return dt_sf_with_zone(dt_sf_template(call->site, sql, list_make1(value), NULL), value->zone);
}

/* To text */

/* The finest unit that a format shows, unless that is less than a minute. */
static const char *
coarse_unit(const SfDateElement *format)
{
	if (dt_sf_date_format_has(format, SF_FIELD_SECOND) ||
		dt_sf_date_format_has(format, SF_FIELD_FRACTION))
		return NULL;
	if (dt_sf_date_format_has(format, SF_FIELD_MINUTE))
		return "minute";
	if (dt_sf_date_format_has(format, SF_FIELD_HOUR) ||
		dt_sf_date_format_has(format, SF_FIELD_HOUR12) ||
		dt_sf_date_format_has(format, SF_FIELD_MERIDIEM))
		return "hour";
	return "day";
}

static SfValue *
format_timestamp(SfCall *call)
{
	SfSite site = call->site;
	SfValue *value = dt_sf_arg(call, 1);
	SfValue *format = dt_sf_arg(call, 2);
	SfValue *local = dt_sf_convert(site, value, SF_NTZ);
	SfValue *offset = dt_sf_template(site, "interval '0'", NIL, NULL);
	SfDateElement *known = format->constant != NULL ? dt_sf_date_format(format->constant) : NULL;

	if (value->type == TIMESTAMPTZOID &&
		(known == NULL || dt_sf_date_format_has(known, SF_FIELD_OFFSET)))
		offset = dt_sf_utc_offset(site, local, value);

	/* This shows the compiler how seldom a text of the current time changes. */
	if (known != NULL && coarse_unit(known) != NULL)
		local = dt_sf_template(site,
							   psprintf("date_trunc('%s', $1)", coarse_unit(known)),
							   list_make1(local),
							   NULL);
	return dt_sf_template(site,
						  "dynamic_table_snowflake.format_timestamp($1, $2, $3)",
						  list_make3(local, format, offset),
						  NULL);
}

/* A bare NULL takes the first rule of a name. */
const SfRule dt_sf_date_conversion_rules[] =
	{{TO_DATE, "only date", .translate = unchanged},
	 {TO_DATE, "only text", .translate = text_to_date},
	 {TO_DATE, "only timestamp_ntz", "$1::date"},
	 {TO_DATE, "only timestamp_ltz", .translate = instant_to_date},
	 {DATE_FUNCTIONS, "text, text", .translate = text_to_date},
	 {DATE_FUNCTIONS, "only date, text", .translate = unchanged},
	 {DATE_FUNCTIONS, "only timestamp_ntz, text", "$1::date"},
	 {DATE_FUNCTIONS, "only timestamp_ltz, text", .translate = instant_to_date},
	 {"date", "only bigint", .same_as = "$1::text::date"},

	 {TO_TIME, "only time", .translate = unchanged},
	 {TO_TIME, "only text", .translate = text_to_time},
	 {TO_TIME, "only timestamp_ntz", "$1::time"},
	 {TO_TIME, "only timestamp_ltz", .same_as = "$1::timestamp_ntz::time"},
	 {TIME_FUNCTIONS, "only text, text", .translate = text_to_time},

	 {TO_NTZ, "only timestamp_ntz", .translate = unchanged},
	 {TO_NTZ,
	  "only text",
	  .translate = text_to_ntz,
	  .note = "Times and timestamps keep microseconds; finer digits are dropped."},
	 {TO_NTZ, "only date", "$1::timestamp"},
	 {TO_NTZ, "only timestamp_ltz", .translate = instant_to_ntz},
	 {TO_NTZ, "only numeric", FROM_EPOCH("0")},
	 {TO_NTZ, "only float", "to_timestamp($1) AT TIME ZONE 'UTC'"},
	 {NTZ_FUNCTIONS, "only text, text", .translate = text_to_ntz},
	 {NTZ_FUNCTIONS, "only timestamp_ntz, text", .translate = unchanged},
	 {NTZ_FUNCTIONS, "numeric, only int", FROM_EPOCH("$2")},

	 {TO_LTZ, "only timestamp_ltz", .translate = instant_to_ltz},
	 {TO_TZ, "only timestamp_ltz", .translate = unchanged},
	 {TO_LTZ, "only text", .translate = text_to_ltz},
	 {TO_TZ,
	  "only text",
	  .translate = text_to_tz,
	  .note =
		  "A TIMESTAMP_TZ is a timestamptz, which keeps the instant but no offset. Casts, parts "
		  "and text use the offset that was parsed, within the same expression. For a column, "
		  "also of a subquery, or after a function such as COALESCE, they use "
		  "the session's time zone."},
	 {TO_LTZ "|" TO_TZ, "only date", "$1::timestamptz"},
	 {TO_LTZ "|" TO_TZ, "only timestamp_ntz", "$1::timestamptz"},
	 {TO_LTZ "|" TO_TZ, "only numeric", FROM_EPOCH("0") " AT TIME ZONE 'UTC'"},
	 {TO_LTZ "|" TO_TZ, "only float", "to_timestamp($1)"},
	 {LTZ_FUNCTIONS, "only text, text", .translate = text_to_ltz},
	 {TZ_FUNCTIONS, "only text, text", .translate = text_to_tz},
	 {LTZ_FUNCTIONS "|" TZ_FUNCTIONS, "numeric, only int", FROM_EPOCH("$2") " AT TIME ZONE 'UTC'"},

	 {TIME_FUNCTIONS "|" NTZ_FUNCTIONS "|" LTZ_FUNCTIONS "|" TZ_FUNCTIONS,
	  "only variant, only text",
	  .translate = parse_variant},

	 {"::time|try::time|::timestamp_ntz|try::timestamp_ntz|::timestamp_ltz|try::timestamp_ltz|"
	  "::timestamp_tz|try::timestamp_tz",
	  "untyped, constant int",
	  .translate = cast_with_precision},

	 {"::text|to_char|to_varchar", "only date", .same_as = "to_char($1, 'YYYY-MM-DD')"},
	 {"::text|to_char|to_varchar", "only time", .same_as = "to_char($1, 'HH24:MI:SS')"},
	 {"::text|to_char|to_varchar",
	  "only timestamp_ntz",
	  .same_as = "to_char($1, 'YYYY-MM-DD HH24:MI:SS.FF3')"},
	 {"::text|to_char|to_varchar",
	  "only timestamp_ltz",
	  .same_as = "to_char($1, 'YYYY-MM-DD HH24:MI:SS.FF3 TZHTZM')"},
	 {"to_char|to_varchar",
	  "only date, text",
	  .translate = format_timestamp,
	  .note = "In the format of a date or time, FF always has nine digits, and TZD is refused."},
	 {"to_char|to_varchar", "only timestamp_ntz, text", .translate = format_timestamp},
	 {"to_char|to_varchar", "only timestamp_ltz, text", .translate = format_timestamp},
	 {"to_char|to_varchar",
	  "only time, text",
	  "dynamic_table_snowflake.format_timestamp(date 'epoch' + $1, $2, '0')"},
	 {NULL}};
