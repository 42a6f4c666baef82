/*
 * costs.h
 *		Guess whether a rebuild would be quicker than applying the changes.
 */
#ifndef DT_DELTA_COSTS_H
#define DT_DELTA_COSTS_H

#include "refresh/run/run.h"

/* A guess, of at least 1: the size of the largest table that the operator reads. */
extern double dt_costs_count_rows(const DtRun *run, DtOp *op);

/* The run must have its changes, and its stages be attached.  Sets allowances. */
extern bool dt_costs_prefer_rebuild(DtRun *run);

#endif
