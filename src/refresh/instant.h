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

/* Pushes a new snapshot for the tables, and returns its data timestamp. */
extern TimestampTz dt_instant_push_new(List *tables);

/*
 * If all of "inputs" are dynamic tables with one data timestamp, newer than that
 * of "tables", pushes a snapshot that shows them so and returns it.  Otherwise 0.
 */
extern TimestampTz dt_instant_push_inherited(List *tables, List *inputs);

#endif
