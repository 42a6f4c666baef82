/*
 * lateral.h
 *		Turn correlated top-k subqueries into LATERAL operators.  Private to decorrelation.
 *
 * The operators that these functions make are "detached": their left side is empty, and
 * their conditions read the outer values as the subquery did.
 */
#ifndef DT_PASSES_LATERAL_H
#define DT_PASSES_LATERAL_H

#include "compiler/tree/lateral.h"
#include "compiler/tree/stage.h"

/* A subquery's rows, in terms of detached operators.  Without a match, those give NULLs. */
typedef struct DtLateralForm
{
	List *joins;
	List *outputs;
	List *quals;	  /* beyond having a match */
	Expr *has_match;  /* NULL if it has a row even without */
	bool at_most_one; /* row for each outer row */
} DtLateralForm;

/*
 * The form of a resolved subquery, with "values" in place of the Vars "params".  NULL unless
 * it takes the first rows, the extremes or any row of one table, and an index finds them.
 */
extern DtLateralForm *dt_lateral_match(DtTree *tree, DtOp *subquery, List *params, List *values);

/*
 * Outer Vars of such a subquery, any of which being NULL leaves it without a row; or, if
 * "column" is not 0, without a value in that.  NIL for any other subquery.
 */
extern List *dt_lateral_strict_params(DtTree *tree, DtOp *subquery, int column);

/* A value of the form's row, and NULL where it has none. */
extern Expr *dt_lateral_or_null(DtLateralForm *form, Expr *value);

/* If a correlated stage is such a subquery, an input with just the rows it needs; or its own. */
extern DtOp *dt_lateral_narrow_input(DtTree *tree, DtStage *stage);

/*
 * The condition on outer values alone, which a caller may replace while the operator is
 * detached.
 */
#define dt_lateral_gate(op) llast((op)->quals)

/* lateral_attach.c */

/* Puts the form's detached operators in place of the input of a SELECT that it was made from. */
extern void dt_lateral_replace(DtTree *tree, DtOp *select, DtOp *item, DtLateralForm *form);

/*
 * Moves the inputs of a SELECT that a detached one reads into its left side, along with those
 * that equalities join to them.  Detached inputs must be attached in their order.
 */
extern void dt_lateral_attach(DtTree *tree, DtOp *select, DtOp *op);

#endif
