/*
 * direct.h
 *		Write a dynamic table without a statement.
 */
#ifndef DT_APPLY_DIRECT_H
#define DT_APPLY_DIRECT_H

#include "refresh/apply/target.h"

/* Could no trigger on the table tell the difference? */
extern bool dt_direct_is_possible(Relation rel);

/* The rows have the output columns unless they are to be deleted, then a tid unless inserted. */
extern void dt_direct_write(DtTarget *target, CmdType command, DtRows *rows);

#endif
