/*
 * last_write.h
 *		The newest transaction to have written each relation, in shared memory.
 *
 * This lets a scheduler tell that a change log is as it was without reading it.
 * Relations share slots, or have none, so the answer errs on the side of "written".
 */
#ifndef DT_BASE_LAST_WRITE_H
#define DT_BASE_LAST_WRITE_H

#include "access/transam.h"

extern void dt_last_write_init(void);

/* Notes that the current transaction, which gets an id, writes the relation.  Raises no error. */
extern void dt_last_write_note(Oid relid);

/* Could a transaction at or after "horizon" have written the relation, committed or not? */
extern bool dt_last_write_since(Oid relid, FullTransactionId horizon);

#endif
