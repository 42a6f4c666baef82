/*
 * dml.h
 *		Write a dynamic table by a DELETE, an UPDATE or an INSERT.
 */
#ifndef DT_APPLY_DML_H
#define DT_APPLY_DML_H

#include "refresh/apply/target.h"
#include "refresh/rows/rows.h"

/* A statement that finds rows with more keys than this is left to open all partitions. */
#define DT_MAX_KEYS_TO_PRUNE 100

/*
 * The rows of one statement: the output columns unless it deletes.  Unless it inserts, the stored
 * row's tid follows, and its partition if it has one.
 */
typedef struct DtWrites
{
	DtTarget *target;
	CmdType command;
	DtRows *rows; /* NULL until there is one */
	List *keys;	  /* Consts: the stored rows' distinct partition keys, up to one too many */
	bool allows_exchanges; /* an update may take a unique value that a later one gives up */
} DtWrites;

#define dt_writes_count_values(writes)                                                             \
	((writes)->command == CMD_DELETE ? 0 : (writes)->target->ncolumns)

/* Hold RowExclusiveLock.  Raises an error if a trigger changes or skips a row. */
extern void dt_dml_write(const DtWrites *writes);

#endif
