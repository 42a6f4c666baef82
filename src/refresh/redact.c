/*
 * redact.c
 *		Keep what a table's query raises from those who do not own the table.
 *
 * A manual refresh and a fresh read run the query in the session of whoever asked,
 * and its errors and notices can quote rows that only the owner may read.
 */
#include "postgres.h"

#include "catalog/privileges.h"
#include "refresh/redact.h"

bool
dt_redact_is_needed(Oid relid, Oid role)
{
	return !dt_privilege_held(relid, role, DT_PRIVILEGE_OWNERSHIP);
}

void
dt_redact_rethrow(const char *message)
{
	ErrorData *error = CopyErrorData();

	FlushErrorState();
	ereport(ERROR,
			errcode(error->sqlerrcode),
			errmsg_internal("%s", message),
			error->sqlerrcode == ERRCODE_QUERY_CANCELED ?
				errdetail("The statement was cancelled, or it timed out.") :
				errdetail("The error is shown only to the table's owner, as it may quote rows."),
			errdetail_log("%s", error->message));
}

const char *
dt_redact_message(const DtPlan *plan, ErrorData *error)
{
	if (!dt_plan_hides_rows(plan))
		return error->message;
	ereport(LOG_SERVER_ONLY, errcode(error->sqlerrcode), errmsg_internal("%s", error->message));
	return psprintf("SQLSTATE %s, whose message is in the server log, as it may quote a hidden row",
					unpack_sql_state(error->sqlerrcode));
}
