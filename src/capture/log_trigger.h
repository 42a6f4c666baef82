/*
 * log_trigger.h
 *		The triggers that feed a log.
 */
#ifndef DT_CAPTURE_LOG_TRIGGER_H
#define DT_CAPTURE_LOG_TRIGGER_H

#include "access/attnum.h"
#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "storage/lockdefs.h"
#include "utils/relcache.h"

/* Which columns of a member are captured, and as which of the source's. */
typedef struct DtColumnMap
{
	int ncolumns;
	AttrNumber *in_source; /* ascending */
	AttrNumber *in_member;
} DtColumnMap;

typedef struct DtLogTrigger
{
	Oid oid; /* invalid until it is stored */
	Oid relid;
	bool for_rows; /* otherwise for TRUNCATE */
	bool is_early; /* it fires before that */

	Oid log;
	TransactionId since; /* who began its unbroken service; invalid to begin one */
	DtColumnMap map;
	uint64 left_at; /* for rows: the order of the event by which its table left the source, or 0 */

	bool retired; /* disabled by us, on its way to being dropped */

	/* It was changed beside writers, some of whom may be going on as before; see pending.c. */
	bool pending;
	TimestampTz noted_at; /* when those were looked up, or 0 */
	List *writers;

	/* Set when it is listed. */
	bool sound; /* enabled, and altered by nobody else since it was stored */
	TransactionId stored_by;
} DtLogTrigger;

extern DtColumnMap dt_log_trigger_make_map(int capacity);

/* The log's triggers as they are now, whatever the active snapshot. */
extern List *dt_log_trigger_list(Oid log);

/* Likewise but for those with the given OIDs; and only those on one table. */
extern List *dt_log_trigger_list_others(Oid log, List *known);
extern List *dt_log_trigger_list_of(Oid relid, Oid log);

/* Likewise one trigger, or NULL. */
extern DtLogTrigger *dt_log_trigger_fetch(Oid oid);

/* Likewise the triggers on a table, and the logs that they feed. */
extern List *dt_log_trigger_list_on(Oid relid);
extern List *dt_log_trigger_logs(Oid relid);

/* The OIDs of their tables, and a set of locks on those; see base/locking.h. */
extern List *dt_log_trigger_tables(List *triggers);
extern List *dt_log_trigger_locks(List *triggers, LOCKMODE mode);

/*
 * Creates or rewrites the triggers, and returns who stored them.  Hold ShareUpdateExclusiveLock on
 * their tables, and keep writers out as well if one is to record more and is not marked pending.
 */
extern TransactionId dt_log_trigger_store(List *triggers);

/* Hold that lock, and keep writers out unless they are retired and no longer pending. */
extern void dt_log_trigger_drop(List *triggers);

/* The arguments of a trigger, in order.  A pending one adds "noted_at" and its writers. */
enum
{
	DT_ARGUMENT_LOG,
	DT_ARGUMENT_SINCE, /* then a space and "left_at", unless that is 0 */
	DT_ARGUMENT_STORED_BY,
	DT_ARGUMENT_MAP,
	DT_NARGUMENTS
};

extern DtColumnMap dt_log_trigger_parse_map(const char *text);
extern uint64 dt_log_trigger_parse_left_at(const char *since);

/* Tells from the relcache alone that a table has none. */
extern bool dt_log_trigger_may_be_on(Relation rel);

#endif
