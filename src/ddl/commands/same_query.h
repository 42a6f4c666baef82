/*
 * same_query.h
 *		Tell whether a query is the one that a dynamic table has.
 */
#ifndef DT_COMMANDS_SAME_QUERY_H
#define DT_COMMANDS_SAME_QUERY_H

/* Both texts come from dt_binding_deparse(), and "given" from a query of the current user's. */
extern bool dt_same_query(const char *stored, char *given);

#endif
