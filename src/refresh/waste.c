/*
 * waste.c
 *		Notice that a refresh has read much of a source for want of an index.
 *
 * The compiler advises every index that some change could use.  Many are never
 * missed, since the source is small or the other side of its join never changes.  So
 * advice is recorded only for a source of which a refresh read far more than its
 * changes account for.
 */
#include "postgres.h"

#include "compat.h"
#include "compiler/compile.h"
#include "compiler/passes/dependencies.h"
#include "history/missing_indexes.h"
#include "refresh/waste.h"

/* Fewer rows are read in about the time that any refresh takes. */
#define MIN_ROWS 5000

/* With fewer for each change and each row written, a scan is about as quick as lookups. */
#define MIN_ROWS_PER_CHANGE 50

static void
charge(const DtPlan *plan, Oid relid, Oid source, bool ordered, int64 rows)
{
	bool hides_rows = dt_plan_hides_rows(plan) || plan->dependencies->reads_rows;
	List *statements = dt_compile_lookups_on(plan->tree, source, ordered);

	foreach_ptr(char, statement, statements)
		dt_missing_indexes_charge(relid, plan->fingerprint, source, statement, rows, hides_rows);
}

void
dt_waste_note(const DtPlan *plan, const DtRun *run, const DtReads *reads, int64 written)
{
	int64 changes = dt_run_count_changes(run) + run->ncrossed + written;
	int64 threshold = Max(MIN_ROWS, changes * MIN_ROWS_PER_CHANGE);

	if (dt_reads_count(reads) < threshold)
		return;
	foreach_ptr(DtSource, source, plan->sources)
	{
		DtTableReads rows = dt_reads_count_table(reads, source->relid, source->inherit);

		if (list_member_oid(plan->copies, source->relid))
			continue;
		if (rows.scanned >= threshold)
			charge(plan, run->state->relid, source->relid, false, rows.scanned);

		/* These serve where another index finds a group, but not its first rows. */
		if (rows.total >= threshold)
			charge(plan, run->state->relid, source->relid, true, rows.total);
	}
}
