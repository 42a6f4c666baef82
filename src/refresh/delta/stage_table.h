/*
 * stage_table.h
 *		Find and write the rows of a stage, and collect the changes for its readers.
 */
#ifndef DT_DELTA_STAGE_TABLE_H
#define DT_DELTA_STAGE_TABLE_H

#include "executor/tuptable.h"

#include "refresh/delta/run.h"
#include "refresh/rows/netter.h"

typedef struct DtStageTable DtStageTable;

/* Nets the changes of a stage's input, and gives them in the order of their keys' hashes. */
extern DtNetter *dt_stage_input_netter(DtStage *stage);

/* Where a column of the stage's input is in those changes, from 0. */
#define dt_stage_input_index(stage, column) bms_member_index((stage)->input->used, column)

/* Once in a run.  If that has an overlay, the writes go to a new one of the stage. */
extern DtStageTable *dt_stage_table_open(DtStageState *state);

/* Returns the stage's own changes. */
extern DtRows *dt_stage_table_close(DtStageTable *table);

/* Does a change of the input have the key of this row of the stage? */
extern bool dt_stage_table_same_key(DtStageTable *table, Datum *values, bool *nulls,
									DtChange *change);

/* The rows with the key of a change, as they were when the table was opened; then NULL. */
extern TupleTableSlot *dt_stage_table_first(DtStageTable *table, DtChange *change);
extern TupleTableSlot *dt_stage_table_next(DtStageTable *table, DtChange *change);

/* These leak memory into the current context. */
extern void dt_stage_table_insert(DtStageTable *table, Datum *values, bool *nulls);
extern void dt_stage_table_update(DtStageTable *table, HeapTuple old, Datum *values, bool *nulls);
extern void dt_stage_table_delete(DtStageTable *table, HeapTuple old);

#endif
