/*
 * stage_query.h
 *		The queries that compute the rows of a stage.
 */
#ifndef DT_QUERIES_STAGE_QUERY_H
#define DT_QUERIES_STAGE_QUERY_H

#include "compiler/queries/builder.h"
#include "compiler/tree/stage.h"

/* The keys whose rows are to be computed, shaped like the stage through its last key. */
typedef struct DtTouched
{
	const DtNamedRows *keys;
	Bitmapset *null_keys; /* exactly these, from 0, are NULL in all of them */
	bool any_nulls;		  /* or else nothing is known, and no index can serve */
} DtTouched;

/* The hash of a row of a stage that computes values once. */
extern Expr *dt_stage_inputs_hash(List *inputs);

extern Query *dt_stage_query_all(DtStage *stage);
extern Query *dt_stage_query_touched(DtStage *stage, const DtTouched *touched);

/* For rows shaped like changes of its input, each of which counts once. */
extern Query *dt_stage_query_over(DtStage *stage, const DtNamedRows *input);

#endif
