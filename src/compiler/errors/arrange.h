/*
 * arrange.h
 *		Move each fallible expression to the level of the query that uses its value.
 */
#ifndef DT_ERRORS_ARRANGE_H
#define DT_ERRORS_ARRANGE_H

#include "nodes/parsenodes.h"

/*
 * Changes a rewritten query in place, but not its rows.  With "to_show", also prepares it for
 * dt_shown_is_allowed().  The entries that were views get RELKIND_VIEW.
 */
extern void dt_arrange(Query *query, bool to_show);

/* Makes subqueries of those CTEs of one level that the planner would. */
extern void dt_arrange_inline_ctes(Query *query);

#endif
