/*
 * member_ddl.h
 *		Log that a table has joined or left a source, or has been truncated or dropped.
 *
 * The entry points for event triggers are in capture.h.
 */
#ifndef DT_CAPTURE_MEMBER_DDL_H
#define DT_CAPTURE_MEMBER_DDL_H

#include "utils/relcache.h"

extern void dt_member_ddl_init(void);

/* For the two triggers that TRUNCATE fires. */
extern void dt_member_ddl_before_truncate(Relation rel);
extern void dt_member_ddl_after_truncate(Relation rel, Oid log);

/* Call this before reading a log.  A removal that is under way then leads to a rebuild. */
extern void dt_member_ddl_interrupt(void);

/*
 * For an empty table that is about to become a partitioned one, and one that has just stopped
 * being that.  Only a plain table is a member of itself.  Hold AccessExclusiveLock on it.
 */
extern void dt_member_ddl_before_partitioning(Relation rel);
extern void dt_member_ddl_after_unpartitioning(Relation rel);

#endif
