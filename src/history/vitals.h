/*
 * vitals.h
 *		Running totals for each dynamic table and warehouse, since the server started.
 */
#ifndef DT_HISTORY_VITALS_H
#define DT_HISTORY_VITALS_H

#include "datatype/timestamp.h"

/* The lag of a table over time, in microseconds. */
typedef struct DtLagTotals
{
	int64 target;	   /* the totals start over when this changes */
	TimestampTz until; /* the end of the time that they cover */
	int64 observed;
	int64 above_target;
	int64 maximum;
	double integral;
} DtLagTotals;

typedef struct DtVitals
{
	DtLagTotals lag;
	int failures;		   /* of scheduled refreshes, in a row */
	TimestampTz failed_at; /* the last of those */
} DtVitals;

typedef struct DtUsage
{
	int64 refreshes;
	int64 time; /* in microseconds */
} DtUsage;

extern DtVitals dt_vitals_get(Oid relid);

/* Extends the totals by a time, ending at "until", in which the data timestamp stood still. */
extern void dt_vitals_extend(DtLagTotals *totals, TimestampTz data_timestamp, TimestampTz until,
							 int64 target);

/* Does that to a table's own totals, and ends its run of failures. */
extern void dt_vitals_note_scheduled(Oid relid, TimestampTz data_timestamp, TimestampTz until,
									 int64 target);

/* Returns the length of the run. */
extern int dt_vitals_note_failure(Oid relid);
extern void dt_vitals_clear_failures(Oid relid);

/* Counts one refresh for a warehouse.  Takes no catalog access, so an aborting caller may. */
extern void dt_vitals_charge(Oid warehouse, int64 time);
extern DtUsage dt_vitals_usage(Oid warehouse);

extern void dt_vitals_forget(Oid relid);
extern void dt_vitals_forget_database(Oid dbid);

#endif
