/*
 * retire.h
 *		Take away entries, columns, triggers and logs that nobody needs.
 */
#ifndef DT_CAPTURE_RETIRE_H
#define DT_CAPTURE_RETIRE_H

#include "capture/feed.h"
#include "capture/registry.h"

/* These four leave undone what they cannot get the locks for. */
extern void dt_retire_entries(const DtSubscription *subscription, DtPosition *own);
extern void dt_retire_columns(Oid source, bool inherit);
extern bool dt_retire_strays(const DtChannel *channel); /* returns whether it left any */
extern void dt_retire_subscription(const DtSubscription *subscription);

/* For a log that was emptied: lets go of the files and triggers that its entries held. */
extern void dt_retire_lost_events(Oid log);

/*
 * Drops a log if it has no subscriber, not even one that is yet to commit.  If writers are in
 * the way, it asks for a trimmer.  That calls the second function, in one transaction after
 * another, until it returns true.
 */
extern void dt_retire_unread(Oid source, bool inherit);
extern bool dt_retire_try_unread(Oid relid);

#endif
