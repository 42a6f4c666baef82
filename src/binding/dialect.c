/*
 * dialect.c
 *		Hints that give PostgreSQL's form of Snowflake's SQL.
 *
 * A hint follows from the error's code and the tokens at its cursor.  It is chosen
 * while that error is being reported, when nothing may raise another.  PostgreSQL's
 * scanner could, so the text is cut up here, only as finely as a hint needs.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "parser/scansup.h"
#include "tcop/tcopprot.h"

#include "binding/dialect.h"

#define LOOKBEHIND 3

/* Where an error's cursor stands. */
typedef struct Spot
{
	const char *tokens[LOOKBEHIND + 1]; /* the one at the cursor, then backwards; or "" */
	bool has_our_options;				/* its statement has dynamic_table.name = ... before it */
} Spot;

typedef struct Translation
{
	const char *name;
	const char *hint;
} Translation;

/* These take a bare date part first, which fails as a column before the function is looked up. */
static const Translation date_functions[] = {
	{"datediff",
	 "Write DATEDIFF(day, a, b) as b::date - a::date, and DATEDIFF(hour, a, b) as extract(epoch FROM date_trunc('hour', b) - date_trunc('hour', a)) / 3600."},
	{"dateadd", "Write DATEADD(day, n, t) as t + n * interval '1 day'."},
	{NULL}};

static const Translation functions[] = {
	{"iff", "Write IFF(condition, a, b) as CASE WHEN condition THEN a ELSE b END."},
	{"nvl", "Write NVL(a, b) as coalesce(a, b)."},
	{"ifnull", "Write IFNULL(a, b) as coalesce(a, b)."},
	{"listagg",
	 "Write LISTAGG(x, ',') WITHIN GROUP (ORDER BY y) as string_agg(x, ',' ORDER BY y)."},
	{"flatten",
	 "Write FLATTEN(input => v) f as jsonb_array_elements(v) f, or for an object as jsonb_each(v) f."},
	{NULL}};

static const Translation types[] =
	{{"number",
	  "Write NUMBER(p, s) as numeric(p, s), and NUMBER alone as numeric(38, 0) or bigint."},
	 {"string", "Write STRING as text."},
	 {"variant", "Write VARIANT as jsonb."},
	 {"timestamp_ntz", "Write TIMESTAMP_NTZ as timestamp."},
	 {"timestamp_ltz", "Write TIMESTAMP_LTZ as timestamptz."},
	 {"timestamp_tz", "Write TIMESTAMP_TZ as timestamptz."},
	 {NULL}};

static const Translation clocks[] = {{"current_timestamp",
									  "Write CURRENT_TIMESTAMP without parentheses, or now()."},
									 {"current_date", "Write CURRENT_DATE without parentheses."},
									 {"current_time", "Write CURRENT_TIME without parentheses."},
									 {NULL}};

static emit_log_hook_type next_emit_log;

/* Finding the spot */

static bool
is_name_char(char c)
{
	return isalnum((unsigned char) c) || c == '_' || IS_HIGHBIT_SET(c);
}

static const char *
skip_name(const char *text)
{
	while (is_name_char(*text))
		text++;
	return text;
}

static bool
is_word(const char *token, const char *word)
{
	size_t length = strlen(word);

	return skip_name(token) - token == length && pg_strncasecmp(token, word, length) == 0;
}

static const char *
skip_past(const char *text, const char *closing)
{
	const char *found = strstr(text, closing);

	return found != NULL ? found + strlen(closing) : text + strlen(text);
}

static const char *
skip_token(const char *token, const char *cursor)
{
	const char *end = skip_name(token + 1);

	if (*token == '\'' || *token == '"')
		return skip_past(token + 1, *token == '"' ? "\"" : "'");
	if (is_word(token, "e") && *end == '\'')
	{
		for (end++; *end != '\0' && *end != '\''; end++)
			end += (*end == '\\' && end[1] != '\0');
		return skip_past(end, "'");
	}
	if (*token == '$' && *end == '$')
	{
		const char *closed = skip_past(end + 1, pnstrdup(token, end + 1 - token));

		/* Dollar quotes around the cursor hold the body of a function. */
		return closed <= cursor ? closed : end + 1;
	}
	return is_name_char(*token) ? end : token + 1;
}

static Spot
find_spot(const char *text, int position)
{
	const char *cursor = text + pg_mbcharcliplen(text, (int) strlen(text), position - 1);
	Spot spot = {{"", "", "", ""}};

	while (*text != '\0' && text <= cursor)
	{
		if (scanner_isspace(*text))
			text++;
		else if (strncmp(text, "--", 2) == 0)
			text = skip_past(text, "\n");
		else if (strncmp(text, "/*", 2) == 0)
			text = skip_past(text + 2, "*/");
		else
		{
			memmove(&spot.tokens[1], &spot.tokens[0], LOOKBEHIND * sizeof(spot.tokens[0]));
			spot.tokens[0] = text;
			if (*text == ';' && text < cursor)
				spot.has_our_options = false;
			if (*text == '=' && *spot.tokens[2] == '.' && is_word(spot.tokens[3], "dynamic_table"))
				spot.has_our_options = true;
			text = skip_token(text, cursor);
		}
	}
	return spot;
}

/* Choosing the hint */

static const char *
translate(const Translation *translations, const char *token)
{
	while (translations->name != NULL && !is_word(token, translations->name))
		translations++;
	return translations->hint;
}

/* The grammar can take QUALIFY for an alias, and "(name" after it for the alias's columns. */
static bool
is_qualify(const char *const *tokens)
{
	for (int i = 0; i <= LOOKBEHIND; i++)
	{
		if (is_word(tokens[i], "qualify") && (i <= 1 || *tokens[i - 1] == '('))
			return true;
	}
	return false;
}

static const char *
hint_for_syntax(const char *const *tokens)
{
	if (is_qualify(tokens))
		return "Replace QUALIFY with a subquery: SELECT ... FROM (SELECT ..., row_number() OVER (...) AS n FROM ...) s WHERE n = 1. For one row of each key, use DISTINCT ON (key) with ORDER BY.";
	if (*tokens[0] == ':' && (is_name_char(tokens[0][1]) || tokens[0][1] == '"'))
		return "Write the path v:a.b[0] as v->'a'->'b'->0, where v is jsonb. Before a cast, use ->> for the last step: (v->>'a')::int.";
	if (*tokens[0] == '(')
		return translate(clocks, tokens[1]);
	if (*tokens[0] == ')' && *tokens[1] == '(')
		return translate(clocks, tokens[2]);
	return NULL;
}

/* NULL if the error is not one of dialect. */
static const char *
hint_for(int sqlerrcode, const Spot *spot)
{
	const char *const *tokens = spot->tokens;
	const char *hint;

	switch (sqlerrcode)
	{
		case ERRCODE_SYNTAX_ERROR:
			return hint_for_syntax(tokens);
		case ERRCODE_UNDEFINED_FUNCTION:
			hint = translate(functions, tokens[0]);
			return hint != NULL ? hint : translate(date_functions, tokens[0]);
		case ERRCODE_UNDEFINED_COLUMN:
		case ERRCODE_AMBIGUOUS_COLUMN:
			return *tokens[1] == '(' ? translate(date_functions, tokens[2]) : NULL;
		case ERRCODE_UNDEFINED_OBJECT:
			return translate(types, tokens[0]);
		default:
			return NULL;
	}
}

/* Attaching it */

void
dt_dialect_callback(void *source)
{
	if (geterrposition() > 0)
	{
		Spot spot = find_spot(source, geterrposition());
		const char *hint = hint_for(geterrcode(), &spot);

		if (hint != NULL)
			errhint("%s", hint);
	}
}

/* CREATE TABLE AS is parsed and analyzed before any other hook sees its options. */
static void
emit_log(ErrorData *error)
{
	const char *text = error->cursorpos > 0 ? debug_query_string : error->internalquery;
	int position = error->cursorpos > 0 ? error->cursorpos : error->internalpos;

	if (text != NULL && position > 0 &&
		ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION)
	{
		Spot spot = find_spot(text, position);
		const char *hint = spot.has_our_options ? hint_for(error->sqlerrcode, &spot) : NULL;

		if (hint != NULL)
			error->hint = pstrdup(hint);
	}
	if (next_emit_log)
		next_emit_log(error);
}

void
dt_dialect_init(void)
{
	next_emit_log = emit_log_hook;
	emit_log_hook = emit_log;
}
