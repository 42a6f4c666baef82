/*
 * moved_rows.h
 *		Tell what a plan can do without, when the rows of a partition or child come or go.
 *
 * Conditions are as in a DtMovedRows.  Call these under the table's settings; they evaluate
 * expressions, and so can raise an error.
 */
#ifndef DT_COMPILER_MOVED_ROWS_H
#define DT_COMPILER_MOVED_ROWS_H

#include "compiler/tree/clock.h"
#include "compiler/tree/plan.h"
#include "compiler/tree/stage.h"

/* The keys of a stage that had all their rows from one partition. */
typedef struct DtVacatedKeys
{
	int stage;		 /* its number */
	Expr *condition; /* on the columns of its table, with varno 1 */
	bool is_silent;	 /* its only reader deletes those keys too, and must not be told */
} DtVacatedKeys;

/* Do the plan's conditions reject all those rows?  "before" is the instant of its stored rows. */
extern bool dt_moved_rows_are_excluded(const DtPlan *plan, const DtMovedRows *moved,
									   DtInstant before);

/* If the rows within their bound reach only stages whose keys decide that: those keys.  Or NIL. */
extern List *dt_moved_rows_vacated_keys(const DtPlan *plan, const DtMovedRows *moved);

/* The column of a stage's table by which such keys would be found, or 0. */
extern AttrNumber dt_moved_rows_stage_key(const DtStage *stage);

#endif
