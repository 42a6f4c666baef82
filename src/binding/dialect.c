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

#include "base/lookalikes.h"
#include "binding/dialect.h"

/* How many tokens a pattern may have on either side of the cursor. */
#define REACH 3

/* The inside of a pair of parentheses, or of none. */
typedef struct Level
{
	struct Level *outer;
	const char *call; /* the token before them */
	bool has_alias;	  /* the SELECT that they are in has had "AS" and the name at the cursor */
} Level;

/* Where an error's cursor stands. */
typedef struct Spot
{
	const char *tokens[2 * REACH + 1]; /* the one at the cursor in the middle; "" past the ends */
	Level *level;
	bool has_our_options;  /* its statement has dynamic_table.name = ... before it */
	const char *lookalike; /* the first in its statement's unquoted words, or NULL */
} Spot;

static emit_log_hook_type next_emit_log;

/*
 * Snowflake's SQL, by the error that it raises here, with PostgreSQL's form of it.
 *
 * The grammar takes many an unknown keyword for an alias, and so gives up a token or
 * two after it.
 */

/*
 * A pattern lists the tokens around the error's cursor, with "^" before the one at it.
 * "a|b" is either, "_" is any token, and "@" is any name.
 */
typedef struct Translation
{
	const char *pattern;
	const char *hint;
	const char *call; /* if set, the function whose parentheses must hold the cursor */
} Translation;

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

static const Translation syntax[] = {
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

static const Translation functions[] = {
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
static const Translation columns[] =
	{{DATEDIFF " ( ^@", datediff},
	 {DATEADD " ( ^@", dateadd},
	 {"date_trunc|date_part ( ^" DATE_PART,
	  "Write the part in quotes, as in date_trunc('day', t)."},
	 {"dynamic_table_refresh_boundary ( ^@",
	  "Write the table's name alone. To have it read as it stands, set its SCHEDULER = DISABLE."},
	 {NULL}};

static const Translation types[] =
	{{"^number",
	  "Write NUMBER(p, s) as numeric(p, s), and NUMBER alone as numeric(38, 0) or bigint."},
	 {"^double", "Write DOUBLE as double precision."},
	 {"^string", "Write STRING as text."},
	 {"^variant|object", "Write VARIANT and OBJECT as jsonb."},
	 {"^timestamp_ntz|datetime", "Write TIMESTAMP_NTZ and DATETIME as timestamp."},
	 {"^timestamp_ltz|timestamp_tz", "Write TIMESTAMP_LTZ and TIMESTAMP_TZ as timestamptz."},
	 {NULL}};

static const Translation type_modifiers[] = {{"^varchar ( 16777216|134217728",
											  "Write VARCHAR of the greatest length as text."},
											 {NULL}};

/* In order of precedence, up to a null pattern.  NULL if no dialect raises this error. */
static const Translation *
translations_for(int sqlerrcode)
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

/* Tokens */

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
	if (pg_strncasecmp(token, "e'", 2) == 0)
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

static const char *
skip_blanks(const char *text)
{
	for (;;)
	{
		if (scanner_isspace(*text))
			text++;
		else if (strncmp(text, "--", 2) == 0)
			text = skip_past(text, "\n");
		else if (strncmp(text, "/*", 2) == 0)
			text = skip_past(text + 2, "*/");
		else
			return text;
	}
}

/* Patterns */

/* Whether a token is the word or symbol of this length. */
static bool
is_token(const char *token, const char *word, size_t length)
{
	return pg_strncasecmp(token, word, length) == 0 &&
		   !(is_name_char(*token) && is_name_char(token[length]));
}

/* Whether a token is what a pattern has from here to its next space. */
static bool
token_matches(const char *token, const char *pattern)
{
	if (*pattern == '_')
		return true;
	if (*pattern == '@')
		return is_name_char(*token) || *token == '"';
	for (;;)
	{
		size_t length = strcspn(pattern, "| ");

		if (is_token(token, pattern, length))
			return true;
		if (pattern[length] != '|')
			return false;
		pattern += length + 1;
	}
}

static bool
matches(const Spot *spot, const char *pattern)
{
	int place = REACH;

	for (const char *c = pattern; *c != '^'; c++)
		place -= *c == ' ';
	for (; *pattern != '\0'; place++)
	{
		Assert(place >= 0 && place < lengthof(spot->tokens));
		if (!token_matches(spot->tokens[place], pattern + (*pattern == '^')))
			return false;
		pattern = skip_past(pattern, " ");
	}
	return true;
}

/* Choosing the hint */

/* Notes what the token in the middle means for those after it. */
static void
pass_token(Spot *spot, const char *cursor)
{
	const char *token = spot->tokens[REACH];

	if (*token == '(')
	{
		Level *inner = palloc(sizeof(Level));

		*inner = (Level){spot->level, spot->tokens[REACH - 1], spot->level->has_alias};
		spot->level = inner;
	}
	else if (*token == ')' && spot->level->outer != NULL)
		spot->level = spot->level->outer;
	else if (*token == ';')
		spot->has_our_options = false;
	else if (matches(spot, "dynamic_table . @ ^="))
		spot->has_our_options = true;
	else if (matches(spot, "^select"))
		spot->level->has_alias = false;
	else if (matches(spot, "as ^@") && is_name_char(*cursor) &&
			 is_token(token, cursor, skip_name(cursor) - cursor))
		spot->level->has_alias = true;
}

/* Moves the spot on by one token, and returns the rest of the text. */
static const char *
take_token(Spot *spot, const char *text, const char *cursor)
{
	memmove(&spot->tokens[0], &spot->tokens[1], sizeof(spot->tokens) - sizeof(spot->tokens[0]));
	text = spot->tokens[2 * REACH] = skip_blanks(text);
	return *text != '\0' ? skip_token(text, cursor) : text;
}

/* The scanner takes it for a letter, so the error can be anywhere in the statement. */
static const char *
find_lookalike(const char *text, const char *cursor)
{
	const char *found = NULL;

	for (text = skip_blanks(text); *text != '\0' && (*text != ';' || text < cursor);)
	{
		/* Such a string was perhaps meant to end at a curly quote. */
		bool is_unclosed = (*text == '\'' || *text == '"') && strchr(text + 1, *text) == NULL;

		if (*text == ';')
			found = NULL;
		else if (found == NULL)
			found = dt_lookalike_find(text, is_unclosed ? strlen(text) : skip_name(text) - text);
		text = skip_blanks(skip_token(text, cursor));
	}
	return found;
}

static Spot
find_spot(const char *text, int position)
{
	const char *cursor = text + pg_mbcharcliplen(text, (int) strlen(text), position - 1);
	Spot spot = {.level = palloc(sizeof(Level)), .lookalike = find_lookalike(text, cursor)};

	*spot.level = (Level){.call = ""};
	for (int i = 0; i < lengthof(spot.tokens); i++)
		spot.tokens[i] = "";

	for (int i = 0; i <= REACH; i++)
		text = take_token(&spot, text, cursor);

	/* An error at the end of the text leaves "" in the middle. */
	while (*spot.tokens[REACH] != '\0' && spot.tokens[REACH + 1] <= cursor)
	{
		pass_token(&spot, cursor);
		text = take_token(&spot, text, cursor);
	}
	return spot;
}

/* NULL if the error is not one of dialect. */
static const char *
hint_for(int sqlerrcode, const Spot *spot)
{
	const Translation *translation = translations_for(sqlerrcode);

	if (spot->lookalike != NULL &&
		ERRCODE_TO_CATEGORY(sqlerrcode) == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION)
		return dt_lookalike_hint(spot->lookalike);
	if (sqlerrcode == ERRCODE_SYNTAX_ERROR && matches(spot, "@ = interval ^'") &&
		spot->has_our_options)
		return "Leave out INTERVAL: an option in parentheses takes only the string.";
	for (; translation != NULL && translation->pattern != NULL; translation++)
	{
		if (matches(spot, translation->pattern) &&
			(translation->call == NULL || token_matches(spot->level->call, translation->call)))
			return translation->hint;
	}
	if (sqlerrcode == ERRCODE_UNDEFINED_COLUMN && spot->level->has_alias && !matches(spot, "^@ ."))
		return "Repeat the expression, or compute it in a subquery: the name of an output column serves only by itself in GROUP BY and ORDER BY.";
	return NULL;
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

static bool
mentions_us(const char *text)
{
	for (; *text != '\0'; text++)
	{
		if (pg_strncasecmp(text, "dynamic", strlen("dynamic")) == 0 ||
			pg_strncasecmp(text, "warehouse", strlen("warehouse")) == 0)
			return true;
	}
	return false;
}

/*
 * CREATE TABLE AS is parsed and analyzed before any other hook sees its options.
 * And no hook knows a statement for ours if a lookalike clings to its keywords.
 */
static void
emit_log(ErrorData *error)
{
	const char *text = error->cursorpos > 0 ? debug_query_string : error->internalquery;
	int position = error->cursorpos > 0 ? error->cursorpos : error->internalpos;
	const char *hint = NULL;

	if (text != NULL && position > 0 &&
		ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION)
	{
		Spot spot = find_spot(text, position);

		if (spot.has_our_options ||
			(spot.lookalike != NULL && error->hint == NULL && mentions_us(text)))
			hint = hint_for(error->sqlerrcode, &spot);
	}
	else if ((error->sqlerrcode == ERRCODE_UNDEFINED_OBJECT ||
			  error->sqlerrcode == ERRCODE_INVALID_PARAMETER_VALUE) &&
			 error->hint == NULL && error->detail == NULL && error->message != NULL &&
			 mentions_us(error->message))
	{
		/* The keyword was taken for the name of a setting or a storage option. */
		hint = dt_lookalike_explain(error->message);
	}
	if (hint != NULL)
		error->hint = pstrdup(hint);
	if (next_emit_log)
		next_emit_log(error);
}

void
dt_dialect_init(void)
{
	next_emit_log = emit_log_hook;
	emit_log_hook = emit_log;
}
