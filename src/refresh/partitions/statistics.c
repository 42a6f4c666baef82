/*
 * statistics.c
 *		Analyze a partitioned dynamic table, which autovacuum does only for its partitions.
 *
 * The planner needs the table's own statistics for joins and groups.  They are renewed by
 * autovacuum's rule, and by its count of changes, which PostgreSQL leaves at zero for such a table.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "commands/vacuum.h"
#include "pgstat.h"
#include "postmaster/autovacuum.h"
#include "utils/rel.h"

#include "catalog/partitions.h"
#include "compat.h"
#include "refresh/partitions/statistics.h"

static bool
is_due(Relation rel, int64 nchanged)
{
	PgStat_StatTabEntry *shared = pgstat_fetch_stat_tabentry(RelationGetRelid(rel));
	double rows = rel->rd_rel->reltuples;
	int64 *own;

	if (!pgstat_should_count_relation(rel))
		return rows < 0;
	own = &dt_unreported_changes(rel->pgstat_info);
	*own += nchanged;
	if (rows >= 0 && (double) (*own + (shared != NULL ? dt_changes_since_analyze(shared) : 0)) <=
						 autovacuum_anl_thresh + autovacuum_anl_scale * rows)
		return false;
	*own = 0;
	return true;
}

void
dt_statistics_follow(Oid relid, int64 nchanged)
{
	VacuumParams params = {.options = VACOPT_ANALYZE | VACOPT_SKIP_LOCKED, .log_min_duration = -1};
	Relation rel;
	bool due;

	if (nchanged == 0 || !dt_is_partitioned(relid))
		return;
	rel = table_open(relid, NoLock);
	due = is_due(rel, nchanged);
	table_close(rel, NoLock);
	if (!due)
		return;
	analyze_rel(relid, NULL, &params, NIL, true, NULL);
	CommandCounterIncrement();
}
