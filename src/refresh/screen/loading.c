/*
 * loading.c
 *		Tell whether the history that a dynamic table is to freeze has reached it.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "capture/position.h"
#include "catalog/replication.h"
#include "history/activity.h"
#include "refresh/screen/loading.h"

/* The table whose progress is wanted. */
typedef struct Consumer
{
	DtPosition *position; /* may be NULL */
	TimestampTz data_timestamp;
} Consumer;

static bool
has_seen(const DtPosition *position, const DtInitialCopy *copy)
{
	return position != NULL && dt_position_sees_xid(position, copy->changed_by);
}

/*
 * A refresh that finds no change stores no position.  But one that came after the
 * consumer's last has seen all that the consumer did.
 */
static bool
has_passed_on(const DtState *upstream, const DtInitialCopy *copy, const Consumer *consumer)
{
	return has_seen(dt_position_load(upstream->relid), copy) ||
		   (has_seen(consumer->position, copy) &&
			dt_activity_data_timestamp(upstream) > consumer->data_timestamp);
}

/* A publication can name a partition, or a table that has it as one. */
static List *
copies_into(Oid source, List *copies)
{
	List *relatives = list_concat(find_all_inheritors(source, NoLock, NULL),
								  get_partition_ancestors(source));
	List *found = NIL;
	ListCell *cell;

	foreach(cell, copies)
		if (list_member_oid(relatives, ((DtInitialCopy *) lfirst(cell))->relid))
			found = lappend(found, lfirst(cell));
	return found;
}

/* The copies that reach a dynamic table.  One that a table upstream has yet to read is not done. */
static List *
copies_reaching(Oid relid, List *copies, const Consumer *consumer)
{
	List *inputs = dt_state_inputs(relid);
	List *found = NIL;
	ListCell *input;
	ListCell *cell;

	check_stack_depth();
	foreach(input, inputs)
	{
		DtState *upstream = dt_state_load(lfirst_oid(input));
		List *own = upstream != NULL ? copies_reaching(upstream->relid, copies, consumer) :
									   copies_into(lfirst_oid(input), copies);

		foreach(cell, upstream != NULL ? own : NIL)
			((DtInitialCopy *) lfirst(cell))->done &=
				has_passed_on(upstream, lfirst(cell), consumer);
		found = list_concat_unique_ptr(found, own);
	}
	return found;
}

DtLoading
dt_loading_progress(const DtState *state)
{
	List *copies = dt_replication_copies();
	DtLoading progress = DT_LOADING_NONE;
	Consumer consumer;
	ListCell *cell;

	if (copies == NIL)
		return progress;
	consumer = (Consumer){dt_position_load(state->relid), state->data_timestamp};
	copies = copies_reaching(state->relid, copies, &consumer);
	foreach(cell, copies)
	{
		if (!((DtInitialCopy *) lfirst(cell))->done)
			return DT_LOADING_UNDER_WAY;
		if (!has_seen(consumer.position, lfirst(cell)))
			progress = DT_LOADING_ENDED;
	}
	return progress;
}

static bool
is_empty(Oid relid, Snapshot snapshot)
{
	Relation rel = table_open(relid, AccessShareLock);
	TableScanDesc scan = table_beginscan_strat(rel, snapshot, 0, NULL, true, false);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	bool found = table_scan_getnextslot(scan, ForwardScanDirection, slot);

	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	table_close(rel, NoLock);
	return !found;
}

bool
dt_loading_is_empty(Oid relid)
{
	return is_empty(relid, SnapshotSelf);
}

/* A foreign table may have rows, for all that we know. */
static bool
is_empty_source(Oid source)
{
	List *members = find_all_inheritors(source, AccessShareLock, NULL);
	ListCell *cell;

	foreach(cell, members)
	{
		char kind = get_rel_relkind(lfirst_oid(cell));

		if (kind != RELKIND_PARTITIONED_TABLE &&
			!(RELKIND_HAS_TABLE_AM(kind) && is_empty(lfirst_oid(cell), GetActiveSnapshot())))
			return false;
	}
	return true;
}

bool
dt_loading_is_yet_to_begin(Oid relid)
{
	List *relids = dt_state_inputs(relid);
	bool reads_table = false;

	/* The list grows. */
	for (int i = 0; i < list_length(relids); i++)
	{
		Oid input = list_nth_oid(relids, i);

		if (dt_state_load(input) != NULL)
			relids = list_concat_unique_oid(relids, dt_state_inputs(input));
		else if (is_empty_source(input))
			reads_table = true;
		else
			return false;
	}
	return reads_table;
}
