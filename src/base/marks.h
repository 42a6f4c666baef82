/*
 * marks.h
 *		The newest transaction to have written each relation, in shared memory.
 *
 * This lets a scheduler tell that a change log is as it was without reading it.
 * Relations share marks, or have none, so the answer errs on the side of "written".
 */
#ifndef DT_BASE_MARKS_H
#define DT_BASE_MARKS_H

#include "access/transam.h"

extern void dt_marks_init(void);

/* Notes that the current transaction writes the relation.  Raises no error. */
extern void dt_marks_set(Oid relid);

/* Could a transaction at or after "horizon" have written the relation, committed or not? */
extern bool dt_marks_written_since(Oid relid, FullTransactionId horizon);

#endif
