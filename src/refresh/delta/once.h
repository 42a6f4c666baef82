/*
 * once.h
 *		Keep the values that are computed once, for as long as a row's inputs stay.
 */
#ifndef DT_DELTA_ONCE_H
#define DT_DELTA_ONCE_H

#include "refresh/delta/stage_table.h"

/* Applies the changes of the stage's input, and ends that netter. */
extern void dt_once_update(DtStage *stage, DtStageTable *table, DtNetter *input);

/* Brings a stage that was filled with former rows up to date, by reading all its input. */
extern void dt_once_catch_up(DtStageState *state);

#endif
