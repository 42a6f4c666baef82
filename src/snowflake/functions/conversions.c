/*
 * conversions.c
 *		Conversions among text, numbers, booleans and binary values.
 *
 * Snowflake's TRY_ forms take only text.  Here they take other values too.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "snowflake/functions/numbers.h"
#include "snowflake/functions/table.h"
#include "snowflake/runtime/arithmetic.h"
#include "snowflake/runtime/number_format.h"

#define INT4_DIGITS 9
#define INT8_DIGITS 18

/* The last argument of a runtime function. */
static const char *
or_null(const SfCall *call)
{
	return dt_sf_is_try(call) ? "true" : "false";
}

/* A bad format model fails the definition, and not the first row. */
static void
check_model(SfCall *call, const SfValue *model, bool is_for_output)
{
	ErrorContextCallback context = {error_context_stack, dt_sf_point_at_site, &call->site};

	if (model->constant == NULL)
		return;
	error_context_stack = &context;
	if (is_for_output)
		(void) dt_sf_output_format(model->constant);
	else
		(void) dt_sf_number_formats(model->constant);
	error_context_stack = context.previous;
}

/*
 * Casts to NUMBER(precision, scale), by a format model unless that is NULL.  A small whole number
 * is an integer, since an index on a key of that type serves no comparison with a numeric.
 */
static SfValue *
to_number(SfCall *call, SfValue *model, int precision, int scale)
{
	SfValue *value = dt_sf_arg(call, 1);
	SfClass class = dt_sf_class(value);
	const char *source = "$1";
	const char *integer = scale > 0 || precision > INT8_DIGITS ? "" :
						  precision > INT4_DIGITS			   ? "::bigint" :
																 "::int";

	dt_sf_check_precision(precision, scale);
	if (class == SF_BOOLEAN)
		value = dt_sf_cast(value, INT4OID);
	if (dt_sf_class(value) == SF_NUMBER && model == NULL && scale == 0 &&
		ldexp(1, dt_sf_magnitude_bits(value)) < pow(10, precision))
		return value;

	if (class == SF_TEXT || model != NULL || dt_sf_is_try(call))
	{
		value = dt_sf_convert(call->site, value, SF_TEXT);
		source = psprintf("dynamic_table_snowflake.parse_number($1, $2, %d, %d, %s)",
						  precision,
						  scale,
						  or_null(call));
	}
	else if (class == SF_FLOAT)
		source = "dynamic_table_snowflake.exact_float($1)";
	return dt_sf_with_scale(dt_sf_template(call->site,
										   psprintf("%s::numeric(%d, %d)%s",
													source,
													precision,
													scale,
													integer),
										   list_make2(value,
													  model != NULL ? model : dt_sf_string("AUTO")),
										   NULL),
							scale);
}

/* The precision and the scale are the last arguments. */
static SfValue *
translate_number(SfCall *call)
{
	int count = list_length(call->args);
	SfValue *model = count == 4 ? dt_sf_arg(call, 2) : NULL;

	if (model != NULL)
		check_model(call, model, false);
	return to_number(call,
					 model,
					 pg_strtoint32(dt_sf_arg(call, count - 1)->constant),
					 pg_strtoint32(dt_sf_arg(call, count)->constant));
}

static SfValue *
translate_integer(SfCall *call)
{
	SfValue *value = dt_sf_arg(call, 1);

	if (dt_sf_class(value) != SF_NUMBER)
		value = to_number(call, NULL, SF_MAX_PRECISION, 0);
	return value->type == NUMERICOID ?
			   dt_sf_template(call->site, "$1::bigint", list_make1(value), NULL) :
			   value;
}

/* Where text meets a number, a literal has the scale that it spells, and other text has this. */
#define IMPLICIT_SCALE 5

static SfValue *
translate_implicit_number(SfCall *call)
{
	const char *text = dt_sf_arg(call, 1)->constant;
	Datum number = text != NULL ? dt_sf_read_number(text) : 0;

	if (number != 0)
		return dt_sf_number(DatumGetCString(DirectFunctionCall1(numeric_out, number)));
	return to_number(call, NULL, SF_MAX_PRECISION, IMPLICIT_SCALE);
}

/* For a function that takes only numbers. */
static SfValue *
translate_implicit_float(SfCall *call)
{
	return dt_sf_with_scale(dt_sf_cast(dt_sf_arg(call, 1), NUMERICOID), SF_UNKNOWN_SCALE);
}

static SfValue *
translate_float(SfCall *call)
{
	check_model(call, dt_sf_arg(call, 2), false);
	return dt_sf_template(call->site,
						  psprintf("dynamic_table_snowflake.parse_float($1, $2, %s)",
								   or_null(call)),
						  call->args,
						  NULL);
}

static SfValue *
translate_printed(SfCall *call)
{
	return dt_sf_template(call->site,
						  "$1::text",
						  list_make1(dt_sf_padded(call->site, dt_sf_arg(call, 1))),
						  NULL);
}

static SfValue *
translate_formatted(SfCall *call)
{
	SfValue *number = dt_sf_cast(dt_sf_padded(call->site, dt_sf_arg(call, 1)), NUMERICOID);

	check_model(call, dt_sf_arg(call, 2), true);
	return dt_sf_template(call->site,
						  "dynamic_table_snowflake.format_number($1, $2)",
						  list_make2(number, dt_sf_arg(call, 2)),
						  NULL);
}

/* A cast to text or binary with a length. */
static SfValue *
translate_limited(SfCall *call)
{
	SfValue *value = dt_sf_call(call->site, call->name, list_make1(dt_sf_arg(call, 1)));

	return dt_sf_template(call->site,
						  psprintf("dynamic_table_snowflake.limit_%s($1, $2, %s)",
								   dt_sf_type_name(value),
								   or_null(call)),
						  list_make2(value, dt_sf_arg(call, 2)),
						  NULL);
}

/* "hex" or "base64", as in the names of functions; or NULL for UTF-8. */
static const char *
binary_format(const SfCall *call)
{
	const char *name = dt_sf_arg(call, 2)->constant;

	if (pg_strcasecmp(name, "hex") == 0)
		return "hex";
	if (pg_strcasecmp(name, "base64") == 0)
		return "base64";
	if (pg_strcasecmp(name, "utf-8") != 0 && pg_strcasecmp(name, "utf8") != 0)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown binary format \"%s\"", name),
				errhint("The formats are HEX, BASE64 and UTF-8."),
				dt_sf_errposition(call->site));
	return NULL;
}

static SfValue *
translate_to_binary(SfCall *call)
{
	const char *format = binary_format(call);

	if (format == NULL)
		return dt_sf_template(call->site, "convert_to($1, 'UTF8')", call->args, NULL);
	return dt_sf_same_as(call->site,
						 psprintf("%s%s_decode_binary($1)",
								  dt_sf_is_try(call) ? "try_" : "",
								  format),
						 call->args);
}

static SfValue *
translate_from_binary(SfCall *call)
{
	const char *format = binary_format(call);

	if (format == NULL)
		return dt_sf_template(call->site, "convert_from($1, 'UTF8')", call->args, NULL);
	return dt_sf_same_as(call->site, psprintf("%s_encode($1)", format), call->args);
}

#define TO_NUMBER "to_number|to_decimal|to_numeric|try_to_number|try_to_decimal|try_to_numeric"
#define NUMBER_CAST TO_NUMBER "|::number|try::number"
#define MODIFIERS "constant int4 default 38, constant int4 default 0"
#define TO_FLOAT "::float|try::float|to_double|try_to_double"
#define TO_BOOLEAN "::boolean|try::boolean|to_boolean|try_to_boolean"
#define TO_BINARY "::binary|try::binary|to_binary|try_to_binary"
#define TO_INTEGER "::integer|try::integer"

#define INTEGER_NOTE                                                                               \
	"A value beyond 64 bits is an error, also in TRY_CAST. Cast to NUMBER for 38 digits."
#define MODEL_NOTE "A format model cannot have FX, or parameters for TM9."

const SfRule dt_sf_conversion_rules[] =
	{{"::text", "only text", "$1"},
	 {"::text", "only number", .translate = translate_printed},
	 {"::text", "only float", "dynamic_table_snowflake.print_float($1)"},
	 {"::text", "only boolean", "$1::text"},
	 {"::text", "only other", "$1::text"},
	 {"::text|to_char|to_varchar",
	  "only binary, constant only text default 'hex'",
	  .translate = translate_from_binary},
	 {"try::text|to_char|to_varchar", "untyped", .same_as = "$1::text"},
	 {"to_char|to_varchar",
	  "only number, text",
	  .translate = translate_formatted,
	  .note = MODEL_NOTE},
	 {"to_char|to_varchar", "only float, text", .translate = translate_formatted},
	 {"::text|try::text|::binary|try::binary",
	  "untyped, constant int4",
	  .translate = translate_limited},

	 {"::number", "only text", .translate = translate_implicit_number},
	 {"::number", "only float", .translate = translate_implicit_float},
	 {NUMBER_CAST, "only number, " MODIFIERS, .translate = translate_number},
	 {NUMBER_CAST, "only text, " MODIFIERS, .translate = translate_number},
	 {NUMBER_CAST, "only float, " MODIFIERS, .translate = translate_number},
	 {NUMBER_CAST, "only boolean, " MODIFIERS, .translate = translate_number},
	 {TO_NUMBER, "text, only text, " MODIFIERS, .translate = translate_number, .note = MODEL_NOTE},
	 {TO_INTEGER, "only text", .translate = translate_integer, .note = INTEGER_NOTE},
	 {TO_INTEGER, "only number", .translate = translate_integer},
	 {TO_INTEGER, "only float", .translate = translate_integer},
	 {TO_INTEGER, "only boolean", .translate = translate_integer},

	 {TO_FLOAT, "only float", .same_as = "$1"},
	 {TO_FLOAT, "only number", "$1::float8"},
	 {TO_FLOAT, "only text, only text default 'AUTO'", .translate = translate_float},

	 {TO_BOOLEAN, "only boolean", .same_as = "$1"},
	 {TO_BOOLEAN, "only number", "$1 <> 0"},
	 {TO_BOOLEAN, "only float", "$1 <> 0", .note = "NaN and infinity are true, not errors."},
	 {"::boolean|to_boolean", "only text", "dynamic_table_snowflake.parse_boolean($1, false)"},
	 {"try::boolean|try_to_boolean",
	  "only text",
	  "dynamic_table_snowflake.parse_boolean($1, true)"},

	 {TO_BINARY, "only binary", .same_as = "$1"},
	 {TO_BINARY, "only text, constant only text default 'hex'", .translate = translate_to_binary},

	 {"::uuid|to_uuid", "only text", "$1::uuid"},
	 {"::uuid|to_uuid", "only other", "$1::uuid"},
	 {"try::uuid|try_to_uuid",
	  "text",
	  "substring($1 COLLATE \"C\", '(?i)^[0-9a-f]{8}(?:-[0-9a-f]{4}){4}[0-9a-f]{8}(?!.)')::uuid"},
	 {NULL}};
