/*
 * duration.h
 *		Lengths of time as people type them.
 *
 * These raise no error, so that a setting's check hook can call them.
 */
#ifndef DT_BASE_DURATION_H
#define DT_BASE_DURATION_H

/*
 * A sentence that names what PostgreSQL would misread in an interval, or could
 * not explain.  NULL leaves it to PostgreSQL to accept or refuse the text.
 */
extern char *dt_duration_flaw(const char *text);

/* Is it a number without a unit, which an interval takes for seconds? */
extern bool dt_duration_is_number(const char *text);

/* False unless it is a finite interval that is not negative.  A month has 30 days. */
extern bool dt_duration_parse(const char *text, int64 *microseconds);

#endif
