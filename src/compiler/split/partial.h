/*
 * partial.h
 *		Compute an aggregate from aggregates of parts of its rows.  Private to this folder.
 */
#ifndef DT_SPLIT_PARTIAL_H
#define DT_SPLIT_PARTIAL_H

#include "nodes/primnodes.h"

/* Takes a partial aggregate, and returns the column that will have its values. */
typedef Expr *(*DtPartialFunction)(Expr *partial, void *arg);

/*
 * An expression with the same type and value as a plain aggregate, to the last digit, over such
 * columns; or NULL.  It leaves out the parts that fail "filter", which may be NULL.
 */
extern Expr *dt_partial_split(Aggref *aggregate, Expr *filter, DtPartialFunction column, void *arg);

/* Is its value the same however many times each row comes? */
extern bool dt_partial_ignores_duplicates(Aggref *aggregate);

#endif
