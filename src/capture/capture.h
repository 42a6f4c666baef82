/*
 * capture.h
 *		Deliver to each consumer the changes to its sources, exactly once.
 *
 * A refresh calls dt_capture_prepare(), pushes its snapshot, and then calls
 * dt_capture_open(), dt_capture_read() and dt_capture_advance().  It holds the
 * dynamic table's refresh lock throughout.  A shard's fragment does the same.
 * A stream goes through stream_feed.h.
 */
#ifndef DT_CAPTURE_CAPTURE_H
#define DT_CAPTURE_CAPTURE_H

#include "catalog/state.h"

/* A plain or partitioned table that a query reads. */
typedef struct DtSource
{
	Oid relid;
	bool inherit;		/* false under ONLY */
	Bitmapset *columns; /* attribute numbers in use; may be empty */

	/* For a stream, each column's value in changes that were logged without it.  Otherwise NULL. */
	NullableDatum *defaults;
	bool is_granted; /* a policy reads it, and lends the privilege to capture it */
} DtSource;

/* One consumer's view of its logs, while it reads them. */
typedef struct DtFeed DtFeed;

/*
 * Receives a row that was inserted (weight 1) or deleted (-1).  The arrays hold
 * the source's columns in ascending order, and last until the function returns.
 */
typedef void (*DtChangeFunction)(Datum *values, bool *nulls, int weight, void *arg);

/*
 * The rows that came or went with one partition or child, as it was attached, detached, truncated
 * or dropped.  Conditions are on the source's columns, with varno 1, and are not simplified.
 */
typedef struct DtMovedRows
{
	const DtSource *source;
	List *conditions; /* for each time that some did, a List of those which none violates */
	bool came;		  /* at any of those times */
	List *bound;	  /* met by its rows at the position, and by no others of the source; or NIL */
} DtMovedRows;

/* What a consumer needs of that table. */
typedef enum DtNeed
{
	DT_NEED_ROWS,	/* those rows, and its other changes */
	DT_NEED_LOGGED, /* only the other changes, since it has no use for such rows */
	DT_NEED_PRESENT /* only its present rows, as new ones; it forgets all within the bound itself */
} DtNeed;

typedef DtNeed (*DtNeedFunction)(const DtMovedRows *moved, void *arg);

extern void dt_capture_init(void);

/*
 * Locks the sources for reading, as dt_members_find_lazily() does, and makes
 * capture match them: adds, widens, repairs, narrows and removes it.  Writes
 * nothing if all is in place.  Adding checks the current user's TRIGGER
 * privilege.  No two sources have the same relid and inherit.
 */
extern DtFeed *dt_capture_prepare(Oid consumer, List *sources);

/* Returns false if dt_capture_prepare() left something for later.  Gives the OIDs of the logs. */
extern bool dt_capture_is_settled(const DtFeed *feed, List **logs);

/*
 * Takes the place of dt_capture_prepare() if that has settled, and neither the consumer nor a
 * source or a log has been invalidated since.  dt_capture_open() does not rely on that.
 */
extern DtFeed *dt_capture_resume(const DtState *state, List *sources, List *logs);

/* Has the current user the TRIGGER privilege on it, or are its columns captured already? */
extern bool dt_capture_is_permitted(const DtSource *source);

/* Raises the error that dt_capture_prepare() would for lack of a privilege. */
extern void dt_capture_check_privileges(List *sources);

/*
 * Adds the capture that a consumer which does not exist yet will need, and
 * returns the sources that lacked it.  If it had to be added beside writers, a
 * call in a later transaction waits a while for those.  Once that is committed, the next
 * transaction calls dt_capture_claim(), and dt_capture_release() if it gives up.
 * If it aborts instead, a worker releases them.
 */
extern List *dt_capture_reserve(List *sources);
extern void dt_capture_keep_past_commit(List *reserved); /* before each dt_capture_claim() */
extern void dt_capture_claim(List *reserved);
extern void dt_capture_release(List *reserved);

/* In place of claiming it: a worker releases what has no consumer when this session ends. */
extern void dt_capture_hold(List *reserved);

/* For a worker, between transactions: releases what was reserved when the server crashed. */
extern void dt_capture_sweep(void);

/* While this is on, dt_capture_prepare() keeps writers out only for capture that it must add. */
extern void dt_capture_spare_writers(bool spare);

/*
 * Between these two calls dt_capture_prepare() keeps no writer out: it raises
 * 55P03 for capture that it must add, and leaves what it could remove.  The
 * second returns whether it did either.
 */
extern void dt_capture_begin_postponing(void);
extern bool dt_capture_end_postponing(void);

/* Has dt_capture_open() ask what is needed of each table that came or went with rows. */
extern void dt_capture_ask_needs(DtFeed *feed, DtNeedFunction need, void *arg);

/*
 * Finds the changes that the active snapshot sees and the state's position did
 * not, those of this transaction included.  Returns NULL if they are complete;
 * otherwise why the table must be rebuilt, such as: table "t" was truncated.
 * Writes nothing but this transaction's buffered changes.
 */
extern const char *dt_capture_open(DtFeed *feed, const DtState *state);

/*
 * Takes the place of dt_capture_prepare() and dt_capture_open() for a reader, who
 * needs no refresh lock, writes nothing and waits for no log.  "in_mid_statement"
 * says that the snapshot may be older than this transaction's last write.
 */
extern const char *dt_capture_peek(const DtState *state, List *sources, bool in_mid_statement,
								   DtFeed **feed);

/* The OIDs of the feed's logs. */
extern List *dt_capture_logs(const DtFeed *feed);

/* The OIDs of the other relations that dt_capture_read() scans. */
extern List *dt_capture_scanned(const DtFeed *feed);

/* Did members come or go?  Then their files and triggers stay until the position moves. */
extern bool dt_capture_has_events(const DtFeed *feed);

/* How many row images of a source are waiting; roughly, if members came or went. */
extern int64 dt_capture_count(const DtFeed *feed, const DtSource *source);

/*
 * Did a constraint that a transaction created hold both before these changes and after them?
 * A snapshot with writes of its own can see a key twice, if another transaction has deleted it.
 */
extern bool dt_capture_is_between_commits(const DtFeed *feed, TransactionId creator);

/* Delivers one source's changes, in no particular order. */
extern void dt_capture_read(DtFeed *feed, DtSource *source, DtChangeFunction deliver, void *arg);

/*
 * Likewise, but announces each batch, whose changes come in the order in which they were made.
 * The two numbers put a transaction's batches in order, and transactions by when they first wrote.
 */
typedef void (*DtBatchFunction)(int64 transaction, int64 sequence, void *arg);
extern void dt_capture_read_batches(DtFeed *feed, DtSource *source, DtBatchFunction announce,
									DtChangeFunction deliver, void *arg);

/* Raises a serialization failure if DDL on a member may have misled the refresh's queries. */
extern void dt_capture_recheck(DtFeed *feed);

/* Moves the position in a state, which the caller must store, to what dt_capture_open() saw. */
extern void dt_capture_advance(DtFeed *feed, DtState *state);

/*
 * Afterwards deletes the entries that every consumer has read, unless this refresh read so few
 * that it can leave them.  Writes nothing if there are none, and waits for nobody.
 */
extern void dt_capture_prune(DtFeed *feed);

/* Stops keeping changes for a table, and has its next refresh rebuild.  Hold its refresh lock. */
extern void dt_capture_abandon(Oid consumer, const char *reason);

typedef struct DtBacklog
{
	int64 rows;	 /* row images that the slowest consumer has yet to read */
	Oid slowest; /* InvalidOid if none is behind */
} DtBacklog;

/* As of the active snapshot.  Returns false if that cannot be told without waiting. */
extern bool dt_capture_measure_backlog(Oid source, bool inherit, DtBacklog *backlog);

/* Tells the consumers of a table that it was just made logged.  Hold its lock. */
extern void dt_capture_note_logged(Oid relid);

/* Likewise that its capture is disabled, if it is. */
extern void dt_capture_note_disabled(Oid relid);

/* Likewise that ALTER TABLE has given one of its columns new values. */
extern void dt_capture_note_rewritten(Oid relid, const char *column);

/* Likewise that it has lost a column. */
extern void dt_capture_note_column_dropped(Oid relid, AttrNumber attnum);

/*
 * Calls a function that truncates a table, and logs that as the deletion of each row.  Hold
 * AccessExclusiveLock on the table.
 */
extern void dt_capture_truncate_by_rows(Oid relid, void (*truncate)(Oid relid));

/* Tells of a new partition or child, and captures it.  Hold AccessExclusiveLock on it. */
extern void dt_capture_note_attached(Oid relid);

/* Before DETACH PARTITION, for a user who owns the parent.  Takes the statement's locks. */
extern void dt_capture_note_detaching(Oid parent, Oid relid, bool concurrently);

/* After that, or NO INHERIT. */
extern void dt_capture_note_detached(Oid parent, Oid relid);

/* After a statement has dropped objects: logs the drop of any partitions and children. */
extern void dt_capture_note_drops(void);

/* Removes a dropped dynamic table's position, and the capture that only it needed. */
extern void dt_capture_forget_consumer(Oid consumer);

/* Removes the logs of a dropped relation, if it has any. */
extern void dt_capture_forget_source(Oid relid);

#endif
