/*
 * members.h
 *		The tables that hold a source's rows.
 */
#ifndef DT_CAPTURE_MEMBERS_H
#define DT_CAPTURE_MEMBERS_H

#include "utils/relcache.h"

#include "capture/capture.h"
#include "capture/log_trigger.h"

typedef struct DtMember
{
	Oid relid;
	char persistence;
	TransactionId changed_by; /* who wrote its row of pg_class */

	/* Any of these may be NULL.  Without the last, a truncation is only a reason to rebuild. */
	DtLogTrigger *row_trigger;
	DtLogTrigger *truncate_trigger;
	DtLogTrigger *early_trigger;
} DtMember;

/* A row of pg_inherits. */
typedef struct DtAttachment
{
	Oid child;
	TransactionId stored_by;
	bool is_being_detached;
} DtAttachment;

/* A source with its partitions or children. */
typedef struct DtFamily
{
	MemoryContext context;
	DtMember *members; /* sorted; partitioned tables hold no rows and are left out */
	int nmembers;
	List *attachments;
	Oid uncapturable; /* a temporary or foreign child, if there is one */
	bool is_locked;	  /* all of it, for reading */

	List *tables;  /* the OIDs of all, parents first */
	List *unusual; /* those that are not plain or partitioned tables of the heap */
	double rows;   /* as of each member's last VACUUM or ANALYZE */

	/* While a family is shared, these spare us from going through its members again. */
	bool is_shared;
	Oid log;		  /* whose triggers are loaded */
	bool is_captured; /* for these columns */
	Bitmapset *captured;
} DtFamily;

/* Finds the current members, whatever the active snapshot, and locks them for reading. */
extern DtFamily *dt_members_find(const DtSource *source);

/*
 * Likewise if they are few.  Otherwise it locks only the source, and gives the same family again
 * until one of its tables changes.  That lasts until the transaction ends.
 */
extern DtFamily *dt_members_find_lazily(const DtSource *source);

/*
 * The OIDs of a table and its descendants, parents first, if they are few.  Otherwise only the
 * table and the unusual ones; the rest are left to the queries that read them.  Takes no lock.
 */
extern List *dt_members_to_lock(Oid relid);

/* For a table with too many descendants to lock: their OIDs and its own.  Otherwise NIL. */
extern List *dt_members_if_many(Oid relid);

/* Likewise about how many rows they have, or else -1. */
extern double dt_members_rows_if_many(Oid relid);

/* Notes the log's triggers in their members, in place of any noted before. */
extern void dt_members_load_triggers(DtFamily *family, Oid log);

/* One table with its triggers, whether or not it is a member. */
extern DtMember dt_members_load(Relation rel, Oid log);

/* The log's triggers on tables that have left, and that no consumer needs. */
extern List *dt_members_find_strays(DtFamily *family, Oid log);

/* NULL if the table is not a member. */
extern DtMember *dt_members_lookup(const DtFamily *family, Oid relid);

/* Finds columns of the source in a member, leaving out those that have been dropped. */
extern DtColumnMap dt_members_map(Oid source, Oid member, const Bitmapset *columns);

/* Is the trigger there, sound, and recording all that the map names? */
extern bool dt_members_trigger_serves(const DtLogTrigger *trigger, const DtColumnMap *map);

/* A member whose triggers do not serve this source, or NULL.  They must have been loaded. */
extern const DtMember *dt_members_find_uncaptured(DtFamily *family, const DtSource *source);

/*
 * The triggers to create or rewrite, so that a member records the "wanted" columns.  Its service
 * goes on unbroken only if it has those that are "in_use" already.
 */
extern List *dt_members_plan_triggers(const DtMember *member, Oid log, Oid source,
									  DtColumnMap wanted, DtColumnMap in_use);

/* Stays the same for as long as all changes to the table are logged.  0 if they are not. */
extern uint64 dt_members_digest(const DtMember *member);

#endif
