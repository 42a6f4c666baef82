/*
 * direct.h
 *		Write a dynamic table without a statement.
 */
#ifndef DT_APPLY_DIRECT_H
#define DT_APPLY_DIRECT_H

#include "refresh/apply/target.h"

typedef struct DtDirect DtDirect;

/* Could no trigger on the table tell the difference?  Hold RowExclusiveLock, to keep it so. */
extern bool dt_direct_is_possible(Relation rel);

/* For a plain table or a partition. */
extern DtDirect *dt_direct_begin(DtTarget *target, CmdType command);

/* A row has the output columns unless it is to be deleted, and then a tid unless inserted. */
extern void dt_direct_write(Datum *values, bool *nulls, void *arg);
extern void dt_direct_end(DtDirect *direct);

#endif
