/*
 * staleness.h
 *		The setting dynamic_table.max_staleness, and the readers that it does not apply to.
 */
#ifndef DT_FRESH_STALENESS_H
#define DT_FRESH_STALENESS_H

#define DT_STALENESS_OFF (-1)

/* In microseconds. */
extern int64 dt_max_staleness;

/* Whoever plans a query under DT_STALENESS_OFF sets this, so that it is planned again. */
extern bool dt_staleness_was_ignored;

extern void dt_staleness_init(void);

/* Must the query that is starting now get the stored rows, however stale? */
extern bool dt_exempt_reader(void);

#endif
