/*
 * feed.h
 *		One dynamic table's view of its logs, as the files of this directory share it.
 */
#ifndef DT_CAPTURE_FEED_H
#define DT_CAPTURE_FEED_H

#include "capture/batch.h"
#include "capture/capture.h"
#include "capture/members.h"
#include "capture/position.h"
#include "capture/registry.h"

/* One source of a feed. */
typedef struct DtChannel
{
	DtSource *source;
	DtFamily *family;
	Oid log;
	DtLayout layout; /* set by dt_capture_open() */
} DtChannel;

struct DtFeed
{
	MemoryContext context;
	Oid consumer;
	List *channels; /* ordered by source */
	bool peeking;	/* this transaction's buffers are read where they are */

	/* Set by dt_capture_open(). */
	DtPosition *from; /* NULL if the table must be rebuilt */
	DtPosition *to;
	bool has_unlogged;
};

/* continuity.c: all need the channels' triggers loaded. */
extern uint64 dt_continuity_digest(const DtFeed *feed);
extern bool dt_continuity_holds(uint64 before, uint64 now);
extern bool dt_continuity_covers_snapshot(const DtChannel *channel, bool has_held_log);

/* retire.c: none raises an error for lack of a lock. */
extern void dt_retire_entries(const DtSubscription *subscription, DtPosition *own);
extern void dt_retire_columns(Oid source, bool inherit);
extern void dt_retire_strays(const DtChannel *channel);
extern void dt_retire_subscription(const DtSubscription *subscription);

/* Drops a log if it has no subscriber, not even one that is yet to commit. */
extern void dt_retire_unread(Oid source, bool inherit);

#endif
