/*
 * replan.h
 *		Plan a statement again if its snapshot sees partitions that its plan lacks.
 */
#ifndef DT_PLANNER_REPLAN_H
#define DT_PLANNER_REPLAN_H

extern void dt_replan_init(void);

#endif
