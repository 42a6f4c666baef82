/*
 * by_partition.c
 *		Write a partitioned dynamic table a partition at a time.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/index.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/replication.h"
#include "compat.h"
#include "refresh/apply/by_partition.h"
#include "refresh/apply/direct.h"

typedef struct Distribution
{
	DtTarget *target;
	CmdType command;
	DtSorter *sorter; /* by partition, and then by tid or by arrival */
	int64 count;
	List *partitions;
} Distribution;

static void
put_by_partition(Datum *values, bool *nulls, void *arg)
{
	Distribution *distribution = arg;
	TupleTableSlot *slot = distribution->sorter->input;
	int ncolumns = slot->tts_tupleDescriptor->natts - 2;
	bool is_new = distribution->command == CMD_INSERT;
	Oid partition = is_new ? dt_target_partition(distribution->target, values, nulls) :
							 DatumGetObjectId(values[ncolumns - 1]);

	if (!OidIsValid(partition))
		ereport(ERROR,
				errcode(ERRCODE_CHECK_VIOLATION),
				errmsg("no partition of dynamic table \"%s\" found for row",
					   RelationGetRelationName(distribution->target->rel)));
	if (distribution->partitions == NIL || llast_oid(distribution->partitions) != partition)
		distribution->partitions = list_append_unique_oid(distribution->partitions, partition);

	slot->tts_values[0] = Int64GetDatum(partition);
	slot->tts_values[1] = Int64GetDatum(
		is_new ? distribution->count++ :
				 itemptr_encode((ItemPointer) DatumGetPointer(values[ncolumns - 2])));
	memcpy(slot->tts_values + 2, values, ncolumns * sizeof(Datum));
	memcpy(slot->tts_isnull + 2, nulls, ncolumns);
	dt_sorter_put(distribution->sorter);
}

/* Has it a unique index or an exclusion constraint that the table lacks? */
static bool
has_own_unique_index(Relation partition)
{
	bool found = false;

	foreach_oid(id, RelationGetIndexList(partition))
	{
		Relation index;

		if (get_rel_relispartition(id))
			continue;
		index = index_open(id, AccessShareLock);
		found |= index->rd_index->indisunique || index->rd_index->indisexclusion;
		index_close(index, AccessShareLock);
	}
	return found;
}

/* Returns whether their triggers let all be written directly. */
static bool
prepare_partitions(DtWrites *writes, List *partitions)
{
	bool direct = true;

	list_sort(partitions, list_oid_cmp);
	foreach_oid(partition, partitions)
	{
		Relation rel = table_open(partition, RowExclusiveLock);

		/* An older snapshot still routes rows to it, and they would leave with it. */
		if (PartitionHasPendingDetach(partition))
			ereport(
				ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to concurrent detach of partition \"%s\"",
					   RelationGetRelationName(rel)));

		/* Rows were paired into updates with only the table's indexes in mind. */
		if (writes->command == CMD_UPDATE && has_own_unique_index(rel))
			writes->allows_exchanges = true;
		direct &= dt_direct_is_possible(rel);
		table_close(rel, NoLock);
		dt_replication_prepare(partition);
	}
	return direct;
}

static void
write_partitions(DtSorter *sorter, CmdType command)
{
	TupleTableSlot *row = sorter->output;

	for (bool more = dt_sorter_next(sorter); more;)
	{
		int64 partition = DatumGetInt64(row->tts_values[0]);
		DtTarget *target = dt_target_open((Oid) partition);
		DtDirect *direct = dt_direct_begin(target, command);

		for (; more && DatumGetInt64(row->tts_values[0]) == partition;
			 more = dt_sorter_next(sorter))
			dt_direct_write(row->tts_values + 2, row->tts_isnull + 2, direct);
		dt_direct_end(direct);
		dt_target_close(target);
	}
}

void
dt_by_partition_write(DtWrites *writes)
{
	Distribution distribution = {writes->target,
								 writes->command,
								 dt_sorter_begin(2, INT8OID, writes->rows->desc)};

	dt_rows_read(writes->rows, (DtSink){put_by_partition, &distribution});
	if (prepare_partitions(writes, distribution.partitions) && !writes->allows_exchanges &&
		dt_direct_is_possible(writes->target->rel))
		write_partitions(distribution.sorter, writes->command);
	else
		dt_dml_write(writes);
	dt_sorter_end(distribution.sorter);
}
