/*
 * runner.h
 *		Run scheduled refreshes, and survive their errors.
 */
#ifndef DT_SCHEDULER_RUNNER_H
#define DT_SCHEDULER_RUNNER_H

#include "scheduler/order.h"

extern void dt_runner_init(void);

/*
 * Carries out the order in transactions of its own.  A table is reported on once
 * its refresh is committed and it may be refreshed again; some may get no report.
 */
extern void dt_runner_run(const DtOrder *order, DtReportFunction report, void *arg);

#endif
