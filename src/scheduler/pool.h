/*
 * pool.h
 *		The worker processes of one database's scheduler.
 */
#ifndef DT_SCHEDULER_POOL_H
#define DT_SCHEDULER_POOL_H

#include "scheduler/order.h"

/* A worker's segment holds the queue of its orders, and then that of its reports. */
#define DT_QUEUE_SIZE ((Size) 32 * 1024)

/* After the reports on an order, a worker sends one of these as a message of one byte. */
#define DT_WORKER_READY 'r'
#define DT_WORKER_LEAVING 'l'

extern int dt_max_workers;

extern void dt_pool_init(void);

/* Returns false if no worker is idle and none can, or may, be started. */
extern bool dt_pool_submit(const DtOrder *order, void *job, bool may_hire);

/* Never waits.  "finish" is called once for each job, also if its worker died. */
extern void dt_pool_collect(DtReportFunction report, void (*finish)(void *job));

/* Lets workers go that have long been idle, or all idle ones.  Returns when to call it again. */
extern TimestampTz dt_pool_trim(bool all);

#endif
