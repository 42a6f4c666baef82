/*
 * worker.h
 *		Carry out assignments, and survive their errors.
 */
#ifndef DT_SCHEDULER_WORKER_H
#define DT_SCHEDULER_WORKER_H

#include "scheduler/assignment.h"

/* A worker's segment holds the queue of its assignments, and then that of its reports. */
#define DT_QUEUE_SIZE ((Size) 32 * 1024)

/* After the reports on an assignment, a worker sends one of these as a message of one byte. */
#define DT_WORKER_READY 'r'
#define DT_WORKER_LEAVING 'l'

extern void dt_worker_init(void);

/*
 * Carries out the assignment in this process, in transactions of its own: none may
 * be open.  It leaks into the current memory context.  A table is reported on once
 * its refresh is committed and it may be refreshed again; some may get no report.
 */
extern void dt_worker_execute(const DtAssignment *assignment, DtReportFunction report, void *arg);

#endif
