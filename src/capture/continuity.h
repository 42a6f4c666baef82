/*
 * continuity.h
 *		Notice changes to a source that fire no trigger.
 *
 * All of these need the channels' triggers loaded.
 */
#ifndef DT_CAPTURE_CONTINUITY_H
#define DT_CAPTURE_CONTINUITY_H

#include "capture/feed.h"
#include "capture/log.h"

/* A digest of everything that the feed's capture rests on. */
extern uint64 dt_continuity_digest(const DtFeed *feed, bool with_newcomers);
extern bool dt_continuity_holds(uint64 before, uint64 now);

/*
 * Makes the table of a DT_ENTRY_MEMBER a newcomer.  Returns false if the log may
 * hold other rows for it than those that it has.
 */
extern bool dt_continuity_admit(DtChannel *channel, const DtLogEntry *entry);

/*
 * For a consumer that starts over: does the log hold every change that the
 * active snapshot does not see?  Not if capture began later, nor if the log was
 * pruned later, unless an earlier position "has_held_log" back.
 */
extern bool dt_continuity_covers_snapshot(const DtChannel *channel, bool has_held_log);

#endif
