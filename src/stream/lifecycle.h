/*
 * lifecycle.h
 *		Set up a stream's state, keep it right through DDL on its table, and remove it.
 */
#ifndef DT_STREAM_LIFECYCLE_H
#define DT_STREAM_LIFECYCLE_H

#include "catalog/streams.h"

/* A state for a new stream on this locked table.  It has no relid and no position yet. */
extern DtStreamState *dt_stream_make_state(Oid source);

/*
 * Adds the capture for such a state, and stores it in place of any that the stream had.  It starts
 * now, or where the stream "at" is.  Hold AccessExclusiveLock on the stream.
 */
extern void dt_stream_start(DtStreamState *state, Oid at);

/* Removes the state of a dropped stream, and the capture that only it needed. */
extern void dt_stream_forget(Oid relid);

/* For the end of any DDL statement.  Finds what that did to streams and to their tables. */
extern void dt_stream_follow_ddl(bool renamed_schema);

#endif
