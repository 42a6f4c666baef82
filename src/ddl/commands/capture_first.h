/*
 * capture_first.h
 *		Commit a new table's capture before filling the table.
 */
#ifndef DT_COMMANDS_CAPTURE_FIRST_H
#define DT_COMMANDS_CAPTURE_FIRST_H

#include "nodes/parsenodes.h"

#include "catalog/definition.h"

/*
 * Adds the capture that the query needs, commits if there was any, and calls
 * "create".  If that fails, removes the capture again.  The caller's statement
 * must be a transaction by itself, and its memory must outlive that.
 */
extern void dt_capture_first(const DtDefinition *definition, Query *query,
							 void (*create)(void *arg), void *arg);

#endif
