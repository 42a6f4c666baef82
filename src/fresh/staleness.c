/*
 * staleness.c
 *		How stale a dynamic table's rows may be for a reader.
 *
 * The setting dynamic_table.max_staleness decides, unless it leaves that to each table's option.
 */
#include "postgres.h"

#include "replication/walsender.h"
#include "tcop/utility.h"
#include "utils/guc.h"
#include "utils/plancache.h"

#include "base/dump_session.h"
#include "base/duration.h"
#include "catalog/settings.h"
#include "compat.h"
#include "fresh/staleness.h"

/*
 * The readers that get a dynamic table's stored rows, however stale.
 *
 * Some of PostgreSQL's own work reads a table by a query, and so would follow a
 * table's option, or a setting for a whole database.  A subscriber would then get
 * each pending row twice, and a foreign key could refer to a row that is not there.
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
		case T_RefreshMatViewStmt:
			/* It is to get the dumped rows, and the sources may not be restored at all. */
			return dt_session_replays_dump();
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
static bool
is_exempt_reader(void)
{
	return in_exempt_statement || am_walsender;
}

/* The setting dynamic_table.max_staleness. */

#define PER_TABLE_NAME "per_table"
#define PER_TABLE (-2)

static char *setting;
static int64 session_limit = PER_TABLE;

/*
 * Has a plan been made for the stored rows of a dynamic table, and of one that has the option?
 * The session may have made such plans before it loaded the library.
 */
static bool planned_stored_rows = true;
static bool planned_against_option = true;

static bool
check_setting(char **value, void **extra, GucSource source)
{
	bool is_per_table = (*value)[0] == '\0' || pg_strcasecmp(*value, PER_TABLE_NAME) == 0;
	bool is_off = pg_strcasecmp(*value, "off") == 0;
	char *flaw = dt_duration_flaw(*value);
	int64 microseconds = is_per_table ? PER_TABLE : DT_STALENESS_OFF;

	if (flaw != NULL)
	{
		GUC_check_errdetail("%s", flaw);
		return false;
	}
	if (!is_per_table && !is_off && !dt_duration_parse(*value, &microseconds))
	{
		GUC_check_errdetail(
			"It must be \"per_table\", \"off\", or a finite interval that is not negative.");
		return false;
	}
	*extra = dt_guc_malloc(sizeof(int64));
	if (*extra != NULL)
		*(int64 *) *extra = microseconds;
	return *extra != NULL;
}

/* A plan that was made for fresh reads looks at the limit when it runs, and so stays good. */
static void
assign_setting(const char *value, void *extra)
{
	session_limit = *(int64 *) extra;
	if (session_limit != DT_STALENESS_OFF &&
		(session_limit == PER_TABLE ? planned_against_option : planned_stored_rows))
	{
		ResetPlanCache();
		planned_stored_rows = planned_against_option = false;
	}
}

static int64
limit_in_force(Relation rel)
{
	const char *option;
	int64 limit;

	if (session_limit != PER_TABLE)
		return session_limit;
	option = dt_definition_max_staleness(rel);
	return option != NULL && dt_duration_parse(option, &limit) ? limit : DT_STALENESS_OFF;
}

/* A change of the option invalidates the table's relcache entry, and with it the plans. */
bool
dt_staleness_applies(Relation rel)
{
	if (limit_in_force(rel) != DT_STALENESS_OFF)
		return true;
	planned_stored_rows = true;
	planned_against_option |= dt_definition_max_staleness(rel) != NULL;
	return false;
}

int64
dt_staleness_limit(Relation rel)
{
	return is_exempt_reader() ? DT_STALENESS_OFF : limit_in_force(rel);
}

void
dt_staleness_init(void)
{
	next_process_utility = ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;

	DefineCustomStringVariable(
		DT_STALENESS_SETTING,
		"Has queries compute the current rows of dynamic tables that are staler than this.",
		"An interval, \"off\", or \"per_table\" to follow each table's MAX_STALENESS.  "
		"With 0, a query always gets the current rows.",
		&setting,
		PER_TABLE_NAME,
		PGC_USERSET,
		0,
		check_setting,
		assign_setting,
		NULL);
}
