/*
 * date_parsing.c
 *		Parse a date or a time, by a format model or by those that Snowflake detects.
 *
 * PostgreSQL's own input takes other formats, depends on DateStyle, and cannot fail softly
 * before 16.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "snowflake/runtime/date_formats.h"

#define SPACES " \t\n\r"

/* A year of two digits is in the century from this one. */
#define CENTURY_START 1970

/* An integer below this counts seconds, and each further factor of 1000 makes the unit finer. */
#define MILLISECONDS_PER_YEAR INT64CONST(31536000000)

typedef struct Automatic
{
	const char *text;
	SfDateElement *format; /* once it has been needed */
} Automatic;

/* An offset matches in any spelling, and a fraction may be absent.  The usual ones come first. */
static Automatic timestamp_formats[] = {{"YYYY-MM-DD"},
										{"YYYY-MM-DD HH24:MI:SS.FF"},
										{"YYYY-MM-DDTHH24:MI:SS.FFTZH"},
										{"YYYY-MM-DDTHH24:MI:SS.FF"},
										{"YYYY-MM-DD HH24:MI:SS.FFTZH"},
										{"YYYY-MM-DD HH24:MI"},
										{"YYYY-MM-DDTHH24:MI"},
										{"YYYY-MM-DD HH24:MITZH"},
										{"YYYY-MM-DDTHH24:MITZH"},
										{"YYYY-MM-DD HH24"},
										{"YYYY-MM-DDTHH24"},
										{"MM/DD/YYYY"},
										{"MM/DD/YYYY HH24:MI:SS"},
										{"DD-MON-YYYY"},
										{"DY, DD MON YYYY HH24:MI:SS.FF"},
										{"DY, DD MON YYYY HH24:MI:SS.FF TZH"},
										{"DY, DD MON YYYY HH12:MI:SS.FF AM"},
										{"DY, DD MON YYYY HH12:MI:SS.FF AM TZH"},
										{"DY MON DD HH24:MI:SS TZH YYYY"},
										{NULL}};

static Automatic time_formats[] = {{"HH24:MI:SS.FF"},
								   {"HH24:MI"},
								   {"HH24:MI:SS.FFTZH"},
								   {"HH12:MI:SS.FF AM"},
								   {"HH12:MI AM"},
								   {NULL}};

typedef struct Reader
{
	const char *start;
	const char *next;
	struct pg_tm tm;
	fsec_t fsec;
	bool has_offset;
	bool has_hour12;
	char meridiem; /* 'A', 'P' or zero */
} Reader;

static bool
at_digit(const Reader *reader)
{
	return isdigit((unsigned char) *reader->next);
}

static bool
take_word(Reader *reader, const char *word, size_t length)
{
	if (pg_strncasecmp(reader->next, word, length) != 0)
		return false;
	reader->next += length;
	return true;
}

static bool
take_number(Reader *reader, int max_digits, int least, int most, int *number)
{
	if (!at_digit(reader))
		return false;
	for (*number = 0; max_digits > 0 && at_digit(reader); max_digits--)
		*number = *number * 10 + (*reader->next++ - '0');
	return *number >= least && *number <= most;
}

/* In full or abbreviated.  They are numbered from 1. */
static bool
take_name(Reader *reader, const char *const *names, int count, int *number)
{
	for (*number = 1; *number <= count; (*number)++, names++)
		if (take_word(reader, *names, strlen(*names)) ||
			take_word(reader, *names, SF_ABBREVIATION_WIDTH))
			return true;
	return false;
}

/* Digits beyond the microseconds are dropped. */
static bool
take_fraction(Reader *reader)
{
	bool found = at_digit(reader);

	reader->fsec = 0;
	for (int worth = USECS_PER_SEC / 10; at_digit(reader); worth /= 10)
		reader->fsec += (*reader->next++ - '0') * worth;
	return found;
}

static bool
take_offset(Reader *reader)
{
	int sign = *reader->next == '-' ? -1 : 1;
	int hours = 0;
	int minutes = 0;

	reader->has_offset = true;
	if (take_word(reader, "Z", 1))
		return true;
	if (!(take_word(reader, "+", 1) || take_word(reader, "-", 1)) ||
		!take_number(reader, 2, 0, HOURS_PER_DAY - 1, &hours))
		return false;
	if ((take_word(reader, ":", 1) || at_digit(reader)) &&
		!take_number(reader, 2, 0, MINS_PER_HOUR - 1, &minutes))
		return false;
	reader->tm.tm_gmtoff = (long) sign * (hours * MINS_PER_HOUR + minutes) * SECS_PER_MINUTE;
	return true;
}

static bool
take_short_year(Reader *reader)
{
	int year;

	if (!take_number(reader, 2, 0, 99, &year))
		return false;
	reader->tm.tm_year = CENTURY_START + (year + 100 - CENTURY_START % 100) % 100;
	return true;
}

/* A space may be absent, unless it would part two numbers. */
static bool
take_literal(Reader *reader, char literal)
{
	if (strchr(SPACES, literal) == NULL)
		return take_word(reader, &literal, 1);
	reader->next += strspn(reader->next, SPACES);
	return !at_digit(reader) || reader->next == reader->start ||
		   !isdigit((unsigned char) reader->next[-1]);
}

static bool
take_field(Reader *reader, SfDateElement element)
{
	struct pg_tm *tm = &reader->tm;

	reader->next += strspn(reader->next, SPACES);
	switch (element.field)
	{
		case SF_FIELD_YEAR:
			return take_number(reader, 4, 0, 9999, &tm->tm_year);
		case SF_FIELD_SHORT_YEAR:
			return take_short_year(reader);
		case SF_FIELD_MONTH:
			return element.width < SF_ABBREVIATION_WIDTH ?
					   take_number(reader, 2, 1, MONTHS_PER_YEAR, &tm->tm_mon) :
					   take_name(reader, dt_sf_month_names, MONTHS_PER_YEAR, &tm->tm_mon);
		case SF_FIELD_DAY:
			return take_number(reader, 2, 1, 31, &tm->tm_mday);
		case SF_FIELD_WEEKDAY:
			return take_name(reader, days, 7, &tm->tm_wday);
		case SF_FIELD_HOUR:
			return take_number(reader, 2, 0, HOURS_PER_DAY - 1, &tm->tm_hour);
		case SF_FIELD_HOUR12:
			reader->has_hour12 = true;
			return take_number(reader, 2, 0, 12, &tm->tm_hour);
		case SF_FIELD_MERIDIEM:
			reader->meridiem = (char) pg_ascii_toupper(*reader->next);
			return take_word(reader, reader->meridiem == 'A' ? "AM" : "PM", element.width);
		case SF_FIELD_MINUTE:
			return take_number(reader, 2, 0, MINS_PER_HOUR - 1, &tm->tm_min);
		case SF_FIELD_SECOND:
			return take_number(reader, 2, 0, SECS_PER_MINUTE - 1, &tm->tm_sec);
		case SF_FIELD_FRACTION:
			return take_fraction(reader);
		case SF_FIELD_OFFSET:
			return take_offset(reader);
		default:
			return *reader->next == '\0';
	}
}

static bool
parse_by_format(const char *string, const SfDateElement *format, SfParsedTime *parsed)
{
	Reader reader = {string,
					 string + strspn(string, SPACES),
					 {.tm_year = 1970, .tm_mon = 1, .tm_mday = 1}};
	struct pg_tm *tm = &reader.tm;

	for (bool is_last = false; !is_last; format++)
	{
		CHECK_FOR_INTERRUPTS();
		is_last = format->field == SF_FIELD_END;
		if (format->literal == '.' && format[1].field == SF_FIELD_FRACTION && *reader.next != '.')
			format++;
		else if (format->field == SF_FIELD_LITERAL ? !take_literal(&reader, format->literal) :
													 !take_field(&reader, *format))
			return false;
	}

	if (reader.meridiem == 'P' && tm->tm_hour < 12)
		tm->tm_hour += 12;
	else if (reader.meridiem == 'A' && reader.has_hour12)
		tm->tm_hour %= 12;
	parsed->has_offset = reader.has_offset;
	parsed->offset = (int) tm->tm_gmtoff;
	return tm->tm_mday <= day_tab[isleap(tm->tm_year)][tm->tm_mon - 1] &&
		   tm2timestamp(tm, reader.fsec, NULL, &parsed->local) == 0;
}

/* An integer counts from the Unix epoch, in a unit that depends on its size. */
static bool
parse_epoch(const char *string, SfParsedTime *parsed)
{
	char *end;
	int64 count;

	errno = 0;
	count = strtoi64(string, &end, 10);
	if (errno != 0 || end == string || end[strspn(end, SPACES)] != '\0' ||
		count < PG_INT64_MIN / USECS_PER_SEC / 2)
		return false;
	if (count < MILLISECONDS_PER_YEAR)
		count *= USECS_PER_SEC;
	else if (count < MILLISECONDS_PER_YEAR * 1000)
		count *= 1000;
	else if (count >= MILLISECONDS_PER_YEAR * 1000 * 1000)
		count /= 1000;
	*parsed = (SfParsedTime){SetEpochTimestamp() + count, true};
	return IS_VALID_TIMESTAMP(parsed->local);
}

static bool
is_automatic(const char *format)
{
	return pg_strcasecmp(format, "AUTO") == 0;
}

bool
dt_sf_parse_time(const char *string, const char *format, bool is_time_of_day, SfParsedTime *parsed)
{
	if (!is_automatic(format))
		return parse_by_format(string, dt_sf_date_format(format), parsed);

	if (parse_epoch(string, parsed))
	{
		if (is_time_of_day)
			parsed->local -= (parsed->local % USECS_PER_SEC + USECS_PER_SEC) % USECS_PER_SEC;
		return true;
	}
	for (Automatic *known = is_time_of_day ? time_formats : timestamp_formats; known->text != NULL;
		 known++)
	{
		if (known->format == NULL)
		{
			MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

			known->format = dt_sf_date_format(known->text);
			MemoryContextSwitchTo(caller);
		}
		if (parse_by_format(string, known->format, parsed))
			return true;
	}
	return false;
}

int
dt_sf_errmsg_unparsed(const char *string, const char *format)
{
	errcode(ERRCODE_INVALID_DATETIME_FORMAT);
	return is_automatic(format) ?
			   errmsg("date or time \"%s\" is not recognized", string) :
			   errmsg("date or time \"%s\" does not match format \"%s\"", string, format);
}

/* The functions take a text, a format, and whether a mismatch gives NULL. */
static bool
parse_arguments(FunctionCallInfo fcinfo, bool is_time_of_day, SfParsedTime *parsed)
{
	char *string = text_to_cstring(PG_GETARG_TEXT_PP(0));
	char *format = text_to_cstring(PG_GETARG_TEXT_PP(1));

	if (dt_sf_parse_time(string, format, is_time_of_day, parsed))
		return true;
	if (!PG_GETARG_BOOL(2))
		ereport(ERROR, dt_sf_errmsg_unparsed(string, format));
	return false;
}

PG_FUNCTION_INFO_V1(dt_sql_sf_parse_timestamp);

/* Ignores an offset. */
Datum
dt_sql_sf_parse_timestamp(PG_FUNCTION_ARGS)
{
	SfParsedTime parsed;

	if (!parse_arguments(fcinfo, false, &parsed))
		PG_RETURN_NULL();
	PG_RETURN_TIMESTAMP(parsed.local);
}

PG_FUNCTION_INFO_V1(dt_sql_sf_parse_instant);

/* NULL without an offset, since an immutable function cannot apply the session's. */
Datum
dt_sql_sf_parse_instant(PG_FUNCTION_ARGS)
{
	SfParsedTime parsed;

	if (!parse_arguments(fcinfo, false, &parsed) || !parsed.has_offset)
		PG_RETURN_NULL();
	PG_RETURN_TIMESTAMPTZ(parsed.local - parsed.offset * USECS_PER_SEC);
}

PG_FUNCTION_INFO_V1(dt_sql_sf_parse_time);

Datum
dt_sql_sf_parse_time(PG_FUNCTION_ARGS)
{
	SfParsedTime parsed;

	if (!parse_arguments(fcinfo, true, &parsed))
		PG_RETURN_NULL();
	return DirectFunctionCall1(timestamp_time, TimestampGetDatum(parsed.local));
}
