/*
 * duration.c
 *		Lengths of time as people type them.
 *
 * PostgreSQL's interval input skips punctuation and spare units, and guesses a
 * unit for a number that has none.  So '1,5 hours' is a day and five hours, '1-2
 * hours' fourteen months, and '1:30 minutes' an hour and a half.  Only this is
 * let through to it, apart from a number by itself and ISO 8601:
 *
 *		[@] term [[,] term ...] [ago]
 *		term:  [sign] number unit | [sign] [days] hours:minutes[:seconds]
 */
#include "postgres.h"

#include "fmgr.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/datetime.h"

#include "base/duration.h"
#include "base/lookalikes.h"

#define BLANKS " \t\n\r\f\v"
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static const char *
skip(const char *text, const char *characters)
{
	return text + strspn(text, characters);
}

static const char *
skip_sign(const char *text)
{
	return skip(text + (*text == '+' || *text == '-'), BLANKS);
}

static bool
is_time_of_day(const char *text)
{
	return isdigit((unsigned char) *text) && *skip(text, DIGITS) == ':';
}

static bool
is_end(const char *text)
{
	return *text == '\0' ||
		   (pg_strncasecmp(text, "ago", 3) == 0 && *skip(text + 3, BLANKS) == '\0');
}

static char *
describe_surplus(const char *text)
{
	int letters = (int) strspn(text, LETTERS);

	if (letters > 0)
		return psprintf("The word \"%.*s\" is not the unit of a number.", letters, text);
	if (*text == ',')
		return pstrdup("A number cannot have a comma (\",\"). "
					   "Write a fraction with a point, and thousands without a separator.");
	return psprintf("The character \"%.*s\" has no meaning there.",
					pg_encoding_mblen_bounded(GetDatabaseEncoding(), text),
					text);
}

/* Moves past one term, unless it has a flaw. */
static char *
read_term(const char **text)
{
	const char *number = skip_sign(*text);
	const char *end = skip(number, is_time_of_day(number) ? DIGITS ".:" : DIGITS ".");
	const char *next = skip(end, BLANKS);

	if (end == number)
		return describe_surplus(*text);
	if (is_time_of_day(number) || (next > end && is_time_of_day(skip_sign(next))))
		*text = next;
	else if (is_end(next) || isdigit((unsigned char) *next))
		return psprintf("The number %.*s has no unit.", (int) (end - number), number);
	else if (strchr(LETTERS, *next) == NULL)
		return describe_surplus(next);
	else
		*text = skip(skip(next, LETTERS), BLANKS);

	/* A comma that follows a digit at once could be a decimal point. */
	if (**text == ',' && !(*text == end && isdigit((unsigned char) end[1])))
		*text = skip(*text + 1, BLANKS);
	return NULL;
}

char *
dt_duration_flaw(const char *text)
{
	char *flaw = dt_lookalike_explain(text);

	if (flaw != NULL || strpbrk(text, DIGITS) == NULL || dt_duration_is_number(text))
		return flaw;
	if (text[0] == 'P')
		return strchr(text, ',') != NULL ? describe_surplus(",") : NULL;

	for (text = skip(text, BLANKS "@"); flaw == NULL && !is_end(text);)
		flaw = read_term(&text);
	return flaw;
}

bool
dt_duration_is_number(const char *text)
{
	return *skip(skip(skip_sign(skip(text, BLANKS "@")), DIGITS "."), BLANKS) == '\0';
}

bool
dt_duration_parse(const char *text, int64 *microseconds)
{
	char buffer[256];
	char *fields[MAXDATEFIELDS];
	int types[MAXDATEFIELDS];
	struct pg_itm_in parts = {0};
	int nfields;
	int kind;
	double total;

	if (ParseDateTime(text, buffer, sizeof(buffer), fields, types, MAXDATEFIELDS, &nfields) != 0 ||
		DecodeInterval(fields, types, nfields, INTERVAL_FULL_RANGE, &kind, &parts) != 0)
	{
		parts = (struct pg_itm_in){0};
		if (DecodeISO8601Interval(unconstify(char *, text), &kind, &parts) != 0)
			return false;
	}

	total = ((double) parts.tm_year * MONTHS_PER_YEAR + parts.tm_mon) * DAYS_PER_MONTH;
	total = (total + parts.tm_mday) * USECS_PER_DAY + (double) parts.tm_usec;
	if (kind != DTK_DELTA || total < 0 || !FLOAT8_FITS_IN_INT64(total))
		return false;
	*microseconds = (int64) total;
	return true;
}

PG_FUNCTION_INFO_V1(dt_sql_to_interval);

/* A cast to interval that refuses what the cast would misread. */
Datum
dt_sql_to_interval(PG_FUNCTION_ARGS)
{
	char *typed = text_to_cstring(PG_GETARG_TEXT_PP(0));
	char *flaw = dt_duration_flaw(typed);

	if (flaw != NULL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid interval: \"%s\"", typed),
				errdetail_internal("%s", flaw));
	return DirectFunctionCall3(interval_in,
							   CStringGetDatum(typed),
							   ObjectIdGetDatum(InvalidOid),
							   Int32GetDatum(-1));
}
