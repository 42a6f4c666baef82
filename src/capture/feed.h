/*
 * feed.h
 *		One consumer's view of its logs, as the files of this directory share it.
 */
#ifndef DT_CAPTURE_FEED_H
#define DT_CAPTURE_FEED_H

#include "capture/batch.h"
#include "capture/capture.h"
#include "capture/members.h"
#include "capture/position.h"
#include "capture/resolver.h"
#include "capture/turnover.h"

#define DT_RETRY_HINT "The transaction might succeed if retried."

/* Which changes a feed delivers. */
typedef enum DtReading
{
	DT_READING_ALL,
	DT_READING_COMMITTED, /* the active snapshot must see nothing of this transaction */
	DT_READING_INSERTIONS /* likewise, and only the rows that were inserted */
} DtReading;

/* One source of a feed. */
typedef struct DtChannel
{
	DtSource *source;
	DtFamily *family;
	Oid log;

	/* Set by dt_capture_open(). */
	DtLayout layout;
	List *latecomers; /* the tables that joined after the snapshot */
	DtTurnover *turnover;
	int64 nchanges;		  /* row images waiting to be read */
	List *entries;		  /* all of those, if they are few; or NIL */
	bool has_references;  /* they may refer to large values */
	bool has_unreadable;  /* a table that has left logged some with other columns */
	DtResolver *resolver; /* NULL unless those are needed */
} DtChannel;

struct DtFeed
{
	MemoryContext context;
	Oid consumer;
	List *channels;		/* ordered by source */
	bool has_leftovers; /* triggers or subscriptions that it does not need */
	bool peeking;		/* this transaction's buffers are read where they are */
	bool is_for_stream;
	DtReading reading;
	DtNeedFunction need; /* may be NULL */
	void *need_arg;

	/* Set by dt_capture_open(). */
	DtPosition *from; /* NULL if the table must be rebuilt */
	DtPosition *to;
	bool has_unlogged;
	bool has_events;	   /* of members */
	bool is_time_to_prune; /* even if the refresh is incremental */

	bool was_read;
};

/* A feed whose channels have their members, but no log yet.  Unless "lazily", all are locked. */
extern DtFeed *dt_feed_make(Oid consumer, List *sources, bool lazily);

/* What dt_capture_open() does, given the position.  That may be NULL. */
extern const char *dt_feed_open(DtFeed *feed, DtPosition *stored);

#endif
