/*
 * runner.h
 *		Run scheduled refreshes, and survive their errors.
 */
#ifndef DT_SCHEDULER_RUNNER_H
#define DT_SCHEDULER_RUNNER_H

#include "scheduler/schedule.h"

/*
 * Refreshes the tasks in transactions of its own, and tells the schedule how
 * each ended.  "changed" says whether the schedule may be out of date.  Returns
 * false if it was, and the work was rolled back because a table is suspended.
 */
extern bool dt_runner_refresh(DtSchedule *schedule, List *tasks, bool (*changed)(void));

#endif
