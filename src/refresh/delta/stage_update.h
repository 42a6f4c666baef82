/*
 * stage_update.h
 *		Apply the changes of a stage's input to its table.
 *
 * Each function ends "input", which is from dt_stage_input_netter(), and returns
 * the number of keys whose rows it had to compute again.
 */
#ifndef DT_DELTA_STAGE_UPDATE_H
#define DT_DELTA_STAGE_UPDATE_H

#include "refresh/delta/stage_table.h"

/* group_update.c: for DT_STAGE_GROUP. */
extern int64 dt_update_groups(DtStageState *state, DtStageTable *table, DtNetter *input);

/* partition_update.c: for the other kinds.  Without "input", all of a keyless stage is touched. */
extern int64 dt_update_partitions(DtStageState *state, DtStageTable *table, DtNetter *input);

#endif
