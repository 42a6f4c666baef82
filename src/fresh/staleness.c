/*
 * staleness.c
 *		The setting dynamic_table.max_staleness, and the readers that it does not apply to.
 */
#include "postgres.h"

#include "replication/walsender.h"
#include "tcop/utility.h"
#include "utils/guc.h"
#include "utils/plancache.h"

#include "base/duration.h"
#include "catalog/settings.h"
#include "compat.h"
#include "fresh/staleness.h"

/*
 * The readers that get a dynamic table's stored rows, however stale.
 *
 * Some of PostgreSQL's own work reads a table by a query, and so would follow a
 * setting that was made for a whole database.  A subscriber would then get each
 * pending row twice, and a foreign key could refer to a row that is not there.
 */

static ProcessUtility_hook_type next_process_utility;
static bool in_exempt_statement = false;

static bool
is_exempt(Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_AlterTableStmt:
			/* It validates a foreign key by a query. */
			return true;
		case T_CopyStmt:
			/* Under row security, COPY of a table becomes a query. */
			return !((CopyStmt *) statement)->is_from && ((CopyStmt *) statement)->relation != NULL;
		case T_DeclareCursorStmt:
			/* pg_dump --inserts, whose application_name is the user's to choose. */
			return strcmp(((DeclareCursorStmt *) statement)->portalname, "_pg_dump_cursor") == 0;
		default:
			return false;
	}
}

static void
process_utility(PlannedStmt *planned, const char *source, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
				DestReceiver *dest, QueryCompletion *completion)
{
	bool before = in_exempt_statement;

	in_exempt_statement = before || is_exempt(planned->utilityStmt);
	PG_TRY();
	{
		next_process_utility(planned,
							 source,
							 read_only_tree,
							 context,
							 params,
							 environment,
							 dest,
							 completion);
	}
	PG_FINALLY();
	{
		in_exempt_statement = before;
	}
	PG_END_TRY();
}

/* A subscription copies a table by a query if it has a row filter. */
bool
dt_exempt_reader(void)
{
	return in_exempt_statement || am_walsender;
}

/* The setting dynamic_table.max_staleness. */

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
	next_process_utility = ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;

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
