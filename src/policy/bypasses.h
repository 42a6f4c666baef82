/*
 * bypasses.h
 *		The ways to a table's real values that are no query of it.
 *
 * The caller has locked the table.
 */
#ifndef DT_POLICY_BYPASSES_H
#define DT_POLICY_BYPASSES_H

#include "nodes/parsenodes.h"

/*
 * For a table that has just been given a policy.  Raises an error if another role has such a way.
 * Triggers are checked only with the first, since only the owner can add one after that.
 */
extern void dt_bypasses_check_table(Oid relid, bool is_first);

/* The same for the foreign keys of a table that has just been created. */
extern void dt_bypasses_check_references(Oid relid);

/* Raises an error if the statement would give the current user one.  It locks the table itself. */
extern void dt_bypasses_check_statement(Node *statement);

/* Removes for good the statistics of indexes on expressions of masked columns. */
extern void dt_bypasses_hide_statistics(Oid relid);

/*
 * A dropped row need not have the table's columns, so no policy can be applied to it.  This gives
 * the keys (Strings) that the current user may see of one, or NIL for all.
 */
extern List *dt_bypasses_shown_keys(Oid relid);

/* A jsonb object with only those keys. */
extern Datum dt_bypasses_redact(Datum row, List *keys);

#endif
