/*
 * snapshot_checks.h
 *		Raise an error if the active snapshot cannot read a source's members as the log has them.
 */
#ifndef DT_CAPTURE_SNAPSHOT_CHECKS_H
#define DT_CAPTURE_SNAPSHOT_CHECKS_H

#include "capture/feed.h"

/*
 * Brings the channel's family up to date, loads its triggers and finds its latecomers.  Raises an
 * error if the source itself is to be read, and the active snapshot cannot do that.
 */
extern void dt_snapshot_check_members(DtFeed *feed, DtChannel *channel);

/* Likewise for the tables that the channel's turnover is to scan, once that is planned. */
extern void dt_snapshot_check_scans(const DtFeed *feed, const DtChannel *channel);

#endif
