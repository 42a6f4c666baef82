/*
 * continuity.h
 *		Tell whether a feed's logs hold all that has happened to its sources.
 */
#ifndef DT_CAPTURE_CONTINUITY_H
#define DT_CAPTURE_CONTINUITY_H

#include "capture/feed.h"
#include "capture/log.h"

/* These need dt_snapshot_check_members() done for every channel. */

/* Why some source is not being captured at this moment, or NULL. */
extern const char *dt_continuity_find_outage(const DtFeed *feed);

/* The continuity as of the active snapshot. */
extern uint64 dt_continuity_digest(const DtFeed *feed);

/* Why the entry, which is no batch, breaks the channel's changes; or NULL. */
extern const char *dt_continuity_read_marker(const DtFeed *feed, const DtChannel *channel,
											 const DtLogEntry *entry);

/*
 * Once the turnovers have their events: why the stored continuity does not lead to the present
 * one, or NULL.  This may amend "continuity" for tables that left after the snapshot.
 */
extern const char *dt_continuity_compare(DtFeed *feed, uint64 stored, uint64 *continuity);

/* Once they are planned: why a scan of a table that has joined would miss rows, or NULL. */
extern const char *dt_continuity_check_newcomers(const DtFeed *feed, const DtChannel *channel);

/* May this transaction have removed or attached rows that the active snapshot does not see? */
extern bool dt_continuity_misses_moved_rows(const DtFeed *feed);

/* For a consumer that starts over: do the logs hold every change that the snapshot does not see? */
extern bool dt_continuity_covers_snapshot(const DtFeed *feed, const DtPosition *stored);

#endif
