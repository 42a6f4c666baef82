/*
 * shown.h
 *		Which values of a dropped row a user may see, and under what names.
 */
#ifndef DT_ERRORS_SHOWN_H
#define DT_ERRORS_SHOWN_H

#include "nodes/parsenodes.h"

/*
 * May the current user see this value of the query's rows?  A view may read what the user may
 * not.  Outside views, the outputs of a subquery that have lost their "resname" are hidden.
 */
extern bool dt_shown_is_allowed(Query *query, Node *value, bool in_view);

/* What to call such a value. */
extern char *dt_shown_name(Query *query, Node *value);

#endif
