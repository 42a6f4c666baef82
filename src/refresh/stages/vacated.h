/*
 * vacated.h
 *		Follow a partition that came or went without reading its rows, where the plan allows.
 */
#ifndef DT_STAGES_VACATED_H
#define DT_STAGES_VACATED_H

#include "refresh/stages/table.h"

/*
 * Does dt_capture_open() for a refresh by this plan.  If that finds the changes complete, the
 * run that follows them must be given "vacated".
 */
extern const char *dt_vacated_open_feed(DtFeed *feed, const DtPlan *plan, const DtState *state,
										List **vacated);

/* Deletes the run's vacated keys from a stage, before it gets its input's changes. */
extern void dt_vacated_delete(DtStageState *state, DtStageTable *table);

/* Gives a new stage the index that finds those keys, if it may have any. */
extern void dt_vacated_index(const DtStageState *state);

#endif
