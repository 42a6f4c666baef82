/*
 * staleness.c
 *		The setting dynamic_table.max_staleness.
 */
#include "postgres.h"

#include "utils/datetime.h"
#include "utils/guc.h"
#include "utils/plancache.h"

#include "catalog/settings.h"
#include "compat.h"
#include "fresh/staleness.h"

int64 dt_max_staleness = DT_STALENESS_OFF;
bool dt_staleness_was_ignored = false;

static char *setting;

/* A check hook must raise no error, so this cannot call interval_in(). */
static bool
parse(const char *text, int64 *microseconds)
{
	char buffer[256];
	char *fields[MAXDATEFIELDS];
	int types[MAXDATEFIELDS];
	struct pg_itm_in parts = {0};
	int nfields;
	int kind;
	double total;

	*microseconds = DT_STALENESS_OFF;
	if (text[0] == '\0' || pg_strcasecmp(text, "off") == 0)
		return true;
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

static bool
check_setting(char **value, void **extra, GucSource source)
{
	int64 microseconds;

	if (!parse(*value, &microseconds))
	{
		GUC_check_errdetail("It must be \"off\", or a finite interval that is not negative.");
		return false;
	}
	*extra = dt_guc_malloc(sizeof(int64));
	if (*extra != NULL)
		*(int64 *) *extra = microseconds;
	return *extra != NULL;
}

/* A plan that was made with the setting on reads it when it runs, and so stays good. */
static void
assign_setting(const char *value, void *extra)
{
	dt_max_staleness = *(int64 *) extra;
	if (dt_max_staleness != DT_STALENESS_OFF && dt_staleness_was_ignored)
	{
		ResetPlanCache();
		dt_staleness_was_ignored = false;
	}
}

void
dt_staleness_init(void)
{
	/* The session may have made plans before it loaded the library. */
	dt_staleness_was_ignored = true;
	DefineCustomStringVariable(
		DT_STALENESS_SETTING,
		"Has queries compute the current rows of dynamic tables that are staler than this.",
		"An interval, or \"off\".  With 0, a query always gets the current rows.",
		&setting,
		"off",
		PGC_USERSET,
		0,
		check_setting,
		assign_setting,
		NULL);
}
