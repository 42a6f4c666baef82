/*
 * dynamic_table.c
 *		Load the library.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/guc.h"

#include "base/marks.h"
#include "binding/dialect.h"
#include "capture/capture.h"
#include "catalog/populated.h"
#include "ddl/hooks.h"
#include "fresh/fresh.h"
#include "history/history.h"
#include "planner/planner.h"
#include "refresh/restore.h"
#include "refresh/rows/planning.h"
#include "scheduler/pool.h"
#include "scheduler/runner.h"
#include "scheduler/scheduler.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	dt_marks_init();
	dt_history_init();
	dt_capture_init();
	dt_populated_init();
	dt_planner_init();
	dt_hidden_reads_init();
	dt_planning_init();
	dt_restore_init();
	dt_fresh_init();
	dt_runner_init();
	dt_pool_init();
	dt_scheduler_init();
	dt_hooks_init();
	dt_dialect_init();
	MarkGUCPrefixReserved("dynamic_table");
}
