/*
 * dispatcher.h
 *		Hand the tables that are due to workers, within the limits of their warehouses.
 */
#ifndef DT_SCHEDULER_DISPATCHER_H
#define DT_SCHEDULER_DISPATCHER_H

#include "datatype/timestamp.h"

typedef struct DtDispatch DtDispatch;

/* Has the warehouses' options read again. */
extern void dt_dispatcher_reload(void);

/* Takes in what the workers have reported, and returns whether any had.  Needs no transaction. */
extern bool dt_dispatcher_collect(void);

/*
 * Starts what can be started.  "instant" is as for dt_schedule_collect_due().
 * Without "may_hire" no process is started.  Returns work for which no worker
 * was to be had, or NULL: commit, and pass it to dt_dispatcher_run_here().
 */
extern DtDispatch *dt_dispatcher_start_due(TimestampTz instant, bool may_hire);
extern void dt_dispatcher_run_here(DtDispatch *dispatch);

extern bool dt_dispatcher_is_running(void);
extern bool dt_dispatcher_has_queued(void);

#endif
