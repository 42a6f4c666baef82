/*
 * dispatch.h
 *		The three ways in for a statement.
 */
#ifndef DT_DDL_DISPATCH_H
#define DT_DDL_DISPATCH_H

/* Refuses a read-only transaction, recovery and parallel mode. */
extern void dt_dispatch_check_writable(const char *statement_name);

/* Installs the hooks. */
extern void dt_dispatch_init(void);

#endif
