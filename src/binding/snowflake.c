/*
 * snowflake.c
 *		Snowflake's SQL, by the error that it raises here, with PostgreSQL's form of it.
 *
 * The grammar takes many an unknown keyword for an alias, and so gives up a token or
 * two after it.
 */
#include "postgres.h"

#include "binding/snowflake.h"

#define DATE_PART "year|quarter|month|week|day|hour|minute|second"
#define DATEDIFF "datediff|timediff|timestampdiff"
#define DATEADD "dateadd|timeadd|timestampadd"

static const char qualify[] =
	"Replace QUALIFY with a subquery: SELECT ... FROM (SELECT ..., row_number() OVER (...) AS n FROM ...) s WHERE n = 1. For one row of each key, use DISTINCT ON (key) with ORDER BY.";
static const char datediff[] =
	"Write DATEDIFF(day, a, b) as b::date - a::date, and DATEDIFF(hour, a, b) as extract(epoch FROM date_trunc('hour', b) - date_trunc('hour', a)) / 3600.";
static const char dateadd[] = "Write DATEADD(day, n, t) as t + n * interval '1 day'.";
static const char flatten[] =
	"Write FLATTEN(input => v) f as jsonb_array_elements(v) f, or for an object as jsonb_each(v) f.";
static const char try_cast[] =
	"Write a conversion that may fail as CASE WHEN x ~ '^[0-9]+$' THEN x::numeric END, with a test that suits the type. PostgreSQL 16 and later have pg_input_is_valid() for that.";
static const char star[] = "List the columns: * takes no EXCLUDE, RENAME or REPLACE.";
static const char ignore_nulls[] =
	"Write FIRST_VALUE(x) IGNORE NULLS OVER w as (array_agg(x) FILTER (WHERE x IS NOT NULL) OVER w)[1]. For the last value, reverse the window's order and frame.";
static const char minus[] = "Write MINUS as EXCEPT.";
static const char clock_call[] =
	"Write CURRENT_TIMESTAMP, CURRENT_DATE and CURRENT_TIME without parentheses.";

static const DtTranslation syntax[] = {
	{"^qualify", qualify},
	{"qualify ^_", qualify},
	{"qualify ( ^_", qualify},
	{"qualify ( _ ^_", qualify},
	{"^: @",
	 "Write the path v:a.b[0] as v->'a'->'b'->0, where v is jsonb. Before a cast, use ->> for the last step: (v->>'a')::int."},
	{"current_timestamp|current_date|current_time ^(", clock_call},
	{"current_timestamp|current_time ( ^)", clock_call},
	{"group by all ^_",
	 "Replace ALL with the columns to group by, or their positions: GROUP BY 1, 2."},
	{"* ^exclude|rename|replace", star},
	{"* exclude|rename|replace ^_", star},
	{"select|distinct top ^_", "Write SELECT TOP n ... as SELECT ... LIMIT n."},
	{"^minus select|(", minus},
	{"minus ^select", minus},
	{"minus ( ^select", minus},
	{"^table ( flatten", flatten},
	{", ^from", "Remove the comma before FROM."},
	{"^" DATE_PART " ,|from", "Write AS before this column's name."},
	{") ^within group",
	 "Write f(DISTINCT x) WITHIN GROUP (ORDER BY x) as f(DISTINCT x ORDER BY x), and LISTAGG as string_agg."},
	{"ignore ^nulls", ignore_nulls},
	{"^ignore nulls", ignore_nulls},
	{"^as", try_cast, "try_cast"},
	{"^with no data", "Write WITH NO DATA as INITIALIZE = ON_SCHEDULE, before AS."},
	{"^with data", "Remove WITH DATA, which is the default."},
	{NULL}};

static const DtTranslation functions[] = {
	{"^iff", "Write IFF(condition, a, b) as CASE WHEN condition THEN a ELSE b END."},
	{"^nvl|ifnull|zeroifnull",
	 "Write NVL(a, b) and IFNULL(a, b) as coalesce(a, b), and ZEROIFNULL(a) as coalesce(a, 0)."},
	{"^nvl2", "Write NVL2(x, a, b) as CASE WHEN x IS NOT NULL THEN a ELSE b END."},
	{"^decode",
	 "Write DECODE(x, 1, a, b) as CASE x WHEN 1 THEN a ELSE b END. That matches no NULL."},
	{"^div0", "Write DIV0(a, b) as CASE WHEN b = 0 THEN 0 ELSE a::numeric / b END."},
	{"^round", "Write round(x::numeric, n): only numeric is rounded to a number of places."},
	{"^" DATEDIFF, datediff},
	{"^" DATEADD, dateadd},
	{"^" DATE_PART, "Write YEAR(t) as extract(year FROM t), and likewise for the other parts."},
	{"^getdate|sysdate", "Write GETDATE() as now(), and SYSDATE() as now() AT TIME ZONE 'UTC'."},
	{"^convert_timezone", "Write CONVERT_TIMEZONE('zone', t) as t AT TIME ZONE 'zone'."},
	{"^to_varchar", "Write TO_VARCHAR(x) as x::text, or with a format as to_char(x, 'format')."},
	{"^to_date|to_number|to_timestamp",
	 "Write a cast, such as x::date, unless x is text and you give its format."},
	{"^try_to_number|try_to_decimal|try_to_double|try_to_date|try_to_timestamp", try_cast},
	{"^count_if", "Write COUNT_IF(condition) as count(*) FILTER (WHERE condition)."},
	{"^approx_count_distinct", "Write APPROX_COUNT_DISTINCT(x) as count(DISTINCT x)."},
	{"^count",
	 "Write COUNT(DISTINCT a, b) as count(DISTINCT (a, b)). That counts pairs with a NULL too."},
	{"^any_value", "Write ANY_VALUE(x) as min(x)."},
	{"^median", "Write MEDIAN(x) as percentile_cont(0.5) WITHIN GROUP (ORDER BY x)."},
	{"^max_by|min_by",
	 "Write MAX_BY(x, y) as (array_agg(x ORDER BY y DESC NULLS LAST))[1], and MIN_BY without DESC."},
	{"^listagg",
	 "Write LISTAGG(x, ',') WITHIN GROUP (ORDER BY y) as string_agg(x, ',' ORDER BY y)."},
	{"^array_agg", "Write ARRAY_AGG(x) WITHIN GROUP (ORDER BY y) as array_agg(x ORDER BY y)."},
	{"^flatten", flatten},
	{"^parse_json", "Write PARSE_JSON(x) as x::jsonb."},
	{"^object_construct",
	 "Write OBJECT_CONSTRUCT('key', x) as jsonb_build_object('key', x). That keeps a key whose value is NULL."},
	{NULL}};

/* A bare word among the arguments fails as a column before the function is looked up. */
static const DtTranslation columns[] =
	{{DATEDIFF " ( ^@", datediff},
	 {DATEADD " ( ^@", dateadd},
	 {"date_trunc|date_part ( ^" DATE_PART,
	  "Write the part in quotes, as in date_trunc('day', t)."},
	 {"dynamic_table_refresh_boundary ( ^@",
	  "Write the table's name alone. To have it read as it stands, set its SCHEDULER = DISABLE."},
	 {NULL}};

static const DtTranslation types[] =
	{{"^number",
	  "Write NUMBER(p, s) as numeric(p, s), and NUMBER alone as numeric(38, 0) or bigint."},
	 {"^double", "Write DOUBLE as double precision."},
	 {"^string", "Write STRING as text."},
	 {"^variant|object", "Write VARIANT and OBJECT as jsonb."},
	 {"^timestamp_ntz|datetime", "Write TIMESTAMP_NTZ and DATETIME as timestamp."},
	 {"^timestamp_ltz|timestamp_tz", "Write TIMESTAMP_LTZ and TIMESTAMP_TZ as timestamptz."},
	 {NULL}};

static const DtTranslation type_modifiers[] = {{"^varchar ( 16777216|134217728",
												"Write VARCHAR of the greatest length as text."},
											   {NULL}};

const DtTranslation *
dt_snowflake_translations(int sqlerrcode)
{
	switch (sqlerrcode)
	{
		case ERRCODE_SYNTAX_ERROR:
			return syntax;
		case ERRCODE_UNDEFINED_FUNCTION:
			return functions;
		case ERRCODE_UNDEFINED_COLUMN:
		case ERRCODE_AMBIGUOUS_COLUMN:
			return columns;
		case ERRCODE_UNDEFINED_OBJECT:
			return types;
		case ERRCODE_INVALID_PARAMETER_VALUE:
			return type_modifiers;
		default:
			return NULL;
	}
}
