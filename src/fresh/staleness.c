/*
 * staleness.c
 *		The setting dynamic_table.max_staleness.
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/plancache.h"

#include "base/duration.h"
#include "catalog/settings.h"
#include "compat.h"
#include "fresh/staleness.h"

int64 dt_max_staleness = DT_STALENESS_OFF;
bool dt_staleness_was_ignored = false;

static char *setting;

static bool
check_setting(char **value, void **extra, GucSource source)
{
	bool is_off = (*value)[0] == '\0' || pg_strcasecmp(*value, "off") == 0;
	char *flaw = dt_duration_flaw(*value);
	int64 microseconds = DT_STALENESS_OFF;

	if (flaw != NULL)
	{
		GUC_check_errdetail("%s", flaw);
		return false;
	}
	if (!is_off && !dt_duration_parse(*value, &microseconds))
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
