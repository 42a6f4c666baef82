/*
 * position.h
 *		How far a dynamic table has read its logs.
 */
#ifndef DT_CAPTURE_POSITION_H
#define DT_CAPTURE_POSITION_H

#include "access/transam.h"
#include "nodes/pg_list.h"

/* The continuity of a position after which changes may have gone uncaptured. */
#define DT_UNTRUSTED 0

typedef struct DtPosition
{
	FullTransactionId xmin;
	FullTransactionId xmax;
	FullTransactionId *xip; /* sorted */
	int nxip;

	/* A snapshot says nothing reliable about its own transaction. */
	FullTransactionId own_xid; /* invalid if it had none */
	int64 own_sequence;

	uint64 continuity;
	bool abandoned;			 /* kept only so that no older snapshot takes its place */
	TransactionId stored_by; /* set by dt_position_load() */
} DtPosition;

/* The position of the active snapshot.  Assigns no transaction id. */
extern DtPosition *dt_position_take(int64 own_sequence);

extern bool dt_position_sees(const DtPosition *position, FullTransactionId xid, int64 sequence);

/* Likewise for all that a transaction wrote, given the xmin of a row. */
extern bool dt_position_sees_xid(const DtPosition *position, TransactionId xid);

/* The latest position, whatever the active snapshot; NULL if there is none. */
extern DtPosition *dt_position_load(Oid consumer);

/* Likewise, but only one that the logs are kept for. */
extern DtPosition *dt_position_load_held(Oid consumer);

extern void dt_position_store(Oid consumer, const DtPosition *position);
extern void dt_position_forget(Oid consumer);

/* Is the xid, which wrote a row that is visible now, too new for the active snapshot? */
extern bool dt_position_misses(TransactionId xid);

/* A marker that is gone tells of a crash, which also empties unlogged sources. */
extern void dt_position_set_crash_marker(Oid consumer);
extern bool dt_position_has_crash_marker(Oid consumer);

#endif
