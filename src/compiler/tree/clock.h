/*
 * clock.h
 *		Find where an expression reads the clock, and put an instant there.
 *
 * There are two clocks, and "the clock" is either.  One is now() and its kin, down to
 * CURRENT_DATE, but not clock_timestamp().  The other is dynamic_table.watermark().
 */
#ifndef DT_TREE_CLOCK_H
#define DT_TREE_CLOCK_H

#include "datatype/timestamp.h"
#include "nodes/parsenodes.h"

#include "catalog/watermark.h"

/* What both clocks show. */
typedef struct DtInstant
{
	TimestampTz now;
	TimestampTz watermark; /* or DT_NO_WATERMARK */
} DtInstant;

/* For a tree that is only examined.  The clocks differ, so that a fingerprint tells them apart. */
#define DT_ANY_INSTANT ((DtInstant){0, 1})

/* Expressions of type timestamptz to stand for the clocks.  NULL leaves one as it is. */
typedef struct DtClocks
{
	Expr *now;
	Expr *watermark;
} DtClocks;

extern bool dt_clock_is_function(Oid function);

/* These take an expression or a Query.  The copy still depends on TimeZone. */
extern bool dt_clock_is_read(Node *node);
extern bool dt_clock_reads_now(Node *node);
extern bool dt_clock_reads_watermark(Node *node);
extern Node *dt_clock_bind(Node *node, DtInstant instant);
extern Node *dt_clock_replace(Node *node, DtClocks *clocks);

/* Consts, and Params with these numbers. */
extern DtClocks *dt_clock_constants(DtInstant instant);
extern DtClocks *dt_clock_parameters(int now, int watermark);

/*
 * The tests of the clock in an operator's expression.  A test is the smallest
 * condition around a reading, such as "at > now() - interval '1 day'".
 */
extern List *dt_clock_tests(Node *expr);

/* Is the node itself a test?  Unlike a walker, this accepts any node that a mutator visits. */
extern bool dt_clock_is_test(Node *node);

/* A copy with each test replaced by what "replace" returns. */
extern Node *dt_clock_replace_tests(Node *expr, Node *(*replace)(Node *test, void *arg), void *arg);

/*
 * All that an expression or a Query takes from the clock: for each reading, the largest step
 * around it, or else the reading.  A step is a value that stays the same for a minute or
 * more, as CURRENT_DATE and date_trunc('hour', now()) do.
 */
extern List *dt_clock_values(Node *node);

/* The first of such values that is not a step, or NULL. */
extern Node *dt_clock_find_continuous(List *values);

/* Is it built-in arithmetic on dates and times?  That gives NULL only for NULL. */
extern bool dt_clock_is_arithmetic(const OpExpr *operation);

#endif
