/*
 * lateral_delta.h
 *		The queries that compute a LATERAL operator's rows, and its changes.
 */
#ifndef DT_QUERIES_LATERAL_DELTA_H
#define DT_QUERIES_LATERAL_DELTA_H

#include "compiler/queries/builder.h"
#include "compiler/tree/lateral.h"

/* Left-joins the present first matches to rows of the left side, the builder's only item. */
extern void dt_lateral_join_matches(DtBuilder *builder, DtOp *op);

/* The changes that come from those of the left side. */
extern Query *dt_lateral_changed_rows(DtOp *op, const DtNamedRows *changes);

/*
 * A "place" is a distinct value of these columns of the right side among its changes: the
 * keys and, if there is a start, the first sort column.
 */
extern List *dt_lateral_place_columns(DtOp *op);

/* The places of the right side's changes, with what the next query needs to know of them. */
extern List *dt_lateral_places_columns(DtOp *op);
extern Query *dt_lateral_places(DtOp *op, const DtNamedRows *changes);

/* What a row of dt_lateral_surroundings() is. */
typedef enum DtSurrounding
{
	DT_SURROUNDING_PLACE,	  /* comes first; its sort value is the next earlier place's, if any */
	DT_SURROUNDING_EARLIER,	  /* a present row between that place and this one */
	DT_SURROUNDING_CHANGE,	  /* a change at this place */
	DT_SURROUNDING_PRESENT,	  /* a present row from here on, but before the next later place */
	DT_SURROUNDING_FOLLOWING, /* a present row from that place on */
} DtSurrounding;

/*
 * The rows around each place, in the operator's order.  A key's places come from the last to
 * the first.  A row has the right side's columns, the place's, a DtSurrounding and a weight.
 * For the place itself, the weight is 1 if its key has a later place, and otherwise 0.
 */
extern Query *dt_lateral_surroundings(DtOp *op, const DtNamedRows *places,
									  const DtNamedRows *changes);

/*
 * A "range" has a place's columns, then the sort value at which it ends if it is bounded,
 * and a number in place of a weight.
 */
extern List *dt_lateral_range_columns(DtOp *op, bool bounded);

/*
 * Queries whose rows together are the present rows of the left side that start within the
 * ranges.  Each gives the side's columns, the range's number and a weight, in order of that number.
 */
extern List *dt_lateral_affected_rows(DtOp *op, const DtNamedRows *ranges, bool bounded);

/* The changes of the left side, in the order that the ranges have. */
extern Query *dt_lateral_sorted_changes(DtOp *op, const DtNamedRows *changes);

/* Conditions on a row of the left side and a range: it starts within that, or in a later one. */
extern Expr *dt_lateral_is_within(DtOp *op, bool bounded);
extern Expr *dt_lateral_is_past(DtOp *op, bool bounded);

/* What is left to tell whether such a row matches a row with its keys. */
extern List *dt_lateral_bounds(DtOp *op);

#endif
