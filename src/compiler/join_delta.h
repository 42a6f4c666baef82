/*
 * join_delta.h
 *		The queries that compute the changes of a SELECT from those of its inputs.
 */
#ifndef DT_COMPILER_JOIN_DELTA_H
#define DT_COMPILER_JOIN_DELTA_H

#include "compiler/op.h"

/* The names under which a step's queries read their two sets of changes. */
#define DT_CARRIED_CHANGES "changes"
#define DT_INPUT_CHANGES "more_changes"

/*
 * A step takes the changes of a join of some inputs, and gives the changes of a
 * join of more.  The last step joins what is left and computes the outputs.
 */
typedef struct DtJoinStep
{
	DtOp *select;
	List *joined;	 /* the inputs behind the carried changes */
	List *carried;	 /* their columns, as Vars */
	List *unchanged; /* the inputs without changes that this step joins */
	DtOp *changed;	 /* the one with changes; NULL in the last step */
	List *columns;	 /* of the result, as Vars */
} DtJoinStep;

/*
 * Plans the steps for the inputs whose ids are in "changed", which is not
 * empty.  The first step carries the changes of the one input it has joined.
 */
extern List *dt_join_steps(DtOp *select, Bitmapset *changed);

/* Queries whose rows together are the step's result: its columns, then a weight. */
extern List *dt_join_queries(DtJoinStep *step, double ncarried, double nchanged);

#endif
