/*
 * fresh.h
 *		Give a query the current rows of a dynamic table that is too stale for it.
 */
#ifndef DT_FRESH_FRESH_H
#define DT_FRESH_FRESH_H

extern void dt_fresh_init(void);

#endif
