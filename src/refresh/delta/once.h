/*
 * once.h
 *		Keep the values that are computed once, for as long as a row's inputs stay.
 */
#ifndef DT_DELTA_ONCE_H
#define DT_DELTA_ONCE_H

#include "refresh/delta/stage_table.h"

/* Applies the changes of the stage's input, and ends that netter. */
extern void dt_once_update(DtStage *stage, DtStageTable *table, DtNetter *input);

/*
 * A query for the rows of the stage as they were, from its attached table or else
 * from the dynamic table.  NULL if neither has all the inputs.
 */
extern Query *dt_once_former_rows(Oid relid, DtTree *tree);

/* Brings a stage that was filled with former rows up to date, by reading all its input. */
extern void dt_once_catch_up(DtStage *stage);

#endif
