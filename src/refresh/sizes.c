/*
 * sizes.c
 *		Tell a user how large a dynamic table and its stages are.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "base/attempt.h"
#include "catalog/partitions.h"
#include "compat.h"
#include "refresh/sizes.h"
#include "refresh/stages/storage.h"

/* The rows of a larger table are estimated. */
#define MAX_PAGES_TO_COUNT 10000

typedef struct Sizes
{
	DtRun *run;
	List *phrases;
} Sizes;

static double
count_rows(Relation rel)
{
	TableScanDesc scan = table_beginscan(rel, GetActiveSnapshot(), 0, NULL);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	double rows = 0;

	for (; table_scan_getnextslot(scan, ForwardScanDirection, slot); rows++)
		CHECK_FOR_INTERRUPTS();
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	return rows;
}

static char *
describe_table(Oid relid)
{
	int64 bytes = 0;
	int64 pages = 0;
	double rows = 0;

	LockRelationOid(relid, AccessShareLock);
	foreach_oid(heap, dt_partitions_or_self(relid, NoLock))
	{
		Relation rel = table_open(heap, AccessShareLock);
		BlockNumber own_pages;
		double estimate;
		double all_visible;

		bytes += DatumGetInt64(DirectFunctionCall1(pg_total_relation_size, ObjectIdGetDatum(heap)));
		estimate_rel_size(rel, NULL, &own_pages, &estimate, &all_visible);
		pages += own_pages;
		rows += pages <= MAX_PAGES_TO_COUNT ? count_rows(rel) : estimate;
		table_close(rel, AccessShareLock);
	}
	UnlockRelationOid(relid, AccessShareLock);
	return psprintf("%s%.0f %s, %s",
					pages <= MAX_PAGES_TO_COUNT ? "" : "about ",
					rows,
					rows == 1 ? "row" : "rows",
					TextDatumGetCString(DirectFunctionCall1(pg_size_pretty, Int64GetDatum(bytes))));
}

/* Why the stages' sizes cannot be given, or NULL once they are attached. */
static char *
attach_stages(DtRun *run)
{
	if (dt_plan_hides_rows(run->plan))
		return "not shown, as it could count rows that are hidden from the owner";
	if (run->state != NULL && !dt_stages_try_lock(run->state->relid))
		return "being rebuilt";
	if (run->state == NULL || run->state->fingerprint != run->plan->fingerprint ||
		!dt_stages_attach(run))
		return "not built";
	return NULL;
}

static void
describe_stages(void *arg)
{
	Sizes *sizes = arg;
	DtRun *run = sizes->run;
	char *excuse = attach_stages(run);

	foreach_ptr(DtStage, stage, run->plan->tree->stages)
		sizes->phrases =
			lappend(sizes->phrases,
					excuse != NULL ? excuse : describe_table(dt_run_stage(run, stage)->storage));
}

List *
dt_sizes_describe(Oid relid, const DtPlan *plan)
{
	Sizes sizes = {dt_run_init(plan, dt_state_load(relid))};

	/* A lock that stayed on a stage would hold up a rebuild. */
	if (plan->tree != NULL && plan->tree->stages != NIL)
		dt_attempt_and_undo(describe_stages, &sizes);
	return lappend(sizes.phrases, describe_table(relid));
}
