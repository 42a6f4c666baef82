/*
 * aggregates.h
 *		Choose the columns and the rules by which a stage keeps an aggregate.
 */
#ifndef DT_TRANSLATE_AGGREGATES_H
#define DT_TRANSLATE_AGGREGATES_H

#include "compiler/tree/stage.h"

/* A group stage in the making. */
typedef struct DtGrouping
{
	DtTree *tree;
	DtStage *stage;
	DtOp *reader;
	List *keys;		   /* as the query wrote them */
	List *key_columns; /* of the stage, one for each */
	List *distincts;
} DtGrouping;

/* Returns the aggregate's value, in terms of the reader's columns. */
extern Expr *dt_aggregates_keep(DtGrouping *grouping, Aggref *aggregate);

/* Likewise for an expression that reads only aggregates.  It is stored instead of them. */
extern Expr *dt_aggregates_keep_whole(DtGrouping *grouping, Expr *expr);

/* Call this last: it feeds the aggregates over distinct values. */
extern void dt_aggregates_finish(DtGrouping *grouping);

/* Valid for min, max and their kin. */
extern Oid dt_aggregates_sort_operator(Oid aggregate);

#endif
