/*
 * members.h
 *		The tables that hold a source's rows.
 */
#ifndef DT_CAPTURE_MEMBERS_H
#define DT_CAPTURE_MEMBERS_H

#include "capture/capture.h"
#include "capture/log_trigger.h"

typedef struct DtMember
{
	Oid relid;
	DtLogTrigger *row_trigger; /* either may be NULL */
	DtLogTrigger *truncate_trigger;
} DtMember;

/* A row of pg_inherits. */
typedef struct DtAttachment
{
	Oid child;
	TransactionId stored_by;
	uint64 digest; /* its part of the family's */
} DtAttachment;

/* A source with its partitions or children. */
typedef struct DtFamily
{
	DtMember *members; /* sorted; partitioned tables hold no rows and are left out */
	int nmembers;
	Oid uncapturable; /* a temporary or foreign child, if there is one */

	List *attachments;
	uint64 digest; /* changes whenever a table is attached or detached */
} DtFamily;

/* Finds the current members, whatever the active snapshot, and locks them for reading. */
extern DtFamily *dt_members_find(const DtSource *source);

/* Notes the log's triggers in their members, in place of any noted before. */
extern void dt_members_load_triggers(DtFamily *family, Oid log);

/* The log's triggers on tables that have left. */
extern List *dt_members_find_strays(const DtFamily *family, Oid log);

/* NULL if the table is not a member. */
extern DtMember *dt_members_lookup(const DtFamily *family, Oid relid);

/* Finds columns of the source in a member, leaving out those that have been dropped. */
extern DtColumnMap dt_members_map(Oid source, Oid member, const Bitmapset *columns);

/* Is the trigger there, sound, and recording all that the map names? */
extern bool dt_members_trigger_serves(const DtLogTrigger *trigger, const DtColumnMap *map);

/* Do both of the member's triggers serve this source? */
extern bool dt_members_captured(const DtMember *member, const DtSource *source);

#endif
