/*
 * position.c
 *		How far a consumer has read its logs.
 *
 * A position is the snapshot of a refresh.  Unlike a counter or a time, that
 * stays exact when transactions commit in another order than they wrote.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/qunique.h"
#include "utils/snapmgr.h"

#include "base/catalog.h"
#include "capture/position.h"
#include "catalog/streams.h"
#include "compat.h"

/* A snapshot's xids are less than an epoch before the next one. */
static FullTransactionId
widen_xid(TransactionId xid, FullTransactionId next)
{
	uint32 age = XidFromFullTransactionId(next) - xid;

	return FullTransactionIdFromU64(next.value - age);
}

static int
compare_xids(const void *a, const void *b)
{
	uint64 left = ((const FullTransactionId *) a)->value;
	uint64 right = ((const FullTransactionId *) b)->value;

	return (left > right) - (left < right);
}

DtPosition *
dt_position_take(int64 own_sequence)
{
	Snapshot snapshot = GetActiveSnapshot();
	FullTransactionId next = ReadNextFullTransactionId();
	Size size = offsetof(DtPosition, xip) + snapshot->xcnt * sizeof(FullTransactionId);
	DtPosition *position = palloc0(size);

	/* Such a snapshot lists subtransactions in place of the top-level ones. */
	if (snapshot->takenDuringRecovery)
		ereport(ERROR,
				errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
				errmsg("cannot refresh a dynamic table with a snapshot taken during recovery"),
				errhint("Refresh it in a new transaction."));

	SET_VARSIZE(position, size);
	position->xmin = widen_xid(snapshot->xmin, next);
	position->xmax = widen_xid(snapshot->xmax, next);
	position->own_xid = GetTopFullTransactionIdIfAny();
	position->own_sequence = own_sequence;
	position->nxip = snapshot->xcnt;
	for (int i = 0; i < position->nxip; i++)
		position->xip[i] = widen_xid(snapshot->xip[i], next);
	qsort(position->xip, position->nxip, sizeof(FullTransactionId), compare_xids);
	return position;
}

bool
dt_position_sees(const DtPosition *position, FullTransactionId xid, int64 sequence)
{
	if (FullTransactionIdEquals(xid, position->own_xid))
		return sequence <= position->own_sequence;
	if (FullTransactionIdPrecedes(xid, position->xmin))
		return true;
	return FullTransactionIdPrecedes(xid, position->xmax) &&
		   bsearch(&xid, position->xip, position->nxip, sizeof(xid), compare_xids) == NULL;
}

bool
dt_position_sees_xid(const DtPosition *position, TransactionId xid)
{
	return !TransactionIdIsNormal(xid) ||
		   dt_position_sees(position, widen_xid(xid, ReadNextFullTransactionId()), PG_INT64_MAX);
}

/* What all the positions see, leaving out their own transactions. */
static DtPosition *
intersect(List *positions)
{
	FullTransactionId xmax = FullTransactionIdFromU64(PG_UINT64_MAX);
	DtPosition *common;
	int capacity = 0;

	foreach_ptr(DtPosition, bound, positions)
	{
		xmax.value = Min(xmax.value, bound->xmax.value);
		capacity += bound->nxip + 1;
	}

	common = palloc0(offsetof(DtPosition, xip) + capacity * sizeof(FullTransactionId));
	foreach_ptr(DtPosition, position, positions)
	{
		for (int i = 0; i <= position->nxip; i++)
		{
			FullTransactionId xid = i < position->nxip ? position->xip[i] : position->own_xid;

			if (FullTransactionIdIsValid(xid) && FullTransactionIdPrecedes(xid, xmax))
				common->xip[common->nxip++] = xid;
		}
	}
	qsort(common->xip, common->nxip, sizeof(FullTransactionId), compare_xids);
	common->nxip =
		(int) qunique(common->xip, common->nxip, sizeof(FullTransactionId), compare_xids);
	common->xmin = common->nxip > 0 ? common->xip[0] : xmax;
	common->xmax = xmax;
	SET_VARSIZE(common, offsetof(DtPosition, xip) + common->nxip * sizeof(FullTransactionId));
	return common;
}

const DtPosition *
dt_position_without_own(const DtPosition *position)
{
	if (!FullTransactionIdIsValid(position->own_xid))
		return position;
	return intersect(list_make1(unconstify(DtPosition *, position)));
}

bool
dt_position_is_running(FullTransactionId xid)
{
	/* No running transaction is this old, and 32 bits would not compare. */
	return ReadNextFullTransactionId().value - xid.value < PG_INT32_MAX / 2 &&
		   dt_position_misses(XidFromFullTransactionId(xid));
}

DtPosition *
dt_position_pruned(Oid log)
{
	DtCatalogScan *scan = dt_catalog_scan_backward("pruned_positions", log);
	DtPosition *position = dt_catalog_next(scan) ?
							   (DtPosition *) DatumGetByteaPCopy(scan->values[1]) :
							   palloc0(sizeof(DtPosition));

	dt_catalog_end(scan);
	return position;
}

void
dt_position_set_pruned(Oid log, List *positions)
{
	Datum values[] = {ObjectIdGetDatum(log), PointerGetDatum(intersect(positions))};
	bool nulls[lengthof(values)] = {0};

	dt_catalog_upsert("pruned_positions", values, nulls);
}

void
dt_position_forget_pruned(Oid log)
{
	dt_catalog_delete_all("pruned_positions", log);
}

DtPosition *
dt_position_of(const DtState *state)
{
	return state != NULL ? (DtPosition *) state->position : NULL;
}

DtPosition *
dt_position_held_by(const DtState *state)
{
	DtPosition *position = dt_position_of(state);

	return position != NULL && !position->abandoned ? position : NULL;
}

DtPosition *
dt_position_held_for(Oid consumer)
{
	DtState *table = dt_state_load(consumer);
	DtStreamState *stream = table == NULL ? dt_streams_load(consumer) : NULL;

	return stream != NULL ? (DtPosition *) stream->position : dt_position_held_by(table);
}

TransactionId
dt_position_writer(const DtPosition *position)
{
	/* No snapshot is this old, and 32 bits would soon not compare. */
	if (ReadNextFullTransactionId().value - position->stored_by.value >= PG_INT32_MAX)
		return FrozenTransactionId;
	return XidFromFullTransactionId(position->stored_by);
}

void
dt_position_set(DtState *state, DtPosition *position)
{
	position->stored_by = GetTopFullTransactionId();
	state->position = (bytea *) position;
}

void
dt_position_forget(Oid consumer)
{
	DtState *state = dt_state_load(consumer);

	if (dt_position_of(state) != NULL)
	{
		state->position = NULL;
		dt_state_store(state);
	}
	dt_catalog_delete_all("crash_markers", consumer);
	CommandCounterIncrement();
}

bool
dt_position_misses(TransactionId xid)
{
	return !TransactionIdIsCurrentTransactionId(xid) && XidInMVCCSnapshot(xid, GetActiveSnapshot());
}

bool
dt_position_has_crash_marker(Oid consumer)
{
	DtCatalogScan *scan = dt_catalog_scan("crash_markers", consumer);
	bool found = dt_catalog_next(scan);

	dt_catalog_end(scan);
	return found;
}

void
dt_position_set_crash_marker(Oid consumer)
{
	Datum value = ObjectIdGetDatum(consumer);
	bool isnull = false;

	if (dt_position_has_crash_marker(consumer))
		return;
	dt_catalog_insert("crash_markers", &value, &isnull);
	CommandCounterIncrement();
}

DtPosition *
dt_position_past_all(void)
{
	DtPosition *position = palloc0(sizeof(DtPosition));

	position->xmin = FullTransactionIdFromU64(PG_UINT64_MAX);
	return position;
}
