/*
 * joins.h
 *		Compute the changes of a join from those of its inputs.
 *
 * "changes" pairs with the inputs: netted rows, or NULL for none.  What goes to
 * the sink is not netted.
 */
#ifndef DT_DELTA_JOINS_H
#define DT_DELTA_JOINS_H

#include "compiler/tree/op.h"
#include "refresh/rows/rows.h"

extern void dt_joins_run_select(DtOp *select, List *changes, DtSink sink);
extern void dt_joins_run_outer(DtOp *outer, List *changes, DtSink sink);

#endif
