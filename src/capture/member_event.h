/*
 * member_event.h
 *		The entries of a log which say that a member came, went or was emptied.
 */
#ifndef DT_CAPTURE_MEMBER_EVENT_H
#define DT_CAPTURE_MEMBER_EVENT_H

#include "capture/kept_file.h"
#include "capture/log.h"

typedef enum DtMemberChange
{
	DT_MEMBER_JOINED,
	DT_MEMBER_LEFT, /* and goes on being captured, until this entry is pruned */
	DT_MEMBER_TRUNCATED,
	DT_MEMBER_DROPPED,
	DT_MEMBER_UNRELEASED /* a copy of a pruned one, whose file or triggers were busy */
} DtMemberChange;

/* It is stored as it is. */
typedef struct DtMemberEvent
{
	uint64 order;  /* increases from one of a table's events to the next */
	uint64 digest; /* the table's part of the continuity */
	int64 rows;	   /* that came or went, roughly; 0 only if there were none */
	Oid relid;
	DtMemberChange change;
	bool is_member; /* false if it is truncated or dropped after it has left */
	DtKeptFile kept;
	char details[FLEXIBLE_ARRAY_MEMBER]; /* printed nodes */
} DtMemberEvent;

/* The conditions are on the source's columns, with varno 1. */
typedef struct DtMemberDetails
{
	List *conditions; /* which none of the rows violates */
	List *bound;	  /* which those rows meet and no other of the source does; or NIL */
	List *heap;		  /* from dt_heap_describe() */
} DtMemberDetails;

/* A number for the next event of a table.  Hold a lock that keeps out others who would log one. */
extern uint64 dt_member_event_order(void);

extern void dt_member_event_append(Oid log, const DtMemberEvent *event,
								   const DtMemberDetails *details);

/* A copy of the event in an entry of kind DT_ENTRY_MEMBER. */
extern DtMemberEvent *dt_member_event_read(const DtLogEntry *entry);

/* Only for an event that this major version of PostgreSQL wrote. */
extern DtMemberDetails dt_member_event_details(const DtMemberEvent *event);

/* Gives the conditions and the bound of one of the source's partitions or children. */
extern DtMemberDetails dt_member_event_describe(Relation rel, Oid source);

#endif
