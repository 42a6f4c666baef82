/*
 * planner.h
 *		What a statement may do with a dynamic table.
 */
#ifndef DT_PLANNER_PLANNER_H
#define DT_PLANNER_PLANNER_H

extern void dt_planner_init(void);
extern void dt_planner_hide_internals(void);

#endif
