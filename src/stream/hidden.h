/*
 * hidden.h
 *		Streams of the extension's own, which no user sees and no dump holds.
 */
#ifndef DT_STREAM_HIDDEN_H
#define DT_STREAM_HIDDEN_H

/*
 * Returns a stream on this locked table that is not stale.  That is "relid" if it can be, and then
 * its state's created_on tells whether it had to start over.  Keep others from using it meanwhile.
 */
extern Oid dt_hidden_stream_provide(Oid relid, Oid source);

/* Does nothing if there is no such stream. */
extern void dt_hidden_stream_drop(Oid relid);

#endif
