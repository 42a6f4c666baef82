/*
 * rescan.h
 *		Compute a stage's rows again, for some of its keys.
 */
#ifndef DT_DELTA_RESCAN_H
#define DT_DELTA_RESCAN_H

#include "refresh/delta/run.h"
#include "refresh/rows/rows.h"

typedef struct DtRescan DtRescan;

extern DtRescan *dt_rescan_create(DtStageState *state);

/* Takes a row of the stage, of which only the hash and the keys are read.  Once for each key. */
extern void dt_rescan_add(DtRescan *rescan, Datum *values, bool *nulls);

/* Sends the rows of those keys to "sink", and returns the number of keys. */
extern int64 dt_rescan_run(DtRescan *rescan, DtSink sink);

#endif
