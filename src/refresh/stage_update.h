/*
 * stage_update.h
 *		Apply the changes of a stage's input to its table.
 */
#ifndef DT_REFRESH_STAGE_UPDATE_H
#define DT_REFRESH_STAGE_UPDATE_H

#include "compiler/op.h"
#include "refresh/rows.h"

typedef struct DtStageUpdate DtStageUpdate;

extern DtStageUpdate *dt_stage_update_begin(DtStage *stage);

/* Takes the changes of the stage's input. */
extern DtSink dt_stage_update_sink(DtStageUpdate *update);

/* Returns the stage's own changes.  Adds to "nrescanned" the groups that had to be read again. */
extern DtRows *dt_stage_update_finish(DtStageUpdate *update, int64 *nrescanned);

#endif
