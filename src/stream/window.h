/*
 * window.h
 *		The changes that a stream shows to this transaction.
 */
#ifndef DT_STREAM_WINDOW_H
#define DT_STREAM_WINDOW_H

#include "stream/changes.h"

extern void dt_window_init(void);

/*
 * The first call in a transaction computes them, as of the active snapshot, and later ones return
 * the same.  "state" is from dt_changes_lock_table().
 */
extern const DtChanges *dt_window_open(const DtStreamState *state);
extern bool dt_window_is_open(const DtStreamState *state);

/* Lets the next call compute them again.  They must not have been consumed. */
extern void dt_window_forget(const DtStreamState *state);

/*
 * Has the stream move past those changes if this subtransaction commits, and all above it.  Hold
 * the stream's lock, since before "state" was loaded.
 */
extern void dt_window_consume(const DtStreamState *state);

/* Makes a state that is not stale what it will be if this transaction commits. */
extern void dt_window_anticipate(DtStreamState *state);

#endif
