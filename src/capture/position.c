/*
 * position.c
 *		How far a dynamic table has read its logs.
 *
 * A position is the snapshot of a refresh.  Unlike a counter or a time, that
 * stays exact when transactions commit in another order than they wrote.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/snapmgr.h"
#include "utils/xid8.h"

#include "base/catalog.h"
#include "capture/position.h"

enum
{
	POSITION_RELID,
	POSITION_XMIN,
	POSITION_XMAX,
	POSITION_XIP,
	POSITION_OWN_XID,
	POSITION_OWN_SEQUENCE,
	POSITION_CONTINUITY,
	POSITION_ABANDONED,
	POSITION_NCOLUMNS
};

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
	DtPosition *position = palloc0(sizeof(DtPosition));

	/* Such a snapshot lists subtransactions in place of the top-level ones. */
	if (snapshot->takenDuringRecovery)
		ereport(ERROR,
				errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
				errmsg("cannot refresh a dynamic table with a snapshot taken during recovery"),
				errhint("Refresh it in a new transaction."));

	position->xmin = widen_xid(snapshot->xmin, next);
	position->xmax = widen_xid(snapshot->xmax, next);
	position->own_xid = GetTopFullTransactionIdIfAny();
	position->own_sequence = own_sequence;
	position->xip = palloc(snapshot->xcnt * sizeof(FullTransactionId));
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

DtPosition *
dt_position_load(Oid consumer)
{
	DtCatalogScan *scan = dt_catalog_scan("positions", consumer);
	DtPosition *position = NULL;

	if (dt_catalog_next(scan))
	{
		ArrayType *xip = DatumGetArrayTypePCopy(scan->values[POSITION_XIP]);

		position = palloc(sizeof(DtPosition));
		position->xmin = DatumGetFullTransactionId(scan->values[POSITION_XMIN]);
		position->xmax = DatumGetFullTransactionId(scan->values[POSITION_XMAX]);
		position->xip = (FullTransactionId *) ARR_DATA_PTR(xip);
		position->nxip = ArrayGetNItems(ARR_NDIM(xip), ARR_DIMS(xip));
		position->own_xid = DatumGetFullTransactionId(scan->values[POSITION_OWN_XID]);
		position->own_sequence = DatumGetInt64(scan->values[POSITION_OWN_SEQUENCE]);
		position->continuity = DatumGetUInt64(scan->values[POSITION_CONTINUITY]);
		position->abandoned = DatumGetBool(scan->values[POSITION_ABANDONED]);
		position->stored_by = HeapTupleHeaderGetXmin(scan->tuple->t_data);
	}
	dt_catalog_end(scan);
	return position;
}

DtPosition *
dt_position_load_held(Oid consumer)
{
	DtPosition *position = dt_position_load(consumer);

	return position != NULL && !position->abandoned ? position : NULL;
}

void
dt_position_store(Oid consumer, const DtPosition *position)
{
	Datum values[POSITION_NCOLUMNS];
	bool nulls[POSITION_NCOLUMNS] = {0};
	Datum *xip = palloc(position->nxip * sizeof(Datum));

	for (int i = 0; i < position->nxip; i++)
		xip[i] = FullTransactionIdGetDatum(position->xip[i]);

	values[POSITION_RELID] = ObjectIdGetDatum(consumer);
	values[POSITION_XMIN] = FullTransactionIdGetDatum(position->xmin);
	values[POSITION_XMAX] = FullTransactionIdGetDatum(position->xmax);
	values[POSITION_XIP] = PointerGetDatum(construct_array(xip,
														   position->nxip,
														   XID8OID,
														   sizeof(FullTransactionId),
														   FLOAT8PASSBYVAL,
														   TYPALIGN_DOUBLE));
	values[POSITION_OWN_XID] = FullTransactionIdGetDatum(position->own_xid);
	values[POSITION_OWN_SEQUENCE] = Int64GetDatum(position->own_sequence);
	values[POSITION_CONTINUITY] = UInt64GetDatum(position->continuity);
	values[POSITION_ABANDONED] = BoolGetDatum(position->abandoned);
	dt_catalog_upsert("positions", values, nulls);
	CommandCounterIncrement();
}

void
dt_position_forget(Oid consumer)
{
	dt_catalog_delete_all("positions", consumer);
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
