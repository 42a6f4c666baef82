/*
 * costs.h
 *		Guess whether a rebuild would be quicker than applying the changes.
 */
#ifndef DT_DELTA_COSTS_H
#define DT_DELTA_COSTS_H

#include "refresh/delta/run.h"

/* Internal: the refresh catches it and rebuilds the table. */
#define DT_ERRCODE_TOO_COSTLY MAKE_SQLSTATE('X', 'X', 'D', 'T', '2')

/* A guess, of at least 1: the size of the largest table that the operator reads. */
extern double dt_costs_count_rows(const DtRun *run, DtOp *op);

/* The run must have its changes, and its stages be attached.  Sets allowances. */
extern bool dt_costs_prefer_rebuild(DtRun *run);

/* Raises DT_ERRCODE_TOO_COSTLY unless the stage may compute so many rows again. */
extern void dt_costs_check_allowance(const DtStageState *state, int64 nrows);

/* Likewise if it is heading for too many, with so many rows done for a share of its changes. */
extern void dt_costs_check_pace(const DtStageState *state, int64 nrows, double share_done);

#endif
