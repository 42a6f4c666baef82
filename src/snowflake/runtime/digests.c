/*
 * digests.c
 *		SHA-1, the UUIDs that are made from it, and a hash of any values.
 *
 * People store that hash as a key, so it must never change: not between releases, and not with
 * the machine, as PostgreSQL's own do.  It is the first 64 bits of the SHA-256 of a text that
 * has, for each value, a letter for its kind, the value, and a zero byte.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "common/sha1.h"
#include "common/sha2.h"
#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

#include "base/digest.h"
#include "compat.h"

PG_FUNCTION_INFO_V1(dt_sql_sf_sha1);
Datum
dt_sql_sf_sha1(PG_FUNCTION_ARGS)
{
	bytea *bytes = PG_GETARG_BYTEA_PP(0);
	bytea *result = palloc(VARHDRSZ + SHA1_DIGEST_LENGTH);

	dt_digest(PG_SHA1,
			  VARDATA_ANY(bytes),
			  VARSIZE_ANY_EXHDR(bytes),
			  VARDATA(result),
			  SHA1_DIGEST_LENGTH);
	SET_VARSIZE(result, VARHDRSZ + SHA1_DIGEST_LENGTH);
	PG_RETURN_BYTEA_P(result);
}

PG_FUNCTION_INFO_V1(dt_sql_sf_uuid_v5);
Datum
dt_sql_sf_uuid_v5(PG_FUNCTION_ARGS)
{
	bytea *name = PG_GETARG_BYTEA_PP(1);
	StringInfo input = makeStringInfo();
	pg_uuid_t *uuid = palloc(SHA1_DIGEST_LENGTH);

	appendBinaryStringInfo(input, (char *) PG_GETARG_UUID_P(0)->data, UUID_LEN);
	appendBinaryStringInfo(input, VARDATA_ANY(name), (int) VARSIZE_ANY_EXHDR(name));
	dt_digest(PG_SHA1, input->data, input->len, uuid, SHA1_DIGEST_LENGTH);

	/* The version and the variant, as RFC 4122 has them. */
	uuid->data[6] = (uuid->data[6] & 0x0f) | 0x50;
	uuid->data[8] = (uuid->data[8] & 0x3f) | 0x80;
	PG_RETURN_UUID_P(uuid);
}

static void
add(StringInfo input, char kind, const char *value)
{
	appendStringInfoChar(input, kind);
	appendBinaryStringInfo(input, value, (int) strlen(value) + 1);
}

static void
add_integer(StringInfo input, char kind, int64 value)
{
	char digits[MAXINT8LEN + 1];

	pg_lltoa(value, digits);
	add(input, kind, digits);
}

static void
add_string(StringInfo input, const char *string, int length)
{
	add(input, 's', pg_server_to_any(pnstrdup(string, length), length, PG_UTF8));
}

/* A whole float is the same as that integer.  Adding 0 takes the sign off a zero. */
static void
add_float(StringInfo input, double value)
{
	add(input,
		'n',
		isfinite(value) && value == floor(value) ? psprintf("%.0f", value + 0.0) :
												   double_to_shortest_decimal(value));
}

static void
add_json_scalar(StringInfo input, const JsonbValue *value)
{
	if (value->type == jbvString)
		add_string(input, value->val.string.val, value->val.string.len);
	else if (value->type == jbvNumeric)
		add(input, 'n', numeric_normalize(value->val.numeric));
	else if (value->type == jbvBool)
		add_integer(input, 'b', value->val.boolean);
	else
		add(input, 'j', "");
}

/* A scalar is the same as outside a variant. */
static void
add_json(StringInfo input, Jsonb *json)
{
	JsonbIterator *iterator = JsonbIteratorInit(&json->root);
	JsonbIteratorToken token;
	JsonbValue value;

	while ((token = JsonbIteratorNext(&iterator, &value, false)) != WJB_DONE)
	{
		CHECK_FOR_INTERRUPTS();
		if (token == WJB_KEY || token == WJB_VALUE || token == WJB_ELEM)
			add_json_scalar(input, &value);
		else if (token == WJB_BEGIN_OBJECT || token == WJB_END_OBJECT)
			add(input, token == WJB_BEGIN_OBJECT ? '{' : '}', "");
		else if (!JB_ROOT_IS_SCALAR(json))
			add(input, token == WJB_BEGIN_ARRAY ? '[' : ']', "");
	}
}

static void
add_text(StringInfo input, const text *string)
{
	add_string(input, VARDATA_ANY(string), (int) VARSIZE_ANY_EXHDR(string));
}

/* It may have zero bytes, so its length comes first. */
static void
add_bytes(StringInfo input, const bytea *bytes)
{
	add_integer(input, 'x', (int64) VARSIZE_ANY_EXHDR(bytes));
	appendBinaryStringInfo(input, VARDATA_ANY(bytes), (int) VARSIZE_ANY_EXHDR(bytes));
}

static void
add_value(StringInfo input, Oid type, Datum value)
{
	/* clang-format off */
	switch (type)
	{
		case TEXTOID: case VARCHAROID: add_text(input, DatumGetTextPP(value)); break;
		case INT2OID: add_integer(input, 'n', DatumGetInt16(value)); break;
		case INT4OID: add_integer(input, 'n', DatumGetInt32(value)); break;
		case INT8OID: add_integer(input, 'n', DatumGetInt64(value)); break;
		case NUMERICOID: add(input, 'n', numeric_normalize(DatumGetNumeric(value))); break;
		case FLOAT8OID: add_float(input, DatumGetFloat8(value)); break;
		case BOOLOID: add_integer(input, 'b', DatumGetBool(value)); break;
		case BYTEAOID: add_bytes(input, DatumGetByteaPP(value)); break;
		case DATEOID: add_integer(input, 'd', DatumGetDateADT(value)); break;
		case TIMEOID: add_integer(input, 't', DatumGetTimeADT(value)); break;
		case TIMESTAMPOID: add_integer(input, 'w', DatumGetInt64(value)); break;
		case TIMESTAMPTZOID: add_integer(input, 'z', DatumGetInt64(value)); break;
		case JSONBOID: add_json(input, DatumGetJsonbP(value)); break;
		/* clang-format on */
		default:
			ereport(ERROR,
					errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("cannot hash a value of type %s", format_type_be(type)));
	}
}

PG_FUNCTION_INFO_V1(dt_sql_sf_hash);
Datum
dt_sql_sf_hash(PG_FUNCTION_ARGS)
{
	StringInfo input = makeStringInfo();
	uint64 words[PG_SHA256_DIGEST_LENGTH / sizeof(uint64)];

	for (int i = 0; i < PG_NARGS(); i++)
	{
		if (PG_ARGISNULL(i))
			add(input, '0', "");
		else
			add_value(input,
					  getBaseType(get_fn_expr_argtype(fcinfo->flinfo, i)),
					  PG_GETARG_DATUM(i));
	}
	dt_digest(PG_SHA256, input->data, input->len, words, sizeof(words));
	PG_RETURN_INT64((int64) pg_ntoh64(words[0]));
}
