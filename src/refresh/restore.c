/*
 * restore.c
 *		Keep scheduled refreshes out of the way of a restore.
 *
 * A parallel restore creates a guard as soon as that one table has its rows.  A
 * refresh would then read sources that are still empty, and could create an index
 * under a name that the restore has yet to use.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "postmaster/bgworker.h"
#include "utils/lsyscache.h"

#include "catalog/state.h"
#include "refresh/restore.h"

/* It comes and goes on several connections, and nothing but their name ties those together. */
static bool
pg_restore_is_connected(void)
{
	int result;
	bool found;

	SPI_connect();
	result = SPI_execute("SELECT FROM pg_stat_activity "
						 "WHERE datname = current_database() AND application_name = 'pg_restore'",
						 true,
						 1);
	if (result != SPI_OK_SELECT)
		elog(ERROR, "SPI_execute failed: %s", SPI_result_code_string(result));
	found = SPI_processed > 0;
	SPI_finish();
	return found;
}

/* Another extension's worker, such as pg_cron's, refreshes by hand, as a user. */
static bool
is_our_worker(void)
{
	return MyBgworkerEntry != NULL &&
		   strcmp(MyBgworkerEntry->bgw_library_name, "dynamic_table") == 0;
}

void
dt_restore_check(Oid relid)
{
	DtState *state = is_our_worker() ? dt_state_load(relid) : NULL;

	if (state != NULL && state->data_timestamp == 0 && pg_restore_is_connected())
		ereport(ERROR,
				errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				errmsg("the database is being restored"),
				errdetail("Dynamic table \"%s\" will be refreshed when pg_restore has ended.",
						  get_rel_name(relid)));
}
