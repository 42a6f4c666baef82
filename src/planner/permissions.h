/*
 * permissions.h
 *		Refuse reads that would get around the privileges and row security of a table.
 */
#ifndef DT_PLANNER_PERMISSIONS_H
#define DT_PLANNER_PERMISSIONS_H

extern void dt_permissions_init(void);

#endif
