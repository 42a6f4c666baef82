/*
 * scalar_delta.h
 *		The changes of a SELECT that come from inputs of exactly one row.
 */
#ifndef DT_QUERIES_SCALAR_DELTA_H
#define DT_QUERIES_SCALAR_DELTA_H

#include "compiler/tree/op.h"

/* Has the input exactly one row, which only the SELECT's conditions read? */
extern bool dt_scalar_is_threshold(DtOp *select, DtOp *input);

/* A copy of the SELECT with "values" for "columns" (Vars), and without the inputs of those. */
extern DtOp *dt_scalar_bind(DtOp *select, List *columns, List *values);

/* Queries for the present rows of "after" less those of "before": their columns, then a weight. */
extern List *dt_scalar_queries(DtOp *before, DtOp *after);

#endif
