/*
 * metering.c
 *		Run a refresh under its warehouse's settings and timeout, and charge it the time.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "catalog/settings.h"
#include "history/vitals.h"
#include "refresh/metering.h"

static void
apply_setting(const char *name, int value)
{
	if (value != DT_WAREHOUSE_UNSET)
		dt_settings_apply(name, psprintf("%d", value));
}

void
dt_metering_run(const DtWarehouse *warehouse, void (*work)(void *arg), void *arg)
{
	TimestampTz start = GetCurrentTimestamp();
	TimestampTz ours = TimestampTzPlusMilliseconds(start, (int64) warehouse->statement_timeout);
	TimestampTz sessions = get_timeout_active(STATEMENT_TIMEOUT) ?
							   get_timeout_finish_time(STATEMENT_TIMEOUT) :
							   DT_NOEND;
	bool timed = warehouse->statement_timeout > 0 && ours < sessions;
	int guc_level = NewGUCNestLevel();

	apply_setting("work_mem", warehouse->work_mem);
	apply_setting("max_parallel_workers_per_gather", warehouse->parallel_workers);
	apply_setting("max_parallel_maintenance_workers", warehouse->parallel_workers);
	if (timed)
		enable_timeout_at(STATEMENT_TIMEOUT, ours);

	PG_TRY();
	{
		work(arg);

		/* A timeout that has fired must not strike whatever runs next. */
		if (timed)
			disable_timeout(STATEMENT_TIMEOUT, true);
		CHECK_FOR_INTERRUPTS();
	}
	PG_FINALLY();
	{
		if (timed && sessions != DT_NOEND)
			enable_timeout_at(STATEMENT_TIMEOUT, sessions);
		else if (timed)
			disable_timeout(STATEMENT_TIMEOUT, false);
		dt_vitals_charge(warehouse->id, GetCurrentTimestamp() - start);
	}
	PG_END_TRY();
	AtEOXact_GUC(false, guc_level);
}
