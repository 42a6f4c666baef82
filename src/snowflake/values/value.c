/*
 * value.c
 *		An expression that has been translated: PostgreSQL's SQL for it, and its type.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "base/lexer.h"
#include "compat.h"
#include "snowflake/values/value.h"

/* Snowflake reads a literal with more as a float. */
#define MAX_DIGITS 38

int
dt_sf_errposition(SfSite site)
{
	return dt_lexer_errposition(site.context->source, site.location);
}

void
dt_sf_point_at_site(void *site)
{
	dt_sf_errposition(*(SfSite *) site);
}

void
dt_sf_refuse(SfSite site, const char *construct, const char *hint)
{
	ereport(ERROR,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("Snowflake's %s is not supported", construct),
			hint != NULL ? errhint("%s", hint) : 0,
			dt_sf_errposition(site));
}

SfClass
dt_sf_class_of_type(Oid type)
{
	/* clang-format off */
	switch (type)
	{
		case UNKNOWNOID: return SF_NULL;
		case TEXTOID: case VARCHAROID: case BPCHAROID: case NAMEOID: return SF_TEXT;
		case INT2OID: case INT4OID: case INT8OID: case NUMERICOID: return SF_NUMBER;
		case FLOAT4OID: case FLOAT8OID: return SF_FLOAT;
		case BOOLOID: return SF_BOOLEAN;
		case BYTEAOID: return SF_BINARY;
		case TIMEOID: return SF_TIME;
		case DATEOID: return SF_DATE;
		case TIMESTAMPOID: return SF_NTZ;
		case TIMESTAMPTZOID: return SF_LTZ;
		case INTERVALOID: return SF_INTERVAL;
		case JSONBOID: return SF_VARIANT;
		default: return SF_OTHER;
	}
	/* clang-format on */
}

SfClass
dt_sf_class(const SfValue *value)
{
	return dt_sf_class_of_type(value->type);
}

const char *
dt_sf_class_name(SfClass class)
{
	static const char *const names[SF_NCLASSES] = {
		[SF_NULL] = "null",
		[SF_TEXT] = "text",
		[SF_NUMBER] = "number",
		[SF_FLOAT] = "float",
		[SF_BOOLEAN] = "boolean",
		[SF_BINARY] = "binary",
		[SF_TIME] = "time",
		[SF_DATE] = "date",
		[SF_NTZ] = "timestamp_ntz",
		[SF_LTZ] = "timestamp_ltz",
		[SF_INTERVAL] = "interval",
		[SF_VARIANT] = "variant",
		[SF_OTHER] = "other",
	};

	return names[class];
}

const char *
dt_sf_type_name(const SfValue *value)
{
	SfClass class = dt_sf_class(value);

	return class == SF_OTHER ? format_type_be(value->type) : dt_sf_class_name(class);
}

bool
dt_sf_is_invariant(const SfValue *value)
{
	return value->type == UNKNOWNOID ||
		   !(value->traits & (SF_HAS_COLUMN | SF_HAS_AGGREGATE | SF_HAS_WINDOW | SF_HAS_VOLATILE));
}

SfValue *
dt_sf_copy(const SfValue *value)
{
	return memcpy(palloc(sizeof(SfValue)), value, sizeof(SfValue));
}

SfValue *
dt_sf_named(const SfValue *value, const char *name)
{
	SfValue *copy = dt_sf_copy(value);

	copy->name = name != NULL ? pstrdup(name) : NULL;
	return copy;
}

SfValue *
dt_sf_with_scale(const SfValue *value, int scale)
{
	SfValue *copy = dt_sf_copy(value);

	copy->scale = scale;
	return copy;
}

SfValue *
dt_sf_null(void)
{
	return dt_sf_copy(&(SfValue){"NULL", UNKNOWNOID});
}

SfValue *
dt_sf_string(const char *text)
{
	return dt_sf_copy(&(SfValue){psprintf("%s::text", quote_literal_cstr(text)),
								 TEXTOID,
								 .constant = pstrdup(text)});
}

SfValue *
dt_sf_untyped(SfValue *value)
{
	if (value->constant == NULL || dt_sf_class(value) != SF_TEXT)
		return value;
	value = dt_sf_copy(value);
	value->sql = quote_literal_cstr(value->constant);
	return value;
}

static SfValue *
float_literal(const char *text)
{
	return dt_sf_copy(&(SfValue){psprintf("%s::float8", quote_literal_cstr(text)), FLOAT8OID});
}

/* As in Snowflake, zeros at the end of a fraction do not count. */
SfValue *
dt_sf_number(const char *text)
{
	const char *exponent = strpbrk(text, "eE");
	Datum number;
	char *digits;
	char *point;
	size_t ndigits;
	SfValue value;

	if (exponent != NULL && fabs(strtod(exponent + 1, NULL)) > MAX_DIGITS)
		return float_literal(text);
	number = DirectFunctionCall3(numeric_in,
								 CStringGetDatum(text),
								 ObjectIdGetDatum(InvalidOid),
								 Int32GetDatum(-1));
	number = DirectFunctionCall1(numeric_trim_scale, number);
	digits = DatumGetCString(DirectFunctionCall1(numeric_out, number));
	point = strchr(digits, '.');
	ndigits = strlen(digits + strspn(digits, "-0")) - (point != NULL);
	if (ndigits > MAX_DIGITS)
		return float_literal(text);

	value = (SfValue){digits[0] == '-' ? psprintf("(%s)", digits) : digits, .constant = digits};
	value.scale = point != NULL ? (int) strlen(point + 1) : 0;
	value.type = point != NULL || ndigits > 18 ? NUMERICOID : ndigits > 9 ? INT8OID : INT4OID;
	if (point == NULL && value.type != INT4OID)
		value.sql = psprintf("%s::%s", value.sql, format_type_be(value.type));
	return dt_sf_copy(&value);
}

SfValue *
dt_sf_column(const char *sql, const char *name, Oid type, int32 typmod, Oid collation)
{
	SfValue value = {pstrdup(sql),
					 getBaseTypeAndTypmod(type, &typmod),
					 .traits = SF_HAS_COLUMN,
					 .name = pstrdup(name)};

	if (OidIsValid(collation) && collation != DEFAULT_COLLATION_OID)
		value.traits |= SF_HAS_COLLATION;

	/* A negative scale, which rounds to tens, has this bit. */
	if (value.type == NUMERICOID)
		value.scale = typmod < VARHDRSZ			  ? SF_UNKNOWN_SCALE :
					  (typmod - VARHDRSZ) & 0x400 ? 0 :
													(typmod - VARHDRSZ) & 0x3ff;
	if (value.type == JSONOID || type_is_array(value.type))
	{
		value.sql = psprintf(value.type == JSONOID ? "%s::jsonb" : "to_jsonb(%s)", sql);
		value.type = JSONBOID;
	}
	return dt_sf_copy(&value);
}

SfValue *
dt_sf_column_for(const SfValue *output, const char *alias, const char *field)
{
	/* PostgreSQL makes a bare NULL text, but it must still take any type. */
	return dt_sf_copy(
		&(SfValue){output->type == UNKNOWNOID ? output->sql : psprintf("%s.%s", alias, field),
				   output->type,
				   output->scale,
				   SF_HAS_COLUMN | (output->traits & (SF_HAS_COLLATION | SF_IS_HIDDEN)),
				   .zone = dt_sf_common_zone(list_make1(unconstify(SfValue *, output)))});
}

List *
dt_sf_table_columns(TupleDesc desc, const char *alias)
{
	List *columns = NIL;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		const char *name = quote_identifier(NameStr(column->attname));

		if (!column->attisdropped)
			columns = lappend(columns,
							  dt_sf_column(alias != NULL ? psprintf("%s.%s", alias, name) : name,
										   NameStr(column->attname),
										   column->atttypid,
										   column->atttypmod,
										   column->attcollation));
	}
	return columns;
}

int
dt_sf_greatest_scale(List *values)
{
	int scale = 0;

	foreach_ptr(SfValue, value, values)
	{
		SfClass class = dt_sf_class(value);

		if (class == SF_NUMBER && value->scale == SF_UNKNOWN_SCALE)
			return SF_UNKNOWN_SCALE;
		if (class == SF_NUMBER)
			scale = Max(scale, value->scale);
	}
	return scale;
}

static bool
is_typed_null(const SfValue *value)
{
	return strncmp(value->sql, "NULL::", strlen("NULL::")) == 0;
}

static bool
is_session_zone(const char *name)
{
	pg_tz *zone = pg_tzset(name);
	long offset;
	long session_offset;

	return zone == session_timezone ||
		   (pg_get_timezone_offset(zone, &offset) &&
			pg_get_timezone_offset(session_timezone, &session_offset) && offset == session_offset);
}

/* An offset is dropped, as it is when a value is stored.  A named zone was asked for, so is not. */
SfValue *
dt_sf_common_zone(List *values)
{
	SfValue *common = NULL;
	bool has_session_zone = false;

	foreach_ptr(SfValue, value, values)
	{
		SfValue *zone = value->zone;

		if (zone == NULL || zone->type == INTERVALOID)
			has_session_zone |= value->type == TIMESTAMPTZOID && !is_typed_null(value);
		else if (zone->constant == NULL ||
				 (common != NULL && strcmp(common->constant, zone->constant) != 0))
			return dt_sf_null();
		else
			common = zone;
	}
	return common != NULL && has_session_zone && !is_session_zone(common->constant) ? dt_sf_null() :
																					  common;
}

/* Naming a collation where it changes nothing would only keep the usual indexes from serving. */
static SfValue *
collated(SfValue *value, const char *collation)
{
	if (dt_sf_class(value) != SF_TEXT || value->traits & SF_HAS_COLLATION ||
		(varstr_cmp("Z", 1, "_", 1, DEFAULT_COLLATION_OID) < 0 &&
		 varstr_cmp("_", 1, "a", 1, DEFAULT_COLLATION_OID) < 0))
		return value;
	value = dt_sf_copy(value);
	value->sql = psprintf("(%s COLLATE pg_catalog.\"%s\")", value->sql, collation);
	return value;
}

SfValue *
dt_sf_in_sort_order(SfValue *value)
{
	return collated(value, "C");
}

/* Under "C", upper() would leave all but ASCII letters alone. */
SfValue *
dt_sf_in_usual_order(SfValue *value)
{
	return collated(value, "default");
}

SfValue *
dt_sf_comparable(SfValue *value)
{
	if (dt_sf_class(value) != SF_VARIANT)
		return value;
	return dt_sf_copy(&(SfValue){psprintf("dynamic_table_snowflake.variant_order(%s)", value->sql),
								 BYTEAOID,
								 .traits = value->traits});
}
