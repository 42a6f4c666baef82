/*
 * costs.h
 *		Guess whether a rebuild would be quicker than applying the changes.
 */
#ifndef DT_REFRESH_COSTS_H
#define DT_REFRESH_COSTS_H

#include "compiler/compile.h"

/* A guess, of at least 1: the size of the largest table that the operator reads. */
extern double dt_costs_count_rows(DtOp *op);

/* The plan's changes must have been counted, and its stages attached. */
extern bool dt_costs_prefer_rebuild(Oid relid, DtPlan *plan);

#endif
