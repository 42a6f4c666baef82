/*
 * redact.h
 *		Keep what a table's query raises from those who do not own the table.
 */
#ifndef DT_REFRESH_REDACT_H
#define DT_REFRESH_REDACT_H

#include "compiler/tree/plan.h"

/* Must this role not see the errors and notices that come from computing the table's rows? */
extern bool dt_redact_is_needed(Oid relid, Oid role);

/*
 * Call it in a PG_CATCH block, outside ErrorContext.  Logs the error, and raises
 * one with the same SQLSTATE and this message.
 */
extern void dt_redact_rethrow(const char *message);

/*
 * What the owner may be told of an error that the plan's rules or stages raised.
 * Unlike the query, they run a policy or a barrier view for any row, hidden or not.
 */
extern const char *dt_redact_message(const DtPlan *plan, ErrorData *error);

#endif
