/*
 * position.h
 *		How far a consumer has read its logs.
 */
#ifndef DT_CAPTURE_POSITION_H
#define DT_CAPTURE_POSITION_H

#include "access/transam.h"

#include "catalog/state.h"

/* The continuity of a position after which changes may have gone uncaptured. */
#define DT_UNTRUSTED 0

/* It is stored as it is, in the consumer's state. */
typedef struct DtPosition
{
	int32 vl_len_;
	bool abandoned; /* kept only so that no older snapshot takes its place */
	FullTransactionId stored_by;
	uint64 continuity; /* see continuity.c */

	/* A snapshot says nothing reliable about its own transaction. */
	FullTransactionId own_xid; /* invalid if it had none */
	int64 own_sequence;

	FullTransactionId xmin;
	FullTransactionId xmax;
	int nxip;
	FullTransactionId xip[FLEXIBLE_ARRAY_MEMBER]; /* sorted */
} DtPosition;

/* The position of the active snapshot.  Assigns no transaction id. */
extern DtPosition *dt_position_take(int64 own_sequence);

/* One that sees every entry.  It cannot be stored. */
extern DtPosition *dt_position_past_all(void);

extern bool dt_position_sees(const DtPosition *position, FullTransactionId xid, int64 sequence);

/* Likewise for all that a transaction wrote, given the xmin of a row. */
extern bool dt_position_sees_xid(const DtPosition *position, TransactionId xid);

/* Returns one that sees nothing of the position's own transaction, and otherwise the same. */
extern const DtPosition *dt_position_without_own(const DtPosition *position);

/* Does the active snapshot take the transaction, which is not ours, to be running? */
extern bool dt_position_is_running(FullTransactionId xid);

/* A log has no entry left that this position sees, but in a bundle with one that it does not. */
extern DtPosition *dt_position_pruned(Oid log);

/* Sets that to what all the positions see.  Keep other pruners out. */
extern void dt_position_set_pruned(Oid log, List *positions);
extern void dt_position_forget_pruned(Oid log);

/* NULL if the state is, or has none. */
extern DtPosition *dt_position_of(const DtState *state);

/* Likewise, but only one that the logs are kept for. */
extern DtPosition *dt_position_held_by(const DtState *state);

/* Likewise for a dynamic table or a stream. */
extern DtPosition *dt_position_held_for(Oid consumer);

/* The transaction that stored it, or FrozenTransactionId if that is long ago. */
extern TransactionId dt_position_writer(const DtPosition *position);

/* Puts it in a state, which the caller must store.  Hold the refresh lock. */
extern void dt_position_set(DtState *state, DtPosition *position);
extern void dt_position_forget(Oid consumer);

/* Is the xid, which wrote a row that is visible now, too new for the active snapshot? */
extern bool dt_position_misses(TransactionId xid);

/* A marker that is gone tells of a crash, which also empties unlogged sources. */
extern void dt_position_set_crash_marker(Oid consumer);
extern bool dt_position_has_crash_marker(Oid consumer);

#endif
