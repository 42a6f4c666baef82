/*
 * reads.c
 *		Count the rows that a refresh reads.
 *
 * PostgreSQL counts the rows that sequential scans of a table return, and the entries that
 * scans of an index do.  A backend keeps those counts to itself during a transaction, so the
 * difference between two readings is its own work, whichever code did it.  Parallel workers
 * report theirs to shared memory, among those of all other sessions, so for them we ask the
 * executor.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "nodes/nodeFuncs.h"
#include "pgstat.h"

#include "compat.h"
#include "refresh/rows/reads.h"

/* By those, and what dt_reads_note() was told. */
static int64 read_otherwise = 0;

static int64
rows_returned(Oid relid)
{
	PgStat_TableStatus *status = find_tabstat_entry(relid);

	return status != NULL ? dt_tuples_returned(status) : 0;
}

/* The relation and its indexes; NIL if it is gone. */
static List *
with_indexes(Oid relid)
{
	Relation rel = OidIsValid(relid) ? try_relation_open(relid, AccessShareLock) : NULL;
	List *relids;

	if (rel == NULL)
		return NIL;
	relids = lappend_oid(rel->rd_rel->relhasindex ? RelationGetIndexList(rel) : NIL, relid);
	relation_close(rel, AccessShareLock);
	return relids;
}

DtReads
dt_reads_begin(void)
{
	return (DtReads){NIL, read_otherwise};
}

/* "relids" are as with_indexes() gives them. */
static DtTableReads
read_table(Oid relid, List *relids)
{
	DtTableReads table = {relid, rows_returned(relid)};

	foreach_oid(member, relids)
		table.total += member != relid ? rows_returned(member) : table.scanned;
	return table;
}

void
dt_reads_add(DtReads *reads, Oid relid)
{
	List *relids = with_indexes(relid);
	DtTableReads *before = palloc(sizeof(DtTableReads));

	*before = read_table(relid, relids);
	reads->before += before->total;
	reads->tables = lappend(reads->tables, before);
	reads->relids = list_concat(reads->relids, relids);
}

void
dt_reads_add_new(DtReads *reads, Oid relid)
{
	if (!list_member_oid(reads->relids, relid))
		reads->relids = list_concat(reads->relids, with_indexes(relid));
}

int64
dt_reads_count(const DtReads *reads)
{
	int64 count = read_otherwise;

	if (!pgstat_track_counts)
		return -1;
	foreach_oid(relid, reads->relids)
		count += rows_returned(relid);
	return count - reads->before;
}

DtTableReads
dt_reads_count_table(const DtReads *reads, Oid relid, bool inherit)
{
	List *members = inherit ? find_all_inheritors(relid, NoLock, NULL) : list_make1_oid(relid);
	DtTableReads sum = {relid};

	foreach_ptr(DtTableReads, before, reads->tables)
	{
		DtTableReads now;

		if (!list_member_oid(members, before->relid))
			continue;
		now = read_table(before->relid, with_indexes(before->relid));
		sum.scanned += now.scanned - before->scanned;
		sum.total += now.total - before->total;
	}
	return sum;
}

/* The rows of a bitmap heap scan are counted at its indexes. */
static bool
note_workers(PlanState *node, void *unused)
{
	WorkerInstrumentation *workers = node->worker_instrument;
	bool reads = IsA(node, SeqScanState) || IsA(node, IndexScanState) ||
				 IsA(node, IndexOnlyScanState) || IsA(node, BitmapIndexScanState);

	for (int i = 0; reads && workers != NULL && i < workers->num_workers; i++)
	{
		Instrumentation *counts = &workers->instrument[i];

		read_otherwise += (int64) (counts->ntuples + counts->nfiltered1 + counts->nfiltered2);
	}
	return planstate_tree_walker(node, note_workers, NULL);
}

void
dt_reads_note_workers(PlanState *plan)
{
	(void) note_workers(plan, NULL);
}

void
dt_reads_note(int64 nrows)
{
	read_otherwise += nrows;
}
