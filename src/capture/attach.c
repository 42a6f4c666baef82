/*
 * attach.c
 *		Capture a partition that arrives empty, so that no consumer has to be rebuilt.
 *
 * The log then holds every row that the partition will have.  An entry says so, and
 * a consumer that meets it leaves the partition out of the digest that it compares
 * (continuity.c).  Whatever is not captured here is left to the next refresh.
 *
 * Runs inside the application's DDL, so it waits for nothing.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/capture.h"
#include "capture/log.h"
#include "capture/members.h"
#include "capture/registry.h"

/* A statement that has it open could yet write it without the triggers. */
static bool
is_empty_and_idle(Oid relid)
{
	Relation rel = table_open(relid, NoLock);
	bool result = rel->rd_rel->relkind == RELKIND_RELATION &&
				  rel->rd_rel->relam == HEAP_TABLE_AM_OID && RelationIsPermanent(rel) &&
				  rel->rd_refcnt == 1 && RelationGetNumberOfBlocks(rel) == 0;

	table_close(rel, NoLock);
	return result;
}

static void
admit_table(const DtLog *log, Oid relid)
{
	DtLogTrigger truncations = {.relid = relid, .log = log->relid};
	DtLogTrigger rows = truncations;

	if (get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE)
		dt_log_append_member(log->relid, relid, InvalidTransactionId);
	else if (is_empty_and_idle(relid) && !list_member_oid(dt_log_trigger_logs(relid), log->relid))
	{
		rows.for_rows = true;
		rows.map = dt_members_map(log->source, relid, log->columns);
		dt_log_append_member(log->relid,
							 relid,
							 dt_log_trigger_store(list_make2(&truncations, &rows)));
	}
}

static void
admit_to_source(Oid source, Oid partition)
{
	DtLog *log = dt_registry_find_log(source, true);
	List *tables;
	ListCell *cell;

	/* The lock keeps the log from being dropped without our triggers. */
	if (log == NULL || !ConditionalLockRelationOid(log->relid, RowExclusiveLock) ||
		!dt_log_exists(log->relid))
		return;

	/* ATTACH PARTITION has locked them all. */
	tables = find_all_inheritors(partition, NoLock, NULL);
	foreach(cell, tables)
		admit_table(log, lfirst_oid(cell));
}

void
dt_capture_note_attached(Oid relid)
{
	List *ancestors = get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL;
	ListCell *cell;

	foreach(cell, ancestors)
		admit_to_source(lfirst_oid(cell), relid);
}
