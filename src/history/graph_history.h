/*
 * graph_history.h
 *		The record of each dynamic table's past settings.
 */
#ifndef DT_HISTORY_GRAPH_HISTORY_H
#define DT_HISTORY_GRAPH_HISTORY_H

/* Adds a row if the definition or the inputs differ from the last.  Takes the definition lock. */
extern void dt_graph_history_record(Oid relid);

/* Deletes all the table's rows, in the current transaction. */
extern void dt_graph_history_forget(Oid relid);

#endif
