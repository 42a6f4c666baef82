/*
 * hooks.h
 *		Catch dynamic table statements on their way through the server.
 */
#ifndef DT_DDL_HOOKS_H
#define DT_DDL_HOOKS_H

extern void dt_hooks_init(void);

#endif
