/*
 * kept_input.h
 *		Compute the touched keys of a window stage from its own rows.
 */
#ifndef DT_DELTA_KEPT_INPUT_H
#define DT_DELTA_KEPT_INPUT_H

#include "compiler/tree/stage.h"
#include "refresh/rows/netter.h"

typedef struct DtKeptInput DtKeptInput;

/* NULL unless the stage keeps its input. */
extern DtKeptInput *dt_kept_input_create(DtStage *stage);

/*
 * Between them, these must get all stored rows and all changes of the touched keys.
 * They leak memory into the current context.
 */
extern void dt_kept_input_add_row(DtKeptInput *kept, Datum *values, bool *nulls);
extern void dt_kept_input_add_change(DtKeptInput *kept, DtChange *change);

/* Sends the new rows of those keys to "sink". */
extern void dt_kept_input_run(DtKeptInput *kept, DtSink sink);

#endif
