/*
 * dispatch.h
 *		Run scheduled refreshes, and survive their errors.
 */
#ifndef DT_SCHEDULER_DISPATCH_H
#define DT_SCHEDULER_DISPATCH_H

#include "scheduler/schedule.h"

/*
 * Refreshes the jobs in transactions of its own, and tells the schedule how
 * each ended.  "changed" says whether the schedule may be out of date.
 */
extern void dt_dispatch_run(DtSchedule *schedule, List *jobs, bool (*changed)(void));

#endif
