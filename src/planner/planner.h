/*
 * planner.h
 *		What a statement may do with a dynamic table.
 */
#ifndef DT_PLANNER_PLANNER_H
#define DT_PLANNER_PLANNER_H

/* Installs the hooks. */
extern void dt_planner_init(void);

/* Runs a part of a table's refresh, whose queries may read that table before it is initialized. */
extern void dt_planner_while_filling(Oid relid, void (*function)(void *arg), void *arg);

#endif
