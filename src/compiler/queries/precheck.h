/*
 * precheck.h
 *		The conditions that can be tested on a source's changes as they are read.
 */
#ifndef DT_QUERIES_PRECHECK_H
#define DT_QUERIES_PRECHECK_H

#include "compiler/tree/op.h"

/*
 * A condition that holds for every row of "scan" that counts in "select", or NULL.
 * Its Vars number the columns of the scan's changes.
 */
extern Expr *dt_precheck(DtOp *select, DtOp *scan);

#endif
