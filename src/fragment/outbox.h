/*
 * outbox.h
 *		The changes to a fragment's rows that its coordinator may not have committed yet.
 *
 * The stages move on when the shard commits, whatever becomes of the coordinator's transaction.
 * So each step's changes are kept under a position, until a later call acknowledges that.
 * Whoever uses these holds the fragment's refresh lock.
 */
#ifndef DT_FRAGMENT_OUTBOX_H
#define DT_FRAGMENT_OUTBOX_H

/*
 * The token is random.  After a failover to a standby that was behind, or a restore, the same
 * number can stand for other rows.
 */
typedef struct DtOutboxPosition
{
	int64 number; /* from 1; 0 for none */
	uint64 token;
} DtOutboxPosition;

/* Text that is no position, and NULL, give none. */
extern DtOutboxPosition dt_outbox_parse(const char *text);
extern char *dt_outbox_print(DtOutboxPosition position);

typedef struct DtOutboxSurvey
{
	DtOutboxPosition latest;
	bool has_position; /* and so all changes since */
	int64 size;		   /* of all changes, in bytes */
} DtOutboxSurvey;

extern DtOutboxSurvey dt_outbox_survey(Oid relid, DtOutboxPosition position);

/* Adds the position after "latest", and returns it.  Then add the lines of its changes. */
extern DtOutboxPosition dt_outbox_advance(Oid relid, DtOutboxPosition latest);
extern void dt_outbox_add(Oid relid, DtOutboxPosition position, const char *lines);

/* Visits the lines since a position. */
extern void dt_outbox_read(Oid relid, DtOutboxPosition since,
						   void (*visit)(const char *lines, void *arg), void *arg);

/* Deletes all that came before a position, which itself stays known. */
extern void dt_outbox_prune(Oid relid, DtOutboxPosition position);
extern void dt_outbox_forget(Oid relid);

#endif
