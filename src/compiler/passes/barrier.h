/*
 * barrier.h
 *		Keep the query's expressions from rows that a policy or a barrier view hides.
 */
#ifndef DT_PASSES_BARRIER_H
#define DT_PASSES_BARRIER_H

#include "compiler/tree/op.h"

/*
 * Returns the SELECT that may absorb "barriers", which are inputs of "select", or
 * NULL if they must stay apart.  That is a new SELECT below "select", if this has
 * conditions that are not leakproof.
 */
extern DtOp *dt_barrier_find_host(DtTree *tree, DtOp *select, List *barriers);

/*
 * If the SELECT is a barrier and an output is not leakproof, moves all but its
 * outputs into a new barrier below it.  It keeps its id and its columns.
 */
extern void dt_barrier_raise_outputs(DtTree *tree, DtOp *select);

#endif
