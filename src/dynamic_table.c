/*
 * dynamic_table.c
 *		Load the library.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/guc.h"

#include "base/dialect.h"
#include "base/last_write.h"
#include "base/processes.h"
#include "binding/hints.h"
#include "capture/capture.h"
#include "catalog/populated.h"
#include "ddl/dispatch.h"
#include "fresh/fresh.h"
#include "history/alert.h"
#include "history/history.h"
#include "planner/planner.h"
#include "policy/enforce.h"
#include "refresh/partitions/routing.h"
#include "refresh/rows/planning.h"
#include "scheduler/on_ddl.h"
#include "scheduler/pool.h"
#include "scheduler/worker.h"
#include "scheduler/yielding.h"
#include "stream/stream.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	dt_dialect_init();
	dt_last_write_init();
	dt_processes_init();
	dt_history_init();
	dt_alert_init();
	dt_capture_init();
	dt_populated_init();
	dt_planner_init();
	dt_policies_init();
	dt_planning_init();
	dt_routing_init();
	dt_fresh_init();
	dt_stream_init();
	dt_worker_init();
	dt_pool_init();
	dt_yielding_init();
	dt_launcher_init();
	dt_dispatch_init();
	dt_hints_init();
	MarkGUCPrefixReserved("dynamic_table");
}
