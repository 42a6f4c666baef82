/*
 * streams.h
 *		Which relations are streams, and how far each has been consumed.
 *
 * The state is derived, and so not dumped: a stream that has none is stale.  To change it, hold
 * the stream's lock.
 */
#ifndef DT_CATALOG_STREAMS_H
#define DT_CATALOG_STREAMS_H

#include "datatype/timestamp.h"
#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"

/* A stream is a foreign table of the wrapper, and the server, of this name. */
#define DT_STREAM_SERVER "dynamic_table_stream"

/* The columns that tell a table's rows apart.  The key of a single row is empty. */
typedef struct DtStreamKey
{
	bool exists;
	Bitmapset *attnums;
} DtStreamKey;

typedef struct DtStreamState
{
	Oid relid;
	Oid source;
	TimestampTz created_on;	 /* tells a stream from the one that it replaced */
	TimestampTz consumed_on; /* 0 if never */
	bytea *position;		 /* as capture/position.c has it; NULL if it is stale */
	char *stale_reason;		 /* NULL does not say that the log is complete */
	bool has_initial_rows;	 /* that are yet to be consumed */

	/*
	 * A TargetEntry for each stored column of the source, with its number and name.  The Const
	 * has its type, and its value in the rows that were written before the column was added.
	 */
	List *columns;

	/* For a dynamic table: the key of its query, and its fingerprint when that was found. */
	DtStreamKey query_key;
	uint64 fingerprint;
} DtStreamState;

/* Takes no lock. */
extern bool dt_streams_is_stream(Oid relid);

/* Is it one of the extension's own?  See stream/hidden.c. */
extern bool dt_streams_is_hidden(Oid relid);

/* The OIDs of all users' streams, also of those that a restore has left without a state. */
extern List *dt_streams_all_relations(void);

/* Keeps other consumers out until the transaction ends, but no reader.  Lock the source first. */
extern bool dt_streams_lock(Oid relid, bool wait);

/* NULL if there is none. */
extern DtStreamState *dt_streams_load(Oid relid);
extern void dt_streams_store(const DtStreamState *state);
extern void dt_streams_forget(Oid relid);

/* Stores that it is stale, unless it was already. */
extern void dt_streams_invalidate(DtStreamState *state, const char *reason);

/* The OIDs of the streams that have a state; and of those among them that are on a table. */
extern List *dt_streams_all(void);
extern List *dt_streams_on(Oid source);

/* The tables of streams on which we hold AccessExclusiveLock, as DDL does.  They may be gone. */
extern List *dt_streams_locked_tables(void);

#endif
