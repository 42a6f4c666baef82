/*
 * json_parser.c
 *		Parse JSON as Snowflake does.
 *
 * Unlike PostgreSQL's parser, it takes single quotes, bare keys, keywords in any case and missing
 * elements, and it refuses a key that is given twice.  Bad input raises no error here.
 */
#include "postgres.h"

#include <math.h>

#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "compat.h"
#include "snowflake/runtime/arithmetic.h"
#include "snowflake/runtime/variants.h"

PG_FUNCTION_INFO_V1(dt_sql_sf_parse_json);
PG_FUNCTION_INFO_V1(dt_sql_sf_check_json);

#define MAX_DEPTH 1000

#define DIGITS "0123456789"
#define SPACES " \t\n\r\f\v"

typedef struct Parser
{
	const char *next;
	bool allows_duplicates;
	int depth;
	JsonbParseState *state;
	const char *problem; /* the first, or NULL */
} Parser;

/* The functions below return NULL after a problem. */
static void *
fail(Parser *parser, const char *problem)
{
	if (parser->problem == NULL)
		parser->problem = problem;
	return NULL;
}

static char
peek(Parser *parser)
{
	parser->next += strspn(parser->next, SPACES);
	return *parser->next;
}

static bool
take(Parser *parser, char expected)
{
	bool is_next = peek(parser) == expected;

	parser->next += is_next;
	return is_next;
}

/* A keyword, a number or a bare key. */
static char *
take_word(Parser *parser)
{
	const char *start = parser->next;

	parser->next += strcspn(start, SPACES ",:[]{}\"'");
	return pnstrdup(start, parser->next - start);
}

/* The four digits of \uXXXX; 0 if that is not next. */
static pg_wchar
take_code_unit(Parser *parser)
{
	char digits[5];

	if (strncmp(parser->next, "\\u", 2) != 0)
		return 0;
	memset(digits, 0, sizeof(digits));
	memcpy(digits, parser->next + 2, strnlen(parser->next + 2, 4));
	if (strspn(digits, DIGITS "abcdefABCDEF") != 4)
		return 0;
	parser->next += 6;
	return (pg_wchar) strtol(digits, NULL, 16);
}

static void
append_code_point(Parser *parser, StringInfo string)
{
	pg_wchar code = take_code_unit(parser);
	char encoded[MAX_UNICODE_EQUIVALENT_STRING + 1];

	if (is_utf16_surrogate_first(code))
	{
		pg_wchar second = take_code_unit(parser);

		code = is_utf16_surrogate_second(second) ? surrogate_pair_to_codepoint(code, second) : 0;
	}
	if (code == 0 || is_utf16_surrogate_second(code))
	{
		fail(parser, "invalid Unicode escape");
		return;
	}
	pg_unicode_to_server(code, (unsigned char *) encoded);
	appendStringInfoString(string, encoded);
}

/* After a backslash, a character without a meaning stands for itself. */
static char
unescaped(char letter)
{
	static const char letters[] = "bfnrt";
	const char *found = strchr(letters, letter);

	return found != NULL ? "\b\f\n\r\t"[found - letters] : letter;
}

static JsonbValue *
parse_string(Parser *parser)
{
	char quote = *parser->next++;
	StringInfoData string;
	JsonbValue *value;

	initStringInfo(&string);
	while (*parser->next != quote && parser->problem == NULL)
	{
		bool is_escape = *parser->next == '\\';

		if (parser->next[is_escape] == '\0' || *parser->next == '\n')
			return fail(parser, "unterminated string");
		if (is_escape && parser->next[1] == 'u')
			append_code_point(parser, &string);
		else
		{
			appendStringInfoCharMacro(&string,
									  is_escape ? unescaped(parser->next[1]) : *parser->next);
			parser->next += 1 + is_escape;
		}
	}
	if (parser->problem != NULL)
		return NULL;
	parser->next++;
	value = dt_sf_string_variant(pstrdup(string.data));
	pfree(string.data);
	return value;
}

/* As numeric_in() takes it; NULL if the word is no number, or is too large. */
static char *
numeral_of(char *word)
{
	char *digits = word + (*word == '-' || *word == '+');
	size_t nwhole = strspn(digits, DIGITS);
	bool has_point = digits[nwhole] == '.';
	size_t ndigits = nwhole + (has_point ? strspn(digits + nwhole + 1, DIGITS) : 0);
	char *end = digits + ndigits + has_point;
	double number;

	if (ndigits == 0 || (*end != '\0' && *end != 'e' && *end != 'E'))
		return NULL;

	/* A number with more digits is read as a float. */
	if (*end == '\0' && ndigits <= SF_MAX_PRECISION)
		return word;
	number = strtod(word, &end);
	return *end == '\0' && isfinite(number) ? double_to_shortest_decimal(number) : NULL;
}

static JsonbValue *
parse_word(Parser *parser)
{
	char *word = take_word(parser);
	char *numeral = numeral_of(word);
	JsonbValue *value = palloc(sizeof(JsonbValue));

	if (numeral != NULL)
	{
		Datum number = dt_sf_numeric(numeral);

		value->type = jbvNumeric;
		value->val.numeric = DatumGetNumeric(DirectFunctionCall1(numeric_trim_scale, number));
	}
	else if (pg_strcasecmp(word, "true") == 0 || pg_strcasecmp(word, "false") == 0)
		*value = (JsonbValue){jbvBool, .val.boolean = pg_strcasecmp(word, "true") == 0};
	else if (pg_strcasecmp(word, "null") == 0 || pg_strcasecmp(word, "undefined") == 0)
		value->type = jbvNull;
	else if (pg_strcasecmp(word, "nan") == 0 ||
			 pg_strcasecmp(word + (*word == '-'), "infinity") == 0)
		return dt_sf_string_variant(word);
	else
		return fail(parser, *word == '\0' ? "missing value" : "unknown keyword or invalid number");
	return value;
}

static JsonbValue *parse_value(Parser *parser, JsonbIteratorToken role);

static JsonbValue *
parse_array(Parser *parser)
{
	pushJsonbValue(&parser->state, WJB_BEGIN_ARRAY, NULL);
	for (bool has_more = peek(parser) != ']'; has_more; has_more = take(parser, ','))
	{
		CHECK_FOR_INTERRUPTS();
		if (peek(parser) == ',' || peek(parser) == ']')
			pushJsonbValue(&parser->state, WJB_ELEM, &(JsonbValue){jbvNull});
		else if (parse_value(parser, WJB_ELEM) == NULL)
			return NULL;
	}
	if (!take(parser, ']'))
		return fail(parser, "missing comma or closing bracket");
	return pushJsonbValue(&parser->state, WJB_END_ARRAY, NULL);
}

static bool
at_string(Parser *parser)
{
	return peek(parser) == '"' || peek(parser) == '\'';
}

static JsonbValue *
parse_key(Parser *parser)
{
	char *word;

	if (at_string(parser))
		return parse_string(parser);
	word = take_word(parser);
	return *word != '\0' ? dt_sf_string_variant(word) : fail(parser, "missing key");
}

static JsonbValue *
parse_object(Parser *parser)
{
	JsonbValue *object;
	int npairs = 0;

	pushJsonbValue(&parser->state, WJB_BEGIN_OBJECT, NULL);
	for (; !take(parser, '}'); npairs++)
	{
		JsonbValue *key = parse_key(parser);

		CHECK_FOR_INTERRUPTS();
		if (key == NULL || !take(parser, ':'))
			return fail(parser, "missing colon");
		pushJsonbValue(&parser->state, WJB_KEY, key);
		if (parse_value(parser, WJB_VALUE) == NULL || (!take(parser, ',') && peek(parser) != '}'))
			return fail(parser, "missing comma or closing brace");
	}
	object = pushJsonbValue(&parser->state, WJB_END_OBJECT, NULL);
	if (object->val.object.nPairs < npairs && !parser->allows_duplicates)
		return fail(parser, "duplicate key");
	return object;
}

/* Also adds it to the container that is being parsed, if there is one. */
static JsonbValue *
parse_value(Parser *parser, JsonbIteratorToken role)
{
	JsonbValue *value;

	check_stack_depth();
	if (peek(parser) == '[' || peek(parser) == '{')
	{
		if (++parser->depth > MAX_DEPTH)
			return fail(parser, "too many levels of nesting");
		value = *parser->next++ == '[' ? parse_array(parser) : parse_object(parser);
		parser->depth--;
		return value;
	}
	value = at_string(parser) ? parse_string(parser) : parse_word(parser);
	if (value != NULL && parser->depth > 0)
		pushJsonbValue(&parser->state, role, value);
	return value;
}

/* NULL for a blank text too.  A problem is given with its place. */
static JsonbValue *
parse(const char *json, bool allows_duplicates, char **problem)
{
	Parser parser = {json, allows_duplicates};
	JsonbValue *value = peek(&parser) != '\0' ? parse_value(&parser, WJB_DONE) : NULL;

	if (peek(&parser) != '\0')
		value = fail(&parser, "text after the value");
	*problem = parser.problem != NULL ?
				   psprintf("%s at byte %d", parser.problem, (int) (parser.next - json)) :
				   NULL;
	return value;
}

/* (json, allows_duplicates, is_try) */
Datum
dt_sql_sf_parse_json(PG_FUNCTION_ARGS)
{
	char *problem;
	JsonbValue *value = parse(text_to_cstring(PG_GETARG_TEXT_PP(0)), PG_GETARG_BOOL(1), &problem);

	if (problem != NULL && !PG_GETARG_BOOL(2))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("invalid JSON: %s", problem),
				errhint("TRY_PARSE_JSON gives NULL instead."));
	if (value == NULL)
		PG_RETURN_NULL();
	PG_RETURN_JSONB_P(JsonbValueToJsonb(value));
}

Datum
dt_sql_sf_check_json(PG_FUNCTION_ARGS)
{
	char *problem;

	parse(text_to_cstring(PG_GETARG_TEXT_PP(0)), false, &problem);
	if (problem == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(problem));
}
