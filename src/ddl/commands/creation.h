/*
 * creation.h
 *		What CREATE DYNAMIC TABLE and CREATE STREAM have in common.
 */
#ifndef DT_COMMANDS_CREATION_H
#define DT_COMMANDS_CREATION_H

#include "ddl/grammar/command.h"

/*
 * Finds the schema, and the relation to replace if any, which is not locked.  Returns false if
 * there is nothing to do.
 */
extern bool dt_creation_find_target(const DtCommand *command, Oid *namespace, Oid *relid);

/* The name that the command gives, in that schema. */
extern RangeVar *dt_creation_name(const DtCommand *command, Oid namespace);

typedef struct DtCreationSteps
{
	List *(*reserve)(void *arg); /* adds capture, and returns what dt_capture_reserve() did */
	List *(*sources)(void *arg); /* the relations that stay locked across a commit */
	void (*create)(void *arg);	 /* must find its target again, since nothing held the name */
} DtCreationSteps;

/*
 * Adds capture, commits if there was any, and then creates.  If that fails, removes the capture
 * again.  The statement must be a transaction by itself, and its memory must outlive that.
 */
extern void dt_creation_after_capture(const DtCreationSteps *steps, void *arg);

#endif
