/*
 * instant.h
 *		Choose the snapshot of a refresh, and the data timestamp that stands for it.
 *
 * Two rules let a timestamp stand for a snapshot: no two snapshots get the same
 * one, and every refresh raises a table's.
 */
#ifndef DT_REFRESH_INSTANT_H
#define DT_REFRESH_INSTANT_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/* The present time, and one that no other call returns. */
extern TimestampTz dt_instant_now(void);

/* Pushes a new snapshot, and returns its data timestamp, which is later than "newest". */
extern TimestampTz dt_instant_push_new(TimestampTz newest);

/*
 * If all of "inputs" are dynamic tables with one data timestamp, later than
 * "newest", pushes a snapshot that shows them so and returns it.  Otherwise 0.
 */
extern TimestampTz dt_instant_push_inherited(TimestampTz newest, List *inputs);

#endif
