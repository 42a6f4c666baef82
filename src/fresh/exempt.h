/*
 * exempt.h
 *		The readers that get a dynamic table's stored rows, however stale.
 */
#ifndef DT_FRESH_EXEMPT_H
#define DT_FRESH_EXEMPT_H

extern void dt_exempt_init(void);

/* Is the query that is starting now run for one of them? */
extern bool dt_exempt_reader(void);

#endif
