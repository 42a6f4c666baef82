/*
 * exempt.c
 *		The readers that get a dynamic table's stored rows, however stale.
 *
 * Some of PostgreSQL's own work reads a table by a query, and so would follow a
 * setting that was made for a whole database.  A subscriber would then get each
 * pending row twice, and a foreign key could refer to a row that is not there.
 */
#include "postgres.h"

#include "replication/walsender.h"
#include "tcop/utility.h"

#include "fresh/exempt.h"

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

void
dt_exempt_init(void)
{
	next_process_utility = ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
}

/* A subscription copies a table by a query if it has a row filter. */
bool
dt_exempt_reader(void)
{
	return in_exempt_statement || am_walsender;
}
