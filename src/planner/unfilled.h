/*
 * unfilled.h
 *		Refuse reads of a dynamic table that has not been filled, except by dump and restore.
 */
#ifndef DT_PLANNER_UNFILLED_H
#define DT_PLANNER_UNFILLED_H

#include "utils/relcache.h"

extern void dt_unfilled_init(void);

/* Raises 55000 unless this dynamic table may be read.  The caller has locked it. */
extern void dt_unfilled_check(Relation rel);

#endif
